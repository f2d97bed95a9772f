"""A ledger's summaries change how long a command takes, and nothing else."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.conduct.audit.verify import _differences
from adaptrial.conduct.storage.entries import ENVELOPE, Entry
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.summaries import SPAN, Summary
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.data.events_only import are_only_events, could_be_only_events
from tests.conduct.test_format import copy_of, version_of
from tests.conduct.trials import design, enroll, holding, rows_of, started, trail_of

BLEEDING = at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")
NEVER = 10**9


def set_span(monkeypatch, span):
    for module in (
        *("storage.summaries", "storage.stored_view", "audit.summary_check"),
        *("commands.running_sums", "commands.running_rows"),
    ):
        monkeypatch.setattr(f"adaptrial.conduct.{module}.SPAN", span)


@pytest.fixture
def short_spans(monkeypatch):
    set_span(monkeypatch, 8)


def updating(looks=(30, 600), every=4, rule=None, **parts):
    allocation = at.Thompson(floor=0.1, update_every=every, **(rule or {}))
    return design(looks, allocation=allocation, **parts)


def sql(trial, statement, *values):
    with closing(sqlite3.connect(trial.path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def twin_of(trial, name):
    path = trial.path.with_name(name)
    shutil.copy(trial.path, path), shutil.copy(trial.key, f"{path}.key")
    return at.Trial(path, operator=trial.operator)


def assert_same_entries(trial, other):
    """But for the rounding of sums."""
    ours, theirs = (
        [{k: v for k, v in body.items() if k not in ENVELOPE} for body in trail_of(each)]
        for each in (trial, other)
    )
    assert not list(_differences(ours, theirs, 1e-9, ""))


def entries_read(monkeypatch, command):
    read, numbers = Entry.read, []
    with monkeypatch.context() as patch:
        patch.setattr(Entry, "read", lambda row: numbers.append(row.number) or read(row))
        command()
    return len(numbers)


def conduct(trial, steps, seed):
    """Outcomes come late and out of order. Some are corrected, and one is absurd until then."""
    rng, names, is_normal = (
        np.random.default_rng(seed),
        [],
        isinstance(trial.protocol.outcome, at.Normal),
    )

    def outcomes(count):
        return rng.normal(1e3, 1, count) if is_normal else rng.integers(2, size=count)

    for step in steps:
        if step == "randomize" or not names:
            names += (new := [f"P{len(names) + n}" for n in range(5)])
            baseline = {"age": rng.normal(size=5), "site": rng.choice(["n", "s", "N"], 5)}
            trial.randomize_all(pd.DataFrame({"participant": new, **baseline}))
        elif step == "record":
            some = rng.permutation(names)[:8]
            data = pd.DataFrame({"participant": some, "outcome": outcomes(len(some))})
            if trial.protocol.endpoints:
                data["bleeding"] = rng.choice([0, 1, np.nan], len(some))
            trial.record(data, reason="checked")
        elif step == "mistype":
            trial.record_one(names[0], 1e12 if is_normal else None, reason="typed")
            trial.record_one(names[0], outcomes(1)[0], reason="mended")
        elif step == "withdraw":
            trial.record(
                pd.DataFrame({"participant": names[-1:], "outcome": None, "withdrawn": 1}),
                reason="left",
            )
        elif step == "leave":
            name = f"L{trial.status().randomized}"
            trial.randomize(name, {"age": 0, "site": "s"} if trial.protocol.covariates else {})
            trial.record_one(name, 1), trial.report_adverse_event(name, "rash")
            trial.report_adverse_event(names[0], name), trial.screen_out(name, 2)
            trial.retract(names[0], "adverse_event", term=name, reason="another's")
            trial.withdraw_consent(name, forbid_data_use=True)
        else:
            arms = trial.protocol.arms
            trial.amend(trial.protocol.replace(arms=[*arms, f"N{len(arms)}"]), reason="new arm")
        if trial.status().look_due:
            with suppress(at.DataError):  # too few have been assessed for bleeding
                trial.look()
            if trial.status().look_due:
                return


DESIGNS = {
    "binary": {},
    "normal": {"outcome": at.Normal(better="higher")},
    "two endpoints": {"endpoints": [BLEEDING]},
    "by bleeding": {"endpoints": [BLEEDING], "rule": {"endpoint": "bleeding"}},
    "blocks": {"rule": {"block_size": 6}},
    "regression": {
        "outcome": at.Binary(better="higher", covariates=["age", "site"], inference="laplace")
    },
    "discounted": {"rule": {"window": 10}},
}
STEPS = st.sampled_from(["randomize", "record", "record", "mistype", "withdraw", "leave", "amend"])


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", DESIGNS)
@settings(
    max_examples=3,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(STEPS, min_size=6, max_size=12), st.integers(0, 99), st.integers(3, 12))
def test_a_trial_has_the_same_entries_with_summaries_as_without(
    tmp_path_factory, monkeypatch, name, steps, seed, span
):
    plan = updating((12, 20, 600), every=2, **DESIGNS[name])
    trial = started(tmp_path_factory.mktemp("twins"), plan)
    plain = twin_of(trial, "plain.db")
    for each, length in ((plain, NEVER), (trial, span)):
        set_span(monkeypatch, length)
        conduct(each, ["randomize", "randomize", "record", *steps, "leave", "record"], seed)
    assert_same_entries(trial, plain)
    tables = "SELECT count(*) FROM sqlite_master WHERE type = 'table'"
    assert (sql(trial, tables), sql(plain, tables)) == ([(2,)], [(1,)])
    assert trial.verify(key=True).ok
    assert_history_is_the_chain(trial)


def assert_history_is_the_chain(trial):
    with trial._reading() as ledger:
        ours, theirs = (vars(InMemoryView(each)) for each in (ledger.history(), ledger.chain()))
    assert vars(ours.pop("_assignment_order")) == vars(theirs.pop("_assignment_order"))
    assert ours == theirs


@pytest.mark.parametrize(
    "name", sorted(each.name for each in Path(__file__).parent.glob("format_*.db"))
)
def test_a_ledger_of_an_earlier_format_gets_summaries(tmp_path, short_spans, name):
    trial = copy_of(name, tmp_path)
    before = rows_of(trial)
    with trial._writing() as writer:
        writer.ledger.in_memory()
    assert sql(trial, "SELECT count(*) FROM summaries") == [(len(before) // 8,)]
    assert (rows_of(trial), version_of(trial)) == (before, 4)
    assert_history_is_the_chain(trial)
    assert trial.verify(key=True).ok


def test_an_update_reads_as_many_entries_in_a_long_ledger_as_in_a_short_one(tmp_path, monkeypatch):
    trial, read = started(tmp_path, updating([9000], every=1)), []
    for size in (SPAN // 2, 4 * SPAN):
        enroll(trial, size)
        name = trial.randomize(f"last of {size}").participant
        read.append(entries_read(monkeypatch, lambda name=name: trial.record_one(name, 1)))
        assert trail_of(trial)[-1]["fitted"]
    assert read[0] == read[1] < 50


def test_the_first_look_reads_few_entries(tmp_path, monkeypatch):
    trial = started(tmp_path, design((4 * SPAN, 9000)))
    enroll(trial, 4 * SPAN)
    terms = [f"Term {n}" for n in range(SPAN)]
    trial.record(pd.DataFrame({"participant": "P1", "term": terms}))
    assert entries_read(monkeypatch, trial.look) < SPAN / 2


@pytest.fixture
def trial(tmp_path, short_spans):
    """Its next outcome makes an update due, and the one after that a look."""
    trial = started(tmp_path, updating((30, 600), every=1))
    enroll(trial, 28)
    trial.randomize_all(["next", "last"])
    return trial


def finish(trial):
    trial.record_one("next", 1), trial.record_one("last", 0)
    return trial.look()


SPOILED = {
    "outcome": "UPDATE summaries SET body = replace(body, '\"outcome\":0', '\"outcome\":1')",
    "sum": "UPDATE summaries SET body = replace(body, '\"0\"', '\"9\"')",
    "garbage": "UPDATE summaries SET body = x'ff00'",
    "moved": "UPDATE summaries SET name = name || '!' WHERE number = 16",
}


def test_verify_catches_wrong_columns(tmp_path, short_spans):
    trial = started(tmp_path, updating(rule={"window": 10}))
    enroll(trial, 12)
    assert trial.verify(key=True).ok
    sql(trial, "UPDATE summaries SET body = replace(body, 'AAAA', 'AAAB')")
    assert "the summary of the columns" in trial.verify().problem


@pytest.mark.parametrize("how", SPOILED)
def test_an_altered_summary_fails_verify_and_decides_nothing(trial, how):
    sound = twin_of(trial, "sound.db")
    sql(trial, SPOILED[how])
    assert "the entries are sound, but the summary of" in trial.verify().problem
    assert str(finish(trial).arms) == str(finish(sound).arms)
    assert_same_entries(trial, sound)
    trial.backup(backup := trial.path.with_name("backup.db"))
    trial.restore(backup, reason="to drop the summaries")
    assert trial.verify(key=True).ok


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE summaries",
        "DELETE FROM summaries WHERE number % 16 = 0",
        "UPDATE summaries SET version = '0.0', body = 'of another layout'",
    ],
)
def test_a_missing_summary_is_made_again(trial, statement):
    sound = twin_of(trial, "sound.db")
    sql(trial, statement)
    assert trial.verify(key=True).ok
    finish(trial), finish(sound)
    assert_same_entries(trial, sound)
    names = "SELECT name, version FROM summaries ORDER BY name"
    assert sql(trial, names) == sql(sound, names)


def test_verify_catches_a_wrong_summary_that_the_key_signed(trial):
    (row,) = sql(trial, "SELECT * FROM summaries WHERE number = 48")
    with trial._reading() as ledger:
        text = row[4].replace('"outcome":0', '"outcome":1')
        forged = Summary.signed(row[0], ledger.entry(48), text, Key.load(trial.key))
    sql(trial, "REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?)", *forged)
    assert "summary of entries 41 to 48" in trial.verify(key=True).problem


def test_the_summaries_of_entries_that_were_lost_are_not_used(trial):
    cut = holding(trial, rows_of(trial)[:35])
    cut.recover(reason="its end was lost")
    cut.record(
        pd.DataFrame({"participant": [f"P{n}" for n in range(28)], "outcome": 1}), reason="x"
    )
    assert cut.verify(key=True).ok


def test_a_copy_without_the_key_reads_only_the_entries(trial):
    expected = at.interim(trial.protocol, trial).to_dict()["arms"]
    sql(trial, SPOILED["outcome"])
    copy = at.Trial(shutil.copy(trial.path, trial.path.with_name("copy.db")))
    assert at.interim(trial.protocol, copy).to_dict()["arms"] == expected


def test_an_altered_entry_is_refused_although_it_has_a_summary(trial):
    rows = rows_of(trial)
    rows[42][1] = rows[42][1].replace('"outcome":', '"outcome":1')
    with pytest.raises(at.LedgerError, match="not as it was written"):
        holding(trial, rows).look()


def test_a_refused_command_leaves_no_summary(trial):
    before = sql(trial, "SELECT * FROM summaries")
    with pytest.raises(at.InputError):
        trial.randomize_all([*(f"Q{n}" for n in range(20)), ""])
    assert sql(trial, "SELECT * FROM summaries") == before


def test_an_update_still_waits_on_events_alone(tmp_path, short_spans):
    trial = started(tmp_path, updating([600]))
    trial.randomize_all(f"P{n}" for n in range(60))
    data = pd.DataFrame({"participant": [f"P{n}" for n in range(0, 60, 3)], "outcome": 1})
    assert "mainly the events" in trial.record(data).done


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from([0, 1, np.nan]), st.integers(1, 40))), st.booleans())
def test_counts_never_rule_out_what_the_order_shows(runs, is_primary):
    outcome = np.array([value for value, length in runs for _ in range(length)], float)
    is_awaited = np.isnan(outcome)
    counts = (~is_awaited).sum(), (outcome == 0).sum(), is_awaited.sum()
    if not could_be_only_events(*counts, is_primary=is_primary):
        assert not are_only_events(outcome, is_awaited, is_binary=True, is_primary=is_primary)


@pytest.mark.end_to_end
def test_a_randomization_that_makes_a_summary_imports_nothing_heavy(tmp_path):
    trial = started(tmp_path, design([9000]))
    enroll(trial, SPAN // 2 - 1)
    code = (
        f"import sys, adaptrial as at; at.Trial({str(trial.path)!r}).randomize('next'); "
        "assert not {'pandas', 'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert sql(trial, "SELECT number FROM summaries") == [(SPAN,)]
