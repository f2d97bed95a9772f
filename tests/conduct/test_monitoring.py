"""In a ledger: harm that is overruled, updates on a further endpoint, and late covariates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.conduct.trials import started, trail_of
from tests.helpers import protocol, with_control

BLEEDING = [at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")]


def enroll(trial, count, **rates):
    """With each endpoint's outcomes at exactly its rates on the arms A and B."""
    first = trial.status().randomized
    assigned = trial.randomize_all([f"P{number}" for number in range(first, first + count)])
    data = pd.DataFrame({"participant": a.participant, "arm": a.arm} for a in assigned)
    place = data.groupby("arm").cumcount()
    for name, own in rates.items():
        rate = data.arm.map(dict(zip("AB", own, strict=True)))
        data[name] = (np.rint((place + 1) * rate) - np.rint(place * rate)).astype(int)
    trial.record(data)
    return data


@pytest.mark.parametrize(
    ("rules", "is_planned"),
    [
        ({"harm": 0.99}, True),
        ({"harm": at.Harm(0.99, stop=True)}, True),
        ({"harm": at.Harm(0.99, binding=True)}, False),
        ({"harm": 0.99, "inferiority": 0.4}, False),  # which harm forestalled
    ],
)
def test_going_on_despite_harm_is_planned_if_no_binding_rule_is_met(tmp_path, rules, is_planned):
    allocation = at.Fixed(block_size=2)
    fields = {"endpoints": BLEEDING, "allocation": allocation, "superiority": 0.999, **rules}
    trial = started(tmp_path, protocol(with_control("AB"), [40, 80], **fields))
    enroll(trial, 40, outcome=(0.5, 0.4), bleeding=(0.1, 0.6))
    assert trial.look().decision == "harm"
    trial.overrule(reason="the bleeding was minor")
    enroll(trial, 40, outcome=(0.4, 0.6), bleeding=(0.6, 0.1))
    assert trial.look().decision == "max"
    assert ("anytime-valid" in str(at.analyze(trial.protocol, trial))) != is_planned


def test_updates_count_the_endpoint_that_the_allocation_reads(tmp_path):
    allocation = at.Thompson(endpoint="bleeding", update_every=6)
    plan = protocol("AB", [40, 80], endpoints=BLEEDING, allocation=allocation)
    trial = started(tmp_path, plan)

    def updates():
        return sum(body["kind"] == "update" for body in trail_of(trial))

    enroll(trial, 12, outcome=(0.5, 0.5))
    data = enroll(trial, 5, bleeding=(0, 1))
    assert updates() == 0
    data = pd.concat([data, enroll(trial, 1, bleeding=(0, 1))])
    assert updates() == 1
    count = data.arm.value_counts().reindex(["A", "B"], fill_value=0)
    expected = stats.beta(1 + count.B, 1).expect(stats.beta(1, 1 + count.A).cdf)
    assert at.interim(plan, trial).allocation["A"] == pytest.approx(expected, abs=1e-5)
    assert trial.verify().ok


def test_a_covariate_that_was_recorded_later_and_repeats_the_outcome_is_refused(tmp_path):
    plan = protocol("AB", [30], outcome=at.Normal(better="higher"), analysis={"covariates": ["x"]})
    trial, names = started(tmp_path, plan), [f"P{number}" for number in range(30)]
    trial.randomize_all(names)
    outcome = np.random.default_rng(1).normal(size=30)
    trial.record(pd.DataFrame({"participant": names, "outcome": outcome, "x": 2 * outcome}))
    for action in (trial.look, lambda: at.interim(plan, trial)):
        with pytest.raises(at.DataError, match="column 'x' gives the primary endpoint exactly"):
            action()
    assert at.interim(plan, trial, assume="baseline_covariates").arms.n.sum() == 30
