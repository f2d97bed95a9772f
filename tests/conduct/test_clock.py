"""A ledger whose looks go by the calendar."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import adaptrial as at
from adaptrial.conduct import entries
from tests.conduct.trials import design, enroll, started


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
