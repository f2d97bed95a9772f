"""The entry after which a participant's outcome is no longer awaited."""

from dataclasses import dataclass
from typing import Annotated

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.disposition import stated, with_disposition
from adaptrial.conduct.commands.participants import UNDATED, altered, find
from adaptrial.conduct.storage.codec import OPTIONAL
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.view import LedgerView


@dataclass(frozen=True)
class Withdraw(Command[None]):
    participant: str
    reason: str
    date: Annotated[str | None, OPTIONAL] = None

    kind = "withdraw"
    needs_reason = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        before = find(ledger, self.participant)
        if stated(before).keys() & {"withdrawn", "withdrew_consent"}:
            raise LedgerError(f"participant {before.name!r} has withdrawn already.")
        after = with_disposition(before, stated(before) | {"withdrawn": self.date or UNDATED})
        return Change(altered(ledger, before, after), participant=after)

    def details(self, entry: Entry, state: LedgerState) -> list[str]:
        return [f"on {self.date}"] if self.date else []
