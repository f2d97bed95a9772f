"""A ledger as it stood on a date, with what was entered later under an earlier date."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.audit import dispositions
from adaptrial.conduct.commands.participants import exchanged
from adaptrial.conduct.commands.randomize import Randomized
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.intake import dates
from adaptrial.conduct.outside.late_imports import count_by_dates
from adaptrial.conduct.outside.voiding import correct_by
from adaptrial.conduct.storage.codec import JsonObject, from_json
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.records import Counts, FrozenCut
from adaptrial.conduct.storage.stretches import (
    Part,
    assignments_in,
    end_of,
    participants_in,
)
from adaptrial.data.cut import AsOf

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


def add_late(replayer: "LedgerReplayer", later: Sequence[Part], as_of: AsOf, before: float) -> None:
    """From the entries after a date, take what their stated dates put before it."""
    ledger, replayer.as_of = replayer.ledger, as_of
    if correct_by(replayer, later):
        replayer.head, replayer.current_look = end_of(later[-1]).hash, None
    dating, assignments = replayer.dating(), assignments_in(later)
    if dispositions.add_late_reports(ledger, later, before):
        replayer.head = end_of(later[-1]).hash
    for identity, now in participants_in(later).items():
        then = ledger.participants.get(identity)
        if (participant := dating.as_dated(then, now, before)) is None or participant == then:
            continue
        ledger.put(participant)
        replayer.current_look = None
        replayer.entered_late.append(identity)
        if then is None:
            _add_late_assignment(replayer, now.name, assignments[now.assignment_entry])
    replayer.cut_notes = dispositions.undated_notes(ledger, ledger.last.number)
    _add_late_versions(replayer, later)
    count_by_dates(replayer)


def _add_late_versions(replayer: "LedgerReplayer", later: Sequence[Part]) -> None:
    """Those that were issued after the date, for the assignments that were made before it."""
    ledger = replayer.ledger
    for part in later:
        if isinstance(part, Entry) and part.kind == "issue":
            ledger.add_issue(part)
    late = (ledger.participants[identity].outside for identity in replayer.entered_late)
    for version in sorted({own.version for own in late if own} - replayer.version_periods.keys()):
        replayer.version_periods[version] = len(replayer.allocations)
        replayer.allocations.append(ledger.issues[version].allocation)
    ledger.rearrange()


def _add_late_assignment(replayer: "LedgerReplayer", name: str, result: JsonObject) -> None:
    design = replayer.ledger.state.design
    probabilities = from_json(Randomized, result).probabilities
    if len(probabilities) > len(design.arms):
        raise LedgerError(
            f"as_of: participant {name!r} enrolled by then, but was "
            "randomized after a later amendment added an arm. Give a later date."
        )
    if not design.is_covariate_adjusted and probabilities != replayer.allocations[-1]:
        replayer.allocations.append(probabilities)
    replayer.add_assignments([result])
    replayer.ledger.assignments.append(result)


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
