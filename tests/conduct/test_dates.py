"""The dates and the baseline columns that come with participants and outcomes."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.reader import copy_until
from adaptrial.data.export import to_csv
from tests.conduct.trials import as_file, design, started

PLAN = design([100], allocation=at.Fixed(), data={"baseline": ["age", "sex"]})
SURVIVAL = design(
    outcome=at.TimeToEvent(better="longer", unit="days", inference="laplace"),
    schedule=at.Schedule([30], by="events", max_participants=100),
    allocation=at.Fixed(),
)


def day(numbers):
    return (pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers, "D")).strftime("%Y-%m-%d")


@pytest.fixture
def people():
    """One a day from 1 January 2024, whose outcome is known ten days later."""
    n = np.arange(40)
    return pd.DataFrame(
        {
            "participant": [f"P{each}" for each in n],
            "enrolled": day(n),
            "age": 40.0 + n,
            "sex": np.where(n % 4, "F", "M"),
            "observed": day(n + 10),
            "outcome": n % 2,
        }
    )


@pytest.mark.parametrize("first", [["participant"], ["participant", "enrolled", "age", "sex"]])
def test_they_reach_the_export_and_the_analysis_by_either_command(tmp_path, people, first):
    trial = started(tmp_path, PLAN)
    trial.randomize_all(people[first])
    trial.record(people.drop(columns=first[1:]))
    data = as_file(trial)
    pd.testing.assert_frame_equal(data[people.columns], people, check_dtype=False)
    assert data.randomized_at.min() > "2025"
    ours, theirs = (at.progress(PLAN, source) for source in (trial, data))
    pd.testing.assert_frame_equal(ours.baseline, theirs.baseline)
    assert ours.pooled.columns["age"].values.mean() == 59.5
    assert list(ours.enrollment.date.astype(str)) == list(people.enrolled)
    ours, theirs = (
        at.analyze(PLAN, source, methods="sample_mean").report() for source in (trial, data)
    )
    pd.testing.assert_frame_equal(ours.tables["baseline"], theirs.tables["baseline"])
    (tmp_path / "out.csv").write_text(to_csv(data))
    assert "holds all of that already" in trial.record(tmp_path / "out.csv").done
    assert trial.verify(key=True).ok


def test_a_cut_goes_by_the_stated_dates_and_its_bundle_reproduces(tmp_path, people):
    trial = started(tmp_path, PLAN)
    trial.randomize_all(people), trial.record(people)
    ours, theirs = (at.interim(PLAN, data, as_of="2024-01-25") for data in (trial, as_file(trial)))
    assert (ours.to_dict()["randomized"], ours.to_dict()["outcomes"]) == (25, 15)
    pd.testing.assert_frame_equal(ours.arms, theirs.arms)
    ours, theirs = (
        at.analyze(PLAN, data, as_of="2024-02-05", methods=["sample_mean", "ipw"]).estimates
        for data in (trial, as_file(trial))
    )
    np.testing.assert_allclose(ours.estimate, theirs.estimate)
    result = at.interim(PLAN, trial, as_of="2024-01-25")
    copy_until(trial, result.to_dict()["head"], tmp_path / "bundled.db")
    again = at.interim(PLAN, tmp_path / "bundled.db", as_of="2024-01-25")
    pd.testing.assert_frame_equal(again.arms, result.arms)


def test_times_to_an_event_run_from_the_stated_enrollment(tmp_path, people):
    plan = SURVIVAL
    trial, data = started(tmp_path, plan), people[["participant", "enrolled"]]
    trial.randomize_all(data), trial.record(data.assign(time=10.5, event=people.outcome))
    ours, theirs = (at.interim(plan, data, as_of="2024-01-25") for data in (trial, as_file(trial)))
    assert ours.arms.events.sum() == 7  # of those with odd numbers up to 13
    pd.testing.assert_frame_equal(ours.arms, theirs.arms)


def test_a_date_is_checked_and_is_corrected_only_with_a_reason(tmp_path, people):
    trial = started(tmp_path, PLAN)
    trial.randomize_all(people[:2]), trial.randomize("today")
    for name, values, message in (
        ("P0", {"enrolled": "2024-01-02"}, "give a reason"),
        ("P0", {"age": 4}, "give a reason"),
        ("P0", {"observed": "2999-01-01", "reason": "x"}, "still to come|is not a date"),
        ("P1", {"observed": "2024-01-01", "reason": "x"}, "before enrollment"),
        ("today", {"observed": "2024-01-01"}, "before enrollment"),
        ("today", {"enrolled": "soon"}, "is not a date"),
    ):
        with pytest.raises(at.DataError, match=message):
            trial.record_one(name, 1, **values)
    with pytest.raises(at.InputError, match="another enrolled"):
        trial.randomize_all(people[:1].assign(enrolled="2024-01-05"))
    trial.record_one("P0", enrolled="2023-12-31", reason="misread"), trial.record_one("today", 0)
    data, trail = trial.export()
    assert trail.query("action == 'correct'").details.item().endswith("was enrolled 2024-01-01")
    assert len(at.progress(PLAN, data).enrollment) == 3  # stated dates and entries' times together


def test_asking_again_keeps_what_is_new(tmp_path, people):
    trial = started(tmp_path, PLAN)
    trial.randomize("P0"), trial.randomize_all(people[:2])
    assert list(as_file(trial).age) == [40, 41]
    assert trial.verify(key=True).ok


def test_plain_numbers_stand_for_dates_only_if_everyone_has_one(tmp_path):
    trial = started(tmp_path, PLAN)
    data = pd.DataFrame({"participant": ["a", "b"], "enrolled": [1.0, 2.5], "observed": [4.0, 3.0]})
    trial.randomize_all(data), trial.record(data.assign(outcome=1))
    pd.testing.assert_frame_equal(as_file(trial)[data.columns], data, check_dtype=False)
    trial.randomize("c")
    mixed = as_file(trial)
    assert list(mixed.enrolled_as_given[:2]) == [1, 2.5]
    assert at.progress(PLAN, mixed).pooled.outcomes == 2
    assert "plain number for only 2 of 3" in " ".join(at.interim(PLAN, trial).notes)


def test_a_column_of_withdrawals_is_kept(tmp_path):
    trial = started(tmp_path, PLAN)
    trial.randomize_all(list("ab"))
    data = pd.DataFrame({"participant": ["a", "b"], "outcome": None, "withdrawn": ["no", "yes"]})
    assert "Newly withdrawn: 1" in trial.record(data).done
    assert "holds all of that already" in trial.record(data).done
    assert list(as_file(trial).withdrawn) == [0, 1]


def test_the_date_on_which_follow_up_ended_places_an_event(tmp_path):
    """ADaM counts the first day too: from 1 January, day 10 is 10 January."""
    plan = SURVIVAL.replace(data={"columns": {"time": "AVAL", "ended": "ADT"}})
    trial = started(tmp_path, plan)
    data = pd.DataFrame({"participant": ["a", "b"], "enrolled": "2024-01-01"})
    trial.randomize_all(data), trial.record(data.assign(AVAL=5, ADT="2024-01-05", event=0))
    assert "0 corrections" in trial.record(data.assign(AVAL=10, ADT="2024-01-10", event=1)).done
    for source in (trial, as_file(trial)):
        events = [at.progress(plan, source, as_of=f"2024-01-{n:02}").pooled.events for n in (9, 10)]
        assert events == [0, 2]


def test_a_flag_that_is_y_or_blank_is_not_half_recorded(tmp_path):
    trial, names = started(tmp_path, PLAN), list(map(str, range(30)))
    trial.randomize_all(names)
    with pytest.raises(at.DataError, match="If empty means no"):
        trial.record(pd.DataFrame({"participant": names, "outcome": ["Y", ""] * 15}))


def test_a_look_on_stale_times_waits_for_the_data_or_a_stated_assumption(tmp_path):
    """Events are reported at once, and everyone else was last seen on their first day."""
    plan = SURVIVAL.replace(decisions={"superiority": 0.99})
    trial, n = started(tmp_path, plan), np.arange(90)
    data = pd.DataFrame({"participant": n, "enrolled": day(n)})
    trial.randomize_all(data)
    trial.record(data.assign(time=np.where(n % 3, 1, 100 + n), event=n % 3 == 0))
    with pytest.raises(at.DataError, match="no decision can be made"):
        trial.look()
    assert trial.status().looks_held == 0
    trial.amend(plan.replace(data={"assume": ["current_censoring"]}), reason="checked at source")
    assert trial.look().look == 1
    assert trial.verify(key=True).ok
