"""The quasi-binomial model of a bounded score, on scores that the simulator did not draw."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.helpers import by_arm, counts, look, protocol, with_control
from tests.outside import SCORES, arms_of, assert_rate, chance_of_superiority


def bounded(**options):
    return at.Bounded(better="higher", range=[0, 100], **options)


@pytest.mark.parametrize("shape", SCORES)
def test_the_rule_has_the_error_and_the_power_of_welchs_test(shape):
    rng, arm = np.random.default_rng(1), arms_of(2000, 200)
    noise = rng.standard_normal(arm.shape)
    assert_rate(chance_of_superiority(bounded(), arm, SCORES[shape](0, noise)) > 0.975, 0.025)
    scores = SCORES[shape](arm, noise)
    welch = stats.ttest_ind(*np.split(scores, 2, 1), axis=1, equal_var=False, alternative="greater")
    power = (welch.pvalue < 0.025).mean()
    assert power > 0.6
    assert_rate(chance_of_superiority(bounded(), arm, scores) > 0.975, power)


def test_a_covariate_narrows_it_as_in_an_analysis_of_covariance():
    rng, arm = np.random.default_rng(2), arms_of(1000, 100)
    x, rest = rng.standard_normal((2, *arm.shape))
    scores, outcome = 50 + 12 * x + 9 * rest, bounded(covariates=["x"])
    assert_rate(chance_of_superiority(outcome, arm, scores, covariate=x) > 0.975, 0.025)
    power = stats.nct.sf(stats.t.ppf(0.975, 97), 97, 5 / (9 * np.sqrt(4 / 99)))
    assert_rate(chance_of_superiority(outcome, arm, scores + 5 * arm, covariate=x) > 0.975, power)


def scores_of(**arms):
    return pd.DataFrame([(arm, y) for arm in arms for y in arms[arm]], columns=["arm", "outcome"])


@pytest.mark.parametrize("sd", [0.01, 2, 10])
def test_each_arms_interval_is_students(sd):
    noise = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    found = look(scores_of(A=60 + sd * noise, B=50 + 1.5 * sd * noise), outcome=bounded())
    for arm, own in (("A", sd), ("B", 1.5 * sd)):
        width = by_arm(found, "upper")[arm] - by_arm(found, "lower")[arm]
        assert width == pytest.approx(2 * stats.t.ppf(0.975, 199) * own / np.sqrt(200), rel=0.015)
    assert by_arm(found, "p_best")["A"] == pytest.approx(1)


def test_scores_at_the_ends_are_binary_outcomes():
    data = counts(A=(12, 40), B=(20, 20), C=(1, 2))
    scored = look(data.assign(outcome=100 * data.outcome), outcome=bounded())
    assert by_arm(scored, "p_best") == pytest.approx(by_arm(look(data), "p_best"))


def test_an_arm_at_the_ceiling_leads_one_that_is_just_short_of_it():
    data = scores_of(A=[100] * 30, B=[100] * 29 + [99], C=[90, 95, 100] * 10)
    best = by_arm(look(data, outcome=bounded()), "p_best")
    assert best["A"] > best["B"] > 0.01 > best["C"]


def test_a_few_scores_or_equal_ones_show_no_dispersion():
    for data in (scores_of(A=[50, 50.1], B=[60, 60.1]), scores_of(A=[50.1] * 9, B=[60.7] * 9)):
        default, fractional = (
            by_arm(look(data, outcome=outcome), "p_best")
            for outcome in (bounded(), bounded(model="fractional"))
        )
        assert default == pytest.approx(fractional)


def test_a_mixture_prior_lets_go_when_precise_scores_conflict_with_it():
    """The informative part has a mean of 50 and an SD of 2.5, and the arm's mean an error of 1."""
    noise = 10 * stats.norm.ppf((np.arange(100) + 0.5) / 100)
    earlier = at.Beta(200, 200)
    arms = with_control("AB", prior=at.Mixture([earlier, "uniform"], [0.8, 0.2]))
    (found,) = look(scores_of(A=58 + noise, B=58 + noise), arms, outcome=bounded())["borrowing"]
    predicted = stats.norm(50, np.hypot(2.5, 1))
    odds = 4 * predicted.pdf(58) / 0.01
    assert found["posterior_weight"] == pytest.approx(odds / (1 + odds), abs=0.02)
    assert found["conflict_p_value"] == pytest.approx(2 * predicted.sf(58), rel=0.1)


def test_a_priors_worth_is_not_said_to_be_in_participants():
    prior = at.Mixture([at.Beta(200, 200), at.Beta(2, 2)], [0.8, 0.2])
    for model, unit in (("quasi_binomial", "binary outcomes"), ("fractional", "participants")):
        design = protocol(with_control("AB", prior=prior), outcome=bounded(model=model))
        assert re.search(rf"worth about \d+ {unit}", design.describe())
