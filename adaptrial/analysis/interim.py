"""`interim`: where a running trial stands, and what to do next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import pandas as pd

from adaptrial.analysis.estimation.realized_design import closed_at
from adaptrial.analysis.predictive_probability import (
    predictive,
    why_no_predictive_probability,
    why_not_by_primary,
)
from adaptrial.analysis.progress import Progress, progress
from adaptrial.analysis.replay.actual_looks import ActualLooks, as_text, cut_of
from adaptrial.analysis.replay.overrun import check_no_overrun
from adaptrial.analysis.replay.planned_end import awaited_follow_up, is_nearly_full
from adaptrial.analysis.replay.protocol_deviations import protocol_deviations
from adaptrial.analysis.replay.sources import Ledger, recipe_of, replay_of
from adaptrial.analysis.replay.trial import Replay, as_resized, replay
from adaptrial.analysis.result import TrialResult, shared_notes
from adaptrial.analysis.sensitivity.borrowing import borrowing, borrowing_table, conflicts
from adaptrial.analysis.summaries.closed_test import combination_details
from adaptrial.analysis.summaries.details import Detail
from adaptrial.analysis.summaries.early_outcomes import early_details
from adaptrial.analysis.summaries.endpoint_summary import (
    EndpointSummary,
    arms_frame,
    contrasts_frame,
    endpoint_tables,
    fitted_now,
    stands_at_look,
)
from adaptrial.analysis.summaries.narrative import describe_success, superior_arms
from adaptrial.analysis.summaries.provenance import Provenance
from adaptrial.analysis.summaries.sequential_test import ArmTest
from adaptrial.analysis.summaries.snapshot import RuleEvaluation, Snapshot
from adaptrial.analysis.summaries.structures import StructureSummaries
from adaptrial.base.display import as_json
from adaptrial.base.docstrings import parameters_from
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.prose import counted, listing
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import inside, pick
from adaptrial.data.cut import AsOf
from adaptrial.data.follow_up import check_decidable
from adaptrial.data.parsing.table import Data
from adaptrial.data.participants import Participants
from adaptrial.decisions.status import is_closed
from adaptrial.engine.step import Step
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.outcome.settings import Method
from adaptrial.protocol import Protocol, error_rates
from adaptrial.protocol.assumptions import Assumed, read_assumptions
from adaptrial.protocol.endpoints.early_outcomes import informing


@parameters_from(progress)
def interim(
    protocol: Protocol,
    data: Data | Ledger,
    *,
    looks: ActualLooks = None,
    final: bool = False,
    as_of: AsOf = None,
    approximation: str | None = None,
    assume: Assumed = None,
) -> "Interim":
    """Conduct an interim analysis: replay the earlier looks, and apply the rules of the next.

    Between looks it describes the data, and decides nothing. It unblinds, which a ledger logs.

    Parameters
    ----------
    looks : sequence or str, optional
        The counts or dates at which looks were really conducted, if they were off schedule. Data
        that run past a stop or an arm's closure are refused, unless this gives that look.
    final : bool, default False
        States that follow-up is over, so that the last look is conducted although outcomes are
        missing.
    approximation : "nuts", "laplace", "variational" or "bootstrap", optional
        How to compute the posterior, in place of the protocol's way.
    assume : sequence of str, optional
        Adds to the protocol's `DataMap.assume`: what is true of the data although they cannot show
        it.

    Returns
    -------
    Interim

    Raises
    ------
    DataError
        If the data cannot be read, or contradict the protocol.
    FitError
        If the primary endpoint's model cannot be fitted, or that of one which a decision reads.

    References
    ----------
    - Berry, S. M., Carlin, B. P., Lee, J. J. and Müller, P. (2010). *Bayesian Adaptive Methods for
      Clinical Trials*. CRC Press.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> look = at.interim(protocol, data.head(150))
    >>> look.look, look.decision
    (1, 'continue')
    """
    protocol = Protocol.given(protocol)

    def from_rows(participants: Participants) -> Replay:
        sized = as_resized(protocol, participants, looks, approximation)
        run = replay(sized, participants, looks, final, approximation)
        check_no_overrun(run, looks)
        return run

    run = replay_of(
        protocol, data, "interim", bool(final or looks), as_of, approximation, assume, from_rows
    )
    if run.timeline.current is not None and not run.ledger_record:
        for name in run.protocol.endpoint_names:
            check_decidable(run.protocol, run.for_endpoint(name).follow_up_objection, name)
    options: dict[str, Any] = {
        "looks": as_text(looks) or None,
        "final": final,
        "approximation": approximation,
    }
    options["assume"] = read_assumptions(assume)
    return interim_of(run, recipe_of("interim", protocol, data, as_of=as_of, **options))


def interim_of(run: Replay, recipe: Recipe) -> "Interim":
    protocol, participants = run.protocol, run.participants
    fitted = fitted_now(run)
    if stands_at_look(run):
        now = Snapshot.at_look(run.looks[-1])
    else:
        state, randomized = (
            run.state.with_observed(fitted.known),
            participants.by_arm(len(protocol.arms)),
        )
        now = Snapshot.between_looks(protocol, fitted.posterior, state, randomized)
    borrowed, endpoints = borrowing(protocol, fitted.known), EndpointSummary.of_all(run, fitted)
    notes = (
        *protocol_deviations(run),
        *_off_schedule(run),
        *_notes(run, now),
        *conflicts(borrowed),
        *shared_notes(run, fitted),
        *_stale(run),
        *(note for each in endpoints[1:] for note in each.notes()),
    )
    return Interim(
        Provenance.of(protocol, participants, run.ledger_record),
        notes,
        borrowed,
        run,
        fitted,
        recipe,
        now,
        endpoints,
        _explain(run, now),
        _cuts(run, run.looks),
    )


def _stale(run: Replay) -> Iterator[str]:
    if found := run.follow_up_objection:
        yield f"These figures may be biased, as {found.reason}. {found.remedy}"


@dataclass(frozen=True, repr=False, eq=False)
class Interim(TrialResult):
    """An interim analysis: the decision, its reasons, the posteriors and the next allocation.

    `interim` and `Trial.look` return it. Its report is a data monitoring committee's closed report.

    Attributes
    ----------
    explanation : str
        The decision and its reasons, in words.
    cuts : str
        The looks so far, exactly as they were conducted. Pass this as `looks` to later calls.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> look = at.interim(protocol, data.head(150))
    >>> round(sum(look.allocation.values()), 9), look.rules["met"].tolist()
    (1.0, [False, False, False])
    """

    _now: Snapshot
    _endpoints: tuple[EndpointSummary, ...]
    explanation: str
    cuts: str

    @property
    def decision(self) -> str:
        """What the rules call for: "continue", or the reason for which the trial ends.

        Returns
        -------
        str
            The reasons are "superiority", "inferiority", "equivalence", "futility", "max" for the
            last look, and "stopped" for a committee's decision. It is "expected_success" from the
            look that stops enrollment until the final analysis.
        """
        return self._now.decision

    @property
    def look(self) -> int | None:
        """The look that decided, counted from 1.

        Returns
        -------
        int or None
            None between looks.
        """
        return self._now.look

    @property
    def winner(self) -> str | None:
        """The arm whose superiority ended the trial.

        Returns
        -------
        str or None
        """
        return self._now.winner

    @property
    def allocation(self) -> dict[str, float]:
        """The probabilities with which to randomize from now on.

        All are 0 once the trial, or its enrollment, has ended.

        Returns
        -------
        dict of str to float
            By arm. Under personalized allocation they are NaN: see `for_newcomers`.
        """
        return {figures.arm: figures.allocation for figures in self._now.arms}

    @property
    def arms(self) -> pd.DataFrame:
        """Each arm's counts, posterior and status.

        Returns
        -------
        pandas.DataFrame
            Indexed by arm, with `randomized`, the outcomes `n`, the `posterior_mean`, its credible
            interval from `lower` to `upper`, `p_best`, the next `allocation`, `status` and any
            `events`.
        """
        return pd.DataFrame(self._now.arms).set_index("arm")

    @property
    def endpoints(self) -> pd.DataFrame:
        """What is known of every endpoint on each arm, and its posterior.

        Returns
        -------
        pandas.DataFrame
            With `endpoint`, its `label` and `role`, `arm`, the outcomes `n`, those `pending` or
            lost, any `events`, the `observed_mean` where the arm's figure is a plain mean, and the
            `posterior_mean` with its credible interval from `lower` to `upper`.
        """
        return arms_frame(self._endpoints)

    @property
    def endpoint_contrasts(self) -> pd.DataFrame:
        """The `contrasts` of every endpoint, each on its own scale.

        Returns
        -------
        pandas.DataFrame
            With `endpoint`, and the columns of `contrasts`.
        """
        return contrasts_frame(self._endpoints)

    def for_endpoint(self, name: str) -> EndpointSummary:
        """One endpoint as this analysis sees it.

        Parameters
        ----------
        name : str
            That of a further endpoint, or "outcome" for the primary one.

        Returns
        -------
        object
            Its posterior `contrasts`, its `participants` with their outcomes and Kaplan–Meier
            curves, and any `horizon`.
        """
        by_name = {each.name: each for each in self._endpoints}
        return by_name[inside("name", pick, name, list(by_name))]

    @property
    def rules(self) -> pd.DataFrame:
        """Each decision rule's probability beside its threshold, in the order of their use.

        Returns
        -------
        pandas.DataFrame
            With `rule`, `arm`, `versus`, `probability`, `threshold`, and whether the rule is `met`.
            Each part of a combined rule has a row, with the `endpoint` that it read and whether
            it `passed` its own threshold.
        """
        return pd.DataFrame(self._now.rule_evaluations, columns=list(RuleEvaluation._fields))

    @property
    def tests(self) -> pd.DataFrame:
        """Each arm's group-sequential test at this look, beside the bounds that applied to it.

        Returns
        -------
        pandas.DataFrame
            With `arm`, its `information_fraction`, `z` and nominal one-sided `p_value`; the
            `efficacy_bound` and `futility_bound` on z, and as the nominal p-values `efficacy_p` and
            `futility_p`; the cumulative `alpha_spent`; the bound that was `crossed`, if any;
            the `endpoint`; and whether the crossing `acts`, as one co-primary endpoint's need not.
            It is empty under other rules.
        """
        return pd.DataFrame(self._now.tests, columns=list(ArmTest._fields))

    @property
    def history(self) -> pd.DataFrame:
        """The columns of `arms` at each look so far.

        Returns
        -------
        pandas.DataFrame
            A row for each look and arm.
        """
        return self.conduct.history

    @property
    def contrasts(self) -> pd.DataFrame:
        """Each contrast's posterior mean (or median, for a ratio) and credible interval.

        They are of the primary endpoint. That of a closed arm reads only the participants who
        entered before it closed.

        Returns
        -------
        pandas.DataFrame
            With `arm`, `versus`, `scale`, `estimate`, `lower` and `upper`.
        """
        return self._endpoints[0].contrasts.copy()

    @property
    def contrasts_end_at_closure(self) -> bool:
        """Whether any of the `contrasts` leaves out those who entered after an arm closed."""
        return closed_at(self._replay) is not None

    @property
    def recommendation(self) -> str:
        """What the protocol calls for, in a sentence. A committee may decide otherwise.

        Returns
        -------
        str
        """
        return _recommend(self._replay, self._now)

    @property
    def has_predictive(self) -> bool:
        """Whether `predictive` is supported at this look."""
        return not why_no_predictive_probability(self._replay)

    def predictive(self) -> pd.DataFrame:
        """Each open arm's predictive probability of success, if the trial goes on after this look.

        Returns
        -------
        pandas.DataFrame
            `at_last_look` is what a `Predictive` rule reads. `p_superior`, with its `mcse`, is the
            probability of superiority at any look, from simulating the rest of the trial with all
            its rules. Each is NaN where it is not supported, as `p_superior` is if a further
            endpoint can change the trial's course.

        References
        ----------
        - Spiegelhalter, D. J., Freedman, L. S. and Blackburn, P. R. (1986). Monitoring clinical
          trials: conditional or predictive power? *Controlled Clinical Trials*.
        """
        return predictive(self._replay).reset_index(drop=True)

    @property
    def why_no_p_superior(self) -> str:
        """Why further endpoints leave `predictive` with no `p_superior`. Empty if they do not."""
        looks = self._replay.looks
        return why_not_by_primary(looks[-1].protocol if looks else self.protocol)

    def progress(self) -> Progress:
        """The same data with the arms pooled, which is all that an open report shows.

        Returns
        -------
        Progress
        """
        run, given = self._replay, self.recipe
        recipe = Recipe("progress", given.protocol, {"as_of": given.given["as_of"]}, given.data)
        return Progress.of(run.protocol, run.participants, run.ledger_record, recipe)

    def _details(self, summaries: StructureSummaries) -> Iterator[Detail]:
        yield from summaries.at_look(self._replay, self._fitted)
        known = {each.name: each.fitted.known for each in self._endpoints}
        yield from early_details(self.protocol, known)
        if self.protocol.decisions.closed_test:
            yield from combination_details(self._replay)

    def to_dict(self) -> dict[str, Any]:
        size, resize = self._replay.protocol.schedule.extent, self.protocol.schedule.resize
        endpoints = self._endpoints if self.protocol.endpoints else ()
        by_endpoint = {each.name: each.to_dict() for each in endpoints}
        return as_json(
            {
                **self._now.to_dict(),
                **({"endpoints": by_endpoint} if by_endpoint else {}),
                **({f"max_{resize.unit}": size} if resize else {}),
                "superior": superior_arms(self._replay),
                "approximate_error": error_rates.error_rates(self.protocol)._asdict(),
                "cuts": self.cuts,
                "explanation": self.explanation,
                "history": [look.to_dict() for look in self.conduct.snapshots],
                **self._shared(),
            }
        )

    def elements(self) -> list[Printed]:
        elements: list[Printed] = [Heading(self.protocol.name), self.explanation]
        elements += [f"Note: {note}" for note in self.notes]
        elements.append(self._now.arm_table(self.protocol))
        if any(arm.status == "superior" and not arm.p_best for arm in self._now.arms):
            elements.append("P(best) leaves out the arms that graduated earlier.")
        elements += endpoint_tables(self._endpoints)
        if self._now.rule_evaluations:
            elements += self._now.rule_tables(self.protocol)
            elements += filter(None, [error_rates.describe(self.protocol)])
        elements += self.detail_elements()
        if self.borrowing:
            elements.append(borrowing_table(self.borrowing))
        if closings := list(self._closings()):
            elements.append(Table(["Closed earlier", "As", "Look"], closings, labels=2))
        if about := " ".join(self.about_fit()):
            elements.append(about)
        elements += (text for each in self._endpoints[1:] for text in each.about_fit())
        again = f" To keep these looks as held, pass --looks {self.cuts} to later calls."
        return [*elements, self.provenance.describe() + again * bool(self.cuts)]

    def _closings(self) -> Iterator[list[str]]:
        for index, name in enumerate(self.protocol.arm_names):
            look = next(
                (
                    s
                    for s in self.conduct.snapshots
                    if s.arms[index:] and is_closed(s.arms[index].status)
                ),
                self._now,
            )
            if look.look != self._now.look and is_closed(self._now.arms[index].status):
                yield [name, self.protocol.in_words(look.arms[index].status), str(look.look)]


def _explain(run: Replay, now: Snapshot) -> str:
    schedule, noun = run.protocol.schedule, run.protocol.outcome.follow_up.noun
    outcomes = _counted(now)
    if now.look is None:
        upcoming = run.looks[-1].event.number if run.looks else 0
        if not run.state.allocation.any():
            return f"The trial was stopped, with {counted(outcomes, noun)}."
        if run.enrollment_stop:
            return (
                f"In follow-up, with {counted(outcomes, noun)}: no decision is taken. Look "
                f"{len(schedule.looks)} comes when follow-up has ended."
            )
        due = f"at {run.protocol.counted(schedule.looks[upcoming])}"
        if upcoming == schedule.last_look and awaited_follow_up(run.protocol, run.participants):
            due += ", once the follow-up of every endpoint that it reads has ended"
        return (
            f"Between looks, with {counted(outcomes, noun)}: no decision is taken. Look "
            f"{upcoming + 1} is due {due}."
        )
    decision = run.protocol.action(now.decision)
    is_graduate = run.protocol.ends_by_graduation(now.decision)  # perhaps one of several
    role = "the selected arm" if is_graduate else run.protocol.in_words("superior")
    winner = f", and {now.winner} is {role}" if now.winner else ""
    causes = now.causes(run.protocol)
    if now.rule_evaluations and not causes:
        causes = ["No rule is met at this look." if describe_success(run) else "No rule is met."]
    if now.control and run.looks[-1].before.trial_status.control[0].argmax() != (
        run.protocol.arm_names.index(now.control)
    ):
        causes.append(f"{now.control} is now the control.")
    before = run.looks[-1].before.trial_status.open[0]
    opened = [
        a.arm for a, was in zip(now.arms, before, strict=True) if a.status == "new" and not was
    ]
    causes += [f"{name} opens." for name in opened]
    arms = list(zip(now.arms, before, strict=True))
    if deselected := [a.arm for a, was in arms if was and a.status == "deselected"]:
        kept = [a.arm for a, _ in arms if a.status == "active" and a.arm != now.control]
        causes = [cause for cause in causes if not cause.startswith("No rule is met")]
        keeps = f"keeps {listing(kept, most=12)}, and " if kept else ""
        causes.append(f"Treatment selection {keeps}closes {listing(deselected, most=12)}.")
    randomized = sum(arm.randomized for arm in now.arms)
    reached = run.protocol.outcome.follow_up.describe_count(outcomes, randomized)
    head = f"Look {now.look} of {len(schedule.looks)}, with {reached}"
    return " ".join(filter(None, [f"{head}: {decision}{winner}.", describe_success(run), *causes]))


def _recommend(run: Replay, now: Snapshot) -> str:
    if now.decision == "stopped":
        return "Nobody more is randomized, as the trial was stopped outside its rules."
    if now.decision == "expected_success":
        return "The protocol calls for no further randomization, and for follow-up to go on."
    if not any(arm.allocation for arm in now.arms):
        return "The protocol calls for no further randomization."
    closing, going_on = "", "going on, with the allocation that is in force"
    if now.look is not None:
        arms = zip(now.arms, run.looks[-1].before.trial_status.open[0], strict=True)
        if closed := [each.arm for each, was_open in arms if was_open and is_closed(each.status)]:
            closing = f"closing {listing(closed, most=6)}, and "
        still_open = sum(each.status in ("active", "new") for each in now.arms)
        going_on = f"going on with {counted(still_open, 'arm')}"
    if len(run.participants) >= run.protocol.schedule.size:
        going_on = "going on with follow-up, as enrollment is complete"
    return f"The protocol calls for {closing}{going_on}."


def _counted(now: Snapshot) -> int:
    """What the clock counts: events, for a time to an event, and otherwise outcomes."""
    return sum(arm.n if arm.events is None else arm.events for arm in now.arms)


def _cuts(run: Replay, looks: list[Step]) -> str:
    looks = [] if run.ledger_record or run.protocol.schedule.by == "time" else looks
    if stop := run.enrollment_stop:  # the last look then has no cut, as it sees everything
        looks = [step for step in looks if step.event.number <= stop.event.number]
    return ",".join(cut_of(step.event, run.timeline.time_of(step.event)) for step in looks)


def _off_schedule(run: Replay) -> Iterator[str]:
    """A look that is not where the plan puts it is remembered only if the user says so."""
    now = run.looks[-1] if run.looks else None
    if not (now and run.timeline.improvised and now.event.look == run.timeline.current):
        return
    yield (
        f"If you act on this look, pass --looks {_cuts(run, run.looks)} from now on, to analyze "
        "too. Without that, a later call may take it again, or replay it with other data."
    )
    schedule = run.protocol.schedule
    planned = schedule.looks[now.event.look or 0]
    can_recut = run.timeline.outcome_order.can_cut_earlier
    if (
        planned < (now.event.outcomes if schedule.by != "randomized" else now.event.randomized)
        and can_recut
    ):
        as_planned = f"{_cuts(run, run.looks[:-1])},{planned}"
        other = replay(
            run.protocol,
            run.participants,
            as_planned,
            False,
            run.inference.method if run.inference.method in get_args(Method) else None,
        ).looks[len(run.looks) - 1]
        then, trial_status = other.after.trial_status, now.after.trial_status
        differs = (
            then.reason != trial_status.reason or then.is_enrolling != trial_status.is_enrolling
        )
        if differs or (then.arms != trial_status.arms).any():
            yield (
                f"At exactly {planned:,} the verdict was another. If the look was taken there, "
                f"that one stands: pass --looks {as_planned.lstrip(',')}."
            )


def _notes(run: Replay, now: Snapshot) -> Iterator[str]:
    outcome_order, protocol = run.timeline.outcome_order, run.protocol
    if missing := int((~run.participants.has_outcome).sum()):
        has_early = PRIMARY_ENDPOINT in informing(protocol)
        how = "only through their early outcomes" if has_early else "neither way"
        who = counted(missing, "participant")
        of_what = f" of {protocol.outcome.label}" if protocol.outcome.label else ""
        yield f"Outcomes{of_what} are pending or lost for {who}, who count {how}."
    has_everyone = outcome_order.randomized >= protocol.schedule.size
    is_full = has_everyone or is_nearly_full(protocol, run.participants)
    if run.enrollment_stop:
        if not run.ended:
            yield "If follow-up ends with some records incomplete, ask for the last look (--final)."
    elif protocol.schedule.by == "time":
        if now.look is None and not run.ledger_record and run.participants.cut_at is None:
            yield (
                "The present is taken to be the data's latest date. If it is later, say "
                "so (--as-of)."
            )
    elif is_full and not (run.ended or run.ledger_record):
        if awaited := awaited_follow_up(protocol, run.participants):
            yield f"The last look waits, as {awaited}. If no more will come, ask for it (--final)."
        elif protocol.outcome.follow_up.outlasts(protocol.schedule.by):
            yield "The last look comes when follow-up has ended. Ask for it then (--final)."
        else:
            planned = counted(protocol.schedule.looks[-1], run.protocol.outcome.follow_up.noun)
            yield (
                f"The last look is planned at {planned}, and there are "
                f"{outcome_order.outcomes:,}. If no "
                "more will come, ask for it (--final)."
            )
    if unused := outcome_order.outcomes - _counted(now):
        later = counted(unused, protocol.outcome.follow_up.noun)
        yield f"The look leaves out {later} that came after it."
    if unready := [
        a.arm for a in now.arms if math.isnan(a.posterior_mean) and a.status == "active"
    ]:
        structure = protocol.model.structure
        needs = structure.needs(protocol.outcome, run.inference.method == "exact")
        why = structure.lacks(protocol.model, run.rows) if structure else None
        yield why or (
            f"There is no posterior yet for {listing(unready)}, as each {structure.unit} needs "
            f"{needs}. Until then no rule acts and the allocation does not adapt."
        )
    suspended = [a.arm for a in now.arms if a.status == "active" and a.allocation == 0]
    if suspended and now.decision == "continue" and not protocol.allocation.excludes:
        yield f"Allocation to {listing(suspended)} is suspended until the next update."
