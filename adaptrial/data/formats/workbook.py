"""Excel and OpenDocument workbooks. Formulas are read as the values that they were saved with."""

import io
import re
from collections.abc import Iterator
from functools import reduce
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd

from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, listing, suggestion
from adaptrial.data.formats.common import HEADER_WITHIN, LARGEST_FILE, MOST_CELLS, Sheet, Wanted

UNCALCULATED = "#UNCALCULATED!"  # stands for a formula with no saved value


def read_workbook(suffix: str, content: bytes, wanted: Wanted) -> Sheet:
    from python_calamine import CalamineWorkbook, CellError

    archive = ZipFile(io.BytesIO(content)) if is_zipfile(io.BytesIO(content)) else None
    if archive:
        _check_extent(archive)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    merges = suffix != ".ods"  # the library reads none there
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=merges)
        for name in _candidates(book, wanted.sheet)
    }
    name, header = _find_header(sheets, wanted)
    rows = sheets[name].to_python(skip_empty_area=False, preserve_errors=True)
    cells = np.array(
        [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows],
        dtype=object,
    )
    if archive and "xl/workbook.xml" in archive.namelist():
        cells = _with_uncalculated(cells, list(_uncalculated(archive, name)))
    for (top, left), (bottom, _) in sheets[name].merged_cell_ranges if merges else ():
        if header < top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    frame = pd.DataFrame(cells, range(1, len(cells) + 1), dtype=object).iloc[header + 1 :]
    frame = frame.set_axis([str(cell).strip() for cell in cells[header]], axis=1)
    return Sheet(frame[(frame.to_numpy() != "").any(axis=1)])


def _candidates(book: Any, named: str | None) -> list[str]:
    """A hidden sheet is read only by name."""
    from python_calamine import SheetVisibleEnum

    if named is None:
        visible = SheetVisibleEnum.Visible
        return [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    if names := [name for name in book.sheet_names if key(name) == key(named)]:
        return names
    raise DataError(f"has no sheet {named!r}. {suggestion(named, book.sheet_names)}")


def _find_header(sheets: dict[str, Any], wanted: Wanted) -> tuple[str, int]:
    """The sheet and the row that name the most required columns."""
    scores = {
        name: list(map(wanted.found_in, sheet.to_python(False, HEADER_WITHIN)[:HEADER_WITHIN]))
        for name, sheet in sheets.items()
        if sheet.height
    }
    if not scores:
        raise DataError(
            "is empty. Add a header and a row for each participant or, if the sheet is hidden, "
            'name it in the protocol: [data] sheet = "...".'
        )
    most = max(map(max, scores.values()))
    best = [name for name in scores if max(scores[name]) == most]
    if len(best) > 1 and most > 0:
        raise DataError(
            f"the sheets {listing(map(repr, best))} could each be the data. Name one in the "
            f'protocol: [data] sheet = "{best[0]}".'
        )
    return best[0], scores[best[0]].index(most)


def _uncalculated(archive: ZipFile, name: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that no spreadsheet program has calculated.

    The library gives those as empty cells. Programs that write workbooks leave the value out, or
    else put 0 there and ask for a calculation on loading.
    """
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    (sheet,) = (each for each in book.iterfind(".//{*}sheet") if each.get("name") == name)
    (link,) = (value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    (target,) = (each.attrib["Target"] for each in links if each.get("Id") == link)
    content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"[<:]f[ >/]", content):
        return
    is_due = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iter())
    for _, cell in ElementTree.iterparse(io.BytesIO(content)):
        if cell.tag.endswith("}c") and cell.find("{*}f") is not None:
            value = cell.findtext("{*}v")
            is_text = value == "" and cell.get("t") == "str"
            if not (value or is_text) or (is_due and value == "0"):
                yield _place(cell.attrib["r"])
        if cell.tag.endswith("}row"):
            cell.clear()


def _with_uncalculated(cells: Any, places: list[tuple[int, int]]) -> Any:
    if not places:
        return cells
    shape = np.maximum(cells.shape, np.max(places, axis=0) + 1)
    marked = np.full(shape, "", dtype=object)
    marked[: cells.shape[0], : cells.shape[1]] = cells
    marked[tuple(np.transpose(places))] = UNCALCULATED
    return marked


def _place(reference: str) -> tuple[int, int]:
    """The row and column of a cell such as B7, from 0."""
    letters = reference.rstrip("0123456789")
    column = reduce(lambda total, letter: 26 * total + ord(letter) - 64, letters, 0)
    return int(reference[len(letters) :]) - 1, column - 1


def _check_extent(archive: ZipFile) -> None:
    """A sheet is read as a full rectangle, out to its farthest cell."""
    if sum(part.file_size for part in archive.infolist()) > LARGEST_FILE:
        raise DataError("unpacks to more than can be read. Keep only this trial's rows.")
    for name in (name for name in archive.namelist() if "worksheets/" in name):
        with archive.open(name) as sheet:
            corner = re.search(rb'dimension ref="\w+:([A-Z]+\d+)"', sheet.read(4096))
        if corner:
            row, column = _place(cell := corner[1].decode())
            if (row + 1) * (column + 1) > MOST_CELLS:
                raise DataError(
                    f"a sheet reaches to {cell}. Delete the stray cells beyond the data."
                )
