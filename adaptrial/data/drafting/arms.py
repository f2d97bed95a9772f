"""The column of the arms, their names, and which is the control."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adaptrial.base.codes import Codebook, identity
from adaptrial.base.errors import InputError
from adaptrial.base.prose import counted, key, listing, suggestion
from adaptrial.data.drafting.choices import DraftOptions
from adaptrial.data.drafting.entries import STATED, Entry, Open
from adaptrial.data.drafting.files import (
    ARM_WORDS,
    STANDARD_ARMS,
    codes_in,
    columns_of,
    has_repeats,
    holder,
    named_like,
)
from adaptrial.data.joining import redcap_arms
from adaptrial.data.joining.file import File, shown
from adaptrial.data.joining.standards import NOT_RANDOMIZED, is_event
from adaptrial.protocol.arm import MOST_ARMS

MOST_SLIPS, FAR_MORE = 2, 4  # so few, beside an arm that is so many times as large, may be mistyped
_CONTROL = re.compile(
    r"(?:matching )?(?:placebo|pbo|control|cont|ctrl|sham|vehicle|usual care|soc|obs|observation"
    r"|standard(?: of)? care|no treatment)(?: arm| group)?"
)
_PROPENSITY = re.compile(r"propensity(?:[ _].*)?")


class Arms(NamedTuple):
    file: File  # which lists the participants
    column: str | None
    codes: list[str]


def find_arms(files: Sequence[File], stated: DraftOptions) -> Arms:
    """The `files` that have a row for each participant come first."""
    if stated.arm:
        file = holder(files, stated.arm, "arm")
        if is_event(stated.arm) and redcap_arms.ARM not in file:
            raise InputError("arm: these events are of one REDCap arm. Name the treatment's field.")
        arms = _arms_in(file, redcap_arms.ARM if is_event(stated.arm) else stated.arm)
        if not 2 <= len(arms.codes) <= MOST_ARMS:
            raise InputError(
                f"arm: a trial has 2 to {MOST_ARMS} arms, and column {arms.column!r} has "
                f"{len(arms.codes):,}. Name the column of the arms as randomized."
            )
        return arms
    standard = [_arms_in(f, name) for f in files for name in STANDARD_ARMS if name in f][:1]
    likely = standard or [_arms_in(f, name) for f in files for name in named_like(f, ARM_WORDS)]
    likely = [each for each in likely if 2 <= len(each.codes) <= MOST_ARMS]
    likely = likely or [_arms_in(f, redcap_arms.ARM) for f in files if redcap_arms.ARM in f]
    is_clear = len({key(each.column) for each in likely}) == 1
    return likely[0] if is_clear else Arms(files[0], None, [])


def _arms_in(file: File, name: str) -> Arms:
    failures = Codebook(NOT_RANDOMIZED)
    codes = [code for code in codes_in(file, name) if code not in failures]
    # By name, as the order of first appearance differs between two exports.
    return Arms(file, file.spelling(name), sorted(codes, key=lambda c: (len(c) * c.isdigit(), c)))


def arm_entries(arms: Arms, stated: DraftOptions) -> Iterator[Entry]:
    if arms.column is None:
        among = listing(columns_of(arms.file), "or", 20)
        yield Entry("data.columns", "arm", Open(f"the column of the arms, from {among}"), "--arm")
        yield Entry("", "arms", Open("the arms, as an [[arms]] table for each"), "--arm")
        return
    why = "REDCap's own arms, from its events" if arms.column == redcap_arms.ARM else "by its name"
    yield Entry("data.columns", "arm", arms.column, STATED if stated.arm else why)
    labels = {identity(code): text for code, text in arms.file.labels(arms.column).items()}
    names = [labels.get(identity(code), "") for code in arms.codes]
    if not all(names) or len(set(map(key, names))) < len(names):
        names = arms.codes
    control, why = _control(arms.codes, names, stated)
    sizes = dict(zip(names, _sizes(arms.file, arms.column, arms.codes), strict=True))
    for number, name in enumerate(sorted(names, key=lambda name: name != control)):
        size = counted(sizes[name], "participant")
        if sizes[name] <= MOST_SLIPS and max(sizes.values()) > FAR_MORE * sizes[name]:
            question = f"whether {name!r}, with {size}, is an arm or a slip to correct in the data"
            yield Entry(f"arms.{number}", "name", Open(question))
        else:
            yield Entry(f"arms.{number}", "name", name, f"{arms.column} has it for {size}")
        if name == control:
            yield Entry(f"arms.{number}", "control", True, why)
        elif number == 0 and control is None and stated.control is not False:
            question = (
                f"which of {shown(names)} is the control, and write control = true under it. If "
                "none is, remove this line"
            )
            yield Entry("arms.0", "control", Open(question), "--control or --no-control")
    yield from _probabilities(arms.file, arms.column)


def _sizes(file: File, column: str, codes: list[str]) -> list[int]:
    people = file.person if has_repeats(file) else np.arange(len(file))
    return [len(np.unique(people[file.meets(column, [code])])) for code in codes]


def _control(codes: list[str], names: list[str], stated: DraftOptions) -> tuple[str | None, str]:
    if stated.control is None:
        found = [n for n in names if _CONTROL.fullmatch(re.sub(r"[\W\d_]+", " ", key(n)).strip())]
        return (found[0], f"by the name {found[0]}") if len(found) == 1 else (None, "")
    if stated.control is False:
        return None, ""
    for spellings in (names, codes, [code.removeprefix("arm_") for code in codes]):
        if (place := Codebook(spellings).place(stated.control)) is not None:
            return names[place], STATED
    hint = suggestion(stated.control, names)
    raise InputError(f"control: there is no arm {stated.control!r}. {hint}")


def _probabilities(file: File, arm: str) -> Iterator[Entry]:
    logged = named_like(file, _PROPENSITY)
    if len(logged) == 1 and key(logged[0]) in ("propensity_score", "propensity score"):
        yield Entry("data.columns", "propensity", logged[0], "by its name")
    arms = file.codes(arm).tolist()
    if any(len({*zip(arms, file.codes(n).tolist(), strict=True)}) > len({*arms}) for n in logged):
        question = (
            "the design that was followed, as [allocation] and [schedule] in place of this line. "
            "The logged probabilities vary, so this was no fixed trial"
        )
        yield Entry("", "schedule", Open(question))
