"""What describes a participant: dates, disposition, sets and adverse events."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.codes import Codebook
from adaptrial.data.drafting.arms import Arms
from adaptrial.data.drafting.choices import DraftOptions
from adaptrial.data.drafting.entries import STATED, Entry, Open
from adaptrial.data.drafting.files import (
    codes_in,
    event_kinds,
    first_of,
    has_repeats,
    holder,
    named_like,
)
from adaptrial.data.joining import standards
from adaptrial.data.joining.file import File
from adaptrial.data.parsing.dates import are_dates
from adaptrial.protocol.analysis_plan import analysis_sets

_ENROLLED = re.compile(
    r"randdtm?|(?:rand[a-z]*|enroll?(?:ment)?)[ _]?(?:date|dt)"
    r"|date[ _](?:of[ _])?(?:rand|enrol)[a-z]*"
)
_SETS = {
    "saffl": analysis_sets.SAFETY,
    "pprotfl": analysis_sets.PER_PROTOCOL,
    "mittfl": analysis_sets.MODIFIED,
    "ittfl": "flagged_intention_to_treat",
    "fasfl": "full_analysis",
    "efffl": "efficacy",
    "complfl": "completers",
}
_IN_REDCAP = {
    "term": re.compile(r"ae[ _]?(?:term|decod)|adverse[ _]event(?:[ _]term)?"),
    "serious": re.compile(r"ae[ _]?ser(?:ious)?"),
    "severity": re.compile(r"ae[ _]?sev(?:erity)?"),
    "onset": re.compile(r"ae[ _]?(?:onset|start)(?:[ _]date)?"),
}


def identifier_entries(files: Sequence[File], arms: Arms, stated: DraftOptions) -> Iterator[Entry]:
    if stated.participant:
        holder([arms.file], stated.participant, "participant")
    identifier = arms.file.identifier
    if identifier is None or any(str(identifier.name) not in file for file in files):
        if len(files) > 1:
            question = Open("the column that identifies a participant in every file")
            yield Entry("data.columns", "participant", question, "--participant")
    elif stated.participant or not _may_start_again(arms.file):
        why = STATED if stated.participant else "by its name"
        yield Entry("data.columns", "participant", str(identifier.name), why)


def _may_start_again(file: File) -> bool:
    """Numbers may, at each site or in each arm. The reader tells that from repeated rows."""
    has_records = file.is_redcap or any(name in file for name in standards.RECORD_KEYS)
    return has_repeats(file) and not has_records


def participant_entries(arms: Arms) -> Iterator[Entry]:
    file = arms.file
    randomized = file.meets(arms.column, arms.codes) if arms.column else np.ones(len(file), bool)
    if "randfl" in file and (randomized & file.meets("randfl", ["N"])).any():
        yield Entry("data.where", file.spelling("randfl"), "Y", "those who were randomized")
        randomized = randomized & file.meets("randfl", ["Y"])
    yield from _enrolled(file, randomized)
    if not has_repeats(file) and not file.is_adam:
        yield from _disposition(arms, randomized)
    for flag, name in _SETS.items():
        if flag in file and _is_constant(file, flag):
            is_member = file.meets(flag, ["Y"])[randomized]
            if is_member.any() and not (flag == "ittfl" and is_member.all()):
                yield Entry("analysis.sets", name, {file.spelling(flag): "Y"}, "ADaM's flag")


def _is_constant(file: File, name: str) -> bool:
    return not (has_repeats(file) and file.varies(name))


def _enrolled(file: File, randomized: Mask) -> Iterator[Entry]:
    """Only a date that everyone has can order them."""
    named = dict.fromkeys(named_like(file, _ENROLLED), "the date of randomization, by its name")
    named["trtsdt"] = "the first treatment, for want of a date of randomization"
    named["startdt"] = "the start of follow-up, for want of a date of randomization"
    for name, why in named.items() if "enrolled" not in file else ():
        if name not in file or not _is_constant(file, name):
            continue
        is_dated = file.filled(name)
        if has_repeats(file):
            is_dated = np.isin(file.person, file.person[is_dated])
        table = file.table.with_columns({"enrolled": file[name]})
        if is_dated[randomized].all() and are_dates(table, "enrolled"):
            yield Entry("data.columns", "enrolled", file.spelling(name), why)
            return


def _disposition(arms: Arms, randomized: Mask) -> Iterator[Entry]:
    file, names = arms.file, Codebook([*arms.codes, "not treated"])
    found = {"first_treated": first_of(file, ["trtsdt"])}
    if "trt01a" in file and all(code in names for code in codes_in(file, "trt01a", randomized)):
        found["received"] = file.spelling("trt01a")
    if "disconfl" in file:
        found["discontinued"] = file.spelling("disconfl")
        found["discontinued_reason"] = first_of(file, ["dcreascd", "dctreas", "dcsreas"])
    yield from (Entry("data.columns", role, n, "ADaM's name") for role, n in found.items() if n)


def adverse_event_entries(files: Sequence[File]) -> Iterator[Entry]:
    table = "data.adverse_events"
    for file in files:
        if file.is_redcap and named_like(file, _IN_REDCAP["term"]):
            each = {role: named_like(file, pattern) for role, pattern in _IN_REDCAP.items()}
            columns = {role: names[0] for role, names in each.items() if names}
            yield Entry(table, "columns", columns, "by their names")
            return
        if "adverse_events" in event_kinds(file):
            term = first_of(file, ["term", "aedecod", "aeterm"])
            yield Entry(table, "columns", {"term": term}, f"from {Path(file.name).name}")
            if "trtemfl" in file:
                where = {file.spelling("trtemfl"): "Y"}
                yield Entry(table, "where", where, "those that are treatment-emergent")
            return
