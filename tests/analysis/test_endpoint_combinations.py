"""Several endpoints, where one of their features meets another."""

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.protocol.endpoints.primary_path import primary_alone
from tests.analysis.test_hypotheses import KNOWN, ORDER, SPENDING, STEP, data_with, design
from tests.helpers import protocol, with_control

TIMED = at.Normal(better="higher", unit="weeks")
WITH_VISITS = TIMED.replace(visits={"a": 1, "b": 2})
AT_THE_END = {**SPENDING, "looks": [2]}


@pytest.mark.parametrize(("z", "decision"), [(2.0, "superiority"), (1.9, "max")])
def test_a_co_primary_endpoint_that_is_complete_at_an_interim_keeps_its_verdict(z, decision):
    """It spends all of alpha at the first look, and so has the bound of a single test."""
    schedule = at.Schedule([2 * STEP, 4 * STEP], lag=2 * STEP)
    plan = design(looks=2, second={"role": "primary", "lag": 0}, superiority=SPENDING)
    plan = plan.replace(schedule=schedule)
    found = at.interim(plan, data_with(outcome=[1, 4], second=[0, z]))
    assert found.decision == decision
    assert found.hypotheses["adjusted_p_value"].tolist() == pytest.approx(
        [stats.norm.sf(z)] * 2, rel=1e-4
    )


@pytest.mark.parametrize(("z", "decision"), [(2.0, "continue"), (1.9, "futility")])
def test_a_prediction_counts_on_a_co_primary_endpoint_that_has_passed_for_good(z, decision):
    """Its bound was 1.96, and not the 2.20 that was planned for the last look."""
    second = {"role": "primary", "lag": 0, "test": {"spending": "pocock"}}
    plan = design(looks=2, second=second, superiority=SPENDING, predictive=0.05)
    plan = plan.replace(schedule=at.Schedule([2 * STEP, 4 * STEP], lag=2 * STEP))
    data = data_with(outcome=[2, 2], second=[0, z])
    data.loc[2 * STEP :, "outcome"] = np.nan
    assert at.interim(plan, data).decision == decision


def test_the_description_says_that_superiority_waits_for_alpha():
    first, second = (design(order=order, superiority=SPENDING) for order in (ORDER, ORDER[::-1]))
    assert ["has no α until" in each.describe() for each in (first, second)] == [False, True]


@pytest.mark.parametrize(("safety", "rejected"), [(0, True), (-5, False)])
def test_an_arm_that_is_closed_as_harmful_passes_no_alpha_on(safety, rejected):
    """Holm's test: C has p = 0.018, which needs the share of B."""
    plan = design("ABC", 1, order=["outcome"], second={"role": "safety"}, superiority=SPENDING)
    plan = plan.replace(decisions=plan.decisions.replace(harm=0.99))
    found = at.interim(plan, data_with(outcome=[[5], [2.1]], second=[[safety], [0]]))
    table = found.hypotheses
    assert table["rejected"].tolist() == (table["adjusted_p_value"] < 0.025).tolist()
    assert table["rejected"].tolist() == [rejected] * 2
    assert (found.arms["status"]["C"] == "superior") == rejected


def test_a_posterior_threshold_cannot_come_second_in_a_testing_order():
    with pytest.raises(at.ProtocolError, match="makes 'outcome' for B wait for another"):
        design(order=ORDER[::-1], superiority=0.99)


@pytest.mark.parametrize(("role", "named"), [("primary", None), ("secondary", "pfs")])
def test_beta_spending_needs_the_planned_events_of_a_further_endpoint(role, named):
    pfs = at.Endpoint("pfs", at.TimeToEvent(better="longer"), role=role)
    rules = {"superiority": {**SPENDING, "endpoint": named}, "futility": {"beta": 0.1}}
    planned = pfs.replace(test={"events": 150})
    plan = protocol(with_control("AB"), outcome=TIMED, endpoints=[planned], **rules)
    with pytest.raises(at.ProtocolError, match=r"endpoints\.pfs\.test\.events: is required"):
        plan.replace(endpoints=[pfs])


def test_a_spending_test_on_a_named_endpoint_with_visits_is_not_projected():
    rules = {"superiority": {**SPENDING, "endpoint": "score"}, "predictive": 0.1}
    score = at.Endpoint("score", WITH_VISITS)
    with pytest.raises(at.ProtocolError, match="information at the last look is not projected"):
        protocol(with_control("AB"), outcome=TIMED, endpoints=[score], **rules)


@pytest.mark.parametrize(("lag", "deselected"), [(0, 1), (3 * STEP, 0)])
def test_no_arm_is_deselected_on_an_endpoint_that_has_no_outcomes(lag, deselected):
    select = {"look": 1, "keep": 1, "endpoint": "second"}
    plan = design("ABC", 2, second={"lag": lag}, superiority=AT_THE_END, select=select)
    data = data_with(outcome=[[0], [0]], second=[[1], [2]])
    found = at.interim(plan, data.assign(second=np.nan) if lag else data)
    assert (found.arms["status"] == "deselected").sum() == deselected


CO_PRIMARY = {"endpoints": [at.Endpoint("second", KNOWN, role="primary")]}


@pytest.mark.parametrize(
    "parts",
    [
        {**CO_PRIMARY, "superiority": [False, 0.98], "on_superiority": "graduate"},
        {**CO_PRIMARY, "superiority": AT_THE_END, "futility": {"z": 0}},
        {
            "endpoints": [at.Endpoint("second", WITH_VISITS)],
            "analysis": {"degrees_of_freedom": "satterthwaite", "covariates_by_visit": True},
        },
        {
            "endpoints": [at.Endpoint("second", at.Binary(better="higher"))],
            "allocation": at.Rsihr(endpoint="second", floor=0.1),
        },
    ],
)
def test_the_bias_correction_has_a_design_for_the_primary_endpoint_alone(parts):
    plan = protocol(with_control("ABC"), outcome=TIMED, **parts)
    alone = primary_alone(plan)
    assert plan.can_bootstrap
    assert alone.endpoint_names == ("outcome",)
    assert bool(alone.decisions.futility) == ("futility" in parts)
    assert alone.allocation.floor == plan.allocation.floor


def test_a_trial_by_time_that_stopped_enrollment_replays_with_a_further_endpoint():
    plan = protocol(
        with_control("AB"),
        outcome=KNOWN.replace(unit="weeks"),
        schedule=at.Schedule([8, 15, 24], by="time", delay=2, max_participants=200),
        endpoints=[at.Endpoint("second", KNOWN)],
        superiority=[False, False, 0.975],
        expected_success=0.8,
    )
    truth = {"A": 0, "B": 2}
    effect = at.Scenario(truth, endpoints={"second": {"truth": truth}}, accrual=10)
    simulation = at.simulate(plan, {"effect": effect}, trials=1, seed=1)
    assert simulation.per_trial()["enrollment_stop"][0] == 1
    found = at.interim(plan, simulation.trial_data("effect", 0), final=True)
    assert (found.decision, found.look) == ("superiority", 3)
