"""Decision rules in combination, such as one rule on each of several co-primary endpoints."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import PlainValidator

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Spec, read_list, spec
from adaptrial.decisions.rule import DecisionRule

Value = TypeVar("Value")


class Assessment(NamedTuple):
    """Of each (trial, arm). Both of two are as strong as the weaker, and either as the stronger."""

    met: Mask
    strength: Floats  # by which arms that meet the same criterion are ranked

    def __and__(self, other: "Assessment") -> "Assessment":
        return Assessment(self.met & other.met, np.minimum(self.strength, other.strength))

    def __or__(self, other: "Assessment") -> "Assessment":
        return Assessment(self.met | other.met, np.maximum(self.strength, other.strength))


def _parts(value: Any) -> tuple[Any, ...]:
    if not (parts := tuple(read_list(value, "a list of rules"))):
        raise ProtocolError("", "is empty. List the rules to combine.")
    return parts


@spec
class Combined(Spec):
    """Rules of one kind that act together.

    Parameters
    ----------
    parts : sequence
        Each is a rule, its table or its probability, or else a further `AllOf` or `AnyOf`.
    """

    parts: Annotated[Sequence[Any], PlainValidator(_parts)]

    key: ClassVar[str]  # in a protocol's file
    conjunction: ClassVar[str]

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        return {self.key: Spec.to_table(self, defaults=defaults)["parts"]}


@spec
class AllOf(Combined):
    """Acts on an arm that meets every one of several rules at the same look.

    In a protocol's file it is `{ all = [...] }`. It cannot act at a look where a part is off.

    Examples
    --------
    >>> import adaptrial as at
    >>> relevant = at.Superiority(0.5, margin=0.05)
    >>> rules = at.Decisions(superiority=at.AllOf([at.Superiority(0.975), relevant]))
    >>> len(rules.superiority.parts)
    2
    """

    key, conjunction = "all", "and"


@spec
class AnyOf(Combined):
    """Acts on an arm that meets at least one of several rules.

    In a protocol's file it is `{ any = [...] }`. Each part of a superiority rule adds to the type
    I error.

    Examples
    --------
    >>> import adaptrial as at
    >>> each = [at.Harm(0.95, endpoint="bleeding"), at.Harm(0.9, endpoint="stroke")]
    >>> len(at.Decisions(harm=at.AnyOf(each)).harm.parts)
    2
    """

    key, conjunction = "any", "or"


Criterion = DecisionRule | Combined


def assess(criterion: Criterion, apply: Callable[[Any], Value]) -> Value:
    """Joins the value of each rule by & and |. Every rule is applied, so that each is reported."""
    if isinstance(criterion, DecisionRule):
        return apply(criterion)
    join = operator.and_ if isinstance(criterion, AllOf) else operator.or_
    return reduce(join, [assess(part, apply) for part in criterion.parts])


def rules_in(criterion: Criterion | None) -> list[DecisionRule]:
    if isinstance(criterion, Combined):
        return [rule for part in criterion.parts for rule in rules_in(part)]
    return [criterion] if criterion else []


def mapped(criterion: Criterion, change: Callable[[Any], Criterion]) -> Criterion:
    """With each rule changed."""
    if isinstance(criterion, DecisionRule):
        return change(criterion)
    return criterion.with_unchecked(parts=tuple(mapped(part, change) for part in criterion.parts))


def is_on(criterion: Criterion, look: int) -> bool:
    return assess(criterion, lambda rule: bool(rule.is_on(look)))


def needs(criterion: Criterion, endpoint: str) -> bool:
    """Whether it cannot be met but by a rule on this endpoint."""
    return not assess(criterion, lambda rule: rule.reads_endpoint != endpoint)


def on_endpoints(rule: DecisionRule, roles: dict[str, str]) -> Criterion:
    """A rule reads the endpoint that it names, or else all that have its usual role.

    A claim then needs every one of them, and a failure on any one ends the hope of a claim.
    """
    if rule.endpoint or rule.is_predictive or len(roles) == 1:
        return rule
    role = rule.usual_role if rule.usual_role in roles.values() else "primary"
    names = [name for name, own in roles.items() if own == role]
    if names == [rule.reads_endpoint]:
        return rule
    rules = [rule.on_endpoint(name) for name in names]
    if len(rules) == 1:
        return rules[0]
    return AllOf(rules) if rule.is_claim else AnyOf(rules)
