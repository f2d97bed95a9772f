"""A ledger of each format, as it was written then, still verifies, runs and is analyzed."""

import shutil
from pathlib import Path

import adaptrial as at


def test_format_1(tmp_path):
    for name in ("format_1.db", "format_1.db.key"):
        shutil.copy(Path(__file__).with_name(name), tmp_path)
    trial = at.Trial(tmp_path / "format_1.db")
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
