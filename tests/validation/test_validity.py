"""How often a mark of validity is wrongly kept, and wrongly lost, on data made outside."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.helpers import protocol, row, with_control, write_row
from tests.unverifiable import (
    SURVIVAL,
    THOMPSON,
    assessed,
    closed_out,
    followed,
    sampled,
    with_excluded_group,
)

pytestmark = pytest.mark.validation

TRIALS = 1000
CONCURRENT = THOMPSON.replace(analysis={"primary": "concurrent_ipw"})
RESTRICTED = SURVIVAL.replace(
    outcome=SURVIVAL.outcome.replace(horizon=18), analysis={"scale": "rmst_difference"}
)
THREE_ARMS = protocol(with_control(), [5000], analysis={"primary": "confidence_sequence"})


def without(column, make):
    return lambda rng: make(rng).drop(columns=column)


def survival(**options):
    return lambda rng: followed(rng, **options)


def shuffled(rng):
    return sampled(rng, drift=0.3).drop(columns="enrolled").sample(frac=1, random_state=rng)


def logged_in_batches(rng):
    """Another rule than the protocol's, with the assigned arm's propensity alone."""
    data = with_excluded_group(rng, 5000, 0)
    chances = np.repeat(0.1 + 0.7 * rng.dirichlet([1, 1, 1], 10), 500, axis=0)
    arm = (rng.random((5000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    return data.assign(arm=np.take(list("ABC"), arm), propensity=chances[np.arange(5000), arm])


FAULTY = {
    "Last contacts six-monthly on control, monthly on treatment": (
        SURVIVAL,
        survival(updated_every=(6, 1)),
    ),
    "The same, twelve-monthly on control": (SURVIVAL, survival(updated_every=(12, 1))),
    "The same, without dates": (SURVIVAL, without("enrolled", survival(updated_every=(12, 1)))),
    "Six-monthly on control, without dates": (
        SURVIVAL,
        without("enrolled", survival(updated_every=(6, 1))),
    ),
    "Twelve-monthly on both arms": (SURVIVAL, survival(updated_every=(12, 12))),
    "A partial log, and 0.8% never offered an arm": (
        THREE_ARMS,
        lambda rng: with_excluded_group(rng, 5000, 0.008),
    ),
    "The same, with 10%": (THREE_ARMS, lambda rng: with_excluded_group(rng, 5000, 0.1)),
    "Thompson sampling under drift, shuffled, with no log": (CONCURRENT, shuffled),
}
CLEAN = {
    "Survival, no losses": (SURVIVAL, survival(hazard_ratio=0.5)),
    "Survival, last contacts monthly": (SURVIVAL, survival(updated_every=(1, 1))),
    "Survival, 11% lost a year": (
        SURVIVAL,
        without("withdrawn", survival(losses=(0.01, 0.01), hazard_ratio=0.7)),
    ),
    "The same, without dates": (
        SURVIVAL,
        without(["withdrawn", "enrolled"], survival(losses=(0.01, 0.01), hazard_ratio=0.7)),
    ),
    "Survival, 30% lost a year, hazard ratio 0.25": (
        SURVIVAL,
        without("withdrawn", survival(losses=(0.03, 0.03), hazard_ratio=0.25)),
    ),
    "Survival, unequal losses that are marked": (SURVIVAL, survival(losses=(0.04, 0.005))),
    "Progression at three-monthly visits": (SURVIVAL, assessed),
    "Restricted means, with a close-out over three months": (RESTRICTED, closed_out),
    "Thompson sampling, with dates and no log": (CONCURRENT, sampled),
    "A partial log of ten batches": (THREE_ARMS, logged_in_batches),
}


def marks(design, make):
    """For the last arm against the first: whether it is valid, and whether it is significant."""
    rng, last = np.random.default_rng(1), design.arm_names[-1]
    results = (at.analyze(design, make(rng), methods="primary") for _ in range(TRIALS))
    rows = [row(result, "primary", last, "A", design.scale) for result in results]
    return np.array([(each.valid, each.p_value < 0.05) for each in rows]).T


def error(share):
    return np.sqrt(share * (1 - share) / TRIALS)


@pytest.mark.parametrize("name", FAULTY)
def test_a_false_finding_is_seldom_marked_valid(name):
    valid, significant = marks(*FAULTY[name])
    figures = (f"{each.mean():.1%}" for each in (significant, valid, valid & significant))
    write_row("faulty", list(FAULTY).index(name), [name, *figures])
    assert (valid & significant).mean() <= 0.05 + 3 * error(0.05)


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_trial_keeps_its_mark(name):
    valid, _ = marks(*CLEAN[name])
    write_row("clean", list(CLEAN).index(name), [name, f"{valid.mean():.1%}"])
    assert valid.mean() >= 0.98


def test_peeking_at_a_trial_with_one_look_keeps_its_error():
    design, rng, found = protocol("AB", [1000]), np.random.default_rng(1), []
    for _ in range(TRIALS):
        data = pd.DataFrame(
            {"arm": rng.choice(["A", "B"], 1000), "outcome": rng.random(1000) < 0.3}
        )
        results = (
            at.analyze(design, data.head(n), methods="primary") for n in range(100, 1001, 100)
        )
        found.append([row(result, "primary", "B", "A").p_value < 0.05 for result in results])
    early, ever = np.mean(np.any(np.array(found)[:, :-1], axis=1)), np.mean(np.any(found, axis=1))
    write_row("peeking", 0, [f"{early:.1%}", f"{ever:.1%}"])
    assert early <= 0.05
    assert ever <= 0.05 + early + 3 * error(0.05)
