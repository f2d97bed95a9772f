"""What the readers of all formats share: their input, their output, their limits and text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
from charset_normalizer import from_bytes

from adaptrial.base.errors import DataError
from adaptrial.base.prose import key

HEADER_WITHIN = 100  # lines
LARGEST_FILE = 2_000_000_000  # bytes, once unpacked too
MOST_ROWS, MOST_CELLS = 20_000_000, 200_000_000
STATE_ENCODING = (
    'Save the file as UTF-8, or state its encoding in the protocol: [data] encoding = "cp1252" '
    'for Western European Windows, "cp1250" for Central European, and so on.'
)


class Wanted(NamedTuple):
    """What a reader is told."""

    required: Sequence[Sequence[str]]  # a header is known by these, any name of a group will do
    every: Sequence[str] | None  # no other column need be read. None stands for all
    sheet: str | None
    encoding: str | None

    def found_in(self, cells: Iterable[object]) -> int:
        names = set(map(key, cells))
        return sum(not names.isdisjoint(map(key, group)) for group in self.required)

    def among(self, names: Iterable[str]) -> list[str]:
        if self.every is None:
            return list(names)
        every = set(map(key, self.every))
        return [name for name in names if key(name) in every]


@dataclass
class Sheet:
    """What a reader returns."""

    frame: pd.DataFrame
    problems: list[str] = field(default_factory=list)
    separator: str | None = None  # of a text file
    is_encoding_assumed: bool = False
    value_labels: Mapping[str, Mapping[object, str]] = field(default_factory=dict)  # by column


def decoded(content: bytes, encoding: str | None) -> tuple[str, bool]:
    """The text, and whether Windows-1252 was assumed for want of a stated encoding.

    Unicode shows itself, so `encoding` is that of other files. The first listed encoding that fits
    is taken: the library's own ranking would read the UTF-8 of "≥65" as Windows-1252.
    """
    listed = ["utf_8", "utf_16", encoding or "cp1252"]
    fitting = from_bytes(
        content, cp_isolation=listed, threshold=math.inf, preemptive_behaviour=False
    )
    if not fitting:
        raise DataError(f"is not text in UTF-8, UTF-16 or {listed[-1]}. {STATE_ENCODING}")
    first = min(fitting, key=lambda match: match.encoding not in listed[:2])
    return str(first), not encoding and first.encoding == "cp1252"


def numbered(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """With rows from 1. The `names` that were not read stay, as an error may suggest one."""
    unread = pd.DataFrame(False, frame.index, [name for name in names if name not in frame])
    return pd.concat([frame, unread], axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))


def check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise DataError(
            f"has more than can be read, which is {MOST_ROWS:,} rows and {MOST_CELLS:,} cells. "
            "Keep only this trial's rows and columns, or give counts."
        )
