"""Each participant's disposition, from their row and from the files of events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.codes import participant_identity
from adaptrial.base.disposition import Disposition, Exclusion, Occurrence, Screening
from adaptrial.base.errors import DataError
from adaptrial.data.censoring import is_withdrawn
from adaptrial.data.disposition.columns import DispositionColumns
from adaptrial.data.disposition.consent import check_outcome_dates
from adaptrial.data.disposition.event_rows import EventRows
from adaptrial.data.disposition.values import is_before_enrollment
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol


def with_dispositions(
    participants: Participants,
    protocol: Protocol,
    table: Table,
    stated: DispositionColumns,
    files: Sequence[EventRows],
) -> Participants:
    """The participants are in the table's order."""
    enrolled, each, screening = participants.days_enrolled, None, None
    if stated.roles:
        each = stated.resolved(protocol, participants.arm)
        if enrolled is not None:
            named = replace(table, names_participants=True)
            stated.check_dates(named, enrolled)
            check_outcome_dates(named, protocol, participants, stated.days("withdrew_consent"))
        table.raise_problems()
    for rows in files:
        if rows.kind == "screening":
            screening = Screening.of(cast(list[Exclusion], rows.events))
        else:
            each = _with_events(each or _only_withdrawn(participants), table, rows, enrolled)
        rows.table.raise_problems()
    return replace(participants, dispositions=each, screening=screening)


def _only_withdrawn(participants: Participants) -> list[Disposition]:
    kinds = Disposition(), Disposition(withdrawn=Occurrence())
    return [kinds[has_left] for has_left in is_withdrawn(participants).tolist()]


def _with_events(
    each: list[Disposition], table: Table, rows: EventRows, enrolled: Floats | None
) -> list[Disposition]:
    place, is_stranger = _places(table, rows)
    problem = f"is not a participant in {table.source}. Check the spelling."
    rows.table.complain("participant", is_stranger, problem)
    is_barred = np.array([own.forbids_data_use for own in each]) & (rows.kind == "adverse_events")
    is_used = (place >= 0) & ~is_barred[place]
    if enrolled is not None:
        is_early = is_used & is_before_enrollment(rows.days, enrolled[place])
        rows.table.complain(rows.date_role, is_early, rows.early_problem)
    gathered: list[list[Any]] = [[] for _ in each]
    for row in np.flatnonzero(is_used).tolist():
        gathered[place[row]].append(rows.events[row])
    return [
        own._replace(**{rows.kind: tuple(events)}) if events else own  # type: ignore[arg-type]
        for own, events in zip(each, gathered, strict=True)
    ]


def _places(table: Table, rows: EventRows) -> tuple[Integers, Mask]:
    """Each event's participant, or -1; and the events of those whom the data do not know at all."""
    if "participant" not in table.columns:
        raise DataError(
            f"{table.source}: has no column of participants, by which to join {rows.table.source}. "
            'Name it in the protocol: [data] columns = { participant = "..." }.'
        )
    codes, spelled = cells.texts(table, "participant")
    known = {name: row for row, name in enumerate(spelled.map(participant_identity)[codes])}
    codes, spelled = cells.texts(rows.table, "participant")
    identities = list(map(participant_identity, spelled))
    place = np.array([known.get(name, -1) for name in identities], int)
    is_excused = np.array([name in table.left_out or not name for name in identities], bool)
    return place[codes], ((place < 0) & ~is_excused)[codes]
