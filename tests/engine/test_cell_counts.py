"""Several binary endpoints, drawn as counts of their patterns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.models.truth.patterns import pattern_probabilities, patterns
from adaptrial.simulation.batch import TrialBatch, scenario_setups
from tests.helpers import with_control
from tests.sampled import assert_share

BINARY = at.Binary(better="lower")
MATRIX = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])
PAIRS = {"outcome": {"second": 0.8, "third": -0.3}}


def test_at_even_rates_the_patterns_follow_the_arcsine_formula():
    """Three normal variables are all above 0 with the probability 1/8 + Σ asin(r) / 4π."""
    signs = 2 * patterns(3) - 1
    expected = [
        1 / 8 + np.arcsin(np.triu(MATRIX * np.outer(s, s), 1)).sum() / (4 * np.pi) for s in signs
    ]
    assert pattern_probabilities(np.full((1, 3), 0.5), MATRIX)[0] == pytest.approx(
        expected, abs=2e-4
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=6), st.floats(-0.15, 0.99))
def test_the_rates_are_kept_exactly(rates, correlation):
    matrix = np.where(np.eye(len(rates)), 1, correlation)
    found = pattern_probabilities(np.array([rates]), matrix)[0]
    assert found.min() >= 0
    assert found @ patterns(len(rates)) == pytest.approx(rates, abs=1e-10)


def design(looks, lags=(None, None), lag=0, arms="AB", **parts):
    endpoints = [
        at.Endpoint("second", BINARY, role="primary", lag=lags[0]),
        at.Endpoint("third", BINARY, role="safety", lag=lags[1]),
    ]
    schedule = at.Schedule(looks, lag=lag, by="randomized")
    return at.Protocol(
        arms=with_control(arms), outcome=BINARY, endpoints=endpoints, schedule=schedule, **parts
    )


def scenario(arms="AB", second=None, **fields):
    def rates(control, treated):
        return {"truth": {arm: control if arm == "A" else treated for arm in arms}}

    endpoints = {"second": rates(0.5, 0.3) | (second or {}), "third": rates(0.1, 0.15)}
    return at.Scenario(**rates(0.4, 0.2), endpoints=endpoints, correlation=PAIRS, **fields)


def test_exported_participants_have_the_orthant_probabilities(small_batches):
    simulation = at.simulate(design([40_000]), {"s": scenario()}, trials=1, seed=1)
    assert simulation.setups["s"].by_cell
    data = simulation.trial_data("s", 0).query("arm == 'B'")
    outcomes, limits = data[["outcome", "second", "third"]], stats.norm.ppf([0.2, 0.3, 0.15])
    for pattern in patterns(3):
        signs = 2 * pattern - 1
        expected = stats.multivariate_normal.cdf(
            signs * limits, cov=MATRIX * np.outer(signs, signs)
        )
        assert_share((outcomes == pattern).all(axis=1), expected)
    assert_share(outcomes.second[: len(data) // 2], 0.3)


HARM = {"endpoint": "third", "probability": 0.9}
DESIGNS = {
    "lags": (
        design([20, 90, 160], (70, 0), 30, decisions={"superiority": 0.9, "harm": HARM}),
        scenario(),
    ),
    "spending": (
        design([80, 160], (25, 0), decisions={"superiority": {"alpha": 0.1}}),
        scenario(second={"changes": [{"after": 50, "truth": {"B": 0.2}}]}),
    ),
    "adaptive": (
        design(
            [60, 120],
            (0, 15),
            5,
            "ABC",
            allocation=at.Thompson(floor=0.1, update_every=20, burn_in=30),
            decisions={"superiority": 0.9, "harm": HARM},
        ),
        scenario("ABC", second={"drift": 0.1}, drift=-0.1, drift_shape="step"),
    ),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_the_counts_and_their_table_are_the_same_trials(name):
    """The table is cut as any other, so this checks when the counts come to be known."""
    protocol, truth = DESIGNS[name]
    batch = TrialBatch(scenario_setups(protocol, {"s": truth}, None)["s"], "s", 1, 0, fewer=60)
    assert batch.setup.by_cell
    of_sums, of_rows = batch.run(60, None, lambda: False)[0], batch.followed()[0]
    assert len(np.unique(of_sums.look)) > 1
    for field, values in of_sums.by_field().items():
        np.testing.assert_array_equal(values, getattr(of_rows, field), field)


def test_a_simulation_names_the_approximation_of_any_endpoint():
    adjusted = at.Endpoint("second", BINARY.replace(covariates=["age"]))
    protocol = design([20]).replace(endpoints=[adjusted, at.Endpoint("third", BINARY)])
    assert at.simulate(protocol, scenario(), trials=1, seed=1).approximation == "laplace"


def test_an_approximation_serves_every_endpoint():
    setup = scenario_setups(design([50]), {"s": scenario()}, "laplace")["s"]
    assert {each.inference.method for each in setup.by_endpoint.values()} == {"laplace"}


def test_a_past_trial_is_not_resampled_for_only_one_of_its_endpoints():
    with pytest.raises(at.InputError, match="not supported with several endpoints"):
        at.resampled(design([50]), "past.csv")
