"""What is the same in every simulated trial of a scenario."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.engine.events import Event, planned_events
from adaptrial.models.model import Inference
from adaptrial.models.outcome import SummedOutcome
from adaptrial.models.truth import Truth
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.accrual import Accrual

# A cohort is drawn at the truth of its midpoint. Drift within it is held to this many standard
# deviations of an outcome, which leaves the variance of its total right to 1 part in 5,000.
DRIFT_PER_COHORT = 0.05
MOST_DRIFT_STEPS = 1000
SKEWED_COHORT = 200  # skewed outcomes are drawn one by one, so cohorts are kept about this small


@dataclass(frozen=True)
class Plan:
    protocol: Protocol
    inference: Inference
    truth: Truth
    events: list[Event]
    drift: float = 0.0
    accrual: Accrual | None = None

    @classmethod
    def of(
        cls, protocol: Protocol, scenario: Scenario, inference: Inference | None = None
    ) -> "Plan":
        inference, events = inference or Inference.of(protocol.model), planned_events(protocol)
        accrual = scenario.accrual if isinstance(scenario.accrual, Accrual) else None
        return cls(protocol, inference, protocol.truth(scenario), events, scenario.drift, accrual)

    @property
    def by_row(self) -> bool:
        return self.inference.reads_rows or self.protocol.is_drawn_singly

    @property
    def size(self) -> int:
        """The most participants that the events can take."""
        schedule = self.protocol.schedule
        return schedule.size if schedule.by == "events" else self.events[-1].randomized

    def _shift(self, places: Floats) -> Floats:
        last = self.protocol.schedule.size - 1
        return self.drift * (places - last / 2) / max(last, 1)

    @cached_property
    def levels(self) -> Floats:
        """On the regression's axis, as (trials or 1, participants or 1, arms)."""
        outcome = self.protocol.outcome
        if self.drift:
            return outcome.true_levels(self.truth, self._shift(np.arange(self.size))[:, None])[None]
        return np.atleast_2d(outcome.true_levels(self.truth))[:, None]

    @cached_property
    def cohorts(self) -> list[list[tuple[int, int, Truth]]]:
        """For each event: each cohort's size, the event that sees its outcomes, and its truth."""
        size, truth, bounds = self.protocol.schedule.size, self.truth, self.protocol.outcome.bounds
        randomized, outcomes = np.array([event[:2] for event in self.events]).T
        steps = max(self._drift_steps(), size // SKEWED_COHORT if truth.skew else 1)
        cuts = np.unique(np.r_[randomized, outcomes, np.linspace(0, size, steps + 1).astype(int)])
        cuts = cuts[cuts <= randomized[-1]]
        entered, known = np.searchsorted(randomized, cuts[1:]), np.searchsorted(outcomes, cuts[1:])
        shifts = self._shift((cuts[:-1] + cuts[1:] - 1) / 2)
        cohorts: list[list[tuple[int, int, Truth]]] = [[] for _ in self.events]
        for count, event, known_at, shift in zip(
            np.diff(cuts), entered, known, shifts, strict=True
        ):
            own = replace(truth, mean=np.clip(truth.mean + shift, *bounds)) if shift else truth
            cohorts[event].append((int(count), int(known_at), own))
        return cohorts

    def _drift_steps(self) -> int:
        outcome = self.protocol.outcome
        assert isinstance(outcome, SummedOutcome)
        if not self.drift:
            return 1
        steps = abs(self.drift) / (DRIFT_PER_COHORT * outcome.spread(self.truth).min())
        return math.ceil(min(steps, MOST_DRIFT_STEPS))
