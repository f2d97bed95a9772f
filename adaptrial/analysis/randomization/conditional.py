"""Drawing one pair of arms' assignments again, while everyone else keeps their arm."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adaptrial.allocation.restriction import (
    MarginalBalance,
    PermutedBlocks,
    QuantileBlocks,
    Restriction,
)
from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.engine.sampling.restricted_lists import by_eligibility, margins_of, strata_of
from adaptrial.engine.state import State
from adaptrial.engine.step import Step
from adaptrial.engine.table.participant_table import ParticipantTable
from adaptrial.protocol import Protocol

PARTICLES = 32  # for each draw under minimization


class Stretch(NamedTuple):
    """Consecutive participants of the real trial, among whom a restriction did not begin afresh."""

    restriction: Restriction
    rows: slice
    open_arms: Mask  # (1, arms)


def stretches_of(protocol: Protocol, steps: Sequence[Step]) -> list[Stretch]:
    found, start, earlier = list[Stretch](), 0, steps[0].before.allocation
    for step in steps:
        allocation, open_arms = step.before.allocation, step.before.trial_status.open
        rows = slice(start, step.event.in_effect_from)
        own = next((each for each in protocol.restrictions if each.is_used(start)), None)
        if own and rows.stop > start:
            last = found[-1] if found and found[-1].restriction is own else None
            goes_on = not own.is_renewed(start, earlier, allocation).any()
            if last and goes_on and np.array_equal(last.open_arms, open_arms):
                rows = slice(found.pop().rows.start, rows.stop)
            found.append(Stretch(own, rows, open_arms))
            earlier = allocation
        start = rows.stop
    return found


class ConditionalDraws:
    """For some trials, of which the first is the real one and keeps its arms.

    Each trial's `log_weight` is the log probability that its own course gives to what is held. It
    differs between trials where the allocation follows the outcomes.
    """

    def __init__(
        self,
        protocol: Protocol,
        real: ParticipantTable,
        stretches: Sequence[Stretch],
        pair: tuple[int, int],
        trials: int,
        rng: np.random.Generator,
    ) -> None:
        self.protocol, self.real, self.stretches, self.pair = protocol, real, stretches, pair
        self.held, self.rng, self.log_weight = (
            real.arm[0, 0].astype(np.int64),
            rng,
            np.zeros(trials),
        )
        self.listed = np.zeros((trials, real.size if stretches else 0), np.int64)

    def __call__(self, state: State, rows: Integers, probabilities: Floats) -> Integers:
        """`probabilities` is (trials, these rows or 1, arms)."""
        trials, arms = state.trials, probabilities.shape[2]
        probabilities = np.broadcast_to(probabilities, (len(trials), len(rows), arms))
        stretch = next((s for s in self.stretches if s.rows.start <= rows[0] < s.rows.stop), None)
        if stretch is None:
            arm = self._independently(trials, self.held[rows], probabilities)
        else:
            if rows[0] == stretch.rows.start:
                self._list(stretch, state)
            arm = self.listed[trials[:, None], rows]
        arm[trials == 0] = self.held[rows]
        # A trial that has no weight runs on, with arms that it could have drawn.
        is_possible = np.take_along_axis(probabilities, arm[..., None], 2)[..., 0] > 0
        self.log_weight[trials[~is_possible.all(axis=1)]] = -np.inf
        return arm if is_possible.all() else np.where(is_possible, arm, probabilities.argmax(2))

    def _independently(self, trials: Integers, held: Integers, probabilities: Floats) -> Integers:
        in_pair, first = np.isin(held, self.pair), probabilities[..., self.pair[0]]
        either = first + probabilities[..., self.pair[1]]
        chance = np.where(in_pair, either, probabilities[:, np.arange(len(held)), held])
        with np.errstate(divide="ignore"):
            self.log_weight[trials] += np.log(chance).sum(axis=1)
        is_first = self.rng.random(either.shape) * either < first
        return np.where(in_pair, np.where(is_first, *self.pair), held)

    def _list(self, stretch: Stretch, state: State) -> None:
        from adaptrial.allocation.relabeling import (
            could_give,
            relabeled_blocks,
            relabeled_minimization,
        )

        (restriction, rows, open_arms), trials = stretch, state.trials
        held = self.held[rows]
        if not open_arms[0, self.pair].all() and not isinstance(restriction, QuantileBlocks):
            self.listed[trials, rows] = held
        elif isinstance(restriction, MarginalBalance):
            arm_of = np.arange(open_arms.size).repeat(restriction.places_among(open_arms)[0, 0])
            margins = margins_of(self.real, restriction.strata)[0, rows]
            shape = len(trials), PARTICLES if open_arms.sum() > 2 else 1
            self.listed[trials, rows] = relabeled_minimization(
                arm_of, restriction.probability, margins, held, self.pair, shape, self.rng
            )
        else:
            for members, places, chances in self._blocks(stretch, state.allocation):
                uniforms = self.rng.random((len(trials), len(members), 2))
                arm, logs = relabeled_blocks(places, chances, held[members], self.pair, uniforms)
                self.listed[trials[:, None], rows.start + members] = arm
                self.log_weight[trials] += logs
                if not could_give(places[0], chances[0], held[members]):
                    self.log_weight[0] = -np.inf

    def _blocks(
        self, stretch: Stretch, allocation: Floats
    ) -> Iterator[tuple[Integers, Integers, Floats]]:
        """Each stratum's members, the blocks that it may have, and their probabilities."""
        from adaptrial.allocation.relabeling import compositions

        (blocks, rows, open_arms), real = stretch, self.real
        strata = strata_of(real, blocks.strata)[:, rows]
        if isinstance(blocks, QuantileBlocks):
            options = compositions(allocation, blocks.sizes)
            yield from ((members, *options) for members in _members(strata))
            return
        assert isinstance(blocks, PermutedBlocks)
        eligible = self.protocol.model.structure.eligible(real.covariates, real.variables)
        eligible = np.broadcast_to(eligible, (*open_arms.shape, real.size))[..., rows]
        for members in _members(by_eligibility(strata, open_arms, eligible)):
            places = blocks.places_among(open_arms & eligible[..., members[0]])
            yield members, places, np.full(places.shape[:2], 1 / places.shape[1])


def _members(strata: Integers) -> Iterator[Integers]:
    return (np.flatnonzero(strata[0] == stratum) for stratum in np.unique(strata))
