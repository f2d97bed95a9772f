"""A period of entry starts where the allocation changed: in simulation, files and a ledger."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import started
from tests.helpers import by_arm, logged, protocol, with_control

PERIODS = at.Binary(better="higher", periods="looks", unit="days", inference="laplace")


def false_wins(outcome, schedule, allocation=None, trials=3000, **scenario):
    design = protocol(
        with_control("AB"),
        outcome=outcome,
        schedule=schedule,
        allocation=allocation or at.Thompson(),
        superiority=[False] * schedule.last_look + [0.975],
    )
    null = at.Scenario({"A": 0.4, "B": 0.4}, **scenario)
    found = at.simulate(design, {"s": null}, trials=trials, seed=1).to_dict()
    return found["scenarios"]["s"]["p_false_superiority"]["value"]


STEP = {"drift": 0.3, "drift_shape": "step"}


@pytest.mark.parametrize(
    ("schedule", "scenario"), [({"delay": 100}, {"accrual": 1}), ({}, {"dropout": 1 / 3})]
)
def test_delay_and_loss_let_no_more_drift_through_than_a_lag(schedule, scenario):
    """A lag's changes come where they were planned. 0.02 is four errors of the difference."""
    looks = [200, 400, 600]
    as_planned = false_wins(PERIODS, at.Schedule(looks, lag=100), **STEP)
    actual, planned = (
        false_wins(outcome, at.Schedule(looks, **schedule), **scenario, **STEP)
        for outcome in (PERIODS, PERIODS.replace(planned_periods=True))
    )
    assert abs(actual - as_planned) < 0.02 < 0.07 < planned


def test_updates_between_looks_start_periods_too():
    parts = at.Schedule([500, 600]), at.Thompson(update_every=60, floor=0.1), 1500
    steady = false_wins(PERIODS, *parts)
    assert abs(false_wins(PERIODS, *parts, **STEP) - steady) < 0.025
    assert false_wins(PERIODS.replace(planned_periods=True), *parts, **STEP) > 0.1


def by_named_periods(data, starts, arms="AB"):
    """P(best) from a regression that is given each participant's period as a category."""
    outcome = PERIODS.replace(periods=None, covariates=["stage"], categorical=["stage"])
    staged = data[["arm", "outcome"]].assign(stage=np.searchsorted(starts, data.index, "right"))
    design = protocol(arms, [len(data)], outcome=outcome)
    return by_arm(at.interim(design, staged, final=True).to_dict(), "p_best")


@pytest.mark.parametrize(
    ("schedule", "every", "scenario"),
    [
        (at.Schedule([40, 80, 160], delay=25), None, {"accrual": 1}),
        (at.Schedule([40, 80, 160]), 16, {"dropout": 0.2}),
        (at.Schedule([80, 160], by="randomized", lag=10), 42, {"dropout": 0.2}),
        (
            at.Schedule([40, 80, 300], by="time", delay=9, max_participants=160),
            None,
            {"accrual": 1},
        ),
    ],
)
def test_a_file_has_the_periods_that_its_logged_allocation_shows(schedule, every, scenario):
    rule = at.Thompson(tempering=0.5, update_every=every)
    arms = [at.Arm("A", prior=at.Beta(1.1, 1.3)), "B"]  # so that no tie leaves the allocation even
    design = protocol(arms, outcome=PERIODS, schedule=schedule, allocation=rule)
    truth = at.Scenario({"A": 0.4, "B": 0.45}, **scenario, **STEP)
    data = at.simulate(design, {"s": truth}, trials=3, seed=1).trial_data("s", 2)
    found = at.interim(design, data.drop(columns=data.filter(like="propensity")), final=True)
    replayed = found._replay.allocations[found._replay.period]
    np.testing.assert_allclose(replayed, logged(data), atol=1e-7)
    starts = np.flatnonzero(np.diff(logged(data)[:, 0])) + 1
    assert by_arm(found.to_dict(), "p_best") == pytest.approx(by_named_periods(data, starts, arms))


def test_looks_by_events_take_periods():
    outcome = at.TimeToEvent(better="longer", periods="looks", inference="laplace")
    schedule = at.Schedule([20, 40, 70], by="events", max_participants=150)
    design = protocol("AB", outcome=outcome, schedule=schedule, allocation=at.Thompson(floor=0.1))
    truth = at.Scenario({"A": {"median": 5}, "B": {"hazard_ratio": 0.9}}, accrual=5)
    data = at.simulate(design, {"s": truth}, trials=1, seed=1).trial_data("s", 0)
    run = at.interim(design, data, final=True)._replay
    np.testing.assert_allclose(run.allocations[run.period], logged(data), atol=1e-7)
    assert list(run.rows.period[0]) == list(run.period)
    assert run.period.max() == 2


def test_a_ledger_starts_one_at_each_look_as_it_was_held_and_at_an_amendment(tmp_path):
    design = protocol("AB", [20, 40, 70], outcome=PERIODS, allocation=at.Thompson(floor=0.2))
    trial, parts = started(tmp_path, design), []

    def enroll(count, rate):
        first = trial.status().randomized
        people = trial.randomize_all([f"P{number}" for number in range(first, first + count)])
        data = pd.DataFrame({"participant": p.participant, "arm": p.arm} for p in people)
        parts.append(data.assign(outcome=(data.index * 0.618 % 1 < rate).astype(int)))
        trial.record(parts[-1])

    enroll(27, 0.2), trial.look(), enroll(19, 0.5), trial.look(), enroll(10, 0.8)
    amended = design.replace(allocation=at.Thompson(floor=0.4))
    trial.amend(amended, reason="a higher floor"), enroll(14, 0.3)
    expected = by_named_periods(pd.concat(parts, ignore_index=True), [27, 46, 56])
    assert by_arm(trial.look().to_dict(), "p_best") == pytest.approx(expected)
    assert by_arm(at.interim(amended, trial.path).to_dict(), "p_best") == pytest.approx(expected)
    posterior = at.analyze(amended, trial.path, methods="posterior")._replay.rows.period[0]
    assert list(np.flatnonzero(np.diff(posterior)) + 1) == [27, 46, 56]
    assert trial.verify().ok
