"""The unweighted classical tests, which spend by the count of outcomes or events on all arms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.scores import Scores
from adaptrial.engine.events import Event
from adaptrial.engine.state import State
from adaptrial.estimators.intervals.deviates import deviate_of_t
from adaptrial.models.scales import NO_MARGIN, Margin
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class ClassicalScores(Scores):
    protocol: Protocol
    state: State
    counts: Sequence[int]  # at each look so far
    planned: int  # the count at the last look
    is_last: bool

    @classmethod
    def at(
        cls, protocol: Protocol, state: State, event: Event, counts: Sequence[int] | None = None
    ) -> "ClassicalScores | None":
        """With the looks so far at these `counts`, or as planned. None if there is no such test."""
        rule = protocol.decisions.superiority
        if not isinstance(rule, GroupSequential):
            return None
        planned, is_last = rule.planned_counts, event.look == protocol.schedule.last_look
        if counts is None or (is_last and protocol.has_own_size):
            counts = planned[: event.number]
        return cls(protocol, state, counts, planned[-1], is_last)

    def z(self, margin: Margin = NO_MARGIN) -> Floats:
        outcome, status = self.protocol.outcome, self.state.trial_status
        test = outcome.two_sample_test
        assert test is not None  # or the protocol would have been refused
        assert margin.size == 0
        tested = status.active & ~status.control
        statistic, df = test.statistic(self.state.observed, status.control, tested)
        return outcome.direction * (statistic if df is None else deviate_of_t(statistic, df))

    @property
    def information(self) -> Floats:
        return np.array(self.counts, float)[:, None, None]

    @property
    def fractions(self) -> Floats:
        return self.information / self.planned
