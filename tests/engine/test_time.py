"""Calendar time for outcomes that are not times, and scenarios of other kinds."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import adaptrial as at
from tests.helpers import assert_near, counts, figures, protocol, with_control

OUTCOME, EQUAL = at.Binary(better="higher", unit="days"), {"A": 0.3, "B": 0.3}


def simulated(design, trials=2000, truth=EQUAL, **scenario):
    return at.simulate(design, {"s": at.Scenario(truth, **scenario)}, trials=trials, seed=1)


def own(result):
    return result.to_dict()["scenarios"]["s"]


def test_the_duration_is_that_of_piecewise_accrual_and_the_delay():
    design = protocol("AB", outcome=OUTCOME, schedule=at.Schedule([100, 200], delay=30))
    result = simulated(design, accrual={"rates": [1, 4], "until": [40]})
    assert_near(own(result)["mean_duration"], 40 + 160 / 4 + 30)


def test_a_delay_lets_more_in_before_a_look():
    schedule = at.Schedule([50, 400], delay=30)
    design = protocol("AB", outcome=OUTCOME, schedule=schedule, superiority=0.9)
    result = simulated(design, truth={"A": 0, "B": 1}, accrual=2)
    assert_near(own(result)["mean_size"], 50 + 2 * 30)


def by_time(**parts):
    schedule = at.Schedule(
        [30, 60, 120], by="time", delay=10, max_participants=150, start="2026-01-01"
    )
    return protocol("AB", outcome=OUTCOME, schedule=schedule, **parts)


def test_looks_by_time():
    result = simulated(by_time(superiority=0.9), truth={"A": 0, "B": 1}, accrual=2)
    assert_near(own(result)["mean_size"], 60)
    assert_near(own(result)["mean_duration"], 30)


@pytest.mark.parametrize("by", ["time", "outcomes"])
def test_a_dated_trial_replays(by):
    allocation, schedule = at.Thompson(floor=0.1), at.Schedule([40, 80, 150], delay=10)
    design = by_time(allocation=allocation)
    design = design if by == "time" else design.replace(schedule=schedule)
    result = simulated(design, 3, {"A": 0.3, "B": 0.5}, accrual=2)
    for trial in range(3):
        found = at.analyze(design, result.trial_data("s", trial), methods=["concurrent_ipw"])
        assert found.diagnostics.largest_log_gap < 1e-9
        assert (found.decision, found.at_decision.look) == ("max", 3)


def test_a_real_look_is_held_on_its_date():
    data = counts(A=(10, 30), B=(20, 30))
    data["enrolled"] = pd.date_range("2026-01-01", periods=60, freq="12h").normalize()
    data["observed"] = data.enrolled + pd.Timedelta(days=10)
    assert at.interim(by_time(), data, as_of="2026-01-25").look is None
    result = at.interim(by_time(), data, as_of="2026-01-31")
    assert (result.look, result.arms.n.sum()) == (1, 42)


def test_time_needs_an_accrual():
    with pytest.raises(at.ProtocolError, match="accrual"):
        simulated(by_time())


def test_non_adherence_dilutes_the_effect():
    result = simulated(protocol(with_control("AB")), truth={"A": 0.2, "B": 0.7}, adherence=0.8)
    trials = result.per_trial()
    assert trials.total_outcome_B.sum() / trials.size_B.sum() == pytest.approx(0.6, abs=0.005)


@pytest.mark.parametrize(
    ("shape", "eighths"),
    [
        ("linear", (np.arange(8) - 3.5) / 8),
        ("step", [-0.5] * 4 + [0.5] * 4),
        ("seasonal", np.array([-1, 1, 1, -1] * 2) / np.pi),
    ],
)
def test_the_shapes_of_drift(shape, eighths):
    design = protocol("AB", [800], outcome=at.Normal(better="higher"))
    result = simulated(design, 1, sd=1e-3, drift=1, drift_shape=shape)
    values = result.trial_data("s", 0).outcome.to_numpy()
    assert values.reshape(8, -1).mean(axis=1) - 0.3 == pytest.approx(eighths, abs=0.006)


def test_assurance():
    """O'Hagan, Stevens and Campbell (2005): the power, averaged over a normal prior."""
    design = protocol(
        with_control("AB"),
        [200],
        outcome=at.Normal(better="higher", sd=1),
        superiority=0.975,
    )
    prior, error = {"B": at.NormalPrior(0.3, 0.2, on="difference")}, np.sqrt(4 / 200)
    found = own(simulated(design, 20_000, sd=1, prior=prior))
    assert_near(found["p_superiority"], stats.norm.sf(1.959964 * error, 0.3, np.hypot(0.2, error)))
    false = integrate.quad(
        lambda x: stats.norm.pdf(x, 0.3, 0.2) * stats.norm.sf(1.959964 - x / error), -2, 0
    )
    assert_near(found["p_false_superiority"], false[0])


def test_a_past_trial_is_resampled(run, tmp_path):
    design, data = protocol("AB", superiority=0.99), counts(A=(20, 100), B=(35, 100))
    scenarios = {"s": at.resampled(design, data), "null": at.resampled(design, data, null=True)}
    assert dict(scenarios["null"].truth) == {"A": 0.275, "B": 0.275}
    found = own(at.simulate(design, scenarios, trials=4000, seed=1))["power_any"]
    assert_near(found, figures(design, [0.2, 0.35], 100_000)["power_any"]["value"])
    design.save(tmp_path / "p.toml")
    data.to_csv(tmp_path / "past.csv")
    status, output, _ = run("simulate", "p.toml", "--resample", "past.csv", "--trials", 200)
    assert (status, "resampled_null" in output) == (0, True)


def test_a_generator():
    def by_arm_and_place(rng, people):
        return people.arm * 1000 + people.place

    design = protocol("AB", outcome=at.Normal(better="higher"))
    data = simulated(design, 2, sd=1, generator=by_arm_and_place).trial_data("s", 1)
    assert (data.outcome == (data.arm == "B") * 1000 + np.arange(200)).all()
    with pytest.raises(at.ProtocolError, match=r"generator.*each outcome must be"):
        simulated(protocol("AB"), 2, generator=by_arm_and_place)
