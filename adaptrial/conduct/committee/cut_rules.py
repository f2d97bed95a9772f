"""What lies within a data cut: who had enrolled by its date, and what had happened to them.

A stated date settles that, whenever it was entered. Whatever has no date counts only if the ledger
had it by then, as events tend to be reported ahead of the outcomes of those who had none.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.conduct.audit.participants import date_roles, with_endpoint
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.commands.disposition import disposition_before, latest_day
from adaptrial.conduct.intake import dates
from adaptrial.conduct.storage.records import EndpointRecord, FrozenCut, Participant, Values
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.data.further_endpoints import waits_alike
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.outcome.settings import DAYS
from adaptrial.protocol import Protocol

_ROUNDING = 1e-6  # of a date, in days


@dataclass(frozen=True)
class CutRules:
    ledger: InMemoryView
    cut: FrozenCut

    @cached_property
    def day(self) -> float:
        """The start of the cut's date, in days since 1970. All of that day lies within it."""
        return dates.as_days(self.cut.date)

    @cached_property
    def frozen(self) -> Mapping[str, Participant]:
        """The participants as the cut was frozen, unless entries had been made since its date."""
        return self.ledger.at_cut if self.cut.is_of_present else {}

    @cached_property
    def endpoints(self) -> dict[str, "EndpointCut"]:
        return {
            name: (TimesCut if view.outcome.follow_up.accrues else AssessmentsCut)(self, name, view)
            for name, view in self.ledger.protocol.views.items()
        }

    @cached_property
    def _times(self) -> Times:
        return Times.of(self.ledger.dated)

    def day_enrolled(self, participant: Participant) -> float:
        stated = dates.stated_day(participant, "enrolled")
        return self._times.days(participant.assignment_entry) if stated is None else stated

    def has(self, stated_day: float | None, entry: int) -> bool:
        """Whether something lies within the cut: by its date, or else by its entry."""
        return entry <= self.cut.last_entry if stated_day is None else stated_day < self.day + 1

    def has_each(self, stated_days: Floats, entries: Floats) -> Mask:
        """`has`, with NaN for no date."""
        by_entry = entries <= self.cut.last_entry
        return np.where(np.isnan(stated_days), by_entry, stated_days < self.day + 1)

    def column(self, name: str, read: Callable[[Participant], float | None]) -> Floats:
        """Of what depends on no cut, so that a later one reads only those who have changed."""

        def number(participant: Participant) -> float:
            return math.nan if (value := read(participant)) is None else value

        version = self.ledger.state.design.version
        return np.array(self.ledger.column(f"{name}, in version {version}", number))

    def included(self) -> Mask:
        """Those who had enrolled by then."""
        days = self.column("day enrolled", lambda each: dates.stated_day(each, "enrolled"))
        return self.has_each(days, self.column("entry", lambda each: each.assignment_entry))

    def evidently_whole(self) -> Mask:
        """Most of those whom `within` would leave as they are, so that it need not be asked."""
        found = ~np.isnan(self.endpoints[PRIMARY_ENDPOINT].outcome_entries())
        found &= ~(self.column("latest of the disposition", latest_day) >= self.day + 1)
        for each in self.endpoints.values():
            found &= np.isnan(each.outcome_entries()) | each.evidently_whole()
        return found

    def within(self, participant: Participant) -> Participant:
        """With only what the cut has of them."""
        if participant.disposition:
            participant = disposition_before(participant, self.day + 1)
        records = {name: each.record_of(participant) for name, each in self.endpoints.items()}
        values, entry = records.pop(PRIMARY_ENDPOINT)
        found = participant._replace(values=values, outcome_entry=entry, further=records or None)
        if participant.withdrawn and participant.outcome_entry and not entry:
            found = found._replace(withdrawn=False)  # they stayed until an outcome after the cut
        return found if entry or not found.later_probabilities else self._at_earlier_stage(found)

    def without_outcomes(self, participant: Participant) -> Participant:
        values, _ = self.endpoints[PRIMARY_ENDPOINT].emptied(participant)
        return participant._replace(values=values, outcome_entry=None, further=None)

    def _at_earlier_stage(self, participant: Participant) -> Participant:
        """A SMART's later stages have no dates."""
        then = self.frozen.get(participant.identity)
        later = (each.name for each in self.ledger.protocol.model.structure.later_variables)
        values = {name: then.values.get(name) if then else None for name in later}
        return participant._replace(
            values=participant.values | values,
            later_probabilities=then.later_probabilities if then else [],
        )


@dataclass(frozen=True)
class EndpointCut(ABC):
    """A cut's counterpart of an outcome's `FollowUp`."""

    rules: CutRules
    name: str
    view: Protocol

    @abstractmethod
    def record_of(self, participant: Participant) -> EndpointRecord:
        """What the cut has of this endpoint."""

    @abstractmethod
    def evidently_whole(self) -> Mask:
        """Among those with an outcome, most of the ones whose record the cut has as it is."""

    def outcome_entries(self) -> Floats:
        return self.rules.column(f"entry of {self.name}", lambda p: self.recorded(p).outcome_entry)

    @abstractmethod
    def is_undated(self, participant: Participant) -> bool:
        """Whether something of theirs is left out for want of a date."""

    @cached_property
    def _columns(self) -> frozenset[str]:
        return frozenset((*self.view.outcome.columns, *date_roles(self.view)[1:]))

    def recorded(self, participant: Participant) -> EndpointRecord:
        if self.name == PRIMARY_ENDPOINT:
            return EndpointRecord(participant.values, participant.outcome_entry)
        return participant.record_of(self.name)

    def emptied(self, participant: Participant) -> EndpointRecord:
        values = self.recorded(participant).values.items()
        return EndpointRecord({n: value for n, value in values if n not in self._columns}, None)


class AssessmentsCut(EndpointCut):
    def record_of(self, participant: Participant) -> EndpointRecord:
        record = self.recorded(participant)
        entry = record.outcome_entry
        if entry is None or self.rules.has(self.day_observed(participant), entry):
            return record
        return self.emptied(participant)

    def evidently_whole(self) -> Mask:
        days = self.rules.column(f"day of {self.name}", self.day_observed)
        return self.rules.has_each(days, self.outcome_entries())

    def is_undated(self, participant: Participant) -> bool:
        entry = self.recorded(participant).outcome_entry or 0
        return entry > self.rules.cut.last_entry and self.day_observed(participant) is None

    def day_observed(self, participant: Participant) -> float | None:
        """As in a file, an outcome with no date or wait of its own came with the primary one."""
        day = dates.stated_day(with_endpoint(participant, self.name), "observed")
        if day is None and self._shares_date:
            return dates.stated_day(participant, "observed")
        return day

    @cached_property
    def _shares_date(self) -> bool:
        return waits_alike(self.rules.ledger.protocol, self.view)


class TimesCut(EndpointCut):
    """Times are censored on the cut's day: at its end, if they run from a time of day."""

    def record_of(self, participant: Participant) -> EndpointRecord:
        record, then = self.recorded(participant), self._frozen(participant)
        if record.outcome_entry is None or record == then:
            return record
        if self.can_date(participant):
            origin, end = self.span(participant)
            if end < self.rules.day + 1 - _ROUNDING:
                return record
            has_hour = not self.rules.day_enrolled(participant).is_integer()
            days = max(self.rules.day + has_hour - origin, 0.0)
            return self._censored(record, days / self._days_in_unit)
        if then is None or then.outcome_entry is None:
            return self.emptied(participant)
        # Within the follow-up that the cut had, a change is a correction.
        is_same_event = record.values["event"] == then.values["event"] == 1
        if is_same_event or _time(record.values) <= _time(then.values):
            return record
        return self._censored(record, _time(then.values))

    def evidently_whole(self) -> Mask:
        ends = self.rules.column(f"stated end of {self.name}", self._stated_end)
        found = ends < self.rules.day + 1 - _ROUNDING
        if frozen := self.rules.frozen:
            found |= [
                frozen.get(name) is now for name, now in self.rules.ledger.participants.items()
            ]
        return found

    def _stated_end(self, participant: Participant) -> float | None:
        is_dated = isinstance(participant.values.get("enrolled"), str) and self.view.outcome.unit
        return self.span(participant)[1] if is_dated else None

    def is_undated(self, participant: Participant) -> bool:
        is_whole = self.record_of(participant) == self.recorded(participant)
        return not (is_whole or self.can_date(participant))

    def can_date(self, participant: Participant) -> bool:
        enrolled = participant.values.get("enrolled")
        if self.view.outcome.unit is None or isinstance(enrolled, float):
            return False
        return enrolled is not None or self._entries_date_enrollment

    def span(self, participant: Participant) -> tuple[float, float]:
        """The days from which their time runs, and on which it ends."""
        own = with_endpoint(participant, self.name)
        days, ended = _time(own.values) * self._days_in_unit, dates.stated_day(own, "ended")
        if ended is not None and "ended" in self._columns:
            return ended - days, ended
        enrolled = self.rules.day_enrolled(participant)
        return enrolled, enrolled + days

    @cached_property
    def _entries_date_enrollment(self) -> bool:
        """They do not, if times that the ledger had at the cut would then end well after it."""
        return all(
            self.span(each)[1] < self.rules.day + 1 + self._days_in_unit
            for each in self.rules.frozen.values()
            if each.values.get("enrolled") is None and self.recorded(each).outcome_entry
        )

    @cached_property
    def _days_in_unit(self) -> float:
        return DAYS[self.view.outcome.unit or "days"]

    def _frozen(self, participant: Participant) -> EndpointRecord | None:
        then = self.rules.frozen.get(participant.identity)
        return self.recorded(then) if then else None

    def _censored(self, record: EndpointRecord, time: float) -> EndpointRecord:
        values: Values = {**record.values, "time": time, "event": 0.0}
        if "ended" in self._columns and isinstance(values.get("ended"), str):
            values["ended"] = self.rules.cut.date
        return record._replace(values=values)


def _time(values: Values) -> float:
    return float(values.get("time") or 0)
