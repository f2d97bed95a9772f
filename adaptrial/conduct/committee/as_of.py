"""A ledger as it stood on a date, where meetings were entered later than they were held."""

from typing import TYPE_CHECKING

from adaptrial.conduct.commands.participants import exchanged
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.intake import dates
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.records import Counts, FrozenCut
from adaptrial.conduct.storage.stretches import Part

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


def last_decision(later: list[Part], before: float) -> int | None:
    """Among these entries, that of the last meeting whose stated date is before a day."""
    decisions = (each for each in later if isinstance(each, Entry) and each.kind == "decide")
    held = (each for each in decisions if dates.as_days(each.content.arguments["date"]) < before)
    return max((each.number for each in held), default=None)


def as_dated(replayer: "LedgerReplayer", last_entry: int, before: float) -> "LedgerReplayer":
    """It has followed the entries to that decision, though only so many were made by the day."""
    cut = FrozenCut(dates.as_text(before - 1), last_entry, entry=0)
    everyone = replayer.ledger.participants.values()  # with those who were entered late
    counts = exchanged(Counts(0, 0, 0, 0, 0, 0, forms={}), [], everyone)
    return replayer.within(CutView(replayer.ledger, cut, counts))
