"""A ledger whose looks go by the calendar, and a clock that is wrong."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.reader import copy_until
from adaptrial.conduct.storage import entries
from tests.conduct.trials import as_file, design, enroll, started, trail_of
from tests.helpers import with_control


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by some days."""
    ahead, real = [0], time.time

    class Later(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(days=sum(ahead))

    monkeypatch.setattr(time, "time", lambda: real() + 86400 * sum(ahead))
    monkeypatch.setattr(entries, "datetime", Later)
    return ahead.append


def test_a_look_falls_due_on_its_day_and_holds_up_randomization(tmp_path, wait):
    today = str(datetime.now(UTC).date())
    schedule = at.Schedule([10, 20], by="time", start=today, max_participants=100)
    outcome = at.Binary(better="higher", unit="days")
    trial = started(tmp_path, design(schedule=schedule, outcome=outcome))
    enroll(trial, 30), wait(8)
    assert not trial.status().look_due
    wait(3)
    assert trial.status().look_due
    with pytest.raises(at.LedgerError, match="due"):
        trial.randomize("late")
    assert trial.look().to_dict()["outcomes"] == 30
    enroll(trial, 30), wait(10)
    assert trial.look().to_dict()["decision"] == "max"
    assert trial.verify(key=True).ok


def today(days=0):
    return str(datetime.now(UTC).date() + timedelta(days=days))


def predictive_probability(trial):
    (rule,) = [body for body in trail_of(trial) if "cut" in body][-1]["result"]["rules"][-1:]
    assert rule["rule"] == "predictive"
    return rule["probability"]


PREDICTIVE = {"allocation": at.Fixed(), "superiority": [False, 0.975], "predictive": 0.001}


def test_a_look_by_time_projects_accrual_as_for_a_file(tmp_path, wait):
    schedule = at.Schedule([20, 50], by="time", start=today(-19), max_participants=500)
    outcome = at.Binary(better="higher", unit="days")
    plan = design(arms=with_control("AB"), schedule=schedule, outcome=outcome, **PREDICTIVE)
    trial = started(tmp_path, plan)
    data = enroll(trial, 60, {"A": 0.4, "B": 0.5})
    data["enrolled"] = data["observed"] = [today(number // 3 - 19) for number in range(60)]
    trial.record(data)
    wait(1 - time.time() / 86400 % 1 + 1e-5)  # a file's looks are on whole days
    trial.look()
    of_file = at.interim(plan, data, looks=[today(1)]).predictive().at_last_look.item()
    assert 0.05 < of_file < 0.95
    assert predictive_probability(trial) == pytest.approx(of_file, abs=1e-4)


def test_a_survival_look_projects_events_as_for_a_file_whatever_is_redated_later(tmp_path, wait):
    outcome = at.TimeToEvent(better="longer", model="exponential", unit="days", horizon=20)
    plan = design([40, 90], with_control("AB"), outcome=outcome, **PREDICTIVE)
    wait(-60)
    trial = started(tmp_path, plan)
    for number in range(40):
        wait(1), trial.randomize(f"P{number}")
    at_risk, times = 39.0 - np.arange(40), np.random.default_rng(1).exponential(20, 40)
    names = [f"P{number}" for number in range(40)]
    observed = {"time": np.minimum(times, at_risk) + 0.01, "event": times < at_risk}
    trial.record(pd.DataFrame({"participant": names, **observed})), trial.look()
    of_file = at.interim(plan, as_file(trial)).predictive().at_last_look.item()
    assert predictive_probability(trial) == pytest.approx(of_file, rel=1e-3)
    trial.redate(2, 20, time=today(-40), reason="the battery")
    assert trial.verify(key=True).ok
    of_ledger = at.interim(plan, trial).predictive().at_last_look.item()
    assert of_ledger == pytest.approx(predictive_probability(trial), rel=1e-9)


def test_a_clock_that_is_behind_writes_nothing(tmp_path, wait):
    trial = started(tmp_path)
    wait(-1)
    with pytest.raises(at.LedgerError, match="If the clock is wrong, set it"):
        trial.randomize("1")
    wait(1 - 60 / 86400)  # as when a clock is stepped back into time
    assert trial.randomize("1").is_new
    assert trial.verify(key=True).notes == ()


def test_entries_made_with_the_clock_ahead_are_found_and_redated(tmp_path, wait, via):
    trial = started(tmp_path)
    trial.randomize_all(list("ab")), wait(400), trial.randomize_all(list("cde")), wait(-399)
    with pytest.raises(at.LedgerError, match=r"trial redate .* 4-6 TIME"):
        trial.randomize("f")
    assert "trial redate" in trial.status().notes[0]
    for first, time_, message in (
        (4, today(30), "still to come"),
        (4, today(-3), "before that of entry 3"),
        (5, today(), "before that of entry 4"),
        (4, "noon", "not a time"),
        (7, today(), "run from 1 to 6"),
    ):
        with pytest.raises(at.InputError, match=message):
            via(trial).redate(first, 6, time=time_, reason="the battery")
    via(trial).redate(4, 6, time=today(), reason="the battery")
    trial.randomize("f"), trial.record_one("c", 1, observed=today())
    data, trail = trial.export()
    assert "holds all of that already" in trial.record(data.drop(columns="arm")).done
    assert list(data.enrolled.str[:10]) == [today()] * 5 + [today(1)]
    assert trail.time[3][:10] == today(400)
    result = at.interim(design(), trial, as_of=today())
    assert result.to_dict()["randomized"] == 5
    assert not any("clock" in note for note in result.notes)
    assert trial.verify(key=True, head=result.to_dict()["head"]).ok
    copy_until(trial, result.to_dict()["head"], tmp_path / "bundled.db")
    assert at.progress(design(), tmp_path / "bundled.db", as_of=today()).pooled.randomized == 5


def test_a_restore_on_a_machine_whose_clock_is_behind_lets_no_other_entry_in(tmp_path, wait):
    trial = started(tmp_path)
    trial.randomize("a"), trial.backup(tmp_path / "backup.db"), trial.path.unlink(), wait(-400)
    trial.restore(tmp_path / "backup.db", reason="a new machine")
    with pytest.raises(at.LedgerError, match="If the clock is wrong, set it"):
        trial.randomize("b")
    wait(400), trial.randomize("b")
    with pytest.warns(UserWarning, match="clock was wrong at entry 4."):
        assert set(as_file(trial).enrolled.str[:10]) <= {today(-1), today()}


def test_a_recovery_hides_no_entry_that_is_ahead(tmp_path, wait):
    trial = started(tmp_path)
    wait(400), trial.randomize("a"), wait(-400), trial.recover(reason="the key")
    with pytest.raises(at.LedgerError, match=r"trial redate .* 2 TIME"):
        trial.randomize("b")
    trial.redate(2, time=today(), reason="the battery")
    assert trial.randomize("b").is_new


@pytest.mark.parametrize("error", [400, -400])
def test_a_wrong_time_that_got_in_moves_no_other_and_is_flagged(tmp_path, wait, monkeypatch, error):
    """As in a ledger that was written before the clock was checked."""
    trial = started(tmp_path)
    with monkeypatch.context() as unchecked:
        unchecked.setattr("adaptrial.conduct.storage.writer.clock_problem", lambda _: None)
        trial.randomize_all(list("ab")), wait(error), trial.randomize("c"), wait(-error)
        trial.randomize_all(list("defghijklm"))
    assert at.progress(design(), trial, as_of=today(1)).pooled.randomized == 13
    with pytest.warns(UserWarning, match="clock was wrong at entry 4."):
        assert set(as_file(trial).enrolled.str[:10]) <= {today(-1), today()}
    assert "clock was wrong at entry 4." in trial.verify().notes[0]
    trial.redate(4, time=today(), reason="the battery")
    assert trial.verify().notes == ()


def test_many_entries_that_are_ahead_do_not_outvote_a_few_right_ones(tmp_path, wait, monkeypatch):
    trial = started(tmp_path)
    monkeypatch.setattr("adaptrial.conduct.storage.writer.clock_problem", lambda _: None)
    wait(400), trial.randomize_all(range(20)), wait(-400), trial.randomize("right")
    assert at.progress(design(), trial, as_of=today(1)).pooled.randomized == 21
