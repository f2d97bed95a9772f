"""The date of an event, as it is typed. It is read without pandas, for the sake of `randomize`."""

import re
from datetime import date

from adaptrial.base.errors import InputError
from adaptrial.conduct.intake.dates import as_days, as_text
from adaptrial.conduct.storage import entries

When = str | date | None


def read_date(given: When) -> str | None:
    """As a ledger stores it."""
    if given is None:
        return None
    try:
        if not re.match(r"\d{4}-\d\d-\d\d", text := str(given).strip()):
            raise ValueError
        stored = as_text(day := as_days(text))
    except (ValueError, OverflowError):
        problem = f"{str(given)[:40]!r} is not a date. Write it as 2024-03-31."
        raise InputError(f"date: {problem}") from None
    if day > entries.tomorrow():
        raise InputError(f"date: {text} is still to come. Give the day on which it happened.")
    return stored
