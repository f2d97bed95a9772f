"""Reading the dates that come with participants or outcomes."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from adaptrial.conduct.audit.participants import date_roles
from adaptrial.conduct.audit.times import Times, dated
from adaptrial.conduct.intake import dates
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.records import Participant, Value
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.data.columns.timing import OutcomeReader
from adaptrial.data.parsing.dates import are_dates, times
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol

_SAME = 0.002 / 86400  # days; a stated time is kept to the millisecond


class EntryDays:
    """An entry's own time, and then its true one, for which the whole ledger has to be read."""

    def __init__(self, ledger: StoredView) -> None:
        self.ledger = ledger

    @cached_property
    def _times(self) -> Times:
        return Times.of(dated(*self.ledger.history()))

    def text(self, number: int) -> str:
        """The true time, as an export has it."""
        return self._times.text(number)

    def of(self, number: int) -> Iterator[float]:
        yield dates.as_days(self.ledger.entry(number).time)
        yield self._times.days(number)


def read_dates(
    table: Table, ledger: StoredView, view: Protocol, participants: list[Participant | None]
) -> dict[str, list[Value]]:
    """By role. A date that only repeats its entry's time, as an export's does, is left out.

    The table and the participants have the one endpoint whose `view` this is.
    """
    found: dict[str, list[Value]] = {}
    roles, made = date_roles(view), EntryDays(ledger)
    tomorrow = entries.tomorrow()
    for role in (role for role in roles if role in table.columns):
        days = times(table, role)
        stated = [None if math.isnan(day) else day for day in days.tolist()]
        found[role] = [*stated]
        if are_dates(table, role):
            table.complain(role, days > tomorrow, "is still to come. Correct it, or empty it.")
            found[role] = [
                None
                if day is None or _is_default(made, participant, role, day)
                else dates.as_text(day)
                for participant, day in zip(participants, stated, strict=True)
            ]
        elif role == "enrolled" and not np.isnan(days).any() and len(days):
            OutcomeReader.of(table, view).check_serial_numbers(days)
    if found and len(roles) > 1:
        _check_order(table, made, participants, found, roles)
    return found


def _is_default(made: EntryDays, participant: Participant | None, role: str, day: float) -> bool:
    if not participant or participant.values.get(role) is not None or day.is_integer():
        return False
    number = {"enrolled": participant.assignment_entry, "observed": participant.outcome_entry}.get(
        role
    )
    return number is not None and any(abs(each - day) < _SAME for each in made.of(number))


def _check_order(
    table: Table,
    made: EntryDays,
    participants: list[Participant | None],
    found: dict[str, list[Value]],
    roles: list[str],
) -> None:
    too_early = np.zeros(len(participants), bool)
    for row, participant in enumerate(participants):
        recorded = participant.values if participant else {}
        enrolled, observed = (
            found[role][row] if role in found else recorded.get(role) for role in roles
        )
        if isinstance(observed, str) and not isinstance(enrolled, float):
            if enrolled is None and participant:
                starts = made.of(participant.assignment_entry)
            else:
                starts = iter([dates.as_days(enrolled or entries.now().isoformat())])
            too_early[row] = all(dates.as_days(observed) < math.floor(day) for day in starts)
        elif isinstance(observed, float) and isinstance(enrolled, float):
            too_early[row] = observed < math.floor(enrolled)
    if too_early.any():
        problem = (
            "puts the outcome before enrollment. Correct the date. If the participant enrolled "
            "before the ledger randomized them, give that date too, as enrolled."
        )
        table.complain(list(found)[-1], too_early, problem)
