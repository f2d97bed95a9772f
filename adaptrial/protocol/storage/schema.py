"""A JSON Schema of the protocol file, from which editors complete and explain its fields.

It follows the fields' declared types. pydantic's own would say nothing of those that we parse.
"""

import dataclasses
from collections import abc
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from adaptrial.allocation import RULES, AllocationRule
from adaptrial.base.docstrings import descriptions, sections
from adaptrial.base.spec import Choices, Proportion, Spec, declared_fields
from adaptrial.decisions import (
    AllOf,
    AnyOf,
    BestArm,
    BetaSpending,
    Combination,
    Futility,
    FutilityBound,
    GroupSequential,
    Select,
    Superiority,
)
from adaptrial.decisions.rule import DecisionRule
from adaptrial.models import OUTCOMES, Outcome
from adaptrial.models.priors import Prior
from adaptrial.protocol.analysis_plan.subgroups import Subgroup
from adaptrial.protocol.arm import Arm
from adaptrial.protocol.endpoints.endpoint import Endpoint
from adaptrial.protocol.protocol import Protocol
from adaptrial.protocol.storage.migration import FORMAT

Schema = dict[str, Any]

_PLAIN = {float: "number", int: "integer", bool: "boolean", str: "string"}
_LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
# What a file may hold besides the declared type.
_ALSO: dict[str, Schema] = {
    "arms": {"type": "object", "required": ["doses"]},
    "looks": {"type": "object", "required": ["first", "every", "last"]},
    "probability": {"type": "array"},
    "categorical": {"type": "object"},
    "allocation": {"propertyNames": {"enum": ["ratios", "block_size", "strata"]}},
}
_CHOICES: dict[type, abc.Sequence[type]] = {
    Outcome: OUTCOMES,
    AllocationRule: RULES,
    Superiority: (Superiority, GroupSequential, BestArm),
    Futility: (Futility, BetaSpending, FutilityBound),
}


def json_schema() -> Schema:
    named: Schema = {}
    whole = _table(Protocol, named)
    whole["properties"]["format"] = {"enum": list(range(1, FORMAT + 1)), "default": FORMAT}
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, **whole, "title": "adaptrial protocol", "definitions": named}


def _table(cls: Any, named: Schema) -> Schema:
    properties, required = {}, []
    if cls.tag:
        properties[cls.tag[0]], required = {"const": cls.tag[1]}, [cls.tag[0]]
    for field in declared_fields(cls):
        own = _of(field.type, named)
        properties[field.name] = (
            {"anyOf": [own, _ALSO[field.name]]} if own and field.name in _ALSO else own
        )
        if isinstance(field.default, tuple(_PLAIN)):
            properties[field.name] = {**own, "default": field.default}
        if field.default is field.default_factory is dataclasses.MISSING:
            required.append(field.name)
    properties |= {name: _of(kind, named) for name, kind in cls.added_fields().items()}
    for name, meaning in descriptions(cls).items():
        properties[name] = {**properties[name], "description": meaning}
    about = "\n\n".join(" ".join(part.split()) for part in sections(cls)[""].split("\n\n"))
    fields = {"properties": properties, "required": required, "additionalProperties": False}
    return {"type": "object", "description": about, **fields}


def _of(kind: Any, named: Schema) -> Schema:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        if choices := [part for part in parts if isinstance(part, Choices)]:
            return {"enum": list(choices[0].listed())}
        rules = [rule for part in parts if isinstance(part, FieldInfo) for rule in part.metadata]
        limits = {
            new: getattr(r, old) for r in rules for old, new in _LIMITS.items() if hasattr(r, old)
        }
        is_share = get_args(Proportion)[-1] in parts
        return {
            **_of(parts[0], named),
            **({"minimum": 0, "maximum": 1} if is_share else {}),
            **limits,
        }
    if origin in (Union, UnionType):
        # A rule's table is one of its classes, whatever else Python may pass for it.
        classes = [part for part in parts if isinstance(part, type) and issubclass(part, Spec)]
        is_rule = any(issubclass(each, DecisionRule) for each in classes)
        is_table = is_rule or bool({Select, Combination} & set(classes))
        kept = [
            p
            for p in parts
            if p not in (NoneType, AllOf, AnyOf) and not (is_table and get_origin(p) is abc.Mapping)
        ]
        each = [_of(part, named) for part in kept] + [{"type": ["array", "boolean"]}] * is_rule
        if AllOf in parts:
            each.append(_combined(classes[0], each, named))
        return each[0] if len(each) == 1 else {"anyOf": each}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin is abc.Mapping:
        return {"type": "object", "additionalProperties": _of(parts[1], named)}
    if origin is abc.Sequence:
        return {"type": "array", "items": _of(parts[0], named)}
    if isinstance(kind, type) and issubclass(kind, Spec):
        return _reference(kind, named)
    return {"type": _PLAIN[kind]} if kind in _PLAIN else {}


def _reference(kind: type, named: Schema) -> Schema:
    if kind is Prior:  # most families have several spellings
        families = sorted(cls.tag[1] for cls in Prior.__subclasses__() if cls.tag)
        return {
            "type": "object",
            "properties": {"family": {"enum": families}},
            "required": ["family"],
        }
    if kind is Endpoint:
        return {"anyOf": [_endpoint(family, named) for family in OUTCOMES]}
    each: list[Schema] = [{"type": "string"}] if kind in (Arm, Subgroup) else []
    for cls in _CHOICES.get(kind, (kind,)):
        if cls.__name__ not in named:
            named[cls.__name__] = _table(cls, named)
        each.append({"$ref": f"#/definitions/{cls.__name__}"})
    return each[0] if len(each) == 1 else {"anyOf": each}


def _combined(rule: type, single: list[Schema], named: Schema) -> Schema:
    """Rules of one kind under `all` or `any`, each of which is `single` or is combined again."""
    name = f"Combined{rule.__name__}"
    itself = {"$ref": f"#/definitions/{name}"}
    parts = {"type": "array", "minItems": 1, "items": {"anyOf": [*single, itself]}}
    named[name] = {
        "type": "object",
        "description": "Rules that act if all of them are met, or if any is.",
        "properties": {AllOf.key: parts, AnyOf.key: parts},
        "minProperties": 1,
        "maxProperties": 1,
        "additionalProperties": False,
    }
    return itself


def _endpoint(family: type, named: Schema) -> Schema:
    """Its table has the family's fields beside its own."""
    own, outcome = _table(Endpoint, named), _table(family, named)
    del own["properties"]["outcome"]
    properties = outcome["properties"] | own["properties"]
    return {**own, "properties": properties, "required": ["name", *outcome["required"]]}
