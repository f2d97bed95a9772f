"""The arms that later participants will get."""

from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, normalized
from adaptrial.decisions.status import TrialStatus
from adaptrial.engine.late_arms import Openings
from adaptrial.engine.state import State
from adaptrial.protocol import Protocol


class Stretch(NamedTuple):
    """Participants who will enter under one allocation, by their places as (cells, 1)."""

    start: Floats
    stop: Floats
    allocation: Floats

    def until(self, randomized: Floats) -> "Stretch":
        return self._replace(stop=np.clip(randomized, self.start, self.stop))

    @property
    def counts(self) -> Floats:
        return (self.stop - self.start) * self.allocation


def under_current_allocation(protocol: Protocol, state: State) -> list[Stretch]:
    """Everyone who is still to come: any before this look takes effect, and last the rest."""
    schedule = protocol.as_planned.schedule
    size = schedule.size if state.size is None or schedule.is_uneven else state.size[:, None]
    randomized = state.randomized.sum(axis=1, keepdims=True)
    size, found = size * state.trial_status.is_enrolling[:, None], []
    if state.pipeline is not None:
        count = state.pipeline.sum(axis=1, keepdims=True)
        shares = state.pipeline / np.maximum(count, 1e-300)
        found.append(Stretch(randomized, randomized + count, shares))
        randomized = randomized + count
    return [*found, Stretch(randomized, np.maximum(size, randomized), state.allocation)]


def stretches(protocol: Protocol, state: State, at_looks: Floats) -> list[Stretch]:
    """The allocation stays as it is, apart from the arms that are planned to open.

    `at_looks` has the numbers randomized at the interim analyses to come, as (cells, looks).
    Nobody knows when a vacancy will arise, so an arm that waits for one takes no share.
    """
    (*found, rest), openings = under_current_allocation(protocol, state), Openings.of(protocol)
    now, start = state.randomized.sum(axis=1, keepdims=True), rest.start
    status = openings.opened(state.trial_status, now)
    for planned in sorted({arm.opens_at for arm in protocol.arms if isinstance(arm.opens_at, int)}):
        opening = at_looks.min(axis=1, keepdims=True, initial=np.inf, where=at_looks >= planned)
        opening = opening + (rest.start - now)  # each look is taken to have a pipeline like this
        if protocol.allocation.update_every:
            opening = np.minimum(opening, planned)
        opening = np.where(now >= planned, start, np.clip(opening, start, rest.stop))
        found.append(Stretch(start, opening, _allocation(protocol, state, status)))
        status, start = openings.opened(status, np.full(start.shape, planned)), opening
    return [*found, Stretch(start, rest.stop, _allocation(protocol, state, status))]


def _allocation(protocol: Protocol, state: State, status: TrialStatus) -> Floats:
    if not protocol.allocation.adaptive:
        return protocol.allocator.without_data(status.open, status.control, protocol.schedule.size)
    among_active = normalized(state.allocation * status.active), 0 * status.reason
    return Openings.of(protocol).with_new_arms(among_active, status, state.randomized)[0]
