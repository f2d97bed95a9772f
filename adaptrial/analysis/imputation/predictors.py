"""What the imputation model knows of each participant at entry."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.errors import FitError
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.data.participants import stacked
from adaptrial.models.regression.columns import Standardization

MOST_PERIODS, FEWEST_IN_PERIOD = 8, 40  # outcomes, on average


class Predictors(NamedTuple):
    names: tuple[str, ...]
    columns: Floats  # (columns, members), standardized

    @classmethod
    def of(cls, data: WeightedData, auxiliary: Sequence[str], members: Mask) -> "Predictors":
        """A missing number counts as the mean, and has an indicator, as in the primary analysis."""
        baseline = data.replay.participants.baseline
        for name in auxiliary:
            if name not in baseline or np.isnan(baseline[name].values).all():
                raise FitError(f"the data have no values of the auxiliary column {name}")
        named = {name: baseline[name] for name in (*data.protocol.covariates, *auxiliary)}
        named |= _time(data)
        values, variables = stacked(named)
        values = values.reshape(1, len(named), len(members))
        rows = replace(data.groups.rows, covariates=values, variables=variables)
        columns = Standardization.fit(rows.only(members[None]), named)[1][0][:, members]
        return cls(tuple(named), columns[columns.any(axis=1)])


def _time(data: WeightedData) -> dict[str, CovariateColumn]:
    """If the allocation changed, a time trend differs between the arms' known outcomes.

    Periods begin where it changed. If those are many they are merged, and a straight line follows
    the trend within them.
    """
    groups, known = data.groups, data.replay.participants.has_outcome
    assert groups.allocation.probabilities is not None
    probabilities = groups.allocation.probabilities[0, groups.cohort[0]]
    is_new = np.abs(np.diff(probabilities, axis=0)).max(axis=1, initial=0) > 1e-9
    before = np.cumsum(known)[:-1]  # the outcomes of those who came earlier
    starts = np.flatnonzero(is_new & (before > 0) & (before < known.sum()))
    if not starts.size:
        return {}
    found, count = {}, int(np.clip(known.sum() // FEWEST_IN_PERIOD, 2, MOST_PERIODS))
    if len(starts) >= count:
        even = known.sum() * np.arange(1, count)[:, None] / count
        starts = np.unique(starts[np.abs(before[starts] - even).argmin(axis=1)])
        found["the order of entry"] = CovariateColumn(np.cumsum(known) * 1.0, None)
    period = np.searchsorted(starts, np.arange(len(known))) * 1.0
    levels = tuple(map(str, range(len(starts) + 1)))
    return {f"{len(levels)} periods of entry": CovariateColumn(period, levels), **found}
