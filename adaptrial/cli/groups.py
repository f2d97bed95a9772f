"""Options that commands share are declared once, as the fields of a dataclass."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cache, wraps
from inspect import Parameter, Signature, signature
from typing import Any

import typer

Command = Callable[..., None]
_signature_of = cache(signature)


@dataclass(frozen=True)
class Without:
    """In `Annotated[Group, Without("bundle")]`, a field that the command does not offer."""

    name: str


def command(app: typer.Typer, name: str | None = None) -> Callable[[Command], Command]:
    """As `app.command()`, where a parameter that is a dataclass stands for all its fields."""
    return lambda function: app.command(name)(_flattened(function))


def _flattened(function: Command) -> Command:
    parameters = signature(function).parameters
    groups = {name: group for name, each in parameters.items() if (group := _group(each))}
    if not groups:
        return function
    flat = [
        member.replace(kind=Parameter.KEYWORD_ONLY)
        for name, each in parameters.items()
        for member in (groups[name][1] if name in groups else [each])
    ]

    @wraps(function)
    def run(**given: Any) -> None:
        built = {
            name: kind(**{member.name: given.pop(member.name) for member in members})
            for name, (kind, members) in groups.items()
        }
        function(**given, **built)

    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


def _group(parameter: Parameter) -> tuple[type, list[Parameter]] | None:
    """The dataclass that a parameter is, if it is one, and the fields that are offered."""
    annotation = parameter.annotation
    kind = getattr(annotation, "__origin__", annotation)  # without any `Annotated`
    marks = getattr(annotation, "__metadata__", ())
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return None
    fields = _signature_of(kind).parameters.values()
    return kind, [each for each in fields if Without(each.name) not in marks]
