"""The entry that gives the true time of entries that were made while the clock was wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date
from typing import Self

from adaptrial.base.errors import InputError, LedgerError
from adaptrial.conduct.audit.times import SLACK, corrected_times, dated, to_the_minute
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.intake.dates import as_moment
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.view import LedgerView


@dataclass(frozen=True)
class Redate(Command[None]):
    first: int
    last: int
    time: str
    reason: str

    kind = "redate"
    needs_reason = True
    outdates_look = False

    @classmethod
    def requested(
        cls, ledger: StoredView, first: int, last: int, time: str | date, reason: str
    ) -> Self:
        _check_span(ledger, first, last)
        try:
            moment = as_moment(str(time).strip()).astimezone(UTC)
        except (ValueError, OverflowError):
            raise InputError(
                f"time: {str(time)!r} is not a time. Write it as 2024-03-31 or 2024-03-31T14:05, "
                "in UTC."
            ) from None
        if moment > entries.now() + SLACK:
            raise InputError(
                f"time: {to_the_minute(moment)} (UTC) is still to come. Give the true time."
            )
        if first > 1:
            before = corrected_times(dated(*ledger.history()))[first - 2]
            if moment.date() < before.date():
                raise InputError(
                    f"time: is before that of entry {first - 1:,}, {to_the_minute(before)}. Give a "
                    "later one, or redate that entry too."
                )
            moment = max(moment, before)  # a plain date begins at midnight
        return cls(first, last, moment.isoformat(timespec="microseconds"), reason)

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        _check_span(ledger, self.first, self.last)
        return Change(ledger.counts)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"entries {self.first} to {self.last} were made at {self.time}"


def _check_span(ledger: LedgerView, first: int, last: int) -> None:
    if not 1 <= first <= last <= ledger.last.number:
        raise LedgerError(
            f"the entries run from 1 to {ledger.last.number:,}. Give one of those, or a first and "
            "a last, as the audit trail numbers them."
        )
