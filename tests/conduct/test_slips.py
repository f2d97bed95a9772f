"""What operators type by mistake, and how they get out of it."""

import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import design, enroll, started


def allocation(trial):
    return at.interim(trial.protocol, trial).allocation


def test_a_typed_outcome_with_two_readings_is_refused(tmp_path):
    trial = started(tmp_path, design(data={"outcomes": {"1": 2, "0": 1}}))
    trial.randomize_all(["a", "b", "c"])
    with pytest.raises(at.DataError, match="two readings"):
        trial.record_one("a", 1)
    typed = {"a": "yes", "b": 0, "c": 2}
    done = [trial.record_one(name, value).done.split()[2] for name, value in typed.items()]
    assert done == ["1", "0", "1"]


def test_resuming_restores_what_the_stop_interrupted(tmp_path):
    trial = started(tmp_path, design((80, 160), arms=list("ABCD"), inferiority=0.02))
    trial.overrule(stop=True, reason="a slip")
    trial.overrule(reason="resume")
    enroll(trial, 80, {"A": 0.05, "B": 0.7, "C": 0.65, "D": 0.7})
    before = trial.look().allocation
    trial.overrule(stop=True, reason="supply")
    assert at.analyze(trial.protocol, trial, methods="sample_mean").decision == "stopped"
    trial.overrule(reason="resume")
    assert allocation(trial) == before
    assert before["A"] == 0
    trial.amend(close=["D"], reason="supply")
    assert "Open again: A." in trial.overrule(keep=["A"], reason="safety").done
    after = allocation(trial)
    assert (after["A"], after["D"]) == pytest.approx((0.25, 0))
    assert trial.verify(key=True).ok


def test_counts_have_an_exposure_all_or_none(tmp_path):
    trial = started(tmp_path, design(outcome=at.Count(better="lower", model="poisson")))
    trial.randomize_all(["a", "b"])
    trial.record_one("a", 2, exposure=365)
    with pytest.raises(at.LedgerError, match="Give every count its exposure"):
        trial.record_one("b", 3)
    assert trial.status().outcomes == 1


def test_covariates_at_randomization(tmp_path):
    outcome = at.Binary(better="higher", covariates=["age"])
    trial = started(tmp_path, design(outcome=outcome, data={"missing": {"age": -999}}))
    trial.randomize("a", {"age": "61y"})
    with pytest.raises(at.LedgerError, match="a number for 1 participant, and a category for 1"):
        trial.randomize("b", {"age": 50})
    trial.record_one("a", age=61, reason="a slip")
    trial.randomize("b", {"age": 50})
    trial.randomize("c", {"age": "-999"})
    with pytest.raises(at.InputError, match="another age"):
        trial.randomize("b", {"age": 70})
    assert not trial.randomize("b", {"age": "50"}).is_new
    assert trial.export()[0].age.fillna(0).tolist() == [61, 50, 0]
    with pytest.raises(at.InputError, match="there are none"):
        trial.randomize_all(pd.DataFrame({"participant": []}))
