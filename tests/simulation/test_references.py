"""Against outside results; `adaptrial/qualification/cases/README.md` gives the sources."""

import itertools
import json

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from tests import integrals
from tests.helpers import CASES, assert_near, case, figures, protocol, with_control

EXPECTED = json.loads((CASES / "expected.json").read_text())


def pairs(expected, found, path=""):
    if "value" in expected:
        yield path, expected, found
    else:
        for key in expected:
            yield from pairs(expected[key], found[key], f"{path}/{key}")


@pytest.mark.parametrize("trials", [20_000, pytest.param(200_000, marks=pytest.mark.validation)])
@pytest.mark.parametrize("name", EXPECTED)
def test_published_and_peer_results(name, trials):
    found = at.simulate(case(name), trials=trials, seed=1).to_dict()["scenarios"]
    for path, theirs, ours in pairs(EXPECTED[name], found):
        blur = 0.005 * theirs["value"] if path.endswith("size") else 0.003
        assert (
            abs(ours["value"] - theirs["value"])
            <= 4 * np.hypot(ours["mcse"], theirs["mcse"]) + blur
        ), path


def test_a_small_sequential_trial_against_every_possible_history():
    truth, size = np.array([0.2, 0.7]), 5
    states, expected = {(0, 0, 0, 0): 1.0}, 0.0
    for _ in range(size):
        following = {}
        for state, chance in states.items():
            arms = [integrals.LogitBeta(state[k] + 1, state[k + 1] + 1) for k in (0, 2)]
            share = integrals.p_largest(arms)
            expected += chance * share[1]
            for arm, failed in itertools.product((0, 1), repeat=2):
                after = tuple(n + (i == 2 * arm + failed) for i, n in enumerate(state))
                following[after] = following.get(after, 0) + chance * share[arm] * abs(
                    failed - truth[arm]
                )
        states = following
    found = figures(protocol("AB", [size], allocation=at.Thompson(update_every=1)), truth, 100_000)
    assert_near(found["arms"]["B"]["mean_size"], expected)


def test_one_look_with_a_known_sd_is_the_z_test():
    design = protocol(
        with_control("AB"), [400], outcome=at.Normal(better="lower", sd=2), superiority=0.975
    )
    assert_near(figures(design, [5, 5], 100_000)["p_false_superiority"], 0.025)
    n = np.arange(1, 400)
    power = stats.binom.pmf(n, 400, 0.5) @ stats.norm.sf(
        1.959964 - 0.5 / (2 * np.sqrt(1 / n + 1 / (400 - n)))
    )
    assert_near(figures(design, [5, 4.5], 100_000)["power_any"], power)


def test_five_looks_hold_the_error_of_their_boundary():
    """rpact 4.4.0: O'Brien–Fleming-type spending of a one-sided 0.025 over five equal looks."""
    thresholds = stats.norm.cdf([4.87688, 3.35701, 2.68028, 2.28982, 2.03103])
    outcome = at.Normal(better="higher", sd=1)
    design = protocol(
        with_control("AB"), range(200, 1001, 200), outcome=outcome, superiority=thresholds
    )
    assert_near(figures(design, [0, 0], 200_000)["p_false_superiority"], 0.025)
