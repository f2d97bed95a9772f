"""How far one trial's follow-up has come, and whether it can be analyzed as it stands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.errors import DataError, InputError
from adaptrial.data.censoring import Censoring, is_withdrawn
from adaptrial.data.cut import AsOf, Moment, read_moment
from adaptrial.data.events_only import are_only_events
from adaptrial.data.participants import Participants
from adaptrial.decisions import Target
from adaptrial.decisions.rule import MarginRule
from adaptrial.engine.scheduler import FOLLOWED_UP
from adaptrial.engine.table.endpoint_values import EventTimes
from adaptrial.estimators.estimator import Objection
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.outcome.settings import DAYS
from adaptrial.protocol import Protocol
from adaptrial.protocol.assumptions import how_to_state
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.early_outcomes import informing

ROUNDING = 5e-7  # of a date, in days
FEWEST, MOST_LACKING = 10, 0.2
MOSTLY = 0.8  # of the latest rows, the proportion with no outcome at which those are pending
# The latest events over those that the recorded time at risk predicts. Events that are found only
# at assessments give a ratio of about 2 by themselves.
EXCESS, EXCESS_BEYOND_ASSESSMENTS = 3.0, 6.0


def is_awaited(participants: Participants) -> Mask:
    """Those who have no outcome, and have not withdrawn."""
    return ~participants.has_outcome & ~is_withdrawn(participants)


def latest_awaited(participants: Participants) -> Mask:
    """Those of them in the longest run of the latest entrants in which most are awaited."""
    awaited = is_awaited(participants)
    so_far = np.cumsum(awaited[::-1])
    count = so_far[so_far >= MOSTLY * np.arange(1, len(so_far) + 1)].max(initial=0)
    return np.asarray(awaited & (so_far[::-1] <= count))


@dataclass(frozen=True)
class TrialFollowUp(ABC):
    """The counterpart of the outcome's `follow_up`, for a trial's participants."""

    protocol: Protocol
    participants: Participants
    endpoint: str = PRIMARY_ENDPOINT  # whose view and outcomes those are

    @staticmethod
    def of(
        protocol: Protocol, participants: Participants, endpoint: str = PRIMARY_ENDPOINT
    ) -> "TrialFollowUp":
        view = protocol.for_endpoint(endpoint)
        kind = TimesAtRisk if view.outcome.follow_up.accrues else Assessments
        return kind(view, participants.for_endpoint(endpoint), endpoint)

    @property
    def further(self) -> list["TrialFollowUp"]:
        """That of each further endpoint."""
        return [
            self.of(self.protocol, self.participants, name) for name in self.participants.further
        ]

    @staticmethod
    def to_check(
        protocol: Protocol, read: Callable[[], Participants], endpoints: Iterable[str]
    ) -> dict[str, "TrialFollowUp"]:
        """That of those endpoints which could rule out a look. With none, nothing is read."""
        accruing = (name for name in endpoints if protocol.outcomes[name].follow_up.accrues)
        names = [name for name in accruing if is_acted_on(protocol, name)]
        if not names:
            return {}
        participants = read()
        return {name: TrialFollowUp.of(protocol, participants, name) for name in names}

    @abstractmethod
    def pending(self) -> int:
        """How many participants' follow-up is evidently still under way."""

    @abstractmethod
    def enrollment_by(self, moment: float, randomized: int) -> tuple[Floats, float]:
        """The times of entry up to a cut at a table's `moment`, and its time, in the same unit."""

    def unfinished(self) -> int:
        """How many have neither completed their follow-up nor withdrawn."""
        return int(is_awaited(self.participants).sum())

    def incompleteness(self) -> Objection | None:
        """If so much follow-up is missing that any comparison would be biased."""
        return None

    def why_incomplete(self) -> str | None:
        found = self.incompleteness()
        return found and f"{found.reason}. {found.remedy}"

    def objection(self, assumed: Collection[str]) -> Objection | None:
        """If the records may mislead, unless what the user has `assumed` explains that."""
        return None

    def check_complete(self) -> None:
        """An endpoint that is only reported does not hold up the others."""
        if problem := self.why_incomplete():
            is_primary = self.endpoint == PRIMARY_ENDPOINT
            raise DataError(problem if is_primary else f"{self.endpoint}: {problem}")
        for own in self.further:
            if is_acted_on(self.protocol, own.endpoint):
                own.check_complete()

    def as_of(self, as_of: AsOf) -> Participants:
        """The participants as they stood on that date."""
        if as_of is None:
            return self.participants
        participants, moment = self.participants, read_moment(as_of, "as_of")
        if columns := self._lacking_dates():
            raise DataError(f"as_of: needs {columns}, to tell what was known by then. Add that.")
        if moment.is_date != participants.has_dates:
            kind = "plain numbers, so give a number" if moment.is_date else "dates, so give a date"
            raise InputError(f"as_of: the data's times are {kind}.")
        participants.check_cut(moment.before, "as_of")
        entered = int((participants.entry < moment.before / (participants.days_in_unit or 1)).sum())
        if not entered:
            raise DataError(f"as_of: nobody had been enrolled by {as_of}. Give a later date.")
        further = {own.endpoint: own.as_of(as_of) for own in self.further}
        cut = replace(self._cut(moment, entered), cut_at=moment.start, further=further)
        return cut.with_dispositions_before(moment.before) if moment.is_date else cut

    def _groups(self) -> dict[str, Mask]:
        """The trial and each arm, by the words that say which."""
        arm, names = self.participants.arm, self.protocol.arm_names
        arms = {f" on {name}": arm == index for index, name in enumerate(names)}
        return {"": np.ones(len(arm), bool), **arms}

    @abstractmethod
    def _lacking_dates(self) -> str | None:
        """The columns that a data cut needs, unless the data have them."""

    @abstractmethod
    def _cut(self, moment: Moment, entered: int) -> Participants: ...


class Assessments(TrialFollowUp):
    def objection(self, assumed: Collection[str]) -> Objection | None:
        """If the records are evidently the events, in the trial or on an arm."""
        family, participants = self.protocol.outcome, self.participants
        if not family.sums_to_events or "events_not_favored" in assumed:
            return None
        is_lacking, is_primary = is_awaited(participants), self.endpoint == PRIMARY_ENDPOINT
        for where, own in self._groups().items():
            outcome, lacking = participants.outcome[own], is_lacking[own]
            if are_only_events(
                outcome, lacking, is_binary=family.is_indicator, is_primary=is_primary
            ):
                return Objection(
                    "events seem to have been recorded ahead of the other outcomes: "
                    f"{lacking.sum():,} of {own.sum():,} participants{where} have no record, and "
                    f"{(outcome > 0).sum():,} of the other {np.isfinite(outcome).sum():,} have an "
                    "event",
                    "Record 0 for each who was assessed and had none, and mark those who were lost "
                    f"as withdrawn. {how_to_state('events_not_favored')}",
                )
        return None

    def pending(self) -> int:
        """Outcomes that are missing for the latest rows, or for most, are pending and not lost."""
        if not self.protocol.schedule.is_planned:  # so the trial is finished
            return 0
        missing = is_awaited(self.participants)
        return int((missing if missing.mean() > 0.5 else latest_awaited(self.participants)).sum())

    def enrollment_by(self, moment: float, randomized: int) -> tuple[Floats, float]:
        """A moment counts outcomes, and is no time. The latest entry stands for that."""
        unit = DAYS[self.protocol.outcome.unit or "days"] if self.participants.has_dates else 1
        entry = self.participants.entry[:randomized] / unit
        return entry, float(entry[-1])

    def _lacking_dates(self) -> str | None:
        if self.participants.enrolled is None or self.participants.observed is None:
            return f"the columns 'enrolled' and {column_of(self.endpoint, 'observed')!r}"
        return None

    def _cut(self, moment: Moment, entered: int) -> Participants:
        """Outcomes that were observed later are pending."""
        end = np.nextafter(moment.before, -np.inf)
        cut = self.participants.limited_to(self.participants.table.as_of(end, entered).rows())
        assert cut.observed is not None
        return cut.with_observed(np.where(cut.observed <= end, cut.observed, np.nan))


class TimesAtRisk(TrialFollowUp):
    @cached_property
    def _censoring(self) -> Censoring:
        return Censoring.of(self.protocol, self.participants)

    def pending(self) -> int:
        schedule = self.protocol.schedule
        if schedule.by == "events" or not schedule.follow_up:
            return 0
        return int(self._censoring.still_followed(schedule.follow_up).sum())

    def enrollment_by(self, moment: float, randomized: int) -> tuple[Floats, float]:
        return self.participants.entry[:randomized], moment

    def unfinished(self) -> int:
        participants, planned = self.participants, self.protocol.schedule.follow_up or np.inf
        assert participants.exposure is not None
        is_over = (participants.outcome == 1) | (participants.exposure >= FOLLOWED_UP * planned)
        return int((~is_over & ~is_withdrawn(participants)).sum())

    def incompleteness(self) -> Objection | None:
        """If it is mostly those with an event who have a time, all hazards look high and alike."""
        participants = self.participants
        if not participants.has_outcome.any():
            return None
        is_lacking, is_censored = is_awaited(participants), participants.outcome == 0
        for where, own in self._groups().items():
            lacking = is_lacking[own].sum()
            has_just_opened = where and (participants.outcome[own] == 1).sum() < FEWEST
            most = max(FEWEST, MOST_LACKING * own.sum(), is_censored[own].sum())
            if lacking > most and not has_just_opened:
                return Objection(
                    f"{lacking:,} of {own.sum():,} participants{where} have no time",
                    "Leaving out those without an event would bias the comparison. Give each their "
                    "time so far, with event 0.",
                )
        return None

    def objection(self, assumed: Collection[str]) -> Objection | None:
        return _stale_censoring(self._censoring, assumed)

    def _lacking_dates(self) -> str | None:
        return "a column 'enrolled'" if self.participants.enrolled is None else None

    def _cut(self, moment: Moment, entered: int) -> Participants:
        """Times are censored as the day starts, but an event during that day counts."""
        unit, times = self.participants.days_in_unit or 1, self.participants.values
        assert isinstance(times, EventTimes)
        start, rest_of_day = moment.start / unit, (moment.before - moment.start - ROUNDING) / unit
        whole_day = replace(times, tolerance=max(rest_of_day, times.tolerance))
        table = self.participants.table.with_values(whole_day)
        cut = self.participants.limited_to(table.as_of(start, entered).rows())
        if cut.ended is None:
            return cut
        is_censored = cut.values.exposure[0] < times.exposure[0, :entered]
        return replace(cut, ended=np.where(is_censored, np.maximum(start, cut.entry), cut.ended))


def _stale_censoring(censoring: Censoring, assumed: Collection[str]) -> Objection | None:
    if not (scales := censoring.scales_at_stake):
        return None
    remedy = "Bring each censored time up to the data cut-off"
    or_cut = f"{remedy}, or cut the data earlier (--as-of)."
    otherwise = how_to_state("censored_at_last_assessment")
    reason = (
        "events were reported after most follow-up had ended, so the censored times look out of "
        "date, which makes a hazard look too high"
    )
    if censoring.is_refuted(EXCESS_BEYOND_ASSESSMENTS):
        return Objection(reason, or_cut, scales)
    if "censored_at_last_assessment" in assumed:
        return None
    if censoring.is_refuted(EXCESS):
        return Objection(reason, f"{or_cut} {otherwise}", scales)
    if "current_censoring" in assumed or not censoring.is_suspect:
        return None
    reason = (
        "censored times end early for participants who are not marked as lost, and may be out of "
        "date, which would make a hazard look too high"
    )
    remedy += ", and mark those who were lost in a column 'withdrawn'"
    return Objection(reason, f"{remedy}. {how_to_state('current_censoring')} {otherwise}", scales)


def check_decidable(
    protocol: Protocol, objection: Objection | None, endpoint: str = PRIMARY_ENDPOINT
) -> None:
    """Before a look, whose decision has no mark of validity to lose."""
    if objection is None:
        return
    if objection.scales is None:
        is_at_stake = any(is_acted_on(protocol, name) for name in _served(protocol, endpoint))
    else:
        is_at_stake = bool(_read_by_rules(protocol, endpoint).intersection(objection.scales))
    if is_at_stake:
        on = "" if endpoint == PRIMARY_ENDPOINT else f" on {endpoint}"
        raise DataError(f"no decision can be made{on}, as {objection.reason}. {objection.remedy}")


def allocation_would_mislead(protocol: Protocol, read: Callable[[], Participants]) -> bool:
    """Whether it would follow an endpoint whose records are its events."""
    return any(
        TrialFollowUp.of(protocol, read(), name).objection(protocol.data.assume or ())
        for name, family in protocol.outcomes.items()
        if family.sums_to_events and not family.follow_up.accrues
        if protocol.allocation_endpoint in _served(protocol, name)
    )


def _served(protocol: Protocol, endpoint: str) -> list[str]:
    """Itself, and any whose posterior it informs as an early outcome."""
    early = informing(protocol).items()
    return [endpoint, *(name for name, own in early if any(e.name == endpoint for e in own))]


def is_acted_on(protocol: Protocol, endpoint: str) -> bool:
    """Whether a rule, a test or the allocation reads it."""
    return endpoint == protocol.allocation_endpoint or bool(_read_by_rules(protocol, endpoint))


def _read_by_rules(protocol: Protocol, endpoint: str) -> set[str]:
    rules = [rule for rule in protocol.decisions.rules if rule.reads_endpoint == endpoint]
    selection = protocol.decisions.selection
    selects = selection is not None and selection.reads_endpoint == endpoint
    if not (rules or selects or endpoint in (PRIMARY_ENDPOINT, *protocol.tests)):
        return set()
    scales = {rule.on for rule in rules if isinstance(rule, MarginRule) and rule.margin}
    return {"hazard_ratio", *scales, *("mean" for rule in rules if isinstance(rule, Target))}
