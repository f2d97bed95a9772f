"""An endpoint's rows, with what each participant's early outcomes have shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.models.regression.columns import usable_sd
from adaptrial.models.rows import Rows

if TYPE_CHECKING:
    from adaptrial.models.outcome import Outcome


class EarlyEndpoint(NamedTuple):
    outcome: "Outcome"
    shares_link: bool  # all arms have one regression of the final outcome on it


@dataclass(frozen=True, kw_only=True)
class InformedRows(Rows):
    """To all but `Inference.posterior` and the predictive probability, they are ordinary rows."""

    early_endpoints: tuple[EarlyEndpoint, ...]  # in time order
    early: Floats  # (trials, early endpoints, rows), as predictors; NaN where not known
    pending_weight: Floats  # the weight that each outcome will have once it is known

    @classmethod
    def of(cls, final: Rows, endpoints: Sequence[EarlyEndpoint], early: Sequence[Rows]) -> Self:
        """All the rows are of one data cut."""
        pairs = zip(endpoints, early, strict=True)
        return cls(
            **_ordinary_fields(final),
            early_endpoints=tuple(endpoints),
            early=np.stack([_predictor(each.outcome, rows) for each, rows in pairs], axis=1),
            pending_weight=np.broadcast_to(1.0, final.arm.shape),
        )

    @property
    def without_early(self) -> Rows:
        return Rows(**_ordinary_fields(self))

    def changed(self, change: Callable[[Any], Any]) -> Self:
        early, pending_weight = change(self.early), change(self.pending_weight)
        return replace(super().changed(change), early=early, pending_weight=pending_weight)

    def scaled(self, weight: Floats | float) -> Self:
        return replace(super().scaled(weight), pending_weight=self.pending_weight * weight)

    def merged(self) -> Any:
        """Rows that are alike in their final outcomes need not be in their early ones."""
        return self.without_early.merged()


def _ordinary_fields(rows: Rows) -> dict[str, Any]:
    return {field.name: getattr(rows, field.name) for field in fields(Rows)}


def scores_of(outcome: "Outcome", rows: Rows) -> Floats:
    """The values that a link is linear in: an event's indicator, a level's midrank or a deviation.

    The proportional-odds score is linear in the midranks, which no numbering of the levels changes.
    """
    if outcome.is_indicator:
        return rows.outcome
    values = _midranks(outcome, rows) if outcome.is_discrete else rows.outcome
    return values - _overall_mean(values, rows)


def _midranks(outcome: "Outcome", rows: Rows) -> Floats:
    levels = list(outcome.labels)
    places = np.zeros(rows.outcome.shape, np.int16)
    for level in levels[:-1]:  # which for a scale's few levels is far faster than a search
        places += rows.outcome > level
    cells = places + len(levels) * np.arange(rows.trials)[:, None]
    counts = np.bincount(cells.ravel(), rows.weight.ravel(), rows.trials * len(levels))
    counts = counts.reshape(-1, len(levels))
    return (counts.cumsum(axis=1) - counts / 2).ravel()[cells]


def _overall_mean(values: Floats, rows: Rows) -> Floats:
    total = rows.weight.sum(axis=1)
    return (np.vecdot(values, rows.weight) / np.where(total > 0, total, 1))[:, None]


def _predictor(outcome: "Outcome", rows: Rows) -> Floats:
    """An indicator is −1 or 1, and any other has a standard deviation of 1."""
    scores = scores_of(outcome, rows)
    if outcome.is_indicator:
        values = 2 * scores - 1
    else:
        values = scores / usable_sd(np.sqrt(_overall_mean(scores**2, rows)), np.zeros(1))
    return np.where(rows.weight > 0, values, np.nan)
