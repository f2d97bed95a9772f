"""Entry points that span the other packages."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from adaptrial.api.ready import ready_protocol

if TYPE_CHECKING:
    from adaptrial.api.analysis import analyze, interim, progress
    from adaptrial.api.reproduction import Reproduction, reproduce

__all__ = ["Reproduction", "analyze", "interim", "progress", "ready_protocol", "reproduce"]


def __getattr__(name: str) -> Any:
    """`init` and `check` come through this package, and must not load the analysis."""
    if name not in __all__:
        raise AttributeError(name)
    module = "reproduction" if name in ("Reproduction", "reproduce") else "analysis"
    return getattr(import_module(f"adaptrial.api.{module}"), name)
