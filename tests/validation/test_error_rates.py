"""The normal-theory type I error beside simulation, and the ready designs beside their targets."""

import re

import pytest

import adaptrial as at
from adaptrial.api.ready import ready_text
from adaptrial.design.null_space import NullSpace, is_alternative, least_favorable
from adaptrial.protocol.error_rates import error_rates
from tests.helpers import ROOT, protocol, with_control, write_row

pytestmark = pytest.mark.validation

EIGHT, FOUR = range(100, 801, 100), [200, 400, 600, 800]
NORMAL = at.Normal(better="higher")
THOMPSON = at.Thompson(floor=0.1)
SURVIVAL = {
    "outcome": at.TimeToEvent(better="longer", model="exponential"),
    "superiority": 0.99,
}
LATE = [at.Arm("A", control=True), "B", at.Arm("C", opens_at=400, burn_in=20)]


def null(*truth, **others):
    return at.Scenario(dict(zip("ABCDEFG", truth, strict=False)), **others)


TWO, THREE, FIVE = (null(*[0.3] * arms) for arms in (2, 3, 5))
TIMES = null({"median": 12}, {"median": 12}, accrual=15)
FIXED = {
    "Two arms, 8 looks": (protocol(with_control("AB"), EIGHT, superiority=0.975), TWO),
    "Two arms, 200 looks, normal": (
        protocol(with_control("AB"), range(20, 1016, 5), outcome=NORMAL, superiority=0.995),
        null(0, 0, sd=1),
    ),
    "Four arms and a control": (protocol(with_control("ABCDE"), FOUR, superiority=0.99), FIVE),
    "Four arms and a control of 50%": (
        protocol(with_control("ABCDE", share=0.5), FOUR, superiority=0.99),
        FIVE,
    ),
    "Four arms and a control of 8%, normal": (
        protocol(with_control("ABCDE", share=0.08), FOUR, outcome=NORMAL, superiority=0.99),
        null(0, 0, 0, 0, 0, sd=1),
    ),
    "Thresholds by look": (
        protocol(with_control(), FOUR, superiority=[False, 0.999, 0.995, 0.98]),
        THREE,
    ),
    "Non-inferiority": (
        protocol(with_control("AB"), FOUR, superiority={"probability": 0.98, "margin": -0.1}),
        null(0.8, 0.7),
    ),
    "A late arm": (protocol(LATE, FOUR, superiority=0.99, on_superiority="graduate"), THREE),
    "No control, two arms": (protocol("AB", EIGHT, superiority=0.99), TWO),
    "No control, two of four best": (
        protocol("ABCD", FOUR, superiority=0.99),
        null(0.5, 0.5, 0.1, 0.1),
    ),
    "No control, a margin": (
        protocol("AB", FOUR, superiority={"probability": 0.975, "margin": 0.1}),
        null(0.3, 0.4),
    ),
    "No control, inferiority alone": (protocol("AB", FOUR, inferiority=0.01), TWO),
    "Survival, by events": (
        protocol(
            with_control("AB"),
            schedule=at.Schedule([60, 120, 180], by="events", max_participants=300),
            **SURVIVAL,
        ),
        TIMES,
    ),
    "Survival, by participants": (
        protocol(
            with_control("AB"), schedule=at.Schedule([100, 200, 300], follow_up=24), **SURVIVAL
        ),
        TIMES,
    ),
}
ADAPTIVE = {
    "Thompson, two arms": (
        protocol(with_control("AB"), EIGHT, allocation=THOMPSON, superiority=0.99),
        TWO,
    ),
    "Thompson, four arms and a control": (
        protocol(with_control("ABCDE"), FOUR, allocation=THOMPSON, superiority=0.99),
        FIVE,
    ),
    "Thompson with no floor, normal": (
        protocol("AB", EIGHT, outcome=NORMAL, allocation=at.Thompson(), superiority=0.99),
        null(0, 0, sd=1),
    ),
    "Top-two, two of three best": (
        protocol("ABC", EIGHT, allocation=at.TopTwo(floor=0.1), superiority=0.99),
        null(0.5, 0.5, 0.1),
    ),
}
SPARSE = {
    "A rate of 5%, 20 to an arm at first": (
        protocol(with_control("AB"), [40, 80, 120, 160], superiority=0.975),
        null(0.05, 0.05),
    )
}


def type_i_errors(design, scenarios, trials):
    simulation = at.simulate(design, scenarios, trials=trials, seed=2027, workers=1)
    return [each["p_false_superiority"] for each in simulation.to_dict()["scenarios"].values()]


@pytest.mark.parametrize(
    ("name", "lowest", "highest"),
    [
        *((name, 0.9, 1.1) for name in FIXED),
        *((name, 0.7, 1.1) for name in ADAPTIVE),
        *((name, 0.0, 1.0) for name in SPARSE),
    ],
)
def test_normal_theory_is_near_simulation(name, lowest, highest):
    """The limits are those that the manual states, as ratios of the true to the approximate."""
    design, scenario = (FIXED | ADAPTIVE | SPARSE)[name]
    approximate = error_rates(design).superiority
    (found,) = type_i_errors(design, {"null": scenario}, 20_000)
    value, reach = found["value"], 3 * found["mcse"]
    write_row("errors", name, [name, f"{approximate:.4f}", f"{value:.4f} ({found['mcse']:.4f})"])
    assert lowest * approximate - reach <= value <= highest * approximate + reach


READY = sorted(path.stem for path in (ROOT / "protocols").glob("*.toml"))
READY = [name for name in READY if not at.ready_protocol(name).endpoints]  # test_ready_endpoints.py


@pytest.mark.parametrize("name", [n for n in READY if at.ready_protocol(n).claims_superiority])
def test_a_ready_design_controls_the_error_that_it_states(name):
    """At its own nulls and each pattern of partial nulls, with any drift that it states.

    The trials are not those that calibrated it.
    """
    alpha = float(re.search(r"type I error of (0\.\d+)", ready_text(name))[1])
    design = at.ready_protocol(name)
    null_space = NullSpace(design)
    steady = list(null_space.nulls_at(null_space.center))
    nulls = {null.pattern: null.scenario for null in steady}
    if stated := re.search(r"drift of (0\.\d+) standard deviations", ready_text(name)):
        nulls |= {
            f"{null.pattern}, {sds}": null_space.drifting(null, sds).scenario
            for null in steady
            for sds in (-float(stated[1]), float(stated[1]))
        }
    nulls |= {key: own for key, own in design.scenarios.items() if not is_alternative(design, own)}
    is_costly = design.is_platform or not (design.model.is_conjugate and design.outcome.draws_sums)
    trials = 5000 if is_costly else 40_000
    errors = [e for each in least_favorable(design) for e in type_i_errors(each, nulls, trials)]
    worst = max(errors, key=lambda figure: figure["value"])
    cells = [f"{error_rates(design).superiority or alpha:.4f}", len(nulls)]
    write_row("ready", name, [name, *cells, f"{worst['value']:.4f} ({worst['mcse']:.4f})"])
    assert alpha / 2 - 3 * worst["mcse"] <= worst["value"] <= alpha + 3 * worst["mcse"]
