"""Each participant's disposition, from their row and from the files of events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.codes import Codebook, participant_identity
from adaptrial.base.disposition import AS_ASSIGNED, Disposition, Exclusion, Occurrence, Screening
from adaptrial.base.errors import DataError
from adaptrial.data.censoring import is_withdrawn
from adaptrial.data.disposition.columns import DispositionColumns, treatments
from adaptrial.data.disposition.consent import check_outcome_dates
from adaptrial.data.disposition.event_rows import TREATMENT, EventRows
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
            if TREATMENT in rows.table.columns:
                arms = (protocol.arm_names[arm] for arm in participants.arm.tolist())
                received = [own.received or arm for own, arm in zip(each, arms, strict=True)]
                _check_treatments(protocol, received, table, rows)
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


def _check_treatments(
    protocol: Protocol, received: list[str], table: Table, rows: EventRows
) -> None:
    """A participant's events all count under one treatment, which ADAE must not contradict."""
    known, place = treatments(protocol), _places(table, rows)[0]
    book, (codes, spelled) = Codebook(known), cells.texts(rows.table, TREATMENT)
    stated = np.array([known.get(book.find(text) or "", AS_ASSIGNED) for text in spelled], object)
    differs = (stated != AS_ASSIGNED)[codes] & (stated[codes] != np.array(received, object)[place])
    problem = (
        "is not the treatment under which the participant is counted. Name the one that each "
        'received: [data] columns = { received = "TRT01A" }. If some had two, say which events '
        "count under that one, by a condition on TRTA in [data.adverse_events] where."
    )
    rows.table.complain(TREATMENT, differs & (place >= 0), problem)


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
