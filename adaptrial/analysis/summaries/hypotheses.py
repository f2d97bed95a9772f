"""A multiple test so far: each hypothesis's level, its p-values, and whether it is rejected."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.details import Detail
from adaptrial.base.arrays import Floats
from adaptrial.base.prose import listing, number
from adaptrial.decisions import Superiority
from adaptrial.decisions.multiplicity.hypotheses import MultipleTest
from adaptrial.decisions.multiplicity.repeated_tests import RepeatedTest
from adaptrial.engine.hypotheses import significance_of
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import Columns, as_table, small_probability, with_nominal_p
from adaptrial.protocol.endpoints.labels import short_label


class HypothesisRow(NamedTuple):
    """Levels and p-values are one-sided. What a hypothesis does not have is NaN or None."""

    endpoint: str
    arm: str
    initial_weight: float
    alpha: float  # its level now, or when it was rejected
    tested_at: int | None  # the look of the next two
    p_value: float  # nominal
    efficacy_p: float  # the nominal p-value at the bound, for that level
    adjusted_p_value: float  # now, or when it was rejected
    rejected: bool
    rejected_at: int | None


def hypothesis_rows(run: Replay) -> Iterator[HypothesisRow]:
    """As the latest look left them. Each of several co-primary endpoints has a row."""
    if not run.looks or (status := run.looks[-1].after.hypotheses) is None:
        return
    protocol = run.looks[-1].protocol
    data = significance_of(protocol, run.looks[-1].after, status)
    test, procedure = data.test, data.test.procedure
    adjusted = {look: _adjusted(run, look) for look in set(status.rejected_at[0].tolist())}
    for place, hypothesis in enumerate(test.hypotheses):
        rejected_at, level = int(status.rejected_at[0, place]), float(status.levels[0, place])
        for name in hypothesis.endpoints:
            found: tuple[float, int | None, float, float, float]
            if test.has_p_value(hypothesis):
                nominal = _nominal(data.tests[name, hypothesis.arm], level, rejected_at)
                found = round(level, 15), *nominal, float(adjusted[rejected_at][place])
            else:
                found = math.nan, None, math.nan, math.nan, math.nan
            arm, weight = protocol.arm_names[hypothesis.arm], float(procedure.graph.weights[place])
            yield HypothesisRow(name, arm, weight, *found, rejected_at > 0, rejected_at or None)


def _adjusted(run: Replay, look: int) -> Floats:
    """Each hypothesis's adjusted p-value as that look left it. 0 stands for the latest."""
    step = next((each for each in run.looks if each.event.number == look), run.looks[-1])
    assert step.after.hypotheses is not None
    data = significance_of(step.protocol, step.after, step.after.hypotheses)
    found: Floats = data.test.procedure.adjusted(data.p_values())[0]
    return found


def _nominal(test: RepeatedTest, level: float, rejected_at: int) -> tuple[int | None, float, float]:
    """The look, p-value and bound on which it was rejected, or else those of its latest test."""
    looks, levels = np.flatnonzero(test.z[:, 0] > -np.inf).tolist(), np.array([level])
    if rejected_at:
        crossed = [look for look in looks if look < rejected_at and test.crosses(look, levels)[0]]
        looks = crossed or looks
    if not looks:
        return None, math.nan, math.nan
    look = looks[-1]
    bound = test.bound(look, levels, np.zeros(1, int))[0] if level else math.inf
    return look + 1, with_nominal_p(min(test.z[look, 0], 1e6))[1], with_nominal_p(bound)[1]


def hypothesis_frame(rows: Sequence[HypothesisRow]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=list(HypothesisRow._fields))
    return frame.astype({"tested_at": "Int64", "rejected_at": "Int64", "rejected": bool})


def hypothesis_details(run: Replay) -> Iterator[Detail]:
    if not (rows := list(hypothesis_rows(run))):
        return
    step = run.looks[-1]
    protocol, test = step.protocol, step.protocol.multiple_test
    assert test is not None
    caption = (
        f"Confirmatory tests at look {step.event.number}, with a familywise one-sided α of "
        f"{test.procedure.alpha:g}."
    )
    table = as_table(rows, _columns(protocol), " ".join(_notes(test, rows)))
    finding = _finding(protocol, rows)
    yield Detail("hypotheses", caption, hypothesis_frame(rows), table, finding, is_headline=True)


def _columns(protocol: Protocol) -> Columns:
    def p_value(value: float) -> str:
        return small_probability(value or 1e-300)

    return {
        "Endpoint": lambda row: _claim(protocol, row.endpoint),
        "Arm": lambda row: row.arm,
        "Weight": lambda row: number(row.initial_weight, 3),
        "α": lambda row: small_probability(row.alpha),
        "Look": lambda row: number(row.tested_at or math.nan, 0),
        "p": lambda row: p_value(row.p_value),
        "Efficacy p": lambda row: small_probability(row.efficacy_p),
        "Adjusted p": lambda row: p_value(row.adjusted_p_value),
        "Rejected": lambda row: f"look {row.rejected_at}" if row.rejected else "no",
    }


def _claim(protocol: Protocol, endpoint: str) -> str:
    """With any margin, or non-inferiority would be read as a benefit."""
    label, parts = short_label(protocol, endpoint), protocol.decisions.parts(Superiority)
    rule = protocol.tests.get(endpoint) or next(
        (part for part in parts if part.reads_endpoint == endpoint), None
    )
    if rule is None or not (size := rule.benefit(protocol.outcomes[endpoint]).size):
        return label
    return f"{label} ({'non-inferiority ' * (size < 0)}margin {rule.margin:g})"


def _finding(protocol: Protocol, rows: Sequence[HypothesisRow]) -> str:
    rejected: dict[str, list[str]] = {}
    for row in rows:
        if row.rejected:
            rejected.setdefault(row.arm, []).append(_claim(protocol, row.endpoint))
    if not rejected:
        return "No null hypothesis is rejected."
    each = (f"for {arm} on {listing(labels, most=60)}" for arm, labels in rejected.items())
    return f"The null hypothesis is rejected {'; '.join(each)}."


def _notes(test: MultipleTest, rows: Sequence[HypothesisRow]) -> Iterator[str]:
    yield (
        "Weight is the initial share of α, and α the level now or at rejection. The nominal "
        "one-sided p-value is from that look's data, with no later outcomes, and stands beside its "
        "bound. The adjusted p-value allows for all hypotheses, and for all looks up to now or to "
        "its rejection."
    )
    if any(row.adjusted_p_value < row.p_value * (1 - 1e-6) for row in rows):
        yield "Where it is below the nominal one, it rests on an earlier look with a smaller p."
    if any(len(each.endpoints) > 1 for each in test.hypotheses):
        yield "Co-primary endpoints are one hypothesis, and share a weight."
    if test.claims_by_posterior:
        yield "The posterior threshold decides the primary hypothesis."
