"""Records that are only the events decide nothing, in a file or in a ledger."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.commands.update import Update
from adaptrial.data.events_only import are_only_events
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.reading import read_participants
from tests.conduct.trials import started

BINARY, SIZE = at.Binary(better="lower"), 120
ROW = np.arange(SIZE)


def design(family=BINARY, **parts):
    return at.Protocol(
        arms=[at.Arm("placebo", control=True), "drug"],
        outcome=BINARY,
        endpoints=[at.Endpoint("bleeding", family, role="safety")],
        schedule=at.Schedule([SIZE, 2 * SIZE]),
        **parts,
    )


def bleeds(arm):
    """A third of those on the drug, and nobody else."""
    is_drug = np.asarray(arm) == "drug"
    return (is_drug & (is_drug.cumsum() % 3 == 0)) * 1.0


def with_bleeds_alone(folder, plan):
    trial = started(folder, plan)
    data = pd.DataFrame(
        {"participant": each.participant, "arm": each.arm} for each in trial.randomize_all(ROW)
    )
    trial.record(data.assign(outcome=ROW % 3 // 2))
    data["bleeding"] = bleeds(data.arm)
    trial.record(data[data.bleeding > 0])
    return trial, data


def test_a_look_waits_for_those_who_did_not_bleed_and_then_finds_the_harm(tmp_path):
    trial, data = with_bleeds_alone(tmp_path, design(decisions=at.Decisions(harm=0.99)))
    with pytest.raises(at.DataError, match=r"no decision can be made on bleeding.*Record 0"):
        trial.look()
    trial.record(data)
    look = trial.look()
    assert (look.look, look.decision) == (1, "harm")
    assert trial.verify().ok


def test_an_endpoint_that_nothing_reads_is_marked_as_not_valid(tmp_path):
    trial, _ = with_bleeds_alone(tmp_path, plan := design())
    assert "not valid, and may be biased, as events seem" in " ".join(trial.look().notes)
    result = at.analyze(plan, trial, methods="primary")
    assert not result.for_endpoint("bleeding").estimates.valid.any()
    assert result.for_endpoint("outcome").estimates.valid.all()


@pytest.mark.parametrize("has_zero", [ROW < 60, ROW % 5 == 0, ROW % 2 == 0])
def test_a_file_with_all_bleeds_and_some_of_the_rest_is_refused(has_zero):
    """The zeros are those of the first participants, of a few, or of one arm."""
    plan, arm = design(decisions=at.Decisions(harm=0.99)), ["placebo", "drug"] * 60
    bleeding = np.where(has_zero | (bleeds(arm) > 0), bleeds(arm), np.nan)
    data = pd.DataFrame({"arm": arm, "outcome": ROW % 3 // 2, "bleeding": bleeding})
    with pytest.raises(at.DataError, match="recorded ahead of the other outcomes"):
        at.interim(plan, data)
    assert at.interim(plan, data, assume="events_not_favored").look == 1
    counted = design(at.Count(better="lower"))
    assert TrialFollowUp.of(counted, read_participants(counted, data), "bleeding").objection(())


@pytest.mark.parametrize(("is_binary", "mean"), [(True, 0.05), (True, 0.8), (False, 9)])
def test_losses_at_random_and_pending_outcomes_are_not_suspect(is_binary, mean):
    rng = np.random.default_rng(1)
    for _ in range(200):
        values = rng.binomial(1, mean, 300) if is_binary else rng.poisson(mean, 300)
        is_lacking = (rng.random(300) < 0.25) | (np.arange(300) >= 120)
        outcome = np.where(is_lacking, np.nan, values)
        assert not are_only_events(outcome, is_lacking, is_binary=is_binary, is_primary=False)


@pytest.mark.parametrize("is_stored_earlier", [False, True])
def test_an_update_waits_and_one_that_was_made_still_verifies(
    tmp_path, monkeypatch, is_stored_earlier
):
    allocation = at.Thompson(update_every=10)
    trial = started(tmp_path, design().replace(endpoints=None, allocation=allocation))
    names = [each.participant for each in trial.randomize_all(range(60))]
    data = pd.DataFrame({"participant": names, "outcome": ROW[:60] % 6 // 5})
    with monkeypatch.context() as patch:
        if is_stored_earlier:
            patch.setattr(Update, "of", lambda _: Update())
        done = trial.record(data[data.outcome > 0]).done
    assert ("not updated, as the records are mainly the events" in done) != is_stored_earlier
    if not is_stored_earlier:
        trial.randomize("next")
        assert trial.export()[0].propensity_drug.iloc[-1] == 0.5
        assert "not updated" not in trial.record(data).done
    assert trial.verify().ok
    with closing(sqlite3.connect(tmp_path / "trial.db")) as file:
        assert file.execute("PRAGMA user_version").fetchone()[0] == (2 if is_stored_earlier else 3)
