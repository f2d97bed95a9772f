"""The outcome columns of a data file, as the protocol's family defines them."""

from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.codes import Codebook, identity
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.models import Outcome
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import known_codes

FEW_OUTCOMES = 10  # below which it is no surprise that all are events


class Outcomes(NamedTuple):
    as_given: Floats  # NaN while pending, or if lost
    exposure: Floats | None = None  # a count's, or the time followed


def outcome_columns(table: Table, protocol: Protocol) -> list[str]:
    """Those that a file must have. A censoring flag may stand for the event."""
    mapped = protocol.data.columns or {}
    flagged = "censored" in mapped or ("censored" in table.columns and "event" not in table.columns)
    needed = [role for role in protocol.outcome.columns if role != "exposure" or role in mapped]
    return ["censored" if role == "event" and flagged else role for role in needed]


def check_blanks(table: Table, protocol: Protocol, excused: Mask | bool = False) -> None:
    """A flag that is Y or blank would read as all events, with the other outcomes missing.

    It takes the table as written, before `respell`. The `excused` rows' blanks are missing. So,
    among a trial's first few outcomes, are a single blank and those that follow the outcomes,
    unless the flag is a bare letter.
    """
    family, data_map = protocol.outcome, protocol.data
    if not family.is_proportion or "outcome" not in table.columns:
        return
    missing = data_map.missing_codes(family).get("outcome", ())
    declared = [*missing, *known_codes(protocol, "outcome")]
    codes, spelled = cells.texts(table, "outcome")
    # R and SAS write a blank as NA or a point. Among a few outcomes, those are taken at their word.
    is_many = (~cells.are_missing(spelled))[codes].sum() >= FEW_OUTCOMES
    blanks = cells.are_missing(spelled) if is_many else np.asarray(spelled == "")
    blanks = blanks & ~spelled.map(Codebook(declared).__contains__).to_numpy(bool)
    is_blank = blanks[codes] & ~np.asarray(excused)
    if "" in declared or not is_blank.any():
        return
    is_value = ~cells.are_missing(spelled) & ~spelled.map(Codebook(missing).__contains__).to_numpy(
        bool
    )
    values = {identity(text) for text in spelled[is_value]}
    marks = {"1", "x", *(word for word, value in family.words.items() if value)}
    marks |= set(map(identity, (data_map.outcomes or {}).get("1", ())))
    if not values or not values <= marks or (len(values) > 1 and data_map.outcomes):
        return
    known = np.flatnonzero(is_value[codes])
    is_enrolling = protocol.schedule.is_planned and len(codes) < protocol.schedule.size
    is_early = len(known) < FEW_OUTCOMES and is_enrolling
    may_be_pending = is_early and (np.argmax(is_blank) > known[-1] or is_blank.sum() == 1)
    if values <= {"y", "x"} or not may_be_pending:
        mark, blank = spelled[is_value][0], spelled[blanks][0]
        name = repr(blank) if blank else "empty"
        problem = (
            f"is {name}, and every outcome is {mark!r}. If {name} means no, say so: "
            f'{table.map_heading} outcomes = {{ 1 = "{mark}", 0 = "{blank}" }}. If it means not '
            f'known, say {table.map_heading} missing = ["{blank}"].'
        )
        table.complain("outcome", is_blank, problem)


def read_outcomes(table: Table, family: Outcome) -> Outcomes:
    role, before = family.columns[0], len(table.problems)
    if family.has_word_labels:
        values = _levels(table, family)
    else:
        values = cells.numbers(table, role, family.expects, family.words)
    impossible = ~np.isnan(values) & ~family.is_valid(values)
    table.complain(role, impossible, f"must be {family.expects}, or empty if it is not known.")
    if "time" in family.columns:
        return Outcomes(values, _times(table, family, values, before))
    return Outcomes(values, _exposures(table, values) if "exposure" in table.columns else None)


def _levels(table: Table, family: Outcome) -> Floats:
    """Infinite for a word that is no level."""
    codes, spelled = cells.texts(table, "outcome")
    values, book = list(family.labels), Codebook(map(str, family.labels.values()))
    found = np.array([np.nan if k is None else values[k] for k in map(book.place, spelled)])
    return np.where(np.isnan(found) & ~cells.are_missing(spelled), np.inf, found)[codes]


def _exposures(table: Table, counts: Floats) -> Floats:
    before, exposure = len(table.problems), cells.numbers(table, "exposure", "a number above 0")
    if len(table.problems) == before:
        impossible = ~np.isnan(counts) & ~(
            (exposure > 1 / cells.LARGEST) & (exposure < cells.LARGEST)
        )
        problem = "must be above 0 where there is a count. With no exposure, leave the count empty."
        table.complain("exposure", impossible, problem)
    return np.where(np.isnan(counts), np.nan, exposure)


def _times(table: Table, family: Outcome, event: Floats, before: int) -> Floats:
    """`before` counts the problems that other columns have."""
    time = cells.numbers(table, "time", "the time from randomization, 0 or more")
    if len(table.problems) > before:
        return time
    impossible = (time != 0) & ((time < 1 / cells.LARGEST) | (time > cells.LARGEST))
    table.complain("time", impossible, "must be the time from randomization, 0 or more.")
    table.complain(
        "time",
        np.isnan(time) & ~np.isnan(event),
        "is needed beside the event. Fill it in, or leave both empty.",
    )
    table.complain(
        "event",
        np.isnan(event) & ~np.isnan(time),
        "is needed beside the time. Write 0 for someone who is still followed.",
    )
    for is_impossible, problem in family.impossible_times(event, time):
        table.complain("time", is_impossible, problem)
    return time
