"""Each kind of file, read into a frame whose index is the row that a user would see."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, listing, suggestion

SEPARATORS = ",;\t| "
HEADER_WITHIN = 100  # lines
SPARE_COLUMNS = 5  # room for trailing separators
MOST_ROWS, MOST_CELLS = 20_000_000, 200_000_000
LARGEST_WORKBOOK = 2_000_000_000  # bytes, once unpacked


class Wanted(NamedTuple):
    """`required` are the columns by which a header is known."""

    required: Sequence[str]
    every: Sequence[str]
    sheet: str | None


def read_frame(path: Path, content: bytes, wanted: Wanted, problems: list[str]) -> pd.DataFrame:
    kind, reader = _READERS.get(path.suffix.lower(), ("", None))
    if reader is None:
        return _delimited(path, content, wanted, problems)
    try:
        return reader(path, content, wanted)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        reason = (str(error).splitlines() or [type(error).__name__])[0][:200]
        raise DataError(
            f"{path}: cannot be read as {kind} ({reason}). Save it again, or as CSV."
        ) from None


def _delimited(path: Path, content: bytes, wanted: Wanted, problems: list[str]) -> pd.DataFrame:
    lines = max(content.count(b"\n"), content.count(b"\r"))
    check_size(path, lines - HEADER_WITHIN, 1)
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    text = str(decoded or "")
    if not text.strip() or "\0" in text:
        raise DataError(f"{path}: is empty, or is not text. Save it as CSV in UTF-8.")
    stream = io.BytesIO(text.replace("\r\n", "\n").replace("\r", "\n").encode())
    del decoded, text
    skipped, separator, header = _find_header(stream, wanted.required)
    check_size(path, lines - skipped - 1, len(header))
    try:
        frame = pd.read_csv(
            stream,
            sep=separator,
            names=range(len(header) + SPARE_COLUMNS),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        problem = str(error).rpartition("error: ")[2].strip()
        raise DataError(
            f"{path}: {problem}, counting from the header. Check that row's quotes and separators."
        ) from None
    frame.index += skipped + 1
    if len(frame) + skipped + 1 < stream.getvalue().rstrip(b"\n").count(b"\n") + 1:
        problems += _swallowed(frame, separator, len(header))
    filled = np.array([frame[column].to_numpy() != "" for column in frame])
    if (overflowing := filled[len(header) :].any(axis=0)).any():
        problems.append(
            f"row {listing(frame.index[overflowing].tolist(), most=6)} has more cells than the "
            f"header. Put quotes around any value that holds {separator!r}."
        )
    frame, kept = frame.iloc[:, : len(header)].set_axis(header, axis=1), filled.any(axis=0)
    frame.attrs["separator"] = separator
    return frame if kept.all() else frame[kept]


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


def _found(cells: Sequence[Any], required: Sequence[str]) -> int:
    return len(set(map(key, required)) & set(map(key, cells)))


def _find_header(stream: io.BytesIO, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names the most required columns. Leaves the stream at that line."""
    candidates = []
    for number in range(HEADER_WITHIN):
        position, line = stream.tell(), stream.readline(100_000).decode(errors="ignore")
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            cells = [cell.strip() for cell in cells]
            # A title may mention the columns, so spaces count only where nothing else does.
            rank = (
                _found(cells, required),
                separator != " " and len(cells) > 1,
                -number,
                len(cells),
            )
            candidates.append((rank, position, number, separator, cells))
    _, position, number, separator, cells = max(candidates)
    stream.seek(position)
    return number, separator, cells


def _workbook(path: Path, content: bytes, wanted: Wanted) -> pd.DataFrame:
    """Formulas are read as the values that they were saved with."""
    import zipfile

    if zipfile.is_zipfile(io.BytesIO(content)):
        _check_workbook(path, zipfile.ZipFile(io.BytesIO(content)))
    book = pd.ExcelFile(io.BytesIO(content), engine="calamine")
    names = [name for name in book.sheet_names if key(name) == key(wanted.sheet or name)]
    if not names:
        raise DataError(
            f"{path}: has no sheet {wanted.sheet!r}. {suggestion(wanted.sheet, book.sheet_names)}"
        )
    sheets = pd.read_excel(book, list(names), header=None, dtype=object, na_filter=False)
    scores = {
        name: [_found(cells, wanted.required) for cells in sheet.head(HEADER_WITHIN).to_numpy()]
        or [-1]
        for name, sheet in sheets.items()
    }
    most = max(map(max, scores.values()))
    best = [name for name in names if max(scores[name]) == most]
    if most < 0:
        raise DataError(f"{path}: is empty. Add a header, and a row for each participant.")
    if len(best) > 1 and most > 0:
        problem = f'Name one in the protocol: [data] sheet = "{best[0]}".'
        raise DataError(
            f"{path}: the sheets {listing(map(repr, best))} could each be the data. {problem}"
        )
    sheet, header = sheets[best[0]], scores[best[0]].index(most)
    frame = sheet.iloc[header + 1 :].set_axis(
        [str(name).strip() for name in sheet.iloc[header]], axis=1
    )
    frame.index += 1
    return frame[(frame.to_numpy() != "").any(axis=1)]


def _parquet(path: Path, content: bytes, wanted: Wanted) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    file, names = ParquetFile(io.BytesIO(content)), set(map(key, wanted.every))
    used = [name for name in file.schema_arrow.names if key(name) in names]
    check_size(path, file.metadata.num_rows, len(used))
    frame = file.read(used).to_pandas(ignore_metadata=True, date_as_object=False)
    unread = {name: None for name in file.schema_arrow.names if name not in used}
    return _numbered(frame.assign(**unread))  # an error may suggest one of those


def _sas(path: Path, content: bytes, wanted: Wanted) -> pd.DataFrame:
    """pandas would read a transport file's zeros as 5e-79, and its dates as plain numbers."""
    import pyreadstat

    if path.suffix.lower() == ".sas7bdat":
        return _numbered(
            pyreadstat.read_sas7bdat(io.BytesIO(content), dates_as_pandas_datetime=True)[0]
        )
    # A transport file does not state its encoding.
    decoded = from_bytes(content, cp_isolation=["utf_8"], threshold=1).best()
    encoding = "UTF-8" if decoded else "WINDOWS-1252"
    return _numbered(
        pyreadstat.read_xport(
            io.BytesIO(content), dates_as_pandas_datetime=True, encoding=encoding
        )[0]
    )


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def check_size(source: Path | str, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise DataError(
            f"{source}: has more than can be read, which is {MOST_ROWS:,} rows and "
            f"{MOST_CELLS:,} cells. Keep only this trial's rows and columns, or give counts."
        )


def _check_workbook(path: Path, book: Any) -> None:
    """A sheet is read as a full rectangle, out to its farthest cell."""
    if sum(part.file_size for part in book.infolist()) > LARGEST_WORKBOOK:
        raise DataError(f"{path}: unpacks to more than can be read. Keep only this trial's rows.")
    for name in (name for name in book.namelist() if "worksheets/" in name):
        with book.open(name) as sheet:
            corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
        columns = corner and reduce(lambda total, letter: 26 * total + letter - 64, corner[1], 0)
        if corner and columns and columns * int(corner[2]) > MOST_CELLS:
            cell = (corner[1] + corner[2]).decode()
            raise DataError(
                f"{path}: a sheet reaches to {cell}. Delete the stray cells beyond the data."
            )


_READERS: dict[str, tuple[str, Callable[[Path, bytes, Wanted], pd.DataFrame] | None]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), ("a workbook", _workbook)),
    **dict.fromkeys((".parquet", ".pq"), ("Parquet", _parquet)),
    **dict.fromkeys((".xpt", ".xport", ".sas7bdat"), ("a SAS file", _sas)),
}
