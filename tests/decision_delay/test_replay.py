"""A file's replay allows for the participants who entered between a cut and its decision."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.decisions.status import REASONS
from tests import agreement
from tests.decision_delay.designs import BINARY, NORMAL, POCOCK, POSTERIOR, SURVIVAL, design

RATES, MEDIANS = {"A": 0.3, "B": 0.6, "C": 0.3}, {"A": {"median": 4}, "B": {"median": 10}}
PLAIN, TIMED = at.Scenario(RATES), at.Scenario(RATES, accrual=10)
UPDATES = at.Thompson(floor=0.1, update_every=7)
LAG, DELAY = {"decision_lag": 12}, {"decision_delay": 1.5}
BLEEDING = {"endpoints": [at.Endpoint("bleeding", at.Binary(better="lower"), role="safety", lag=3)]}
WITH_BLEEDING = PLAIN.replace(endpoints={"bleeding": {"truth": {"A": 0.1, "B": 0.1, "C": 0.4}}})


def three_arms(schedule, allocation=UPDATES, **parts):
    return design(schedule, arms="ABC", allocation=allocation, **POSTERIOR, **parts)


CASES = {
    "sums": (three_arms(LAG | {"lag": 5}), PLAIN),
    "calendar time": (three_arms(DELAY | {"delay": 1}), TIMED),
}
MORE = {
    "lost outcomes": (
        three_arms(LAG | {"by": "randomized", "lag": 7}),
        PLAIN.replace(dropout=0.15),
    ),
    "by time": (
        three_arms(
            DELAY | {"by": "time", "max_participants": 120}, at.Thompson(), looks=(3, 6, 14)
        ),
        TIMED,
    ),
    "by events": (
        design(
            DELAY | {"by": "events", "max_participants": 120},
            SURVIVAL,
            looks=(20, 40, 60),
            superiority=POCOCK,
        ),
        at.Scenario(MEDIANS, accrual=10),
    ),
    "a window": (three_arms(LAG, UPDATES.replace(window=30)), PLAIN),
    "blocks": (three_arms(DELAY, UPDATES.replace(block_size=6, burn_in=18)), TIMED),
    "minimization": (three_arms(LAG, at.Minimization(strata=["site"])), PLAIN),
    "a vacancy": (
        design(
            LAG,
            arms=[at.Arm("A", control=True), "B", at.Arm("C", opens_at="vacancy", burn_in=5)],
            **POSTERIOR,
        ),
        PLAIN,
    ),
    "selection": (design(LAG, arms="ABC", superiority=POCOCK, select={"keep": 1}), PLAIN),
    "re-estimation": (
        design(
            DELAY | {"resize": at.Resize("blinded", effect=0.2, max_participants=200)},
            arms="AB",
            looks=(60, 70),
            superiority=POCOCK,
        ),
        at.Scenario({"A": 0.3, "B": 0.6}, accrual=10),
    ),
    "expected success": (
        design(
            DELAY,
            arms="ABC",
            allocation=UPDATES,
            superiority=[False, False, 0.95],
            expected_success=0.8,
        ),
        TIMED,
    ),
    "several endpoints": (
        three_arms(LAG, harm={"endpoint": "bleeding", "probability": 0.9}, **BLEEDING),
        WITH_BLEEDING,
    ),
    "updates by another endpoint": (
        three_arms(DELAY, UPDATES.replace(endpoint="bleeding"), **BLEEDING),
        WITH_BLEEDING.replace(accrual=10),
    ),
    "personalized": (
        three_arms(
            LAG,
            UPDATES.replace(personalized=True),
            outcome=NORMAL.replace(covariates=["age"]),
        ),
        PLAIN,
    ),
}
EVERY = [*CASES, *(pytest.param(name, marks=pytest.mark.end_to_end) for name in MORE)]


def assert_replays(plan, scenario, trials):
    simulation = at.simulate(plan, {"s": scenario}, trials=trials, seed=1, confirm=0)
    records = simulation.records["s"]
    for trial in range(trials):
        data = simulation.trial_data("s", trial)
        look = at.interim(plan, data, final=bool(records.look[trial] == len(plan.schedule.looks)))
        assert len(data) == records.size[trial].sum()
        assert (look.look, look.decision) == (records.look[trial], REASONS[records.reason[trial]])
        assert not [note for note in look.notes if "contradict" in note or "differ" in note]


@pytest.mark.parametrize("name", EVERY)
def test_a_simulated_trial_replays_as_it_ran(name):
    assert_replays(*(CASES | MORE)[name], trials=3)


@given(st.integers(1, 100), st.integers(0, 20), st.integers(3, 20), st.booleans())
@settings(max_examples=4)
def test_whatever_the_lags(decision_lag, lag, every, by_randomized):
    schedule = {"decision_lag": decision_lag, "lag": lag}
    schedule["by"] = "randomized" if by_randomized else "outcomes"
    assert_replays(three_arms(schedule, UPDATES.replace(update_every=every)), PLAIN, trials=1)


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", ["sums", "calendar time", "by events", "selection"])
def test_its_estimates_are_those_of_its_file(name):
    plan, scenario = (CASES | MORE)[name]
    methods = ["primary", "concurrent_ipw", "bias_corrected", "median_unbiased", "repeated"]
    with agreement.one_bootstrap_stream():
        (data,), found = agreement.simulated(
            plan.replace(scenarios={"s": scenario}), methods, 1, [0]
        )
        result = at.analyze(plan, data, methods=methods, randomization_test=19)
    agreement.assert_as_simulated(result.estimates, found, 0)
    assert result.randomization_test.draws == 19 or name == "selection"


def clear_win(size):
    """B has only successes, and A none. One participant enters a day."""
    days = pd.date_range("2024-01-01", periods=size).strftime("%Y-%m-%d")
    arm = np.resize(["A", "B"], size)
    return pd.DataFrame({"arm": arm, "outcome": (arm == "B") * 1, "enrolled": days})


IN_DAYS = BINARY.replace(unit="days")


@pytest.mark.parametrize(
    ("schedule", "looks"),
    [
        ({"decision_lag": 20}, None),
        ({"decision_delay": 20}, None),
        ({"decision_lag": 5}, "30..50"),
        ({}, "30/30..50/50"),
        ({}, "2024-01-30..2024-02-19"),
    ],
)
def test_the_pipeline_is_no_overrun_and_is_in_the_final_analysis(schedule, looks):
    plan = design(schedule, IN_DAYS, superiority=0.99)
    result = at.analyze(plan, clear_win(50), looks=looks, methods="sample_mean")
    assert not [note for note in result.notes if "contradict" in note]
    assert sum(arm.n for arm in result.at_decision.arms) == 30
    assert "50 participants, 20 of whom entered between" in " ".join(str(result).split())
    late = at.interim(plan, clear_win(51), looks=looks or 30)
    assert any("1 participant from after that" in note for note in late.notes)


def test_more_than_the_pipeline_is_refused_with_the_remedy():
    with pytest.raises(at.DataError, match=r"5 participants from after it.*add '\.\.'"):
        at.interim(design({"decision_lag": 20}, superiority=0.99), clear_win(55))


@pytest.mark.parametrize("schedule", [{"decision_lag": 20}, {"decision_delay": 20}])
def test_data_within_the_delay_stand_at_the_look_as_it_was_cut(schedule):
    plan = design(schedule, IN_DAYS, allocation=at.Thompson())
    at_cut, at_meeting, later = (at.interim(plan, clear_win(size)) for size in (30, 31, 52))
    assert (at_cut.look, at_meeting.look, later.look) == (1, 1, None)
    assert at_meeting.allocation == at_cut.allocation
    assert at_meeting.rules.equals(at_cut.rules)
    assert any("leaves out 1 participant from after its cut" in n for n in at_meeting.notes)


def test_an_update_that_the_data_reach_within_the_delay_is_passed_over():
    plan = design(LAG | {"lag": 5}, allocation=UPDATES.replace(update_every=31))
    assert at.interim(plan, clear_win(36)).look == 1


def test_the_pipeline_so_far_does_not_change_a_predictive_probability():
    plan, data = design(LAG, NORMAL, superiority=0.999), lead_of(0.2, 36)
    at_cut, at_meeting = (at.interim(plan, data.head(size)).predictive() for size in (30, 36))
    assert at_meeting.at_last_look.item() == pytest.approx(at_cut.at_last_look.item())


def test_a_stated_decision_is_kept_in_the_cuts():
    look = at.interim(design({}), clear_win(60), looks="30..41")
    assert look.cuts == "30/30..41,60/60"


def test_the_log_shows_a_decision_that_came_late():
    ran = design({"decision_lag": 17}, allocation=at.Thompson(floor=0.1))
    scenarios = {"s": at.Scenario({"A": 0.3, "B": 0.5})}
    data = at.simulate(ran, scenarios, trials=1, seed=1).trial_data("s", 0)
    for lag, agrees in (12, True), (5, False):
        look = at.interim(ran.replace(schedule=ran.schedule.replace(decision_lag=lag)), data)
        assert any("differ" in note for note in look.notes) != agrees


@pytest.mark.parametrize(
    ("looks", "message"),
    [
        ("30..20", "before its cut"),
        ("30..2024-01-15", "before its cut"),
        ("30..500", "the data have 80"),
        ("30..soon", "does not say when it took effect"),
        ("30..", "does not say when it took effect"),
        ("30..75,60..70", "in order"),
    ],
)
def test_a_decision_that_cannot_be(looks, message):
    with pytest.raises(at.InputError, match=message):
        at.interim(design({}), clear_win(80), looks=looks)


def test_a_delay_in_time_needs_the_dates_or_the_count():
    plan, data = design(DELAY), clear_win(40).drop(columns="enrolled")
    with pytest.raises(at.DataError, match=r"--looks 30\.\.N"):
        at.interim(plan, data)
    assert at.interim(plan, data, looks="30..40").look == 1


def lead_of(difference, size):
    spread = np.linspace(-1, 1, size // 2)
    outcomes = np.column_stack([spread, spread + difference]).ravel()
    days = np.arange(size) / 10
    return pd.DataFrame({"arm": np.resize(["A", "B"], size), "outcome": outcomes, "enrolled": days})


@pytest.mark.parametrize("schedule", [{"decision_lag": 50}, {"decision_delay": 4.9}])
def test_expected_success_counts_those_who_will_have_entered(schedule):
    """With a flat prior, z at 150 is normal about z / √f with the variance 1 / f − 1."""
    rules = {"superiority": [False, 0.975], "expected_success": 0.9}
    plan = design(schedule, NORMAL, looks=(100, 400), **rules)
    found = at.interim(plan, lead_of(0.4, 100)).rules.query("rule == 'expected_success'")
    z, fraction = 0.4 * np.sqrt(100) / 2, 100 / 150
    expected = stats.norm.sf(
        stats.norm.ppf(0.975), z / np.sqrt(fraction), np.sqrt(1 / fraction - 1)
    )
    assert found.probability.item() == pytest.approx(expected, abs=1e-3)


def test_the_predictive_probability_knows_that_the_pipeline_has_the_old_allocation():
    """The look would starve A, but everyone who is left enters before it takes effect."""
    rules = {"superiority": [False, 0.99], "allocation": at.Thompson(floor=0.02)}
    delayed = design({"decision_lag": 100}, NORMAL, looks=(100, 200), **rules)
    fixed = design({}, NORMAL, looks=(100, 200), superiority=[False, 0.99])
    found, equal = (at.interim(each, lead_of(0.4, 100)).predictive() for each in (delayed, fixed))
    assert found.at_last_look.item() == pytest.approx(equal.at_last_look.item())
    assert found.p_superior.item() == pytest.approx(
        equal.at_last_look.item(), abs=4 * found.mcse.item()
    )
