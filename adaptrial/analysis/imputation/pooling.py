"""Rubin's rules, with Barnard and Rubin's (1999) degrees of freedom."""

from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, ratio


class Pooled(NamedTuple):
    estimate: Floats
    standard_error: Floats
    df: Floats
    missing_information: Floats  # as a fraction
    mcse: Floats  # of the estimate


def pool(estimates: Floats, variances: Floats, complete_df: Floats) -> Pooled:
    """The imputations are on the last axis of the first two."""
    count = estimates.shape[-1]
    between = estimates.var(axis=-1, ddof=1)
    added = (1 + 1 / count) * between
    total = variances.mean(axis=-1) + added
    share = ratio(added, total)
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    df = ratio(observed, 1 + observed * share**2 / (count - 1))
    missing = share + (1 - share) * 2 / (df + 3)
    return Pooled(estimates.mean(axis=-1), np.sqrt(total), df, missing, np.sqrt(between / count))
