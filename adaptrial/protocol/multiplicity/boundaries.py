"""Each tested endpoint's planned bounds, at the levels that a testing order can give it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing
from adaptrial.base.spec import Number, Positive, inside, parse, read_list
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.sequential.plan import SequentialPlan
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.boundaries import Boundary, boundary_rows, planned_boundaries
from adaptrial.protocol.spending import stated_test

if TYPE_CHECKING:
    import pandas as pd

    from adaptrial.protocol.protocol import Protocol


def boundary_frame(
    protocol: "Protocol",
    endpoint: str | None,
    alpha: float | None,
    information: Sequence[float] | None,
) -> "pd.DataFrame":
    """See `Protocol.boundaries`."""
    import pandas as pd

    rule = protocol.decisions.superiority
    is_default = endpoint is None and alpha is None and information is None
    if is_default and not (protocol.multiple_test and isinstance(rule, GroupSequential)):
        return pd.DataFrame(planned_boundaries(protocol), columns=list(Boundary._fields))
    if endpoint is None:
        endpoint = rule.reads_endpoint if isinstance(rule, GroupSequential) else PRIMARY_ENDPOINT
    if alpha is None and protocol.analysis.testing_order:
        alpha = first_level(protocol, endpoint)
    table = pd.DataFrame(endpoint_boundaries(protocol, endpoint, alpha, information))
    table = table.assign(endpoint=endpoint) if protocol.multiple_test else table
    return table if alpha is None else table.assign(alpha=alpha)


def endpoint_boundaries(
    protocol: "Protocol",
    endpoint: str,
    alpha: float | None = None,
    information: Sequence[float] | None = None,
) -> list[Boundary]:
    """Up to its last test. Bounds for futility do not follow the level, as at a real look."""
    plan = _plan_of(protocol, endpoint)
    if information is None:
        fractions = _planned_fractions(protocol, endpoint)
    else:
        fractions = inside("information", _read_fractions, protocol, plan, information)
    bounds = plan.bounds(fractions, True)
    if alpha is not None:
        total = inside("alpha", _read_level, protocol, alpha) * plan.family.comparisons
        own = plan.bounds(fractions, True, total)
        bounds = own._replace(futility=np.minimum(bounds.futility, own.efficacy))
    return boundary_rows(protocol, plan, bounds, fractions)


def first_level(protocol: "Protocol", endpoint: str) -> float:
    """The least initial level of its hypotheses. With no weight, an arm's equal share of alpha."""
    plan = _plan_of(protocol, endpoint)
    initial = (level for level, _ in _ranges(protocol, endpoint) if level)
    return min(initial, default=round(plan.level, 12))


def planned_levels(protocol: "Protocol", endpoint: str) -> dict[float, str]:
    """Its hypotheses' initial levels and the greatest that they can reach, each in words."""
    ranges = list(_ranges(protocol, endpoint))
    initial, greatest = {level for level, _ in ranges if level}, max(most for _, most in ranges)
    found = dict.fromkeys(sorted(initial), "its initial level")
    if (first := first_level(protocol, endpoint)) < greatest:
        found.setdefault(first, "once an arm's share has been passed to it")
    if greatest:
        found.setdefault(greatest, "once all that can reach it has been passed on")
    return found


def _ranges(protocol: "Protocol", endpoint: str) -> Iterator[tuple[float, float]]:
    """Each of its hypotheses' initial and greatest level."""
    assert protocol.multiple_test is not None
    procedure = protocol.multiple_test.procedure
    for place, each in enumerate(protocol.multiple_test.hypotheses):
        if endpoint in each.endpoints:
            weights = procedure.graph.weights[place], procedure.graph.greatest_weight(place)
            initial, greatest = (round(float(w) * procedure.alpha, 12) for w in weights)
            yield initial, greatest


def _plan_of(protocol: "Protocol", endpoint: str) -> SequentialPlan:
    if endpoint not in (names := list(protocol.tests)):
        remedy = f"Choose {listing(map(repr, names), 'or')}." if names else "No endpoint has."
        raise ProtocolError("endpoint", f"{endpoint!r} has no group-sequential test. {remedy}")
    return protocol.tests[endpoint].plan


def _planned_fractions(protocol: "Protocol", endpoint: str) -> Floats:
    """In step with the primary endpoint's. Planned `events` are those of its last test."""
    plan, stated = _plan_of(protocol, endpoint), stated_test(protocol, endpoint)
    fractions = np.array(plan.fractions[: plan.tested_looks[-1] + 1])
    return fractions / fractions[-1] if stated and stated.events else fractions


def _read_fractions(protocol: "Protocol", plan: SequentialPlan, values: Sequence[float]) -> Floats:
    if protocol.decisions.closed_test:
        raise ProtocolError("", "does not change a combination test's bounds. Leave it out.")
    given = read_list(values, "a list of fractions, such as [0.8, 1]")
    fractions, looks = np.array([parse(Positive, x) for x in given]), plan.tested_looks[-1] + 1
    if len(fractions) != looks or (np.diff(fractions) <= 0).any() or fractions[-1] > 1:
        problem = f"must be {counted(looks, 'rising fraction')} of at most 1"
        raise ProtocolError("", f"{problem}: one for each look up to its last test.")
    return fractions


def _read_level(protocol: "Protocol", value: float) -> float:
    if not (protocol.analysis.testing_order and protocol.multiple_test):
        raise ProtocolError("", "is for a testing order. Change the superiority rule's instead.")
    level: float = parse(Number, value)
    if not 0 < level <= (most := protocol.multiple_test.procedure.alpha):
        problem = f"must be above 0, and at most the familywise {most:g} (got {level:g})."
        raise ProtocolError("", problem)
    return level
