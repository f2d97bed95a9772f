"""P-values and confidence intervals that follow the stopping rule."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq

import adaptrial as at
from adaptrial.qualification.check import with_z
from tests.conduct.trials import as_file, enroll, started
from tests.helpers import counts, protocol, row, with_control

KNOWN = at.Normal(better="higher", sd=1)
OBRIEN_FLEMING = {"spending": "obrien_fleming"}
METHODS = ["primary", "median_unbiased", "repeated"]


def two_arms(looks, **parts):
    return protocol(with_control("AB"), looks, **parts)


def contrast(design, data, method="concurrent_ipw", arm="B", **options):
    return row(at.analyze(design, data, methods=method, **options), method, arm, "A")


def beyond(sizes, bounds, effect=0.0):
    """The probability of passing one of these bounds on z, by SciPy's multivariate normal."""
    sizes = np.array(sizes)
    correlation = np.sqrt(np.minimum.outer(sizes, sizes) / np.maximum.outer(sizes, sizes))
    law = stats.multivariate_normal(effect * np.sqrt(sizes) / 2, correlation, seed=1)
    return 1 - law.cdf(bounds)


@pytest.mark.parametrize(
    ("z", "p", "ratios"),
    [
        ([1.6, 2.8], 0.002607, [0.673229, 0.510196, 0.888526]),
        ([1.6, 2.2, 2.6], 0.008794, [0.749188, 0.594951, 0.949454]),
    ],
)
def test_against_rpact(z, p, ratios):
    """Its 4.4.0, for log-rank tests at 100, 200 and 300 events. A mean with a standard deviation of
    1 has the same information as a log hazard ratio."""
    design = two_arms([100, 200, 300], outcome=KNOWN, superiority=OBRIEN_FLEMING)
    result = at.analyze(design, with_z([100, 200, 300][: len(z)], z), methods=METHODS)
    primary, median, _ = (row(result, method, "B", "A") for method in METHODS)
    assert median.p_value / 2 == pytest.approx(p, abs=2e-6)
    found = np.exp(-np.array([median.estimate, median.upper, median.lower]))
    assert found == pytest.approx(ratios, abs=1e-5)
    assert primary[5:10] == median[5:10]
    assert (primary.interval, result.decision) == ("stage-wise", "superiority")


def test_a_running_trial_has_the_repeated_interval_of_its_test():
    """The second of three O'Brien–Fleming bounds is 2.511427, in rpact 4.4.0."""
    design = two_arms([100, 200, 300], outcome=KNOWN, superiority=OBRIEN_FLEMING)
    found = contrast(design, with_z([100, 200], [1.6, 2.2]), "median_unbiased")
    assert found.lower * np.sqrt(50) == pytest.approx(2.2 - 2.511427, abs=1e-5)
    assert found.interval == "repeated"
    assert "not corrected" in found.note


def test_a_stop_at_the_first_look_has_the_ordinary_analysis():
    """The figures are rpact 4.4.0's. Its final interval is not the score interval."""
    design = two_arms([200, 400, 600, 800], superiority=OBRIEN_FLEMING)
    result = at.analyze(design, counts(A=(30, 100), B=(62, 100)), methods=METHODS)
    primary, _, repeated = (row(result, method, "B", "A") for method in METHODS)
    assert primary.p_value / 2 == pytest.approx(2.812247e-6, rel=1e-4)
    assert [primary.lower, primary.upper] == pytest.approx([0.1842863, 0.4438105], abs=1e-3)
    assert repeated.p_value / 2 == pytest.approx(0.0191784, abs=1e-5)


def test_haybittle_peto_costs_the_last_analysis_next_to_nothing():
    design = two_arms([100, 200, 300], outcome=KNOWN, superiority={"spending": "haybittle_peto"})
    result = at.analyze(design, with_z([100, 200, 300], [1, 1.5, 2]), methods="primary")
    expected = beyond([100, 200, 300], [3, 3, 2])
    assert row(result, "primary", "B", "A").p_value / 2 == pytest.approx(expected, abs=3e-5)
    assert (result.decision, result.confirms_decisions) == ("superiority", True)


def test_a_posterior_threshold_is_a_boundary_too():
    """With a flat prior and a known variance, a threshold is a bound on z."""
    design = two_arms([100, 200, 300], outcome=KNOWN, superiority=0.99)
    found = contrast(design, with_z([100, 200], [1.5, 2.6]))
    bounds = [stats.norm.ppf(0.99), 2.6]
    limits = [
        brentq(lambda x, tail=tail: beyond([100, 200], bounds, x) - tail, -1, 2)
        for tail in (0.025, 0.975)
    ]
    assert found.p_value / 2 == pytest.approx(beyond([100, 200], bounds), rel=0.01)
    assert [found.lower, found.upper] == pytest.approx(limits, abs=1e-3)


@pytest.mark.parametrize("excess", [-0.002, 0.002])
def test_the_adjusted_p_value_reaches_alpha_at_dunnetts_bound(excess):
    """For three arms and two looks, the last bound is 2.358371 (mvtnorm)."""
    design = protocol(with_control("ABCD"), [200, 400], outcome=KNOWN, superiority=OBRIEN_FLEMING)
    data = pd.DataFrame({"arm": list("ABCD" * 100)})
    data["outcome"] = (data.arm == "B") * (2.358371 + excess) / np.sqrt(50)
    result = at.analyze(design, data, methods="primary")
    found = row(result, "primary", "B", "A")
    assert found.adjusted_p_value == pytest.approx(0.05, abs=5e-4)
    wins = found.adjusted_p_value < 0.05, found.simultaneous_lower > 0, result.superior == ["B"]
    assert wins == (excess > 0,) * 3


def test_a_graduate_stays_significant_when_later_controls_vary_more():
    design = protocol(
        with_control(),
        [90, 150],
        outcome=at.Normal(better="higher"),
        superiority={"spending": "pocock"},
        on_superiority="graduate",
    )
    first = pd.DataFrame({"arm": list("ABC" * 30), "outcome": [1, 2, 1, -1, 0, -1] * 15})
    later = pd.DataFrame({"arm": list("AC" * 30), "outcome": [4, 4, -4, -4] * 15})
    result = at.analyze(design, pd.concat([first, later]), methods="primary")
    found = row(result, "primary", "B", "A")
    assert result.superior == ["B"]
    assert found.adjusted_p_value < 0.05
    assert found.simultaneous_lower > 0


FUTILITY_ONLY = {
    "superiority": {"probability": [False, False, 0.975]},
    "futility": {"probability": [0.6, 0.6, False]},
}


def pearson(data):
    table = pd.crosstab(data.arm.to_numpy(), data.outcome.to_numpy())
    return stats.chi2_contingency(table, correction=False).pvalue


def test_analyses_for_futility_alone_cost_nothing():
    data = counts(A=(45, 150), B=(62, 150))
    found = contrast(two_arms([100, 200, 300], **FUTILITY_ONLY), data, "primary")
    assert found.p_value == pytest.approx(pearson(data))
    assert found[5:9] == pytest.approx(contrast(two_arms([300]), data)[5:9])


def test_nor_does_a_non_binding_stop_that_was_declined(tmp_path):
    design = two_arms([100, 200, 300], **FUTILITY_ONLY)
    trial = started(tmp_path, design)
    enroll(trial, 100, {"A": 0.36, "B": 0.26})
    assert trial.look().decision == "futility"
    trial.overrule(reason="a secondary endpoint")
    for _ in range(2):
        enroll(trial, 100, {"A": 0.22, "B": 0.46})
        trial.look()
    data = as_file(trial)
    for source in (trial, data):
        assert contrast(design, source).p_value == pytest.approx(pearson(data))


def test_a_stop_for_superiority_that_was_overruled_abandons_the_rule(tmp_path):
    design = two_arms([60, 120], superiority=0.9)
    trial = started(tmp_path, design)
    enroll(trial, 60)
    assert trial.look().decision == "superiority"
    trial.overrule(reason="too few for safety")
    enroll(trial, 60)
    trial.look()
    assert contrast(design, trial).interval == "anytime-valid"


@pytest.mark.parametrize("size", [1040, 1060, 1200])
def test_a_trial_that_overruns_its_size_keeps_its_test(size):
    data = with_z([500, size], [1.5, 2.6])
    assert contrast(two_arms([1000], outcome=KNOWN), data).p_value == pytest.approx(
        2 * stats.norm.sf(2.6)
    )
    design = two_arms([500, 1000], outcome=KNOWN, superiority=OBRIEN_FLEMING)
    expected = beyond([500, size], [2.962588, 2.6])
    assert contrast(design, data).p_value / 2 == pytest.approx(expected, abs=3e-5)


def test_pending_outcomes_are_combined_with_the_stop_when_they_arrive():
    """The stop has rpact's p-value of 0.002607, and the 100 later outcomes a z of −1."""
    design = two_arms([100, 200, 300, 400], outcome=KNOWN, lag=100)
    spent = [0.00010351, 0.00604839, 0.02, 0.025]  # begins as O'Brien–Fleming's does in thirds
    design = design.replace(decisions={"superiority": {"spending": spent}})
    final_z = (2.8 * np.sqrt(200) - np.sqrt(100)) / np.sqrt(300)
    result = at.analyze(design, with_z([100, 200, 300], [1.6, 2.8, final_z]), methods="primary")
    then = result.estimates_at_decision().query("versus == 'A'").iloc[0]
    assert then.p_value / 2 == pytest.approx(0.002607, abs=2e-6)
    combined = np.sqrt(2 / 3) * stats.norm.isf(0.002607) - np.sqrt(1 / 3)
    found = row(result, "primary", "B", "A")
    assert found.p_value / 2 == pytest.approx(stats.norm.sf(combined), rel=1e-3)
    assert (result.decision, result.confirms_decisions) == ("superiority", False)
    assert any("overrunning" in note for note in result.notes)


def test_a_long_lag_leaves_each_look_its_own_information():
    """Looks are 50 outcomes apart, however many more have been randomized."""
    design = two_arms(range(50, 1001, 50), outcome=KNOWN, lag=500, superiority=0.99)
    data = with_z([50, 100, 150], [1, 2, 2.7])
    pending = pd.DataFrame({"arm": list("AB" * 250), "outcome": np.nan})
    found = contrast(design, pd.concat([data, pending]))
    bound = stats.norm.ppf(0.99)
    assert found.p_value / 2 == pytest.approx(beyond([50, 100, 150], [bound, bound, 2.7]), rel=0.01)


def test_a_late_arm_has_only_the_looks_and_participants_of_its_own_time():
    """It has 50, 100 and 150 outcomes, as has the control beside it, at looks 2 to 4."""
    arms = [*with_control("AB"), at.Arm("C", opens_at=600, burn_in=1)]
    sizes, z = [100, 200, 300], [1, 1.5, 2.7]
    design = protocol(arms, [600, 750, 900, 1050], outcome=KNOWN, superiority=OBRIEN_FLEMING)
    own = with_z(sizes, z).outcome[1::2].to_numpy()
    later = pd.DataFrame({"arm": list("ABC" * 150), "outcome": np.outer(own, [0, 0, 1]).ravel()})
    found = contrast(design, pd.concat([with_z([600], [0]), later]), arm="C")
    bounds = stats.norm.isf([1.5174e-5, 0.0022149])  # rpact's, at thirds and half of alpha
    assert found.p_value / 2 == pytest.approx(beyond(sizes, [*bounds, 2.7]), abs=3e-5)


def test_a_best_arm_needs_each_of_its_own_comparisons_and_no_adjustment():
    """Against 30 of 100, z is 2.19. Šidák's critical value for three is 2.39."""
    data = counts(A=(30, 100), B=(30, 100), C=(45, 100))
    result = at.analyze(protocol("ABC", [300], superiority=0.9), data, methods="primary")
    assert row(result, "primary", "C", "A").adjusted_p_value > 0.05
    assert result.confirms_decisions
    assert "It is shown to be the best arm" in result.selection
    controlled = protocol(with_control(), [300], superiority=0.9)
    assert not at.analyze(controlled, data, methods="primary").confirms_decisions


def test_to_beat_the_control_alone_is_not_to_be_best():
    data = counts(A=(30, 100), B=(44, 100), C=(44, 100), D=(45, 100))
    design = protocol(with_control("ABCD"), [400], compare="best", superiority=0.99)
    result = at.analyze(design, data, methods="primary")
    assert row(result, "primary", "D", "A").p_value < 0.05
    assert "best arm" not in result.selection


def test_the_starter_confirms_its_wins():
    design = at.ready_protocol("starter")
    found = at.simulate(design, "one_better", trials=2000, seed=1, confirm=2000, workers=1)
    share = found.to_dict()["scenarios"]["one_better"]["share_unconfirmed"]
    assert share["value"] <= 0.05 + 2 * share["mcse"]


def test_the_last_arm_left_is_confirmed_with_no_superiority_rule():
    data = counts(A=(20, 100), B=(20, 100), C=(60, 100))
    result = at.analyze(protocol("ABC", [300, 600], inferiority=0.01), data, methods="primary")
    assert (result.selected, result.confirms_decisions) == ("C", True)


def test_the_test_against_a_margin_is_printed_and_reported():
    """The difference is 0, and the margin 2.5 standard errors: Φ(−2.5) is 0.0062."""
    design = two_arms([100, 200], outcome=KNOWN, superiority={"spending": "pocock", "margin": -0.5})
    result = at.analyze(design, with_z([100], [0]), methods="primary")
    assert row(result, "primary", "B", "A").margin_p_value == pytest.approx(stats.norm.sf(2.5))
    assert "0.0062" in str(result)
    text = " ".join(result.report().to_text().split())
    assert "0.0062" in text
    assert "The intervals are stage-wise." in text


def test_an_estimate_is_not_corrected_for_a_futility_rule_that_was_declined():
    """Stopping for futility biases the estimate downward, so correcting for it would flatter."""
    data = pd.concat([counts(A=(18, 50), B=(13, 50)), counts(A=(30, 100), B=(50, 100))])
    superiority = {"spending": "pocock"}
    declined = two_arms([100, 300], superiority=superiority, futility={"z": 1})
    found = contrast(declined, data, "primary")
    expected = contrast(two_arms([100, 300], superiority=superiority), data, "primary")
    assert found.estimate == pytest.approx(expected.estimate, abs=4 * expected.mcse)
