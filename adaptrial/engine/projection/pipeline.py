"""The participants who will enter between a look's data cut and its decision."""

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.engine.projection.accrual import AccrualForecast
from adaptrial.engine.state import State
from adaptrial.protocol import Protocol


def expected_pipeline(protocol: Protocol, state: State) -> Floats | None:
    """On each arm, as forecast at the cut. None with no delay, or no times to forecast it by."""
    schedule, size = protocol.schedule, protocol.as_planned.schedule.size
    count: Floats | int
    if schedule.decision_lag:
        count = schedule.decision_lag
    elif schedule.decision_delay and state.enrollment is not None:
        entry = state.enrollment.entry
        latest = np.fmax.reduce(entry, axis=1, keepdims=True, initial=-np.inf)
        count = AccrualForecast(latest - entry, size).rate * schedule.decision_delay
    else:
        return None
    room = np.maximum(size - state.randomized.sum(axis=1, keepdims=True), 0)
    return np.minimum(count, room) * state.allocation
