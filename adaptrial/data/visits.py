"""Files of repeated measures: wide, with a column for each visit, or long, with a row for each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.codes import Codebook, identity, participant_identity
from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, listing
from adaptrial.base.spec import spelled
from adaptrial.data.columns.identifiers import check_unmapped
from adaptrial.data.columns.outcomes import read_outcomes
from adaptrial.data.columns.timing import OutcomeReader
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.dates import are_dates, local_times
from adaptrial.data.parsing.table import Table, require
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.visits import VISIT, has_visits, visit_columns, visit_endpoints

ON_EVERY_ROW = "is needed on every row of a file that has a row for each visit. Fill it in."


def has_row_for_each_visit(table: Table, protocol: Protocol) -> bool:
    earlier = (own for each in protocol.outcomes.items() for own in visit_endpoints(*each))
    is_wide = any(own in table.columns for own in earlier)
    return has_visits(protocol) and VISIT in table.columns and not is_wide


def with_visits_as_endpoints(table: Table, protocol: Protocol, *, partial: bool = False) -> Table:
    """With a row for each participant, and each earlier visit in its endpoint's columns.

    A `partial` table may lack any endpoint or visit.
    """
    views = {name: view for name, view in protocol.views.items() if view.outcome.visit_names}
    if not views or (partial and not len(table.rows)):
        return table
    if not len(table.rows):
        raise DataError(f"{table.source}: has no participants. Add a row for each.")
    earlier = [own for name, view in views.items() for own in visit_endpoints(name, view.outcome)]
    is_long = has_row_for_each_visit(table, protocol)
    if not (is_long or partial or any(own in table.columns for own in earlier)):
        table.problems.append(
            f"there are no visits. Give a column for each, such as {earlier[0]!r}. Or give a row "
            "for each, and name the column of visits in the protocol: "
            f'[data] columns = {{ {VISIT} = "..." }}.'
        )
        table.raise_problems()
    for name, view in views.items():
        _name_last_visit(table, name, visit_columns(name, view.outcome)[-1])
        codes = view.data.missing_codes(view.outcome).get("outcome", ())
        for column in [name] if is_long else visit_endpoints(name, view.outcome):
            _blank_out(table, column, codes)
    present = [name for name in views if partial and name in table.columns]
    return _widened(table, protocol, present or list(views), partial) if is_long else table


def _name_last_visit(table: Table, endpoint: str, column: str) -> None:
    """Its column may have the visit's name in place of the endpoint's."""
    if column == endpoint or column not in table.columns:
        return
    given = table.columns.pop(column)
    own = table.columns.setdefault(endpoint, given)
    if not own.equals(given):
        problem = (
            f"{own.name!r} and {given.name!r} are both the last visit, but differ. Remove one."
        )
        table.problems.append(f"columns {problem}")


def _blank_out(table: Table, column: str, missing: Sequence[str]) -> None:
    if missing and column in table.columns:
        (codes, texts), book = cells.texts(table, column), Codebook(missing)
        is_code = np.array([text in book for text in texts], bool)[codes]
        table.columns[column] = table.columns[column].astype(object).mask(is_code, "")


def _widened(long: Table, protocol: Protocol, endpoints: Sequence[str], partial: bool) -> Table:
    """Participants keep the order, and the number, of their first rows."""
    require(long, protocol, ["participant", *endpoints])
    check_unmapped(long, np.zeros(len(long.rows), int))
    participant, visit = _participants(long), _visits(long, protocol, endpoints)
    _check_not_parted(long, visit)
    for name in endpoints:
        own = long.with_columns({"outcome": long.columns[name]})
        values = read_outcomes(own, protocol.outcomes[name]).as_given
        long.columns[name] = pd.Series(values, name=long.columns[name].name)
    long.raise_problems()
    by_visit = [column_of(name, role) for name in endpoints for role in ("outcome", "observed")]
    everywhere, columns = np.ones(len(participant), bool), dict[str, pd.Series]()
    for role in (role for role in long.columns if role not in (*by_visit, VISIT)):
        problem = "differs between the rows of one participant. Give each participant one value."
        columns[role] = _one_each(long, role, participant, everywhere, problem)
    for name in endpoints:
        columns.update(_by_visit(long, protocol, name, participant, visit))
    if "enrolled" in columns and not partial:
        enrolled = columns["enrolled"].iloc[participant]
        for name in endpoints:
            _check_dates(long, protocol.for_endpoint(name), name, enrolled, visit)
    long.raise_problems()
    for name in endpoints:
        _check_order(long, name, protocol.outcomes[name].visit_names, participant, visit)
    long.raise_problems()
    return replace(long.take(np.unique(participant, return_index=True)[1]), columns=columns)


def _check_dates(
    long: Table, view: Protocol, endpoint: str, enrolled: pd.Series, visit: pd.Index
) -> None:
    """While each visit has its own row, so that a message can name that."""
    if (observed := long.columns.get(column_of(endpoint, "observed"))) is None:
        return
    own = {"outcome": long.columns[endpoint], "enrolled": enrolled, "observed": observed}
    is_read = visit.isin(list(map(spelled, view.outcome.visit_names)))
    if len(rows := np.flatnonzero(is_read & ~_are_blank(long, endpoint))):
        OutcomeReader.of(long.with_columns(own).take(rows), view).read()


def _check_order(
    long: Table, endpoint: str, visits: Sequence[str], participant: Integers, visit: pd.Index
) -> None:
    """Dates are compared by the day, as only some may have a time."""
    role, place = column_of(endpoint, "observed"), pd.Index(map(spelled, visits)).get_indexer(visit)
    rows = np.flatnonzero((place >= 0) & ~_are_blank(long, endpoint))
    if role not in long.columns or not len(rows):
        return
    own, cell = long.take(rows), (participant[rows], place[rows])
    times, days = local_times(own, role)[0], np.full((participant.max() + 1, len(visits)), np.nan)
    days[cell] = np.floor(times) if are_dates(own, role) else times
    latest_so_far = np.fmax.accumulate(days, axis=1)
    earliest_to_come = np.fmin.accumulate(days[:, ::-1], axis=1)[:, ::-1]
    problem = (
        "puts a participant's later visit before an earlier one. Correct the dates, or the visits."
    )
    own.complain(role, (latest_so_far > earliest_to_come)[cell], problem)


def _participants(long: Table) -> Integers:
    """Each row's, numbered in order of first appearance."""
    codes, texts = cells.texts(long, "participant")
    long.complain("participant", np.asarray(texts == "")[codes], ON_EVERY_ROW)
    return pd.factorize(texts.map(participant_identity))[0][codes]


def _check_not_parted(long: Table, visit: pd.Index) -> None:
    """A spreadsheet drops leading zeros. Two people, 007 and 7, would have some visit in common."""
    codes, texts = cells.texts(long, "participant")
    name = texts.map(participant_identity)
    rows = pd.DataFrame({"name": name[codes], "bare": name.str.lstrip("0")[codes], "visit": visit})
    is_twin = rows.groupby("bare")["name"].transform("nunique") > 1
    is_shared = rows.groupby(["bare", "visit"])["name"].transform("nunique") > 1
    problem = (
        "differs from another only by leading zeros, and has none of its visits. Write each "
        "participant in one way."
    )
    is_parted = is_twin & ~rows["bare"].isin(rows["bare"][is_shared])
    long.complain("participant", is_parted.to_numpy(), problem)


def _visits(long: Table, protocol: Protocol, endpoints: Sequence[str]) -> pd.Index:
    """Each row's, as `spelled` gives it. "Week 4" is week_4."""
    names = dict.fromkeys(v for name in endpoints for v in protocol.outcomes[name].visit_names)
    (codes, texts), known = cells.texts(long, VISIT), set(map(spelled, names))
    labels = {identity(code): label for code, label in long.value_labels.get(VISIT, {}).items()}
    written = texts.map(lambda t: t if spelled(key(t)) in known else labels.get(identity(t), t))
    found = written.map(key).map(spelled)
    unused = Codebook(protocol.data.missing_codes(protocol.outcome).get(VISIT, ()))
    is_stray = ~found.isin(known) & np.array([text not in unused for text in texts], bool)
    has_value = np.any([~_are_blank(long, name) for name in endpoints], axis=0)
    problem = (
        f"is not {listing(names, 'or', 24)}. List it in the protocol's visits or, to leave its "
        f'values out, in [data] missing = {{ {VISIT} = ["..."] }}.'
    )
    is_unread, is_empty = is_stray[codes] & has_value, np.asarray(texts == "")[codes]
    long.complain(VISIT, is_unread & is_empty, ON_EVERY_ROW)
    long.complain(VISIT, is_unread & ~is_empty, problem)
    return found[codes]


def _by_visit(
    long: Table, protocol: Protocol, endpoint: str, participant: Integers, visit: pd.Index
) -> Iterator[tuple[str, pd.Series]]:
    outcome = protocol.outcomes[endpoint]
    problem = "differs between two rows of one participant and visit. Keep one of them."
    names = (*visit_endpoints(endpoint, outcome), endpoint)
    has_value = ~_are_blank(long, endpoint)
    for name, own in zip(names, outcome.visit_names, strict=True):
        is_at_visit = np.asarray(visit == spelled(own)) & has_value
        for role in ("outcome", "observed"):
            if (column := column_of(endpoint, role)) in long.columns:
                found = _one_each(long, column, participant, is_at_visit, problem)
                yield column_of(name, role), found


def _one_each(
    long: Table, role: str, participant: Integers, among: Mask, problem: str
) -> pd.Series:
    """Each participant's one value in these rows, or a blank if they have none."""
    codes, texts = cells.texts(long, role)
    value = pd.factorize(texts.map(identity))[0][codes]
    is_filled, source = among & ~_are_blank(long, role), np.full(participant.max() + 1, -1)
    for rows in map(np.flatnonzero, (among, is_filled)):
        who, first = np.unique(participant[rows], return_index=True)
        source[who] = rows[first]
    has_two = participant[is_filled & (value != value[source[participant]])]
    long.complain(role, is_filled & np.isin(participant, has_two), problem)
    return long.columns[role].reset_index(drop=True).reindex(source).reset_index(drop=True)


def _are_blank(table: Table, role: str) -> Mask:
    codes, texts = cells.texts(table, role)
    return cells.are_missing(texts)[codes]
