"""The rows from which each column that belongs to no endpoint is read."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from adaptrial.base.prose import key
from adaptrial.data.joining import redcap_arms, standards
from adaptrial.data.joining.conditions import NoMatchError, Records, holders_of, select
from adaptrial.data.joining.merging import AGREE, Cells, Column, merge
from adaptrial.data.joining.selection import Selection
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import baseline_roles, endpoint_roles, owners_of
from adaptrial.protocol.data_options.where import spelled_where
from adaptrial.protocol.endpoints.visits import VISIT, estimated_endpoints, has_visits

BASELINE = "[data] baseline_where"


def participant_columns(selection: Selection) -> Iterator[tuple[str, Column]]:
    """By role."""
    protocol, files = selection.protocol, selection.files
    for name in () if selection.partial else protocol.data.baseline_where or ():
        holders_of(name, files, BASELINE)
    taken = {"participant", *_outcome_roles(protocol), *([VISIT] if has_visits(protocol) else [])}
    for role, name in protocol.column_names.items():
        if role not in taken and (found := _records(selection, role)):
            parts = [Cells.of(file, name, rows) for file, rows in found]
            yield role, merge(parts, files, selection.people, partial(_remedy, selection, role))


def _outcome_roles(protocol: Protocol) -> list[str]:
    names = estimated_endpoints(protocol)
    return [role for name in names for role in endpoint_roles(protocol, name)]


def _records(selection: Selection, role: str) -> list[Records]:
    protocol, name = selection.protocol, selection.protocol.column_names[role]
    holders = (file for file in selection.files if role in file.table.columns)
    found = [Records(file, np.ones(len(file), bool)) for file in holders]
    if standards.is_of_record(name) and any(each.file.is_adam for each in found):
        found = _of_parameters(selection, role) or [each for each in found if not each.file.is_adam]
    if role in baseline_roles(protocol) and protocol.data.baseline_where:
        return _at_baseline(selection, name, found)
    return found


def _of_parameters(selection: Selection, role: str) -> list[Records]:
    """Such as BASE: that of the endpoints which adjust for it, or else of the first to have it."""
    column, owners = selection.protocol.column_names[role], owners_of(selection.protocol, role)
    each = {name: own.of_parameter(column) for name, own in selection.endpoints.items() if own}
    found = [records for name in owners or [PRIMARY_ENDPOINT] for records in each.get(name, ())]
    if found or selection.partial:  # there, another parameter's must not take its place
        return found
    return next(filter(None, each.values()), [])


def _at_baseline(selection: Selection, name: str, found: list[Records]) -> list[Records]:
    """A column that was measured once needs no choice."""
    protocol = selection.protocol
    is_outcome = key(name) in (key(protocol.column_names[r]) for r in _outcome_roles(protocol))
    repeated = [file for file, _ in found if is_outcome or file.varies(name)]
    if not repeated:
        return found
    try:
        chosen = dict(select(repeated, protocol.data.baseline_where or {}, BASELINE))
    except NoMatchError:
        if not selection.partial:
            raise
        chosen = {}
    return [
        Records(file, rows & chosen.get(file, True))
        for file, rows in found
        if file in chosen or file not in repeated
    ]


def _remedy(selection: Selection, role: str) -> str:
    """For a participant who has two values."""
    protocol, name = selection.protocol, selection.protocol.column_names[role]
    if role == "arm" and standards.is_event(name):
        return f'For REDCap\'s own arms, write [data] columns = {{ arm = "{redcap_arms.ARM}" }}.'
    if standards.is_of_record(name) and len(owners_of(protocol, role)) > 1:
        return (
            "Each parameter has its own, so give each endpoint a covariate of its own name, "
            f'and map them all: [data] columns = {{ NAME = "{name}" }}.'
        )
    file = next((file for file in selection.files if name in file and file.varies(name)), None)
    if file is None or role not in baseline_roles(protocol):
        return AGREE
    visit = next(filter(file.__contains__, (standards.EVENT, "avisit", "visit")), None)
    first = {file.spelling(visit): file.values(visit, file.filled(name))[:1]} if visit else {}
    proposal = spelled_where(first or {"COLUMN": ["VALUE"]})
    return f"If it was measured again, say which rows are baseline: {BASELINE} = {proposal}."
