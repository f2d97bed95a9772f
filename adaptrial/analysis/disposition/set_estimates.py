"""The primary analysis in each analysis set."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.disposition.membership import AnalysisSet
from adaptrial.analysis.estimation.estimates import (
    NEEDS_EVERY_ARM,
    NO_OUTCOME,
    Row,
    absent,
    rows_of,
    with_margin,
)
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.estimation.subset import subset_design, subset_groups
from adaptrial.base.arrays import Floats, Mask, ratio
from adaptrial.base.errors import FitError
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.estimators import BiasCorrected, ConcurrentIpw
from adaptrial.estimators.cohorts import Pair


class SetEstimate(NamedTuple):
    set: str
    endpoint: str
    arm: str
    versus: str | None
    participants: int  # of the arm, in the set
    outcomes: int  # that the estimate uses
    events: float  # where the outcomes add up to a number of events
    versus_participants: int
    versus_outcomes: int
    versus_events: float
    scale: str
    estimate: float
    lower: float
    upper: float
    level: float
    p_value: float
    margin_p_value: float | None  # one-sided, if a rule or a test has a margin
    interval: str | None
    valid: bool
    supportive: bool  # it leaves someone out, or moves someone to another arm
    note: str | None


def set_estimates(
    sets: Iterable[AnalysisSet], endpoints: Iterable[AnalysisInputs]
) -> tuple[SetEstimate, ...]:
    sets, rows = list(sets), list[SetEstimate]()
    for inputs in endpoints:
        known = dict[tuple[bytes, bytes], list[SetEstimate]]()  # sets often coincide
        for each in sets:
            which = each.members.tobytes(), each.arm[each.members].tobytes()
            if which not in known:
                known[which] = list(_of_set(inputs, each))
            rows += (row._replace(set=each.name) for row in known[which])
    return tuple(rows)


def _of_set(inputs: AnalysisInputs, own: AnalysisSet) -> Iterator[SetEstimate]:
    protocol, groups = inputs.replay.protocol, _in_arms(inputs.groups, own)
    is_supportive = not own.members.all() or groups is not inputs.groups
    sizes = np.bincount(own.arm[own.members], minlength=groups.rows.arms)
    found = _contrasts(inputs, groups, own.members)
    for pair, row in zip(protocol.contrasts, found, strict=True):
        rows = groups.rows.only(own.members & _compared(groups, pair))
        outcomes = rows.count[0]
        events = rows.totals()[0] if protocol.outcome.sums_to_events else outcomes * math.nan
        arm, versus = ((int(sizes[k]), int(outcomes[k]), float(events[k])) for k in pair)
        target = own.name, inputs.replay.endpoint, row.arm, row.versus
        figures = row.scale, row.estimate, row.lower, row.upper, row.level
        tests = row.p_value, row.margin_p_value
        verdict = row.interval, bool(row.valid) and not is_supportive, is_supportive, row.note
        yield SetEstimate._make((*target, *arm, *versus, *figures, *tests, *verdict))


def _compared(groups: ParticipantGroups, pair: Pair) -> Mask:
    """(1, participants). A concurrent comparison has only those who could have got either arm."""
    is_concurrent = issubclass(groups.protocol.analysis.estimator(), ConcurrentIpw)
    if is_concurrent and groups.allocation.probabilities is not None:
        return groups.fit_weights(pair) > 0
    return np.ones(groups.rows.arm.shape, bool)


def _contrasts(inputs: AnalysisInputs, groups: ParticipantGroups, members: Mask) -> list[Row]:
    """By the primary method and with its allowance for the looks, but not corrected for bias."""
    protocol = inputs.replay.protocol
    names, scale, plan = protocol.arm_names, protocol.scale, protocol.analysis
    targets = [(names[arm], names[versus]) for arm, versus in protocol.contrasts]
    kind = ConcurrentIpw if plan.estimator() is BiasCorrected else plan.estimator()

    def missing(why: str) -> list[Row]:
        return [absent("primary", *target, scale, plan.level, why) for target in targets]

    if not groups.rows.weight[0, members].any():
        return missing(NO_OUTCOME if members.any() else "nobody is in the set")
    if kind.needs > inputs.weighting.known:
        return missing(NEEDS_EVERY_ARM)
    design = subset_design(inputs.groups, inputs.design, members)
    if groups is not inputs.groups:  # the stages tested the arms as randomized
        design = replace(design, stages=None)
    sample = subset_groups(groups, members).cohorts
    margin, measure = inputs.hypothesis, design.outcome.measure
    try:
        estimator = kind.of(sample, design, measure(scale))
        rows = list(rows_of(protocol, "primary", estimator, scale, targets))
        if margin.value is None or margin.scale not in kind.scales(protocol.outcome):
            return rows
        if margin.scale != scale:
            estimator = kind.of(sample, design, measure(margin.scale))
        return list(with_margin(inputs, rows, estimator))
    except FitError:
        return missing("the model could not be fitted to this set")


def _in_arms(groups: ParticipantGroups, own: AnalysisSet) -> ParticipantGroups:
    """Those of the set, with the probabilities of receiving each treatment.

    These are the allocation probabilities times the observed rates of crossing over, as the
    allocation alone would give a vast weight to one who crossed to an arm that few were offered.
    An arm that was closed stays so. If only the assigned arm's probability is known, the others
    count as unknown.
    """
    before, after, allocation = groups.rows.arm, own.arm[None], groups.allocation
    if (before == after)[0, own.members].all():
        return groups
    assert groups.assigned is not None
    factor = 1.0 * (before == after)
    if allocation.probabilities is not None:
        received = allocation.probabilities @ _crossover_rates(groups, own) * allocation.is_open
        allocation = replace(allocation, probabilities=received)
        first = groups.allocation.of_assigned(groups.cohort, before)
        factor = np.nan_to_num(ratio(allocation.of_assigned(groups.cohort, after), first))
    return replace(
        groups,
        rows=replace(groups.rows, arm=after),
        visits=[replace(each, arm=after) for each in groups.visits],
        allocation=allocation,
        assigned=groups.assigned * factor,
    )


def _crossover_rates(groups: ParticipantGroups, own: AnalysisSet) -> Floats:
    """(allocated, received)."""
    counts = np.zeros((groups.rows.arms, groups.rows.arms))
    np.add.at(counts, (groups.rows.arm[0, own.members], own.arm[own.members]), 1)
    counts += np.diag(~counts.any(axis=1))
    return counts / counts.sum(axis=1, keepdims=True)
