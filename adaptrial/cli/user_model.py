"""Loading a protocol, with a model or a rule from a file that the user names."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import adaptrial as at
from adaptrial.base.errors import InputError

ModelFile = Annotated[
    Path | None,
    Option("--model", help="A Python file to run, which defines the protocol's own model or rule."),
]


def load(protocol: Path, model: Path | None) -> "at.Protocol":
    design = at.Protocol.load(protocol)
    return design if model is None else at.Protocol.load(protocol, model=function_in(model, design))


def function_in(model: Path, protocol: "at.Protocol") -> Callable[..., Any]:
    named = protocol.user_function
    if named is None:
        raise InputError("--model: the protocol names no function. Name one there, or drop this.")
    spec = importlib.util.spec_from_file_location("adaptrial_user_model", model)
    if not (model.is_file() and spec and spec.loader):
        raise InputError(
            f"{model}: there is no such Python file. Give the one that defines {named.name}."
        )
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(
            f"{model}: failed to run ({type(error).__name__}: {error}). Mend it."
        ) from None
    if not hasattr(module, named.name):
        raise InputError(f"{model}: defines no {named.name}. Give the file that does.")
    return getattr(module, named.name)
