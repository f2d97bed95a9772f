"""The cells of dispositions and events: dates, yes or no, and free text."""

import math
import re
import time
import unicodedata

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.codes import NO_ENTRY, Codebook, category_labels, is_missing
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.dates import are_dates, times
from adaptrial.data.parsing.table import Table
from adaptrial.models.outcome.coding import YES_NO_OR_DIGIT

LONGEST_TEXT = 500
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def read_days(table: Table, role: str) -> Floats:
    """Since 1970, with NaN where there is none. A plain number is no date."""
    if role not in table.columns:
        return np.full(len(table.rows), np.nan)
    if not are_dates(table, role):
        codes, spelled = cells.texts(table, role)
        is_number = ~cells.are_missing(spelled, NO_ENTRY)[codes]
        table.complain(role, is_number, "is not a date. Write it as 2024-03-31.")
        return np.full(len(table.rows), np.nan)
    days, tomorrow = times(table, role), time.time() / 86400 + 1  # it is, in some time zones
    table.complain(role, days > tomorrow, "is still to come. Correct it, or empty it.")
    return days


def answers_in(table: Table, role: str, *words: str) -> tuple[Floats, Mask]:
    """1 for yes, 0 for no and otherwise NaN; and the cells that have something else.

    `words` are two more, for yes and for no.
    """
    known = {**YES_NO_OR_DIGIT, **dict(zip(words, (1, 0), strict=False))}
    book, (codes, spelled) = Codebook(known), cells.texts(table, role)
    found = np.array([known.get(book.find(text) or "", np.nan) for text in spelled], float)
    return found[codes], (np.isnan(found) & ~cells.are_missing(spelled, NO_ENTRY))[codes]


def read_answers(table: Table, role: str, *words: str) -> list[bool | None]:
    if role not in table.columns:
        return [None] * len(table.rows)
    found, is_other = answers_in(table, role, *words)
    table.complain(role, is_other, f"must be {' or '.join(words or ('yes', 'no'))}. Correct it.")
    return [None if each is None else each == 1 for each in optional(found)]


def read_dated_answers(table: Table, role: str) -> tuple[Mask, Floats]:
    """Whether it happened, and when. Each cell is a date, yes, no or empty."""
    answers, is_other = answers_in(table, role)
    days, rows = np.full(len(answers), np.nan), np.flatnonzero(is_other)
    if len(rows):
        own = table.with_columns({**table.columns, role: table.columns[role].where(is_other)})
        if are_dates(own, role):
            days = read_days(own, role)
        else:
            when = " for someone who is lost to follow-up" if role == "withdrawn" else ""
            problem = f"must be a date such as 2024-03-31 or yes{when}, or else no."
            table.complain(role, is_other, problem)
    return (answers == 1) | is_other, days


def read_texts(table: Table, role: str) -> list[str | None]:
    """Spellings that differ only by accident become one."""
    if role not in table.columns:
        return [None] * len(table.rows)
    codes, spelled = cells.texts(table, role)
    cells.check_free_text(table, role, codes, spelled)
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for text in spelled]
    is_unfit = np.array([len(t) > LONGEST_TEXT or bool(_CONTROL.search(t)) for t in texts], bool)
    table.complain(role, is_unfit[codes], f"must be up to {LONGEST_TEXT} printable characters.")
    labels = category_labels(text for text in texts if not is_missing(text))
    return pd.Series([labels.get(text) for text in texts], dtype=object).iloc[codes].tolist()


def optional(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def is_before_enrollment(days: Floats, enrolled: Floats) -> Mask:
    """A plain date may be the local day of an enrollment that fell on the next day in UTC."""
    return np.asarray(days < earliest_day(enrolled))


def earliest_day(enrolled: Floats) -> Floats:
    """The first plain date that fits a moment of enrollment, in any time zone."""
    return np.where(enrolled % 1 == 0, enrolled, np.floor(enrolled - 0.5))
