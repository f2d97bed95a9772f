"""Between a file's own codes and the protocol's names, as `[data]` maps them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from adaptrial.base.errors import DataError
from adaptrial.base.prose import MISSING, code, listing
from adaptrial.data import cells
from adaptrial.data.table import Table
from adaptrial.models.families.binary import Binary
from adaptrial.protocol import Protocol


def respell(table: Table, protocol: Protocol) -> None:
    """Put the protocol's names in place of the file's codes."""
    plan, family = protocol.data, protocol.outcome
    for role, codes in plan.missing_codes(family).items():
        _replace(table, role, {"": codes})
    _replace(table, "arm", plan.arms or {})
    if plan.outcomes:
        role = family.columns[0]
        stray = _replace(table, role, plan.outcomes)
        listed = listing((each for codes in plan.outcomes.values() for each in codes), "or")
        table.complain(
            role, stray, f"is not {listed}. Add it to the protocol's [data] outcomes or missing."
        )
        if role in table.columns:
            table.columns[role] = table.columns[role].mask(stray, "")
    if "censored" in table.columns and (
        "event" not in table.columns or "censored" in (plan.columns or ())
    ):
        expects = "0 for an event, or above 0 if censored"
        flag = cells.numbers(table, "censored", expects, Binary.words)
        table.complain("censored", flag < 0, f"must be {expects}.")
        name = table.columns["censored"].name
        table.columns["event"] = pd.Series(np.where(np.isnan(flag), np.nan, flag == 0), name=name)


def _replace(table: Table, role: str, spellings: Mapping[str, Sequence[str]]) -> np.ndarray:
    """Returns the cells that have a value, but none of these."""
    if not spellings or role not in table.columns:
        return np.zeros(len(table.rows), bool)
    names = {code(each): name for name, codes in spellings.items() for each in codes}
    codes, spelled = cells.texts(table, role)
    keys = [code(text) for text in spelled]
    values = np.array(
        [names.get(k, text) for k, text in zip(keys, spelled, strict=True)], dtype=object
    )
    table.columns[role] = pd.Series(values[codes], name=table.columns[role].name, dtype=object)
    return np.array([k not in names and k not in MISSING for k in keys], bool)[codes]


def typed_outcome(value: object, protocol: Protocol) -> object:
    """In the file's code. Someone who types one may mean that, or the protocol's own value."""
    spellings, words = protocol.data.outcomes or {}, protocol.outcome.words
    text = f"{words[code(value)]:g}" if code(value) in words else code(value)
    as_value = [name for name in spellings if code(name) == text]
    as_code = [name for name, codes in spellings.items() if code(value) in map(code, codes)]
    if as_value and as_code and as_value != as_code:
        remedy = "Write yes or no" if words else "Record it from a file"
        raise DataError(
            f"{protocol.outcome.columns[0]}: {value} is also your files' code for {as_code[0]}, so "
            f"it has two readings. {remedy}."
        )
    return spellings[as_value[0]][0] if as_value else value


def as_in_file(frame: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """A frame in the protocol's names, spelled so that its `[data]` reads it back."""
    plan, frame = protocol.data, frame.copy()
    if "censored" in (plan.columns or ()):
        frame = frame.assign(event=1 - frame["event"]).rename(columns={"event": "censored"})
    for role, spellings in (("arm", plan.arms), (protocol.outcome.columns[0], plan.outcomes)):
        if spellings and role in frame:
            first = {code(name): codes[0] for name, codes in spellings.items()}
            frame[role] = [first.get(code(str(value)), value) for value in frame[role]]
    return frame.rename(columns=dict(protocol.column_names))
