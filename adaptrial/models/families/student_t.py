"""Measurements with outliers, which a t likelihood discounts."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Number, spec
from adaptrial.models.families.normal import Normal
from adaptrial.models.likelihoods.location import Gaussian
from adaptrial.models.priors import Prior, Reference
from adaptrial.models.regression.log_density import DensityTerm, Linear
from adaptrial.models.rows import Rows
from adaptrial.models.truth.quantiles import tabulated
from adaptrial.models.truth.scenario import ScenarioInputs, Truth, assigned


def log_density(m: Any, eta: Any, log_scale: Any, value: Any, freedom: Any) -> Any:
    gap = value - eta
    return -0.5 * (freedom + 1) * m.log1p(gap * gap * m.exp(-2 * log_scale) / freedom) - log_scale


class StudentLikelihood(Gaussian):
    def __init__(self, outcome: Any, rows: Rows, columns: Floats) -> None:
        super().__init__(outcome, rows, columns)
        low, self.levels, high = _quartiles(rows, self.values)
        np.log((high - low) / 1.5, out=self.own, where=high > low)
        # With more ties than this, the density grows without bound as the scale shrinks to nothing.
        ties = rows.total((self.values == rows.own(self.levels)) * 1.0)
        self.ready &= ties < rows.count * outcome.freedom / (outcome.freedom + 1)

    def term(self, eta: Linear, own: slice) -> DensityTerm:
        data = [self.values, np.full((1, 1), self.outcome.freedom)]
        return replace(super().term(eta, own), function=log_density, data=data)

    def _noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_t(self.outcome.freedom, shape)


def _quartiles(rows: Rows, values: Floats) -> Floats:
    """(3, trials, arms); 0 for an arm with no outcome."""
    found = np.zeros((3, *rows.count.shape))
    for arm in range(rows.arms if values.size else 0):
        own = np.sort(np.where((rows.arm == arm) & (rows.weight > 0), values, np.inf), axis=1)
        places = (rows.count[:, arm, None] - 1).clip(0) * [0.25, 0.5, 0.75]
        found[..., arm] = np.take_along_axis(own, np.rint(places).astype(int), axis=1).T
    return np.nan_to_num(found, posinf=0)


@dataclass(frozen=True)
class StudentTruth(Truth):
    freedom: float = 4.0

    @classmethod
    def like(cls, normal: Truth, freedom: float) -> "StudentTruth":
        """With the same means and standard deviations."""
        covariates = normal.covariate_distribution
        return cls(normal.mean, normal.sd, freedom=freedom, covariate_distribution=covariates)


@spec
class StudentT(Normal):
    """A continuous endpoint with Student t errors, which makes the posterior robust to outliers.

    It compares centers, which are means only if the distribution is symmetric. The primary analysis
    still estimates means.

    Parameters
    ----------
    sd : None, optional
        A known standard deviation is not supported.
    freedom : float, default 4.0
        The degrees of freedom. Fewer discount outliers more.

    Notes
    -----
    Each arm has a center μ and a scale σ of its own:

        (Y − μ[arm]) / σ[arm] ~ t with `freedom` degrees of freedom.

    References
    ----------
    - Lange, K. L., Little, R. J. A. and Taylor, J. M. G. (1989). Robust statistical modeling using
      the t distribution. *Journal of the American Statistical Association*.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.StudentT(better="lower").freedom
    4.0
    """

    _: KW_ONLY
    freedom: Annotated[Number, Field(gt=2, le=1000)] = 4.0

    tag = ("type", "student_t")
    regression = "robust linear regression"
    own_priors = (Reference,)
    scenario_fields = ("sd", "skew", "freedom")
    special_methods = ("blinded_resize", "neyman")
    primary_analysis_notes = ("Unlike the posterior, it gives outliers their full weight.",)
    draws_sums = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sd is not None:
            raise ProtocolError("sd", "this model estimates each arm's scale. Remove it.")

    def describe(self) -> str:
        return (
            f"The outcome follows Student's t with {self.freedom:g} degrees of freedom, so that "
            f"outliers count for little, and a {self.better} mean is better."
        )

    def needs(self, exact: bool) -> str:
        return f"{super().needs(exact)}, of which most are not the same"

    def is_conjugate(self, prior: Prior) -> bool:
        return False

    @property
    def for_imputation(self) -> Normal:
        return Normal(better=self.better)

    def likelihood(self, rows: Rows, columns: Floats) -> StudentLikelihood:
        return StudentLikelihood(self, rows, columns)

    def truth(self, inputs: ScenarioInputs) -> Truth:
        plain = super().truth(inputs)
        if plain.skew and "freedom" in inputs.fields:
            raise ProtocolError("freedom", "a distribution has this or a skew. Remove one.")
        freedom = inputs.fields.get("freedom", self.freedom)
        return plain if plain.skew else StudentTruth.like(plain, freedom)

    def fit_truth(self, rows: Rows) -> Truth:
        return StudentTruth.like(super().fit_truth(rows), self.freedom)

    def draw_outcomes(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats
    ) -> tuple[Floats, float]:
        if not isinstance(truth, StudentTruth):
            return super().draw_outcomes(rng, truth, arm, eta)
        return eta + self._scale(truth, arm) * rng.standard_t(truth.freedom, eta.shape), 1.0

    def quantiles(
        self, rng: np.random.Generator, truth: Any, arm: Integers, eta: Floats, latent: Floats
    ) -> tuple[Floats, float]:
        if not isinstance(truth, StudentTruth):
            return super().quantiles(rng, truth, arm, eta, latent)
        noise = tabulated(_t_quantiles, latent, arm, np.asarray(truth.freedom))
        return eta + self._scale(truth, arm) * noise, 1.0

    def _scale(self, truth: StudentTruth, arm: Integers) -> Floats:
        return assigned(self.outcome_sd(truth) * np.sqrt(1 - 2 / truth.freedom), arm)


def _t_quantiles(latent: Floats, freedom: Floats) -> Floats:
    from scipy.special import ndtr, stdtrit

    found: Floats = stdtrit(freedom, ndtr(latent))
    return found
