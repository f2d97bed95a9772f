"""Looks on several endpoints: a ledger, its export and the simulation of the same trial agree."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.analysis.randomization.rerandomized import Rerandomized
from adaptrial.engine.driver import run
from tests.conduct.simulated import (
    BINARY,
    assert_agree,
    assert_same,
    conduct,
    design,
    run_through_ledger,
    scenario,
)
from tests.conduct.trials import as_file, started

pytestmark = pytest.mark.usefixtures("small_batches")


@settings(max_examples=2, deadline=None, derandomize=True)
@given(
    seed=st.integers(1, 1000),
    lags=st.tuples(st.integers(0, 9), st.integers(0, 14)),
    role=st.sampled_from(["primary", "secondary", "safety", "early"]),
)
def test_any_trial_gives_the_same_numbers_as_a_ledger_and_as_a_file(seed, lags, role):
    other = at.Endpoint("other", BINARY, role=role, lag=lags[1])
    rules = {"superiority": 0.97, "harm": 0.97, "allocation": at.Thompson(floor=0.2)}
    plan = design(other, arms="AB", looks=(15, 30), lag=lags[0], **rules)
    truth = scenario([0.3, 0.6], other=[0.5, 0.4])
    simulated = at.simulate(plan, {"s": truth}, trials=1, seed=seed).trial_data("s", 0)
    with tempfile.TemporaryDirectory() as folder:
        assert_agree(plan, simulated, *conduct(plan, simulated, Path(folder)))


@pytest.mark.end_to_end
def test_a_graph_keeps_its_rejections_between_looks_and_its_bundle_reproduces(tmp_path):
    plan, simulated, trial, looks = run_through_ledger("graph", tmp_path)
    assert looks[-2].hypotheses.rejected.any()
    assert_agree(plan, simulated, trial, looks)
    at.analyze(plan, trial, methods=["concurrent_ipw"]).report().bundle(tmp_path / "final.zip")
    assert at.reproduce(tmp_path / "final.zip").ok


@pytest.mark.end_to_end
def test_a_stage_is_read_again_after_selection_on_an_early_endpoint(tmp_path):
    plan, simulated, trial, looks = run_through_ledger("selection", tmp_path)
    assert "deselected" in looks[0].arms.status.tolist()
    assert_agree(plan, simulated, trial, looks)


def test_a_projection_of_a_co_primary_time_to_an_event_is_made_at_the_looks_time(tmp_path):
    survival = at.TimeToEvent(better="longer", inference="laplace")
    plan = design(
        at.Endpoint("pfs", survival, role="primary"),
        arms="AB",
        outcome=BINARY.replace(unit="days"),
        schedule=at.Schedule([30, 60], follow_up=150),
        superiority=0.975,
        predictive=0.001,
    )
    trial, entry = started(tmp_path, plan), 10.0 * np.arange(30)
    data = pd.DataFrame({"participant": [f"P{day:.0f}" for day in entry], "enrolled": entry})
    data["arm"] = [each.arm for each in trial.randomize_all(data)]
    event_at = np.random.default_rng(1).exponential(np.where(data.arm == "A", 60, 120)).round(1)
    followed = np.minimum(entry[-1] - entry, 150)
    data["pfs_time"], data["pfs_event"] = np.minimum(event_at, followed), event_at <= followed
    data["outcome"] = (data.arm == "B") | (data.index % 3 == 0)
    trial.record(data)
    assert_same(trial.look().rules, at.interim(plan, data).rules)


def test_a_ledger_is_randomized_again_with_only_the_outcomes_that_each_look_saw(tmp_path):
    blocks = at.Thompson(floor=0.05, burn_in=20, block_size=2)
    plan = design(arms="AB", looks=(10, 20, 50), lag=15, allocation=blocks)
    trial = started(tmp_path, plan)
    names = [f"P{number}" for number in range(50)]
    data = pd.DataFrame({"participant": names, "outcome": np.arange(50) % 3 // 2})
    for outcomes in plan.schedule.looks:
        trial.randomize_all(names[trial.status().randomized : outcomes + 15])
        trial.record(data[:outcomes])
        trial.look()
    ours, theirs = (
        Rerandomized(replay, None, replay.timeline.events).real()
        for replay in (at.interim(plan, each)._replay for each in (trial, as_file(trial)))
    )
    for source in (ours, theirs):
        assert [each.step.before.observed.count.sum() for each in run(plan, source)] == [10, 20, 50]
