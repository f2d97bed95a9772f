"""How a result was asked for, so that it can be computed again."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

# The command line's word for an argument, where it has another.
_OPTIONS = {"methods": "method", "estimators": "method", "scenarios": "scenario"}


def sources_of(data: Any) -> list[Any]:
    """Data are one source or a list of them."""
    return list(data) if isinstance(data, list | tuple) else [data]


@dataclass(frozen=True, eq=False)
class Recipe:
    """`at.<function>(protocol, data, **options)`. An option that is None or False is left out."""

    function: str
    protocol: Any
    given: Mapping[str, Any]  # plain data
    data: Any = None  # a Path, a DataFrame, or a ledger with a `path`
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
    def data_name(self) -> str | None:
        """Without its folder, which is no part of a result."""
        if self.data is None:
            return None
        if hasattr(self.data, "columns"):
            return "data.csv"
        return Path(getattr(self.data, "path", self.data)).name

    def command(self, *more: str) -> str:
        """The same on the command line."""
        words = ["adaptrial", self.function.replace("_", "-"), *self.protocols]
        if name := self.data_name:
            words.append(f"./{name}" if name.startswith("-") else name)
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
