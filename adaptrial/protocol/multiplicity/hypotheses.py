"""A protocol's hypotheses and their graph, from its testing order and its co-primary endpoints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing, suggestion
from adaptrial.decisions import GroupSequential, Superiority
from adaptrial.decisions.criteria import needs
from adaptrial.decisions.multiplicity.hypotheses import Hypothesis
from adaptrial.decisions.multiplicity.weights import MOST_HYPOTHESES, WeightedGraph

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def claim_endpoints(protocol: "Protocol") -> tuple[str, ...]:
    """Those on which an arm must pass to be superior. With no such rule, the primary ones."""
    claim = protocol.decisions.criterion(Superiority)
    if claim is None:
        return tuple(protocol.primary_endpoints)
    return tuple(name for name in protocol.endpoint_names if needs(claim, name))


def has_joint_spending(protocol: "Protocol") -> bool:
    """Whether a spending test reads co-primary endpoints."""
    is_spending = isinstance(protocol.decisions.superiority, GroupSequential)
    return is_spending and len(protocol.primary_endpoints) > 1


def hypotheses_of(protocol: "Protocol") -> tuple[list[Hypothesis], WeightedGraph]:
    """Its errors are of the testing order. The protocol may not have been checked yet."""
    graph, claim = protocol.analysis.graph, claim_endpoints(protocol)
    arms = [arm for arm, _ in protocol.contrasts]

    def hypothesis(name: str, arm: int) -> Hypothesis:
        return Hypothesis(claim if name in claim else (name,), arm, name in claim)

    if graph is None:  # the arms split alpha equally
        weights = WeightedGraph(np.full(len(arms), 1 / len(arms)), np.zeros((len(arms),) * 2))
        return [hypothesis(claim[0], arm) for arm in arms], weights
    names, weights = graph.names, graph.weighted(graph.names)
    if names[0] in protocol.endpoint_names:
        _check_names(names, protocol.endpoint_names)
        places = [(name, arm) for name in names for arm in arms]
        weights = weights.over_arms(len(arms))
    else:
        spelled = {
            f"{name}:{protocol.arm_names[arm]}": (name, arm)
            for name in protocol.endpoint_names
            for arm in arms
        }
        _check_names(names, list(spelled if ":" in names[0] else protocol.endpoint_names))
        places = [spelled[name] for name in names]
    _check_claims(protocol, claim, places)
    if len(places) > MOST_HYPOTHESES:
        problem = f"has {len(places)} hypotheses, and at most {MOST_HYPOTHESES} are supported."
        raise ProtocolError("", f"{problem} Test fewer endpoints.")
    return [hypothesis(*place) for place in places], weights


def _check_names(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name in known:
            continue
        if any((":" in other) != (":" in name) for other in names):
            problem = 'mixes endpoints with names such as "outcome:arm". Use one form for all.'
            raise ProtocolError("", problem)
        raise ProtocolError("", f"there is no hypothesis {name!r}. {suggestion(name, known)}")


def _check_claims(
    protocol: "Protocol", claim: Sequence[str], places: Sequence[tuple[str, int]]
) -> None:
    if not claim:
        raise ProtocolError(
            "",
            "is not supported with a superiority rule that any of several endpoints can meet. Use "
            "alpha spending, and give each of those a weight.",
        )
    if joined := [name for name, _ in places if name in claim[1:]]:
        raise ProtocolError(
            "",
            f"{joined[0]!r} must pass together with {claim[0]!r}, which stands for both here. "
            f"Remove {joined[0]!r}.",
        )
    if missed := [arm for arm, _ in protocol.contrasts if (claim[0], arm) not in places]:
        arms = listing(protocol.arm_names[arm] for arm in missed)
        raise ProtocolError("", f"must include {claim[0]!r}, which decides for {arms}. Add it.")


def initial_share(protocol: "Protocol") -> float:
    """Of alpha, with which the claims begin if each has the least of their weights.

    It is 1 where they begin with none, or the testing order has a problem for the checks to report.
    """
    try:
        hypotheses, graph = hypotheses_of(protocol)
    except ProtocolError:
        return 1.0
    weights = graph.weights[[each.is_claim for each in hypotheses]]
    return round(float(weights[weights > 0].min()) * len(weights), 12) if weights.any() else 1.0
