"""The randomization tests of the global null hypothesis, and of each contrast's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from adaptrial.allocation.restriction import MarginalBalance, QuantileBlocks
from adaptrial.analysis.estimation.realized_design import events_so_far, seed_of
from adaptrial.analysis.randomization.pairwise import pairwise_test
from adaptrial.analysis.randomization.rerandomized import TIE, Rerandomized
from adaptrial.analysis.replay.protocol_deviations import contradictions
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.document import Table
from adaptrial.base.errors import InputError
from adaptrial.base.prose import listing, probability, uncertain
from adaptrial.decisions.status import Reason
from adaptrial.engine.driver import Period, run
from adaptrial.engine.source import Source
from adaptrial.estimators.estimator import Design
from adaptrial.protocol.endpoints.primary_path import Influences, primary_alone

MOST_ASSIGNMENTS = 2_000_000_000  # draws × participants, which take a few minutes
FILTER_COST = 10  # of an assignment under minimization, given the other arms'
MOST_PAIRS = 50
MOST_ARMS_IN_QUANTILE_BLOCKS = 8  # each doubles what a block may hold
FEW_DRAWS = 100


@dataclass(frozen=True)
class PairwiseTest:
    """Of the null that nobody's outcome depends on which of these two arms they get."""

    arm: str
    versus: str
    p_value: float = np.nan
    mcse: float = np.nan
    effective_draws: float = 0.0
    note: str | None = None  # why there is no p-value


@dataclass(frozen=True)
class RandomizationTest:
    """Of the global null: nobody's outcome depends on their arm. It holds under any time trend."""

    p_value: float
    mcse: float
    draws: int
    note: str | None = None  # why there is no p-value
    pairs: tuple[PairwiseTest, ...] = ()

    def describe(self) -> str:
        if self.note:
            return f"There is no randomization test, as {self.note}."
        return (
            "Randomization test that no arm differs from any other: p = "
            f"{probability(self.p_value)} (Monte Carlo error {uncertain(self.mcse)}, "
            f"{self.draws:,} draws). It does not say which arms differ."
        )

    def describe_pairs(self) -> str:
        """Empty if they add nothing to the global test."""
        return " ".join(self._about_pairs()) if len(self.pairs) > 1 else ""

    def _about_pairs(self) -> Iterator[str]:
        if tested := [pair for pair in self.pairs if not pair.note]:
            yield (
                "Each pair's randomization test is of the null hypothesis that nobody's outcome "
                "depends on which of the two arms they get, whatever the other arms do. It "
                "conditions on the other arms' assignments, and is not adjusted for multiplicity."
            )
        if few := [
            pair for pair in tested if pair.effective_draws < min(FEW_DRAWS, self.draws / 2)
        ]:
            yield (
                f"For {_named(few)}, few draws could have led to those assignments, so the "
                "p-value is conservative. More draws would help."
            )
        for note in dict.fromkeys(pair.note for pair in self.pairs if pair.note):
            untested = [pair for pair in self.pairs if pair.note == note]
            yield f"There is no randomization test of {_named(untested)}, as {note}."

    @property
    def tested_pairs(self) -> list[PairwiseTest]:
        """Those that add to the global test."""
        return [pair for pair in self.pairs if not pair.note] if len(self.pairs) > 1 else []

    def table(self) -> Table:
        rows = [
            [
                f"{pair.arm} vs {pair.versus}",
                *(probability(pair.p_value), uncertain(pair.mcse), f"{pair.effective_draws:,.0f}"),
            ]
            for pair in self.tested_pairs
        ]
        return Table(["Pair", "p-value", "Monte Carlo error", "Effective draws"], rows)


def _named(pairs: list[PairwiseTest]) -> str:
    return listing([f"{pair.arm} vs {pair.versus}" for pair in pairs], most=4)


def rerandomize(replay: Replay, design: Design, draws: int) -> RandomizationTest:
    participants = replay.participants
    if draws * len(participants) > MOST_ASSIGNMENTS:
        most = MOST_ASSIGNMENTS // len(participants)
        raise InputError(
            f"randomization_test: with this many rows, ask for {most:,} draws or fewer."
        )
    if note := _why_none(replay):
        return RandomizationTest(np.nan, np.nan, 0, note)
    trial = Rerandomized(_alone(replay), design, events_so_far(replay))
    rng = np.random.default_rng([seed_of(replay), 1])
    (rank, statistic), as_extreme = _extremity(trial, trial.real()), 0
    for count in trial.batches(draws):
        ranks, statistics = _extremity(trial, trial.copies(count, rng))
        ties = (ranks == rank) & (statistics >= statistic - TIE)
        as_extreme += int(np.count_nonzero((ranks > rank) | ties))
    p_value = (1 + as_extreme) / (1 + draws)
    mcse = sqrt(p_value * (1 - p_value) / draws)
    if len(design.pairs) == 1:
        arm, versus = (replay.protocol.arm_names[index] for index in design.pairs[0])
        pairs: tuple[PairwiseTest, ...] = (PairwiseTest(arm, versus, p_value, mcse, float(draws)),)
    else:
        pairs = tuple(_pairs(trial, draws))
    return RandomizationTest(p_value, mcse, draws, pairs=pairs)


def _alone(replay: Replay) -> Replay:
    """Without the endpoints that are only reported, or that only the last look reads."""
    protocol, participants = primary_alone(replay.protocol), replay.participants
    visits = {name: participants.further[name] for name in protocol.further_views}
    return replace(replay, protocol=protocol, participants=replace(participants, further=visits))


def _pairs(trial: Rerandomized, draws: int) -> Iterator[PairwiseTest]:
    replay, note = trial.replay, _why_no_pairs(trial, draws)
    steps = [] if note else [period.step for period in run(replay.protocol, trial.real())]
    for pair in trial.design.pairs:
        arm, versus = (replay.protocol.arm_names[index] for index in pair)
        rng = np.random.default_rng([seed_of(replay), 2, *pair])
        if note or not np.isin(pair, replay.participants.arm).all():
            yield PairwiseTest(arm, versus, note=note or "one of the two has no participant")
        elif found := pairwise_test(trial, steps, pair, draws, rng):
            yield PairwiseTest(arm, versus, *found)
        else:
            problem = "the protocol's blocks could not have given these assignments"
            yield PairwiseTest(arm, versus, note=problem)


def _why_none(replay: Replay) -> str | None:
    protocol = replay.protocol
    if not replay.is_repeatable:
        return "this ledger's course cannot be drawn again from one protocol and its counts"
    if protocol.schedule.by == "time" or protocol.has_own_size:
        return "its looks would have other counts if the assignments were drawn again"
    if protocol.endpoints and Influences.of(protocol).has_other_endpoints:
        return (
            "further endpoints take part in the trial's course, and a null hypothesis on the "
            "primary endpoint does not say what they would have been on another arm"
        )
    if contradictions(replay):
        return "the assignments did not follow the protocol, so it cannot draw them again"
    if reason := protocol.model.structure.why_no_rerandomization:
        return reason
    if protocol.model.user_model:
        return "a PyMC model of your own is too slow to fit again for every draw"
    return None


def _why_no_pairs(trial: Rerandomized, draws: int) -> str | None:
    protocol, pairs = trial.replay.protocol, len(trial.design.pairs)
    kinds = set(map(type, protocol.restrictions))
    if pairs > MOST_PAIRS:
        return f"tests of more than {MOST_PAIRS} pairs are not supported"
    if QuantileBlocks in kinds and protocol.is_per_participant:
        return "tests of pairs are not supported with blocks under personalized allocation"
    if QuantileBlocks in kinds and len(protocol.arms) > MOST_ARMS_IN_QUANTILE_BLOCKS:
        most = MOST_ARMS_IN_QUANTILE_BLOCKS
        return f"tests of pairs are not supported with adaptive blocks of more than {most} arms"
    cost = pairs * len(trial.replay.participants) * (FILTER_COST if MarginalBalance in kinds else 1)
    if draws * cost > MOST_ASSIGNMENTS:
        return f"this many rows allow only {MOST_ASSIGNMENTS // cost:,} draws for each pair"
    return None


def _extremity(trial: Rerandomized, source: Source) -> tuple[Integers, Floats]:
    """Each trial's rank by how it ended, and its largest concurrent contrast.

    An earlier stop for a difference is more extreme, and an earlier stop for none is less so.
    That ordering never needs an outcome from after the real trial ended.
    """
    stage = np.zeros(source.trials, int)

    def follow(index: int, period: Period) -> None:
        if period.ended is not None:
            reason = period.ended.trial_status.reason
            found = np.isin(reason, (Reason.SUPERIORITY, Reason.INFERIORITY, Reason.HARM))
            absent = np.isin(reason, (Reason.EQUIVALENCE, Reason.FUTILITY))
            stage[period.ended.trials] = (found * 1 - absent) * (len(trial.events) - index)

    return stage, trial.statistic(source, follow)
