"""Every way in which a trial of two binary arms can go, with its probability at any rates.

A state is each arm's participants and events. Its probability is g ∏ θ^events (1 − θ)^others, and
g is free of the rates θ, so one forward pass serves them all. The decisions are the engine's own.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.status import REASONS
from adaptrial.engine.classical_scores import ClassicalScores
from adaptrial.engine.estimation.known_cohorts import KnownCohorts
from adaptrial.engine.estimation.look_analysis import SummedAnalysis
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.scores import EndpointScores
from adaptrial.engine.state import Cohort, LookInformation, State
from adaptrial.engine.step import take_step
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.posteriors.beta import Events
from adaptrial.models.posteriors.two_betas import TwoBetas
from adaptrial.protocol import Protocol

NEGLIGIBLE = 1e-15  # a state that is less likely than this at every pair of rates is dropped
AT_ONCE = 40_000
MARKS = (*REASONS[1:], "superior_first", "superior_second")


class Ending(NamedTuple):
    """The states that end the trial with so many on each arm."""

    look: int
    counts: tuple[int, int]
    weights: dict[str, Floats]  # g by the two arms' events, for each of `MARKS` that occurs


class _Tabled(Inference):
    def posterior(self, observed: Events) -> TwoBetas:  # type: ignore[override]
        return TwoBetas.of(super().posterior(observed))

    @property
    def quick(self) -> Inference:
        return self


def endings(protocol: Protocol, workers: int, advance: Callable[[int], None]) -> Iterator[Ending]:
    layer, before = {0: (np.ones((1, 1)), State.start(protocol, 1).allocation[:1, :1])}, 0
    with ThreadPoolExecutor(workers) as pool:
        for event in Scheduler.of(protocol).planned_events():
            weights = _grown(layer, before, event.randomized - before)
            layer, before = {}, event.randomized
            groups = _groups(weights)
            for parts in pool.map(partial(_step, protocol, event, weights), groups):
                for count, going_on, probabilities, ended in parts:
                    if going_on.any():
                        layer[count] = going_on, probabilities
                    if ended:
                        yield Ending(event.look or 0, (count, before - count), ended)
            advance(1)


def _grown(layer: dict[int, tuple[Floats, Floats]], before: int, new: int) -> dict[int, Floats]:
    """After more participants, who each get the first arm with their state's probability."""
    grown: dict[int, Floats] = {}
    for count, (weights, probabilities) in layer.items():
        for first in range(new + 1):
            second = new - first
            orders = float(math.comb(new, first))
            binomial = orders * probabilities**first * (1 - probabilities) ** second
            spread = _ways(count, first) @ (weights * binomial) @ _ways(before - count, second).T
            grown[count + first] = grown.get(count + first, 0) + spread
    _ways.cache_clear()
    for count, weights in grown.items():
        largest = weights * np.outer(_likeliest(count), _likeliest(before + new - count))
        weights[largest < NEGLIGIBLE] = 0
    return {count: weights for count, weights in sorted(grown.items()) if weights.any()}


@cache
def _ways(count: int, new: int) -> Floats:
    """At [after, before]: the ways for `new` outcomes to take an arm between those events."""
    ways, before = np.zeros((count + new + 1, count + 1)), np.arange(count + 1)
    for events in range(new + 1):
        ways[before + events, before] = math.comb(new, events)
    return ways


@cache
def _likeliest(count: int) -> Floats:
    events = np.arange(count + 1)
    rate = events / max(count, 1)
    return rate**events * (1 - rate) ** (count - events)


def _groups(weights: dict[int, Floats]) -> list[list[int]]:
    sizes = np.cumsum([np.count_nonzero(each) for each in weights.values()]) // AT_ONCE
    return [np.array(list(weights))[sizes == group].tolist() for group in np.unique(sizes)]


def _step(
    protocol: Protocol, event: Event, weights: dict[int, Floats], counts: list[int]
) -> list[tuple[int, Floats, Floats, dict[str, Floats]]]:
    """For each count on the first arm: weights that go on, their allocation, and those that end."""
    cells = [np.nonzero(weights[count]) for count in counts]
    lengths = [len(rows) for rows, _ in cells]
    first = np.repeat(counts, lengths)
    sizes = np.array([first, event.randomized - first], float).T
    events = np.concatenate(cells, axis=1).astype(float).T
    state = replace(State.start(protocol, len(first)), randomized=sizes)
    state = state.with_observed(Events(sizes, events))
    inference = _Tabled(protocol.model, "exact")
    scores = None if event.look is None else _scores(protocol, inference, state, event)
    after = take_step(protocol, ByEndpoint.of(inference), state, event, scores=scores).after
    parts, ends = [], np.cumsum(lengths)
    for count, where, own in zip(counts, cells, map(slice, ends - lengths, ends), strict=True):
        reason, superior = after.trial_status.reason[own], after.trial_status.superior[own]
        marks = []
        if reason.any():
            marks = [*(reason == code for code in range(1, len(REASONS))), *superior.T]
        table = partial(_spread, weights[count].shape, where)
        ended = {
            n: table(weights[count][where] * m)
            for n, m in zip(MARKS, marks, strict=False)
            if m.any()
        }
        going_on = table(weights[count][where] * (reason == 0)) if marks else weights[count]
        parts.append((count, going_on, table(after.allocation[own, 0]), ended))
    return parts


def _scores(protocol: Protocol, inference: Inference, state: State, event: Event) -> Scores | None:
    """The primary score is enumerated only under a fixed allocation, which makes one cohort."""
    if not protocol.decisions.reads_primary_score:
        return ClassicalScores.at(protocol, state, event)
    assert isinstance(state.observed, Events)
    everyone = Cohort(state.trials, state.allocation, state.randomized, state.observed)
    cohorts = partial(KnownCohorts((everyone,)).of, state.trials, len(protocol.arms))
    looks = protocol.schedule.looks
    earlier = LookInformation.of_counts(looks[: event.look], looks[-1], ~state.trial_status.control)
    analysis = SummedAnalysis(protocol, inference, cohorts)
    return EndpointScores.at(protocol, replace(state, looks=earlier), event, analysis, None)


def _spread(shape: tuple[int, ...], where: tuple[Integers, ...], values: Floats) -> Floats:
    table = np.zeros(shape)
    table[where] = values
    return table
