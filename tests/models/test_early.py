"""The posterior that pending participants' early outcomes inform."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.models.early.evidence import FEWEST_COMPLETERS
from tests.early_trials import (
    EXAMPLE,
    FAMILIES,
    correlated,
    counted,
    informed,
    measured,
    p_second_leads,
    pending_after,
    posterior_of,
    rows_of,
    two_by_two,
)


def summaries(posterior):
    return np.r_[posterior.mean, posterior.variance, posterior.count]


def test_a_binary_early_outcome_matches_the_dirichlet_posterior():
    early, final = two_by_two(*EXAMPLE)
    posterior = posterior_of("binary", informed(final, ("binary", early)))
    assert posterior.mean[0] == pytest.approx([0.3077, 0.4869], abs=1e-4)
    assert posterior.variance[0] ** 0.5 == pytest.approx([0.0659, 0.0720], abs=1e-4)
    assert p_second_leads(posterior) == pytest.approx(0.9646, abs=3e-4)
    assert p_second_leads(posterior) == pytest.approx(0.964790, abs=5e-5)
    assert p_second_leads(posterior_of("binary", rows_of(final))) == pytest.approx(0.914315, 1e-6)
    assert posterior.count.tolist() == [[40, 40]]


def test_its_covariance_with_the_best_arm_is_that_of_dirichlet_draws():
    early, final = two_by_two(*EXAMPLE)
    posterior = posterior_of("binary", informed(final, ("binary", early)))
    shapes = [[19, 9.5, 3.5], [33, 15.5, 3.5]], [[43, 3.5, 25.5], [29, 4.5, 18.5]]
    share, high, low = np.random.default_rng(1).beta(*shapes, (200_000, 2, 3)).T
    rates = share * high + (1 - share) * low
    products = (rates - rates.mean(axis=1, keepdims=True)) * (rates[0] > rates[1])
    found = posterior.covariance_with_best(np.ones((1, 2), bool))[0, 0]
    assert found == pytest.approx(products.mean(axis=1), abs=4 * products.std() / 200_000**0.5)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (at.Beta(12, 8), stats.beta(12, 8).pdf),
        (
            at.Mixture([at.Beta(8, 32), "uniform"], [0.7, 0.3]),
            lambda x: 0.7 * stats.beta.pdf(x, 8, 32) + 0.3,
        ),
    ],
    ids=["beta", "mixture"],
)
def test_priors_and_completers_who_lack_the_early_outcome(prior, density):
    """By importance sampling, with the stated prior on the rate in the uniform one's place."""
    arm = counted((9, 3, 3, 25), (16, 14), (7, 8))
    early, final = two_by_two(arm, arm)
    posterior = posterior_of("binary", informed(final, ("binary", early)), [prior, prior])
    rng = np.random.default_rng(1)
    rates = rng.beta([29, 9.5, 3.5], [43, 3.5, 25.5], (100_000, 3))
    rate = rates[:, 0] * rates[:, 1] + (1 - rates[:, 0]) * rates[:, 2]
    weights = density(rate) * rate**7 * (1 - rate) ** 8
    mean = np.average(rate, weights=weights)
    sd = np.average((rate - mean) ** 2, weights=weights) ** 0.5
    assert posterior.mean[0, 0] == pytest.approx(mean, abs=0.02 * sd)
    assert posterior.variance[0, 0] ** 0.5 == pytest.approx(sd, rel=0.015)


@pytest.mark.parametrize("final", FAMILIES)
@pytest.mark.parametrize(
    ("completers", "with_early"),
    [(60, 60), (40, 40), (40, 0), (2 * FEWEST_COMPLETERS - 2, 60), (0, 60)],
    ids=["nobody pending", "none known of them", "no early", "few completers", "no completers"],
)
def test_it_is_the_ordinary_posterior(final, completers, with_early):
    x, y = correlated(np.random.default_rng(2), (3, 60), 0.8)
    y = pending_after(completers, measured(final, y))
    found = posterior_of(final, informed(y, ("normal", pending_after(with_early, x))))
    np.testing.assert_array_equal(summaries(found), summaries(posterior_of(final, rows_of(y))))


@pytest.mark.parametrize("correlation", [0, 0.5, -0.8])
def test_the_variance_of_a_normal_mean(correlation):
    """With n complete of N it is σ²/n × (1 − ρ²(1 − n/N)), about the regression estimate."""
    x, y = correlated(np.random.default_rng(3), (40, 2000), correlation)
    posterior = posterior_of("normal", informed(pending_after(800, 3 * y), ("normal", 50 + x)))
    expected = 9 / 400 * (1 - correlation**2 * (1 - 400 / 1000))
    assert posterior.variance.mean() == pytest.approx(expected, rel=4 * np.sqrt(2 / 400 / 80))
    line = stats.linregress(x[0, :800:2], 3 * y[0, :800:2])
    assert posterior.mean[0, 0] == pytest.approx(
        line.intercept + line.slope * x[0, ::2].mean(), abs=1e-3
    )


def test_two_early_outcomes_each_add_what_they_explain():
    """The likelihood of monotone normal data has a factor for each, and the variance a term."""
    rng = np.random.default_rng(4)
    first, second, rest = (
        rng.standard_normal((3, 40, 2400)) * np.sqrt([0.3, 0.5, 0.2])[:, None, None]
    )
    early = ("normal", first), ("normal", pending_after(1600, second - first))
    posterior = posterior_of("normal", informed(pending_after(600, first + second + rest), *early))
    expected = 0.3 / 1200 + 0.5 / 800 + 0.2 / 300
    assert posterior.variance.mean() == pytest.approx(expected, rel=4 * np.sqrt(2 / 300 / 80))


@pytest.mark.parametrize("final", FAMILIES)
def test_an_early_outcome_that_only_repeats_a_covariate_adds_nothing(final):
    rng = np.random.default_rng(5)
    age, y = correlated(rng, (12, 600), 0.8)
    y, x = pending_after(300, measured(final, y)), age + 0.3 * rng.standard_normal(age.shape)
    found = posterior_of(final, informed(y, ("normal", x), covariate=age))
    ordinary = posterior_of(final, rows_of(y, age))
    assert (found.variance / ordinary.variance).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_misleading_surrogate_biases_only_a_shared_link(family):
    x, y = correlated(np.random.default_rng(6), (150, 400), 0.8)
    x, y = measured(family, x, np.arange(400) % 2), pending_after(200, measured(family, y))
    by_arm, shared = (
        p_second_leads(posterior_of(family, informed(y, (family, x), shared=each))).mean()
        for each in (False, True)
    )
    assert by_arm == pytest.approx(0.5, abs=4 * np.sqrt(1 / 12 / 150))
    assert shared > 0.7


def test_forgotten_participants_inform_nothing():
    x, y = correlated(np.random.default_rng(7), (2, 200), 0.8)
    y = pending_after(120, y)
    window = posterior_of("normal", informed(y, ("normal", x)).scaled(np.arange(200) >= 40))
    alone = posterior_of("normal", informed(y[:, 40:], ("normal", x[:, 40:])))
    np.testing.assert_allclose(summaries(window), summaries(alone), atol=1e-3)


@given(
    st.sampled_from(list(FAMILIES)),
    st.lists(st.sampled_from(list(FAMILIES)), min_size=1, max_size=2),
    st.sampled_from([-1.0, 0.0, 0.9, 1.0]),
    st.sampled_from([0.0, 3.0, 30.0]),
    st.booleans(),
)
def test_any_pattern_gives_a_posterior_of_that_trial_alone(
    final, early, correlation, effect, shared
):
    """An effect of 30 leaves a category no variation, and a correlation of 1 no residual."""
    rng = np.random.default_rng(8)
    x, y = correlated(rng, (3, 90), correlation)

    def with_gaps(values):
        return np.where(rng.random(values.shape) < 0.25, np.nan, values)

    y = pending_after(60, with_gaps(measured(final, y, effect / 10)))
    rows = informed(y, *((e, with_gaps(measured(e, x, effect))) for e in early), shared=shared)
    together, alone = (posterior_of(final, each) for each in (rows, rows.take(np.array([1]))))
    assert together.ready.all()
    assert (together.variance > 0).all()
    np.testing.assert_allclose(summaries(together)[1::3], summaries(alone), rtol=1e-7)
