"""The weighted estimators of rates, hazards, restricted means and odds, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.stats.rates import confint_poisson, confint_poisson_2indep

import adaptrial as at
from tests.families import FAMILIES
from tests.helpers import row

TWO = [at.Arm("A", control=True), "B"]


def trial(name, size=200, looks=1, **parts):
    family = FAMILIES[name]
    protocol = family.protocol(size, looks, arms=TWO, **{"allocation": at.Fixed(), **parts})
    return protocol, family.data(protocol, truth=family.truth[::2])


def analyzed(protocol, data, method="sample_mean"):
    return at.analyze(protocol, data, methods=method, approximation="laplace")


def area(curve, horizon):
    steps = np.diff(np.r_[0, np.minimum(curve.surv_times, horizon), horizon])
    return steps @ np.r_[1, curve.surv_prob]


def with_ties():
    protocol, data = trial("exponential")
    return protocol, data.assign(time=np.ceil(data.time), enrolled=0.0)


def test_a_hazard_ratio_is_coxs_and_its_test_is_near_the_log_rank():
    protocol, data = with_ties()
    protocol = protocol.replace(schedule=at.Schedule([len(data)]))
    cox = PHReg(data.time, (data[["arm"]] == "B") * 1.0, status=data.event, ties="efron").fit()
    found = row(analyzed(protocol, data), "sample_mean", "B", "A", "hazard_ratio")
    assert np.log(found.estimate) == pytest.approx(cox.params[0], abs=1e-5)
    assert np.log(found.upper / found.lower) == pytest.approx(2 * 1.96 * cox.bse[0], rel=0.03)
    log_rank = np.sqrt(survdiff(data.time, data.event, data.arm)[0])
    assert stats.norm.isf(found.p_value / 2) == pytest.approx(log_rank, rel=0.05)


def test_a_restricted_mean_is_kaplan_and_meiers_with_greenwoods_variance():
    protocol, data = with_ties()
    protocol = protocol.replace(schedule=at.Schedule([len(data)]))
    own = data[data.arm == "B"]
    curve = SurvfuncRight(own.time, own.event)
    ahead = [area(curve, 10) - area(curve, min(time, 10)) for time in curve.surv_times]
    left = np.maximum(curve.n_risk - curve.n_events, 1)
    variance = np.square(ahead) @ (curve.n_events / (curve.n_risk * left))
    found = row(analyzed(protocol, data, "hajek"), "hajek", "B")
    assert found.estimate == pytest.approx(area(curve, 10))
    assert (found.upper - found.lower) / 2 == pytest.approx(stats.norm.isf(0.025) * variance**0.5)


def test_hajeks_restricted_mean_is_the_weighted_kaplan_meier_area():
    protocol, data = trial("exponential", 300, 4, allocation=at.Thompson(floor=0.1))
    own = data[data.arm == "A"]
    assert own.propensity_A.nunique() > 1
    curve = SurvfuncRight(own.time, own.event, freq_weights=1 / own.propensity_A)
    assert row(analyzed(protocol, data, "hajek"), "hajek", "A").estimate == pytest.approx(
        area(curve, 10)
    )


def test_a_horizon_that_follow_up_does_not_reach_gives_no_estimate():
    protocol, data = trial("exponential")
    result = analyzed(protocol.replace(outcome=protocol.outcome.replace(horizon=500)), data)
    found = row(result, "sample_mean", "B", "A", "rmst_difference")
    assert np.isnan(found.estimate)
    assert "does not reach the horizon" in found.note
    assert row(result, "sample_mean", "B", "A", "hazard_ratio").valid


def test_an_ordinal_odds_ratio_is_that_of_maximum_likelihood():
    protocol, data = trial("ordinal", 400)
    fit = OrderedModel(data.outcome, (data[["arm"]] == "B") * 1.0, distr="logit").fit(
        method="bfgs", disp=0
    )
    found = row(analyzed(protocol, data), "sample_mean", "B", "A", "odds_ratio")
    assert np.log(found.estimate) == pytest.approx(fit.params.iloc[0], abs=0.05 * fit.bse.iloc[0])
    assert np.log(found.upper / found.lower) == pytest.approx(2 * 1.96 * fit.bse.iloc[0], rel=0.05)


def test_rates_without_overdispersion_get_poisson_score_intervals():
    data = pd.DataFrame({"arm": ["A", "B"] * 5000, "outcome": 0, "exposure": [2.0, 1.5] * 5000})
    data.loc[[*range(0, 120, 2), *range(1, 50, 2)], "outcome"] = 1
    protocol = at.Protocol(
        arms=TWO, outcome=at.Count(better="lower"), schedule=at.Schedule([10_000])
    )
    result = analyzed(protocol, data)
    own, ratio = row(result, "sample_mean", "A"), row(result, "sample_mean", "B", "A", "rate_ratio")
    assert (own.lower, own.upper) == pytest.approx(
        confint_poisson(60, 10_000, method="score"), rel=1e-3
    )
    theirs = confint_poisson_2indep(25, 7500, 60, 10_000, method="score", compare="ratio")
    assert (ratio.estimate, ratio.lower, ratio.upper) == pytest.approx((5 / 9, *theirs), rel=1e-3)


def test_hajeks_rate_is_the_ratio_of_weighted_sums():
    protocol, data = trial("negative_binomial", 300, 4, allocation=at.Thompson(floor=0.1))
    own = data[data.arm == "A"]
    rate = (own.outcome / own.propensity_A).sum() / (own.exposure / own.propensity_A).sum()
    assert row(analyzed(protocol, data, "hajek"), "hajek", "A").estimate == pytest.approx(rate)


def test_a_ratio_of_geometric_means_is_welchs_on_the_logs():
    protocol, data = trial("log_normal")
    logs = [np.log(data.outcome[data.arm == arm]) for arm in "BA"]
    theirs = stats.ttest_ind(*logs, equal_var=False)
    found = row(at.analyze(protocol, data), "primary", "B", "A", "geometric_mean_ratio")
    assert np.log([found.lower, found.upper]) == pytest.approx(list(theirs.confidence_interval()))
    assert found.p_value == pytest.approx(theirs.pvalue)


@pytest.mark.parametrize(
    ("outcome", "scale"),
    [
        (at.Count(better="lower"), "rate_ratio"),
        (at.TimeToEvent(better="longer", model="exponential"), "hazard_ratio"),
    ],
)
def test_those_who_came_after_an_arm_closed_do_not_enter_its_contrast(outcome, scale):
    """The three arms have the same early data. Later ones have other rates, and less exposure."""
    rng = np.random.default_rng(1)

    def stage(arms, size, rate, exposure):
        time = rng.exponential(1 / rate, size)
        columns = {"outcome": rng.poisson(rate * exposure, size), "exposure": exposure}
        columns |= {"time": np.minimum(time, exposure), "event": time < exposure}
        shares = {f"propensity_{arm}": (arm in arms) / len(arms) for arm in "ABC"}
        return pd.concat(
            pd.DataFrame({"arm": arm, **columns, **shares}) for arm in arms
        ).sort_index(kind="stable")

    data = pd.concat([stage("ABC", 300, 2, 1.0), stage("AC", 600, 4, 0.4)])
    protocol = at.Protocol(arms=[*TWO, "C"], outcome=outcome, schedule=at.Schedule([len(data)]))
    assert row(
        analyzed(protocol, data, "primary"), "primary", "B", "A", scale
    ).estimate == pytest.approx(1)
