"""When each participant was enrolled and their outcome observed, and on what scale."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats
from adaptrial.base.prose import key
from adaptrial.data.columns.outcomes import Outcomes, outcome_columns, read_outcomes
from adaptrial.data.parsing.dates import are_dates, local_times
from adaptrial.data.parsing.table import Table
from adaptrial.models.outcome.settings import DAYS
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import is_covariate

LONGEST_FOLLOW_UP = 10_000  # days; a longer one is a date set beside a day's number
# A first enrollment this late is a date's serial number: Excel's 45292 or SAS's 23376 for 2024.
LEAST_SERIAL, MOST_SERIAL = 10_000, 100_000


class Timing(NamedTuple):
    """In days since 1970 if the data have dates, and otherwise in their own numbers."""

    enrolled: Floats | None = None
    observed: Floats | None = None
    ended: Floats | None = None  # the event or the censoring
    has_dates: bool = False
    days_in_unit: float | None = None  # if times to an event go with dates
    are_ends_unsure: bool = False  # by a day, as a time may count the day of enrollment


def is_timed(protocol: Protocol) -> bool:
    return bool(protocol.schedule.delay) or protocol.schedule.by == "time"


@dataclass(frozen=True)
class OutcomeReader(ABC):
    """Reads a table's outcomes with their dates, and checks them against each other."""

    table: Table
    protocol: Protocol

    @staticmethod
    def of(table: Table, protocol: Protocol) -> "OutcomeReader":
        kind = EventTimeReader if protocol.outcome.follow_up.accrues else AssessmentReader
        return kind(table, protocol)

    @abstractmethod
    def read(self) -> tuple[Outcomes, Timing]: ...

    @property
    @abstractmethod
    def measures_time(self) -> bool:
        """Whether the times between enrollments matter, and not only their order."""

    def needed_columns(self) -> list[str]:
        return outcome_columns(self.table, self.protocol)

    def check_serial_numbers(self, enrolled: Floats) -> None:
        """They count days from a remote origin, so they serve only where days are the unit."""
        unit = self.protocol.outcome.unit
        in_days = unit == "days" and self.protocol.schedule.by != "time"
        if self.measures_time and enrolled.min() >= (MOST_SERIAL if in_days else LEAST_SERIAL):
            problem = (
                "looks like a spreadsheet's or a program's serial number for a date. Format the "
                "column as dates, or give the time since the trial began, in "
                f"{unit or 'the unit of the other times'}."
            )
            self.table.complain("enrolled", np.ones(len(enrolled), bool), problem)

    @property
    def _role(self) -> str:
        return self.protocol.outcome.follow_up.date_role

    @property
    def _has_later_dates(self) -> bool:
        return self._role in self.table.columns and not is_covariate(self.protocol, self._role)

    def _read_dates(self) -> tuple[Timing, Floats | None]:
        """Those of enrollment, and any later ones. Empty if a date cannot be read."""
        table, role, before = self.table, self._role, len(self.table.problems)
        if "enrolled" not in table.columns:
            return Timing(), None
        start, start_ahead = local_times(table, "enrolled")
        end, end_ahead = local_times(table, role) if self._has_later_dates else (None, 0)
        if len(table.problems) > before:
            return Timing(), None
        table.complain("enrolled", np.isnan(start), "is needed to order the rows. Fill it in.")
        enrolled, has_dates = start - start_ahead, are_dates(table, "enrolled")
        if not has_dates:
            self.check_serial_numbers(enrolled)
        timing = Timing(enrolled, has_dates=has_dates)
        if end is None:
            return timing, None
        end = end - end_ahead
        if not np.isnan(end).all() and are_dates(table, role) != has_dates:
            problem = "must be in the same form as the enrollment: both dates, or both numbers."
            table.complain(role, ~np.isnan(end), problem)
            return timing, None
        is_late = end > enrolled + LONGEST_FOLLOW_UP
        table.complain(role, is_late, "is decades after enrollment. Give both in one form.")
        # A plain date may be the local day of an enrollment that fell on the next day in UTC.
        is_early = end < np.floor(np.minimum(start, enrolled))
        table.complain(role, is_early, "is before enrollment. Correct one of the dates.")
        return timing, end

    def _check_dated(self, dates: Floats, outcome: Floats) -> None:
        undated = np.isnan(dates) & ~np.isnan(outcome)
        self.table.complain(self._role, undated, "is needed where there is an outcome. Fill it in.")


class AssessmentReader(OutcomeReader):
    """Each outcome may have the date on which it was `observed`."""

    @property
    def measures_time(self) -> bool:
        return is_timed(self.protocol)

    def read(self) -> tuple[Outcomes, Timing]:
        """The protocol's delay stands in for those dates."""
        table, protocol = self.table, self.protocol
        timing, observed = self._read_dates()
        if observed is not None and timing.enrolled is not None:
            observed = np.maximum(observed, np.floor(timing.enrolled))
        elif self._has_later_dates and "enrolled" not in table.columns:
            observed = np.subtract(*local_times(table, "observed"))
        outcomes = read_outcomes(table, protocol.outcome)
        if observed is not None:
            self._check_dated(observed, outcomes.as_given)
        elif timing.enrolled is not None and self.measures_time:
            unit = DAYS[protocol.outcome.unit or "days"] if timing.has_dates else 1
            due = timing.enrolled + (protocol.schedule.delay or 0) * unit
            observed = np.where(np.isnan(outcomes.as_given), np.nan, due)
        return outcomes, timing._replace(observed=observed)


class EventTimeReader(OutcomeReader):
    """Each has a `time`, or the date on which it `ended`, or both."""

    @property
    def measures_time(self) -> bool:
        return True

    def needed_columns(self) -> list[str]:
        is_dated = "enrolled" in self.table.columns and self._has_later_dates
        return [role for role in super().needed_columns() if not (role == "time" and is_dated)]

    def read(self) -> tuple[Outcomes, Timing]:
        table, (timing, ended) = self.table, self._read_dates()
        if timing.has_dates:
            timing = timing._replace(days_in_unit=self.days_in_unit("enrolled"))
        if ended is not None and timing.enrolled is not None:
            timing = timing._replace(ended=np.maximum(ended, timing.enrolled))
        if "time" not in table.columns:
            table.raise_problems()
            table.columns["time"] = self.times_from_dates(timing)
        outcomes = read_outcomes(table, self.protocol.outcome)
        if timing.ended is not None:
            self._check_dated(timing.ended, outcomes.as_given)
            is_pending = np.isnan(outcomes.as_given)
            timing = timing._replace(ended=np.where(is_pending, np.nan, timing.ended))
        assert outcomes.exposure is not None
        self._check_times(timing, outcomes.exposure)
        # ADaM's AVAL usually counts the first day too, so only ADT can tell the day of an event.
        is_adam = key(table.columns["time"].name) == "aval"
        are_unsure = is_adam and timing.has_dates and timing.ended is None
        return outcomes, timing._replace(are_ends_unsure=are_unsure)

    def days_in_unit(self, role: str) -> float:
        """The `role` is that of a column of dates."""
        unit, name = self.protocol.outcome.unit, self.table.columns[role].name
        if unit is None:
            self.table.problems.append(
                f"column {name!r} holds dates, so the times need a unit. "
                'State it in the protocol\'s [outcome], as in unit = "days".'
            )
        return DAYS[unit or "days"]

    def times_from_dates(self, timing: Timing) -> pd.Series:
        assert timing.enrolled is not None
        assert timing.ended is not None
        times = (timing.ended - timing.enrolled) / (timing.days_in_unit or 1)
        return pd.Series(times, name=self.table.columns["ended"].name)

    def _check_times(self, timing: Timing, times: Floats) -> None:
        """They must fit the dates, which shows a wrong unit or a slip."""
        if timing.enrolled is None:
            return
        table, days, today = self.table, timing.days_in_unit, time.time() / 86400
        if timing.ended is not None:
            # Allows for rounding, for counting the first day, and for a start at the first dose.
            span, slack = timing.ended - timing.enrolled, max(days, 31) if days else 1.001
            differs = np.abs(times * (days or 1) - span) > slack + 0.02 * span
            enrolled, ended = (table.columns[role].name for role in ("enrolled", "ended"))
            problem = f"is not the time from {enrolled!r} to {ended!r}."
            table.complain("time", differs, f"{problem} Check those, and the protocol's unit.")
        elif days and timing.enrolled.max() < today:
            future = timing.enrolled + days * times > today + 366
            table.complain("time", future, "ends over a year from now. Check the protocol's unit.")
