"""The checks of a testing order, and of each endpoint's own test."""

from typing import TYPE_CHECKING

from adaptrial.base.errors import Problems, ProtocolError
from adaptrial.base.prose import counted
from adaptrial.base.spec import inside
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.multiplicity.graph import ROUNDING, Graph
from adaptrial.decisions.multiplicity.hypotheses import MultipleTest
from adaptrial.decisions.multiplicity.procedures import (
    MOST_IN_CLOSURE,
    Parametric,
    Simes,
)
from adaptrial.decisions.rules.sequential import check_by_look
from adaptrial.decisions.rules.sequential_futility import BetaSpending, SequentialFutility
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.protocol import spending
from adaptrial.protocol.endpoints.endpoint import Endpoint
from adaptrial.protocol.endpoints.testing import EndpointTest
from adaptrial.protocol.multiplicity.hypotheses import (
    claim_endpoints,
    has_joint_spending,
    hypotheses_of,
)

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

ORDER = "analysis.testing_order"
USUAL_ALPHA, MOST_AS_LEVELS = 0.05, 0.25


def check(protocol: "Protocol") -> None:
    """Of a protocol whose rules and endpoints are sound."""
    graph, problems = protocol.analysis.graph, Problems()
    if graph:
        inside(ORDER, hypotheses_of, protocol)
    _check_claim(protocol)
    for endpoint in protocol.endpoints or ():
        field = f"endpoints.{endpoint.name}.test"
        problems.passes(field, _check_own_test, protocol, endpoint, protocol.tests)
    problems.raise_if_any()
    for name, test in protocol.tests.items():
        stated = spending.stated_test(protocol, name)
        inside(f"endpoints.{name}.test" if stated else ORDER, _check_test, protocol, name, test)
    if graph and protocol.multiple_test:
        inside(ORDER, _check_graph, protocol, graph, protocol.multiple_test)


def _check_claim(protocol: "Protocol") -> None:
    rule, futility = protocol.decisions.superiority, protocol.decisions.futility
    if not isinstance(rule, GroupSequential):
        return
    if rule.co_primary and not has_joint_spending(protocol):
        problem = 'needs an endpoint with role = "primary". Add one, or remove this.'
        raise ProtocolError("decisions.superiority.co_primary", problem)
    named = futility.endpoint if isinstance(futility, SequentialFutility) else None
    if named and named not in claim_endpoints(protocol):
        problem = "must be one that the superiority rule tests. Or use a posterior probability."
        raise ProtocolError("decisions.futility.endpoint", problem)
    for name in protocol.primary_endpoints[1:]:
        spending.own_test(protocol, rule, name)  # which raises what planning has passed over


def _check_own_test(
    protocol: "Protocol", endpoint: Endpoint, tests: ByEndpoint[GroupSequential]
) -> None:
    rule, own = (
        protocol.decisions.superiority,
        endpoint.test or EndpointTest(),
    )
    if own != EndpointTest() and endpoint.name not in tests:
        raise ProtocolError(
            "",
            "would not be used, as no p-value of this endpoint is tested. Add the endpoint to "
            "testing_order, or remove this.",
        )
    if own.events and not endpoint.outcome.follow_up.accrues:
        raise ProtocolError("events", "is for a time to an event. Remove it.")
    if not isinstance(rule, GroupSequential):
        return
    spends_beta = any(
        isinstance(each, BetaSpending) and each.reads_endpoint == endpoint.name
        for each in protocol.decisions.rules
    )
    if spends_beta and endpoint.outcome.follow_up.accrues and not own.events:
        problem = "is required, as beta spending needs the planned number of events."
        raise ProtocolError("events", f"{problem} State it, as in test = {{ events = 300 }}.")
    if rule.endpoint == endpoint.name and own != EndpointTest(events=own.events):
        raise ProtocolError("", "takes only events, as the superiority rule is this test.")
    if endpoint.role == "primary" and rule.margin is not None and own.margin is None:
        problem = f"is required, as the superiority rule's is for {protocol.label_of('outcome')}."
        raise ProtocolError("margin", f"{problem} State this endpoint's, even if it is no effect.")


def _check_test(protocol: "Protocol", endpoint: str, test: GroupSequential) -> None:
    """An endpoint that decides is tested to the end. Another may have its last test earlier."""
    looks = len(protocol.schedule.looks)
    check_by_look("spending", test.spending, looks)
    if test.looks and test.looks[-1] > looks:
        problem = f"names look {test.looks[-1]}, and the schedule has {counted(looks, 'look')}."
        raise ProtocolError("looks", f"{problem} Number them from 1.")
    if endpoint not in claim_endpoints(protocol) and test.looks:
        looks = test.looks[-1]
    if isinstance(test.spending, tuple):
        test = test.replace(spending=test.spending[:looks])
    test.check(protocol.outcomes[endpoint], looks)


def _check_graph(protocol: "Protocol", graph: Graph, test: MultipleTest) -> None:
    rule, weights = protocol.decisions.superiority, test.procedure.graph
    if graph.alpha not in (None, test.procedure.alpha):
        problem = f"differs from the superiority rule's one-sided {test.procedure.alpha:g}."
        raise ProtocolError("alpha", f"{problem} Remove it here.")
    _check_weights(graph, test.procedure.alpha)
    for place, each in enumerate(test.hypotheses):
        name = f"{each.endpoints[0]!r} for {protocol.arm_names[each.arm]}"
        if test.has_p_value(each) and not weights.greatest_weight(place):
            raise ProtocolError(
                "", f"never gives {name} any alpha. Add a weight, or an edge to it."
            )
        if not (test.has_p_value(each) or weights.weights[place]):
            raise ProtocolError(
                "",
                f"makes {name} wait for another hypothesis, which is not supported with a "
                "posterior threshold. Put it first, give it a weight, or use alpha spending.",
            )
    if graph.test != "bonferroni" and weights.size > MOST_IN_CLOSURE:
        raise ProtocolError(
            "test",
            f"is supported for at most {MOST_IN_CLOSURE} hypotheses, as it tests every "
            f'intersection (got {weights.size}). Use "bonferroni".',
        )
    if isinstance(rule, GroupSequential) and rule.multiplicity and graph.test != "bonferroni":
        raise ProtocolError("test", 'conflicts with multiplicity = "bonferroni". Remove one.')
    if isinstance(test.procedure, Parametric) and not test.procedure.groups:
        raise ProtocolError(
            "test",
            "needs several arms whose correlation on an endpoint is fixed by the design, which "
            'adaptive allocation, late arms and co-primary endpoints prevent. Use "bonferroni".',
        )
    if isinstance(test.procedure, Simes):
        _check_simes(protocol, test)


def _check_weights(graph: Graph, alpha: float) -> None:
    """Weights that add up to no more than a two-sided alpha were surely meant as levels."""
    total = graph.total_weight
    if total <= min(max(2 * alpha, USUAL_ALPHA), MOST_AS_LEVELS) + ROUNDING:
        shares = ", ".join(f"{n} = {w / total:.10g}" for n, w in (graph.weights or {}).items())
        raise ProtocolError(
            "weights",
            f"add up to {total:.10g}, so they look like significance levels, and would leave "
            f"{100 * (1 - total):.4g}% of alpha unused. They are shares of the one-sided alpha of "
            f"{alpha:g}. Divide each by their sum: {shares}.",
        )


def _check_simes(protocol: "Protocol", test: MultipleTest) -> None:
    """Its level is known to be kept by positively correlated z statistics, and not beyond that."""
    is_repeated = any(len(each.plan.tested_looks) > 1 for each in protocol.tests.values())
    is_joint = any(len(each.endpoints) > 1 and test.has_p_value(each) for each in test.hypotheses)
    if is_repeated or is_joint:
        what = "a hypothesis tested at several looks" if is_repeated else "co-primary endpoints"
        raise ProtocolError("test", f'"simes" is not supported with {what}. Use "bonferroni".')
