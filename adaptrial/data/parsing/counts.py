"""Counts for each batch and arm, spread out into a row for each participant."""

from dataclasses import replace

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.codes import identity
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.dates import times
from adaptrial.data.parsing.table import Table
from adaptrial.models import Outcome

MOST_PARTICIPANTS = 50_000_000


def has_counts(table: Table, family: Outcome, mapped: bool) -> bool:
    """Beside an outcome, a column named n may be anything, so it must be `mapped`."""
    has_events = (
        family.is_proportion and "events" in table.columns and "outcome" not in table.columns
    )
    return "n" in table.columns and (has_events or mapped)


def spread_out(table: Table) -> tuple[Table, Integers]:
    """The rows, and where each batch ends. Within a batch, arms and outcomes are evenly mixed."""
    size = _whole(table, "n")
    events = (
        None
        if "outcome" in table.columns or "events" not in table.columns
        else _whole(table, "events")
    )
    if events is not None:
        table.complain("events", events > size, "is more than n. Correct one of them.")
    if size.sum() > MOST_PARTICIPANTS:
        table.problems.append(f"n adds up to over {MOST_PARTICIPANTS:,}, the limit. Check it.")
    batch = _batches(table)
    table.raise_problems()
    sizes = size.astype(int)
    row = np.repeat(np.arange(len(sizes)), sizes)
    place = np.arange(len(row)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    order = np.lexsort(((place + 0.5) / sizes[row], batch[row]))
    row, place = row[order], place[order]
    columns = {
        role: column.iloc[row] for role, column in table.columns.items() if role != "participant"
    }
    if events is not None:
        columns.pop("withdrawn", None)  # beside counts, it is one too
        own, of = events.astype(int)[row], sizes[row]
        columns["outcome"] = pd.Series((place + 1) * own // of - place * own // of, name="events")
    ends = np.cumsum(np.bincount(batch, sizes)).astype(int)
    return replace(table.take(row), columns=columns, telltales={}), np.unique(ends)


def _whole(table: Table, role: str) -> Floats:
    before, values = len(table.problems), cells.numbers(table, role, "a whole number")
    impossible = ~((values >= 0) & (values < np.inf) & (values == np.rint(values)))
    if len(table.problems) == before:
        table.complain(role, impossible, "must be a whole number, 0 or more.")
    return np.where(impossible, 0, values)


def _batches(table: Table) -> Integers:
    """Counted from 0: in order of their numbers or dates, or else of their first rows."""
    if "batch" not in table.columns:
        return np.zeros(len(table.rows), int)
    codes, spelled = cells.texts(table, "batch")
    table.complain("batch", np.asarray(spelled == "")[codes], "is empty. Fill it in on every row.")
    attempt = replace(table, problems=[])
    moments = times(attempt, "batch", takes_months=True)
    if np.isnan(moments).any():
        cells.check_free_text(replace(table, is_encoding_assumed=False), "batch", codes, spelled)
        return pd.factorize(spelled.map(identity)[codes])[0]
    table.problems += attempt.problems
    return np.unique(moments, return_inverse=True)[1]
