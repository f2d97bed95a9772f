"""What a look can tell of the rest of its trial: the chance of success, and the size to aim for."""

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.decisions import Superiority
from adaptrial.decisions.predictive import chance_of_success
from adaptrial.decisions.rule import Contest
from adaptrial.engine.events import Event
from adaptrial.engine.state import State
from adaptrial.protocol import Protocol


def _last_test(protocol: Protocol) -> tuple[Superiority, float]:
    rule = protocol.decisions.rule(Superiority)
    threshold = rule and rule.threshold(protocol.schedule.last_look)
    assert rule is not None
    assert threshold
    return rule, threshold


def predictive(protocol: Protocol, state: State, event: Event, contest: Contest) -> Floats:
    """Each contender's chance of being superior at the last look."""
    (rule, threshold), schedule, control = _last_test(protocol), protocol.schedule, contest.control
    assert control is not None
    if schedule.by == "events":
        fraction = np.array(min(event.outcomes / schedule.looks[-1], 1))
    else:
        size = protocol.as_planned.schedule.size if state.size is None else state.size[:, None]
        left = np.maximum(size - state.randomized.sum(axis=1, keepdims=True), 0)
        sizes = state.known.count, state.randomized + left * state.allocation
        now, then = (
            x + (x * control).sum(axis=1, keepdims=True) for x in 1 / np.maximum(sizes, 1e-9)
        )
        fraction = np.minimum(then / now, 1)
    return chance_of_success(rule.probabilities(contest), threshold, fraction)


def resized(protocol: Protocol, state: State, contest: Contest) -> Integers:
    """Each trial's size, as its look before the last sets it."""
    resize, planned = protocol.schedule.resize, protocol.schedule.size
    assert resize is not None
    rule, threshold = _last_test(protocol)
    if resize.is_blinded:
        shares = np.sort(State.start(protocol, 1).allocation[0])
        sums = protocol.model.outcome.summed(state.known)
        sizes = resize.for_variance(sums, threshold, (1 / shares[:2]).sum())
    else:
        now = (rule.probabilities(contest) * contest.contenders).sum(axis=1)
        now = np.where(contest.posterior.ready.all(axis=1), now, 0)
        sizes = resize.for_trend(now, threshold, state.known.count.sum(axis=1), planned)
    return resize.within_limits(sizes, planned)
