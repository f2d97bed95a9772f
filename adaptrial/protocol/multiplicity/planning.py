"""A protocol's multiple test, and each endpoint's group-sequential test."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from adaptrial.decisions import GroupSequential, Superiority
from adaptrial.decisions.criteria import is_on
from adaptrial.decisions.multiplicity.hypotheses import Hypothesis, MultipleTest
from adaptrial.decisions.multiplicity.procedures import (
    Bonferroni,
    Correlated,
    Parametric,
    Procedure,
    Simes,
)
from adaptrial.decisions.sequential.dunnett import Family
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.protocol import spending
from adaptrial.protocol.multiplicity.hypotheses import (
    claim_endpoints,
    has_joint_spending,
    hypotheses_of,
)

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def alpha_of(protocol: "Protocol") -> float:
    """The one-sided familywise error."""
    rule, graph = protocol.decisions.superiority, protocol.analysis.graph
    if graph and graph.alpha and not isinstance(rule, GroupSequential):
        return graph.alpha
    return usual_alpha(protocol)


def usual_alpha(protocol: "Protocol") -> float:
    """That of a testing order which states none."""
    rule = protocol.decisions.superiority
    if isinstance(rule, GroupSequential):
        return rule.one_sided_alpha
    return round((1 - protocol.analysis.level) / 2, 12)


def tests_of(protocol: "Protocol") -> ByEndpoint[GroupSequential]:
    """For each endpoint whose z is set beside bounds. A secondary one's plan has all of alpha."""
    parts, found = protocol.decisions.parts(Superiority), ByEndpoint[GroupSequential]()
    found |= {rule.reads_endpoint: rule for rule in parts if isinstance(rule, GroupSequential)}
    if protocol.analysis.graph is None:
        return found
    decided, usual = claim_endpoints(protocol) if parts else (), usual_test(protocol)
    counts, family = spending.planned_counts(protocol), Family(len(protocol.contrasts))
    named = (name for each in hypotheses_of(protocol)[0] for name in each.endpoints)
    for name in dict.fromkeys(name for name in named if name not in decided):
        found[name] = spending.own_test(protocol, usual, name).planned(counts, family)
    return found


def usual_test(protocol: "Protocol") -> GroupSequential:
    """That of an endpoint in the testing order which states none of its own."""
    rule, last = protocol.decisions.superiority, protocol.schedule.last_look
    if isinstance(rule, GroupSequential):
        return rule.one_sided()
    claim = protocol.decisions.criterion(Superiority)
    looks = [look + 1 for look in range(last) if claim and is_on(claim, look)]
    return GroupSequential(spending="pocock", alpha=alpha_of(protocol), looks=[*looks, last + 1])


def multiple_test_of(protocol: "Protocol") -> MultipleTest | None:
    rule, graph = protocol.decisions.superiority, protocol.analysis.graph
    if graph is None and not has_joint_spending(protocol):
        return None
    (hypotheses, weights), alpha = hypotheses_of(protocol), alpha_of(protocol)
    procedure: Procedure = Bonferroni(weights, alpha)
    if graph and graph.test == "simes":
        procedure = Simes(weights, alpha)
    elif graph and graph.test == "parametric":
        procedure = Parametric(weights, alpha, tuple(_correlated(protocol, hypotheses)))
    if isinstance(rule, GroupSequential):
        return MultipleTest(hypotheses, procedure, at_any_look=rule.co_primary == "any_look")
    return MultipleTest(hypotheses, procedure, claims_by_posterior=rule is not None)


def _correlated(protocol: "Protocol", hypotheses: Sequence[Hypothesis]) -> Iterator[Correlated]:
    """Co-primary endpoints are in no group, as two arms may each fail on a different one."""
    arms = [arm for arm, _ in protocol.contrasts]
    for name, test in protocol.tests.items():
        members = [place for place, each in enumerate(hypotheses) if each.endpoints == (name,)]
        loadings = spending.family_of(protocol, test).loadings
        if loadings and len(members) > 1:
            own = [loadings[arms.index(hypotheses[place].arm)] for place in members]
            yield Correlated(members, own, test.plan.dunnett_exponent)


def decisive_endpoints(protocol: "Protocol") -> set[str]:
    """Those that a rule reads, or that are tested, at the last look."""
    last = protocol.schedule.last_look
    tested = {name for name, test in protocol.tests.items() if test.is_on(last)}
    return protocol.decisions.endpoints_read(last) | tested
