"""Inverting many small symmetric matrices, some of which may be singular."""

from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask

SINGULAR = 1e-9  # the part of a diagonal entry that must be left when its turn comes


class Swept(NamedTuple):
    inverse: Floats  # of the rows and columns that are kept, with 0 in the others
    log_determinant: Floats  # of the same
    kept: Mask  # all of them, if the matrix is positive definite


def sweep(matrices: Floats) -> Swept:
    """By the sweep operator, which passes over a column that the earlier ones determine.

    The matrices are the last two axes. Unlike LAPACK's, one that fails does not stop the others.
    """
    work = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()  # so that the loops run over the batch
    size = len(work)
    least = SINGULAR * np.abs(work[range(size), range(size)])
    pivots = np.empty(least.shape)
    for k in range(size):
        pivots[k] = np.where(work[k, k] > least[k], work[k, k], np.inf)
        row = work[k] / pivots[k]
        work -= work[:, k, None] * row
        work[k] = work[:, k] = row
        work[k, k] = -1 / pivots[k]
    kept = np.isfinite(pivots)
    return Swept(
        np.negative(np.moveaxis(work, (0, 1), (-2, -1)), order="C"),
        np.log(np.where(kept, pivots, 1)).sum(axis=0),
        np.moveaxis(kept, 0, -1),
    )
