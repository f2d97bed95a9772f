"""Entry points that span the other packages."""

from typing import TYPE_CHECKING, Any

from adaptrial.api.ready import ready_protocol

if TYPE_CHECKING:
    from adaptrial.api.analysis import analyze, interim

__all__ = ["analyze", "interim", "ready_protocol"]


def __getattr__(name: str) -> Any:
    """`init` and `check` come through this package, and must not load the analysis."""
    if name not in __all__:
        raise AttributeError(name)
    from adaptrial.api import analysis

    return getattr(analysis, name)
