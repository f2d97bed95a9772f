"""Quantiles that an arm shares, against SciPy's own."""

import numpy as np
import pytest
from scipy import special, stats

from adaptrial.models.families.count import _count_quantiles
from adaptrial.models.truth.quantiles import arm_by_arm, tabulated

LATENT = np.random.default_rng(1).uniform(-7, 7, (4, 500))
ARM = 2 * (np.arange(LATENT.size).reshape(LATENT.shape) % 2)  # so that one has nobody


def beta(latent, a, b):
    return special.betaincinv(a, b, special.ndtr(latent))


@pytest.mark.parametrize(
    "a",
    [
        2.0 + ARM,
        0.3 + 0.0 * ARM,
        0.001 + 0.0 * ARM,
        1 + np.arange(500) / 100,
        1 + np.arange(4.0)[:, None],
    ],
    ids=["by arm", "steep", "nearly a step", "by participant", "by trial"],
)
def test_they_are_exact_to_eight_places(a):
    expected = stats.beta.ppf(stats.norm.cdf(LATENT), a, a / 2)
    assert tabulated(beta, LATENT, ARM, a, a / 2) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("size", [0.2, 3.0, 1e5])
def test_counts_are_exact(size):
    p = 0.3 + ARM / 10
    expected = stats.nbinom.ppf(stats.norm.cdf(LATENT), size, p)
    assert (arm_by_arm(_count_quantiles, LATENT, ARM, np.array(size), p) == expected).all()


def test_a_table_is_made_once_and_serves_all_but_the_far_tails():
    asked = []

    def exponential(latent, scale):
        asked.append(latent.size)
        return scale * np.exp(latent)

    tabulated(exponential, LATENT, ARM, np.array(2.0))
    asked.clear()
    assert tabulated(exponential, LATENT, ARM, np.array(2.0)) == pytest.approx(2 * np.exp(LATENT))
    assert sum(asked) == (np.abs(LATENT) > 5).sum()
