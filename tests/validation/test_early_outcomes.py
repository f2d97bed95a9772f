"""Early outcomes: the posterior's calibration, and the type I error with a false surrogate."""

import re
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import adaptrial as at
from adaptrial.models.inference import Inference
from adaptrial.models.model import Model
from tests.early_trials import (
    CUTS,
    correlated,
    informed,
    measured,
    p_second_leads,
    pending_after,
    posterior_of,
    rows_of,
)
from tests.helpers import ROOT

pytestmark = pytest.mark.validation

TRIALS = 4000
LEVELS = np.array([0.01, 0.025, 0.1, 0.5, 0.9, 0.975, 0.99])
SIZES = pytest.mark.parametrize(("completers", "size"), [(30, 80), (120, 240)])


def tails(ranks):
    """The posterior probability that a parameter exceeds its true value should be uniform."""
    return (ranks[:, None] < LEVELS).mean(axis=0)


def assert_calibrated(ranks, of_completers=None):
    """Or else no worse than the completers' own posterior, which may be an approximation."""
    found, slack = tails(ranks), 4 * np.sqrt(LEVELS * (1 - LEVELS) / len(ranks))
    print(f"{found.round(4)}, 95% intervals cover {found[-2] - found[1]:.4f}")
    if of_completers is not None:
        slack += np.abs(tails(of_completers) - LEVELS)
    assert (np.abs(found - LEVELS) < slack).all()


@SIZES
def test_calibration_under_the_dirichlet_prior(completers, size):
    rng = np.random.default_rng(1)
    cells = rng.dirichlet([0.5] * 4, (TRIALS, 2))  # (early, final) = 00, 01, 10, 11
    below = cells.cumsum(axis=2)[:, np.arange(size) % 2, :3]
    early, final = np.divmod((rng.random((TRIALS, size, 1)) > below).sum(axis=2), 2.0)
    rows = informed(pending_after(completers, final), ("binary", early))
    rates = cells[..., 1] + cells[..., 3]
    assert_calibrated(p_second_leads(posterior_of("binary", rows), rates[:, 1] - rates[:, 0]))


@SIZES
@pytest.mark.parametrize(
    ("final", "early", "has_covariate"),
    [
        ("binary", ["ordinal"], False),
        ("binary", ["binary", "normal"], False),
        ("binary", ["ordinal"], True),
        ("normal", ["normal"], False),
        ("normal", ["normal", "normal"], True),
        ("normal", ["binary"], False),
        ("ordinal", ["ordinal"], False),
        ("ordinal", ["normal", "binary"], True),
    ],
    ids=str,
)
def test_calibration_of_the_regressions(final, early, has_covariate, completers, size):
    """Each trial has its own effects and correlations. A tenth of the early outcomes are missed."""
    rng, arm = np.random.default_rng(2), np.arange(size) % 2
    correlation = rng.uniform(0, 0.95, (TRIALS, 1))
    latent, signal = correlated(rng, (TRIALS, size), correlation)
    age = rng.standard_normal(latent.shape) * has_covariate
    if final == "binary":  # from the uniform prior on each rate
        levels = rng.logistic(size=(TRIALS, 2)) + special.logit(0.58)
    else:
        levels = rng.normal(0, 0.7, (TRIALS, 2))
    y = pending_after(completers, measured(final, latent, levels[:, arm] + 0.5 * age))
    known, counts = [], np.linspace(size, completers, len(early) + 1)
    for family, count, noise in zip(early, counts, (0.5, 0)[-len(early) :], strict=False):
        own = (signal + noise * rng.standard_normal(signal.shape)) / np.hypot(1, noise)
        x = measured(family, own, rng.normal(0, 0.7, (TRIALS, 2))[:, arm] + 0.5 * age)
        known.append((family, pending_after(count, np.where(rng.random(x.shape) < 0.1, np.nan, x))))
    covariate, scale = (
        age if has_covariate else None,
        "difference" if final == "normal" else "odds_ratio",
    )

    def ranks(rows):
        return p_second_leads(posterior_of(final, rows), levels[:, 1] - levels[:, 0], scale)

    is_small_logistic = final == "binary" and has_covariate and completers < 40
    of_completers = ranks(rows_of(y, covariate)) if is_small_logistic else None
    assert_calibrated(ranks(informed(y, *known, covariate=covariate)), of_completers)


@SIZES
def test_calibration_of_a_difference_in_utilities(completers, size):
    rng, arm = np.random.default_rng(4), np.arange(size) % 2
    utilities, levels = (
        np.array([0, 0.02, 0.33, 0.65, 0.76, 0.91, 1]),
        rng.normal(0, 0.7, (TRIALS, 2)),
    )
    x, y = correlated(rng, (TRIALS, size), rng.uniform(0, 0.95, (TRIALS, 1)))
    y = pending_after(completers, utilities[measured("ordinal", y, levels[:, arm]).astype(int)])
    model = Model.default(at.Ordinal(better="higher", levels=utilities.tolist()), 2)
    posterior = Inference.of(model).posterior(informed(y, ("ordinal", measured("ordinal", x))))
    means = special.expit(levels[..., None] - CUTS) @ np.diff(utilities)
    assert_calibrated(p_second_leads(posterior, means[:, 1] - means[:, 0]))


def exact_density(early, final, grid):
    """A mixture of Beta densities, over the beta-binomial numbers of events among the pending."""
    is_known, weights = ~np.isnan(final), np.ones(1)
    for value in (0, 1):
        seen, pending = final[is_known & (early == value)], (~is_known & (early == value)).sum()
        law = stats.betabinom(pending, seen.sum() + 0.5, (1 - seen).sum() + 0.5)
        weights = np.convolve(weights, law.pmf(np.arange(pending + 1)))
    alpha = 1 + np.nansum(final) + np.arange(len(weights))[:, None]
    density = weights @ stats.beta.pdf(grid, alpha, len(final) + 2 - alpha)
    return density / density.sum()


@pytest.mark.parametrize(("completers", "size"), [(30, 80), (80, 120), (80, 240), (300, 500)])
def test_two_betas_are_near_the_exact_mixture(completers, size):
    """With four moments right, the error falls at least as fast as 1 / completers."""
    effect, grid = np.arange(size) % 2 * 4 / completers**0.5, (np.arange(2000) + 0.5) / 2000
    x, y = correlated(np.random.default_rng(3), (60, size), 0.9)
    x, y = measured("binary", x, effect), pending_after(completers, measured("binary", y, effect))
    errors = p_second_leads(posterior_of("binary", informed(y, ("binary", x))))
    for trial in range(len(x)):
        first, second = (exact_density(x[trial, arm::2], y[trial, arm::2], grid) for arm in (0, 1))
        errors[trial] -= second @ (first.cumsum() - first / 2)
    print(f"the largest error is {np.abs(errors).max():.4f}")
    assert np.abs(errors).max() < 0.1 / completers


@cache
def manual():
    """The names that the manual's first example defines."""
    page, names = (ROOT / "docs" / "early-outcomes.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    return names


def simulated(protocol, scenario, trials=20_000):
    found = at.simulate(protocol, {"s": scenario}, trials=trials, seed=1, progress=False)
    figures = found.to_dict()["scenarios"]["s"]
    names = [name for name in ("p_any_superior", "mean_size", "mean_duration") if name in figures]
    print({name: "{value:.4f} ({mcse:.4f})".format(**figures[name]) for name in names})
    return figures


def excess(figure, other):
    """In Monte Carlo standard errors."""
    return (figure["value"] - other["value"]) / np.hypot(figure["mcse"], other["mcse"])


@pytest.mark.parametrize("odds_ratio", [1, 0.67])
def test_what_the_manual_says_it_saves(odds_ratio):
    names = manual()
    without = simulated(names["without"], at.Scenario(names["truth"](odds_ratio), accrual=3))
    for correlation in (0, 0.5, 0.8):
        found = simulated(names["stroke"], names["scenario"](odds_ratio, odds_ratio, correlation))
        if odds_ratio == 1:
            assert_controlled(found)
        else:
            assert excess(found["p_any_superior"], without["p_any_superior"]) > -3
    assert excess(found["mean_size"], without["mean_size"]) < -4
    assert excess(found["mean_duration"], without["mean_duration"]) < -4


def assert_controlled(figures):
    assert figures["p_any_superior"]["value"] <= 0.025 + 3 * figures["p_any_superior"]["mcse"]


def with_surrogate(family, correlation, link=None):
    """A design, and a scenario in which the drug improves only the early outcome.

    With no correlation given, the design has no early endpoint.
    """
    if family == "ordinal":
        names = manual()
        protocol, early = names["without"], names["day_30"]
        null = at.Scenario(names["truth"](1), accrual=3)
        surrogate = {"truth": names["truth"](0.5)}
    elif family == "binary":
        protocol = at.Protocol(
            arms=manual()["without"].arms,
            outcome=at.Binary(better="higher"),
            allocation=at.Thompson(floor=0.25),
            schedule=at.Schedule([100, 200, 300, 500], lag=100),
            decisions=at.Decisions(superiority=[0.998] * 3 + [0.978]),
        )
        null, surrogate = (
            at.Scenario({"control": 0.35, "drug": 0.35}),
            {"truth": {"control": 0.3, "drug": 0.5}},
        )
    else:
        protocol = at.Protocol(
            arms=manual()["without"].arms,
            outcome=at.Normal(better="higher"),
            schedule=at.Schedule([50, 100, 150, 300], lag=80),
            decisions=at.Decisions(
                superiority=[False] * 3 + [0.976], expected_success=0.95, predictive=0.05
            ),
        )
        null, surrogate = (
            at.Scenario({"control": 0, "drug": 0}, sd=1),
            {"truth": {"control": 0, "drug": 0.5}, "sd": 1},
        )
    if family != "ordinal":
        early = at.Endpoint("day_30", protocol.outcome, role="early", lag=10)
    if correlation is None:
        return protocol, null
    scenario = null.replace(endpoints={"day_30": surrogate}, correlation=correlation)
    return protocol.replace(endpoints=[early.replace(link=link)]), scenario


@pytest.mark.parametrize("family", ["binary", "normal", "ordinal"])
@pytest.mark.parametrize("correlation", [None, 0, 0.5, 0.9])
def test_a_misleading_surrogate_keeps_the_type_i_error(family, correlation):
    trials = 20_000 if family == "ordinal" else 40_000
    assert_controlled(simulated(*with_surrogate(family, correlation), trials))


def test_a_shared_link_does_not():
    found = simulated(*with_surrogate("ordinal", 0.9, "shared"), 4000)["p_any_superior"]
    assert found["value"] > 0.025 + 3 * found["mcse"]
