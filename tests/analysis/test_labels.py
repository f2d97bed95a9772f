"""Once an arm has closed, each test, count and horizon is labeled as what it really is."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.helpers import with_control

CLOSED_AT, SIZE = 60, 120
WEIGHTED = "It is propensity-weighted, and so not the ordinary test,"


def words(printed):
    return " ".join(str(printed).split())


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """B is closed by hand after the first look. With the looks, what they saw, and all the data."""
    plan = at.Protocol(
        arms=with_control("ABC"),
        outcome=at.TimeToEvent(better="longer", model="exponential", categorical={"site": ["n"]}),
        allocation=at.Fixed(block_size=6, strata=["site"]),
        schedule=at.Schedule([40, 90], by="events", max_participants=SIZE),
        decisions=at.Decisions(superiority={"spending": "obrien_fleming", "alpha": 0.0001}),
    )
    ledger = at.Trial.start(tmp_path_factory.mktemp("labels") / "trial.db", plan)
    rng, looks, parts = np.random.default_rng(1), [], []
    for first, events in ((0, 40), (CLOSED_AT, 50)):
        part = pd.DataFrame({"participant": [f"P{first + n}" for n in range(60)], "site": "n"})
        part["arm"] = [each.arm for each in ledger.randomize_all(part)]
        part["time"] = rng.exponential(10 + first, 60)
        part["event"] = (np.arange(60) < events).astype(int)
        ledger.record(part.drop(columns="arm").head(57))
        looks.append(ledger.look())
        parts.append(part)
        if not first:
            ledger.overrule(close=["B"], reason="toxicity")
    seen = pd.concat(parts, ignore_index=True)
    data = seen.assign(time=seen.time.where(seen.event == 1, 500.0))
    ledger.record(data.drop(columns="arm"))
    return ledger, looks, seen[seen.index % 60 < 57], data


def log_rank(data):
    """SciPy's ordinary test of C against A."""
    own = (data[data.arm == arm] for arm in "AC")
    return stats.logrank(
        *(stats.CensoredData.right_censored(d.time, d.event == 0) for d in own)
    ).statistic


def test_a_weighted_test_is_named_so_and_an_ordinary_one_is_not(trial):
    ledger, (first, second), seen, _ = trial
    assert first.tests.z.iloc[-1] == pytest.approx(log_rank(seen[seen.index < CLOSED_AT]))
    assert second.tests.z.iloc[-1] != pytest.approx(log_rank(seen))
    assert "The test is the log-rank test" in words(first)
    assert WEIGHTED not in words(first)
    assert f"{WEIGHTED} for C at look 2," in words(second)
    assert f"{WEIGHTED} once another arm has closed" in words(ledger.protocol.describe())
    result = at.analyze(ledger.protocol, ledger, methods="primary")
    assert f"{WEIGHTED} for C against A," in words(result)


def test_a_sets_counts_are_those_of_its_estimate(trial):
    ledger, _, _, data = trial
    sets = at.analyze(ledger.protocol, ledger, methods="primary").sets
    for arm, rows in (("B", data.head(CLOSED_AT)), ("C", data)):
        found, controls = sets[sets.arm == arm].iloc[0], rows.query("arm == 'A'")
        assert (found.versus_outcomes, found.versus_events) == (len(controls), controls.event.sum())
        assert found.versus_participants == (data.arm == "A").sum()


def test_a_look_has_its_own_horizon(trial):
    ledger, (_, last), _, _ = trial
    result = at.analyze(ledger.protocol, ledger, methods="primary")
    now, _, then = words(result).partition("At the decision, the trial stood so")
    assert last.horizon < result.horizon
    assert f"up to {result.horizon:.6g}" in now
    assert f"up to {last.horizon:.6g}" in then
    assert f"up to {result.horizon:.6g}" not in then
