"""When enrollment, an arm or another system's randomization ended, for assignments that come late.

Those are judged by their dates, so that it does not matter when they were imported.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.intake.dates import as_days, stated_day
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.issues import Issue
from adaptrial.conduct.storage.records import LedgerState, Participant
from adaptrial.conduct.storage.view import InMemoryView


@dataclass(frozen=True)
class Closures:
    """Each time is in days since 1970, and is infinite for what has not ended."""

    ledger: InMemoryView

    def of_enrollment(self) -> float:
        return self._time(self.entry_since(lambda state: not state.is_enrolling))

    def of_arm(self, arm: int) -> float:
        def is_closed(state: LedgerState) -> bool:
            return any(each not in ("active", "new") for each in state.status.arms[arm : arm + 1])

        return self._time(self.entry_since(is_closed))

    def of_version(self, issue: Issue) -> float:
        def is_retired(state: LedgerState) -> bool:
            return state.outside is None or state.outside.since != issue.since

        return self._time(self.entry_since(is_retired))

    def entry_since(self, holds: Callable[[LedgerState], bool]) -> Entry | None:
        """That from which this has held of the state, up to now."""
        run = list(takewhile(lambda entry: holds(entry.state), reversed(self.ledger.turns)))
        return run[-1] if run else None

    def randomized_by(self, entry: Entry) -> int:
        """By its time, or by the day of a committee's meeting, whenever they were entered."""
        return int(self._is_dated_before(entry).sum())

    def precede(self, entry: Entry) -> Mask:
        """Who was assigned before it could take effect. The ledger's own go by their entries."""
        is_outside = self._versions_issued > 0
        return np.where(is_outside, self._is_dated_before(entry), self._entries < entry.number)

    def precede_allocation(self, entry: Entry) -> Mask:
        """Who was assigned before its allocation was in use, which may await a new version."""
        if not entry.state.is_issue_due:
            return self.precede(entry)
        issued = self._versions_issued
        return np.where(issued > 0, issued, self._entries) < entry.number

    def _is_dated_before(self, entry: Entry) -> Mask:
        was_entered = (self._entries < entry.number) & (self._days < _met(entry))
        return was_entered | ((self._versions_issued > 0) & (self._days < self._time(entry)))

    @cached_property
    def _entries(self) -> Integers:
        return np.array([each.assignment_entry for each in self.ledger.participants.values()], int)

    @cached_property
    def _versions_issued(self) -> Integers:
        """The entry that issued each participant's version. It is 0 for the ledger's own."""
        issues, everyone = self.ledger.issues, self.ledger.participants.values()
        return np.array(
            [issues[e.outside.version].entry if e.outside else 0 for e in everyone], int
        )

    @cached_property
    def _days(self) -> Floats:
        def day(each: Participant) -> float:
            stated = as_days(each.outside.time) if each.outside else stated_day(each, "enrolled")
            return self._times.days(each.assignment_entry) if stated is None else stated

        return np.array([day(each) for each in self.ledger.participants.values()])

    def _time(self, entry: Entry | None) -> float:
        return math.inf if entry is None else min(_met(entry), self._times.days(entry.number))

    @cached_property
    def _times(self) -> Times:
        return Times.of(self.ledger.dated)


def _met(entry: Entry) -> float:
    """A committee's decision holds from the end of its meeting's day, at the latest."""
    return as_days(entry.content.arguments["date"]) + 1 if entry.kind == "decide" else math.inf
