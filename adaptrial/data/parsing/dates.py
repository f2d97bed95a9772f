"""Dates and times. Each is read by an explicit format, so none is completed by a guess."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.codes import NO_ENTRY
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table

DATE_ROLES = ("enrolled", "observed", "ended")

_ISO = r"\d{4}-\d\d-\d\d(?:T\d\d|[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?"
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?")
_CLOCK = re.compile(
    r"(?:(?<=\d)t|(?<=\d):|\s)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>z\b|utc|gmt)?\s*"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b(?:\s*\(.*\))?)?"
)
_COMPACT_CLOCK = re.compile(r"(?<=\d{8})t(\d\d)(\d\d)(\d\d)?")
_FILLER = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|at)\b"
)
_PART = re.compile(r"\d+|[^\W\d年月日년월일]+")
_SHORT_MONTH = re.compile(r"\b(sep)t\b")
# Each pattern of a date's parts, with the formats that may read it.
_FORMATS = {
    r"\d{4} \w+ \d\d?": ("%Y %m %d", "%Y %b %d", "%Y %B %d"),
    r"\d{8}": ("%Y%m%d",),
    r"\d\d? [a-z]+ \d{4}": ("%d %b %Y", "%d %B %Y"),
    r"\d\d? [a-z]+ \d\d": ("%d %b %y", "%d %B %y"),
    r"[a-z]+ \d\d? \d{4}": ("%b %d %Y", "%B %d %Y"),
    r"[a-z]+ \d\d? \d\d": ("%b %d %y", "%B %d %y"),
}
_MONTH_FORMATS = {
    r"\d{4} \w+": ("%Y %m", "%Y %b", "%Y %B"),
    r"\w+ \d{4}": ("%m %Y", "%b %Y", "%B %Y"),
}
_DAY_AND_MONTH = r"^(\d\d?) (\d\d?) (?:\d{4}|\d\d)$"
_WRITE = "Write dates as 2024-03-31."


def are_dates(table: Table, role: str) -> bool:
    """Or else plain numbers."""
    column, types = table.columns[role], pd.api.types
    if _are_compact_dates(table, role):
        return True
    if types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column):
        return not types.is_numeric_dtype(column)
    for spelled in _first_and_all(table, role):
        others = pd.Index([text for text in spelled.tolist() if not _is_number(text)], object)
        if not cells.are_missing(others, NO_ENTRY).all():
            return True
    return False


def _is_number(text: str) -> bool:
    """The usual form is told without the pattern, as every time in a long file may differ."""
    is_usual = text.replace(".", "", 1).isdecimal() and text[0] != "."
    return is_usual or bool(_NUMBER.fullmatch(text))


def _first_and_all(table: Table, role: str) -> Iterator[pd.Index]:
    """A column's texts. Its first cells often settle a question."""
    for column in (table.columns[role].iloc[:20], table.columns[role]):
        yield cells.texts(table.with_columns({role: column}), role)[1]


def _are_compact_dates(table: Table, role: str) -> bool:
    """As in 20240331."""
    for spelled in _first_and_all(table, role):
        is_date = spelled.str.fullmatch(r"(?:19|20)\d{6}")
        if not np.all(is_date | cells.are_missing(spelled, NO_ENTRY)):
            return False
    return bool(np.any(is_date))


def times(table: Table, role: str, *, takes_months: bool = False) -> Floats:
    """Dates as days since 1970 in UTC, with NaN where empty. Plain numbers stay as they are."""
    return np.subtract(*local_times(table, role, takes_months=takes_months))


def local_times(table: Table, role: str, *, takes_months: bool = False) -> tuple[Floats, Floats]:
    """As they are written, and how far each is ahead of UTC, both in days."""
    column, in_utc = table.columns[role], np.zeros(len(table.rows))
    if not are_dates(table, role):
        expects = "a date or a number of days"
        days = cells.numbers(table, role, expects, dict.fromkeys(NO_ENTRY, np.nan))
        table.complain(role, np.abs(days) > cells.LARGEST, f"must be {expects}.")
        return days, in_utc
    if pd.api.types.is_datetime64_any_dtype(column):
        moments = pd.DatetimeIndex(column)
        local = _seconds(moments.tz_localize(None))
        ahead = in_utc if moments.tz is None else local - _seconds(moments.tz_convert(None))
        return local / 86400, ahead / 86400
    codes, spelled = cells.texts(table, role)
    is_iso = np.asarray(spelled.str.fullmatch(_ISO))
    seconds, ahead = np.full((2, len(spelled)), np.nan)
    seconds[is_iso], ahead[is_iso] = _read_iso(spelled[is_iso])
    if not is_iso.all():
        parts, clock, ahead[~is_iso] = _split(spelled[~is_iso])
        places = np.where(is_iso, -1, np.cumsum(~is_iso) - 1)[codes]
        seconds[~is_iso] = _midnights(table, role, places, parts, takes_months) + clock
        if _is_half_converted(spelled[is_iso], parts):
            problem = "may have had its day and month swapped by a spreadsheet that converted only"
            table.complain(role, is_iso[codes], f"{problem} some dates. Export again. {_WRITE}")
    unreadable = np.isnan(seconds)
    unreadable[unreadable] = ~cells.are_missing(spelled[unreadable], NO_ENTRY)
    problem = "is not a date with its day, month and year. Write it as 2024-03-31"
    table.complain(role, unreadable[codes], f"{problem}, or as 2024-03-31T14:30+02:00.")
    if (np.abs(ahead) > 0).any():
        is_zoneless = np.isnan(ahead) & (seconds % 86400 > 0)
        problem = "has no time zone, while other times have one. Give it to all, or to none."
        table.complain(role, is_zoneless[codes], problem)
    return seconds[codes] / 86400, np.nan_to_num(ahead)[codes] / 86400


def _read_iso(spelled: pd.Index) -> tuple[Floats, Floats]:
    """The usual form, read quickly: seconds as written, and the zone's offset or NaN."""
    zones = [
        "Z" if t[-1] == "Z" else t[-6:] if t[-6] in "+-" and t[-3] == ":" else "" for t in spelled
    ]
    local = [text.removesuffix(zone) for text, zone in zip(spelled, zones, strict=True)]
    offsets = {"": np.nan, "Z": 0.0}
    for zone in set(zones) - set(offsets):
        offsets[zone] = int(f"{zone[0]}60") * (60 * int(zone[1:3]) + int(zone[4:]))
    moments = pd.to_datetime(local, format="ISO8601", errors="coerce")
    return _seconds(moments), np.array([offsets[zone] for zone in zones])


def _is_half_converted(iso: pd.Index, parts: pd.Index) -> bool:
    """Set to the other order, a spreadsheet converts days up to the 12th and leaves the rest."""
    larger = _day_and_month(parts).max(axis=0)
    left = larger[larger > 0]
    if min(len(left), len(iso)) < 2 or (left <= 12).any():
        return False
    return all(int(text[8:10]) <= 12 for text in iso)


def _split(spelled: pd.Index) -> tuple[pd.Index, Floats, Floats]:
    """Each date's parts with spaces between, its time of day, and its zone's offset or NaN."""
    spelled = spelled.str.normalize("NFKC").str.lower().str.replace("−", "-")
    spelled = spelled.str.replace(_COMPACT_CLOCK, _with_colons, regex=True)
    clock = spelled.str.extract(_CLOCK)
    hour, minute, second, hours, minutes = (
        clock[name].astype(object).fillna("0").str.replace(",", ".").to_numpy(float)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    has_half = clock["half"].notna().to_numpy()
    is_possible = (hour <= np.where(has_half, 12, 24)) & (minute < 60) & (second < 61)
    is_possible &= (hours <= 14) & (minutes < 60)
    hour = np.where(has_half, hour % 12 + 12 * (clock["half"] == "p").to_numpy(), hour)
    ahead = np.where(clock["sign"] == "-", -1, 1) * (3600 * hours + 60 * minutes)
    dates = spelled.str.replace(_CLOCK, " ", n=1, regex=True).str.replace(_FILLER, " ", regex=True)
    parts = dates.str.findall(_PART).str.join(" ").str.replace(_SHORT_MONTH, r"\1", regex=True)
    return (
        parts,
        np.where(is_possible, 3600 * hour + 60 * minute + second, np.nan),
        np.where(clock["zone"].notna() | clock["sign"].notna(), ahead, np.nan),
    )


def _with_colons(clock: re.Match[str]) -> str:
    return " " + ":".join(filter(None, clock.groups()))


def _midnights(
    table: Table, role: str, places: Integers, parts: pd.Index, takes_months: bool
) -> Floats:
    """In seconds since 1970. `places` is each row's among the `parts`, or -1."""

    def complain(bad: Mask, problem: str) -> None:
        table.complain(role, np.r_[bad, False][places], f"{problem} {_WRITE}")

    formats = _FORMATS | _MONTH_FORMATS if takes_months else dict(_FORMATS)
    first, second = _day_and_month(parts)
    if first.any():
        day_first, month_first = _orders_shown(table, role)
        if day_first == month_first:
            complain(first != second, "the day and the month cannot be told apart.")
        orders = ["%d %m"] if day_first or not month_first else []
        for order in [*orders, "%m %d"] if month_first else orders:
            for digits, year in ((4, "%Y"), (2, "%y")):
                pattern = rf"\d\d? \d\d? \d{{{digits}}}"
                formats[pattern] = (*formats.get(pattern, ()), f"{order} {year}")
    seconds = np.full(len(parts), np.nan)
    for pattern, layouts in formats.items():
        fits = np.asarray(parts.str.fullmatch(pattern))
        for layout in layouts:
            if (unread := fits & np.isnan(seconds)).any():
                seconds[unread] = _read(parts[unread], layout)
    # 24-01-15 may have its year first. That is suspected if it brings the dates closer.
    is_short = np.asarray(parts.str.fullmatch(r"\d\d \d\d? \d\d"))
    if is_short.sum() > 1 and np.ptp(_read(parts[is_short], "%y %m %d")) < np.ptp(
        seconds[is_short]
    ):
        complain(is_short, "the year may come first or last.")
    return seconds


def _orders_shown(table: Table, role: str) -> tuple[bool, bool]:
    """Whether some date in the file must have its day first, and whether some its month."""
    dated = [own for own in table.beside(role) if own in (role, *DATE_ROLES)]
    first, second = np.hstack(
        [_day_and_month(_split(cells.texts(table, own)[1])[0]) for own in dated]
    )
    return bool((first > 12).any()), bool((second > 12).any())


def _day_and_month(parts: pd.Index) -> Floats:
    """In either order, or 0 for a date in another form."""
    return parts.str.extract(_DAY_AND_MONTH).astype(float).fillna(0).to_numpy().T


def _read(parts: pd.Index, layout: str) -> Floats:
    return _seconds(pd.to_datetime(parts, format=layout, errors="coerce"))


def _seconds(moments: pd.DatetimeIndex) -> Floats:
    return (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
