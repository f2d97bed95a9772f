"""The final analysis allows for the choice of sample size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import adaptrial as at
from adaptrial.estimators.intervals.repeated import repeated
from adaptrial.estimators.intervals.size_adjusted import WorstChoice
from tests.expected_success.designs import NORMAL, around, design, first_cut
from tests.helpers import row


def worst_error(z, now, final):
    """Of one choice, by SciPy's quadrature over the interim score."""

    def density(score):
        each = ((score - z * np.sqrt(size)) / np.sqrt(size - now) for size in (final, 1))
        return stats.norm.pdf(score, scale=np.sqrt(now)) * stats.norm.cdf(max(each))

    return integrate.quad(density, -5, 8, points=[0, z])[0]


@pytest.mark.parametrize("z", [1.0, 2.1, 4.0])
def test_the_greatest_error_is_that_of_quadrature(z):
    found = WorstChoice(((0.3, 0.5),)).crossing(np.array(z)) / 2
    assert found == pytest.approx(worst_error(z, 0.3, 0.5), rel=1e-3)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(10, 50), st.integers(55, 95), st.integers(0, 10))
def test_it_lies_between_one_analysis_and_a_choice_that_knows_every_outcome(first, second, lag):
    choices = tuple(((size - lag) / 100, size / 100) for size in (first, second))
    critical = WorstChoice(choices).nominal(np.array(1.96))
    assert 1.96 - 1e-3 < critical < repeated([first, second, 100]).nominal(np.array(1.96)) + 2e-3


def test_the_final_p_value_is_that_greatest_error():
    plan = design(
        NORMAL, (100, 200), schedule={"by": "randomized", "lag": 28}, superiority=[False, 0.975]
    )
    data = first_cut(around(0, 50), np.r_[around(0.7, 36), around(0, 14)], pending=0)
    result = at.analyze(plan, data)
    found, naive = row(result, "primary", "B", "A"), row(result, "sample_mean", "B", "A")
    assert (result.decision, found.interval) == ("superiority", "size-adjusted")
    z = 0.7 * 36 / 50 / np.sqrt(2 / 50)
    assert found.p_value == pytest.approx(2 * worst_error(z, 0.36, 0.5), rel=0.01)
    assert found.lower < naive.lower
    assert found.estimate < naive.estimate  # as a stop picks high values


def test_an_analysis_takes_scattered_missing_outcomes_for_lost():
    data = first_cut(around(0, 50), around(0.8, 50), pending=0)
    data.loc[[5, 20, 41], "outcome"] = np.nan
    assert at.interim(design(NORMAL), data).decision == "expected_success"
    assert at.analyze(design(NORMAL), data).decision == "superiority"
