"""The loops that fit links and match moments. Importing this loads Numba."""

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.compiled import inlined, kernel

SMALLEST_VARIANCE = 1e-9  # of a shape, over the size. Less is a rounding error


@kernel
def add_products(values: Floats, weight: Floats, group: Integers, sums: Floats) -> None:
    """Adds each row's weighted outer product to its group's, with a constant 1 as the first value.

    Shapes: `values` is (trials, columns, rows), `weight` and `group` are (trials, rows), and `sums`
    is (trials, groups, 1 + columns, 1 + columns), of which only the lower triangle is filled.
    """
    own = np.ones(1 + values.shape[1])
    for trial in range(len(values)):
        for row in range(values.shape[2]):
            if weight[trial, row] > 0:
                place = group[trial, row]
                for i in range(1, len(own)):
                    own[i] = values[trial, i - 1, row]
                for i in range(len(own)):
                    for j in range(i + 1):
                        sums[trial, place, i, j] += weight[trial, row] * own[i] * own[j]


@kernel
def two_betas(moments: Floats, largest: Floats) -> Floats:
    """The mixture of two Beta distributions, alike in size α + β, with these first four moments.

    Those are of a mixture of many whose size is `largest`. At any size they give the moments of α,
    and two values of α can have the first three. The size is bisected until they have the fourth
    too, unless a shape would then be below 1.

    Shapes: `moments` is (4, trials, arms). The result has α, the size and the weight, as (3, 2,
    trials, arms).
    """
    found = np.empty((3, 2, *largest.shape))
    for trial, arm in np.ndindex(largest.shape):
        own, low, high = moments[:, trial, arm], 2.0, float(largest[trial, arm])
        for _ in range(45):
            size = (low + high) / 2
            first, second, _, excess = _two_shapes(own, size)
            if excess >= 0 and first >= 1 and second <= size - 1:
                high = size
            else:
                low = size
        first, second, weight, _ = _two_shapes(own, high)
        found[0, 0, trial, arm], found[0, 1, trial, arm] = max(first, 1), min(second, high - 1)
        found[1, :, trial, arm] = high
        found[2, 0, trial, arm], found[2, 1, trial, arm] = 1 - weight, weight
    return found


@inlined
def _two_shapes(moments: Floats, size: float) -> tuple[float, float, float, float]:
    """Two values of α, the second's weight, and how far α's kurtosis exceeds theirs."""
    m1 = moments[0] * size
    m2 = moments[1] * size * (size + 1) - m1
    m3 = moments[2] * size * (size + 1) * (size + 2) - 3 * m2 - 2 * m1
    m4 = moments[3] * size * (size + 1) * (size + 2) * (size + 3) - 6 * m3 - 11 * m2 - 6 * m1
    variance = m2 - m1**2
    if variance <= SMALLEST_VARIANCE * size:
        return m1, m1, 0.5, -1.0
    skewness = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    kurtosis = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2
    reach = np.sqrt(1 + skewness**2 / 4)
    below, above = skewness / 2 - reach, skewness / 2 + reach
    sd = np.sqrt(variance)
    return m1 + sd * below, m1 + sd * above, -below / (2 * reach), kurtosis - skewness**2 - 1
