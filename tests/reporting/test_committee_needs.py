"""What a data monitoring committee must be told of losses, harms and its own freedom."""

import pandas as pd
import pytest

import adaptrial as at
from tests.analysis import disposed
from tests.conduct import meetings
from tests.conduct.meetings import day
from tests.helpers import protocol, with_control

TWO = with_control("AB")


def test_losses_are_not_called_withdrawals():
    people = disposed.participants()
    withdrew = people.withdrew_consent == "yes"
    lost = ((people.lost == "yes") & ~withdrew).sum()
    progress = at.progress(disposed.design(), people)
    counts = progress.completeness.set_index("participants")["number"]
    assert (counts["Lost to follow-up"], counts["Withdrawn"]) == (lost, withdrew.sum())
    assert f"Withdrawn: {withdrew.sum()}." in progress.sentences()


@pytest.mark.parametrize("binding", [False, True])
def test_a_recommendation_says_whether_it_may_be_overruled(binding):
    plan = meetings.sequential(futility={"z": 0, "binding": binding})
    data = pd.DataFrame({"arm": ["A", "B"] * 20, "outcome": [1, 0, 1, 0, 1, 0, 0, 1] * 5})
    assert (look := at.interim(plan, data)).decision == "futility"
    assert ("non-binding" in look.recommendation) is not binding
    hopeful = data.assign(outcome=[0, 1, 0, 1, 1, 0, 0, 0] * 5)
    assert "non-binding" not in at.interim(plan, hopeful).recommendation


@pytest.mark.end_to_end
def test_the_closed_report_has_serious_events_by_term_and_harms_as_treated():
    people, events, *_ = files = disposed.files()
    tables = at.interim(disposed.design(), files).report().tables
    is_in = (people.received != "none") & (people.forbids_data_use == "no")
    treated = people.assign(arm=people.received.mask(people.received == "", people.arm))[is_in]
    bleeding = treated.groupby("arm").bleeding.agg(["size", "sum"]).loc[["placebo", "drug"]]
    assert tables["safety_as_treated"][["n", "events"]].values.tolist() == bleeding.values.tolist()
    assert tables["safety"]["n"].tolist() != bleeding["size"].tolist()
    serious = events[events.serious == "yes"].merge(treated).groupby(["term", "arm"]).participant
    listed = tables["serious_adverse_event_terms"].query("events > 0").dropna(subset="arm")
    assert (
        listed.set_index(["serious_term", "arm"])["participants"].to_dict()
        == serious.nunique().to_dict()
    )


def test_a_subgroup_lists_the_missing_only_if_they_have_outcomes():
    plan = protocol(TWO, [40], analysis=at.Analysis(subgroups=["sex"]))
    data = pd.DataFrame({"arm": ["A", "B"] * 20, "outcome": [1, 0, 0, 1, 1] * 8})
    data["sex"] = [None, *"FFMM" * 9, *"FFM"]
    for outcome, is_listed in ((1, True), (None, False)):
        data.loc[0, "outcome"] = outcome
        levels = at.analyze(plan, data, methods="primary", final=True).subgroups.effects["level"]
        assert ("(missing)" in set(levels)) is is_listed


def test_a_backdated_cut_says_what_became_of_undated_reports(tmp_path):
    trial = meetings.appointed(tmp_path)
    meetings.enroll(trial, 44)
    trial.screen_out("Declined", 17)
    trial.report_adverse_event("P3", "Rash")
    trial.look(as_of=day(39))
    look = at.interim(trial.protocol, trial)
    assert look.flow.query("partition == 'screening' and category == 'excluded'").n.sum() == 17
    assert look.adverse_events.query("term == 'Rash' and arm.isna()").events.item() == 1
    told = "no date: 1 screening count and 1 adverse event. Those count in full."
    assert told in " ".join(look.notes)
    then = at.progress(trial.protocol, trial, as_of=day(39))
    assert told in " ".join(then.pooled.notes)


def test_a_finished_trial_is_dated_at_the_end_of_its_follow_up():
    plan = at.Protocol(arms=TWO, outcome=at.TimeToEvent(better="longer", unit="days"))
    data = pd.DataFrame({"arm": ["A", "B"] * 10, "enrolled": map(day, range(20))})
    data = data.assign(time=[2, 3, 100, 100] * 5, event=[1, 1, 0, 0] * 5)
    result = at.analyze(plan, data, methods="primary", approximation="laplace")
    assert result.conduct.looks["date"].tolist() == [day(119)]
