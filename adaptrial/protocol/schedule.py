"""When the data are looked at."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY
from datetime import date
from itertools import islice, pairwise
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing
from adaptrial.base.spec import (
    Flag,
    Positive,
    PositiveCount,
    Spec,
    Whole,
    from_table,
    inside,
    one_of,
    parse,
    refusal,
    spec,
    table,
)
from adaptrial.decisions import Resize
from adaptrial.models.outcome.follow_up import FollowUp

MOST_LOOKS = 10_000
MOST_PARTICIPANTS = 100_000_000

By = Literal["outcomes", "randomized", "events", "time"]
Size = Annotated[PositiveCount, Field(le=MOST_PARTICIPANTS)]


@spec
class _Regular(Spec):
    """Evenly spaced looks. The last is conducted even if it falls between two steps."""

    first: Size
    every: Size
    last: Size

    def __post_init__(self) -> None:
        if self.last < self.first:
            raise ProtocolError("last", f"is before the first look, {self.first:,}. Raise it.")

    def looks(self) -> list[int]:
        return [*range(self.first, self.last, self.every)[: MOST_LOOKS + 1], self.last]


def _looks(value: Any) -> tuple[int, ...]:
    if isinstance(value, Mapping):
        value = from_table(_Regular, value).looks()
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise refusal("a list such as [100, 200], or { first, every, last }", value)
    given = enumerate(islice(value, MOST_LOOKS + 1), start=1)
    looks = tuple(inside(f"look {number}", parse, Size, look) for number, look in given)
    if not 0 < len(looks) <= MOST_LOOKS:
        raise ProtocolError("", f"give between 1 and {MOST_LOOKS:,} looks.")
    for earlier, later in pairwise(looks):
        if later <= earlier:
            problem = f"{later:,} follows {earlier:,}. Give running totals, each above the last."
            raise ProtocolError("", problem)
    return looks


def _day(value: Any) -> date:
    try:
        return date.fromisoformat(str(value)[:10])
    except ValueError:
        raise refusal("a date, such as 2025-03-31", value) from None


@spec
class Schedule(Spec):
    """When the interim analyses and the final analysis (the looks) are conducted.

    Parameters
    ----------
    looks : sequence of int or mapping
        The running total at each look, or `{"first": 100, "every": 50, "last": 400}`.
    by : "outcomes", "randomized", "events" or "time", default "outcomes"
        What the looks count. "time" counts the outcome's `unit`. A time to an event counts "events"
        or, by default, those randomized.
    lag : int, default 0
        How many more participants are randomized while an outcome is awaited.
    max_participants : int, optional
        The maximum sample size. By default the last look. Looks by time need it, and so does a
        simulation of looks by events.
    follow_up : float, optional
        For a time to an event, the longest follow-up of a simulated participant.
    delay : float, optional
        The time from randomization to the outcome, in place of `lag`.
    start : date or str, optional
        The date from which looks by time count. By default that of the first enrollment.
    resize : Resize, optional
        Sample size re-estimation.
    ignore_missing : bool, optional
        If true, re-estimation and predictive probabilities suppose that the last look has every
        outcome. By default they allow for the missing ones.
    decision_lag : int, optional
        How many more participants are randomized, as before, between an interim analysis's data
        cut and the moment at which its decisions take effect.
    decision_delay : float, optional
        The time from that cut to that moment, in the outcome's `unit`, in place of `decision_lag`.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Schedule({"first": 100, "every": 100, "last": 300}, lag=20).looks
    (100, 200, 300)
    """

    looks: Annotated[Sequence[int], PlainValidator(_looks)]
    _: KW_ONLY
    by: Annotated[By, one_of(By)] = "outcomes"
    lag: Annotated[Whole, Field(le=MOST_PARTICIPANTS)] = 0
    max_participants: Size | None = None
    follow_up: Positive | None = None
    delay: Positive | None = None
    start: Annotated[date, PlainValidator(_day)] | None = None
    resize: Annotated[Resize, table(Resize)] | None = None
    ignore_missing: Flag | None = None
    decision_lag: Annotated[Whole, Field(le=MOST_PARTICIPANTS)] | None = None
    decision_delay: Positive | None = None

    is_planned: ClassVar[bool] = True  # see `protocol.finished`

    def __post_init__(self) -> None:
        object.__setattr__(self, "ignore_missing", self.ignore_missing or None)
        object.__setattr__(self, "decision_lag", self.decision_lag or None)
        self._check_decision_delay()
        last = self.looks[-1]
        reach = last + (self.lag if self.by == "outcomes" else 0)
        if self.delay and self.lag:
            raise ProtocolError("delay", "is a lag in calendar time. Keep one of the two.")
        if self.start and self.by != "time":
            raise ProtocolError("start", 'is for looks by = "time". Remove it.')
        if self.delay and self.by == "outcomes":
            reach = MOST_PARTICIPANTS
        if self.by == "time":
            if self.max_participants is None or self.lag:
                raise ProtocolError(
                    "by", "looks by time need max_participants, and a delay in place of any lag."
                )
        elif self.by == "events":
            if self.size < last:
                problem = f"{self.size:,} participants cannot have {last:,} events. Raise it."
                raise ProtocolError("max_participants", problem)
        elif not last <= self.size <= reach:
            raise ProtocolError(
                "max_participants",
                f"{self.size:,} does not fit the last look, by which "
                f"{f'{last:,} to {reach:,}' if reach > last else f'{last:,}'} are randomized. "
                f"Remove it, or make the last look {self.size:,}. If the looks count events, add "
                'by = "events".',
            )

    def _check_decision_delay(self) -> None:
        field = "decision_delay" if self.decision_delay else "decision_lag"
        if self.decision_delay and self.decision_lag:
            raise ProtocolError(field, "is a decision_lag in calendar time. Keep one of the two.")
        if self.has_decision_delay and not self.last_look:
            problem = "follows an interim analysis, and there is none. Add one, or remove this."
            raise ProtocolError(field, problem)

    @property
    def has_decision_delay(self) -> bool:
        """Whether an interim analysis takes effect only some time after its data cut."""
        return bool(self.decision_delay or self.decision_lag)

    @property
    def size(self) -> int:
        """The most participants that are randomized."""
        return MOST_PARTICIPANTS if self.is_open_ended else self.max_participants or self.looks[-1]

    @property
    def greatest_size(self) -> int:
        """The same, if re-estimation takes all that it may."""
        return (self.resize and self.resize.max_participants) or self.size

    def resized(self, extent: int) -> "Schedule":
        """With its last look at so many participants or, if those set the looks, events."""
        most = self.max_participants if self.by == "events" else None
        return self.replace(looks=[*self.looks[:-1], extent], resize=None, max_participants=most)

    @property
    def extent(self) -> int:
        """In events, if those set the looks, and otherwise in participants."""
        return self.looks[-1] if self.by == "events" else self.size

    @property
    def last_look(self) -> int:
        """Counted from 0."""
        return len(self.looks) - 1

    @property
    def randomized_by_look(self) -> list[int]:
        return [self.counts(look)[1] for look in range(len(self.looks))]

    @property
    def is_open_ended(self) -> bool:
        return self.by == "events" and self.max_participants is None

    @property
    def is_uneven(self) -> bool:
        """Whether the looks say nothing of how many are randomized."""
        return self.by in ("events", "time")

    @property
    def unit(self) -> str:
        return "participants" if self.by == "randomized" else self.by

    @property
    def wait(self) -> float:
        """For an assessment: the delay or else the lag, of which a trial has only one."""
        return self.delay or self.lag

    @property
    def ends_follow_up(self) -> bool:
        """Whether the last look waits for everyone's outcomes."""
        is_of_all = bool(self.resize) or self.looks[-1] >= self.size
        return is_of_all and self.by in ("outcomes", "randomized")

    def suited_to(self, follow_up: FollowUp) -> "Schedule":
        """With what its looks count by default. A lag or a delay is left to the checks."""
        if self.by == "outcomes" and not (self.lag or self.delay):
            return self.replace(by=follow_up.default_by)
        return self

    def counts(self, look: int) -> tuple[int, int]:
        """The outcomes seen and the participants randomized at a look, counted from 0.

        By events, those are the events and the fewest who could have had them. By time, both
        are the time.
        """
        planned = self.looks[look]
        if self.by == "time":
            return planned, planned
        if self.by != "randomized":
            return planned, min(planned + self.lag, self.size)
        return (planned if planned == self.size else max(planned - self.lag, 0)), planned

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        table = Spec.to_table(self, defaults=defaults)
        if not defaults and (regular := self._as_regular()):
            table["looks"] = regular.to_table()
        return table

    def describe(self, follow_up: FollowUp, time: str | None) -> str:
        if regular := self._as_regular():
            when = f"{regular.first:,}, then every {regular.every:,}, and last at {regular.last:,}"
        else:
            when = listing((f"{look:,}" for look in self.looks), most=40)
        unit = f"{self.unit} randomized" if self.by == "randomized" else self.unit
        if self.by == "time":
            unit = f"{time} from {self.start or 'the first enrollment'}"
        size = (
            "until the last look"
            if self.is_open_ended
            else f"at most {counted(self.size, 'participant')}"
        )
        text = f"It randomizes {size} and has {counted(len(self.looks), 'look')}, at {when} {unit}."
        if self.lag:
            text += f" An outcome is known after {self.lag:,} more have been randomized."
        if self.delay:
            text += f" An outcome is known {self.delay:g} {time} after randomization."
        if self.has_decision_delay:
            text += f" {self.describe_decision_delay(time)}"
        if self.resize:
            text += f" {self.resize.describe()}"
        return " ".join([text, *follow_up.describe(self)])

    def describe_decision_delay(self, time: str | None) -> str:
        """In words, with the outcome's unit of `time`."""
        if self.decision_lag:
            when = f"once {self.decision_lag:,} more have been randomized since"
        else:
            when = f"{self.decision_delay:g} {time} after"
        return (
            f"An interim analysis takes effect {when} its data cut. Until then, enrollment goes on "
            "under the allocation in force."
        )

    def _as_regular(self) -> _Regular | None:
        if len(self.looks) < 5:
            return None
        regular = _Regular(self.looks[0], self.looks[1] - self.looks[0], self.looks[-1])
        return regular if regular.looks() == list(self.looks) else None
