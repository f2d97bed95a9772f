"""Delayed decisions, against plain loops that share no code with the package."""

import numpy as np
import pytest
from scipy import special, stats

import adaptrial as at
from tests.decision_delay.designs import NORMAL, POCOCK, SURVIVAL, design
from tests.helpers import protocol, write_row

pytestmark = pytest.mark.validation
TRIALS = 4000


def assert_agree(name, found, expected):
    """`expected` has each metric's value in every trial of the loop."""
    cells = [name]
    for metric, values in expected.items():
        own, error = found[metric], stats.sem(values)
        cells.append(
            f"{metric} {own['value']:.4g} ({own['mcse']:.2g}), {values.mean():.4g} ({error:.2g})"
        )
        assert abs(own["value"] - values.mean()) < 4 * np.hypot(own["mcse"], error), metric
    write_row("decision_delay", name, cells)


def simulated(plan, scenario, trials=TRIALS, **options):
    return at.simulate(plan, {"s": scenario}, trials=trials, seed=1, confirm=0, **options)


def second_is_best(wins, losses):
    nodes, weights = special.roots_sh_legendre(64)
    a, b = wins[..., None] + 1, losses[..., None] + 1
    return (
        stats.beta.pdf(nodes, a[:, 1], b[:, 1]) * special.betainc(a[:, 0], b[:, 0], nodes)
    ) @ weights


def test_response_adaptive_randomization():
    """Looks at 40 and 80 take effect 25 participants later, and updates come after every 10."""
    rng, rates, trials = np.random.default_rng(1), np.array([0.3, 0.5]), np.arange(TRIALS)
    wins, losses = np.zeros((2, TRIALS, 2))
    share, is_on, has_won, decided_at = np.full(TRIALS, 0.5), trials >= 0, trials < 0, 0
    for count in range(1, 161):
        arm = (rng.random(TRIALS) < share) * 1
        outcome = rng.random(TRIALS) < rates[arm]
        wins[trials, arm] += is_on & outcome
        losses[trials, arm] += is_on & ~outcome
        if count in (40, 80, 160):
            at_cut, decided_at = second_is_best(wins, losses), min(count + 25, 160)
        if count == decided_at:
            stops = is_on & (np.abs(at_cut - 0.5) > 0.47)
            share, is_on, has_won = at_cut.clip(0.1, 0.9), is_on & ~stops, has_won | stops
        elif count % 10 == 0 and count > decided_at:
            share = second_is_best(wins, losses).clip(0.1, 0.9)
    schedule = at.Schedule([40, 80, 160], decision_lag=25)
    rule = at.Thompson(floor=0.1, update_every=10)
    plan = protocol("AB", schedule=schedule, allocation=rule, superiority=0.97)
    found = simulated(plan, at.Scenario({"A": 0.3, "B": 0.5}), 20_000).to_dict()["scenarios"]["s"]
    sizes = wins + losses
    expected = {
        "p_superiority": has_won,
        "mean_size": sizes.sum(axis=1),
        "regret": 0.2 * sizes[:, 0],
    }
    assert_agree("Thompson sampling", found, expected)


def log_rank_z(time, event, arm):
    order = np.argsort(-time)
    event, arm = event[order], arm[order]
    share = arm.cumsum() / np.arange(1, len(arm) + 1)
    return (event * (share - arm)).sum() / np.sqrt((event * share * (1 - share)).sum())


def survival_trial(rng):
    """Whether it wins, its size, its duration and its events. The bounds are rpact 4.4.0's asP."""
    entry, arm = rng.exponential(1 / 20, 400).cumsum(), rng.integers(2, size=400)
    end = entry + rng.exponential(np.array([6, 9])[arm] / np.log(2))
    for events, bound, delay in (80, 2.157, 3), (160, 2.201, 0):
        cut = np.sort(end)[events - 1]
        seen = entry <= cut
        z = log_rank_z((np.minimum(end, cut) - entry)[seen], (end <= cut)[seen], arm[seen])
        if z > bound or not delay:
            return z > bound, (entry <= cut + delay).sum(), cut + delay, (end <= cut + delay).sum()
    raise AssertionError


def test_a_time_to_an_event():
    rng = np.random.default_rng(1)
    each = np.array([survival_trial(rng) for _ in range(TRIALS)], float).T
    schedule = {"by": "events", "max_participants": 400, "decision_delay": 3}
    rule = POCOCK | {"statistic": "classical"}
    plan = design(schedule, SURVIVAL, looks=(80, 160), superiority=rule)
    scenario = at.Scenario({"A": {"median": 6}, "B": {"median": 9}}, accrual=20)
    metrics = "p_superiority", "mean_size", "mean_duration", "total_outcome"
    found = simulated(plan, scenario).to_dict()["scenarios"]["s"]
    assert_agree("Log-rank test", found, dict(zip(metrics, each, strict=True)))


@pytest.mark.parametrize("effect", [0, 0.3, 0.6])
def test_the_primary_analysis_allows_for_the_overrun(effect):
    plan = design({"decision_lag": 60}, NORMAL, looks=(100, 200, 300, 400), superiority=POCOCK)
    simulation = simulated(plan, at.Scenario({"A": 0, "B": effect}), estimators=["primary"])
    found = (
        simulation.estimates().query("method == 'primary' and versus == 'A'").set_index("figure")
    )
    cells = [f"{found.value[name]:.4f} ({found.mcse[name]:.4f})" for name in ("coverage", "bias")]
    write_row("decision_delay", f"overrun {effect}", [effect, *cells])
    assert found.value["coverage"] > 0.95 - 3 * found.mcse["coverage"]
    assert abs(found.value["bias"]) < 0.1 * found.value["rmse"] + 3 * found.mcse["bias"]
