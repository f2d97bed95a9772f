"""Each likelihood against SciPy's densities, and its derivatives against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from adaptrial.analysis.replay.from_file import replay
from adaptrial.data.reading import read_participants
from adaptrial.models.regression import autodiff
from adaptrial.models.regression.density import Density
from adaptrial.models.regression.log_density import evaluate
from tests.families import FAMILIES


def density_of(name, **changes):
    family = FAMILIES[name]
    protocol = family.protocol(60, 2, outcome=family.outcome.replace(**changes))
    run = replay(
        protocol, read_participants(protocol, family.data(protocol)), None, True, "laplace"
    )
    return Density(protocol.model, protocol.model.regressors(run.rows))


def near_start(density, seed):
    return density.start + 0.3 * np.random.default_rng(seed).normal(size=density.start.shape)


def ordinal(y, t, eta, own, arm):
    cuts = np.r_[-np.inf, np.cumsum([0, *np.exp(own)]) - np.exp(own[0]), np.inf]
    place = y.astype(int)
    return np.log(special.expit(cuts[place + 1] - eta) - special.expit(cuts[place] - eta))


def censored(distribution, event, time):
    return np.where(event, distribution.logpdf(time), distribution.logsf(time))


def weibull(eta, own):
    """Its cumulative hazard at the horizon, 10, is 10 exp(eta)."""
    shape = np.exp(own[0])
    return stats.weibull_min(shape, scale=10 * (10 * np.exp(eta)) ** (-1 / shape))


def stepped(time, own):
    return np.exp(np.r_[0, own][np.searchsorted([3, 8], time)])


def piecewise(y, t, eta, own, arm):
    spent = [integrate.quad(stepped, 0, end, (own,), points=[3, 8])[0] for end in t]
    return y * (eta + np.log(stepped(t, own))) - np.exp(eta) * spent


SCIPY = {
    "logistic": lambda y, t, eta, own, arm: stats.bernoulli.logpmf(y, special.expit(eta)),
    "linear": lambda y, t, eta, own, arm: stats.norm.logpdf(y, eta, np.exp(own[arm])),
    "student_t": lambda y, t, eta, own, arm: stats.t.logpdf(y, 4, eta, np.exp(own[arm])),
    "log_normal": lambda y, t, eta, own, arm: stats.lognorm.logpdf(
        y, np.exp(own[arm]), 0, np.exp(eta)
    ),
    "poisson": lambda y, t, eta, own, arm: stats.poisson.logpmf(y, t * np.exp(eta)),
    "negative_binomial": lambda y, t, eta, own, arm: stats.nbinom.logpmf(
        y, np.exp(-own), 1 / (1 + t * np.exp(eta + own))
    ),
    "adjusted_ordinal": ordinal,
    "exponential": lambda y, t, eta, own, arm: censored(stats.expon(0, np.exp(-eta)), y, t),
    "weibull": lambda y, t, eta, own, arm: censored(weibull(eta, own), y, t),
    "adjusted_survival": piecewise,
}


@pytest.mark.parametrize("name", SCIPY)
def test_the_likelihood_is_scipys_up_to_a_constant(name):
    pieces = {"model": "piecewise", "cuts": [3, 8]}
    density = density_of(name, **(pieces if name == "adjusted_survival" else {}))
    rows, gaps = density.rows, []
    for point in (near_start(density, seed) for seed in range(3)):
        eta = point[0, : density.design.shape[1]] @ density.design[0]
        theirs = SCIPY[name](
            rows.outcome[0], rows.exposure[0], eta, point[0, density.own], rows.arm[0]
        )
        gaps.append(evaluate([density.term], point).value[0] - theirs.sum())
    assert np.ptp(gaps) < 1e-7


@pytest.mark.parametrize("name", FAMILIES)
def test_derivatives_of_the_whole_density(name):
    density = density_of(name)
    terms, point = next(density.parts([(1.0, 1.0)]))[1], near_start(density, 1)
    at_point, step = evaluate(terms, point), 1e-5 * np.eye(point.shape[1])
    above, below = evaluate(terms, point + step), evaluate(terms, point - step)
    np.testing.assert_allclose((above.value - below.value) / 2e-5, at_point.gradient[0], 1e-5, 1e-5)
    np.testing.assert_allclose(
        (above.gradient - below.gradient) / 2e-5, at_point.hessian[0], 1e-4, 1e-4
    )


@given(st.floats(1e-3, 1e6))
def test_trigamma(x):
    found = autodiff.gammaln(autodiff.Jet.input(0, np.array(x))).second[0, 0]
    assert found == pytest.approx(special.polygamma(1, x), rel=1e-6)


@pytest.mark.parametrize("name", ["weibull", "adjusted_survival"])
def test_a_restricted_mean_is_the_area_under_the_survival_curve(name):
    density = density_of(name, **({"cuts": [3, 8]} if name == "adjusted_survival" else {}))
    point = near_start(density, 1)
    own = point[0, density.own]
    shifts = point[0, density.slopes] @ density.design[0, density.slopes]
    eta = point[0, 1] + shifts

    def survival(time):
        if name == "weibull":
            return weibull(eta, own).sf(time).mean()
        return np.exp(
            -np.exp(eta) * integrate.quad(stepped, 0, time, (own,), points=[3, 8])[0]
        ).mean()

    area = integrate.quad(survival, 0, 10, points=[3, 8])[0]
    assert density.contrasts().means(point[None])[0, 0, 1] == pytest.approx(area, rel=1e-7)
