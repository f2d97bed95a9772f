"""Subgroups, laid out for reading."""

import math
from collections.abc import Iterator, Sequence

from adaptrial.analysis.subgroups.effects import EVERYONE, LACKS_VALUE, Effect, Interaction
from adaptrial.analysis.subgroups.result import SubgroupAnalysis
from adaptrial.base.document import Printed, Table
from adaptrial.base.prose import (
    capital,
    decimals_of,
    interval,
    listing,
    number,
    out_of,
    percent,
    uncertain,
)
from adaptrial.models.scales import in_words
from adaptrial.protocol import Protocol

MOST_ROWS = 40  # of a terminal's table


def elements(protocol: Protocol, subgroups: SubgroupAnalysis) -> Iterator[Printed]:
    yield from (f"Note: {each}" for each in subgroups.omitted)
    if not subgroups.interaction_rows:
        return
    if len(subgroups.effect_rows) > MOST_ROWS:
        yield interaction_table(subgroups.interaction_rows[:MOST_ROWS])
        yield "These p-values are nominal. The JSON and the report have all the subgroups."
        return
    for pair in pairs(subgroups):
        yield effect_table(protocol, subgroups, pair)
        yield from remarks(subgroups, pair)
    yield "The subgroups' intervals and p-values allow for neither looks nor multiplicity."


def pairs(subgroups: SubgroupAnalysis) -> list[tuple[str, str]]:
    """The contrasts in which anyone is compared."""
    compared = (row for row in subgroups.effect_rows if row.n_arm and row.n_versus)
    return list(dict.fromkeys((row.arm, row.versus) for row in compared))


def effects_of(subgroups: SubgroupAnalysis, pair: tuple[str, str]) -> list[Effect]:
    return [row for row in subgroups.effect_rows if (row.arm, row.versus) == pair]


def _tests_of(subgroups: SubgroupAnalysis, pair: tuple[str, str]) -> list[Interaction]:
    return [row for row in subgroups.interaction_rows if (row.arm, row.versus) == pair]


def headings(subgroups: SubgroupAnalysis, pair: tuple[str, str]) -> dict[str, str]:
    """By factor, with its test."""
    tests = {row.factor: row for row in _tests_of(subgroups, pair) if row.df}
    factors = (row.factor for row in subgroups.effect_rows if row.factor != EVERYONE)
    return {
        name: f"{name} (p for interaction: {_p(tests[name])})" if name in tests else name
        for name in factors
    }


def level_name(row: Effect) -> str:
    return "All participants" if row.factor == EVERYONE else row.level


def decimals(rows: Sequence[Effect]) -> int:
    """One fewer than the primary analysis has, as the levels' intervals are wider."""
    return max(decimals_of(row.upper - row.lower for row in rows) - 1, 0)


def effect_table(protocol: Protocol, subgroups: SubgroupAnalysis, pair: tuple[str, str]) -> Table:
    rows, unseen = effects_of(subgroups, pair), headings(subgroups, pair)
    lines, places = list[list[str]](), decimals(rows)
    for row in rows:
        if heading := unseen.pop(row.factor, None):
            lines.append([heading])
        counts = (row.n_arm, row.events_arm), (row.n_versus, row.events_versus)
        lines.append(
            [
                level_name(row),
                *(_counted(*each) for each in counts),
                number(row.estimate, places),
                interval(row.lower, row.upper, places) + mark(row),
            ]
        )
    counted = "events/N" if protocol.outcome.sums_to_events else "N"
    arms, level = (f"{name}, {counted}" for name in pair), percent(protocol.analysis.level)
    return Table(["Subgroup", *arms, capital(in_words(protocol.scale)), f"{level} CI"], lines)


def interaction_table(tests: Sequence[Interaction]) -> Table:
    lines = [
        [
            row.factor,
            f"{row.arm} against {row.versus}",
            number(row.statistic, 2),
            str(row.df),
            _p(row),
        ]
        for row in tests
    ]
    return Table(["Interaction with", "Contrast", "Chi-squared", "df", "p"], lines, labels=2)


def remarks(subgroups: SubgroupAnalysis, pair: tuple[str, str]) -> Iterator[str]:
    rows = [row for row in effects_of(subgroups, pair) if row.note != LACKS_VALUE]
    for note in dict.fromkeys(row.note for row in rows if row.note):
        names = (_full_name(row) for row in rows if row.note == note)
        yield f"For {listing(names, most=6)}: {note}."
    yield from (f"For {row.factor}: {row.note}." for row in _tests_of(subgroups, pair) if row.note)
    if any(map(mark, rows)):
        yield "An asterisk marks what is not valid, for this design and these data."


def mark(row: Effect) -> str:
    return "" if row.valid or math.isnan(row.lower) else " *"


def _full_name(row: Effect) -> str:
    return "all participants" if row.factor == EVERYONE else f"{row.factor} {row.level}"


def _p(test: Interaction) -> str:
    return uncertain(test.p_value, 3) + ("" if test.valid else " *") if test.df else "–"


def _counted(n: int, events: float) -> str:
    return f"{n:,}" if math.isnan(events) else out_of(events, n)
