"""One variable's imputation model: draws of its parameters, and of the values that follow."""

from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import FitError
from adaptrial.models import Outcome
from adaptrial.models.likelihoods.hazards import Piecewise
from adaptrial.models.likelihoods.location import Gaussian
from adaptrial.models.regression.likelihood import Likelihood, indicators
from adaptrial.models.regression.log_density import Linear
from adaptrial.models.regression.newton import find_mode
from adaptrial.models.regression.prior_terms import PriorTerm, as_terms
from adaptrial.models.rows import Rows
from adaptrial.models.terms.covariates import SLOPE_SD

LEVEL_SD = 5.0  # of the prior on an arm's log odds, log rate or log hazard
LINEAR_SLOPE_SD = 5.0  # of the prior on a linear model's slope, in residual standard deviations
FEWEST_DF = 3  # with fewer, an imputed measurement has no finite variance


class Regression(NamedTuple):
    """Draws from the posterior, given the rows that have any weight. The others can be imputed.

    The rows are one trial, or one for each draw. Their covariates are standardized columns.
    """

    likelihood: Likelihood
    coefficients: Floats  # (draws, arms + columns)
    own: Floats  # (draws, the family's own parameters)

    @classmethod
    def fit(
        cls, rng: np.random.Generator, outcome: Outcome, rows: Rows, draws: int
    ) -> "Regression":
        columns = np.full((rows.trials, 1), float(len(rows.variables)))
        likelihood = outcome.likelihood(rows, columns)
        design = np.concatenate([indicators(rows.arm, rows.arms), rows.covariates], axis=1)
        if isinstance(likelihood, Gaussian):
            return cls(likelihood, *_linear(rng, likelihood, design, draws))
        return cls(likelihood, *_laplace(rng, likelihood, design, draws))

    def draw(self, rng: np.random.Generator, eta: Floats) -> Floats:
        """Values for the last rows, whose linear predictors are (draws, those rows).

        For a time to an event, it is the time, given none in the row's `exposure`.
        """
        likelihood, rows = self.likelihood, self.likelihood.rows
        first = rows.arm.shape[1] - eta.shape[1]
        if isinstance(likelihood, Gaussian):
            return likelihood.mean(eta + self.own * rng.standard_normal(eta.shape), self.own)
        if isinstance(likelihood, Piecewise):
            return _event_times(rng, likelihood, rows.exposure[:, first:], eta, self.own)
        return likelihood.draw(rng, np.pad(eta, ((0, 0), (first, 0))), self.own)[:, first:]


def combined(weights: Floats, matrices: Floats) -> Floats:
    """Each draw's weighted sum of its matrix's rows. Either may be the same in all draws."""
    return (weights[:, None] @ matrices)[:, 0]


def _linear(
    rng: np.random.Generator, likelihood: Gaussian, design: Floats, draws: int
) -> tuple[Floats, Floats]:
    """The coefficients and the residual standard deviation, from their conjugate posterior."""
    rows, size = likelihood.rows, design.shape[1]
    weighted, centered = design * rows.weight[:, None], likelihood.values
    centered = centered - rows.own(likelihood.levels)
    prior = np.where(np.arange(size) < rows.arms, 1e-9, LINEAR_SLOPE_SD**-2)
    factor = np.linalg.inv(np.linalg.cholesky(weighted @ design.mT + np.diag(prior))).mT
    mean = combined(combined(centered, weighted.mT), factor @ factor.mT)
    df = rows.weight.sum(axis=1) - size + np.vecdot(factor, factor) @ prior
    if df.min() < FEWEST_DF - 1e-6:
        raise FitError("the outcomes are too few for the imputation model")
    squares = np.vecdot((centered - combined(mean, design)) ** 2, rows.weight)
    sd = np.sqrt(squares / rng.chisquare(df, draws))[:, None]
    mean[:, : rows.arms] += likelihood.levels
    return mean + sd * combined(rng.standard_normal((draws, size)), factor.mT), sd


def _laplace(
    rng: np.random.Generator, likelihood: Likelihood, design: Floats, draws: int
) -> tuple[Floats, Floats]:
    """About the posterior's mean. About its mode, each column would add half of a rare event."""
    rows, size = likelihood.rows, design.shape[1]
    slopes = np.zeros((rows.trials, size - rows.arms))
    start = np.concatenate([likelihood.levels, slopes, likelihood.own], axis=1)
    pick, tilt = np.eye(start.shape[1]), np.zeros(start.shape)
    tilt[:, size:] = likelihood.tilt
    priors = [
        PriorTerm.normal(pick[:, : rows.arms], likelihood.center, LEVEL_SD * likelihood.unit),
        PriorTerm.normal(pick[:, rows.arms : size], 0.0, SLOPE_SD * likelihood.unit),
        *likelihood.prior_terms(pick[:, size:], ()),
    ]
    terms = [likelihood.term(Linear(design, slice(size)), slice(size, None)), *as_terms(priors)]
    mode, factor, _, found = find_mode(terms, start, tilt, np.ones(rows.trials, bool))
    if not found.all():
        raise FitError("the imputation model could not be fitted")
    to_mean = combined(likelihood.mean_gradient(terms, mode, factor), factor).clip(-1, 1)
    points = mode + combined(to_mean + rng.standard_normal((draws, len(pick))), factor.mT)
    return points[:, :size], points[:, size:]


def _event_times(
    rng: np.random.Generator, likelihood: Piecewise, followed: Floats, eta: Floats, own: Floats
) -> Floats:
    """By inverting the cumulative hazard, which is linear in each piece."""
    starts, widths = likelihood.starts[:, :, 0], likelihood.widths[0]
    so_far, at_starts = (likelihood.baseline(times, own[None])[0] for times in (followed, starts))
    reached = so_far + rng.standard_exponential(eta.shape) * np.exp(-eta)
    hazards = np.exp(np.pad(own, ((0, 0), (1, 0))))
    return np.clip((reached[:, None] - at_starts[..., None]) / hazards[..., None], 0, widths).sum(1)
