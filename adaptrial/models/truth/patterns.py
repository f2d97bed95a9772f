"""The joint distribution of binary endpoints under a Gaussian copula."""

from functools import cache
from itertools import product

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.models.regression.orthant import log_within

EDGE = 1e-14  # the nearest that a rate comes to 0 or 1
TOLERANCE, MOST_ROUNDS = 1e-12, 10_000


@cache
def patterns(endpoints: int) -> Floats:
    """(patterns, endpoints): every combination of outcomes, with the last changing fastest."""
    return np.array(list(product((0.0, 1.0), repeat=endpoints)))


def pattern_probabilities(rates: Floats, correlation: Floats) -> Floats:
    """(groups, patterns), from the event rates as (groups, endpoints).

    Quadrature errs by about 1 in 10,000. Iterative proportional fitting then restores the rates
    themselves, so that a null is exactly one.
    """
    from scipy.special import ndtri

    outcomes, rates = patterns(rates.shape[1]), rates.clip(EDGE, 1 - EDGE)
    signs = np.tile(2 * outcomes - 1, (len(rates), 1))
    limits = signs * np.repeat(ndtri(rates), len(outcomes), axis=0)
    logs = log_within(correlation * signs[:, None] * signs[:, :, None], limits)
    found = np.exp(logs).reshape(len(rates), -1) + 1e-300
    for _ in range(MOST_ROUNDS):
        for has_event, rate in zip(outcomes.T, rates.T, strict=True):
            factors = np.c_[(1 - rate) / (found @ (1 - has_event)), rate / (found @ has_event)]
            found *= factors[:, has_event.astype(int)]
        if np.abs(found @ outcomes - rates).max() < TOLERANCE:
            break
    return found


def conditional_rates(probabilities: Floats) -> list[Floats]:
    """Each endpoint's event rate, as (groups, patterns of the endpoints before it)."""
    rates: list[Floats] = []
    while probabilities.shape[1] > 1:
        pairs = probabilities.reshape(len(probabilities), -1, 2) + 1e-300
        probabilities = pairs.sum(axis=2)
        rates.insert(0, pairs[..., 1] / probabilities)
    return rates
