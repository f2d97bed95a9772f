"""Trials with a time to an event, in calendar time."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.families import FAMILIES
from tests.helpers import assert_near, logged

FAMILY = FAMILIES["exponential"]


def simulated(schedule, trials=200, **scenario):
    protocol = FAMILY.protocol(schedule=schedule)
    return at.simulate(protocol, FAMILY.scenario(**scenario), trials=trials, seed=1)


def test_a_look_planned_at_ten_events_has_exactly_ten():
    simulation = simulated(at.Schedule([4, 10], by="events", max_participants=60))
    assert (simulation.per_trial().total_outcome == 10).all()
    look = at.interim(simulation.protocol, simulation.trial_data("scenario", 5))
    assert list(look.history.groupby("look").events.sum()) == [4, 10]
    assert "extrapolation to 10" in " ".join(look.notes)


@pytest.mark.parametrize("until", [[3, 6], [20 / 3, 7]])
def test_accrual_with_a_pause_enrolls_exactly_the_size(until):
    accrual = {"rates": [5, 0, 15], "until": until}
    simulation = simulated(at.Schedule([50, 120], follow_up=1e-9), 2000, accrual=accrual)
    assert (simulation.per_trial()["size"] == 120).all()
    assert not simulation.trial_data("scenario", 0).enrolled.between(*until).any()
    duration = simulation.to_dict()["scenarios"]["scenario"]["mean_duration"]
    assert_near(duration, until[1] + (120 - 5 * until[0]) / 15)


def test_events_with_dropout_and_limited_follow_up_match_theory():
    hazard, dropout = np.log(2) / 12, 0.04
    simulation = simulated(
        at.Schedule([100], follow_up=9), 2000, truth=[{"median": 12}] * 3, dropout=dropout
    )
    expected = 100 * hazard / (hazard + dropout) * -np.expm1(-9 * (hazard + dropout))
    assert_near(simulation.to_dict()["scenarios"]["scenario"]["total_outcome"], expected)


def test_when_the_events_never_come_only_the_last_look_is_held():
    schedule = at.Schedule([30, 35], by="events", max_participants=40, follow_up=3)
    protocol = FAMILY.protocol(schedule=schedule, decisions={"superiority": [0.51, 0.999]})
    trials = at.simulate(protocol, FAMILY.scenario(), trials=200, seed=1).per_trial()
    assert trials.total_outcome.max() < 30
    assert (trials.look == 2).all()
    assert (trials["size"] == 40).all()


@pytest.mark.parametrize(
    "parts",
    [
        {"allocation": at.Thompson(floor=0.1, update_every=7, burn_in=60)},
        {"schedule": at.Schedule([60, 120, 200], follow_up=12)},
    ],
)
@pytest.mark.parametrize("name", ["exponential", "piecewise"])
def test_a_replay_rebuilds_who_was_at_risk(name, parts):
    protocol = FAMILIES[name].protocol(200, 3, **parts)
    data = FAMILIES[name].data(protocol)
    options = {"approximation": "laplace"} if name == "piecewise" else {}
    run = at.interim(protocol, data.iloc[:, :5], final=True, **options)._replay
    np.testing.assert_allclose(run.allocations[run.period], logged(data), atol=1e-7)


def cut(data, time):
    data = data[data.enrolled <= time].iloc[:, :5]
    over = data.enrolled + data.time <= time
    return data.assign(event=data.event * over, time=data.time.where(over, time - data.enrolled))


def test_a_look_taken_after_its_event_is_replayed_from_the_cut_that_it_prints():
    protocol = FAMILY.protocol(200, 2)
    data = FAMILY.data(protocol)
    times = np.sort((data.enrolled + data.time)[data.event == 1])
    first = at.interim(protocol, cut(data, (times[49] + 9 * times[50]) / 10))
    assert first.look == 1
    assert f"pass --looks {first.cuts}" in " ".join(first.notes)
    later = at.interim(protocol, data.iloc[:, :5], looks=first.cuts).history
    pd.testing.assert_frame_equal(later[:3], first.history)


def test_dates_go_with_the_unit_of_the_times():
    protocol = FAMILY.protocol(200, 2)
    data = FAMILY.data(protocol)
    dated = data.assign(
        enrolled=pd.Timestamp("2024-01-01") + pd.to_timedelta(data.enrolled * 7, "D")
    )
    with pytest.raises(at.DataError, match="need a unit"):
        at.interim(protocol, dated)
    weekly = protocol.replace(outcome=protocol.outcome.replace(unit="weeks"))
    pd.testing.assert_frame_equal(
        at.interim(weekly, dated).history, at.interim(protocol, data).history
    )
    on_a_date = at.interim(weekly, dated.iloc[:, :5], looks="2024-03-25").history[:3]
    assert on_a_date.events.sum() == cut(data, 85 / 7).event.sum()


def test_an_earlier_look_cannot_be_rebuilt_without_enrollment_times():
    protocol = FAMILY.protocol(200, 2)
    with pytest.raises(at.DataError, match=r"passed look 1.*'enrolled'"):
        at.interim(protocol, FAMILY.data(protocol).drop(columns="enrolled"))


def test_the_size_is_needed_to_simulate_but_not_to_analyze():
    protocol = FAMILY.protocol(200, 2, decisions={"superiority": 0.999})
    data = FAMILY.data(protocol)
    open_ended = protocol.replace(schedule=at.Schedule([50, 100], by="events"))
    with pytest.raises(at.ProtocolError, match="max_participants: is needed"):
        at.simulate(open_ended, FAMILY.scenario())
    found, expected = (
        at.analyze(each, data, methods="primary").estimates for each in (open_ended, protocol)
    )
    np.testing.assert_allclose(found.lower, expected.lower)
    np.testing.assert_allclose(found.estimate, expected.estimate, rtol=0.05)


def enrolled_at_once(events):
    """Everyone enters long before the first look."""
    protocol = FAMILY.protocol(400, 2, decisions={"superiority": [0.9999, 0.6]})
    data = FAMILY.data(protocol, truth=[{"median": 12}] * 3, accrual=1000)
    return protocol, cut(
        data, np.sort((data.enrolled + data.time)[data.event == 1])[events - 1] + 1e-9
    )


@pytest.mark.parametrize("events", [60, 100, 150])
def test_full_enrollment_does_not_end_a_trial(events):
    protocol, data = enrolled_at_once(events)
    assert at.analyze(protocol, data, methods="concurrent_ipw").decision == "continue"
    assert at.analyze(protocol, data, methods="concurrent_ipw", final=True).decision != "continue"
    assert at.interim(protocol, data).look == (1 if events == 100 else None)


def test_events_on_one_day_stay_together_in_any_unit():
    protocol = FAMILY.protocol(400, 8)
    data = FAMILY.data(protocol).iloc[:, :5]
    days = np.ceil(data.time * 3)
    data["enrolled"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        (data.enrolled * 3).astype(int), "D"
    )
    seen = [
        at.interim(
            protocol.replace(outcome=protocol.outcome.replace(unit=unit)),
            data.assign(time=days / length),
            final=True,
        ).history.events.tolist()
        for unit, length in (("days", 1), ("weeks", 7), ("months", 30.4375))
    ]
    assert seen[0] == seen[1] == seen[2]


def test_events_at_time_zero_favor_no_arm():
    times = np.r_[np.zeros(40), np.ceil(-10 * np.log((np.arange(60) + 0.5) / 60))]
    data = pd.DataFrame({"arm": ["A"] * 300 + ["B"] * 100, "time": np.tile(times, 4), "event": 1})
    protocol = at.Protocol(
        arms=["A", "B"], outcome=at.TimeToEvent(better="shorter"), schedule=at.Schedule([400])
    )
    look = at.interim(protocol, data, approximation="laplace")
    assert look.arms.p_best["A"] == pytest.approx(0.5, abs=0.02)
    assert "share a time" in " ".join(look.notes)
