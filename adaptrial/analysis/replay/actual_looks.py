"""Looks that the user says were held: by count, by exact cut, or by date.

After `..`, a look may also say when its decisions took effect.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from adaptrial.base.errors import InputError
from adaptrial.data.cut import read_moment
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event

LAST_DAY = 100_000  # since 1970; a later time is no date

When = int | str | date
ActualLooks = Sequence[When] | When | None


class StatedDecision(NamedTuple):
    """When a look took effect: by the counts then, or by its date."""

    text: str
    randomized: int | None = None
    outcomes: int | None = None
    before_day: float | None = None


class ActualLook(NamedTuple):
    """`number` is in the schedule's units or, with `randomized`, in outcomes."""

    number: int | None = None
    randomized: int | None = None
    before_day: float | None = None
    time: float | None = None  # up to which times to an event were followed
    effect: StatedDecision | None = None


def as_text(looks: ActualLooks) -> str:
    several = isinstance(looks, Iterable) and not isinstance(looks, str)
    given = [] if looks is None else looks if several else [looks]
    return ",".join(map(str, given))  # type: ignore[arg-type]


def read_looks(looks: ActualLooks, participants: Participants) -> list[ActualLook]:
    texts = filter(None, map(str.strip, as_text(looks).split(",")))
    return [_read(text, participants) for text in texts]


def _read(text: str, participants: Participants) -> ActualLook:
    cut, has_effect, effect = map(str.strip, text.partition(".."))
    found = _read_cut(cut, participants)
    return found._replace(effect=_read_effect(effect, text)) if has_effect else found


def _read_effect(text: str, look: str) -> StatedDecision:
    if counts := re.fullmatch(r"(?:(\d{1,12})/)?(\d{1,12})", text):
        outcomes, randomized = int(counts[1]) if counts[1] else None, int(counts[2])
        if (outcomes or 0) <= randomized:
            return StatedDecision(text, randomized, outcomes)
    try:
        return StatedDecision(text, before_day=read_moment(text, "looks").before)
    except InputError:
        raise InputError(
            f"looks: {look!r} does not say when it took effect. After '..', give the number "
            "randomized by then, outcomes/randomized, or a date such as 2024-04-20."
        ) from None


def _read_cut(text: str, participants: Participants) -> ActualLook:
    if cut := re.fullmatch(r"(\d{1,12})/(\d{1,12})@(\d{4}-\d\d-\d\d.*)", text):
        if not participants.has_dates:
            raise InputError(
                f"looks: {text!r} has a date, but the data have no dates of enrollment. Add them, "
                "or give the cut's time as a number."
            )
        days = read_moment(cut[3], "looks").start
        return ActualLook(int(cut[1]), int(cut[2]), time=days / (participants.days_in_unit or 1))
    if counts := re.fullmatch(
        r"(\d{1,12})(?:\.0)?(?:/(\d{1,12})(?:@(-?\d+\.?\d*(?:e[+-]?\d+)?))?)?", text
    ):
        randomized = int(counts[2]) if counts[2] else None
        time = float(counts[3]) if counts[3] else None
        return ActualLook(int(counts[1]), randomized, time=time)
    try:
        moment = read_moment(text, "looks")
    except InputError:
        problem = "is not a count, a cut such as 100/120 or a date such as 2024-03-31"
        raise InputError(f"looks: {text!r} {problem}.") from None
    return ActualLook(before_day=moment.before)


def cut_of(event: Event, time: float | None) -> str:
    """How to give this look exactly: its outcomes, those randomized by then, and its time."""
    return f"{event.outcomes}/{event.randomized}" + ("" if time is None else f"@{time:.15g}")


def with_dates(cuts: str, participants: Participants) -> str:
    """The same cuts for a reader, with each time as a date in UTC if the data have dates."""

    def dated(time: re.Match[str]) -> str:
        days = float(time[1]) * (participants.days_in_unit or 1)
        if not abs(days) < LAST_DAY:
            return time[0]
        moment = np.datetime64(10 * round(days * 8_640_000_000), "us")  # as exact as the number
        return f"@{np.datetime_as_string(moment, 'auto', 'UTC')}"

    return re.sub(r"@(.+?)(?=,|\.\.|$)", dated, cuts) if participants.has_dates else cuts
