"""A simulated trial's data replay as they were simulated."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.helpers import logged, protocol, with_control

pytestmark = pytest.mark.usefixtures("small_batches")


def late_arm(**timing):
    return protocol(
        [*with_control("AB"), at.Arm("C", opens_at=20, burn_in=5)],
        outcome=at.Binary(better="higher", unit="days"),
        schedule=at.Schedule([80, 120], **timing),
        allocation=at.Thompson(update_every=10, burn_in=50),
    )


def by_participant(result, arm):
    own = result.conduct.allocations.query("arm == @arm")
    return np.repeat(own["allocation"].to_numpy(), own["last"] - own["first"] + 1)


@pytest.mark.parametrize(("timing", "accrual"), [({"delay": 5}, 1), ({}, None)])
def test_an_update_within_the_burn_in_opens_an_arm(timing, accrual):
    plan, scenario = late_arm(**timing), at.Scenario(dict.fromkeys("ABC", 0.4), accrual=accrual)
    data = at.simulate(plan, scenario, trials=1, seed=1).trial_data("scenario", 0)
    assert 20 <= np.flatnonzero(data["propensity_C"])[0] < 35
    look = at.interim(plan, data.loc[:, ~data.columns.str.startswith("propensity")])
    for arm, column in zip("ABC", logged(data).T, strict=True):
        assert by_participant(look, arm)[: len(data)] == pytest.approx(column, abs=1e-6)


def test_as_it_does_in_a_ledger(tmp_path):
    trial = at.Trial.start(tmp_path / "trial.db", late_arm())
    for first in (0, 10, 20):
        rows = pd.DataFrame({"participant": range(first, first + 10)})
        trial.randomize_all(rows)
        trial.record(rows.assign(outcome=rows["participant"] % 2))
    assert np.flatnonzero(by_participant(at.interim(trial.protocol, trial), "C"))[0] == 20


def test_a_look_projects_with_the_allocation_of_the_latest_update():
    """A limit on the step that never binds makes the replay take each update in turn."""

    def design(**limits):
        allocation = at.Thompson(update_every=10, floor=0.1, **limits)
        rules = {"superiority": 0.975, "predictive": at.Predictive(probability=0.01)}
        return protocol(with_control("AB"), [60, 200], allocation=allocation, **rules)

    scenario = at.Scenario({"A": 0.3, "B": 0.5})
    data = at.simulate(design(), scenario, trials=1, seed=1).trial_data("scenario", 0).head(60)
    assert abs(data["propensity_B"].iloc[-1] - 0.5) > 0.1
    at_once, in_turn = (at.interim(each, data).rules for each in (design(), design(max_step=0.99)))
    assert at_once["probability"].tolist() == pytest.approx(in_turn["probability"].tolist())
