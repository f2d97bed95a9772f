"""A ledger's data and its audit trail, as tables."""

import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.base.errors import DataError
from adaptrial.conduct.audit.as_recorded import Statistics, statistics_of
from adaptrial.conduct.audit.dispositions import disposition_frame, report_frames, withdrawn_column
from adaptrial.conduct.audit.participants import recorded_values, with_endpoint
from adaptrial.conduct.audit.replayer import LedgerReplayer
from adaptrial.conduct.commands.command import Command
from adaptrial.conduct.commands.dispatch import command_in
from adaptrial.conduct.commands.report import Report
from adaptrial.conduct.commands.wording import by_arm
from adaptrial.conduct.export import course, held_looks
from adaptrial.conduct.export.history import Attached, HistoryWriter
from adaptrial.conduct.storage.entries import Entry, legible
from adaptrial.conduct.storage.records import LedgerState, Participant, Value
from adaptrial.conduct.storage.stretches import Part
from adaptrial.data.parsing.spelling import as_in_file
from adaptrial.models import Outcome
from adaptrial.protocol.data_map import propensity_column
from adaptrial.protocol.endpoints.columns import column_of

TRAIL_COLUMNS = [
    "entry",
    "time",
    "operator",
    "action",
    "participant",
    "details",
    "reason",
    "software",
    "hash",
]
HISTORY = "adaptrial_history"  # among the data's `attrs`
_WITHHELD = "withheld, as the participant forbids the use of their data"


class Export(tuple[pd.DataFrame, pd.DataFrame]):
    """The data and the audit trail, as a pair. `events` has the further tables, by their kind."""

    events: dict[str, pd.DataFrame]
    history: bytes  # for a file beside the data's, by which those are analyzed as the ledger is


def exported(entries: Iterable[Entry], parts: Sequence[Part], replayer: LedgerReplayer) -> Export:
    """`parts` are the same entries, as the replayer has followed them."""
    everyone = replayer.ledger.participants.values()
    barred = {each.name: each for each in everyone if each.forbids_data_use}
    data, writer = (
        data_file(replayer),
        HistoryWriter(barred, _statistics(parts, replayer) if barred else {}),
    )
    found = Export((data, audit_trail(writer.taking(entries), writer.barred)))
    history = writer.finished()
    data[course.COLUMN] = str(course.Course.of_ledger(replayer))
    data[held_looks.COLUMN] = pd.Series(held_looks.spellings(replayer), dtype=object)
    data.attrs[HISTORY] = Attached.of(history)
    found.events, found.history = report_frames(replayer.ledger), history.content
    return found


def _statistics(parts: Sequence[Part], replayer: LedgerReplayer) -> dict[int, Statistics]:
    """Of each look, from all that it saw. There are none without a user's model that it needs."""
    protocol = replayer.ledger.protocol
    if protocol.user_function and not replayer.model:
        return {}
    whole = LedgerReplayer(replayer.times, replayer.model).follow(parts)
    latest = None if whole.is_off_plan else protocol
    return {step.event.number: statistics_of(step, latest) for step in whole.steps}


def data_file(replayer: LedgerReplayer) -> pd.DataFrame:
    """Under blocks or minimization, its propensities are not conditional on earlier assignments."""
    protocol, participants = replayer.ledger.protocol, replayer.ledger.participants.values()
    structure = protocol.model.structure
    later = [variable.name for variable in structure.later_variables]
    columns: dict[str, list[Value]] = {
        "participant": [participant.name for participant in participants],
        "arm": [participant.arm for participant in participants],
    }
    others = (*protocol.covariates, *protocol.described, *protocol.analysis.set_columns, *later)
    parts = [
        pd.DataFrame(columns),
        *(_written_outcomes(participants, *each) for each in protocol.outcomes.items()),
        pd.DataFrame({name: recorded_values(replayer.ledger, name) for name in others}),
    ]
    frame = pd.concat(parts, axis=1)
    frame = frame.assign(**replayer.dating().for_data_file())
    frame = pd.concat([frame, disposition_frame(replayer.ledger)], axis=1)
    if "withdrawn" not in frame:  # as a baseline column may be called
        frame["withdrawn"] = withdrawn_column(list(participants))
    record = replayer.allocation_record()
    for arm, name in enumerate(protocol.arm_names):
        frame[propensity_column(name)] = record.probabilities(0, slice(None), 0, arm)
    if record.later_stages is not None:
        is_pending = frame[later[1::2]].isna()
        frame[structure.later_propensity_columns] = np.where(
            is_pending, np.nan, record.later_stages[0]
        )
    try:
        return as_in_file(frame, protocol)
    except DataError as error:  # endpoints that share a column of the user's files
        note = f"The data have adaptrial's own names and codes, and not those of [data]: {error}"
        warnings.warn(note, stacklevel=4)
        return frame


def _written_outcomes(
    participants: Iterable[Participant], endpoint: str, family: Outcome
) -> pd.DataFrame:
    """As in a file: by their labels, or as whole numbers, and each count with its exposure."""
    outcome, own = family.columns[0], [with_endpoint(p, endpoint).values for p in participants]
    frame = pd.DataFrame({role: [values.get(role) for values in own] for role in family.columns})
    if family.labels:
        frame[outcome] = frame[outcome].map(family.labels).astype(object)
    elif family.is_whole_number:
        frame[outcome] = frame[outcome].astype("Int64")
    if "exposure" in frame:
        is_unstated = frame["exposure"].isna() & frame[outcome].notna()
        frame["exposure"] = frame["exposure"].astype(float).mask(is_unstated, 1.0)
    return frame.rename(columns=lambda role: column_of(endpoint, role))


def audit_trail(entries: Iterable[Entry], barred: Collection[str]) -> pd.DataFrame:
    """The `barred` participants forbid the use of their data."""
    rows, state = [], None
    for entry in entries:
        content, command = entry.content, command_in(entry)
        state, reason = content.state or state, content.arguments.get("reason")
        assert state is not None
        details = command.details(entry, state)
        if command.sets_allocation:
            details = [*details, *_in_force(state)]
        name = content.participant.name if content.participant else None
        if isinstance(command, Report):
            name = command.participant
        if name in barred and _may_have_data(command):
            details, reason = [_WITHHELD], reason and _WITHHELD
        rows.append(
            (
                entry.number,
                entry.time,
                entry.operator,
                command.action(entry),
                name,
                legible("; ".join(filter(None, details))),
                reason and legible(reason),
                sys.intern(", ".join(map(" ".join, entry.versions.items()))),
                entry.hash,
            )
        )
    return pd.DataFrame(rows, columns=TRAIL_COLUMNS)


def _may_have_data(command: Command[Any]) -> bool:
    if isinstance(command, Report):
        return command.topic == "adverse_events"
    return command.kind not in ("disposition", "withdraw")


def _in_force(state: LedgerState) -> Iterator[str]:
    """The arms that are not active, and the allocation."""
    for arm, status in zip(state.design.arms, state.status.arms, strict=True):
        if status != "active":
            yield f"{arm} is {status.replace('_', ' ')}"
    if state.has_ended:
        yield "the trial has ended"
    elif state.status.enrollment_stop:
        yield "enrollment has stopped"
    elif state.design.is_covariate_adjusted:
        yield "next allocation by covariates"
    else:
        yield f"next allocation {by_arm(state.design.arms, state.allocation)}"
