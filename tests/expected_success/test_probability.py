"""The predictive probability with those enrolled, beside theory and brute-force imputation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from tests.expected_success.designs import (
    LOG_RANK,
    NORMAL,
    SURVIVAL,
    around,
    design,
    first_cut,
    read,
    successes,
)

Z = stats.norm.ppf(0.975)


def predictive_power(lead, now, final):
    """Of a difference in means with so many on each arm, an SD of 1 and a flat prior."""
    return stats.norm.cdf((lead - Z * np.sqrt(2 / final)) / np.sqrt(2 / now - 2 / final))


def test_for_a_known_sd_it_is_exact():
    look = at.interim(design(NORMAL, predictive=0.05), first_cut(around(0), around(0.5)))
    assert read(look)["B"] == pytest.approx(predictive_power(0.5, 35, 50), abs=1e-6)
    assert read(look, "predictive")["B"] == pytest.approx(predictive_power(0.5, 35, 100), abs=1e-6)


@pytest.mark.parametrize("treated", [36, 40, 44])
def test_for_a_binary_outcome_it_is_near_the_sum_over_every_completion(treated):
    """Of 40 pending on each arm. The normal law passes over the steps of the final test."""
    plan = design(looks=(220, 300, 400), schedule={"by": "randomized", "lag": 80})
    look = at.interim(plan, first_cut(successes(28, 70), successes(treated, 70), pending=80))
    more, grid = np.arange(41), np.linspace(0, 1, 2001)
    weights = [stats.betabinom.pmf(more, 40, 1 + x, 71 - x) for x in (28, treated)]
    a, b = (stats.beta(1 + x + more[:, None], 111 - x - more[:, None]) for x in (28, treated))
    wins = a.cdf(grid) @ b.pdf(grid).T / 2000 > 0.975
    assert read(look)["B"] == pytest.approx(weights[0] @ wins @ weights[1], abs=0.025)


def log_rank(time, event, is_treated):
    """z for each row, positive if the treated have fewer events than expected."""
    order = np.argsort(-time, axis=1)
    event, treated = np.take_along_axis(event, order, 1), is_treated[order]
    share = treated.cumsum(axis=1) / np.arange(1, time.shape[1] + 1)
    return (event * (share - treated)).sum(1) / np.sqrt((event * share * (1 - share)).sum(1))


def imputed(rng, time, event, is_treated, draws):
    """How often the log-rank test passes, with exponential times completed to 12 months."""
    hazards = [
        rng.gamma(0.1 + event[own].sum(), 1 / (0.1 + time[own].sum()), (draws, 1))
        for own in (~is_treated, is_treated)
    ]
    rest = rng.exponential(size=(draws, len(time))) / np.where(is_treated, hazards[1], hazards[0])
    full = np.where(event, time, time + rest)
    return (log_rank(np.minimum(full, 12 + 1e-9), full < 12, is_treated) > Z).mean()


def test_for_a_time_to_an_event_it_is_near_imputation():
    """Imputation takes the hazards to be constant, where the rule estimates their shape."""
    schedule, rng = {"by": "randomized", "follow_up": 12}, np.random.default_rng(1)
    plan = design(SURVIVAL, (300, 350, 400), schedule=schedule, superiority=LOG_RANK)
    is_treated, gaps = np.arange(300) % 2 == 1, []
    for _ in range(8):
        entry = np.sort(rng.uniform(0, 20, 300))
        latent = rng.exponential(np.where(is_treated, 1 / 0.027, 1 / 0.043))
        time = np.minimum(latent, np.minimum(entry[-1] - entry, 12))
        columns = {"enrolled": entry, "time": time, "event": time == latent}
        data = pd.DataFrame({"arm": np.where(is_treated, "B", "A"), **columns})
        found = read(at.interim(plan, data))["B"]
        gaps.append(found - imputed(rng, time, time == latent, is_treated, 2000))
    assert np.abs(gaps).max() < 0.06
    assert abs(np.mean(gaps)) < 0.025


def with_second(role, **rules):
    plan = design(NORMAL, endpoints=[at.Endpoint("second", NORMAL, role=role, lag=50)], **rules)
    data = first_cut(around(0), around(0.6))
    return at.interim(
        plan, data.assign(second=first_cut(around(0, 25), around(0.7, 25), pending=50).outcome)
    )


def test_co_primary_endpoints_give_the_frechet_bounds():
    look = with_second("primary", predictive=0.05)
    both = predictive_power(0.6, 35, 50) + predictive_power(0.7, 25, 50) - 1
    least = min(predictive_power(0.6, 35, 100), predictive_power(0.7, 25, 100))
    assert read(look)["B"] == pytest.approx(both, abs=1e-6)
    assert read(look, "predictive")["B"] == pytest.approx(least, abs=1e-6)


def test_either_of_two_endpoints_gives_the_other_bounds():
    parts = [{"probability": [False, False, 0.975], "endpoint": e} for e in ("outcome", "second")]
    look = with_second("secondary", superiority={"any": parts}, predictive=0.05)
    greatest = max(predictive_power(0.6, 35, 50), predictive_power(0.7, 25, 50))
    assert read(look)["B"] == pytest.approx(greatest, abs=1e-6)
    assert read(look, "predictive")["B"] == pytest.approx(1)


def test_it_follows_superiority_to_another_endpoint():
    look = with_second(
        "secondary", superiority=at.Superiority([False, False, 0.975], endpoint="second")
    )
    assert read(look)["B"] == pytest.approx(predictive_power(0.7, 25, 50), abs=1e-6)


@pytest.mark.parametrize(
    ("then", "third", "decision"),
    [
        ("stop", 0.1, "expected_success"),
        ("graduate", 0.1, "continue"),
        ("graduate", 0.8, "expected_success"),
    ],
)
def test_one_arm_stops_enrollment_only_if_its_win_would_end_the_trial(then, third, decision):
    plan = design(NORMAL, (135, 200, 300), "ABC", on_superiority=then)
    assert at.interim(plan, first_cut(around(0), around(0.8), around(third))).decision == decision


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ({"schedule": {}}, "no follow-up to wait for"),
        ({"outcome": SURVIVAL, "schedule": {}}, "Add follow_up"),
        ({"superiority": [0.99, 0.99, False]}, "no success to predict"),
        ({"expected_success": 0.1}, "Did you mean 0.9"),
        ({"expected_success": [False, False, 0.9]}, "only at an interim analysis"),
        ({"expected_success": {"probability": 0.9, "endpoint": "outcome"}}, "superiority rule"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(parts, problem):
    with pytest.raises(at.ProtocolError, match=problem):
        design(**parts)
