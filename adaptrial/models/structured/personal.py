"""A regression on the covariates for each arm, so that the best arm depends on the participant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from adaptrial.base.arrays import Batch, Floats, Integers, Mask, normalized
from adaptrial.base.prose import key, listing
from adaptrial.models.families.binary import BetaPosterior
from adaptrial.models.families.normal import NORMAL_FREEDOM, StudentPosterior
from adaptrial.models.posterior import Posterior
from adaptrial.models.regression.columns import scaling
from adaptrial.models.regression.density import LEVEL_SD, SLOPE_SD
from adaptrial.models.rows import Known, Rows, Variable
from adaptrial.models.scales import expit
from adaptrial.models.structured import eligibility
from adaptrial.models.structured.structure import Structure

if TYPE_CHECKING:
    from adaptrial.models.model import Model

SPARE_OUTCOMES = 3  # beyond one an arm, from which to learn a measurement's variance


@dataclass(frozen=True)
class ArmFits(Batch):
    """Normal posteriors of each arm's level and slopes, on the model's axis."""

    mode: Floats  # (trials, arms, size)
    factor: Floats  # (trials, arms, size, size); times its transpose, the covariance
    center: Floats  # (trials, size, 1), of each column
    scale: Floats  # by which it is then multiplied
    unit: Floats  # (trials,): the priors' and the residuals' standard deviation; 0 if not ready
    count: Floats
    randomized: Floats  # (trials,)
    variables: tuple[Variable, ...]

    def take(self, rows: Integers) -> Self:
        arrays = {name: part[rows] for name, part in vars(self).items() if name != "variables"}
        return replace(self, **arrays)

    def recoded(self, covariates: Floats, variables: Sequence[Variable]) -> Floats:
        """Other people's, with their categories at the places that those have here."""
        if tuple(variables[: len(self.variables)]) == self.variables:
            return covariates
        found = covariates[:, : len(self.variables)].copy()
        for index, ((_, own), (_, theirs)) in enumerate(
            zip(self.variables, variables, strict=False)
        ):
            if own and theirs:
                places = {key(level): place for place, level in enumerate(own)}
                recoding = np.array([places.get(key(level), np.nan) for level in theirs])
                found[:, index] = recoding[found[:, index].astype(int)]
        return found

    def columns(self, covariates: Floats) -> Floats:
        return _standardized(_raw(covariates, self.variables), self.center, self.scale)

    def at(self, covariates: Floats) -> tuple[Floats, Floats]:
        """Each arm's mean and variance for some participants, as (trials, arms, participants).

        A category that the fit has not seen is NaN, and has the prior's variance.
        """
        columns = self.columns(covariates)
        spread = self.factor.mT @ columns[:, None]
        unseen = np.isnan(covariates[:, : len(self.variables)]).sum(axis=1)[:, None]
        prior = (SLOPE_SD * self.unit[:, None, None]) ** 2
        return self.mode @ columns, np.einsum("tkpn,tkpn->tkn", spread, spread) + unseen * prior


@dataclass(frozen=True)
class Personal(Structure):
    criteria: tuple[eligibility.Criteria | None, ...]  # for each arm

    kind, method = "a personalized trial", "regressions"

    def eligible(self, covariates: Floats, variables: Sequence[Variable]) -> Mask:
        """(trials, arms, participants)."""
        each = [eligibility.meets(own or {}, covariates, variables) for own in self.criteria]
        return np.stack(each, axis=1)

    def fit(self, model: "Model", rows: Known) -> ArmFits:
        from adaptrial.models.structured.kernels import fit_ridge

        assert isinstance(rows, Rows)
        outcome, total = model.outcome, rows.count.sum(axis=1)
        variables = rows.variables[: len(outcome.covariates or ())]
        raw = _raw(rows.covariates, variables)
        center, scale = np.zeros((2, *raw.shape[:2], 1))
        for index, is_number in enumerate(_are_numbers(variables), start=1):
            center[:, index], sd = scaling(raw[:, index], rows.size)
            scale[:, index] = 1 / sd if is_number else 1
        scale[:, 0], is_binary = 1, outcome.axis == "log_odds"
        origin = np.vecdot(rows.weight, rows.outcome) / np.maximum(total, 1e-300) * (not is_binary)
        values, weight = rows.outcome - origin[:, None], np.ascontiguousarray(rows.weight)
        precision = np.r_[LEVEL_SD, np.full(raw.shape[1] - 1, SLOPE_SD)] ** -2.0
        data = _standardized(raw, center, scale), np.ascontiguousarray(rows.arm), weight, values
        mode, factor, explained, ready = fit_ridge(*data, precision, rows.arms, is_binary)
        mode[:, :, 0] += origin[:, None]
        unit = np.where(ready & (is_binary | (total > 0)), outcome.known_sd or 1.0, 0.0)
        if not (is_binary or outcome.known_sd):
            squares = np.vecdot(weight * values, values) - explained.sum(axis=1)
            ready = (total >= rows.arms + SPARE_OUTCOMES) & (squares > 1e-24 * total * origin**2)
            unit = np.sqrt(np.where(ready, squares, 0) / np.maximum(total - 1, 1))
        randomized = rows.size.sum(axis=1)
        factor *= unit[:, None, None, None]
        return ArmFits(mode, factor, center, scale, unit, rows.count, randomized, variables)

    def posterior(self, model: "Model", known: Known) -> Posterior:
        """Of the arms' means over those who could have got any arm.

        A rate gets the Beta distribution that has its mean and variance.
        """
        assert isinstance(known, Rows)
        fits, higher = self.fit(model, known), model.outcome.direction > 0
        share = normalized(
            known.size * self.eligible(known.covariates, known.variables).all(axis=1)
        )
        ready = ((fits.unit > 0) & share.any(axis=1))[:, None] & np.ones(fits.count.shape, bool)
        columns = fits.columns(known.covariates)
        each, is_binary = fits.mode @ columns, model.outcome.axis == "log_odds"
        each = expit(each) if is_binary else each
        slopes = (each * (1 - each) if is_binary else np.ones_like(each)) * share[:, None]
        spread = ((slopes @ columns.mT)[:, :, None] @ fits.factor)[:, :, 0]
        mean, variance = np.vecdot(each, share[:, None]), np.vecdot(spread, spread)
        if not is_binary:
            total = fits.count.sum(axis=1, keepdims=True)
            freedom = ready * (NORMAL_FREEDOM if model.outcome.known_sd else total - 1)
            return StudentPosterior(mean, np.sqrt(variance), freedom, fits.count, higher)
        mean = np.where(ready, mean, 0.5)
        size = np.maximum(mean * (1 - mean) / np.where(ready, variance, 1) - 1, 2)
        found = BetaPosterior(mean * size, (1 - mean) * size, fits.count, higher)
        found.ready = ready
        return found

    def lacks(self, model: "Model", rows: Rows) -> str | None:
        if not rows.size.any() or self.eligible(rows.covariates, rows.variables).all(axis=1).any():
            return None
        return (
            "The arms have no means in common, as nobody so far may get them all. Allocation "
            "adapts, but no rule acts. Read the subgroups."
        )

    def describe(self, model: "Model") -> Iterator[str]:
        outcome = model.outcome
        unit = "" if outcome.axis else " residual standard deviations, which all arms share"
        among = (
            "those who are eligible for every arm" if any(self.criteria) else "everyone randomized"
        )
        yield (
            f"Each arm has its own {outcome.regression} on "
            f"{listing(outcome.covariates or (), most=100)}. The priors are normal, with an SD of "
            f"{LEVEL_SD:g} for its level and {SLOPE_SD:g} for each standardized "
            f"slope{unit and ', in'}"
            f"{unit}. An arm's {outcome.quantity} is standardized over {among}."
        )
        for name, own in zip(model.names, self.criteria, strict=True):
            if own:
                yield f"{name} is only for those whose {eligibility.describe(own)}."


def unlisted(covariate: str) -> str:
    """A misspelled category would change someone's chances, so only listed ones are taken."""
    example = f'categorical = {{ {covariate} = ["negative", "positive"] }}'
    return f"a personalized trial needs its categories listed in [outcome], as in {example}."


def _are_numbers(variables: Sequence[Variable]) -> list[bool]:
    return [levels is None for _, levels in variables for _ in levels or [None]]


def _raw(covariates: Floats, variables: Sequence[Variable]) -> Floats:
    """(trials, size, participants): ones, and then each number or each category's indicator."""
    columns: list[Any] = [1.0]
    for index, (_, levels) in enumerate(variables):
        values = covariates[:, index]
        columns += [values == place for place in range(len(levels))] if levels else [values]
    found = np.empty((len(covariates), len(columns), covariates.shape[2]))
    for place, column in enumerate(columns):
        found[:, place] = column
    return found


def _standardized(raw: Floats, center: Floats, scale: Floats) -> Floats:
    raw -= center
    raw *= scale
    return raw
