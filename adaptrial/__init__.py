"""Adaptive clinical trials and experiments: one protocol, from simulation to final analysis.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.6.0"

if TYPE_CHECKING:
    from adaptrial.allocation import *  # noqa: F403
    from adaptrial.analysis import *  # noqa: F403
    from adaptrial.api import *  # noqa: F403
    from adaptrial.base import *  # noqa: F403
    from adaptrial.conduct import *  # noqa: F403
    from adaptrial.decisions import *  # noqa: F403
    from adaptrial.design import *  # noqa: F403
    from adaptrial.models import *  # noqa: F403
    from adaptrial.protocol import *  # noqa: F403
    from adaptrial.qualification import *  # noqa: F403
    from adaptrial.reporting import *  # noqa: F403
    from adaptrial.simulation import *  # noqa: F403

# Each package's `__all__` is its share of the public names. The cheapest to import come first.
_PACKAGES = [
    "base",
    "models",
    "allocation",
    "decisions",
    "protocol",
    "conduct",
    "simulation",
    "analysis",
    "api",
    "design",
    "reporting",
    "qualification",
]


def _public_names() -> list[str]:
    return sorted(name for part in _PACKAGES for name in import_module(f"adaptrial.{part}").__all__)


def __dir__() -> list[str]:
    return _public_names()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return _public_names()
        for part in () if name.startswith("_") else _PACKAGES:
            package = import_module(f"adaptrial.{part}")
            if name in package.__all__:
                return getattr(package, name)
        raise AttributeError(f"module 'adaptrial' has no attribute {name!r}")
