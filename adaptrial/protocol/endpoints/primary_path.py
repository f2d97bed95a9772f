"""Whether the primary endpoint's known outcomes explain the course of a trial.

The stage-wise ordering, the parametric bootstrap and the randomization tests each suppose that they
do. This alone says which of those still apply where something else takes part.
"""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Self

from adaptrial.allocation import AllocationRule, Thompson
from adaptrial.base.prose import listing
from adaptrial.decisions import AllOf, Decisions, GroupSequential, Superiority
from adaptrial.decisions.criteria import Criterion
from adaptrial.decisions.rule import DecisionRule
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import features
from adaptrial.protocol.endpoints.early_outcomes import informing

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


@dataclass(frozen=True)
class Influences:
    """What else can act before the last look. An endpoint that is only reported does nothing."""

    claim: bool  # a further endpoint has a part in a claim of superiority, or in its prediction
    close: bool  # a rule on one can close an arm, or stop the trial, with no such claim
    steer: bool  # the allocation, or a selection of arms, follows one
    inform: bool  # early outcomes inform a posterior that a rule or the allocation reads
    alpha: bool  # a graph sets the level of a claim's spending test
    size: bool  # enrollment can stop, and the final analysis come later
    resize: bool  # the maximum sample size can be re-estimated

    @classmethod
    def of(cls, protocol: "Protocol") -> Self:
        decisions, interim = protocol.decisions, range(protocol.schedule.last_look)
        rules = [rule for rule in decisions.rules if any(map(rule.is_on, interim))]
        others = [rule for rule in rules if rule.reads_endpoint != PRIMARY_ENDPOINT]
        own = (rule for rule in rules if rule.reads_endpoint == PRIMARY_ENDPOINT)
        reads_posterior = any(rule.reads_posterior or rule.is_predictive for rule in own)
        followed = [protocol.allocation_endpoint]
        followed += [decisions.selection.reads_endpoint] if decisions.selection else []
        projects_others = not decisions.has_plain_superiority and any(
            rule.is_predictive for rule in rules
        )
        return cls(
            claim=projects_others or any(isinstance(rule, Superiority) for rule in others),
            close=any(not isinstance(rule, Superiority) for rule in others),
            steer=any(name != PRIMARY_ENDPOINT for name in followed),
            inform=PRIMARY_ENDPOINT in informing(protocol)
            and (reads_posterior or protocol.allocation.adaptive),
            alpha=any(isinstance(rule, GroupSequential) for rule in rules)
            and _shares_alpha(protocol),
            size=bool(decisions.expected_success),
            resize=bool(protocol.as_planned.schedule.resize),
        )

    @property
    def has_other_endpoints(self) -> bool:
        return self.claim or self.close or self.steer or self.inform or self.alpha

    @property
    def leave_ordering(self) -> bool:
        """Whether a contrast that no other endpoint has ended keeps its stage-wise ordering.

        A stop that knows of pending outcomes is not independent of them, as that ordering needs.
        """
        return not (self.claim or self.inform or self.alpha or self.size)

    @property
    def why_no_bootstrap(self) -> str | None:
        """Otherwise `primary_alone` shows the bias of the primary endpoint's own rules."""
        if self.claim:
            return "a claim of superiority reads further endpoints"
        if self.size and self.resize:
            return "enrollment can both stop for expected success and be extended"
        return None


def influence_on_claim(protocol: "Protocol") -> str:
    """How a further endpoint can change whether an arm is declared superior. Empty if none can."""
    if not protocol.endpoints:
        return ""
    read = protocol.decisions.read_by_any | set(protocol.primary_endpoints)
    if others := [protocol.label_of(name) for name in protocol.further_views if name in read]:
        return f"the decisions read {listing(others)}"
    influences = Influences.of(protocol)
    if influences.steer:
        return "the allocation or the selection of arms follows a further endpoint"
    if PRIMARY_ENDPOINT in informing(protocol) or protocol.outcome.visit_names:
        return "early outcomes inform the primary endpoint"
    if isinstance(protocol.decisions.superiority, GroupSequential) and _shares_alpha(protocol):
        return "the primary endpoint's test shares its alpha with others"
    return ""


def claims_by_multiple_test(protocol: "Protocol") -> bool:
    """Whether only the multiple test's p-values show a claim, and not each latest interval."""
    rule = protocol.decisions.superiority
    return isinstance(rule, GroupSequential) and (
        _shares_alpha(protocol) or rule.co_primary == "any_look"
    )


def _shares_alpha(protocol: "Protocol") -> bool:
    """Whether a claim has anything but all of it, which one that comes first in an order has."""
    test = protocol.multiple_test
    return test is not None and test.procedure.graph.weights[test.is_claim].tolist() != [1]


def primary_alone(protocol: "Protocol") -> "Protocol":
    """The design with one endpoint, and with those of its rules that need no other.

    An allocation that follows another endpoint stays equal here.
    """
    if not protocol.endpoints:
        return protocol
    schedule, analysis = protocol.schedule, protocol.analysis.replace(testing_order=None)
    if not features.SURVIVAL.is_in(protocol):  # whose limit was for a further endpoint
        schedule = schedule.replace(follow_up=None)
    if not protocol.outcome.visit_names:
        analysis = analysis.replace(degrees_of_freedom=None, covariates_by_visit=None)
    allocation = protocol.allocation
    if protocol.allocation_endpoint != PRIMARY_ENDPOINT:  # its rule may not suit the primary one
        options = {each.name: getattr(allocation, each.name) for each in fields(AllocationRule)}
        allocation = Thompson(**options).replace(endpoint=None, tempering=0.0, suspend_below=0.0)
    return protocol.replace(
        allocation=allocation,
        outcome=protocol.outcome.alone(),
        endpoints=None,
        schedule=schedule,
        decisions=_primary_decisions(protocol.decisions),
        analysis=analysis,
        scenarios={},
        data={},
    )


def _primary_decisions(decisions: Decisions) -> Decisions:
    """Of a spending test on co-primary endpoints, the primary's own stays for its lower bounds."""
    rules: dict[str, object] = {
        name: _on_primary(decisions.criteria[name]) for name in decisions.stated
    }
    if isinstance(test := decisions.rule(Superiority), GroupSequential):
        rules["superiority"] = test.replace(co_primary=None)
    if rules.get("superiority") is None:  # and so are the rules that project it
        rules |= dict.fromkeys(rule.name for rule in decisions.rules if rule.is_predictive)
        rules["on_superiority"] = "stop"
    return decisions.replace(**rules)


def _on_primary(criterion: Criterion) -> Criterion | None:
    if isinstance(criterion, DecisionRule):
        return criterion if criterion.reads_endpoint == PRIMARY_ENDPOINT else None
    parts = [own for part in criterion.parts if (own := _on_primary(part))]
    if not parts or (isinstance(criterion, AllOf) and len(parts) < len(criterion.parts)):
        return None
    return criterion.with_unchecked(parts=tuple(parts)) if len(parts) > 1 else parts[0]
