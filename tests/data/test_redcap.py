"""REDCap's longitudinal export, as it comes."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.data.reading import read_participants
from tests.data.test_joining import EXAMPLES, NORMAL, assert_same, design, frame, started

REDCAP = at.Protocol.load(EXAMPLES / "redcap.toml")
BINARY = at.Binary(better="lower")
EXPORT = frame(
    "record_id,redcap_event_name,group,pain,died,bled___1,outcomes_complete",
    *("1,baseline_arm_1,A,10,,,", "1,day_28_arm_1,,11,1,1,2"),
    *("2,baseline_arm_2,B,20,,,", "2,day_28_arm_2,,21,0,0,0"),
    *("3,baseline_arm_1,A,30,,,", "9,baseline_arm_1,,,,,"),
)
DAY_28 = {"redcap_event_name": "day_28_arm_1"}


def reading(field, where=None, outcome=NORMAL, more=None, **data):
    columns = {"participant": "record_id", "arm": "group", "outcome": field, **(more or {})}
    return design(where, outcome, columns, **data)


def test_events_are_merged_and_the_screened_left_out():
    found = read_participants(reading("died", outcome=BINARY), EXPORT)
    assert_same(found.outcome, [1, 0, None])
    assert_same(found.arm, [0, 1, 0])
    assert "never randomized: 1 record" in found.notes[0]


def test_a_field_of_several_events_needs_a_choice_which_serves_every_arm():
    with pytest.raises(at.DataError, match=r'several events.*redcap_event_name = "day_28_arm_1"'):
        read_participants(reading("pain"), EXPORT)
    assert_same(read_participants(reading("pain", DAY_28), EXPORT).outcome, [11, 21, None])


def test_baseline_values_do_not_pass_for_outcomes_that_are_still_to_come():
    early = EXPORT.assign(pain=["10", "", "20", "", "30", ""])
    with pytest.raises(at.DataError, match="only at the event of randomization"):
        read_participants(reading("pain"), early)


def test_a_baseline_column_of_several_events_needs_a_choice():
    with pytest.raises(at.DataError, match=r'baseline_where = { redcap_event_name = "baseline_'):
        read_participants(reading("died", outcome=BINARY, baseline=["pain"]), EXPORT)


def test_an_event_at_which_the_field_is_not_collected():
    plan = reading("died", {"redcap_event_name": "baseline"}, BINARY)
    with pytest.raises(at.DataError, match="has values, but none in the rows"):
        read_participants(plan, EXPORT)


def test_an_unchecked_box_in_an_incomplete_form_is_not_a_no():
    with pytest.raises(at.DataError, match=r"row 4 \(participant 2\).*outcomes_complete = "):
        read_participants(reading("bled___1", outcome=BINARY), EXPORT)
    found = read_participants(reading("bled___1", {"outcomes_complete": [1, 2]}, BINARY), EXPORT)
    assert_same(found.outcome, [1, None, None])


def test_an_export_of_labels():
    labels = frame(
        "Record ID,Event Name,Group,Pain,Complete?",
        *("1,Baseline (Arm 1: Main),A,10,", "1,Day 28 (Arm 1: Main),,11,Complete"),
        "2,Baseline (Arm 1: Main),B,20,",
    )
    plan = design(DAY_28, columns={"arm": "Group", "outcome": "Pain"})
    assert_same(read_participants(plan, labels).outcome, [11, None])


def test_events_are_the_visits_of_a_mixed_model():
    export = pd.read_csv(EXAMPLES / "redcap.csv")
    outcome = at.Normal(better="lower", visits=["week_4", "week_12"])
    where, more = {"redcap_event_name": ["week_4", "week_12"]}, {"visit": "redcap_event_name"}
    found = read_participants(reading("pain", where, outcome, more, arms={"A": 1, "B": 2}), export)
    pain = export.pivot_table("pain", "record_id", "redcap_event_name")
    assert_same(found.outcome, pain.week_12_arm_1)
    assert_same(found.for_endpoint("week_4").outcome, pain.week_4_arm_1)


def test_the_example_equals_its_merge_by_hand():
    export = pd.read_csv(EXAMPLES / "redcap.csv")
    found = read_participants(REDCAP, EXAMPLES / "redcap.csv")
    pain = export.pivot_table("pain", "record_id", "redcap_event_name")
    assert_same(found.outcome, pain.week_12_arm_1)
    assert_same(found.covariates["pain_at_baseline"].values, pain.baseline_arm_1)
    by_record = export.groupby("record_id").first().loc[pain.index]
    assert_same(found.for_endpoint("admitted").outcome, by_record.admitted___1)
    assert_same(found.described["age"].values, by_record.age)
    events = [len(each.adverse_events) for each in found.dispositions]
    np.testing.assert_array_equal(events, export.groupby("record_id").ae_term.count()[pain.index])


def test_a_ledger_takes_a_blinded_export_and_its_own_is_read_back(tmp_path):
    outcome, at_baseline = NORMAL.replace(covariates=["before"]), {"redcap_event_name": "baseline"}
    plan = reading("pain", DAY_28, outcome, {"before": "pain"}, baseline_where=at_baseline)
    trial = started(plan, tmp_path)
    trial.record(EXPORT.drop(columns="group"))
    found = read_participants(plan, trial.export()[0])
    assert_same(found.outcome, [11, 21, None])
    assert_same(found.covariates["before"].values, [10, 20, 30])
    with pytest.raises(at.DataError, match="has not been randomized"):
        trial.record(frame("record_id,redcap_event_name,pain", "9,day_28_arm_1,5"))
