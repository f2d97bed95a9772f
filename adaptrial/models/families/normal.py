"""Normal outcomes: each mean's posterior is Student's t, or normal if the SD is known."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Positive, spec
from adaptrial.models.frequentist.two_sample import KnownSdTest, TwoSampleTest, WelchTest
from adaptrial.models.likelihoods.location import FEWEST_OUTCOMES, Gaussian
from adaptrial.models.outcome import SummedOutcome
from adaptrial.models.outcome.family import SpecialMethod
from adaptrial.models.outcome.scenarios import (
    WRONG_DISTRIBUTION,
    Fields,
    Misspecification,
    ScenarioBuilder,
)
from adaptrial.models.outcome.summed import Expansion
from adaptrial.models.posteriors.posterior import Posterior
from adaptrial.models.posteriors.student import NORMAL_DF, StudentPosterior
from adaptrial.models.priors import NormalInverseGamma, NormalPrior, Prior, Reference
from adaptrial.models.rows import Rows
from adaptrial.models.statistics import Moments
from adaptrial.models.truth.deviates import NormalDeviates
from adaptrial.models.truth.quantiles import tabulated
from adaptrial.models.truth.scenario import ScenarioInputs, Truth, assigned
from adaptrial.models.visits import Visits


@dataclass(frozen=True)
class Values(Moments):
    """Moments with the outcomes behind them, as (trials, participants), in order of arm."""

    values: Floats

    def cubes(self) -> Floats:
        cell = np.repeat(np.arange(self.count.size), self.count.astype(int).ravel())
        gaps = self.values.ravel() - self.mean.ravel()[cell]
        return np.bincount(cell, gaps * gaps * gaps, self.count.size).reshape(self.count.shape)


@dataclass(frozen=True)
class _NormalExpansion(Expansion):
    """Given their mean and sum of squares, normal values are uniform on a sphere."""

    deviates: NormalDeviates

    def outcomes(self, rng: np.random.Generator, trial: int, statistics: Moments) -> list[Floats]:
        (count,), (mean,), (squares,) = statistics.count, statistics.mean, statistics.squares
        if isinstance(statistics, Values):
            return np.split(statistics.values[0], np.cumsum(count[:-1]).astype(int))
        return list(map(_with_moments, self.deviates.next_values(trial, count), mean, squares))

    def cubes(self, trials: Integers, statistics: Moments) -> Floats:
        if isinstance(statistics, Values):
            return statistics.cubes()
        return self.deviates.next_cubes(trials, statistics.count) * statistics.squares**1.5


def _with_moments(deviates: Floats, mean: float, squares: float) -> Floats:
    if len(deviates) < 2:
        return np.full(len(deviates), mean)
    residuals = deviates - deviates.mean()
    return mean + math.sqrt(squares / (residuals @ residuals)) * residuals


class NormalScenarios(ScenarioBuilder["Normal", Truth]):
    def default(self, has_weak_priors: bool) -> Fields | None:
        """Under weak priors, the type I error depends on neither the location nor the scale."""
        if not has_weak_priors:
            return None
        return {"truth": dict.fromkeys(self.arms, 1.0), "sd": self.outcome.sd or 1.0}

    def sd(self, truth: Truth, level: float) -> float:
        return float(self.outcome.outcome_sd(truth).mean())

    def variance(self, truth: Truth, arm: int, eta: Floats) -> Floats:
        return np.full(eta.shape, self.outcome.outcome_sd(truth)[arm] ** 2)

    def span(self, truth: Truth, has_weak_priors: bool) -> tuple[float, float]:
        center = self.center(truth)
        reach = 0.0 if has_weak_priors else self.sd(truth, center)
        return center - reach, center + reach

    def misspecifications(self, truth: Truth, first: Truth) -> Iterator[Misspecification]:
        skewed = {"skew": 2.0, "freedom": None}
        yield Misspecification(WRONG_DISTRIBUTION, "a skewness of 2", skewed)
        sd = self.sd(truth, self.center(truth))
        sds = {**dict.fromkeys(self.arms, 1.5 * sd), self.arms[self.reference]: sd}
        description = "1.5 times the SD off the first arm or control"
        yield Misspecification("Unequal spread", description, {"sd": sds})

    def resampled(self, samples: Mapping[str, Floats], pooled: Floats) -> Fields:
        sd = max(self.outcome.to_axis(pooled).std(), 1e-9)
        return {**super().resampled(samples, pooled), "sd": float(f"{sd:.3g}")}


@spec
class Normal(SummedOutcome):
    """A continuous endpoint with normal errors. Arms are compared by the difference in their means.

    Parameters
    ----------
    sd : float, optional
        A known standard deviation. By default each arm has an unknown one of its own.
    visits : mapping of str to float, or sequence of str, optional
        The visits at which it is measured, with each one's time from randomization. The arms are
        compared at the last, by a mixed model for repeated measures (MMRM).

    Notes
    -----
    Under the default reference prior, an arm with n outcomes, their mean m and their standard
    deviation s has the exact posterior

        (mean − m) / (s / √n) ~ t with n − 1 degrees of freedom.

    With covariates the model is a linear regression.

    References
    ----------
    - Gelman, A., Carlin, J. B., Stern, H. S., Dunson, D. B., Vehtari, A. and Rubin, D. B. (2013).
      *Bayesian Data Analysis*, 3rd edition. CRC Press.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Normal(better="lower", sd=2, prior=at.NormalPrior(5, 1)).sd
    2.0
    """

    _: KW_ONLY
    sd: Positive | None = None
    visits: Visits | None = None

    tag = ("type", "normal")
    expects = "a finite number"
    regression = "linear regression"
    own_priors: ClassVar[tuple[type[Prior], ...]] = (Reference, NormalInverseGamma)
    scenario_fields: ClassVar[tuple[str, ...]] = ("sd", "skew")
    scenario_builder = NormalScenarios
    defining_fields = ("visits",)
    special_methods: ClassVar[tuple[SpecialMethod, ...]] = (
        "blinded_resize",
        "early_outcomes",
        "neyman",
        "structured_model",
    )
    predictive_statistics = ("mean", "sd", "smallest", "largest")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.visits and self.sd:
            problem = "is not supported with visits, whose covariance is estimated. Remove it."
            raise ProtocolError("sd", problem)

    @property
    def visit_names(self) -> Sequence[str]:
        return tuple(self.visits or ())

    @property
    def known_sd(self) -> float | None:
        return self.sd

    @property
    def nuisance(self) -> str:
        return "" if self.sd else "the log of each arm's standard deviation"

    def needs(self, exact: bool) -> str:
        if self.sd or exact:
            return "an outcome" if self.sd else "two different outcomes"
        return f"{FEWEST_OUTCOMES} outcomes that differ (and the trial two more for each slope)"

    def describe(self) -> str:
        spread = (
            "an unknown variance in each arm"
            if self.sd is None
            else f"a known standard deviation of {self.sd:g}"
        )
        return f"The outcome is normal, with {spread}, and a {self.better} mean is better."

    @property
    def default_prior(self) -> Prior:
        return Reference()

    def check_prior(self, prior: Prior) -> None:
        super().check_prior(prior)
        if isinstance(prior, NormalInverseGamma) and (
            self.sd or self.hierarchical or self.nuisance_prior
        ):
            problem = (
                "this prior is on the variance too, so it cannot go with a known sd, a "
                "nuisance_prior or a hierarchical model. Use a normal prior."
            )
            raise ProtocolError("", problem)

    def is_conjugate(self, prior: Prior) -> bool:
        proper = NormalPrior if self.sd else NormalInverseGamma
        return isinstance(prior, Reference | proper) and not prior.is_effect

    def is_valid(self, values: Floats) -> Mask:
        return np.abs(values) < 1e100

    def on_axis(self, rows: Rows) -> Floats:
        return rows.outcome

    def off_axis(self, values: Floats) -> Floats:
        return values

    def likelihood(self, rows: Rows, columns: Floats) -> Gaussian:
        return Gaussian(self, rows, columns)

    def sufficient(self, rows: Rows) -> Moments:
        return rows.summed(self.on_axis(rows))

    def from_moments(self, count: Floats, mean: Floats, squares: Floats) -> Moments:
        return Moments(count, mean, squares)

    def log_evidence(self, prior: Prior, statistics: Moments) -> Floats:
        from scipy.special import gammaln

        size, mean, squares, df = self._as_data(prior)
        pooled = Moments(*np.array([size, mean, squares])) + statistics
        shrinkage = 0.5 * np.log(size / pooled.count)
        if self.sd is not None:
            return shrinkage - pooled.squares / (2 * self.sd**2)
        before, after = df / 2, (df + statistics.count) / 2
        spread = before * np.log(squares) - after * np.log(pooled.squares)
        return shrinkage + spread + gammaln(after) - gammaln(before)

    def predictive_tails(self, prior: Prior, statistics: Any) -> tuple[float, float]:
        from scipy.special import stdtr

        count, mean = statistics.count, statistics.mean
        size, center, squares, df = self._as_data(prior)
        sd = self.sd or math.sqrt(squares / df)
        z = (mean - center) / (sd * math.sqrt(1 / size + 1 / count))
        return stdtr(df or NORMAL_DF, z), stdtr(df or NORMAL_DF, -z)

    def conjugate_posterior(self, priors: Sequence[Prior], statistics: Moments) -> Posterior:
        size, mean, squares, df = np.array([self._as_data(prior) for prior in priors]).T
        pooled = Moments(size, mean, squares) + statistics if size.any() else statistics
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.sd is None:
                df = statistics.count + df
                scale = np.sqrt(pooled.squares / (df * pooled.count))
            else:
                df = (pooled.count > 0) * NORMAL_DF
                scale = self.sd / np.sqrt(pooled.count)
        higher = self.better == "higher"
        return StudentPosterior(pooled.mean, scale, df, statistics.count, higher)

    def _as_data(self, prior: Prior) -> tuple[float, float, float, float]:
        """The count, mean, sum of squares and degrees of freedom that a prior is worth."""
        if isinstance(prior, NormalInverseGamma):
            return prior.size, prior.mean, 2 * prior.scale, 2 * prior.shape
        if isinstance(prior, NormalPrior) and self.sd is not None:
            return (self.sd / prior.sd) ** 2, prior.mean, 0.0, 0.0
        return 0.0, 0.0, 0.0, -1.0

    @property
    def two_sample_test(self) -> TwoSampleTest:
        return KnownSdTest(self.summed, self.sd) if self.sd else WelchTest(self.summed)

    def truth(self, inputs: ScenarioInputs) -> Truth:
        means, skew = inputs.means(self.bounds), inputs.fields.get("skew", 0.0)
        sd = inputs.by_arm("sd", self.sd, "1.0")
        skew = skew if abs(skew) > 1e-4 else 0.0
        return Truth(means, sd, skew, covariate_distribution=inputs.covariate_distribution)

    def fit_truth(self, rows: Rows) -> Truth:
        sums = self.sufficient(rows)
        truth = self.truth_near(sums.count, sums.mean, sums.squares)
        return replace(truth, mean=self.off_axis(truth.mean))

    def draw_outcomes(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats
    ) -> tuple[Floats, float]:
        noise = assigned(self.outcome_sd(truth), arm) * _standard(rng, truth.skew, eta.shape)
        return self.off_axis(eta + noise), 1.0

    def quantiles(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats, latent: Floats
    ) -> tuple[Floats, float]:
        if truth.skew:
            latent = tabulated(_skewed_quantiles, latent, arm, np.asarray(truth.skew))
        return self.off_axis(eta + assigned(self.outcome_sd(truth), arm) * latent), 1.0

    def fitted_truth(self, count: Floats, mean: Floats, squares: Floats) -> Truth:
        if self.sd is not None:
            return Truth(mean, np.full_like(mean, self.sd))
        df = np.maximum(count - 1, 0)
        pooled = squares.sum(axis=-1, keepdims=True) / np.maximum(df.sum(axis=-1, keepdims=True), 1)
        return Truth(mean, np.sqrt((squares + pooled) / (df + 1)))

    def posterior_truth(
        self, rng: np.random.Generator, priors: Sequence[Prior], statistics: Moments, trials: int
    ) -> Truth:
        size, mean, squares, df = np.array([self._as_data(prior) for prior in priors]).T
        pooled, shape = Moments(size, mean, squares) + statistics, (trials, len(priors))
        draws = rng.chisquare(np.maximum(statistics.count + df, 1), shape)
        sd = np.full(shape, self.sd) if self.sd else np.sqrt(pooled.squares / draws)
        return Truth(rng.normal(pooled.mean, sd / np.sqrt(np.maximum(pooled.count, 1e-9))), sd)

    def outcome_sd(self, truth: Truth) -> Floats:
        assert truth.sd is not None
        return truth.sd

    def draw(self, rng: np.random.Generator, counts: Floats, truth: Truth) -> Moments:
        if truth.skew:
            return self._draw_skewed(rng, counts, truth)
        sd, divisor = self.outcome_sd(truth), np.maximum(counts, 1)
        mean = truth.mean + sd * rng.standard_normal(counts.T.shape).T / np.sqrt(divisor)
        squares = 2 * sd**2 * rng.standard_gamma((divisor.T - 1) / 2).T
        return Moments(counts, mean * (counts > 0), squares)

    def _draw_skewed(self, rng: np.random.Generator, counts: Floats, truth: Truth) -> "Values":
        """A skewed distribution has no shortcut, so each value is drawn."""
        trials, arms = counts.shape
        groups = np.repeat(np.arange(trials * arms), counts.astype(int).ravel())
        arm, standard = groups % arms, _standard(rng, truth.skew, groups.shape)
        values = truth.mean[arm] + self.outcome_sd(truth)[arm] * standard
        moments = Moments.of(values, groups, (trials, arms))
        parts = map(np.asfortranarray, (moments.count, moments.mean, moments.squares))
        return Values(*parts, values=values.reshape(trials, -1))  # type: ignore[misc]

    def expansion(self, rng: np.random.Generator, trials: int, size: int) -> Expansion:
        return _NormalExpansion(NormalDeviates(rng, trials, size))


def _standard(rng: np.random.Generator, skew: float, size: tuple[int, ...]) -> Floats:
    """With mean 0 and variance 1: normal, or else gamma, shifted and scaled."""
    if not skew:
        return rng.standard_normal(size)
    shape = 4 / skew**2
    return (rng.standard_gamma(shape, size) - shape) * skew / 2


def _skewed_quantiles(latent: Floats, skew: Floats) -> Floats:
    from scipy.special import gammaincinv, ndtr

    shape = 4 / skew**2
    return (gammaincinv(shape, ndtr(np.sign(skew) * latent)) - shape) * skew / 2
