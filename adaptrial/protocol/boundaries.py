"""A group-sequential design's table of boundaries, as planned."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.document import Table
from adaptrial.base.prose import decimals_for, listing, number, probability
from adaptrial.decisions import GroupSequential, Superiority
from adaptrial.decisions.sequential.plan import SequentialPlan
from adaptrial.decisions.sequential.solver import Bounds
from adaptrial.models.adjustment import Adjustment
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.frequentist.armitage import FARTHEST, is_capped, upper_tail

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

Columns = dict[str, Callable[[Any], str]]
CAPPED = (
    f"An efficacy bound is capped at z = {FARTHEST:g}, a p-value of 6e-16, where the spending "
    "function's own is higher. Only an overwhelming effect could stop the trial there."
)


class Boundary(NamedTuple):
    """At one look. A bound that it does not have is NaN."""

    look: int
    planned: int  # in the unit of the schedule
    information_fraction: float
    efficacy_bound: float
    efficacy_p: float  # the nominal one-sided p-value at that bound
    alpha_spent: float  # so far, over all arms and sides
    futility_bound: float
    futility_p: float
    beta_spent: float


def planned_boundaries(protocol: "Protocol") -> list[Boundary]:
    """There are none unless each arm's z is compared with the bounds of a spending test."""
    rule = protocol.decisions.superiority
    if not isinstance(rule, GroupSequential):
        return []
    return boundary_rows(protocol, rule.plan, rule.plan.planned, np.array(rule.plan.fractions))


def boundary_rows(
    protocol: "Protocol", plan: SequentialPlan, bounds: Bounds, fractions: Floats
) -> list[Boundary]:
    """The beta that is spent is known only for the plan's own bounds."""
    is_planned = tuple(fractions) == plan.fractions and np.allclose(
        bounds.efficacy, plan.planned.efficacy
    )
    columns = (
        protocol.schedule.looks[: len(fractions)],
        np.round(fractions, 8).tolist(),
        *zip(*map(with_nominal_p, bounds.efficacy), strict=True),
        alpha_spent(protocol, plan, bounds, fractions).tolist(),
        *zip(*map(with_nominal_p, bounds.futility), strict=True),
        plan.beta_spent.tolist() if is_planned else [math.nan] * len(fractions),
    )
    return [Boundary(look, *row) for look, row in enumerate(zip(*columns, strict=True), start=1)]


def alpha_spent(
    protocol: "Protocol", plan: SequentialPlan, bounds: Bounds, fractions: Floats
) -> Floats:
    """Over all arms and sides, unless a graph gives each hypothesis a level of its own."""
    if protocol.analysis.testing_order:
        return bounds.alpha_spent
    return plan.familywise_spent(bounds, fractions)


def with_nominal_p(z: float) -> tuple[float, float]:
    return (float(z), float(upper_tail(np.array(z)))) if math.isfinite(z) else (math.nan, math.nan)


def small_probability(value: float) -> str:
    """To three significant digits, as far as eight decimals allow."""
    return probability(value, min(max(decimals_for(value) + 1, 4), 8) if value > 0 else 4)


def _efficacy_bound(row: Any) -> str:
    return f"{FARTHEST:g} (cap)" if is_capped(row.efficacy_bound) else number(row.efficacy_bound, 4)


def bound_columns(rows: Sequence[Any]) -> Columns:
    """Those that a design's table shares with a trial's."""
    columns: Columns = {
        "Efficacy z": _efficacy_bound,
        "Efficacy p": lambda row: small_probability(row.efficacy_p),
        "α spent": lambda row: small_probability(row.alpha_spent),
    }
    if any(math.isfinite(row.futility_bound) for row in rows):
        columns["Futility z"] = lambda row: number(row.futility_bound, 4)
        columns["Futility p"] = lambda row: small_probability(row.futility_p)
    return columns


def boundary_columns(rows: Sequence[Boundary]) -> Columns:
    columns: Columns = {
        "Look": lambda row: str(row.look),
        "Planned at": lambda row: f"{row.planned:,}",
        "Information": lambda row: number(row.information_fraction, 3),
        **bound_columns(rows),
    }
    if any(math.isfinite(row.beta_spent) for row in rows):
        columns["β spent"] = lambda row: small_probability(row.beta_spent)
    return columns


def boundary_note(
    protocol: "Protocol",
    rows: Sequence[Any],
    level: str = "that look's α",
    weighted: str | None = None,
) -> str:
    """`level` is that of the bounds under a testing order. For `weighted`, see `weighting_note`."""
    rule = protocol.decisions.superiority
    if not isinstance(rule, GroupSequential):  # it was amended away
        return ""
    over = ["all arms"] * (rule.plan.family.comparisons > 1) + ["both sides"] * (rule.sides == 2)
    spent = f"cumulative, over {' and '.join(over)}" if over else "cumulative"
    if protocol.analysis.testing_order:
        spent = f"cumulative, for one hypothesis at {level}"
    harm = " The bound for harm is minus that for efficacy." if rule.sides == 2 else ""
    cap = f" {CAPPED}" if any(is_capped(row.efficacy_bound) for row in rows) else ""
    return (
        "Information is a fraction of the planned maximum. Each bound is given as z, which is "
        f"positive for benefit, and as a nominal one-sided p-value. The error spent is {spent}."
        f"{harm}{_test_named(protocol, rule, weighted)}{cap}"
    )


def planned_note(protocol: "Protocol", rows: Sequence[Boundary]) -> str:
    """Under a design's table, which has only the primary endpoint's information fractions."""
    note = boundary_note(protocol, rows, planned_level(protocol))
    read = protocol.decisions.read_by(Superiority)
    further = [protocol.label_of(name) for name in read if name != PRIMARY_ENDPOINT]
    if not further:
        return note
    return (
        f"{note} These are the bounds at the planned information of "
        f"{protocol.label_of(PRIMARY_ENDPOINT)}. For {listing(further, most=20)} they can differ, "
        "as each endpoint spends by its own outcomes or events."
    )


def planned_level(protocol: "Protocol") -> str:
    """That of the superiority rule's planned bounds, in words. It is blank under other rules."""
    rule = protocol.decisions.superiority
    return f"a one-sided α of {rule.plan.level:.4g}" if isinstance(rule, GroupSequential) else ""


def _test_named(protocol: "Protocol", rule: GroupSequential, weighted: str | None) -> str:
    if not protocol.decisions.has_plain_superiority:
        return ""
    outcome = protocol.outcome
    if rule.statistic == "classical":
        name = outcome.measure(outcome.scales[0]).test_name(Adjustment())
    elif outcome.visit_names:
        name = "that of the mixed model for repeated measures"
    else:
        name = _primary_test(protocol, rule)
    note = weighting_note(protocol, weighted) if has_weighted_test(protocol) else ""
    return f" The test is {name}.{note}" if name else ""


def _primary_test(protocol: "Protocol", rule: GroupSequential) -> str | None:
    margin = rule.benefit(protocol.outcome)
    scale = margin.scale if margin.size else protocol.scale
    return protocol.outcome.measure(scale).test_name(protocol.adjustment)


def has_weighted_test(protocol: "Protocol") -> bool:
    """Whether the looks' test has a name of its own, and takes the primary analysis's weights."""
    rule = protocol.decisions.superiority
    if not isinstance(rule, GroupSequential) or rule.statistic == "classical":
        return False
    return _primary_test(protocol, rule) is not None


def weighting_note(protocol: "Protocol", where: str | None = None) -> str:
    """It follows a test's name. `where` says where that was weighted; a plan has None."""
    weighted = " It is propensity-weighted, and so not the ordinary test,"
    if where is not None:
        return where and f"{weighted} {where}, as the allocation probabilities had changed."
    if protocol.allocation.adaptive or protocol.is_per_participant:
        return f"{weighted} once the allocation has adapted."
    return f"{weighted} once another arm has closed or opened." * (len(protocol.arms) > 2)


def as_table(rows: Sequence[Any], columns: Columns, note: str = "") -> Table:
    return Table(
        list(columns), [[cell(row) for cell in columns.values()] for row in rows], note=note
    )
