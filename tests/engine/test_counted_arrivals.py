"""Binary outcomes in calendar time, counted as they arrive. The truth is the table's own cut."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.engine.driver import run
from adaptrial.engine.sampling.arrivals import arrival_of_count, count_arrivals
from adaptrial.models.rows import Rows
from adaptrial.simulation.batch import TrialBatch, scenario_setups
from tests.helpers import with_control

BINARY = at.Binary(better="lower", unit="days")
OUTCOMES = st.lists(st.sampled_from([0.0, 1.0, np.nan]), min_size=1, max_size=12)
ONE_TRIAL = np.zeros(1, int)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(OUTCOMES, st.integers(1, 12), st.integers(1, 12))
def test_a_look_is_due_when_its_last_outcome_arrives(outcomes, size, count):
    outcomes, size = np.array([outcomes]), min(size, len(outcomes))
    arrivals = np.arange(outcomes.size)[None] + 0.5
    known = arrivals[0, :size][~np.isnan(outcomes[0, :size])]
    found = arrival_of_count(ONE_TRIAL, np.array([size]), np.array([count]), outcomes, arrivals)
    assert found[0] == (known[count - 1] if count <= len(known) else np.inf)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(OUTCOMES, st.lists(st.integers(0, 13), min_size=1, max_size=4))
def test_counts_do_not_depend_on_the_earlier_cuts(outcomes, moments):
    outcomes, counts = np.array([outcomes]), np.zeros((1, 1, 1, 3), np.int32)
    arrivals, first = np.arange(1.0, outcomes.size + 1)[None], np.zeros(outcomes.shape, int)
    for moment in moments:
        cut = ONE_TRIAL, np.array([outcomes.size]), np.array([moment], float)
        count_arrivals(*cut, outcomes, arrivals, first.astype(np.int32), first, counts)
        due = "".join(f"{each:.0f}"[0] for each in outcomes[0, :moment]).rstrip("n")
        assert counts.ravel().tolist() == [due.count(kind) for kind in "n01"]


def design(schedule, second=BINARY, **parts):
    endpoints = [at.Endpoint("second", second, delay=3), at.Endpoint("third", BINARY, delay=25)]
    return at.Protocol(
        arms=with_control("ABC"), outcome=BINARY, endpoints=endpoints, schedule=schedule, **parts
    )


ORDER = {
    "decisions": {"superiority": {"alpha": 0.1}, "harm": {"endpoint": "third", "probability": 0.9}},
    "analysis": {"testing_order": ["outcome", "second", "third"]},
}
ADAPTIVE = at.Thompson(floor=0.15, update_every=25)
DESIGNS = {
    "by outcomes": design(at.Schedule([60, 120], delay=10), allocation=ADAPTIVE, **ORDER),
    "by randomized": design(
        at.Schedule([70, 140], by="randomized"),
        allocation=ADAPTIVE,
        decisions={"superiority": 0.9},
    ),
    "by time, mixed families": design(
        at.Schedule([40, 80], delay=10, by="time", max_participants=140),
        at.Normal(better="lower"),
        **ORDER,
    ),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_the_counts_give_the_same_steps_as_the_rows(name):
    protocol, rates = DESIGNS[name], {"truth": {"A": 0.5, "B": 0.3, "C": 0.45}}
    second = rates if protocol.outcomes["second"].is_proportion else rates | {"sd": 1}
    endpoints = {"second": second, "third": rates | {"dropout": 0.1}}
    scenario = at.Scenario(**rates, endpoints=endpoints, correlation=0.5, accrual=2, dropout=0.15)
    batch = TrialBatch(scenario_setups(protocol, {"s": scenario}, None)["s"], "s", 1, 0, fewer=30)
    both = (run(protocol, batch.source(is_analyzed=each)) for each in (False, True))
    for counted, cut in zip(*both, strict=True):
        assert isinstance(cut.step.before.observed, Rows)
        assert not isinstance(counted.step.before.observed, Rows)
        expected = _figures(cut)
        for key, found in _figures(counted).items():
            np.testing.assert_allclose(found, expected[key], 1e-10, 1e-12, err_msg=str(key))


def test_updates_by_another_endpoint_are_the_same_whether_or_not_a_trial_is_analyzed():
    protocol = design(at.Schedule([80], delay=10), allocation=ADAPTIVE.replace(endpoint="second"))
    rates = {"truth": {"A": 0.5, "B": 0.2, "C": 0.45}}
    scenario = at.Scenario(**rates, endpoints={"second": rates, "third": rates}, accrual=2)
    batch = TrialBatch(scenario_setups(protocol, {"s": scenario}, None)["s"], "s", 1, 0, fewer=20)
    assert (batch.run(20, None, bool)[0].size == batch.followed()[0].size).all()


def _figures(period):
    after = period.step.after
    found = {"allocation": after.allocation, "arms": after.trial_status.arms}
    for name, observed in (period.ended or after).endpoints.items():
        found[name, "count"], found[name, "total"] = observed.count, observed.totals()
    if after.hypotheses:
        found |= {(name, "z"): z for name, z in after.hypotheses.z.items()}
        found |= {(name, "t"): after.looks_of(name).fractions for name in after.hypotheses.z}
    return found
