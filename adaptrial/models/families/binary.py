"""Binary outcomes: a Beta posterior for each arm's event rate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.spec import spec
from adaptrial.models.frequentist.two_sample import PooledProportionsTest
from adaptrial.models.likelihoods.logistic import Logistic
from adaptrial.models.outcome import Outcome, SummedOutcome
from adaptrial.models.outcome.coding import YES_OR_NO
from adaptrial.models.outcome.links import LOGIT
from adaptrial.models.outcome.measure import Measure, Variance
from adaptrial.models.outcome.scenarios import AnyOutcome, Fields, ScenarioBuilder
from adaptrial.models.outcome.summed import Expansion
from adaptrial.models.posteriors.beta import BetaPosterior, Events
from adaptrial.models.posteriors.posterior import Posterior
from adaptrial.models.priors import Beta, Prior
from adaptrial.models.rows import Rows
from adaptrial.models.scales import expit
from adaptrial.models.truth.quantiles import shared_by_arm
from adaptrial.models.truth.scenario import ScenarioInputs, Truth

WIDE_RATES = (0.05, 0.95)  # between which the type I error is searched, at least


class ProportionScenarios(ScenarioBuilder[AnyOutcome, Truth]):
    def sd(self, truth: Truth, level: float) -> float:
        return 2 * math.cosh(level / 2)

    def span(self, truth: Truth, has_weak_priors: bool) -> tuple[float, float]:
        low, high = (math.log(rate / (1 - rate)) for rate in WIDE_RATES)
        center = self.center(truth)
        return min(low, max(center, -7)), max(high, min(center, 7))

    def optimistic_prior(self, level: float, effect: float, sd: float, size: float) -> Prior:
        rate = 1 / (1 + math.exp(-level - effect))
        return Beta.from_mean(float(np.clip(rate, 0.01, 0.99)), max(size, 1))


class BinaryScenarios(ProportionScenarios["Binary"]):
    def default(self, has_weak_priors: bool) -> Fields:
        return {"truth": dict.fromkeys(self.arms, 0.5)}

    def variance(self, truth: Truth, arm: int, eta: Floats) -> Floats:
        return expit(eta) * expit(-eta)


class ProportionOutcome(Outcome):
    """A family whose mean is a proportion. The default prior is uniform."""

    link, level_scale = LOGIT, "odds_ratio"
    own_priors = (Beta,)

    @property
    def default_prior(self) -> Prior:
        return Beta(1, 1)

    def is_conjugate(self, prior: Prior) -> bool:
        return isinstance(prior, Beta)

    def likelihood(self, rows: Rows, columns: Floats) -> Logistic:
        return Logistic(self, rows)

    def log_evidence(self, prior: Beta, statistics: Events) -> Floats:
        from scipy.special import betaln

        a, b, events = prior.alpha, prior.beta, statistics.events
        return betaln(a + events, b + statistics.count - events) - betaln(a, b)

    def predictive_tails(self, prior: Beta, statistics: Any) -> tuple[float, float]:
        from scipy.stats import betabinom

        count, events = int(statistics.count), round(statistics.events)
        probabilities = betabinom.pmf(np.arange(count + 1), count, prior.alpha, prior.beta)
        return probabilities[: events + 1].sum(), probabilities[events:].sum()

    def conjugate_posterior(self, priors: Sequence[Beta], statistics: Events) -> Posterior:
        alpha, beta = np.array([(prior.alpha, prior.beta) for prior in priors]).T
        count, events = statistics.count, statistics.events
        return BetaPosterior(events + alpha, count - events + beta, count, self.better == "higher")


class _Shuffled(Expansion):
    def outcomes(self, rng: np.random.Generator, trial: int, statistics: Events) -> list[Floats]:
        arms = zip(statistics.count[0].astype(int), statistics.events[0], strict=True)
        return [(rng.permutation(count) < events).astype(int) for count, events in arms]


@spec
class Binary(ProportionOutcome, SummedOutcome):
    """A binary endpoint: an event that happens (1) or does not (0).

    An arm's mean is its event rate. Contrasts are on the scale "difference" (the default),
    "risk_ratio" or "odds_ratio".

    Notes
    -----
    The default model is beta–binomial, with a uniform prior and an exact posterior. With covariates
    x it is a logistic regression:

        logit Pr(Y = 1) = level[arm] + x'slopes

    References
    ----------
    - Gelman, A., Carlin, J. B., Stern, H. S., Dunson, D. B., Vehtari, A. and Rubin, D. B. (2013).
      *Bayesian Data Analysis*, 3rd edition. CRC Press.

    Examples
    --------
    >>> import adaptrial as at
    >>> outcome = at.Binary(better="lower", prior=at.Beta(2, 6))
    >>> at.Protocol(arms=["A", "B"], outcome=outcome, schedule=at.Schedule([100])).outcome.better
    'lower'
    """

    tag = ("type", "binary")
    scales = ("difference", "risk_ratio", "odds_ratio")
    quantity = "event rate"
    bounds = (0.0, 1.0)
    regression = "logistic regression"
    expects = "1 or 0 (or yes or no, true or false)"
    words = YES_OR_NO
    is_discrete = is_indicator = True
    scenario_builder = BinaryScenarios
    special_methods = (
        "blinded_resize",
        "early_outcomes",
        "enumeration",
        "error_bound",
        "neyman",
        "stated_confidence",
        "structured_model",
    )

    def describe(self) -> str:
        return f"The outcome is binary, and a {self.better} event rate is better."

    def is_valid(self, values: Floats) -> Mask:
        return (values == 0) | (values == 1)

    def summarize(self, values: Floats, groups: Integers, shape: tuple[int, int]) -> Events:
        cells = math.prod(shape)
        count, events = np.bincount(groups, minlength=cells), np.bincount(groups, values, cells)
        return Events(count.reshape(shape).astype(float), events.reshape(shape).astype(float))

    def sufficient(self, rows: Rows) -> Events:
        return Events(rows.count, rows.total(rows.outcome))

    def from_moments(self, count: Floats, mean: Floats, squares: Floats) -> Events:
        return Events(count, count * mean)

    @property
    def measures(self) -> Sequence[Measure]:
        return [Measure(("mean", *self.scales), self.bounds, Variance.BINOMIAL)]

    @property
    def two_sample_test(self) -> PooledProportionsTest:
        return PooledProportionsTest(self.summed)

    def truth(self, inputs: ScenarioInputs) -> Truth:
        return Truth(
            inputs.means(self.bounds), covariate_distribution=inputs.covariate_distribution
        )

    def fit_truth(self, rows: Rows) -> Truth:
        return self.truth_near(rows.count, *self.sufficient(rows).moments())

    def draw_outcomes(
        self, rng: np.random.Generator, truth: Truth, arm: Integers, eta: Floats
    ) -> tuple[Floats, float]:
        return (rng.random(eta.shape) < expit(eta)) * 1.0, 1.0

    def quantiles(
        self, rng: np.random.Generator, truth: Truth, arm: Integers, eta: Floats, latent: Floats
    ) -> tuple[Floats, float]:
        from scipy.special import ndtri

        levels = shared_by_arm(eta, arm)
        threshold = -ndtri(expit(eta if levels is None else levels))
        return (latent > (threshold if levels is None else threshold.take(arm))).astype(float), 1.0

    def fitted_truth(self, count: Floats, mean: Floats, squares: Floats) -> Truth:
        edge = 0.5 / (count + 1)
        return Truth(np.clip(mean, edge, 1 - edge))

    def posterior_truth(
        self, rng: np.random.Generator, priors: Sequence[Beta], statistics: Events, trials: int
    ) -> Truth:
        found: Any = self.conjugate_posterior(priors, statistics)
        return Truth(rng.beta(found.alpha, found.beta, (trials, len(priors))))

    def outcome_sd(self, truth: Truth) -> Floats:
        return np.sqrt(truth.mean * (1 - truth.mean))

    def draw(self, rng: np.random.Generator, counts: Floats, truth: Truth) -> Events:
        from adaptrial.base.variates import binomial

        return Events(counts, binomial(rng, counts, np.atleast_2d(truth.mean)))

    def expansion(self, rng: np.random.Generator, trials: int, size: int) -> Expansion:
        return _Shuffled()
