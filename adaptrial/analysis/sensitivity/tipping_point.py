"""How far the missing outcomes would have to differ from the others to change a conclusion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.replay.pending import evidently_pending
from adaptrial.analysis.sensitivity.matched_boundary import MatchedBoundary
from adaptrial.base.arrays import Floats
from adaptrial.estimators import ConcurrentIpw, SampleMean
from adaptrial.estimators.cohorts import Cohorts, Pair
from adaptrial.estimators.estimator import Adjusted, Fit
from adaptrial.estimators.intervals.arm_summary import WeightedArmSummary
from adaptrial.estimators.intervals.boundary import Boundary
from adaptrial.estimators.intervals.score import ScoreEstimator, contrast_fit
from adaptrial.models.scales import is_ratio

STEPS = 21  # assumed means for each arm
REACH = 2.0  # of an unbounded outcome's assumed means, in standard deviations either way


class TippingSummary(NamedTuple):
    table: pd.DataFrame  # for each contrast: `lower`, `upper` and `share_significant`
    scale: str
    assumed: tuple[float, float]  # the range of the means that the missing outcomes were given
    p_value: str  # that was judged: "p", "adjusted p" or "unadjusted p"


@dataclass(frozen=True)
class TippingPointAnalysis:
    """Each contrast's concurrent analysis, over a grid of means for two arms' missing outcomes."""

    inputs: AnalysisInputs

    @property
    def scale(self) -> str:
        """The primary scale, if it compares the arms' means; otherwise one that does."""
        measure, scale = self.inputs.design.measure, self.inputs.replay.protocol.scale
        return scale if scale in measure.scales else measure.scales[1]

    @property
    def _plain(self) -> str:
        return self.inputs.design.measure.plain(self.scale)

    def _shown(self, values: Floats) -> Floats:
        return np.exp(values) if self.inputs.design.measure.is_log else values

    def table(self) -> pd.DataFrame:
        plan = self.inputs.replay.protocol.analysis
        names = self.inputs.replay.protocol.arm_names
        fit = self._adjusted(self._fit)
        estimate, lower, upper = map(self._shown, fit.summarize(1 - plan.level))
        arm, versus = np.repeat(self.inputs.design.pairs, STEPS**2, axis=0).T
        columns = {
            "arm": np.array(names)[arm],
            "versus": np.array(names)[versus],
            "scale": self.scale,
            "assumed_arm": self._shown(self._grid[0]).ravel(),
            "assumed_versus": self._shown(self._grid[1]).ravel(),
            "estimate": estimate.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
            "p_value": fit.p_value().ravel(),
            "adjusted_p_value": self._p_values.ravel() if self._comparisons else np.nan,
        }
        return pd.DataFrame(columns)

    def summary(self) -> TippingSummary:
        grid, protocol = self.table(), self.inputs.replay.protocol
        p_value = "p"
        if len(protocol.contrasts) > 1:
            p_value = "adjusted p" if self._comparisons else "unadjusted p"
        grid["is_significant"] = self._p_values.ravel() < 1 - protocol.analysis.level
        ranges = grid.groupby(["arm", "versus"], sort=False).agg(
            lower=("estimate", "min"),
            upper=("estimate", "max"),
            share_significant=("is_significant", "mean"),
        )
        assumed = grid["assumed_arm"].min(), grid["assumed_arm"].max()
        return TippingSummary(ranges.reset_index(), self.scale, assumed, p_value)

    def notes(self) -> Iterator[str]:
        """For each contrast that shows a difference, the nearest assumption that would undo it."""
        protocol, comparisons = self.inputs.replay.protocol, len(self.inputs.design.pairs)
        if not self._comparisons:
            return
        names, observed = protocol.arm_names, self._observed
        alpha = 1 - protocol.analysis.level
        adjusted = ", adjusted for all the comparisons," if comparisons > 1 else ""
        found = observed.contrasts(self._plain)
        familywise = self._adjusted(found, self._comparisons)
        significant = familywise.p_value()[:, 0] < alpha
        if not significant.any():
            return
        null = float(is_ratio(self._plain))
        undone = (self._p_values >= alpha) | (
            (self._fit.estimate > null) != (found.estimate > null)
        )
        participants = self.inputs.replay.participants
        incomplete = set(participants.arm[~participants.has_outcome].tolist())
        is_pending = evidently_pending(self.inputs.replay)
        for index in np.flatnonzero(significant).tolist():
            pair, grid = self.inputs.design.pairs[index], self._grid[:, index]
            if not incomplete.intersection(pair):
                continue
            subject = f"The difference between {names[pair[0]]} and {names[pair[1]]}"
            pending = int(np.isin(participants.arm[is_pending], pair).sum())
            of_those = f" The missing include {pending:,} still to come." if pending else ""
            if not undone[index].any():
                yield (
                    f"{subject} stays significant{adjusted} whatever their missing outcomes "
                    f"average, from {self._shown(grid).min():.3g} to {self._shown(grid).max():.3g}."
                    f"{of_those}"
                )
                continue
            basis, means = self._supposed(pair)
            distance = ((grid - means[:, None]) ** 2).sum(axis=0)
            nearest = grid[:, np.where(undone[index], distance, np.inf).argmin()]
            parts = (
                f"{assumed:.3g} on {names[arm]} ({basis} {mean:.3g})"
                for arm, assumed, mean in zip(
                    pair, *map(self._shown, (nearest, means)), strict=True
                )
                if arm in incomplete
            )
            yield (
                f"{subject} would not be significant{adjusted} if the missing averaged "
                f"{' and '.join(parts)}.{of_those}"
            )

    def _supposed(self, pair: Pair) -> tuple[str, Floats]:
        """The means from which a departure is measured, and what they are."""
        if model := self.inputs.cohorts.mixed_model:
            return "predicted", model.means_of_missing(pair)
        return "observed", self.inputs.cohorts.moments()[1, list(pair), 0]

    def _adjusted(self, fit: Fit, comparisons: Boundary | None = None) -> Fit:
        observed, design = self._observed, self.inputs.design
        if not (design.stages and design.stages.serves(design.pairs, self.scale)):
            return observed.adjusted(fit, self._plain, comparisons)
        inference = observed.inference(self.scale, comparisons)
        return Adjusted(fit, MatchedBoundary(observed.fit(self.scale), inference))

    def _estimator(self, cohorts: Cohorts) -> ScoreEstimator:
        kind = ConcurrentIpw if self.inputs.weighting.known >= ConcurrentIpw.needs else SampleMean
        return kind(cohorts, self.inputs.design)

    @cached_property
    def _observed(self) -> ScoreEstimator:
        return self._estimator(self.inputs.cohorts)

    @cached_property
    def _range(self) -> tuple[float, float]:
        low, high = self.inputs.design.measure.bounds
        outcome = self.inputs.groups.values(self.inputs.design.measure)
        outcome = np.zeros(1) if np.isnan(outcome).all() else outcome
        middle, reach = np.nanmean(outcome), REACH * np.nanstd(outcome)
        return (
            (low, high) if np.isfinite(high - low) else (max(middle - reach, low), middle + reach)
        )

    @cached_property
    def _steps(self) -> Floats:
        """(2, pairs, grid points), from 0 to 1."""
        steps = np.array(np.meshgrid(*[np.linspace(0, 1, STEPS)] * 2, indexing="ij"))
        return np.repeat(steps.reshape(2, 1, -1), len(self.inputs.design.pairs), axis=1)

    @cached_property
    def _grid(self) -> Floats:
        low, high = self._range
        return low + (high - low) * self._steps

    @cached_property
    def _fit(self) -> Fit:
        """Means are linear in the assumed value, so the two ends of the range give them all.

        The assumption says all that there is to say of the missing. So of an adjustment, only the
        part remains that corrects a chance imbalance among all who were randomized.
        """
        groups, measure, observed = self.inputs.groups, self.inputs.design.measure, self._observed
        values, seen = groups.values(measure), self.inputs.replay.participants.has_outcome
        completed = (groups.cohorts_if(measure, np.where(seen, values, end)) for end in self._range)
        low, high = (self._estimator(each.unadjusted()).pair_summaries for each in completed)
        # An assumed outcome is not an observed one, so the precision stays that of the data.
        if (model := observed.cohorts.mixed_model) is not None:
            pairs, each = self.inputs.design.pairs, zip(low, high, self._steps, strict=True)
            means = np.array([a.mean + (b.mean - a.mean) * step for a, b, step in each])
            means -= np.transpose([model.imbalances(pair) for pair in pairs])[..., None]
            return replace(model.fit(pairs), center=means[0] - means[1])
        summaries = [
            WeightedArmSummary(*np.broadcast_arrays(*summary, step)[:-1])._replace(
                mean=np.clip(a.mean + (b.mean - a.mean) * step - imbalance, *measure.bounds),
                plain_mean=np.clip(
                    a.plain_mean + (b.plain_mean - a.plain_mean) * step - imbalance, *measure.bounds
                ),
            )
            for a, b, summary, step, imbalance in zip(
                low, high, observed.pair_summaries, self._steps, observed.imbalances, strict=True
            )
        ]
        return contrast_fit(
            observed.summarized, summaries[0], summaries[1], self._plain, observed.design_effect
        )

    @cached_property
    def _p_values(self) -> Floats:
        """Adjusted for all the comparisons, if the protocol does so."""
        return self._adjusted(self._fit, self._comparisons).p_value()

    @property
    def _comparisons(self) -> Boundary | None:
        return self.inputs.replay.protocol.analysis.adjusting_for(len(self.inputs.design.pairs))
