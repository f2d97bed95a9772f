"""Looks on several endpoints: a ledger, its export and the simulation of the same trial agree."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from tests.conduct.simulated import (
    BINARY,
    assert_agree,
    conduct,
    design,
    run_through_ledger,
    scenario,
)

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
