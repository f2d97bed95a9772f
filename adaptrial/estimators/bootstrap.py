"""What the bias correction asks of the engine, which it cannot import."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from adaptrial.base.arrays import Floats, Integers
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.models.outcome.measure import Measure
from adaptrial.models.truth.scenario import Truth


class Bias(NamedTuple):
    """Of each arm's own mean, and then of the two weighted means of each pair."""

    value: Floats  # (means, trials); 0 where it is too noisy to use
    noise: Floats  # what each replicate (a last axis) adds to its Monte Carlo error; NaN there


@dataclass(frozen=True)
class InducedBias:
    """That of a further endpoint, through its correlation with the primary one (Whitehead, 1986).

    What a regression on the primary outcome leaves of it has had no part in the trial's course, and
    so has no bias. Each mean's bias is therefore the primary one's, times that arm's slope.
    """

    primary: Callable[[], Bias]
    slopes: Callable[[Measure], Floats]  # (arms, trials), of a measure's values

    def of(self, measure: Measure, arms: Integers) -> Bias:
        """`arms` has the arm of each mean."""
        (value, noise), slopes = self.primary(), self.slopes(measure)[arms]
        return Bias(slopes * value, slopes[..., None] * noise)


class Bootstrap(ABC):
    """A trial's design, to be run again under other truths. Counts are for each generation."""

    @cached_property
    def found(self) -> dict[Measure, Bias]:
        """So far. It serves one set of data, whose endpoints all draw on the same replicates."""
        return {}

    @property
    @abstractmethod
    def replicates(self) -> int:
        """How many to start with."""

    @property
    @abstractmethod
    def most_replicates(self) -> int:
        """How many to go on to, while the Monte Carlo error is large."""

    @property
    @abstractmethod
    def at_once(self) -> int:
        """How many may run side by side."""

    @property
    @abstractmethod
    def share(self) -> float:
        """The part of the replicates' bias that the trial's own estimate has."""

    @abstractmethod
    def fitted(self, cohorts: Cohorts) -> Truth:
        """For each trial, a truth that is near its data."""

    @abstractmethod
    def run(self, truth: Truth, measure: Measure, stream: tuple[int, ...]) -> Cohorts:
        """Once under each row of a truth. The same `stream` gives the same random numbers."""
