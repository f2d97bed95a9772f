"""Times to an event, in a table that has only the dates on which they ended."""

import numpy as np
import pandas as pd

from adaptrial.conduct.audit.participants import date_roles
from adaptrial.conduct.intake.date_columns import EntryDays
from adaptrial.conduct.intake.dates import as_days
from adaptrial.conduct.storage.records import Participant, Value
from adaptrial.data.columns.timing import EventTimeReader, Timing
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol


def has_only_ends(table: Table, view: Protocol) -> bool:
    """The table has the one endpoint whose `view` this is."""
    return "ended" in date_roles(view) and "ended" in table.columns and "time" not in table.columns


def times_from_dates(
    table: Table,
    view: Protocol,
    made: EntryDays,
    participants: list[Participant | None],
    dates: dict[str, list[Value]],
) -> pd.Series:
    """Each runs from the enrollment that the table states, or else from the ledger's."""
    ends, stated = dates["ended"], dates.get("enrolled") or [None] * len(participants)
    starts = [
        _start(made, participant, own) if participant and end is not None else end
        for participant, own, end in zip(participants, stated, ends, strict=True)
    ]
    is_mixed = np.array([type(a) is not type(b) for a, b in zip(starts, ends, strict=True)], bool)
    problem = "must be in the same form as the enrollment: both dates, or both numbers."
    table.complain("ended", is_mixed, problem)
    enrolled, ended = (np.array(list(map(_number, each)), float) for each in (starts, ends))
    reader, has_dates = EventTimeReader(table, view), any(isinstance(end, str) for end in ends)
    unit = reader.days_in_unit("ended") if has_dates else None
    timing = Timing(enrolled, ended=np.maximum(ended, enrolled), days_in_unit=unit)
    return reader.times_from_dates(timing)


def _start(made: EntryDays, participant: Participant, stated: Value) -> Value:
    known = participant.values.get("enrolled") if stated is None else stated
    return made.text(participant.assignment_entry) if known is None else known


def _number(value: Value) -> float | None:
    return as_days(value) if isinstance(value, str) else value
