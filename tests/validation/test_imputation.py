"""Bias and coverage of multiple imputation, where the complete cases are biased."""

import numpy as np
import pandas as pd
import pytest

from adaptrial.models.scales import relink
from tests.imputed import EFFECT, FAMILIES, complete, design, imputed, with_dropout

pytestmark = pytest.mark.validation
TRIALS = 400


def judge(name, found, truth):
    """`found` has each trial's row without imputation, and then its row with."""
    scale = found[0][0].scale
    estimate, lower, upper = relink(np.array([[r[6:9] for r in rows] for rows in found]), scale).T
    covers, errors = ((lower <= truth) & (truth <= upper)).mean(axis=1), estimate - truth
    spread = errors[1].std()
    bias = np.ma.masked_invalid(errors).mean(axis=1) / spread
    print(f"{name}: coverage {covers.round(3)}, bias in standard deviations {bias.round(2)}")
    assert covers[1] > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(found))
    assert abs(bias[1]) < 0.1 + 3 / np.sqrt(len(found))  # a ratio has some even in complete data
    assert abs(bias[0]) > 0.4


@pytest.mark.parametrize(("size", "count"), [(60, TRIALS), (400, 150)])
@pytest.mark.parametrize("family", FAMILIES)
def test_fixed_trials(family, size, count):
    rng, many = np.random.default_rng(size), 50_000
    whole = imputed(design(family, many), complete(rng, family, many)).rows[0]
    protocol = design(family, size)
    trials = (with_dropout(rng, complete(rng, family, size)) for _ in range(count))
    found = [imputed(protocol, data, imputations=30).rows for data in trials]
    judge(f"{family}, {size}", found, relink(whole.estimate, whole.scale))


def adaptive_trial(rng, batches=10, each=30, drift=3.0):
    """The allocation follows the known outcomes' means, which all rise by `drift`."""
    data, chance = [], 0.5
    for batch in range(batches):
        arm, x = rng.random(each) < chance, rng.normal(size=each)
        time = (batch + np.arange(each) / each) / batches
        own = {"arm": np.where(arm, "B", "A"), "x": x}
        own["outcome"] = x + EFFECT * arm + drift * time + rng.normal(size=each)
        own |= {"propensity_A": 1 - chance, "propensity_B": chance}
        data.append(with_dropout(rng, pd.DataFrame(own)))
        means = pd.concat(data).groupby("arm")["outcome"].mean()
        chance = float(np.clip(0.5 + 0.4 * (means["B"] - means["A"]), 0.15, 0.85))
    return pd.concat(data, ignore_index=True)


def test_adaptive_allocation_under_drift():
    rng = np.random.default_rng(1)
    protocol = design("normal", 300, allocation={"rule": "thompson", "update_every": 30})
    found = [imputed(protocol, adaptive_trial(rng), imputations=30).rows for _ in range(TRIALS)]
    judge("adaptive", found, EFFECT)
