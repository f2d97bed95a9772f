"""What lies within a committee's data cut, and what it lists for cleaning."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.meetings import (
    HOPEFUL,
    appointed,
    day,
    enroll,
    randomize,
    record,
    sequential,
    with_outcomes,
)
from tests.helpers import protocol, with_control


def problems(cut):
    return {query.participant: query.problem for query in cut.queries}


def survival(unit="days", looks=(10, 40)):
    outcome = at.TimeToEvent(better="longer", unit=unit, inference="laplace")
    return sequential(
        outcome=outcome, schedule=at.Schedule(looks, by="events", max_participants=99)
    )


def test_cleaning_counts_by_its_stated_dates(tmp_path):
    plan = sequential(
        outcome=at.Binary(better="higher", unit="days"), schedule=at.Schedule([8, 40], delay=5)
    )
    trial = appointed(tmp_path, plan)
    data = with_outcomes(randomize(trial, 20), HOPEFUL, wait=5)
    record(trial, data[4:])
    cut = trial.cut(day(14))
    assert (cut.randomized, cut.outcomes, cut.look) == (15, 6, None)
    assert problems(cut) == dict.fromkeys(["P0", "P1", "P2", "P3"], "overdue")
    record(trial, data[:2]), trial.record_one("P2", 1), trial.withdraw("P3", reason="moved")
    cut = trial.cut()
    assert (cut.as_of, cut.outcomes, cut.look) == (day(14), 8, 1)
    assert problems(cut) == {"P2": "undated"}
    (
        trial.record_one("P2", observed=day(14)),
        trial.record_one("P0", observed=day(15), reason="typo"),
    )
    assert (trial.cut().outcomes, trial.cut().queries) == (8, ())
    assert trial.verify().counts["cut"] == 1


def test_undated_events_that_come_after_a_cut_do_not_reach_it(tmp_path):
    trial = appointed(tmp_path)
    names = [f"P{number}" for number in range(60)]
    trial.randomize_all(names)
    trial.record(pd.DataFrame({"participant": names[:40], "outcome": [0, 0, 0, 1] * 10}))
    before = trial.look().arms
    trial.record(pd.DataFrame({"participant": names[40:], "outcome": 1})), trial.randomize("late")
    pd.testing.assert_frame_equal(trial.look().arms, before)
    trial.record_one("P0", 1, reason="a correction, of an outcome that the cut has")
    assert trial.look().endpoints.events.sum() == 11


@pytest.mark.end_to_end
def test_a_look_is_refused_if_only_the_late_events_have_dates(tmp_path):
    trial = appointed(tmp_path)
    enroll(trial, 40)
    late = with_outcomes(randomize(trial, 16), HOPEFUL)
    trial.cut(day(60))
    record(trial, late.assign(observed=late.observed.where(late.outcome == 1)))
    with pytest.raises(at.DataError, match="counting only the former would bias"):
        trial.look()
    record(trial, late)
    assert trial.look().arms.n.sum() == 56


@pytest.mark.end_to_end
def test_one_who_enrolled_later_is_left_out_wherever_they_stand(tmp_path):
    trial = appointed(tmp_path, sequential([40, 80], allocation=at.Fixed()))
    data = enroll(trial, 50, {"A": 0.0, "B": 1.0})
    trial.record_one("P3", enrolled=day(49), observed=day(49), reason="typo")
    look = trial.look(as_of=day(40))
    within = data[:41].drop(index=3)
    assert look.arms.randomized.to_dict() == within.arm.value_counts().to_dict()
    trial.decide(accept=True)
    ended = at.interim(trial.protocol, trial)
    assert ended.endpoints.set_index("arm").events.to_dict() == {"A": 0, "B": within.outcome.sum()}
    assert at.analyze(trial.protocol, trial, methods="primary").decision == "superiority"


def test_times_are_censored_as_in_a_file(tmp_path):
    trial, rng = appointed(tmp_path, survival("weeks")), np.random.default_rng(1)
    data = randomize(trial, 60)
    days = np.ceil(rng.exponential(40, 60))
    data = data.assign(time=np.minimum(days, 100) / 7, event=(days <= 100) * 1)
    record(trial, data)
    look, events = trial.look(as_of=day(45)), int((data.number + days <= 45).sum())
    assert look.arms.events.sum() == events
    file = data.drop(columns="number")
    from_file = at.interim(trial.protocol, file, as_of=day(45), looks=day(45))
    pd.testing.assert_frame_equal(look.tests, from_file.tests)
    assert (look.horizon, *look.arms.n) == pytest.approx((from_file.horizon, *from_file.arms.n))
    trial.record_one("P1", time=2, event=0, reason="no event after all")
    assert problems(trial.cut()) == {"P1": "stale"}
    assert trial.verify().ok


@pytest.mark.parametrize("unit", [None, "months"])
def test_undated_times_stay_as_they_were_frozen(tmp_path, unit):
    trial = appointed(tmp_path, survival(unit))
    data = pd.DataFrame({"participant": list("abcd"), "time": [3, 4, 5, 6], "event": [1, 0, 0, 0]})
    trial.randomize_all(data.participant), trial.record(data)
    assert trial.cut().events == 1
    trial.record_one("b", time=9, event=1)
    assert (trial.cut().events, problems(trial.cut())) == (1, {"b": "undated"})
    trial.record_one("c", time=2, event=1, reason="it was missed")
    assert trial.cut().events == 2


def test_cuts_that_cannot_be_made(tmp_path):
    trial = appointed(tmp_path, survival(None))
    randomize(trial, 4)
    refusals = {
        day(2): "cannot be censored",
        day(-1): "nobody had been enrolled",
        "2999-01-01": "still to come",
        "2024-01-03T12:00": "give a day",
        "12": "give a day",
        "soon": "is not a date",
    }
    for as_of, message in refusals.items():
        with pytest.raises(at.InputError, match=message):
            trial.cut(as_of)
    assert trial.status().entries == 5


@pytest.mark.end_to_end
def test_sampled_draws_are_checked_against_the_cut(tmp_path):
    outcome = at.Binary(better="higher", inference="bootstrap")
    trial = appointed(tmp_path, sequential(outcome=outcome))
    enroll(trial, 40, {"A": 0.8, "B": 0.2}), enroll(trial, 60, {"A": 0.1, "B": 0.9})
    trial.look(as_of=day(39)), trial.decide(accept=True)
    found = trial.verify()
    assert (found.ok, found.counts["draws"]) == (True, 1)


def test_a_look_by_time_goes_by_the_cuts_date(tmp_path):
    schedule = at.Schedule([20, 40, 60], by="time", start=day(0), max_participants=99)
    outcome = at.Binary(better="higher", unit="days")
    trial = appointed(tmp_path, protocol(with_control("AB"), outcome=outcome, schedule=schedule))
    enroll(trial, 45)
    assert [trial.cut(day(number)).look for number in (10, 40, 20)] == [None, 2, 1]
    assert trial.look().look == 1
    trial.decide(accept=True)
    assert trial.verify().ok


def test_each_endpoint_goes_by_its_own_date(tmp_path):
    endpoints = [at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")]
    trial = appointed(tmp_path, sequential(endpoints=endpoints))
    data = with_outcomes(randomize(trial, 45), HOPEFUL)
    record(trial, data.assign(bleeding=0, bleeding_observed=[day(n + 10) for n in data.number]))
    known = trial.look(as_of=day(39)).endpoints.groupby("endpoint").n.sum()
    assert known.to_dict() == {"outcome": 40, "bleeding": 30}
    trial.decide(accept=True)
    assert at.analyze(trial.protocol, trial, methods="primary").estimates.endpoint.nunique() == 2
