"""Kernels for outcomes that arrive in order of enrollment. Importing this loads Numba.

The tables `outcomes`, `arrivals`, `period` and `arm` are (all trials, participants). An outcome
that is lost is NaN. Other arrays have a value for each of the `trials` that are asked about.
"""

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.compiled import inlined, kernel


@kernel
def arrival_of_count(
    trials: Integers, size: Integers, count: Integers, outcomes: Floats, arrivals: Floats
) -> Floats:
    """When so many are known of the first `size`. Infinite if too many of those are lost."""
    result = np.full(len(trials), np.inf)
    for row, trial in enumerate(trials):
        outcome, place, missing = outcomes[trial, : size[row]], 0, count[row]
        while missing and place + missing <= len(outcome):
            stretch = outcome[place : place + missing]
            place, missing = place + missing, 0
            for each in range(len(stretch)):
                missing += np.isnan(stretch[each])
        if not missing:
            result[row] = arrivals[trial, place - 1]
    return result


@kernel
def count_arrivals(
    trials: Integers,
    entered: Integers,
    moment: Floats,
    outcomes: Floats,
    arrivals: Floats,
    period: Integers,
    arm: Integers,
    counts: Integers,
) -> None:
    """Brings the `counts` of binary outcomes up to the last that is known at each moment.

    They are (all trials, periods, arms, 3): those that are lost, those of 0, and those of 1.
    """
    for row, trial in enumerate(trials):
        own = counts[trial]
        stop = _until_last_known(outcomes[trial], arrivals[trial], entered[row], moment[row])
        if stop < own.sum():
            own[:] = 0
        for place in range(np.uint64(own.sum()), np.uint64(stop)):
            outcome = outcomes[trial, place]
            kind = np.uint64(1 * (outcome >= 0) + 1 * (outcome > 0))
            own[np.uint64(period[trial, place]), np.uint64(arm[trial, place]), kind] += 1


@inlined
def _until_last_known(outcomes: Floats, arrivals: Floats, entered: int, moment: float) -> int:
    for place in range(entered - 1, -1, -1):
        if arrivals[place] <= moment and not np.isnan(outcomes[place]):
            return place + 1
    return 0
