"""A protocol with one thing changed: its size, or any field."""

from collections.abc import Mapping
from typing import Any

from adaptrial.allocation import Custom
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.protocol import Protocol
from adaptrial.protocol.rescaling import rescaled


def with_field(protocol: Protocol, field: str, value: Any) -> Protocol:
    """`field` is "size", or a path: "allocation.floor", "arms.drug.cap", "endpoints.pain.delay"."""
    if field == "size":
        if not isinstance(value, int) or isinstance(value, bool) or value < 1:
            raise ProtocolError(field, f"must be a whole number above 0 (got {value!r}).")
        return rescaled(protocol, value)
    if field.partition(".")[0] in ("scenarios", "data", "about"):
        raise ProtocolError(field, "is no part of the design. To vary the truth, add scenarios.")
    whole = protocol.to_table(defaults=False)
    table: Any = whole
    *path, last = field.split(".")
    if path[:1] in (["arms"], ["endpoints"]):
        kind, named = path[0], {each["name"]: each for each in whole.get(path[0]) or ()}
        name = next((n for n in named if field.startswith(f"{kind}.{n}.")), None)
        if name is None:
            raise ProtocolError(field, f"no such {kind[:-1]}. {suggestion(path[-1], named)}")
        table, (*path, last) = named[name], field.removeprefix(f"{kind}.{name}.").split(".")
    for key in path:
        table = table.setdefault(key, {})
        if not isinstance(table, dict):
            raise ProtocolError(field, f"{key} has no fields. End the path there.")
    is_threshold = isinstance(table.get(last), dict) and "probability" in table[last]
    if is_threshold and value is not False and not isinstance(value, Mapping):
        table, last = table[last], "probability"  # its margin stays
    table[last] = value
    if protocol.outcome.pymc_model:
        whole["outcome"]["pymc_model"] = protocol.outcome.pymc_model
    if isinstance(rule := protocol.allocation, Custom) and "function" in whole["allocation"]:
        whole["allocation"]["function"] = rule.function
    whole["scenarios"] = protocol.scenarios
    return Protocol(**whole)
