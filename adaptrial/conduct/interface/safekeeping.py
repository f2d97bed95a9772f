"""The commands that keep a ledger safe and mend it: backups, recovery and a wrong clock."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from adaptrial.base.files import drafted
from adaptrial.conduct.intake.new_participants import name_of
from adaptrial.conduct.interface.base import TrialBase, listed, receipt_of
from adaptrial.conduct.reader import Where
from adaptrial.conduct.receipts import Receipt
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.failures import has_foreign_journal


class Safekeeping(TrialBase):
    def redate(
        self, first: int, last: int | None = None, *, time: str | date, reason: str
    ) -> Receipt:
        """Give the true time of entries that were made while the clock was wrong.

        The audit trail keeps both.

        Parameters
        ----------
        first : int
            The number of the first such entry.
        last : int, optional
            That of the last. By default there is only the first.
        time : str or date
            Their true time, in UTC.
        reason : str
            Why, for the audit trail.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.redate import Redate

        last = first if last is None else last
        with self._writing(mending="clock") as writer:
            writer.add(Redate.requested(writer.ledger, first, last, time, reason))
        return receipt_of(writer.ledger, f"Entries redated: {last - first + 1:,}.")

    def backup(self, path: Where) -> Receipt:
        """Write a checked copy, even while others use the ledger. It is logged.

        Parameters
        ----------
        path : str or path
            A new file.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.commands.access import Backup

        store.check_unused(copy := Path(path))
        with drafted(copy, overwrite=False, private=True) as draft:
            receipt = self._add(Backup(copy.name), f"Wrote {copy}.")
            store.fill(draft, copy, (entry.row for entry in self._entries()))
        return receipt

    def restore(
        self, backup: Where, *, reason: str, head: str | None = None, lost: Iterable[str] = ()
    ) -> Receipt:
        """Put a backup in the place of a ledger that is lost or damaged, and `recover` from it.

        A file that is there is set aside with its journal, and any later entries that can still be
        read from it are kept.

        Parameters
        ----------
        backup : str or path
            The backup's file.
        reason : str
            Why, for the audit trail.
        head : str, optional
            As for `recover`.
        lost : iterable of str, default ()
            As for `recover`.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.restoring import restore

        def recover(draft: Path) -> Receipt:
            copy = type(self)(
                draft, key=self.key, model=self.model, operator=self.operator, unlogged=False
            )
            return copy.recover(reason=reason, head=head, lost=lost)

        return restore(self.path, self.key, Path(backup), recover)

    def recover(self, *, reason: str, head: str | None = None, lost: Iterable[str] = ()) -> Receipt:
        """Go on, with fresh random numbers, from a restored ledger or a restored key.

        Parameters
        ----------
        reason : str
            Why, for the audit trail.
        head : str, optional
            The head on the last receipt, which shows whether entries were lost.
        lost : iterable of str, default ()
            Participants who have a receipt. Any whom the ledger lacks are never randomized again.

        Returns
        -------
        Receipt
        """
        from adaptrial.conduct.audit.verify import read_head
        from adaptrial.conduct.commands.recover import requested
        from adaptrial.conduct.restoring import set_aside

        head = read_head(head)
        if has_foreign_journal(self.path):
            set_aside(self.path, only_journal=True)
        with self._writing(mending="copy") as writer:
            names = dict.fromkeys(name_of(name, "lost") for name in listed(lost))
            absent = [name for name in names if not writer.ledger.named(name)]
            command, loss = requested(writer.ledger, writer.key, reason, head, absent)
            writer.add(command)
        return receipt_of(writer.ledger, f"This copy is now the ledger, with fresh draws. {loss}")
