"""SAS, SPSS and Stata files. pandas would read a SAS transport file's zeros as 5e-79."""

import io
import re
from dataclasses import replace
from typing import Any

from adaptrial.base.errors import DataError
from adaptrial.data.formats.common import Sheet, Wanted, check_size, decoded, numbered

# Each one's function in pyreadstat, and whether all such files state their encoding.
_KINDS = {
    ".xpt": ("read_xport", False),
    ".xport": ("read_xport", False),
    ".sas7bdat": ("read_sas7bdat", True),
    ".sav": ("read_sav", True),
    ".zsav": ("read_sav", True),
    ".dta": ("read_dta", False),
}
_BYTES = "ISO-8859-1"  # has a character for each byte, so the text can be decoded afterwards
# Formats of dates that the library does not know: SAS's in words, and Stata's own arrangements.
_MORE_DATES = re.compile(r"(?:WORDDAT|WEEKDAT|NLDATE|MONYY|YYMON|%-?t?d).*")
_RECORD = 80  # bytes, in a transport file


def read_statistical(suffix: str, content: bytes, wanted: Wanted) -> Sheet:
    import pyreadstat

    function, states_encoding = _KINDS[suffix]
    read, encoding = getattr(pyreadstat, function), None if states_encoding else _BYTES
    layout = read(io.BytesIO(content), metadataonly=True, encoding=encoding)[1]
    names = [_in_unicode(name, encoding) for name in layout.column_names]
    used = dict(zip(names, layout.column_names, strict=True))
    used = {name: used[name] for name in wanted.among(names)}
    is_transport = function == "read_xport"
    rows = _transport_rows(content, layout) if is_transport else layout.number_rows
    check_size(rows or 0, len(used))
    formats = map(str, layout.original_variable_types.values())
    frame, layout = read(
        io.BytesIO(content),
        usecols=list(used.values()),
        encoding=encoding,
        dates_as_pandas_datetime=True,
        extra_date_formats=list(filter(_MORE_DATES.fullmatch, formats)),
    )
    frame = frame[list(used.values())].set_axis(list(used), axis=1)
    labels = {name: layout.variable_value_labels.get(own, {}) for name, own in used.items()}
    sheet = Sheet(numbered(frame, names), value_labels=labels)
    return sheet if states_encoding else _with_text_decoded(sheet, wanted.encoding)


def _in_unicode(name: str, encoding: str | None) -> str:
    """Only Stata's Unicode files have names of columns outside ASCII."""
    return name.encode(encoding).decode(errors="replace") if encoding else name


def _with_text_decoded(sheet: Sheet, encoding: str | None) -> Sheet:
    """As a text file's would be."""
    columns = {name: column for name, column in sheet.frame.items() if column.dtype.kind in "OUT"}
    values = {value for column in columns.values() for value in column.unique()}
    values |= {label for labels in sheet.value_labels.values() for label in labels.values()}
    raw = sorted(value for value in values if isinstance(value, str) and not value.isascii())
    if not raw:
        return sheet
    text, is_assumed = decoded("\0".join(raw).encode(_BYTES), encoding)
    texts = dict(zip(raw, text.split("\0"), strict=True))
    frame = sheet.frame.assign(
        **{name: column.map(lambda v: texts.get(v, v)) for name, column in columns.items()}
    )
    labels = {
        name: {code: texts.get(label, label) for code, label in own.items()}
        for name, own in sheet.value_labels.items()
    }
    return replace(sheet, frame=frame, value_labels=labels, is_encoding_assumed=is_assumed)


def _transport_rows(content: bytes, layout: Any) -> int:
    """The library reads whatever rows there are, so this checks that the file is whole.

    Its rows follow the last header, and blanks fill its last record (SAS technical note TS-140).
    Version 8 may also count the rows in that header.
    """
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise DataError("has several data sets. Export the one with the participants by itself.")
    start = content.index(b"HEADER RECORD*******OBS") + _RECORD
    rows, spare = divmod(len(content) - start, sum(layout.variable_storage_width.values()))
    count = content[start - 32 : start - 17].strip()
    if (
        len(content) % _RECORD
        or spare >= _RECORD
        or content[len(content) - spare :].strip(b" \0")
        or (count.isdigit() and int(count) > rows)
    ):
        raise DataError("is cut short, so rows are missing. Copy or export it again.")
    return rows
