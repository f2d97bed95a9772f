"""The mixed model as the primary analysis of simulated and real trials."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import interpolate, stats

import adaptrial as at
from tests.repeated_measures import VISITS, design, primary, wide

LAGS = {"v1": 20, "v2": 40, "v3": 60}
SPENDING = {"spending": "pocock"}
SEQUENTIAL = {
    "fixed": {},
    "adaptive": {"allocation": at.Thompson(floor=0.15, burn_in=40)},
    "late arm": {"arms": ["A", "B", at.Arm("C", opens_at=100)]},
}


def simulated(protocol, trials, effect=0.5, **options):
    truth = {arm: effect * (arm != "A") for arm in protocol.arm_names}
    scenario = at.Scenario(truth, sd=1, correlation=0.8, dropout=0.2)
    return at.simulate(protocol, {"s": scenario}, trials=trials, seed=1, progress=False, **options)


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", SEQUENTIAL)
def test_the_test_that_is_powered_is_the_one_reported(name):
    protocol = design([40, 90, 140], visits=LAGS, lag=60, superiority=SPENDING, **SEQUENTIAL[name])
    simulation = simulated(protocol, 4, effect=0.3, estimators=["primary"])
    results = [
        at.analyze(protocol, simulation.trial_data("s", trial), methods="primary")
        for trial in range(4)
    ]
    found = simulation.to_dict()["scenarios"]["s"]
    claims = [result.decision == "superiority" for result in results]
    assert found["p_superiority"]["value"] == np.mean(claims)
    rows = [row for each in results for row in each.rows if (row.arm, row.versus) == ("B", "A")]
    assessed = (
        simulation.estimates().query("arm == 'B' and versus == 'A'").set_index("figure")["value"]
    )
    assert assessed["bias"] == pytest.approx(np.mean([row.estimate for row in rows]) - 0.3)
    assert assessed["width"] == pytest.approx(np.mean([row.upper - row.lower for row in rows]))


def test_a_look_reads_the_visits_of_those_who_are_pending():
    """With n of N complete, a mean's variance is σ² / n × (1 − ρ² (1 − n / N))."""
    protocol = design([60, 200], visits={"v2": 1, "v3": 61}, lag=61, superiority=SPENDING)
    data = wide(np.random.default_rng(1), 122, leaving=1e-9)[:121]
    data.loc[60:, "v3"], data.loc[120, "v2"] = np.nan, np.nan
    step = at.interim(protocol, data)._replay.looks[-1]
    result = at.analyze(design([121], visits=VISITS[1:]), data, methods="primary", final=True)
    matrix = result.details["visit_covariance"][VISITS[1:]].to_numpy()
    squared = matrix[0, 1] ** 2 / matrix.diagonal().prod()
    assert step.scores.information[-1, 0, 1] == pytest.approx(60 / (1 - squared / 2))
    one_sided = result.details["visits"]["p_value"].iloc[-1] / 2
    assert abs(step.scores.z()[0, 1]) == pytest.approx(-stats.norm.ppf(one_sided))


def test_dropout_that_follows_earlier_visits():
    data = wide(np.random.default_rng(2), 1000, effect=0.5, selective=True)
    result = at.analyze(design([1000], analysis={}), data, methods=["primary", "sample_mean"])
    mixed, alone = (row for row in result.rows if row.versus)
    assert mixed.valid
    assert mixed.lower < 0.5 < mixed.upper
    assert alone.upper < 0.5
    assert "according to earlier visits" in alone.note
    assert any("missing at random" in note for note in result.notes)
    assert set(result.estimates["endpoint"]) == {"outcome"}


def test_tipping_points_pass_through_the_primary_estimate():
    """With monotone dropout and slopes by visit, least squares gives the predictions."""
    data = wide(np.random.default_rng(3), 200, effect=0.8, leaving=0.3, selective=True)
    plan = {"covariates": ["baseline"], "covariates_by_visit": True}
    protocol = design([200], visits=["v1", "v2"], analysis=plan)
    result = at.analyze(protocol, data, methods="primary")
    missing = data[data["v2"].isna()]
    predicted = smf.ols("v2 ~ arm + baseline + v1", data).fit().predict(missing)
    a, b = predicted.groupby(missing["arm"]).mean()
    grid = result.tipping_points()
    at_mar = interpolate.griddata(
        grid[["assumed_arm", "assumed_versus"]], grid[["estimate", "lower"]], [(b, a)]
    )
    row = result.rows[-1]
    assert at_mar[0] == pytest.approx([row.estimate, row.lower], abs=5e-3)
    assert any(f"on B (predicted {b:.2f}"[:-1] in note for note in result.notes)


@pytest.mark.parametrize(("treated", "is_valid"), [(40, False), (150, True)])
def test_one_covariance_is_not_valid_for_a_small_arm_that_varies_more(treated, is_valid):
    data = wide(np.random.default_rng(5), 300)
    data = data[(data["arm"] == "A") | (data.groupby("arm").cumcount() < treated)]
    data.loc[data["arm"] == "B", VISITS] *= 2
    protocol = design([len(data)], allocation={"ratios": {"A": 150, "B": treated}})
    row = primary(protocol, data.sample(frac=1, random_state=1))
    assert row.valid == is_valid
    assert is_valid or "one covariance matrix" in row.note


@pytest.mark.end_to_end
def test_the_report_has_the_visits():
    result = at.analyze(design([40]), wide(np.random.default_rng(6), 40), methods="primary")
    assert {"visits", "visit_covariance"} <= set(result.report().tables)


def test_log_normal_visits_are_modeled_on_the_log_scale():
    data = wide(np.random.default_rng(4), 40)
    logs = primary(design([40]), data)
    data[VISITS] = np.exp(data[VISITS])
    ratio = primary(design([40], family=at.LogNormal), data)
    assert np.log([ratio.lower, ratio.upper]) == pytest.approx([logs.lower, logs.upper])


def test_a_scenario_states_only_what_differs_at_an_earlier_visit():
    protocol = design([4000], visits=LAGS, lag=60, analysis={})
    first = {"v1": {"truth": {"A": 5, "B": 5}}}
    scenario = at.Scenario({"A": 0, "B": 1}, sd=2, correlation=0.5, endpoints=first)
    data = at.simulate(protocol, {"s": scenario}, trials=1, seed=1).trial_data("s", 0)
    by_arm = data.groupby("arm")[["v1", "v2", "outcome"]]
    error = 4 * 2 / np.sqrt(2000)
    np.testing.assert_allclose(by_arm.mean(), [[5, 0, 0], [5, 1, 1]], atol=error)
    np.testing.assert_allclose(by_arm.std(), 2, atol=error / np.sqrt(2))
