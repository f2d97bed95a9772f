"""Each kind of file, read into a frame whose index is the row that a user would see."""

from collections.abc import Callable
from importlib import import_module
from io import BytesIO
from pathlib import Path

from adaptrial.base.errors import DataError
from adaptrial.data.formats.common import LARGEST_FILE, Sheet, Wanted
from adaptrial.data.formats.delimited import read_delimited
from adaptrial.data.formats.parquet import read_parquet
from adaptrial.data.formats.statistical import read_statistical
from adaptrial.data.formats.workbook import read_workbook

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_READERS: dict[str, tuple[str, Callable[[str, bytes, Wanted], Sheet]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), ("a workbook", read_workbook)),
    **dict.fromkeys((".parquet", ".pq"), ("Parquet", read_parquet)),
    **dict.fromkeys((".xpt", ".xport", ".sas7bdat"), ("a SAS file", read_statistical)),
    **dict.fromkeys((".sav", ".zsav"), ("an SPSS file", read_statistical)),
    ".dta": ("a Stata file", read_statistical),
}


def read_sheet(path: Path, content: bytes, wanted: Wanted) -> Sheet:
    """The file's ending alone says what it is."""
    compression = _COMPRESSIONS.get(path.suffix.lower())
    suffix = (Path(path.stem) if compression else path).suffix.lower()
    kind, reader = _READERS.get(suffix, ("text", read_delimited))
    try:
        return reader(suffix, _unpacked(compression, content) if compression else content, wanted)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        reason = (str(error).splitlines() or [type(error).__name__])[0][:200]
        raise DataError(
            f"{path}: cannot be read as {kind} ({reason}). Save it again, or as CSV."
        ) from None


def _unpacked(compression: str, content: bytes) -> bytes:
    with import_module(compression).open(BytesIO(content)) as file:
        if file.seek(LARGEST_FILE + 1) > LARGEST_FILE:  # seeking keeps nothing in memory
            raise DataError("unpacks to more than can be read. Keep only this trial's rows.")
        file.seek(0)
        return file.read()
