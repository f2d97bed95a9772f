"""The sums of products from which every link is fitted. Importing this loads Numba."""

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.compiled import kernel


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
