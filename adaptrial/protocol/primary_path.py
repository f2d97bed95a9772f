"""Whether the primary endpoint's own results explain the course of a trial.

The stage-wise ordering, the parametric bootstrap and the randomization tests each suppose that they
do. This alone says which of them still apply once other endpoints take part.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from adaptrial.decisions import AllOf, Superiority
from adaptrial.decisions.criteria import Criterion
from adaptrial.decisions.rule import DecisionRule
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


@dataclass(frozen=True)
class OtherEndpoints:
    """What the further endpoints can do before the last look. By default they are only reported."""

    claim: bool = False  # they have a part in a claim of superiority
    close: bool = False  # a rule on one can close an arm, or stop the trial, with no such claim
    steer: bool = False  # the allocation, or a selection of arms, follows one
    inform: bool = False  # early ones inform the primary endpoint's posterior

    @classmethod
    def of(cls, protocol: "Protocol") -> Self:
        if not protocol.endpoints:
            return cls()
        interim = range(protocol.schedule.last_look)
        rules = [rule for rule in protocol.decisions.rules if any(map(rule.is_on, interim))]
        others = [rule for rule in rules if rule.reads_endpoint != PRIMARY_ENDPOINT]
        return cls(
            claim=any(isinstance(rule, Superiority) for rule in others),
            close=any(not isinstance(rule, Superiority) for rule in others),
        )

    @property
    def take_part(self) -> bool:
        return self.claim or self.close or self.steer or self.inform

    @property
    def leave_ordering(self) -> bool:
        """Whether a contrast that no other endpoint has ended keeps its stage-wise ordering.

        A stop that knows of pending outcomes is not independent of them, as that ordering needs.
        """
        return not (self.claim or self.inform)

    @property
    def leave_bias(self) -> bool:
        """Whether `primary_alone` shows the bias that the primary endpoint's own rules cause."""
        return not (self.claim or self.steer)


def primary_alone(protocol: "Protocol") -> "Protocol":
    """The design with one endpoint, and with those of its rules that need no other."""
    if not protocol.endpoints:
        return protocol
    decisions = protocol.decisions
    rules = {name: _on_primary(decisions.criteria[name]) for name in decisions.stated}
    return protocol.replace(
        endpoints=None,
        decisions=decisions.replace(**rules),
        scenarios={},
        data={},
    )


def _on_primary(criterion: Criterion) -> Criterion | None:
    if isinstance(criterion, DecisionRule):
        return criterion if criterion.reads_endpoint == PRIMARY_ENDPOINT else None
    parts = [own for part in criterion.parts if (own := _on_primary(part))]
    if not parts or (isinstance(criterion, AllOf) and len(parts) < len(criterion.parts)):
        return None
    return criterion.with_unchecked(parts=tuple(parts)) if len(parts) > 1 else parts[0]
