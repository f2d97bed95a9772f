"""Every output is written whole or not at all, and text in a table stays text."""

import csv
import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.base.files import write_bytes
from adaptrial.data.export import to_csv
from tests.conduct.trials import design, enroll, started


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if "t.db" not in path.name}


@pytest.fixture
def folder(run, tmp_path):
    plan = design(scenarios={"null": at.Scenario(dict.fromkeys("ABC", 0.3))})
    plan.save("protocol.toml")
    enroll(started(tmp_path, plan, "t.db"), 12)
    return tmp_path


def fill_disk(monkeypatch, after=0):
    """A full disk may show only when a file is synced."""
    calls, sync = [], os.fsync

    def synced(file):
        if Path("t.db.key").exists() and os.path.samestat(os.fstat(file), Path("t.db.key").stat()):
            return
        calls.append(file)
        if len(calls) > after:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(file)

    monkeypatch.setattr(os, "fsync", synced)


@pytest.mark.parametrize(
    ("line", "earlier", "after"),
    [
        ("init new.toml", [], 0),
        ("trial start new.db protocol.toml", [], 0),
        ("trial export t.db out.csv", [], 1),
        ("trial export t.db out.csv --overwrite", ["out.csv", "out.trail.csv"], 1),
        ("trial verify t.db --report out.html --overwrite", ["out.html"], 0),
        ("simulate protocol.toml --trials 5 --save out.parquet", [], 0),
        ("simulate protocol.toml --trials 5 --per-trial out.csv --overwrite", ["out.csv"], 0),
    ],
)
def test_a_full_disk_spoils_nothing_and_blocks_no_retry(
    run, folder, monkeypatch, line, earlier, after
):
    for name in earlier:
        (folder / name).write_text("the good one")
    before = files_in(folder)
    with monkeypatch.context() as patched:
        fill_disk(patched, after)
        code, _, error = run(*line.split())
    assert (code, "Make room on the disk" in error) == (2, True)
    assert files_in(folder) == before
    assert run(*line.split())[0] == 0
    assert all((folder / name).read_text("utf-8") != "the good one" for name in earlier)


LIMITED = """
import resource, sys, adaptrial as at
trial, plan = at.Trial("t.db"), at.Protocol.load("protocol.toml")
trial.status()
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for write in (
    lambda: at.Trial.start("new.db", plan),
    lambda: trial.backup("copy.db"),
    lambda: at.Trial("new.db", key="spare.key").restore("t.db", reason="moved"),
    lambda: plan.save("protocol.toml", overwrite=True),
):
    try:
        write()
    except at.InputError as error:
        print(error)
"""


@pytest.mark.skipif(os.name != "posix", reason="it limits the size of files")
def test_writes_that_the_system_cuts_short(folder):
    # Beside its own key, a whole ledger is not restored elsewhere at all.
    (folder / "spare.key").write_bytes((folder / "t.db.key").read_bytes())
    before = files_in(folder)
    command = [sys.executable, "-B", "-c", LIMITED]
    errors = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert ["Make room" in error for error in errors] == [True] * 4
    assert files_in(folder) == before
    assert at.Trial("t.db").randomize("next").is_new


def test_a_library_that_meets_a_full_disk_gives_one_message(run, folder, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "kernel.nbc")

    monkeypatch.setattr(at, "simulate", full)
    code, _, error = run("simulate", "protocol.toml")
    assert (code, error.count("\n"), error.startswith("Error: kernel.nbc: No space")) == (
        2,
        1,
        True,
    )


def test_an_interrupt_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    (path := tmp_path / "out.csv").write_bytes(b"good")
    monkeypatch.setattr(os, "fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_bytes(path, b"new", overwrite=True)
    assert files_in(tmp_path) == {"out.csv": b"good"}


@pytest.mark.skipif(os.name != "posix", reason="it sets permissions")
def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (path := tmp_path / "closed.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(path)
    write_bytes(link, b"unblinded", overwrite=True)
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"unblinded", 0o600)


@given(st.lists(st.text("\r\n\t \"',;=+-@a1", min_size=1), min_size=1, max_size=4))
def test_any_text_is_one_cell_and_no_formula(texts):
    written = to_csv(pd.DataFrame({"reason": texts, "number": -1}))
    header, *rows = csv.reader(io.StringIO(written, newline=""))
    assert header == ["reason", "number"]
    for text, (cell, number) in zip(texts, rows, strict=True):
        assert (cell in (text, f"'{text}"), number) == (True, "-1")
        assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_the_trail_keeps_each_reason_in_its_row(run, folder):
    reasons = ["moved\r=1+1", "\t=1+1", "two\r\nlines", "bad \udce9 byte\0"]
    for number, reason in enumerate(reasons):
        at.Trial("t.db").withdraw(f"P{number}", reason=reason)
    assert run("trial", "export", "t.db", "out.csv")[0] == 0
    trail = pd.read_csv("out.trail.csv")
    assert list(trail.entry) == list(range(1, len(trail) + 1))
    assert list(trail.reason.dropna()) == [
        reasons[0],
        "'\t=1+1",
        reasons[2],
        r"bad \udce9 byte\x00",
    ]
