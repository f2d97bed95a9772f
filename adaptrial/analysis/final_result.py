"""The result of a final analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from adaptrial.analysis.disposition.membership import analysis_sets
from adaptrial.analysis.disposition.set_estimates import SetEstimate, set_estimates
from adaptrial.analysis.endpoint_analysis import EndpointAnalysis
from adaptrial.analysis.estimation.diagnostics import Diagnostics
from adaptrial.analysis.estimation.estimates import Row
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.imputation.result import MultipleImputation
from adaptrial.analysis.randomization.hypotheses import RandomizationTest
from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.sensitivity.tipping_point import TippingSummary
from adaptrial.analysis.summaries import printing
from adaptrial.analysis.summaries.adjustment import adjusted_for
from adaptrial.analysis.summaries.closed_test import combination_details
from adaptrial.analysis.summaries.details import Detail
from adaptrial.analysis.summaries.disagreements import DOUBTED
from adaptrial.analysis.summaries.observed import Observed
from adaptrial.analysis.summaries.snapshot import Snapshot, decision_of
from adaptrial.analysis.summaries.structures import StructureSummaries
from adaptrial.base.display import as_json
from adaptrial.base.document import Printed
from adaptrial.base.spec import inside, pick
from adaptrial.models.by_endpoint import ByEndpoint

_POLICY_COLUMNS = ["method", "estimate", "lower", "upper", "level", "valid", "note"]


@dataclass(frozen=True, repr=False, eq=False)
class FinalAnalysis(TrialResult):
    """A trial's final analysis: estimates from every outcome, beside the result at the decision.

    `analyze` returns it. Outcomes that came after the decision (overrunning) are included.

    Attributes
    ----------
    primary : str
        What the primary analysis is, in a sentence.
    selected : str or None
        The winner or, with none, the arm that is likeliest to be best. None at a tie.
    selection : str
        What the simultaneous confidence intervals show of that arm.
    propensities : str
        Where the allocation probabilities came from, such as "logged" or "replayed".
    seed : int
        Of the parametric bootstrap. It follows from the protocol and the data.
    at_decision : object or None
        The `look`, `decision`, `winner` and `arms` as the trial ended. None if the rules have not
        ended it.
    diagnostics : object
        Each arm's effective sample size and weights, and a check for a time trend. See its
        `to_dict()`.
    randomization_test : object or None
        The global `p_value`, its Monte Carlo error `mcse`, and `describe()`. Its `pairs` have the
        `arm`, `versus`, `p_value` and `mcse` of each contrast. None unless it was asked for.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("one_better", 0)
    >>> result = at.analyze(protocol, data, methods="concurrent_ipw")
    >>> result.propensities, bool(result.estimates["valid"].all())
    ('logged', True)
    """

    primary: str
    selected: str | None
    selection: str
    propensities: str
    seed: int
    at_decision: Snapshot | None
    diagnostics: Diagnostics
    randomization_test: RandomizationTest | None
    policy_rows: tuple[Row, ...]
    _endpoints: ByEndpoint[EndpointAnalysis]
    _evidence: AnalysisInputs

    @property
    def endpoints(self) -> tuple[EndpointAnalysis, ...]:
        """The analysis of each further endpoint, in the protocol's order.

        Returns
        -------
        tuple of EndpointAnalysis
        """
        return tuple(self._endpoints.values())[1:]

    def for_endpoint(self, name: str) -> EndpointAnalysis:
        """One endpoint's estimates, notes and sensitivity analyses.

        Parameters
        ----------
        name : str
            That of a further endpoint, or "outcome" for the primary one.

        Returns
        -------
        EndpointAnalysis
        """
        return self._endpoints[inside("name", pick, name, list(self._endpoints))]

    @property
    def rows(self) -> tuple[Row, ...]:
        return tuple(row for each in self._endpoints.values() for row in each.rows)

    @property
    def observed_rows(self) -> tuple[Observed, ...]:
        return tuple(row for each in self._endpoints.values() for row in each.observed_rows)

    @property
    def decision(self) -> str:
        """The reason for which the trial ended, as for `Interim.decision`, or "continue".

        Returns
        -------
        str
        """
        return decision_of(self._replay.state)

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        """The covariates and strata for which the primary analysis is adjusted.

        Returns
        -------
        tuple of str
        """
        return adjusted_for(self._evidence)

    @property
    def ending(self) -> str:
        """How the trial ended, or how far it has come, in a sentence."""
        return printing.ending(self)

    @property
    def is_fixed_design(self) -> bool:
        """Whether the allocation did not adapt, and the trial could not stop early."""
        return self._evidence.design.is_fixed

    @property
    def confirms_decisions(self) -> bool:
        """False if a primary interval does not support a decision that the design's rules made."""
        return not any(DOUBTED in note for note in self.notes)

    @property
    def estimates(self) -> pd.DataFrame:
        """Every estimate, with its confidence interval and two-sided p-value.

        Returns
        -------
        pandas.DataFrame
            A row for each `endpoint`, `method`, `arm`, `versus` and `scale`, with the primary
            endpoint's first. With no `versus` it is the arm's own mean.
            `valid` says whether the interval has its nominal coverage under this design,
            and `note` why a number is missing. The simultaneous limits and `adjusted_p_value` allow
            for multiplicity, and `mcse` is an estimate's Monte Carlo standard error. `interval` is
            the kind of interval, such as "stage-wise". `margin_p_value` and
            `adjusted_margin_p_value` are one-sided, for the margin of the superiority rule or of
            the endpoint's own `test`.
        """
        return pd.DataFrame(self.rows, columns=list(Row._fields))

    @property
    def observed(self) -> pd.DataFrame:
        """What was observed, before any weighting, adjustment or correction for bias.

        Returns
        -------
        pandas.DataFrame
            Each `arm`'s `value`, with its numbers of `outcomes` and `events`; and, with `versus`,
            each crude contrast on the primary `scale`. It has these for each `endpoint`.
        """
        return pd.DataFrame(self.observed_rows, columns=list(Observed._fields))

    @property
    def sets(self) -> pd.DataFrame:
        """The primary analysis, repeated in each analysis set.

        It has the primary method and that method's allowance for the looks, but no correction for
        bias. So a set that has everyone gives the primary interval and p-value, beside the
        uncorrected estimate. The safety set is analyzed by the treatment received.

        Returns
        -------
        pandas.DataFrame
            For each `set`, `endpoint`, `arm` and `versus`: the arm's `participants`, `outcomes` and
            `events`, the same with the prefix `versus_`, and the estimate as in `estimates`. A set
            that leaves anyone out, or moves anyone, is `supportive`, and is never marked `valid`.

        References
        ----------
        - ICH (1998). *E9: Statistical Principles for Clinical Trials*, section 5.2.
        """
        return pd.DataFrame(self.set_rows, columns=list(SetEstimate._fields))

    @cached_property
    def set_rows(self) -> tuple[SetEstimate, ...]:
        sets = analysis_sets(self._replay.protocol, self._replay.participants)
        return set_estimates(sets.values(), map(self._evidence.for_endpoint, self._endpoints))

    def estimates_at_decision(self) -> pd.DataFrame:
        """The estimates from only the data of the look that ended the trial, without overrunning.

        Returns
        -------
        pandas.DataFrame
            As `estimates`.
        """
        rows = [row for each in self._endpoints.values() for row in each.rows_at_decision]
        return pd.DataFrame(rows, columns=list(Row._fields))

    @property
    def policy_value(self) -> pd.DataFrame:
        """The mean outcome under the allocation that was given as `policy`.

        Returns
        -------
        pandas.DataFrame
            A row for each method. It is empty without a `policy`.
        """
        return pd.DataFrame(self.policy_rows, columns=list(Row._fields))[_POLICY_COLUMNS]

    def tipping_points(self) -> pd.DataFrame:
        """A tipping-point analysis, over a grid of assumed means for the missing outcomes.

        Returns
        -------
        pandas.DataFrame
            For each `endpoint` and contrast, 21 × 21 values of `assumed_arm` and `assumed_versus`,
            with the estimate, its confidence interval and its p-values.

        References
        ----------
        - National Research Council (2010). *The Prevention and Treatment of Missing Data in
          Clinical Trials*. National Academies Press.
        """
        grids = (each.tipping_points() for each in self._endpoints.values() if each.has_outcomes)
        return pd.concat(grids, ignore_index=True)

    def tipping_summary(self) -> TippingSummary:
        """Summarize the primary endpoint's grid of `tipping_points`.

        Returns
        -------
        named tuple
            Its `table` has each contrast's range of estimates, and the proportion of the grid at
            which it is significant. `scale`, `assumed` and `p_value` say on which scale, over which
            range and by which p-value.
        """
        return self._endpoints.primary.tipping_summary()

    def multiple_imputation(
        self, assumptions: str | Sequence[str] | None = None, **options: Any
    ) -> MultipleImputation:
        """The primary endpoint's contrasts, with its missing values imputed.

        It follows the protocol's `Imputation`, if there is one, apart from what is given here.

        Parameters
        ----------
        assumptions : str or sequence of str, optional
            Any of "missing_at_random", which is the default, "jump_to_reference" and
            "copy_reference".
        **options : object
            Other fields of `Imputation`: `deltas`, `auxiliary`, `reference`, `by_arm` and
            `imputations`.

        Returns
        -------
        MultipleImputation
        """
        return self._endpoints.primary.multiple_imputation(assumptions, **options)

    @property
    def planned_imputations(self) -> dict[str, MultipleImputation]:
        """The multiple imputations that `[analysis.imputation]` prespecifies.

        Returns
        -------
        dict of str to MultipleImputation
            By endpoint. It is empty if the protocol has no such table.
        """
        each = self._endpoints.items()
        return {name: found for name, own in each if (found := own.planned_imputation)}

    def confidence_sequence(self, points: int = 20) -> pd.DataFrame:
        """The primary endpoint's anytime-valid confidence intervals, as the trial went on.

        Parameters
        ----------
        points : int, default 20
            At how many evenly spaced sample sizes to compute them.

        Returns
        -------
        pandas.DataFrame
            As `estimates`, with the number `randomized`.

        References
        ----------
        - Waudby-Smith, I., Arbour, D., Sinha, R., Kennedy, E. H. and Ramdas, A. (2024).
          Time-uniform central limit theory and asymptotic confidence sequences. *Annals of
          Statistics*.
        """
        return self._endpoints.primary.confidence_sequence(points)

    def _details(self, summaries: StructureSummaries) -> Iterator[Detail]:
        yield from summaries.final(self._evidence, self._fitted)
        yield from combination_details(self._replay)
        yield from self._endpoints.primary.detail_tables

    def to_dict(self) -> dict[str, Any]:
        test = self.randomization_test
        return as_json(
            {
                "estimates": [row._asdict() for row in self.rows],
                "observed": [row._asdict() for row in self.observed_rows],
                **({"sets": self.sets.to_dict("records")} if self.has_dispositions else {}),
                "primary": self.primary,
                "adjusted_for": self.adjusted_for,
                "endpoints": {each.name: each.summary() for each in self.endpoints},
                "decision": self.decision,
                "superior": self.superior,
                "selected": self.selected,
                "selection": self.selection,
                "propensities": self.propensities,
                "at_decision": self.at_decision and self.at_decision.to_dict(),
                "diagnostics": self.diagnostics.to_dict(),
                "randomization_test": test and asdict(test),
                "policy_value": self.policy_value.to_dict("records"),
                "seed": self.seed,
                **self._endpoints.primary.imputation_to_dict(),
                **self._shared(),
            }
        )

    def elements(self) -> list[Printed]:
        return list(printing.elements(self))
