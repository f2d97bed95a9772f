"""A `Replay` whose looks saw what the ledger had at the time, and not a part of its final data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from adaptrial.analysis.replay.outcome_order import order_for
from adaptrial.analysis.replay.recorded import (
    all_rows,
)
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Integers
from adaptrial.conduct.storage.records import Counts
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event
from adaptrial.models.rows import Rows


@dataclass(frozen=True)
class LedgerReplay(Replay):
    at_last_look: Participants | None = None  # with every endpoint
    counts_at: Mapping[Event, Counts] = field(default_factory=dict)
    # The rows of those whom the last look saw, if others have been imported in among them.
    seen_rows: Integers | None = None
    stages: Integers | None = None  # the looks in effect for each row, if another system assigned

    @property
    def looks_in_effect(self) -> Integers:
        if self.stages is None:
            return super().looks_in_effect
        return self.stages[: len(self.participants)]

    def limited_to(self, event: Event) -> Replay:
        if self.seen_rows is None or self.whole is not None:
            return super().limited_to(event)
        record = replace(self.allocation, period=self.allocation.period[:, self.seen_rows])
        seen = replace(
            self,
            participants=self.participants.take(self.seen_rows),
            allocation=record,
            changes=self._changes_at_last_look,
            seen_rows=None,
            stages=self.looks_in_effect[self.seen_rows],
        )
        return seen.limited_to(event)

    @property
    def _changes_at_last_look(self) -> Sequence[int]:
        if self.seen_rows is None:
            return self.changes
        return np.searchsorted(np.sort(self.seen_rows), self.changes).tolist()

    def rows_at(self, event: Event) -> Rows:
        return self._rows_at(event, self.endpoint)

    def _rows_at(self, event: Event, endpoint: str) -> Rows:
        """Only the latest look is ever asked for."""
        assert self.at_last_look is not None
        protocol = (self.whole or self).looks[-1].protocol.for_endpoint(endpoint)
        return all_rows(
            protocol, self.at_last_look.for_endpoint(endpoint), self._changes_at_last_look
        )

    def _timeline_for(self, endpoint: str) -> Timeline:
        """By the ledger's counts at the time."""
        unit, events = self.protocol.outcomes[endpoint].follow_up.unit, []
        for event in self.timeline.events:
            own = self.counts_at[event].of_endpoint(endpoint)
            events.append(event._replace(outcomes=getattr(own, unit)))
        order = order_for(self.protocol, self.participants, endpoint)
        return replace(self.timeline, outcome_order=order, events=events, times=order.cut_times({}))
