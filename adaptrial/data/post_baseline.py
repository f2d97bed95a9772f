"""Baseline columns that evidently hold an outcome.

Adjusting for what followed randomization biases a comparison. Data do not say when a column
was measured, but nothing that was known at baseline reproduces an outcome exactly.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, listing
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol
from adaptrial.protocol.assumptions import how_to_state

FEWEST_ROWS, FEWEST_UNUSUAL = 100, 10  # in all, and outside the most common category
FEWEST_VALUES, FEWEST_SCORES = 20, 5  # distinct outcomes: among few rows, and among many
EXACT = 1e-3  # a residual's standard deviation over the outcome's, which allows for rounding
ADAM_OUTCOMES = ("chg", "pchg", "cnsr")


def check_baseline(
    protocol: Protocol, participants: Participants, assumed: Collection[str]
) -> None:
    if "baseline_covariates" in assumed or not participants.baseline:
        return
    if evidence := next(_evidence(protocol, participants), None):
        raise DataError(
            f"{evidence}, which no baseline column would. List only what was known before "
            f"randomization. {how_to_state('baseline_covariates')}"
        )


def _evidence(protocol: Protocol, participants: Participants) -> Iterator[str]:
    columns = {protocol.column_names[name]: each for name, each in participants.baseline.items()}
    for name in columns:
        if key(name) in ADAM_OUTCOMES:
            yield f"column {name!r} has ADaM's name for an outcome"
    for endpoint in protocol.endpoint_names:
        own, label = participants.for_endpoint(endpoint), protocol.label_of(endpoint)
        values = own.outcome
        for name, column in columns.items():
            if _are_same_categories(column.values, values):
                yield f"column {name!r} repeats {label} for every participant"
        if "time" in protocol.outcomes[endpoint].columns:  # a censored one follows from the entry
            values = np.where(own.outcome == 1, own.values.exposure[0], np.nan)
        if names := _determining(columns, values):
            columns_give = "column {} gives" if len(names) == 1 else "columns {} together give"
            yield f"{columns_give.format(listing(map(repr, names)))} {label} exactly"


def _are_same_categories(column: Floats, outcome: Floats) -> bool:
    """Whether they divide the participants alike, under whatever names."""
    both = ~np.isnan(column) & ~np.isnan(outcome)
    if both.sum() < FEWEST_ROWS:
        return False
    first, second = (pd.factorize(each[both])[0] for each in (column, outcome))
    sizes = np.bincount(second)
    is_telling = both.sum() - sizes.max() >= FEWEST_UNUSUAL and len(sizes) * 5 <= both.sum()
    return bool(is_telling and np.array_equal(first, second))


def _determining(columns: Mapping[str, CovariateColumn], outcome: Floats) -> list[str]:
    """The numbers of which it is a linear function, as a change is of a baseline and a result."""
    numbers = {name: each.values for name, each in columns.items() if each.levels is None}
    if alone := [name for name, values in numbers.items() if _is_linear_in([values], outcome)]:
        return alone[:1]
    if len(numbers) < 2 or not _is_linear_in(list(numbers.values()), outcome):
        return []
    for name in list(numbers):
        if _is_linear_in([numbers[other] for other in numbers if other != name], outcome):
            del numbers[name]
    return list(numbers)


def _is_linear_in(columns: list[Floats], outcome: Floats) -> bool:
    table = np.column_stack([*columns, outcome])
    table = table[~np.isnan(table).any(axis=1)]
    spare_rows, distinct = len(table) - len(columns), len(pd.unique(table[:, -1]))
    is_score = spare_rows >= FEWEST_ROWS and distinct >= FEWEST_SCORES
    if distinct < FEWEST_VALUES + len(columns) and not is_score:
        return False
    table = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-300)
    x, y = table[:, :-1], table[:, -1]
    return bool((y - x @ np.linalg.lstsq(x, y)[0]).std() < EXACT)
