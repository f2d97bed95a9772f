"""Restricted maximum likelihood (REML) for repeated measures with an unstructured covariance.

Participant i's visits have the mean Xᵢ β and the covariance Σ, where Xᵢ = V diag(xᵢ): each
coefficient has a value xᵢ for the participant, and a column of V that says at which visits it acts.
Those who attended the same visits share W, the inverse of their part of Σ, padded with zeros. So
the likelihood reads only each such pattern's sums of products.

Σ = Σₐ θₐ Eₐ is linear in its parameters, which are its entries on and above the diagonal.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.models.frequentist.sweep import SINGULAR, Swept, sweep

MOST_STEPS, MOST_HALVINGS = 40, 12
CONVERGED = 1e-9  # what Newton's next step would take off −2 log L
ROUNDING = 1e-7  # by which −2 log L may seem to rise


@dataclass(frozen=True)
class PatternSums:
    """Arrays begin with (trials, patterns). A missed visit's y counts as 0."""

    loadings: Floats  # V: (visits, coefficients)
    attended: Mask  # (patterns, visits)
    count: Floats
    xx: Floats
    yx: Floats
    yy: Floats

    def take(self, trials: Integers) -> Self:
        names = ("count", "xx", "yx", "yy")
        return replace(self, **{name: getattr(self, name)[trials] for name in names})

    @cached_property
    def both_attended(self) -> Mask:
        """(patterns, visits, visits)."""
        return self.attended[:, :, None] & self.attended[:, None]

    @cached_property
    def pair_counts(self) -> Floats:
        """(trials, visits, visits): how many attended both."""
        return np.tensordot(self.count, self.both_attended * 1.0, 1)


@dataclass(frozen=True)
class Gls:
    """Generalized least squares at one Σ for each trial, with the restricted likelihood there."""

    sums: PatternSums
    covariance: Floats

    @cached_property
    def _patterns(self) -> Swept:
        return sweep(self.covariance[:, None] * self.sums.both_attended)

    @property
    def precisions(self) -> Floats:
        """W, as (trials, patterns, visits, visits)."""
        return self._patterns.inverse

    @cached_property
    def _wv(self) -> Floats:
        return self.precisions @ self.sums.loadings

    @cached_property
    def _normal_equations(self) -> Swept:
        return sweep(((self.sums.loadings.T @ self._wv) * self.sums.xx).sum(axis=1))

    @property
    def variance(self) -> Floats:
        """Φ = (Xᵀ W X)⁻¹, that of the coefficients if Σ were known."""
        return self._normal_equations.inverse

    @property
    def is_estimated(self) -> Mask:
        """(trials, coefficients). One that the earlier ones determine is 0."""
        return self._normal_equations.kept

    @cached_property
    def coefficients(self) -> Floats:
        totals = (self._wv * self.sums.yx).sum(axis=(1, 2))
        return (self.variance @ totals[..., None])[..., 0]

    @cached_property
    def _rx(self) -> Floats:
        """Each pattern's products of the residuals with x."""
        return self.sums.yx - self._slopes @ self.sums.xx

    @cached_property
    def _slopes(self) -> Floats:
        return self.sums.loadings * self.coefficients[:, None, None]

    @cached_property
    def residual_products(self) -> Floats:
        return self.sums.yy - self._slopes @ self.sums.yx.mT - self._rx @ self._slopes.mT

    @cached_property
    def fitted_variances(self) -> Floats:
        """Each pattern's sum of Xᵢ Φ Xᵢᵀ, by which its residual products fall short."""
        loadings = self.sums.loadings
        return loadings @ (self.variance[:, None] * self.sums.xx) @ loadings.T

    @cached_property
    def deviance(self) -> Floats:
        """−2 log L. Infinite unless each pattern's part of Σ is positive definite."""
        sums, patterns = self.sums, self._patterns
        df = sums.count @ sums.attended.sum(axis=1) - self.is_estimated.sum(axis=1)
        found = (
            (sums.count * patterns.log_determinant).sum(axis=1)
            + self._normal_equations.log_determinant
            + (self.precisions * self.residual_products).sum(axis=(1, 2, 3))
            + df * np.log(2 * np.pi)
        )
        is_definite = (patterns.kept == sums.attended).all(axis=2) | (sums.count == 0)
        return np.where(is_definite.all(axis=1), found, np.inf)

    # Derivatives of −2 log L in θ

    @cached_property
    def _basis(self) -> Floats:
        return _basis(self.covariance.shape[-1])

    @cached_property
    def _weighted_residuals(self) -> Floats:
        return self.precisions @ self.residual_products @ self.precisions

    @cached_property
    def _shortfall(self) -> Floats:
        """Each pattern's W (n Σ − Σ Xᵢ Φ Xᵢᵀ) W, which the weighted residuals match on average."""
        fitted = self.precisions @ self.fitted_variances @ self.precisions
        return self.sums.count[..., None, None] * self.precisions - fitted

    @cached_property
    def gradient(self) -> Floats:
        excess = (self._shortfall - self._weighted_residuals).sum(axis=1)
        return excess.reshape(len(excess), -1) @ self._basis.T

    def _traces(self, products: Floats) -> Floats:
        """tr(Eₐ W E_b C), summed over the patterns' matrices C."""
        trials, patterns, visits, _ = products.shape
        flat = trials, patterns, visits**2
        sums = self.precisions.reshape(flat).mT @ products.reshape(flat)
        return self._basis @ _regrouped(sums, visits) @ self._basis.T

    @cached_property
    def average_information(self) -> Floats:
        """yᵀ P Eₐ P E_b P y, which stands in for the Hessian where that is not positive."""
        shifts = np.einsum("tpjr,tpkr->tjkr", self._wv, self.precisions @ self._rx)
        shifts = self._basis @ shifts.reshape(len(shifts), -1, shifts.shape[-1])
        return self._traces(self._weighted_residuals) - shifts @ self.variance @ shifts.mT

    @cached_property
    def variance_slopes(self) -> Floats:
        """Φ Xᵀ W Eₐ W X, as (trials, parameters, coefficients, coefficients). Times Φ it is ∂Φ."""
        trials, patterns, visits, size = self._wv.shape
        right = self.sums.xx.swapaxes(1, 2)[..., None, :] * self._wv[:, None]
        sums = self._wv.transpose(0, 3, 2, 1) @ right.reshape(trials, size, patterns, -1)
        sums = self._basis @ sums.reshape(trials, size, visits**2, size)
        product = self.variance @ sums.reshape(trials, size, -1)
        return np.ascontiguousarray(product.reshape(sums.shape).swapaxes(1, 2))

    @cached_property
    def hessian(self) -> Swept:
        """Observed. Its inverse is half the variance of θ."""
        own = 2 * self._shortfall - self.sums.count[..., None, None] * self.precisions
        slopes, flat = self.variance_slopes, (*self.gradient.shape, -1)
        expected = self._traces(own) + slopes.reshape(flat) @ slopes.mT.reshape(flat).mT
        return sweep(2 * self.average_information - expected)

    @cached_property
    def is_concave(self) -> Mask:
        """Whether log L is, in every entry of Σ that some participant's visits have."""
        counts = self.sums.pair_counts
        is_known = counts.reshape(len(counts), -1) @ self._basis.T > 0
        return np.asarray((self.hessian.kept == is_known).all(axis=1))

    def newton_step(self) -> tuple[Floats, Floats]:
        """In Σ, and twice what it should take off −2 log L."""
        inverse = self.hessian.inverse.copy()
        if (others := ~self.is_concave).any():
            inverse[others] = sweep(self.average_information[others]).inverse
        step = -(inverse @ self.gradient[..., None])[..., 0]
        return (step @ self._basis).reshape(self.covariance.shape), -np.vecdot(step, self.gradient)

    # Small-sample inference, at the maximum

    @cached_property
    def kenward_roger_variance(self) -> Floats:
        """Φ + 2 Φ [Σ var(θ)_ab (Q_ab − Pₐ Φ P_b)] Φ. Σ has no second derivative to add."""
        of_theta, slopes, phi = 2 * self.hessian.inverse, self.variance_slopes, self.variance
        precisions, visits = self.precisions, self.covariance.shape[-1]
        of_entries = _regrouped(self._basis.T @ of_theta @ self._basis, visits)
        inner = precisions.reshape(*precisions.shape[:2], -1) @ of_entries
        q = ((self._wv.mT @ inner.reshape(precisions.shape) @ self._wv) * self.sums.xx).sum(axis=1)
        mixed = (of_theta @ slopes.reshape(*slopes.shape[:2], -1)).reshape(slopes.shape)
        return phi + 2 * (phi @ q - (slopes @ mixed).sum(axis=1)) @ phi

    def satterthwaite_df(self, contrasts: Floats) -> Floats:
        """(trials, contrasts). For a single contrast, Kenward and Roger's are the same."""
        spread = contrasts @ self.variance
        gradient = np.vecdot(contrasts @ self.variance_slopes, spread[:, None])
        noise = (gradient * (self.hessian.inverse @ gradient)).sum(axis=1)
        return np.vecdot(spread, contrasts) ** 2 / np.where(noise > 0, noise, np.nan)


@cache
def _basis(visits: int) -> Floats:
    """The Eₐ, as (parameters, visits²)."""
    row, column = np.triu_indices(visits)
    basis, each = np.zeros((len(row), visits, visits)), np.arange(len(row))
    basis[each, row, column] = basis[each, column, row] = 1
    return basis.reshape(len(row), -1)


def _regrouped(matrices: Floats, visits: int) -> Floats:
    """From entries [jk, lm] to [jl, km]."""
    return matrices.reshape(-1, *[visits] * 4).swapaxes(2, 3).reshape(matrices.shape)


def identity(sums: PatternSums) -> Floats:
    return np.tile(np.eye(len(sums.loadings)), (len(sums.count), 1, 1))


def starting_covariance(sums: PatternSums) -> Floats:
    """From least-squares residuals. A visit that leaves none has a variance of 0."""
    ols, counts = Gls(sums, identity(sums)), sums.pair_counts
    products, fitted = (
        (each * sums.both_attended).sum(axis=1)
        for each in (ols.residual_products, ols.fitted_variances)
    )
    squares, used, count, total = (
        each.diagonal(0, 1, 2) for each in (products, fitted, counts, sums.yy.sum(axis=1))
    )
    varies = (count - used > 0.5) & (squares > SINGULAR * total)
    scale = np.sqrt(varies / np.maximum(count - used, 0.5))
    shrunk = products * scale[:, None] * scale[..., None]  # as if all attended: never indefinite
    pairwise = shrunk * np.sqrt(count[:, None] * count[..., None]) / np.maximum(counts, 1)
    is_definite = (sweep(pairwise).kept == varies).all(axis=1)
    return np.where(is_definite[:, None, None], pairwise, shrunk)


def maximize(sums: PatternSums, start: Floats) -> tuple[Floats, Mask]:
    """Σ by Newton's method with step halving, and whether each trial reached a maximum.

    Each trial takes its own steps, so its result does not depend on the others in its batch.
    """
    best, step = start.copy(), np.zeros_like(start)
    lowest, (steps, halvings) = np.full(len(start), np.inf), np.zeros((2, len(start)), int)
    has_converged, going = np.zeros(len(start), bool), np.arange(len(start))
    rank = None
    while len(going):
        fit = Gls(sums.take(going), best[going] + step[going])
        own_rank = fit.is_estimated.sum(axis=1)
        rank = own_rank if rank is None else rank  # a nearly singular Σ can lower it
        is_better = (fit.deviance < lowest[going] + ROUNDING) & (own_rank == rank[going])
        moved, (onward, gain) = going[is_better], fit.newton_step()
        best[moved], lowest[moved] = fit.covariance[is_better], fit.deviance[is_better]
        step[going] = np.where(is_better[:, None, None], onward, step[going] / 2)
        steps[moved] += 1
        halvings[going] = np.where(is_better, 0, halvings[going] + 1)
        is_flat = is_better & (gain < CONVERGED)
        has_converged[going] = is_flat & fit.is_concave
        can_go_on = (steps < MOST_STEPS) & (halvings <= MOST_HALVINGS) & (steps > 0)
        going = going[~is_flat & can_go_on[going]]
    return best, has_converged
