"""`[data] baseline`: a list of columns, or a table that also gives their allowed values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from adaptrial.base.allowed_values import AllowedValues
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing, suggestion
from adaptrial.base.spec import FrozenMap, Names, Number, inside, parse, read_levels, refusal

Baseline = Sequence[str] | Mapping[str, Sequence[str] | Mapping[str, float]]
_ENDS = ("min", "max")


def read_baseline(value: Any) -> Baseline | None:
    names = parse(Names, list(value) if isinstance(value, Mapping) else value)
    if not (names and isinstance(value, Mapping)):
        return names
    pairs = zip(names, value.values(), strict=True)
    return FrozenMap({name: inside(name, _read_allowed, own) for name, own in pairs})


def _read_allowed(value: Any) -> Sequence[str] | Mapping[str, float]:
    if isinstance(value, list | tuple):
        return read_levels(value)
    if not isinstance(value, Mapping):
        raise refusal('categories such as ["F", "M"], or { min = 18, max = 90 }, or {}', value)
    for name in value:
        if name not in _ENDS:
            raise ProtocolError(str(name), f"no such field. {suggestion(str(name), _ENDS)}")
    ends = {name: inside(name, parse, Number, value[name]) for name in _ENDS if name in value}
    if len(ends) == 2 and ends["min"] > ends["max"]:
        raise refusal("a range whose min is not above its max", dict(value))
    return FrozenMap(ends)


def allowed_values(baseline: Baseline | None) -> dict[str, AllowedValues]:
    """Of the columns that have any limits."""
    return {
        name: AllowedValues(own.get("min"), own.get("max"))
        if isinstance(own, Mapping)
        else AllowedValues(categories=list(own))
        for name, own in (baseline.items() if isinstance(baseline, Mapping) else ())
        if own
    }


def describe(baseline: Baseline | None) -> Iterator[str]:
    if allowed := allowed_values(baseline):
        each = (f"{name} ({own.describe()})" for name, own in allowed.items())
        yield f"Baseline values are checked on entry: {listing(each, most=30)}."
