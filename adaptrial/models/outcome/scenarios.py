"""What a design study needs of a family: nulls, theory for a size, stress tests and resampling."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.models.outcome.asymptotics import Contributions, PlannedContrast, of_means
from adaptrial.models.outcome.links import LARGEST_LEVEL
from adaptrial.models.outcome.measure import Variance
from adaptrial.models.priors import NormalPrior, Prior
from adaptrial.models.truth.scenario import LevelTruth, Truth

if TYPE_CHECKING:
    from adaptrial.models.outcome.family import Outcome

Fields = dict[str, Any]  # of a `Scenario`
AnyOutcome = TypeVar("AnyOutcome", bound="Outcome")
AnyTruth = TypeVar("AnyTruth", bound=Truth)
AnyLevelTruth = TypeVar("AnyLevelTruth", bound=LevelTruth)

WIDE_RATIO = 4.0  # the control's mean is searched from this many times lower to as many higher
SD_DRAWS = 10_000
ROOM = 1.6  # the most drift, over a mean's distance from its bound; half of a drift goes each way
WRONG_DISTRIBUTION = "Wrong distribution"


class ScenarioField(NamedTuple):
    """A field of `Scenario` that one family adds. Its value reaches `Outcome.truth`."""

    name: str
    kind: Any  # an annotated type, such as `Positive`, which checks the value and gives the schema
    phrase: str  # for reports, with {} for the value
    placeholder: float | None = None  # if it is required: its value where outcomes are resampled


class Misspecification(NamedTuple):
    """A stress test in which outcomes are not distributed as the scenario says."""

    name: str
    description: str
    fields: Mapping[str, Any]  # that it changes
    truth: Callable[[Any], Mapping[str, Any]] | None = None  # restated, if those would move it


@dataclass(frozen=True)
class ScenarioBuilder(Generic[AnyOutcome, AnyTruth]):
    """Writes a scenario's fields. These defaults suit a family whose truth is each arm's mean.

    A `level` is on the regression's axis. A `truth` is that of the scenario to be varied.
    """

    outcome: AnyOutcome
    arms: Sequence[str]
    reference: int  # the control or, with none, the first arm

    def by_arm(self, values: Iterable[Any]) -> dict[str, Any]:
        return dict(zip(self.arms, values, strict=True))

    # Null scenarios, for `calibrate` and `size`

    def default(self, has_weak_priors: bool) -> Fields | None:
        """A scenario to vary where the protocol has none, if any would serve as well."""
        return None

    def levels(self, truth: AnyTruth) -> Floats:
        return self.outcome.to_axis(truth.mean)

    def center(self, truth: AnyTruth) -> float:
        """The reference arm's level."""
        most = LARGEST_LEVEL if self.outcome.axis else math.inf
        return float(np.clip(self.levels(truth)[self.reference], -most, most))

    def at(self, truth: AnyTruth, levels: Floats) -> Fields:
        """The fields that move the arms to these levels."""
        return {"truth": self.by_arm(rounded(self.outcome.from_axis(levels)))}

    def sd(self, truth: AnyTruth, level: float) -> float:
        """Of one outcome, or one event, on the axis. It only spaces scenarios, so may be rough.

        Here it is from a fixed set of the family's own draws, by the delta method.
        """
        arm, rng = np.full((1, SD_DRAWS), self.reference), np.random.default_rng(0)
        values, exposure = self.outcome.draw_outcomes(rng, truth, arm, np.full(arm.shape, level))
        below, above = self.outcome.from_axis(level + np.array([-1e-3, 1e-3]))
        return float(np.std(values / exposure) * 2e-3 / (above - below))

    def span(self, truth: AnyTruth, has_weak_priors: bool) -> tuple[float, float]:
        """The reference arm's lowest and highest level, over which the type I error is searched."""
        center = self.center(truth)
        reach = math.log(WIDE_RATIO) if self.outcome.axis else self.sd(truth, center)
        return center - reach, center + reach

    @property
    def nuisance_name(self) -> str:
        """The quantity in which a reader sees that level, and in which `between` states it."""
        return self.outcome.named_quantity

    def nuisance_at(self, truth: AnyTruth, level: float) -> float:
        return rounded(self.outcome.from_axis(np.array([level])))[0]

    def levels_for(self, truth: AnyTruth, nuisance: Floats) -> Floats | None:
        """The inverse of `nuisance_at`. None if no level gives one of these values."""
        low, high = self.outcome.bounds
        is_inside = ((low < nuisance) & (nuisance < high)).all()
        return self.outcome.to_axis(nuisance) if is_inside else None

    # Large-sample theory, for `size`

    def variance(self, truth: AnyTruth, arm: int, eta: Floats) -> Floats:
        """Of the value that the estimators average, on an arm and at these linear predictors.

        Here it is from a fixed set of the family's own draws, which is good to about 2%.
        """
        arms, rng = np.full((len(eta), SD_DRAWS), arm), np.random.default_rng(0)
        values, exposure = self.outcome.draw_outcomes(rng, truth, arms, eta[:, None] + 0 * arms)
        return np.var(values / exposure, axis=1)

    def contributions(self, truth: AnyTruth, contrast: PlannedContrast) -> Contributions:
        """To the contrast's score, at each of the covariates' `points`."""
        outcome, (effects, probabilities) = self.outcome, truth.covariate_distribution.points
        measure, eta = (
            outcome.measure(contrast.scale),
            outcome.true_levels(truth)[:, None] + effects,
        )
        means = eta if measure.is_log else outcome.expected_outcomes(truth, eta[:, None])[:, 0]
        variances = np.array([self.variance(truth, arm, eta[arm]) for arm in contrast.arms])

        def variance_function(pair: Floats) -> Floats:
            at_levels = zip(contrast.arms, outcome.to_axis(pair)[:, None], strict=True)
            return np.concatenate([self.variance(truth, *each) for each in at_levels])

        follows_mean = None if measure.variance is Variance.FREE else variance_function
        return of_means(
            contrast, means[contrast.arms], variances, probabilities, follows_mean, outcome.bounds
        )

    def events(self, truth: AnyTruth, contrast: PlannedContrast) -> Floats:
        """The probability that a participant on each of its arms has an event, if they count."""
        raise NotImplementedError

    # Sensitivity scenarios, for `stress`

    def drift(self, truth: AnyTruth, sds: float, means: Floats) -> float:
        """A scenario's `drift` of so many SDs, or as much as these means leave room for."""
        level, (low, high) = np.array([self.center(truth)]), self.outcome.bounds
        change = sds * math.sqrt(self.variance(truth, self.reference, level)[0])
        return float(min(change, ROOM * (means.min() - low), ROOM * (high - means.max())))

    def optimistic_prior(self, level: float, effect: float, sd: float, size: float) -> Prior:
        """For an arm, about this effect: with this SD on the axis, or worth `size` participants."""
        return NormalPrior(level + effect, sd, on=self.outcome.axis)

    def misspecifications(self, truth: AnyTruth, first: AnyTruth) -> Iterator[Misspecification]:
        """`truth` is that which the nulls vary, and `first` that of the first to be stressed."""
        yield from ()

    # Resampling

    def resampled(self, samples: Mapping[str, Floats], pooled: Floats) -> Fields:
        """A scenario that draws from each arm's sample of outcomes, or of (outcome, exposure).

        `truth` says which arms are truly superior. No outcome depends on the other fields.
        """
        fields: Fields = {
            field.name: field.placeholder for field in self.outcome.own_scenario_fields
        }
        truth = {arm: self.sample_truth(sample) for arm, sample in samples.items()}
        return {**fields, "truth": truth, "resample": samples}

    def sample_truth(self, sample: Floats) -> float | Mapping[str, Any]:
        if sample.ndim > 1:
            return float(sample[:, 0].sum() / sample[:, 1].sum())
        return float(sample.mean())


class RatioScenarios(ScenarioBuilder[AnyOutcome, AnyLevelTruth], ABC):
    """For a family whose truth is a table for the reference arm, and a ratio for each other."""

    @abstractmethod
    def reference_table(self, truth: AnyLevelTruth, level: float) -> Mapping[str, Any]: ...

    def levels(self, truth: AnyLevelTruth) -> Floats:
        return truth.level

    def at(self, truth: AnyLevelTruth, levels: Floats) -> Fields:
        level = levels[self.reference]
        tables: list[Mapping[str, Any]] = [
            {self.outcome.level_scale: ratio} for ratio in rounded(np.exp(levels - level))
        ]
        tables[self.reference] = self.reference_table(truth, level)
        return {"truth": self.by_arm(tables)}

    def drift(self, truth: AnyLevelTruth, sds: float, means: Floats) -> float:
        """On the axis."""
        return sds * self.sd(truth, self.center(truth))

    def optimistic_prior(self, level: float, effect: float, sd: float, size: float) -> Prior:
        return NormalPrior(effect, sd * math.sqrt(2), on=self.outcome.effect_axis)


def rounded(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.12g}") for value in values]
