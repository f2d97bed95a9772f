"""Reading the dates that come with participants or outcomes."""

import math
from typing import Any

import numpy as np

from adaptrial.conduct import dates, entries
from adaptrial.conduct.entries import Fields
from adaptrial.conduct.past import Past
from adaptrial.conduct.roll import date_roles
from adaptrial.data.dates import are_dates, times
from adaptrial.data.table import Table
from adaptrial.data.timing import check_serial_numbers

_ENTRY_OF = {"enrolled": "entry", "observed": "known_at"}
_SAME = 0.002 / 86400  # days; a stated time is kept to the millisecond


def read_dates(table: Table, past: Past, people: list[Fields | None]) -> dict[str, list[Any]]:
    """By role. A date that only repeats its entry's time, as an export's does, is left out."""
    found: dict[str, list[Any]] = {}
    roles = date_roles(past.protocol)
    tomorrow = entries.now().timestamp() / 86400 + 1  # it is, in some time zones
    for role in (role for role in roles if role in table.columns):
        days = times(table, role)
        found[role] = [None if math.isnan(day) else day for day in days.tolist()]
        if are_dates(table, role):
            table.complain(role, days > tomorrow, "is still to come. Correct it, or empty it.")
            found[role] = [
                None if day is None or _is_default(past, person, role, day) else dates.as_text(day)
                for person, day in zip(people, found[role], strict=True)
            ]
        elif role == "enrolled" and not np.isnan(days).any() and len(days):
            check_serial_numbers(table, past.protocol, days)
    if found and len(roles) > 1:
        _check_order(table, past, people, found, roles)
    return found


def _is_default(past: Past, person: Fields | None, role: str, day: float) -> bool:
    if not person or person["values"].get(role) is not None or day.is_integer():
        return False
    number = role in _ENTRY_OF and person[_ENTRY_OF[role]]
    return bool(number) and abs(dates.as_days(past.entry(number)["time"]) - day) < _SAME


def _check_order(
    table: Table,
    past: Past,
    people: list[Fields | None],
    found: dict[str, list[Any]],
    roles: list[str],
) -> None:
    too_early = np.zeros(len(people), bool)
    for row, person in enumerate(people):
        held = person["values"] if person else {}
        enrolled, observed = (
            found[role][row] if role in found else held.get(role) for role in roles
        )
        if isinstance(observed, str) and not isinstance(enrolled, float):
            if enrolled is None:
                enrolled = (
                    past.entry(person["entry"])["time"] if person else entries.now().isoformat()
                )
            too_early[row] = dates.as_days(observed) < math.floor(dates.as_days(enrolled))
        elif isinstance(observed, float) and isinstance(enrolled, float):
            too_early[row] = observed < math.floor(enrolled)
    if too_early.any():
        problem = (
            "puts the outcome before enrollment. Correct the date. If the participant enrolled "
            "before the ledger randomized them, give that date too, as enrolled."
        )
        table.complain(list(found)[-1], too_early, problem)
