"""A trial at one moment: each arm's figures, and each rule beside its threshold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adaptrial.analysis.summaries.sequential_test import ArmTest, arm_test_columns, arm_tests
from adaptrial.analysis.summaries.weighted_tests import weighted_arms, where_weighted
from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.document import Table
from adaptrial.base.prose import (
    beside,
    decimals_of,
    interval,
    listing,
    number,
    percent,
    probability,
    threshold,
)
from adaptrial.decisions.look import RuleResult
from adaptrial.decisions.sequential.reading import SequentialReading
from adaptrial.decisions.status import REASONS, STATUSES
from adaptrial.engine.state import State
from adaptrial.engine.step import Step
from adaptrial.models import Posterior
from adaptrial.models.rows import Rows
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import as_table, boundary_note
from adaptrial.protocol.endpoints.labels import short_label

# No open arm's P(best) is exactly 0 or 1, though a float may round it so.
_SMALLEST, _LARGEST = 1e-300, 1 - 1e-16


class ArmSummary(NamedTuple):
    arm: str
    randomized: int
    n: int  # outcomes that the posterior has seen
    posterior_mean: float
    lower: float
    upper: float
    p_best: float  # among the arms that were open as the look began
    allocation: float  # from now on
    status: str
    events: int | None  # for a time to an event


class RuleEvaluation(NamedTuple):
    """One rule's probability for one arm."""

    rule: str
    arm: str
    versus: str | None
    event: str
    probability: float
    acts: str  # "above" or "below" the threshold
    threshold: float
    met: bool  # and so is any combination of which the rule is a part
    reads: str  # what the figure is, in words
    endpoint: str
    passed: bool  # its own threshold, whatever it is combined with

    def sentence(self) -> str:
        reads = self.reads.replace("the control", self.versus or "the control")
        return (
            f"For {self.arm}, {reads} is {beside(self.probability, self.threshold)}, {self.acts} "
            f"the {self.rule.replace('_', ' ')} threshold of {threshold(self.threshold)}."
        )


@dataclass(frozen=True)
class Snapshot:
    look: int | None  # counted from 1; None between looks
    decision: str
    winner: str | None
    control: str | None
    arms: tuple[ArmSummary, ...]
    rule_evaluations: tuple[RuleEvaluation, ...]
    tests: tuple[ArmTest, ...] = ()
    tested_rules: tuple[str, ...] = ()  # those whose evaluations the tests show on the scale of z
    weighted: tuple[str, ...] = ()  # the arms whose test is not the ordinary one of its name
    horizon: float | None = None  # of a look's means, if they are restricted ones

    @classmethod
    def at_look(cls, step: Step) -> "Snapshot":
        protocol, open_arms = step.protocol, step.before.trial_status.active
        arms = _arms(protocol, step.posterior, open_arms, step.after, step.after.randomized)
        rule_evaluations = [
            evaluation for f in step.rule_results for evaluation in _rule_evaluations(protocol, f)
        ]
        tested = (
            r.rule.name for r in step.rule_results if isinstance(r.reading, SequentialReading)
        )
        found = cls._of(protocol, step.event.number, step.after, arms, rule_evaluations)
        return replace(
            found,
            tests=tuple(arm_tests(step)),
            tested_rules=tuple(tested),
            weighted=tuple(weighted_arms(step)),
            horizon=_horizon(step),
        )

    @classmethod
    def between_looks(
        cls, protocol: Protocol, posterior: Posterior, state: State, randomized: Floats
    ) -> "Snapshot":
        arms = _arms(protocol, posterior, state.trial_status.active, state, randomized)
        return cls._of(protocol, None, state, arms, [])

    @classmethod
    def _of(
        cls,
        protocol: Protocol,
        look: int | None,
        state: State,
        arms: list[ArmSummary],
        rule_evaluations: list[RuleEvaluation],
    ) -> "Snapshot":
        trial_status = state.trial_status
        winner, control = (
            _name(protocol, mark) for mark in (trial_status.winner, trial_status.control)
        )
        decision = decision_of(state)
        return cls(
            look, decision, winner, control, tuple(arms), tuple(dict.fromkeys(rule_evaluations))
        )

    def to_dict(self) -> dict[str, Any]:
        arms = {summary.arm: summary._asdict() for summary in self.arms}
        return {
            "look": self.look,
            "outcomes": sum(summary.n for summary in self.arms),
            "randomized": sum(summary.randomized for summary in self.arms),
            "decision": self.decision,
            "winner": self.winner,
            "control": self.control,
            "arms": {
                arm: {k: v for k, v in row.items() if k != "arm"} for arm, row in arms.items()
            },
            "rules": [evaluation._asdict() for evaluation in self.rule_evaluations],
            **({"tests": [test._asdict() for test in self.tests]} if self.tests else {}),
        }

    def causes(self, protocol: Protocol) -> list[str]:
        """A sentence for each rule that is met."""
        labels = protocol.labels if protocol.endpoints else {}
        return [
            *(test.sentence(labels.get(test.endpoint)) for test in self.tests if test.acts),
            *(each.sentence() for each in self._other_evaluations if each.met and each.passed),
        ]

    @property
    def _other_evaluations(self) -> list[RuleEvaluation]:
        return [each for each in self.rule_evaluations if each.rule not in self.tested_rules]

    def arm_table(self, protocol: Protocol) -> Table:
        decimals = decimals_of(a.upper - a.lower for a in self.arms)
        rows = [
            [
                *(a.arm, protocol.in_words(a.status), f"{a.randomized:,}"),
                f"{a.n if a.events is None else a.events:,}",
                *(number(a.posterior_mean, decimals), interval(a.lower, a.upper, decimals)),
                probability(a.p_best or np.nan),  # an arm that is not open has none
                "varies" if np.isnan(a.allocation) else probability(a.allocation),
            ]
            for a in self.arms
        ]
        seen = protocol.outcome.follow_up.heading
        credible = f"{percent(protocol.analysis.level)} credible"
        columns = ["Arm", "Status", "Randomized", seen, "Mean", credible, "P(best)", "Next"]
        return Table(columns, rows, labels=2)

    def rule_tables(self, protocol: Protocol) -> Iterator[Table]:
        if self.tests:
            weighted = where_weighted({self.look or 0: self.weighted})
            note = boundary_note(protocol, self.tests, weighted=weighted)
            yield as_table(self.tests, arm_test_columns(protocol, self.tests), note)
        if self._other_evaluations:
            yield _rule_table(protocol, self._other_evaluations)


def _horizon(step: Step) -> float | None:
    """One that the protocol does not state follows the look's own data."""
    outcome, seen = step.protocol.outcome, step.after.observed
    if outcome.horizon_follows_data and isinstance(seen, Rows) and seen.weight.any():
        outcome = outcome.with_horizon(seen)
    return outcome.stated_horizon


def _rule_table(protocol: Protocol, evaluations: list[RuleEvaluation]) -> Table:
    columns: dict[str, Callable[[RuleEvaluation], str]] = {
        "Rule": lambda r: r.rule,
        "Endpoint": lambda r: short_label(protocol, r.endpoint),
        "Arm": lambda r: r.arm if r.versus is None else f"{r.arm} against {r.versus}",
        "Probability": lambda r: beside(r.probability, r.threshold),
        "Acts if": lambda r: f"{r.acts} {threshold(r.threshold)}",
        "Met": lambda r: "yes" if r.passed else "no",
        "Rule as a whole": lambda r: "met" if r.met else "not met",
    }
    if not protocol.endpoints:
        del columns["Endpoint"]
    if all(each.met == each.passed for each in evaluations):
        del columns["Rule as a whole"]
    rows = [[cell(each) for cell in columns.values()] for each in evaluations]
    return Table(list(columns), rows, labels=list(columns).index("Probability"))


def decision_of(state: State) -> str:
    """ "stopped" if people ended the trial, and no rule did."""
    reason = state.trial_status.reason[0]
    if reason or not state.allocation.any():
        return REASONS[reason] if reason else "stopped"
    return "continue" if state.trial_status.is_enrolling[0] else "expected_success"


def _name(protocol: Protocol, mark: Mask) -> str | None:
    return protocol.arm_names[int(mark[0].argmax())] if mark.any() else None


def credible_limits(protocol: Protocol, posterior: Posterior) -> list[Floats]:
    """Each arm's posterior mean, and its lower and upper limits. NaN where there is none yet."""
    tail = (1 - protocol.analysis.level) / 2
    summaries = (posterior.mean, posterior.quantile(tail), posterior.quantile(1 - tail))
    return [np.where(posterior.ready, values, np.nan)[0] for values in summaries]


def _arms(
    protocol: Protocol, posterior: Posterior, open_arms: Mask, state: State, randomized: Floats
) -> list[ArmSummary]:
    mean, lower, upper = credible_limits(protocol, posterior)
    p_best = np.full(len(mean), np.nan)
    if posterior.ready[open_arms].all():
        exact = np.exp(posterior.log_p_best(open_arms, len(mean)))
        p_best = (np.clip(exact, _SMALLEST, _LARGEST) * open_arms)[0]
    totals = protocol.outcome.follow_up.events(state.observed)
    events = [None] * len(mean) if totals is None else totals[0].astype(int).tolist()
    allocation = state.allocation[0] * state.trial_status.is_enrolling[0]
    if protocol.model.structure.allocation_covariates:  # no one figure is any participant's
        allocation = np.where(allocation > 0, np.nan, 0.0)
    columns = (
        protocol.arm_names,
        *(counts[0].astype(int).tolist() for counts in (randomized, posterior.count)),
        *(values.tolist() for values in (mean, lower, upper, p_best, allocation)),
        [STATUSES[status] for status in state.trial_status.arms[0]],
        events,
    )
    return [ArmSummary(*row) for row in zip(*columns, strict=True)]


def _rule_evaluations(protocol: Protocol, rule_result: RuleResult) -> Iterator[RuleEvaluation]:
    rule, judged = rule_result.rule, np.flatnonzero(rule_result.judged[0])
    labels = [protocol.arm_names[arm] for arm in judged]
    if rule.name == "equivalence" and rule_result.control is None:  # one probability for them all
        labels, judged = [listing(labels)], judged[:1]
    compares = rule_result.control is not None and (hasattr(rule, "margin") or rule.is_predictive)
    endpoint, has_control = rule_result.endpoint, rule_result.control is not None
    outcome = protocol.outcomes[endpoint]
    on = f" on {protocol.label_of(endpoint)}" if protocol.endpoints else ""
    for label, arm in zip(labels, judged, strict=True):
        yield RuleEvaluation(
            rule.name,
            label,
            _name(protocol, rule_result.control)
            if compares and rule_result.control is not None
            else None,
            rule.event(outcome, has_control) + on,
            float(np.clip(rule_result.probabilities[0, arm], _SMALLEST, _LARGEST)),
            "above" if rule.acts_above else "below",
            float(rule_result.threshold[0, arm]),
            bool(rule_result.met[0, arm]),
            rule.reads(outcome, has_control) + on,
            endpoint,
            bool(rule_result.passed[0, arm]),
        )
