"""`compare` and `stress`, and every study's command, report and bundle."""

import json

import pytest

import adaptrial as at
from adaptrial.design.null_space import NullSpace
from adaptrial.design.sensitivity_scenarios import sensitivity_scenarios
from tests.families import FAMILIES
from tests.helpers import counts, protocol, with_control

SCENARIOS = {"null": {"truth": {"A": 0.3, "B": 0.3}}, "effect": {"truth": {"A": 0.3, "B": 0.6}}}
DESIGN = protocol(
    with_control("AB"),
    [20, 40, 60, 80],
    allocation=at.Thompson(floor=0.05),
    superiority=0.99,
    scenarios=SCENARIOS,
)


def test_a_grid_gives_what_simulate_does():
    vary = {"allocation.floor": [0.05, 0.5], "size": [80, 160]}
    result = at.compare(DESIGN, vary=vary, trials=2000, seed=1)
    table = result.table.query("scenario == 'effect'").set_index("design")
    assert len(table) == 4
    for name, design in result.designs.items():
        own = at.simulate(design, "effect", trials=2000, seed=1).to_dict()["scenarios"]["effect"]
        assert table.power_any[name] == own["power_any"]["value"]
    assert table.share_on_best["allocation.floor 0.5, size 80"] == pytest.approx(0.5, abs=0.01)
    assert table.share_on_best["allocation.floor 0.05, size 80"] > 0.6


@pytest.mark.end_to_end
def test_designs_can_be_calibrated_first():
    designs = {"lax": DESIGN.replace(decisions=at.Decisions(superiority=0.6)), "own": DESIGN}
    table = at.compare(designs, "null", alpha=0.2, trials=2000, seed=1).table
    assert table.p_false_superiority.between(0.1, 0.22).all()


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("allocation.flor=0,0.1", "floor"),
        ("arms.C.share=0.1,0.2", "no such arm"),
        ("size=", "list"),
    ],
)
def test_a_bad_grid(vary, message):
    with pytest.raises(at.InputError, match=message):
        at.compare(DESIGN, vary=vary)


@pytest.mark.validation
def test_drift_breaks_adaptive_allocation_and_not_fixed():
    design = protocol(
        with_control("AB"),
        range(40, 401, 40),
        superiority=[False] * 9 + [0.975],
        scenarios=SCENARIOS,
    )
    assert at.stress(design, trials=10_000, seed=1).breaks == ["Wrong prior"]
    adaptive = at.stress(design.replace(allocation=at.Thompson()), trials=3000, seed=1)
    assert "Rising drift" in adaptive.breaks
    assert "rising drift" in str(adaptive)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_can_be_strained(name):
    scenario, decisions = FAMILIES[name].scenario(), at.Decisions(superiority=0.99)
    design = FAMILIES[name].protocol(decisions=decisions, scenarios={"s": scenario})
    found = list(sensitivity_scenarios(NullSpace(design), [scenario]))
    for sensitivity_scenario in found:
        assert (sensitivity_scenario.protocol, sensitivity_scenario.change(scenario)) != (
            design,
            scenario,
        )
        sensitivity_scenario.protocol.replace(
            scenarios={"s": sensitivity_scenario.change(scenario)}
        )
    assert len(found) >= 7


COMMANDS = {
    "calibration": ("calibrate", "--alpha", 0.2, "--between", "0.2,0.4", "--trials", 500),
    "sizing": ("size", "--power", 0.8, "--keep-thresholds", "--trials", 1000),
    "comparison": ("compare", "--vary", "allocation.floor=0,0.2", "--trials", 200),
    "stress": ("stress", "--trials", 200),
    "exact": ("exact",),
}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("name", COMMANDS)
def test_commands(run, name):
    command, *options = COMMANDS[name]
    DESIGN.save("p.toml")
    status, output, errors = run(command, "p.toml", *options, "--json")
    assert status == 0, errors
    assert json.loads(output)["table"]


@pytest.mark.usefixtures("small_batches")
def test_a_calibrated_protocol_is_written_with_its_scenarios(run):
    DESIGN.save("p.toml")
    command, *options = COMMANDS["calibration"]
    assert run(command, "p.toml", *options, "--out", "p.toml")[0] != 0
    assert run(command, "p.toml", *options, "--out", "new.toml")[0] == 0
    written = at.Protocol.load("new.toml")
    assert list(written.scenarios) == ["null", "effect", "worst_null"]
    assert written.decisions != DESIGN.decisions


@pytest.mark.validation
@pytest.mark.parametrize("name", COMMANDS)
def test_its_bundle_reproduces(run, name):
    command, *options = COMMANDS[name]
    DESIGN.save("p.toml")
    assert run(command, "p.toml", *options, "--bundle", "b.zip")[0] == 0
    assert run("reproduce", "b.zip")[0] == 0


@pytest.mark.end_to_end
@pytest.mark.usefixtures("small_batches")
def test_a_design_report_holds_the_studies(tmp_path):
    options = {"seed": 1, "trials": 200}
    sized = at.size(DESIGN, power=0.93, alpha=0.3, between=[0.3, 0.3], **options)
    design = sized.protocol
    studies = [
        sized,
        at.compare(design, vary={"size": [sized.size, 80]}, **options),
        at.stress(design, **options),
        at.exact(design),
    ]
    with pytest.raises(at.InputError, match="of another protocol"):
        at.simulate(DESIGN, **options).report(studies=studies)
    report = at.simulate(design, **options).report(tmp_path / "r.html", studies=studies)
    names = {"calibration", *(study.name for study in studies)}
    assert names <= set(report.tables) & set(report.figures)


def test_a_scenario_is_no_field_of_a_grid():
    with pytest.raises(at.InputError, match="no part of the design"):
        at.compare(DESIGN, vary="scenarios.effect.truth.B=0.4,0.5")


def test_a_resampled_null_cannot_lie_on_a_margin():
    design = DESIGN.replace(decisions={"superiority": {"probability": 0.99, "margin": -0.1}})
    with pytest.raises(at.InputError, match="do not lie on this protocol's margin"):
        at.resampled(design, counts(A=(3, 10), B=(5, 10)), null=True)


@pytest.mark.end_to_end
def test_a_comparison_is_about_a_design_that_it_names_otherwise():
    other = DESIGN.replace(schedule=at.Schedule([30]))
    study = at.compare({"ours": DESIGN, "small": other}, trials=100, seed=1)
    report = at.simulate(DESIGN, trials=100, seed=1).report(studies=[study])
    assert set(report.tables["comparison"]["design"]) == {"ours", "small"}
    assert not study.is_about(DESIGN.replace(schedule=at.Schedule([31])))
