"""What is said of a decision goes by the dates, and a stage by the allocation really in use."""

import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.meetings import appointed, day, enroll, sequential
from tests.conduct.vendor import Vendor, issued

MET, LIVE, SIZE = 49, 55, 70  # days, with one participant on each from day 0


def closing_c(folder, imported_first):
    """A meeting closes C, and the list without it goes live a few days later."""
    folder.mkdir()
    trial, vendor = appointed(folder, plan := sequential(arms="ABC", futility=None)), Vendor()
    vendor.load(*issued(trial, day(0), size=60))
    for number in range(LIVE):
        vendor.assign(day(number)).update(outcome=number % 2, observed=day(number))
    rows = pd.DataFrame(vendor.rows).drop(columns="site")
    trial.import_assignments(rows[:imported_first]), trial.record(rows[:40])
    trial.look(as_of=day(39))
    trial.decide(accept=True, close=["C"], reason="toxicity", date=day(MET))
    vendor.load(*issued(trial, day(LIVE), size=60))
    for number in range(LIVE, SIZE):
        vendor.assign(day(number)).update(outcome=number % 2, observed=day(number))
    rows = pd.DataFrame(vendor.rows).drop(columns="site")
    trial.import_assignments(rows, reason="the old list stayed live"), trial.record(rows)
    return at.analyze(plan, trial, methods="concurrent_ipw")


@pytest.mark.parametrize("imported_first", [42, LIVE])
def test_the_time_of_an_import_changes_no_count(tmp_path, imported_first):
    result = closing_c(tmp_path / "trial", imported_first)
    assert result.conduct.meetings.randomized_at_decision.tolist() == [MET + 1]
    assert f"On {day(MET)}, with {MET + 1} participants" in " ".join(result.notes)
    assert result.participants.stages == [f"1 to {LIVE}", f"{LIVE + 1} to {SIZE}"]
    assert result._replay.looks[0].event.in_effect_from == MET + 1


def test_the_ledgers_own_stage_ends_when_the_decision_is_entered(tmp_path):
    trial = appointed(tmp_path, plan := sequential(arms="ABC", futility=None))
    rates = dict.fromkeys("ABC", 0.5)
    enroll(trial, LIVE, rates)
    trial.look(as_of=day(39))
    trial.decide(accept=True, close=["C"], reason="toxicity", date=day(MET))
    enroll(trial, SIZE - LIVE, rates)
    result = at.analyze(plan, trial, methods="concurrent_ipw")
    assert result.conduct.meetings.randomized_at_decision.tolist() == [MET + 1]
    assert f"On {day(MET)}, with {MET + 1} participants" in " ".join(result.notes)
    assert result.participants.stages == [f"1 to {LIVE}", f"{LIVE + 1} to {SIZE}"]
