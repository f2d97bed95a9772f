"""What every group of a trial's commands needs: who acts, and a way to add entries."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command
from adaptrial.conduct.commands.due import Due
from adaptrial.conduct.commands.wording import with_outside_task
from adaptrial.conduct.reader import Reader
from adaptrial.conduct.receipts import Receipt
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.conduct.storage.writer import Writer, writing


@dataclass(frozen=True)
class TrialBase(Reader):
    """`Trial` combines its subclasses, each of which has the commands of one job."""

    operator: str
    unlogged: bool

    def receipt(self, done: str) -> Receipt:
        with self._reading() as ledger:
            return receipt_of(ledger, done)

    def _log_unblinding(self, action: str) -> list[str]:
        """Only a copy is read without an entry. What must then be said of it is returned."""
        from adaptrial.analysis.replay.protocol_deviations import UNLOGGED
        from adaptrial.conduct.audit.disclosure import notes_on_copy
        from adaptrial.conduct.commands.access import Unblind

        with self._reading() as ledger:
            notes = notes_on_copy(ledger, self.key, unlogged=self.unlogged)
        if notes is not None:
            return [UNLOGGED, *notes]
        self._add(Unblind(action), "")
        return []

    def _add(self, command: Command[None], done: str) -> Receipt:
        with self._writing() as writer:
            writer.add(command)
        return receipt_of(writer.ledger, done)

    def _writing(self, *, mending: str | None = None) -> AbstractContextManager[Writer]:
        return writing(self.path, self.key, self.operator, self.model, mending=mending)


def check_anyone_randomized(ledger: StoredView) -> None:
    """Before an analysis is logged, as it would then be refused with nothing shown."""
    if not ledger.counts.randomized:
        raise LedgerError(f"{ledger.name}: nobody has been randomized yet.")


def listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def receipt_of(ledger: LedgerView, done: str) -> Receipt:
    due = Due.of(ledger)
    return Receipt(
        done, with_outside_task(due.describe(), ledger.state), due.look, ledger.last.hash
    )
