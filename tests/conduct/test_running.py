"""A trial, from its start to its analysis."""

import hmac
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.data.export import to_csv
from tests.conduct.trials import as_file, design, enroll, started, trail_of
from tests.families import FAMILIES
from tests.helpers import logged, row, with_control


def test_its_looks_are_those_of_interim_on_the_exported_file(tmp_path):
    trial, looks = started(tmp_path), []
    for _ in range(3):
        enroll(trial, 30)
        looks.append(trial.look())
    assert [look.decision for look in looks] == ["continue", "continue", "max"]
    data, trail = trial.export()
    (tmp_path / "data.csv").write_text(to_csv(data), encoding="utf-8")
    from_file, from_ledger = (
        at.interim(design(), tmp_path / name) for name in ("data.csv", "trial.db")
    )
    pd.testing.assert_frame_equal(from_file.history, looks[-1].history)
    pd.testing.assert_frame_equal(from_file.history, from_ledger.history)
    assert not from_file.notes + from_ledger.notes
    np.testing.assert_allclose(logged(data)[45], list(looks[0].allocation.values()))
    ours, theirs = (at.analyze(design(), source).estimates for source in (trial, data))
    np.testing.assert_allclose(ours[["lower", "upper"]], theirs[["lower", "upper"]])
    assert trail.action.value_counts().to_dict() == {
        "randomize": 90,
        "record": 90,
        "disclose": 3,  # each file of outcomes had the arms too
        "look": 3,
        "start": 1,
        "unblind": 1,
    }
    assert trial.verify(key=True, head=looks[0].to_dict()["head"]).ok
    with pytest.raises(at.LedgerError, match="has ended"):
        trial.randomize("late")


def test_each_arm_is_the_documented_function_of_the_key(tmp_path):
    trial = started(tmp_path, design([3000], allocation=at.Fixed({"A": 1, "B": 1, "C": 2})))
    arms = [each.arm for each in trial.randomize_all(map(str, range(3000)))]
    secret = bytes.fromhex(trial.key.read_text().split()[3])
    name = trail_of(trial)[0]["given"]["trial"]
    for number, arm in enumerate(arms[:200], start=1):
        digest = hmac.digest(secret, f"hmac-sha256-v1|arm|{name}|{number}".encode(), "sha256")
        assert arm == "ABCC"[digest[0] // 64]
    assert stats.chisquare([arms.count(arm) for arm in "ABC"], [750, 750, 1500]).pvalue > 1e-4


def test_a_name_changes_no_draw_and_asking_again_gives_the_same_arm(tmp_path):
    trial = started(tmp_path)
    twin = at.Trial(
        shutil.copy(trial.path, tmp_path / "twin.db"),
        key=shutil.copy(trial.key, tmp_path / "twin.key"),
    )
    first = trial.randomize_all(f"Ann {n}" for n in range(20))
    assert [a.arm for a in first] == [a.arm for a in twin.randomize_all(map(str, range(20)))]
    again = trial.randomize("  ANN   7 ")
    assert (again.participant, again.arm, again.is_new, again.head) == (
        "Ann 7",
        first[7].arm,
        False,
        trial.status().head,
    )
    assert trial.randomize("007").is_new
    assert trial.randomize(7).is_new


def test_start_replaces_nothing_and_its_files_are_private(tmp_path):
    trial = started(tmp_path)
    with pytest.raises(at.LedgerError, match="never replaced"):
        started(tmp_path)
    for path in (trial.path, trial.key):
        with pytest.raises(at.InputError, match="nothing replaces"):
            design().save(path, overwrite=True)
        assert os.name != "posix" or path.stat().st_mode & 0o077 == 0
    enroll(trial, 5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["trial.db", "trial.db.key"]
    assert trial.key.read_text().split()[3].encode() not in trial.path.read_bytes()


def test_record_is_all_or_nothing_and_keeps_what_it_corrects(tmp_path):
    trial = started(tmp_path)
    data = enroll(trial, 6)
    head = trial.status().head
    assert trial.record(data.drop(columns="arm")).head == head
    trial.randomize("new")
    wrong = pd.DataFrame({"participant": ["new", "stranger", "P0"], "outcome": [1, 0, 7]})
    with pytest.raises(at.DataError, match=r"(?s)2 problems.*row 3.*row 2.*not been randomized"):
        trial.record(wrong)
    with pytest.raises(at.DataError, match="not the arm that was assigned"):
        trial.record(data.assign(arm="B"))
    changed = data.assign(outcome=data.outcome.where(data.index != 2, 1 - data.outcome))
    for bad in (changed, data.assign(outcome=data.outcome.where(data.index != 2))):
        with pytest.raises(at.DataError, match=r"row 3.*give a reason"):
            trial.record(bad)
    assert trial.status().outcomes == 6
    trial.record(changed, reason="misread")
    trial.record_one("NEW", "yes")
    exported, trail = trial.export()
    assert list(exported.outcome) == [*changed.outcome, 1]
    correction = trail[trail.action == "correct"].iloc[0]
    assert (correction.reason, correction.details) == (
        "misread",
        f"outcome {changed.outcome[2]}; was outcome {data.outcome[2]}",
    )


def test_a_look_keeps_the_values_of_its_time(tmp_path):
    trial = started(tmp_path)
    data = enroll(trial, 30)
    held = trial.look()
    trial.record(data.assign(outcome=1 - data.outcome), reason="coded the wrong way")
    later = at.interim(design(), trial)
    pd.testing.assert_frame_equal(later.history, held.history)
    assert (later.look, later.allocation) == (None, held.allocation)
    assert later.arms.p_best.idxmax() == "A"
    assert trial.verify(key=True).ok


def test_a_look_that_is_due_is_never_passed_over_in_silence(tmp_path):
    trial = started(tmp_path)
    enroll(trial, 10)
    assert trial.look().look is None
    enroll(trial, 20)
    with pytest.raises(at.LedgerError, match="look 1 is due"):
        trial.randomize("next")
    with pytest.raises(at.LedgerError, match="needs a reason"):
        trial.defer(reason=" ")
    trial.defer(reason="the committee meets on Monday")
    assert trial.randomize("next").look_due
    enroll(trial, 32)
    with pytest.raises(at.LedgerError, match="is due"):
        trial.randomize("one more")
    look = trial.look()
    assert look.look == 2
    assert all(
        text in " ".join(look.notes)
        for text in ("Look 1 was not held", "has 62 outcomes", "Monday")
    )
    assert trial.verify(key=True).ok


def test_a_list_that_would_pass_a_look_is_refused_whole(tmp_path):
    trial = started(tmp_path, design(schedule=at.Schedule([10, 20], by="randomized")))
    with pytest.raises(at.LedgerError, match="due, with 10 randomized"):
        trial.randomize_all(map(str, range(11)))
    assert trial.status().randomized == 0


def test_withdrawals_let_the_last_look_come(tmp_path):
    trial = started(tmp_path, design([10]))
    enroll(trial, 9)
    trial.randomize("gone")
    with pytest.raises(at.LedgerError, match="is full"):
        trial.randomize("extra")
    assert trial.withdraw("gone", reason="moved away").look_due
    assert (trial.look().decision, trial.status().withdrawn) == ("max", 1)


def test_status_and_receipts_are_the_same_whatever_the_arms_show(tmp_path):
    shown = []
    for name, rates in (
        ("one.db", {"A": 0.1, "B": 0.5, "C": 0.9}),
        ("two.db", dict.fromkeys("ABC", 0.5)),
    ):
        trial = started(tmp_path, design(inferiority=0.05), name)
        enroll(trial, 30, rates)
        trial.look()
        assert set(trial.randomize("next").to_dict()) == {
            "participant",
            "arm",
            "is_new",
            "look_due",
            "head",
        }
        shown.append({**trial.status().to_dict(), "head": None})
    assert shown[0] == shown[1]


def test_nobody_gets_a_closed_arm_unless_the_committee_keeps_it(tmp_path):
    plan = design((60, 160, 260), arms=list("ABC"), inferiority=0.02)
    trial, rates = started(tmp_path, plan), {"A": 0.1, "B": 0.7, "C": 0.7}
    enroll(trial, 60, rates)
    assert trial.look().arms.status["A"] == "inferior"
    assert "A" not in set(enroll(trial, 40, rates).arm)
    with pytest.raises(at.LedgerError, match="only an arm that the latest look closed"):
        trial.overrule(keep=["B"], reason="none")
    trial.overrule(keep=["a"], reason="a secondary endpoint")
    assert "A" in set(enroll(trial, 50, rates).arm)
    assert "look 1 was overruled (a secondary endpoint)" in " ".join(at.analyze(plan, trial).notes)
    trial.overrule(stop=True, reason="funding")
    with pytest.raises(at.LedgerError, match="has ended"):
        trial.randomize("late")
    assert "was stopped" in at.interim(plan, trial).explanation
    assert trial.verify(key=True).ok


def test_a_recommendation_to_stop_may_be_set_aside(tmp_path):
    trial = started(tmp_path, design(superiority=0.9))
    enroll(trial, 30)
    assert (trial.look().decision, trial.status().ended) == ("superiority", True)
    trial.overrule(reason="too few for safety")
    enroll(trial, 30)
    assert list(trial.look().history.decision[::3]) == ["superiority"] * 2
    assert trial.verify(key=True).ok


def test_amendments_add_an_arm_close_one_and_change_a_floor(tmp_path):
    plan = design((60, 120, 180))
    trial = started(tmp_path, plan)
    enroll(trial, 60)
    assert min(trial.look().allocation.values()) == pytest.approx(0.1)
    higher = plan.replace(allocation=at.Thompson(floor=0.2))
    trial.amend(higher, reason="more power")
    assert min(at.interim(plan, trial).allocation.values()) == pytest.approx(0.2)
    for bad, message in (
        (higher, "changes nothing"),
        (higher.replace(arms=with_control("ACB")), "in that order"),
        (higher.replace(outcome=at.Binary(better="lower")), "better cannot be amended"),
        (higher.replace(schedule=at.Schedule([60])), "a look to come"),
    ):
        with pytest.raises(at.LedgerError, match=message):
            trial.amend(bad, reason="none")
    trial.amend(higher.replace(arms=with_control("ABCD")), close=["B"], reason="a new drug")
    late = pd.concat([enroll(trial, 60, dict.fromkeys("ACD", 0.9))])
    assert set(late.arm) == set("ACD")
    assert trial.look().arms.status["B"] == "closed"
    result = at.analyze(plan, trial.path)
    means = late.groupby("arm").outcome.mean()
    assert row(result, "primary", "D", "A").estimate == pytest.approx(means.D - means.A)
    assert "stopping at any time" in result.primary
    assert (trial.status().version, trial.verify(key=True).ok) == (3, True)
    with pytest.raises(at.LedgerError, match="not run under this protocol"):
        at.analyze(design(), trial.path)


def test_updates_follow_the_outcomes_as_in_a_simulation(tmp_path):
    plan = design(
        [40], allocation=at.Thompson(floor=0.05, update_every=5, burn_in=12, max_step=0.2)
    )
    trial = started(tmp_path, plan)
    for _ in range(8):
        enroll(trial, 5)
    data = as_file(trial)
    assert len(np.unique(logged(data), axis=0)) > 3
    assert at.analyze(plan, data, methods="ipw").diagnostics.largest_log_gap < 1e-9
    assert trial.verify(key=True).counts["update"] == 7


def test_stratified_blocks_balance_each_stratum_and_log_both_probabilities(tmp_path):
    rule = at.Fixed({"A": 1, "B": 2}, block_size=[3, 6], strata=["site"])
    trial = started(tmp_path, design([200], arms=["A", "B"], allocation=rule))
    with pytest.raises(at.LedgerError, match="needs site"):
        trial.randomize("0")
    trial.randomize_all(pd.DataFrame({"participant": range(150), "Site": [1, 2, "north"] * 50}))
    trial.randomize("150", {"SITE": " North"})
    data, trail = trial.export()
    excess = (data.arm.map({"A": 2, "B": -1})).groupby(data.site.str.lower()).cumsum()
    assert excess.abs().max() in (3, 4)  # only a block of six gets so far
    np.testing.assert_allclose(data.propensity_A, 1 / 3)
    assert trail.details.str.contains("drawn from A 0, B 1; block ratio A 0.333333").any()
    assert trial.verify().ok
    assert trial.verify(key=True).ok


def test_a_time_to_an_event_grows_without_being_a_correction(tmp_path):
    plan = FAMILIES["exponential"].protocol(40, 2)
    trial, names = started(tmp_path, plan), list(map(str, range(40)))
    trial.randomize_all(names)
    times = np.arange(40) / 2 + 1

    def at_time(now):
        return pd.DataFrame(
            {"participant": names, "time": times.clip(max=now), "event": times <= now}
        )

    assert not trial.record(at_time(3)).look_due
    assert trial.record(at_time(5.5)).look_due
    assert trial.look().arms.events.sum() == 10
    with pytest.raises(at.DataError, match="give a reason"):
        trial.record(at_time(4))
    trial.record(at_time(10.5))
    assert trial.look().decision == "max"
    assert row(at.analyze(plan, trial), "primary", "B", "A", "hazard_ratio").valid
    assert trial.verify(key=True).ok


@pytest.mark.parametrize(
    "name", ["adjusted_ordinal", "adjusted_count", "log_normal", "bounded", "linear"]
)
def test_each_family_goes_through_a_ledger_and_back(tmp_path, name):
    family = FAMILIES[name]
    plan = family.protocol(90, 2, outcome=family.outcome.replace(inference="laplace"))
    source, trial = family.data(plan).drop(columns="arm"), started(tmp_path, plan)
    for part in (source[:45], source[45:]):
        trial.randomize_all(part)
        trial.record(part)
        look = trial.look()
    pd.testing.assert_frame_equal(at.interim(plan, as_file(trial)).history, look.history)
    assert trial.verify(key=True).ok


def test_each_unblinding_is_logged_but_a_copy_stays_as_it_is(tmp_path):
    trial = started(tmp_path)
    enroll(trial, 10)
    trial.look(), at.interim(design(), trial.path), at.analyze(design(), trial.path)
    trail = trial.export()[1].query("action == 'unblind'")
    assert [text.split()[-1] for text in trail.details] == ["look", "interim", "analyze", "export"]
    copy = shutil.copy(trial.path, tmp_path / "copy.db")
    assert "not logged" in " ".join(at.interim(design(), copy).notes)
    assert copy.read_bytes() == trial.path.read_bytes()
    assert json.dumps(trial.verify().to_dict())
    with pytest.raises(at.LedgerError, match="nobody has been randomized"):
        at.interim(design(), copy, as_of="2020-01-01")
