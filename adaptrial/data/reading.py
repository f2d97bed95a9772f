"""Reading a trial's participants, checked against its protocol and in order of enrollment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.errors import DataError
from adaptrial.base.prose import suggestion
from adaptrial.data.columns.baseline import check_allowed, read_described
from adaptrial.data.columns.covariates import (
    MOST_COLUMNS,
    CovariateColumn,
    check_complete,
    read_planned,
)
from adaptrial.data.columns.flags import read_flags, require_flags
from adaptrial.data.columns.identifiers import check_identifiers, check_unmapped
from adaptrial.data.columns.numeric_codes import check_codes
from adaptrial.data.columns.outcomes import Outcomes, check_blanks
from adaptrial.data.columns.paths import read_paths
from adaptrial.data.columns.propensities import read_log
from adaptrial.data.columns.timing import OutcomeReader, Timing, is_timed
from adaptrial.data.disposition.columns import read_dispositions
from adaptrial.data.disposition.consent import withhold
from adaptrial.data.disposition.event_files import event_notes, maps_events, split_events
from adaptrial.data.disposition.event_rows import EventRows
from adaptrial.data.disposition.gathering import with_dispositions
from adaptrial.data.further_endpoints import (
    check_counts,
    needed_columns,
    read_further,
    table_for,
    with_shared_dates,
)
from adaptrial.data.joining.reader import checked_sources, file_hashes, read_data
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.counts import has_counts, spread_out
from adaptrial.data.parsing.spelling import respell
from adaptrial.data.parsing.table import Data, Source, Table, require
from adaptrial.data.participants import UNSURE_ENDS, Dates, Participants
from adaptrial.data.visits import with_visits_as_endpoints
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import disposition_columns, is_covariate
from adaptrial.protocol.endpoints.visits import own_columns


def read_participants(protocol: Protocol, data: Data, *, checks_codes: bool = True) -> Participants:
    """Values that a ledger has already accepted are not checked for likely missing codes."""
    sources, events, hashes = _files(protocol, data)
    table, batches = _table(protocol, sources)
    as_written = table.with_columns(dict(table.columns))
    respell(table, protocol)
    stated = read_dispositions(table, protocol)
    withhold(table, protocol, stated.forbids_data_use)
    excused = False if stated.has_left is None else stated.has_left
    check_blanks(as_written, protocol, excused)
    arm = read_arms(table, protocol.arm_names)
    outcomes, timing = OutcomeReader.of(table, protocol).read()
    further = read_further(table, protocol, outcomes, excused)
    log = read_log(table, protocol.arm_names, arm)
    has_outcome = ~np.isnan(outcomes.as_given)
    check_allowed(table, protocol)
    if checks_codes:
        check_codes(table, protocol)
    covariates = _covariates(table, protocol, has_outcome)
    others = [name for name in protocol.described if name in table.columns]
    described = {name: read_described(table, protocol, name) for name in others}
    flags = read_flags(table, protocol)
    paths = read_paths(table, protocol.model.structure, has_outcome)
    check_identifiers(table)
    check_unmapped(table, arm)
    table.raise_problems()
    participants = replace(
        _participants(table, protocol, arm, outcomes, timing, covariates, paths.steps),
        log=log,
        later_log=paths.log,
        file_hash=None if hashes else table.file_hash,
        file_hashes=hashes,
        batches=None if batches is None else tuple(batches.tolist()),
        described=described,
        flags=flags,
        withdrawn=stated.has_left,
        unread=table.unread,
        notes=(*table.notes, *event_notes(protocol, events)),
        further={
            name: _participants(
                table_for(table, protocol, name), protocol.for_endpoint(name), arm, *found, {}, {}
            )
            for name, found in further.items()
        },
    )
    participants = with_dispositions(participants, protocol, table, stated, events)
    if timing.enrolled is not None:
        participants = participants.take(np.argsort(timing.enrolled, kind="stable"))
    return with_shared_dates(table, protocol, participants)


def _files(
    protocol: Protocol, data: Data
) -> tuple[list[Source], list[EventRows], dict[str, str | None]]:
    """Those of participants, those of events, and each one's hash if there are several."""
    sources, events = checked_sources(data), list[EventRows]()
    hashes = file_hashes(sources) if len(sources) > 1 else {}
    if len(sources) > 1 or maps_events(protocol):
        sources, events = split_events(protocol, sources)
    if not sources and events:
        raise DataError(f"{events[0].table.source}: add the file with a row for each participant.")
    return sources, events, hashes


def _participants(
    table: Table,
    protocol: Protocol,
    arm: Integers,
    outcomes: Outcomes,
    timing: Timing,
    covariates: Mapping[str, CovariateColumn],
    steps: Mapping[str, CovariateColumn],
) -> Participants:
    """With one endpoint, in the file's order."""
    if protocol.schedule.by == "time" and timing.are_ends_unsure:
        raise DataError(f"{table.source}: the looks are set by time. {UNSURE_ENDS}")
    values, unit = protocol.outcome.counted_as(outcomes.as_given), timing.days_in_unit or 1
    outcome_rows = table.rows_of("outcome")
    dates = Dates(
        enrolled=None if timing.enrolled is None else timing.enrolled / unit,
        observed=timing.observed,
        ended=None if timing.ended is None else timing.ended / unit,
        days_in_unit=timing.days_in_unit,
    )
    return replace(
        Participants.of(protocol, arm, values, outcomes.exposure, covariates, steps, dates),
        rows=table.rows,
        clipped=tuple(pd.unique(outcome_rows[np.abs(values - outcomes.as_given) > 0]).tolist()),
        has_dates=timing.has_dates,
        are_ends_unsure=timing.are_ends_unsure,
    )


def _table(protocol: Protocol, data: Data) -> tuple[Table, Integers | None]:
    """With a row for each participant and every column that is needed; and where batches end."""
    family, mapped, batches = protocol.outcome, protocol.data.columns or {}, None
    table = read_data(data, protocol, ("arm", *family.columns, *protocol.covariates))
    table = with_visits_as_endpoints(table, protocol)
    if has_counts(table, family, "n" in mapped):
        check_counts(table, protocol)
        if "outcome" not in table.columns:  # beside counts of events, these are counts too
            for role in disposition_columns(protocol):
                table.columns.pop(role, None)
        table, batches = spread_out(table)
    needed = ["arm", *OutcomeReader.of(table, protocol).needed_columns(), *protocol.covariates]
    optional = {*own_columns(protocol), *([] if batches is None else ["participant"])}
    needed += [role for role in mapped if role not in optional]
    needed += protocol.analysis.baseline_columns
    if is_timed(protocol) or ("ended" in mapped and not is_covariate(protocol, "ended")):
        needed.append("enrolled")
    needed += [variable.name for variable in protocol.model.structure.later_variables]
    require_flags(table, protocol)
    require(table, protocol, [*needed, *needed_columns(table, protocol)])
    if not len(table.rows):
        raise DataError(f"{table.source}: has no participants. Add a row for each.")
    return table, batches


def read_arms(table: Table, names: Sequence[str], stated: Mask | bool = True) -> Integers:
    """-1 for a row that has none. Only the `stated` rows must."""
    codes, spelled = cells.texts(table, "arm")
    places = map(Codebook(names).place, spelled)
    arm = np.array([-1 if place is None else place for place in places])[codes]
    if (unknown := stated & (arm < 0)).any():
        hint = suggestion(spelled[codes[np.argmax(unknown)]], names)
        table.complain(
            "arm", unknown, f"is not an arm of the protocol. {hint} Or map it in [data] arms."
        )
    return arm


def _covariates(table: Table, protocol: Protocol, has_outcome: Mask) -> dict[str, CovariateColumn]:
    found = {name: read_planned(table, protocol, name) for name in protocol.covariates}
    columns = sum(len(covariate.levels or [0]) for covariate in found.values())
    if columns > MOST_COLUMNS and not table.problems:
        problem = f"the covariates have {columns:,} categories, and the limit is {MOST_COLUMNS}."
        table.problems.append(f"{problem} Group them.")
    for name in protocol.outcome.covariates or () if protocol.model.user_model else ():
        lacking = np.isnan(found[name].values) & has_outcome
        table.complain(name, lacking, "is missing, and your PyMC model needs it. Fill it in.")
    check_complete(table, protocol, found)
    return found
