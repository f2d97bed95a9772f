"""What cells mean: text and numbers, however they were spelled.

Each distinct spelling is read once, so a long column of few values costs little.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.codes import MISSING, NO_ENTRY, Codebook
from adaptrial.base.prose import listing
from adaptrial.data.parsing.table import ERROR_CELL, Table

WHOLE_ROLES = ("n", "events")

# "1,234" could be either a thousand or a decimal. These spellings could not.
_DECIMAL = {
    mark: rf"[+-]?(?![1-9]\d{{0,2}}\{mark}\d{{3}}$)[\d\{other}]*\{mark}\d*(?:e[+-]?\d+)?"
    for mark, other in (".,", ",.")
}
_GROUPED = {mark: rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:[.,]\d*)?" for mark in ".,"}
# The minus sign, and the full-width characters of East Asian keyboards.
IN_ASCII = {ord("−"): "-"} | {0xFEE0 + point: chr(point) for point in range(0x21, 0x7F)}
LARGEST = 1e100  # of a number, or of 1 over a time or an exposure


def texts(table: Table, role: str) -> tuple[Integers, pd.Index]:
    """Each cell's place among the column's distinct values, and those values as text."""
    return distinct(table.columns[role])


def distinct(column: pd.Series) -> tuple[Integers, pd.Index]:
    codes, values = pd.factorize(column, use_na_sentinel=False)
    spelled = [v.strip() if isinstance(v, str) else _text(v) for v in values.tolist()]
    return codes, pd.Index(spelled, dtype=object)


def are_missing(spelled: pd.Index, also: Collection[str] = ()) -> Mask:
    return np.asarray(spelled.str.lower().isin([*MISSING, *also]))


def check_free_text(table: Table, role: str, codes: Integers, spelled: pd.Index) -> None:
    """Where any text is a value, nothing else would show a failed formula or garbled letters."""
    is_error = [
        text.startswith(("#", "Err:")) and bool(ERROR_CELL.fullmatch(text)) for text in spelled
    ]
    table.complain(role, np.array(is_error, bool)[codes], "is not a value.")
    if table.is_encoding_assumed:
        is_unsure = np.array([not text.isascii() for text in spelled], bool)
        table.complain(role, is_unsure[codes], "may be garbled.")


def places_among(
    table: Table, role: str, levels: Sequence[str], remedy: str, empty: Collection[str] = ()
) -> Floats:
    """Each cell's place in `levels`; NaN where it is empty, or is complained of."""
    codes, spelled = texts(table, role)
    values = np.array(list(map(Codebook(levels).place, spelled)), float)
    stray = np.isnan(values) & ~are_missing(spelled, empty)
    table.complain(role, stray[codes], f"must be {listing(levels, 'or', 20)}{remedy}")
    return values[codes]


def _text(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def numbers(table: Table, role: str, expects: str, words: Mapping[str, float] = {}) -> Floats:
    """A column as floats, with NaN where it is empty. `words` gives some words a value."""
    column = table.columns[role]
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    separator = table.separator_of(role)
    if separator not in (None, ",") or (separator and role in WHOLE_ROLES):
        _check_points(table, role)
    with suppress(ValueError, TypeError):  # the usual column needs none of what follows
        codes, cells = pd.factorize(column.to_numpy(dtype=object))
        values = np.r_[np.where(cells == "", np.nan, cells).astype(float), np.nan]
        if not any(isinstance(cell, str) and "_" in cell for cell in cells):  # Python reads 1_0
            return values[codes]
    codes, spelled = texts(table, role)
    spelled = spelled.str.translate(IN_ASCII).str.lower().str.removeprefix("'")
    missing, named = spelled.isin(MISSING), spelled.isin(list(words))
    plain = _with_decimal_point(table, role, codes, spelled)
    values = np.array(pd.to_numeric(plain, errors="coerce"), dtype=float)
    readable = ~np.isnan(values)
    values[readable] = plain[readable].to_numpy().astype(float)  # pandas may miss the last digit
    values[named] = [words[word] for word in spelled[named]]
    unreadable = np.isnan(values) & ~missing & ~named
    problem = f"must be {expects}, or empty if it is not known."
    if (unreadable & spelled.isin(NO_ENTRY)).any():
        problem += " If that is what this means, list it in the protocol's [data] missing."
    table.complain(role, unreadable[codes], problem)
    return values[codes]


def _check_points(table: Table, role: str) -> None:
    """Where commas may be the decimal mark, 1.234 needs another number to show which it is."""
    codes, spelled = texts(table, role)
    grouped = np.asarray(spelled.str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}"))
    if not grouped.any() or spelled.str.contains(",").any():
        return
    others = [texts(table, own)[1] for own in table.beside(role)]
    point, comma = (any(t.str.fullmatch(_DECIMAL[mark]).any() for t in others) for mark in ".,")
    if not point and (comma or table.separator_of(role) == ";" or role in WHOLE_ROLES):
        problem = "this point may mark thousands. Write 1234 for a thousand, or else 1.2340."
        table.complain(role, grouped[codes], problem)


def _with_decimal_point(table: Table, role: str, codes: Integers, spelled: pd.Index) -> pd.Index:
    spelled = spelled.str.replace(r"(?<=\d)[\s'’](?=\d{3}\b)", "", regex=True)
    has_comma = np.asarray(spelled.str.fullmatch(r"[+-]?[\d.]*,[\d.,]*(?:e[+-]?\d+)?"))
    if not has_comma.any():
        return spelled
    point, comma = (bool(np.any(spelled.str.fullmatch(_DECIMAL[mark]))) for mark in ".,")
    if point == comma:
        cause = "decimal commas are mixed with points" if point else "this comma may mark thousands"
        table.complain(role, has_comma[codes], f"{cause}. Write 1234.5 or 1.2345, with a point.")
    thousands = "." if comma and not point else ","
    grouped = spelled.str.fullmatch(_GROUPED[thousands])
    spelled = spelled.where(~np.asarray(grouped), spelled.str.replace(thousands, ""))
    return spelled.str.replace(",", ".") if comma else spelled
