"""A file or DataFrame as named columns of cells, before any cell has a meaning."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.errors import DataError
from adaptrial.base.files import read_bytes
from adaptrial.base.prose import key, listing, suggestion
from adaptrial.data.formats import Wanted, check_size, read_frame
from adaptrial.protocol import Protocol

LARGEST_FILE = 2_000_000_000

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

    def complain(self, role: str, bad: Mask, problem: str) -> None:
        """Record a problem with some cells of a column, if there are any."""
        if bad.any():
            column, rows = self.columns[role], pd.unique(self.rows[bad])
            values = [repr(str(v)[:40]) for v in column[bad].iloc[:1000].unique()]
            self.problems.append(
                f"{'row' if len(rows) == 1 else 'rows'} {listing(rows.tolist(), most=6)}, column "
                f"{str(column.name)!r} ({listing(values, most=4)}): {problem}"
            )

    def raise_problems(self) -> None:
        if len(self.problems) == 1:
            raise DataError(f"{self.source}: {self.problems[0]}")
        if self.problems:
            lines = "".join(f"\n- {problem}" for problem in self.problems)
            raise DataError(f"{self.source}: {len(self.problems)} problems.{lines}")


def read_table(data: Data, protocol: Protocol, required: Sequence[str]) -> Table:
    """The columns that have a meaning. A file's rows are numbered as a spreadsheet shows them.

    The header is the row that names the most of `required`; `require` insists on them.
    """
    names, problems = protocol.column_names, list[str]()
    if isinstance(data, pd.DataFrame):
        check_size("the data", len(data), 1)
        table, frame = Table("the data", {}, np.arange(1, len(data) + 1)), data
    elif isinstance(data, str | PathLike):
        content = read_bytes(Path(data), LARGEST_FILE)
        wanted = Wanted(
            [names[role] for role in required], list(names.values()), protocol.data.sheet
        )
        frame = read_frame(Path(data), content, wanted, problems)
        table = Table(
            str(data), {}, frame.index.to_numpy(), hashlib.sha256(content).hexdigest(), problems
        )
        table.separator = frame.attrs.get("separator")
    else:
        raise DataError(f"the data must be a path or a DataFrame (got {type(data).__name__}).")
    header, table.header = [key(name) for name in frame.columns], list(map(str, frame.columns))
    for role, name in names.items():
        if header.count(key(name)) > 1:
            table.problems.append(f"there are two columns named {name!r}. Remove or rename one.")
        if key(name) in header:
            table.columns[role] = frame.iloc[:, header.index(key(name))]
    return table


def require(table: Table, protocol: Protocol, roles: Iterable[str]) -> None:
    """Raise all the problems so far, with any of these columns that is absent."""
    for role in dict.fromkeys(roles):
        if role not in table.columns:
            name = protocol.column_names[role]
            table.problems.append(
                f"there is no column {name!r}. {suggestion(name, table.header)} Name the right "
                f'one in the protocol: [data] columns = {{ {role} = "..." }}.'
            )
    table.raise_problems()
