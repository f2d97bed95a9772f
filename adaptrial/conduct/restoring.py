"""The handling of files when a backup takes the place of a ledger that is lost or damaged."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from adaptrial.base.errors import LedgerError
from adaptrial.base.files import cause, drafted, remedy
from adaptrial.conduct.reader import Reader
from adaptrial.conduct.receipts import Receipt
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.entries import Entry, Row
from adaptrial.conduct.storage.failures import Damaged, NoLedger, journal_of
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.staleness import Mismatch, check_whole, mismatch
from adaptrial.conduct.storage.stored_view import StoredView


def restore(
    path: Path, key_path: Path, backup: Path, recover: Callable[[Path], Receipt]
) -> Receipt:
    """`recover` is called on the new file before that takes the ledger's name."""
    key = Key.load(key_path)
    rows = [entry.row for entry in Reader(backup, key_path, None)._entries()]
    if path.exists() and any(map(path.samefile, (backup, key_path))):
        raise LedgerError(
            f"{path}: is the backup or the key. Name the place for the ledger. To go on from a "
            "backup where it lies, run: adaptrial trial recover"
        )
    later = max(_rescued(path, key, rows), _rescued_elsewhere(path, key, rows), key=len)
    with drafted(path, overwrite=True, private=True) as draft:
        store.fill(draft, path, [*rows, *later])
        try:
            receipt = recover(draft)
        except LedgerError as error:
            raise LedgerError(str(error).replace(str(draft), str(path))) from None
        aside = set_aside(path)
    done = [receipt.done]
    if later:
        done.append(f"Later entries that were rescued from the old file: {len(later):,}.")
    if aside:
        done.append(f"What was there is kept as {aside.name}.")
    return replace(receipt, done=" ".join(done))


def _rescued(path: Path, key: Key, backup: list[Row]) -> list[Row]:
    """The entries after the backup's that can still be read from the file that it replaces."""
    with suppress(Damaged, NoLedger), store.opened(path) as file, file.transaction(writes=False):
        ledger = StoredView(file, str(path), key, None)
        check_whole(ledger, always=True)
        is_ahead = ledger.last.hash not in {row.hash for row in backup}
        if is_ahead and mismatch(file, key) is not Mismatch.STALE:
            raise LedgerError(
                f"{path}: is whole, and has entries that the backup lacks, so it is not replaced. "
                "Go on with it."
            )
    chain = backup[-1:]
    with suppress(Damaged, NoLedger), store.opened(path, is_damaged=True) as file:
        while row := file.latest("number = ?", chain[-1].number + 1):
            if not (row.is_whole and row.is_signed_by(key)):
                break
            if Entry.read(row).previous != chain[-1].hash:
                break
            chain.append(row)
    return chain[1:]


def _rescued_elsewhere(path: Path, key: Key, backup: list[Row]) -> list[Row]:
    """The same from the ledger beside the key, which a restore to a new `path` puts out of use."""
    beside = key.path.with_suffix("")
    if key.path.suffix != ".key" or os.path.realpath(beside) == os.path.realpath(path):
        return []
    if _is_in_use(beside, key):
        raise LedgerError(
            f"{beside}: is whole, and is this key's ledger, which a restore to {path} would put "
            "out of use. Go on with it, or move it with its key. To try a backup, run: adaptrial "
            "trial verify BACKUP"
        )
    with suppress(LedgerError):  # it may be on the disk that failed
        return _rescued(beside, key, backup)
    return []


def _is_in_use(path: Path, key: Key) -> bool:
    with suppress(LedgerError), store.opened(path) as file, file.transaction(writes=False):
        check_whole(StoredView(file, str(path), key, None), always=True)
        return mismatch(file, key) is not Mismatch.STALE
    return False


def set_aside(path: Path, *, only_journal: bool = False) -> Path | None:
    """Move a file and its journal to an unused name. Nothing is ever deleted."""
    path = Path(os.path.realpath(path))
    names = (path.with_name(f"{path.name}.replaced-{number}") for number in count(1))
    aside = next(name for name in names if not (name.exists() or journal_of(name).exists()))
    moves = {journal_of(path): journal_of(aside)}
    if not only_journal:
        moves = {path: aside, **moves}
    try:
        moved = [old.rename(new) for old, new in moves.items() if old.exists()]
    except OSError as error:
        raise LedgerError(f"{path}: cannot be moved ({cause(error)}). {remedy(error)}") from None
    return moved[0] if moved else None
