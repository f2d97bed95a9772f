"""The columns and the rows that are read from a file of events."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.prose import counted, key, listing, suggestion
from adaptrial.data.disposition.event_rows import TREATMENT
from adaptrial.data.formats.common import Sheet
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.data.parsing.where import matching
from adaptrial.protocol.data_options.event_maps import EVENT_COLUMNS, EventMap
from adaptrial.protocol.data_options.where import Conditions, spelled_where

# The first column of each kind tells such a file from any other.
REQUIRED = {
    "adverse_events": ("term", "participant"),
    "deviations": ("deviation", "major", "participant"),
    "screening": ("excluded", "reason"),
}
SHARED_ROLES = ("participant", "onset", "date")  # which do not say what the event was
INSTRUMENT = ("redcap_repeat_instrument", "repeat instrument")


def event_table(
    kind: str,
    given: EventMap,
    sought: Mapping[str, Sequence[str]],
    whole: Table,
    sheet: Sheet,
    *,
    is_shared: bool,
) -> Table:
    """`sought` has each role's names. A file `is_shared` if it has other rows too."""
    table = replace(
        whole, columns={}, problems=[*whole.problems], notes=[], names_participants=True
    )
    file = _Columns(table, sheet)
    for role, names in sought.items():
        if present := [file[name] for name in names if name in file]:
            table.columns[role] = next((own for own in present if _filled(own).any()), present[0])
        elif role in (*REQUIRED[kind], *(given.columns or ())):
            remedy = (
                f'Name the right one in the protocol: [data.{kind}] columns = {{ {role} = "..."'
            )
            _note_absent(table, names[0], f"{remedy} }}.")
    for name in given.where or ():
        if name not in file:
            _note_absent(table, name, f"Correct [data.{kind}] where.")
    table.raise_problems()
    is_event = _own_rows(kind, file) if is_shared else np.ones(len(table.rows), bool)
    is_read = _selected(kind, file, given.where or {}, is_event, is_shared)
    for role, standard in EVENT_COLUMNS[kind].items():
        if role not in (*SHARED_ROLES, *(given.columns or ())):
            _fill_gaps(role, list(filter(file.__contains__, standard)), file, is_read)
    is_settled = TREATMENT in map(key, given.where or ())
    if kind == "adverse_events" and TREATMENT in file and not is_settled:
        table.columns[TREATMENT] = file[TREATMENT]
    table.raise_problems()
    return table.take(np.flatnonzero(is_read))


class _Columns:
    """A file's, by their own names in any case. Problems go to the `table`."""

    def __init__(self, table: Table, sheet: Sheet) -> None:
        self.table, self._sheet, self._header = table, sheet, list(map(key, sheet.frame.columns))

    def __contains__(self, name: str) -> bool:
        return key(name) in self._header

    def __getitem__(self, name: str) -> pd.Series:
        if self._header.count(key(name)) > 1:
            problem = f"there are two columns named {name!r}. Remove or rename one."
            self.table.problems.append(problem)
        return self._sheet.frame.iloc[:, self._header.index(key(name))]

    def meets(self, name: str, values: Sequence[str]) -> Mask:
        column = self[name]
        return matching(column, values, self._sheet.value_labels.get(str(column.name), {}))


def _own_rows(kind: str, file: _Columns) -> Mask:
    """Of a REDCap export. In their repeating instrument, an event may be lacking its name."""
    columns = file.table.columns
    is_named = _filled(columns[REQUIRED[kind][0]])
    if (name := next(filter(file.__contains__, INSTRUMENT), None)) is None:
        return is_named
    codes = cells.distinct(file[name])[0]
    is_own = _filled(file[name]) & np.isin(codes, codes[is_named])
    has_entry = np.any([_filled(own) for role, own in columns.items() if role != "participant"], 0)
    return is_named | (is_own & has_entry)


def _selected(kind: str, file: _Columns, where: Conditions, rows: Mask, is_shared: bool) -> Mask:
    """A file that is of events alone must have some that meet the conditions."""
    found, field = rows, f"[data.{kind}] where"
    for name, values in where.items():
        before, found = found, found & file.meets(name, values)
        if before.any() and not (found.any() or is_shared):
            there = listing(map(repr, cells.distinct(file[name][before])[1]), "or")
            file.table.problems.append(
                f"no row is left that has {listing(map(repr, values), 'or')} in column {name!r}, "
                f"as {field} asks. Choose from {there}, or leave out the file."
            )
    if others := int((rows & ~found).sum()):
        note = f"Left out by {field} = {spelled_where(where)}: {counted(others, 'row')}."
        file.table.notes.append(note)
    return found


def _fill_gaps(role: str, standard: Sequence[str], file: _Columns, rows: Mask) -> None:
    """A term that is not yet coded has only AETERM, and an event with no AETOXGR has AESEV."""
    table = file.table
    for name in standard:
        own, other = table.columns[role], file[name]
        if (is_gap := rows & ~_filled(own) & _filled(other)).any():
            table.columns[role] = own.astype(object).mask(is_gap, other.to_numpy(object))
            count = counted(int(is_gap.sum()), "row")
            table.notes.append(f"Read from {other.name}, as {own.name} is empty: {count}.")


def _filled(column: pd.Series) -> Mask:
    codes, spelled = cells.distinct(column)
    return ~cells.are_missing(spelled)[codes]


def _note_absent(table: Table, name: str, remedy: str) -> None:
    table.problems.append(f"there is no column {name!r}. {suggestion(name, table.header)} {remedy}")
