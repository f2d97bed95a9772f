"""The three ways in which this package compiles a function. Importing this loads Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Only a kernel is called from Python, so the others need no wrappers, which are slow to compile.
INTERNAL = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """An entry point: cached on disk, and free of the GIL so that threads scale."""
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles
        compiled.enable_caching()
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """A function that only compiled code calls."""
    return cast(Function, njit(**INTERNAL)(function))


def inlined(function: Function) -> Function:
    """A subroutine that is small or hot enough to be copied into its callers."""
    return cast(Function, njit(forceinline=True, **INTERNAL)(function))
