"""What happens to participants in a ledger, apart from their assignments and outcomes."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.base.disposition import AdverseEvent, Occurrence
from adaptrial.conduct.storage import store
from adaptrial.data.export import to_csv
from adaptrial.data.reading import read_participants
from tests.conduct.test_format import copy_of, version_of
from tests.conduct.trials import NAMES, design, enroll, rows_of, started, trail_of

MARCH_1 = 19783.0  # of 2024, in days since 1970
BASELINE = at.DataMap(baseline={"age": {"min": 18, "max": 90}, "sex": ["F", "M"]})


def with_six(folder, plan=None):
    trial = started(folder, plan or design(data=BASELINE), f"trial{next(NAMES)}.db")
    names = [f"P{number}" for number in range(6)]
    trial.randomize_all(pd.DataFrame({"participant": names, "enrolled": "2024-03-01"}))
    return trial


@pytest.fixture
def trial(tmp_path):
    return with_six(tmp_path)


def participants(trial, as_of=None):
    return trial.participant_data(trial.protocol, as_of)[1]


def refused(trial, problem, command, *arguments, **options):
    before = rows_of(trial)
    with pytest.raises(at.InputError, match=problem):
        command(*arguments, **options)
    assert rows_of(trial) == before


def assert_export_reads_back(trial):
    """From files; and to record them again changes nothing."""
    exported, files = trial.export(), []
    for name, frame in {"data": exported[0], **exported.events}.items():
        files.append(trial.path.with_suffix(f".{name}.csv"))
        files[-1].write_text(to_csv(frame), encoding="utf-8")
    held, read = participants(trial), read_participants(trial.protocol, files)
    assert (read.dispositions, read.screening) == (held.dispositions, held.screening)
    np.testing.assert_array_equal(read.withdrawn, held.withdrawn)
    np.testing.assert_array_equal(read.outcome, held.outcome)
    entries = len(rows_of(trial))
    trial.record(files)
    assert {body["kind"] for body in trail_of(trial)[entries:]} <= {"disclose", "record"}
    assert trial.verify(key=True).ok


def every_kind(trial, names, date=None):
    trial.screen_out("Declined", 4, date=date)
    trial.treat(names[0], date=date)
    trial.treat(names[1], "none")
    trial.mark_in_error(names[1], reason="=1+1", date=date)
    trial.discontinue(names[0], reason="Rash", date=date)
    trial.mark_lost(names[2], date=date)
    trial.withdraw_consent(names[3], forbid_data_use=True, date=date)
    trial.withdraw(names[4], reason="Moved", date=date)
    trial.report_deviation(names[0], "Wrong dose", major=True, date=date)
    trial.report_adverse_event(names[0], "Rash", organ_class="Skin", severity=2, date=date)


def test_only_those_who_left_are_no_longer_awaited(trial):
    every_kind(trial, ["P0", "P1", "P2", "P3", "P4"], "2024-03-05")
    status = trial.status()
    assert (status.randomized, status.awaited, status.withdrawn) == (6, 3, 3)
    assert status.dispositions == dict.fromkeys(
        ["in_error", "discontinued", "lost", "withdrew_consent"], 1
    )
    first = participants(trial).dispositions[0]
    assert first.received == trial.randomize("P0").arm
    assert first.discontinued == Occurrence(MARCH_1 + 4, "Rash")
    assert first.adverse_events == (AdverseEvent("Rash", "Skin", "moderate", None, MARCH_1 + 4),)
    assert_export_reads_back(trial)


def test_a_format_1_ledger_takes_every_kind(tmp_path):
    trial = copy_of("format_1.db", tmp_path)
    names = [f"Q{number}" for number in range(5)]
    trial.withdraw_consent("P0", forbid_data_use=True)
    for name in names:
        if trial.status().look_due:
            trial.defer(reason="Later")
        trial.randomize(name, {"site": "north"})
    every_kind(trial, names)
    assert version_of(trial) == 4
    assert trial.verify(key=True).ok
    assert at.analyze(trial.protocol, trial, methods=["sample_mean"]).rows


def test_a_lost_participant_is_found_and_lost_again(trial):
    refused(trial, "is not marked as lost", trial.mark_found, "P0")
    trial.mark_lost("P0", date="2024-04-01", reason="Moved")
    refused(trial, "found before they were lost", trial.mark_found, "P0", date="2024-03-20")
    trial.mark_found("P0", date="2024-05-01")
    assert trial.status().awaited == 6
    for stale in ("2024-04-01", ""):
        assert (
            "holds all" in trial.record(pd.DataFrame({"participant": ["P0"], "lost": stale})).done
        )
    cuts = "2024-03-31", "2024-04-30", "2024-05-01"
    assert [participants(trial, day).withdrawn[0] for day in cuts] == [False, True, False]
    trial.mark_lost("P0", date="2024-06-01")
    assert participants(trial).dispositions[0].lost == Occurrence(MARCH_1 + 92)
    assert trial.status().awaited == 5


def test_finding_someone_does_not_undo_their_withdrawal(trial):
    trial.withdraw("P0", reason="Left")
    trial.mark_lost("P0")
    trial.mark_found("P0")
    assert trial.status().withdrawn == 1
    refused(trial, "withdrawn already", trial.withdraw, "P0", reason="Again")


def test_corrections_and_retractions_need_a_reason_and_keep_the_old_value(trial):
    trial.discontinue("P0")
    trial.discontinue("P0", date="2024-03-05")
    assert "holds that already" in trial.discontinue("p0").done
    refused(trial, "--correction", trial.discontinue, "P0", date="2024-03-06")
    trial.discontinue("P0", date="2024-03-06", correction="Misread")
    trial.report_adverse_event("P0", "Rash", severity="mild")
    trial.report_adverse_event("P0", "rash", serious=False)
    refused(trial, "--correction", trial.report_adverse_event, "P0", "Rash", severity="severe")
    refused(trial, "needs one", trial.retract, "P0", "discontinued", reason=" ")
    refused(trial, "has no adverse", trial.retract, "P0", "adverse-event", term="Flu", reason="x")
    trial.retract("P0", "adverse_event", term="RASH", reason="Someone else's")
    trial.screen_out("Age", 3), trial.screen_out("age", 5)
    refused(trial, "--correction", trial.screen_out, "Age", 2)
    trail = trial.export()[1].set_index("action")
    assert "was discontinued 2024-03-05" in trail.details["correct"]
    assert "severity mild, serious no" in trail.details["retract"]
    assert participants(trial).screening.excluded == {"Age": 5}
    assert_export_reads_back(trial)


def test_dates_are_checked(trial):
    for date, problem in [
        ("2024-02-29", "before enrollment"),
        ("2999-01-01", "to come"),
        (7, "not a"),
    ]:
        refused(trial, problem, trial.mark_lost, "P0", date=date)
        refused(trial, problem, trial.withdraw, "P0", reason="Left", date=date)
        refused(trial, problem, trial.report_adverse_event, "P0", "Rash", date=date)
    refused(trial, "before enrollment", trial.record_one, "P0", 1, date="2024-02-29")
    refused(trial, "to come", trial.randomize, "P9", date="2999-01-01")
    trial.report_deviation("P0", "Late", major=False, date="2024-03-02")
    options = {"enrolled": "2024-03-03", "reason": "Misread"}
    refused(trial, "P0: their protocol deviation", trial.record_one, "P0", **options)
    trial.randomize("P9", {"age": 61, "sex": "f"}, date="2024-03-09")
    trial.record_one("P9", 1, date="2024-03-10")
    row = trial.export()[0].iloc[-1]
    assert (row.enrolled, row.observed, row.age, row.sex) == ("2024-03-09", "2024-03-10", 61, "F")


def test_baseline_values_are_checked_on_every_road(trial):
    refused(trial, "from 18 to 90", trial.randomize, "P9", {"age": 17})
    refused(trial, "F or M", trial.randomize, "P9", {"sex": "X"})
    refused(trial, "from 18 to 90", trial.record_one, "P0", age=91)
    table = pd.DataFrame({"participant": ["P9"], "sex": 1})
    refused(trial, "participant P9.*F or M", trial.randomize_all, table)
    trial.record_one("P0", age=80)
    narrower = trial.protocol.replace(data=at.DataMap(baseline={"age": {"max": 75}}))
    refused(trial, "P0", trial.amend, narrower, reason="Younger")


def test_no_outcome_follows_a_withdrawal_of_consent(trial):
    trial.record_one("P1", 1, date="2024-03-20")
    refused(trial, "P1: an outcome is dated after", trial.withdraw_consent, "P1", date="2024-03-19")
    trial.record_one("P2", 0)
    for name in ("P0", "P2"):
        trial.withdraw_consent(name, date="2024-03-10")
    refused(trial, "after consent", trial.record_one, "P0", 1, date="2024-03-11")
    refused(trial, "needs a date", trial.record_one, "P0", 1)
    trial.record_one("P0", 1, date="2024-03-10")
    blank = pd.DataFrame({"participant": ["P0"], "withdrew_consent": ""})
    assert "holds all" in trial.record(blank, reason="Anything").done
    assert_export_reads_back(trial)


def test_a_time_to_an_event_ends_with_consent(tmp_path):
    trial = with_six(tmp_path, design(outcome=at.TimeToEvent(better="longer", unit="days")))
    trial.withdraw_consent("P0", date="2024-03-11")
    refused(trial, "after consent", trial.record_one, "P0", time=12, event=1)
    refused(trial, "after consent", trial.record_one, "P0", time=10, event=1, date="2024-03-12")
    trial.record_one("P0", time=11, event=0)
    assert trial.status().awaited == 5


def test_forbidden_data_leave_all_that_follows(tmp_path):
    trial = started(tmp_path, design(data=BASELINE))
    data = enroll(trial, 30).assign(age=[77.125] + [50] * 29)
    events = pd.DataFrame({"participant": ["P0", "P1"], "term": ["Secret", "Rash"]})
    trial.record([data, events])
    look = trial.look()
    receipt = trial.withdraw_consent("P0", forbid_data_use=True)
    assert (trial.status().randomized, trial.status().outcomes) == (30, 29)
    assert "1 participant" in trial.record([data, events], reason="Cumulative").done
    refused(trial, "forbids", trial.record_one, "P0", 1)
    refused(trial, "forbids", trial.report_adverse_event, "P0", "Flu")
    exported = trial.export()
    assert not re.search(
        r"Secret|77\.125", "".join(map(to_csv, [*exported, *exported.events.values()]))
    )
    assert not exported[1].query("participant == 'P0'").details.str.contains("outcome ").any()
    later = at.interim(trial.protocol, trial)
    assert (later.arms.n.sum(), later.arms.randomized.sum()) == (29, 30)
    assert later.history.equals(look.history)
    assert trial.verify(key=True, head=receipt.head).ok
    trial.retract("P0", "forbids_data_use", reason="The wrong box")
    trial.record(data)
    assert participants(trial).dispositions[0].adverse_events == (AdverseEvent("Secret"),)
    assert trial.status().outcomes == 30


def test_a_cut_goes_by_stated_dates_and_keeps_a_later_ban(trial):
    trial.record_one("P3", 1, date="2024-03-02", age=40)
    trial.report_adverse_event("P3", "Rash", date="2024-03-02")
    every_kind(trial, ["P0", "P1", "P2", "P3", "P4"], "2024-03-05")
    early, late = (participants(trial, day) for day in ("2024-03-04", "2024-03-05"))
    assert early.withdrawn.tolist() == [False, False, False, True, False, False]
    assert (early.has_outcome.sum(), early.described, early.screening) == (0, {}, None)
    assert not any(each.adverse_events or each.discontinued for each in early.dispositions)
    undated = participants(trial).dispositions[1]._replace(received=None)
    assert late.dispositions == [
        undated if n == 1 else each for n, each in enumerate(participants(trial).dispositions)
    ]
    assert late.screening.excluded == {"Declined": 4}


def test_a_committees_cut_has_only_what_had_happened(tmp_path):
    trial = with_six(tmp_path, design((4, 60)))
    trial.appoint(reason="The charter")
    names = [f"P{number}" for number in range(4)]
    trial.record(pd.DataFrame({"participant": names, "outcome": 0, "observed": "2024-03-02"}))
    for name, date in (("P4", "2024-03-05"), ("P5", "2024-03-06")):
        trial.mark_lost(name, date=date)
        trial.report_adverse_event(name, "Rash", date=date)
    look = trial.look(as_of="2024-03-05")
    seen = look._replay.participants
    assert seen.withdrawn.tolist() == [False] * 4 + [True, False]
    assert [len(each.adverse_events) for each in seen.dispositions] == [0] * 4 + [1, 0]
    trial.withdraw_consent("P0", forbid_data_use=True)
    assert trial.verify(key=True).ok


def test_the_treatment_received_tells_nothing_of_the_arm(trial):
    def seen(name, first, second):
        done = trial.treat(name, first).done
        with pytest.raises(at.LedgerError) as refusal:
            trial.treat(name, second)
        return f"{done} {refusal.value}".replace(name, "").replace(f" {arms[name]}", " ?")

    trial.randomize_all([f"Q{number}" for number in range(20)])
    arms = trial.export()[0].set_index("participant").arm.to_dict()
    on_a, other = ([n for n, arm in arms.items() if (arm == "A") == side] for side in (True, False))
    entries, arms = len(rows_of(trial)), dict.fromkeys(arms, "A")
    for name, twin, order in zip(
        on_a, other, [("A", "as assigned"), ("as assigned", "A")], strict=False
    ):
        assert seen(name, *order) == seen(twin, *order)
    assert {body["kind"] for body in trail_of(trial)[entries:]} == {"disposition"}


def test_cumulative_files_add_only_their_news(trial):
    events = pd.DataFrame(
        {"participant": "P0", "term": ["Rash", "Rash", "Flu"], "severity": ["mild", "severe", ""]}
    )
    trial.record(events.head(1))
    assert "2 adverse events" in trial.record(events).done
    assert "holds all" in trial.record(events[::-1].assign(term=events.term.str.upper())).done
    refused(trial, "lacks the adverse event 'Flu' of participant P0", trial.record, events.head(2))
    refused(trial, "other values", trial.record, events.assign(severity="mild"))
    refused(trial, "P7.*not been randomized", trial.record, events.assign(participant="P7"))
    trial.record(events.tail(2), reason="A duplicate")
    kept = participants(trial).dispositions[0].adverse_events
    assert sorted(kept) == [AdverseEvent("Flu"), AdverseEvent("Rash", severity="severe")]
    rows = pd.DataFrame({"participant": ["P0", "P1"], "outcome": [1, None], "lost": ["", "yes"]})
    assert "Not read: 'lost'" in trial.record(rows).done
    trial.record(rows.assign(lost_reason=["", "Moved"]))
    refused(trial, "P1.*--reason", trial.record, rows.assign(lost="", lost_reason=""))
    assert_export_reads_back(trial)


def test_an_entry_costs_the_same_however_many_events_came_before(trial, monkeypatch):
    steps, set_up = [], store._set_up

    def counting(file):
        set_up(file)
        file.connection.set_progress_handler(lambda: steps.append(None), 10)

    def cost(term):
        steps.clear()
        trial.report_adverse_event("P0", term)
        return len(steps), len(rows_of(trial)[-1][1])

    monkeypatch.setattr(store, "_set_up", counting)
    trial.report_adverse_event("P0", "First")
    few = cost("Term a")
    trial.record(pd.DataFrame({"participant": "P0", "term": ["First", "Term a", *range(200)]}))
    assert np.allclose(cost("Term b"), few, rtol=0.1)


ACTS = st.tuples(
    st.sampled_from(
        [
            *("treat", "mark_in_error", "discontinue", "mark_lost", "mark_found", "withdraw"),
            *("withdraw_consent", "forbid", "record_one", "report_adverse_event", "retract"),
        ]
    ),
    st.sampled_from(["P0", "P1"]),
    st.sampled_from([None, "2024-02-01", "2024-03-05", "2024-03-09T23:30+02:00", "2024-04-01"]),
)


@pytest.mark.end_to_end
@settings(max_examples=20, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.lists(ACTS, min_size=4, max_size=14))
def test_whatever_is_accepted_is_exported_and_read_back(tmp_path_factory, acts):
    trial = with_six(tmp_path_factory.mktemp("events"))
    trial.treat("P5")
    for act, name, date in acts:
        command, arguments, options = {
            "withdraw": (act, [], {"reason": "Left"}),
            "record_one": (act, [0], {"reason": "Misread"}),
            "report_adverse_event": (act, ["Rash"], {}),
            "retract": (
                act,
                ["lost" if date else "withdrew_consent"],
                {"reason": "Slip", "date": None},
            ),
            "forbid": ("withdraw_consent", [], {"forbid_data_use": True}),
        }.get(act, (act, [], {"correction": "Misread"}))
        before = trial.status().head
        try:
            getattr(trial, command)(name, *arguments, **{"date": date, **options})
        except at.InputError:
            assert trial.status().head == before
    held = participants(trial)
    assert trial.status().awaited == (~held.has_outcome & ~held.withdrawn).sum()
    assert_export_reads_back(trial)


def test_the_command_line(run, trial):
    def done(command, *arguments):
        code, out, err = run("trial", command, trial.path, *arguments, "--json")
        assert code == 0, err
        return json.loads(out)

    day = "--date=2024-03-05"
    done("randomize", "P6", "--covariate", "age=61", day)
    done("record", "--participant", "P6", "--value", "outcome=0", day)
    done("withdraw", "P6", "--reason=Left", day)
    done("screen-out", "Declined", 3, day)
    done("treat", "P0", "--received=B", day)
    for command in ("mark-in-error", "discontinue", "mark-lost", "mark-found"):
        done(command, "P0", day)
    done("withdraw-consent", "P1", "--forbid-data-use", day)
    done("report-deviation", "P0", "Late", "--minor", day)
    done("report-adverse-event", "P0", "Rash", "--severity=3", "--serious", day)
    done("retract", "P0", "in_error", "--reason=Slip")
    assert done("status")["dispositions"] == {"discontinued": 1, "withdrew_consent": 1}
    assert run("trial", "randomize", trial.path, "P7", "P8", day)[0] == 2
    assert run("trial", "report-deviation", trial.path, "P0", "Unsaid")[0] == 2
    done("export", "out.csv")
    files = ["out.csv", *(f"out.{k}.csv" for k in ("adverse_events", "deviations", "screening"))]
    assert read_participants(trial.protocol, files).dispositions == participants(trial).dispositions


@pytest.mark.end_to_end
def test_a_date_and_baseline_values_cost_randomizing_no_heavy_import(trial):
    code = (
        f"import sys; from adaptrial.conduct import Trial; trial = Trial({str(trial.path)!r}); "
        "trial.randomize('P9', {'age': 61}, date='2024-03-02'); "
        "assert not {'pandas', 'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
