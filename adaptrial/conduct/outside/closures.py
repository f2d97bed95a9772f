"""When enrollment, an arm or another system's randomization ended, for assignments that come late.

Those are judged by their dates, so that it does not matter when they were imported.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.intake.dates import as_days
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.issues import Issue
from adaptrial.conduct.storage.records import LedgerState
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
        """With those who had been assigned by then, and were imported afterwards."""
        time = self._time(entry)
        return sum(
            each.assignment_entry < entry.number
            or (each.outside is not None and as_days(each.outside.time) < time)
            for each in self.ledger.participants.values()
        )

    def _time(self, entry: Entry | None) -> float:
        """A committee's decision holds from the end of its meeting's day, at the latest."""
        if entry is None:
            return math.inf
        met = as_days(entry.content.arguments["date"]) + 1 if entry.kind == "decide" else math.inf
        return min(met, self._times.days(entry.number))

    @cached_property
    def _times(self) -> Times:
        return Times.of(self.ledger.dated)
