"""The concurrent comparison of an endpoint that has visits, by the MMRM.

A trial whose allocation probabilities never changed gets the usual fit. In any other, each contrast
weights its participants by h / e, as `ConcurrentIpw` does, so that a time trend cancels and only
those who were randomized concurrently count. Its variance is then the sandwich.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from adaptrial.base.arrays import Floats, Mask, pieces, ratio
from adaptrial.base.prose import listing
from adaptrial.estimators.adjustment.missingness import EVIDENCE, LEAST_BIAS
from adaptrial.estimators.intervals.wald import WaldFit
from adaptrial.models.frequentist.mmrm import Estimates, Mmrm, RepeatedMeasures
from adaptrial.models.frequentist.reml import Gls

Arms = tuple[int, ...]  # an arm whose mean is wanted, or an arm and its comparator
LEAST_EXCESS = 0.11  # of a variance. At this, a tail of 2.5% has become 3.1%
MOST_NUMBERS = 2_000_000  # in a fit's largest array, to which end trials are taken in pieces


@dataclass(frozen=True, kw_only=True)
class MixedModel:
    """Of a batch of trials. Nothing is computed until it is asked for."""

    visits: Sequence[str]
    data: RepeatedMeasures
    randomized: Floats  # (trials, participants): 1 for those who have entered
    weights: Callable[[Arms], Floats]  # (trials, participants)
    variance_factors: Callable[[Arms], Floats]  # (trials, arms), on their parts of the sandwich
    kenward_roger: bool
    _found: dict[tuple[Arms, int], Estimates] = field(default_factory=dict, repr=False)

    @cached_property
    def unadjusted(self) -> Self:
        data = replace(self.data, covariates=self.data.covariates[..., :0])
        return replace(self, data=data, _found={}) if self.data.covariates.size else self

    @cached_property
    def _pieces(self) -> list[tuple[slice, Mmrm]]:
        data = self.data
        trials, participants, visits = data.values.shape
        patterns, size = len(data.patterns[0]), len(data.layout[1])
        numbers = max(visits * size**2 * (patterns + visits), participants * (size + visits**2))
        parts = pieces(trials, numbers, MOST_NUMBERS)
        return [(part, Mmrm.fit(data.take(part))) for part in parts]

    @property
    def first(self) -> Mmrm:
        """The fit that begins with the first trial."""
        return self._pieces[0][1]

    def estimates(self, targets: Sequence[Arms], visit: int = -1) -> Estimates:
        for arms in targets:
            if (arms, visit) not in self._found:
                self._found[arms, visit] = self._estimates(arms, visit)
        return Estimates(*np.concatenate([self._found[arms, visit] for arms in targets], axis=1))

    def fit(self, targets: Sequence[Arms], visit: int = -1) -> "MixedFit":
        value, variance, df = self.estimates(targets, visit)
        error = np.sqrt(np.where((variance > 0) & (df > 0), variance, np.nan))
        df = np.where(df > 0, df, 1)
        return MixedFit(value, error, (-np.inf, np.inf), df=df, fallback=self.fallback)

    def _estimates(self, arms: Arms, visit: int) -> Estimates:
        contrast = self.data.mean_of(arms[0], visit)[None]
        if arms[1:]:
            contrast = contrast - self.data.mean_of(arms[1], visit)
        weights, is_weighted, found = self.weights(arms), self.is_weighted(arms), []
        factors = self.variance_factors(arms)
        for part, fit in self._pieces:
            own = np.array(fit.estimates(contrast, self.kenward_roger))
            if is_weighted[part].any():
                robust = fit.robust_estimates(
                    contrast, weights[part], factors[part], self.kenward_roger
                )
                own = np.where(is_weighted[part], robust, own)
            if not arms[1:]:  # the covariates' means, at which an arm's is given, are estimates too
                entered = self.randomized[part]
                spread = np.vecdot(fit.covariate_effects(fit.gls) ** 2, entered)
                own[1] += spread / entered.sum(axis=1).clip(1) ** 2
            found.append(own)
        return Estimates(*np.concatenate(found, axis=2))

    def is_weighted(self, arms: Arms) -> Mask:
        """(trials,): whether the weights differ within any of these arms."""
        weights, has_data = self.weights(arms), self.data.attended.any(axis=2)
        found = np.zeros(len(weights), bool)
        for arm in arms:
            own = has_data & (self.data.arm == arm)
            least = weights.min(axis=1, where=own, initial=np.inf)
            found |= least <= (1 - 1e-9) * weights.max(axis=1, where=own, initial=0)
        return found

    def gain(self, pairs: Sequence[Arms]) -> Floats:
        """(pairs, trials): a contrast's information, over that from its last visit alone.

        Both are at the fitted covariance, so the ratio depends only on its correlations.
        """
        return np.array([np.fmax(ratio(*self._variances(pair)), 1) for pair in pairs])

    def _variances(self, arms: Arms) -> Floats:
        """(2, trials): from the last visit alone, and from all."""
        weights = self.weights(arms)
        each = [
            [fit.mean_variances(arm, weights[part]) for arm in arms] for part, fit in self._pieces
        ]
        return np.concatenate(each, axis=2).sum(axis=0)

    def is_selected(self, targets: Sequence[Arms]) -> Mask:
        """(targets, trials): where complete cases clearly differ from it, by Hausman's test."""
        data, found = self.data, []
        for arms, estimate in zip(targets, self.estimates(targets).value, strict=True):
            weights = self.weights(arms) * data.attended[..., -1]
            own = (weights * (data.arm == arm) for arm in arms)
            means = [ratio(np.vecdot(w, data.centered[..., -1]), w.sum(axis=1)) for w in own]
            bias = means[0] - (means[1] if arms[1:] else -data.center[:, -1]) - estimate
            alone, together = self._variances(arms)
            found.append(
                bias**2 > np.maximum(EVIDENCE**2 * (alone - together), LEAST_BIAS**2 * alone)
            )
        return np.array(found)

    def pools_unequal_variances(self, targets: Sequence[Arms]) -> Mask:
        """(targets, trials): where the arms' own variances at the last visit clearly give more.

        A weighted fit has a robust variance, and is never marked.
        """
        count, squares = np.concatenate([fit.residual_sums() for _, fit in self._pieces], axis=1)
        df, found = np.maximum(count - 1, 1e-9), []
        shares = df / df.sum(axis=1, keepdims=True)
        relative = ratio(squares / df, squares.sum(axis=1, keepdims=True) / df.sum(axis=1)[:, None])
        for arms in targets:
            parts = np.isin(np.arange(self.data.arms), arms) / np.maximum(count, 1)
            gaps = parts / parts.sum(axis=1, keepdims=True) - shares
            excess, error = np.vecdot(gaps, relative), np.sqrt(np.vecdot(gaps**2, 2 / df))
            is_clear = excess > np.maximum(EVIDENCE * error, LEAST_EXCESS)
            found.append(is_clear & ~self.is_weighted(arms))
        return np.array(found)

    # Of the first trial

    def imbalances(self, pair: Arms) -> Floats:
        """(2,): what the covariates of all who were randomized add to each arm's mean."""
        return self._averages(pair, self.first.covariate_effects, self.randomized[0] > 0)

    def means_of_missing(self, pair: Arms) -> Floats:
        """(2,): the predicted last visit of those who lack it or, if none does, of everyone."""
        entered, predict = self.randomized[0] > 0, self.first.predictions
        found = self._averages(pair, predict, entered & ~self.data.attended[0, :, -1])
        return np.where(np.isnan(found), self._averages(pair, predict, entered), found)

    def _averages(self, pair: Arms, values: Callable[[Gls], Floats], among: Mask) -> Floats:
        (part, fit), weights = self._pieces[0], self.weights(pair)
        gls = fit.weighted(weights[part]) if self.is_weighted(pair)[0] else fit.gls
        own = weights[0] * among * (self.data.arm[0] == np.array(pair)[:, None])
        return ratio(own @ values(gls)[0], own.sum(axis=1))

    @property
    def failure(self) -> str | None:
        """Why the first trial has no fit at all."""
        if self.first.uses[0].any():
            return None
        return f"the outcomes at {self.visits[-1]} are too few or too alike to give a variance"

    @cached_property
    def fallback(self) -> str | None:
        """What the first trial's fit left out."""
        uses = self.first.uses[0]
        if uses.all() or not uses.any():
            return None
        lacking = [name for name, is_used in zip(self.visits, uses, strict=True) if not is_used]
        without = f"the mixed model could not be fitted with {listing(lacking, most=100)}"
        if uses.sum() == 1:
            return f"{without}, so this is the analysis of {self.visits[-1]} alone"
        return f"{without}, so it uses the other visits"


@dataclass
class MixedFit(WaldFit):
    fallback: str | None = None

    def remark(self, target: int) -> str | None:
        return self.fallback
