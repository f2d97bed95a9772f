"""The real trial many times over: the same outcomes in the same order, with other assignments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.allocation.simple_randomization import draw_arms
from adaptrial.analysis.randomization.conditional import ConditionalDraws
from adaptrial.analysis.replay.recorded import RecordedRows, RecordedSums
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, Integers, pieces
from adaptrial.engine.driver import Period, run
from adaptrial.engine.estimation.history import History
from adaptrial.engine.events import Event
from adaptrial.engine.sampling.assignment import Assigner
from adaptrial.engine.source import Source
from adaptrial.engine.state import State
from adaptrial.engine.table_source import TableSource
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.estimator import Design

AT_ONCE = 2_000_000
TIE = 1e-9


class _Sums(RecordedSums):
    def copied(
        self, trials: int, rng: np.random.Generator, conditional: ConditionalDraws | None
    ) -> Source:
        self.trials, self.rng, self.conditional = trials, rng, conditional
        return self

    def overruled_arms(self, index: int) -> None:
        return None

    def _arms(self, rows: Integers, state: State) -> Integers:
        if self.conditional:
            return self.conditional(state, rows, state.allocation[:, None])
        return draw_arms(self.rng, state.allocation, len(rows))


class _Rows(RecordedRows):
    def copied(
        self, trials: int, rng: np.random.Generator, conditional: ConditionalDraws | None
    ) -> Source:
        TableSource.__init__(self, self.inferences, self.events, self.table.repeated(trials))
        self.assigner, self.conditional = Assigner(self.protocol, self, rng), conditional
        return self

    def overruled_arms(self, index: int) -> None:
        return None

    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        entered = self.entered[state.trials]
        new = slice(entered[0], self.events[index].in_effect_from)
        if new.stop > new.start and self.conditional:
            probabilities = self.assigner.probabilities(state, entered, new)
            self.arm[state.trials, new] = self.conditional(state, np.r_[new], probabilities)
        elif new.stop > new.start:
            self.arm[state.trials, new] = self.assigner.draw(state, entered, new)
        return new.stop, self.timeline.moment(self.events[index])


@dataclass(frozen=True)
class Rerandomized:
    replay: Replay
    design: Design  # whose pairs are tested
    events: list[Event]

    @cached_property
    def by_row(self) -> bool:
        protocol = self.replay.protocol
        reads_rows = (
            self.replay.inference.quick.reads_rows or protocol.decisions.reads_primary_score
        )
        is_delayed = any(event.pipeline for event in self.events)
        return reads_rows or is_delayed or bool(protocol.restrictions or protocol.endpoints)

    def real(self) -> Source:
        return self._source(RecordedRows if self.by_row else RecordedSums)

    def copies(
        self, trials: int, rng: np.random.Generator, conditional: ConditionalDraws | None = None
    ) -> Source:
        source = self._source(_Rows if self.by_row else _Sums)
        assert isinstance(source, _Rows | _Sums)
        return source.copied(trials, rng, conditional)

    def _source(self, kind: type[RecordedRows] | type[RecordedSums]) -> Source:
        replay = self.replay
        inference = replace(replay.inference.quick, is_real=False)
        timeline = replace(replay.timeline, events=self.events)
        return kind(replay.protocol, inference, replay.participants, timeline)

    def batches(self, draws: int) -> Iterator[int]:
        """How many to run at once."""
        participants, arms = len(self.replay.participants), len(self.replay.protocol.arms)
        width = max(participants * (10 if self.by_row else 1), len(self.events) * arms)
        return (some.stop - some.start for some in pieces(draws, width, AT_ONCE))

    def statistic(self, source: Source, follow: Callable[[int, Period], None]) -> Floats:
        """Run it, for minus the log of each trial's smallest concurrent p-value."""
        protocol, design = self.replay.protocol, self.design
        history, scale = History.following(protocol, source), protocol.outcome.scales[0]
        for index, period in enumerate(run(protocol, source)):
            history.add(period)
            follow(index, period)
        estimator = ConcurrentIpw.of(history.sample(), design, design.outcome.measure(scale))
        p_values = estimator.fit(scale).p_value()
        return -np.log(np.nan_to_num(p_values, nan=1.0).min(axis=0) + 1e-300)
