"""The error rates of the mixed model for repeated measures."""

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.models.frequentist.mmrm import Mmrm
from tests.repeated_measures import batch, design

pytestmark = pytest.mark.validation

TIMES = {"v1": 20, "v2": 40, "v3": 60}


def coverage(data, effect):
    """And the bias, in standard deviations of an outcome."""
    contrast = (data.mean_of(1) - data.mean_of(0))[None]
    (value,), (variance,), (df,) = Mmrm.fit(data).estimates(contrast)
    known = ~np.isnan(value)
    covers = np.abs(value - effect) < stats.t.ppf(0.975, df) * np.sqrt(variance)
    assert known.mean() > 0.99
    return covers[known].mean(), (value - effect)[known].mean()


def error_of(rate, trials):
    return np.sqrt(rate * (1 - rate) / trials)


@pytest.mark.parametrize("size", [12, 20, 40])
def test_small_samples(size):
    """28% drop out, completely at random. The data are not the simulator's."""
    covered, _ = coverage(batch(np.random.default_rng(size), 10_000, size, effect=2), 2)
    print(f"{size}: {covered:.4f}")
    assert covered == pytest.approx(0.95, abs=4 * error_of(0.95, 10_000))


@pytest.mark.parametrize(("size", "effect"), [(40, 0), (200, 0), (200, 1)])
def test_dropout_that_follows_earlier_visits(size, effect):
    """Missing at random, and otherwise in each arm. The data are not the simulator's."""
    data = batch(np.random.default_rng(size), 10_000, size, effect=effect, selective=True)
    covered, bias = coverage(data, effect)
    alone, its_bias = coverage(data.only(np.arange(3) == 2), effect)
    print(
        f"{size}, {effect}: {covered:.4f}, {bias:.4f}; complete cases {alone:.4f}, {its_bias:.4f}"
    )
    assert covered == pytest.approx(0.95, abs=4 * error_of(0.95, 10_000))
    assert abs(bias) < 4 * 2.5 / np.sqrt(size * 10_000)
    assert its_bias < -0.2


DESIGNS = {
    "fixed": {},
    "adaptive": {"allocation": at.Thompson(floor=0.1, burn_in=40, update_every=20)},
    "late arm": {"arms": ["A", "B", at.Arm("C", opens_at=100)]},
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_spending_test_with_pending_visits_and_drift(name):
    """At each of the first two looks, 60 participants have not reached the last visit."""
    rule = {"spending": "pocock", "alpha": 0.025}
    protocol = design([40, 100, 200], visits=TIMES, lag=60, superiority=rule, **DESIGNS[name])
    truth, trials = dict.fromkeys(protocol.arm_names, 0), 10_000
    null = at.Scenario(truth, sd=1, correlation=0.8, drift=1, dropout=0.1)
    found = at.simulate(protocol, {"null": null}, trials=trials, seed=1, progress=False)
    rate = found.to_dict()["scenarios"]["null"]["p_superiority"]["value"]
    print(f"{name}: {rate:.4f}")
    assert 0.015 < rate < 0.025 + 3 * error_of(0.025, trials)


@pytest.mark.parametrize("name", DESIGNS)
def test_coverage_after_a_spending_test(name):
    """The trial often stops early, and its pending visits then come in."""
    rule, trials = {"spending": "pocock"}, 4000
    protocol = design([40, 100, 200], visits=TIMES, lag=60, superiority=rule, **DESIGNS[name])
    truth = {arm: 0.35 * (arm != "A") for arm in protocol.arm_names}
    effect = at.Scenario(truth, sd=1, correlation=0.8, drift=1, dropout=0.1)
    options = {"trials": trials, "seed": 1, "progress": False, "estimators": ["primary"]}
    found = at.simulate(protocol, {"effect": effect}, **options).estimates()
    found = found.query("versus == 'A'").pivot(index="arm", columns="figure", values="value")
    print(name, found[["coverage", "bias", "rmse"]].round(4).to_dict("index"))
    assert (found["coverage"] > 0.95 - 3 * error_of(0.95, trials)).all()
