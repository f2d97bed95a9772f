"""An arm with a fixed ratio of 0 gets nobody, and takes no part in any decision."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.conduct.trials import enroll, started
from tests.helpers import protocol, row, with_control

RATIOS = {"A": 1, "B": 1, "C": 0}


def design(arms, ratios=RATIOS, **options):
    allocation = at.Fixed(ratios=ratios, **options)
    return protocol(arms, [100, 200], allocation=allocation, superiority=0.95)


@pytest.mark.parametrize("options", [{}, {"block_size": 4}, {"floor": 0.1, "burn_in": 20}])
def test_it_is_simulated_as_if_it_were_left_out(options):
    """With no data, its prior alone would make it the best arm at these low rates."""
    found = []
    for ratios in (RATIOS, {"A": 1, "B": 1}):
        truth = dict(zip(ratios, (0.1, 0.2, 0.9), strict=False))
        plan = design(list(ratios), ratios, **options).replace(scenarios={"s": at.Scenario(truth)})
        simulation = at.simulate(plan, trials=2000, seed=1)
        assert set(simulation.trial_data("s", 0).arm) == {"A", "B"}
        figures = ["p_superiority", "regret", "simple_regret", "share_on_best"]
        found.append(simulation.summary().set_index("figure").loc[figures])
    error = np.hypot(found[0].mcse, found[1].mcse)
    assert (abs(found[0].value - found[1].value) <= 4 * error).all()


def test_the_other_arms_are_analyzed_as_usual():
    plan = protocol(with_control(), [80], allocation=at.Fixed(ratios=RATIOS))
    data = pd.DataFrame({"arm": ["A", "B"] * 40, "outcome": [0, 1, 0, 0, 1, 1, 0, 0] * 10})
    result = at.analyze(plan, data, methods=["primary"])
    estimate = row(result, "primary", "B", "A")
    assert (estimate.estimate, estimate.valid) == (pytest.approx(20 / 40 - 10 / 40), True)
    assert estimate.adjusted_p_value == estimate.p_value
    assert result.estimates.dropna(subset="versus").arm.tolist() == ["B"]


def test_a_ledger_assigns_nobody_to_it(tmp_path):
    plan = design(with_control())
    trial = started(tmp_path, plan)
    assert set(enroll(trial, 100, {"A": 0.2, "B": 0.2}).arm) == {"A", "B"}
    arms = trial.look().arms
    assert (arms.allocation.tolist(), arms.status["C"]) == ([0.5, 0.5, 0], "closed")
    assert trial.verify().ok
    with pytest.raises(at.LedgerError, match="ratio"):
        trial.amend(design(with_control(), {**RATIOS, "C": 1}), reason="To open it.")


@pytest.mark.parametrize(
    ("ratios", "message"),
    [((0, 1, 1), "for the control"), ((1, 0, 0), "at least two arms"), ((1, 1, -1), "ratios.C")],
)
def test_what_cannot_be_switched_off(ratios, message):
    with pytest.raises(at.ProtocolError, match=message):
        design(with_control(), dict(zip("ABC", ratios, strict=True)))
