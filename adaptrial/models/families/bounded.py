"""A score with a known range, as a fraction of that range."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Flag, Number, one_of, parse, refusal, spec
from adaptrial.models.families.binary import ProportionOutcome, ProportionScenarios
from adaptrial.models.likelihoods.logistic import Logistic
from adaptrial.models.likelihoods.quasi_binomial import (
    QuasiBinomial,
    dispersion_of,
    residual_dispersion,
)
from adaptrial.models.model import Model
from adaptrial.models.outcome.scenarios import Fields, rounded
from adaptrial.models.posteriors.beta import Events
from adaptrial.models.posteriors.mapped import MappedPosterior
from adaptrial.models.posteriors.posterior import Posterior
from adaptrial.models.priors import Beta
from adaptrial.models.regression.approximations import laplace
from adaptrial.models.regression.density import Density
from adaptrial.models.rows import Rows
from adaptrial.models.scales import Margin, expit
from adaptrial.models.truth.quantiles import tabulated
from adaptrial.models.truth.scenario import ScenarioInputs, Truth, assigned

ScoreModel = Literal["quasi_binomial", "fractional"]


@dataclass(frozen=True)
class Scores(Events):
    """`events` is the sum of the scores, as fractions of their range."""

    dispersion: Floats

    @property
    def as_binary(self) -> Events:
        """The binary outcomes that would say as much about the mean."""
        return Events(self.count / self.dispersion, self.events / self.dispersion)


def _range(value: Any) -> tuple[float, float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise refusal("the lowest and the highest score, such as [0, 100]", value)
    low, high = (parse(Number, end) for end in value)
    if low >= high:
        raise refusal("the lowest score, and then a higher one", value)
    return low, high


class BoundedScenarios(ProportionScenarios["Bounded"]):
    def at(self, truth: Truth, levels: Floats) -> Fields:
        """A score's SD shrinks toward the ends of its range."""
        assert truth.sd is not None
        fields = super().at(truth, levels)
        means, largest_sd = np.array(list(fields["truth"].values())), self.outcome.largest_sd
        sds = 0.999999 * truth.sd * largest_sd(means) / largest_sd(truth.mean)
        return {**fields, "sd": self.by_arm(rounded(sds))}

    def variance(self, truth: Truth, arm: int, eta: Floats) -> Floats:
        assert truth.sd is not None
        largest_sd = self.outcome.largest_sd
        fraction = truth.sd[arm] / largest_sd(truth.mean)[arm]
        return (fraction * largest_sd(self.outcome.from_axis(eta))) ** 2

    def resampled(self, samples: Mapping[str, Floats], pooled: Floats) -> Fields:
        return {**super().resampled(samples, pooled), "sd": 1e-9}


@spec
class Bounded(ProportionOutcome):
    """A score within a range, such as a visual analog scale, analyzed by quasi-likelihood.

    Means and margins are in the score's units, and priors are on its fraction of the range.

    Parameters
    ----------
    range : pair of float
        The lowest and the highest score.
    clip : bool, default False
        Whether a score outside the range counts as the nearer end. If not, it is refused.
    model : "quasi_binomial" or "fractional", default "quasi_binomial"
        The first estimates each arm's dispersion, and assumes no distribution. The second fixes it
        at 1, which makes the posterior too wide unless most scores lie at the ends.

    Notes
    -----
    As a fraction of the range, a score with mean μ and dispersion φ ≤ 1 has

        Var(Y) = φ μ (1 − μ),

    so that n scores count as n / φ binary outcomes.

    References
    ----------
    - Wedderburn, R. W. M. (1974). Quasi-likelihood functions, generalized linear models, and the
      Gauss–Newton method. *Biometrika*.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Bounded(better="lower", range=[0, 10]).model
    'quasi_binomial'
    """

    _: KW_ONLY
    range: Annotated[Sequence[float], PlainValidator(_range)]
    clip: Flag = False
    model: Annotated[ScoreModel, one_of(ScoreModel)] = "quasi_binomial"

    tag = ("type", "bounded")
    regression = "fractional logistic regression"
    scenario_fields = ("sd",)
    scenario_builder = BoundedScenarios
    special_methods = ("blinded_resize",)
    defining_fields = ("range",)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.range[0], self.range[1]

    @property
    def expects(self) -> str:  # type: ignore[override]
        if self.clip:
            return "a finite number"
        return f"from {self.range[0]:g} to {self.range[1]:g} (unless the outcome has clip = true)"

    @property
    def estimates_dispersion(self) -> bool:
        return self.model == "quasi_binomial"

    @property
    def prior_unit(self) -> str:
        return "binary outcome" if self.estimates_dispersion else super().prior_unit

    def describe(self) -> str:
        low, high = self.range
        text = (
            f"The outcome is a score from {low:g} to {high:g}, and a {self.better} mean is better."
        )
        if self.estimates_dispersion:
            text += (
                " The model is quasi-binomial, with each arm's dispersion estimated from its "
                "scores, and priors are on the mean as a fraction of the range."
            )
        else:
            text += (
                " Each score counts as a fraction of a success, and priors are on that fraction."
            )
        if self.clip:
            text += " A score outside the range counts as the nearer end."
        return text

    def notes(self) -> Iterator[str]:
        if not self.estimates_dispersion and not self.pymc_model:
            yield (
                "The fractional model's posterior is too wide unless most scores lie at the ends, "
                'so rules act late. For a new trial, model = "quasi_binomial" has more power.'
            )

    @property
    def why_no_normal_theory(self) -> str | None:
        if self.estimates_dispersion:
            return None
        return "the fractional model overstates the variance of a score"

    def is_valid(self, values: Floats) -> Mask:
        return np.isfinite(values) if self.clip else values == np.clip(values, *self.bounds)

    def counted_as(self, values: Floats) -> Floats:
        return np.clip(values, *self.bounds)

    def _fraction(self, scores: Floats) -> Floats:
        return (scores - self.range[0]) / self._span

    @property
    def _span(self) -> float:
        return self.range[1] - self.range[0]

    def sufficient(self, rows: Rows) -> Scores:
        fraction = self._fraction(rows.outcome)
        total, dispersion = np.minimum(rows.total(fraction), rows.count), np.ones(rows.count.shape)
        if self.estimates_dispersion:
            mean = total / np.where(rows.count > 0, rows.count, 1)
            dispersion = dispersion_of(
                rows.count, mean, rows.total((fraction - rows.own(mean)) ** 2)
            )
        return Scores(rows.count, total, dispersion)

    @property
    def for_imputation(self) -> "Bounded":
        return Bounded(better=self.better, range=self.range)

    def likelihood(self, rows: Rows, columns: Floats) -> Logistic:
        if not self.estimates_dispersion:
            return Logistic(self, rows)
        dispersion = self.sufficient(rows).dispersion
        if columns.any():
            dispersion = self._residual_dispersion(rows, 1 / rows.own(dispersion))
        return QuasiBinomial(self, rows, dispersion)

    def _residual_dispersion(self, rows: Rows, precision: Floats) -> Floats:
        """From a first fit with this precision for each row, under the default priors."""
        plain = Bounded(better="higher", range=self.range, model="fractional")
        model = Model.default(plain, rows.arms, [variable.name for variable in rows.variables])
        density = Density(model, rows.scaled(precision))
        fit = laplace(density, at_mode=True)
        fitted = expit((fit.mode[0][:, None] @ density.design)[:, 0])
        error = ((fit.factor[0].mT @ density.design) ** 2).sum(axis=1)  # the log odds' variance
        leverage = precision * fitted * (1 - fitted) * error
        return residual_dispersion(rows, self._fraction(rows.outcome), fitted, leverage)

    def log_evidence(self, prior: Beta, statistics: Any) -> Floats:
        return super().log_evidence(prior, statistics.as_binary)

    def predictive_tails(self, prior: Beta, statistics: Any) -> tuple[float, float]:
        """The mean's prior predictive distribution is taken as the beta with its two moments."""
        from scipy.special import betainc

        if statistics.dispersion == 1:
            return super().predictive_tails(prior, statistics)
        prior_size, count = prior.alpha + prior.beta, statistics.as_binary.count
        size = max(prior_size * (count - 1) / (prior_size + count), 1e-3)
        mean, shapes = statistics.events / statistics.count, (prior.alpha, prior.beta)
        below = float(betainc(*(size * shape / prior_size for shape in shapes), mean))
        return below, 1 - below

    def conjugate_posterior(self, priors: Sequence[Any], statistics: Any) -> Posterior:
        fractions = super().conjugate_posterior(priors, statistics.as_binary)
        fractions.count = statistics.count
        return MappedPosterior(
            fractions,
            lambda fraction: self.range[0] + self._span * fraction,
            lambda score: np.clip(self._fraction(score), 0, 1),
            lambda margin: Margin(margin.size / self._span),
        )

    def truth(self, inputs: ScenarioInputs) -> Truth:
        means = inputs.means(self.bounds)
        sd = inputs.by_arm("sd", example=f"{self._span / 5:g}")
        for arm, own, most in zip(inputs.arms, sd, self.largest_sd(means), strict=True):
            if own > most * (1 + 1e-9):
                problem = f"a score with the mean of {arm} can have at most {most:.4g}. Lower it."
                raise ProtocolError("sd", problem)
        return Truth(means, sd, covariate_distribution=inputs.covariate_distribution)

    def largest_sd(self, means: Floats) -> Floats:
        """The largest SD that scores with these means can have."""
        return np.sqrt((means - self.range[0]) * (self.range[1] - means))

    def fit_truth(self, rows: Rows) -> Truth:
        fraction = self._fraction(rows.outcome)
        pooled = (rows.total(fraction).sum(axis=1) + 0.5) / (rows.count.sum(axis=1) + 1)
        mean = (rows.total(fraction) + 0.01 * pooled[:, None]) / (rows.count + 0.01)
        squares = rows.total((fraction - rows.own(mean)) ** 2).sum(axis=1, keepdims=True)
        dispersion = (squares + 1e-9) / (
            (rows.count * mean * (1 - mean)).sum(axis=1, keepdims=True) + 1e-9
        )
        means = self.range[0] + self._span * mean
        return Truth(means, np.sqrt(dispersion) * self.largest_sd(means))

    def draw_outcomes(
        self, rng: np.random.Generator, truth: Truth, arm: Integers, eta: Floats
    ) -> tuple[Floats, float]:
        """From a beta distribution, stretched over the range."""
        return self._score(rng.beta(*self._beta_shapes(truth, arm, eta))), 1.0

    def quantiles(
        self, rng: np.random.Generator, truth: Truth, arm: Integers, eta: Floats, latent: Floats
    ) -> tuple[Floats, float]:
        shapes = self._beta_shapes(truth, arm, eta)
        return self._score(tabulated(_beta_quantiles, latent, arm, *shapes)), 1.0

    def _beta_shapes(self, truth: Truth, arm: Integers, eta: Floats) -> tuple[Floats, Floats]:
        size = assigned(np.maximum((self.largest_sd(truth.mean) / truth.sd) ** 2 - 1, 1e-3), arm)
        mean = np.clip(expit(eta), 1e-12, 1 - 1e-12)
        return size * mean, size * (1 - mean)

    def _score(self, fraction: Floats) -> Floats:
        return np.clip(self.range[0] + self._span * fraction, *self.bounds)


def _beta_quantiles(latent: Floats, alpha: Floats, beta: Floats) -> Floats:
    from scipy.special import betaincinv, ndtr

    found: Floats = betaincinv(alpha, beta, ndtr(latent))
    return found
