"""Every endpoint as an interim analysis sees it: what was observed, and the posteriors."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from adaptrial.analysis.disposition.membership import safety_set
from adaptrial.analysis.estimation.realized_design import closed_at
from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.result import shared_notes
from adaptrial.analysis.sensitivity.borrowing import borrowing, conflicts
from adaptrial.analysis.sensitivity.model_checks import FittedModel
from adaptrial.analysis.summaries.descriptive import ParticipantSummary
from adaptrial.analysis.summaries.details import stacked
from adaptrial.analysis.summaries.early_outcomes import all_known
from adaptrial.analysis.summaries.planned import PlannedSummaries
from adaptrial.analysis.summaries.snapshot import credible_limits
from adaptrial.base.arrays import ratio
from adaptrial.base.document import Printed, Table
from adaptrial.base.errors import FitError, fitting
from adaptrial.base.prose import counted, decimals_of, interval, number, out_of, percent
from adaptrial.models import Posterior
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.posteriors.posterior import Lazy
from adaptrial.models.scales import in_words
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.labels import short_label, title_of


class EndpointArm(NamedTuple):
    arm: str
    n: int  # outcomes, or participants with follow-up
    pending: int  # or lost
    events: int | None  # where the outcomes add up to a number of events
    observed_mean: float  # where the arm's figure is the mean of its outcomes
    posterior_mean: float
    lower: float
    upper: float


def stands_at_look(run: Replay) -> bool:
    return bool(run.ended) or run.timeline.current is not None


def fitted_now(run: Replay) -> FittedModel:
    """At the look where the data stand or the trial ended, and otherwise to all the data."""
    if stands_at_look(run):
        step = run.looks[-1]
        known, posterior = step.after.observed, step.posterior
        fitted = FittedModel(run.inference, known, posterior, lambda: run.rows_at(step.event))
    else:
        known = all_known(run)
        posterior = cast(Posterior, Lazy(partial(run.inference.posterior, known)))
        fitted = FittedModel(run.inference, known, posterior, lambda: run.rows)
    try:
        with _fitting(run):
            return replace(fitted, posterior=Lazy.resolved(posterior))
    except FitError as error:
        if run.whole is None:
            raise
        return replace(fitted, failure=error)  # one that a decision read would have failed then


def _fitting(run: Replay) -> AbstractContextManager[None]:
    return fitting(run.endpoint, among_several=bool((run.whole or run).protocol.endpoints))


@dataclass(frozen=True)
class EndpointSummary(PlannedSummaries):
    protocol: Protocol  # the trial's
    name: str
    run: Replay  # of this endpoint
    fitted: FittedModel

    @classmethod
    def of_all(cls, run: Replay, primary: FittedModel) -> tuple["EndpointSummary", ...]:
        further = {name: run.for_endpoint(name) for name in run.participants.further}
        return (
            cls(run.protocol, PRIMARY_ENDPOINT, run, primary),
            *(cls(run.protocol, name, own, fitted_now(own)) for name, own in further.items()),
        )

    @property
    def _view(self) -> Protocol:
        return self.run.protocol

    def _weigh(self) -> WeightedData:
        return WeightedData.at_look(self.run, is_cut=stands_at_look(self.run))

    @property
    def about(self) -> dict[str, str]:
        return {
            "label": short_label(self.protocol, self.name),
            "role": self.protocol.roles[self.name],
        }

    @cached_property
    def arms(self) -> list[EndpointArm]:
        view, rows = self.run.protocol, self.fitted.rows()
        outcome, arms = view.outcome, len(view.arms)
        count, totals = rows.count[0], rows.totals()[0]
        pending = np.bincount(rows.arm[0], minlength=arms) - count
        is_mean = outcome.averages_outcomes or bool(outcome.labels)  # a mean level is of scores
        mean = np.where(is_mean, ratio(totals, count), np.nan)
        limits = [np.full(arms, np.nan)] * 3
        if not self.fitted.failure:
            limits = credible_limits(view, self.fitted.posterior)
        columns = (
            view.arm_names,
            *(each.astype(int).tolist() for each in (count, pending)),
            totals.astype(int).tolist() if outcome.sums_to_events else [None] * arms,
            *(each.tolist() for each in (mean, *limits)),
        )
        return [EndpointArm(*row) for row in zip(*columns, strict=True)]

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        run = self.run
        protocol = run.looks[-1].protocol if stands_at_look(run) else run.protocol
        with _fitting(run):  # a closed arm's contrast has a fit of its own
            return self.fitted.contrasts(protocol, closed_at(run.whole or run))

    @property
    def participants(self) -> ParticipantSummary:
        return ParticipantSummary(self.run, self.fitted.rows)

    def as_treated(self) -> ParticipantSummary | None:
        """For the `outcomes` of the safety set. None if that is everyone, as randomized."""
        whole, rows = self.run.whole or self.run, self.fitted.rows()
        if (safety := safety_set(whole.protocol, whole.participants)) is None:
            return None
        seen = rows.arm.shape[1]
        arm, members = safety.arm[None, :seen], safety.members[None, :seen]
        if members.all() and (arm == rows.arm).all():
            return None
        is_in = members & (arm < rows.arms)  # a look does not know of an arm that was added later
        treated = replace(rows, arm=np.where(is_in, arm, rows.arm)).only(is_in)
        return ParticipantSummary(self.run, lambda: treated)

    @property
    def horizon(self) -> float | None:
        return self.fitted.horizon(self.run.protocol.outcome)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.about,
            "arms": {
                row.arm: dict(zip(row._fields[1:], row[1:], strict=True)) for row in self.arms
            },
            "contrasts": self.contrasts.to_dict("records"),
            "horizon": self.horizon,
            **self.fitted.to_dict(),
            **(self.planned_to_dict() if self.run.whole else {}),
        }

    def notes(self) -> Iterator[str]:
        """On a further endpoint, apart from what holds for the whole trial."""
        found = [*shared_notes(self.run, self.fitted), *self._left_out(), *self._scarce()]
        if failure := self.fitted.failure:
            found.append(
                f"Its model could not be fitted: {failure.problem}. So it has no posterior here. "
                "No decision at this analysis depends on it."
            )
        found += conflicts(borrowing(self.run.protocol, self.fitted.known))
        if objection := self.run.follow_up_objection:
            verdict = "may be" if objection.scales else "are not valid, and may be"
            found.append(f"Its figures {verdict} biased, as {objection.reason}. {objection.remedy}")
        return (f"For {self.protocol.label_of(self.name)}: {note}" for note in found)

    def _left_out(self) -> Iterator[str]:
        run = self.run
        order, noun = run.timeline.outcome_order, run.protocol.outcome.follow_up.noun
        if not stands_at_look(run) or order.outcomes == run.looks[-1].event.outcomes:
            return
        later = counted(order.outcomes - run.looks[-1].event.outcomes, noun)
        remedy = "give the look's date (--looks)"
        is_assessed = "observed" in run.protocol.outcome.follow_up.roles
        if is_assessed and not run.participants.states_observed:
            remedy += f", and theirs in a column {column_of(self.name, 'observed')!r}"
        yield (
            f"The look leaves out {later} that came or fell due after it. If they were known by "
            f"then, {remedy}."
        )

    def _scarce(self) -> Iterator[str]:
        """A rule that has nothing to read is not met, which would pass for reassurance."""
        whole = self.run.whole
        if whole is None or not stands_at_look(whole):
            return
        event, known = whole.looks[-1].event, sum(arm.n for arm in self.arms)
        is_read = self.name in self.protocol.decisions.endpoints_read(event.number - 1)
        if is_read and known < event.outcomes / 2:
            yield (
                f"A rule reads it, but it is known for only {known:,} of "
                f"{counted(event.randomized, 'participant')}. An empty cell counts as pending or "
                "lost, and never as no event."
            )

    def arm_rows(self) -> Iterator[list[str]]:
        decimals = decimals_of(arm.upper - arm.lower for arm in self.arms)
        for arm in self.arms:
            yield [
                *(arm.arm, f"{arm.n:,}", f"{arm.pending:,}", self._observed(arm, decimals)),
                *(number(arm.posterior_mean, decimals), interval(arm.lower, arm.upper, decimals)),
            ]

    def _observed(self, arm: EndpointArm, decimals: int) -> str:
        if arm.events is None:
            return number(arm.observed_mean, decimals)
        if self.run.protocol.outcome.is_proportion and arm.n:
            return f"{out_of(arm.events, arm.n)} ({arm.observed_mean:.1%})"
        return counted(arm.events, "event")

    def contrast_rows(self) -> Iterator[list[str]]:
        decimals = decimals_of(self.contrasts["upper"] - self.contrasts["lower"])
        for row in self.contrasts.to_dict("records"):
            yield [
                *(f"{row['arm']} against {row['versus']}", in_words(row["scale"])),
                *(
                    number(row["estimate"], decimals),
                    interval(row["lower"], row["upper"], decimals),
                ),
            ]

    def about_fit(self) -> Iterator[str]:
        """Of a further endpoint, where its figure is no plain mean or its posterior not exact."""
        outcome, label = self.run.protocol.outcome, self.protocol.label_of(self.name)
        if said := " ".join(self.fitted.about(outcome)):
            yield f"For {label}: {said}"


def arms_frame(summaries: Sequence[EndpointSummary]) -> pd.DataFrame:
    rows = [
        {"endpoint": each.name, **each.about, **arm._asdict()}
        for each in summaries
        for arm in each.arms
    ]
    return pd.DataFrame(rows)


def contrasts_frame(summaries: Sequence[EndpointSummary]) -> pd.DataFrame:
    return stacked({each.name: each.contrasts for each in summaries})


def endpoint_tables(summaries: Sequence[EndpointSummary]) -> Iterator[Printed]:
    """Nothing for a trial with one endpoint, whose table of arms says as much."""
    if len(summaries) == 1:
        return
    protocol, arms, contrasts = summaries[0].protocol, list[list[str]](), list[list[str]]()
    for each in summaries:
        heading = [title_of(protocol, each.name)]
        arms += [heading, *each.arm_rows()]
        contrasts += [heading, *each.contrast_rows()]
    credible = f"{percent(protocol.analysis.level)} credible"
    yield Table(["Arm", "Known", "Pending or lost", "Observed", "Posterior mean", credible], arms)
    yield Table(["Contrast", "Scale", "Estimate", credible], contrasts, labels=2)
