"""Each endpoint's outcomes and dates, in a table that may have only some of the endpoints."""

from collections.abc import Iterator

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.conduct.audit.participants import date_roles, with_endpoint
from adaptrial.conduct.intake.date_columns import EntryDays, read_dates
from adaptrial.conduct.intake.times_from_dates import has_only_ends, times_from_dates
from adaptrial.conduct.storage.records import Participant, Value, Values
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.data.columns.outcomes import Outcomes, check_blanks, outcome_columns, read_outcomes
from adaptrial.data.further_endpoints import (
    check_missing_codes,
    contradictions,
    look_alikes,
    table_for,
)
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.spelling import respell
from adaptrial.data.parsing.table import Table
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.composites import inclusions

MANY_BLANKS = 10
Columns = dict[str, list[Value]]  # by role


def endpoints_in(table: Table, protocol: Protocol) -> list[str]:
    """Those whose outcomes it has."""
    found = []
    for name, family in protocol.outcomes.items():
        roles = {*family.columns, *family.follow_up.roles} - {family.follow_up.date_role}
        if any(column_of(name, role) in table.columns for role in roles):
            found.append(name)
    return found


def needed_columns(table: Table, protocol: Protocol, present: list[str]) -> Iterator[str]:
    for name in present:
        own, view = table_for(table, protocol, name), protocol.for_endpoint(name)
        roles = outcome_columns(own, view)
        if has_only_ends(own, view):
            roles.remove("time")
        yield from (column_of(name, role) for role in roles)
    for name in protocol.further_views:
        yield from look_alikes(table, protocol, name)


def read_endpoints(
    as_written: Table,
    table: Table,
    ledger: StoredView,
    participants: list[Participant | None],
    excused: Mask,
) -> ByEndpoint[Columns]:
    """`table` is respelled for the primary endpoint. The `excused` rows' blanks are missing."""
    protocol, found = ledger.protocol, ByEndpoint[Columns]()
    present = endpoints_in(as_written, protocol)
    for name, view in protocol.views.items():
        if name == PRIMARY_ENDPOINT:
            own = table
            _check_flag(as_written, view, excused)
        else:
            own = table_for(as_written, protocol, name)
            _check_flag(own, view, excused)
            check_missing_codes(own, protocol, view)
            respell(own, view)
        everyone = [each and with_endpoint(each, name) for each in participants]
        dates = read_dates(own, ledger, view, everyone)
        if name in present and has_only_ends(own, view):
            times = times_from_dates(own, view, EntryDays(ledger), everyone, dates)
            own.raise_problems()
            outcomes = own.with_columns(own.columns | {"time": times})
        else:
            outcomes = own
        found[name] = _outcomes(outcomes, view) if name in present else {}
        found[name] |= {r: v for r, v in dates.items() if r != "enrolled" or own is table}
    _check_dated_endpoint(table, protocol, present)
    return found


def _outcomes(table: Table, view: Protocol) -> Columns:
    found = read_outcomes(table, view.outcome)
    pairs = zip(view.outcome.columns, (found.as_given, found.exposure), strict=False)
    return {role: plain(values) for role, values in pairs if values is not None}


def plain(values: Floats) -> list[Value]:
    return [None if np.isnan(value) else value for value in values.tolist()]


def _check_flag(table: Table, view: Protocol, excused: Mask) -> None:
    """A few blanks may well be pending outcomes, even if all the others are events."""
    if "outcome" in table.columns:
        codes, spelled = cells.texts(table, "outcome")
        if (np.asarray(spelled == "")[codes] & ~excused).sum() >= MANY_BLANKS:
            check_blanks(table, view, excused)


def _check_dated_endpoint(table: Table, protocol: Protocol, present: list[str]) -> None:
    """Beside only a further endpoint, the primary one's date was surely meant for that."""
    if present and PRIMARY_ENDPOINT not in present:
        meant = column_of(present[0], protocol.outcomes[present[0]].follow_up.date_role)
        for role in filter(table.columns.__contains__, date_roles(protocol)[1:]):
            table.problems.append(
                f"column {str(table.columns[role].name)!r} dates the primary outcome, which is not "
                f"here. For {present[0]}, name it {protocol.column_names[meant]!r}."
            )


def check_composites(
    table: Table,
    protocol: Protocol,
    participants: list[Participant],
    news: ByEndpoint[list[Values]],
) -> None:
    """As the ledger would hold them, since either endpoint may have been recorded earlier."""

    def outcomes(name: str) -> Outcomes:
        pairs = zip(participants, news[name], strict=True)
        rows = [with_endpoint(participant, name).values | own for participant, own in pairs]
        return Outcomes(*(np.array([row.get(r) for row in rows], float) for r in ("event", "time")))

    for composite, component in inclusions(protocol).items():
        for _, bad, fault in contradictions(outcomes(composite), outcomes(component)):
            problem = (
                f"would have a time for {protocol.label_of(composite)} that {fault} the event of "
                f"{protocol.label_of(component)}, which it includes. Correct one, or record both "
                "together."
            )
            table.complain("participant", bad, problem)
