"""An assignment that was voided or renamed, in a replay. Each look keeps what it found."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.conduct.commands.dispatch import command_in
from adaptrial.conduct.storage.entries import REIDENTIFYING, Entry, legible
from adaptrial.conduct.storage.stretches import Part

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


def replay_rename(replayer: "LedgerReplayer", entry: Entry) -> None:
    new, old = entry.participant, replayer.ledger.assigned_in(entry.participant.assignment_entry)
    assert old is not None
    seen = replayer.seen_at_last_look
    replayer.seen_at_last_look = [new.identity if each == old.identity else each for each in seen]
    replayer.remarks.append(f"{new.name} was first imported as {old.name}{_why(entry)}.")


def replay_void(replayer: "LedgerReplayer", entry: Entry) -> None:
    gone, everyone = entry.participant, replayer.ledger.participants.values()
    del replayer.period[sum(each.assignment_entry < gone.assignment_entry for each in everyone)]
    _clip_events(replayer, len(everyone) - 1)
    was_seen = gone.identity in replayer.seen_at_last_look
    if was_seen:
        _take_from_last_look(replayer, gone.identity)
    replayer.is_redesigned = True
    after = ", after a look had counted it" * was_seen
    replayer.remarks.append(
        f"The imported assignment of {gone.name} was voided{after}{_why(entry)}."
    )


def correct_by(replayer: "LedgerReplayer", later: Iterable[Part]) -> bool:
    """What the entries after a date put right was wrong by then too. Returns whether any did."""
    ledger, is_corrected = replayer.ledger, False
    for entry in (part for part in later if isinstance(part, Entry)):
        if entry.kind in REIDENTIFYING and ledger.assigned_in(entry.participant.assignment_entry):
            command_in(entry).replay(entry, replayer)
            ledger.reidentify(entry)
            is_corrected = True
    return is_corrected


def _take_from_last_look(replayer: "LedgerReplayer", identity: str) -> None:
    seen = replayer.seen_at_last_look
    rows = [row for row, each in enumerate(seen) if each != identity]
    replayer.seen_at_last_look = [seen[row] for row in rows]
    if replayer.at_last_look is not None:
        replayer.at_last_look = replayer.at_last_look.take(np.array(rows, int))
    last = max(place for place, event in enumerate(replayer.events) if event.look is not None)
    _clip_events(replayer, len(rows), upto=last + 1)


def _clip_events(replayer: "LedgerReplayer", size: int, upto: int | None = None) -> None:
    """An event's count is also a row, so it cannot pass those that there are."""
    clipped = {
        e: e._replace(randomized=size) for e in replayer.events[:upto] if e.randomized > size
    }
    replayer.replace_events(clipped)


def _why(entry: Entry) -> str:
    """An export withholds the reason of one who forbids the use of their data."""
    reason = entry.content.arguments["reason"]
    return f" ({legible(reason)})" if reason else ""
