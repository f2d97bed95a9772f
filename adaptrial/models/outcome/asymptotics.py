"""The large-sample distribution of a contrast's score under a stated truth, for sizing a trial.

To first order the score is a sum of one contribution from each participant. Each function here
gives the contributions' mean and variance on two arms, at each value of the covariates' effect.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask, bisect
from adaptrial.models.scales import expit, is_ratio, link, stretch
from adaptrial.models.truth.survival import SurvivalTruth

SIGNS = np.array([[1.0], [-1.0]])  # of the arm and of the control
MOST_STEPS, TOLERANCE = 100, 1e-10
INTERVALS, MOST_HAZARD = 300, 15.0  # of time, up to the cumulative hazard that nobody outlives


class PlannedContrast(NamedTuple):
    """An arm against the control, at the last look."""

    arms: list[int]  # the arm, and then the control
    shares: Floats  # of all who are randomized, the proportion with a record on each of the two
    scale: str
    null: float  # the contrast under the null hypothesis, on the scale's linked axis
    followed: Callable[[Floats], Floats]  # the proportion who can be followed for so long
    longest: float  # the time for which anyone can


class ScoreMoments(NamedTuple):
    """For each participant who is randomized. The mean is above 0 if the contrast is above null."""

    mean: float
    variance: float
    null_variance: float  # that by which the test standardizes it


class Contributions(NamedTuple):
    mean: Floats  # (2, values of the covariates' effect)
    variance: Floats
    null_variance: float | None = None  # None if the test estimates the true variance
    has_unit_variance: bool = False  # z is taken to, whatever the truth

    def moments(self, shares: Floats, probabilities: Floats, is_adjusted: bool) -> ScoreMoments:
        """Adjustment removes what the covariates explain, but for the effect's own variation."""
        means = self.mean @ probabilities
        explained = self.mean - means[:, None]
        residual = shares @ self.variance @ probabilities
        whole = residual + shares @ explained**2 @ probabilities
        variance = residual + (shares @ explained) ** 2 @ probabilities if is_adjusted else whole
        ratio = 1.0 if self.null_variance is None else self.null_variance / whole
        null = float(variance * ratio)
        return ScoreMoments(
            float(shares @ means), null if self.has_unit_variance else variance, null
        )


def of_means(
    contrast: PlannedContrast,
    means: Floats,
    variances: Floats,
    probabilities: Floats,
    variance_function: Callable[[Floats], Floats] | None,
    bounds: tuple[float, float],
) -> Contributions:
    """Where the variance follows the mean, the test takes it at the means that fit the null.

    For two proportions that is the test of Farrington and Manning (1990).
    """
    shares, marginal = contrast.shares, means @ probabilities
    if variance_function is None:
        fitted = np.array([contrast.null, 0.0])
        weights = SIGNS / shares[:, None]
        return Contributions(weights * (means - fitted[:, None]), weights**2 * variances)
    fitted = _restricted_means(contrast, marginal, variance_function, bounds)
    weights = SIGNS / (shares * stretch(fitted, contrast.scale))[:, None]
    whole = (variances + (means - marginal[:, None]) ** 2) @ probabilities
    null = whole * variance_function(fitted) / variance_function(marginal)
    return Contributions(
        weights * (means - fitted[:, None]),
        weights**2 * variances,
        float(shares @ (weights[:, 0] ** 2 * null)),
    )


def _restricted_means(
    contrast: PlannedContrast,
    means: Floats,
    variance_function: Callable[[Floats], Floats],
    bounds: tuple[float, float],
) -> Floats:
    """The two that solve the quasi-likelihood equation with their contrast at the null."""
    scale, inside = contrast.scale, (bounds[0] + 1e-12, bounds[1] - 1e-12)

    def pair(control: Floats) -> Floats:
        linked = control + np.array([contrast.null, 0.0])
        if is_ratio(scale):
            linked = expit(linked) if scale == "odds_ratio" else np.exp(linked)
        return np.clip(linked, *inside)

    def is_too_low(control: Floats) -> Mask:
        fitted = pair(control)
        slopes = stretch(fitted, scale) / variance_function(fitted)
        return np.atleast_1d(contrast.shares @ (slopes * (means - fitted)) > 0)

    ends = np.sort(link(np.clip(means, *inside), scale) - np.array([contrast.null, 0.0]))
    return pair(bisect(is_too_low, ends[:1], ends[1:]))


def of_proportional_odds(
    contrast: PlannedContrast, cells: Floats, weights: Floats
) -> Contributions:
    """The efficient score of the log odds ratio. `cells` are (2, values, levels) probabilities."""
    marginal = weights @ cells
    is_possible = marginal.max(axis=0) > 1e-7
    cells, marginal = cells[..., is_possible], marginal[:, is_possible]
    shares, offsets = contrast.shares, np.array([[contrast.null], [0.0]])
    cuts = link(np.cumsum(shares @ marginal / shares.sum())[:-1], "odds_ratio")
    cuts += contrast.null * shares[0] / shares.sum()
    count = len(cuts)
    differences = np.eye(count + 1, count) - np.eye(count + 1, count, -1)
    for _ in range(MOST_STEPS):  # Fisher scoring, with the ratio held at the null
        below = expit(cuts - offsets)
        fitted = np.diff(below, prepend=0, append=1)
        of_cuts = differences * (below * (1 - below))[:, None] / fitted[..., None]
        of_ratio = -of_cuts.sum(axis=2) * np.array([[1.0], [0.0]])
        mass = shares[:, None] * fitted
        information = np.einsum("al,ali,alj->ij", mass, of_cuts, of_cuts)
        score = np.einsum("al,ali->i", shares[:, None] * marginal, of_cuts)
        cuts = cuts + (step := np.linalg.solve(information, score))
        if np.abs(step).max() < TOLERANCE:
            break
    slopes = np.linalg.solve(information, np.einsum("al,ali->i", mass * of_ratio, of_cuts))
    scores = of_ratio - of_cuts @ slopes
    mean, second = (np.einsum("avl,al->av", cells, scores**power) for power in (1, 2))
    return Contributions(mean, second - mean**2, float((mass * scores**2).sum()))


class RiskSets(NamedTuple):
    """A participant's expected events and presence at risk, as (arms, values, intervals)."""

    events: Floats
    at_risk: Floats
    areas: Floats  # under the survival curve

    @classmethod
    def of(cls, contrast: PlannedContrast, truth: SurvivalTruth) -> "RiskSets":
        arms, shape, dropout = np.array(contrast.arms), truth.shape, truth.dropout[contrast.arms]
        levels = truth.level[arms, None] + truth.covariate_distribution.points[0]
        ends = truth.steps.clock_at(arms, MOST_HAZARD / np.exp(np.median(levels, axis=1)))
        grid = min(contrast.longest**shape, ends.max()) * np.linspace(0, 1, 2 * INTERVALS + 1) ** 2
        edges, times = truth.steps.cumulative(arms[:, None, None], grid[::2]), grid ** (1 / shape)
        rates = np.exp(levels)[..., None]
        steps = rates * np.diff(edges)
        survival = np.exp(-rates * edges[..., :-1]) * -np.expm1(-steps) / steps  # on average
        middles = times[1::2]
        at_risk = survival * np.exp(-dropout[:, None, None] * middles) * contrast.followed(middles)
        return cls(at_risk * steps, at_risk, survival * np.diff(times[::2]))

    def integrated(self, weights: Floats, hazards: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of ∫ weights (dN − Y hazards). Both are (arms, intervals)."""
        weights, steps = weights[:, None], (weights * hazards)[:, None]
        so_far = np.cumsum(steps, axis=2) - steps / 2
        mean = (weights * self.events - steps * self.at_risk).sum(axis=2)
        second = weights * (weights - 2 * so_far) * self.events + 2 * so_far * steps * self.at_risk
        return mean, second.sum(axis=2) - mean**2


def of_log_rank(contrast: PlannedContrast, sets: RiskSets, probabilities: Floats) -> Contributions:
    """The partial-likelihood score, by the residuals of Lin and Wei (1989).

    Their variance understates that of z, whose denominator is random too. So it serves only for the
    part that covariates explain, and z has a variance of 1, as in Lakatos (1988).
    """
    risks, shares = np.exp([[contrast.null], [0.0]]), contrast.shares
    exposed = risks * shares[:, None] * (probabilities @ sets.at_risk) + 1e-300
    events, on_arm = shares @ (probabilities @ sets.events), exposed[0] / exposed.sum(axis=0)
    hazards = risks * events / exposed.sum(axis=0)
    mean, variance = sets.integrated(np.array([1 - on_arm, -on_arm]), hazards)
    return Contributions(mean, variance, float(on_arm * (1 - on_arm) @ events), True)


def of_restricted_means(
    contrast: PlannedContrast, sets: RiskSets, probabilities: Floats
) -> Contributions:
    """The difference of the areas under the Kaplan–Meier curves, to the end of the risk sets."""
    at_risk, areas = probabilities @ sets.at_risk + 1e-100, probabilities @ sets.areas
    remaining = np.cumsum(areas[:, ::-1], axis=1)[:, ::-1] - areas / 2
    influence, variance = sets.integrated(
        -remaining / at_risk, probabilities @ sets.events / at_risk
    )
    means = areas.sum(axis=1, keepdims=True) + influence
    return of_means(contrast, means, variance, probabilities, None, (0.0, np.inf))
