"""The rows of a file of adverse events, protocol deviations or screening counts."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.codes import Codebook
from adaptrial.base.disposition import SEVERITIES, AdverseEvent, Deviation, Exclusion
from adaptrial.base.prose import listing
from adaptrial.data.disposition.values import optional, read_answers, read_days, read_texts
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.protocol.data_options.event_maps import EventMap

MOST_EXCLUDED = 10**9
TREATMENT = "trta"  # ADAE's column of the treatment under which an event is counted
_PARTIAL_DATE = r"(?i)(?:19|20)\d\d(?:-\d\d|---\d\d|-+)?|.*(?<![a-z])(?:un|uk|unk|nk)(?![a-z]).*"
Event = AdverseEvent | Deviation | Exclusion


class EventRows(NamedTuple):
    """One file's, whose problems are in its table."""

    kind: str
    table: Table
    events: list[Event]

    @property
    def names(self) -> list[str]:
        """Of each row's participant."""
        codes, spelled = cells.texts(self.table, "participant")
        return [name.removeprefix("'") for name in spelled[codes]]

    @property
    def date_role(self) -> str:
        return "onset" if self.kind == "adverse_events" else "date"

    @property
    def days(self) -> Floats:
        return np.array([getattr(each, self.date_role) for each in self.events], float)

    @property
    def early_problem(self) -> str:
        """With an event that is dated before enrollment."""
        return (
            "is before enrollment. Correct the date, or read only the later rows, as in "
            f'[data.{self.kind}] where = {{ TRTEMFL = "Y" }}.'
        )


def read_rows(kind: str, table: Table, given: EventMap) -> EventRows:
    if "participant" in table.columns:
        codes, spelled = cells.texts(table, "participant")
        cells.check_free_text(table, "participant", codes, spelled)
        _filled(table, "participant", [name or None for name in spelled[codes]])
    return EventRows(kind, table, _READERS[kind](table, given))


def _adverse_events(table: Table, given: EventMap) -> list[Event]:
    columns = (
        _filled(table, "term", read_texts(table, "term")),
        read_texts(table, "organ_class"),
        _severities(table, given.severities or {}),
        read_answers(table, "serious"),
        optional(_onsets(table)),
    )
    return [AdverseEvent(*row) for row in zip(*columns, strict=True)]


def _onsets(table: Table) -> Floats:
    """Whether a partial date fell before the treatment is for the trial's own rule to say."""
    if "onset" not in table.columns:
        return read_days(table, "onset")
    codes, spelled = cells.texts(table, "onset")
    is_partial = np.asarray(spelled.str.fullmatch(_PARTIAL_DATE), bool)[codes]
    problem = (
        "is a partial date. Give the date that the analysis plan imputes, as ADaM's ASTDT does. Or "
        "empty it, and the event counts as treatment-emergent."
    )
    table.complain("onset", is_partial, problem)
    whole = table.columns["onset"].mask(is_partial)
    return read_days(table.with_columns({**table.columns, "onset": whole}), "onset")


def _severities(table: Table, mapped: Mapping[str, tuple[str, ...]]) -> list[str | None]:
    """The protocol's codes replace the grades, which they may number otherwise."""
    if "severity" not in table.columns:
        return [None] * len(table.rows)
    known = {code: name for name, codes in mapped.items() for code in codes}
    for grade, name in enumerate(SEVERITIES, 1):
        grades = () if mapped else (str(grade), f"grade {grade}")
        known = dict.fromkeys((name, name.replace("-", " "), *grades), name) | known
    book, (codes, spelled) = Codebook(known), cells.texts(table, "severity")
    found = [known.get(book.find(text) or "") if text else None for text in spelled]
    is_stray = np.array([each is None for each in found], bool) & ~cells.are_missing(spelled)
    choices = listing([*SEVERITIES, *([] if mapped else ["a grade from 1 to 5"])], "or")
    remedy = "Or give its code in [data.adverse_events] severities."
    table.complain("severity", is_stray[codes], f"must be {choices}. {remedy}")
    return [found[code] for code in codes.tolist()]


def _deviations(table: Table, _: EventMap) -> list[Event]:
    before = len(table.problems)
    is_major: list[Any] = read_answers(table, "major", "major", "minor")
    columns = (
        _filled(table, "deviation", read_texts(table, "deviation")),
        is_major if len(table.problems) > before else _filled(table, "major", is_major),
        optional(read_days(table, "date")),
    )
    return [Deviation(*row) for row in zip(*columns, strict=True)]


def _exclusions(table: Table, _: EventMap) -> list[Event]:
    """Rows with one reason and one date are added up."""
    before, counts = len(table.problems), cells.numbers(table, "excluded", "a whole number")
    is_count = (counts >= 0) & (counts <= MOST_EXCLUDED) & (counts == np.rint(counts))
    if len(table.problems) == before:
        table.complain("excluded", ~is_count, f"must be a whole number, 0 to {MOST_EXCLUDED:,}.")
    reasons = _filled(table, "reason", read_texts(table, "reason"))
    is_total = np.array([(r or "").casefold() in ("total", "all") for r in reasons], bool)
    table.complain("reason", is_total, "would count the others twice. Remove that row.")
    totals: dict[tuple[str, float | None], int] = {}
    days = optional(read_days(table, "date"))
    for reason, day, count in zip(reasons, days, np.where(is_count, counts, 0), strict=True):
        totals[reason, day] = totals.get((reason, day), 0) + int(count)
    return [Exclusion(reason, count, day) for (reason, day), count in totals.items()]


def _filled(table: Table, role: str, values: list[Any]) -> list[Any]:
    is_empty = np.array([each is None for each in values], bool)
    table.complain(role, is_empty, "is empty. Fill it in.")
    return values


_READERS: dict[str, Callable[[Table, EventMap], list[Event]]] = {
    "adverse_events": _adverse_events,
    "deviations": _deviations,
    "screening": _exclusions,
}
