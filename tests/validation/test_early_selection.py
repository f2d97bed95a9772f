"""Selection on an early outcome, against asd 2.2 and a direct simulation of its z statistics."""

import numpy as np
import pytest

import adaptrial as at
from tests.decisions.test_early_selection import design, scenario
from tests.helpers import write_row

pytestmark = pytest.mark.validation

TRIALS = 30_000
NULL, EFFECTS = ([0] * 3, [0] * 3), ([0.2, 0.35, 0.5], [0.1, 0.2, 0.3])


def any_superior(name, truth, is_followed):
    plan = design(combination=at.Combination(follow_dropped=is_followed))
    found = at.simulate(plan, {name: truth}, trials=TRIALS, seed=1, workers=1)
    value, error = found.to_dict()["scenarios"][name]["p_any_superior"].values()
    write_row("early_selection", name, [name, f"{value:.4f} ({error:.4f})"])
    return value, error


@pytest.mark.parametrize(
    ("name", "effects", "is_followed", "expected"),
    [  # from a million trials; asd's 10,000, which follow no dropped arm, gave 0.0186 and 0.7003
        ("null", NULL, False, 0.0186),
        ("null, followed", NULL, True, 0.0202),
        ("effects", EFFECTS, False, 0.7079),
        ("effects, followed", EFFECTS, True, 0.7225),
    ],
)
def test_the_rejection_rate(name, effects, is_followed, expected):
    value, error = any_superior(name, scenario(*effects), is_followed)
    assert abs(value - expected) < 3 * error * np.sqrt(1 + TRIALS / 1e6)


@pytest.mark.parametrize(
    ("name", "early", "correlation"),
    [("misleading", EFFECTS[0], 0.5), ("nearly the same", NULL[0], 0.95)],
)
def test_the_familywise_error_whatever_the_early_outcome(name, early, correlation):
    value, error = any_superior(name, scenario(early, NULL[1], correlation), True)
    assert value < 0.025 + 3 * error
