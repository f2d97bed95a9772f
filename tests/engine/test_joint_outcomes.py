"""Several endpoints of one participant, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from tests.helpers import with_control
from tests.new_family.gamma import GammaOutcome
from tests.sampled import assert_distributed, assert_share, design, participants

BINARY, NORMAL = at.Binary(better="lower", unit="months"), at.Normal(better="higher")
SURVIVAL = at.TimeToEvent(better="longer", unit="months")
RATES, STANDARD = {"A": 0.3, "B": 0.2}, {"truth": {"A": 0, "B": 0}, "sd": 1}
MEDIANS = {"A": {"median": 6}, "B": {"hazard_ratio": 0.5}}
MEANS = {"A": 2, "B": 3}

# Each with its scenario, and the distribution on arm B.
MARGINALS = {
    "binary": (BINARY, {"truth": RATES}, stats.bernoulli(0.2)),
    "normal": (NORMAL, {"truth": MEANS, "sd": {"A": 1, "B": 2}}, stats.norm(3, 2)),
    "skewed": (NORMAL, {"truth": MEANS, "sd": 2, "skew": -1.5}, stats.pearson3(-1.5, 3, 2)),
    "log-normal": (
        at.LogNormal(better="lower"),
        {"truth": MEANS, "sd": 0.5},
        stats.lognorm(0.5, scale=3),
    ),
    "t": (
        at.StudentT(better="lower"),
        {"truth": MEANS, "sd": 2, "freedom": 4},
        stats.t(4, 3, 2 * np.sqrt(0.5)),
    ),
    "bounded": (
        at.Bounded(better="lower", range=[0, 10]),
        {"truth": MEANS, "sd": np.sqrt(21 / 11)},
        stats.beta(3, 7, scale=10),
    ),
    "Poisson": (
        at.Count(better="lower"),
        {"truth": MEANS, "dispersion": 0, "exposure": 2},
        stats.poisson(6),
    ),
    "negative binomial": (
        at.Count(better="lower"),
        {"truth": MEANS, "dispersion": 0.5},
        stats.nbinom(2, 0.4),
    ),
    "ordinal": (
        at.Ordinal(better="lower", levels=[0, 1, 2]),
        {"truth": {"A": {"probabilities": [0.5, 0.25, 0.25]}, "B": {"odds_ratio": 3}}},
        stats.rv_discrete(values=([0, 1, 2], [0.25, 0.25, 0.5])),
    ),
    "Weibull": (
        SURVIVAL,
        {"truth": MEDIANS, "shape": 2},
        stats.weibull_min(2, scale=6 / np.sqrt(0.5 * np.log(2))),
    ),
}


@pytest.mark.parametrize("family", MARGINALS)
def test_each_family_keeps_its_marginal_within_the_copula(family):
    outcome, own, marginal = MARGINALS[family]
    protocol = design(NORMAL.replace(unit="months"), at.Endpoint("other", outcome), size=20_000)
    scenario = at.Scenario(**STANDARD, accrual=10, correlation=0.7, endpoints={"other": own})
    data = participants(protocol, scenario).query("arm == 'B'")
    values = data.other_time if family == "Weibull" else data.other
    assert_distributed(values, marginal.cdf)
    cut = marginal.ppf(0.4)
    limits = [0.5, stats.norm.ppf(marginal.cdf(cut))]
    both = stats.multivariate_normal.cdf(limits, cov=[[1, 0.7], [0.7, 1]])
    assert_share((data.outcome <= 0.5) & (values <= cut), both)


def three(*outcomes, **schedule):
    primary, *others = outcomes
    return design(primary, *map(at.Endpoint, ("second", "third"), others), **schedule)


def test_correlations_by_pair_leave_the_other_pairs_independent():
    endpoints = {"second": STANDARD, "third": STANDARD}
    pairs = {"third": {"outcome": -0.6, "second": 0.3}}
    scenario = at.Scenario(**STANDARD, endpoints=endpoints, correlation=pairs)
    data = participants(three(NORMAL, NORMAL, NORMAL), scenario)
    expected = [[1, 0, -0.6], [0, 1, 0.3], [-0.6, 0.3, 1]]
    assert np.allclose(data[["outcome", "second", "third"]].corr(), expected, atol=4 / 200)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"correlation": -0.6}, "correlation: .* not positive definite. Among 3 .* -0.5"),
        ({"correlation": {"outcome": {"second": 0.9, "third": 0.9}}}, "left out has 0"),
        ({"correlation": {"outcome": {"secnd": 0.1}}}, "outcome.secnd: no such .*'second'"),
        ({"correlation": {"third": {"third": 0.1}}}, "with itself"),
        ({"correlation": {"third": {"second": 0.1}, "second": {"third": 0.2}}}, "differs from"),
        ({"correlation": 0.2, "resample": {"A": [0], "B": [1]}}, "not supported with outcome"),
    ],
)
def test_a_correlation_that_cannot_be_is_refused_when_the_protocol_is_built(fields, message):
    scenario = at.Scenario(**STANDARD, endpoints={"second": STANDARD, "third": STANDARD}, **fields)
    with pytest.raises(at.ProtocolError, match=message):
        three(NORMAL, NORMAL, NORMAL).replace(scenarios={"bad": scenario})


def test_one_endpoint_has_no_correlation():
    with pytest.raises(at.ProtocolError, match="only one"):
        design(BINARY).replace(scenarios={"bad": at.Scenario(RATES, correlation=0.3)})


def test_a_family_with_no_quantile_function_serves_but_is_not_correlated(monkeypatch):
    monkeypatch.setattr("adaptrial.protocol.scenarios.scenario.OUTCOMES", (GammaOutcome,))
    protocol = three(NORMAL, NORMAL, GammaOutcome(better="lower"))
    endpoints = {"second": STANDARD, "third": {"truth": MEANS, "cv": 0.5}}
    scenario = at.Scenario(
        **STANDARD, endpoints=endpoints, correlation={"outcome": {"second": 0.5}}
    )
    data = participants(protocol, scenario).query("arm == 'B'")
    assert_distributed(data.third, stats.gamma(4, scale=0.75).cdf)
    with pytest.raises(at.ProtocolError, match="third, whose family has no quantile function"):
        protocol.truths(scenario.replace(correlation=0.5))


def test_covariates_have_one_distribution_and_an_effect_on_each_endpoint():
    adjusted = NORMAL.replace(covariates=["age", "sex"])
    covariates = {
        "age": {"mean": 60, "sd": 10, "effect": 0.1},
        "sex": {"levels": {"f": 0.7, "m": 0.3}},
    }
    own = {**STANDARD, "covariates": {"sex": {"effect": {"m": 2}}}, "drift": 1}
    scenario = at.Scenario(**STANDARD, covariates=covariates, endpoints={"second": own})
    protocol = three(NORMAL, adjusted)
    data = participants(protocol, scenario)
    columns = np.c_[np.ones(len(data)), data.age - 60, data.sex - 0.3, data.index / len(data) - 0.5]
    slopes = np.linalg.lstsq(columns, data[["outcome", "second"]])[0].T
    errors = np.sqrt(np.diag(np.linalg.inv(columns.T @ columns)))
    assert (np.abs(slopes - [[0, 0.1, 0, 0], [0, 0, 2, 1]]) < 4 * errors).all()
    told = "second, A 0, B 0 (SD 1, drifting by 1 over the trial, sex with an effect of 2 for m)"
    assert told in scenario.describe(protocol.truth(scenario))
    other = {"second": {**STANDARD, "covariates": {"age": {"sd": 5}}}}
    with pytest.raises(at.ProtocolError, match=r"second.covariates.age.sd: is for the whole trial"):
        protocol.truths(scenario.replace(endpoints=other))


def test_categories_that_only_a_further_endpoint_lists_are_simulated():
    adjusted = NORMAL.replace(covariates=["site"], categorical={"site": ["x", "y", "z"]})
    scenario = at.Scenario(**STANDARD, endpoints={"second": STANDARD})
    assert_share(participants(three(NORMAL, adjusted), scenario).site == 2, 1 / 3)


def test_one_who_does_not_adhere_fares_as_on_control_on_every_endpoint():
    sure = {"truth": {"A": 0, "B": 1}}
    scenario = at.Scenario(**sure, adherence=0.7, endpoints={"second": sure})
    data = participants(three(BINARY, BINARY), scenario).query("arm == 'B'")
    assert (data.outcome == data.second).all()
    assert_share(data.second, 0.7)


def test_each_endpoint_has_its_own_design_prior_changes_or_generator():
    def by_place(rng, who):
        return who.place % 2

    changing = {"truth": {"A": 0, "B": 0}, "changes": [{"after": 50, "truth": {"A": 1, "B": 1}}]}
    endpoints = {"second": changing, "third": {"truth": RATES, "generator": by_place}}
    data = participants(
        three(BINARY, BINARY, BINARY, size=80), at.Scenario(RATES, endpoints=endpoints)
    )
    assert (data.second == (data.index >= 50)).all()
    assert (data.third == data.index % 2).all()
    protocol = three(BINARY, BINARY, size=400).replace(
        decisions=at.Decisions(superiority={"endpoint": "second", "probability": 0.5})
    )
    uncertain = {"truth": {"A": 0.3, "B": 0.9}, "prior": {"B": at.Beta(1, 1)}}
    simulation = at.simulate(
        protocol, at.Scenario(RATES, endpoints={"second": uncertain}), trials=500, seed=1
    )
    assert_share(simulation.per_trial().decision == "superiority", 0.3)


def test_one_who_leaves_loses_every_later_outcome():
    endpoints = [
        at.Endpoint("early", BINARY, delay=1),
        at.Endpoint("late", BINARY, delay=6),
        at.Endpoint("optional", BINARY),
        at.Endpoint("survival", SURVIVAL),
    ]
    truths = {name: {"truth": RATES} for name in ("early", "late")}
    truths |= {"optional": {"truth": RATES, "dropout": 0.5}, "survival": {"truth": MEDIANS}}
    scenario = at.Scenario(RATES, accrual=100, dropout={"A": 0.2, "B": 0}, endpoints=truths)
    data = participants(design(BINARY, *endpoints, delay=3), scenario)
    assert data.query("arm == 'B'").late.notna().all()
    data = data.query("arm == 'A'")
    known = data.notna()
    for name, share in {
        "early": 0.8 ** (1 / 3),
        "outcome": 0.8,
        "late": 0.64,
        "optional": 0.4,
    }.items():
        assert_share(known[name], share)
    assert (known.early >= known.outcome).all()
    assert (known.outcome >= (known.late | known.optional)).all()
    censored = data[data.survival == 0]
    assert (censored.outcome.isna() == (censored.survival_time <= 3)).all()
    leaving = -np.log(0.8) / 3
    assert_share(data.survival == 0, leaving / (leaving + np.log(2) / 6))


def test_a_hazard_of_dropout_loses_assessments_and_censors_the_primary_time():
    protocol = design(SURVIVAL, at.Endpoint("score", BINARY, delay=4))
    scenario = at.Scenario(MEDIANS, accrual=100, dropout=0.1, endpoints={"score": {"truth": RATES}})
    data = participants(protocol, scenario)
    assert_share(data.score.notna(), np.exp(-0.4))
    censored = data[data.outcome == 0]
    assert (censored.score.isna() == (censored.outcome_time <= 4)).all()


@pytest.mark.parametrize("other", [at.Endpoint("x", SURVIVAL), at.Endpoint("x", BINARY, delay=2)])
def test_any_endpoint_in_calendar_time_needs_an_accrual(other):
    own = {"truth": RATES if other.delay else MEDIANS}
    with pytest.raises(at.ProtocolError, match=r"scenarios.\w+.accrual: is required"):
        at.simulate(design(BINARY, other), at.Scenario(RATES, endpoints={"x": own}), trials=1)


TIMED = {
    "sums": ({"lag": 20}, [{"lag": 60}, {"lag": 0}], {}),
    "lags": ({"lag": 20}, [{"lag": 60}, {"lag": 0}], {"dropout": 0.05}),
    "delays": ({"delay": 2}, [{"delay": 5}, {"delay": 1}], {"dropout": 0.1, "accrual": 20}),
}


@pytest.mark.parametrize("timing", TIMED)
def test_a_replay_of_the_exported_trial_ends_as_the_simulation_did(timing, small_batches):
    schedule, waits, fields = TIMED[timing]
    protocol = at.Protocol(
        arms=with_control("AB"),
        outcome=BINARY,
        endpoints=[
            at.Endpoint("slow", BINARY, role="primary", **waits[0]),
            at.Endpoint("quick", BINARY, role="primary", **waits[1]),
        ],
        schedule=at.Schedule([100, 200, 300], by="randomized", **schedule),
        decisions=at.Decisions(superiority=0.8),
    )
    endpoints = {"slow": {"truth": RATES}, "quick": {"truth": RATES}}
    scenario = at.Scenario(RATES, correlation=0.5, endpoints=endpoints, **fields)
    simulation = at.simulate(protocol, {"s": scenario}, trials=6, seed=1)
    trials = simulation.per_trial()
    assert trials.look.nunique() > 1
    for trial, row in enumerate(trials.itertuples()):
        found = at.interim(protocol, simulation.trial_data("s", trial), final=row.look == 3)
        assert (found.look, found.decision) == (row.look, row.decision)
