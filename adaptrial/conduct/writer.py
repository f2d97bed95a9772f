"""Adding entries to a ledger: under a lock, all or nothing, and durably."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adaptrial.base.errors import LedgerError
from adaptrial.conduct import commands, due, people, store
from adaptrial.conduct.entries import Entry, Fields
from adaptrial.conduct.keys import Key, Mark
from adaptrial.conduct.past import OwnFunction, Stored


class Writer:
    def __init__(self, past: Stored, key: Key, operator: str) -> None:
        self.past, self.key, self.operator = past, key, operator
        self.chance = people.keyed(key, past.regime["trial"])

    def add(self, kind: str, given: Fields) -> Entry:
        try:
            content = commands.follow(self.past, kind, given, self.chance)
        except LedgerError as error:
            raise LedgerError(f"{self.past.name}: {error}") from None
        entry = Entry.sealed(self.past.last, self.key, self.operator, content)
        self.past.add(entry)
        return entry

    def step(self, kind: str, look: int | None, given: Fields) -> None:
        """A look or an update, after its draws if it has any."""
        from adaptrial.conduct.looks import sample

        if draws := sample(self.past, look):
            self.add("draws", draws)
        self.add(kind, given)

    def finish(self) -> None:
        try:
            people.check_forms(self.past)
        except LedgerError as error:
            raise LedgerError(f"{self.past.name}: {error}") from None
        if due.update_is_due(self.past.tally, self.past.regime) or self._can_make_up():
            self.step("update", None, {})

    def _can_make_up(self) -> bool:
        """For an update that was skipped, once the follow-up that it lacked is in."""
        past = self.past
        if past.last["kind"] != "record" or not due.update_is_due(past.tally, past.regime, True):
            return False
        from adaptrial.conduct.looks import why_no_update

        return not why_no_update(past)


def has_reached(file: store.Store, mark: Mark | None) -> bool:
    """Whether the ledger holds the last entry that the key has seen acknowledged."""
    entry = mark and file.latest("number = ?", mark.number)
    return mark is not None and (
        mark.number == 0 or (entry is not None and entry.hash == mark.hash)
    )


@contextmanager
def writing(
    path: Path, key_path: Path, operator: str, model: OwnFunction, *, stale: bool = False
) -> Iterator[Writer]:
    """`stale` is for the one command that may write to a copy that lacks its last entries."""
    with store.opened(path) as file:
        with file.transaction(writes=True):
            key = Key.load(key_path)
            with key.opened():  # it has to take the mark afterward
                writer = Writer(Stored(file, str(path), key, model), key, operator)
            if has_reached(file, key.mark) == stale:
                raise LedgerError(f"{path}: {_CURRENT if stale else _STALE}")
            yield writer
            writer.finish()
        # Another process may have written since, so the mark is read anew, under the lock.
        with file.transaction(writes=True):
            last = Stored(file, str(path), key, model).last
            mark = Mark(last.number, last["tally"]["draws"], last.hash)
            before = Key.load(key_path).mark
            if not (stale or has_reached(file, before)):
                raise LedgerError(f"{path}: {_STALE}")
            if mark != before:
                key.move_mark(mark)


_STALE = (
    "is a stale copy: its key has seen later entries. Use the current ledger. If that is lost, "
    "run: adaptrial trial recover"
)
_CURRENT = "holds every entry that its key has seen, so there is nothing to recover."
