"""Participants and outcomes on their way into a ledger, read as any data file is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, suggestion
from adaptrial.conduct.entries import Fields
from adaptrial.conduct.past import Past
from adaptrial.conduct.people import corrections
from adaptrial.data import cells
from adaptrial.data.covariates import read_planned
from adaptrial.data.outcomes import outcome_columns, read_outcomes
from adaptrial.data.participants import check_identifiers, read_arms
from adaptrial.data.spelling import respell, typed_outcome
from adaptrial.data.stages import read_step
from adaptrial.data.table import Data, Table, read_table, require
from adaptrial.protocol import Protocol


def one_row(protocol: Protocol, participant: str, values: Fields) -> pd.DataFrame:
    """`values` are by the protocol's names for the columns, or the file's."""
    family, names = protocol.outcome, protocol.column_names
    roles = [*family.columns, *["censored"] * family.in_calendar, *protocol.covariates]
    known = {key(spelling): names[role] for role in roles for spelling in (role, names[role])}
    for name in values:
        if key(name) not in known:
            raise DataError(f"{name}: no such value. {suggestion(name, roles)}")
    row = {names["participant"]: participant, **{known[key(name)]: v for name, v in values.items()}}
    if (outcome := names[family.columns[0]]) in row:
        row[outcome] = typed_outcome(row[outcome], protocol)
    return pd.DataFrame([row], dtype=object)


def read_newcomers(protocol: Protocol, data: Data) -> list[tuple[str, Fields]]:
    table = read_table(data, protocol, ("participant", *protocol.covariates))
    require(table, protocol, ["participant"])
    respell(table, protocol)
    names, columns = _names(table), _covariates(table, protocol)
    table.raise_problems()
    return list(zip(names, _by_row(columns, len(names)), strict=True))


def read_changes(past: Past, data: Data, reason: str | None, partial: bool) -> list[Fields]:
    """What to record for each row that is news. `partial` data may lack outcomes."""
    protocol = past.protocol
    family = protocol.outcome
    table = read_table(data, protocol, ("participant", *family.columns))
    has_outcomes = not partial or any(
        role in table.columns for role in (*family.columns, "censored")
    )
    require(
        table,
        protocol,
        ["participant", *(outcome_columns(table, protocol) if has_outcomes else ())],
    )
    respell(table, protocol)
    names, columns = _names(table), _covariates(table, protocol)
    if has_outcomes:
        found = read_outcomes(table, family)
        pairs = zip(family.columns, (found.as_given, found.exposure), strict=False)
        columns |= {role: _plain(values) for role, values in pairs if values is not None}
    lookup = past.remembered() if len(names) > past.last.number / 20 else past
    people = [lookup.person(key(name)) for name in names]
    strangers = np.array(
        [person is None and name != "" for person, name in zip(people, names, strict=True)], bool
    )
    table.complain("participant", strangers, "has not been randomized. Check the spelling.")
    _check_arms(table, protocol, people)
    _check_steps(table, protocol, people)
    table.raise_problems()
    changes = list(_changes(table, people, _by_row(columns, len(names)), reason))
    table.raise_problems()
    source = {"file_sha256": table.file_hash} if table.file_hash else {}
    return [change | source for change in changes]


def _changes(
    table: Table, people: list[Any], rows: list[Fields], reason: str | None
) -> Iterator[Fields]:
    corrected: dict[str, list[int]] = {}
    for place, (person, values) in enumerate(zip(people, rows, strict=True)):
        before = person["values"]
        # A category that differs in letter case alone is the same.
        news = {
            n: v
            for n, v in values.items()
            if before.get(n) != v
            and not (isinstance(v, str) and key(v) == key(before.get(n) or ""))
        }
        if news.keys() & {"time", "event"}:
            news |= {name: values[name] for name in ("time", "event")}
        replaced = corrections(before, news)
        for name in replaced:
            corrected.setdefault(name, []).append(place)
        if news:
            yield {
                "participant": person["name"],
                "values": news,
                **({"reason": reason} if replaced else {}),
            }
    for name, places in corrected.items() if not (reason or "").strip() else ():
        problem = (
            "differs from what the ledger holds. If it is a correction, give a reason (--reason)."
        )
        table.complain(name, np.isin(np.arange(len(rows)), places), problem)


def _names(table: Table) -> list[str]:
    check_identifiers(table)
    codes, spelled = cells.texts(table, "participant")
    table.complain("participant", np.asarray(spelled == "")[codes], "is empty. Fill it in.")
    return [name.removeprefix("'") for name in spelled[codes]]


def _check_arms(table: Table, protocol: Protocol, people: list[Fields | None]) -> None:
    if "arm" in table.columns:
        codes, spelled = cells.texts(table, "arm")
        stated = np.asarray(spelled != "")[codes]
        arms = read_arms(table, protocol.arm_names, stated)
        theirs = [person and protocol.arm_names.index(person["arm"]) for person in people]
        differs = (
            stated
            & (arms >= 0)
            & np.array(
                [own not in (None, arm) for own, arm in zip(theirs, arms, strict=True)], bool
            )
        )
        table.complain("arm", differs, "is not the arm that was assigned. Check the participant.")


def _check_steps(table: Table, protocol: Protocol, people: list[Fields | None]) -> None:
    for variable in protocol.tree.variables if protocol.tree else ():
        if variable.name in table.columns:
            given, levels = read_step(table, variable), variable.levels or ()
            held = [person and person["values"].get(variable.name) for person in people]
            differs = [k >= 0 and levels[int(k)] != own for k, own in zip(given, held, strict=True)]
            problem = "is not what the ledger holds. A stage is entered by: adaptrial trial advance"
            table.complain(variable.name, np.array(differs, bool), problem)


def _covariates(table: Table, protocol: Protocol) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for name in protocol.covariates:
        if name in table.columns:
            values, levels, _ = read_planned(table, protocol, name)
            codes, spelled = cells.texts(table, name)
            texts = [
                None if lacks else text
                for lacks, text in zip(np.isnan(values), spelled[codes], strict=True)
            ]
            columns[name] = _plain(values) if levels is None else texts
    return columns


def _plain(values: Any) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]


def _by_row(columns: dict[str, list[Any]], count: int) -> list[Fields]:
    return [{name: values[row] for name, values in columns.items()} for row in range(count)]
