"""Whether a file is the current ledger, as its key last left it.

To go on from any other would repeat draws whose arms are known.
"""

from enum import Enum

from adaptrial.conduct.storage.failures import Damaged
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.store import Store
from adaptrial.conduct.storage.stored_view import StoredView


class Mismatch(Enum):
    """Each value completes a sentence about the ledger."""

    STALE = (
        "is a stale copy: its key has seen later entries. Use the current ledger. If that is lost, "
        "run: adaptrial trial recover"
    )
    OLD_KEY = (
        "has entries that this copy of its key has not seen, so the key cannot tell whether later "
        "ones were lost. Use the key's current file. If that is lost, run: adaptrial trial recover"
    )
    NO_MARK = (
        "may be a stale copy: its key's file has lost the line that marks the last entry. Use the "
        "key's whole file. If that is lost, run: adaptrial trial recover"
    )


def mismatch(file: Store, key: Key) -> Mismatch | None:
    last = file.latest()
    if key.mark is None:
        return Mismatch.NO_MARK
    if last and last.hash in (key.mark.hash, key.next_head):
        return None
    marked = file.latest("number = ?", key.mark.number)
    has_marked_entry = key.mark.number == 0 or (marked is not None and marked.hash == key.mark.hash)
    return Mismatch.OLD_KEY if has_marked_entry else Mismatch.STALE


def check_whole(ledger: StoredView, *, always: bool = False) -> None:
    """Read all of it, if anything but a finished command has touched the file since the last.

    A command otherwise reads only a few entries, and would miss a hole among the others.
    """
    if not always and (ledger.key is None or ledger.key.stamp == ledger.store.stamp()):
        return
    if fault := ledger.store.fault():
        raise Damaged(ledger.name, fault)
    for _ in ledger.chain():
        pass
