"""One endpoint's analysis of the prespecified subgroups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.subgroups.effects import (
    EVERYONE,
    LACKS_VALUE,
    MISSING,
    Effect,
    Interaction,
    Level,
    interactions,
)
from adaptrial.analysis.subgroups.factors import characteristics_of
from adaptrial.analysis.subgroups.levels import levels_of, why_no_levels
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.estimators import ConcurrentIpw
from adaptrial.protocol import Subgroup


@dataclass(frozen=True, repr=False, eq=False)
class SubgroupAnalysis:
    """Each contrast within the levels of each prespecified factor, with tests of interaction.

    It is the `subgroups` of an interim or a final analysis, and of each of their endpoints. Within
    a level it is the primary analysis: weighted for the allocation, and adjusted for the covariates
    and strata. Its intervals and p-values are nominal, and allow for neither looks nor factors.

    Attributes
    ----------
    notes : tuple of str
        How it relates to the primary analysis.
    omitted : tuple of str
        What could not be analyzed, and why.

    Notes
    -----
    With z(θ) the deviate of the test that the contrast in a level of n is θ, the statistic is

        Q = min over θ of Σ z(θ)² (n − 1) / n,

    which is chi-squared, with one degree of freedom fewer than there are levels. A level of fewer
    than 20 participants is left out.

    References
    ----------
    - Cochran, W. G. (1954). The combination of estimates from different experiments. *Biometrics*.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.Binary(better="higher"),
    ...     schedule=at.Schedule([200]),
    ...     analysis=at.Analysis(subgroups=["sex"]),
    ... )
    >>> outcomes = [1, 1] * 20 + [0, 1] * 10 + [0, 0] * 20 + [1, 1, 0, 0] * 25
    >>> data = pd.DataFrame({"arm": ["placebo", "drug"] * 100, "outcome": outcomes})
    >>> data["sex"] = ["F"] * 100 + ["M"] * 100
    >>> subgroups = at.analyze(protocol, data, methods="primary").subgroups
    >>> subgroups.effects.set_index("level")["estimate"].round(2).to_dict()
    {'(all)': 0.1, 'F': 0.2, 'M': 0.0}
    """

    notes: tuple[str, ...]
    omitted: tuple[str, ...]
    effect_rows: tuple[Effect, ...]
    interaction_rows: tuple[Interaction, ...]

    @classmethod
    def of(cls, data: WeightedData) -> Self:
        if not data.has_probabilities:
            why = "The subgroups need every arm's allocation probability. Log them all."
            return cls((), (why,), (), ())
        everyone = Level(data, np.ones(len(data.replay.participants), bool))
        effects, tests, omitted = list(everyone.effects(EVERYONE, EVERYONE)), [], []
        columns = characteristics_of(data.replay)
        for factor in data.protocol.analysis.subgroups or ():
            if problem := why_no_levels(factor, columns.get(factor.column)):
                omitted.append(f"There are no subgroups by {factor.column}, as {problem}.")
                continue
            own, tested = _by_factor(data, factor, columns[factor.column])
            effects += own
            tests += tested
        return cls(tuple(_notes(data)), tuple(omitted), tuple(effects), tuple(tests))

    @property
    def effects(self) -> pd.DataFrame:
        """Each contrast in each level, after the same analysis of everyone, named "(all)".

        Returns
        -------
        pandas.DataFrame
            A row for each `factor`, `level`, `arm` and `versus`. `n_arm`, `n_versus`, `events_arm`
            and `events_versus` count the concurrently randomized participants who have an outcome.
            The `estimate`, `lower`, `upper`, `valid` and `note` are as for the estimates of a
            final analysis. The level "(missing)" has only counts.
        """
        return pd.DataFrame(self.effect_rows, columns=list(Effect._fields))

    @property
    def interactions(self) -> pd.DataFrame:
        """The tests that a contrast is the same, on its scale, in all levels of a factor.

        Returns
        -------
        pandas.DataFrame
            A row for each `factor`, `arm` and `versus`, with the `scale`, the chi-squared
            `statistic`, its `df` and `p_value`, whether it is `valid`, and any `note`.
        """
        return pd.DataFrame(self.interaction_rows, columns=list(Interaction._fields))

    def summary(self) -> dict[str, Any]:
        """Its part of the JSON."""
        return {
            "effects": [row._asdict() for row in self.effect_rows],
            "interactions": [row._asdict() for row in self.interaction_rows],
            "notes": self.notes,
            "omitted": self.omitted,
        }


def _by_factor(
    data: WeightedData, factor: Subgroup, column: CovariateColumn
) -> tuple[list[Effect], list[Interaction]]:
    levels = {name: Level(data, members) for name, members in levels_of(factor, column).items()}
    has_outcomes = any(level.estimator for level in levels.values())
    tests = list(interactions(factor.column, levels)) if has_outcomes else []
    effects = [row for name, each in levels.items() for row in each.effects(factor.column, name)]
    if (lacking := np.isnan(column.values)).any():
        rows = Level(data, lacking, LACKS_VALUE).effects(factor.column, MISSING)
        effects += (row for row in rows if row.n_arm or row.n_versus)
    return effects, tests


def _notes(data: WeightedData) -> Iterator[str]:
    protocol = data.protocol
    yield (
        "A test of interaction has little power, so a large p-value does not show that the effect "
        "is the same. The intervals and p-values are not adjusted for the number of factors, "
        "levels or contrasts."
    )
    if data.has_looks:
        yield (
            "They are nominal, and do not allow for the looks. After an early stop, the estimates "
            "tend to overstate what led to it, in all levels alike. So compare a level with the "
            "row for all participants here, and take the overall effect from the primary analysis."
        )
    elif data.design.adaptive:
        yield (
            "The estimates are weighted for the allocation. They lack the primary analysis's "
            "correction for bias, so compare a level with the row for all participants here."
        )
    if not issubclass(protocol.analysis.estimator(), ConcurrentIpw):
        yield f"The method is {ConcurrentIpw.name}, and not {protocol.analysis.primary}."
