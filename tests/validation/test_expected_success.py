"""Stopping enrollment for expected success: its characteristics, predictions and inference."""

import numpy as np
import pytest

import adaptrial as at
from adaptrial.engine.driver import run
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.sampling.summed import sampler_for
from tests.expected_success.designs import BINARY, NORMAL, SURVIVAL, design
from tests.helpers import ROOT, write_row

pytestmark = pytest.mark.validation

METRICS = ("p_superiority", "p_expected_success", "p_futility", "mean_size")
# goldilocks 0.6.0.9000, with 400 trials of 100 imputations. Each has its Monte Carlo error.
PEER = {
    "null": [(0.025, 0.008), (0.015, 0.006), (0.628, 0.024), (299.0, 4.3)],
    "effect": [(0.885, 0.016), (0.563, 0.025), (0.033, 0.009), (311.3, 4.1)],
}


def spelled(figure, decimals=4):
    return f"{figure['value']:.{decimals}f} ± {figure['mcse']:.{decimals}f}"


@pytest.mark.parametrize("scenario", PEER)
def test_the_characteristics_are_those_of_goldilocks(scenario):
    plan = at.Protocol.load(ROOT / "benchmarks" / "goldilocks.toml")
    found = at.simulate(plan, scenario, trials=40_000, seed=1).to_dict()["scenarios"][scenario]
    write_row("expected_success", scenario, [scenario, *(spelled(found[name]) for name in METRICS)])
    for name, (value, error) in zip(METRICS, PEER[scenario], strict=True):
        assert abs(found[name]["value"] - value) < 2 * np.hypot(error, found[name]["mcse"]), name


def ordinal(shift):
    below = 1 / (1 + np.exp(shift - np.array([-1, 0, 1])))
    return {"probabilities": np.diff(np.r_[0, below, 1]).tolist()}


LAG, SPENDING = {"by": "randomized", "lag": 100}, {"alpha": 0.025, "looks": [2]}
# The design's parts, and the scenario in which each arm lies so far from the middle.
CASES = {
    "Binary": ({"outcome": BINARY}, lambda d: at.Scenario({"A": 0.5 - d / 2, "B": 0.5 + d / 2})),
    "Normal, unknown SD, with dropout": (
        {"outcome": at.Normal(better="higher")},
        lambda d: at.Scenario({"A": -d, "B": d}, sd=1, dropout=0.1),
    ),
    "Normal, response-adaptive, with a spending test": (
        {"outcome": NORMAL, "superiority": SPENDING, "allocation": at.Thompson(floor=0.25)},
        lambda d: at.Scenario({"A": -d, "B": d}),
    ),
    "Count": (
        {"outcome": at.Count(better="higher"), "superiority": SPENDING},
        lambda d: at.Scenario({"A": 2 * np.exp(-d), "B": 2 * np.exp(d)}, dispersion=0.5),
    ),
    "Ordinal": (
        {"outcome": at.Ordinal(better="higher", levels=[1, 2, 3, 4]), "superiority": SPENDING},
        lambda d: at.Scenario({"A": ordinal(-2 * d), "B": ordinal(2 * d)}),
    ),
    "Survival, with a falling hazard and dropout": (
        {"outcome": SURVIVAL, "superiority": SPENDING, "schedule": {"follow_up": 12}},
        lambda d: at.Scenario(
            {"A": {"median": 12 * np.exp(-2 * d)}, "B": {"hazard_ratio": np.exp(-3 * d)}},
            shape=0.7,
            dropout=0.01,
            accrual=25,
        ),
    ),
}


def predictions_and_successes(plan, scenario, rng):
    """Of the trials that stop enrollment."""
    first, last = (
        p.step for p in run(plan, sampler_for(SimulationSetup.of(plan, scenario), 250, rng))
    )
    stops = ~first.after.trial_status.is_enrolling
    return first.rule_results[0].probabilities[stops, 1], last.after.trial_status.superior[stops, 1]


@pytest.mark.parametrize("name", CASES)
def test_the_prediction_is_calibrated(name):
    """The effect runs evenly over a range that is far wider than the look leaves in doubt."""
    (parts, scenario), rng = CASES[name], np.random.default_rng(1)
    parts = {"schedule": LAG, "superiority": [False, 0.975], "expected_success": 0.5, **parts}
    plan = design(looks=(300, 400), **parts)
    runs = [predictions_and_successes(plan, scenario(d), rng) for d in np.linspace(-0.1, 0.45, 40)]
    predicted, succeeded = np.concatenate(runs, axis=1)
    found = []
    for low, high in (0.5, 0.8), (0.8, 0.98):
        own = (predicted > low) & (predicted < high)
        error = np.sqrt((predicted[own] * (1 - predicted[own])).sum()) / own.sum()
        found.append((predicted[own].mean(), succeeded[own].mean(), error))
    cells = [f"{expected:.3f}, {seen:.3f} ± {error:.3f}" for expected, seen, error in found]
    write_row("expected_success_calibration", name, [name, *cells])
    assert all(abs(seen - expected) < 3.5 * error for expected, seen, error in found), cells


@pytest.mark.parametrize("effect", [0.0, 0.15, 0.3, 0.5])
def test_the_primary_interval_covers(effect):
    plan = design(NORMAL, expected_success=0.6, predictive=0.05)
    scenario = {"s": at.Scenario({"A": 0, "B": effect})}
    found = at.simulate(
        plan, scenario, trials=10_000, seed=1, estimators="concurrent_ipw"
    ).estimates()
    rows = found[found.versus.notna()].set_index("figure").loc[["bias", "coverage"]]
    write_row("expected_success_coverage", effect, [effect, *map(spelled, rows.to_dict("records"))])
    assert rows.value["coverage"] > 0.95 - 3 * rows.mcse["coverage"]


def test_calibration_restores_the_type_i_error():
    plan = design(NORMAL, expected_success=0.6, scenarios={"null": at.Scenario({"A": 0, "B": 0})})
    calibrated = at.calibrate(plan, 0.025, trials=40_000, seed=1).protocol
    before, after = (
        at.simulate(each, "null", trials=60_000, seed=2).to_dict()["scenarios"]["null"][
            "p_superiority"
        ]
        for each in (plan, calibrated)
    )
    threshold = calibrated.decisions.superiority.probability[-1]
    write_row("expected_success", "calibrated", [spelled(before), threshold, spelled(after)])
    assert before["value"] > 0.025 + 3 * before["mcse"]
    assert 0.02 < after["value"] < 0.025 + 3 * after["mcse"]
