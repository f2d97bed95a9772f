import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.simulation.batch import batch_size
from tests.helpers import assert_near, case, figures, one_trial, protocol, with_control

DESIGN = case("common_control")
BLOCK = batch_size(SimulationSetup.of(DESIGN, DESIGN.scenarios["effect"]))


def trials(count=300, **options):
    return at.simulate(DESIGN, trials=count, **{"seed": 1, **options}).per_trial()


def test_workers_and_the_number_of_trials_change_no_trial():
    count = 2 * BLOCK + 7
    one = trials(count, workers=1)
    pd.testing.assert_frame_equal(one, trials(count, workers=3))
    pd.testing.assert_frame_equal(one.head(300), trials(300))


def test_asking_for_estimators_changes_no_trial_and_workers_no_estimate():
    options = {"trials": 10_100, "seed": 1, "estimators": "primary", "resimulate": 3}
    one, two = (at.simulate(DESIGN, workers=workers, **options) for workers in (1, 2))
    assert one.to_dict() == two.to_dict()
    pd.testing.assert_frame_equal(one.per_trial(), trials(10_100))


def test_seeds_scenarios_and_blocks_are_independent_streams():
    same, count = DESIGN.scenarios["effect"], BLOCK
    both = trials(2 * count, scenarios={"effect": same, "twin": same}).total_outcome.to_numpy()
    streams = [*both.reshape(4, count), trials(count, seed=2).total_outcome]
    assert np.abs(np.corrcoef(streams) - np.eye(5)).max() < 4.5 / np.sqrt(count)
    assert (both[:300] == trials().total_outcome).all()


def test_a_seed_is_drawn_and_recorded():
    first, second = (at.simulate(DESIGN, trials=50) for _ in range(2))
    assert first.seed != second.seed
    assert at.simulate(DESIGN, trials=50, seed=first.seed).to_dict() == first.to_dict()


def test_every_figure_follows_from_the_trials():
    simulation = at.simulate(DESIGN, trials=3000, seed=1)
    rows, found = simulation.per_trial(), simulation.to_dict()["scenarios"]["effect"]
    assert found["mean_size"] == pytest.approx(
        {"value": rows["size"].mean(), "mcse": rows["size"].sem()}
    )
    assert found["power_all"]["value"] == (rows.superior_low & rows.superior_high).mean()
    assert found["power_any"]["value"] == (rows.superior_low | rows.superior_high).mean()
    assert found["arms"]["high"]["p_winner"]["value"] == (rows.winner == "high").mean()
    assert (
        found["looks"][1]["p_futility"]["value"]
        == ((rows.look == 2) & (rows.decision == "futility")).mean()
    )
    assert found["looks"][-1]["p_ended"]["value"] == 1
    assert sum(arm["p_selected"]["value"] for arm in found["arms"].values()) == pytest.approx(1)
    assert simulation.summary()[["value", "mcse"]].notna().all(axis=None)
    assert len(simulation.by_look()) == 6 * 11


@pytest.mark.validation
def test_monte_carlo_errors_match_the_spread_between_runs():
    design = protocol("AB", range(20, 401, 4), superiority=0.95)
    scenarios = dict.fromkeys(map(str, range(40)), at.Scenario({"A": 0.3, "B": 0.45}))
    summary = at.simulate(design, scenarios, trials=500, seed=1).summary()
    for name in ("mean_size", "sd_size", "size_p75", "power_any", "mean_outcome"):
        runs = summary[summary.arm.isna() & (summary.figure == name)]
        statistic = 39 * runs.value.var() / (runs.mcse**2).mean()
        assert stats.chi2.ppf(1e-4, 39) < statistic < stats.chi2.isf(1e-4, 39), name


def test_sizes_count_those_whose_outcomes_were_pending():
    found = figures(protocol("AB", [100, 200], lag=30, superiority=0.9), [0, 1], 50)
    assert found["mean_size"]["value"] == 130
    assert found["total_outcome"] == found["arms"]["B"]["mean_size"]


def test_the_last_look_may_leave_participants_to_follow_up():
    schedule = at.Schedule([100, 200], lag=30, max_participants=220)
    assert figures(protocol("AB", schedule=schedule), [0.3, 0.3], 5)["mean_size"]["value"] == 220


def test_tied_arms_are_selected_equally_often():
    found = figures(protocol("ABC", [3]), [0, 0, 0], 30_000)
    for arm in found["arms"].values():
        assert_near(arm["p_selected"], 1 / 3)


def test_a_claim_is_false_unless_the_arm_truly_passes_the_margin():
    assert figures(protocol(superiority=0.9), [0.1, 0.5, 0.5])["p_false_superiority"]["value"] > 0.1
    design = protocol(with_control("AB"), superiority={"probability": 0.9, "margin": -0.1})
    on_margin, inside = figures(design, [0.4, 0.3]), figures(design, [0.4, 0.35])
    assert on_margin["p_false_superiority"] == on_margin["p_superiority"]
    assert inside["p_false_superiority"]["value"] == 0 < inside["power_any"]["value"]


def test_replacing_an_equally_good_control_is_a_false_claim():
    design = protocol(
        with_control(), range(100, 601, 100), superiority=0.95, on_superiority="replace_control"
    )
    found = figures(design, [0.05, 0.5, 0.5])
    assert found["p_false_superiority"] == found["p_superiority"]
    assert found["p_false_superiority"]["value"] > 0


def test_drift_is_linear_and_centered_on_the_truth():
    design = protocol("AB", [4000], outcome=at.Normal(better="higher"))
    data = one_trial(design, [10, 10], sd=1, drift=2)
    line = stats.linregress(np.linspace(-0.5, 0.5, 4000), data.outcome)
    assert abs(line.slope - 2) < 4 * line.stderr
    assert abs(line.intercept - 10) < 4 * line.intercept_stderr


def test_drift_within_one_stage_has_the_right_variance():
    scenario = at.Scenario({"A": 0.5, "B": 0.5}, drift=1)
    totals = (
        at.simulate(protocol("AB", [200]), scenario, trials=20_000, seed=1)
        .per_trial()
        .total_outcome
    )
    rates = np.linspace(0, 1, 200)
    assert totals.var() == pytest.approx(rates @ (1 - rates), rel=4 * np.sqrt(2 / 20_000))


@pytest.mark.parametrize(("skew", "shape"), [(0, stats.norm(3, 2)), (1, stats.gamma(4, -1))])
def test_drawn_out_outcomes_have_the_scenarios_distribution(skew, shape):
    design = protocol("AB", range(5, 3001, 5), outcome=at.Normal(better="higher"))
    data = one_trial(design, [3, 3], sd=2, skew=skew)
    assert stats.kstest(data.outcome, shape.cdf).pvalue > 1e-3


def test_looks_without_a_posterior_are_counted():
    design = protocol("AB", [4, 50], outcome=at.Normal(better="higher"), superiority=0.99)
    assert_near(figures(design, [0, 0], sd=1)["p_undecided_look"], 1 - 6 / 16)


def test_a_single_trial_prints_and_gives_strict_json():
    simulation = at.simulate(DESIGN, trials=1, seed=1)
    assert "nan" not in (str(simulation) + json.dumps(simulation.to_dict(), allow_nan=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 0}, "trials: must be greater than 0"),
        ({"trials": 10**12}, "trials: must be less than"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"scenarios": "efect"}, "Did you mean 'effect'"),
        ({"scenarios": {"s": at.Scenario({"low": 0.1})}}, "scenarios.s.truth: has no value"),
        ({"estimators": ["hayek"]}, "Did you mean 'hajek'"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(at.InputError, match=message):
        at.simulate(DESIGN, **options)


def test_the_mean_outcome_does_not_count_lost_outcomes_as_zero():
    design = at.Protocol(
        arms=["A", "B"], outcome=at.Normal(better="higher"), schedule=at.Schedule([100])
    )
    scenario = at.Scenario({"A": 4, "B": 8}, sd=1, dropout={"A": 0.1, "B": 0.4})
    found = at.simulate(design, {"s": scenario}, trials=500, seed=1).to_dict()["scenarios"]["s"]
    assert_near(found["mean_outcome"], 6)
