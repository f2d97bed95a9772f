"""From what a protocol states for one kind of rule to the rule, or to a combination of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Spec, from_table, inside, keys_of
from adaptrial.decisions.criteria import AllOf, AnyOf, Combined, Criterion
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rules.best_arm import BestArm
from adaptrial.decisions.rules.futility import Futility
from adaptrial.decisions.rules.group_sequential import GroupSequential
from adaptrial.decisions.rules.sequential_futility import BetaSpending, FutilityBound
from adaptrial.decisions.rules.superiority import Superiority

DEEPEST = 8  # combinations within each other

# The rules that may take a posterior rule's place, by a key that only their tables have.
_BY_KEY: dict[type[DecisionRule], dict[str, type[DecisionRule]]] = {
    Superiority: {"confidence": BestArm, "spending": GroupSequential, "alpha": GroupSequential},
    Futility: {"z": FutilityBound, "spending": BetaSpending, "beta": BetaSpending},
}


def criterion_of(cls: type[DecisionRule]) -> PlainValidator:
    """A rule, its table or just its probability; or several, under `all` or `any`."""
    return PlainValidator(lambda v: None if v is None or v is False else _criterion(cls, v, 0))


def _criterion(cls: type[DecisionRule], value: Any, depth: int) -> Criterion:
    combined = _combined(cls, value)
    if combined is None:
        return _rule(cls, value)
    if depth == DEEPEST:
        raise ProtocolError("", f"rules combine at most {DEEPEST} deep. Simplify them.")
    parts = [
        inside(f"{combined.key}.rule {number}", _part, cls, part, depth + 1)
        for number, part in enumerate(combined.parts, start=1)
    ]
    return parts[0] if len(parts) == 1 else type(combined)(parts)


def _combined(cls: type[DecisionRule], value: Any) -> Combined | None:
    if isinstance(value, Combined):
        return value
    keys = keys_of(value, cls.__name__) if isinstance(value, Mapping) else {}
    for kind in (AllOf, AnyOf):
        if kind.key not in keys:
            continue
        for other in keys.keys() - {kind.key}:
            raise ProtocolError(other, f"cannot stand beside {kind.key}. Move it into the list.")
        try:
            return kind(keys[kind.key])
        except ProtocolError as error:
            raise ProtocolError(kind.key, error.problem) from None
    return None


def _part(cls: type[DecisionRule], value: Any, depth: int) -> Criterion:
    part = _criterion(cls, value, depth)
    if isinstance(part, DecisionRule) and not part.reads_posterior:
        raise ProtocolError(
            "",
            "a frequentist test is not supported within all or any. State it alone, or give this "
            "part a posterior probability.",
        )
    return part


def _rule(cls: type[DecisionRule], value: Any) -> DecisionRule:
    if isinstance(value, Mapping):
        keys = keys_of(value, cls.__name__)
        kinds = [kind for key, kind in _BY_KEY.get(cls, {}).items() if key in keys]
        return from_table(kinds[0] if kinds else cls, value)
    if isinstance(value, Sequence) and any(isinstance(each, Mapping | Spec) for each in value):
        problem = "lists several rules. Say how they combine: { any = [...] } or { all = [...] }."
        raise ProtocolError("", problem)
    rule = from_table(cls, value if isinstance(value, Spec) else {"probability": value})
    if rule.name != cls.name:
        raise ProtocolError("", f"is given a {rule.name} rule. State that under its own name.")
    return rule
