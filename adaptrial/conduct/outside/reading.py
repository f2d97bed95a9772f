"""Another system's export of its assignments, as what it has to tell the ledger."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adaptrial.base.codes import identity
from adaptrial.base.prose import key
from adaptrial.conduct.commands.disposition import kept_values
from adaptrial.conduct.commands.participants import LOST, is_lost
from adaptrial.conduct.commands.record import Record
from adaptrial.conduct.intake import dates
from adaptrial.conduct.intake.files import baseline_values, participant_names
from adaptrial.conduct.intake.new_participants import is_same
from adaptrial.conduct.outside.absentees import absent_from, flag_doubles
from adaptrial.conduct.outside.assignments import Reported
from adaptrial.conduct.outside.versions import Versions
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.records import Participant, Values
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.data.joining.reader import checked_sources, read_data
from adaptrial.data.joining.selection import WithoutOutcomes
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.dates import are_dates, times
from adaptrial.data.parsing.spelling import respell
from adaptrial.data.parsing.table import Data, Source, Table, read_source, require
from adaptrial.data.reading import read_arms
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_map import ALLOCATION_VERSION as VERSION
from adaptrial.protocol.data_map import RANDOMIZATION_NUMBER as NUMBER

REDCAP_ARM, REDCAP_NUMBER = "redcap_randomization_group", "redcap_randomization_number"
# What a column may be called, if `[data]` does not map it.
_USUAL = {"arm": ["arm", REDCAP_ARM], NUMBER: [NUMBER, REDCAP_NUMBER], VERSION: [VERSION]}
_REQUIRED = ("participant", "arm", "enrolled")


class AssignmentFile(NamedTuple):
    news: list[Reported]  # the assignments that are new, or have changed
    additions: list[Record]  # baseline values that the others lacked
    differing: list[str]  # whose baseline values are not those that the ledger has
    unassigned: int  # rows with no arm, as of those who were only screened
    file_hash: str | None
    notes: list[str]
    absent: list[str]  # who was imported before, if the file is cumulative and lacks them


def read_export(
    ledger: InMemoryView, data: Data, disclose: Callable[[list[str]], None]
) -> AssignmentFile:
    """`disclose` is told whose arms are about to be checked."""
    table = _table(ledger, data)
    is_assigned = np.any(
        [_texts(table, role) != "" for role in ("arm", "enrolled", NUMBER)], axis=0
    )
    table = table.take(np.flatnonzero(is_assigned))
    rows = _rows(ledger, table, disclose)
    absent, unassigned = absent_from(ledger, rows), int((~is_assigned).sum())
    found = AssignmentFile(
        [], [], [], unassigned, table.file_hash, table.notes, [e.name for e in absent]
    )
    versions = Versions(ledger)
    for row in rows:
        if (held := ledger.named(row.name)) is None:
            found.news.append(row)
        else:
            _compare(found, versions, row, held)
    flag_doubles(found.news, absent)
    return found


def _table(ledger: InMemoryView, data: Data) -> Table:
    protocol = _with_usual_names(ledger.protocol.as_planned, sources := checked_sources(data))
    table = read_data(sources, protocol, _REQUIRED, partial=True, selection=WithoutOutcomes)
    needed = [*_REQUIRED, *(role for role in (NUMBER, VERSION) if role in protocol.column_names)]
    listed = ledger.issues[len(ledger.issues)].listed
    require(table, protocol, [*needed, *(listed.factors if listed else ())])
    table.names_participants = True
    kept = {*needed, NUMBER, VERSION, *protocol.covariates, *protocol.described}
    table = table.with_columns({r: column for r, column in table.columns.items() if r in kept})
    respell(table, protocol)
    return table


def _with_usual_names(protocol: Protocol, sources: list[Source]) -> Protocol:
    """It also maps those of the columns in `_USUAL` that the files have."""
    headers = (read_source(each, protocol, ["participant"])[0].header for each in sources)
    header = {key(name) for own in headers for name in own}
    found = {
        role: name for role, names in _USUAL.items() for name in reversed(names) if name in header
    }
    columns = found | dict(protocol.data.columns or {})
    return protocol.replace(data=protocol.data.replace(columns=columns or None))


def _texts(table: Table, role: str) -> np.ndarray:
    """Empty where a cell has no value, or there is no such column."""
    if role not in table.columns:
        return np.full(len(table.rows), "", object)
    codes, spelled = cells.texts(table, role)
    is_empty = spelled == "" if role == "arm" else cells.are_missing(spelled)  # an arm may be NA
    return np.where(is_empty, "", spelled)[codes]


def _rows(
    ledger: InMemoryView, table: Table, disclose: Callable[[list[str]], None]
) -> list[Reported]:
    if not len(table.rows):
        table.raise_problems()
        return []
    names, arms = participant_names(table, ledger), read_arms(table, ledger.state.design.arms)
    baseline, days, versions = (
        baseline_values(table, ledger),
        _days(table),
        _versions(ledger, table),
    )
    table.raise_problems()
    disclose(names)
    _check_known(ledger, table, names, arms)
    table.raise_problems()
    factors = {
        name for each in ledger.issues.values() if each.listed for name in each.listed.factors
    }
    rows = []
    for row, (name, number) in enumerate(zip(names, _texts(table, NUMBER), strict=True)):
        values = {role: own[row] for role, own in baseline.items() if own[row] is not None}
        levels = {role: value for role, value in values.items() if role in factors}
        time = values["enrolled"] = dates.as_text(days[row])
        own = identity(number) if number else None
        rows.append(Reported(name, int(arms[row]), time, levels, own, versions[row], values))
    return rows


def _days(table: Table) -> list[float]:
    days = times(table, "enrolled")
    undated = np.isnan(days) | (not are_dates(table, "enrolled"))
    if not table.problems:
        table.complain("enrolled", undated, "is no date. Give the assignment's, as 2024-03-31.")
    is_future = ~undated & (days > entries.tomorrow())
    table.complain("enrolled", is_future, "is still to come. Correct it.")
    return days.tolist()


def _versions(ledger: InMemoryView, table: Table) -> list[int | None]:
    texts, issued = _texts(table, VERSION), {str(version): version for version in ledger.issues}
    versions = [issued.get(identity(text)) for text in texts]
    problem = f"is no version that was issued. The latest is {len(issued)}."
    table.complain(VERSION, (texts != "") & np.array([not each for each in versions]), problem)
    return versions


def _check_known(ledger: InMemoryView, table: Table, names: list[str], arms: np.ndarray) -> None:
    table.complain("participant", np.array([is_lost(ledger, name) for name in names]), LOST)
    held, spelled = map(ledger.named, names), ledger.state.design.arms
    is_twice = [
        bool(each and not each.outside and each.arm != spelled[arm])
        for each, arm in zip(held, arms, strict=True)
    ]
    problem = "was randomized by the ledger, and that assignment stands. Leave the row out."
    table.complain("participant", np.array(is_twice), problem)


def _compare(found: AssignmentFile, versions: Versions, row: Reported, held: Participant) -> None:
    """Baseline values are corrected by `record`, so here they only fill what is empty."""
    ledger, given = versions.ledger, row.values
    if held.forbids_data_use:
        given = {name: given[name] for name in given.keys() & kept_values(ledger)}
    row.values = {name: value for name, value in given.items() if held.values.get(name) is None}
    kept = given.keys() - row.values.keys() - {"enrolled", *row.levels}
    if not all(is_same(ledger, name, held.values[name], given[name]) for name in kept):
        found.differing.append(held.name)
    if held.outside and _has_changed(versions, row, Reported.of(held, ledger.state.design.arms)):
        found.news.append(row)
    elif row.values:
        found.additions.append(Record(held.name, row.values, None, found.file_hash))


def _has_changed(versions: Versions, row: Reported, before: Reported) -> bool:
    """A row that leaves something out changes nothing. One that only adds to it is no mismatch."""
    ledger, arms = versions.ledger, versions.ledger.state.design.arms
    row.name, row.held = before.name, before.held
    row.number, row.stated_version = (
        row.number or before.number,
        row.stated_version or before.stated_version,
    )
    if row.day <= before.day <= row.last_day:  # the date of a time that is known
        row.time, row.day, row.last_day = before.time, before.day, before.last_day
    moved: Values = {
        name: level
        for name, level in row.levels.items()
        if not is_same(ledger, name, before.levels.get(name, level), level)
    }
    row.levels = row.levels | before.levels | moved
    changes = [
        ("arm", arms[before.arm], arms[row.arm]),
        ("date", row.time if before.day <= row.day <= before.last_day else before.time, row.time),
        ("number", before.number or row.number, row.number),
        ("version", before.stated_version or row.stated_version, row.stated_version),
        *((name, before.levels[name], level) for name, level in moved.items()),
    ]
    for what, old, new in changes:
        if old != new:
            kind = "arm changed" if what == "arm" else "assignment changed"
            row.flag(kind, f"The {what} was imported as {old}, and is now {new}", again=True)
    row.values |= moved | ({"enrolled": row.time} if row.time != before.time else {})
    sources = ((e.number, e.stated_version, versions.in_use(e, e.day)) for e in (row, before))
    if keeps_slot := not moved and len(set(sources)) == 1:
        row.version, row.stratum, row.slot = before.version, before.stratum, before.slot
    return bool(row.mismatches) or row.time != before.time or not keeps_slot
