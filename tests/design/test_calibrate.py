import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.design.null_space import NullSpace
from adaptrial.simulation.characteristics.claims import truly_superior
from tests.families import FAMILIES
from tests.helpers import protocol, with_control

KNOWN = {"outcome": at.Normal(better="higher", sd=1)}
EFFECT = {"effect": at.Scenario({"A": 0, "B": 0.4}, sd=1)}


@pytest.mark.parametrize(
    ("shape", "published"),
    [("constant", [2.289] * 3), ("obrien_fleming", [3.471, 2.454, 2.004])],
)
def test_it_finds_the_classical_boundaries(shape, published):
    """Jennison and Turnbull (2000), tables 2.1 and 2.3. An error of 0.8 alpha adds 4.5% to z."""
    design = protocol(with_control("AB"), [50, 100, 150], superiority=0.99, **KNOWN)
    result = at.calibrate(design, shape=shape, seed=1)
    ratios = stats.norm.ppf(result.thresholds) / published
    assert ((ratios > 1) & (ratios < 1.045)).all()
    assert result.error < result.upper <= 0.025


def test_the_bound_holds_at_every_rate():
    design = protocol("AB", [20, 40, 60], allocation=at.Thompson(floor=0.1), superiority=0.99)
    result = at.calibrate(design, 0.1, bound=True, between=[0.2, 0.5], seed=1)
    surface = at.exact(result.protocol).surface
    worst = surface.query("is_null and 0.2 <= rate_first <= 0.5").p_false_superiority.max()
    assert 0.055 < worst < result.bound <= 0.1


def test_loose_futility_is_off_and_reported_both_ways():
    design = protocol(with_control("AB"), [50, 100], superiority=0.99, futility=0.1, **KNOWN)
    loose = at.calibrate(design, 0.05, seed=1)
    worst = loose.table.iloc[0]
    assert worst.with_futility < 0.85 * worst.error
    binding = design.decisions.replace(futility={"probability": 0.1, "binding": True})
    assert (
        at.calibrate(design.replace(decisions=binding), 0.05, seed=1).thresholds < loose.thresholds
    )


def test_a_partial_null_can_be_the_worst():
    """Among all arms, two that tie for best lead to more false claims than four that tie."""
    design = protocol("ABCD", [200], superiority=0.9)
    result = at.calibrate(design, 0.1, between=[0.3, 0.5], trials=5000, seed=1)
    assert result.table.pattern[0].endswith("worse")
    assert len(set(result.protocol.scenarios["worst_null"].truth.values())) == 2


def test_a_margin_moves_the_null():
    rule = {"probability": 0.9, "margin": -0.1}
    design = protocol(with_control("AB"), [400], superiority=rule)
    result = at.calibrate(design, 0.05, between=[0.4, 0.6], seed=1)
    truth = result.protocol.scenarios["worst_null"].truth
    assert truth["B"] - truth["A"] == pytest.approx(-0.1, abs=1e-6)
    assert result.thresholds == [pytest.approx(0.955, abs=0.008)]


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_has_nulls(name):
    scenario, decisions = FAMILIES[name].scenario(), at.Decisions(superiority=0.99)
    design = FAMILIES[name].protocol(decisions=decisions, scenarios={"s": scenario})
    nulls = NullSpace(design).nulls(None, is_costly=True).values()
    for null in nulls:
        deserving = truly_superior(design, design.truths(null.scenario))
        assert deserving.sum() == ("better" in null.pattern)
    assert len(nulls) >= 3


def test_size_is_the_textbooks():
    design = protocol(with_control("AB"), [100], superiority=0.975, scenarios=EFFECT, **KNOWN)
    needed = 4 * (1.959964 + 1.281552) ** 2 / 0.4**2
    kept = at.size(design, power=0.9, keep_thresholds=True, seed=1)
    assert needed - 3 <= kept.size <= 1.04 * needed
    lax = design.replace(decisions=at.Decisions(superiority=0.8))
    calibrated = at.size(lax, power=0.9, seed=1)
    assert needed <= calibrated.size <= 1.1 * needed
    assert calibrated.power >= 0.9
    assert calibrated.calibration.upper <= 0.025


def test_an_assurance_out_of_reach():
    hopeful = EFFECT["effect"].replace(prior={"B": at.NormalPrior(0.2, 0.4, on="difference")})
    design = protocol(with_control("AB"), [100], superiority=0.975, **KNOWN)
    options = {"keep_thresholds": True, "seed": 1, "trials": 4000}
    found = at.size(design, {"s": hopeful}, power=0.5, **options)
    assert found.size == pytest.approx(4 * (1.959964 / 0.2) ** 2, rel=0.3)
    with pytest.raises(at.InputError, match="design prior"):
        at.size(design, {"s": hopeful}, power=0.8, **options)


def test_a_protocol_without_a_threshold_is_refused():
    with pytest.raises(at.ProtocolError, match=r"decisions\.superiority"):
        at.calibrate(protocol())


def test_the_seed_decides_it():
    design = protocol("AB", superiority=0.9)
    one, other = (at.calibrate(design, 0.2, trials=1000, seed=3, workers=n) for n in (1, 2))
    assert np.array_equal(one.table.error, other.table.error)


def test_without_a_control_the_error_is_controlled_when_the_other_arms_are_far_worse():
    """Two equal arms alone are a two-sided test, for which Pocock's level at 5 looks is 0.0158."""
    design = protocol(
        "ABCDEF", range(600, 3001, 600), outcome=at.Normal(better="higher", sd=1), superiority=0.99
    )
    found = at.calibrate(design, 0.05, trials=8000, seed=1, progress=False)
    assert "far worse" in found.table.pattern[0]
    # The search aims a seventh below alpha, at these few trials.
    assert 0.0158 * 0.65 < 2 * (1 - found.thresholds[0]) < 0.0158


def test_arms_that_open_only_if_futility_is_followed_count_toward_the_error():
    """B is dropped at once, and the others are tested in turn. Without futility, B alone is."""
    reserves = [at.Arm(name, opens_at="vacancy", burn_in=5) for name in "CDEFG"]
    design = protocol(
        [*with_control("AB"), *reserves],
        range(30, 181, 30),
        outcome=at.Normal(better="higher", sd=1),
        superiority=0.95,
        futility={"probability": 0.9, "margin": 5},
        on_superiority="graduate",
    )
    calibrated = at.calibrate(design, 0.2, trials=500, seed=1, progress=False).protocol
    null = {"null": at.Scenario(dict.fromkeys("ABCDEFG", 0), sd=1)}
    found = at.simulate(calibrated, null, trials=4000, seed=2).to_dict()["scenarios"]["null"]
    error = found["p_false_superiority"]
    assert 0.1 < error["value"] < 0.2 + 3 * error["mcse"]
