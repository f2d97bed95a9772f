"""One endpoint's part of a final analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.diagnostics import Diagnostics
from adaptrial.analysis.estimation.estimates import Row, estimate_rows
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.summaries import narrative
from adaptrial.analysis.summaries.adjustment import adjusted_for
from adaptrial.analysis.summaries.observed import Observed, observed_rows
from adaptrial.base.arrays import Mask
from adaptrial.base.spec import PositiveCount, inside, parse
from adaptrial.estimators import Unadjusted, choose_methods
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.models.outcome.measure import Measure
from adaptrial.protocol import Protocol


@dataclass(frozen=True, repr=False, eq=False)
class EndpointAnalysis:
    """One endpoint's part of a final analysis."""

    primary: str
    diagnostics: Diagnostics
    rows: tuple[Row, ...]
    observed_rows: tuple[Observed, ...]
    _evidence: AnalysisInputs

    @classmethod
    def of(cls, inputs: AnalysisInputs, methods: Sequence[str] | None) -> "EndpointAnalysis":
        rows = _rows(inputs, _methods(inputs, methods))
        described, diagnostics = narrative.describe_primary(inputs), Diagnostics.of(inputs)
        return cls(described, diagnostics, rows, tuple(observed_rows(inputs)), inputs)

    @property
    def protocol(self) -> Protocol:
        return self._evidence.replay.protocol

    def rows_from(self, inputs: AnalysisInputs) -> tuple[Row, ...]:
        """By the same methods, from other data."""
        return _rows(inputs, list(dict.fromkeys(row.method for row in self.rows)))

    def confidence_sequence(self, points: int = 20) -> pd.DataFrame:
        weighting, design = self._evidence.weighting, self._evidence.design
        groups, participants, frames = self._evidence.groups, weighting.replay.participants, []
        points = min(inside("points", parse, PositiveCount, points), len(participants))
        for size in np.linspace(0, len(participants), points + 1).astype(int)[1:]:
            entered = np.arange(len(participants)) < size

            def so_far(measure: Measure, _: bool, entered: Mask = entered) -> Cohorts:
                return groups.cohorts_if(measure, np.where(entered, groups.values(measure), np.nan))

            if participants.has_outcome[:size].any():
                rows = estimate_rows(
                    self.protocol, ["confidence_sequence"], so_far, design, weighting.known
                )
                frames.append(pd.DataFrame(rows).assign(randomized=size))
        return pd.concat(frames, ignore_index=True)[["randomized", *Row._fields[1:]]]


def _methods(inputs: AnalysisInputs, asked: Sequence[str] | None) -> Sequence[str]:
    usual = choose_methods(None)
    chosen = usual if asked is None else asked
    if adjusted_for(inputs) and chosen == usual:
        chosen = [*chosen, Unadjusted.name]
    if inputs.replay.protocol.analysis.estimator().needs > inputs.weighting.known and asked is None:
        chosen = choose_methods([*chosen, "confidence_sequence"])  # the one that still holds
    return chosen


def _rows(inputs: AnalysisInputs, methods: Sequence[str]) -> tuple[Row, ...]:
    protocol, known = inputs.replay.protocol, inputs.weighting.known
    return tuple(estimate_rows(protocol, methods, inputs.groups.cohorts, inputs.design, known))
