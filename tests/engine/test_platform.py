"""Arms that open later."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import enroll, started
from tests.helpers import counts, figures, logged, look, one_trial, protocol

LOOKS = [100, 200, 300, 400]


def platform(opens_at=200, looks=LOOKS, burn_in=20, **parts):
    arms = [at.Arm("A", control=True), "B", at.Arm("C", opens_at=opens_at, burn_in=burn_in)]
    return protocol(arms, looks, **parts)


def test_an_arm_opens_by_plan_with_a_burn_in_of_its_own():
    data = one_trial(platform(allocation=at.Thompson(floor=0.05)), [0.3, 0.3, 0.9])
    chances = logged(data)[:, 2]
    assert not chances[:200].any()
    assert chances[200:300] == pytest.approx(1 / 3)
    assert chances[300:] == pytest.approx(0.9)


def test_an_arm_opens_when_a_place_frees():
    design = platform("vacancy", inferiority=0.01)
    assert set(one_trial(design, [0.7, 0.05, 0.7]).arm[100:]) == {"A", "C"}
    assert set(one_trial(design, [0.3, 0.9, 0.7]).arm) == {"A", "B"}


def test_a_late_arm_is_compared_with_the_controls_of_its_own_time():
    early, late = counts(A=(10, 100), B=(10, 100)), counts(C=(15, 30), A=(15, 35), B=(15, 35))
    late = pd.concat([late[late.arm == "C"].head(1), late.drop(late.index[late.arm == "C"][0])])
    result = at.interim(
        platform(looks=[200, 300, 400], superiority=0.999), pd.concat([early, late])
    )
    (reading,) = (r for r in result.to_dict()["rules"] if r["arm"] == "C")
    alone = look(counts(A=(15, 35), C=(15, 30)))["arms"]["C"]["p_best"]
    assert reading["probability"] == pytest.approx(alone, abs=1e-6)


def test_concurrent_controls_hold_the_error_under_drift():
    rule = {"superiority": [False, False, False, 0.975], "on_superiority": "graduate"}
    errors = [
        figures(platform(**rule, controls=controls), [0.4] * 3, drift=0.4)["arms"]["C"][
            "p_superior"
        ]
        for controls in ("concurrent", "all")
    ]
    assert errors[0]["value"] == pytest.approx(0.025, abs=4 * errors[0]["mcse"])
    assert errors[1]["value"] > 0.15


@pytest.mark.parametrize("opens_at", [200, "vacancy"])
def test_a_real_analysis_replays_the_simulated_trial(opens_at):
    design = platform(opens_at, allocation=at.Thompson(floor=0.1), superiority=0.99, futility=0.8)
    data = one_trial(design, [0.5, 0.2, 0.65])
    result = at.analyze(design, data)
    assert result.diagnostics.largest_log_gap < 1e-9
    primary = result.estimates.query("method == 'primary' and arm == 'C' and versus == 'A'")
    assert np.isfinite(primary[["lower", "upper"]].to_numpy()).all()
    assert result.report().summary


def test_survival():
    schedule = at.Schedule([60, 120, 200], by="events", max_participants=400)
    outcome = at.TimeToEvent(better="longer", unit="months")
    design = platform(
        100, outcome=outcome, schedule=schedule, superiority=0.995, on_superiority="graduate"
    )
    truth = {"A": {"median": 6}, "B": {"hazard_ratio": 1}, "C": {"hazard_ratio": 0.3}}
    result = at.simulate(design, {"s": at.Scenario(truth, accrual=10)}, trials=100, seed=1)
    assert result.per_trial().superior_C.mean() > 0.8
    assert at.analyze(design, result.trial_data("s", 0)).diagnostics.largest_log_gap < 1e-6


def test_a_ledger_opens_it(tmp_path):
    trial = started(tmp_path, platform(30, [30, 90, 120], 10))
    assert set(enroll(trial, 30).arm) == {"A", "B"}
    assert trial.look().allocation["C"] == pytest.approx(1 / 3)
    assert "C" in set(enroll(trial, 60).arm)
    trial.look()
    assert trial.verify().ok


def test_an_arm_that_could_never_open_is_refused():
    with pytest.raises(at.ProtocolError, match=r"arms\.C\.opens_at"):
        platform(350)
