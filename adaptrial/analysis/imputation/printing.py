"""A multiple imputation, laid out for reading."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from adaptrial.base.document import Printed, Table
from adaptrial.base.prose import (
    capital,
    decimals_of,
    interval,
    number,
    percent,
    significant,
    uncertain,
)
from adaptrial.models.scales import in_words, is_ratio
from adaptrial.protocol import Protocol
from adaptrial.protocol.analysis_plan.imputation import assumption_in_words

if TYPE_CHECKING:
    from adaptrial.analysis.imputation.result import Estimate, MultipleImputation

NO_IMPUTATION = "no_imputation"


def planned_imputation_elements(
    trial: Protocol, by_endpoint: Mapping[str, "MultipleImputation"]
) -> Iterator[Printed]:
    for name, found in by_endpoint.items():
        yield from elements(found, f"{lead(trial, name)} ")


def lead(trial: Protocol, endpoint: str) -> str:
    return f"Multiple imputation{f' of {trial.label_of(endpoint)}' if trial.endpoints else ''}."


def elements(found: "MultipleImputation", opening: str = "") -> Iterator[Printed]:
    yield opening + " ".join(found.notes)
    if found.rows:
        yield table(found.protocol, found.rows)
        yield footnote(found.rows)


def table(protocol: Protocol, rows: Sequence["Estimate"]) -> Table:
    lines, places = list[list[str]](), decimals_of(row.upper - row.lower for row in rows)
    for pair in dict.fromkeys((row.arm, row.versus) for row in rows):
        lines.append([" against ".join(pair)])
        lines += (_cells(row, places) for row in rows if (row.arm, row.versus) == pair)
    titles = [capital(in_words(protocol.scale)), f"{percent(protocol.analysis.level)} CI", "p"]
    return Table(["Assumption", *titles, "FMI", "MCSE"], lines)


def _cells(row: "Estimate", places: int) -> list[str]:
    is_pooled = not math.isnan(row.mcse)
    return [
        _name(row),
        number(row.estimate, places),
        interval(row.lower, row.upper, places),
        uncertain(row.p_value),
        f"{row.missing_information:.0%}" if is_pooled else "–",
        significant(row.mcse, 2) if is_pooled else "–",
    ]


def _name(row: "Estimate") -> str:
    return capital(assumption_in_words(row.assumption)) + (f", {row.delta}" if row.delta else "")


def footnote(rows: Sequence["Estimate"]) -> str:
    of = "the ratio's logarithm" if is_ratio(rows[0].scale) else "the estimate"
    remarks = (f"For {row.arm} against {row.versus}: {row.note}." for row in rows if row.note)
    key = (
        "The confidence intervals (CI) are nominal, by Rubin's rules. FMI is the fraction of "
        f"missing information, and MCSE the Monte Carlo standard error of {of}."
    )
    return " ".join([key, *dict.fromkeys(remarks)])
