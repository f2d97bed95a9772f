"""A baseline column, divided into the levels of a subgroup factor."""

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Mask
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.protocol import Subgroup

MOST_LEVELS = 50


def levels_of(factor: Subgroup, column: CovariateColumn) -> dict[str, Mask]:
    """The members of each level, by its name. Whoever lacks the value is in none."""
    numbers = _numbers(column)
    if numbers is None:
        return categories(column)
    if factor.cuts:
        place = np.where(np.isnan(numbers), -1, np.searchsorted(factor.cuts, numbers, "right"))
        return {name: place == index for index, name in enumerate(factor.ranges)}
    return dict(sorted(categories(column).items(), key=lambda level: float(level[0])))


def categories(column: CovariateColumn) -> dict[str, Mask]:
    """Those that anyone has. A column of numbers has none."""
    names = column.labels or column.levels or ()
    found = {name: column.values == place for place, name in enumerate(names)}
    return {name: members for name, members in found.items() if members.any()}


def why_no_levels(factor: Subgroup, column: CovariateColumn | None) -> str | None:
    if column is None or np.isnan(column.values).all():
        return "the data have no values of it. Fill them in"
    if factor.cuts:
        has_words = _numbers(column) is None
        return "it has cuts, but not every value is a number. Correct one" if has_words else None
    values = _distinct(column.values)
    if column.levels is None:
        example = f'{{ column = "{factor.column}", cuts = [...] }}'
        return (
            f"it is a number with {len(values):,} values. Give its cuts: {example}. If they are "
            "codes, list them in [data] baseline"
        )
    if len(values) > MOST_LEVELS:
        return f"it has {len(values):,} categories, and the limit is {MOST_LEVELS}. Group them"
    return None


def _distinct(values: Floats) -> Floats:
    return np.unique(values[~np.isnan(values)])


def _numbers(column: CovariateColumn) -> Floats | None:
    """Numbered categories count as their numbers. None if any category is a word."""
    if column.levels is None:
        return column.values
    names = pd.Series(column.labels or column.levels, dtype=object)
    by_level = pd.to_numeric(names, errors="coerce").to_numpy(float)
    if np.isnan(by_level).any():
        return None
    return np.r_[by_level, np.nan][np.nan_to_num(column.values, nan=-1).astype(int)]
