"""The columns of a participant's row that tell their disposition."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.disposition import (
    AS_ASSIGNED,
    DISPOSITION_COLUMNS,
    NO_TREATMENT,
    OCCURRENCES,
    REASON_COLUMNS,
    Disposition,
    Occurrence,
)
from adaptrial.base.prose import key, listing
from adaptrial.base.spec import spelled as as_name
from adaptrial.data.disposition.values import (
    answers_in,
    is_before_enrollment,
    optional,
    read_answers,
    read_dated_answers,
    read_days,
    read_texts,
)
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import disposition_columns, endpoint_roles, is_covariate
from adaptrial.protocol.data_options.where import spelled_where

# Files of earlier releases may have columns of these names that mean something else.
EVERYDAY_WORDS = ("received", "discontinued", "lost")
_UNTREATED = (NO_TREATMENT, "not treated", "untreated", "no treatment")


class DispositionColumns(NamedTuple):
    """As the rows state them: `received` may be `AS_ASSIGNED`."""

    roles: list[str]  # that were read
    each: list[Disposition]
    has_left: Mask | None  # None if no column tells

    @property
    def forbids_data_use(self) -> Mask:
        return np.array([each.forbids_data_use for each in self.each], bool)

    def check_dates(self, table: Table, enrolled: Floats) -> None:
        for role in self.roles:
            if role in ("first_treated", "withdrawn", *OCCURRENCES):
                is_early = is_before_enrollment(self.days(role), enrolled)
                table.complain(role, is_early, "is before enrollment. Correct one of the dates.")

    def days(self, role: str) -> Floats:
        found = (getattr(each, role) for each in self.each)
        return np.array([f.date if isinstance(f, Occurrence) else f for f in found], float)

    def resolved(self, protocol: Protocol, arm: Integers) -> list[Disposition]:
        names = protocol.arm_names
        return [
            each._replace(received=names[own]) if each.received == AS_ASSIGNED else each
            for each, own in zip(self.each, arm.tolist(), strict=True)
        ]


def read_withdrawn(table: Table, protocol: Protocol) -> tuple[Mask, Floats] | None:
    """Who has withdrawn or is lost to follow-up, and any dates. An empty cell means no."""
    if "withdrawn" not in table.columns or is_covariate(protocol, "withdrawn"):
        return None
    return read_dated_answers(table, "withdrawn")


def read_dispositions(table: Table, protocol: Protocol) -> DispositionColumns:
    """If there is nothing but a plain `withdrawn`, it has no roles, and `each` is empty."""
    roles, withdrawn = _present(table, protocol), read_withdrawn(table, protocol)
    if withdrawn and (roles or not np.isnan(withdrawn[1]).all()):
        roles.append("withdrawn")
    if not roles:
        return DispositionColumns([], [], withdrawn and withdrawn[0])
    others = [role for role in DISPOSITION_COLUMNS if role not in roles]
    ours = {role: column for role, column in table.columns.items() if role not in others}
    own = replace(table, columns=ours, names_participants=True)
    mapped = protocol.data.columns or {}
    columns = {
        "received": _read_received(own, protocol),
        "first_treated": optional(read_days(own, "first_treated")),
        **{role: _read_occurrences(own, role, mapped) for role in OCCURRENCES},
        "forbids_data_use": list(map(bool, read_answers(own, "forbids_data_use"))),
    }
    each = [Disposition(*row) for row in zip(*columns.values(), strict=True)]
    if withdrawn:
        each = _with_withdrawn(each, *withdrawn)
    _check_consistent(own, each)
    tells = not {"withdrawn", "lost", "withdrew_consent"}.isdisjoint(roles)
    has_left = np.array([own.has_left for own in each], bool) if tells else None
    return DispositionColumns(roles, each, has_left)


def _with_withdrawn(each: list[Disposition], marked: Mask, days: Floats) -> list[Disposition]:
    """A mark with no date adds nothing to a loss or to a withdrawal of consent."""
    return [
        own._replace(withdrawn=Occurrence(day))
        if is_marked and (day is not None or not own.has_left)
        else own
        for own, is_marked, day in zip(each, marked.tolist(), optional(days), strict=True)
    ]


def set_aside_unrelated(table: Table, protocol: Protocol) -> tuple[str, ...]:
    """Remove the columns that may only happen to have our names. Returns a note if in doubt."""
    present, mapped = _present(table, protocol), protocol.data.columns or {}
    names = _spelled_otherwise(table, protocol)
    if _has_outcomes(table, protocol) and not any(
        role in mapped or _fits(table, protocol, role) for role in present
    ):
        aside, doubtful = present, [role for role in present if role not in EVERYDAY_WORDS]
    else:
        aside, doubtful = _everyday_words(table, protocol, present)
    names = {role: str(table.columns[role].name) for role in doubtful} | names
    for role in aside:
        del table.columns[role]
    if not names:
        return ()
    mapping = ", ".join(f'{role} = "{name}"' for role, name in names.items())
    return (
        f"Not read: {listing(map(repr, names.values()))}. If that is about the participants' "
        f"treatment or follow-up, say so in the protocol: [data] columns = {{ {mapping} }}.",
    )


def _everyday_words(
    table: Table, protocol: Protocol, present: list[str]
) -> tuple[list[str], list[str]]:
    """Those that are not read, and those of them that might have been meant."""
    mapped = protocol.data.columns or {}
    unsure = [
        role
        for role in EVERYDAY_WORDS
        if role in present and role not in mapped and REASON_COLUMNS.get(role) not in present
    ]
    fitting = [role for role in unsure if _fits(table, protocol, role)]
    if len(unsure) < len(present) or "received" in fitting or not _has_outcomes(table, protocol):
        return [role for role in unsure if role not in fitting], []
    return unsure, [role for role in fitting if read_dated_answers(_silent(table), role)[0].any()]


def _spelled_otherwise(table: Table, protocol: Protocol) -> dict[str, str]:
    """Such as "Withdrew consent". A ban on the use of data must not be overlooked."""
    in_use = set(map(key, protocol.column_names.values()))
    header = {as_name(name): name for name in table.header if key(name) not in in_use}
    lacking = (role for role in disposition_columns(protocol) if role not in table.columns)
    found = {role: header[role] for role in lacking if role in header}
    if name := found.pop("forbids_data_use", None):
        table.problems.append(f"column {name!r} would not be read. Name it forbids_data_use.")
    return found


def _has_outcomes(table: Table, protocol: Protocol) -> bool:
    roles = (role for name in protocol.endpoint_names for role in endpoint_roles(protocol, name))
    return not table.columns.keys().isdisjoint((*roles, "n"))


def _present(table: Table, protocol: Protocol) -> list[str]:
    return [role for role in disposition_columns(protocol) if role in table.columns]


def _silent(table: Table) -> Table:
    """One whose problems go nowhere."""
    return replace(table, problems=[])


def _fits(table: Table, protocol: Protocol, role: str) -> bool:
    """Whether most of its entries would have a meaning, so that any others are slips."""
    if role in REASON_COLUMNS.values():
        return role.removesuffix("_reason") in table.columns
    codes, spelled = cells.texts(table, role)
    is_entry = ~cells.are_missing(spelled)[codes]
    if role == "received":
        book = Codebook(treatments(protocol))
        is_read = np.array([text in book for text in spelled], bool)[codes]
        is_named = any(book.find(text) not in (None, *_UNTREATED) for text in spelled)
        is_named |= bool((is_read == is_entry).all())  # "none" goes with the names of any drugs
        return is_named and bool(2 * is_read.sum() > is_entry.sum())
    if role == "first_treated":
        return bool(2 * np.isfinite(read_days(_silent(table), role)).sum() >= is_entry.sum())
    if role in ("withdrew_consent", "forbids_data_use"):  # which must not be overlooked
        return True
    is_undated = np.isnan(read_dated_answers(_silent(table), role)[1])
    is_stray = answers_in(table, role)[1] & is_undated
    is_count = pd.to_numeric(spelled[codes[is_stray]], errors="coerce").notna().any()
    return not is_count and bool(2 * is_stray.sum() <= is_entry.sum())


def treatments(protocol: Protocol) -> dict[str, str]:
    """What each spelling of a treatment received stands for. An arm may be named "none"."""
    arms = {name: name for name in protocol.arm_names}
    codes = {code: name for name, own in (protocol.data.arms or {}).items() for code in own}
    taken = Codebook([*arms, *codes])
    others = {AS_ASSIGNED: AS_ASSIGNED, **dict.fromkeys(_UNTREATED, NO_TREATMENT)}
    return {word: name for word, name in others.items() if word not in taken} | arms | codes


def _read_received(table: Table, protocol: Protocol) -> list[str | None]:
    if "received" not in table.columns:
        return [None] * len(table.rows)
    known, (codes, spelled) = treatments(protocol), cells.texts(table, "received")
    book = Codebook(known)
    found = [known.get(book.find(text) or "") for text in spelled]
    is_stray = np.array([each is None for each in found], bool) & ~cells.are_missing(spelled)
    choices = listing(dict.fromkeys(known.values()), "or", 20)
    table.complain("received", is_stray[codes], f"must be {choices}. Or map it in [data] arms.")
    return [found[code] for code in codes.tolist()]


def _read_occurrences(
    table: Table, role: str, mapped: Mapping[str, str]
) -> list[Occurrence | None]:
    """A mapped column of reasons may have other entries too, such as "Completed"."""
    column, rows = REASON_COLUMNS[role], len(table.rows)
    reasons, has_happened, days = read_texts(table, column), np.zeros(rows, bool), np.zeros(rows)
    if role in mapped and _has_statuses(table, role):
        return [None] * rows
    if role in table.columns:
        has_happened, days = read_dated_answers(table, role)
    if column in table.columns and not (column in mapped and role in table.columns):
        is_alone = np.array([each is not None for each in reasons], bool) & ~has_happened
        table.complain(column, is_alone, f"needs a date or yes under {role}. Give that too.")
    return [
        Occurrence(day, reason) if has else None
        for has, day, reason in zip(has_happened.tolist(), optional(days), reasons, strict=True)
    ]


def _has_statuses(table: Table, role: str) -> bool:
    """It complains of words such as "COMPLETED", in a column that has no date."""
    if role not in table.columns:
        return False
    is_other, (codes, spelled) = answers_in(table, role)[1], cells.texts(table, role)
    if not is_other.any() or spelled[codes[is_other]].str.contains(r"\d\D+\d|\d{4}").any():
        return False
    where = spelled_where({str(table.columns[role].name): ["..."]})
    problem = (
        "must be a date, yes or no. Or say which values mark the event, in place of this mapping: "
        f"[data.disposition] {role} = {{ where = {where} }}."
    )
    table.complain(role, is_other, problem)
    return True


def _check_consistent(table: Table, each: list[Disposition]) -> None:
    found = [contradiction(own) for own in each]
    for role, problem in dict.fromkeys(filter(None, found)):
        if role in table.columns:
            table.complain(role, np.array([own == (role, problem) for own in found]), problem)


def contradiction(own: Disposition) -> tuple[str, str] | None:
    """A column, and what is wrong with it."""
    if own.forbids_data_use and not own.withdrew_consent:
        return "forbids_data_use", "needs a date or yes under withdrew_consent. Give that too."
    if own.first_treated is None:
        return None
    if own.received == NO_TREATMENT:
        return "first_treated", "dates a treatment, but none was received. Correct one of them."
    stopped = own.discontinued and own.discontinued.date
    if stopped and stopped < own.first_treated // 1:
        return "discontinued", "is before the first treatment. Correct one of the dates."
    return None
