"""One value of a column for each participant, from rows of any files that must agree."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.codes import identity
from adaptrial.base.prose import counted
from adaptrial.data.joining.file import File
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Origin

AGREE = "Give each participant one value."


class Cells(NamedTuple):
    """Some of one file's."""

    file: File
    places: Integers  # among its rows
    values: pd.Series
    labels: Mapping[object, str] = {}

    @classmethod
    def of(cls, file: File, name: str, rows: Mask | None = None) -> "Cells":
        places = np.arange(len(file)) if rows is None else np.flatnonzero(rows)
        return cls(file, places, file[name].iloc[places], file.labels(name))


class Column(NamedTuple):
    values: pd.Series  # NaN for a participant who has no row
    origin: Origin
    labels: Mapping[object, str]


def merge(
    parts: Sequence[Cells],
    files: Sequence[File],
    people: pd.Index,
    remedy: Callable[[], str] = lambda: AGREE,
) -> Column:
    """For each of these `people`, the first cell that is not empty."""
    stacked = pd.concat([_described(part, files, people) for part in parts], ignore_index=True)
    stacked = stacked[stacked["person"] >= 0]
    _check_agreement(stacked[stacked["rank"] == 0], parts, files, remedy)
    chosen = stacked.sort_values("rank", kind="stable").drop_duplicates("person")
    source = np.full(len(people), -1)
    source[chosen["person"]] = chosen.index
    origin = Origin(
        [file.table for file in files],
        np.full(len(people), chosen["file"].iloc[0] if len(chosen) else files.index(parts[0].file)),
        np.zeros(len(people), int),
    )
    origin.file[chosen["person"]], origin.row[chosen["person"]] = chosen["file"], chosen["row"]
    is_alike = len({str(part.values.dtype) for part in parts}) == 1
    pieces = [part.values if is_alike else part.values.astype(object) for part in parts]
    values = pd.concat(pieces, ignore_index=True).reindex(source).reset_index(drop=True)
    labels = {code: label for part in parts[::-1] for code, label in part.labels.items()}
    return Column(values.rename(parts[0].values.name), origin, labels)


def _described(part: Cells, files: Sequence[File], people: pd.Index) -> pd.DataFrame:
    """A value ranks before a word such as NA, which may be a category, and that before a blank."""
    codes, spelled = cells.distinct(part.values)
    rank = cells.are_missing(spelled).astype(int) + np.asarray(spelled == "")
    return pd.DataFrame(
        {
            "person": people.get_indexer(part.file.people[part.places]),
            "file": files.index(part.file),
            "place": part.places,
            "row": part.file.table.rows[part.places],
            "rank": rank[codes],
            "text": pd.Series(spelled.to_numpy()[codes], dtype=object),
        }
    )


def _check_agreement(
    filled: pd.DataFrame, parts: Sequence[Cells], files: Sequence[File], remedy: Callable[[], str]
) -> None:
    filled = filled.drop_duplicates(["person", "text"])
    filled = filled[filled.duplicated("person", keep=False)]
    filled = filled.assign(value=filled["text"].map(_comparable))
    filled = filled.drop_duplicates(["person", "value"])
    if (torn := filled[filled.duplicated("person", keep=False)]).empty:
        return
    first, second = torn[torn["person"] == torn["person"].iloc[0]].iloc[:2].to_dict("records")
    file, other = files[first["file"]], files[second["file"]]
    more = torn["person"].nunique() - 1
    problem = f"differs from row {second['row']}"
    if other is not file:
        problem += f" of {other.name}"
    problem += f" ({second['text'][:40]!r})"
    if more:
        problem += f", and the rows of {counted(more, 'more participant')} differ too"
    file.refuse(
        str(parts[0].values.name), np.arange(len(file)) == first["place"], f"{problem}. {remedy()}"
    )


def _comparable(text: str) -> str:
    """A number or a date is the same whether a file has it as text or in a form of its own."""
    with suppress(ValueError):
        return f"{float(text):z.12g}"
    return identity(text.removesuffix(" 00:00:00"))
