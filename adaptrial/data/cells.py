"""What cells mean: text, numbers and times, however they were spelled.

Each distinct spelling is read once, so a long column of few values costs little.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.prose import MISSING, listing
from adaptrial.data.table import Table

DATE_ROLES, WHOLE_ROLES = ("enrolled", "observed"), ("n", "events")

# "1,234" could be either a thousand or a decimal. These spellings could not.
_DECIMAL = {
    mark: rf"[+-]?(?![1-9]\d{{0,2}}\{mark}\d{{3}}$)[\d\{other}]*\{mark}\d*(?:e[+-]?\d+)?"
    for mark, other in (".,", ",.")
}
_GROUPED = {mark: rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:[.,]\d*)?" for mark in ".,"}
_SAS_DATE = re.compile(r"^(\d\d?)([A-Za-z]{3})(\d{4}|\d\d)(?::|$)")
_DAY_AND_MONTH = re.compile(r"^(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})\b")
LARGEST = 1e100  # of a number, or of 1 over a time or an exposure


def texts(table: Table, role: str) -> tuple[Integers, pd.Index]:
    """Each cell's place among the column's distinct values, and those values as text."""
    codes, values = pd.factorize(table.columns[role], use_na_sentinel=False)
    spelled = [v.strip() if isinstance(v, str) else _text(v) for v in values.tolist()]
    return codes, pd.Index(spelled, dtype=object)


def are_missing(spelled: pd.Index) -> Mask:
    return np.asarray(spelled.str.lower().isin(MISSING))


def places_among(table: Table, role: str, levels: Sequence[str], remedy: str) -> Floats:
    """Each cell's place in `levels`; NaN where it is empty, or is complained of."""
    codes, spelled = texts(table, role)
    values = np.array(list(map(Codebook(levels).place, spelled)), float)
    stray = np.isnan(values) & ~are_missing(spelled)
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
    if table.separator == ";" or (table.separator and role in WHOLE_ROLES):
        _check_points(table, role)
    with suppress(ValueError, TypeError):  # the usual column needs none of what follows
        codes, cells = pd.factorize(column.to_numpy(dtype=object))
        return np.r_[np.where(cells == "", np.nan, cells).astype(float), np.nan][codes]
    codes, spelled = texts(table, role)
    spelled = spelled.str.lower().str.replace("−", "-")
    missing, named = spelled.isin(MISSING), spelled.isin(list(words))
    plain = _with_decimal_point(table, role, codes, spelled)
    values = np.array(pd.to_numeric(plain, errors="coerce"), dtype=float)
    readable = ~np.isnan(values)
    values[readable] = plain[readable].to_numpy().astype(float)  # pandas may miss the last digit
    values[named] = [words[word] for word in spelled[named]]
    unreadable = np.isnan(values) & ~missing
    table.complain(role, unreadable[codes], f"must be {expects}, or empty if it is not known.")
    return values[codes]


def _check_points(table: Table, role: str) -> None:
    """Where commas may be the decimal mark, 1.234 needs another number to show which it is."""
    codes, spelled = texts(table, role)
    grouped = np.asarray(spelled.str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}"))
    if not grouped.any() or spelled.str.contains(",").any():
        return
    if not any(texts(table, r)[1].str.fullmatch(_DECIMAL["."]).any() for r in table.columns):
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


def are_dates(table: Table, role: str) -> bool:
    """Or else plain numbers."""
    column, types = table.columns[role], pd.api.types
    if _are_compact_dates(table, role):
        return True
    if types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column):
        return not types.is_numeric_dtype(column)
    spelled = texts(table, role)[1].str.lower()
    return not np.all(
        spelled.isin(MISSING) | spelled.str.fullmatch(r"[+-]?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?")
    )


def _are_compact_dates(table: Table, role: str) -> bool:
    """As in 20240331. The first cells rule that out for most columns."""
    pattern = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"
    for cells in (table.columns[role].iloc[:20], table.columns[role]):
        spelled = texts(replace(table, columns={role: cells}), role)[1]
        is_date = spelled.str.fullmatch(pattern)
        if not np.all(is_date | are_missing(spelled)):
            return False
    return bool(np.any(is_date))


def times(table: Table, role: str) -> Floats:
    """Dates as days since 1970, with NaN where empty. Plain numbers are taken as days already."""
    column = table.columns[role]
    if not are_dates(table, role):
        days = numbers(table, role, "a date or a number of days")
        table.complain(role, np.abs(days) > LARGEST, "must be a date or a number of days.")
        return days
    if pd.api.types.is_datetime64_any_dtype(column):
        return _days(pd.DatetimeIndex(pd.to_datetime(column, utc=True)))
    codes, spelled = texts(table, role)
    missing = are_missing(spelled)
    spelled = spelled.str.replace(_SAS_DATE, r"\1 \2 \3 ", regex=True)
    days = _days(pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=True))
    # Without a year, the parser would supply one.
    dated = np.asarray(spelled.str.contains(r"\d{4}|\d+\W+\w+\W+\d\d"))
    for day_first, rest in _by_date_order(table, role, codes, spelled, np.isnan(days) & dated):
        options = {"format": "mixed", "dayfirst": day_first, "errors": "coerce", "utc": True}
        days[rest] = _days(pd.to_datetime(spelled[rest], **options))
    _check_short_years(table, role, codes, spelled, days)
    unreadable = np.isnan(days) & ~missing
    table.complain(role, unreadable[codes], "is not a date. Write it as 2024-03-31.")
    return days[codes]


def _check_short_years(
    table: Table, role: str, codes: Integers, spelled: pd.Index, days: Floats
) -> None:
    """24-01-15 may have its year first. That is suspected if it brings the dates closer."""
    short = np.asarray(spelled.str.match(r"\d\d[./-]\d\d[./-]\d\d\b"))
    if short.sum() > 1:
        digits = spelled[short].str[:8].str.replace(r"\D", "", regex=True)
        other = _days(pd.to_datetime(digits, format="%y%m%d", errors="coerce", utc=True))
        if np.ptp(other) < np.ptp(days[short]):
            problem = "the year may come first or last. Write dates as 2024-03-31."
            table.complain(role, short[codes], problem)


def _by_date_order(
    table: Table, role: str, codes: Integers, spelled: pd.Index, unread: Mask
) -> list[tuple[bool, Mask]]:
    """Splits dates by whether the day comes first, which some date in the file has to show."""
    first, second = _day_and_month(spelled)
    numeric = unread & (first > 0)
    if not numeric.any():
        return [(False, unread)]
    others = [_day_and_month(texts(table, r)[1]) for r in table.columns if r in (role, *DATE_ROLES)]
    day_first, month_first = (any((parts[i] > 12).any() for parts in others) for i in (0, 1))
    if day_first == month_first:
        problem = "the day and the month cannot be told apart. Write dates as 2024-03-31."
        table.complain(role, (numeric & (first != second))[codes], problem)
    return [(day_first, numeric), (False, unread & ~numeric)]


def _day_and_month(spelled: pd.Index) -> Floats:
    return spelled.str.extract(_DAY_AND_MONTH).astype(float).fillna(0).to_numpy().T


def _days(dates: pd.DatetimeIndex) -> Floats:
    return (dates.tz_convert(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
