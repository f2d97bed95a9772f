"""Arms that are selected on an early outcome, while the definitive one is pending."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.helpers import assert_near, protocol, with_control

NORMAL = at.Normal(better="higher", sd=1)
FIRST, SIZE = 200, 500


def design(**changes):
    """Three arms and a control with 50 each, and then 150 more on each of two."""
    parts = {
        "outcome": NORMAL,
        "endpoints": [at.Endpoint("early", NORMAL, lag=0)],
        "schedule": at.Schedule([FIRST, SIZE], by="randomized", lag=FIRST),
        "allocation": at.Fixed(block_size=4),
        "superiority": at.GroupSequential(looks=[2]),
        "select": at.Select(keep=1, endpoint="early"),
    }
    return protocol(with_control("CXYZ"), **parts | changes)


def scenario(early, final, correlation=0.5):
    early, final = (dict(zip("CXYZ", [0, *each], strict=True)) for each in (early, final))
    endpoints = {"early": {"truth": early, "sd": 1}}
    return at.Scenario(final, sd=1, endpoints=endpoints, correlation=correlation)


def trial():
    """Y leads on the early outcome, and X on the definitive one."""
    rng, arm = np.random.default_rng(1), np.r_[np.tile(list("CXYZ"), 50), np.tile(list("CY"), 150)]
    means = {"outcome": {"X": 0.9, "Y": 0.45}, "early": {"Y": 1.0}}
    values = {k: rng.normal([own.get(a, 0) for a in arm]) for k, own in means.items()}
    return pd.DataFrame({"arm": arm, **values})


def z_of(data, arm):
    means = data.groupby("arm").outcome.mean()
    return (means[arm] - means["C"]) / np.sqrt(2 / (data.arm == arm).sum())


def test_the_early_outcome_selects_before_any_definitive_one_is_known():
    look = at.interim(design(), trial().head(FIRST).assign(outcome=np.nan))
    assert list(look.arms.status) == ["active", "deselected", "active", "deselected"]


@pytest.mark.parametrize("is_followed", [True, False])
def test_late_outcomes_are_in_the_stage_of_their_randomization(is_followed):
    """By hand, with Bonferroni's intersection test."""
    data = trial()
    test = at.Combination(intersection="bonferroni", follow_dropped=is_followed)
    first, second = data[:FIRST], data[FIRST:]
    p = {arm: stats.norm.sf(z_of(first, arm)) if is_followed or arm == "Y" else 1 for arm in "XYZ"}
    weakest = max(len(h) * min(p[arm] for arm in h) for h in ("Y", "XY", "YZ", "XYZ"))
    expected = 0.5 * stats.norm.isf(weakest) + np.sqrt(0.75) * z_of(second, "Y")

    result = at.analyze(design(combination=test), data, methods="primary")
    row = result.estimates.query("arm == 'Y' and versus == 'C'").iloc[0]
    assert row.adjusted_p_value == pytest.approx(2 * stats.norm.sf(expected), rel=1e-3)
    look = at.interim(design(combination=test), data)
    assert look.rules.probability.item() == pytest.approx(stats.norm.cdf(expected), abs=1e-9)
    assert "not corrected for the selection" in str(result)
    assert "overruled" not in str(result)


def test_an_arm_that_is_not_followed_needs_no_outcomes():
    data, plan = trial(), design(combination=at.Combination(follow_dropped=False))
    lost = data.assign(outcome=data.outcome.where(data.arm.isin(["C", "Y"])))
    z = z_of(data[:FIRST], "Y")
    dunnett = stats.norm.expect(lambda x: stats.norm.cdf(z * np.sqrt(2) + x) ** 3)
    expected = 0.5 * stats.norm.ppf(dunnett) + np.sqrt(0.75) * z_of(data[FIRST:], "Y")
    for each in (data, lost):
        found = at.interim(plan, each, final=True).rules.probability.item()
        assert stats.norm.ppf(found) == pytest.approx(expected, abs=1e-3)


def test_the_power_is_that_of_asd():
    """asd 2.2 chose the arms in 4.3%, 21.3% and 74.4% of 10,000 trials, with the power 0.7003."""
    truth = {"s": scenario([0.2, 0.35, 0.5], [0.1, 0.2, 0.3])}
    plan = design(combination=at.Combination(follow_dropped=False))
    found = at.simulate(plan, truth, trials=1000, seed=1).to_dict()["scenarios"]["s"]
    assert_near(found["power_any"], 0.7003)
    assert_near(found["arms"]["Z"]["p_deselected"], 1 - 0.744)


def test_a_trial_in_calendar_time_replays_as_it_was_simulated():
    timed = design(
        outcome=NORMAL.replace(unit="days"),
        endpoints=[at.Endpoint("early", NORMAL, delay=1)],
        schedule=at.Schedule([20, 120], delay=6),
    )
    truth = scenario([0.2, 0.35, 0.5], [0.5] * 3).replace(accrual=8)
    simulation = at.simulate(timed, {"s": truth}, trials=6, seed=1)
    for row in simulation.per_trial().itertuples():
        look = at.interim(timed, simulation.trial_data("s", row.trial))
        assert list(look.arms.status) == [getattr(row, f"status_{arm}") for arm in "CXYZ"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"superiority": at.GroupSequential()}, "Test at the last look only"),
        ({"select": at.Select(keep=1, endpoint="erly")}, "select.endpoint: .* 'early'"),
        (
            {"select": at.Select(keep=1), "combination": {"follow_dropped": False}},
            "follow_dropped: is for arms that are dropped on another endpoint",
        ),
        (
            {
                "outcome": at.TimeToEvent(better="longer", unit="days", horizon=9),
                "endpoints": [at.Endpoint("early", NORMAL)],
                "schedule": at.Schedule([50, 100], by="events", max_participants=SIZE),
            },
            "is not supported with a time-to-event outcome",
        ),
    ],
)
def test_what_would_not_control_the_error_is_refused(changes, message):
    with pytest.raises(at.ProtocolError, match=message):
        design(**changes)
