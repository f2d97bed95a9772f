"""Pairs of features in a ledger and in the reports, and larger sets of them."""

import random
from itertools import combinations

import pandas as pd
import pytest

import adaptrial as at
from tests.combinations import checks, designs, ledgers
from tests.combinations.test_pairs import ACCEPTED, REFUSED
from tests.conduct.test_clock import wait as wait

pytestmark = pytest.mark.validation

MODELS = ("covariates", "periods", "hierarchical")
PLATFORM = (*MODELS, "adaptive", "blocks", "by_time", "late_arms", "predictive", "personalized")


def is_accepted(features):
    return all(pair in ACCEPTED for pair in combinations(features, 2))


def random_sets(size, count):
    sets = [each for each in combinations(designs.FEATURES, size) if is_accepted(each)]
    return random.Random(size).sample(sets, count)


EVERYTHING = [
    (*PLATFORM, "delay"),
    ("count", *PLATFORM, "delay"),
    ("ordinal", *PLATFORM, "delay"),
    ("survival", *PLATFORM),
]
SETS = [*ACCEPTED, *random_sets(3, 20), *random_sets(5, 10), *random_sets(7, 6), *EVERYTHING]
FURTHER = [pair for pair in designs.FURTHER_PAIRS if pair not in REFUSED]


@pytest.mark.parametrize("features", SETS + FURTHER, ids="-".join)
def test_in_simulation_and_files_with_their_reports(features, monkeypatch, tmp_path):
    results = checks.simulate_replay_and_analyze(features, monkeypatch)
    for number, result in enumerate(results):
        assert result.report(tmp_path / f"{number}.html").tables


@pytest.mark.parametrize("features", SETS, ids="-".join)
def test_in_a_ledger(features, tmp_path, wait):
    protocol, trial = ledgers.conduct(features, tmp_path / "trial.db", wait)
    assert trial.verify(key=True).ok
    result = at.analyze(protocol, trial, methods="primary")
    checks.assert_finite_primary(result)
    if "predictive" in features:
        looks = at.interim(protocol, trial).to_dict()["history"]
        read = [
            r["probability"] for look in looks for r in look["rules"] if r["rule"] == "predictive"
        ]
        assert any(0.001 < probability < 0.999 for probability in read)


@pytest.mark.parametrize("feature", designs.FEATURES)
def test_a_committee_that_accepts_at_once_changes_nothing(feature, tmp_path, wait, monkeypatch):
    monkeypatch.setattr("secrets.token_bytes", bytes)
    exports, estimates = [], []
    for meets_after in (None, 0):
        protocol, trial = ledgers.conduct(
            [feature], tmp_path / f"{meets_after}.db", wait, meets_after
        )
        exports.append(trial.export()[0].filter(regex="arm|propensity"))
        estimates.append(at.analyze(protocol, trial, methods="primary").estimates)
        wait(-len(trial.export()[1]["time"].str[:10].unique()) + 1)
    pd.testing.assert_frame_equal(*exports)
    pd.testing.assert_frame_equal(*estimates, rtol=1e-3)


@pytest.mark.parametrize("feature", designs.FEATURES)
def test_under_a_committee_that_meets_later(feature, tmp_path, wait):
    protocol, trial = ledgers.conduct([feature], tmp_path / "trial.db", wait, meets_after=2)
    assert trial.verify(key=True).ok
    result = at.analyze(protocol, trial, methods="primary")
    checks.assert_finite_primary(result)
    first = result.conduct.meetings.iloc[0]
    assert first.randomized < first.randomized_at_decision
