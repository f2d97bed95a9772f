"""The rule P(benefit) > 0.975, with one analysis and fixed allocation, beside R's ordinary test.

The data share no code with the simulator. R's figures are its rejection rates on trials from the
same generators, by R 4.5.3 with MASS 7.3-66 and survival 3.8-12.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import adaptrial as at
from tests.helpers import write_row
from tests.outside import SCORES, arms_of, chance_of_superiority, followed

pytestmark = pytest.mark.validation

SIZE, TRIALS, AT_ONCE = 200, 4000, 500
HIGHER = {"better": "higher"}
COUNT, SURVIVAL = at.Count(**HIGHER), at.TimeToEvent(better="longer")


class Case(NamedTuple):
    outcome: at.Outcome
    draw: Callable  # (rng, 1 for each participant who gets the benefit) to the data
    test: str
    power: float  # R's
    trials: int  # from which that comes


def normal(rng, benefit):
    return rng.standard_normal(benefit.shape) + 0.4 * benefit


def negative_binomial(dispersion, log_ratio):
    def draw(rng, benefit):
        frailty = rng.gamma(1 / dispersion, dispersion, benefit.shape)
        return rng.poisson(2 * np.exp(log_ratio * benefit) * frailty)

    return draw


def ordinal(cuts, log_ratio):
    outcome = at.Ordinal(levels=list(range(len(cuts) + 1)), **HIGHER)
    return outcome, lambda rng, b: np.searchsorted(cuts, rng.logistic(size=b.shape) + log_ratio * b)


def survival(**options):
    return SURVIVAL, lambda rng, b: followed(rng, b, np.exp(-0.42), **options), "survdiff"


def score(shape):
    outcome = at.Bounded(range=[0, 100], **HIGHER)
    return outcome, lambda rng, b: SCORES[shape](b, rng.standard_normal(b.shape))


CASES = {
    "Binary": Case(
        at.Binary(**HIGHER),
        lambda rng, b: rng.random(b.shape) < 0.3 + 0.18 * b,
        "prop.test",
        0.756,
        1000,
    ),
    "Normal": Case(at.Normal(**HIGHER), normal, "t.test", 0.805, 1000),
    "Normal, skewed": Case(
        at.Normal(**HIGHER),
        lambda rng, b: rng.exponential(size=b.shape) + 0.4 * b,
        "t.test",
        0.809,
        1000,
    ),
    "Student's t": Case(
        at.StudentT(**HIGHER),
        lambda rng, b: rng.standard_t(3, b.shape) + 0.5 * b,
        "t.test",
        0.567,
        1000,
    ),
    "Log-normal": Case(
        at.LogNormal(**HIGHER), lambda rng, b: np.exp(normal(rng, b)), "t.test", 0.803, 1000
    ),
    "Bounded, skewed": Case(*score("skewed"), "t.test", 0.748, 3000),
    "Bounded, heaped": Case(*score("heaped at both ends"), "t.test", 0.762, 3000),
    "Count, dispersion 1": Case(COUNT, negative_binomial(1, 0.45), "glm.nb", 0.764, 500),
    "Count, dispersion 5": Case(COUNT, negative_binomial(5, 0.9), "glm.nb", 0.788, 500),
    "Ordinal": Case(*ordinal([-2, -0.5, 0.5, 2], 0.7), "polr", 0.764, 500),
    "Ordinal, heaped": Case(*ordinal([1, 1.5, 2, 2.5, 3, 4], 0.8), "polr", 0.762, 500),
    "Survival": Case(*survival(), 0.815, 1000),
    "Survival, falling hazard": Case(*survival(shape=0.5), 0.756, 1000),
    "Survival, seen every 3": Case(*survival(visits=3), 0.812, 1000),
    "Survival, seen every 6": Case(*survival(visits=6), 0.769, 1000),
}


def rate_of_wins(case, rng, has_benefit):
    arm, wins = arms_of(AT_ONCE, SIZE), 0
    for _ in range(TRIALS // AT_ONCE):
        data = case.draw(rng, arm * has_benefit)
        columns = data if isinstance(data, tuple) else (data,)
        wins += (chance_of_superiority(case.outcome, arm, *columns) > 0.975).sum()
    return wins / TRIALS


@pytest.mark.parametrize("name", CASES)
def test_it_controls_the_type_i_error_and_has_the_power_of_rs_test(name):
    case, rng = CASES[name], np.random.default_rng(zlib.crc32(name.encode()))
    error, power = (rate_of_wins(case, rng, has_benefit) for has_benefit in (0, 1))
    cells = [name, f"{error:.3f}", f"{power:.3f}", f"`{case.test}`", f"{case.power:.3f}"]
    write_row("default_rule", name, cells)
    assert error < 0.025 + 3.5 * np.sqrt(0.025 * 0.975 / TRIALS)
    variance = case.power * (1 - case.power) * (1 / TRIALS + 1 / case.trials)
    assert power > case.power - 3.5 * np.sqrt(variance)
