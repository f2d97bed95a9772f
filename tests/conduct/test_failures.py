"""A ledger that cannot be used says why."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import adaptrial as at
from tests.conduct.trials import design, enroll, started

# The superuser may read and write anything, so the script gives that up once it has its modules.
AS_A_USER = """
import os, sys, adaptrial as at, adaptrial.conduct.audit.verify
trials = [at.Trial(path, operator="user") for path in sys.argv[1:]]
trials[0].randomize("0"), trials[0].verify()
if os.getuid() == 0:
    os.setuid(65534)
for trial in trials:
    try:
        trial.verify() if "verify" in trial.path.name else trial.randomize("1")
    except at.InputError as error:
        print(error)
"""


@pytest.mark.skipif(os.name != "posix", reason="it sets permissions")
def test_permissions():
    cases = {  # the modes of the ledger, the key and their folder
        "usable": (0o666, 0o666, 0o777, None),
        "unreadable": (0o000, 0o666, 0o777, "unreadable.db: cannot be read (Permission denied)"),
        "verify": (0o000, 0o666, 0o777, "verify.db: cannot be read (Permission denied)"),
        "fixed": (0o444, 0o666, 0o777, "fixed.db: is read-only"),
        "folder": (0o666, 0o666, 0o555, "its folder is read-only"),
        "closed": (0o666, 0o666, 0o000, "closed.db: cannot be read (Permission denied)"),
        "secret": (0o666, 0o000, 0o777, "secret.db.key: cannot be read (Permission denied)"),
        "mark": (0o666, 0o444, 0o777, "mark.db.key: cannot be written (Permission denied)"),
    }
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o755)
        for name, (*modes, _) in cases.items():
            (folder := Path(top, name)).mkdir()
            trial = started(folder, name=f"{name}.db")
            for path, mode in zip((trial.path, trial.key, folder), modes, strict=True):
                path.chmod(mode)
        paths = [Path(top, name, f"{name}.db") for name in cases]
        command = [sys.executable, "-c", AS_A_USER, *paths]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for line, (*_, cause) in zip(lines.splitlines(), list(cases.values())[1:], strict=True):
        assert cause in line


def test_a_locked_ledger_is_not_called_damaged(tmp_path, monkeypatch):
    trial = started(tmp_path)
    monkeypatch.setattr("adaptrial.conduct.storage.store.PATIENCE", 0.01)
    with closing(sqlite3.connect(trial.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        for command in (
            trial.status,
            trial.verify,
            lambda: trial.randomize("1"),
            lambda: at.interim(design(), trial.path),
        ):
            with pytest.raises(at.LedgerError, match="is locked: another program"):
                command()
    assert trial.verify(key=True).ok


def test_every_reader_of_a_stale_ledger_is_told(tmp_path, run):
    trial = started(tmp_path)
    enroll(trial, 5), shutil.copy(trial.path, "backup.db"), enroll(trial, 5)
    shutil.copy("backup.db", trial.path)
    assert "is a stale copy" in " ".join(run("trial", "status", trial.path)[1].split())
    assert "is a stale copy" in run("trial", "status", "backup.db", "--key", trial.key)[1]
    with pytest.warns(UserWarning, match="is a stale copy"):
        at.progress(design(), trial)
    for read in (trial.export, lambda: at.analyze(design(), trial)):
        with pytest.raises(at.LedgerError, match="is a stale copy"):
            read()
    notes = at.interim(design(), at.Trial(trial.path, unlogged=True)).notes
    assert "lacks the trial's latest entries" in " ".join(notes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: bytes(100) + content[100:], "its first bytes are lost"),
        (lambda content: content[:9000], "altered or damaged"),
        (lambda content: content[:63] + b"\5" + content[64:], "has format 5"),
        (lambda content: content[:68] + bytes(4) + content[72:], "a database, but not a ledger"),
    ],
)
def test_a_spoiled_file(tmp_path, spoil, message):
    trial = started(tmp_path)
    trial.path.write_bytes(spoil(trial.path.read_bytes()))
    with pytest.raises(at.LedgerError, match=message):
        trial.randomize("1")
