"""Each estimator against its formula written out row by row, or against another library."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.stats import proportion

import adaptrial as at
from tests import integrals
from tests.helpers import counts, logged, one_trial, protocol, row, with_control

Z = stats.norm.ppf(0.975)
DESIGN = protocol(looks=[50, 100, 150, 200], allocation=at.Thompson(floor=0.1))


@pytest.fixture(scope="module")
def trial():
    data = one_trial(DESIGN, [0.3, 0.4, 0.55])
    got = pd.get_dummies(data.arm).to_numpy()
    return (
        at.analyze(DESIGN, data, methods="all"),
        got,
        data.outcome.to_numpy()[:, None],
        logged(data),
    )


def figures(result, *key):
    found = row(result, *key)
    return found.estimate, found.lower, found.upper


def wald(center, error):
    return pytest.approx((center, center - Z * error, center + Z * error))


def scores(got, y, e):
    m = np.full(got.shape, y[:50].mean())
    for start in (50, 100, 150):
        m[start:] = ((got * y)[:start].sum(axis=0) + y[:start].mean()) / (
            got[:start].sum(axis=0) + 1
        )
    return m + got * (y - m) / e


@pytest.mark.parametrize("method", ["ipw", "aipw", "aw_aipw"])
def test_means_of_scores(trial, method):
    result, got, y, e = trial
    g = got * y / e if method == "ipw" else scores(got, y, e)
    h = np.sqrt(e) if method == "aw_aipw" else np.ones_like(e)
    means = (h * g).sum(axis=0) / h.sum(axis=0)
    influence = h * (g - means) / h.sum(axis=0)
    assert figures(result, method, "B") == wald(means[1], np.linalg.norm(influence[:, 1]))
    error = np.linalg.norm(influence[:, 2] - influence[:, 0])
    assert figures(result, method, "C", "A") == wald(means[2] - means[0], error)
    error = np.linalg.norm(influence[:, 2] / means[2] - influence[:, 0] / means[0])
    assert np.log(figures(result, method, "C", "A", "risk_ratio")) == wald(
        np.log(means[2] / means[0]), error
    )


def test_hajek(trial):
    result, got, y, e = trial
    w = (got / e)[:, 1]
    mean = np.average(y[:, 0], weights=w)
    assert figures(result, "hajek", "B") == wald(
        mean, np.linalg.norm(w * (y[:, 0] - mean)) / w.sum()
    )


def test_the_concurrent_estimate_and_the_ends_of_its_score_interval(trial):
    result, got, y, e = trial
    got, e = got[:, [2, 0]], e[:, [2, 0]]
    h = (1 / e).sum(axis=1, keepdims=True) ** -0.5
    w = got * h / e
    estimate, lower, upper = figures(result, "concurrent_ipw", "C", "A")
    assert estimate == pytest.approx((w * y).sum(axis=0) / w.sum(axis=0) @ [1, -1])
    for difference, expected in ((lower, Z), (upper, -Z)):

        def loss(rate, d=difference):
            likelihood = stats.bernoulli.logpmf(y, [rate + d, rate])
            return -(got * likelihood / e.sum(axis=1, keepdims=True)).sum()

        bounds = (max(0, -difference) + 1e-9, min(1, 1 - difference) - 1e-9)
        rates = optimize.minimize_scalar(
            loss, bounds=bounds, options={"xatol": 1e-10}
        ).x + np.array([difference, 0])
        score = (w * (y - rates)).sum(axis=0) @ [1, -1]
        assert score / np.sqrt((h**2 * rates * (1 - rates) / e).sum()) == pytest.approx(
            expected, abs=1e-5
        )


def test_batched_least_squares(trial):
    result, got, y, _ = trial
    n, total = (x.reshape(4, 50, 3).sum(axis=1)[:, [2, 0]] for x in (got, got * y))
    weights = np.sqrt(n.prod(axis=1) / n.sum(axis=1))
    assert row(result, "batched_ols", "C", "A").estimate == pytest.approx(
        np.average(total / n @ [1, -1], weights=weights)
    )


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize("scale", ["difference", "risk_ratio", "odds_ratio"])
def test_credible_intervals_of_contrasts(scale, better):
    result = at.analyze(protocol("AB", [50], better=better), counts(A=(3, 20), B=(12, 30)))
    _, *ends = figures(result, "posterior", "B", "A", scale)
    arm, versus = integrals.LogitBeta(13, 19), integrals.LogitBeta(4, 18)
    above = [
        integrals.p_leads(arm, [versus], x if scale == "difference" else np.log(x), scale)
        for x in ends
    ]
    assert above == pytest.approx([0.975, 0.025], abs=1e-6)


@pytest.mark.parametrize(
    ("scale", "theirs"), [("difference", "diff"), ("risk_ratio", "ratio"), ("odds_ratio", "or")]
)
def test_a_fixed_binary_trial_gets_the_ordinary_score_analysis(scale, theirs):
    """The counts are those of Elmunzer et al. (2012), NEJM 366."""
    design = protocol(with_control("AB"), [602], analysis=at.Analysis(scale=scale))
    result = at.analyze(design, counts(A=(52, 307), B=(27, 295)))
    found = row(result, "primary", "B", "A", scale)
    assert found[4:] == pytest.approx(row(result, "sample_mean", "B", "A", scale)[4:])
    table = [[27, 268], [52, 255]]
    assert found.p_value == pytest.approx(stats.chi2_contingency(table, correction=False).pvalue)
    # statsmodels' statistic for a difference is not Mee's; the next test covers that scale.
    for end in (found.lower, found.upper) if theirs != "diff" else ():
        test = proportion.score_test_proportions_2indep(
            27, 295, 52, 307, end, theirs, correction=False
        )
        assert test.pvalue == pytest.approx(0.05, abs=1e-6)
    assert figures(result, "primary", "B")[1:] == pytest.approx(
        proportion.proportion_confint(27, 295, method="wilson")
    )
    assert "ordinary" in result.primary


def test_a_published_interval_for_a_difference():
    """Newcombe (1998), Statistics in Medicine 17, example (a), by Mee's method."""
    result = at.analyze(protocol("AB", [150]), counts(A=(48, 80), B=(56, 70)))
    assert figures(result, "primary", "B", "A") == pytest.approx((0.2, 0.0533, 0.3377), abs=1e-4)


def test_a_fixed_normal_trial_gets_welchs_analysis():
    design = protocol("AB", [40], outcome=at.Normal(better="higher"))
    data = one_trial(design, [0, 1], sd={"A": 1, "B": 3})
    test = stats.ttest_ind(
        data.outcome[data.arm == "B"], data.outcome[data.arm == "A"], equal_var=False
    )
    found = row(at.analyze(design, data), "primary", "B", "A")
    assert (found.lower, found.upper, found.p_value) == pytest.approx(
        (*test.confidence_interval(), test.pvalue)
    )


def test_the_value_of_a_policy(trial):
    _, got, y, e = trial
    data = one_trial(DESIGN, [0.3, 0.4, 0.55])
    value = at.analyze(
        DESIGN, data, methods="ipw", policy={"A": 0.25, "C": 0.75}
    ).policy_value.set_index("method")
    for method, g in (("ipw", got * y / e), ("aipw", scores(got, y, e))):
        g = g @ [0.25, 0, 0.75]
        assert tuple(value.loc[method, "estimate":"upper"]) == wald(
            g.mean(), g.std() / np.sqrt(len(g))
        )


def test_a_simulation_allows_for_skewness_as_the_analysis_of_its_trial_does():
    design = DESIGN.replace(outcome=at.Normal(better="higher"))
    scenario = at.Scenario({"A": 5, "B": 5.2, "C": 5.4}, sd=1, skew=3)
    simulation = at.simulate(design, scenario, trials=1, seed=1, estimators="concurrent_ipw")
    widths = simulation.estimates().query("figure == 'width'").value
    table = at.analyze(
        design, simulation.trial_data("scenario", 0), methods="concurrent_ipw"
    ).estimates
    assert widths.tolist() == pytest.approx((table.upper - table.lower).tolist())
