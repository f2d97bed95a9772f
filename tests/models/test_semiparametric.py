"""The default model of a time to an event agrees with Cox's, with ties and in small trials."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.helpers import protocol, row, with_control
from tests.outside import arms_of, assert_rate, chance_of_superiority, followed

SURVIVAL = at.TimeToEvent(better="longer", inference="laplace")


def quantile_data(hazard_ratio, visits):
    """300 on each arm at the quantiles of exponential times, followed to 18."""
    control = stats.expon.ppf((np.arange(300) + 0.5) / 300, scale=5)
    time = np.r_[control, control / hazard_ratio]
    if visits:
        time = np.ceil(time / visits) * visits
    columns = {"arm": np.repeat(["A", "B"], 300), "time": time.clip(max=18), "event": time <= 18}
    return pd.DataFrame(columns).sample(frac=1, random_state=1)


# The hazard ratio and its 95% interval by coxph (R 4.5.3, survival 3.8.12), with Efron's rule.
@pytest.mark.parametrize(
    ("hazard_ratio", "visits", "cox"),
    [
        (0.25, None, [0.2504, 0.2055, 0.3050]),
        (0.5, 3, [0.5053, 0.4251, 0.6007]),
        (0.25, 3, [0.2535, 0.2081, 0.3088]),
        (2, 3, [1.9266, 1.6275, 2.2806]),
        (0.5, 6, [0.5196, 0.4371, 0.6176]),
    ],
)
def test_the_hazard_ratio_is_coxs(hazard_ratio, visits, cox):
    design = protocol(with_control("AB"), [600], outcome=SURVIVAL)
    result = at.analyze(
        design, quantile_data(hazard_ratio, visits), methods="posterior", final=True
    )
    found = row(result, "posterior", "B", "A", "hazard_ratio")
    assert [found.estimate, found.lower, found.upper] == pytest.approx(cox, rel=0.02)


def test_with_events_at_visits_the_rule_has_the_log_rank_tests_power():
    """survdiff has 81.2% in 1,000 such trials. A constant hazard within pieces has 63%."""
    arm = arms_of(500, 200)
    data = followed(np.random.default_rng(1), arm, np.exp(-0.42), visits=3)
    assert_rate(chance_of_superiority(SURVIVAL, arm, *data) > 0.975, 0.812)


def test_a_small_trial_has_the_nominal_error():
    arm = arms_of(4000, 40)
    chances = chance_of_superiority(SURVIVAL, arm, *followed(np.random.default_rng(1), arm, 1.0))
    assert_rate(np.abs(chances - 0.5) > 0.475, 0.05)


def test_the_order_of_tied_rows_changes_nothing():
    arm = arms_of(20, 60)
    data = followed(np.random.default_rng(1), arm, 0.7, visits=6)
    forward = chance_of_superiority(SURVIVAL, arm, *data)
    backward = chance_of_superiority(SURVIVAL, *(x[:, ::-1] for x in (arm, *data)))
    np.testing.assert_allclose(forward, backward, atol=1e-9)
