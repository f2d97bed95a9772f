"""The selected rows, joined into a table with one row for each participant."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.disposition import LeftOut
from adaptrial.base.prose import counted
from adaptrial.data.joining import roster, standards
from adaptrial.data.joining.conditions import TOP
from adaptrial.data.joining.merging import Cells, Column, merge
from adaptrial.data.joining.participant_columns import participant_columns
from adaptrial.data.joining.selection import Selection
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.protocol.columns import endpoint_roles
from adaptrial.protocol.data_options.where import spelled_where

NO_RECORD = "N/A"  # in a binary outcome's column, where an empty cell may mean no


def join(selection: Selection) -> Table:
    outcomes, people = dict(_outcomes(selection)), selection.people
    columns = {"participant": _identifiers(selection), **outcomes}
    columns |= participant_columns(selection)
    table = _assembled(selection, columns)
    is_screened = _may_be_screened(selection, table, list(outcomes))
    if selection.partial:
        table.may_be_screened = frozenset(people[is_screened])
        is_screened = np.zeros_like(is_screened)
    table.left_out = frozenset(selection.everyone).difference(people[~is_screened])
    first = selection.files[0]
    randomized = first.people[roster.is_randomized(first, selection.protocol)]
    deselected = int(randomized.unique().isin(table.left_out).sum())
    table.unread = LeftOut(len(table.left_out) - deselected, deselected)
    table.notes += _notes(selection, columns, int(selection.has_failed.sum() + is_screened.sum()))
    return table.take(np.flatnonzero(~is_screened))


def _identifiers(selection: Selection) -> Column:
    """Each as the first file that has them spells it."""
    parts, seen = list[Cells](), pd.Index([], object)
    for file in selection.files:
        assert file.identifier is not None
        places = np.flatnonzero(~file.people.duplicated() & ~file.people.isin(seen))
        if len(places) or not parts:
            parts.append(Cells(file, places, file.identifier.iloc[places]))
            seen = seen.append(file.people[places])
    return merge(parts, selection.files, selection.people)


def _outcomes(selection: Selection) -> Iterator[tuple[str, Column]]:
    """A column that an endpoint's records lack is read from a file in which it does not vary."""
    protocol, files = selection.protocol, selection.files
    for endpoint, records in selection.endpoints.items():
        in_records = list(records.cells()) if records else []
        for role in endpoint_roles(protocol, endpoint):
            name = protocol.column_names[role]
            parts = [part for own, part in in_records if own == role]
            if not (parts or standards.is_of_record(name)):
                holders = (file for file in files if name in file)
                parts = [Cells.of(f, name) for f in holders if not (records and f.varies(name))]
            if parts:
                yield role, merge(parts, files, selection.people)


def _assembled(selection: Selection, columns: Mapping[str, Column]) -> Table:
    tables = [file.table for file in selection.files]
    values = {role: column.values for role, column in columns.items()}
    for name, outcome in selection.protocol.outcomes.items():
        if outcome.is_proportion and name in values:
            values[name] = (
                values[name].astype(object).mask(columns[name].origin.row == 0, NO_RECORD)
            )
    return Table(
        tables[0].source if len(tables) == 1 else "the joined files",
        values,
        columns["participant"].origin.row,
        header=list(dict.fromkeys(name for table in tables for name in table.header)),
        is_encoding_assumed=any(table.is_encoding_assumed for table in tables),
        value_labels={role: each.labels for role, each in columns.items() if each.labels},
        origins={role: column.origin for role, column in columns.items()},
        names_participants=True,
        notes=list(dict.fromkeys(note for table in tables for note in table.notes)),
    )


def _may_be_screened(selection: Selection, table: Table, outcomes: list[str]) -> Mask:
    """Those with no sign of having been randomized."""
    found = roster.may_lack_arm(selection.files, selection.people)
    for role in table.columns.keys() & {"arm", "enrolled", *outcomes}:
        codes, spelled = cells.texts(table, role)
        found &= cells.are_missing(spelled)[codes]
    return found & (selection.partial or "arm" in table.columns)


def _notes(selection: Selection, columns: Mapping[str, Column], screened: int) -> Iterator[str]:
    if screened:
        yield f"Left out as screened and never randomized: {counted(screened, 'record')}."
    if excluded := int((~selection.is_eligible & ~selection.has_failed).sum()):
        conditions = spelled_where(selection.of_participants)
        yield f"Left out by {TOP} = {conditions}: {counted(excluded, 'participant')}."
    for records in filter(None, selection.endpoints.values()):
        yield from records.notes()
    used = {place for column in columns.values() for place in column.origin.read_from}
    for place, file in enumerate(selection.files):
        if place not in used and not any(name in file for name in selection.of_participants):
            yield f"The protocol reads nothing from {Path(file.name).stem}."
