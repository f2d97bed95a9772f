"""Early outcomes: the posterior's calibration, and the type I error with a false surrogate."""

import numpy as np
import pytest
from scipy import special

from tests.early_trials import (
    correlated,
    informed,
    measured,
    p_second_leads,
    pending_after,
    posterior_of,
)

pytestmark = pytest.mark.validation

TRIALS = 4000
SIZES = pytest.mark.parametrize(("completers", "size"), [(30, 80), (120, 240)])


def assert_calibrated(ranks):
    """The posterior probability that a parameter exceeds its true value is uniform."""
    levels = np.array([0.01, 0.025, 0.1, 0.5, 0.9, 0.975, 0.99])
    found = (ranks[:, None] < levels).mean(axis=0)
    print(f"{found.round(4)}, 95% intervals cover {found[-2] - found[1]:.4f}")
    assert (np.abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / len(ranks))).all()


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
    posterior = posterior_of(final, informed(y, *known, covariate=age if has_covariate else None))
    scale = "difference" if final == "normal" else "odds_ratio"
    assert_calibrated(p_second_leads(posterior, levels[:, 1] - levels[:, 0], scale))
