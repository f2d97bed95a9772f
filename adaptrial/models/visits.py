"""The visits at which a continuous endpoint is measured, as a protocol states them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key
from adaptrial.base.spec import FrozenMap, Names, Positive, inside, parse, refusal
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

MOST_VISITS = 24


def _visits(value: Any) -> Sequence[str] | Mapping[str, float]:
    if not isinstance(value, Mapping | list | tuple):
        raise refusal("a list of names, or each one's time: { week_4 = 4, week_8 = 8 }", value)
    names = parse(Names, [str(name) if type(name) is int else name for name in value]) or ()
    if not 2 <= len(names) <= MOST_VISITS:
        problem = f"list from 2 to {MOST_VISITS}, ending with the one at which arms are compared."
        raise ProtocolError("", problem)
    if len({key(name) for name in names}) < len(names):
        raise refusal("a list with each name once", value)
    if PRIMARY_ENDPOINT in map(key, names[:-1]):
        raise ProtocolError("", f"only the last may be named {PRIMARY_ENDPOINT!r}. Rename it.")
    if not isinstance(value, Mapping):
        return names
    times = [inside(n, parse, Positive, t) for n, t in zip(names, value.values(), strict=True)]
    if len(set(times)) < len(times):
        raise ProtocolError("", "two have the same time. Give each its own.")
    return FrozenMap({name: time for time, name in sorted(zip(times, names, strict=True))})


Visits = Annotated[Sequence[str] | Mapping[str, float], PlainValidator(_visits)]
