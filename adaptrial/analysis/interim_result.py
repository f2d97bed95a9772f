"""The result of an interim analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from adaptrial.analysis.coded.codes import Codes, given_codes
from adaptrial.analysis.coded.result import CodedInterim, HasCodes
from adaptrial.analysis.estimation.realized_design import closed_at
from adaptrial.analysis.predictive_probability import (
    predictive,
    why_no_predictive_probability,
    why_not_by_primary,
)
from adaptrial.analysis.progress import Progress
from adaptrial.analysis.replay.actual_looks import with_dates
from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.sensitivity.borrowing import borrowing_table
from adaptrial.analysis.summaries.closed_test import combination_details
from adaptrial.analysis.summaries.details import Detail
from adaptrial.analysis.summaries.early_outcomes import early_details
from adaptrial.analysis.summaries.endpoint_summary import (
    EndpointSummary,
    arms_frame,
    contrasts_frame,
    endpoint_tables,
)
from adaptrial.analysis.summaries.interim_narrative import recommend
from adaptrial.analysis.summaries.narrative import superior_arms
from adaptrial.analysis.summaries.sequential_test import ArmTest
from adaptrial.analysis.summaries.snapshot import RuleEvaluation, Snapshot
from adaptrial.analysis.summaries.structures import StructureSummaries
from adaptrial.base.display import as_json
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.errors import InputError
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import inside, pick
from adaptrial.decisions.status import is_closed
from adaptrial.protocol import error_rates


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
            the `endpoint`; whether the crossing `acts`, as one co-primary endpoint's need not; and
            the level `alpha` that a testing order gives the efficacy bound, or else NaN.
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
        return recommend(self._replay, self._now)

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

    def coded(self, codes: Mapping[str, str] | None = None) -> CodedInterim:
        """The same data with a code in place of each arm's name, as a coded report shows them.

        Parameters
        ----------
        codes : mapping of str to str, optional
            For a data file, each arm's code. A ledger has its own, which follow from its key.

        Returns
        -------
        CodedInterim
        """
        if not isinstance(source := self.recipe.data, HasCodes):
            return self.under_codes(given_codes(self.protocol.arm_names, codes))
        if codes is not None:
            raise InputError("codes: a ledger has its own. Give only --coded, or coded=True.")
        return source.in_codes(self)

    def under_codes(self, codes: Codes) -> CodedInterim:
        return CodedInterim(self, self._replay, self._now, codes)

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
        elements += self.disposition_elements()
        if self.borrowing:
            elements.append(borrowing_table(self.borrowing))
        if closings := list(self._closings()):
            elements.append(Table(["Closed earlier", "As", "Look"], closings, labels=2))
        if about := " ".join(self.about_fit()):
            elements.append(about)
        elements += (text for each in self._endpoints[1:] for text in each.about_fit())
        cuts = with_dates(self.cuts, self._replay.participants)
        again = f" To keep these looks as held, pass --looks {cuts} to later calls." if cuts else ""
        return [*elements, self.provenance.describe() + again]

    def _closings(self) -> Iterator[list[str]]:
        for index, name in enumerate(self.protocol.arm_names):
            look, held = self._now, zip(self.conduct.snapshots, self._replay.looks, strict=True)
            for earlier, step in reversed(list(held)):
                if earlier.arms[index:] and is_closed(earlier.arms[index].status):
                    look = earlier
                if step.before.trial_status.open[0, index : index + 1].any():
                    break  # any closure before that was overruled
            if look.look != self._now.look and is_closed(self._now.arms[index].status):
                yield [name, self.protocol.in_words(look.arms[index].status), str(look.look)]
