"""Permuted blocks in simulation."""

import numpy as np
import pytest

import adaptrial as at
from tests.families import FAMILIES
from tests.helpers import assert_near, figures, logged, one_trial, protocol, with_control


def test_whole_blocks_give_exact_sizes_and_every_order_is_as_likely():
    design = protocol("AB", [4], allocation=at.Fixed(block_size=4))
    simulation = at.simulate(design, at.Scenario({"A": 0, "B": 1}), trials=2000, seed=1)
    assert (simulation.per_trial().size_A == 2).all()
    first = protocol("AB", [2], allocation=at.Fixed(block_size=4))
    sizes = (
        at.simulate(first, at.Scenario({"A": 0, "B": 1}), trials=6000, seed=1).per_trial().size_A
    )
    assert (sizes == 1).mean() == pytest.approx(2 / 3, abs=4 * np.sqrt(2 / 9 / 6000))


@pytest.mark.parametrize("name", ["poisson", "exponential"])
def test_each_stratum_is_balanced_and_the_ratio_is_logged(name):
    family = FAMILIES[name]
    design = family.protocol(300, 3, allocation=at.Fixed(block_size=[3, 6], strata=["site", "sex"]))
    data = family.data(design, covariates={"site": {"levels": {"x": 0.5, "y": 0.3, "z": 0.2}}})
    lead = data.arm.map({"A": 1, "B": -1, "C": 0}).groupby([data.site, data.sex]).cumsum()
    assert lead.abs().max() == 2
    np.testing.assert_allclose(logged(data), 1 / 3)
    result = at.analyze(design, data, methods="ipw", randomization_test=19)
    assert result.randomization_test.draws == 19


def test_blocks_end_with_the_burn_in_and_leave_out_a_closed_arm():
    rule = at.Thompson(floor=0.1, burn_in=120, block_size=3)
    data = one_trial(
        protocol("ABC", [60, 120, 180], allocation=rule, inferiority=0.01), (0.05, 0.68, 0.72)
    )
    assert data.arm[:60].value_counts().to_dict() == dict.fromkeys("ABC", 20)
    assert data.arm[60:120].value_counts().to_dict() == dict.fromkeys("BC", 30)
    assert data.propensity_B[150] != 0.5


def test_weighting_by_the_ratio_is_unbiased_under_drift():
    design = protocol("AB", [102], allocation=at.Fixed({"A": 1, "B": 2}, block_size=3))
    for each in figures(design, (0.3, 0.5), drift=0.3, estimators=["primary", "ipw"])["estimates"]:
        assert_near(each["bias"], 0)
        assert each["coverage"]["value"] > 0.935


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (lambda: {"allocation": at.Fixed(block_size=4)}, "Use 3, 6 or 9"),
        (lambda: {"allocation": at.Thompson(block_size=3)}, "Add burn_in"),
        (lambda: {"allocation": at.Fixed(strata=["site"])}, "Add a block_size"),
        (
            lambda: {
                "arms": with_control(share=0.5),
                "allocation": at.Fixed(block_size=4),
                "inferiority": 0.01,
            },
            "break a share",
        ),
    ],
)
def test_refusals(parts, message):
    with pytest.raises(at.ProtocolError, match=message):
        protocol(**parts())
