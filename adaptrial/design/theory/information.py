"""What each contrast is expected to have at each look: its information, and its mean z."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.decisions import GroupSequential
from adaptrial.design.null_space import scenario_builder
from adaptrial.models.outcome.asymptotics import PlannedContrast, ScoreMoments
from adaptrial.models.outcome.measure import Variance
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.scenarios.accrual import Accrual
from adaptrial.protocol.scenarios.joint_truth import truth_of

LONGEST = 1e6  # times the accrual period, beyond which no look is sought


@dataclass(frozen=True)
class Expectation:
    """Under one scenario, with every arm open throughout and the allocation fixed."""

    protocol: Protocol
    scenario: Scenario
    rule: GroupSequential

    @property
    def view(self) -> Protocol:
        """Of the endpoint that the rule reads. It is assessed when the primary one is."""
        return self.protocol.for_endpoint(self.rule.reads_endpoint)

    @cached_property
    def truth(self) -> Truth:
        return truth_of(self.protocol, self.scenario, self.rule.reads_endpoint)

    @cached_property
    def shares(self) -> Floats:
        """Of all who are randomized, the proportion with a record on each arm."""
        protocol, size = self.protocol, self.protocol.schedule.size
        active = ~protocol.allocation.switched_off(protocol.arm_names)[None]
        allocation = protocol.allocator.without_data(active, protocol.is_control[None], size)[0]
        dropout = self.scenario.arm_values("dropout", protocol.model)
        loss = protocol.outcome.follow_up.loss_probabilities(dropout)
        return allocation if loss is None else allocation * (1 - loss)

    @cached_property
    def arms(self) -> Integers:
        """Those that are tested against the control."""
        return np.flatnonzero((self.shares > 0) & ~self.protocol.is_control)

    @property
    def loadings(self) -> Floats:
        """Two contrasts' correlation is the product of theirs, through the common control."""
        own = self.shares[self.arms]
        return np.sqrt(own / (own + self.shares[self.protocol.is_control]))

    @cached_property
    def counts(self) -> Floats:
        """The outcomes or the events at each look."""
        schedule, known = self.protocol.schedule, self.shares.sum()
        if self._counts_events:
            return np.array([self._events_by(moment) for moment in self._moments])
        if schedule.by == "time":
            return known * self._entered_by(np.array(schedule.looks) - (schedule.delay or 0))
        planned = np.array([schedule.counts(k)[0] for k in range(len(schedule.looks))], float)
        if schedule.by == "outcomes":
            return np.minimum(planned, known * schedule.size)
        if schedule.delay:
            planned[:-1] = self._entered_by(self._accrual.time_of(planned[:-1]) - schedule.delay)
        return known * planned

    @property
    def fractions(self) -> Floats:
        """By which the error is spent. Events that do not set the looks are not counted for it."""
        if self._counts_events and self.protocol.schedule.by != "events":
            return np.array(self.rule.plan.fractions)
        return self.counts / self.counts[-1]

    def drifts(self, factor: float, critical: float) -> Floats:
        """Each contrast's mean z at the last look, with `factor` times as many participants.

        A test that standardizes by the null's variance has a z whose variance is not 1. As in the
        formula for two proportions, that is folded into the mean at the `critical` value.
        """
        mean, variance, null_variance = np.array(self._score_moments).T
        size = factor * self.protocol.schedule.size
        if not self._counts_events:
            size = factor * self.counts[-1] / self.shares.sum()
        pairs = self.shares[self.arms] + self.shares[self.protocol.is_control]
        sizes = np.maximum(size - self._estimates_variance * critical**2 / (2 * pairs), 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            z = (mean * np.sqrt(sizes) - critical * np.sqrt(null_variance)) / np.sqrt(variance)
        return critical + z

    @cached_property
    def _score_moments(self) -> list[ScoreMoments]:
        """With a mean above 0 for a benefit beyond the margin."""
        builder, found = scenario_builder(self.view), []
        probabilities = self.truth.covariate_distribution.points[1]
        moment = self._moments[-1] if self._counts_events else math.inf
        is_adjusted = bool(self.view.adjustment) and self.rule.statistic != "classical"
        for arm in self.arms.tolist():
            contrast = self._contrast(arm, moment)
            contributions = builder.contributions(self.truth, contrast)
            moments = contributions.moments(contrast.shares, probabilities, is_adjusted)
            direction = self.view.outcome.direction_on(contrast.scale)
            found.append(moments._replace(mean=direction * moments.mean))
        return found

    @cached_property
    def _scale(self) -> str:
        protocol, margin = self.view, self.rule.benefit(self.view.outcome)
        if self.rule.statistic == "classical":
            return protocol.outcome.scales[0]
        return margin.scale if margin.size else protocol.scale

    @property
    def _estimates_variance(self) -> bool:
        """Whether it is a t test, which costs z² / 2 participants (Guenther 1981)."""
        measure = self.view.outcome.measure(self._scale)
        return measure.variance is Variance.FREE and not (measure.known_sd or measure.is_fitted)

    def _contrast(self, arm: int, moment: float) -> PlannedContrast:
        protocol, schedule = self.view, self.protocol.schedule
        arms = [arm, int(protocol.is_control.argmax())]
        null = protocol.outcome.direction_on(self._scale) * self.rule.benefit(protocol.outcome).size

        def followed(times: Floats) -> Floats:
            return self._entered_by(moment - times) / schedule.size

        longest = min(moment, schedule.follow_up or math.inf)
        return PlannedContrast(arms, self.shares[arms], self._scale, null, followed, longest)

    # Calendar time

    @property
    def _counts_events(self) -> bool:
        return self.protocol.outcome.follow_up.accrues

    @property
    def _accrual(self) -> Accrual:
        assert isinstance(self.scenario.accrual, Accrual)
        return self.scenario.accrual

    def _entered_by(self, times: Floats) -> Floats:
        return np.minimum(self._accrual.expected_by(times), self.protocol.schedule.size)

    def _events_by(self, moment: float) -> float:
        builder, shares = scenario_builder(self.protocol), self.shares
        pairs = [builder.events(self.truth, self._contrast(arm, moment)) for arm in self.arms]
        on_arms, on_control = np.array(pairs).T
        share = shares[self.arms] @ on_arms + shares[self.protocol.is_control][0] * on_control[0]
        return float(self.protocol.schedule.size * share)

    @cached_property
    def _moments(self) -> list[float]:
        """The time of each look."""
        from scipy.optimize import brentq

        schedule = self.protocol.schedule
        if schedule.by == "time":
            return [float(look) for look in schedule.looks]
        period = float(self._accrual.time_of(np.array(float(schedule.size))))
        if schedule.by == "randomized":
            return [*self._accrual.time_of(np.array(schedule.looks[:-1], float)), LONGEST * period]

        def excess(log_time: float, count: int) -> float:
            return self._events_by(period * math.exp(log_time)) - count

        end = math.log(LONGEST)
        return [
            period
            * math.exp(brentq(excess, -end, end, count, 1e-7) if excess(end, count) > 0 else end)
            for count in schedule.looks
        ]
