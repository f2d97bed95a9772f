"""Every model, with every rule, from simulation to the final analysis."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import adaptrial as at
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.models.inference import Inference
from adaptrial.models.scales import NO_MARGIN, is_ratio
from adaptrial.simulation.batch import TrialBatch
from tests.families import FAMILIES, LEVELS, Family
from tests.helpers import assert_near, logged, row
from tests.references import REFERENCES, assert_matches

each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def quickly(protocol):
    """The way in which a simulation computes its posteriors."""
    return {"approximation": None if protocol.model.is_conjugate else "laplace"}


def every_rule(outcome):
    ratio, other = outcome.level_scale, outcome.scales[-1]
    low, high = np.clip(outcome.bounds, -100, 100)
    ratio = ratio if ratio in outcome.scales else other

    def margin(scale, size):
        value = np.exp(outcome.direction_on(scale) * size) if is_ratio(scale) else size / 4
        return {"margin": value, "scale": scale}

    return at.Decisions(
        superiority={"probability": 0.98, **margin(other, -0.02)},
        inferiority=0.01,
        futility={"probability": 0.9, **margin(ratio, 0.1)},
        equivalence={"probability": 0.9, **margin(other, 0.2)},
        worst=0.99,
        target={
            "probability": 0.01,
            "value": low + (high - low) * (0.5 - 0.45 * outcome.direction),
        },
        on_superiority="graduate",
    )


@pytest.mark.usefixtures("small_batches")
@each_family
def test_a_replay_decides_and_allocates_as_the_simulation_did(family):
    protocol = family.protocol(
        150, 3, decisions=every_rule(family.outcome), allocation=at.TopTwo(floor=0.1)
    )
    protocol = at.Protocol.from_toml(protocol.replace(scenarios={"s": family.scenario()}).to_toml())
    simulation = at.simulate(protocol, trials=2, seed=1)
    for trial, record in simulation.per_trial().iterrows():
        data = simulation.trial_data("s", trial)
        bare = data.drop(columns=data.filter(like="propensity").columns)
        look = at.interim(protocol, bare, final=record.look == 3, **quickly(protocol))
        assert (look.decision, look.look) == (record.decision, record.look)
        assert list(look.arms.status) == [record[f"status_{arm}"] for arm in "ABC"]
        replayed = look._replay.allocations[look._replay.period]
        np.testing.assert_allclose(replayed, logged(data), atol=1e-7)
    assert look.approximation == simulation.approximation


@pytest.mark.usefixtures("small_batches")
@each_family
def test_every_estimator_and_check_gives_a_result(family):
    protocol = family.protocol(200, 2, allocation=at.Information(floor=0.1))
    data = family.data(protocol)
    data.loc[[5, 50], [c for c in ("outcome", "time", "event") if c in data]] = np.nan
    methods = ["sample_mean", "posterior", "ipw", "aipw", "concurrent_ipw", "confidence_sequence"]
    result = at.analyze(
        protocol,
        data,
        methods=[*methods, "batched_ols"],
        policy="uniform",
        randomization_test=19,
        **quickly(protocol),
    )
    estimates = result.estimates
    assert set(estimates.scale) == {"mean", *protocol.outcome.scales}
    assert (estimates.estimate.between(estimates.lower, estimates.upper)).all()
    assert np.isfinite(result.tipping_points().estimate).all()
    assert result.predictive_checks().p_value.min() > 0.001
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["approximation"] in (
        "exact",
        "laplace",
    )
    assert result.sensitivity().decisions.keys() == {"protocol", "skeptical", "enthusiastic"}


@pytest.mark.usefixtures("small_batches")
@each_family
def test_a_large_trial_recovers_the_scenario(family):
    """The scenario's arithmetic, the sampler, the posterior and the estimators are all apart."""
    protocol = family.protocol(3000, 1, allocation=at.Fixed())
    found = at.simulate(
        protocol, family.scenario(), trials=50, seed=1, estimators=["primary", "posterior"]
    )
    rows = found.to_dict()["scenarios"]["scenario"]["estimates"]
    for each in rows:
        if each["bias"]["value"] is not None:
            assert abs(each["bias"]["value"]) < 0.75 * each["rmse"]["value"], each
    unknown = {each["method"] for each in rows if each["bias"]["value"] is None}
    non_collapsible = family.outcome.covariates and not family.outcome.means_give_levels
    assert unknown == ({"primary"} if non_collapsible else set())


@each_family
def test_the_other_direction_is_the_mirror_image(family):
    protocol = family.protocol(
        90, 1, arms=list("ABC"), outcome=family.outcome.replace(prior=None, periods=None)
    )
    data = family.data(protocol).iloc[:, :-3].query("arm != 'B'")
    opposite = {"higher": "lower", "lower": "higher", "longer": "shorter"}[family.outcome.better]
    p_best = [
        at.interim(two, data, final=True, **quickly(two)).arms.p_best
        for better in (family.outcome.better, opposite)
        for two in [
            protocol.replace(arms=["A", "C"], outcome=protocol.outcome.replace(better=better))
        ]
    ]
    np.testing.assert_allclose(p_best[0], 1 - p_best[1], atol=1e-6)


@each_family
def test_under_the_null_a_threshold_gives_about_its_type_one_error(family):
    """With one look and weak priors, P(better) > 0.95 is a one-sided test at 5%."""
    outcome = family.outcome.replace(hierarchical=None, periods=None, prior=None)
    protocol = family.protocol(
        200,
        1,
        arms=[at.Arm("A", control=True), "B"],
        outcome=outcome,
        decisions={"superiority": 0.95},
    )
    null = at.simulate(protocol, family.scenario([family.truth[0]] * 2), trials=2000, seed=1)
    error = null.to_dict()["scenarios"]["scenario"]["p_false_superiority"]
    assert_near(error, 0.05)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("linear", lambda d: d.assign(outcome=d.outcome + 1e9, age=d.age * 365)),
        (
            "linear",
            lambda d: d.assign(outcome=d.outcome / 1000, sex=d.sex.map({"F": "z", "M": "a"})),
        ),
        ("student_t", lambda d: d.assign(outcome=d.outcome * 1e6 - 3)),
        ("log_normal", lambda d: d.assign(outcome=d.outcome * 1000)),
        ("negative_binomial", lambda d: d.assign(exposure=d.exposure * 365)),
        ("poisson", lambda d: d.assign(exposure=d.exposure / 1000)),
        ("adjusted_survival", lambda d: d.assign(time=d.time * 32, enrolled=d.enrolled * 32)),
        ("weibull", lambda d: d.assign(time=d.time * 32, enrolled=d.enrolled * 32)),
    ],
)
def test_units_change_nothing_under_the_default_priors(name, change):
    family = FAMILIES[name]
    outcome = (
        family.outcome.replace(horizon=None) if family.outcome.follow_up.accrues else family.outcome
    )
    protocol = family.protocol(120, 2, outcome=outcome)
    data = family.data(protocol)
    before, after = (
        at.interim(protocol, d, **quickly(protocol)).history for d in (data, change(data))
    )
    np.testing.assert_allclose(before.p_best, after.p_best, atol=1e-4)


@pytest.mark.parametrize("reference", REFERENCES, ids=lambda reference: reference.file)
@pytest.mark.parametrize("approximation", ["laplace", "variational", "bootstrap"])
def test_reference_fits(reference, approximation):
    assert_matches(reference, approximation)


@pytest.mark.parametrize(
    ("outcome", "values"),
    [
        (at.Binary(better="higher", covariates=["x"]), [0] * 12),
        (at.Binary(better="higher", covariates=["x"]), [0, 1] * 6),  # arm and x both separate
        (at.Count(better="higher"), [0] * 12),
        (at.Count(better="higher"), [0] * 11 + [1_000_000]),
        (at.Ordinal(better="higher", levels=LEVELS), [0, 4] * 6),
        (at.Ordinal(better="higher", levels=LEVELS), [2] * 12),
        (at.StudentT(better="higher"), [*range(11), 1e12]),
        (at.Bounded(better="higher", range=[1, 5]), [5] * 12),
    ],
)
def test_extreme_data_give_a_finite_posterior(outcome, values):
    data = pd.DataFrame({"arm": ["A", "B"] * 6, "outcome": values, "x": [0, 1] * 6})
    protocol = at.Protocol(arms=["A", "B"], outcome=outcome, schedule=at.Schedule([12, 24]))
    arms = at.interim(protocol, data, **quickly(protocol)).arms
    assert np.isfinite(arms[["posterior_mean", "lower", "upper", "p_best"]]).all(axis=None)


def test_a_regression_waits_until_every_arm_has_data_enough():
    data = pd.DataFrame(
        {"arm": list("AAAAAABB"), "outcome": range(8), "x": [3, 1, 4, 1, 5, 9, 2, 6]}
    )
    outcome = at.Normal(better="higher", covariates=["x"])
    protocol = at.Protocol(
        arms=["A", "B"],
        outcome=outcome,
        schedule=at.Schedule([8, 16]),
        decisions={"superiority": 0.6},
    )
    look = at.interim(protocol, data)
    assert (look.decision, look.allocation) == ("continue", {"A": 0.5, "B": 0.5})
    assert "4 outcomes that differ" in " ".join(look.notes)


def test_a_period_term_removes_the_error_that_drift_causes():
    family, errors = FAMILIES["periods"], {}
    for periods in (None, "looks"):
        outcome = family.outcome.replace(periods=periods)
        protocol = family.protocol(
            600,
            5,
            outcome=outcome,
            allocation=at.Thompson(floor=0.05),
            decisions={"superiority": [False] * 4 + [0.975]},
        )
        null = at.simulate(
            protocol, family.scenario((0.4, 0.4, 0.4), drift=0.5), trials=1500, seed=1
        )
        errors[periods] = null.per_trial().false_superiority.mean()
    assert errors[None] > 2 * errors["looks"]
    assert errors["looks"] < 0.05 + 3 * np.sqrt(0.05 / 1500)  # two arms, each at 2.5%


def test_a_hierarchical_model_draws_arms_together_but_not_the_control():
    data = pd.DataFrame({"arm": np.repeat(list("ABCD"), 40)})
    data["outcome"] = np.concatenate([np.arange(40) < events for events in (6, 16, 20, 24)])
    arms, means = [at.Arm("A", control=True), *"BCD"], {}
    for scale in (None, 0.2):
        protocol = at.Protocol(
            arms=arms,
            outcome=at.Binary(better="higher", hierarchical=scale),
            schedule=at.Schedule([160]),
        )
        means[scale] = at.interim(protocol, data, **quickly(protocol)).arms.posterior_mean
    assert 0 < means[0.2].D - means[0.2].B < 0.4 * (means[None].D - means[None].B)
    assert pytest.approx(means[None].A, abs=0.01) == means[0.2].A


def test_a_mixture_in_a_regression_lets_go_of_history_that_conflicts():
    family, prior = FAMILIES["logistic"], at.Mixture([at.Beta(60, 140), "uniform"], [0.8, 0.2])
    protocol = family.protocol(600, 1, arms=[at.Arm("A", control=True, prior=prior), "B", "C"])
    (agrees,), (conflicts,) = (
        at.interim(
            protocol, family.data(protocol, truth=(rate,) * 3), approximation="laplace"
        ).borrowing
        for rate in (0.32, 0.6)
    )
    assert agrees.posterior_weight > 0.8 > 0.01 > conflicts.posterior_weight
    assert agrees.conflict_p_value > 0.05 > 0.001 > conflicts.conflict_p_value


def test_predictive_checks_show_a_wrong_model():
    for name, wrong in (("poisson", {"dispersion": 2}), ("exponential", {"shape": 2.5})):
        protocol = FAMILIES[name].protocol(600, 1)
        checks = at.interim(protocol, FAMILIES[name].data(protocol, **wrong)).predictive_checks()
        assert set(checks.kind) == {"posterior"}  # the reference prior is improper
        assert checks.p_value.min() < 0.002


def test_the_prior_predictive_of_a_uniform_prior_is_uniform():
    data = pd.DataFrame({"arm": ["A", "B"] * 500, "outcome": [1, 0, 0, 0] * 250})
    protocol = at.Protocol(
        arms=["A", "B"], outcome=at.Binary(better="higher"), schedule=at.Schedule([1000])
    )
    check = at.interim(protocol, data).predictive_checks().iloc[0]
    assert (check.kind, check.observed) == ("prior", 0.5)
    assert (check.lower, check.upper) == pytest.approx((0.025, 0.975), abs=4 * 0.156 / 2000**0.5)


def test_the_skeptic_and_the_enthusiast_by_normal_theory():
    """With a known SD and a flat prior on the control, the effect's posterior is conjugate."""
    data = pd.DataFrame({"arm": ["A", "B"] * 50, "outcome": [0, -0.45] * 50})
    protocol = at.Protocol(
        arms=[at.Arm("A", control=True), "B"],
        outcome=at.Normal(better="lower", sd=1),
        schedule=at.Schedule([100, 200]),
        decisions={"superiority": 0.98},
    )
    found = at.interim(protocol, data).sensitivity(effect=0.4)
    assert found.decisions == {
        "protocol": "superiority",
        "skeptical": "continue",
        "enthusiastic": "superiority",
    }
    held, told = (1.6449 / 0.4) ** 2, 25
    for prior, expects in (("skeptical", 0), ("enthusiastic", 0.4)):
        z = (held * expects + told * 0.45) / np.sqrt(held + told)
        assert found.arms.set_index(["prior", "arm"]).p_best[prior, "B"] == pytest.approx(
            norm.cdf(z)
        )


def test_a_ratio_margin_reads_as_a_paper_would_report_it():
    family = FAMILIES["exponential"]
    rule = {"probability": 0.9, "margin": 0.8, "scale": "hazard_ratio"}
    protocol = family.protocol(300, 1, decisions={"superiority": rule}, analysis={"level": 0.8})
    assert "its hazard ratio against the control is below 0.8" in protocol.describe()
    data = family.data(protocol)
    upper = row(
        at.analyze(protocol, data, methods="posterior"), "posterior", "C", "A", "hazard_ratio"
    ).upper
    moved = protocol.replace(decisions={"superiority": {**rule, "margin": upper}})
    assert at.interim(moved, data).rules.probability.iloc[1] == pytest.approx(0.9, abs=1e-5)


def test_a_fit_that_fails_is_counted_in_a_simulation_and_refused_in_a_trial(monkeypatch):
    family = FAMILIES["logistic"]
    protocol = family.protocol(100, 2, decisions={"superiority": 0.6})
    data = family.data(protocol)
    monkeypatch.setattr("adaptrial.models.regression.newton.MOST_STEPS", 1)
    found = at.simulate(protocol, family.scenario(), trials=40, seed=1)
    figures = found.to_dict()["scenarios"]["scenario"]
    assert figures["p_failed_fit"]["value"] == figures["p_max"]["value"] == 1
    assert "Has a fit that failed" in str(found)
    with pytest.raises(at.FitError, match="did not converge"):
        at.interim(protocol, data, approximation="laplace")


@pytest.mark.parametrize("approximation", ["variational", "bootstrap"])
def test_other_approximations_simulate_and_are_named(approximation):
    family = FAMILIES["adjusted_ordinal"]
    protocol = family.protocol(120, 2)
    found = at.simulate(protocol, family.scenario(), trials=2, seed=1, approximation=approximation)
    assert found.to_dict()["approximation"] == approximation
    data = found.trial_data("scenario", 1)
    own, laplace = (
        at.interim(protocol, data, approximation=name).history
        for name in (approximation, "laplace")
    )
    np.testing.assert_allclose(own.allocation[:3], logged(data)[-1], atol=1e-7)
    np.testing.assert_allclose(own.p_best, laplace.p_best, atol=0.07)


@pytest.mark.parametrize("name", ["binary", "poisson", "exponential"])
def test_laplace_has_the_exact_posteriors_tails(name):
    """At 33 an arm, a curve at the mode would give normal scores that are 3% to 4% too small."""
    family = FAMILIES.get(name) or Family(at.Binary(better="higher"), (0.3, 0.35, 0.55))
    protocol = family.protocol(300, 3)
    plan = SimulationSetup.of(protocol, family.scenario(), "laplace")
    step = next(TrialBatch(plan, "", 1, 0).periods()).step
    control = step.before.trial_status.control
    rough, exact = (
        posterior.p_leads(~control, control, NO_MARGIN)[:, 1:]
        for posterior in (
            step.posterior,
            Inference(protocol.model, "exact").posterior(step.before.observed),
        )
    )
    deciding = (exact > 0.97) & (exact < 0.998)
    assert deciding.sum() > 30
    assert np.mean(norm.ppf(rough[deciding]) / norm.ppf(exact[deciding])) == pytest.approx(
        1, abs=0.02
    )
