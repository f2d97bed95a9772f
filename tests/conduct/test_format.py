"""A ledger of each format, as it was written then, still verifies, runs and is analyzed."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.commands.dispatch import command_in
from adaptrial.conduct.storage.codec import to_json
from adaptrial.conduct.storage.entries import ENVELOPE, Entry, Row
from tests.conduct.trials import rows_of, trail_of


def test_format_1(tmp_path):
    trial = copy_of("format_1.db", tmp_path)
    assert trial.verify(key=True).ok
    data, trail = trial.export()
    assert set(trail.action) >= {
        *("start", "randomize", "record", "correct", "withdraw"),
        *("update", "defer", "look", "amend", "overrule"),
    }
    assert list(data.participant) == [f"P{number}" for number in range(15)]
    assert trial.randomize("next", {"site": "north"}).arm in {"A", "C", "D"}
    result = at.analyze(trial.protocol, trial, methods=["sample_mean"])
    assert result.to_dict()["head"] == trial.status().head
    assert trial.verify(key=True).ok


def copy_of(name, folder):
    for file in (name, f"{name}.key"):
        shutil.copy(Path(__file__).with_name(file), folder)
    return at.Trial(folder / name)


def version_of(trial):
    with closing(sqlite3.connect(trial.path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_format_1_keeps_its_own_rule_for_codes(tmp_path):
    """It has "P 001" and "P001", the sites "01" and "1", a look, and a recovery.

    Its key's file was then trimmed by an editor, and took one more mark.
    """
    trial = copy_of("format_1_codes.db", tmp_path)
    before = rows_of(trial)
    assert trial.verify(key=True).ok
    assert not trial.status().notes
    assert version_of(trial) == 1
    twins = pd.DataFrame({"participant": ["P 001", "P001"], "outcome": [0, 1]})
    assert "holds all of that already" in trial.record(twins).done
    assert [trial.randomize(name).participant for name in ("p 001", "p001")] == ["P 001", "P001"]
    for name, site in (("Q 1", "01"), ("Q1", "1"), ("R", "NA")):
        assert trial.randomize(name, {"site": site}).is_new
    assert [body["block"]["stratum"] for body in trail_of(trial)[-3:]] == [
        '["01"]',
        '["1"]',
        '["na"]',
    ]
    trial.amend(trial.protocol.replace(schedule=at.Schedule([8, 12, 40])), reason="larger")
    trial.record(
        pd.DataFrame(
            {"participant": ["Q 1", "Q1", "R", "last"], "outcome": 1, "enrolled": "2024-01-01"}
        )
    )
    assert trial.look().look == 2
    assert at.progress(trial.protocol, trial).pooled.columns["site"].levels == ("01", "1", "na")
    trial.backup(tmp_path / "backup.db"), trial.path.unlink()
    trial.restore(tmp_path / "backup.db", reason="practice")
    assert trial.randomize("P  002", {"site": "1"}).is_new
    assert trial.verify(key=True).ok
    assert (rows_of(trial)[: len(before)], version_of(trial)) == (before, 2)


FORMAT_2 = {"blocks": {"site": "n"}, "cara": {"marker": "negative"}, "smart": {}}


@pytest.mark.parametrize("name", FORMAT_2)
def test_format_2(name, tmp_path):
    trial = copy_of(f"format_2_{name}.db", tmp_path)
    assert trial.verify(key=True).ok
    assert trial.randomize("next", FORMAT_2[name]).is_new
    assert trial.export()[0].participant.iloc[-1] == "next"
    assert trial.verify(key=True).ok


@pytest.mark.parametrize(
    "name", [*(f"2_{each}" for each in FORMAT_2), "3_endpoints", "4_committee"]
)
def test_an_entrys_types_give_back_the_very_text_that_was_stored(name, tmp_path):
    for row in rows_of(copy_of(f"format_{name}.db", tmp_path)):
        entry = Entry.read(Row(*row))
        command = command_in(entry)
        result = to_json(command.result_in(entry)) if entry.content.result else {}
        content = entry.content._replace(arguments=to_json(command), result=result)
        envelope = {key: json.loads(entry.row.text)[key] for key in ENVELOPE}
        assert json.dumps(envelope | content.to_json(), separators=(",", ":")) == entry.row.text


def test_format_3(tmp_path):
    """It has a graph that rejected at look 1, a time to an event, and an endpoint added later."""
    trial = copy_of("format_3_endpoints.db", tmp_path)
    assert trial.verify(key=True).ok
    assert version_of(trial) == 3
    assert trial.randomize("next").is_new
    trial.record_one("next", 1, other=0, bleeding=0)
    assert trial.look(final=True).hypotheses.rejected_at.dropna().tolist() == [1]
    assert trial.verify(key=True).ok


def test_format_4_with_a_committee(tmp_path):
    """It has a cut that was replaced, a declined stop, and a recommendation that is pending."""
    trial = copy_of("format_4_committee.db", tmp_path)
    assert (trial.verify(key=True).ok, version_of(trial)) == (True, 4)
    assert trial.randomize("next").is_new
    trial.decide(accept=True)
    assert trial.look().conduct.meetings.decision.tolist() == ["continue", "accept"]
    assert trial.verify(key=True).ok
