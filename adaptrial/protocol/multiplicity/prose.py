"""A protocol's multiple test in words."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from adaptrial.base.prose import listing
from adaptrial.decisions import Graph, GroupSequential
from adaptrial.decisions.multiplicity.hypotheses import MultipleTest
from adaptrial.protocol.multiplicity.hypotheses import claim_endpoints
from adaptrial.protocol.spending import stated_test

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def describe(protocol: "Protocol") -> Iterator[str]:
    test, graph, claim = protocol.multiple_test, protocol.analysis.graph, claim_endpoints(protocol)
    if test and len(claim) > 1 and not test.claims_by_posterior:
        when = "each at any look" if test.at_any_look else "all at the same look"
        yield f"The co-primary endpoints must pass {when}, so they do not split α."
        if not test.at_any_look and len(protocol.schedule.looks) > 1:
            yield "One that passes with all its planned information need not pass again."
    if test and graph:
        yield from _graph(protocol, graph, test)
    for name, own in protocol.tests.items():
        if name not in claim or not protocol.decisions.superiority:
            yield _own_test(protocol, name, own)
        if (stated := stated_test(protocol, name)) and stated.events:
            label = protocol.label_of(name)
            yield f"The information fraction for {label} is its share of {stated.events:,} events."
    secondary = (name for name, role in protocol.roles.items() if role == "secondary")
    if untested := [name for name in secondary if name not in (*protocol.tests, *claim)]:
        labels = listing(map(protocol.label_of, untested), most=20)
        yield f"No confirmatory claim is made for {labels}, which no testing order includes."


def notes(protocol: "Protocol") -> Iterator[str]:
    graph = protocol.analysis.graph
    if graph and (total := round(graph.total_weight, 2)) < 0.99:  # thirds may be typed as 0.33
        yield (
            f"The testing order's weights add up to {total:g}, so {1 - total:.0%} of α is never "
            "used. They are shares of α: make them add up to 1, unless the rest is spent elsewhere."
        )


def _graph(protocol: "Protocol", graph: Graph, test: MultipleTest) -> Iterator[str]:
    def label(name: str) -> str:
        if name not in protocol.endpoint_names:
            return name
        own = next(each.endpoints for each in test.hypotheses if name in each.endpoints)
        return " with ".join(map(protocol.label_of, own))

    def shares(values: Mapping[str, float], word: str) -> str:
        each = (f"{share:.4g} {word} {label(name)}" for name, share in values.items() if share)
        return listing(each, most=60)

    alpha = f"a familywise one-sided α of {test.procedure.alpha:g}"
    if graph.order:
        order = ", then ".join(map(label, graph.order))
        yield f"Hypotheses are tested in a fixed order, at {alpha}: {order}."
    else:
        weights = shares(graph.weights or {}, "for")
        yield f"Hypotheses are tested by a graph, at {alpha}, with the weights {weights}."
        for name, edges in (graph.edges or {}).items():
            if any(edges.values()):
                yield f"Once rejected, {label(name)} passes on {shares(edges, 'to')}."
    if len(protocol.contrasts) > 1 and graph.names[0] in protocol.endpoint_names:
        yield (
            "Each arm begins with an equal share of α, and what is not passed on within an arm "
            "goes to the others."
        )
    if protocol.decisions.superiority and not test.procedure.graph.weights[test.is_claim].any():
        yield "The superiority rule has no α until another hypothesis has passed it some."
    if graph.test != "bonferroni":
        yield f"Each intersection of hypotheses has a {test.procedure.name} test."
    if test.claims_by_posterior:
        yield (
            "The posterior threshold rejects the primary hypothesis in place of a p-value, so the "
            "familywise error is controlled only if its own type I error is within its share of α."
        )


def _own_test(protocol: "Protocol", endpoint: str, test: GroupSequential) -> str:
    looks = [look + 1 for look in test.plan.tested_looks]
    which = test.describe_test(protocol.outcomes[endpoint])
    text = f"For {protocol.label_of(endpoint)}, {which}"
    if len(looks) == 1:
        return f"{text} is made at look {looks[0]} only."
    every = len(looks) == len(protocol.schedule.looks)
    at = "every look" if every else f"looks {listing(looks, most=20)}"
    return f"{text} spends its share of α at {at}, by {test.efficacy.describe()}."
