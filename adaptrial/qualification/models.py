"""Checks of the posteriors."""

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import adaptrial as at
from adaptrial.qualification.check import (
    Pair,
    check,
    counts,
    design,
    first_look,
    one_trial,
    p_largest,
)

EXACT = 1e-6
HIGHER: Any = {"better": "higher"}


def _p_best(look: "at.Interim") -> float:
    return look.arms["p_best"]["B"]


@check("SciPy's adaptive quadrature", "outcome binary", "outcome bounded", "mixture priors")
def beta_posteriors() -> Iterator[Pair]:
    data, b = counts(A=(12, 40), B=(9, 20)), stats.beta(10, 12)
    expected = p_largest([stats.beta(13, 29), b])[1]
    yield Pair("P(best)", _p_best(first_look(data)), expected, EXACT)
    scored, outcome = data.assign(outcome=10 * data["outcome"]), at.Bounded(range=[0, 10], **HIGHER)
    yield Pair(
        "P(best) of a score at its ends",
        _p_best(first_look(scored, outcome=outcome)),
        expected,
        EXACT,
    )
    prior = at.Mixture([at.Beta(8, 32), at.Beta(1, 1)], [0.7, 0.3])
    weights = np.multiply(
        [0.7, 0.3], [stats.betabinom.pmf(12, 40, *each) for each in ((8, 32), (1, 1))]
    )
    mixed = np.average([p_largest([stats.beta(20, 60), b])[1], expected], weights=weights)
    look = first_look(data, [at.Arm("A", control=True, prior=prior), "B"])
    yield Pair("P(best) under a mixture prior", _p_best(look), mixed, EXACT)


@check(
    "Student's t and Fisher's F",
    "outcome normal",
    "outcome log_normal",
    "outcome count",
    "outcome time_to_event",
)
def other_exact_posteriors() -> Iterator[Pair]:
    y, arm = np.sin(np.arange(24) ** 2) + np.tile([0, 0.4], 12), np.tile(["A", "B"], 12)
    laws = [stats.t(11, own.mean(), stats.sem(own)) for own in (y[::2], y[1::2])]
    for outcome, values in ((at.Normal(**HIGHER), y), (at.LogNormal(**HIGHER), np.exp(y))):
        look = first_look(pd.DataFrame({"arm": arm, "outcome": values}), outcome=outcome)
        yield Pair(f"P(best), {type(outcome).__name__}", _p_best(look), p_largest(laws)[1], EXACT)
    events, time, prior = (y > 0) * 1, 1 + y**2, at.Gamma(2, 1)
    (a, b), (a_time, b_time) = (
        x.reshape(-1, 2).sum(axis=0) + k for x, k in ((events, 2), (time, 1))
    )
    expected = stats.f.cdf(b / b_time / (a / a_time), 2 * a, 2 * b)
    data = pd.DataFrame(
        {"arm": arm, "outcome": events, "exposure": time, "event": events, "time": time}
    )
    count = at.Count(model="poisson", prior=prior, **HIGHER)
    yield Pair("P(best), Poisson", _p_best(first_look(data, outcome=count)), expected, EXACT)
    timed = at.TimeToEvent(better="shorter", model="exponential", prior=prior)
    yield Pair("P(best), exponential", _p_best(first_look(data, outcome=timed)), expected, EXACT)


def _fits(arm: Any, x: Any) -> Iterator[tuple[Any, dict[str, Any], Any]]:
    """For each regression: its outcome, its columns, and statsmodels' fit, with the arm first."""
    import statsmodels.api as sm
    from statsmodels.miscmodels.ordinal_model import OrderedModel
    from statsmodels.miscmodels.tmodel import TLinearModel

    rng, adjusted, size = np.random.default_rng(1), {"covariates": ["x"], **HIGHER}, len(arm)
    eta, slopes, whole = 0.4 * arm + 0.5 * x, np.c_[arm, x], np.c_[arm, x, np.ones(size)]
    y = (rng.random(size) < special.expit(eta)) * 1
    yield at.Binary(**adjusted), {"outcome": y}, sm.Logit(y, whole).fit(disp=0)
    is_late = np.arange(size) >= size // 2  # when both the rate and B's share are higher
    y = (rng.random(size) < special.expit(eta + 2 * is_late - 1)) * 1
    halves = sm.Logit(y, np.c_[whole, is_late]).fit(disp=0)
    yield at.Binary(periods=4, **adjusted), {"outcome": y}, halves
    y = eta + rng.standard_normal(size)
    yield at.Normal(**adjusted), {"outcome": y}, sm.OLS(y, whole).fit()
    y = eta + rng.standard_t(4, size)
    yield (
        at.StudentT(freedom=4, **adjusted),
        {"outcome": y},
        TLinearModel(y, whole, fix_df=4).fit(disp=0, method="bfgs"),
    )
    y = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, size))
    yield at.Count(**adjusted), {"outcome": y}, sm.NegativeBinomial(y, whole).fit(disp=0)
    y = np.digitize(eta + rng.logistic(size=size), [-1, 0, 1])
    ordered = OrderedModel(y, slopes, distr="logit").fit(disp=0, method="bfgs")
    yield at.Ordinal(levels=[0, 1, 2, 3], **adjusted), {"outcome": y}, ordered
    time = rng.exponential(np.exp(-eta))
    followed = {"time": time.clip(max=2), "event": (time < 2) * 1}
    for model in ("semiparametric", "piecewise", "weibull"):
        outcome = at.TimeToEvent(better="longer", model=model, covariates=["x"])
        yield outcome, followed, sm.PHReg(followed["time"], slopes, followed["event"]).fit()


@check(
    "Maximum likelihood, by statsmodels",
    *("covariates", "periods", "laplace", "outcome student_t", "outcome ordinal"),
    *("outcome binary", "outcome normal", "outcome count", "outcome time_to_event"),
)
def regressions() -> Iterator[Pair]:
    arm = np.r_[np.arange(500) % 3 == 0, np.arange(500) % 3 > 0] * 1
    x = np.random.default_rng(0).standard_normal(1000)
    # statsmodels remarks on its own options and progress.
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        fits = list(_fits(arm, x))
    for outcome, columns, fit in fits:
        data = pd.DataFrame({"arm": np.array(["A", "B"])[arm], "x": x, **columns})
        scale = {"scale": outcome.level_scale}
        look = first_look(data, outcome=outcome.replace(inference="laplace"), analysis=scale)
        ends = look.contrasts[["estimate", "lower", "upper"]].to_numpy()[0]
        estimate, lower, upper = ends if outcome.level_scale == "difference" else np.log(ends)
        name = outcome.regression + " with periods" * bool(outcome.periods)
        yield Pair(f"Effect, {name}", estimate, fit.params[0], 0.3 * fit.bse[0])
        yield Pair(f"Standard error, {name}", (upper - lower) / 3.92, fit.bse[0], 0.1 * fit.bse[0])


def two_rates(data: Any) -> Any:
    import pymc as pm

    rate = pm.Beta("rate", 1, 1, shape=2)
    pm.Bernoulli("outcome", rate[data.arm], observed=data.outcome)
    return rate


@check("The conjugate posterior, by SciPy", "nuts", "variational", "bootstrap", "own PyMC model")
def ways_to_fit() -> Iterator[Pair]:
    data = counts(A=(60, 200), B=(72, 200))
    expected = p_largest([stats.beta(61, 141), stats.beta(73, 129)])[1]
    ways: Any = {method: {"inference": method} for method in ("nuts", "variational", "bootstrap")}
    for name, fields in {**ways, "a model of one's own": {"pymc_model": two_rates}}.items():
        look = first_look(data, outcome=at.Binary(**HIGHER, **fields))
        error = np.sqrt(expected * (1 - expected) / 1000)  # of the fewest draws that any has
        yield Pair(
            f"P(best), by {name}",
            _p_best(look),
            expected,
            0.005 if name == "variational" else 4 * error,
        )


@check("Normal theory, integrated over the spread", "hierarchical priors")
def shrinkage() -> Iterator[Pair]:
    means, spread = np.array([0, 0.3, 0.9]), np.linspace(0.001, 3, 3000)
    data = pd.DataFrame({"arm": list("ABC") * 25, "outcome": np.tile(means, 25)})
    outcome = at.Normal(sd=1, hierarchical=0.5, inference="laplace", **HIGHER)
    variance, gaps = spread**2 + 1 / 25, means - means.mean()
    weights = stats.norm.pdf(spread, 0, 0.5) * np.exp(-gaps @ gaps / 2 / variance) / variance
    expected = means.mean() + gaps[2] * np.average(spread**2 / variance, weights=weights)
    found = first_look(data, list("ABC"), outcome=outcome).arms["posterior_mean"]["C"]
    yield Pair("The best arm's mean", found, expected, 0.005)


@check(
    "Least squares, by NumPy; the curve that made the data",
    "dose curves",
    "personalized allocation",
)
def curves_and_personal_regressions() -> Iterator[Pair]:
    doses = np.tile([0, 5, 20, 50, 100], 400)
    data = pd.DataFrame(
        {"arm": doses, "outcome": doses / (10 + doses) + np.repeat([-0.1, 0.1] * 200, 5)}
    )
    for curve in ("emax", "gaussian_process"):
        outcome = at.Normal(curve=curve, sd=0.5, **HIGHER)
        found = first_look(data, {"doses": [0, 5, 20, 50, 100]}, outcome=outcome).details["doses"]
        yield Pair(f"The mean at dose 20, {curve}", found["estimate"][2], 2 / 3, 0.02)
    outcome, rule = at.Normal(sd=1, covariates=["x"], **HIGHER), at.Thompson(personalized=True)
    protocol = design([2000, 2100], outcome=outcome, allocation=rule)
    covariates: Any = {"x": {"interaction": {"B": 0.1}}}
    data = one_trial(protocol, at.Scenario({"A": 0, "B": 0}, covariates=covariates))
    at_x, means, variances = np.array([data["x"][2000], 1]), [], []
    for _, own in data[:2000].groupby("arm"):
        line, covariance = np.polyfit(own["x"], own["outcome"], 1, cov="unscaled")
        means.append(line @ at_x)
        variances.append(at_x @ covariance @ at_x)
    expected = stats.norm.cdf((means[1] - means[0]) / np.sqrt(sum(variances)))
    yield Pair("One participant's propensity", data["propensity_B"][2000], expected, 0.002)


@check("Backward induction on plain draws", "stages")
def two_stages() -> Iterator[Pair]:
    protocol, rng = at.ready_protocol("two_stages"), np.random.default_rng(1)
    data = one_trial(protocol, protocol.scenarios["delayed_effect"])[:100]
    own = data[data["arm"] == "therapy"]

    def rate(happened: Any) -> Any:
        return rng.beta(1 + happened.sum(), 1 + (~happened).sum(), 400_000)

    responds = rate(own["response"] == "yes")
    kept = rate(own["outcome"][own["response"] == "yes"] == 1)
    later = np.maximum(
        *(rate(own["outcome"][own["arm_2"] == name] == 1) for name in ("add", "switch"))
    )
    found = at.interim(protocol, data).arms["posterior_mean"]["therapy"]
    yield Pair(
        "The value of an arm's best regime",
        found,
        (responds * kept + (1 - responds) * later).mean(),
        0.002,
    )


@check("The moments of a Dirichlet posterior", "early outcomes")
def early_outcomes() -> Iterator[Pair]:
    """The final rate is the sum, over the early outcome's values, of their shares × their rates."""
    complete = [(1, 1)] * 9 + [(1, 0)] * 3 + [(0, 1)] * 3 + [(0, 0)] * 25
    pairs = np.repeat([*complete, *[(1, np.nan)] * 6, *[(0, np.nan)] * 14], 2, axis=0)
    data = pd.DataFrame(pairs, columns=["early", "outcome"]).assign(arm=["A", "B"] * 60)
    early = at.Endpoint("early", at.Binary(**HIGHER), role="early", lag=0)
    look = at.interim(
        design([200], schedule=at.Schedule([80, 200], lag=40), endpoints=[early]), data
    )
    share, high, low = stats.beta(19, 43), stats.beta(9.5, 3.5), stats.beta(3.5, 25.5)
    mean = share.mean() * high.mean() + (1 - share.mean()) * low.mean()
    square = (
        share.moment(2) * high.moment(2)
        + 2 * (share.mean() - share.moment(2)) * high.mean() * low.mean()
        + stats.beta(43, 19).moment(2) * low.moment(2)
    )
    yield Pair("Posterior mean", look.arms["posterior_mean"]["A"], mean, EXACT)
    size = mean * (1 - mean) / (square - mean**2) - 1
    found = look.details["early_outcomes"]["effective_n"][0]
    yield Pair("Effective sample size", found, size - 2, EXACT)
