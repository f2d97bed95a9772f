"""What the estimators need to know of how some trials came about."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.decisions.status import ArmStatus
from adaptrial.engine.estimation.look_analysis import single_look_design
from adaptrial.engine.estimation.parametric_bootstrap import ParametricBootstrap
from adaptrial.engine.estimation.realized_schedule import RealizedSchedule
from adaptrial.estimators.closed_arms import NEVER, ends_at_closure
from adaptrial.estimators.estimator import Design
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.inference import Inference
from adaptrial.models.model import Model
from adaptrial.protocol import Protocol


def design_of(
    inference: Inference,
    trials: Sequence[RealizedSchedule],
    bootstrap: ParametricBootstrap,
    closed_at: Integers | None,
) -> Design:
    """Of trials that followed one protocol. `primary_boundary` adds how they could have stopped."""
    protocol = trials[0].protocol
    is_biased = len(trials[0].all_events()) > 1 and has_own_bias(protocol)
    return replace(
        single_look_design(protocol, inference),
        bootstrap=bootstrap if is_biased else None,
        closed_at=closed_at,
    )


def has_own_bias(protocol: Protocol) -> bool:
    """Whether it adapts to the primary endpoint, in a way that the bootstrap can repeat."""
    has_rule = PRIMARY_ENDPOINT in protocol.decisions.read_by_any
    is_followed = protocol.allocation.adaptive and protocol.allocation_endpoint == PRIMARY_ENDPOINT
    return protocol.can_bootstrap and (is_followed or has_rule)


def has_closed(model: Model, status: Integers) -> Mask:
    """The arms whose posterior contrasts end at their closure, of those with this `ArmStatus`."""
    is_closed = ~np.isin(status, (ArmStatus.ACTIVE, ArmStatus.WAITING, ArmStatus.NEW))
    return is_closed & ends_at_closure(model)


def closing_times(is_closed: Mask, was_open: Mask, size: Floats) -> Integers | None:
    """(trials, arms): the number randomized when each arm closed, if its trial went on without it.

    None if no arm did. `was_open` is (trials, cohorts, arms), and `size` is that of each cohort.
    """
    randomized, ends = size.cumsum(axis=1).astype(np.int64), np.full(is_closed.shape, NEVER)
    for arm in np.flatnonzero(is_closed.any(axis=0)):
        until = randomized.max(axis=1, where=was_open[..., arm] & (size > 0), initial=0)
        was_outlasted = is_closed[:, arm] & (until > 0) & (until < randomized[:, -1])
        ends[was_outlasted, arm] = until[was_outlasted]
    return ends if (ends < NEVER).any() else None
