"""The codes for a missing value: those that were stated, and those that the reader would query."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats
from adaptrial.base.codes import Codebook
from adaptrial.data.columns.numeric_codes import likely_codes
from adaptrial.data.drafting.entries import STATED, Entry, Open, spelled
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table

Suspects = Mapping[str, Sequence[str]]  # by the protocol's name for the column


def as_numbers(column: pd.Series) -> Floats:
    """What cannot be read is NaN, and is left for the reader to explain."""
    table = Table("", {"values": column}, np.arange(len(column)))
    return cells.numbers(table, "values", "")


def suspects_in(column: pd.Series, *, is_time: bool = False) -> list[str]:
    return [f"{code:.15g}" for code in likely_codes(as_numbers(column), is_time=is_time)]


def missing_entries(outcome: str, suspects: Suspects, stated: Sequence[str]) -> Iterator[Entry]:
    """What is `stated` serves the `outcome`, and any column in which it looks like a code."""
    codes = {name: list(own) for name, own in suspects.items() if own}
    known = Codebook(stated)
    is_settled = "" in stated or all(code in known for own in codes.values() for code in own)
    if not is_settled:
        codes[outcome] = [*stated, *(c for c in codes.get(outcome, ()) if c not in known)]
        table = spelled({name: own for name, own in codes.items() if own})
        question = (
            f"whether these numbers, which lie apart, stand for a missing value: {table}. If so, "
            'write that here. For a column in which they are true values, write "" in their place'
        )
        yield Entry("data", "missing", Open(question), "--missing")
    elif others := [name for name in codes if name != outcome]:
        yield Entry("data", "missing", dict.fromkeys([outcome, *others], stated), STATED)
    elif stated:
        yield Entry("data", "missing", list(stated), STATED)
