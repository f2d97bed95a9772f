"""Counts of events, each in an exposure."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.spec import one_of, spec
from adaptrial.models.families.rates import RateOutcome
from adaptrial.models.frequentist.negative_binomial import likelihood_weights
from adaptrial.models.likelihoods.poisson import Poisson, counts
from adaptrial.models.model import fit_plainly
from adaptrial.models.outcome.links import LOG_RATE
from adaptrial.models.outcome.measure import Measure, Variance, rate_values
from adaptrial.models.outcome.scenarios import (
    WRONG_DISTRIBUTION,
    Fields,
    Misspecification,
    ScenarioBuilder,
)
from adaptrial.models.posteriors.gamma import Exposed
from adaptrial.models.regression.log_density import DensityTerm, Linear
from adaptrial.models.regression.prior_terms import PriorTerm
from adaptrial.models.rows import Rows
from adaptrial.models.truth.quantiles import arm_by_arm
from adaptrial.models.truth.scenario import ScenarioInputs, Truth, assigned

CountModel = Literal["negative_binomial", "poisson"]
MOST_EVENTS = 1e9
EXPOSURES = 50  # over which large-sample theory averages
LOG_DISPERSION = np.log(0.5), 1.5  # the default prior's mean and SD: 95% from 0.03 to 10


def log_density(m: Any, eta: Any, log_dispersion: Any, events: Any, log_exposure: Any) -> Any:
    size, odds = m.exp(-log_dispersion), eta + log_exposure + log_dispersion
    ways = m.gammaln(size + events) - m.gammaln(size)
    return ways + events * odds - (size + events) * m.softplus(odds)


class NegativeBinomial(Poisson):
    """The variance is mean + dispersion × mean², with one dispersion for all arms."""

    def __init__(self, outcome: Any, rows: Rows, columns: Floats) -> None:
        super().__init__(outcome, rows)
        expected = rows.own(np.exp(self.levels)) * rows.exposure
        excess = np.vecdot(rows.weight, (rows.outcome - expected) ** 2 - expected)
        dispersion = excess / (np.vecdot(rows.weight, expected**2) + 1e-9)
        self.own = np.log(dispersion.clip(0.1, 3))[:, None]
        self.tilt = (rows.arms + columns) / 4

    def names(self, arms: Sequence[str]) -> Sequence[str]:
        return ["log dispersion"]

    def term(self, eta: Linear, own: slice) -> DensityTerm:
        rows = self.rows
        offset = np.log(np.where(rows.exposure > 0, rows.exposure, 1.0))
        dispersion = Linear(np.ones((1, 1, rows.arm.shape[1])), own)
        return DensityTerm(log_density, [eta, dispersion], [rows.outcome, offset], rows.weight)

    def prior_terms(self, own: Floats, priors: Sequence[Any]) -> list[PriorTerm]:
        return [PriorTerm.normal(own, *LOG_DISPERSION)]

    def draw(self, rng: np.random.Generator, eta: Floats, own: Floats) -> Floats:
        return _draw(rng, np.exp(eta) * self.rows.exposure, np.exp(own))


def _draw(rng: np.random.Generator, means: Floats, dispersion: Floats) -> Floats:
    dispersion = np.maximum(dispersion, 1e-12)
    return counts(rng, means * dispersion * rng.standard_gamma(1 / dispersion, means.shape))


@dataclass(frozen=True)
class Rate(Measure):
    """Events over exposure. The negative binomial likelihood gives a long exposure less weight."""

    by_likelihood: bool = False

    compares = "rates"
    is_fitted = True

    def model_free(self) -> Measure:
        return replace(self, by_likelihood=False)

    def _of(self, rows: Rows) -> tuple[Floats, Floats]:
        weights = likelihood_weights(rows) if self.by_likelihood else 1.0
        return rate_values(rows, rows.exposure, weights)

    def regressand(self, rows: Rows, values: Floats) -> tuple[Floats, Floats]:
        return rows.outcome / np.where(rows.exposure > 0, rows.exposure, np.inf), rows.exposure


@dataclass(frozen=True, kw_only=True)
class CountTruth(Truth):
    dispersion: Floats
    exposure: Floats  # the least and the most, by arm; in between it is uniform
    most_exposure: Floats

    def draw_exposures(self, rng: np.random.Generator, arm: Integers) -> Floats:
        return rng.uniform(assigned(self.exposure, arm), assigned(self.most_exposure, arm))


class CountScenarios(ScenarioBuilder["Count", CountTruth]):
    def sd(self, truth: CountTruth, level: float) -> float:
        return math.sqrt(math.exp(-level) / truth.exposure.mean() + truth.dispersion.mean())

    def variance(self, truth: CountTruth, arm: int, eta: Floats) -> Floats:
        """The negative binomial likelihood weights each count by the inverse of its variance."""
        edges = np.linspace(truth.exposure[arm], truth.most_exposure[arm], EXPOSURES + 1)
        exposure, rate = (edges[1:] + edges[:-1]) / 2, np.exp(eta)
        inflation = 1 + truth.dispersion[arm] * rate[:, None] * exposure
        if self.outcome.nuisance:
            return rate / np.mean(exposure / inflation, axis=1)
        return rate * np.mean(exposure * inflation, axis=1) / exposure.mean() ** 2

    def misspecifications(self, truth: CountTruth, first: CountTruth) -> Iterator[Misspecification]:
        dispersion = max(2 * float(first.dispersion.max()), 1.0)
        description = f"a dispersion of {dispersion:g}"
        yield Misspecification(WRONG_DISTRIBUTION, description, {"dispersion": dispersion})

    def resampled(self, samples: Mapping[str, Floats], pooled: Floats) -> Fields:
        return {**super().resampled(samples, pooled), "dispersion": 0.0}


@spec
class Count(RateOutcome):
    """A count of events for each participant, over the `exposure` that the data give.

    An arm's mean is its rate: events in one unit of exposure. Contrasts are on the scale
    "rate_ratio" (the default) or "difference".

    Parameters
    ----------
    model : "negative_binomial" or "poisson", default "negative_binomial"
        The first has one dispersion for all arms. The second has an exact gamma posterior.

    Notes
    -----
    With the exposure T, the arm's rate r and the dispersion κ,

        E(Y) = μ = r T, and Var(Y) = μ + κ μ².

    References
    ----------
    - Lawless, J. F. (1987). Negative binomial and mixed Poisson regression. *Canadian Journal of
      Statistics*.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Count(better="lower", model="poisson", prior=at.Gamma(5, 60)).prior.shape
    5.0
    """

    _: KW_ONLY
    model: Annotated[CountModel, one_of(CountModel)] = "negative_binomial"

    tag = ("type", "count")
    scales = ("rate_ratio", "difference")
    quantity, averages_outcomes = "rate", False
    bounds = (0.0, np.inf)
    link, level_scale = LOG_RATE, "rate_ratio"
    regression = "log-linear regression"
    expects = "a whole number of events, 0 or more"
    columns = ("outcome", "exposure")
    scenario_fields = ("dispersion", "exposure")
    scenario_builder = CountScenarios
    special_methods = ("blinded_resize",)
    predictive_statistics = ("mean", "sd", "share of zeros", "largest")
    is_discrete = True

    @property
    def nuisance(self) -> str:
        return "the log of the dispersion" if self.model == "negative_binomial" else ""

    def describe(self) -> str:
        kind = "a negative binomial" if self.nuisance else "a Poisson"
        return (
            f"The outcome is {kind} count, and a {self.better} rate per unit of exposure is better."
        )

    def notes(self) -> Iterator[str]:
        if not self.nuisance and not self.pymc_model:
            yield (
                "Counts usually vary more than a Poisson model allows, which makes its posterior "
                "too sure. Simulate a scenario with a dispersion to see the type I error then."
            )

    def is_valid(self, values: Floats) -> Mask:
        return (values >= 0) & (values <= MOST_EVENTS) & (values == np.rint(values))

    @property
    def for_imputation(self) -> "Count":
        return Count(better=self.better)

    def likelihood(self, rows: Rows, columns: Floats) -> Poisson:
        return NegativeBinomial(self, rows, columns) if self.nuisance else Poisson(self, rows)

    @property
    def measures(self) -> Sequence[Measure]:
        variance = Variance.OVERDISPERSED if self.nuisance else Variance.POISSON
        return [
            Rate(("mean", *self.scales), self.bounds, variance, by_likelihood=bool(self.nuisance))
        ]

    def truth(self, inputs: ScenarioInputs) -> CountTruth:
        means = inputs.means((0.0, MOST_EVENTS))
        least, most = np.broadcast_to(inputs.fields.get("exposure", 1.0), 2)
        return CountTruth(
            means,
            covariate_distribution=inputs.covariate_distribution,
            dispersion=inputs.by_arm("dispersion", None if self.nuisance else 0.0, "0.5"),
            exposure=np.full_like(means, least),
            most_exposure=np.full_like(means, most),
        )

    def fit_truth(self, rows: Rows) -> CountTruth:
        sums, plain = Exposed.of(rows), Count(better="higher")
        rates = np.where(
            sums.events > 0, sums.events / (sums.exposure + 1e-300), np.exp(sums.log_rates()[1])
        )
        exposure = sums.exposure.sum(axis=1, keepdims=True) / sums.count.sum(axis=1, keepdims=True)
        dispersion = np.exp(fit_plainly(plain, rows)[1])
        dispersion, exposure = dispersion + 0 * rates, exposure + 0 * rates
        return CountTruth(rates, dispersion=dispersion, exposure=exposure, most_exposure=exposure)

    def draw_outcomes(
        self, rng: np.random.Generator, truth: CountTruth, arm: Integers, eta: Floats
    ) -> tuple[Floats, Floats]:
        exposure = truth.draw_exposures(rng, arm)
        return _draw(rng, np.exp(eta) * exposure, assigned(truth.dispersion, arm)), exposure

    def quantiles(
        self,
        rng: np.random.Generator,
        truth: CountTruth,
        arm: Integers,
        eta: Floats,
        latent: Floats,
    ) -> tuple[Floats, Floats]:
        exposure = truth.draw_exposures(rng, arm)
        means = np.exp(eta) * exposure
        # At this size the variance is within a millionth of the Poisson's.
        size = np.minimum(1 / (assigned(truth.dispersion, arm) + 1e-100), 1e6 * (1 + means))
        return arm_by_arm(_count_quantiles, latent, arm, size, size / (size + means)), exposure


def _count_quantiles(latent: Floats, size: Floats | float, p: Floats | float) -> Floats:
    """Negative binomial. One distribution is summed once, unless it is wider than the sample."""
    from scipy.special import ndtr
    from scipy.stats import nbinom

    levels = ndtr(latent)
    if isinstance(p, float) and (most := nbinom.ppf(levels.max(), size, p)) < levels.size:
        return np.searchsorted(nbinom.cdf(np.arange(most), size, p), levels) * 1.0
    found: Floats = nbinom.ppf(levels, size, p)
    return found
