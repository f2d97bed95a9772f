"""The lines of a draft, each with its reason, and their TOML."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tomli_w

from adaptrial.protocol.storage.open_choices import placeholder

STATED = "as stated"


class Open(NamedTuple):
    """A value that changes the answer, and that the files do not settle."""

    question: str  # completes "Choose ..."


class Entry(NamedTuple):
    table: str  # such as "data.columns"; "arms.0" is an element of an array of tables
    key: str
    value: Any
    why: str = ""  # how it was inferred or, if it is open, the option that settles it

    @property
    def is_open(self) -> bool:
        return isinstance(self.value, Open)

    @property
    def field(self) -> str:
        return ".".join(filter(None, [re.sub(r"\.\d+$", "", self.table), printable(self.key)]))


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal or a comment would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def comment(text: str) -> str:
    return f"# {printable(text)}".rstrip()


def spelled(value: Any) -> str:
    """On one line."""
    if isinstance(value, Open):
        return spelled(placeholder(printable(value.question)))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(_pair(*each) for each in value.items())} }}" if value else "{}"
    text = tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else spelled(key)} = {spelled(value)}"


def lines_of(entries: Sequence[Entry]) -> Iterator[str]:
    """Each table follows a blank line. Those of `[data]` come last."""
    tables = sorted(dict.fromkeys(each.table for each in entries), key=_rank)
    for table in tables:
        yield ""
        if table:
            array, is_element = re.subn(r"\.\d+$", "", table)
            yield f"[[{array}]]" if is_element else f"[{table}]"
        for each in (each for each in entries if each.table == table):
            why = f"or use {each.why}" if each.is_open and each.why else each.why
            yield _pair(each.key, each.value) + (f"   {comment(why)}" if why else "")


def _rank(table: str) -> tuple[bool, bool, bool, bool]:
    return bool(table), table.startswith("data"), table != "outcome", table != "data"


def commented_out(lines: Iterable[str]) -> Iterator[str]:
    return (f"# {line}" if line else "" for line in lines)
