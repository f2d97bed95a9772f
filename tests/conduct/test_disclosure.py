"""Nobody learns an arm or a result from the trial's own ledger without an entry."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import design, enroll, started, trail_of
from tests.families import FAMILIES


@pytest.fixture
def trial(tmp_path):
    trial = started(tmp_path)
    trial.randomize_all(list("abcd"))
    return trial


def last(trial):
    body = trail_of(trial)[-1]
    return body["kind"], body["given"]


def test_asking_again_is_logged_with_who_asked(trial):
    again = at.Trial(trial.path, operator="curious").randomize_all(["B", "new", "a", "new"])
    assert last(trial) == ("disclose", {"action": "randomize", "participants": ["b", "a"]})
    assert trial.verify(key=True, head=again[0].head).ok
    row = trial.export()[1].iloc[-2]
    assert (row.operator, row.details) == ("curious", "randomize disclosed the arm of b, a")


def test_only_what_is_pooled_is_read_without_an_entry(trial):
    assert at.progress(design(), trial).pooled.randomized == 4
    assert last(trial)[0] == "randomize"
    assert len(trial.participant_data(design(), None)[1].arm) == 4
    assert last(trial) == ("unblind", {"action": "roll"})


def test_each_guess_at_an_arm_is_logged_whether_right_or_wrong(trial):
    arm, entries = trail_of(trial)[1]["person"]["arm"], trial.status().entries
    guess = pd.DataFrame({"participant": ["a", "b"], "arm": [arm, ""], "outcome": [None, 1]})
    with pytest.raises(at.DataError, match="not the arm that was assigned"):
        trial.record(guess.replace(arm, "A" if arm != "A" else "B"))
    with pytest.raises(at.DataError, match="'outcome'"):  # and so the arm was right
        trial.record(guess.assign(outcome=7))
    assert trial.status().outcomes == 0
    trial.record(guess)
    logged = [(body["kind"], body["given"].get("participants")) for body in trail_of(trial)]
    assert logged[entries:] == [*[("disclose", ["a"])] * 3, ("record", None)]
    assert trial.verify(key=True).ok


def test_a_later_stage_is_logged_in_the_same_ways(tmp_path):
    plan = at.ready_protocol("two_stages")
    trial, stage = started(tmp_path, plan), plan.stages[0]
    state = {stage.after: next(state for state, options in stage.options.items() if options)}
    trial.randomize("a"), trial.advance("a", state)
    arm = trial.advance("a", state).arm
    assert last(trial) == ("disclose", {"action": "advance", "participants": ["a"]})
    trial.record(pd.DataFrame({"participant": ["a"], "arm_2": arm, "outcome": None}))
    assert last(trial) == ("disclose", {"action": "record", "participants": ["a"]})


def test_a_refusal_that_tells_a_verdict_is_logged(tmp_path):
    trial = started(tmp_path, design((60, 160), arms=list("ABC"), inferiority=0.02))
    enroll(trial, 60, {"A": 0.05, "B": 0.8, "C": 0.8})
    assert trial.look().arms.status["A"] == "inferior"
    for probe, message, is_logged in (
        (lambda: trial.overrule(keep="B", reason="x"), "only an arm that the latest", True),
        (lambda: trial.amend(close="A", reason="x"), "only an open arm", True),
        (lambda: trial.overrule(close="B", reason="x"), "fewer than two", True),
        (lambda: trial.overrule(keep="A", close="Z", reason="x"), "no arm 'Z'", False),
        (lambda: trial.overrule(keep="B", close="Z", reason="x"), "no arm 'Z'", False),
    ):
        entries = trial.status().entries
        with pytest.raises(at.LedgerError, match=message):
            probe()
        assert trial.status().entries == entries + is_logged
        assert not is_logged or message in last(trial)[1]["refusal"]
    assert trial.verify(key=True).ok
    result = at.interim(trial.protocol, trial)
    assert result.look == 1
    assert list(result.report().tables["unblindings"].action) == [
        "record, from then on: the arm of 60 participants",
        *("look", "overrule, refused", "amend, refused", "overrule, refused", "interim"),
    ]


def test_missing_follow_up_gives_counts_by_arm_only_with_an_entry(tmp_path):
    plan = FAMILIES["exponential"].protocol(400, 2, allocation=at.Thompson(update_every=30))
    trial = started(tmp_path, plan)
    people = pd.DataFrame(each.to_dict() for each in trial.randomize_all(map(str, range(140))))
    events = people.assign(time=1.0, event=np.where(people.arm == "A", 0, 1))
    events = events.drop(events.query("arm == 'B'").index[30:])
    done = trial.record(events[["participant", "time", "event"]]).done
    assert "not updated" in done
    assert " on B" in trail_of(trial)[-1]["skipped"]
    assert " on B" not in done
    with pytest.raises(at.DataError, match=" on B"):
        trial.look()
    assert last(trial)[1]["action"] == "look"
    assert trial.verify(key=True).ok


def moved_key(trial):
    trial.key.rename(trial.key.with_name("safe"))
    return at.Trial(trial.path)


def hard_link(trial):
    os.link(trial.path, link := trial.path.with_name("link.db"))
    return at.Trial(link)


def cut_key(trial):
    trial.key.write_bytes(trial.key.read_bytes()[:100])
    return trial


@pytest.mark.parametrize(
    ("opened", "message"),
    [
        (lambda trial: at.Trial(trial.path, key="mistyped.key"), "needs the key"),
        (lambda trial: at.Trial(trial.path, unlogged=True), "own ledger and no copy"),
        (lambda trial: at.Trial(trial.path, key="none", unlogged=True), "own ledger and no copy"),
        (moved_key, "needs the key"),
        (hard_link, "needs the key"),
        (cut_key, "has lost the line"),
    ],
)
def test_the_ledger_itself_does_not_pass_for_a_copy(trial, opened, message):
    other = opened(trial)
    for read in (other.export, lambda: at.interim(design(), other)):
        with pytest.raises(at.LedgerError, match=message):
            read()


def test_a_symbolic_link_leads_to_the_key_too(trial):
    (link := trial.path.with_name("link.db")).symlink_to(trial.path)
    at.interim(design(), link)
    assert last(trial) == ("unblind", {"action": "interim"})


def test_a_copy_whose_key_was_apart_has_to_be_called_one(tmp_path):
    trial = at.Trial.start(tmp_path / "t.db", design(), key=tmp_path / "secret")
    enroll(trial, 5)
    copy = shutil.copy(trial.path, tmp_path / "copy.db")
    with pytest.raises(at.LedgerError, match=r"needs the key.*say so"):
        at.Trial(copy).export()
    with pytest.warns(UserWarning, match="not logged"):
        at.Trial(copy, unlogged=True).export()
    assert copy.read_bytes() == trial.path.read_bytes()


def test_a_cumulative_file_is_logged_by_runs_of_entries(tmp_path):
    trial = started(tmp_path, design([900]))
    trial.write_list(tmp_path / "list.csv", size=300, used_from="2024-01-01")
    names = [f"P{n:03}" for n in range(300)]
    export = pd.read_csv(tmp_path / "list.csv")[:300]
    export = export.assign(participant=names, enrolled="2024-01-02")
    trial.import_assignments(export[:200])
    trial.import_assignments(export[:280])
    second = at.Trial(trial.path, operator="second")
    second.import_assignments(export[:290].drop([0, 250]))
    with pytest.raises(at.InputError):
        second.import_assignments(export[1:292].assign(enrolled="2023-01-02"))
    bodies = trail_of(trial)
    entry = {b["given"]["participant"]: b["number"] for b in bodies if b["kind"] == "import"}
    logged = [b["given"] for b in bodies if b["kind"] == "disclose"]
    shown = [(own["participants"], own.get("assigned_in")) for own in logged]
    assert shown == [
        (names[:200], None),
        (names[200:280], [[entry["P000"], entry["P199"]]]),
        (names[280:290], [[entry["P001"], entry["P249"]], [entry["P251"], entry["P279"]]]),
        (names[290:292], [[entry["P001"], entry["P289"]]]),
    ]
    rows = trial.participant_data(trial.protocol, None)[2].unblindings
    assert [action for _, _, action in rows if action.startswith("import")] == [
        f"import, from then on: the arm of {count} participants" for count in (280, 291)
    ]
    details = f"the arm of everyone assigned in entries {entry['P001']} to {entry['P289']}, P290, "
    assert trial.export()[1].details.str.contains(details).sum() == 1
    assert trial.verify(key=True).ok
