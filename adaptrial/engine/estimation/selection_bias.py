"""Estimates from the stages of a combination test, corrected for selection and for early stopping.

The data on which an arm was selected overstate its effect, and the later data do not. The estimate
is the later data's, averaged over all the ways in which the arm could have been kept with the same
overall result (Cohen and Sackrowitz, 1989). For one selection, and normal estimates with a known
variance, it is unbiased given that selection. A second term, of the same form, offsets the bias of
the trials that stop early (Emerson and Fleming, 1990).
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from adaptrial.base.arrays import Floats, Mask, ratio
from adaptrial.estimators.estimator import Adjusted, Fit
from adaptrial.models.scales import relink, unlink
from adaptrial.protocol.combination import selects_by_stages

if TYPE_CHECKING:
    from adaptrial.engine.estimation.combination_inference import CombinedStages

UNCORRECTED = "not corrected for the selection among arms"


def corrected_for_stages(fit: Fit, pooled: Fit, stages: "CombinedStages", scale: str | None) -> Fit:
    """With no scale on which the stages are independent, the estimates are only marked.

    So they are after a selection by other data than the stages' own.
    """
    selects = stages.protocol.decisions.selection is not None
    if scale is None or (selects and not selects_by_stages(stages.protocol)):
        return _Corrected(fit, fit.estimate, np.full(fit.estimate.shape, selects))
    with np.errstate(invalid="ignore", divide="ignore"):
        lower, upper = relink(pooled.limit(np.array([1.0, -1.0])[:, None, None]), scale)
        center, error = (lower + upper).T / 2, (upper - lower).T / 2
    varies = stages.record.z[..., list(stages.plan.arms)].any(axis=1)
    exists = np.isfinite(center + error) & (error > 0) & varies
    center, error = np.where(exists, center, 0), np.where(exists, error, 0.1)
    path = _Path.near(stages, scale, center, error)
    (of_selection, was_kept), of_stopping = _selection(stages, path), _stopping(stages, path)
    benefit = path.overall - of_selection - of_stopping
    is_corrected = (exists & (was_kept if selects else of_stopping > 1e-9 * error)).T
    estimate = unlink(center + stages.protocol.outcome.direction_on(scale) * benefit, scale).T
    return _Corrected(fit, np.where(is_corrected, estimate, fit.estimate), selects & ~is_corrected)


@dataclass(frozen=True)
class _Path:
    """Each contrast by the end of each look, as (trials, looks, hypotheses).

    An estimate is a benefit on the linked axis, and is counted from a central value.
    """

    estimate: Floats
    precision: Floats

    @classmethod
    def near(cls, stages: "CombinedStages", scale: str, center: Floats, error: Floats) -> Self:
        """There a stage's deviate is linear in the value. Its slope is the root precision."""
        plan = stages.plan
        each = (stages.at(scale, unlink(center + side * error, scale)) for side in (-1, 1))
        deviates = [own.deviates(plan.is_cumulative)[..., list(plan.arms)] for own in each]
        low, high = np.nan_to_num(deviates, neginf=0)
        slope = np.maximum(low - high, 0) / (2 * error[:, None])
        precision, score = (slope**2).cumsum(axis=1), (slope * (low + high) / 2).cumsum(axis=1)
        direction = stages.protocol.outcome.direction_on(scale)
        return cls(direction * np.nan_to_num(ratio(score, precision)), precision)

    @property
    def overall(self) -> Floats:
        return self.estimate[:, -1]

    def went_on(self, look: int) -> Mask:
        return (self.precision[:, look] > 0) & (self.precision[:, -1] > self.precision[:, look])

    def truncation(self, look: int, change: Floats, side: int) -> tuple[Floats, Floats]:
        """How far a limit moves the mean of a look's estimate, given the overall one.

        The limit is where the look's z would have changed by so much, and is above it if `side` is
        1. Also gives the ratio of the precision until then to that afterward.
        """
        went_on, earlier = self.went_on(look), self.precision[:, look]
        earlier, later = np.where(went_on, [earlier, self.precision[:, -1] - earlier], 1)
        spread = np.sqrt(later / (earlier * (earlier + later)))
        limit = self.estimate[:, look] + change / np.sqrt(earlier)
        moved = spread * _mean_above(side * (self.overall - limit) / spread)
        return went_on * moved, earlier / later


def _selection(stages: "CombinedStages", path: _Path) -> tuple[Floats, Mask]:
    """The corrections for several selections, added; and the arms that each of them kept.

    For an arm that won at once, it is the bias that the selection would have at its estimate.
    """
    total = np.zeros(path.overall.shape)
    was_kept, was_not = np.zeros((2, *total.shape), bool)
    z = stages.record.closed_test(stages.plan).elementary()
    for look, lead in _leads(stages):
        precision = path.precision[:, look]
        took_part = (precision > 0) & stages.took_place[:, look, None]
        has_crossed = z[look] > stages.levels.own_bounds[look, :, None]
        is_kept = took_part & (lead >= 0) & (path.went_on(look) | has_crossed)
        was_kept, was_not = was_kept | is_kept, was_not | (took_part & ~is_kept)
        lead = np.where(is_kept, lead, np.inf)
        moved, weight = path.truncation(look, -lead, -1)
        at_once = _mean_above(-lead) / np.sqrt(np.where(is_kept, precision, 1))
        total += np.where(path.went_on(look), weight * moved, at_once)
    return total, was_kept & ~was_not


def _stopping(stages: "CombinedStages", path: _Path) -> Floats:
    """The correction for the efficacy bound that an arm was likeliest to have crossed."""
    z, total = stages.record.closed_test(stages.plan).single_step(), np.zeros(path.overall.shape)
    for look, bound in enumerate(stages.levels.own_bounds[:-1]):
        gap = bound[:, None] - z[look].clip(-1e3)
        total = np.maximum(total, path.truncation(look, np.where(gap > 0, gap, np.inf), 1)[0])
    return total


def _leads(stages: "CombinedStages") -> list[tuple[int, Floats]]:
    """For each look that selected: how far each arm's z could have fallen, and it still be kept.

    The other arms' z fall with it, by their correlation, as the sufficient statistics stay fixed.
    """
    rule, found = stages.protocol.decisions.selection, []
    test, looks = stages.record.closed_test(stages.plan), [each.look for each in stages.conducted]
    for previous, look in zip([-1, *looks], looks, strict=False):
        if rule and (due := rule.due(previous, look)) is not None:
            loading = test.stages[look].loading
            correlation = loading[:, :, None] * loading[:, None, :]
            found.append((look, rule.leads(due, test.elementary()[look], correlation)))
    return found


def _mean_above(z: Floats) -> Floats:
    """Of a standard normal variable that exceeds z."""
    from scipy.special import erfcx

    return np.sqrt(2 / np.pi) / erfcx(np.clip(z, -30, 1e6) / np.sqrt(2))


class _Corrected(Adjusted):
    def __init__(self, fit: Fit, estimate: Floats, is_marked: Mask) -> None:
        super().__init__(fit)
        self.estimate, self.is_marked = estimate, is_marked

    def remark(self, target: int) -> str | None:
        return UNCORRECTED if self.is_marked[target, 0] else super().remark(target)
