"""How a result was asked for, so that it can be computed again."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

# The command line's word for an argument, where it has another.
_OPTIONS = {"methods": "method", "estimators": "method", "scenarios": "scenario"}


def sources_of(data: Any) -> list[Any]:
    """Data are one source or a list of them."""
    return list(data) if isinstance(data, list | tuple) else [data]


def frame_name(number: int) -> str:
    """Of a DataFrame, by its place in a list."""
    return f"DataFrame_{number}"


def named_sources(sources: Sequence[Any]) -> dict[str, Any]:
    """In order of their names. Those are distinct, and have no folder: that is in no result.

    >>> list(named_sources(["b/x.csv", "a/x.csv", "adsl.xpt"]))
    ['2_x.csv', 'adsl.xpt', 'x.csv']
    """
    found: dict[str, Any] = {}
    for number, source in enumerate(sources, start=1):
        if hasattr(source, "columns"):
            name = "data.csv" if len(sources) == 1 else f"{frame_name(number)}.csv"
        else:
            name = Path(getattr(source, "path", source)).name
        while name.casefold() in map(str.casefold, found):
            name = f"{number}_{name}"
        found[name] = source
    return {name: found[name] for name in sorted(found)}


@dataclass(frozen=True, eq=False)
class Recipe:
    """`at.<function>(protocol, data, **options)`. An option that is None or False is left out."""

    function: str
    protocol: Any
    given: Mapping[str, Any]  # plain data
    data: Any = None  # a Path or a DataFrame, a tuple of those, or a ledger with a `path`
    others: tuple[Any, ...] = ()  # protocols, which then go in a list with the first

    @property
    def options(self) -> dict[str, Any]:
        return {k: v for k, v in self.given.items() if v is not None and v is not False}

    @property
    def protocols(self) -> dict[str, Any]:
        """By the names of their files."""
        others = {f"protocol_{n}.toml": other for n, other in enumerate(self.others, start=2)}
        return {"protocol.toml": self.protocol, **others}

    @property
    def sources(self) -> dict[str, Any]:
        """The data, by the names of their files."""
        return {} if self.data is None else named_sources(sources_of(self.data))

    def command(self, *more: str) -> str:
        """The same on the command line."""
        words = ["adaptrial", self.function.replace("_", "-"), *self.protocols]
        words += [f"./{name}" if name.startswith("-") else name for name in self.sources]
        for option, value in self.options.items():
            words += _spelled(option, value)
        if self.protocol.user_function:
            words += ["--model", "model.py"]
        return shlex.join([*words, *more])


@runtime_checkable
class Reproducible(Protocol):
    """A result that keeps the call which computed it, and so can be bundled."""

    @property
    def recipe(self) -> Recipe: ...


def _spelled(option: str, value: Any) -> Iterator[str]:
    flag = f"--{_OPTIONS.get(option, option).replace('_', '-')}"
    if option == "randomization_test":
        yield from (flag, "--draws", str(value))
    elif option == "between":
        yield from (flag, ",".join(map(str, value)))
    elif value is True:
        yield flag
    elif isinstance(value, Mapping):
        yield from (flag, ",".join(f"{name}={each}" for name, each in value.items()))
    else:
        for each in value if isinstance(value, list | tuple) else [value]:
            yield from (flag, str(each))
