"""A protocol without the fields that only repeat what the rest of it implies.

These are the defaults of the fields for several endpoints. Its fingerprint is taken of this form.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from adaptrial.base.spec import FrozenMap
from adaptrial.decisions import Decisions, Graph, GroupSequential, Harm
from adaptrial.decisions.criteria import mapped, on_endpoints, rules_in
from adaptrial.decisions.multiplicity.graph import read_testing_order
from adaptrial.decisions.rule import DecisionRule
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.scales import NO_MARGIN
from adaptrial.protocol.analysis import Analysis
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.endpoints.endpoint import Endpoint
from adaptrial.protocol.endpoints.testing import EndpointTest
from adaptrial.protocol.multiplicity import planning

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def short_form(protocol: "Protocol") -> "Protocol":
    """Only to be written out: what it has derived is still that of the protocol as stated."""
    allocation = protocol.allocation
    return protocol.with_unchecked(
        endpoints=[_endpoint(protocol, each) for each in visits.declared(protocol.endpoints) or ()],
        allocation=allocation.with_unchecked(endpoint=_unless_primary(allocation.endpoint)),
        decisions=_decisions(protocol.decisions),
        analysis=_analysis(protocol),
    )


def _unless_primary(endpoint: str | None) -> str | None:
    return None if endpoint == PRIMARY_ENDPOINT else endpoint


def _endpoint(protocol: "Protocol", endpoint: Endpoint) -> Endpoint:
    short = endpoint.with_unchecked(
        outcome=endpoint.outcome.with_unchecked(unit=None),  # which can only be the primary's
        informs=_unless_primary(endpoint.informs),
        test=_test(protocol, endpoint),
    )
    untimed, schedule = short.with_unchecked(delay=None, lag=None), protocol.schedule
    return untimed if untimed.own_schedule(schedule) == short.own_schedule(schedule) else short


def _test(protocol: "Protocol", endpoint: Endpoint) -> EndpointTest | None:
    if endpoint.test is None or endpoint.name not in protocol.tests:
        return None
    implied = dict.fromkeys(_implied_in_test(protocol, endpoint))
    short = endpoint.test.with_unchecked(**implied)
    return None if short == EndpointTest() else short


def _implied_in_test(protocol: "Protocol", endpoint: Endpoint) -> list[str]:
    own, rule = protocol.tests[endpoint.name], protocol.decisions.superiority
    usual = planning.usual_test(protocol)
    if isinstance(rule, GroupSequential) and endpoint.role == "primary":
        usual = rule
    implied, every = list[str](), tuple(range(1, len(protocol.schedule.looks) + 1))
    if own.spending == usual.spending:
        names = "spending", "gamma", "delta"
        implied += [name for name in names if getattr(own, name) == getattr(usual, name)]
    if (own.looks or every) == (usual.looks or every):
        implied.append("looks")
    # Even a margin of 0 can take an endpoint's arms out of a parametric test's groups.
    graph = protocol.analysis.graph
    is_grouped = own.margin is not None and graph is not None and graph.test == "parametric"
    if own.benefit(endpoint.outcome) == NO_MARGIN and not is_grouped:
        implied += ["margin", "scale"]
    elif own.scale == "difference":
        implied.append("scale")
    return implied


def _decisions(decisions: Decisions) -> Decisions:
    changes: dict[str, object] = {
        name: mapped(criterion, lambda rule: _rule(decisions, rule))
        for name, criterion in decisions.stated.items()
    }
    if select := decisions.selection:
        changes["select"] = select.with_unchecked(endpoint=_unless_primary(select.endpoint))
    return decisions.with_unchecked(**changes)


def _rule(decisions: Decisions, rule: DecisionRule) -> DecisionRule:
    if isinstance(rule, Harm) and rule.margin == 0 and rule.on == "difference":
        rule = rule.with_unchecked(margin=None)
    unnamed = rule.with_unchecked(endpoint=None)
    read = [each.reads_endpoint for each in rules_in(on_endpoints(unnamed, decisions.roles))]
    return unnamed if read == [rule.endpoint] else rule


def _analysis(protocol: "Protocol") -> Analysis:
    plan = protocol.analysis
    return plan.with_unchecked(
        testing_order=plan.graph and read_testing_order(_graph(protocol, plan.graph)),
        degrees_of_freedom=None if plan.uses_kenward_roger else plan.degrees_of_freedom,
        covariates_by_visit=plan.covariates_by_visit or None,
    )


def _graph(protocol: "Protocol", graph: Graph) -> Graph:
    """Every hypothesis is still named, as each must have a weight or an edge that leads to it."""
    edges = {name: _positive(shares) for name, shares in (graph.edges or {}).items()}
    return graph.with_unchecked(
        weights=_positive(graph.weights or {}) or None,
        edges=FrozenMap({name: shares for name, shares in edges.items() if shares}) or None,
        alpha=None if graph.alpha == planning.usual_alpha(protocol) else graph.alpha,
    )


def _positive(shares: Mapping[str, float]) -> FrozenMap[float]:
    return FrozenMap({name: share for name, share in shares.items() if share})
