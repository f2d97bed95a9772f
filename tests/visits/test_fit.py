"""The mixed model for repeated measures, beside R's and beside its formulas."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats

import adaptrial as at
from adaptrial.models.frequentist.mmrm import Mmrm
from tests.helpers import protocol, real_data
from tests.repeated_measures import VISITS, batch, design, primary, wide

FOLDER = Path(__file__).parents[1] / "estimators" / "r"


def last_contrast(data):
    return (data.mean_of(1) - data.mean_of(0))[None]


@pytest.mark.parametrize(
    ("method", "error"), [(None, 1.719443), ("satterthwaite", 1.706879)], ids=["kr", "satt"]
)
def test_fev_matches_the_mmrm_package(method, error):
    """mmrm 0.3.18, with its linear Kenward-Roger. Its optimizer is good to about 1e-3."""
    columns = {"participant": "USUBJID", "arm": "ARMCD", "visit": "AVISIT", "outcome": "FEV1"}
    fev = protocol(
        [at.Arm("PBO", control=True), "TRT"],
        [200],
        outcome=at.Normal(better="higher", visits=["VIS1", "VIS2", "VIS3", "VIS4"]),
        analysis={"covariates": ["FEV1_BL"], "degrees_of_freedom": method},
        data={"columns": columns},
    )
    result = at.analyze(fev, real_data("fev_visits.csv"), methods="primary")
    last, row = result.details["visits"].iloc[-1], result.rows[-1]
    found = last["estimate"], last["standard_error"], last["df"]
    assert found == pytest.approx((5.012058, error, 134.369), rel=1e-4)
    limits = stats.t.interval(0.95, 134.369, 5.012058, error)
    assert (row.lower, row.upper) == pytest.approx(limits, abs=1e-3)
    assert row.valid
    matrix = result.details["visit_covariance"].set_index("visit").to_numpy()
    assert matrix.diagonal() == pytest.approx([42.78996, 26.54439, 19.11804, 99.70865], rel=2e-4)
    between = [15.43105, 7.96928, 16.48887, 4.53727, 9.99426, 7.69718]
    assert matrix[np.triu_indices(4, 1)] == pytest.approx(between, rel=2e-4)
    assert "3430.08" in result.detail_tables[2].finding


def test_the_last_fev_visit_alone_is_the_analysis_of_covariance():
    """Where the earlier visits are empty. The figures are R's lm."""
    long = pd.read_csv(real_data("fev_visits.csv"))
    long.columns = ["participant", "arm", "visit", "baseline", "outcome"]
    long.loc[long["visit"] != "VIS4", "outcome"] = np.nan
    fev = design([200], ["PBO", "TRT"], ["VIS1", "VIS2", "VIS3", "VIS4"])
    result = at.analyze(fev, long, methods="primary")
    last = result.details["visits"].iloc[-1]
    assert (last["estimate"], last["standard_error"]) == pytest.approx((4.825644, 1.723126))
    assert "analysis of VIS4 alone" in result.rows[-1].note
    assert any("VIS1, VIS2 and VIS3" in note for note in result.notes)


@pytest.mark.parametrize("slopes", ["common", "by_visit"])
def test_three_arms_and_strata_match_gls(slopes):
    """nlme 3.1-170, with corSymm and varIdent (see r/visits.R)."""
    expected = json.loads((FOLDER / "visits.json").read_text())[slopes]
    plan = {
        "covariates": ["baseline", "site"],
        "degrees_of_freedom": "satterthwaite",
        "covariates_by_visit": slopes == "by_visit",
    }
    three = design([60], "ABC", analysis=plan)
    details = at.analyze(three, FOLDER / "visits.csv", methods="primary").details
    for name in ("estimate", "standard_error"):
        assert list(details["visits"][name]) == pytest.approx(expected[name], abs=1e-4)
    matrix = details["visit_covariance"][VISITS].to_numpy()
    assert matrix.ravel() == pytest.approx(expected["covariance"], rel=1e-4)


def test_complete_data_give_the_exact_t_test():
    """With slopes by visit it is a multivariate regression, whose tests are each visit's own."""
    data = wide(np.random.default_rng(1), 14, leaving=1e-9, effect=1)
    plan = {"covariates": ["baseline"], "covariates_by_visit": True}
    row = primary(design([14], analysis=plan), data)
    ols = sm.OLS.from_formula("v3 ~ arm + baseline", data).fit()
    assert (row.lower, row.upper) == pytest.approx(tuple(ols.conf_int().iloc[1]), rel=1e-4)
    assert row.p_value == pytest.approx(ols.pvalues.iloc[1], rel=1e-3)


def test_the_weighted_fit_is_weighted_gls_with_a_sandwich():
    """Worked directly, on the stacked values of all participants."""
    rng = np.random.default_rng(2)
    data, weights = batch(rng, 1, 200), rng.uniform(0.3, 3, (1, 200))
    fit, (seen,) = Mmrm.fit(data), data.attended
    who, visit = np.nonzero(seen)
    x = np.c_[np.eye(6)[3 * data.arm[0, who] + visit], data.covariates[0, who]]
    blocks = (
        w * np.linalg.inv(fit.covariance[0][s][:, s]) for w, s in zip(weights[0], seen, strict=True)
    )
    lever = x.T @ linalg.block_diag(*blocks)
    lever, y, contrast = (
        np.linalg.solve(lever @ x, lever),
        data.values[0][seen],
        last_contrast(data),
    )
    influence = np.bincount(who, (contrast @ lever)[0] * (y - x @ lever @ y))
    found = fit.robust_estimates(contrast, weights, np.ones((1, 2)), kenward_roger=False)
    assert found.value == pytest.approx((contrast @ lever @ y)[None])
    assert 1 < found.variance[0, 0] / (influence @ influence) < 1.04  # for leverages near 0.02


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(4, 30), st.sampled_from([1e-6, 1.0, 1e6]))
def test_a_fit_ignores_units_and_the_rest_of_its_batch(seed, size, unit):
    data = batch(np.random.default_rng(seed), 4, size, leaving=0.2)
    together = np.array(Mmrm.fit(data).estimates(last_contrast(data)))[..., 2]
    moved = replace(data.take([2]), values=(data.values[2:3] + 1000) * unit)
    alone = np.array(Mmrm.fit(moved).estimates(last_contrast(data)))[..., 0]
    np.testing.assert_allclose(alone / [[unit], [unit**2], [1]], together, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize(
    "spoil",
    [lambda d: np.nan, lambda d: 0.0, lambda d: d["v2"], lambda d: d["v1"].where(d.index < 3)],
    ids=["empty", "constant", "a copy", "sparse"],
)
def test_a_visit_that_cannot_be_fitted_is_left_out_and_named(spoil):
    data = wide(np.random.default_rng(3), 40)
    data = data[data["v2"].notna()].reset_index(drop=True)
    row = primary(design([len(data)]), data.assign(v1=spoil))
    without = primary(design([len(data)], visits=VISITS[1:]), data)
    assert "could not be fitted with v1," in row.note
    assert (row.lower, row.upper) == pytest.approx((without.lower, without.upper), rel=1e-5)


def test_no_number_is_given_without_the_last_visit():
    data = wide(np.random.default_rng(4), 30)
    lacking = primary(design([30]), data.assign(v3=data["v3"].where(data["arm"] == "A")))
    alike = primary(design([30]), data.assign(v3=1.0))
    assert np.isnan([lacking.estimate, lacking.p_value, alike.estimate, alike.p_value]).all()
    assert "no outcome" in lacking.note
    assert "too alike" in alike.note
