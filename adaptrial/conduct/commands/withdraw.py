"""The entry after which a participant's outcome is no longer awaited."""

from dataclasses import dataclass

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.participants import altered, find
from adaptrial.conduct.storage.entries import Change
from adaptrial.conduct.storage.view import LedgerView


@dataclass(frozen=True)
class Withdraw(Command[None]):
    participant: str
    reason: str

    kind = "withdraw"
    needs_reason = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        before = find(ledger, self.participant)
        if before.withdrawn:
            raise LedgerError(f"participant {before.name!r} has withdrawn already.")
        after = before._replace(withdrawn=True)
        return Change(altered(ledger, before, after), participant=after)
