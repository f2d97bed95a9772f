"""What a reader of a final analysis is told of several endpoints."""

import numpy as np
import pandas as pd

import adaptrial as at
from tests.helpers import protocol, with_control

SIGN = np.tile([1, 1, -1, -1], 25)
DATA = pd.DataFrame(
    {
        "arm": ["A", "B"] * 50,
        "outcome": 2000 + 400 * SIGN,
        "cost": np.tile([12_310, 12_370], 50) + 200 * SIGN,
        "falls": np.tile([2, 3], 50) + SIGN,
        "age": np.arange(100) % 7,
    }
)


def printed(plan, data, **options):
    return " ".join(str(at.analyze(plan, data, methods="primary", **options)).split())


def test_observed_values_can_be_read_and_counts_are_no_fraction():
    endpoints = [
        at.Endpoint("cost", at.Normal(better="lower", covariates=["age"])),
        at.Endpoint("falls", at.Count(better="lower")),
    ]
    outcome = at.Normal(better="higher")
    plan = protocol(with_control("AB"), [50, 100], outcome=outcome, endpoints=endpoints)
    data = DATA.assign(outcome=DATA["outcome"] + DATA.index % 2)
    text = printed(plan.replace(decisions={"superiority": 0.999}), data, approximation="laplace")
    assert "12,370 (50) vs 12,310 (50)" in text
    assert "150 events (50) vs 100 events (50)" in text
    assert "For cost: adjusted for age." in text
    assert "two-sided, allow for the looks too" in text
    assert "e+0" not in text


def test_overrunning_is_not_counted_into_the_stop_for_expected_success():
    plan = protocol(
        with_control("AB"),
        schedule=at.Schedule([60, 200], by="randomized", lag=20),
        outcome=at.Normal(better="higher"),
        superiority={"spending": "pocock", "looks": [2]},
        expected_success=0.9,
    )
    data = DATA.assign(outcome=DATA.index % 2 * 3 + SIGN)
    text = printed(plan, data[:70], looks=["40/60"], final=True)
    assert "Look 1 found expected success, and enrollment overran to 70 participants" in text
