"""What each look of a real trial saw of its further endpoints, and how `interim` shows them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.analysis.progress import Pooled
from adaptrial.analysis.replay.from_file import replay
from adaptrial.data.reading import read_participants
from adaptrial.simulation.batch import TrialBatch, scenario_setups
from adaptrial.simulation.trial_data import trial_data_of

START = pd.Timestamp("2024-01-01")
MORTALITY = at.Binary(better="lower", unit="days", label="mortality")
SURVIVAL = at.TimeToEvent(better="longer", model="exponential")


def bleeding(**wait):
    outcome = at.Binary(better="lower", label="major bleeding")
    return at.Endpoint("bleeding", outcome, role="safety", **wait)


def design(*endpoints, outcome=MORTALITY, **more):
    more = {"schedule": at.Schedule([40, 80, 120])} | more
    arms = [at.Arm("A", control=True), "B"]
    return at.Protocol(arms=arms, outcome=outcome, endpoints=endpoints, **more)


def trial(seed=0):
    """One participant a day, from no simulator of ours."""
    rng, enrolled = np.random.default_rng(seed), START + pd.to_timedelta(np.arange(120), "D")
    return pd.DataFrame(
        {
            "arm": rng.choice(["A", "B"], 120),
            "outcome": rng.integers(0, 2, 120),
            "bleeding": rng.integers(0, 2, 120),
            "os_time": rng.integers(1, 100, 120),
            "os_event": rng.integers(0, 2, 120),
            "enrolled": enrolled,
        }
    )


def later(frame, seed, most=30):
    days = np.random.default_rng(seed).integers(0, most, len(frame))
    return frame["enrolled"] + pd.to_timedelta(days, "D")


def replayed(protocol, frame, looks=None):
    return replay(protocol, read_participants(protocol, frame), looks, False)


def seen(run, endpoint, look):
    """Whose outcomes a look saw."""
    return np.flatnonzero(run.looks[look].before.endpoints[endpoint].weight[0]).tolist()


def censored(frame, day):
    """Each one's event and days of follow-up, as they stood then."""
    so_far = (day - frame["enrolled"]).dt.days[frame["enrolled"] <= day]
    time, event = (frame[name][so_far.index] for name in ("os_time", "os_event"))
    return event * (time <= so_far), np.minimum(time, so_far)


@pytest.mark.parametrize(("wait", "known"), [({}, 40), ({"lag": 15}, 25), ({"delay": 30}, 10)])
def test_a_wait_stands_in_for_dates_and_the_last_look_sees_all(wait, known):
    run = replayed(design(bleeding(**wait)), trial())
    assert [seen(run, "bleeding", look) for look in range(3)] == [
        list(range(count)) for count in (known, known + 40, 120)
    ]
    own = run.for_endpoint("bleeding")
    assert [step.event.outcomes for step in own.looks] == [known, known + 40, 120]
    assert own.limited_to(own.looks[0].event).participants.has_outcome.sum() == known


def test_a_lag_counts_on_once_enrollment_is_complete():
    protocol = design(bleeding(lag=50), schedule=at.Schedule([40, 110, 120], lag=30))
    run = replayed(protocol, trial().drop(columns="enrolled"))
    assert [len(seen(run, "bleeding", look)) for look in range(3)] == [20, 90, 120]


@pytest.mark.parametrize("date", [None, "2024-02-27"])
def test_dated_endpoints_are_cut_on_the_day_of_the_look(date):
    frame = trial()
    frame = frame.assign(observed=later(frame, 1), bleeding_observed=later(frame, 2, 50))
    protocol = design(bleeding(delay=14), at.Endpoint("os", SURVIVAL))
    run = replayed(protocol, frame, date)
    day = pd.Timestamp(date or frame["observed"].sort_values().iloc[39])
    entered = run.looks[0].event.randomized
    known = np.flatnonzero(frame["bleeding_observed"][:entered] <= day)
    assert seen(run, "bleeding", 0) == known.tolist()
    rows, (event, time) = run.looks[0].before.endpoints["os"], censored(frame, day)
    np.testing.assert_allclose(
        [rows.outcome[0], rows.exposure[0]], [event[:entered], time[:entered]]
    )


def test_an_endpoint_with_no_timing_of_its_own_comes_with_the_primary_outcome():
    frame = trial()
    run = replayed(design(bleeding()), frame.assign(observed=later(frame, 1)), "2024-02-27")
    assert seen(run, "bleeding", 0) == seen(run, "outcome", 0)
    assert len(seen(run, "bleeding", 0)) < run.looks[0].event.randomized


def test_an_assessment_beside_survival_in_months():
    frame = trial().drop(columns="outcome")
    frame = frame.assign(time=frame["os_time"] / 30.4375, event=frame["os_event"])
    schedule = at.Schedule([15, 50], by="events", max_participants=120)
    protocol = design(bleeding(delay=1), outcome=SURVIVAL.replace(unit="months"), schedule=schedule)
    day = np.sort((np.arange(120) + frame["os_time"])[frame["event"] == 1])[14]
    assert seen(replayed(protocol, frame), "bleeding", 0) == list(range(day - 30 + 1))


def test_as_of_cuts_every_endpoint_and_its_look_can_be_replayed():
    frame, day = trial(), pd.Timestamp("2024-02-12")
    frame["enrolled"] += pd.to_timedelta(5 * (np.arange(120) >= 40), "D")  # a pause
    frame = frame.assign(observed=frame["enrolled"], bleeding_observed=later(frame, 2, 9))
    protocol = design(bleeding(), at.Endpoint("os", SURVIVAL))
    look = at.interim(protocol, frame, as_of=day)
    totals = look.endpoints.groupby("endpoint")[["n", "events"]].sum()
    assert totals.loc["bleeding", "n"] == (frame["bleeding_observed"] <= day).sum()
    assert totals.loc["os", "events"] == censored(frame, day)[0].sum()
    assert any("--looks 40/40@2024-02-12 " in note for note in look.notes)
    assert look.cuts == "40/40@19765"  # as bundles have it
    assert at.interim(protocol, frame, looks="40/40@2024-02-12").cuts.startswith(look.cuts)
    for name in ("bleeding", "os"):
        now = look._replay.looks[0].posteriors[name].mean
        then = replayed(protocol, frame, look.cuts).looks[0].posteriors[name].mean
        np.testing.assert_allclose(then, now)


def test_what_the_file_cannot_tell_is_refused():
    frame = trial()
    with pytest.raises(at.DataError, match=r"who was at risk of os then.*'enrolled'"):
        at.interim(design(at.Endpoint("os", SURVIVAL)), frame.drop(columns="enrolled"))
    with pytest.raises(at.DataError, match="needs the columns 'enrolled' and 'bleeding_observed'"):
        at.progress(
            design(bleeding(lag=5)), frame.assign(observed=later(frame, 1)), as_of="2024-03-01"
        )


def test_times_for_a_subset_hold_up_only_the_rules_that_read_them():
    frame, os = trial(), at.Endpoint("os", SURVIVAL)
    frame.loc[frame.index % 3 > 0, ["os_time", "os_event"]] = np.nan
    with pytest.raises(at.DataError, match=r"^os: 80 of 120 participants have no time"):
        at.interim(design(os, decisions={"harm": {"probability": 0.99, "endpoint": "os"}}), frame)
    result, alone = (at.analyze(p, frame, methods="primary") for p in (design(os), design()))
    pd.testing.assert_frame_equal(result.for_endpoint("outcome").estimates, alone.estimates)
    assert not result.for_endpoint("os").estimates["valid"].any()
    assert "80 of 120 participants have no time" in result.for_endpoint("os").notes[0]


@pytest.mark.parametrize(("known", "is_noted"), [(0, True), (1, True), (40, False)])
def test_a_harm_rule_with_nothing_to_read_gives_no_silent_reassurance(known, is_noted):
    frame = trial().head(40).assign(bleeding=np.where(np.arange(40) < known, 0, np.nan))
    notes = at.interim(design(bleeding(), decisions={"harm": 0.99}), frame).notes
    assert any(f"known for only {known} of 40" in note for note in notes) == is_noted


def test_a_last_look_that_has_its_count_says_what_it_waits_for():
    frame = trial().assign(bleeding=np.where(np.arange(120) < 100, 0, np.nan))
    look = at.interim(design(bleeding(), decisions={"harm": 0.99}), frame)
    assert "due at 120 outcomes, once the follow-up of every endpoint" in look.explanation


def test_stale_censoring_stops_only_the_rules_that_read_it():
    frame = trial().head(80)
    frame["os_time"] *= frame["os_event"]
    endpoint = at.Endpoint("os", SURVIVAL)
    assert any("For os: Its figures may be" in n for n in at.interim(design(endpoint), frame).notes)
    harm = {"harm": {"endpoint": "os", "probability": 0.99}}
    with pytest.raises(at.DataError, match="no decision can be made on os"):
        at.interim(design(endpoint, decisions=harm), frame)


def test_the_last_look_waits_for_an_endpoint_on_which_it_decides():
    frame = trial()
    frame["bleeding"] = frame["bleeding"].mask(frame.index >= 90)
    harm = {"harm": {"endpoint": "bleeding", "probability": 0.9999}}
    protocol = design(bleeding(lag=30), decisions=harm)
    look = at.interim(protocol, frame)
    assert look.look is None
    assert any("waits, as follow-up of major bleeding is still" in note for note in look.notes)
    assert at.interim(protocol, frame, final=True).look == 3
    assert at.interim(design(bleeding(lag=30)), frame).look == 3


def harmful_look():
    frame = trial().head(40).assign(arm=["A", "B"] * 20)
    frame["bleeding"] = (frame["arm"] == "B") & (frame.index < 24) | (frame.index == 0)
    rules = {"superiority": 0.999, "harm": {"endpoint": "bleeding", "probability": 0.99}}
    return at.interim(design(bleeding(lag=10), decisions=rules), frame)


def test_interim_shows_every_endpoint():
    look = harmful_look()
    table = look.endpoints.set_index(["endpoint", "arm"]).loc["bleeding"]
    assert table[["n", "pending", "events"]].to_numpy().tolist() == [[15, 5, 1], [15, 5, 12]]
    # Under the uniform prior, each arm's posterior is a beta distribution.
    np.testing.assert_allclose(table["lower"], stats.beta.ppf(0.025, [2, 13], [15, 4]), rtol=1e-6)
    contrast = look.endpoint_contrasts.set_index("endpoint").loc["bleeding"]
    assert contrast["estimate"] == pytest.approx(13 / 17 - 2 / 17)
    assert look.rules.set_index("rule").loc["harm", "endpoint"] == "bleeding"
    assert "worse than A on major bleeding" in look.explanation
    for text in ("major bleeding (safety)", "12/15 (80.0%)", "leaves out 10 outcomes"):
        assert text in " ".join(str(look).split())
    assert look.to_dict()["endpoints"]["bleeding"]["arms"]["B"]["events"] == 12
    assert look.recipe.data["bleeding"].sum() == 13


def test_an_endpoint_is_fitted_as_if_it_were_the_only_one():
    rng, own = np.random.default_rng(5), at.Binary(better="lower", covariates=["site"])
    frame = trial().assign(age=rng.normal(60, 9, 120), site=rng.choice(["x", "y"], 120))
    both = design(at.Endpoint("bleeding", own), outcome=MORTALITY.replace(covariates=["age"]))
    look = at.interim(both, frame, approximation="laplace")
    alone = frame.assign(outcome=frame["bleeding"])
    expected = at.interim(design(outcome=own), alone, approximation="laplace").contrasts
    pd.testing.assert_frame_equal(
        look.endpoint_contrasts.drop(columns="endpoint").tail(1).reset_index(drop=True), expected
    )
    assert "It reads site" in " ".join(str(look).split())


def test_other_priors_leave_a_stop_for_harm_as_it_was():
    look = harmful_look()
    assert {each["decision"] for each in look.sensitivity().to_dict()["priors"].values()} == {
        "harm"
    }
    assert len(look.predictive_checks())


def test_progress_tells_nothing_of_arms_or_outcomes():
    protocol, results = design(bleeding(), at.Endpoint("os", SURVIVAL)), []
    for seed in (0, 1):
        frame = trial(seed)
        found = at.progress(protocol, frame.assign(bleeding=frame["bleeding"].head(100)))
        shown = {name: value for name, value in found.to_dict().items() if name != "data"}
        results.append((shown, found.pooled.to_dict(), found.elements()[:-1]))
    assert results[0] == results[1]
    assert found.endpoints["pending"].tolist() == [0, 20, 0]
    assert Pooled.from_dict(found.pooled.to_dict()).further == {"bleeding": 100, "os": 120}


RATES = {"truth": {"A": 0.3, "B": 0.5}}
MEDIANS = {"truth": {"A": {"median": 30}, "B": {"median": 20}}}
BY_EVENTS = {"looks": [15, 30, 45], "by": "events", "max_participants": 90}
TIMINGS = {  # the schedule, the wait for bleeding, and whether the trial runs in time
    "lags": ({"looks": [30, 60, 90], "lag": 10}, {"lag": 25}, False),
    "a shorter lag": ({"looks": [30, 74, 90], "lag": 20}, {"lag": 5}, False),
    "by randomized": ({"looks": [30, 60, 90], "lag": 8, "by": "randomized"}, {"lag": 15}, False),
    "lags in time": ({"looks": [30, 74, 90], "lag": 20}, {"lag": 5}, True),
    "delays": ({"looks": [30, 60, 90], "delay": 10}, {"delay": 25}, True),
    "no primary delay": ({"looks": [30, 60, 90]}, {"delay": 7}, True),
    "by time": (
        {"looks": [30, 60, 99], "by": "time", "delay": 9, "max_participants": 90},
        {},
        True,
    ),
    "by events": (BY_EVENTS, {"delay": 12}, True),
}


def simulated_design(timing, updates, dropout):
    schedule, wait, is_timed = TIMINGS[timing]
    is_survival = schedule is BY_EVENTS
    further = {"bleeding": RATES, "os": MEDIANS} if is_timed else {"bleeding": RATES}
    scenario = (MEDIANS if is_survival else RATES) | {"endpoints": further, "correlation": 0.4}
    scenario |= {"accrual": 1} if is_timed else {}
    if dropout and timing != "lags in time":  # where it is not supported
        scenario["dropout"] = 0.002 if is_survival else 0.05
    rules = {"harm": {"endpoint": "bleeding", "probability": 0.97}}
    rules |= {"inferiority": {"endpoint": "os", "probability": 0.05}} if is_timed else {}
    return design(
        *(bleeding(**wait), at.Endpoint("os", SURVIVAL))[: len(further)],
        outcome=SURVIVAL.replace(unit="days") if is_survival else MORTALITY,
        schedule=schedule,
        allocation=at.Thompson(
            update_every=7 if updates and timing != "by time" else None,
            endpoint="bleeding" if updates else None,
        ),
        decisions=rules,
        scenarios={"s": scenario},
    )


@settings(max_examples=40)
@example("delays", True, False, 3)  # an update follows a look before anyone else enters
@given(st.sampled_from(list(TIMINGS)), st.booleans(), st.booleans(), st.integers(0, 999))
def test_a_simulated_trial_replays_to_the_same_decisions(timing, updates, dropout, seed):
    protocol = simulated_design(timing, updates, dropout)
    setup = scenario_setups(protocol, protocol.scenarios, None)["s"]
    batch = TrialBatch(setup, "s", seed, 0, fewer=1)
    steps = [each.step for each in batch.periods() if each.step.event.look is not None]
    frame = trial_data_of(batch, 0)
    cut_off = protocol.schedule.looks[len(steps) - 1] if timing == "by time" else None
    people = read_participants(protocol, frame)
    run = replay(protocol, replace(people, cut_at=cut_off), None, len(steps) == 3)
    for simulated, found in zip(steps, run.looks, strict=True):
        for name in protocol.endpoint_names:
            means = (step.posteriors[name].mean for step in (found, simulated))
            np.testing.assert_allclose(*means, rtol=1e-8, err_msg=f"{name}, {found.event}")
        assert (found.after.trial_status.arms == simulated.after.trial_status.arms).all()
        assert found.after.trial_status.reason == simulated.after.trial_status.reason
    assert run.log_gap.max() < 1e-8


@pytest.mark.parametrize(
    ("hours", "shown"),
    [(0, "2024-08-04"), (6, "2024-08-04T06:00Z"), (9.5, "2024-08-04T09:29:59.971200Z")],
)
def test_a_cut_is_printed_as_a_date_that_gives_the_same_look(hours, shown):
    """Times of events are kept to a millionth of a day."""
    frame = trial()[["arm", "enrolled"]].assign(event=np.arange(120) < 15)
    frame["enrolled"] += pd.Timedelta(hours=hours)
    frame["ended"] = frame["enrolled"] + pd.Timedelta(days=97)
    schedule = at.Schedule([15, 50], by="events", max_participants=200)
    protocol = design(outcome=SURVIVAL.replace(unit="months"), schedule=schedule)
    look = at.interim(protocol, frame)
    assert f"--looks 15/120@{shown} " in " ".join(str(look).split())
    again = at.interim(protocol, frame, looks=f"15/120@{shown}")
    assert again.cuts == look.cuts
    with pytest.raises(at.InputError, match="no dates of enrollment"):
        at.interim(protocol, frame[["arm", "event"]].assign(time=3), looks=f"15/120@{shown}")
