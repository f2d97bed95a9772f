"""How often a trial with no schedule is said to have changed its allocation ratio."""

import numpy as np
import pytest
from scipy import stats

from adaptrial.analysis.estimation.finished_trial import FALSE_ALARMS, p_constant_ratio

pytestmark = pytest.mark.validation


def flagged(trials):
    return np.mean([p_constant_ratio(arm, np.arange(len(arm))) < FALSE_ALARMS for arm in trials])


@pytest.mark.parametrize(
    ("ratio", "size"), [((1, 1), 400), ((2, 1), 40), ((3, 2, 2), 400), ((9, 1), 200)]
)
def test_false_alarms(ratio, size):
    rng, trials = np.random.default_rng(0), 20_000
    rate = flagged(rng.choice(len(ratio), (trials, size), p=np.divide(ratio, sum(ratio))))
    print(ratio, size, rate)
    assert rate <= FALSE_ALARMS + 3 * np.sqrt(FALSE_ALARMS / trials)


@pytest.mark.parametrize(("size", "later"), [(200, 2 / 3), (400, 2 / 3), (1000, 2 / 3), (400, 0.8)])
def test_a_change_at_halfway(size, later):
    """The power is at least that of the excess at halfway alone, which is about normal."""
    rng, trials, share = np.random.default_rng(0), 2000, (0.5 + later) / 2
    rate = flagged((rng.random((trials, size)) < np.repeat([0.5, later], size // 2)).astype(int))
    print(size, later, rate)
    z = (later - 0.5) * np.sqrt(size / (4 * share * (1 - share)))
    least = stats.norm.cdf(z - 2 * stats.kstwobign.isf(FALSE_ALARMS))
    assert rate >= least - 3 * np.sqrt(0.25 / trials)
