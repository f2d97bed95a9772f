"""Adding entries to a ledger: under a lock, all or nothing, and durably."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adaptrial.base.errors import InputError, LedgerError
from adaptrial.base.garbage import collection_paused
from adaptrial.conduct.audit.times import clock_problem
from adaptrial.conduct.commands import dispatch, participants, randomness
from adaptrial.conduct.commands.command import Command, UnblindingRefusal
from adaptrial.conduct.commands.due import Due
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.entries import Entry, Result
from adaptrial.conduct.storage.keys import NO_MARK, Key, Mark
from adaptrial.conduct.storage.staleness import check_whole, mismatch
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.view import OwnFunction


class Writer:
    def __init__(self, ledger: StoredView, key: Key, operator: str) -> None:
        self.ledger, self.key, self.operator = ledger, key, operator
        self.inode = store.inode(ledger.store.path)
        self.if_refused: list[Command[None]] = []  # what a refusal of the command would reveal
        self.ends_with_record = ledger.last.kind == "record"  # apart from any reports

    def add(self, command: Command[Result]) -> Entry:
        if prerequisite := command.prerequisite(self.ledger):
            self.add(prerequisite)
        try:
            draw = randomness.keyed(self.key, self.ledger)
            content = dispatch.content_of(command, self.ledger, draw)
        except LedgerError as error:
            if isinstance(error, UnblindingRefusal):
                self.disclose_refusal(command.kind, error)
            raise LedgerError(f"{self.ledger.name}: {error}") from None
        entry = Entry.sealed(self.ledger.last, self.key, self.operator, self.inode, content)
        self.ledger.add(entry)
        if entry.kind != "report":
            self.ends_with_record = entry.kind == "record"
        return entry

    def disclose(self, action: str, names: list[str], *, even_if_refused: bool = False) -> None:
        """Log that these participants' arms, which were drawn earlier, are shown or checked."""
        if names:
            from adaptrial.conduct.commands.access import Disclose

            disclosure = Disclose.of_arms(self.ledger, action, names)
            self.add(disclosure)
            if even_if_refused:
                self.if_refused.append(disclosure)

    def disclose_refusal(self, action: str, refusal: InputError) -> None:
        """Log it, once the command that it refuses has been undone."""
        from adaptrial.conduct.commands.access import Disclose

        self.if_refused.append(Disclose(action, refusal=str(refusal)))

    def finish(self) -> None:
        """Check the command as a whole, and make any update that it has made due.

        One that was skipped is made up for, once the follow-up that it lacked is in.
        """
        ledger = self.ledger
        try:
            participants.check_forms(ledger)
        except LedgerError as error:
            raise LedgerError(f"{ledger.name}: {error}") from None
        due = Due.of(ledger)
        if due.update(or_owed=self.ends_with_record):
            from adaptrial.conduct.commands.update import Update

            update = Update.of(ledger)
            if due.update() or not update.why_skipped(ledger):
                self.add(update)


@contextmanager
def writing(
    path: Path, key_path: Path, operator: str, model: OwnFunction, *, mending: str | None = None
) -> Iterator[Writer]:
    """One command. It holds the lock until the key has marked its last entry.

    `mending` is "copy" for a recovery and "clock" for a correction of times: what would refuse
    any other command is then the reason for this one.
    """
    refusal = None
    with collection_paused(), store.opened(path) as file:
        with file.transaction(writes=True):
            key = Key.load(key_path)
            writer = Writer(StoredView(file, str(path), key, model), key, operator)
            before, problem = writer.ledger.last, mismatch(file, key)
            check_whole(writer.ledger)
            if problem and mending != "copy":
                raise LedgerError(f"{path}: {problem.value}")
            if not mending and (wrong_time := clock_problem(writer.ledger)):
                raise LedgerError(f"{path}: {wrong_time}")
            try:
                with file.savepoint():
                    yield writer
                    writer.finish()
            except InputError as error:
                if not writer.if_refused:
                    raise
                refusal, writer.ledger = error, StoredView(file, str(path), key, model)
                for disclosure in writer.if_refused:
                    writer.add(disclosure)
            last = writer.ledger.last
            if last.hash != before.hash:
                file.upgrade(after=before.number)
                key.announce((key.mark or NO_MARK) if problem else mark_of(before), last.hash)
        if (key.mark, key.stamp) != (mark_of(last), stamp := file.stamp()):
            key.confirm(mark_of(last), stamp)
    if refusal:
        raise refusal


def mark_of(entry: Entry) -> Mark:
    return Mark(entry.number, entry.content.counts.draws, entry.hash)
