"""One endpoint's part of a final analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.diagnostics import Diagnostics
from adaptrial.analysis.estimation.estimates import Row, estimate_rows
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.estimation.nominal import Nominal, allow_for_looks, nominal_rows
from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.imputation.result import MultipleImputation
from adaptrial.analysis.result import shared_notes
from adaptrial.analysis.sensitivity.borrowing import borrowing, conflicts
from adaptrial.analysis.sensitivity.model_checks import FittedModel
from adaptrial.analysis.sensitivity.tipping_point import TippingPointAnalysis, TippingSummary
from adaptrial.analysis.summaries import final_notes, narrative
from adaptrial.analysis.summaries.adjustment import adjusted_for, adjustment_details
from adaptrial.analysis.summaries.descriptive import ParticipantSummary
from adaptrial.analysis.summaries.details import Detail
from adaptrial.analysis.summaries.observed import Observed, observed_rows
from adaptrial.analysis.summaries.planned import PlannedSummaries
from adaptrial.analysis.summaries.visits import visit_details
from adaptrial.base.arrays import Mask
from adaptrial.base.errors import InputError
from adaptrial.base.spec import PositiveCount, inside, parse
from adaptrial.estimators import Unadjusted, choose_methods
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.models.outcome.measure import Measure
from adaptrial.models.posteriors.posterior import Deferred
from adaptrial.protocol import Protocol
from adaptrial.protocol.analysis_plan.imputation import asked_for


@dataclass(frozen=True, repr=False, eq=False)
class EndpointAnalysis(PlannedSummaries):
    """One endpoint's part of a final analysis. `FinalAnalysis.for_endpoint` returns it.

    A further endpoint has the same estimators as the primary one, with its own scale, covariates
    and missing outcomes. Its confidence intervals are repeated ones, at its own information, so
    they hold whichever endpoint stopped the trial.

    Attributes
    ----------
    name : str
        As the protocol has it. The primary endpoint's is "outcome".
    label : str
        What reports call it.
    role : str
        "primary", "secondary", "safety" or "early".
    primary : str
        What its rows of the method "primary" are, in a sentence.
    notes : tuple of str
        Whatever qualifies its estimates. The primary endpoint's have those of the whole trial.
    diagnostics : object
        As for `FinalAnalysis`, among those who have this outcome.

    Notes
    -----
    Stopping or allocating on the primary endpoint biases the estimate of any other that is
    correlated with it. Each arm's mean is corrected by

        bias = slope × the bias of its primary mean,

    where the slope is that of this outcome on the primary one, within the arm.

    References
    ----------
    - Whitehead, J. (1986). Supplementary analysis at the conclusion of a sequential clinical trial.
      *Biometrics*.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.Binary(better="lower"),
    ...     endpoints=[at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")],
    ...     schedule=at.Schedule([100]),
    ... )
    >>> data = pd.DataFrame({"arm": ["placebo", "drug"] * 50, "outcome": [1, 0, 0, 0, 1] * 20})
    >>> data["bleeding"] = [0, 1, 0, 0, 0, 1, 1, 0, 0, 0] * 10
    >>> at.analyze(protocol, data).for_endpoint("bleeding").observed["events"].tolist()[:2]
    [10.0, 20.0]
    """

    name: str
    label: str
    role: str
    primary: str
    notes: tuple[str, ...]
    diagnostics: Diagnostics
    rows: tuple[Row, ...]
    observed_rows: tuple[Observed, ...]
    fitted: FittedModel
    _evidence: AnalysisInputs

    @classmethod
    def of(cls, inputs: AnalysisInputs, methods: Sequence[str] | None) -> "EndpointAnalysis":
        run, trial = inputs.replay, inputs.record.protocol
        rows, diagnostics = estimate_rows(inputs, _methods(inputs, methods)), Diagnostics.of(inputs)
        fit = partial(run.inference.posterior, run.observed)
        posterior = Deferred.of(fit, run.state.allocation.shape) if run.whole else fit()
        fitted = FittedModel(run.inference, run.observed, posterior, lambda: run.rows)
        if run.whole is None:
            notes = [*final_notes.of_trial(inputs), *diagnostics.notes()]
        else:
            notes = [*final_notes.of_further(inputs), *diagnostics.trend_notes()]
        notes += [*conflicts(borrowing(run.protocol, run.observed)), *shared_notes(run, fitted)]
        return cls(
            name=run.endpoint,
            label=trial.label_of(run.endpoint),
            role=trial.roles[run.endpoint],
            primary=narrative.describe_primary(inputs),
            notes=tuple(notes),
            diagnostics=diagnostics,
            rows=rows,
            observed_rows=tuple(observed_rows(inputs)),
            fitted=fitted,
            _evidence=inputs,
        )

    @property
    def protocol(self) -> Protocol:
        """The trial's as this endpoint sees it: its `outcome` and `scale` are the endpoint's."""
        return self._evidence.replay.protocol

    @property
    def _view(self) -> Protocol:
        return self.protocol

    def _weigh(self) -> WeightedData:
        return WeightedData(self._evidence.replay, self._evidence.groups, self._evidence.design)

    @property
    def has_outcomes(self) -> bool:
        return bool(self._evidence.replay.participants.has_outcome.any())

    @property
    def estimates(self) -> pd.DataFrame:
        """Its rows of `FinalAnalysis.estimates`.

        Returns
        -------
        pandas.DataFrame
        """
        return pd.DataFrame(self.rows, columns=list(Row._fields))

    @property
    def leading_contrasts(self) -> list[Row]:
        """By the primary method or else by the first, on the endpoint's scale if it has that."""

        def rank(row: Row) -> tuple[bool, bool]:
            return row.method != "primary", row.scale != self.protocol.scale

        rows = sorted((row for row in self.rows if row.versus), key=rank)
        return [row for row in rows if (row.method, row.scale) == (rows[0].method, rows[0].scale)]

    @property
    def nominal(self) -> pd.DataFrame:
        """Its contrasts' nominal confidence intervals and p-values, as of a single analysis.

        They allow neither for the interim analyses nor for multiplicity, so they support no claim
        of benefit. They serve to flag a harm, which a wider interval can hide.

        Returns
        -------
        pandas.DataFrame
            For each `arm` and `versus`, the `scale`, `lower`, `upper`, `level` and two-sided
            `p_value`. The method is the primary one, or else the first that was asked for.
        """
        return pd.DataFrame(self.nominal_rows, columns=list(Nominal._fields))

    @cached_property
    def nominal_rows(self) -> tuple[Nominal, ...]:
        return nominal_rows(self._evidence, self.leading_contrasts)

    @property
    def shows_nominal(self) -> bool:
        return self.role == "safety" and allow_for_looks(self.leading_contrasts)

    @property
    def observed(self) -> pd.DataFrame:
        """Its rows of `FinalAnalysis.observed`.

        Returns
        -------
        pandas.DataFrame
        """
        return pd.DataFrame(self.observed_rows, columns=list(Observed._fields))

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        """The covariates and strata for which its analysis is adjusted.

        Returns
        -------
        tuple of str
        """
        return adjusted_for(self._evidence)

    @property
    def horizon(self) -> float | None:
        """The time up to which its restricted mean survival times run.

        Returns
        -------
        float or None
            None unless it is a time to an event.
        """
        return self.fitted.horizon(self.protocol.outcome) if self.has_outcomes else None

    @property
    def participants(self) -> ParticipantSummary:
        """The participant flow and survival curves, for this endpoint.

        Returns
        -------
        ParticipantSummary
        """
        return ParticipantSummary(self._evidence.replay, self.fitted.rows)

    @cached_property
    def detail_tables(self) -> tuple[Detail, ...]:
        if not self.has_outcomes:
            return ()
        return *visit_details(self._evidence), *adjustment_details(self._evidence)

    @property
    def details(self) -> dict[str, pd.DataFrame]:
        """Its further tables.

        Returns
        -------
        dict of str to pandas.DataFrame
            With "adjustment", if its analysis is adjusted for covariates.
        """
        return {each.name: each.frame.copy() for each in self.detail_tables}

    def estimates_at_decision(self) -> pd.DataFrame:
        """Its rows of `FinalAnalysis.estimates_at_decision`.

        Returns
        -------
        pandas.DataFrame
        """
        return pd.DataFrame(self.rows_at_decision, columns=list(Row._fields))

    @cached_property
    def rows_at_decision(self) -> tuple[Row, ...]:
        then, methods = self._evidence.at_decision, dict.fromkeys(row.method for row in self.rows)
        return self.rows if then is None else estimate_rows(then, methods)

    def tipping_points(self) -> pd.DataFrame:
        """Its rows of `FinalAnalysis.tipping_points`.

        Returns
        -------
        pandas.DataFrame
        """
        return TippingPointAnalysis(self._with_outcomes).table().assign(endpoint=self.name)

    def tipping_summary(self) -> TippingSummary:
        """Summarize the grid of `tipping_points`.

        Returns
        -------
        named tuple
            As for `FinalAnalysis`.
        """
        return TippingPointAnalysis(self._with_outcomes).summary()

    def multiple_imputation(
        self, assumptions: str | Sequence[str] | None = None, **options: Any
    ) -> MultipleImputation:
        """Its contrasts with its missing values imputed, as by `FinalAnalysis`.

        Parameters
        ----------
        assumptions : str or sequence of str, optional
            As for `Imputation`.
        **options : object
            Its other fields. The protocol's `deltas` serve only the primary endpoint.

        Returns
        -------
        MultipleImputation
        """
        if assumptions is not None:
            options["assumptions"] = assumptions
        if not options and self.planned_imputation:
            return self.planned_imputation
        plan = asked_for(self._evidence.record.protocol, self.name, options)
        return MultipleImputation.of(self._weighted, plan)

    @cached_property
    def planned_imputation(self) -> MultipleImputation | None:
        trial = self._evidence.record.protocol
        if (plan := trial.analysis.imputation) and self.name in plan.endpoints_in(trial):
            return MultipleImputation.of(self._weighted, plan.for_endpoint(self.name))
        return None

    def imputation_to_dict(self) -> dict[str, Any]:
        found = self.planned_imputation
        return {"multiple_imputation": found.to_dict()} if found else {}

    def confidence_sequence(self, points: int = 20) -> pd.DataFrame:
        """Anytime-valid confidence intervals, as they stood during the trial.

        Parameters
        ----------
        points : int, default 20
            At how many evenly spaced sample sizes to compute them.

        Returns
        -------
        pandas.DataFrame
            As for `FinalAnalysis`.
        """
        inputs = self._with_outcomes
        groups, participants, frames = inputs.groups, inputs.replay.participants, []
        points = min(inside("points", parse, PositiveCount, points), len(participants))
        for size in np.linspace(0, len(participants), points + 1).astype(int)[1:]:
            entered = np.arange(len(participants)) < size

            def so_far(measure: Measure, _: bool, entered: Mask = entered) -> Cohorts:
                return groups.cohorts_if(measure, np.where(entered, groups.values(measure), np.nan))

            if participants.has_outcome[:size].any():
                rows = estimate_rows(inputs, ["confidence_sequence"], so_far)
                frames.append(pd.DataFrame(rows).assign(randomized=size))
        return pd.concat(frames, ignore_index=True)[["randomized", *Row._fields[1:]]]

    @property
    def _with_outcomes(self) -> AnalysisInputs:
        if not self.has_outcomes:
            raise InputError(f"{self.name}: no outcome is known yet. Ask again when some are.")
        return self._evidence

    def summary(self) -> dict[str, Any]:
        """Its part of the JSON, apart from its rows."""
        return {
            "label": self.label,
            "role": self.role,
            "primary": self.primary,
            "adjusted_for": self.adjusted_for,
            "notes": self.notes,
            "diagnostics": self.diagnostics.to_dict(),
            "details": {name: frame.to_dict("records") for name, frame in self.details.items()},
            "horizon": self.horizon,
            "nominal": [row._asdict() for row in self.nominal_rows],
            **self.planned_to_dict(),
            **self.imputation_to_dict(),
        }


def _methods(inputs: AnalysisInputs, asked: Sequence[str] | None) -> Sequence[str]:
    usual = choose_methods(None)
    chosen = usual if asked is None else asked
    if adjusted_for(inputs) and chosen == usual:
        chosen = [*chosen, Unadjusted.name]
    if inputs.replay.protocol.analysis.estimator().needs > inputs.weighting.known and asked is None:
        chosen = choose_methods([*chosen, "confidence_sequence"])  # the one that still holds
    return chosen
