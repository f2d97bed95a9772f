"""When participants enrolled and their outcomes became known, by stated dates or by the entries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import ClassVar

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.prose import key
from adaptrial.conduct.audit.participants import date_roles, with_endpoint
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.commands.disposition import as_it_stood
from adaptrial.conduct.commands.participants import UNDATED
from adaptrial.conduct.intake import dates
from adaptrial.conduct.storage.records import EndpointRecord, Participant, Value
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.data.cut import AsOf
from adaptrial.data.disposition.consent import AFTER_CONSENT, end_of
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.further_endpoints import waits_alike
from adaptrial.data.participants import NO_DATES, Dates, Participants
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.outcome.settings import DAYS
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.columns import column_of

Columns = dict[str, Sequence[Value]]
_SHARED = ("enrolled", "enrolled_as_given", "randomized_at")


class Dating(ABC):
    """The ledger's counterpart of an outcome's `FollowUp`."""

    is_repeatable: ClassVar[bool]  # the order of the entries tells what each update saw
    undated_after_consent: ClassVar[str]  # the problem if an `implied_day` follows a withdrawal

    def __init__(self, protocol: Protocol, participants: list[Participant], times: Times) -> None:
        """`protocol` is one endpoint's view, and that is the participants' only outcome."""
        self.protocol, self.participants, self.times = protocol, participants, times
        self.is_numbered = dates.are_numbers(participants, "enrolled")

    @staticmethod
    def of(ledger: LedgerView, times: Times, endpoint: str) -> "Dating":
        view, everyone = ledger.protocol.for_endpoint(endpoint), ledger.in_memory().participants
        participants = [with_endpoint(each, endpoint) for each in everyone.values()]
        return Dating.kind_of(view)(view, participants, times)

    @staticmethod
    def kind_of(view: Protocol) -> type["Dating"]:
        return _EventDating if view.outcome.follow_up.accrues else _AssessmentDating

    @staticmethod
    @abstractmethod
    def implied_day(
        view: Protocol, participant: Participant, enrolled: float | None, recorded: float | None
    ) -> float | None:
        """That of an outcome with no stated date, from the days of enrollment and of its record."""

    @abstractmethod
    def in_calendar_time(self) -> Dates:
        """With times of entry in the protocol's unit."""

    @abstractmethod
    def time_now(self, participants: Participants) -> float | None:
        """The latest that these participants show, if they have those dates."""

    @abstractmethod
    def for_table(self) -> Dates:
        """Those by which the participant table tells what was known when."""

    @abstractmethod
    def cut(self, participants: Participants, rows: list[int], as_of: AsOf) -> Participants:
        """With whatever `as_dated` has left of these rows' outcomes cut at the date."""

    @abstractmethod
    def counts_by(self, participant: Participant, was_enrolled: bool, before: float) -> bool:
        """Whether their latest outcome counts in a data cut, by its stated date."""

    @abstractmethod
    def _date_columns(self, enrolled: list[str | None]) -> Columns:
        """For the data file, given the dates of enrollment."""

    def stated(self, role: str) -> list[Value]:
        return [participant.values.get(role) for participant in self.participants]

    @property
    @abstractmethod
    def has_stated_dates(self) -> bool:
        """Whether any outcome is placed in time otherwise than by the entries."""

    def _is_stated(self, role: str) -> bool:
        return any(value is not None for value in self.stated(role))

    def days_enrolled(self) -> Floats:
        """Since 1970: as it was stated, or else by the entry that randomized them."""
        stated = np.array([dates.stated_day(p, "enrolled") for p in self.participants], float)
        unstated = compress(self.participants, np.isnan(stated).tolist())
        stated[np.isnan(stated)] = [self.times.days(p.assignment_entry) for p in unstated]
        return stated

    def as_dated(
        self, then: Participant | None, now: Participant, before: float
    ) -> Participant | None:
        """What had happened to a participant before a day, though it reached the ledger later.

        `then` and `now` are their versions in the ledger. None if they were not yet in the trial.
        """
        enrolled = dates.stated_day(now, "enrolled")
        was_enrolled = enrolled is not None and enrolled < before
        if then is None and not was_enrolled:
            return None
        withdrawn = then is not None and then.withdrawn
        if self.counts_by(now, was_enrolled, before):
            return now._replace(withdrawn=withdrawn)
        if not was_enrolled:
            return then
        earlier, columns = then.values if then else {}, self.protocol.outcome.columns
        return now._replace(
            outcome_entry=then.outcome_entry if then else None,
            withdrawn=withdrawn,
            values=now.values | {name: earlier.get(name) for name in (*columns, "observed")},
        )

    def for_data_file(self) -> Columns:
        """Stated dates, or else the entries' times. Any that cannot stand there is kept apart."""
        stated = {role: self.stated(role) for role in date_roles(self.protocol)}
        randomized = [self.times.text(p.assignment_entry) for p in self.participants]
        if self.is_numbered:
            usable = (role for role in stated if dates.are_numbers(self.participants, role))
            columns: Columns = {role: stated[role] for role in usable}
        else:
            columns = self._date_columns(_filled(stated["enrolled"], randomized))
        form = float if self.is_numbered else str
        for role, values in stated.items():
            given = [value for value in values if value is not None]
            if not all(role in columns and isinstance(value, form) for value in given):
                columns[f"{role}_as_given"] = values
        if columns.get("enrolled") != randomized:
            columns["randomized_at"] = randomized
        return columns


class _AssessmentDating(Dating):
    is_repeatable = True
    undated_after_consent = (
        "has withdrawn consent, so an outcome needs a date that is no later (observed, or --date)."
    )

    @staticmethod
    def implied_day(
        view: Protocol, participant: Participant, enrolled: float | None, recorded: float | None
    ) -> float | None:
        return recorded

    def in_calendar_time(self) -> Dates:
        if self.is_numbered:
            return Dates(np.array(self.stated("enrolled"), float))
        return Dates(self.days_enrolled() / DAYS[self.protocol.outcome.unit or "days"])

    def time_now(self, participants: Participants) -> float | None:
        return float(participants.entry.max())

    @property
    def has_stated_dates(self) -> bool:
        return self._is_stated("observed")

    def for_table(self) -> Dates:
        """The entries' numbers are enough. One who was imported late has that of the next."""
        entries = np.array([p.assignment_entry for p in self.participants], float)
        enrolled = np.minimum.accumulate(entries[::-1])[::-1]
        return Dates(enrolled, np.array([p.outcome_entry for p in self.participants], float))

    def cut(self, participants: Participants, rows: list[int], as_of: AsOf) -> Participants:
        return participants

    def counts_by(self, participant: Participant, was_enrolled: bool, before: float) -> bool:
        observed = dates.stated_day(participant, "observed")
        return observed is not None and observed < before

    def _date_columns(self, enrolled: list[str | None]) -> Columns:
        recorded = [
            max(_by_consent(self.times.text(p.outcome_entry), p), start or "")
            if p.outcome_entry
            else None
            for p, start in zip(self.participants, enrolled, strict=True)
        ]
        return {"enrolled": enrolled, "observed": _filled(self.stated("observed"), recorded)}


class _EventDating(Dating):
    """Times to an event can be set against dates only if the protocol gives their unit."""

    is_repeatable = False
    undated_after_consent = AFTER_CONSENT

    @staticmethod
    def implied_day(
        view: Protocol, participant: Participant, enrolled: float | None, recorded: float | None
    ) -> float | None:
        if view.outcome.unit is None or enrolled is None:
            return None
        time = np.array(participant.values["time"], float)
        return float(end_of(np.array(enrolled), time, DAYS[view.outcome.unit]))

    def in_calendar_time(self) -> Dates:
        return self.for_table()

    def time_now(self, participants: Participants) -> float | None:
        from adaptrial.analysis.replay.looks_by_time import elapsed  # it loads Numba

        return elapsed(self.protocol, participants)

    @property
    def has_stated_dates(self) -> bool:
        return self._is_stated("enrolled")

    @property
    def _has_end_dates(self) -> bool:
        return "ended" in date_roles(self.protocol) and dates.are_stated(self.participants, "ended")

    def for_table(self) -> Dates:
        unit = self.protocol.outcome.unit
        if self.is_numbered:
            return Dates(np.array(self.stated("enrolled"), float))
        if unit is None:
            return NO_DATES
        enrolled = self.days_enrolled()
        if not self._has_end_dates:
            return Dates(enrolled / DAYS[unit])
        ends = [
            dates.stated_day(p, "ended") if p.outcome_entry else None for p in self.participants
        ]
        ended = np.maximum(np.array(ends, float), enrolled)
        return Dates(enrolled / DAYS[unit], ended=ended / DAYS[unit])

    def cut(self, participants: Participants, rows: list[int], as_of: AsOf) -> Participants:
        """Their times are censored, as in a data file."""
        unit = self.protocol.outcome.unit
        rows = [row for row in rows if dates.stated_day(self.participants[row], "enrolled")]
        if not (rows and unit):
            return participants
        is_unsure = participants.ended is None and key(self.protocol.column_names["time"]) == "aval"
        dated = replace(
            participants, has_dates=True, days_in_unit=DAYS[unit], are_ends_unsure=is_unsure
        )
        censored = TrialFollowUp.of(self.protocol, dated.take(np.array(rows))).as_of(as_of)

        def merged(whole: Floats, part: Floats | None) -> Floats:
            whole = whole.copy()
            whole[censored.rows - 1] = part
            return whole

        outcome = merged(participants.outcome, censored.outcome)
        time = merged(participants.values.exposure[0], censored.exposure)
        ended = None if participants.ended is None else merged(participants.ended, censored.ended)
        return replace(participants.with_outcomes(outcome, time), ended=ended)

    def counts_by(self, participant: Participant, was_enrolled: bool, before: float) -> bool:
        return was_enrolled and self.protocol.outcome.unit is not None

    def _date_columns(self, enrolled: list[str | None]) -> Columns:
        if self.protocol.outcome.unit is None:
            return {}
        if self._has_end_dates:
            return {"enrolled": enrolled, "ended": self.stated("ended")}
        return {"enrolled": enrolled}


class Datings:
    """Each endpoint's, for what has to be done with all of them."""

    def __init__(self, ledger: LedgerView, times: Times) -> None:
        self.protocol = protocol = ledger.protocol
        self.each = ByEndpoint({name: Dating.of(ledger, times, name) for name in protocol.views})
        self.primary = self.each.primary
        self._further = {name: self.each[name] for name in protocol.further_views}

    def for_table(self) -> dict[str, Dates]:
        return {name: own.for_table() for name, own in self.each.items()}

    def cut(self, participants: Participants, rows: list[int], as_of: AsOf) -> Participants:
        further = {
            name: own.cut(participants.for_endpoint(name), rows, as_of)
            for name, own in self._further.items()
        }
        alone = self.primary.cut(replace(participants, further={}), rows, as_of)
        return replace(alone, further=further)

    def as_dated(
        self, then: Participant | None, now: Participant, before: float
    ) -> Participant | None:
        """As `Dating.as_dated`, with each endpoint going by its own date."""
        if (found := self.primary.as_dated(then, now, before)) is None:
            return None
        enrolled, further = dates.stated_day(now, "enrolled"), dict[str, EndpointRecord]()
        was_enrolled = enrolled is not None and enrolled < before
        for name, own in self._further.items():
            counts = own.counts_by(self._with_shared_date(now, name), was_enrolled, before)
            if (version := now if counts else then) and name in (version.further or ()):
                further[name] = version.record_of(name)
        return as_it_stood(found._replace(further=further or None), then, now, before)

    def _with_shared_date(self, participant: Participant, name: str) -> Participant:
        """As in a file, an outcome with no date or wait of its own came with the primary one."""
        own, shared = participant.for_endpoint(name), participant.values.get("observed")
        if own.values.get("observed") or not waits_alike(self.protocol, self.each[name].protocol):
            return own
        return own._replace(values={**own.values, "observed": shared})

    def for_data_file(self) -> Columns:
        """The time of an entry cannot be set beside a stated date, which it may follow by years.

        So where the primary endpoint has such dates, another's are given only if it has some too.
        """
        columns = self.primary.for_data_file()
        for name, own in self._further.items():
            if own.has_stated_dates or not self.primary.has_stated_dates:
                columns |= {
                    role if role in _SHARED else column_of(name, role): values
                    for role, values in own.for_data_file().items()
                    if role not in _SHARED or role not in columns
                }
        return columns


def _by_consent(time: str, participant: Participant) -> str:
    """An outcome with no date was known by the day on which consent was withdrawn."""
    day = str((participant.disposition or {}).get("withdrew_consent", UNDATED))
    return day if day != UNDATED and day[:10] < time[:10] else time


def _filled(stated: Sequence[Value], times: Sequence[str | None]) -> list[str | None]:
    """Plain dates are given a time where others have one, so that the column has one form."""
    texts = [own if isinstance(own, str) else time for own, time in zip(stated, times, strict=True)]
    if all(len(text) == len("2024-03-31") for text in texts if text):
        return texts
    return [text and dates.as_moment(text).isoformat(timespec="microseconds") for text in texts]
