"""A trial's data as they stood on an earlier date."""

import re
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.base.errors import DataError, InputError
from adaptrial.data.participants import Participants

AsOf = str | date | float | None


class Moment(NamedTuple):
    """In days since 1970 if it is a date. A plain date is its whole day, so it has two ends."""

    start: float
    before: float
    is_date: bool


def read_moment(when: str | date | float, field: str) -> Moment:
    text = str(when).strip()
    if re.fullmatch(r"-?\d{1,7}(\.\d*)?", text):
        return Moment(float(text), float(np.nextafter(float(text), np.inf)), False)
    try:
        if not re.match(r"\d{4}-\d\d-\d\d", text):
            raise ValueError
        day = pd.to_datetime(text, format="ISO8601", utc=True).timestamp() / 86400
    except ValueError:
        raise InputError(f"{field}: {text!r} is not a date. Write it as 2024-03-31.") from None
    is_whole_day = re.fullmatch(r"[\d-]{10}( 00:00:00)?", text)  # or a Timestamp of that day
    return Moment(day, day + (1 if is_whole_day else 1e-9), True)


def as_it_stood(people: Participants, as_of: AsOf, in_calendar: bool) -> Participants:
    if as_of is None:
        return people
    moment, unit = read_moment(as_of, "as_of"), people.days_in_unit or 1
    if people.enrolled is None or not (in_calendar or people.observed is not None):
        columns = "a column 'enrolled'" if in_calendar else "the columns 'enrolled' and 'observed'"
        raise DataError(f"as_of: needs {columns}, to tell what was known by then. Add that.")
    if moment.is_date != people.has_dates:
        kind = "dates, so give a date" if people.has_dates else "plain numbers, so give a number"
        raise InputError(f"as_of: the data's times are {kind}.")
    people.check_cut(moment.before, "as_of")
    kept = people.take(np.flatnonzero(people.enrolled < moment.before / unit))
    kept = replace(kept, cut_at=moment.start)
    if not len(kept):
        raise DataError(f"as_of: nobody had been enrolled by {as_of}. Give a later date.")
    if kept.observed is not None:
        known = kept.observed < moment.before
        exposure = None if kept.exposure is None else np.where(known, kept.exposure, np.nan)
        outcome, observed = (np.where(known, x, np.nan) for x in (kept.outcome, kept.observed))
        return replace(kept, outcome=outcome, exposure=exposure, observed=observed)
    assert kept.exposure is not None
    later = kept.ends >= moment.before / unit
    followed = np.maximum(moment.start / unit - kept.origin, 0)
    cut = np.maximum(moment.start / unit, kept.entry)
    return replace(
        kept,
        outcome=np.where(later, 0, kept.outcome),
        exposure=np.where(later, followed, kept.exposure),
        ended=None if kept.ended is None else np.where(later, cut, kept.ended),
    )
