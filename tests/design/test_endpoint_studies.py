"""Design studies with several endpoints, against normal theory and twoCoprimary 1.0.0."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import adaptrial as at
from adaptrial.design.joint_nulls import all_nulls, null_spaces
from adaptrial.design.theory.power import PowerCurve
from adaptrial.design.thresholds import Thresholds
from adaptrial.protocol.rescaling import rescaled
from adaptrial.simulation.characteristics.claims import truly_superior
from adaptrial.simulation.evaluation.fixed import fixed_design, threshold_for
from tests.helpers import with_control

SCORE, EVENT = at.Normal(better="higher", sd=1), at.Binary(better="lower")
TEST = {"alpha": 0.025}


def design(superiority, looks=(400,), effects=(0.3, 0.25), correlation=0.5, arms="AB", **fields):
    """Two normal endpoints, which by default are co-primary."""
    first, second = ({**dict.fromkeys(arms, each), "A": 0} for each in effects)
    scenario = at.Scenario(first, endpoints={"second": {"truth": second}}, correlation=correlation)
    return at.Protocol(
        arms=with_control(arms),
        outcome=SCORE,
        endpoints=[at.Endpoint("second", SCORE, role=fields.pop("role", "primary"))],
        schedule=at.Schedule(list(looks)),
        decisions={"superiority": superiority, **fields.pop("rules", {})},
        scenarios={"effect": scenario},
        **fields,
    )


def binary(superiority, role, **fields):
    truth = {"A": 0.5, "B": 0.35}
    return design(superiority, **{"role": role, **fields}).replace(
        outcome=EVENT,
        endpoints=[at.Endpoint("second", EVENT, role=role)],
        scenarios={"effect": at.Scenario(truth, endpoints={"second": {"truth": truth}})},
    )


def searched(protocol, with_true_claims=False):
    return all_nulls(null_spaces(protocol, with_true_claims), None, is_costly=True)


@pytest.mark.parametrize(
    ("correlation", "power", "sizes"),
    [(0, 0.600193, (284, 516)), (0.5, 0.646374, (272, 490)), (0.8, 0.682599, (260, 458))],
)
def test_co_primary_sizes_are_those_of_twocoprimary(correlation, power, sizes):
    protocol = design(TEST, correlation=correlation)
    found = PowerCurve.of(protocol, protocol.scenarios["effect"]).power(1.0)
    assert found == pytest.approx(power, abs=1e-5)
    for effects, size in zip([(0.3, 0.25), (0.2, 0.2)], sizes, strict=True):
        sizing = at.size(design(TEST, [400], effects, correlation), power=0.8, trials=0)
        assert math.ceil(sizing.theory["exact_size"] / 2) == size


@pytest.mark.parametrize(("correlation", "power"), [(0, 0.825172), (0.8, 0.855339)])
def test_co_primary_power_at_two_looks(correlation, power):
    """By four-dimensional normal integration, at rpact's bounds. The lattice is good to 0.001."""
    protocol = design(TEST, [300, 600], correlation=correlation)
    found = PowerCurve.of(protocol, protocol.scenarios["effect"]).power(1.0)
    assert found == pytest.approx(power, abs=0.001)


def test_the_theory_turns_a_correlation_to_the_direction_of_benefit():
    protocol = design(TEST, effects=(0.3, -0.25), correlation=-0.8)
    lower = at.Endpoint("second", SCORE.replace(better="lower"), role="primary")
    sizing = at.size(protocol.replace(endpoints=[lower]), power=0.8, trials=0)
    assert math.ceil(sizing.theory["exact_size"] / 2) == 260


def test_no_size_from_theory_alone_leaves_out_an_endpoint():
    correlated = binary(TEST, "primary")
    scenario = correlated.scenarios["effect"].replace(correlation=0.5)
    for protocol, reason in (
        (correlated.replace(scenarios={"effect": scenario}), "the correlation of the tests"),
        (design(TEST, arms="ABC"), "the other co-primary endpoints"),
        (design({**TEST, "endpoint": "second"}, role="secondary"), "another endpoint"),
        (at.ready_protocol("progression_and_survival"), "alpha that is passed on"),
    ):
        with pytest.raises(at.InputError, match=reason):
            at.size(protocol, "effect", trials=0)


def test_an_endpoints_planned_events_grow_with_the_trial():
    doubled = rescaled(at.ready_protocol("progression_and_survival"), 720)
    assert doubled.endpoints[0].test.events == 820


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    ("superiority", "role", "analysis", "tail"),
    [
        (0.6, "primary", {}, 0.1),  # the global null would allow 0.32
        ({"any": [0.9, {"probability": 0.9, "endpoint": "second"}]}, "secondary", {}, 0.05),
        (
            0.9,
            "secondary",
            {"testing_order": {"weights": {"outcome": 0.5, "second": 0.5}, "alpha": 0.2}},
            0.05,
        ),
    ],
    ids=["co-primary", "any", "graph"],
)
def test_calibration_reaches_the_level_of_theory(superiority, role, analysis, tail):
    """Each co-primary test has all of alpha. Two opposed tests that may each err have half."""
    protocol = binary(superiority, role, looks=[2000], analysis=analysis)
    found = at.calibrate(protocol, 0.1, between=[0.5, 0.5], trials=8000, seed=1)
    for (threshold,) in found.thresholds_by_rule.values():
        assert 0.65 * tail < 1 - threshold < 1.05 * tail
    assert not analysis or found.protocol.multiple_test.procedure.alpha == 0.1
    assert set(found.table["endpoint"]) <= {"outcome", "second"}
    assert ("testing order" in str(found)) == bool(analysis)


def test_a_binding_rule_on_another_endpoint_does_not_loosen_the_threshold():
    futility = {"probability": 0.5, "endpoint": "second", "binding": True}
    protocol = binary(0.9, "secondary", looks=[1000, 2000], rules={"futility": futility})
    protocol = protocol.replace(decisions=protocol.decisions.replace(superiority=[False, 0.9]))
    found = at.calibrate(protocol, 0.1, between=[0.5, 0.5], trials=8000, seed=1)
    assert 0.895 < found.thresholds[-1] < 0.93


def test_the_parts_of_any_keep_their_proportions_and_those_of_all_do_not():
    parts = [norm.cdf(2), {"probability": norm.cdf(3), "endpoint": "second"}]
    for key, scores in (("any", [1, 1.5]), ("all", [1, 1])):
        moved = Thresholds(design({key: parts}, role="secondary"), "protocol").at(1.0)
        found = [rule.probability for rule in moved.decisions.rules]
        assert found == pytest.approx(norm.cdf(scores), abs=0.001)


def test_each_arm_may_fail_on_its_own_endpoint_and_on_its_margin():
    claim = {"all": [0.9, {"probability": 0.9, "endpoint": "second", "margin": -0.2}]}
    protocol = design(claim, arms="ABC")
    leads = [
        np.array(
            [truth.mean[1:] - truth.mean[0] for truth in protocol.truths(null.scenario).values()]
        )
        for null in searched(protocol).values()
    ]
    on_margin = [np.isclose(each, [[0], [-0.2]], atol=1e-6) for each in leads]
    assert any((each == np.eye(2, dtype=bool)).all() for each in on_margin)
    assert any(
        each[1].all() and (lead[0] > 1).all() for each, lead in zip(on_margin, leads, strict=True)
    )


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.floats(1, 13.5), st.floats(0, 0.9), st.sampled_from([-0.2, 0.2]))
def test_every_null_of_progression_and_death_is_possible(median, correlation, drift):
    protocol = at.ready_protocol("progression_and_survival")
    pfs = {"truth": {"chemotherapy": {"median": median}, "combination": {"hazard_ratio": 1}}}
    first = protocol.scenarios["null"].replace(endpoints={"pfs": pfs}, correlation=correlation)
    protocol = protocol.replace(scenarios={"first": first})
    for null in searched(protocol, with_true_claims=True).values():
        for scenario in (null.scenario, null.space.drifting(null, drift).scenario):
            truths = protocol.truths(scenario)
            assert np.ptp(truths[null.endpoint].level) == 0
            assert truly_superior(protocol, truths).any() == (null.endpoint == "pfs")


def test_the_nulls_include_a_misleading_surrogate():
    protocol = at.ready_protocol("stroke_early_score")
    truths = [protocol.truths(null.scenario) for null in searched(protocol).values()]
    assert all(np.ptp(each["outcome"].level) == 0 for each in truths)
    assert min(np.diff(each["day_30"].level)[0] for each in truths) < math.log(0.5)


def with_visits():
    truth = {"A": 0, "B": 0.4}
    return at.Protocol(
        arms=with_control("AB"),
        outcome=at.Normal(better="higher", visits={"first": 10, "last": 40}),
        schedule=at.Schedule([60, 160], lag=40),
        decisions={"superiority": 0.98},
        scenarios={"effect": at.Scenario(truth, sd=1, correlation=0.7)},
    )


@pytest.mark.end_to_end
def test_stress_finds_that_a_shared_link_breaks():
    truth = {"truth": {"A": 0, "B": 0.5}, "sd": 1}
    score = at.Normal(better="higher")
    protocol = at.Protocol(
        arms=with_control("AB"),
        outcome=score,
        endpoints=[at.Endpoint("early", score, role="early", lag=0, link="shared")],
        schedule=at.Schedule([120, 160], by="randomized", lag=90),
        decisions={"superiority": 0.99},
        scenarios={"s": at.Scenario(**truth, endpoints={"early": truth}, correlation=0.9)},
    )
    found = at.stress(protocol, alpha=0.05, trials=1000, seed=1)
    assert "Misleading surrogate" in found.breaks
    assert "As planned" not in found.breaks
    assert {"No correlation", "Strong correlation"} < set(found.table["stress"])


@pytest.mark.end_to_end
def test_stress_moves_progression_and_death_together():
    table = at.stress(at.ready_protocol("progression_and_survival"), trials=100, seed=1).table
    assert {"Wrong distribution", "Rising hazard of pfs", "Seasons"} < set(table["stress"])
    assert table["power"].isna().sum() == 1  # under the other nulls


def test_designs_with_and_without_an_endpoint_are_compared():
    both = design(TEST, correlation=0)
    designs = {"both": both, "one": both.replace(endpoints=None, scenarios={})}
    table = at.compare(designs, trials=2000, seed=1).table
    expected = [0.600193, norm.cdf(3 - norm.ppf(0.975))]
    assert (abs(table["power_any"] - expected) < 3.5 * table["power_any_mcse"]).all()
    assert table["p_familywise_error"].notna().tolist() == [True, False]
    varied = at.compare(both, vary={"endpoints.second.sd": [1, 2]}, trials=100, seed=1)
    assert [each.outcomes["second"].sd for each in varied.designs.values()] == [1, 2]


def test_what_is_for_one_endpoint_is_refused():
    protocol = binary(0.975, "secondary", looks=[20])
    with pytest.raises(at.InputError, match="several endpoints"):
        at.exact(protocol)
    with pytest.raises(at.InputError, match="several endpoints"):
        at.calibrate(protocol, bound=True)
    with pytest.raises(at.ProtocolError, match="one is needed"):
        at.calibrate(protocol.replace(scenarios={}))


def test_exact_follows_a_harm_rule():
    protocol = binary(0.975, "secondary", looks=[10, 20], rules={"harm": 0.8})
    scenarios = {"worse": at.Scenario({"A": 0.3, "B": 0.6})}
    protocol = protocol.replace(endpoints=None, scenarios=scenarios)
    simulated = at.simulate(protocol, trials=4000, seed=1).metric("p_harm")["worse"]
    assert at.exact(protocol).table["p_harm"][1] == pytest.approx(simulated, abs=0.025)


def test_the_fixed_design_keeps_the_harm_rule_and_the_visits():
    fixed = fixed_design(at.ready_protocol("critical_care"))
    assert list(fixed.decisions.stated) == ["superiority", "harm"]
    fixed = fixed_design(with_visits())
    assert (fixed.schedule.size, fixed.endpoint_names) == (
        with_visits().schedule.size,
        ("outcome", "first"),
    )


def test_the_fixed_design_is_matched_on_superiority_and_not_on_harm():
    harm = {"probability": 0.999, "margin": 0.2}
    fixed = fixed_design(binary(0.9, "safety", looks=[200, 400], rules={"harm": harm}))
    null = {"truth": {"A": 0.5, "B": 0.5}}
    scenarios = {"null": at.Scenario(**null, endpoints={"second": null})}
    assert threshold_for(fixed, scenarios, 0.1, 4000, seed=1) == pytest.approx(0.9, abs=0.02)


def test_an_approximation_is_checked_on_each_endpoint_that_is_read(monkeypatch):
    """A stand-in for NUTS knows one arm on the second endpoint, which narrows it by about √2."""
    from adaptrial.simulation import approximation

    protocol, real = binary(0.975, "primary", looks=[60]), approximation.Inference
    sure = protocol.replace(
        endpoints=[protocol.endpoints[0].replace(priors={"B": at.Beta(500, 500)})]
    )

    def stand_in(model, method):
        is_second = model is protocol.for_endpoint("second").model
        return real(sure.for_endpoint("second").model if is_second else model, "laplace")

    monkeypatch.setattr(approximation, "Inference", stand_in)
    figures = at.check_approximation(protocol, looks=4, seed=1).figures
    assert figures["p_best_gap"].value > 0.001
    assert figures["width_ratio"].value > 1.1  # it would be 1 on the primary endpoint alone


def test_labels_name_the_nulls_and_change_no_number():
    plain = design(0.9)
    labeled = plain.replace(
        outcome=SCORE.replace(label="pain"),
        endpoints=[at.Endpoint("second", SCORE.replace(label="sleep"), role="primary")],
    )
    first, second = (at.calibrate(p, 0.2, trials=1000, seed=1).table for p in (plain, labeled))
    assert "all at the null on sleep; far better on pain" in set(second["pattern"])
    assert first.drop(columns="pattern").equals(second.drop(columns="pattern"))
