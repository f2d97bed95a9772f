"""The decision step: data so far → posterior → decisions → next allocation."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, some
from adaptrial.decisions.look import Finding, Occasion, hold_look
from adaptrial.decisions.standing import Standing
from adaptrial.engine.events import Event
from adaptrial.engine.state import State
from adaptrial.models import Posterior
from adaptrial.models.model import Inference
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class Step:
    """An event's result, with what led to it."""

    protocol: Protocol
    event: Event
    before: State  # with the event's data, but the verdicts and allocation from before it
    after: State
    posterior: Posterior
    findings: list[Finding]
    gave_way: Integers  # (trials,), as `GaveWay` flags


def take_step(
    protocol: Protocol,
    inference: Inference,
    state: State,
    event: Event,
    spared: Mask | None = None,
    reached: Mask | None = None,
) -> Step:
    if event.look is None:
        posterior, standing, findings = (
            inference.quick.posterior(state.known),
            state.standing,
            list[Finding](),
        )
    else:
        occasion = Occasion(
            look=event.look,
            is_last=event.look == len(protocol.schedule.looks) - 1,
            outcome=protocol.outcome,
            posterior=inference.posterior(state.known),
            first_control=protocol.is_control if protocol.against_control else None,
            draw_lots=lambda: _lots(protocol, state),
            spared=spared,
            reached=reached,
        )
        posterior, standing, findings = _settle(protocol, occasion, state.standing)
    going_on = standing.reason == 0
    allocation, gave_way = np.zeros_like(state.allocation), np.zeros_like(standing.reason)
    if going_on.any():
        randomized = (
            state.randomized.sum(axis=1) if protocol.schedule.by == "events" else event.randomized
        )
        allocation, gave_way = protocol.allocator.update(
            posterior, standing.active, standing.control, state.allocation, randomized
        )
        if not going_on.all():
            allocation, gave_way = allocation * going_on[:, None], gave_way * going_on
    after = replace(state, standing=standing, allocation=allocation)
    return Step(protocol, event, state, after, posterior, findings, gave_way)


def _settle(
    protocol: Protocol, occasion: Occasion, before: Standing
) -> tuple[Posterior, Standing, list[Finding]]:
    """Hold the look, with more draws for as long as Monte Carlo error could turn it."""
    while True:
        posterior = occasion.posterior
        standing, findings = hold_look(protocol.decisions, occasion, before)
        doubts = [some(doubt) for f in findings if (doubt := f.within_error(posterior)) is not None]
        finer = posterior.refined(np.any(doubts, axis=0)) if np.any(doubts) else None
        if finer is None:
            return posterior, standing, findings
        occasion = replace(occasion, posterior=finer)


def _lots(protocol: Protocol, state: State) -> Floats:
    """Lots for breaking ties, from a hash of the data and the arms' names.

    They favor no arm and no place in the list, and a replay of the same data draws them again.
    """
    names = np.array([zlib.crc32(name.encode()) for name in protocol.arm_names], np.uint64)
    totals = np.rint(state.known.totals()) % 2**31
    data = _scramble(
        _scramble(names + state.randomized.astype(np.uint64)) + totals.astype(np.uint64)
    )
    return _scramble(data.sum(axis=1, keepdims=True) + names).astype(float)


def _scramble(x: Integers) -> Integers:
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        x = x * np.uint64(multiplier)
        x ^= x >> np.uint64(32)
    return x
