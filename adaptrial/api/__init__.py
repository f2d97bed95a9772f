"""Entry points that span the other packages."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from adaptrial.api.ready import ready_protocol

if TYPE_CHECKING:
    from adaptrial.api.analysis import analyze, interim, progress
    from adaptrial.api.reproduction import Reproduction, reproduce
    from adaptrial.data.drafting.draft import Draft, draft_protocol

__all__ = [
    "Draft",
    "Reproduction",
    "analyze",
    "draft_protocol",
    "interim",
    "progress",
    "ready_protocol",
    "reproduce",
]
_MODULES = {
    **dict.fromkeys(("analyze", "interim", "progress"), "api.analysis"),
    **dict.fromkeys(("Reproduction", "reproduce"), "api.reproduction"),
    **dict.fromkeys(("Draft", "draft_protocol"), "data.drafting.draft"),
}


def __getattr__(name: str) -> Any:
    """`init` and `check` come through this package, and must not load the analysis."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"adaptrial.{_MODULES[name]}"), name)
