"""What was observed, before any weighting, adjustment or correction."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.estimators import SampleMean
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT


class Observed(NamedTuple):
    """An arm's own value or, with `versus`, the crude contrast of two."""

    arm: str
    versus: str | None
    scale: str
    value: float
    outcomes: float = math.nan  # participants whose outcome is known
    events: float = math.nan  # where the outcomes add up to a number of events
    endpoint: str = PRIMARY_ENDPOINT


def observed_rows(inputs: AnalysisInputs) -> Iterator[Observed]:
    protocol, rows, design = inputs.replay.protocol, inputs.replay.rows, inputs.design
    names, outcome, endpoint = protocol.arm_names, protocol.outcome, inputs.replay.endpoint

    def crude(scale: str) -> list[float]:
        if not rows.count.any():
            return [math.nan] * len(names if scale == "mean" else design.pairs)
        estimator = SampleMean.of(inputs.groups.cohorts, design, outcome.measure(scale))
        return estimator.fit(scale).estimate[:, 0].tolist()

    events = rows.totals()[0].tolist() if outcome.sums_to_events else [math.nan] * len(names)
    for name, value, count, total in zip(
        names, crude("mean"), rows.count[0].tolist(), events, strict=True
    ):
        yield Observed(name, None, "mean", value, count, total, endpoint)
    for (arm, versus), value in zip(design.pairs, crude(protocol.scale), strict=True):
        yield Observed(names[arm], names[versus], protocol.scale, value, endpoint=endpoint)
