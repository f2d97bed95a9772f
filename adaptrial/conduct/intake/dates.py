"""The dates of enrollment and of outcomes that users state, apart from the times of entries.

They are kept among a participant's values: a date as ISO text, and a plain number as it is.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from adaptrial.conduct.storage.records import Participant

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_text(days: float) -> str:
    moment = _EPOCH + timedelta(milliseconds=round(days * 86_400_000))
    return moment.date().isoformat() if days.is_integer() else moment.isoformat()


def as_moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@lru_cache(maxsize=2**17)  # many share a date, and each one's time is read several times
def as_days(text: str) -> float:
    return as_moment(text).timestamp() / 86400


def stated_day(participant: Participant, role: str) -> float | None:
    """In days since 1970, if a date was stated."""
    value = participant.values.get(role)
    return as_days(value) if isinstance(value, str) else None


def are_numbers(participants: Sequence[Participant], role: str) -> bool:
    """Whether plain numbers can stand for the dates, which they cannot be mixed with."""
    return are_stated(participants, role, float)


def are_stated(participants: Sequence[Participant], role: str, form: type = str) -> bool:
    """For everyone who could have one."""
    values = (p.values.get(role) for p in participants if role == "enrolled" or p.outcome_entry)
    return isinstance(next(values, None), form) and all(isinstance(each, form) for each in values)
