"""A file or DataFrame as named columns of cells, before any cell has a meaning."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.errors import DataError
from adaptrial.base.files import read_bytes
from adaptrial.base.prose import key, listing, suggestion
from adaptrial.data.formats import read_sheet
from adaptrial.data.formats.common import LARGEST_FILE, STATE_ENCODING, Sheet, Wanted, check_size
from adaptrial.data.formats.workbook import UNCALCULATED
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

Data: TypeAlias = pd.DataFrame | str | PathLike[str]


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

    def with_columns(self, columns: dict[str, pd.Series]) -> "Table":
        """Its problems stay this table's."""
        return replace(self, columns=columns)

    def take(self, rows: Integers) -> "Table":
        columns, telltales = (
            {name: column.iloc[rows] for name, column in each.items()}
            for each in (self.columns, self.telltales)
        )
        return replace(self, columns=columns, telltales=telltales, rows=self.rows[rows])

    def complain(self, role: str, bad: Mask, problem: str) -> None:
        """Record a problem with some cells of a column, if there are any."""
        if bad.any():
            column, rows = self.columns[role], pd.unique(self.rows[bad])
            texts = [_shown(value) for value in column[bad].iloc[:1000].unique()]
            values = listing(map(repr, texts), most=4)
            self.problems.append(
                f"{'row' if len(rows) == 1 else 'rows'} {listing(rows.tolist(), most=6)}, column "
                f"{str(column.name)!r} ({values}): {problem}{self._cause(texts)}"
            )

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


def _shown(value: object) -> str:
    return str(value).removesuffix(".0" if isinstance(value, float) else "")[:40]


def read_table(data: Data, protocol: Protocol, required: Sequence[str]) -> Table:
    """The columns that have a meaning. A file's rows are numbered as a spreadsheet shows them.

    The header is the row that names the most of `required`; `require` insists on them.
    """
    names, data_map = protocol.column_names, protocol.data
    if isinstance(data, pd.DataFrame):
        try:
            check_size(len(data), 1)
        except DataError as error:
            raise DataError(f"the data: {error}") from None
        table, sheet = Table("the data", {}, np.arange(1, len(data) + 1)), Sheet(data)
    elif isinstance(data, str | PathLike):
        content = read_bytes(Path(data), LARGEST_FILE)
        groups = [
            [names[r] for r in (role, *_STAND_INS.get(role, ())) if r in names] for role in required
        ]
        wanted = Wanted(groups, [*names.values(), *_TELLTALES], data_map.sheet, data_map.encoding)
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
    frame = sheet.frame
    header, table.header = [key(name) for name in frame.columns], list(map(str, frame.columns))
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
    return table.take(np.flatnonzero(~is_heading)) if is_heading.any() else table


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
