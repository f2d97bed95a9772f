"""A group-sequential test at one look: each arm's z beside its bounds."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from adaptrial.base.prose import number
from adaptrial.decisions.look import RuleResult
from adaptrial.decisions.sequential.reading import SequentialReading
from adaptrial.engine.step import Step
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import (
    Columns,
    alpha_spent,
    bound_columns,
    small_probability,
    with_nominal_p,
)
from adaptrial.protocol.endpoints.labels import short_label

INFINITE_Z = 1e6  # stands for infinity, as after a closed test's rejection that was overruled


class ArmTest(NamedTuple):
    """A bound that the look does not have is NaN."""

    arm: str
    information_fraction: float
    z: float
    p_value: float  # nominal and one-sided, as are those of the bounds
    efficacy_bound: float
    efficacy_p: float
    alpha_spent: float  # so far, over all arms and sides, if they all had this information
    futility_bound: float
    futility_p: float
    crossed: str | None  # "efficacy", "futility" or "harm"
    endpoint: str
    acts: bool  # which a crossing does not while a co-primary endpoint falls short
    alpha: float  # the hypothesis's level at this look, under a testing order

    def sentence(self, label: str | None = None) -> str:
        """Of the bound that was crossed. `label` names its endpoint, where there are several."""
        whose = f"{self.arm} on {label}" if label else self.arm
        is_behind = self.crossed == "efficacy" and not self.z > self.efficacy_bound
        if is_behind and abs(self.z) < INFINITE_Z:
            return f"For {whose}, an earlier look's z is above its efficacy bound at this level."
        if abs(self.z) == INFINITE_Z:
            return f"For {whose}, the {self.crossed} bound has been crossed."
        bounds = {"efficacy": self.efficacy_bound, "harm": -self.efficacy_bound}
        bound = bounds.get(self.crossed or "", self.futility_bound)
        decimals = next((d for d in range(4, 12) if round(self.z, d) != round(bound, d)), 4)
        return (
            f"For {whose}, z is {number(self.z, decimals)}, "
            f"{'above' if self.crossed == 'efficacy' else 'below'} the {self.crossed} bound of "
            f"{number(bound, decimals)}."
        )


def arm_tests(step: Step) -> Iterator[ArmTest]:
    protocol = step.protocol
    for arm, endpoint in product(range(len(protocol.arms)), protocol.endpoint_names):
        results = {
            each.reading: each
            for each in step.rule_results
            if isinstance(each.reading, SequentialReading)
            and each.endpoint == endpoint
            and each.reading.asked[0, arm]
        }
        if results:
            yield _arm_test(protocol, arm, endpoint, results)


def _arm_test(
    protocol: Protocol, arm: int, endpoint: str, results: dict[SequentialReading, RuleResult]
) -> ArmTest:
    """Under a graph, the bound for efficacy follows the level, and that for futility does not."""
    first, last = next((r for r in results if r.verdict), next(iter(results))), [*results][-1]
    bounds, fractions = first.bounds, first.fractions
    futility = (last.bounds if first.verdict else bounds).futility
    passed = [reading.side for reading, each in results.items() if each.passed[0, arm]]
    acting = [reading.side for reading, each in results.items() if each.met[0, arm]]
    level = np.nan
    if first.verdict and protocol.analysis.testing_order:
        level = round(float(first.verdict.level[0, arm]), 15)
    return ArmTest(
        protocol.arm_names[arm],
        float(fractions[-1, 0, arm]),
        *with_nominal_p(np.clip(first.z[0, arm], -INFINITE_Z, INFINITE_Z)),
        *with_nominal_p(bounds.efficacy[-1, 0, arm]),
        float(alpha_spent(protocol, first.plan, bounds, fractions)[-1, 0, arm]),
        *with_nominal_p(futility[-1, 0, arm]),
        next(iter(acting or passed), None),
        endpoint,
        bool(acting),
        level,
    )


def arm_test_columns(protocol: Protocol, rows: Sequence[ArmTest]) -> Columns:
    is_named = any(row.endpoint != PRIMARY_ENDPOINT for row in rows)
    has_level = any(np.isfinite(row.alpha) for row in rows)
    return {
        **({"Endpoint": lambda row: short_label(protocol, row.endpoint)} if is_named else {}),
        "Arm": lambda row: row.arm,
        "Information": lambda row: number(row.information_fraction, 3),
        "z": lambda row: number(row.z * np.inf if abs(row.z) == INFINITE_Z else row.z, 4),
        "p": lambda row: small_probability(max(row.p_value, 1e-300)),
        **({"α": lambda row: small_probability(row.alpha)} if has_level else {}),
        **bound_columns(rows),
        "Crossed": lambda row: row.crossed if isinstance(row.crossed, str) else "no",
    }
