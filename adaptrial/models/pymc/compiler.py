"""Compiling a PyMC model once, to sample it with any data."""

import threading
import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import nutpie
import pymc as pm
import pytensor

from adaptrial.base.arrays import Floats

_COMPILED: dict[Hashable, Any] = {}
LOCK = threading.RLock()  # PyMC's model context and PyTensor's settings are shared by all threads


def compiled(key: Hashable, build: Callable[[], pm.Model], data: Mapping[str, Floats]) -> Any:
    """`key` tells models apart. Arrays in `data` may change their lengths from call to call."""
    with LOCK:
        if key not in _COMPILED:
            with warnings.catch_warnings(), pytensor.config.change_flags(cxx=""):
                # Numba compiles the model, so PyTensor's own compiler and BLAS play no part.
                warnings.filterwarnings("ignore", message=".*BLAS")
                model = build()
                kept = [variable.name for variable in model.free_RVs]
                kept += ["arm_mean"] * ("arm_mean" in model.named_vars)
                sampler = nutpie.compile_pymc_model(model, var_names=kept)
            _COMPILED[key] = sampler, [name for name in data if _uses(sampler, name, data[name])]
    sampler, used = _COMPILED[key]
    return sampler.with_data(**{name: data[name] for name in used})


def _uses(sampler: Any, name: str, values: Floats) -> bool:
    try:
        sampler.with_data(**{name: values})
    except KeyError:
        return False
    return True
