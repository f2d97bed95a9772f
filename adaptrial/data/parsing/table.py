"""A file or DataFrame as named columns of cells, before any cell has a meaning."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.disposition import LeftOut
from adaptrial.base.errors import DataError
from adaptrial.base.files import read_bytes
from adaptrial.base.prose import key, listing, suggestion
from adaptrial.data.formats import read_sheet
from adaptrial.data.formats.common import LARGEST_FILE, STATE_ENCODING, Sheet, Wanted, check_size
from adaptrial.data.formats.workbook import UNCALCULATED
from adaptrial.data.joining.redcap_arms import with_arms
from adaptrial.data.parsing.headings import heading_rows
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import how_to_map

ERROR_CELL = re.compile(r"#[^\W\d][\w/]*[!?]|#{3,}|Err:\d{3}")  # in any language: #REF!, #WERT!

# Columns that show, though no protocol names them, that a row is not one participant.
IDENTIFIERS = (
    *("usubjid", "subjid", "record_id", "participant_id", "subject_id", "patient_id"),
    *("subject", "patient", "id"),
)
PARAMETER, VISITS = "paramcd", ("avisit", "visit", "redcap_event_name")
SITES = ("siteid", "site", "center", "centre", "redcap_data_access_group")
_TELLTALES = (*IDENTIFIERS, PARAMETER, *VISITS, *SITES)
_STAND_INS = {"outcome": ("n",), "event": ("censored",), "time": ("ended",)}

FRAME_NAME = "adaptrial_name"  # among a DataFrame's `attrs`, what messages call it

Source: TypeAlias = pd.DataFrame | str | PathLike[str]
Data: TypeAlias = Source | Sequence[Source]


class Origin(NamedTuple):
    """Where each cell of a joined column was read."""

    files: Sequence["Table"]
    file: Integers  # a place in `files`
    row: Integers  # in that file; 0 if it has no record of the participant

    def take(self, rows: Integers) -> "Origin":
        return Origin(self.files, self.file[rows], self.row[rows])

    @property
    def read_from(self) -> set[int]:
        return set(self.file.tolist())


@dataclass
class Table:
    """Columns by this package's names for them. Problems are collected, to be reported at once."""

    source: str
    columns: dict[str, pd.Series]
    rows: Integers  # what the user would call each row
    file_hash: str | None = None
    problems: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)  # all the file's columns
    separator: str | None = None  # of a text file
    is_encoding_assumed: bool = False
    value_labels: dict[str, Mapping[object, str]] = field(default_factory=dict)  # SPSS's or Stata's
    telltales: dict[str, pd.Series] = field(default_factory=dict)
    map_heading: str = "[data]"  # of the protocol's table that maps the outcome's codes
    origins: dict[str, Origin] = field(default_factory=dict)  # of the columns that were joined
    names_participants: bool = False  # in its complaints
    left_out: frozenset[str] = frozenset()  # the identities of those who are not in the trial
    unread: LeftOut = field(default_factory=LeftOut)  # how many those are
    may_be_screened: frozenset[str] = frozenset()  # of those whom only a ledger can place
    notes: list[str] = field(default_factory=list)  # on how it was read

    def with_columns(self, columns: dict[str, pd.Series]) -> "Table":
        """Its problems stay this table's."""
        return replace(self, columns=columns)

    def take(self, rows: Integers) -> "Table":
        columns, telltales = (
            {name: column.iloc[rows] for name, column in each.items()}
            for each in (self.columns, self.telltales)
        )
        origins = {role: origin.take(rows) for role, origin in self.origins.items()}
        return replace(
            self, columns=columns, telltales=telltales, rows=self.rows[rows], origins=origins
        )

    def rows_of(self, role: str) -> Integers:
        """In the file that has this column."""
        return self.origins[role].row if role in self.origins else self.rows

    def separator_of(self, role: str) -> str | None:
        """Of several, the one that leaves most doubt about the decimal mark."""
        if (origin := self.origins.get(role)) is None:
            return self.separator
        found = {origin.files[place].separator for place in origin.read_from}
        return next((each for each in ";\t| ," if each in found), None)

    def beside(self, role: str) -> list[str]:
        """The columns from its own file, which alone can show how that writes numbers and dates."""
        if role not in self.origins:
            return list(self.columns)
        own, origins = self.origins[role].read_from, self.origins
        return [r for r in self.columns if r not in origins or origins[r].read_from == own]

    def complain(self, role: str, bad: Mask, problem: str) -> None:
        """Record a problem with some cells of a column, if there are any."""
        if bad.any():
            column = self.columns[role]
            texts = [_shown(value) for value in column[bad].iloc[:1000].unique()]
            values = listing(map(repr, texts), most=4)
            self.problems.append(
                f"{self.place(role, bad)}, column {str(column.name)!r} ({values}): "
                f"{problem}{self._cause(texts)}"
            )

    def place(self, role: str, cells: Mask) -> str:
        """Such as "adtte.xpt, rows 3 and 5 (participants P003 and P005)"."""
        if (origin := self.origins.get(role)) is None:
            places = [_rows(self.rows[cells])]
        else:
            places = [
                (f"{origin.files[place].source}, " if len(origin.files) > 1 else "")
                + _rows(origin.row[cells & (origin.file == place)])
                for place in np.unique(origin.file[cells])
            ]
        if role == "participant" or not (self.names_participants and "participant" in self.columns):
            return "; ".join(places)
        names = [_shown(name) for name in self.columns["participant"][cells].unique()]
        noun = "participant" if len(names) == 1 else "participants"
        return f"{'; '.join(places)} ({noun} {listing(names, most=6)})"

    def _cause(self, texts: Sequence[str]) -> str:
        if UNCALCULATED in texts:
            return " A formula has no saved value. Open the workbook, recalculate it and save it."
        if any(map(ERROR_CELL.fullmatch, texts)):
            return " A formula in the spreadsheet has failed. Correct it there."
        if self.is_encoding_assumed and not all(text.isascii() for text in texts):
            return f" The file does not say how its letters are encoded. {STATE_ENCODING}"
        return ""

    def raise_problems(self) -> None:
        problems = list(dict.fromkeys(self.problems))  # endpoints share some columns
        if len(problems) == 1:
            raise DataError(f"{self.source}: {problems[0]}")
        if problems:
            lines = "".join(f"\n- {problem}" for problem in problems)
            raise DataError(f"{self.source}: {len(problems)} problems.{lines}")


def _rows(numbers: Integers) -> str:
    rows = pd.unique(numbers[numbers > 0]).tolist()
    if not rows:
        return "no row"
    return f"{'row' if len(rows) == 1 else 'rows'} {listing(rows, most=6)}"


def _shown(value: object) -> str:
    return str(value).removesuffix(".0" if isinstance(value, float) else "")[:40]


def read_table(data: Data, protocol: Protocol, required: Sequence[str]) -> Table:
    """The columns that have a meaning. A file's rows are numbered as a spreadsheet shows them.

    The header is the row that names the most of `required`; `require` insists on them.
    """
    return read_source(data, protocol, required)[0]


def read_source(
    data: Data, protocol: Protocol, required: Sequence[str], more: Sequence[str] = ()
) -> tuple[Table, Sheet]:
    """That table, and the same rows under the file's own names, with any of `more` columns."""
    names, data_map = protocol.column_names, protocol.data
    groups = [
        [names[r] for r in (role, *_STAND_INS.get(role, ())) if r in names] for role in required
    ]
    every = [*names.values(), *_TELLTALES, *more]
    table, sheet = open_source(data, Wanted(groups, every, data_map.sheet, data_map.encoding))
    frame = sheet.frame
    header = [key(name) for name in frame.columns]
    for role, name in names.items():
        if header.count(key(name)) > 1:
            table.problems.append(f"there are two columns named {name!r}. Remove or rename one.")
        if key(name) in header:
            table.columns[role] = frame.iloc[:, header.index(key(name))]
            if labels := sheet.value_labels.get(str(table.columns[role].name)):
                table.value_labels[role] = labels
    in_use = set(map(key, names.values())).difference(SITES)
    for name in set(_TELLTALES).intersection(header).difference(in_use):
        table.telltales[name] = frame.iloc[:, header.index(name)]
    is_heading = heading_rows(table.columns, len(table.rows), protocol)
    if not is_heading.any():
        return table, sheet
    return table.take(np.flatnonzero(~is_heading)), replace(sheet, frame=frame[~is_heading])


def open_source(data: Data, wanted: Wanted) -> tuple[Table, Sheet]:
    """A table that has no columns as yet, and the rows under the file's own names."""
    if isinstance(data, pd.DataFrame):
        name = data.attrs.get(FRAME_NAME, "the data")
        try:
            check_size(len(data), 1)
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
        table, sheet = Table(name, {}, np.arange(1, len(data) + 1)), Sheet(data)
    elif isinstance(data, str | PathLike):
        content = read_bytes(Path(data), LARGEST_FILE)
        sheet = read_sheet(Path(data), content, wanted)
        table = Table(
            str(data),
            {},
            sheet.frame.index.to_numpy(),
            hashlib.sha256(content).hexdigest(),
            sheet.problems,
            separator=sheet.separator,
            is_encoding_assumed=sheet.is_encoding_assumed,
        )
    else:
        raise DataError(f"the data must be a path or a DataFrame (got {type(data).__name__}).")
    sheet = with_arms(sheet, wanted)
    table.header = list(map(str, sheet.frame.columns))
    return table, sheet


def require(table: Table, protocol: Protocol, roles: Iterable[str]) -> None:
    """Raise all the problems so far, with any of these columns that is absent."""
    for role in dict.fromkeys(roles):
        if role not in table.columns:
            name = protocol.column_names[role]
            table.problems.append(
                f"there is no column {name!r}. {suggestion(name, table.header)} Name the right "
                f"one in the protocol: {how_to_map(protocol, role)}."
            )
    table.raise_problems()
