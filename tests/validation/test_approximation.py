"""The Laplace approximation beside NUTS, on looks with 30 or more participants an arm."""

import pytest
from scipy.stats import binom

import adaptrial as at
from tests.families import FAMILIES
from tests.helpers import write_row

pytestmark = pytest.mark.validation

LOOKS = 150
FITTED = [name for name, family in FAMILIES.items() if not family.protocol().model.is_conjugate]


@pytest.mark.parametrize("name", FITTED)
def test_laplace_agrees_with_nuts(name):
    """The first look has about 33 an arm, where the approximation is at its weakest."""
    family = FAMILIES[name]
    decisions = at.Decisions(superiority=0.99, inferiority=0.02)
    protocol = family.protocol(300, 3, decisions=decisions)
    looks = at.check_approximation(protocol, family.scenario(), looks=LOOKS, seed=1).per_look()
    looks = looks[looks.fewest_outcomes >= 30]
    differ, gap = looks.decisions_differ.sum(), looks.p_best_gap.mean()
    write_row(
        "approximation",
        name,
        [name, len(looks), differ, f"{gap:.4f}", f"{looks.width_ratio.mean():.3f}"],
    )
    assert len(looks) > LOOKS / 2
    assert differ <= binom.ppf(0.99, len(looks), 0.02)  # 2%, within Monte Carlo error
    assert gap <= 0.02
