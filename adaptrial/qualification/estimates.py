"""Checks of the final analysis."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import adaptrial as at
from adaptrial.base.arrays import Floats
from adaptrial.qualification.check import (
    ERRORS,
    Pair,
    check,
    counts,
    design,
    near,
    one_trial,
    simulated,
    with_z,
)

RATES = at.Scenario({"A": 0.3, "B": 0.4})


@check(
    "Each formula, worked directly",
    *(
        f"estimator {name}"
        for name in ("sample_mean", "posterior", "ipw", "hajek", "concurrent_ipw")
    ),
    "policy value",
)
def weighted_means() -> Iterator[Pair]:
    protocol = design(range(50, 301, 50), allocation=at.Thompson(floor=0.1))
    data = one_trial(protocol, RATES)
    result = at.analyze(protocol, data, methods="all", policy="uniform")
    found = result.estimates[result.estimates["arm"] == "B"].set_index(["scale", "method"])[
        "estimate"
    ]
    y, is_b, e = data["outcome"], data["arm"] == "B", data["propensity_B"]
    h, own = np.sqrt(e * (1 - e)), np.where(is_b, e, 1 - e)
    expected = {
        "sample_mean": y[is_b].mean(),
        "posterior": (y[is_b].sum() + 1) / (is_b.sum() + 2),
        "ipw": (is_b * y / e).mean(),
        "hajek": np.average(y, weights=is_b / e),
    }
    for method, value in expected.items():
        yield Pair(f"The mean by {method}", found["mean", method], value, 1e-9)
    gap = np.average(y, weights=is_b * h / own) - np.average(y, weights=~is_b * h / own)
    yield Pair("The difference by concurrent_ipw", found["difference", "concurrent_ipw"], gap, 1e-9)
    yield Pair(
        "The value of equal allocation",
        result.policy_value["estimate"][0],
        (y / own / 2).mean(),
        1e-9,
    )


@check(
    "SciPy's Wilson interval and Fisher's exact test", "estimator sample_mean", "randomization test"
)
def a_fixed_trial() -> Iterator[Pair]:
    result = at.analyze(design([800]), counts(A=(120, 400), B=(142, 400)), randomization_test=True)
    row, test = result.estimates.query("method == 'sample_mean'").iloc[0], result.randomization_test
    yield Pair(
        "The lower limit",
        row["lower"],
        stats.binomtest(120, 400).proportion_ci(method="wilson").low,
        1e-8,
    )
    assert test is not None
    table = [[120, 280], [142, 258]]
    mid_p = 2 * stats.fisher_exact(table, "less").pvalue - stats.hypergeom.pmf(120, 800, 262, 400)
    yield Pair(
        "The randomization test, beside the mid-p", test.p_value, mid_p, ERRORS * test.mcse + 0.002
    )


@check("ANCOVA with HC2 errors, by statsmodels", "covariate adjustment", "estimator unadjusted")
def adjusted_means() -> Iterator[Pair]:
    from statsmodels.regression.linear_model import OLS

    protocol = design([30], outcome=at.Normal(better="higher"), analysis={"covariates": ["x"]})
    truth = at.Scenario({"A": 0, "B": 1}, sd=1, covariates={"x": at.Covariate(effect=1)})
    data = one_trial(protocol, truth)
    found = at.analyze(protocol, data, methods="primary").details["adjustment"].iloc[0]
    y, columns = data["outcome"].to_numpy(), np.c_[data["arm"] == "B", np.ones(30), data["x"]]
    fit, plain = OLS(y, columns).fit(cov_type="HC2"), OLS(y, columns[:, :2]).fit()
    yield Pair("The adjusted difference", found["estimate"], fit.params[0], 1e-5)
    yield Pair("Its standard error", found["standard_error"], fit.bse[0], 0.01)
    yield Pair("The unadjusted difference", found["unadjusted"], plain.params[0], 1e-9)


@check("The log-rank test and Cox model of statsmodels", "stratified log-rank test")
def stratified_hazard_ratio() -> Iterator[Pair]:
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.duration.survfunc import survdiff

    outcome = at.TimeToEvent(better="longer", model="exponential")
    protocol = design([80], outcome=outcome, allocation=at.Fixed(block_size=4, strata=["site"]))
    site = at.Covariate(levels={"north": 0.5, "south": 0.5}, effect={"south": 1})
    truth = {"A": {"median": 6}, "B": {"hazard_ratio": 0.6}}
    data = one_trial(protocol, at.Scenario(truth, accrual=10, covariates={"site": site}))
    data = data[["arm", "site", "event"]].assign(time=np.ceil(data["time"]))
    found = at.analyze(protocol, data, methods="primary", final=True).estimates
    found = found.query("scale == 'hazard_ratio'").iloc[0]
    time, event, strata = (data[name].to_numpy() for name in ("time", "event", "site"))
    treated = (data["arm"] == "B").to_numpy(float)
    fit = PHReg(time, treated[:, None], event, strata=strata, ties="efron").fit()
    yield Pair("The hazard ratio", found["estimate"], np.exp(fit.params[0]), 1e-6)
    yield Pair(
        "Its p-value", found["p_value"], survdiff(time, event, treated, strata=strata)[1], 1e-8
    )


@check(
    "The truth of a simulation",
    *(
        f"estimator {name}"
        for name in ("bias_corrected", "aipw", "aw_aipw", "confidence_sequence", "batched_ols")
    ),
)
def bias_and_coverage() -> Iterator[Pair]:
    protocol = design(range(400, 2001, 400), allocation=at.Thompson(floor=0.2))
    methods = ["aipw", "aw_aipw", "batched_ols", "confidence_sequence"]
    for row in simulated(protocol, RATES, 5000, estimators=methods)["estimates"]:
        if row["versus"] and row["method"] == "confidence_sequence":
            yield Pair(
                "Coverage of confidence_sequence, from 0.95 to 1",
                row["coverage"]["value"],
                0.975,
                0.025,
            )
        elif row["versus"]:
            yield near(f"Coverage of {row['method']}", row["coverage"], 0.95, 0.003)
    stopping = design(
        range(60, 601, 60), allocation=at.Thompson(floor=0.1), decisions={"superiority": 0.975}
    )
    row = simulated(stopping, RATES, 5000, estimators="primary")["estimates"][-1]
    yield near("Bias of the primary estimate, with stopping", row["bias"], 0, 0.004)
    yield near("Its coverage", row["coverage"], 0.95, 0.003)


@check("Cox's model and Kaplan and Meier's curve, by statsmodels", "outcome time_to_event")
def survival_estimates() -> Iterator[Pair]:
    from statsmodels.duration.api import PHReg, SurvfuncRight

    protocol = design(
        [200], outcome=at.TimeToEvent(better="longer", horizon=6, inference="laplace")
    )
    truth = {"A": {"median": 6}, "B": {"median": 9}}
    protocol = protocol.replace(schedule=at.Schedule([120], by="events", max_participants=200))
    data = one_trial(protocol, at.Scenario(truth, accrual=20))
    own, contrast = at.analyze(protocol, data, methods="primary").rows[1:]
    time, event, is_b = data["time"], data["event"], data["arm"] == "B"
    cox = PHReg(time, is_b.to_numpy(float), event).fit()
    yield Pair("The hazard ratio", contrast.estimate, np.exp(cox.params[0]), 1e-6)
    curve = SurvfuncRight(time[is_b], event[is_b])
    area = np.r_[1, curve.surv_prob] @ np.diff(np.r_[0, curve.surv_times.clip(max=6), 6])
    yield Pair("The restricted mean", own.estimate, area, 1e-6)


@check("rpact 4.4.0", "estimator median_unbiased", "estimator repeated")
def inference_after_stopping() -> Iterator[Pair]:
    """Means with a known variance stand for log hazard ratios, at 100, 200 and 300 events."""
    outcome, test = at.Normal(better="lower", sd=1), {"spending": "obrien_fleming"}
    protocol = design([100, 200, 300], outcome=outcome, decisions={"superiority": test})
    result = at.analyze(
        protocol, with_z([100, 200], [-1.6, -2.8]), methods=["median_unbiased", "repeated"]
    )
    stagewise, repeated = (row for row in result.rows if row.versus)
    yield Pair("The stage-wise p-value, one-sided", stagewise.p_value / 2, 0.002607, 2e-6)
    yield Pair("The repeated p-value, one-sided", repeated.p_value / 2, 0.013800, 2e-6)
    for what, found, expected in (
        ("The median-unbiased hazard ratio", stagewise.estimate, 0.673229),
        ("The lower stage-wise limit", stagewise.lower, 0.510196),
        ("The upper stage-wise limit", stagewise.upper, 0.888526),
        ("The lower repeated limit", repeated.lower, 0.471824),
        ("The upper repeated limit", repeated.upper, 0.960011),
    ):
        yield Pair(what, np.exp(found), expected, 1e-5)


@check(
    "SciPy's t test, and Anderson's (1957) factored likelihood", "mixed model for repeated measures"
)
def mixed_model() -> Iterator[Pair]:
    protocol = design([40], outcome=at.Normal(better="higher", visits=["first", "last"]))
    is_b, noise = np.arange(40) % 2 == 1, np.random.default_rng(1).standard_normal((2, 40))
    first, last = noise[0], noise.sum(axis=0) + is_b

    def contrast(last: Floats) -> Any:
        data = pd.DataFrame({"arm": np.where(is_b, "B", "A"), "first": first, "last": last})
        return at.analyze(protocol, data, methods="primary").rows[-1]

    pooled = stats.ttest_ind(last[is_b], last[~is_b]).confidence_interval()
    yield Pair("The lower limit, with complete data", contrast(last).lower, pooled.low, 1e-4)
    stayed, columns = first < 0.5, np.c_[np.ones(40), is_b, first]
    predicted = columns @ np.linalg.lstsq(columns[stayed], last[stayed])[0]
    expected = predicted[is_b].mean() - predicted[~is_b].mean()
    found = contrast(np.where(stayed, last, np.nan)).estimate
    yield Pair("The estimate, after dropout that follows the first visit", found, expected, 1e-4)


@check("rpact 4.4.0", "estimates of further endpoints")
def further_endpoints_after_stopping() -> Iterator[Pair]:
    """The second of three looks stops the trial. Each interval reaches as far as a bound."""
    known = at.Normal(better="higher", sd=1)
    protocol = design(
        [100, 200, 300],
        outcome=known,
        endpoints=[at.Endpoint("second", known), at.Endpoint("harm", known, role="safety")],
        decisions={"superiority": {"spending": "obrien_fleming"}},
    )
    others = with_z([100, 200], [0.5, 2])["outcome"]
    data = with_z([100, 200], [1, 3]).assign(second=others, harm=others)
    result = at.analyze(protocol, data, methods="repeated")
    for each, bound in zip(result.endpoints, (2.511427, 2.289478), strict=True):
        row = next(row for row in each.rows if row.versus)
        reach = (row.estimate - row.lower) * np.sqrt(200) / 2
        yield Pair(f"The critical value of a {each.role} endpoint", reach, bound, 2e-4)


@check("Counts by hand, and Newcombe (1998), example (a)", "analysis sets and adverse events")
def analysis_sets_and_adverse_events() -> Iterator[Pair]:
    """The example's participants, with ten more on B who were never treated."""
    treated = counts(A=(48, 80), B=(56, 70)).assign(received="as assigned")
    untreated = pd.DataFrame({"arm": ["B"] * 10, "outcome": 0, "received": "none"})
    data = pd.concat([treated, untreated], ignore_index=True).reset_index(names="participant")
    events = data.query("outcome == 1")[["participant"]].assign(term="Rash")
    result = at.analyze(design([160]), [data, pd.concat([events, events])], methods="primary")
    sets, rash = result.sets.set_index("set"), result.adverse_events.query("arm == 'B'").iloc[-1]
    yield Pair("The difference as randomized", sets["estimate"]["intention_to_treat"], 0.1, 1e-9)
    yield Pair("The per-protocol lower limit", sets["lower"]["per_protocol"], 0.0533, 1e-4)
    yield Pair("The proportion with a rash", rash["share"], 56 / 70, 1e-9)
    yield Pair("The number of rashes", rash["events"], 112, 0)
    yield Pair("The upper limit of its risk difference", rash["upper"], 0.3377, 1e-4)


@check("Breslow and Day's test, by statsmodels", "subgroups")
def subgroups() -> Iterator[Pair]:
    """Its common odds ratio is Mantel and Haenszel's, and it has no factor (n − 1) / n."""
    from statsmodels.stats.contingency_tables import StratifiedTable

    events = {"F": (60, 90), "M": (80, 70)}  # among 200 on each of A and B
    parts = [counts(A=(a, 200), B=(b, 200)).assign(sex=sex) for sex, (a, b) in events.items()]
    protocol = design(
        [800], analysis=at.Analysis(scale="odds_ratio", subgroups=[at.Subgroup("sex")])
    )
    found = at.analyze(protocol, pd.concat(parts), methods="primary").subgroups
    assert found is not None
    yield Pair("A level's odds ratio", found.effects["estimate"][1], 90 / 110 * 140 / 60, 1e-9)
    tables = [np.array([[b, 200 - b], [a, 200 - a]]) for a, b in events.values()]
    expected = StratifiedTable(tables).test_equal_odds().statistic * 399 / 400
    yield Pair("The test of interaction", found.interactions["statistic"][0], expected, 0.01)


@check("the binomial variance of the known outcomes", "multiple imputation")
def multiple_imputation() -> Iterator[Pair]:
    """With no predictor, imputation adds nothing to what the known outcomes say."""
    data = counts(A=(120, 400), B=(240, 400)).sample(frac=1, random_state=1)
    data = pd.concat([pd.DataFrame({"arm": ["A", "B"] * 200}), data])
    result = at.analyze(design([1200]), data, methods="primary")
    found = result.multiple_imputation(["missing_at_random", "copy_reference"], imputations=1000)
    _, at_random, copied = found.rows
    yield Pair("The difference, as missing at random", at_random.estimate, 0.3, 0.003)
    yield Pair("Its standard error", at_random.standard_error, np.sqrt(0.45 / 400), 0.001)
    yield Pair("The fraction of missing information", at_random.missing_information, 1 / 3, 0.04)
    yield Pair("The difference, copying the reference", copied.estimate, 0.2, 0.003)


@check("Kaplan and Meier's curve, by statsmodels", "medians and landmark rates")
def medians_and_landmark_rates() -> Iterator[Pair]:
    from statsmodels.duration.api import SurvfuncRight

    protocol = design(
        [200],
        outcome=at.TimeToEvent(better="longer", model="exponential"),
        schedule=at.Schedule([150], by="events", max_participants=200),
        analysis=at.Analysis(landmarks=[6]),
    )
    data = one_trial(protocol, at.Scenario({"A": {"median": 6}, "B": {"median": 9}}, accrual=20))
    found = at.analyze(protocol, data, methods="primary").survival
    assert found is not None
    curves = [SurvfuncRight(own["time"], own["event"]) for _, own in data.groupby("arm")]
    median, limits = found.quantile_rows[1], curves[0].quantile_ci(0.5, method="cloglog")
    ends = [curves[0].quantile(0.5 + side) for side in (-1e-6, 1e-6)]  # of any flat stretch
    yield Pair("A median", median.estimate, sum(ends) / 2, 1e-6)
    yield Pair("Its lower limit", median.lower, limits[0], 1e-6)
    yield Pair("Its upper limit", median.upper, limits[1], 1e-6)
    at_landmark = [
        (c.surv_prob[c.surv_times <= 6][-1], c.surv_prob_se[c.surv_times <= 6][-1]) for c in curves
    ]
    (a, error_a), (b, error_b) = at_landmark
    difference = found.difference_rows[0]
    yield Pair("A difference at a landmark", difference.estimate, b - a, 1e-9)
    yield Pair("Its standard error", difference.standard_error, np.hypot(error_a, error_b), 1e-9)
