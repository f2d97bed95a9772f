"""Between a file's own codes and the protocol's names, as `[data]` maps them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.codes import Codebook, identity, is_missing
from adaptrial.base.disposition import REASON_COLUMNS
from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, listing
from adaptrial.data.columns.placeholders import settle_placeholders
from adaptrial.data.joining.writing import record_frames
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.models.outcome.coding import YES_OR_NO
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import is_covariate, known_codes, mapped_codes
from adaptrial.protocol.endpoints.columns import column_of

UNKNOWN = "NA"  # stands for a missing outcome where an empty cell has a meaning


def respell(table: Table, protocol: Protocol) -> None:
    """Put the protocol's names in place of the file's codes."""
    data_map, family = protocol.data, protocol.outcome
    missing, role = data_map.missing_codes(family), family.columns[0]
    for own in table.value_labels:
        _apply_labels(table, protocol, own, Codebook(missing.get(own, ())))
    for own, codes in missing.items():
        if not (own == role and data_map.outcomes):
            _replace(table, own, {"": codes}, known_codes(protocol, own))
    settle_placeholders(table, protocol)
    _replace(table, "arm", data_map.arms or {}, protocol.arm_names)
    if data_map.outcomes:
        untimed = _are_empty(table, role) & _are_empty(table, "time") & ("time" in family.columns)
        stray = _replace(table, role, {**data_map.outcomes, "": missing.get(role, ())})
        listed = listing((each or "empty" for each in known_codes(protocol, role)), "or")
        remedy = f"Add it to the protocol's {table.map_heading} outcomes or missing."
        table.complain(role, stray, f"is not {listed}. {remedy}")
        if role in table.columns:
            table.columns[role] = table.columns[role].mask(stray | untimed, "")
    if "censored" in table.columns and (
        "event" not in table.columns or "censored" in (data_map.columns or ())
    ):
        expects = "0 for an event, or above 0 if censored"
        flag = cells.numbers(table, "censored", expects, YES_OR_NO)
        table.complain("censored", flag < 0, f"must be {expects}.")
        name = table.columns["censored"].name
        table.columns["event"] = pd.Series(np.where(np.isnan(flag), np.nan, flag == 0), name=name)
        if "censored" in table.origins:
            table.origins["event"] = table.origins["censored"]


def _are_empty(table: Table, role: str) -> Mask:
    if role not in table.columns:
        return np.zeros(len(table.rows), bool)
    codes, spelled = cells.texts(table, role)
    return np.asarray(spelled == "")[codes]


def _apply_labels(table: Table, protocol: Protocol, role: str, missing: Codebook) -> None:
    """SPSS and Stata keep a code and a label. Labels are read where the protocol knows them all.

    A covariate with a label for each value is a category. Codes that `[data]` maps stay codes.
    """
    codes, spelled = cells.texts(table, role)
    labels = {identity(code): label for code, label in table.value_labels[role].items()}
    present = [text for text in spelled if text and text not in missing]
    mapped = Codebook(code for codes in mapped_codes(protocol, role).values() for code in codes)
    if any(text in mapped for text in present):
        return
    found = {text: labels[identity(text)] for text in present if identity(text) in labels}
    known = Codebook(known_codes(protocol, role))
    is_free = is_covariate(protocol, key(role)) and not known.codes
    unknown = {text for text, label in found.items() if label in missing}
    if len(found) < len(present) or not (
        is_free or all(label in known or label in missing for label in found.values())
    ):
        found = {text: found[text] for text in unknown}
    _put(table, role, [found.get(text, text) for text in spelled], codes)


def _replace(
    table: Table, role: str, spellings: Mapping[str, Sequence[str]], others: Sequence[str] = ()
) -> Mask:
    """Returns the cells that have a value, but none of these. `others` are codes to leave."""
    if not spellings or role not in table.columns:
        return np.zeros(len(table.rows), bool)
    names = {each: name for name, codes in spellings.items() for each in codes}
    book, (codes, spelled) = Codebook([*others, *names]), cells.texts(table, role)
    found = [code if code in names else None for code in map(book.find, spelled)]
    pairs = list(zip(found, spelled, strict=True))
    _put(table, role, [text if code is None else names[code] for code, text in pairs], codes)
    return np.array([code is None and not is_missing(text) for code, text in pairs], bool)[codes]


def _put(table: Table, role: str, texts: Sequence[str], codes: Integers) -> None:
    values = np.array(texts, dtype=object)[codes]
    table.columns[role] = pd.Series(values, name=table.columns[role].name, dtype=object)


def is_blank_mapped(protocol: Protocol) -> bool:
    """Whether an empty cell is an outcome, as in a flag that is Y or blank."""
    return any("" in codes for codes in (protocol.data.outcomes or {}).values())


def typed_outcome(value: object, protocol: Protocol) -> object:
    """In the file's code. Someone who types one may mean that, or the protocol's own value."""
    if is_blank_mapped(protocol) and (pd.isna(value) is True or not str(value).strip()):
        return UNKNOWN
    spellings, words = protocol.data.outcomes or {}, protocol.outcome.words
    as_value = Codebook(spellings).find(words.get(identity(value), value))
    names = {each: name for name, codes in spellings.items() for each in codes}
    code = Codebook(names).find(value)
    if as_value and code is not None and as_value != names[code]:
        remedy = "Write yes or no" if words else "Record it from a file"
        raise DataError(
            f"{protocol.outcome.columns[0]}: {value} is also your files' code for {names[code]}, "
            f"so it has two readings. {remedy}."
        )
    return spellings[as_value][0] if as_value else value


def as_in_file(frame: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """A frame in the protocol's names, spelled so that its `[data]` reads it back.

    If the endpoints differ in their `where`, each participant has a row for each.
    """
    frame = frame.copy()
    for marked in protocol.data.disposition or ():  # by this pair, a reader seeks no marks
        for column in (marked, REASON_COLUMNS[marked]):
            frame[column] = frame.get(column)
    _encode(frame, "arm", mapped_codes(protocol, "arm"))
    for name, view in protocol.views.items():
        role = view.outcome.columns[0]
        column = column_of(name, role)
        if column not in frame:
            continue
        if "censored" in (view.data.columns or ()):
            frame[column] = 1 - frame[column]
            frame = frame.rename(columns={column: column_of(name, "censored")})
            continue
        _encode(frame, column, mapped_codes(view, role))
        if is_blank_mapped(view):
            frame[column] = frame[column].astype(object).fillna(UNKNOWN)
    parts = list(map(_without_copies, record_frames(frame, protocol)))
    if len(parts) == 1:
        return parts[0]
    records = pd.concat([part.reset_index(drop=True).astype(object) for part in parts])
    return records.sort_index(kind="stable").reset_index(drop=True)


def _encode(frame: pd.DataFrame, column: str, spellings: Mapping[str, Sequence[str]]) -> None:
    if spellings and column in frame:
        book, values = Codebook(spellings), frame[column].astype(object)
        names = {value: book.find(value) for value in values.dropna().unique()}
        first = {value: spellings[name][0] for value, name in names.items() if name}
        frame[column] = [first.get(value, value) for value in values]


def _without_copies(frame: pd.DataFrame) -> pd.DataFrame:
    """`[data]` may have endpoints share a column, which can then hold only one set of values."""
    is_copy = frame.columns.duplicated()
    merged = frame.loc[:, ~is_copy].copy()
    for place in np.flatnonzero(is_copy):
        name, copy = frame.columns[place], frame.iloc[:, place]
        merged[name] = merged[name].where(merged[name].notna(), copy)
        if (merged[name] != copy)[copy.notna()].any():
            raise DataError(
                f"column {name!r} cannot be written, as [data] maps several endpoints to it and "
                "their values differ here. Use a protocol that gives each its own column."
            )
    return merged
