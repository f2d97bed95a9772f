"""What a simulation's and a ledger's data files of several endpoints replay to."""

import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import as_file

ARMS = [at.Arm("A", control=True), "B"]
BINARY = at.Binary(better="higher", unit="months")
DELAYED = at.Protocol(
    arms=ARMS,
    outcome=BINARY,
    endpoints=[at.Endpoint("x", BINARY, delay=10)],
    schedule=at.Schedule([30, 60], by="randomized", delay=20),
)
EVEN = {"A": 0.5, "B": 0.5}


def test_an_export_says_who_was_lost_and_replays():
    """With a primary outcome that is known at once, those who leave have a time of 0."""
    plan = at.Protocol(
        arms=ARMS,
        outcome=BINARY,
        endpoints=[at.Endpoint("x", at.TimeToEvent(better="longer", model="exponential"))],
        schedule=at.Schedule([100, 200]),
        decisions=at.Decisions(harm={"probability": 0.9999, "endpoint": "x"}),
    )
    times = {"truth": {"A": {"median": 6}, "B": {"median": 6}}}
    truth = at.Scenario(EVEN, endpoints={"x": times}, accrual=10, dropout=0.25)
    simulation = at.simulate(plan, {"s": truth}, trials=1, seed=1)
    data = simulation.trial_data("s", 0)
    assert data.withdrawn.tolist() == data.outcome.isna().tolist()
    assert at.interim(plan, data, final=True).decision == simulation.per_trial().decision[0]
    with pytest.raises(at.DataError, match="out of date"):
        at.interim(plan, data.drop(columns="withdrawn"), final=True)


def test_a_time_that_ends_with_the_trial_or_its_follow_up_is_not_a_loss():
    plan = DELAYED.replace(
        endpoints=[at.Endpoint("x", at.TimeToEvent(better="longer", model="exponential"))],
        schedule=at.Schedule([100], follow_up=10),
    )
    times = {"truth": {"A": {"median": 9}, "B": {"median": 9}}, "dropout": 0.05}
    truth = at.Scenario(EVEN, endpoints={"x": times}, accrual=10)
    data = at.simulate(plan, {"s": truth}, trials=1, seed=1).trial_data("s", 0)
    is_censored = data.x_event == 0
    assert 0 < data.withdrawn.sum() < is_censored.sum()
    assert data.withdrawn.tolist() == (is_censored & (data.x_time < 10 - 1e-9)).tolist()


def test_a_ledgers_export_keeps_the_outcomes_between_a_looks_last_entry_and_the_look(tmp_path):
    """That is why a file's look by participants is not cut at that entry, as a simulation's is."""
    trial = at.Trial.start(tmp_path / "trial.db", DELAYED)
    rows = pd.DataFrame({"participant": [f"P{n}" for n in range(40)], "outcome": [0, 1] * 20})
    trial.randomize_all(rows.participant[:30].tolist())
    trial.record(rows[:17])
    held = trial.look()
    trial.randomize_all(rows.participant[30:].tolist())
    trial.record(rows[17:25])
    replayed = at.interim(DELAYED, as_file(trial))
    assert replayed.history.n.sum() == 17
    pd.testing.assert_frame_equal(replayed.history, held.history)


def test_a_simulated_look_by_participants_replays_as_of_its_last_entry():
    truth = at.Scenario(EVEN, endpoints={"x": {"truth": EVEN}}, accrual=1)
    data = at.simulate(DELAYED, {"s": truth}, trials=1, seed=1).trial_data("s", 0)
    entry = data.enrolled[29]
    known = [(data[column] <= entry).sum() for column in ("observed", "x_observed")]
    look = at.interim(DELAYED, data, as_of=entry)
    assert look.look == 1
    assert look.endpoints.groupby("endpoint").n.sum().tolist() == known
    history = at.interim(DELAYED, data, looks=f"{known[0]}/30", final=True).history
    assert history.query("look == 1").n.sum() == known[0]
