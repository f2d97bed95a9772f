"""Coverage and bias of each endpoint's estimate, where the trial can stop on another."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.estimators import ConcurrentIpw
from adaptrial.simulation.batch import TrialBatch, batch_size
from adaptrial.simulation.characteristics.accuracy import estimates_and_limits
from tests.helpers import protocol, row, with_control, write_row

pytestmark = pytest.mark.validation

TRIALS, LOOKS, TARGET = 2000, [100, 200, 300], 0.94
SPENDING = {"spending": "obrien_fleming"}
NORMAL = at.Normal(better="higher")
SURVIVAL = at.TimeToEvent(better="longer", unit="months")
# The family, the primary truth (for a power of about 85%), the other's, and its linked contrast.
FAMILIES = {
    "binary": (at.Binary(better="higher"), (0.3, 0.47), (0.4, 0.5), 0.1),
    "normal": (NORMAL, (0, 0.35), (0, 0.2), 0.2),
    "survival": (
        SURVIVAL,
        ({"median": 6}, {"hazard_ratio": 0.62}),
        ({"median": 15}, {"hazard_ratio": 0.8}),
        np.log(0.8),
    ),
}
RULES = {
    "spending": {"superiority": SPENDING},
    "posterior": {"superiority": 0.99},
    "posterior, adaptive allocation": {"superiority": 0.99, "allocation": at.Thompson(floor=0.2)},
}


def trial_of(family, rho, role="secondary", other=None, endpoint=None, **parts):
    outcome, first, second, _ = FAMILIES[family]
    fields = {"sd": 1} if family == "normal" else {}
    schedule = parts.pop("schedule", None) or at.Schedule(LOOKS)
    if family == "survival":
        schedule = at.Schedule([53, 107, 160], by="events", max_participants=260)
    further = [at.Endpoint("other", outcome, role=role, **(endpoint or {}))]
    plan = protocol(
        with_control("AB"), outcome=outcome, schedule=schedule, endpoints=further, **parts
    )
    scenario = at.Scenario(
        dict(zip("AB", first, strict=True)),
        endpoints={"other": {"truth": dict(zip("AB", other or second, strict=True)), **fields}},
        correlation=rho,
        accrual=15 if family == "survival" else None,
        **fields,
    )
    return plan, scenario


def covered(plan, scenario, endpoint, truth):
    """For each trial: whether its interval has the truth, and whether it stopped early."""
    setup, view, parts = SimulationSetup.of(plan, scenario), plan.for_endpoint(endpoint), []
    size = min(batch_size(setup), 500)
    for number in range(TRIALS // size):
        records, inputs = TrialBatch(setup, "s", 1, number, size).followed()
        own = inputs.by_endpoint(slice(None), [endpoint])[endpoint]
        _, lower, upper = estimates_and_limits(view, ConcurrentIpw, *own, [view.scale])[:, 0]
        parts.append([(lower <= truth) & (truth <= upper), records.look < len(LOOKS)])
    return np.concatenate(parts, axis=1)


def reaches_target(covers):
    """Within three Monte Carlo standard errors."""
    return covers.mean() >= TARGET - 3 * np.sqrt(TARGET * (1 - TARGET) / len(covers))


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_secondary_interval_covers_in_all_trials_and_in_those_that_stop_early(family, rules):
    cells, found = [], []
    for rho in (0, 0.5, 0.9):
        covers, is_early = covered(
            *trial_of(family, rho, **RULES[rules]), "other", FAMILIES[family][3]
        )
        cells.append(f"{covers.mean():.3f}, {covers[is_early].mean():.3f}")
        found += [covers, covers[is_early]]
    write_row("secondary", f"{family} {rules}", [family, rules, f"{is_early.mean():.2f}", *cells])
    assert all(map(reaches_target, found))


LAGGED = at.Schedule([60, 160, 300], lag=80)
OTHERS = {
    "Co-primary, spending": {"role": "primary", "other": (0, 0.35), "superiority": SPENDING},
    "Co-primary, posterior": {"role": "primary", "other": (0, 0.35), "superiority": 0.98},
    "Superiority on the other": {"superiority": {"probability": 0.98, "endpoint": "other"}},
    "Harm, spending": {"role": "safety", "other": (0, -0.1), "superiority": SPENDING, "harm": 0.9},
    "Harm, posterior": {"role": "safety", "other": (0, -0.1), "superiority": 0.99, "harm": 0.9},
    "Futility on the other": {
        "other": (0, 0.1),
        "superiority": 0.99,
        "futility": {"probability": 0.7, "endpoint": "other"},
    },
    "An early outcome": {
        "role": "early",
        "endpoint": {"lag": 0},
        "schedule": LAGGED,
        "superiority": 0.99,
    },
    "Expected success": {
        "schedule": LAGGED,
        "superiority": [False, False, 0.975],
        "expected_success": 0.9,
    },
}


@pytest.mark.parametrize("name", OTHERS)
def test_both_intervals_cover_where_the_other_endpoint_takes_part(name):
    plan, scenario = trial_of("normal", 0.9, **OTHERS[name])
    truths = {"outcome": 0.35, "other": OTHERS[name].get("other", (0, 0.2))[1]}
    found = [covered(plan, scenario, *each)[0] for each in truths.items()]
    write_row("other_endpoints", name, [name, *(f"{each.mean():.3f}" for each in found)])
    assert all(map(reaches_target, found))


@pytest.mark.parametrize("rules", ["spending", "posterior"])
def test_where_an_early_stop_is_rare_only_the_coverage_over_all_trials_is_promised(rules):
    plan, scenario = trial_of("normal", 0.9, **RULES[rules])
    covers, is_early = covered(plan, scenario.replace(truth={"A": 0, "B": 0.1}), "other", 0.2)
    cells = is_early.mean(), covers.mean(), covers[is_early].mean()
    write_row("secondary_rare", rules, [rules, *(f"{each:.3f}" for each in cells)])
    assert reaches_target(covers)


def mixed(primary, other, accrual):
    plan, scenario = trial_of(primary, 0.9, superiority=0.99)
    outcome, _, truth, _ = FAMILIES[other]
    return (
        plan.replace(
            outcome=plan.outcome.replace(unit="months"), endpoints=[at.Endpoint("other", outcome)]
        ),
        scenario.replace(
            endpoints={"other": {"truth": dict(zip("AB", truth, strict=True))}}, accrual=accrual
        ),
    )


def biases(name, plan, scenario):
    """Of the further endpoint, and then the primary one: before and after the correction."""
    options = {"estimators": ["primary", "concurrent_ipw"], "resimulate": 30, "workers": 1}
    frame = at.simulate(plan, scenario, trials=2 * TRIALS, seed=1, **options).estimates()
    frame = frame.query("versus == 'A'").set_index(["endpoint", "method", "figure"])
    found = [
        frame.loc[(endpoint, method, "bias"), ["value", "mcse"]]
        / frame.value[endpoint, "concurrent_ipw", "rmse"]
        for endpoint in ("other", "outcome")
        for method in ("concurrent_ipw", "primary")
    ]
    write_row("secondary_bias", name, [name, *(f"{x.value:.2f} ({x.mcse:.2f})" for x in found)])
    return found


CORRECTED = {
    **{family: trial_of(family, 0.9, superiority=0.99) for family in FAMILIES},
    "survival, with a binary secondary": mixed("survival", "binary", 8),
    "survival, all enrolled before the first look": mixed("survival", "binary", 100),
    "normal, with a survival secondary": mixed("normal", "survival", 10),
    "allocation on the other": trial_of(
        "normal", 0.9, superiority=0.99, allocation=at.Thompson(floor=0.2, endpoint="other")
    ),
}


@pytest.mark.parametrize("name", CORRECTED)
def test_the_bias_that_is_left_in_a_correlated_secondary_estimate(name):
    _, other, before, primary = biases(name, *CORRECTED[name])
    assert abs(before.value) > 5 * before.mcse
    assert abs(other.value) < 0.05 + 3 * other.mcse
    assert abs(primary.value) < 0.05 + 3 * primary.mcse


@pytest.mark.parametrize(
    "name", ["Co-primary, spending", "Co-primary, posterior", "Harm, posterior", "An early outcome"]
)
def test_the_bias_where_the_other_endpoint_takes_part_is_small_beside_the_error(name):
    """These are not corrected, or only in part. A third of the error adds 6% to it."""
    _, other, _, primary = biases(name, *trial_of("normal", 0.9, **OTHERS[name]))
    assert max(abs(other.value), abs(primary.value)) < 1 / 3


def test_trials_that_numpy_draws_and_stops():
    """The secondary outcome is binary, and follows a logistic regression on the primary one."""
    rng, shape, bound = np.random.default_rng(1), (20_000, LOOKS[-1]), stats.norm.ppf(0.99)
    arm, frailty = rng.integers(2, size=shape), rng.normal(size=shape)
    outcome = 0.35 * arm + frailty
    is_event = rng.logistic(size=shape) < 4 * frailty + 0.6 * arm - 1
    risks = [stats.norm.expect(lambda x, b=b: stats.logistic.cdf(4 * x + b)) for b in (-1, -0.4)]
    size, naive = np.zeros(shape[0], int), np.zeros(shape[0])
    for look in LOOKS:
        treated = arm[:, :look] == 1
        lead, risk = (
            x[:, :look].mean(axis=1, where=treated) - x[:, :look].mean(axis=1, where=~treated)
            for x in (outcome, is_event)
        )
        z = lead / np.sqrt(1 / treated.sum(axis=1) + 1 / (~treated).sum(axis=1))
        stops = (size == 0) & ((z > bound) | (look == LOOKS[-1]))
        size[stops], naive[stops] = look, risk[stops]

    plan = protocol(
        with_control("AB"),
        LOOKS,
        outcome=at.Normal(better="higher", sd=1),
        endpoints=[at.Endpoint("event", at.Binary(better="higher"))],
        superiority=0.99,
    )
    rows = []
    for trial in range(TRIALS // 4):
        columns = {"outcome": outcome[trial], "event": is_event[trial] * 1}
        data = pd.DataFrame({"arm": np.array(["A", "B"])[arm[trial]], **columns})[: size[trial]]
        method = "primary" if trial < 100 else "concurrent_ipw"
        rows.append(
            row(at.analyze(plan, data, methods=method).for_endpoint("event"), method, "B", "A")
        )
    truth, found = risks[1] - risks[0], pd.DataFrame(rows)
    covers = ((found.lower <= truth) & (truth <= found.upper)).to_numpy()
    early = covers[size[: len(found)] < LOOKS[-1]]
    change, sd = (found.estimate - naive[: len(found)])[:100], naive.std()
    before, error = (naive.mean() - truth) / sd, np.hypot(change.sem() / sd, len(naive) ** -0.5)
    after = before + change.mean() / sd
    cells = covers.mean(), early.mean(), len(early), before, after, error
    write_row("secondary_outside", "numpy", [f"{each:.3f}" for each in cells])
    assert reaches_target(covers)
    assert reaches_target(early)
    assert abs(after) < 0.05 + 3 * error
