"""Type I error, power and totals with several endpoints, against normal and binomial theory."""

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from tests.helpers import assert_near, protocol, with_control

NORMAL, SIZE, TRIALS = at.Normal(better="higher", sd=1), 100, 2000
CRITICAL = stats.norm.ppf(0.9)


def simulated(role, first, second, arms=None, trials=TRIALS, **rules):
    """50 an arm, so that a difference has the standard error 0.2."""
    design = protocol(
        arms or with_control("AB"),
        [SIZE],
        outcome=NORMAL,
        endpoints=[at.Endpoint("other", NORMAL, role=role)],
        allocation=at.Fixed(block_size=2),
        **rules,
    )
    other = {"truth": {"A": 0, "B": second}, "sd": 1}
    scenario = at.Scenario({"A": 0, "B": first}, sd=1, endpoints={"other": other})
    return at.simulate(design, {"s": scenario}, trials=trials, seed=1, confirm=0)


def metrics_of(*arguments, **options):
    return simulated(*arguments, **options).to_dict()["scenarios"]["s"]


def passes(effect):
    return stats.norm.sf(CRITICAL - effect / 0.2)


def test_a_co_primary_claim_is_false_if_either_endpoint_is_null():
    found = metrics_of("primary", 0.5, 0, superiority=0.9)
    assert "power_any" not in found
    assert_near(found["p_false_superiority"], passes(0.5) * 0.1)


def test_co_primary_power_is_that_of_both():
    found = metrics_of("primary", 0.5, 0.3, superiority=0.9)
    assert found["p_false_superiority"]["value"] == 0
    assert_near(found["power_any"], passes(0.5) * passes(0.3))


@pytest.mark.parametrize(
    ("first", "second", "metric"), [(0.5, 0, "p_false_superiority"), (0, 0.3, "power_any")]
)
def test_a_rule_on_another_endpoint_is_judged_by_that_one(first, second, metric):
    rule = at.Superiority(0.9, endpoint="other")
    assert_near(metrics_of("secondary", first, second, superiority=rule)[metric], passes(second))


def test_each_part_is_judged_by_its_own_margin():
    rule = at.AllOf([0.9, at.Superiority(0.9, endpoint="other", margin=-0.3)])
    found = metrics_of("safety", 0.5, -0.1, superiority=rule)
    assert_near(found["power_any"], passes(0.5) * passes(0.2))


def test_equivalence_is_false_if_either_co_primary_endpoint_differs():
    found = metrics_of("primary", 0, 0.6, equivalence=at.Equivalence(0.9, margin=0.6), trials=500)
    assert "power_equivalence" not in found
    assert found["p_false_equivalence"] == found["p_equivalence"]
    assert found["p_equivalence"]["value"] > 0


@pytest.mark.parametrize("arms", [with_control("AB"), "AB"], ids=["control", "among all"])
def test_harm_is_counted_and_takes_the_place_of_success(arms):
    result = simulated("safety", 0.5, -0.4, arms, superiority=0.9, harm=at.Harm(0.9, margin=0.1))
    found, harm = result.to_dict()["scenarios"]["s"], passes(0.3)
    assert_near(found["p_harm"], harm)
    assert_near(found["arms"]["B"]["p_harmful"], harm)
    assert_near(found["power_any"], passes(0.5) * (1 - harm))
    assert "Ends for harm" in str(result)


def test_a_winner_need_not_lead_an_arm_that_was_closed_as_harmful():
    safety = at.Endpoint("other", NORMAL, role="safety")
    rules = {"superiority": 0.99, "harm": at.Harm(0.99, margin=1)}
    design = protocol("ABC", [90], outcome=NORMAL, endpoints=[safety], **rules)
    other = {"truth": {"A": 0, "B": 0, "C": -5}}
    scenario = at.Scenario({"A": 0, "B": 3, "C": 6}, endpoints={"other": other})
    result = at.simulate(design, {"s": scenario}, trials=20, seed=1, confirm=0)
    assert set(result.per_trial().winner) == {"B"}
    assert (result.metric("p_false_superiority"), result.metric("power_any")) == (
        {"s": 0},
        {"s": 1},
    )


def test_each_arm_s_events_are_kept_and_saved(tmp_path):
    binary = at.Binary(better="lower")
    endpoints = [at.Endpoint("bleeding", binary, role="safety", lag=60), at.Endpoint("x", binary)]
    design = protocol("AB", [SIZE], endpoints=endpoints)
    rates = {"bleeding": {"truth": {"A": 0.1, "B": 0.3}}, "x": {"truth": {"A": 0.6, "B": 0.8}}}
    scenario = at.Scenario({"A": 0.5, "B": 0.5}, endpoints=rates)
    result = at.simulate(design, {"s": scenario}, trials=400, seed=1)
    arms = result.to_dict()["scenarios"]["s"]["arms"]
    for name, own in rates.items():
        for arm, rate in own["truth"].items():
            assert_near(arms[arm][f"total_{name}"], rate * SIZE / 2)
            assert_near(arms[arm][f"mean_of_{name}"], rate)
    data = result.trial_data("s", 3)
    assert result.per_trial().total_bleeding_B[3] == data.bleeding[data.arm == "B"].sum()
    result.save(tmp_path / "s.parquet")
    loaded = at.Simulation.load(tmp_path / "s.parquet")
    assert loaded.per_trial().equals(result.per_trial())
    assert np.array_equal(
        loaded.extend(450).per_trial().total_x_A[:400], result.per_trial().total_x_A
    )


def test_a_posterior_that_nothing_reads_is_not_fitted(monkeypatch):
    from adaptrial.models.inference import Inference

    fitted, fit = [], Inference.posterior

    def noted(self, *arguments):
        fitted.append(self.model.outcome.label)
        return fit(self, *arguments)

    monkeypatch.setattr(Inference, "posterior", noted)
    endpoints = [at.Endpoint(name, at.Binary(better="lower", label=name)) for name in "xy"]
    harm = at.Harm([False, 0.99, False], endpoint="x")
    design = protocol("AB", [20, 40, 60], endpoints=endpoints, harm=harm)
    rates = {"truth": {"A": 0.3, "B": 0.3}}
    scenario = at.Scenario(**rates, endpoints=dict.fromkeys("xy", rates))
    at.simulate(design, {"s": scenario}, trials=1, seed=1)
    assert (fitted.count("x"), fitted.count("y")) == (1, 0)


def test_the_printed_tables_say_what_their_numbers_are():
    rules = {
        "superiority": {"spending": "pocock"},
        "analysis": {"testing_order": ["outcome", "other"]},
    }
    text = " ".join(str(simulated("secondary", 0.5, 0, trials=100, **rules)).split())
    assert "outcome B power (false null)" in text
    assert "other B type I error (true null)" in text
    assert "Endpoint Arm Mean outcome" in text
