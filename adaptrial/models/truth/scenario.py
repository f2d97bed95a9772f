"""How participants and their outcomes are distributed in a simulation."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, take
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing
from adaptrial.base.spec import in_arm_order, inside
from adaptrial.models.structured.smart.model import SmartProcess
from adaptrial.models.truth.covariates import CovariateDistribution


@dataclass(frozen=True)
class TimeVaryingMeans:
    """Means that change from one stretch of participants to the next."""

    starts: Integers
    means: Floats  # (stretches, arms)
    is_set: bool  # they are the outcomes themselves

    def at(self, places: Integers) -> Floats:
        return self.means[np.searchsorted(self.starts, places, side="right") - 1]


@dataclass(frozen=True)
class Truth:
    """Arrays are by arm or, where each trial has its own truth, by (trial, arm)."""

    mean: Floats
    sd: Floats | None = None
    skew: float = 0.0
    _: KW_ONLY
    covariate_distribution: CovariateDistribution = dataclasses.field(
        default_factory=CovariateDistribution
    )
    time_varying: TimeVaryingMeans | None = None  # `mean` is then its average
    process: SmartProcess | None = None  # in stages; `mean` is then that of the best continuation

    def of(self, trials: Integers) -> Self:
        """For some of its trials."""
        if self.mean.ndim == 1:
            return self
        return self.with_arrays(lambda values: take(values, trials))

    def censored(
        self, rng: np.random.Generator, arm: Integers, outcome: Floats, exposure: Floats
    ) -> tuple[Floats, Floats]:
        """Outcomes and their exposures or times, once any dropout has cut those short."""
        return outcome, exposure

    def has_one_ratio(self, arm: Any, versus: Any) -> Mask:
        """Whether these arms' levels are as far apart throughout a participant's follow-up."""
        return np.ones(np.shape(arm), bool)

    @property
    def is_proportional(self) -> bool:
        """Whether all arms' are."""
        return bool(self.has_one_ratio(np.arange(self.mean.shape[-1]), 0).all())

    def without_dropout(self) -> Self:
        """One under which no time is `censored`."""
        return self

    def with_arrays(self, change: Callable[[Floats], Floats]) -> Self:
        """With each of its arrays passed through a function."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        arrays: dict[str, Any] = {
            name: change(value) for name, value in values.items() if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)

    def with_level(self, arm: int, level: Floats, mean: Floats) -> Self:
        """With one arm moved in each trial, to this level and the mean that the link gives it."""
        means = self.mean.copy()
        means[:, arm] = mean
        return dataclasses.replace(self, mean=means)


@dataclass(frozen=True, kw_only=True)
class LevelTruth(Truth):
    """Of a family whose means do not give the arms' levels on the regression's axis."""

    level: Floats

    def with_level(self, arm: int, level: Floats, mean: Floats) -> Self:
        levels = self.level.copy()
        levels[:, arm] = level
        return dataclasses.replace(super().with_level(arm, level, np.nan * level), level=levels)


@dataclass(frozen=True)
class ScenarioInputs:
    """A scenario's fields, for an outcome family to make a `Truth` of."""

    arms: Sequence[str]
    reference: int  # the arm against which a ratio is stated
    truth: Mapping[str, Any]
    fields: Mapping[str, Any]  # the others that were given
    covariate_distribution: CovariateDistribution

    def in_order(self) -> list[Any]:
        inside("truth", in_arm_order, dict.fromkeys(self.truth, 0.0), self.arms)
        return [self.truth[arm] for arm in self.arms]

    def means(self, bounds: tuple[float, float]) -> Floats:
        (low, high), drift = bounds, abs(self.fields.get("drift", 0.0))
        for arm, mean in zip(self.arms, self.in_order(), strict=True):
            if isinstance(mean, Mapping):
                raise ProtocolError(f"truth.{arm}", "for this outcome it is one number, the mean.")
            if not low <= mean <= high or abs(mean) > 1e100:
                problem = f"must be between {low:g} and {high:g} (got {mean:g})."
                raise ProtocolError(f"truth.{arm}", problem)
            if not low - 1e-12 <= mean - drift / 2 <= high + 1e-12 - drift:
                problem = f"takes {arm} from {mean:g} to outside {low:g} to {high:g}. Reduce it."
                raise ProtocolError("drift", problem)
        return np.array(self.in_order(), dtype=float)

    def named(
        self, forms: Sequence[tuple[str, ...]], example: str, ratios: int = 1
    ) -> list[Mapping[str, Any]]:
        """Each arm's table, which has the keys of one of `forms`. The last ones are `ratios`."""
        for index, (arm, table) in enumerate(zip(self.arms, self.in_order(), strict=True)):
            allowed = forms[:-ratios] if index == self.reference else forms
            if not isinstance(table, Mapping) or set(table) not in map(set, allowed):
                choices = listing((" with ".join(form) for form in allowed), "or")
                problem = f"name its quantity: {choices}, as in {arm} = {{ {example} }}."
                raise ProtocolError(f"truth.{arm}", problem)
        return self.in_order()

    def by_arm(self, field: str, default: float | None = None, example: str = "") -> Floats:
        """A field that is one number, or one for each arm. Without a default it is required."""
        value = self.fields.get(field, default)
        if value is None:
            problem = f"is required to simulate this outcome, as in {field} = {example}."
            raise ProtocolError(field, problem)
        return for_each_arm(field, value, self.arms)


def check_means(bounds: tuple[float, float], means: Floats) -> None:
    low, high = bounds
    if ((means < low) | (means > high) | (np.abs(means) > 1e100)).any():
        raise ProtocolError("", f"each mean must be between {low:g} and {high:g}.")


def for_each_arm(field: str, value: float | Mapping[str, float], arms: Sequence[str]) -> Floats:
    """From one number for all arms, or one for each by name."""
    if isinstance(value, Mapping):
        return inside(field, in_arm_order, value, arms)
    return np.full(len(arms), float(value))


def assigned(by_arm: Floats, arm: Integers) -> Floats:
    """A truth's value for each participant, whose arms are (trials, participants)."""
    return by_arm[arm] if by_arm.ndim == 1 else np.take_along_axis(by_arm, arm, axis=1)
