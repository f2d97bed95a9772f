import json
import re
import subprocess
import sys

import pandas as pd
import pytest
import typer

from adaptrial.cli.trial import app as trial_commands
from tests.conduct.trials import design


@pytest.fixture
def run(run):
    design((4, 8)).save("protocol.toml")

    def command(line, status=0):
        code, out, err = run(*line.split())
        assert code == status, err
        return json.loads(out) if "--json" in line else out + err

    command("trial start t.db protocol.toml")
    return command


def test_from_start_to_a_verified_end(run, tmp_path):
    first = run("trial randomize t.db 007 --json")
    assert first["participant"] == "007"
    assert len(run("trial randomize t.db =1+1 3 4 --json")["assignments"]) == 3
    (tmp_path / "outcomes.csv").write_text("Participant;Outcome\n007;yes\n=1+1;no\n3;no\n")
    assert "Look 1 is due at 4" in run("trial record t.db outcomes.csv")
    assert "Look 1 is due." in run("trial record t.db --participant 4 --value outcome=1")
    assert "look 1 is due" in run("trial randomize t.db 5", status=2)
    assert run("trial look t.db --json")["look"] == 1
    run("trial withdraw t.db 3 --reason moved"), run("trial amend t.db --close B --reason supply")
    assert run("trial status t.db --json")["version"] == 2
    run("trial export t.db out.csv")
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text()
    assert pd.read_csv("out.trail.csv").action.iloc[-1] == "unblind"
    assert "holds all of that already" in run("trial record t.db out.csv")
    assert (
        run("analyze protocol.toml t.db --json")["head"] == run("trial status t.db --json")["head"]
    )
    assert run(f"trial verify t.db --key t.db.key --head {first['head']} --json")["ok"]
    assert "FAILED" in run(f"trial verify t.db --head {'a' * 64}", status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trial start t.db protocol.toml", "never replaced"),
        ("trial randomize missing.db 1", "no such ledger"),
        ("trial randomize protocol.toml 1", "not a ledger"),
        ("trial randomize t.db 1 --key protocol.toml", "not a key"),
        ("trial randomize t.db 1 --covariate age=3", "no such covariate"),
        ("trial export t.db t.db --overwrite", "nothing replaces"),
        ("trial export t.db out.csv --trail t.db.key --overwrite", "nothing replaces"),
        ("trial verify t.db --head xyz", "hash from a receipt"),
        ("interim protocol.toml t.db --looks 4", "its own looks"),
    ],
)
def test_refusals(run, line, message):
    assert message in run(line, status=2)


def test_randomizing_loads_no_heavy_library(run):
    script = (
        "import atexit, sys; from adaptrial.cli import main\n"
        "heavy = {'numba', 'numpy', 'pandas', 'scipy'}\n"
        "atexit.register(lambda: print(sorted(heavy & set(sys.modules))))\n"
        "main()"
    )
    command = [sys.executable, "-c", script, "trial", "randomize", "t.db", "1"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith(
        "[]\n"
    )


def test_the_help_lists_each_command_once(run):
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", run("trial --help"), re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_group(trial_commands).commands)
