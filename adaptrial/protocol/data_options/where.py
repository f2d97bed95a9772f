"""Conditions on a file's rows: the value, or the values, that each of some columns must have."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key
from adaptrial.base.spec import FrozenMap, Name, inside, parse, refusal

Conditions = Mapping[str, tuple[str, ...]]  # "" is an empty cell


def read_codes(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    if not values or not all(isinstance(each, str | int | float) for each in values):
        raise refusal("what the file has, or a list of such", value)
    texts = (f"{each:.15g}" if isinstance(each, float) else str(each) for each in values)
    return tuple(parse(Name, text) if text.strip() else "" for text in texts)


def read_where(value: Any) -> Conditions:
    if not isinstance(value, Mapping):
        raise refusal('a table of columns and their values, such as { PARAMCD = "OS" }', value)
    found = {parse(Name, str(k)): inside(str(k), read_codes, v) for k, v in value.items()}
    names = [key(name) for name in found]
    for name in found:
        if names.count(key(name)) > 1:
            raise ProtocolError(name, "is named twice. Give it one list of values.")
    return FrozenMap(found)


Where = Annotated[Any, PlainValidator(read_where)]


def spelled_where(conditions: Mapping[str, Sequence[str]]) -> str:
    """As in a protocol's file.

    >>> print(spelled_where({"PARAMCD": ["OS"], "Event Name": ["Day 28", ""]}))
    { PARAMCD = "OS", "Event Name" = ["Day 28", ""] }
    """

    def written(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    pairs = (
        f"{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else written(name)} = "
        f"{written(values[0] if len(values) == 1 else list(values))}"
        for name, values in conditions.items()
    )
    return f"{{ {', '.join(pairs)} }}"
