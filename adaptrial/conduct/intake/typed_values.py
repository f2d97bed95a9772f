"""One participant's values as they are typed, in the form of a table that was read."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, suggestion
from adaptrial.conduct.audit.participants import date_roles
from adaptrial.data.parsing.spelling import typed_outcome
from adaptrial.data.parsing.table import Table
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.visits import visit_columns


def one_row(
    protocol: Protocol, participant: str, values: Mapping[str, object], endpoint: str | None
) -> Table:
    """`values` are by the protocol's names for the columns, or the file's.

    Those that one outcome has, such as "time", are of `endpoint`.
    """
    known = _spellings(
        protocol, PRIMARY_ENDPOINT if endpoint is None else _named(protocol, endpoint)
    )
    row: dict[str, object] = {"participant": participant}
    for name, value in values.items():
        if (column := known.get(key(name))) is None:
            hint = suggestion(name, dict.fromkeys(known.values()))
            raise DataError(f"{name}: no such value. {hint}")
        if column in row:
            raise DataError(f"{name}: is given twice, under two names. Give it once.")
        row[column] = value
    for name, view in protocol.views.items():
        if (column := column_of(name, view.outcome.columns[0])) in row:
            row[column] = typed_outcome(row[column], view)
    names = protocol.column_names
    columns = {c: pd.Series([value], name=names[c], dtype=object) for c, value in row.items()}
    return Table("the data", columns, np.array([1]), header=[names[column] for column in row])


def _named(protocol: Protocol, spelling: str) -> str:
    names = {name: name for name in protocol.endpoint_names} | _last_visits(protocol)
    for name, endpoint in names.items():
        if key(name) == key(spelling):
            return endpoint
    raise DataError(f"endpoint: the protocol has no {spelling!r}. {suggestion(spelling, names)}")


def _last_visits(protocol: Protocol) -> dict[str, str]:
    """Each is its endpoint, under another name."""
    each = {name: visit_columns(name, outcome) for name, outcome in protocol.outcomes.items()}
    return {visits[-1]: name for name, visits in each.items() if visits}


def _spellings(protocol: Protocol, endpoint: str) -> dict[str, str]:
    """The column that each name stands for. The protocol's own names come before the file's."""
    roles = {name: _own_roles(view) for name, view in protocol.views.items()}
    columns = [column_of(name, role) for name, own in roles.items() for role in own]
    if endpoint != PRIMARY_ENDPOINT:  # so that no plain name goes to the primary endpoint
        columns = [column for column in columns if column not in roles[PRIMARY_ENDPOINT]]
    columns += ["enrolled", *protocol.covariates, *protocol.described]
    columns += protocol.analysis.set_columns
    found = {column: column for column in columns}
    found |= {visit: name for visit, name in _last_visits(protocol).items() if name in found}
    found |= {role: column_of(endpoint, role) for role in roles[endpoint]}
    in_files = {key(protocol.column_names[column]): column for column in reversed(columns)}
    dates = (column_of(endpoint, role) for role in date_roles(protocol.views[endpoint])[1:])
    dated = dict(zip(["date"], dates, strict=False))  # unless a column of the user's has that name
    return {**dated, **in_files, **{key(name): column for name, column in found.items()}}


def _own_roles(view: Protocol) -> list[str]:
    family = view.outcome
    return list(dict.fromkeys([*family.columns, *date_roles(view)[1:], *family.follow_up.roles]))
