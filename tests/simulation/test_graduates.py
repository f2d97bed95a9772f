"""Trials that go on after an arm is declared superior."""

import pytest

import adaptrial as at
from tests.helpers import figures, protocol, with_control

RULES = {"superiority": [0.999, False], "on_superiority": "graduate"}


def test_a_graduate_is_selected_before_an_arm_that_is_merely_open():
    found = figures(protocol(with_control(), [300, 400], **RULES), [0.1, 0.1, 0.9], 500)
    assert found["arms"]["C"]["p_selected"]["value"] == 1
    assert found["simple_regret"]["value"] == 0


def test_of_two_graduates_the_better_is_selected():
    design = protocol(with_control("ABCD"), [800, 900], **RULES)
    found = figures(design, [0.05, 0.05, 0.9, 0.5], 500)
    assert found["arms"]["C"]["p_selected"]["value"] == 1


@pytest.mark.parametrize("afterward", ["graduate", "replace_control"])
def test_a_trial_with_a_superior_arm_reads_as_a_success(afterward):
    design = protocol(with_control(), [150, 300], superiority=0.99, on_superiority=afterward)
    scenario = {"s": at.Scenario({"A": 0.3, "B": 0.3, "C": 0.5})}
    simulation = at.simulate(design, scenario, trials=1000, seed=1)
    found, trials = simulation.to_dict()["scenarios"]["s"], simulation.per_trial()
    succeeded = trials.filter(like="superior_").any(axis=1)
    assert (trials.success == succeeded).all()
    assert found["p_success"]["value"] == succeeded.mean() > 0.6 > found["p_superiority"]["value"]
    endings = [name for name in found if name.endswith("success")]
    assert sum(found[name]["value"] for name in endings) == pytest.approx(1)
    by_look = sum(look["p_success"]["value"] for look in found["looks"])
    assert by_look == pytest.approx(succeeded.mean())
    assert "Ends in success" in str(simulation)
    assert "Ends for superiority" not in str(simulation)


def test_a_design_report_sets_successes_beside_those_of_the_fixed_design():
    design = protocol(with_control(), [150, 300], superiority=0.99, on_superiority="graduate")
    scenario = {"s": at.Scenario({"A": 0.3, "B": 0.3, "C": 0.5})}
    report = at.simulate(design, scenario, trials=200, seed=1, estimators=["sample_mean"]).report()
    table = report.tables["characteristics"]
    assert table.design.tolist() == ["This design", "Fixed design"]
    assert table.p_success.tolist() == table.p_any_superior.tolist()
