"""The further tables that a design's structure adds to an analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from adaptrial.analysis.estimation.estimates import Row, rows_of
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.base.document import Table
from adaptrial.base.prose import decimals_of, interval, number
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.cohorts import Cohorts

ESTIMATE_COLUMNS = ["estimate", "lower", "upper"]


class Detail(NamedTuple):
    name: str
    caption: str
    frame: pd.DataFrame
    table: Table  # the frame, for reading
    finding: str  # what it shows, or how to read it
    is_headline: bool = False  # whether a report's summary repeats the finding


def weighted(
    inputs: AnalysisInputs,
    cohorts: Cohorts,
    pairs: Sequence[tuple[int, int]],
    scale: str,
) -> list[Row]:
    """The primary analysis of some made-up arms: their contrasts, or with no pairs their means."""
    measure, boundary = inputs.design.outcome.measure(scale), inputs.design.boundary.in_general()
    design = replace(inputs.design, pairs=pairs, measure=measure, boundary=boundary)
    targets: list[tuple[str, str | None]] = [(str(arm), str(versus)) for arm, versus in pairs]
    targets = targets or [(str(arm), None) for arm in range(len(cohorts.arms))]
    estimator = ConcurrentIpw(cohorts, design)
    return list(rows_of(inputs.replay.protocol, "primary", estimator, scale, targets))


def spelled(frame: pd.DataFrame, columns: Sequence[str] = ESTIMATE_COLUMNS) -> list[list[str]]:
    """Each row's estimate, and its interval."""
    rows = frame[list(columns)].to_numpy()
    decimals = decimals_of(upper - lower for _, lower, upper in rows)
    return [[number(value, decimals), interval(low, high, decimals)] for value, low, high in rows]


def doubt(frame: pd.DataFrame) -> str:
    fails = (frame["lower"].notna() & ~frame["valid"].astype(bool)).any()
    return " These intervals are not valid, for this design and these data." if fails else ""


def stacked(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each endpoint's rows in turn, with its name in a first column."""
    return pd.concat(frames, names=["endpoint"]).reset_index(level=0).reset_index(drop=True)
