"""Solving many one-dimensional equations at once."""

from collections.abc import Callable

import numpy as np

from adaptrial.base.arrays import Floats


def solve_falling(
    function: Callable[..., Floats], low: Floats, high: Floats, *args: Floats
) -> Floats:
    """Where a falling function crosses zero, or the end of the range beyond which it would."""
    from scipy.optimize.elementwise import find_root

    tolerances = {"xatol": 1e-300, "xrtol": 1e-9, "fatol": 1e-8}
    with np.errstate(invalid="ignore", divide="ignore"):
        found = find_root(function, (low, high), args=args, tolerances=tolerances, maxiter=200)
    unbracketed = np.where(found.f_bracket[0] <= 0, low, high)
    return np.where(found.status == -1, unbracketed, found.x)
