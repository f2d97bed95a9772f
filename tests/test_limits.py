"""Past a stated limit the answer is our refusal, and never a wait or a lack of memory."""

import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import adaptrial as at

MEMORY = 1_500_000_000  # bytes of data; the libraries reserve about half
CAPPED = f"""
import resource, shlex, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY}, {MEMORY}))
from adaptrial.cli import main
for line in sys.stdin:
    sys.argv = ["adaptrial", *shlex.split(line)]
    try:
        main()
    except SystemExit as stopped:
        print(stopped.code, file=sys.stderr)
"""
PLAIN = {
    "arms": '["A", "B"]',
    "outcome": '{ type = "binary", better = "higher" }',
    "schedule.looks": "[100]",
    "scenarios.s.truth": "{ A = 0.5, B = 0.5 }",
}
PROTOCOLS = {
    "200": {"arms": str([f"arm {number}" for number in range(100_000)])},
    "arms": {"arms": "{ doses = { first = 0, every = 1, last = 1_000_000_000_000 } }"},
    "10,000": {"schedule.looks": "{ first = 1, every = 1, last = 99_000_000 }"},
    "100000000": {"schedule.looks": "[1_000_000_000_000]"},
    "updates": {
        "schedule.looks": "[99_000_000]",
        "allocation": '{ rule = "thompson", update_every = 1 }',
    },
}


def sparse(path):
    with path.open("wb") as file:
        file.truncate(2_100_000_000)


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "arm", 1
    book.save(path)


def packed(path):
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("xl/worksheets/sheet1.xml", "")
        book.filelist[0].file_size = 2_100_000_000


def long_parquet(path):
    column = np.zeros(21_000_000, np.int8)
    pq.write_table(pa.table({"arm": column, "outcome": column}), path)


DATA = {
    "large.csv": (sparse, "2,000 MB"),
    "long.csv": (lambda path: path.write_text("arm,outcome\n" + "A,1\n" * 21_000_000), "rows"),
    "wide.csv": (
        lambda path: path.write_text("arm,outcome" + ",x" * 9000 + "\nA,1" * 50_000),
        "cells",
    ),
    "counts.csv": (lambda path: path.write_text(f"arm,n,events\nA,{10**12},1\n"), "50,000,000"),
    "far.xlsx": (far_cell, "XFD1000000"),
    "packed.xlsx": (packed, "unpacks"),
    "long.parquet": (long_parquet, "rows"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
def test_each_is_refused_under_a_cap_on_memory(tmp_path):
    commands = {"check large.csv": "10 MB", "simulate plain.toml --trials 999999999": "200000000"}
    for word, changes in {"plain": {}, **PROTOCOLS}.items():
        lines = (f"{name} = {value}\n" for name, value in (PLAIN | changes).items())
        (tmp_path / f"{word}.toml").write_text("".join(lines))
        commands |= {f"check {word}.toml": word} if changes else {}
    for name, (write, word) in DATA.items():
        write(tmp_path / name)
        commands[f"interim plain.toml {name}"] = word
    options = {"input": "\n".join(commands), "cwd": tmp_path, "text": True, "capture_output": True}
    errors = subprocess.run([sys.executable, "-c", CAPPED], check=False, **options).stderr
    *messages, rest = errors.split("\n2\n")
    assert not rest, rest
    for word, message in zip(commands.values(), messages, strict=True):
        assert word in message.split(": ", 2)[2]


def test_a_long_trial_is_not_simulated_row_by_row():
    design = at.ready_protocol("adjusted")
    design = design.replace(schedule=at.Schedule([50_000_000]), decisions={})
    with pytest.raises(at.InputError, match="2,000,000"):
        at.simulate(design, trials=1)
