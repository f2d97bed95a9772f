"""Randomization in another system: what is issued, and how its assignments are reconciled."""

import json
import os
import stat

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.conduct.outside.alignment import aligned
from adaptrial.conduct.storage import keys
from tests.conduct.meetings import appointed, sequential
from tests.conduct.test_format import copy_of, version_of
from tests.conduct.trials import design, holding, rebuilt, rows_of, started, trail_of
from tests.conduct.vendor import GROUP, NUMBER, SITES, Vendor, conducted, day, issued
from tests.helpers import row, with_control

BY_SITE = at.Binary(better="higher", categorical={"site": SITES})
BLOCKS = {"allocation": at.Fixed(block_size=[3, 6], strata=["site"]), "outcome": BY_SITE}


@pytest.fixture(autouse=True)
def _same_draws(monkeypatch):
    names = iter(range(10**6))
    monkeypatch.setattr(keys.secrets, "token_bytes", bytes)
    monkeypatch.setattr(keys.secrets, "token_hex", lambda _: f"stream {next(names)}")


def with_list(folder, count=0, size=40, plan=None):
    trial, vendor = started(folder, plan or design([90], **BLOCKS)), Vendor()
    vendor.load(*issued(trial, day(0), size))
    for number in range(count):
        vendor.assign(day(number), "north")
    return trial, vendor


def mismatches(trial, export):
    before = trial.status().randomized
    with pytest.raises(at.MismatchError) as caught:
        trial.import_assignments(export)
    assert trial.status().randomized == before
    found = caught.value.mismatches
    return list(zip(found.participant, found.mismatch, strict=True))


def other(arm):
    return "B" if arm == "A" else "A"


def test_a_list_is_blocked_private_repeatable_and_extensible(tmp_path):
    trial = started(tmp_path, design([90], **BLOCKS))
    first, again, more, whole = (tmp_path / f"{name}.csv" for name in "abcd")
    again.write_text("old")
    trial.write_list(first, size=20)
    trial.write_list(again, size=20, overwrite=True)
    trial.write_list(more, size=60, after=20)
    trial.write_list(whole, size=60)
    assert first.read_bytes() == again.read_bytes()
    if os.name == "posix":
        assert {stat.S_IMODE(path.stat().st_mode) for path in (first, again)} == {0o600}
    table = pd.read_csv(whole)
    assert list(table.columns) == [NUMBER, GROUP, "site"]
    parts = pd.concat(map(pd.read_csv, (first, more))).sort_values(NUMBER, ignore_index=True)
    assert parts.equals(table)
    for _, own in table.groupby("site"):
        assert np.ptp(pd.get_dummies(own[GROUP]).cumsum().to_numpy(), axis=1).max() <= 2
    assert [body["kind"] for body in trail_of(trial)[1:]] == ["issue", "unblind"] * 2
    assert trial.verify(key=True).ok
    assert trial.verify().ok


@pytest.mark.end_to_end
def test_an_adaptive_list_has_the_probabilities_in_force(tmp_path):
    allocation = at.Thompson(floor=0.1, strata=["site"])
    trial = started(tmp_path, design(allocation=allocation, outcome=BY_SITE))
    names = pd.DataFrame({"participant": range(30), "site": SITES * 15})
    arms = [each.arm for each in trial.randomize_all(names)]
    trial.record(names.assign(outcome=[arm == "C" for arm in arms]))
    expected = trial.look().allocation
    probabilities, table = map(pd.read_csv, issued(trial, day(0), 600))
    assert list(probabilities.probability) == pytest.approx(list(dict(expected).values()))
    # A block has 9 or 12 places, and each arm's count in one has a variance of at most 1/2.
    shares = table[GROUP].value_counts(normalize=True).sort_index()
    assert list(shares) == pytest.approx(list(probabilities.probability), abs=4 * 8.2 / 1200)


def test_redcap_has_its_own_names_and_codes(tmp_path, run):
    data = {
        "columns": {"participant": "record_id", "arm": "rx", "site": "redcap_data_access_group"},
        "arms": {"A": 1, "B": 2, "C": 3},
    }
    trial = started(
        tmp_path, design([90], allocation=BLOCKS["allocation"], data=at.DataMap(**data))
    )
    command = "trial", "list", trial.path, (out := tmp_path / "list.csv"), "--size=6"
    assert "--level site=" in run(*command)[2]
    command += "--level=site=north", "--level=site=south", "--used-from=2024-01-01"
    assert "--group north=" in run(*command)[2]
    assert (trial.status().entries, out.exists()) == (1, False)
    assert run(*command, "--group=north=41", "--group=south=42", "--classic")[0] == 0
    table = pd.read_csv(out)
    assert list(table.columns) == ["rx", "redcap_data_access_group"]
    assert (set(table.rx), list(table.iloc[5:7, 1])) == ({1, 2, 3}, [41, 42])
    lines = [f"{n},{arm},2024-02-0{n + 1},south" for n, arm in enumerate(table.rx[6:9])]
    header = "record_id,rx,enrolled,redcap_data_access_group"
    (export := tmp_path / "export.csv").write_text("\n".join([header, *lines, "9,,,north"]))
    code, out, _ = run("trial", "import", trial.path, export, "--json")
    assert json.loads(out)["done"].startswith("Imported 3 new assignments. Passed over 1 row")
    export.write_text("\n".join([header, *lines, "4,1,2023-12-31,west"]))
    code, _, err = run("trial", "import", trial.path, export)
    assert code == 2
    assert "wrong stratum" in err
    assert "before its version" in err


@pytest.mark.parametrize("numbers", [True, False])
@pytest.mark.parametrize("kind", ["arm differs", "slot skipped", "slot used twice"])
def test_one_fault_is_one_mismatch(tmp_path, numbers, kind):
    trial, vendor = with_list(tmp_path, 5)
    free, last = vendor.free["north"], vendor.rows[-1]
    if kind == "slot skipped":
        free.popleft()
    elif kind == "slot used twice":
        free.appendleft((last["randomization_number"], last["arm"]))
    else:
        free[0] = free[0][0], other(free[0][1])
    for number in range(5, 25):
        vendor.assign(day(number), "north")
    ((whose, found),) = mismatches(trial, export := vendor.export(numbers=numbers))
    assert found == kind
    assert whose == "V6" or not numbers  # or else a neighbor, who has the same arm
    trial.import_assignments(export, reason="checked at the site")
    vendor.assign(day(25), "north")
    trial.import_assignments(vendor.export(numbers=numbers))
    data, trail = trial.export()
    assert list(data.arm) == [each["arm"] for each in vendor.rows]
    assert trail.details.str.contains(f"{whose}: {kind}").sum() == 1
    assert trial.verify(key=True).ok


def test_a_jump_ahead_does_not_put_the_rest_out_of_order(tmp_path):
    trial, vendor = with_list(tmp_path, 3)
    vendor.free["north"].rotate(1)
    vendor.assign(day(3), "north")
    assert mismatches(trial, vendor.export()) == [("V4", "slot skipped")]
    trial.import_assignments(vendor.export(), reason="picked by hand")
    for number in range(4, 9):
        vendor.assign(day(number), "north")
    assert "Imported 5" in trial.import_assignments(vendor.export()).done


def test_every_mismatch_is_reported_at_once(tmp_path):
    trial, vendor = with_list(tmp_path, 8, size=8, plan=design([10], **BLOCKS))
    trial.import_assignments(vendor.export(without=[f"V{n}" for n in range(2, 9)]))
    rows = vendor.rows
    rows[0]["arm"], rows[2]["enrolled"], rows[4]["site"] = other(rows[0]["arm"]), day(30), "south"
    vendor.free["north"].append((rows[-1]["randomization_number"] + 1, "A"))
    vendor.assign(day(40), "north"), vendor.assign(day(-1), "south")
    vendor.assign(day(41), "south")["randomization_number"] = 77
    assert sorted(mismatches(trial, vendor.export())) == [
        *(("V1", "arm changed"), ("V1", "arm differs"), ("V10", "before its version")),
        *(("V11", "beyond the size"), ("V11", "unknown number"), ("V3", "out of order")),
        *(("V5", "wrong stratum"), ("V9", "list exhausted")),
    ]
    assert trail_of(trial)[-1]["kind"] == "disclose"
    trial.import_assignments(vendor.export(), reason="as it happened")
    assert "Imported 0 new" in trial.import_assignments(vendor.export()).done
    trial.record(pd.DataFrame(rows).assign(outcome=[0, 1, 1] * 3 + [0, 1]))
    result = at.analyze(trial.protocol, trial, methods="primary")
    assert any("arm changed (V1)" in note and "as it happened" in note for note in result.notes)
    assert trial.export()[0].set_index("participant").arm["V1"] == rows[0]["arm"]
    assert trial.verify(key=True).ok


@pytest.mark.parametrize("numbers", [True, False])
def test_an_outdated_list_keeps_its_own_probabilities(tmp_path, numbers):
    trial, vendor = with_list(tmp_path, 6)
    trial.import_assignments(vendor.export())
    assert not trial.status().issue_due
    assert "Issue a new list" in trial.amend(close="C", reason="toxicity").schedule
    with pytest.raises(at.LedgerError, match="a new one is due"):
        trial.write_allocation(tmp_path / "look.csv")
    files = issued(trial, day(6), 40)
    assert not trial.status().issue_due
    for number in range(6, 36):
        if number == 12:
            vendor.load(*files)
        vendor.assign(day(number), "north")
    found = mismatches(trial, export := vendor.export(numbers=numbers))
    assert [n for n, kind in found if kind == "outdated version"] == [f"V{n}" for n in range(7, 13)]
    assert len(found) == 6
    trial.import_assignments(export, reason="the upload was late")
    assert list(trial.export()[0].propensity_A) == [each["propensity_A"] for each in vendor.rows]


def test_a_corrected_date_moves_participants_to_their_version(tmp_path):
    trial, vendor = started(tmp_path, design([90], allocation=at.Fixed())), Vendor()
    vendor.load(*issued(trial, day(0)))
    trial.amend(
        trial.protocol.replace(allocation=at.Fixed(ratios={"A": 2, "B": 1, "C": 1})), reason="more"
    )
    files = issued(trial, f"{day(5)}T12:00")
    for number in range(20):
        if number == 10:
            vendor.load(*files)
        vendor.assign(day(number))
    with pytest.raises(
        at.LedgerError, match="a date alone does not tell which version assigned V6"
    ):
        trial.import_assignments(vendor.export())
    stated = vendor.export().assign(allocation_version=1).query("participant == 'V8'")
    assert mismatches(trial, stated) == [("V8", "outdated version")]
    trial.import_assignments(vendor.export(without=["V6"]))
    correction = {"version": 2, "used_from": day(10)}
    with pytest.raises(at.LedgerError, match="in use for V7, V8, V9 and V10"):
        trial.write_allocation(tmp_path / "again.csv", **correction)
    trial.write_allocation(tmp_path / "again.csv", **correction, reason="the vendor's log")
    trial.import_assignments(vendor.export())
    assert list(trial.export()[0].propensity_A) == [each["propensity_A"] for each in vendor.rows]
    assert trial.verify(key=True).ok


def test_counts_that_the_probabilities_would_not_give(tmp_path):
    trial, vendor = started(tmp_path, design([200], allocation=at.Fixed())), Vendor()
    vendor.load(*issued(trial, day(0)))
    vendor.probabilities = {"A": 0.8, "B": 0.1, "C": 0.1}
    for number in range(100):
        vendor.assign(day(number))
    assert {kind for _, kind in mismatches(trial, vendor.export())} == {"implausible counts"}


def test_an_arm_that_had_no_chance_has_no_weight(tmp_path):
    allocation = at.Thompson(floor=0.1)
    plan = design([40, 80], allocation=allocation, superiority={"spending": "obrien_fleming"})
    trial, vendor = started(tmp_path, plan), Vendor()
    for number in range(40):
        if number == 15:
            trial.import_assignments(vendor.export())
            trial.amend(close="C", reason="toxicity")
        if number in (0, 15):
            vendor.load(*issued(trial, day(number)))
        vendor.assign(day(number))["outcome"] = number % 2
    vendor.rows[30]["arm"] = "C"
    assert ("V31", "closed arm") in mismatches(trial, vendor.export())
    trial.import_assignments(vendor.export(), reason="by hand")
    trial.record(pd.DataFrame(vendor.rows))
    trial.look()
    before = at.analyze(plan, trial)
    trial.record_one("V31", 1, reason="to see that it has no weight")
    after = at.analyze(plan, trial, methods="primary")
    assert row(after, "primary", "C", "A").estimate == row(before, "primary", "C", "A").estimate
    assert not np.isinf(before.estimates.estimate).any()
    assert any("leave out 1 participant" in note for note in before.notes)


def drifting(row, progress, rng):
    rate = 0.15 + 0.4 * progress + 0.3 * (row["arm"] == "C")
    return {"outcome": int(rng.random() < rate), "observed": row["enrolled"]}


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    ("size", "numbers", "straggles"), [(60, True, True), (60, False, False), (None, False, True)]
)
def test_estimates_are_those_of_a_file_with_the_true_propensities(
    tmp_path, size, numbers, straggles
):
    allocation = at.Thompson(floor=0.1, strata=["site"])
    plan = design([30, 60, 90], allocation=allocation, outcome=BY_SITE)
    trial = started(tmp_path, plan)
    options = {"size": size, "numbers": numbers, "straggles": straggles}
    truth = conducted(trial, Vendor(), drifting, week=10, **options)
    data = trial.export()[0]
    columns = ["participant", "arm", "propensity_A", "propensity_B", "propensity_C"]
    assert data[columns].equals(truth[columns])
    assert truth.propensity_C.nunique() > 1
    methods = ["concurrent_ipw", "hajek", "sample_mean"]
    ours, theirs = (at.analyze(plan, each, methods=methods) for each in (trial, truth))
    for column in ("estimate", "lower", "upper"):
        assert list(ours.estimates[column]) == pytest.approx(list(theirs.estimates[column]))
    assert trial.verify(key=True).ok


@pytest.mark.end_to_end
def test_periods_begin_when_each_list_goes_live(tmp_path):
    outcome = at.Binary(better="higher", periods="looks")
    plan = design([140], allocation=at.Thompson(floor=0.1, update_every=20), outcome=outcome)
    trial = started(tmp_path, plan)
    truth = conducted(trial, Vendor(), drifting, week=10, size=60, straggles=True)
    period = trial.replayed(plan, "test", None, None).table.period[0]
    assert list(np.flatnonzero(np.diff(period)) + 1) == list(range(37, 140, 20))
    earlier = at.analyze(plan, trial, as_of=day(80), methods="concurrent_ipw").estimates
    expected = at.analyze(plan, truth[:81], methods="concurrent_ipw").estimates
    assert list(earlier.estimate) == pytest.approx(list(expected.estimate))
    result = at.analyze(plan, trial, methods="concurrent_ipw", randomization_test=19)
    assert "cannot be drawn again" in result.to_dict()["randomization_test"]["note"]
    assert trial.verify(key=True).ok


@pytest.mark.end_to_end
def test_one_list_of_a_fixed_trial_has_the_randomization_test_of_its_file(tmp_path):
    trial = started(tmp_path, plan := design([60], allocation=at.Fixed(block_size=6)))
    truth = conducted(trial, Vendor(), drifting, size=60)
    each = (at.analyze(plan, d, methods="primary", randomization_test=99) for d in (trial, truth))
    ours, theirs = (result.to_dict()["randomization_test"] for result in each)
    assert ours == theirs
    assert ours["p_value"] > 0


def test_the_result_at_the_decision_is_that_of_those_whom_it_saw(tmp_path):
    plan = design([20, 60], with_control("AB"), allocation=at.Fixed(), superiority=0.9)
    trial, vendor = started(tmp_path, plan), Vendor()
    vendor.load(*issued(trial, day(0)))
    for number in range(21):
        own = vendor.assign(day(number))
        own["outcome"] = int((own["arm"] == "B") != (number % 7 == 0))
    rows = pd.DataFrame(vendor.rows)
    trial.import_assignments(rows[1:]), trial.record(rows[1:])
    trial.look()
    assert "Stop randomization" in trial.status().schedule
    then = at.analyze(plan, trial, methods="sample_mean")
    trial.import_assignments(rows), trial.record(rows)
    now = at.analyze(plan, trial, methods="sample_mean")
    assert list(now.estimates_at_decision().estimate) == pytest.approx(
        list(then.estimates.estimate)
    )


@pytest.mark.end_to_end
@pytest.mark.parametrize("better", ["A", "B"])
def test_a_committee_that_goes_on_needs_no_new_list_whatever_was_recommended(tmp_path, better):
    trial, vendor = appointed(tmp_path, sequential([20, 40])), Vendor()
    vendor.load(*issued(trial, day(0), 40))
    for number in range(26):
        own = vendor.assign(day(number))
        own.update(outcome=int((own["arm"] == better) != (number % 4 == 0)), observed=day(number))
    rows = pd.DataFrame(vendor.rows)
    trial.import_assignments(rows[1:], reason="one is missing"), trial.record(rows[1:])
    assert (trial.look(as_of=day(20)).decision == "continue") == (better == "B")
    assert "other system" not in trial.status().schedule
    trial.import_assignments(rows), trial.record(rows)
    receipt = trial.decide(accept=False, reason="go on")
    assert "other system" not in receipt.schedule
    assert list(trial.export()[0].participant) == list(rows.participant)
    assert at.analyze(trial.protocol, trial, methods="concurrent_ipw").rows
    assert trial.verify(key=True).ok


def after_a_meeting(folder, plan, count):
    """The ledger has a recommendation on the first 40 of those whom the vendor has assigned."""
    folder.mkdir()
    trial, vendor = appointed(folder, plan), Vendor()
    vendor.load(*issued(trial, day(0)))
    for number in range(count):
        own = vendor.assign(day(number))
        own.update(outcome=int((own["arm"] == "B") != (number % 9 == 0)), observed=day(number))
    rows = pd.DataFrame(vendor.rows)
    trial.import_assignments(rows[:40]), trial.record(rows[:40])
    trial.look(as_of=day(9)), trial.look(as_of=day(39))  # the first has no decision
    return trial, rows


@pytest.mark.end_to_end
def test_it_does_not_matter_whether_the_pipeline_is_imported_before_a_stop(tmp_path):
    found = []
    for is_late in (False, True):
        trial, rows = after_a_meeting(tmp_path / str(is_late), plan := sequential(), 75)
        trial.import_assignments(rows[: 40 if is_late else 75])
        trial.decide(accept=True, date=day(74))
        trial.import_assignments(rows), trial.record(rows)
        for as_of in (None, day(80)):
            result = at.analyze(plan, trial, methods="concurrent_ipw", as_of=as_of)
            assert list(result.conduct.meetings.randomized_at_decision.fillna(0)) == [0, 75]
            found.append(row(result, "concurrent_ipw", "B", "A"))
    exported = at.analyze(plan, trial.export()[0], methods="concurrent_ipw")
    found.append(row(exported, "concurrent_ipw", "B", "A"))
    assert found[0].interval == "stage-wise"
    assert len({(each.lower, each.upper, each.p_value) for each in found}) == 1


def test_an_assignment_is_too_late_only_by_its_date(tmp_path):
    plan = sequential(arms="ABC", futility=None, superiority=0.999999999)
    trial, rows = after_a_meeting(tmp_path / "trial", plan, 70)
    trial.decide(accept=True, close="C", reason="toxicity", date=day(49))
    trial.look(as_of=day(50)), trial.decide(stop=True, reason="funding", date=day(67))
    on_c = rows[50:68].query("arm == 'C'").participant
    assert "C" in set(rows[40:50].arm) & set(rows[50:68].arm)
    assert mismatches(trial, rows) == [
        *((name, "closed arm") for name in on_c),
        *((name, "after the end") for name in ("V69", "V70")),
    ]


def test_verify_draws_the_list_again(tmp_path):
    trial, vendor = with_list(tmp_path, 3)
    trial.import_assignments(vendor.export())
    key, rows = keys.Key.load(trial.key), rows_of(trial)

    def problem(kind, change):
        place = [body["kind"] for body in trail_of(trial)].index(kind)
        signed = [[*own[:3], key.sign(own[2])] for own in rebuilt(rows, place, change)]
        return holding(trial, signed).verify(key=True).problem

    def swap(body):
        body["given"]["arm"] = body["person"]["arm"] = other(body["given"]["arm"])

    assert "its list is not" in problem("issue", lambda b: b["given"]["list"].update(stream="x"))
    assert "its arm is not" in problem("import", swap)


def test_a_ledger_of_format_1_goes_outside_and_comes_back(tmp_path):
    trial, vendor = copy_of("format_1.db", tmp_path), Vendor()
    earlier = list(trial.export()[0].participant)
    vendor.load(*issued(trial, day(0), 9))
    with pytest.raises(at.LedgerError, match="another system"):
        trial.randomize("here", {"site": "north"})
    vendor.assign(day(1))
    vendor.assign(day(2))
    trial.import_assignments(vendor.export(without=["V2"]))
    trial.retire(reason="the contract ended")
    trial.randomize("here", {"site": "north"})
    vendor.assign(str(pd.Timestamp.now("UTC") + pd.Timedelta(hours=1))[:16])
    assert mismatches(trial, vendor.export()) == [("V3", "after the end")]
    trial.import_assignments(vendor.export(without=["V3"]))
    assert list(trial.export()[0].participant) == [*earlier, "V1", "V2", "here"]
    assert at.analyze(trial.protocol, trial, methods=["sample_mean"]).rows
    assert (version_of(trial), trial.verify(key=True).ok) == (4, True)


def test_a_later_export_only_fills_in_what_may_be_kept(tmp_path):
    plan = design([90], **BLOCKS, data=at.DataMap(baseline=["age"]))
    trial, vendor = with_list(tmp_path, 3, plan=plan)
    rows = pd.DataFrame(vendor.rows)
    trial.import_assignments(rows.assign(age=[60, 61, None]))
    trial.withdraw_consent("V1", forbid_data_use=True)
    assert "values of V2 differ" in trial.import_assignments(rows.assign(age=[60, 99, 62])).done
    assert list(trial.export()[0].age.fillna(0)) == [0, 61, 62]


def test_a_longitudinal_export_is_imported_before_it_has_outcomes(tmp_path):
    data = at.DataMap(
        columns={"participant": "record_id", "outcome": "pain", "pain_before": "pain"},
        where={"redcap_event_name": "week_12"},
        baseline_where={"redcap_event_name": "baseline"},
    )
    outcome = at.Normal(better="lower", covariates=["pain_before"])
    plan = design([90], allocation=at.Fixed(block_size=3), outcome=outcome, data=data)
    trial, vendor = with_list(tmp_path, plan=plan)
    rows = pd.DataFrame(vendor.assign(day(number)) for number in range(3))
    names = {"participant": "record_id", "arm": GROUP, "randomization_number": NUMBER}
    assigned = rows[[*names, "enrolled"]].rename(columns=names)

    def at_event(name, pain):
        return assigned[["record_id"]].assign(redcap_event_name=f"{name}_arm_1", pain=pain)

    screened = {"record_id": ["S1"], "redcap_event_name": ["baseline_arm_1"], "pain": [9]}
    early = pd.concat([at_event("baseline", [5, 6, 7]), pd.DataFrame(screened)])
    export = pd.concat([early, assigned.assign(redcap_event_name="day_0_arm_1")])
    done = trial.import_assignments(export).done
    assert done == "Imported 3 new assignments. Passed over 1 row with no assignment."
    export = pd.concat([export, at_event("week_12", [1, 2, 3])])
    assert trial.import_assignments(export).done.startswith("Imported 0")
    assert trial.import_assignments([early, assigned]).done.startswith("Imported 0")
    trial.record(export)
    held = [body["person"]["values"] for body in trail_of(trial)[-3:]]
    assert [(each["pain_before"], each["outcome"]) for each in held] == [(5, 1), (6, 2), (7, 3)]
    assert mismatches(trial, export.replace({NUMBER: {100100003: 100100002}}))


def test_dates_of_enrollment_are_corrected_by_a_file_of_those_alone(tmp_path):
    trial, vendor = with_list(tmp_path, 2)
    trial.import_assignments(vendor.export()), trial.record_one("V1", 1)
    dates = pd.DataFrame({"participant": ["V1", "V2"], "enrolled": [day(3), day(4)]})
    with pytest.raises(at.DataError, match="no column 'outcome'"):
        trial.record(dates.assign(result=1), reason="typos")
    assert "2 corrections" in trial.record(dates, reason="typos").done
    assert trial.status().outcomes == 1


def test_a_list_outlives_a_recovery(tmp_path):
    trial, vendor = with_list(tmp_path, 6)
    trial.recover(reason="rolled back")
    assert not trial.status().issue_due
    trial.backup(tmp_path / "backup.db"), trial.import_assignments(vendor.export())
    trial.path.unlink()
    assert "import them again" in trial.restore(tmp_path / "backup.db", reason="lost").done
    assert "Imported 6" in trial.import_assignments(vendor.export()).done


def test_a_look_says_that_new_probabilities_are_due(tmp_path):
    trial, vendor = started(tmp_path, design([12, 24])), Vendor()
    vendor.load(*issued(trial, day(0)))
    rows = pd.DataFrame([vendor.assign(day(n)) for n in range(14)]).assign(outcome=[0, 1] * 7)
    trial.import_assignments(rows[:12]), trial.record(rows[:12])
    assert trial.import_assignments(rows).look_due
    assert any("Issue new probabilities" in note for note in trial.look().notes)


@pytest.mark.end_to_end
@pytest.mark.parametrize(("name", "kind"), [("personalized", "CARA"), ("two_stages", "a SMART")])
def test_allocation_that_depends_on_the_participant_is_refused(tmp_path, name, kind):
    trial = started(tmp_path, at.ready_protocol(name))
    with pytest.raises(at.LedgerError, match=f"not supported with {kind}"):
        trial.write_allocation(tmp_path / "out.csv")


def test_what_a_list_cannot_do(tmp_path):
    plan = design(allocation=at.Minimization(strata=["site"]), outcome=BY_SITE)
    trial, out = started(tmp_path, plan), tmp_path / "out.csv"
    with pytest.raises(at.LedgerError, match="not supported with minimization"):
        trial.write_list(out, size=10)
    with pytest.raises(at.LedgerError, match="has issued nothing"):
        trial.import_assignments(pd.DataFrame())
    assert "minimization" in trial.write_allocation(out).done


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arm": "Z"}, "is not an arm"),
        ({"enrolled": 5}, "is no date"),
        ({"enrolled": "2999-01-01"}, "still to come"),
        ({"participant": "V1"}, "more than once"),
        ({"allocation_version": 3}, "no version that was issued"),
    ],
)
def test_bad_input_is_no_mismatch(tmp_path, change, message):
    trial, vendor = with_list(tmp_path, 2, size=3)
    with pytest.raises(at.DataError, match=message):
        trial.import_assignments(vendor.export().assign(**change), reason="whatever")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=40, max_size=40), st.integers(0, 20), st.integers(1, 4))
def test_a_skipped_slot_leaves_at_most_one_fault(listed, skipped, each_day):
    arms = (listed[:skipped] + listed[skipped + 1 :])[:36]
    groups = [sorted(arms[first : first + each_day]) for first in range(0, 36, each_day)]
    slots = [slot for own in aligned(groups, listed, 0) for slot in own]
    taken = [arm for group in groups for arm in group]
    wrong = sum(listed[slot - 1] != arm for slot, arm in zip(slots, taken, strict=True))
    assert wrong + (max(slots) - len(set(slots))) + (len(slots) - len(set(slots))) <= 1
