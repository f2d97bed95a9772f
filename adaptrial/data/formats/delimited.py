"""Text files with a separator between the cells."""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.errors import DataError
from adaptrial.base.prose import listing
from adaptrial.data.formats.common import HEADER_WITHIN, Sheet, Wanted, check_size, decoded

SEPARATORS = ",;\t| "
# How Medidata Rave, DOS and database clients end an export.
_END_MARK = re.compile(r"(?:\nEOF|\x1a|\n\(\d+ rows?(?: affected)?\))[\s,;|]*\Z")


def read_delimited(suffix: str, content: bytes, wanted: Wanted) -> Sheet:
    lines = max(content.count(b"\n"), content.count(b"\r"))
    check_size(lines - HEADER_WITHIN, 1)
    text, is_encoding_assumed = decoded(content, wanted.encoding)
    if not text.strip() or "\0" in text:
        raise DataError("is empty, or is not text. Save it as CSV in UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    stream = io.BytesIO((text[:-200] + _END_MARK.sub("", text[-200:])).encode())
    del text
    skipped, separator, header = _find_header(stream, wanted)
    check_size(lines - skipped - 1, len(header))
    frame, widths = _rows(stream, separator)
    frame.index += skipped + 1
    filled = np.array([frame[column].to_numpy() != "" for column in frame])
    problems = list(_misfits(frame.index, filled, widths, header, separator))
    if len(frame) + skipped + 1 < stream.getvalue().rstrip(b"\n").count(b"\n") + 1:
        problems += _swallowed(frame, separator, len(header))
    frame, kept = frame.iloc[:, : len(header)].set_axis(header, axis=1), filled.any(axis=0)
    return Sheet(frame if kept.all() else frame[kept], problems, separator, is_encoding_assumed)


def _find_header(stream: io.BytesIO, wanted: Wanted) -> tuple[int, str, list[str]]:
    """The first line that names the most required columns. Leaves the stream at that line."""
    candidates = []
    for number in range(HEADER_WITHIN):
        position, line = stream.tell(), stream.readline(100_000).decode(errors="ignore")
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            cells = [cell.strip() for cell in cells]
            # A title may mention the columns, so spaces count only where nothing else does.
            is_split = separator != " " and len(cells) > 1
            rank = (wanted.found_in(cells), is_split, -number, len(cells))
            candidates.append((rank, position, number, separator, cells))
    _, position, number, separator, cells = max(candidates)
    stream.seek(position)
    return number, separator, cells


def _rows(stream: io.BytesIO, separator: str) -> tuple[pd.DataFrame, Integers]:
    """Those below the header, and how many cells each has, which pandas does not tell."""
    start = stream.tell()
    try:
        records = csv.reader(map(bytes.decode, stream), delimiter=separator, skipinitialspace=True)
        widths = np.fromiter(map(len, records), int)
        check_size(len(widths) - 1, widths.max())
        stream.seek(start)
        frame = pd.read_csv(
            stream,
            sep=separator,
            names=range(widths.max()),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        problem = str(error).rpartition("error: ")[2].strip()
        raise DataError(
            f"{problem}, counting from the header. Check that row's quotes and separators."
        ) from None
    return frame.iloc[1:], widths[1:]


def _misfits(
    rows: pd.Index, filled: Mask, widths: Integers, header: list[str], separator: str
) -> Iterator[str]:
    """In a row with too many cells or too few, any of them may be under the wrong name."""
    named = max((place for place, name in enumerate(header, start=1) if name), default=0)
    if (is_long := filled[len(header) :].any(axis=0)).any():
        yield (
            f"{_rows_have(rows[is_long])} more cells than the header. Put quotes around any value "
            f"that holds {separator!r}, and name every column, including one of row names."
        )
    if (is_short := (widths < named) & filled.any(axis=0)).any():
        yield (
            f"{_rows_have(rows[is_short])} fewer cells than the header's {named}, so it is not "
            f"known which is left out. Keep the {separator!r} of each empty cell, remove any line "
            "that is not a participant, and check that the file is whole."
        )


def _rows_have(rows: pd.Index) -> str:
    numbers = listing(rows.tolist(), most=6)
    return f"row {numbers} has" if len(rows) == 1 else f"rows {numbers} have"


def _swallowed(frame: pd.DataFrame, separator: str, columns: int) -> list[str]:
    """A note may have several lines, but seldom one with a whole row's separators."""
    rows = [
        row
        for _, column in frame.items()
        for row, cell in column[column.str.contains("\n", regex=False)].items()
        if any(line.count(separator) == columns - 1 > 0 for line in cell.split("\n")[1:])
    ]
    problem = "opens a quote that takes in later rows. Remove the quote, or the line breaks in it."
    return [f"row {min(rows)} {problem}"] if rows else []
