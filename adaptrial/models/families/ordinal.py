"""Ordered categories, under proportional odds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from adaptrial.base.arrays import Floats, Integers, Mask, normalized
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing
from adaptrial.base.spec import (
    Names,
    Number,
    Positive,
    Proportion,
    inside,
    parse,
    read_list,
    spec,
)
from adaptrial.models.frequentist.proportional_odds import ProportionalOddsModel
from adaptrial.models.model import fit_plainly
from adaptrial.models.outcome import Outcome
from adaptrial.models.outcome.asymptotics import (
    Contributions,
    PlannedContrast,
    of_proportional_odds,
)
from adaptrial.models.outcome.links import LOGIT
from adaptrial.models.outcome.measure import Measure, ModelMeasure
from adaptrial.models.outcome.scenarios import RatioScenarios, rounded
from adaptrial.models.regression.likelihood import Likelihood, indicators
from adaptrial.models.regression.log_density import DensityTerm, Linear
from adaptrial.models.regression.prior_terms import PriorTerm
from adaptrial.models.rows import Rows
from adaptrial.models.scales import expit, link
from adaptrial.models.truth.scenario import LevelTruth, ScenarioInputs, assigned

MOST_LEVELS = 100
LOG_GAP_SD = 1.5  # of the default prior, about the gaps that make all levels equally likely


def log_density(m: Any, eta: Any, cut: Any, gap: Any, has_lower: Any, has_upper: Any) -> Any:
    """expit(η − cut) − expit(η − cut − gap), as three factors that keep their digits."""
    above, inner = eta - cut, has_lower * has_upper
    ends = has_lower * m.softplus(-above) + has_upper * m.softplus(above - gap)
    return inner * m.log1mexp(inner - 1 - gap) - ends


def _from_gaps(levels: int) -> Floats:
    """(gaps, cut points): each cut point as a sum of gaps. The middle one is 0."""
    gap, cut, middle = np.arange(levels - 2)[:, None], np.arange(levels - 1), (levels - 2) // 2
    return (gap < cut) * 1.0 - (gap < middle)


class ProportionalOdds(Likelihood):
    """P(above level j) = expit(η − cut point j). Its own parameters are the logs of their gaps."""

    def __init__(self, outcome: "Ordinal", rows: Rows) -> None:
        super().__init__(outcome, rows)
        self.scores, self.place = outcome.scores, outcome.places(rows.outcome)
        count = len(self.scores)
        self.sums, self.at = _from_gaps(count), indicators(self.place, count)
        totals = np.cumsum((self.at @ rows.weight[:, :, None])[:, :, 0] + 0.5, axis=1)
        self.below = totals[:, :-1] / totals[:, -1:]  # at each cut point, in all arms together
        cuts = link(self.below, "odds_ratio")
        self.center = -cuts[:, (count - 2) // 2, None]
        self.levels, self.own = self.center + 0 * rows.count, np.log(np.diff(cuts))

    def names(self, arms: Sequence[str]) -> Sequence[str]:
        return [f"log gap: {level}" for level in self.outcome.levels[1:-1]]

    def term(self, eta: Linear, own: slice) -> DensityTerm:
        lower = Linear(np.c_[self.sums[:, 0], self.sums] @ self.at, own, exp=True)
        gap = Linear(self.at[:, 1:-1], own, exp=True)
        ends = [1 - self.at[:, 0], 1 - self.at[:, -1]]
        return DensityTerm(log_density, [eta, lower, gap], ends, self.rows.weight)

    def prior_terms(self, own: Floats, priors: Sequence[Any]) -> list[PriorTerm]:
        even = link(np.arange(1, len(self.scores)) / len(self.scores), "odds_ratio")
        return [PriorTerm.normal(own, np.log(np.diff(even)), LOG_GAP_SD)]

    def mean(self, eta: Floats, own: Floats) -> Floats:
        return _mean_score(self.scores, eta, (np.exp(own) @ self.sums)[..., None, :])

    def marginal_level(self, eta: Floats, own: Floats, weights: Floats) -> Floats:
        """The population's cumulative log odds, averaged as the proportional-odds score does."""
        edges = np.pad(self.below, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1)))
        importance = normalized(self.below * (1 - self.below) * (edges[:, 2:] - edges[:, :-2]))
        cuts = np.moveaxis(np.exp(own) @ self.sums, 2, 0)
        above = np.stack([np.vecdot(expit(eta - cut[..., None]), weights) for cut in cuts], axis=2)
        return np.vecdot(link(above.clip(1e-12, 1 - 1e-12), "odds_ratio"), importance[:, None])

    def draw(self, rng: np.random.Generator, eta: Floats, own: Floats) -> Floats:
        latent, cuts = eta + rng.logistic(size=eta.shape), np.exp(own) @ self.sums
        return self.scores[sum(latent > cut[:, None] for cut in cuts.T)]


def _mean_score(scores: Floats, eta: Floats, cuts: Floats) -> Floats:
    """The cut points are on the last axis of `cuts`."""
    return scores[0] + sum(
        step * expit(eta - cuts[..., j]) for j, step in enumerate(np.diff(scores))
    )


@dataclass(frozen=True, kw_only=True)
class OrdinalTruth(LevelTruth):
    cuts: Floats  # with a further axis. They differ by arm if the odds are not proportional


@dataclass(frozen=True, kw_only=True)
class LogOdds(ModelMeasure):
    outcome: "Ordinal"

    compares = "proportional odds"
    is_log = True

    def model(self, rows: Rows) -> ProportionalOddsModel:
        places = self.outcome.places(rows.outcome)
        return ProportionalOddsModel(rows, places, len(self.outcome.levels))

    def _of(self, rows: Rows) -> tuple[Floats, float]:
        level, cuts = self.outcome.fit(rows)
        below = expit(cuts[:, None] - level[..., None])
        below = np.concatenate([0 * below[..., :1], below, 1 + 0 * below[..., :1]], axis=-1)
        information = (1 - (np.diff(below) ** 3).sum(axis=-1, keepdims=True)) / 3
        values = level[..., None] + (below[..., 1:] + below[..., :-1] - 1) / information
        places = self.outcome.places(rows.outcome)
        return values[np.arange(rows.trials)[:, None], rows.arm, places], 1.0

    def truth(self, truth: Any) -> Floats:
        proportional = np.ptp(truth.cuts, axis=-2).max() < 1e-6
        return truth.level + (
            0 if proportional and not truth.covariate_distribution.has_effects else np.nan
        )


def _levels(value: Any) -> tuple[Any, ...]:
    example = '[1, 2, 3] or ["poor", "fair", "good"]'
    levels = read_list(value, f"a list, lowest first, such as {example}")
    if not 3 <= len(levels) <= MOST_LEVELS:
        raise ProtocolError("", f'give 3 to {MOST_LEVELS}. With two, use type = "binary".')
    if any(isinstance(level, str) for level in levels):
        return parse(Names, [str(level) for level in levels])
    numbers = [parse(Number, level) for level in levels]
    if any(later <= earlier for earlier, later in pairwise(numbers)):
        raise ProtocolError("", "must rise. List the lowest first, and say which end is `better`.")
    return tuple(int(number) if number.is_integer() else number for number in numbers)


class OrdinalScenarios(RatioScenarios["Ordinal", OrdinalTruth]):
    def reference_table(self, truth: OrdinalTruth, level: float) -> Mapping[str, Any]:
        cumulative = expit(truth.cuts[self.reference] - level)
        return {"probabilities": rounded(np.diff(cumulative, prepend=0, append=1))}

    def sd(self, truth: OrdinalTruth, level: float) -> float:
        """Whitehead's variance, 3 / (1 − Σ p³), for a few levels of like probability."""
        return math.sqrt(3.5)

    def nuisance_at(self, truth: OrdinalTruth, level: float) -> float:
        effects, probabilities = truth.covariate_distribution.points
        means = _mean_score(self.outcome.scores, level + effects, truth.cuts[self.reference])
        return float(probabilities @ means)

    def levels_for(self, truth: OrdinalTruth, nuisance: Floats) -> None:
        return None

    def _cells(self, truth: OrdinalTruth, arm: int, eta: Floats) -> Floats:
        return np.diff(expit(truth.cuts[arm] - eta[:, None]), prepend=0, append=1)

    def variance(self, truth: OrdinalTruth, arm: int, eta: Floats) -> Floats:
        cells, scores = self._cells(truth, arm, eta), self.outcome.scores
        return cells @ scores**2 - (cells @ scores) ** 2

    def contributions(self, truth: OrdinalTruth, contrast: PlannedContrast) -> Contributions:
        if contrast.scale != self.outcome.level_scale:
            return super().contributions(truth, contrast)
        effects, probabilities = truth.covariate_distribution.points
        cells = [self._cells(truth, arm, truth.level[arm] + effects) for arm in contrast.arms]
        return of_proportional_odds(contrast, np.array(cells), probabilities)

    def sample_truth(self, sample: Floats) -> Mapping[str, Any]:
        return {"probabilities": [float((sample == score).mean()) for score in self.outcome.scores]}


@spec
class Ordinal(Outcome):
    """An ordinal endpoint, under the proportional-odds model.

    Contrasts are on the scale "odds_ratio" (the default), which is that of a higher level, or
    "difference" in the mean level.

    Parameters
    ----------
    levels : sequence
        From 3 to 100 numbers or words, lowest first. In a mean, words count as 1, 2, 3 and so on.

    Notes
    -----
    With covariates x, and a cut point above each level j but the last,

        logit Pr(Y > j) = level[arm] + x'slopes − cut[j].

    References
    ----------
    - McCullagh, P. (1980). Regression models for ordinal data. *Journal of the Royal Statistical
      Society, Series B*.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Ordinal(better="lower", levels=["none", "mild", "severe"]).levels
    ('none', 'mild', 'severe')
    """

    _: KW_ONLY
    levels: Annotated[Sequence[Any], PlainValidator(_levels)]

    tag = ("type", "ordinal")
    scales = ("odds_ratio", "difference")
    quantity, averages_outcomes = "mean level", False
    compared = "an ordered outcome"
    nuisance = "the log of each gap between cut points"
    link, level_scale = LOGIT, "odds_ratio"
    means_give_levels = False
    regression = "proportional-odds regression"
    scenario_builder = OrdinalScenarios
    special_methods = ("early_outcomes",)
    defining_fields = ("levels",)
    predictive_statistics = ("mean", "share at the lowest level", "share at the highest level")
    is_discrete = True

    @property
    def has_word_labels(self) -> bool:
        return isinstance(self.levels[0], str)

    @property
    def scores(self) -> Floats:
        scores = range(1, len(self.levels) + 1) if self.has_word_labels else self.levels
        return np.array(scores, float)

    def places(self, scores: Floats) -> Integers:
        return np.searchsorted(self.scores, scores).clip(max=len(self.levels) - 1)

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.scores[0]), float(self.scores[-1])

    @property
    def expects(self) -> str:  # type: ignore[override]
        return f"one of the levels {listing(self.levels, 'or')}"

    @property
    def labels(self) -> Mapping[float, str | float]:
        return dict(zip(self.scores.tolist(), self.levels, strict=True))

    def describe(self) -> str:
        return (
            f"The outcome is ordinal, with the levels {listing(self.levels)} from lowest to "
            f"highest, and {self.better} is better. The model takes the odds to be proportional, "
            "and an odds ratio above 1 means higher levels."
        )

    def is_valid(self, values: Floats) -> Mask:
        return np.isin(values, self.scores)

    def likelihood(self, rows: Rows, columns: Floats) -> ProportionalOdds:
        return ProportionalOdds(self, rows)

    def fit(self, rows: Rows) -> tuple[Floats, Floats]:
        """The arms' levels and the cut points, without covariates."""
        level, gaps = fit_plainly(Ordinal(better="higher", levels=self.levels), rows)
        return level, np.exp(gaps) @ _from_gaps(len(self.levels))

    @property
    def measures(self) -> Sequence[Measure]:
        return [
            Measure(("mean", "difference"), self.bounds),
            LogOdds(("odds_ratio",), outcome=self),
        ]

    def truth(self, inputs: ScenarioInputs) -> OrdinalTruth:
        even = ", ".join([f"{1 / len(self.levels):.3g}"] * len(self.levels))
        tables = inputs.named([("probabilities",), ("odds_ratio",)], f"probabilities = [{even}]")
        fields = [f"truth.{arm}" for arm in inputs.arms]
        reference = inside(fields[inputs.reference], self._cuts, tables[inputs.reference], None)
        named = zip(fields, tables, strict=True)
        cuts = np.array([inside(field, self._cuts, table, reference) for field, table in named])
        level = reference.mean() - cuts.mean(axis=1) - reference[(len(self.levels) - 2) // 2]
        effects, probabilities = inputs.covariate_distribution.points
        means = probabilities @ _mean_score(self.scores, effects[:, None], cuts)
        cuts = cuts + level[:, None]
        return OrdinalTruth(
            means, covariate_distribution=inputs.covariate_distribution, level=level, cuts=cuts
        )

    def _cuts(self, table: Mapping[str, Any], reference: Any) -> Floats:
        if "odds_ratio" in table:
            return reference - np.log(inside("odds_ratio", parse, Positive, table["odds_ratio"]))
        probabilities = np.array(
            inside("probabilities", parse, tuple[Proportion, ...], table["probabilities"])
        )
        if len(probabilities) != len(self.levels) or abs(probabilities.sum() - 1) > 0.005:
            problem = f"give one for each of the {len(self.levels)} levels, adding up to 1."
            raise ProtocolError("probabilities", problem)
        cumulative = np.cumsum(probabilities / probabilities.sum())[:-1]
        return link(np.clip(cumulative, 1e-9, 1 - 1e-9), "odds_ratio")

    def fit_truth(self, rows: Rows) -> OrdinalTruth:
        level, cuts = self.fit(rows)
        cuts = np.repeat(cuts[:, None], rows.arms, axis=1)
        return OrdinalTruth(_mean_score(self.scores, level, cuts), level=level, cuts=cuts)

    def true_levels(self, truth: Any, drift: Floats | float = 0.0) -> Floats:
        return truth.level + drift

    def expected_outcomes(self, truth: OrdinalTruth, eta: Floats) -> Floats:
        return _mean_score(self.scores, eta, truth.cuts[:, None, None])

    def draw_outcomes(
        self, rng: np.random.Generator, truth: OrdinalTruth, arm: Integers, eta: Floats
    ) -> tuple[Floats, float]:
        return self._score(truth, arm, eta + rng.logistic(size=eta.shape)), 1.0

    def quantiles(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats, latent: Floats
    ) -> tuple[Floats, float]:
        from scipy.special import logit, ndtr

        return self._score(truth, arm, eta + logit(ndtr(latent))), 1.0

    def _score(self, truth: OrdinalTruth, arm: Integers, log_odds: Floats) -> Floats:
        passed = sum(log_odds > assigned(cut, arm) for cut in np.moveaxis(truth.cuts, -1, 0))
        return self.scores[passed]
