"""Participants and outcomes on their way into a ledger, read as any data file is."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.codes import participant_identity
from adaptrial.conduct.audit.participants import date_roles, with_endpoint
from adaptrial.conduct.commands.disposition import SetDisposition, kept_values
from adaptrial.conduct.commands.participants import LOST, is_lost
from adaptrial.conduct.commands.record import Record, corrections
from adaptrial.conduct.intake.date_columns import read_dates
from adaptrial.conduct.intake.disposition_columns import disposition_changes, tells_treatment
from adaptrial.conduct.intake.new_participants import is_missing, is_same
from adaptrial.conduct.intake.outcome_columns import (
    Columns,
    check_composites,
    endpoints_in,
    needed_columns,
    plain,
    read_endpoints,
)
from adaptrial.conduct.storage.records import Participant, Value, Values
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.data.columns.baseline import check_allowed, read_described
from adaptrial.data.columns.covariates import read_planned
from adaptrial.data.columns.flags import read_flags
from adaptrial.data.columns.numeric_codes import check_codes
from adaptrial.data.columns.outcomes import outcome_columns
from adaptrial.data.columns.paths import read_step
from adaptrial.data.disposition.columns import DispositionColumns, read_dispositions
from adaptrial.data.disposition.consent import withhold
from adaptrial.data.joining.reader import read_data
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.spelling import respell
from adaptrial.data.parsing.table import Data, Table, read_table, require
from adaptrial.data.reading import read_arms
from adaptrial.data.visits import has_row_for_each_visit, with_visits_as_endpoints
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import disposition_columns
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.visits import own_columns


class Changes(NamedTuple):
    """What a table has to say that is news."""

    records: list[Record]
    withdrawn: list[str]
    dispositions: list[SetDisposition]
    withheld: int  # participants whose values were passed over, as they forbid their use
    before: list[Participant]  # everyone in the table
    endpoints: list[str]  # whose outcomes the table has


def read_new_participants(ledger: StoredView, data: Data) -> list[tuple[str, Values]]:
    protocol = ledger.protocol
    table = read_table(data, protocol, ("participant", *protocol.covariates))
    require(table, protocol, ["participant"])
    respell(table, protocol)
    names = participant_names(table, ledger)
    participants = _participants_named(ledger, names)
    check_codes(table, protocol)
    columns = baseline_values(table, ledger) | read_dates(table, ledger, protocol, participants)
    table.raise_problems()
    # A value that is left empty may be recorded later.
    return list(zip(names, _by_row(columns, len(names), keeps_blanks=False), strict=True))


def table_of_outcomes(protocol: Protocol, data: Data) -> Table:
    """With the columns of one endpoint at least."""
    each = protocol.outcomes.items()
    columns = (column_of(name, role) for name, family in each for role in family.columns)
    table = read_data(data, protocol, ("participant", *columns), partial=True)
    others = {*own_columns(protocol), *protocol.analysis.set_columns}
    others |= {*disposition_columns(protocol), "withdrawn"}
    is_of_others = table.columns.keys() & others or _has_only_baseline(table, protocol)
    if not (endpoints_in(table, protocol) or is_of_others):
        require(table, protocol, ["participant", *outcome_columns(table, protocol)])
    return table


def _has_only_baseline(table: Table, protocol: Protocol) -> bool:
    """And no further column, which could be an outcome's under another name."""
    baseline = table.columns.keys() & {"enrolled", *protocol.covariates, *protocol.described}
    identifying = table.columns.keys() & {"participant", "arm"}
    return bool(baseline) and len(table.header) <= len(baseline | identifying)


def read_changes(
    ledger: StoredView,
    table: Table,
    reason: str | None,
    disclose: Callable[[list[str]], None],
    *,
    is_typed: bool,
) -> Changes:
    """Of whichever endpoints it has. `disclose` is told whose arms are about to be checked."""
    protocol = ledger.protocol
    table = _without_screened(table, ledger)
    is_by_visit = has_row_for_each_visit(table, protocol)
    table = with_visits_as_endpoints(table, protocol, partial=True)
    present = endpoints_in(table, protocol)
    require(table, protocol, ["participant", *needed_columns(table, protocol, present)])
    as_written = table.with_columns(dict(table.columns))
    respell(table, protocol)
    participants = _participants_named(ledger, names := participant_names(table, ledger))
    stated = read_dispositions(table, protocol)
    barred = _forbidding(participants, stated) & (not is_typed)  # which is refused instead
    for each in (as_written, table):
        withhold(each, protocol, barred)
    check_codes(table, protocol)
    baseline = baseline_values(table, ledger)
    excused = np.array([bool(each and each.withdrawn) for each in participants], bool)
    excused |= False if stated.has_left is None else stated.has_left
    columns = read_endpoints(as_written, table, ledger, participants, excused)
    columns[PRIMARY_ENDPOINT] = baseline | columns.primary
    _check_randomized(table, ledger, names, participants)
    disclose(_with_arms(table, protocol, participants) + _treated(stated, protocol, participants))
    _check_arms(table, protocol, participants)
    _check_steps(table, protocol, participants)
    table.raise_problems()
    rows = columns.map(lambda own: _by_row(own, len(names), keeps_blanks=not is_by_visit))
    for name, own in rows.items():
        _drop_absent(table, name, own)
    if barred.any():
        _drop_forbidden(rows, barred, kept_values(ledger))
    known = [each for each in participants if each]
    changes = _changes(table, ledger, known, rows, reason)
    named = replace(table, names_participants=True)
    dispositions = list(disposition_changes(named, stated, known, reason))
    table.raise_problems()
    marked = compress(known, () if stated.roles or stated.has_left is None else stated.has_left)
    withdrawn = [each.name for each in marked if not each.withdrawn]
    withheld = int(barred.sum()) if present or baseline else 0
    return Changes(changes, withdrawn, dispositions, withheld, known, present)


def _forbidding(participants: list[Participant | None], stated: DispositionColumns) -> Mask:
    """Those who forbid the use of their data, as the ledger or the table says."""
    found = np.array([bool(each and each.forbids_data_use) for each in participants], bool)
    return found | stated.forbids_data_use if stated.roles else found


def _drop_forbidden(rows: ByEndpoint[list[Values]], barred: Mask, kept: set[str]) -> None:
    """Their empty cells are no corrections."""
    for own, row in product(rows.values(), np.flatnonzero(barred).tolist()):
        own[row] = {name: value for name, value in own[row].items() if name in kept}


def _without_screened(table: Table, ledger: LedgerView) -> Table:
    """An export may have records of people who were screened, and never randomized."""
    if not table.may_be_screened:
        return table
    codes, spelled = cells.texts(table, "participant")
    is_kept = [
        participant_identity(name) not in table.may_be_screened or ledger.named(name) is not None
        for name in spelled[codes]
    ]
    return table.take(np.flatnonzero(is_kept))


def _drop_absent(table: Table, endpoint: str, rows: list[Values]) -> None:
    """An empty cell may erase a recorded value. The lack of a row in a joined file does not."""
    for role in list(rows[0]) if rows and table.origins else ():
        if origin := table.origins.get(_source_of(table, column_of(endpoint, role)) or ""):
            for row in np.flatnonzero(origin.row == 0).tolist():
                rows[row].pop(role, None)


def _source_of(table: Table, column: str) -> str | None:
    """A censoring flag may stand for the event, and the date of its end for a time."""
    stem = column.removesuffix("event").removesuffix("time")
    other = stem + {"event": "censored", "time": "ended"}.get(column.removeprefix(stem), "")
    return next(filter(table.columns.__contains__, (column, other)), None)


def _participants_named(ledger: LedgerView, names: list[str]) -> list[Participant | None]:
    lookup = ledger.in_memory() if len(names) > ledger.last.number / 20 else ledger
    return list(map(lookup.named, names))


def _changes(
    table: Table,
    ledger: LedgerView,
    participants: list[Participant],
    rows: ByEndpoint[list[Values]],
    reason: str | None,
) -> list[Record]:
    protocol, news, corrected = ledger.protocol, ByEndpoint[list[Values]](), dict[str, list[int]]()
    for name, view in protocol.views.items():
        covariates = ledger.state.design.covariates if name == PRIMARY_ENDPOINT else ()
        news[name], is_dated = [], "ended" in date_roles(view)
        for row, (participant, values) in enumerate(zip(participants, rows[name], strict=True)):
            before = with_endpoint(participant, name).values
            news[name].append(_news(ledger, before, values, is_dated))
            for role in corrections(before, news[name][row], covariates):
                corrected.setdefault(column_of(name, role), []).append(row)
    if not (reason or "").strip():
        _refuse_corrections(table, corrected)
    check_composites(table, protocol, participants, news)
    records, corrected_rows = [], set[int]().union(*corrected.values())
    for row, participant in enumerate(participants):
        further = {name: own for name in protocol.further_views if (own := news[name][row])}
        if news.primary[row] or further:
            given = reason if row in corrected_rows else None, table.file_hash or None
            records.append(Record(participant.name, news.primary[row], *given, further or None))
    return records


def _refuse_corrections(table: Table, corrected: dict[str, list[int]]) -> None:
    """The rows are by column."""
    problem = "differs from what the ledger holds. If it is a correction, give a reason (--reason)."
    for column, rows in corrected.items():
        if shown := _source_of(table, column):
            table.complain(shown, np.isin(np.arange(len(table.rows)), rows), problem)


def _news(ledger: LedgerView, before: Values, values: Values, is_dated: bool) -> Values:
    news = {n: v for n, v in values.items() if _is_news(ledger, n, before.get(n), v)}
    if "event" in values and news.keys() & {"time", "event"}:
        news |= {name: values[name] for name in ("time", "event")}
        if is_dated and before.get("ended") is not None:  # the old date is not the new time's
            news["ended"] = values.get("ended")
    return news


def _is_news(ledger: LedgerView, name: str, recorded: object, value: object) -> bool:
    """Another spelling of a category is not. A covariate that turns from number to text is."""
    if recorded == value:
        return False
    if (
        recorded is None
        or value is None
        or not (isinstance(recorded, str) or isinstance(value, str))
    ):
        return True
    changes_form = type(recorded) is not type(value) and name in ledger.state.design.covariates
    return changes_form or not is_same(ledger, name, recorded, value)


def participant_names(table: Table, ledger: LedgerView) -> list[str]:
    codes, spelled = cells.texts(table, "participant")
    cells.check_free_text(table, "participant", codes, spelled)
    names = [name.removeprefix("'") for name in spelled[codes]]
    is_empty = np.array([not name for name in names], bool)
    repeated = pd.Index(map(ledger.codes.participant, names)).duplicated(keep=False) & ~is_empty
    table.complain("participant", repeated, "appears more than once. Keep one row for each.")
    table.complain("participant", is_empty, "is empty. Fill it in.")
    return names


def _check_randomized(
    table: Table, ledger: LedgerView, names: list[str], participants: list[Participant | None]
) -> None:
    lost = np.array([is_lost(ledger, name) for name in names], bool)
    by_name = zip(participants, names, strict=True)
    unknown = np.array([each is None and name != "" for each, name in by_name], bool)
    table.complain("participant", lost, LOST)
    table.complain("participant", unknown & ~lost, "has not been randomized. Check the spelling.")


def _with_arms(
    table: Table, protocol: Protocol, participants: list[Participant | None]
) -> list[str]:
    """Those for whom the table states an arm. To accept it or to refuse it tells theirs."""
    later = [variable.name for variable in protocol.model.structure.later_variables[1::2]]
    stated = np.zeros(len(participants), bool)
    for role in table.columns.keys() & {"arm", *later}:
        codes, spelled = cells.texts(table, role)
        stated |= np.asarray(spelled != "")[codes]
    return [participant.name for participant in compress(participants, stated) if participant]


def _treated(
    stated: DispositionColumns, protocol: Protocol, participants: list[Participant | None]
) -> list[str]:
    """Those for whom both the table and the ledger name an arm as the treatment received."""
    pairs, arms = zip(participants, stated.each, strict=False), protocol.arm_names
    return [each.name for each, own in pairs if each and tells_treatment(each, own.received, arms)]


def _check_arms(table: Table, protocol: Protocol, participants: list[Participant | None]) -> None:
    if "arm" in table.columns:
        codes, spelled = cells.texts(table, "arm")
        stated = np.asarray(spelled != "")[codes]
        arms = read_arms(table, protocol.arm_names, stated)
        assigned = [
            participant and protocol.arm_names.index(participant.arm)
            for participant in participants
        ]
        differs = (
            stated
            & (arms >= 0)
            & np.array(
                [own not in (None, arm) for own, arm in zip(assigned, arms, strict=True)], bool
            )
        )
        table.complain("arm", differs, "is not the arm that was assigned. Check the participant.")


def _check_steps(table: Table, protocol: Protocol, participants: list[Participant | None]) -> None:
    for variable in protocol.model.structure.later_variables:
        if variable.name in table.columns:
            given, levels = read_step(table, variable), variable.levels or ()
            recorded = [
                participant and participant.values.get(variable.name)
                for participant in participants
            ]
            differs = [
                k >= 0 and levels[int(k)] != own for k, own in zip(given, recorded, strict=True)
            ]
            problem = "is not what the ledger holds. A stage is entered by: adaptrial trial advance"
            table.complain(variable.name, np.array(differs, bool), problem)


def baseline_values(table: Table, ledger: LedgerView) -> dict[str, list[Value]]:
    """The covariates, and the columns that only describe or define analysis sets."""
    protocol = ledger.protocol
    check_allowed(table, protocol)
    flags = read_flags(table, protocol).items()
    columns: Columns = {name: [text or None for text in texts] for name, texts in flags}
    for name in (*protocol.covariates, *protocol.described):
        if name not in table.columns:
            continue
        if name in protocol.covariates:
            values, levels, _ = read_planned(table, protocol, name)
        else:
            values, levels, _ = read_described(table, protocol, name)
        codes, spelled = cells.texts(table, name)
        texts = [text.removeprefix("'") for text in spelled]
        if name in protocol.covariates:
            texts = [None if is_missing(ledger, name, t, is_category=True) else t for t in texts]
        pairs = zip(np.isnan(values), codes, strict=True)
        categories = [None if lacks else texts[code] for lacks, code in pairs]
        columns[name] = plain(values) if levels is None else categories
    return columns


def _by_row(columns: Columns, count: int, *, keeps_blanks: bool) -> list[Values]:
    rows = ({name: values[row] for name, values in columns.items()} for row in range(count))
    return [{n: v for n, v in row.items() if keeps_blanks or v is not None} for row in rows]
