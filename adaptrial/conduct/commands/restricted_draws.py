"""One participant's arm under restricted randomization, and what it leaves for the next."""

import json
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from adaptrial.base.restricted_draw import arms_at_place, begin_block, biased_coin
from adaptrial.conduct.storage.records import Block, Margin, RestrictionPlan
from adaptrial.conduct.storage.view import LedgerView

# An index into the weights, drawn for this purpose.
DrawFor = Callable[[str, Sequence[float]], int]


class Drawn(NamedTuple):
    arm: int
    probabilities: list[float]  # given the earlier assignments
    place: int | None = None  # if an arm does not tell it
    block: Block | None = None
    margins: list[Margin] | None = None


def draw_restricted(
    ledger: LedgerView, levels: list[str], allocation: list[float], draw: DrawFor
) -> Drawn:
    """`levels` are the participant's, on the plan's strata."""
    plan = ledger.state.restriction
    assert plan is not None
    if plan.probability is not None:
        return _by_minimization(ledger, plan, plan.probability, levels, draw)
    # An open arm that has no part in the allocation is one that the participant may not get.
    arms = (
        ()
        if plan.by_quantile
        else zip(ledger.state.design.arms, plan.places[0], allocation, strict=True)
    )
    excluded = [f"not eligible for {arm}" for arm, places, own in arms if places and not own > 0]
    stratum = json.dumps([*levels, *excluded])
    return draw_in_block(plan, stratum, ledger.block(stratum), allocation, draw)


def draw_in_block(
    plan: RestrictionPlan,
    stratum: str,
    latest: Block | None,
    allocation: list[float],
    draw: DrawFor,
) -> Drawn:
    """In the stratum's `latest` block if that is unfinished, or else in a new one."""
    if not (latest and latest.plan_entry == plan.entry and any(latest.remaining)):
        places = plan.places[size_index := draw("size", [1.0] * len(plan.places))]
        eligible = [True] * len(places) if plan.by_quantile else [own > 0 for own in allocation]
        begin_block(remaining := [0] * len(places), places, eligible)
        latest = Block(stratum, plan.entry, size_index, remaining)
    if plan.by_quantile:
        return _in_quantile_block(latest, allocation, draw)
    total = sum(latest.remaining)
    probabilities = [places / total for places in latest.remaining]
    arm = draw("arm", probabilities)
    return Drawn(arm, probabilities, block=_without(latest, arm))


def _in_quantile_block(block: Block, allocation: list[float], draw: DrawFor) -> Drawn:
    joint, total = [], sum(block.remaining)
    for place, is_left in enumerate(block.remaining):
        arms_at_place(shares := [0.0] * len(allocation), allocation, place, len(block.remaining))
        joint.append([share * is_left / total for share in shares])
    arm, probabilities, place = _arm_and_place(joint, draw)
    return Drawn(arm, probabilities, place, _without(block, place))


def _by_minimization(
    ledger: LedgerView, plan: RestrictionPlan, probability: float, levels: list[str], draw: DrawFor
) -> Drawn:
    """Those who have withdrawn still count, and at the levels that they were randomized with."""
    arms = range(len(plan.places[0]))
    arm_of = [arm for arm in arms for _ in range(plan.places[0][arm])]
    margins = []
    for factor, named in enumerate(zip(plan.strata, levels, strict=True)):
        latest = ledger.margin(factor, level := json.dumps(named))
        counts = latest.counts if latest and latest.plan_entry == plan.entry else [0] * len(arm_of)
        margins.append(Margin(level, plan.entry, counts.copy()))
    totals = [sum(each) for each in zip(*(margin.counts for margin in margins), strict=True)]
    biased_coin(coin := [0.0] * len(arm_of), totals, probability)
    joint = [[each * (arm == own) for arm in arms] for each, own in zip(coin, arm_of, strict=True)]
    arm, probabilities, place = _arm_and_place(joint, draw)
    for margin in margins:
        margin.counts[place] += 1
    return Drawn(arm, probabilities, place, margins=margins)


def _arm_and_place(joint: list[list[float]], draw: DrawFor) -> tuple[int, list[float], int]:
    """From their joint probabilities, as (places, arms). It also gives the arms' own."""
    by_arm = list(zip(*joint, strict=True))
    probabilities = list(map(math.fsum, by_arm))  # which rounds alike in every version of Python
    arm = draw("arm", probabilities)
    return arm, probabilities, draw("place", by_arm[arm])


def _without(block: Block, index: int) -> Block:
    return block._replace(remaining=[n - (i == index) for i, n in enumerate(block.remaining)])
