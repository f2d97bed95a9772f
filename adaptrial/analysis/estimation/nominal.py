"""Confidence intervals and p-values as of a single analysis, which do not allow for the looks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from adaptrial.analysis.estimation.estimates import Row
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.estimators.intervals.boundary import Kind

NOT_SEQUENTIAL = (None, Kind.FIXED_SAMPLE, Kind.CREDIBLE)


class Nominal(NamedTuple):
    arm: str
    versus: str | None
    scale: str
    lower: float
    upper: float
    level: float
    p_value: float  # two-sided


def allow_for_looks(contrasts: Sequence[Row]) -> bool:
    return any(row.interval not in NOT_SEQUENTIAL for row in contrasts)


def nominal_rows(inputs: AnalysisInputs, contrasts: Sequence[Row]) -> tuple[Nominal, ...]:
    """`contrasts` are all those of one method on one scale."""
    numbers = [[row.lower, row.upper, row.p_value] for row in contrasts]
    if allow_for_looks(contrasts):
        numbers = _of_single_analysis(inputs, contrasts[0].method, contrasts[0].scale)
    if any(row.interval == Kind.CREDIBLE for row in contrasts):
        numbers = [[math.nan] * 3] * len(contrasts)
    return tuple(
        Nominal(row.arm, row.versus, row.scale, lower, upper, row.level, p_value)
        for row, (lower, upper, p_value) in zip(contrasts, numbers, strict=True)
    )


def _of_single_analysis(inputs: AnalysisInputs, method: str, scale: str) -> list[list[float]]:
    protocol = inputs.replay.protocol
    design = replace(inputs.design, bootstrap=None)  # which moves the estimate, and not the limits
    kind, measure = protocol.analysis.estimator(method), protocol.outcome.measure(scale)
    fit = kind.of(inputs.groups.cohorts, design, measure).fit(scale)
    columns = *fit.interval(1 - protocol.analysis.level), fit.p_value()
    return [list(map(float, row)) for row in zip(*(each[:, 0] for each in columns), strict=True)]
