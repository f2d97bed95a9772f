"""One endpoint's analysis by multiple imputation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.estimates import NEEDS_EVERY_ARM, NO_OUTCOME, Row, rows_of
from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.imputation import notes, printing
from adaptrial.analysis.imputation.completed import Analyses, CompletedData
from adaptrial.analysis.imputation.pooling import pool
from adaptrial.base.arrays import every, some
from adaptrial.base.display import Result, as_json
from adaptrial.base.document import Printed
from adaptrial.base.errors import FitError
from adaptrial.estimators.intervals.wald import WaldFit, contrast_bounds
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Imputation, Protocol
from adaptrial.protocol.analysis_plan.imputation import Delta, delta_in_words

NOT_FINITE = "some completed data sets have no finite estimate or interval"


class Estimate(NamedTuple):
    endpoint: str
    assumption: str
    delta: str | None
    arm: str
    versus: str
    scale: str
    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p_value: float = math.nan
    standard_error: float = math.nan
    df: float = math.nan
    missing_information: float = math.nan
    mcse: float = math.nan
    note: str | None = None


class ImputedCount(NamedTuple):
    arm: str
    randomized: int
    lost: int
    pending: int
    forbids_data_use: int


@dataclass(frozen=True, repr=False, eq=False)
class MultipleImputation(Result):
    """Each contrast with the missing outcomes imputed, under each assumption and delta.

    `FinalAnalysis.multiple_imputation` returns it. Each completed data set gets the concurrent
    comparison, weighted and adjusted as the primary analysis is. Its intervals and p-values are
    nominal, and allow for neither looks nor multiplicity.

    Attributes
    ----------
    plan : Imputation
        What was asked for.
    notes : tuple of str
        Who was imputed, by which model, and how it relates to the primary analysis.

    Notes
    -----
    With m estimates that vary by B, and whose own variances average U, the variance is

        T = U + (1 + 1/m) B,

    and the Monte Carlo standard error of their mean is √(B / m). Ratios are pooled as logarithms.

    References
    ----------
    - Rubin, D. B. (1987). *Multiple Imputation for Nonresponse in Surveys*. Wiley.
    - Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple
      imputation. *Biometrika*.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.Normal(better="higher"),
    ...     schedule=at.Schedule([120]),
    ... )
    >>> outcomes = [1, None, 0, 4, 2, 2] * 20
    >>> data = pd.DataFrame({"arm": ["placebo", "drug"] * 60, "outcome": outcomes})
    >>> found = at.analyze(protocol, data).multiple_imputation(deltas=[{"drug": -3}])
    >>> found.estimates["estimate"].round(1).tolist()
    [2.0, 2.0, 1.0]
    """

    plan: Imputation
    notes: tuple[str, ...]
    protocol: Protocol  # as the endpoint sees it
    rows: tuple[Estimate, ...]
    count_rows: tuple[ImputedCount, ...]

    @classmethod
    def of(cls, data: WeightedData, plan: Imputation) -> Self:
        """What the data do not allow is a note, so that the rest of an analysis goes on."""
        completed = CompletedData(data, plan)
        try:
            rows = tuple(_estimates(completed))
        except FitError as error:
            return cls(plan, (f"Nothing was imputed, as {error}.",), data.protocol, (), ())
        said = tuple(notes.describe(completed))
        return cls(plan, said, data.protocol, rows, tuple(_counts(completed)))

    @property
    def estimates(self) -> pd.DataFrame:
        """The pooled contrasts, after the same analysis with the `assumption` "no_imputation".

        Returns
        -------
        pandas.DataFrame
            A row for each `assumption`, `delta`, `arm` and `versus`, with the `estimate`, `lower`,
            `upper` and two-sided `p_value`; its `df`; and the fraction of `missing_information`.
            The `standard_error`, and the Monte Carlo standard error `mcse`, are of a ratio's
            logarithm. It is empty if the data allow no imputation, and `notes` then says why.
        """
        return pd.DataFrame(self.rows, columns=list(Estimate._fields))

    @property
    def counts(self) -> pd.DataFrame:
        """Who was imputed.

        Returns
        -------
        pandas.DataFrame
            For each `arm`, those `randomized`; those imputed as `lost` and as `pending`; and
            `forbids_data_use`, who are left out.
        """
        return pd.DataFrame(self.count_rows, columns=list(ImputedCount._fields))

    def to_dict(self) -> dict[str, Any]:
        return as_json(
            {
                "plan": self.plan.to_table(),
                "estimates": [row._asdict() for row in self.rows],
                "counts": [row._asdict() for row in self.count_rows],
                "notes": self.notes,
            }
        )

    def elements(self) -> list[Printed]:
        return list(printing.elements(self))


def _estimates(completed: CompletedData) -> Iterator[Estimate]:
    data, protocol = completed.data, completed.data.protocol
    if not data.has_probabilities:
        raise FitError(NEEDS_EVERY_ARM.partition(", or use")[0])
    if not data.replay.participants.has_outcome.any():
        raise FitError(NO_OUTCOME)
    names = protocol.arm_names
    targets = [(names[arm], names[versus]) for arm, versus in protocol.contrasts]
    observed = list(rows_of(protocol, "", completed.observed, protocol.scale, targets))
    unimputed = [_unimputed(data.replay.endpoint, row) for row in observed]
    yield from unimputed
    arms = data.replay.participants.arm[completed.missing.imputed]
    is_imputed = some(np.isin(protocol.contrasts, arms))
    analyses = completed.analyses() if arms.size else None
    for index, (assumption, delta) in enumerate(completed.plan.scenarios):
        rows = [_named(row, assumption, delta) for row in unimputed]
        pooled = _pooled(completed, rows, analyses[index]) if analyses else rows
        for row, own, has_any in zip(rows, pooled, is_imputed, strict=True):
            is_pooled = has_any and not math.isnan(row.lower + row.upper)
            yield own if is_pooled else row


def _unimputed(endpoint: str, row: Row) -> Estimate:
    target = endpoint, printing.NO_IMPUTATION, None, row.arm, str(row.versus), row.scale
    return Estimate(*target, row.estimate, row.lower, row.upper, row.p_value, note=row.note)


def _named(row: Estimate, assumption: str, delta: Delta) -> Estimate:
    return row._replace(assumption=assumption, delta=delta_in_words(delta) if delta else None)


def _pooled(completed: CompletedData, rows: list[Estimate], found: Analyses) -> list[Estimate]:
    protocol, measure = completed.data.protocol, completed.observed.design.measure
    is_finite = every(np.isfinite(found.estimate) & np.isfinite(found.variance))
    estimates, variances, df = np.where(is_finite[:, None], found, np.nan)
    pooled = pool(estimates, variances, df.mean(axis=1))
    center, error, df = (part[:, None] for part in pooled[:3])
    fit = WaldFit(
        center, error, contrast_bounds(measure.bounds, protocol.scale), protocol.scale, df
    )
    figures = np.c_[*fit.summarize(1 - protocol.analysis.level), fit.p_value(), *pooled[1:]]
    why = NOT_FINITE + ("; a difference may have them" if is_ratio(protocol.scale) else "")
    return [
        Estimate._make((*row[:6], *own, None if is_known else why))
        for row, own, is_known in zip(rows, figures.tolist(), is_finite, strict=True)
    ]


def _counts(completed: CompletedData) -> Iterator[ImputedCount]:
    missing, arm = completed.missing, completed.data.replay.participants.arm
    for k, name in enumerate(completed.data.protocol.arm_names):
        kinds = arm == k, missing.lost, missing.pending, missing.forbids_use
        yield ImputedCount(name, *(int(each[arm == k].sum()) for each in kinds))
