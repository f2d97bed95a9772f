"""When a participant's outcome is known: at one assessment, or as follow-up accrues."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from adaptrial.base.arrays import Floats, reciprocal
from adaptrial.base.prose import counted
from adaptrial.models.outcome.measure import Measure, ModelMeasure
from adaptrial.models.rows import ObservedData, Rows

if TYPE_CHECKING:
    from adaptrial.protocol import Schedule


class FollowUp(ABC):
    """What differs between an outcome that is assessed once and a time to an event.

    This part has what follows from the protocol. Its counterparts are `OutcomeReader` for a file,
    `TrialFollowUp` for a trial's participants, `EndpointValues` for the participant table,
    `OutcomeOrder` for a replay and `Dating` for a ledger.
    """

    accrues: ClassVar[bool]  # for the few places that choose a counterpart, or refuse a design

    # Wording
    noun: ClassVar[str]  # what information is counted in: "with 120 outcomes"
    record: ClassVar[str]  # what the data have of a participant: "No outcome: 3"
    a_record: ClassVar[str]  # "With an outcome"
    the_record: ClassVar[str]  # "The outcome is recorded for 120"
    recorded_noun: ClassVar[str]  # what those who have a record are counted as
    recorded_heading: ClassVar[str]  # of a column that counts them
    total_heading: ClassVar[str]  # of the sum of the values
    complete_record: ClassVar[str]  # "Every participant has an outcome."
    assumptions: ClassVar[tuple[str, ...]] = ()  # that an analysis makes of missing follow-up
    predictive_notes: ClassVar[tuple[str, ...]] = ()  # on how a predictive check draws outcomes

    # Data files
    date_role: ClassVar[str]  # the column that dates an outcome
    roles: ClassVar[tuple[str, ...]]  # further columns, whose names no covariate may have
    optional_roles: ClassVar[tuple[str, ...]] = ()  # and those that give way to a covariate
    default_exposure: ClassVar[float | None]  # None if each value needs its own

    # The schedule
    unit: ClassVar[Literal["outcomes", "events"]]  # of information
    default_by: ClassVar[str]  # what the looks count where the schedule says "outcomes"
    information_power: ClassVar[int]  # information grows as this power of the number randomized

    @property
    def heading(self) -> str:
        """Of a column that counts what the looks count."""
        return self.unit.capitalize()

    def describe_count(self, count: int, randomized: int) -> str:
        """How far the data have come: so many outcomes or events."""
        return counted(count, self.noun)

    def describe_analyzed(self, analyzed: int, total: float) -> str:
        """An arm's last box in the flow diagram. `total` is the sum of its values."""
        return f"Analyzed: {analyzed:,}"

    @abstractmethod
    def outlasts(self, by: str) -> bool:
        """Whether follow-up goes on adding information once the count `by` has been reached."""

    @abstractmethod
    def wait(self, schedule: "Schedule") -> float | None:
        """Until the assessment, in time or in participants. None if there is no such moment."""

    @abstractmethod
    def describe_wait(self, schedule: "Schedule", time_unit: str | None) -> str | None:
        """When the outcome is known, if that is stated: "known 28 days after randomization"."""

    @abstractmethod
    def time_limit(self, schedule: "Schedule") -> float | None:
        """The planned time at which a participant is censored, if there is one."""

    @abstractmethod
    def has_end(self, schedule: "Schedule") -> bool:
        """Whether everyone's follow-up ends at a planned time, so that a look can wait for it."""

    @abstractmethod
    def planned_count(self, schedule: "Schedule", events: int | None) -> int | None:
        """A further endpoint's outcomes or events by the end, if any number is planned."""

    @abstractmethod
    def describe(self, schedule: "Schedule") -> Iterator[str]:
        """How follow-up ends."""

    @abstractmethod
    def counted(self, rows: Rows) -> Floats:
        """What each row adds to the information, in outcomes or in events."""

    @abstractmethod
    def count_gives_information(self, measure: Measure) -> bool:
        """Whether the information on a contrast of this measure is in proportion to that count."""

    @abstractmethod
    def cohort_counts(self, counts: Floats, pair: tuple[int, int], probability: Floats) -> Floats:
        """Each cohort's count as a pair of arms reads it, from those by (trial, cohort, arm).

        `probability` is that of being randomized to either of the two.
        """

    @abstractmethod
    def events(self, observed: ObservedData) -> Floats | None:
        """By (trial, arm), if they are counted apart from the participants who have a record."""

    @abstractmethod
    def loss_probabilities(self, dropout: Floats | None) -> Floats | None:
        """By arm, that a participant has no record at all, given a scenario's `dropout`."""

    @abstractmethod
    def more_dropout(self, dropout: Floats, lost: Floats, median: float) -> Floats:
        """A scenario's `dropout` once further proportions are lost, by any median time."""

    @abstractmethod
    def times_at_risk(self, rows: Rows) -> Floats | None:
        """Each row's, if outcomes have them."""


class FixedFollowUp(FollowUp):
    """An outcome is pending until it is assessed, and is final from then on."""

    accrues = False

    noun = record = recorded_noun = "outcome"
    a_record = complete_record = "an outcome"
    the_record = "The outcome"
    recorded_heading = "Outcomes"
    total_heading = "Sum of outcomes"

    date_role = "observed"
    roles = ("observed",)
    default_exposure = 1.0

    unit = "outcomes"
    default_by = "outcomes"
    information_power = 1

    def outlasts(self, by: str) -> bool:
        return False

    def wait(self, schedule: "Schedule") -> float:
        return schedule.wait

    def describe_wait(self, schedule: "Schedule", time_unit: str | None) -> str | None:
        if schedule.delay:
            return f"known {schedule.delay:g} {time_unit} after randomization"
        if schedule.lag:
            return f"known once {schedule.lag:,} more have been randomized"
        return None

    def time_limit(self, schedule: "Schedule") -> None:
        return None

    def has_end(self, schedule: "Schedule") -> bool:
        return True

    def planned_count(self, schedule: "Schedule", events: int | None) -> int | None:
        return None if schedule.is_open_ended else schedule.size

    def describe(self, schedule: "Schedule") -> Iterator[str]:
        if schedule.ignore_missing:
            yield "Projections to the last look suppose that it has everyone's outcome."
        if schedule.wait and schedule.by == "randomized":
            yield "The last look waits for all outcomes."

    def counted(self, rows: Rows) -> Floats:
        return rows.weight

    def count_gives_information(self, measure: Measure) -> bool:
        return True

    def cohort_counts(self, counts: Floats, pair: tuple[int, int], probability: Floats) -> Floats:
        return counts.sum(axis=2)

    def events(self, observed: ObservedData) -> None:
        return None

    def loss_probabilities(self, dropout: Floats | None) -> Floats | None:
        return dropout

    def more_dropout(self, dropout: Floats, lost: Floats, median: float) -> Floats:
        return dropout + lost * (1 - dropout)

    def times_at_risk(self, rows: Rows) -> None:
        return None


class EventFollowUp(FollowUp):
    """Everyone has a time at risk from randomization, which an event or censoring ends."""

    accrues = True

    noun = "event"
    record = a_record = "follow-up"
    the_record = "Follow-up"
    recorded_noun = "participant"
    recorded_heading = "Followed"
    total_heading = "Events"
    complete_record = "a time, to an event or to censoring"
    assumptions = ("Censoring is taken to say nothing of the outcome.",)
    predictive_notes = (
        "New events are drawn for the observed time at risk, so they can outnumber participants.",
    )

    date_role = "ended"
    roles = ("censored",)
    optional_roles = ("ended",)
    default_exposure = None

    unit = "events"
    default_by = "randomized"  # as everyone who is randomized has some follow-up
    information_power = 2  # as each participant's follow-up grows too

    def describe_count(self, count: int, randomized: int) -> str:
        return f"{super().describe_count(count, randomized)} among {randomized:,} participants"

    def describe_analyzed(self, analyzed: int, total: float) -> str:
        return f"{super().describe_analyzed(analyzed, total)}\nEvents: {total:,.0f}"

    def outlasts(self, by: str) -> bool:
        return by != "events"

    def wait(self, schedule: "Schedule") -> None:
        return None

    def describe_wait(self, schedule: "Schedule", time_unit: str | None) -> str:
        return "followed from randomization"

    def time_limit(self, schedule: "Schedule") -> float | None:
        return schedule.follow_up

    def has_end(self, schedule: "Schedule") -> bool:
        return bool(schedule.follow_up)

    def planned_count(self, schedule: "Schedule", events: int | None) -> int | None:
        return events

    def describe(self, schedule: "Schedule") -> Iterator[str]:
        if schedule.follow_up:
            yield f"Each participant is followed for a time of at most {schedule.follow_up:g}."
        if schedule.by == "randomized":
            yield "The last look waits until everyone's follow-up has ended."

    def counted(self, rows: Rows) -> Floats:
        return rows.outcome

    def count_gives_information(self, measure: Measure) -> bool:
        """Not for a restricted mean, of which early events and short follow-up tell little."""
        return isinstance(measure, ModelMeasure)

    def cohort_counts(self, counts: Floats, pair: tuple[int, int], probability: Floats) -> Floats:
        """How many events other arms have depends on their hazards. So the pair's own events are
        counted, and scaled up to the whole cohort."""
        if counts.shape[2] == 2:
            return counts.sum(axis=2)
        return counts[..., pair].sum(axis=2) * reciprocal(probability)

    def events(self, observed: ObservedData) -> Floats:
        return observed.totals()

    def loss_probabilities(self, dropout: Floats | None) -> None:
        """Dropout is a hazard, which censors a time."""
        return

    def more_dropout(self, dropout: Floats, lost: Floats, median: float) -> Floats:
        return dropout - np.log1p(-lost) / median

    def times_at_risk(self, rows: Rows) -> Floats:
        return rows.exposure
