"""A family that the package has never seen works everywhere, once `OUTCOMES` lists it.

Truth is gamma theory: a mean of n outcomes has a gamma distribution, so its log has a variance of
about cv² / n, and the ratio of two such means has an F distribution.
"""

import tomllib

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from jsonschema import Draft7Validator
from scipy import stats

import adaptrial as at
from adaptrial.design.null_space import NullSpace
from adaptrial.estimators import ESTIMATORS
from adaptrial.models import OUTCOMES
from adaptrial.protocol.storage.schema import json_schema
from tests.conduct.trials import as_file
from tests.helpers import assert_near, row
from tests.new_family.gamma import GammaOutcome

pytestmark = [pytest.mark.end_to_end, pytest.mark.xdist_group("new_family")]

SIZE, CV, RATIO = 80, 0.6, 0.7
TEXT = f"""
outcome = {{ type = "gamma", better = "lower", inference = "laplace" }}
arms = [{{ name = "usual", control = true }}, "new"]
allocation = {{ block_size = 2 }}
schedule = {{ looks = [{SIZE}] }}
decisions = {{ superiority = 0.975 }}
analysis = {{ scale = "mean_ratio" }}

[scenarios.effect]
truth = {{ usual = 1000, new = {1000 * RATIO} }}
cv = {CV}
"""


@pytest.fixture(scope="module", autouse=True)
def registered():
    OUTCOMES.append(GammaOutcome)  # the one line
    yield
    OUTCOMES.remove(GammaOutcome)


@pytest.fixture
def design():
    return at.Protocol.from_toml(TEXT)


@pytest.fixture
def data():
    """From NumPy, and not from our simulator."""
    is_new = np.arange(SIZE) % 2 == 1
    cost = np.random.default_rng(1).gamma(CV**-2, np.where(is_new, RATIO, 1) * 1000 * CV**2)
    return pd.DataFrame({"arm": np.where(is_new, "new", "usual"), "outcome": cost})


def text_of(result, folder, **options):
    result.report(folder / "report.html", overwrite=True, **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def power(size=SIZE, cv=CV, alpha=0.025):
    """Of the exact test with a known shape."""
    f = stats.f(size / cv**2, size / cv**2)
    return f.cdf(f.ppf(alpha) / RATIO)


def test_the_protocol_file_and_its_schema_have_the_family_its_scale_and_its_field(design):
    assert at.Protocol.from_toml(design.to_toml()) == design
    assert design.scenarios["effect"] == at.Scenario({"usual": 1000, "new": 700}, cv=CV)
    assert design.scenarios["effect"].replace(drift=5).cv == CV
    editor = Draft7Validator(json_schema())
    editor.validate(tomllib.loads(design.to_toml(defaults=True)))
    assert not editor.is_valid(tomllib.loads(TEXT.replace(f"cv = {CV}", "cv = -1")))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f"cv = {CV}", "cv = -1", r"effect\.cv.*greater than 0"),
        (f"cv = {CV}", "", r"effect\.cv.*is required"),
        (f"cv = {CV}", "cvv = 1", r"effect\.cvv.*Did you mean 'cv'"),
        (f"cv = {CV}", "cv = 1\nsd = 1", r"effect\.sd.*does not apply"),
        ('"gamma"', '"log_normal"', r"effect\.cv.*does not apply|mean_ratio does not suit"),
        (
            "superiority = 0.975",
            'superiority = { spending = "pocock", statistic = "classical" }',
            "not supported",
        ),
    ],
)
def test_a_slip_is_refused_by_its_field(old, new, message):
    with pytest.raises(at.ProtocolError, match=message):
        at.Protocol.from_toml(TEXT.replace(old, new))


def test_simulation_has_the_power_of_the_f_test_and_draws_gamma_outcomes(design):
    simulation = at.simulate(design, trials=4000, seed=1, workers=1)
    assert_near(simulation.to_dict()["scenarios"]["effect"]["p_any_superior"], power())
    trials = pd.concat(simulation.trial_data("effect", trial) for trial in range(3))
    relative = trials.outcome / trials.arm.map({"usual": 1000, "new": 1000 * RATIO})
    assert stats.kstest(relative, stats.gamma(CV**-2, scale=CV**2).cdf).pvalue > 0.001


def test_the_nulls_span_the_controls_mean_and_are_spaced_by_its_sd(design):
    space = NullSpace(design)
    nulls = space.nulls(None, False).values()
    assert [f(null.nuisance for null in nulls) for f in (min, max)] == pytest.approx([250, 4000])
    assert all(
        null.scenario.cv == CV and len({*null.scenario.truth.values()}) == 1 for null in nulls
    )
    # The SD of 10,000 such draws has a relative error of 1%.
    assert space.error(space.center) == pytest.approx(2 * CV / np.sqrt(SIZE), rel=0.04)


def test_calibration_finds_the_threshold_of_a_one_sided_test(design, tmp_path):
    """With weak priors, the posterior probability under the null is about uniform."""
    study = at.calibrate(design, 0.1, between=(1000, 1000), trials=4000, seed=1, workers=1)
    threshold = np.min(study.protocol.decisions.superiority.probability)
    error = np.sqrt(0.1 * 0.9 / 4000)
    assert 0.9 - 3 * error < threshold < 0.9 + 7 * error  # it leaves a margin for that error
    assert study.protocol.scenarios["effect"].cv == CV
    assert "coefficient of variation 0.6" in text_of(study, tmp_path)


def test_sizing_finds_the_size_of_the_f_test(design):
    found = at.size(design, power=0.8, keep_thresholds=True, trials=2000, seed=1, workers=1)
    assert abs(power(found.size) - 0.8) < 4 * np.sqrt(0.8 * 0.2 / 2000)


def test_stress_has_the_standard_scenarios_and_the_familys_own(design):
    study = at.stress(design, trials=400, seed=1, workers=1)
    found = {each["stress"]: each for each in study.to_dict()["table"]}
    assert {"Rising drift", "Uneven dropout", "Non-adherence", "Wrong prior"} <= found.keys()
    doubled = found["Wrong distribution"]
    assert doubled["what"] == "a CV of 1.2"
    assert "Wrong distribution" in str(study)
    assert abs(doubled["power"] - power(cv=2 * CV)) < 4 * doubled["power_mcse"]


@pytest.mark.parametrize(("ratio", "drift"), [(RATIO, 0), (1, 400)])
def test_the_primary_interval_covers_the_ratio_under_adaptive_allocation(design, ratio, drift):
    adaptive = design.replace(
        allocation=at.Thompson(floor=0.2), schedule=at.Schedule([60, 120, 180]), decisions={}
    )
    scenario = at.Scenario({"usual": 1000, "new": 1000 * ratio}, cv=CV, drift=drift)
    estimates = at.simulate(
        adaptive, scenario, trials=2000, seed=1, workers=1, estimators=["concurrent_ipw"]
    ).estimates()
    found = estimates[estimates.scale == "mean_ratio"].set_index("figure")
    assert_near(found.loc["coverage"], 0.95)
    assert abs(found.value["bias"]) < 0.2 * found.value["rmse"]


def test_every_estimator_gives_a_ratio_where_it_says_so(design, data):
    """The design is fixed and balanced, so each is near the ratio of the sample means."""
    means, error = data.groupby("arm").outcome.mean(), 2 * CV / np.sqrt(SIZE)
    estimates = at.analyze(design, data, methods=list(ESTIMATORS)).estimates
    ratios = estimates[estimates.scale == "mean_ratio"]
    assert set(ratios.method) == {name for name, kind in ESTIMATORS.items() if kind.has_means}
    expected = np.log(means["new"] / means["usual"])
    np.testing.assert_allclose(np.log(ratios.estimate), expected, atol=error / 4)


def test_a_file_is_read_by_the_familys_rule(design, data):
    data.loc[4, "outcome"] = 0
    with pytest.raises(at.DataError, match="must be a number above 0"):
        at.analyze(design, data)


def test_an_analysis_agrees_with_gamma_regression(design, data):
    """statsmodels' GLM. The weak priors move the estimate by under 0.05 standard errors."""
    data["age"] = np.random.default_rng(2).normal(size=SIZE)
    data["outcome"] *= np.exp(0.5 * data.age)
    terms = sm.add_constant(np.c_[data.arm == "new", data.age])
    fit = sm.GLM(data.outcome, terms, sm.families.Gamma(sm.families.links.Log())).fit()
    effect, error = fit.params.iloc[1], fit.bse.iloc[1]
    adjusted = design.replace(outcome=design.outcome.replace(covariates=["age"]))
    result = at.analyze(adjusted, data)
    posterior = row(result, "posterior", "new", "usual", "mean_ratio")
    assert np.log(posterior.estimate) == pytest.approx(effect, abs=0.05 * error)
    # The GLM takes the shape from Pearson's residuals, and we from the likelihood.
    assert np.log(posterior.upper / posterior.lower) == pytest.approx(3.92 * error, rel=0.1)
    means = data.groupby("arm").outcome.mean()
    plain = row(result, "sample_mean", "new", "usual", "mean_ratio")
    assert plain.estimate == pytest.approx(means["new"] / means["usual"])
    level, shift, slope = sm.OLS(data.outcome, terms).fit().params
    primary = row(result, "concurrent_ipw", "new", "usual", "mean_ratio")
    assert primary.estimate == pytest.approx(1 + shift / (level + slope * data.age.mean()))
    assert primary.upper / primary.lower < plain.upper / plain.lower


def test_resampling_needs_no_field_of_the_familys(design, data):
    scenario = at.resampled(design, data)
    assert dict(scenario.truth) == pytest.approx(data.groupby("arm").outcome.mean().to_dict())
    drawn = at.simulate(design, scenario, trials=1, seed=1).trial_data("scenario", 0)
    assert set(zip(drawn.arm, drawn.outcome, strict=True)) <= set(data.itertuples(index=False))


def test_a_ledger_runs_to_the_same_analysis_as_its_export_and_every_report(design, data, tmp_path):
    design = design.replace(
        allocation=at.Thompson(floor=0.2), schedule=at.Schedule([SIZE // 2, SIZE]), decisions={}
    )
    trial, costs = at.Trial.start(tmp_path / "trial.db", design), data.outcome
    for half in np.array_split(np.arange(SIZE), 2):
        trial.randomize_all([f"P{row}" for row in half])
        trial.record(pd.DataFrame({"participant": [f"P{r}" for r in half], "outcome": costs[half]}))
        look = trial.look()
    assert trial.verify(key=True).ok
    exported = as_file(trial)
    assert exported.outcome.tolist() == costs.tolist()
    pd.testing.assert_frame_equal(look.arms, at.interim(design, exported).arms)
    methods = ["concurrent_ipw", "aipw", "posterior"]  # none of which is a simulation
    ours, theirs = (at.analyze(design, each, methods=methods) for each in (trial, exported))
    for method in methods:
        found = (row(each, method, "new", "usual", "mean_ratio") for each in (ours, theirs))
        np.testing.assert_allclose(*((each.estimate, each.lower, each.upper) for each in found))
    final = at.analyze(design, exported)
    assert "gamma distribution" in text_of(final, tmp_path)
    assert "mean ratio" in text_of(look, tmp_path)
    assert "With an outcome" in text_of(look, tmp_path, open=True)
    final.report().bundle(tmp_path / "final.zip")
    assert at.reproduce(tmp_path / "final.zip").ok
