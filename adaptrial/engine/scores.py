"""The score that a group-sequential test reads: that of the primary analysis, at each look."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.decisions.scores import Scores, Verdict
from adaptrial.engine.estimation.look_analysis import LookAnalysis, has_unblinded_reestimation
from adaptrial.engine.events import Event
from adaptrial.engine.late_arms import Openings
from adaptrial.engine.state import LookInformation, State
from adaptrial.estimators.cohorts import Pair
from adaptrial.models.scales import NO_MARGIN, Margin, unlink
from adaptrial.protocol import Protocol
from adaptrial.protocol.spending import stated_test


@dataclass(frozen=True)
class EndpointScores(Scores):
    """Of one endpoint, whose view `protocol` is."""

    protocol: Protocol
    analysis: LookAnalysis
    tested: Mask  # (trials, arms)
    look: int
    is_last: bool
    earlier: LookInformation | None
    fractions_of: Callable[[list[Pair]], Floats]  # (pairs, trials), at this look
    size: Integers | None = None  # of each trial, if that has followed its results
    _found: dict[Margin, Floats] = field(default_factory=dict, repr=False)

    @classmethod
    def at(
        cls,
        protocol: Protocol,
        state: State,
        event: Event,
        analysis: LookAnalysis,
        reached: Mask | None,
    ) -> "EndpointScores":
        """Of the primary endpoint. `reached` marks the trials that had the look, if not all did."""
        assert event.look is not None
        status = Openings.of(protocol).after_burn_in(state).trial_status
        tested = status.active & ~status.control
        if reached is not None:
            tested = tested & reached[:, None]
        is_last, size = event.look == protocol.schedule.last_look, None
        if is_last and has_unblinded_reestimation(protocol):
            size = (
                np.full(len(tested), protocol.schedule.size) if state.size is None else state.size
            )

        def fractions_of(pairs: list[Pair]) -> Floats:
            to_come = _still_to_come(protocol, state, event, analysis.tally.total)
            return _share(analysis.tally.since_opening(pairs), to_come)

        return cls(protocol, analysis, tested, event.look, is_last, state.looks, fractions_of, size)

    def of_further(self, name: str, state: State, analysis: LookAnalysis) -> "EndpointScores":
        """Of another endpoint at the same look, from its own `analysis`.

        It spends by its share of the outcomes or events that are planned for it. Where no number is
        planned, it spends as the primary endpoint does.
        """
        planned = _planned_count(self.protocol, name)

        def fractions_of(pairs: list[Pair]) -> Floats:
            if planned is None:
                return self.fractions_of(pairs)
            to_come = np.maximum(planned - analysis.tally.total, 0)
            return _share(analysis.tally.since_opening(pairs), to_come)

        view, earlier = self.protocol.for_endpoint(name), state.looks_of(name)
        return EndpointScores(
            view, analysis, self.tested, self.look, self.is_last, earlier, fractions_of
        )

    def with_verdict(self, verdict: Verdict) -> Self:
        """A copy, which keeps what has been computed."""
        found = copy(self)
        object.__setattr__(found, "verdict", verdict)
        return found

    @cached_property
    def looks(self) -> LookInformation:
        """With this one."""
        protocol, tested = self.protocol, self.tested
        information, fractions = np.zeros((2, *tested.shape[::-1])).swapaxes(1, 2)
        if pairs := _pairs(protocol, tested):
            arms = [arm for arm, _ in pairs]
            information[:, arms] = self.analysis.information(pairs, protocol.scale).T
            fractions[:, arms] = self.fractions_of(pairs).T
        if self.size is not None:  # which leaves the last bound as it was planned
            information = information * protocol.as_planned.schedule.size / self.size[:, None]
        earlier = self.earlier or LookInformation.of_counts((), 1, tested)
        return earlier.with_look(self.look, information, fractions, tested & (information > 0))

    def z(self, margin: Margin = NO_MARGIN) -> Floats:
        if margin not in self._found:
            self._found[margin] = self._z(margin)
        return self._found[margin]

    def _z(self, margin: Margin) -> Floats:
        scale = margin.scale if margin.size else self.protocol.scale
        direction, z = self.protocol.outcome.direction_on(scale), np.zeros_like(self.tested, float)
        if pairs := _pairs(self.protocol, self.tested):
            value = unlink(np.array(direction * margin.size), scale) if margin.size else None
            deviates = self.analysis.fit(pairs, scale).deviate(value)
            z[:, [arm for arm, _ in pairs]] = (
                direction * np.where(np.isnan(deviates), 0, deviates).T
            )
        return z

    @cached_property
    def information(self) -> Floats:
        return _by_look(self.looks.information)

    @cached_property
    def fractions(self) -> Floats:
        return _by_look(self.looks.fractions)

    @cached_property
    def drift(self) -> Floats:
        drift = np.zeros_like(self.tested, float)
        if pairs := _pairs(self.protocol, self.tested):
            drift[:, [arm for arm, _ in pairs]] = self.analysis.tally.drift(pairs).T
        return drift


def _pairs(protocol: Protocol, tested: Mask) -> list[Pair]:
    """The contrasts that some trial tests."""
    return [pair for pair in protocol.contrasts if tested[:, pair[0]].any()]


def _by_look(values: Floats) -> Floats:
    """With only one trial, if all are alike."""
    return (values[:1] if (values == values[:1]).all() else values).swapaxes(0, 1)


def _still_to_come(protocol: Protocol, state: State, event: Event, count: Floats) -> Floats:
    """The outcomes or events that the plan adds by the last look, to this `count` on all arms.

    Where the looks do not count events, no number of them is planned. They are then taken to grow
    with calendar time (Lan and DeMets, 1989), or as the square of the number randomized.
    """
    schedule, follow_up = protocol.as_planned.schedule, protocol.outcome.follow_up
    if not follow_up.outlasts(schedule.by):
        planned = schedule.size if schedule.by == "time" else schedule.looks[-1]
        return np.maximum(planned - count, 0)
    if schedule.by == "time":
        elapsed = np.full(len(count), schedule.looks[event.look or 0] / schedule.looks[-1])
    else:
        randomized = np.maximum(state.randomized.sum(axis=1), 1)
        elapsed = (randomized / schedule.looks[-1]) ** follow_up.information_power
    return count * np.maximum(1 / elapsed - 1, 0)


def _share(count: Floats, to_come: Floats) -> Floats:
    return count / np.maximum(count + to_come, 1e-300)


def _planned_count(protocol: Protocol, endpoint: str) -> int | None:
    """The outcomes or events that are planned for a further endpoint, if any number is."""
    schedule, test = protocol.as_planned.schedule, stated_test(protocol, endpoint)
    follow_up = protocol.for_endpoint(endpoint).outcome.follow_up
    return follow_up.planned_count(schedule, test.events if test else None)
