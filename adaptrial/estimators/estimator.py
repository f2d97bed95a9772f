"""What every estimator is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from adaptrial.base.arrays import Floats, Integers
from adaptrial.estimators.bootstrap import Bootstrap, InducedBias
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.estimators.intervals.boundary import ONE_LOOK, Boundary, Kind
from adaptrial.estimators.intervals.deviates import critical_deviate, two_sided_p
from adaptrial.models import Outcome
from adaptrial.models.inference import Inference
from adaptrial.models.outcome.measure import Measure


class Propensities(IntEnum):
    """How much is known of them."""

    NONE = 0
    ASSIGNED = 1
    EVERY_ARM = 2


class Intervals(Enum):
    """How they are made, which decides what data they need."""

    SCORE = auto()
    WALD = auto()
    CREDIBLE = auto()


class Objection(NamedTuple):
    """Why intervals are not valid for these data, whatever their method."""

    reason: str  # completes "It is not valid, as ..."
    remedy: str
    scales: Collection[str] | None = None  # to which it applies, if not to all


class StageTests(ABC):
    """The stages of a combination test, which the concurrent contrasts' inference then follows."""

    @abstractmethod
    def serves(self, pairs: Sequence[tuple[int, int]], scale: str) -> bool:
        """Whether the stages can test these contrasts."""

    @abstractmethod
    def inference(self, fit: "Adjusted", scale: str, is_familywise: bool) -> "Fit":
        """`fit` is of all the data together, and valid at any time."""

    @abstractmethod
    def corrected(
        self, fit: "Fit", pooled: "Fit", pairs: Sequence[tuple[int, int]], scale: str
    ) -> "Fit":
        """`fit`, with its estimates corrected for bias. `pooled` is of a single analysis."""


@dataclass(frozen=True)
class Design:
    """What an estimator must know of how the data came about."""

    inference: Inference
    measure: Measure  # what the cohorts' values are
    pairs: Sequence[tuple[int, int]]  # each contrast's arm, and what it is compared with
    planned_size: int
    adaptive: bool  # propensities followed the outcomes
    boundary: Boundary  # covers every time at which the trial or an arm could have ended
    # None if there is no bias, or none that it would show.
    bootstrap: Bootstrap | InducedBias | None
    has_plausible_propensities: bool = True  # the assignments look drawn from the propensities
    # They depend on the participant, so no weight but 1 / e may follow them.
    is_per_participant: bool = False
    has_predictors: bool = False  # the augmented estimators predict from covariates
    # Adaptive allocation skews a score toward its bound, and a spending test is not calibrated.
    corrects_any_skewness: bool = False
    closed_at: Integers | None = None  # (trials, arms), as `until_closure` takes it
    objections: Sequence[Objection] = ()
    stages: StageTests | None = None

    @property
    def outcome(self) -> Outcome:
        return self.inference.model.outcome

    @property
    def stops_early(self) -> bool:
        return self.boundary.stops_early

    @property
    def is_fixed(self) -> bool:
        return not self.adaptive and not self.stops_early


class Fit(ABC):
    """Estimates of several targets in several trials, as (targets, trials). NaN where none exists.

    Its tests and limits are those of a single analysis; `Adjusted` allows for the others.
    """

    estimate: Floats
    why_no_interval: str = "the outcomes are too few, or all the same"

    @abstractmethod
    def limit(self, z: Floats) -> Floats:
        """The value whose deviate is `z`: a lower confidence limit for a positive `z`.

        `z` broadcasts against (targets, trials), and may have further axes before those.
        """

    def deviate(self, value: Floats | float | None = None) -> Floats:
        """The normal deviate of the test that a contrast is `value`, on the scale as reported.

        It is positive where the data point above the value, and Φ of it is one minus the one-sided
        p-value. None is no difference between the arms. NaN for a fit that tests nothing.
        """
        return np.full_like(self.estimate, np.nan)

    def interval(self, alpha: Floats | float) -> tuple[Floats, Floats]:
        lower, upper = self.limit(critical_deviate(alpha) * np.array([1, -1])[:, None, None])
        return lower, upper

    def p_value(self) -> Floats:
        """Two-sided, for no difference between a contrast's arms."""
        return two_sided_p(self.deviate())

    def kinds(self) -> NDArray[Any]:
        """The `Kind` of each interval."""
        return np.full(self.estimate.shape, Kind.FIXED_SAMPLE)

    def summarize(self, alpha: float) -> Floats:
        """The estimate and the two limits, as (3, targets, trials). The interval contains it."""
        lower, upper = self.interval(alpha)
        inside = np.clip(self.estimate, lower, upper)
        return np.array([np.where(np.isnan(inside), self.estimate, inside), lower, upper])

    def monte_carlo_error(self) -> Floats:
        """The standard error that simulation adds to each estimate."""
        return np.zeros_like(self.estimate)

    def remark(self, target: int) -> str | None:
        """On an estimate of the first trial."""
        return None


class Adjusted(Fit):
    """A fit whose tests and limits allow for interim analyses, or for other comparisons."""

    def __init__(self, fit: Fit, boundary: Boundary = ONE_LOOK) -> None:
        self.fit, self.boundary = fit, boundary
        self.estimate, self.why_no_interval = fit.estimate, fit.why_no_interval

    def limit(self, z: Floats) -> Floats:
        return self.fit.limit(self.boundary.nominal(z))

    def deviate(self, value: Floats | float | None = None) -> Floats:
        return self.boundary.adjusted(self.fit.deviate(value))

    def kinds(self) -> NDArray[Any]:
        own = self.boundary.kinds()
        return np.where(own == Kind.FIXED_SAMPLE, self.fit.kinds(), own)

    def monte_carlo_error(self) -> Floats:
        return self.fit.monte_carlo_error()

    def remark(self, target: int) -> str | None:
        return self.fit.remark(target)


class Exponential(Fit):
    def __init__(self, logs: Fit) -> None:
        self.logs, self.estimate = logs, np.exp(logs.estimate)

    def limit(self, z: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.logs.limit(z))

    def deviate(self, value: Floats | float | None = None) -> Floats:
        return self.logs.deviate(None if value is None else np.log(value))

    def monte_carlo_error(self) -> Floats:
        return self.logs.monte_carlo_error() * np.nan_to_num(self.estimate, posinf=0)

    def remark(self, target: int) -> str | None:
        return self.logs.remark(target)


class Stacked(Fit):
    """Several fits' targets, one after another or in the given order."""

    def __init__(self, fits: Sequence[Fit], order: Integers | slice = slice(None)) -> None:
        self.fits, self.order = fits, order

    @cached_property
    def estimate(self) -> Floats:  # type: ignore[override]
        """A stopping rule asks only for deviates, and a model's estimate costs more than those."""
        return self._joined([fit.estimate for fit in self.fits])

    def limit(self, z: Floats) -> Floats:
        return self._joined([fit.limit(own) for fit, own in self._dealt(z)])

    def deviate(self, value: Floats | float | None = None) -> Floats:
        if value is None:
            return self._joined([fit.deviate() for fit in self.fits])
        return self._joined([fit.deviate(own) for fit, own in self._dealt(np.asarray(value))])

    def monte_carlo_error(self) -> Floats:
        return self._joined([fit.monte_carlo_error() for fit in self.fits])

    def remark(self, target: int) -> str | None:
        places = [(fit, own) for fit in self.fits for own in range(len(fit.estimate))]
        fit, own = places[np.arange(len(places))[self.order][target]]
        return fit.remark(own)

    def _joined(self, parts: Sequence[Floats]) -> Floats:
        return np.concatenate(parts, axis=-2)[..., self.order, :]

    def _dealt(self, values: Floats) -> Iterator[tuple[Fit, Floats]]:
        """Each fit, with the values of its own targets."""
        if values.ndim < 2 or values.shape[-2] == 1:
            return ((fit, values) for fit in self.fits)
        unordered = values[..., np.argsort(np.arange(len(self.estimate))[self.order]), :]
        ends = np.cumsum([len(fit.estimate) for fit in self.fits[:-1]], dtype=int)
        return zip(self.fits, np.split(unordered, ends, axis=-2), strict=True)


# The cohorts of a measure's values, which were fitted with or without inverse-propensity weights.
Sample = Callable[[Measure, bool], Cohorts]


class Estimator(ABC):
    name: ClassVar[str]
    summary: ClassVar[str]  # completes "It is ..."
    needs: ClassVar[Propensities] = Propensities.ASSIGNED
    by_default: ClassVar[bool] = True
    intervals: ClassVar[Intervals] = Intervals.SCORE
    # False for an estimator that gives differences, and neither means nor ratios.
    has_means: ClassVar[bool] = True
    why_no_estimate: ClassVar[str] = "an arm has no outcome to go on"

    def __init__(self, cohorts: Cohorts, design: Design, sample: Sample | None = None) -> None:
        self.cohorts, self.design, self.sample = cohorts, design, sample
        self._fits: dict[str, Fit] = {}
        self._solved: dict[tuple[str, float], tuple[Fit, Floats]] = {}

    @classmethod
    def of(cls, sample: Sample, design: Design, measure: Measure) -> Self:
        cohorts = sample(measure, cls.needs > Propensities.NONE)
        return cls(cohorts, replace(design, measure=measure), sample)

    @classmethod
    def scales(cls, outcome: Outcome) -> list[str]:
        """Those on which it gives contrasts, with the default first."""
        first = outcome.measures[0]
        plain = [scale for scale in first.scales[1:] if first.plain(scale) == "difference"]
        return list(outcome.scales) if cls.has_means else plain

    def fit(self, scale: str) -> Fit:
        """On one of the measure's scales, as it is reported."""
        measure = self.design.measure
        found = self.means() if scale == "mean" else self.contrasts(measure.plain(scale))
        return Exponential(found) if measure.is_log else found

    @abstractmethod
    def means(self) -> Fit:
        """Each arm's own mean."""

    @abstractmethod
    def contrasts(self, scale: str) -> Fit: ...

    def inference(self, scale: str, comparisons: Boundary | None = None) -> Fit:
        """The fit, allowing for every look and, if `comparisons` says how, for all its targets."""
        if scale not in self._fits:
            self._fits[scale] = self.fit(scale)
        return self.adjusted(self._fits[scale], scale, comparisons)

    def adjusted(self, fit: Fit, scale: str, comparisons: Boundary | None = None) -> Fit:
        """The same for any fit of its targets."""
        boundary = self.boundary.in_general()
        if scale != "mean":
            boundary = self.boundary.of_contrasts(self.design.pairs, scale)
        return Adjusted(fit, boundary.familywise(comparisons) if comparisons else boundary)

    def solved(self, scale: str, alpha: float) -> tuple[Fit, Floats]:
        """The inference, and its summary. Each is computed only once."""
        if (scale, alpha) not in self._solved:
            fit = self.inference(scale)
            self._solved[scale, alpha] = fit, fit.summarize(alpha)
        return self._solved[scale, alpha]

    def why_missing(self, is_ratio: bool) -> str | None:
        """A reason for a missing estimate that comes from the outcome family."""
        rows = self.cohorts.rows
        if rows is not None and (rows.count.T > 0)[self.cohorts.moments()[0] == 0].any():
            return self.design.measure.why_none
        return None

    @property
    def adjusts_for(self) -> Collection[str]:
        """The covariates according to which outcomes may be missing."""
        return ()

    def is_valid(self) -> bool:
        """Whether the intervals have their nominal coverage under this design."""
        return self.design.is_fixed and (self.design.has_plausible_propensities or not self.needs)

    @property
    def boundary(self) -> Boundary:
        return ONE_LOOK
