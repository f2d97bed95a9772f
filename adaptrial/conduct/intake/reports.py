"""What a table of adverse events, deviations or screening counts has to say that is news."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from adaptrial.base.codes import identity
from adaptrial.base.prose import listing
from adaptrial.conduct.commands.participants import LOST, is_lost
from adaptrial.conduct.commands.report import KEYS, NOUNS, Report, corrections, prefix
from adaptrial.conduct.intake.dates import as_text
from adaptrial.conduct.storage.records import Value, Values
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.data.disposition.event_rows import Event, EventRows
from adaptrial.protocol.data_options.event_maps import EVENT_COLUMNS

_NEEDED = "needed"  # stands for a reason, until it is known whether one was given
_Spelling = tuple[str | None, ...]


def held_reports(ledger: StoredView, start: str) -> list[Report]:
    """Those that stand, among those whose keys start so."""
    return [Report.of(each) for each in ledger.reports_from(start) if not each.is_retracted]


def report_changes(
    ledger: StoredView, rows: EventRows, reason: str | None, *, is_typed: bool
) -> list[Report]:
    """A file has all the reports of each participant whom it names. One that is typed is alone."""
    found: list[Report] = []
    for name, given in _by_participant(ledger, rows, is_typed).items():
        start = prefix(ledger, rows.kind, name, given[0] if is_typed else None)
        held, new = held_reports(ledger, start), [Report(rows.kind, name, each) for each in given]
        alike: dict[str, tuple[list[Report], list[Report]]] = {}
        for side, reports in enumerate((held, new)):
            for each in reports:
                key = prefix(ledger, rows.kind, name, each.values)
                alike.setdefault(key, ([], []))[side].append(each)
        for old, now in alike.values():
            found += _matched(old, now, keeps_others=is_typed)
    corrected = [each for each in found if each.reason]
    if corrected and not (reason or "").strip():
        _refuse(rows, corrected, "--correction" if is_typed else "--reason")
    rows.table.raise_problems()
    file = rows.table.file_hash
    return [replace(each, reason=each.reason and reason, file_sha256=file) for each in found]


def _by_participant(
    ledger: StoredView, rows: EventRows, is_typed: bool
) -> Mapping[str | None, list[Values]]:
    """By the ledger's spelling. A file's adverse events that may not be used are passed over."""
    table = rows.table
    table.raise_problems()
    given = [_as_values(each, rows) for each in rows.events]
    if rows.kind == "screening":
        return {None: given} if given else {}
    names = rows.names
    known = {name: ledger.named(name) for name in set(names)}
    lost = np.array([is_lost(ledger, name) for name in names], bool)
    unknown = np.array([known[name] is None for name in names], bool) & ~lost
    table.complain("participant", lost, LOST)
    table.complain("participant", unknown, "has not been randomized. Check the spelling.")
    found: dict[str | None, list[Values]] = {}
    for name, values in zip(names, given, strict=True):
        if (participant := known[name]) is None:
            continue
        if is_typed or rows.kind != "adverse_events" or not participant.forbids_data_use:
            found.setdefault(participant.name, []).append(values)
    return found


def _as_values(event: Event, rows: EventRows) -> Values:
    """Of the columns that the table has."""

    def stored(role: str, value: object) -> Value:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, bool):
            return "yes" if value else "no"
        assert isinstance(value, int | float)
        return as_text(float(value)) if role == rows.date_role else float(value)

    roles = (role for role in EVENT_COLUMNS[rows.kind] if role != "participant")
    pairs = zip(roles, event, strict=True)
    return {role: stored(role, value) for role, value in pairs if role in rows.table.columns}


def _matched(held: list[Report], given: list[Report], *, keeps_others: bool) -> Iterator[Report]:
    """The entries that turn the one into the other. All have one participant, name and date."""
    roles, alike = given[0].values if given else (), dict[_Spelling, list[Report]]()
    for report in reversed(held):
        alike.setdefault(_spelling(report.values, roles), []).append(report)
    unmatched = []
    for report in given:
        if twins := alike.get(_spelling(report.values, roles)):
            twins.pop()
        else:
            unmatched.append(report)
    left = sorted((each for own in alike.values() for each in own), key=lambda each: -each.copy)
    last = max((each.copy for each in held), default=0)
    for report in unmatched:
        if left:
            old = left.pop()
            values = _merged(old.values, report.values)
            needed = _NEEDED if corrections(old.values, values) else None
            yield replace(report, values=values, copy=old.copy, reason=needed)
        else:
            last += 1
            yield replace(report, values=_merged({}, report.values), copy=last)
    if not keeps_others:
        yield from (replace(each, retracts=True, reason=_NEEDED) for each in left)


def _spelling(values: Values, roles: Iterable[str]) -> _Spelling:
    return tuple(None if values.get(role) is None else identity(values[role]) for role in roles)


def _merged(old: Values, new: Values) -> Values:
    """Another spelling changes nothing, and nor does a column that is not there."""
    changes = {n: v for n, v in new.items() if _spelling(old, [n]) != _spelling(new, [n])}
    return {name: value for name, value in (old | changes).items() if value is not None}


def _refuse(rows: EventRows, corrected: list[Report], option: str) -> None:
    noun = NOUNS[rows.kind]
    changed = [in_words(each) for each in corrected if not each.retracts]
    lacking = [in_words(each) for each in corrected if each.retracts]
    if changed:
        rows.table.problems.append(
            f"the ledger holds other values for the {noun} {listing(changed, most=6)}. If this is "
            f"a correction, say why ({option})."
        )
    if lacking:
        rows.table.problems.append(
            f"lacks the {noun} {listing(lacking, most=6)}, which the ledger holds. Add that or, to "
            f"retract it, say why ({option})."
        )


def in_words(report: Report) -> str:
    name, date = (report.values.get(role) for role in KEYS[report.topic])
    whose = f" of participant {report.participant}" if report.participant else ""
    return f"{name!r}{f' on {date}' if date else ''}{whose}"
