"""Rows for each participant's records, so that a protocol's `where` reads them back."""

from collections.abc import Collection, Iterator

import pandas as pd

from adaptrial.base.prose import key
from adaptrial.data.joining import standards
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import baseline_roles, endpoint_roles, owners_of
from adaptrial.protocol.data_options.where import Conditions
from adaptrial.protocol.endpoints.visits import estimated_endpoints


def record_frames(frame: pd.DataFrame, protocol: Protocol) -> Iterator[pd.DataFrame]:
    """One for each distinct `where`, under the file's names. `frame` has the protocol's."""
    top, groups = protocol.data.where or {}, _by_where(protocol)
    is_by_event = any(map(standards.is_event, (name for where, _ in groups for name in where)))
    if not top and len(groups) > 1 and not is_by_event:
        del groups[0]  # whose columns describe the participant, and so go on every row
    apart = {
        role for _, names in groups for name in names for role in endpoint_roles(protocol, name)
    }
    shared = [role for role in frame if role not in apart]
    if at_baseline := protocol.data.baseline_where:
        parameter = {name: own for name, own in top.items() if standards.is_of_parameter(name)}
        own = _unclashing(shared, [], groups[0][1], protocol)
        yield _marked(frame[own], {**parameter, **at_baseline}, protocol)
    for where, names in groups:
        outcomes = [role for name in names for role in endpoint_roles(protocol, name)]
        own = [*outcomes, *_unclashing(shared, outcomes, names, protocol)]
        yield _marked(frame[[role for role in frame if role in own]], where, protocol)


def _by_where(protocol: Protocol) -> list[tuple[Conditions, list[str]]]:
    """The endpoints that have each. The primary one's comes first."""
    found: list[tuple[Conditions, list[str]]] = []
    for name in estimated_endpoints(protocol):
        where = protocol.for_endpoint(name).data.where or protocol.data.where or {}
        if same := [names for other, names in found if other == where]:
            same[0].append(name)
        else:
            found.append((where, [name]))
    return found


def _unclashing(
    shared: list[str], outcomes: list[str], endpoints: Collection[str], protocol: Protocol
) -> list[str]:
    """Less the BASE of other parameters, and a baseline value whose column has the outcome here."""
    names, baseline = protocol.column_names, baseline_roles(protocol)
    taken = {key(names[role]) for role in outcomes if protocol.data.baseline_where}

    def is_elsewhere(role: str) -> bool:
        owners = owners_of(protocol, role) if standards.is_of_record(names[role]) else []
        return key(names[role]) in taken or bool(owners and set(owners).isdisjoint(endpoints))

    return [role for role in shared if not (role in baseline and is_elsewhere(role))]


def _marked(frame: pd.DataFrame, where: Conditions, protocol: Protocol) -> pd.DataFrame:
    frame = frame.rename(columns=dict(protocol.column_names))
    present = set(map(key, frame.columns))
    return frame.assign(**{n: values[0] for n, values in where.items() if key(n) not in present})
