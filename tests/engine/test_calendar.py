"""Trials with a time to an event, in calendar time."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.families import FAMILIES
from tests.helpers import assert_near, logged, protocol, with_control

FAMILY = FAMILIES["exponential"]


def simulated(schedule, trials=200, **scenario):
    design = FAMILY.protocol(schedule=schedule)
    return at.simulate(design, FAMILY.scenario(**scenario), trials=trials, seed=1)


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
    design = FAMILY.protocol(schedule=schedule, decisions={"superiority": [0.51, 0.999]})
    trials = at.simulate(design, FAMILY.scenario(), trials=200, seed=1).per_trial()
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
    design = FAMILIES[name].protocol(200, 3, **parts)
    data = FAMILIES[name].data(design)
    options = {"approximation": "laplace"} if name == "piecewise" else {}
    run = at.interim(design, data.iloc[:, :5], final=True, **options)._replay
    np.testing.assert_allclose(run.allocations[run.period], logged(data), atol=1e-7)


def cut(data, time):
    data = data[data.enrolled <= time].iloc[:, :5]
    over = data.enrolled + data.time <= time
    return data.assign(event=data.event * over, time=data.time.where(over, time - data.enrolled))


def test_a_look_taken_after_its_event_is_replayed_from_the_cut_that_it_prints():
    design = FAMILY.protocol(200, 2)
    data = FAMILY.data(design)
    times = np.sort((data.enrolled + data.time)[data.event == 1])
    first = at.interim(design, cut(data, (times[49] + 9 * times[50]) / 10))
    assert first.look == 1
    assert f"pass --looks {first.cuts}" in " ".join(first.notes)
    later = at.interim(design, data.iloc[:, :5], looks=first.cuts).history
    pd.testing.assert_frame_equal(later[:3], first.history)


def test_dates_go_with_the_unit_of_the_times():
    design = FAMILY.protocol(200, 2)
    data = FAMILY.data(design)
    dated = data.assign(
        enrolled=pd.Timestamp("2024-01-01") + pd.to_timedelta(data.enrolled * 7, "D")
    )
    with pytest.raises(at.DataError, match="need a unit"):
        at.interim(design, dated)
    weekly = design.replace(outcome=design.outcome.replace(unit="weeks"))
    pd.testing.assert_frame_equal(
        at.interim(weekly, dated).history, at.interim(design, data).history
    )
    on_a_date = at.interim(weekly, dated.iloc[:, :5], looks="2024-03-25").history[:3]
    assert on_a_date.events.sum() == cut(data, 85 / 7).event.sum()


def test_an_earlier_look_cannot_be_rebuilt_without_enrollment_times():
    design = FAMILY.protocol(200, 2)
    with pytest.raises(at.DataError, match=r"passed look 1.*'enrolled'"):
        at.interim(design, FAMILY.data(design).drop(columns="enrolled"))


def test_the_size_is_needed_to_simulate_but_not_to_analyze():
    design = FAMILY.protocol(200, 2, decisions={"superiority": 0.999})
    data = FAMILY.data(design)
    open_ended = design.replace(schedule=at.Schedule([50, 100], by="events"))
    with pytest.raises(at.ProtocolError, match="max_participants: is needed"):
        at.simulate(open_ended, FAMILY.scenario())
    found, expected = (
        at.analyze(each, data, methods="primary").estimates for each in (open_ended, design)
    )
    np.testing.assert_allclose(found.lower, expected.lower)
    np.testing.assert_allclose(found.estimate, expected.estimate, rtol=0.05)


def enrolled_at_once(events):
    """Everyone enters long before the first look."""
    design = FAMILY.protocol(400, 2, decisions={"superiority": [0.9999, 0.6]})
    data = FAMILY.data(design, truth=[{"median": 12}] * 3, accrual=1000)
    return design, cut(
        data, np.sort((data.enrolled + data.time)[data.event == 1])[events - 1] + 1e-9
    )


@pytest.mark.parametrize("events", [60, 100, 150])
def test_full_enrollment_does_not_end_a_trial(events):
    design, data = enrolled_at_once(events)
    assert at.analyze(design, data, methods="concurrent_ipw").decision == "continue"
    assert at.analyze(design, data, methods="concurrent_ipw", final=True).decision != "continue"
    assert at.interim(design, data).look == (1 if events == 100 else None)


def test_events_on_one_day_stay_together_in_any_unit():
    design = FAMILY.protocol(400, 8)
    data = FAMILY.data(design).iloc[:, :5]
    days = np.ceil(data.time * 3)
    data["enrolled"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        (data.enrolled * 3).astype(int), "D"
    )
    seen = [
        at.interim(
            design.replace(outcome=design.outcome.replace(unit=unit)),
            data.assign(time=days / length),
            final=True,
        ).history.events.tolist()
        for unit, length in (("days", 1), ("weeks", 7), ("months", 30.4375))
    ]
    assert seen[0] == seen[1] == seen[2]


def test_events_at_time_zero_favor_no_arm():
    times = np.r_[np.zeros(40), np.ceil(-10 * np.log((np.arange(60) + 0.5) / 60))]
    data = pd.DataFrame({"arm": ["A"] * 300 + ["B"] * 100, "time": np.tile(times, 4), "event": 1})
    design = at.Protocol(
        arms=["A", "B"], outcome=at.TimeToEvent(better="shorter"), schedule=at.Schedule([400])
    )
    look = at.interim(design, data, approximation="laplace")
    assert look.arms.p_best["A"] == pytest.approx(0.5, abs=0.02)
    assert "share a time" in " ".join(look.notes)


@pytest.mark.parametrize("by", ["randomized", "outcomes"])
@pytest.mark.parametrize("more", [{"burn_in": 25}, {"max_step": 0.05}, {"discount": 0.95}], ids=str)
def test_lost_outcomes_put_off_the_updates_as_in_a_real_trial(by, more):
    rule = at.Thompson(floor=0.1, update_every=10, **more)
    design = protocol("AB", allocation=rule, schedule=at.Schedule([40, 80, 120], by=by, lag=3))
    scenario = at.Scenario({"A": 0.3, "B": 0.5}, dropout=0.15)
    simulation = at.simulate(design, scenario, trials=4, seed=1)
    for trial in range(4):
        found = at.analyze(design, simulation.trial_data("scenario", trial), methods="ipw")
        assert found.diagnostics.largest_log_gap < 1e-6


def test_a_replay_stops_where_a_simulated_trial_with_lost_outcomes_did():
    schedule = at.Schedule([200, 400, 600], by="randomized", lag=20)
    design = protocol(with_control("AB"), schedule=schedule, superiority=0.975)
    simulation = at.simulate(
        design, at.Scenario({"A": 0.3, "B": 0.45}, dropout=0.3), trials=30, seed=1
    )
    looks = (
        at.interim(design, simulation.trial_data("scenario", n), final=True) for n in range(30)
    )
    assert [each.decision for each in looks] == simulation.per_trial().decision.tolist()


def test_a_group_sequential_test_spends_by_the_outcomes_that_were_not_lost():
    """Half are lost, so the first look has a quarter of the information. With one bound so far,
    the chance of passing it is what O'Brien and Fleming's function has spent."""
    schedule = at.Schedule([300, 600], by="randomized")
    design = protocol(
        with_control("AB"), schedule=schedule, superiority=at.GroupSequential(alpha=0.3)
    )
    scenario = at.Scenario({"A": 0.4, "B": 0.4}, dropout=0.5)
    early = at.simulate(design, scenario, trials=2000, seed=1).per_trial().look == 1
    spent = 2 * stats.norm.sf(stats.norm.isf(0.15) / np.sqrt(0.25))
    assert early.mean() == pytest.approx(spent, abs=4 * early.sem())
