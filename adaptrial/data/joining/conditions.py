"""Applying a `where` to files, and saying why it selects nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.errors import DataError
from adaptrial.base.prose import suggestion
from adaptrial.data.joining.file import File, names_of, shown
from adaptrial.protocol.data_options.where import Conditions, spelled_where

TOP = "[data] where"


class NoMatchError(DataError):
    """A ledger, which takes any of the endpoints, goes on to the others."""


class Records(NamedTuple):
    file: File
    rows: Mask


def holders_of(name: str, files: Sequence[File], field: str) -> list[File]:
    """Those that have a column which this `field` of the protocol names."""
    if found := [file for file in files if name in file]:
        return found
    hint = suggestion(name, dict.fromkeys(each for file in files for each in file.table.header))
    raise NoMatchError(
        f"{names_of(files)}: there is no column {name!r}, which {field} names. {hint}"
    )


def select(files: Sequence[File], conditions: Conditions, field: str) -> list[Records]:
    """The rows that meet them all, in the files that have some."""
    found = [Records(file, np.ones(len(file), bool)) for file in files]
    met: dict[str, tuple[str, ...]] = {}
    for name, values in conditions.items():
        holders = holders_of(name, [each.file for each in found], field)
        before = [each for each in found if each.file in holders]
        found = [Records(file, rows & file.meets(name, values)) for file, rows in before]
        if not (found := [each for each in found if each.rows.any()]):
            there = dict.fromkeys(v for file, rows in before for v in file.values(name, rows))
            among = f" among those with {spelled_where(met)}" if met else ""
            raise NoMatchError(
                f"{names_of(holders)}: no row{among} has {shown(values, 'or')} in column "
                f"{name!r}, as {field} asks. "
                + (f"Choose from {shown(list(there), 'or')}." if there else "Add the rows.")
            )
        met[name] = values
    return found
