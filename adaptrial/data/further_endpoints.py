"""Reading the further endpoints, each as the one outcome of its view of the protocol."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.prose import key, listing
from adaptrial.data.columns.outcomes import Outcomes, check_blanks
from adaptrial.data.columns.timing import OutcomeReader, Timing, is_timed
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.spelling import respell
from adaptrial.data.parsing.table import Table
from adaptrial.data.participants import Participants
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import known_codes
from adaptrial.protocol.endpoints.columns import column_of, columns_of
from adaptrial.protocol.endpoints.composites import inclusions


def read_further(
    table: Table, protocol: Protocol, primary: Outcomes, excused: Mask | bool
) -> dict[str, tuple[Outcomes, Timing]]:
    """The `excused` rows' blanks are missing."""
    tables, found = {PRIMARY_ENDPOINT: table}, {}
    for name, view in protocol.further_views.items():
        own = tables[name] = table_for(table, protocol, name)
        check_blanks(own, view, excused)
        check_missing_codes(own, protocol, view)
        respell(own, view)
        found[name] = OutcomeReader.of(own, view).read()
    outcomes = {PRIMARY_ENDPOINT: primary} | {name: each[0] for name, each in found.items()}
    for composite, component in inclusions(protocol).items():
        label = protocol.label_of(component)
        _check_composite(tables[composite], outcomes[composite], outcomes[component], label)
    return found


def with_shared_dates(table: Table, protocol: Protocol, participants: Participants) -> Participants:
    """Of participants who are in order of enrollment."""
    undated = [n for n in participants.further if column_of(n, "observed") not in table.columns]
    dated = {name: _dated_with_primary(protocol, participants, name) for name in undated}
    further = {
        name: dated[name] if name in dated else replace(own, states_observed=True)
        for name, own in participants.further.items()
    }
    return replace(participants, further=further)


def table_for(table: Table, protocol: Protocol, endpoint: str) -> Table:
    """Its columns under their roles, beside the shared ones. Problems stay those of `table`."""
    shared = {role: role for role in ("participant", "enrolled")}
    own = shared | columns_of(endpoint, protocol.outcomes[endpoint])
    labels = table.value_labels
    return replace(
        table,
        columns={role: table.columns[name] for role, name in own.items() if name in table.columns},
        value_labels={role: labels[name] for role, name in own.items() if name in labels},
        origins={role: table.origins[name] for role, name in own.items() if name in table.origins},
        map_heading=f"[data.endpoints.{endpoint}]",
    )


def needed_columns(table: Table, protocol: Protocol) -> Iterator[str]:
    for name, view in protocol.further_views.items():
        roles = OutcomeReader.of(table_for(table, protocol, name), view).needed_columns()
        mapped = [
            role for role in columns_of(name, view.outcome) if role in (view.data.columns or ())
        ]
        yield from (column_of(name, role) for role in (*roles, *mapped))
        yield from look_alikes(table, protocol, name)
        if is_timed(view) or "ended" in mapped:
            yield "enrolled"


def look_alikes(table: Table, protocol: Protocol, endpoint: str) -> list[str]:
    """Its columns that must not be passed over for being written as "Bleeding observed"."""
    header = {re.sub(r"[ .-]", "_", key(name)) for name in table.header}
    columns = columns_of(endpoint, protocol.outcomes[endpoint]).values()
    return [column for column in columns if "_" in column and key(column) in header]


def check_counts(table: Table, protocol: Protocol) -> None:
    """Counts give neither who had which outcomes, nor the order within a batch."""
    if not protocol.endpoints:
        return
    if "outcome" not in table.columns:
        table.problems.append(
            "counts of events are not supported with several endpoints. Give a row for each "
            "participant, or for each combination of outcomes with its count n."
        )
    elif any(not waits_alike(protocol, view) for view in protocol.further_views.values()):
        table.problems.append(
            "counts are not supported where the endpoints have different lags or delays. Give a "
            "row for each participant."
        )
    table.raise_problems()


def check_missing_codes(own: Table, protocol: Protocol, view: Protocol) -> None:
    """The primary endpoint's code for a missing outcome may be a value of another, or may not."""
    role, primary = view.outcome.columns[0], protocol.outcome
    if role not in own.columns or role in view.data.missing_codes(view.outcome):
        return
    missing = Codebook(protocol.data.missing_codes(primary).get(primary.columns[0], ()))
    codes, spelled = cells.texts(own, role)
    known = Codebook(known_codes(view, role))
    is_code = np.array([text in missing and text not in known for text in spelled], bool)
    if (is_unclear := is_code & ~cells.are_missing(spelled)).any():
        problem = (
            "is the primary endpoint's code for a missing outcome. If it is that here too, say so: "
            f'{own.map_heading} missing = "{spelled[is_unclear][0]}". If it is a value: '
            'missing = "".'
        )
        own.complain(role, is_unclear[codes], problem)


def contradictions(composite: Outcomes, component: Outcomes) -> Iterator[tuple[str, Mask, str]]:
    """Of an endpoint that includes another's event, as progression-free survival does death.

    It may be censored before that event, but cannot run past it or leave it out. Each has the
    column at fault, the rows, and what the composite does there.
    """
    assert composite.exposure is not None
    assert component.exposure is not None
    is_same_time = np.isclose(composite.exposure, component.exposure, rtol=1e-9, atol=0)
    has_event = component.as_given == 1
    yield "time", has_event & (composite.exposure > component.exposure) & ~is_same_time, "runs past"
    yield "event", has_event & is_same_time & (composite.as_given == 0), "is censored at"


def _check_composite(own: Table, outcomes: Outcomes, component: Outcomes, label: str) -> None:
    for role, bad, fault in contradictions(outcomes, component):
        problem = f"{fault} the event of {label}, which it includes{_of_whom(own, bad)}"
        own.complain(role, bad, f"{problem}. Correct one.")


def _of_whom(table: Table, rows: Mask) -> str:
    if "participant" not in table.columns or not rows.any():
        return ""
    codes, spelled = cells.texts(table, "participant")
    noun = "participant" if rows.sum() == 1 else "participants"
    return f" ({noun} {listing(spelled[codes[rows]], most=6)})"


def _dated_with_primary(protocol: Protocol, participants: Participants, name: str) -> Participants:
    """An endpoint with no dates or wait of its own became known with the primary outcome.

    Where that is missing, the protocol's lag or delay still stands in.
    """
    view, own = protocol.for_endpoint(name), participants.for_endpoint(name)
    primary = participants.observed
    is_assessed = "observed" in view.outcome.follow_up.roles
    if primary is None or not (is_assessed and waits_alike(protocol, view)):
        return own
    if own.observed is not None:
        otherwise = own.observed
    elif own.enrolled is not None:
        otherwise = own.enrolled[np.minimum(np.arange(len(own)) + view.schedule.lag, len(own) - 1)]
    else:
        otherwise = np.full(len(own), np.nanmax(np.r_[primary, 0]))
    observed = np.where(participants.has_outcome, primary, otherwise)
    return own.with_observed(np.where(own.has_outcome, observed, np.nan))


def waits_alike(protocol: Protocol, view: Protocol) -> bool:
    return view.schedule.wait == protocol.schedule.wait
