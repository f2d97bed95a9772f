"""With no control, the skeptic's and the enthusiast's priors single out no arm by accident."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.helpers import counts, protocol, with_control


@pytest.mark.parametrize("arms", [list("ABCD"), with_control("ABCD")], ids=["none", "unused"])
def test_every_arm_is_shrunk_by_the_same_share(arms):
    """Normal theory: a deviation from the average has the prior variance sd² / 2 on each axis."""
    means, outcome = np.array([0.1, 0.3, 0.28, -0.2]), at.Normal(better="higher", sd=1)
    data = pd.DataFrame({"arm": list("ABCD") * 50, "outcome": np.tile(means, 50)})
    design = protocol(arms, [200, 800], outcome=outcome, superiority=0.99, compare="best")
    found = at.interim(design, data).sensitivity(effect=0.3).arms
    kept = 50 / (50 + 2 * (1.6449 / 0.3) ** 2)
    for prior, offsets in (("skeptical", np.zeros(4)), ("enthusiastic", np.array([0, 0.3, 0, 0]))):
        deviations = kept * (means - means.mean()) + (1 - kept) * (offsets - offsets.mean())
        own = found[found.prior == prior].posterior_mean
        np.testing.assert_allclose(own, means.mean() + deviations, atol=1e-6)


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_the_leader_stays_ahead_and_equal_arms_stay_equal(better):
    data = counts(A=(15, 50), B=(16, 50), C=(15, 50), D=(14, 50))
    design = protocol("ABCD", [200, 1000], better=better, superiority=0.99)
    best = at.interim(design, data).sensitivity().arms.set_index(["prior", "arm"]).p_best
    leader = "B" if better == "higher" else "D"
    assert best["skeptical"].idxmax() == leader
    assert (
        0.25 < best["skeptical", leader] < best["protocol", leader] < best["enthusiastic", leader]
    )
    assert best["skeptical", "A"] == pytest.approx(best["skeptical", "C"], abs=1e-3)
