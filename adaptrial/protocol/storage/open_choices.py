"""The values that a drafted protocol leaves to its author. A file is refused while it has any."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from adaptrial.base.errors import Problems, ProtocolError

_PLACEHOLDER = re.compile(r"<choose: (.*)>", re.DOTALL)


def placeholder(question: str) -> str:
    return f"<choose: {question}>"


def check_settled(fields: Mapping[str, Any]) -> None:
    problems = Problems()
    for field, question in _open(fields, ()):
        problems.add(ProtocolError(field, f"is still open. Choose {question}."))
    problems.raise_if_any()


def _open(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and (found := _PLACEHOLDER.fullmatch(value)):
        yield ".".join(path), found[1]
    elif isinstance(value, Mapping):
        for name, each in value.items():
            yield from _open(each, (*path, name))
    elif isinstance(value, list):
        for each in value:
            yield from _open(each, path)
