"""What a trials unit types from day to day works as the manual says, and unblinds nobody."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import adaptrial as at
from adaptrial.cli import app
from tests.conduct.trials import design, rows_of, started, trail_of


def disclosed(trial):
    bodies = (body["given"] for body in trail_of(trial) if body["kind"] == "disclose")
    return [(given["action"], given["participants"]) for given in bodies]


@pytest.fixture
def treated(tmp_path):
    trial = started(tmp_path)
    trial.randomize_all(["P1", "P2", "P3"])
    received = ["B", "C", "as assigned"]
    trial.record(pd.DataFrame({"participant": ["P1", "P2", "P3"], "received": received}))
    return trial


@pytest.mark.parametrize("received", ["none", "as assigned"])
def test_a_refusal_does_not_tell_the_recorded_treatment(treated, received):
    refusals = set()
    for name in ("P1", "P2"):
        with pytest.raises(at.LedgerError, match="--correction") as refusal:
            treated.treat(name, received)
        refusals.add(str(refusal.value).replace(name, ""))
    assert (len(refusals), disclosed(treated)) == (1, [])
    corrected = treated.treat("P1", received, correction="a slip").done
    assert corrected == f"Corrected for P1: received {received}."
    assert (
        treated.retract("P2", "treatment", reason="a slip").done == "Retracted for P2: treatment."
    )


def test_a_guess_at_a_recorded_treatment_is_logged(treated):
    treated.treat("P1", "B")
    with pytest.raises(at.LedgerError, match="another treatment"):
        treated.treat("P2", "B")
    guess = pd.DataFrame({"participant": ["P1", "P2", "P3"], "received": "B"})
    with pytest.raises(at.DataError, match="differs"):
        treated.record(guess)
    treated.record(guess[:1])
    assert disclosed(treated) == [
        ("treat", ["P1"]),
        ("treat", ["P2"]),
        ("record", ["P1", "P2"]),
        ("record", ["P1"]),
    ]
    assert treated.verify(key=True).ok


def survival(folder, unit="weeks"):
    outcome = at.TimeToEvent(better="longer", unit=unit)
    further = [at.Endpoint("pfs", outcome)]
    plan = at.Protocol(
        arms=[at.Arm("A", control=True), "B"],
        outcome=outcome,
        endpoints=further,
        schedule=at.Schedule([50]),
    )
    trial = started(folder, plan)
    trial.randomize_all(pd.DataFrame({"participant": ["P1", "P2"], "enrolled": "2024-01-01"}))
    return trial


def test_a_time_may_be_given_by_its_dates(tmp_path):
    trial = survival(tmp_path)
    data = pd.DataFrame({"participant": ["P1", "P2"], "enrolled": "2024-01-01"})
    trial.record(data.assign(ended=["2024-01-15", None], event=[0, None]))
    trial.record_one("P2", event=1, date="2024-01-29")
    trial.record_one("P1", event=0, date="2024-01-22")  # longer follow-up
    trial.record_one("P1", endpoint="pfs", event=1, date="2024-01-08")
    with pytest.raises(at.DataError, match=r"'ended'.*--reason"):
        trial.record_one("P2", event=1, date="2024-01-22")
    # A joined file that lacks someone erases nothing of theirs.
    trial.record([data, data[["participant"]][:1].assign(ended="2024-01-22", event=0)])
    exported = trial.export()[0]
    assert (list(exported.time), exported.pfs_time[0]) == ([3, 4], 1)
    assert trial.verify(key=True).ok


@pytest.mark.parametrize(
    ("unit", "ended", "problem"),
    [
        (None, "2024-01-15", "need a unit"),
        ("weeks", 2, "same form"),
        ("weeks", None, "needed beside the event"),
        ("weeks", "2023-12-01", "before enrollment"),
    ],
)
def test_dates_that_give_no_time_are_refused(tmp_path, unit, ended, problem):
    with pytest.raises(at.DataError, match=problem):
        survival(tmp_path, unit).record(
            pd.DataFrame({"participant": ["P1"], "ended": ended, "event": 1})
        )


@pytest.mark.parametrize("command", ["list", "allocation"])
def test_the_printed_remedy_dates_a_version(tmp_path, command):
    trial, out = started(tmp_path, design(allocation=at.Fixed())), tmp_path / "out.csv"
    if command == "list":
        with pytest.raises(at.InputError, match="--size"):
            trial.write_list(out)
    done = (
        trial.write_list(out, size=9) if command == "list" else trial.write_allocation(out)
    ).done
    remedy = done.rpartition(": ")[2].removesuffix(".").replace("TIME", "2024-01-01").split()
    written, words = out.read_text(), ["trial", command, str(trial.path), str(out), *remedy]
    assert "is in use from 2024-01-01" in CliRunner().invoke(app, words).output
    assert out.read_text() == written
    assert CliRunner().invoke(app, [*words, "--overwrite"]).exit_code == 0
    assert len(out.read_text().splitlines()) == len(written.splitlines())


def test_an_empty_ledger_logs_no_unblinding(tmp_path):
    trial = started(tmp_path)
    for command in (trial.look, lambda: at.interim(trial.protocol, trial)):
        with pytest.raises(at.LedgerError, match="nobody has been randomized"):
            command()
    assert len(rows_of(trial)) == 1
