"""Following trials' looks, to know where each contrast could have stopped and how it ended."""

from copy import copy
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, some
from adaptrial.decisions import Equivalence, GroupSequential, Superiority
from adaptrial.decisions.look import RuleResult
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.sequential.reading import SequentialReading
from adaptrial.decisions.status import ArmStatus, Reason, TrialStatus
from adaptrial.engine.estimation.threshold_bounds import has_bounds, threshold_bounds
from adaptrial.engine.state import State
from adaptrial.engine.step import Step
from adaptrial.estimators.cohorts import Pair
from adaptrial.estimators.estimator import Fit
from adaptrial.estimators.information import Tally
from adaptrial.estimators.intervals.repeated import MOST_LOOKS
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.scales import unlink
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.primary_path import Influences

LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Hypothesis:
    """The null hypothesis whose z a stopping rule is taken to read."""

    scale: str
    value: float | None  # as the scale reports it; None for no difference
    direction: int  # of benefit

    @classmethod
    def of(cls, protocol: Protocol, endpoint: str = PRIMARY_ENDPOINT) -> "Hypothesis":
        """That an arm leads by just the margin of this endpoint's superiority rule, or its test."""
        rules = (r for r in protocol.decisions.parts(Superiority) if r.reads_endpoint == endpoint)
        rule, outcome = next(rules, protocol.tests.get(endpoint)), protocol.outcomes[endpoint]
        if rule is None or not (size := rule.benefit(outcome).size):
            return cls.of_no_difference(protocol.for_endpoint(endpoint))
        direction = outcome.direction_on(rule.on)
        return cls(rule.on, float(unlink(np.array(direction * size), rule.on)), direction)

    @classmethod
    def of_no_difference(cls, protocol: Protocol) -> "Hypothesis":
        return cls(protocol.scale, None, protocol.outcome.direction_on(protocol.scale))

    def z(self, fit: Fit) -> Floats:
        """Positive for benefit."""
        return self.direction * fit.deviate(self.value)


class Statistic(NamedTuple):
    """Of each (pair, trial)."""

    z: Floats
    information: Floats
    pace: Floats  # the score's mean for each unit of information, which allocation changes

    @classmethod
    def of(cls, z: Floats, information: Floats, tally: Tally, pairs: list[Pair]) -> "Statistic":
        counted = tally.information(pairs)
        pace = np.where(counted > 0, tally.drift(pairs) / np.maximum(counted, 1e-300), 1)
        return cls(z, np.nan_to_num(information), pace)


class LookBounds(NamedTuple):
    """Of each (pair, trial), at one interim analysis."""

    is_open: Mask
    statistic: Statistic
    upper: Floats  # of the posterior thresholds
    lower: Floats
    row: int | None  # of this look, among those of a spending test


def suspends(protocol: Protocol) -> bool:
    """A suspended arm may never return, which is stopping by another name."""
    allocation = protocol.allocation
    return bool(allocation.adaptive and allocation.suspend_below and not protocol.has_floors)


def spending_test(protocol: Protocol) -> GroupSequential | None:
    rule = protocol.decisions.superiority
    return rule if isinstance(rule, GroupSequential) and not protocol.combination else None


def has_stagewise_ordering(protocol: Protocol) -> bool:
    """Whether its rules amount to bounds on each contrast's primary z, at not too many looks."""
    schedule, rule = protocol.schedule, protocol.decisions.rule(Superiority)
    if protocol.combination or len(schedule.looks) > MOST_LOOKS:
        return False
    others, interim = Influences.of(protocol), range(schedule.last_look)
    if not others.leave_ordering or (others.steer and suspends(protocol)):
        return False
    if not protocol.decisions.has_plain_superiority:
        return not any(r.is_on(k) for r in protocol.decisions.parts(Superiority) for k in interim)
    return rule is None or rule.reads_posterior or spending_test(protocol) is not None


def _counts(protocol: Protocol, state: State) -> Floats:
    """(endpoints, trials). Where next to none are known yet, they follow the number randomized."""
    found = []
    for name, outcome in protocol.outcomes.items():
        if name not in state.endpoints:  # an amendment has added it since
            found.append(np.zeros(len(state.trials)))
            continue
        events = outcome.follow_up.events(state.endpoints[name])
        found.append((state.endpoints[name].count if events is None else events).sum(axis=1))
    return np.maximum(found, LEAST_SHARE * state.randomized.sum(axis=1))


class StoppingRecord:
    """Arrays are (pairs, trials), or (arms, trials)."""

    def __init__(self, protocol: Protocol, trials: int) -> None:
        self.protocol, self.pairs = protocol, protocol.contrasts
        self.hypothesis = Hypothesis.of(protocol)
        if not protocol.against_control:
            every = combinations(np.unique(self.pairs).tolist(), 2)
            self.pairs = self.pairs + [
                (b, a) for a, b in every if not {(a, b), (b, a)} & {*self.pairs}
            ]
            self.hypothesis = Hypothesis.of_no_difference(protocol)
        self.arm, self.versus = np.array(self.pairs).T
        by_pair, by_arm = (len(self.pairs), trials), (len(protocol.arms), trials)
        self.looks: list[LookBounds] = []
        self.reached_last, self.is_equivalent = np.zeros((2, *by_pair), bool)
        # Whether an arm of the pair was stopped by a rule that sets no bound in the recursion.
        self.arm_was_low, self.versus_was_low = np.zeros((2, *by_pair), bool)
        self.ended_by_other = np.zeros(by_pair, bool)  # by a rule on another endpoint
        self.was_tested = np.zeros(by_pair, bool)  # by a spending test, at the pair's latest look
        self.at_latest_look = np.zeros(by_pair, bool)  # of its trial
        self.waited_until = np.full(by_arm, -1)  # the last look before an arm opened
        self.status, self.is_superior = np.zeros(by_arm, np.int8), np.zeros(by_arm, bool)
        self.has_ended = np.zeros(trials, bool)
        # For each endpoint with a spending test: its fractions and information at each look.
        self.tested = [name for name in protocol.tests if name != PRIMARY_ENDPOINT]
        self.tested += [PRIMARY_ENDPOINT] if spending_test(protocol) else []
        self.spending = np.zeros((len(self.tested), 2, len(protocol.schedule.looks), *by_pair))
        self.has_ordering = has_stagewise_ordering(protocol)
        # (endpoints, looks, trials): outcomes or events. A look that is not conducted has the last.
        shape = len(protocol.endpoint_names), len(protocol.schedule.looks), trials
        self.counts = np.zeros(shape) if protocol.endpoints else None

    def add(self, step: Step) -> None:
        if step.event.look is None:
            return
        trials, before = step.before.trials, step.before.trial_status
        is_open = np.zeros(self.reached_last.shape, bool)
        is_open[:, trials] = before.active.T[self.arm] & before.active.T[self.versus]
        self.at_latest_look[:, trials] = is_open[:, trials]
        was_waiting = before.arms.T == ArmStatus.WAITING
        self.waited_until[:, trials] += was_waiting * (
            step.event.look - self.waited_until[:, trials]
        )
        self.stand(step.after.trial_status, trials)
        is_last = step.event.look == self.protocol.schedule.last_look
        self.reached_last |= is_open & is_last
        self._add_endings(step, is_open, is_last)
        if self.counts is not None:
            counts = step.recorded.get("counts", _counts(self.protocol, step.before))
            self.counts[:, step.event.look :, trials] = counts[:, None]
        row = self._add_test(step, is_open)
        if step.rule_results and not is_last and self.has_ordering:
            self.looks.append(self._bounds(step, is_open, row))

    @classmethod
    def to_record(cls, protocol: Protocol, step: Step) -> dict[str, Floats]:
        """For `Step.recorded`."""
        own = cls(protocol, 1)
        own.add(step)
        found = {"counts": _counts(protocol, step.before)}
        for look in own.looks:
            found["bounds"] = np.array([*look.statistic, look.upper, look.lower])
        return found

    def stand(self, status: TrialStatus, trials: Integers) -> None:
        """As a look left them, or a committee that then declined to stop."""
        self.status[:, trials], self.is_superior[:, trials] = status.arms.T, status.superior.T
        self.has_ended[trials] = status.reason > 0

    @property
    def is_closed(self) -> Mask:
        """(arms, trials)."""
        by_rule = (self.status > ArmStatus.ACTIVE) & (self.status < ArmStatus.WAITING)
        return by_rule | (self.status == ArmStatus.HARMFUL)

    def spending_of(self, endpoint: str) -> Floats:
        """Its fractions and its information, as (2, looks, pairs, trials)."""
        return self.spending[self.tested.index(endpoint)]

    def counts_of(self, endpoint: str) -> Floats:
        """(looks, trials)."""
        assert self.counts is not None
        return self.counts[self.protocol.endpoint_names.index(endpoint)]

    def _spread(self, values: Floats, trials: Integers, fill: float) -> Floats:
        """To all the trials, from those that are still running."""
        found = np.full(self.reached_last.shape, fill, values.dtype)
        found[:, trials] = values
        return found

    def _add_endings(self, step: Step, is_open: Mask, is_last: bool) -> None:
        trials, closed = step.before.trials, ~step.after.trial_status.open
        low, alike, by_other = np.zeros((3, *closed.shape), bool)
        is_harm = step.after.trial_status.reason == Reason.HARM  # one arm's can stop them all
        for result in step.rule_results:
            if result.endpoint != PRIMARY_ENDPOINT and not is_last:
                by_other |= (result.met & closed) | (is_harm & some(result.met))[:, None]
            if isinstance(result.rule, Equivalence):
                alike |= result.met
            elif not (is_last or self._is_in_recursion(result)):
                low |= result.met & closed
        if suspends(self.protocol):
            low |= step.before.allocation == 0
        both = alike.T[self.arm] & (self.protocol.against_control | alike.T[self.versus])
        for kept, new in (
            (self.arm_was_low, low.T[self.arm]),
            (self.versus_was_low, low.T[self.versus]),
            (self.is_equivalent, both),
            (self.ended_by_other, by_other.T[self.arm] | by_other.T[self.versus]),
        ):
            np.copyto(kept, self._spread(new, trials, False), where=is_open)

    def _is_in_recursion(self, result: RuleResult) -> bool:
        if not spending_test(self.protocol):
            return self._has_bounds(result) or isinstance(result.rule, Superiority)
        is_loose = result.rule in self.protocol.decisions.loose_rules
        return isinstance(result.reading, SequentialReading) and not is_loose

    def _has_bounds(self, result: RuleResult) -> bool:
        return has_bounds(result) and self.protocol.decisions.is_plain(type(result.rule))

    def _add_test(self, step: Step, is_open: Mask) -> int | None:
        """A spending test has its own record of the information at every look so far."""
        trials, each = step.before.trials, {**step.further_scores, PRIMARY_ENDPOINT: step.scores}
        for name, kept in zip(self.tested, self.spending, strict=True):
            if (scores := each.get(name)) is not None:
                self._add_information(kept, scores, step, is_open)
        if step.scores is None or PRIMARY_ENDPOINT not in self.tested:
            return None
        tested = np.zeros(step.before.allocation.shape, bool)
        for result in step.rule_results:
            tested |= result.judged & isinstance(result.rule, GroupSequential)
        np.copyto(self.was_tested, self._spread(tested.T[self.arm], trials, False), where=is_open)
        return len(step.scores.fractions) - 1

    def _add_information(self, kept: Floats, scores: Scores, step: Step, is_open: Mask) -> None:
        for rows, given in zip(kept, (scores.fractions, scores.information), strict=True):
            for row, values in zip(rows, given, strict=False):
                own = np.broadcast_to(values, step.before.allocation.shape).T[self.arm]
                np.copyto(row, self._spread(own, step.before.trials, 0), where=is_open)

    def _bounds(self, step: Step, is_open: Mask, row: int | None) -> LookBounds:
        if (kept := step.recorded.get("bounds")) is not None:
            return LookBounds(is_open, Statistic(*kept[:3]), kept[3], kept[4], row)
        analysis, trials, scale = step.analysis, step.before.trials, self.protocol.scale
        assert analysis is not None
        z = self.hypothesis.z(analysis.fit(self.pairs, self.hypothesis.scale))
        statistic = Statistic.of(
            z, analysis.information(self.pairs, scale), analysis.tally, self.pairs
        )
        results = [] if spending_test(self.protocol) else step.rule_results
        results = list(filter(self._has_bounds, results))
        upper, lower = threshold_bounds(results, self.pairs, z, step.before.observed.count)
        return LookBounds(
            is_open,
            Statistic(*(self._spread(each, trials, np.nan) for each in statistic)),
            self._spread(upper, trials, np.inf),
            self._spread(lower, trials, -np.inf),
            row,
        )

    def of(self, trials: slice) -> "StoppingRecord":
        """The same, for only these."""
        own = copy(self)
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray) and name not in ("arm", "versus"):
                setattr(own, name, values[..., trials])
        own.looks = [
            LookBounds(
                look.is_open[:, trials],
                Statistic(*(each[:, trials] for each in look.statistic)),
                look.upper[:, trials],
                look.lower[:, trials],
                look.row,
            )
            for look in self.looks
        ]
        return own
