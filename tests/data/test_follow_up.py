"""Times to an event that are missing."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import started
from tests.helpers import protocol

DESIGN = protocol(
    "AB",
    outcome=at.TimeToEvent(better="longer", model="exponential"),
    schedule=at.Schedule([150, 300], by="events", max_participants=400),
)


@pytest.fixture(scope="module")
def data():
    scenario = at.Scenario({"A": {"median": 12}, "B": {"median": 12}}, accrual=20, dropout=0.01)
    return at.simulate(DESIGN, scenario, trials=1, seed=1).trial_data("scenario", 0)


def test_one_arm_that_has_times_only_for_its_events_is_refused(data):
    is_lacking = (data.arm == "A") & ((data.event == 0) | (data.time > 18))
    data = data.copy()
    data.loc[is_lacking, ["time", "event"]] = np.nan
    with pytest.raises(at.DataError, match="participants on A have no time"):
        at.interim(DESIGN, data)


def test_an_update_on_events_alone_waits_for_the_others_times(tmp_path):
    trial = started(tmp_path, DESIGN.replace(allocation=at.Thompson(update_every=20)))
    names = [each.participant for each in trial.randomize_all(range(60))]
    events = pd.DataFrame({"participant": names[:20], "time": range(1, 21), "event": 1})
    assert "not updated, as too many participants have no time" in trial.record(events).done
    for name in names[40:]:
        trial.withdraw(name, reason="moved away")
    trial.randomize("next")
    assert trial.export()[0].propensity_A.iloc[-1] == 0.5
    trial.record(pd.DataFrame({"participant": names[20:40], "time": 5, "event": 0}))
    trial.randomize("last")
    assert trial.export()[0].propensity_A.iloc[-1] != 0.5
    assert trial.verify().ok


def test_a_fixed_trial_may_be_sorted_by_time(data):
    design = DESIGN.replace(schedule=at.Schedule([300], by="events", max_participants=400))
    rows = data[["arm", "time", "event"]].assign(time=data.time * np.where(data.arm == "B", 4, 1))
    result = at.analyze(design, rows.sort_values("time"), methods="primary")
    assert result.estimates.valid.all()
