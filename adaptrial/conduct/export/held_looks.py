"""A ledger's looks, spelled as `looks` takes them for a data file."""

from collections.abc import Iterator

from adaptrial.analysis.replay.actual_looks import cut_of
from adaptrial.conduct.audit.replayer import LedgerReplayer
from adaptrial.engine.events import Event

COLUMN = "export_looks"  # of the data file, in its first rows


def spellings(replayer: LedgerReplayer) -> list[str]:
    """By counts, and then by dates, which still hold if rows are taken out or filled in."""
    return list(dict.fromkeys([_by_counts(replayer), _by_date(replayer)]))


def _by_counts(replayer: LedgerReplayer) -> str:
    """With a committee's cut-off date where follow-up depends on that."""
    protocol = replayer.ledger.protocol
    if protocol.schedule.by == "time":
        return _by_date(replayer)
    needs_date = protocol.endpoints or protocol.outcome.follow_up.unit == "events"
    meetings = replayer.minutes.meetings if needs_date else ()
    dates = {each.look: f"@{each.as_of}" for each in meetings}
    return ",".join(
        cut_of(look, None)
        + dates.get(look.number, "")
        + (f"..{look.in_effect_from}" if look.pipeline else "")
        for look in _looks(replayer)
    )


def _by_date(replayer: LedgerReplayer) -> str:
    """The dates of a committee's cuts and decisions, or else the times of the looks' entries."""
    decided = {each.look: f"..{each.date}" for each in replayer.minutes.meetings}
    return ",".join(
        replayer.look_times[index] + (decided.get(look.number, "") if look.pipeline else "")
        for index, look in enumerate(_looks(replayer))
    )


def _looks(replayer: LedgerReplayer) -> Iterator[Event]:
    """Up to any that was skipped, as the looks of a file are numbered by their places."""
    held = (event for event in replayer.events if event.look is not None)
    return (look for index, look in enumerate(held) if look.look == index)
