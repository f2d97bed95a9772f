"""Each rule in a ledger: it verifies, and a replay of its export gives the same propensities."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.bandits import RULES, personalized, small, softmax, with_floor
from tests.conduct.trials import as_file, enroll, started
from tests.helpers import logged


def assert_agrees(trial, design):
    assert trial.verify(key=True).ok
    assert trial.verify().ok
    data = as_file(trial).drop(columns=["enrolled", "observed"])
    of_file, of_ledger = (
        at.analyze(design, each, methods="concurrent_ipw") for each in (data, trial)
    )
    assert of_file.diagnostics.largest_log_gap < 1e-9
    assert not [note for note in of_file.notes if "protocol" in note]
    assert np.ptp(logged(data), axis=0).max() > 0.01
    assert of_file.details.keys() == of_ledger.details.keys()
    for name, frame in {"": of_file.estimates, **of_file.details}.items():
        theirs = of_ledger.details.get(name, of_ledger.estimates)
        assert name == "learned_rule" or frame.estimate.tolist() == pytest.approx(
            theirs.estimate.tolist(), nan_ok=True
        )
    return data


@pytest.mark.parametrize("name", RULES)
def test_a_rule_runs_in_a_ledger(name, tmp_path):
    design = with_floor(name, [40, 80], every=10)
    trial = started(tmp_path, design)
    for batch in range(8):
        enroll(trial, 10)
        if batch % 4 == 3:
            trial.look()
    assert_agrees(trial, design)


def test_verifying_an_own_rule_needs_its_function(tmp_path):
    trial = started(tmp_path, with_floor("custom", [20, 40]))
    enroll(trial, 20)
    trial.look()
    with pytest.raises(at.InputError, match="pass the function softmax"):
        at.Trial(trial.path).verify()
    assert at.Trial(trial.path, model=softmax).verify().ok


def test_a_personalized_trial(tmp_path):
    design, rng = small("personalized", [40, 80, 120]), np.random.default_rng(1)
    listed = {"marker": ["negative", "positive", "unclear"]}
    design = design.replace(outcome=design.outcome.replace(categorical=listed))
    trial, look = started(tmp_path, design), None
    for batch in range(3):
        markers = rng.choice(["positive", "Negative", "unclear"][: 2 + (batch > 0)], 40)
        people = pd.DataFrame(
            {
                "participant": range(40 * batch, 40 * batch + 40),
                "age": rng.normal(68, 9, 40),
                "marker": markers,
            }
        )
        expected = look and look.for_newcomers(people)
        trial.randomize_all(people)
        trial.record(people.assign(outcome=rng.integers(2, size=40)))
        if batch == 1:
            assert logged(as_file(trial))[40:] == pytest.approx(logged(expected))
            with pytest.raises(at.LedgerError, match="cannot be left empty"):
                trial.record_one("0", age=None, reason="unsure")
        look = trial.look()
    data = assert_agrees(trial, design)
    assert "intensive" not in set(data.arm[data.age > 75])


def test_a_personalized_trial_needs_the_covariates_and_keeps_its_form(tmp_path):
    design = small("personalized", [40, 80])
    trial = started(tmp_path, design)
    with pytest.raises(at.LedgerError, match="needs age"):
        trial.randomize("P1", {"marker": "positive"})
    with pytest.raises(at.InputError, match="is not a number"):
        trial.randomize("P1", {"marker": "positive", "age": "old"})
    with pytest.raises(at.InputError, match="Choose from negative or positive"):
        trial.randomize("P1", {"marker": "postive", "age": 50})
    with pytest.raises(at.DataError, match="must be negative or positive"):
        trial.randomize_all(pd.DataFrame({"participant": ["P1"], "marker": "postive", "age": 50}))
    with pytest.raises(at.LedgerError, match="cannot start or end"):
        trial.amend(design.replace(arms=[*design.arms, "new"], scenarios={}), reason="a new drug")
    assert trial.status().randomized == 0


def test_a_dose_trial(tmp_path):
    design = small("dose_finding", [40, 80])
    trial = started(tmp_path, design)
    for _ in range(2):
        enroll(trial, 40, {name: int(name) / 100 for name in design.arm_names})
        trial.look()
    assert_agrees(trial, design)


def test_a_trial_in_stages(tmp_path):
    design = small("two_stages", [30, 60, 90])
    trial = started(tmp_path, design)
    for number in range(90):
        trial.randomize(f"P{number}")
        later = trial.advance(f"P{number}", {"Response": "NO" if number % 3 else "yes"})
        assert (later.arm == "no change") == (number % 3 == 0)
        if trial.record_one(f"P{number}", int(later.arm != "add")).look_due:
            trial.look()
    data = assert_agrees(trial, design)
    assert set(data.arm_2_propensity[30:].dropna().round(2)) == {0.15, 0.85}
    assert "stage 2, in the state no; draw" in " ".join(trial.export()[1].details)


def test_a_later_stage_keeps_the_allocation_of_entry_and_is_drawn_once(tmp_path, run):
    trial = started(tmp_path, small("two_stages", [20, 40]))
    trial.randomize_all(f"P{number}" for number in range(21))
    for number in range(20):
        later = trial.advance(f"P{number}", {"response": "no"})
        trial.record_one(f"P{number}", int(later.arm == "add"))
    trial.look()
    with pytest.raises(at.LedgerError, match="has no response yet"):
        trial.record_one("P20", 1)
    assert run("trial", "advance", "trial.db", "P20", "response=no")[0] == 0
    again, data = trial.advance("P20", {"response": "no"}), as_file(trial)
    assert (again.is_new, again.arm, data.arm_2_propensity[20]) == (False, data.arm_2[20], 0.5)
    with pytest.raises(at.LedgerError, match="That stands"):
        trial.advance("P20", {"response": "yes"})
    with pytest.raises(at.DataError, match="not what the ledger holds"):
        trial.record(data[["participant", "outcome"]].assign(response="yes"))
    assert run("trial", "advance", "trial.db", "P20", "response=perhaps")[0] == 2


def test_listed_categories_are_never_missing_and_outlast_an_amendment(tmp_path):
    outcome = at.Binary(better="higher", covariates=["m"], categorical={"m": ["-", "NA"]})
    design = personalized([40, 80]).replace(outcome=outcome, scenarios={})
    trial = started(tmp_path, design)
    trial.randomize("1", {"m": "-"})
    trial.randomize_all(pd.DataFrame({"participant": ["2"], "m": ["na"]}))
    assert as_file(trial).m.tolist() == ["-", "NA"]
    renamed = design.replace(outcome=outcome.replace(categorical={"m": ["negative", "NA"]}))
    with pytest.raises(at.LedgerError, match="must keep the category '-'"):
        trial.amend(renamed, reason="spelling")
