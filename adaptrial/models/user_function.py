"""A user's model or rule. A protocol holds its name and its source's hash, and never loads it."""

import dataclasses
import dis
import hashlib
import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Name, Spec, from_table, refusal, spec

PLAIN = (bool, int, float, str, bytes, type(None), np.generic)


@spec
class UserFunction(Spec):
    name: Name
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    function: Callable[..., Any] | None = dataclasses.field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, function: Any) -> "UserFunction":
        if not inspect.isfunction(function):
            raise refusal("a function that is defined with def", function)
        text = "\n".join(_sources(function, set()))
        return cls(function.__name__, hashlib.sha256(text.encode()).hexdigest(), function)

    def bound_to(self, function: Any) -> "UserFunction":
        given = UserFunction.of(function)
        if given.name != self.name:
            raise ProtocolError(
                "name",
                f"is {self.name!r}, and the function given is {given.name!r}. Pass that one.",
            )
        if self.sha256 not in (None, given.sha256):
            problem = (
                f"the source of {self.name} has changed: its hash is now {given.sha256}. Restore "
                "it or, to amend the protocol, write the new hash."
            )
            raise ProtocolError("sha256", problem)
        return given

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        return {"name": self.name} | ({"sha256": self.sha256} if self.sha256 else {})


def _sources(function: Any, seen: set[Any]) -> Iterator[str]:
    """Its text, then the values of the names that it uses, and the text of its module's helpers."""
    seen.add(function)
    try:
        yield textwrap.dedent(inspect.getsource(function)).strip()
    except OSError:
        problem = (
            f"the source of {function.__name__} cannot be read. Define it in a file or a notebook."
        )
        raise ProtocolError("", problem) from None
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scope = function.__globals__
    used = {name: scope[name] for name in _names(function.__code__) if name in scope}
    used |= {name: cell.cell_contents for name, cell in cells}
    used |= {"defaults": (function.__defaults__, function.__kwdefaults__)}
    for name, value in sorted(used.items()):
        inner = inspect.unwrap(value) if callable(value) else value
        is_own = getattr(inner, "__module__", "") == function.__module__
        if inspect.isfunction(inner) and is_own:
            yield from () if inner in seen else _sources(inner, seen)
        elif is_own or not (inspect.ismodule(inner) or _is_from_a_library(inner)):
            yield f"{name} = {_spelled(name, value)}"


def _is_from_a_library(value: Any) -> bool:
    """A function or a class, and not an object that holds the user's values."""
    package = type(value).__module__.partition(".")[0]
    is_operation = callable(value) and package in ("numpy", "pytensor", "scipy")
    return inspect.isroutine(value) or inspect.isclass(value) or is_operation


def _names(code: Any) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _spelled(name: str, value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return _spelled(name, value.tolist())
    if isinstance(value, dict):
        return _spelled(name, list(value.items()))
    if isinstance(value, list | tuple):
        return f"[{', '.join(_spelled(name, item) for item in value)}]"
    if isinstance(value, PLAIN):
        return repr(value)
    problem = (
        f"it uses {name}, a {type(value).__name__}, which cannot enter the fingerprint. Use "
        "numbers, text, lists, dictionaries or arrays."
    )
    raise ProtocolError("", problem)


def _read(value: Any) -> UserFunction | None:
    if isinstance(value, str):
        return UserFunction(value)
    if callable(value):
        return UserFunction.of(value)
    return None if value is None else from_table(UserFunction, value)


OptionalFunction = Annotated[Any, PlainValidator(_read)]
