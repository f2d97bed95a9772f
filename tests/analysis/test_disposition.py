"""The participant flow, adverse events and protocol deviations."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.analysis.disposition.summary import DispositionSummary
from adaptrial.base.disposition import (
    SEVERITIES,
    AdverseEvent,
    Deviation,
    Disposition,
    Occurrence,
    Screening,
)
from adaptrial.data.participants import Participants
from tests.analysis import disposed
from tests.helpers import protocol, with_control

DESIGN = protocol(with_control("ABC"), [100])
TEXTS = st.sampled_from(["Moved", "moved ", "Ill", None])
OCCURRENCES = st.none() | st.builds(Occurrence, reason=TEXTS)
EVENTS = st.builds(
    AdverseEvent,
    st.sampled_from(["Rash", "RASH", "Fever"]),
    st.sampled_from(["Skin", "General", None]),
    st.sampled_from([*SEVERITIES, None]),
    st.sampled_from([True, False, None]),
)
DISPOSITIONS = st.builds(
    Disposition,
    received=st.sampled_from([*"ABC", "none", None]),
    in_error=OCCURRENCES,
    discontinued=OCCURRENCES,
    lost=OCCURRENCES,
    withdrew_consent=OCCURRENCES,
    forbids_data_use=st.booleans(),
    deviations=st.tuples() | st.tuples(st.builds(Deviation, st.just("Late"), st.booleans())),
    adverse_events=st.lists(EVENTS, max_size=3).map(tuple),
)
PEOPLE = st.lists(
    st.tuples(st.sampled_from("ABC"), st.sampled_from([0, 1, None]), DISPOSITIONS),
    min_size=1,
    max_size=8,
)


def participants(people, design=DESIGN):
    arms, outcomes, dispositions = zip(*people, strict=True)
    arm = np.array(list(map(design.arm_names.index, arms)))
    found = Participants.of(design, arm, np.array(outcomes, float), None, {}, {})
    return replace(found, dispositions=dispositions, screening=Screening({"Declined": 3}))


def table(name, people, design=DESIGN):
    return DispositionSummary.of(design, participants(people, design)).frame(name)


@settings(max_examples=20)
@given(PEOPLE)
def test_every_partition_adds_up(people):
    summary = DispositionSummary.of(DESIGN, participants(people))
    arms = [arm for arm, *_ in people]
    expected = {**{arm: arms.count(arm) for arm in "ABC"}, None: len(arms)}
    sums = {}
    for row in summary.flow:
        own = sums.setdefault(row.partition, {})
        own[row.arm] = own.get(row.arm, 0) + row.n
    assert sums.pop("screening") == {None: len(arms) + 3}
    assert len(sums) == 9
    assert all(own == expected for own in sums.values())
    events = summary.frame("adverse_events")
    totals = events[events["arm"].isna()].groupby("category")[["participants", "events"]].sum()
    for category in totals.index.intersection(["severity", "organ_class", "term"]):
        assert totals["events"][category] == totals["events"]["any"]
    if "severity" in totals.index:
        assert totals["participants"]["severity"] == totals["participants"]["any"]


@settings(max_examples=15)
@given(PEOPLE, st.data())
def test_the_pooled_tables_are_the_same_whoever_got_which_arm(people, data):
    arms = st.lists(st.sampled_from("ABC"), min_size=len(people), max_size=len(people))
    others = [(arm, *own[1:]) for arm, own in zip(data.draw(arms), people, strict=True)]
    first, second = (
        json.dumps(DispositionSummary.of(DESIGN, participants(each), is_pooled=True).to_dict())
        for each in (people, others)
    )
    assert first == second
    assert not any(f'"{arm}"' in first for arm in "ABC")


def test_the_default_sets_exclude_each_participant_for_one_reason():
    major, minor = (Deviation("Late", is_major) for is_major in (True, False))
    each = [
        Disposition("A", discontinued=Occurrence(), deviations=(minor,)),
        Disposition(),
        Disposition("none"),
        Disposition("B", deviations=(major,)),
        Disposition("A", deviations=(minor, major)),
        Disposition("none", in_error=Occurrence()),
        Disposition("A", withdrew_consent=Occurrence(), forbids_data_use=True),
    ]
    flow = table("flow", [("A", 1, own) for own in each]).query("arm == 'A'")

    def counts(partition):
        own = flow[flow["partition"] == partition]
        return dict(zip(own["reason"].fillna(own["category"]), own["n"], strict=True))

    forbids = {"Withdrew consent to the use of their data": 1}
    modified = {**forbids, "Randomized in error": 1, "Received no treatment": 1}
    assert counts("set:intention_to_treat") == {"included": 7}
    assert counts("set:modified_intention_to_treat") == {"included": 4, **modified}
    assert counts("set:per_protocol") == {
        "included": 2,
        "Received another arm's treatment": 1,
        "Major protocol deviation": 1,
        **modified,
    }
    assert counts("set:safety") == {"included": 4, "Received no treatment": 2, **forbids}
    assert counts("treatment") == {"allocated": 3, "B": 1, "untreated": 2, "not_recorded": 1}


def test_an_arm_may_be_named_none():
    design = protocol(with_control(["none", "drug"]), [100])
    flow = table("flow", [("none", 1, Disposition("none"))], design)
    assert set(flow.query("partition == 'set:safety'")["category"]) == {"included"}


def test_adverse_events_are_counted_as_treated_once_each_and_from_the_first_treatment():
    def event(severity, onset=None):
        return AdverseEvent("Rash", "Skin", severity, onset=onset)

    several = event("mild", 10), event("severe", 12), event("fatal", 9), event(None)
    people = [
        ("A", 0, Disposition("B", first_treated=10.5, adverse_events=several)),
        ("A", 0, Disposition(adverse_events=(event(None, 1),))),
        ("A", 0, Disposition("none", adverse_events=(event("fatal"),))),
        ("B", 0, Disposition()),
    ]
    summary = DispositionSummary.of(DESIGN, participants(people))
    frame = summary.frame("adverse_events").fillna({"severity": ""})
    found = frame.set_index(["category", "severity", "arm"])[["at_risk", "participants", "events"]]
    assert found.loc["term", "", "A"].tolist() == [1, 1, 1]
    assert found.loc["term", "", "B"].tolist() == [2, 1, 3]
    by_severity = found.loc["severity"].xs("B", level="arm")
    assert by_severity.index.tolist() == ["mild", "severe", ""]
    assert by_severity["participants"].tolist() == [0, 1, 0]
    assert "serious" not in set(frame["category"])  # as 0 would mislead
    assert frame.query("arm == 'C'")["difference"].isna().all()
    notes = " ".join(summary.adverse_event_notes)
    assert "1 event of participants outside" in notes
    assert "1 event that began before" in notes


def test_the_risk_difference_has_the_score_interval():
    """Newcombe (1998), Statistics in Medicine 17, example (a), by Mee's method."""
    had = Disposition(adverse_events=(AdverseEvent("Rash"),))
    arms = ("B", 56, 70), ("A", 48, 80)
    people = [
        (arm, 0, had if k < n else Disposition()) for arm, n, size in arms for k in range(size)
    ]
    row = table("adverse_events", people).query("arm == 'B'").iloc[0]
    assert (row["lower"], row["upper"]) == pytest.approx((0.0533, 0.3377), abs=1e-4)


@cache
def result():
    return at.analyze(disposed.design(), disposed.files(), methods="primary")


def test_the_tables_are_those_of_the_files():
    people, events, deviations, _ = disposed.files()
    people = people.assign(treated=people["received"].replace("", np.nan).fillna(people["arm"]))
    people = people.query("forbids_data_use == 'no'")
    events = events.merge(people.query("treated != 'none'"), on="participant")
    expected = events.groupby(["term", "treated"])["participant"].agg(["nunique", "size"])
    found = result().adverse_events.query("category == 'term'").set_index(["term", "arm"])
    np.testing.assert_array_equal(found.loc[expected.index, ["participants", "events"]], expected)
    major = deviations.query("major == 'yes'").merge(people).groupby("arm")["participant"].nunique()
    found = result().protocol_deviations.query("category == 'major'").set_index("arm")
    assert found["participants"][major.index].tolist() == major.tolist()


def test_a_trial_with_none_of_this_has_none_of_it_in_its_json_or_its_print():
    data = disposed.participants()[["arm", "outcome", "bleeding"]]
    final = at.analyze(disposed.design(), data, methods="primary")
    for each in (final, at.progress(disposed.design(), data)):
        assert not each.to_dict().keys() & {"flow", "sets", "adverse_events"}
        assert " set" not in str(each)
        assert each.adverse_events.empty
    assert set(final.sets["set"]) == {"intention_to_treat"}


@pytest.mark.end_to_end
def test_the_reports_have_the_tables_and_the_open_one_names_no_arm(tmp_path):
    look = at.interim(disposed.design(), disposed.files())
    shared = {"disposition", "protocol_deviations", "adverse_events", "adverse_event_terms"}
    final, closed, opened = (each.report() for each in (result(), look, look.progress()))
    assert set(final.tables) >= {*shared, "adverse_event_risks", "sets", "sets_bleeding"}
    assert set(closed.tables) >= {*shared, "adverse_event_risks"}
    assert set(opened.tables) >= shared
    blinded = opened.render(".html").decode() + str(look.progress())
    blinded += json.dumps(look.progress().to_dict())
    assert not [
        word for word in ("placebo", "drug", "another arm", "er-protocol") if word in blinded
    ]
    for name, report in {"final": final, "open": opened}.items():
        report.bundle(tmp_path / f"{name}.zip")
        assert at.reproduce(tmp_path / f"{name}.zip").ok


@pytest.mark.end_to_end
def test_a_ledger_has_the_tables_of_the_files_that_it_recorded(tmp_path):
    design, (people, *events) = disposed.design(80), disposed.files(size=80)
    trial = at.Trial.start(tmp_path / "trial.db", design)
    people["arm"] = [each.arm for each in trial.randomize_all(people["participant"].tolist())]
    trial.record([people, *events])
    trial.look()
    for function in (at.progress, at.analyze):
        kept, filed = (function(design, data) for data in (trial, [people, *events]))
        for name in ("flow", "adverse_events", "protocol_deviations"):
            assert len(getattr(kept, name))
            pd.testing.assert_frame_equal(getattr(kept, name), getattr(filed, name))
    pd.testing.assert_frame_equal(kept.sets, filed.sets)
