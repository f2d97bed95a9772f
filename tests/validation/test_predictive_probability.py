"""Predictive probabilities are set beside how often the trials then succeed.

The true effect runs evenly over a range that is far wider than any interim analysis can leave in
doubt. The flat prior of the predictive probability is then right, and so it must be calibrated.

A log hazard's error depends on the hazard, so there the arms move apart evenly. With the control's
held fixed, their errors of 1 / (2 × events) each add up where they should cancel, and success is
about 0.03 more frequent than a prediction that does not know that hazard.
"""

from typing import NamedTuple

import numpy as np
import pytest

import adaptrial as at
from adaptrial.engine.driver import run
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.sampling.summed import sampler_for
from tests.helpers import protocol, write_row

pytestmark = pytest.mark.validation

EFFECTS, TRIALS = 20, 250
BINS = [0.02, 0.2, 0.5, 0.8, 0.98]
NORMAL = at.Normal(better="higher", sd=1, unit="months")
BINARY = at.Binary(better="higher", unit="months")
SURVIVAL = at.TimeToEvent(better="longer", unit="months", model="weibull")
TWO = [at.Arm("A", control=True), at.Arm("B")]
LATE = [at.Arm("A", control=True), at.Arm("C"), at.Arm("B", opens_at=300, burn_in=20)]
MORE = [at.Arm(name, opens_at=450, burn_in=20) for name in "DE"]
RAMP = {"rates": [10, 25], "until": [4]}
LAGGED = at.Schedule([120, 500], lag=200)
EARLY = {"correlation": 0.9}  # with an early outcome that is known at once, and has no effect


class Case(NamedTuple):
    """B is the arm that is followed, from the interim analysis `look`."""

    arms: list
    outcome: at.Outcome
    schedule: at.Schedule
    look: int
    widest: float  # the greatest effect; the least is half as far on the other side
    scenario: dict
    allocation: at.AllocationRule = at.Fixed()
    controls: str | None = None
    is_spending: bool = False


def by_time(looks, size, **options):
    return at.Schedule(looks, by="time", max_participants=size, **options)


CASES = {
    "Late arm": Case(LATE, NORMAL, at.Schedule([300, 450, 800]), 2, 1.0, {}),
    "Late arm, and two still to open": Case(
        [*LATE, *MORE], NORMAL, at.Schedule([300, 420, 480, 900]), 2, 1.1, {}
    ),
    "Late arm, binary, lag and dropout": Case(
        LATE,
        BINARY,
        at.Schedule([300, 540, 900], lag=40, by="randomized"),
        2,
        0.38,
        {"dropout": 0.1},
    ),
    "Late arm, response-adaptive": Case(
        LATE, NORMAL, at.Schedule([300, 500, 900]), 2, 1.0, {}, at.Thompson(floor=0.25)
    ),
    "Late arm, all controls and periods": Case(
        LATE,
        NORMAL.replace(periods="looks"),
        at.Schedule([300, 450, 800]),
        2,
        1.0,
        {},
        controls="all",
    ),
    "By time, slow start and delay": Case(
        TWO, NORMAL, by_time([14, 24], 900, delay=3), 1, 0.9, {"accrual": RAMP}
    ),
    "By time, full before the end": Case(
        TWO, BINARY, by_time([8, 30], 400, delay=1), 1, 0.38, {"accrual": 25, "dropout": 0.1}
    ),
    "By time, late arms": Case(
        [*LATE, *MORE], NORMAL, by_time([11, 14, 17, 30], 999), 2, 1.3, {"accrual": 30}
    ),
    "Early outcome, binary": Case(TWO, BINARY, LAGGED, 1, 0.38, EARLY),
    "Early outcome, late arm": Case(
        LATE, NORMAL, at.Schedule([150, 400, 900], lag=150), 2, 1.0, EARLY
    ),
    "Early outcome, response-adaptive, spending test": Case(
        TWO, NORMAL, LAGGED, 1, 1.0, EARLY, at.Thompson(floor=0.25), is_spending=True
    ),
    "Survival by time, rising hazard": Case(
        TWO, SURVIVAL, by_time([18, 30], 400), 1, 1.2, {"accrual": RAMP, "shape": 1.5}
    ),
    "Survival by time, falling hazard and dropout": Case(
        TWO,
        SURVIVAL,
        by_time([10, 30], 400),
        1,
        1.3,
        {"accrual": 25, "shape": 0.7, "dropout": 0.02},
    ),
    "Survival by participants, limited follow-up": Case(
        TWO, SURVIVAL, at.Schedule([300, 400], follow_up=12), 1, 1.2, {"accrual": 20}
    ),
    "Survival by events, late arm": Case(
        LATE,
        SURVIVAL,
        at.Schedule([200, 360, 560], by="events", max_participants=750),
        2,
        1.5,
        {"accrual": 12},
    ),
}


def scenario_of(case, names, effect):
    if case.outcome is SURVIVAL:
        others = {name: {"median": 10 * np.exp(-effect / 2)} for name in names}
        return at.Scenario(others | {"B": {"hazard_ratio": np.exp(-effect)}}, **case.scenario)
    truth = dict.fromkeys(names, 0.45) | {"B": 0.45 + effect}
    early = {"early": {"truth": dict.fromkeys(names, 0.45)}} if case.scenario is EARLY else None
    return at.Scenario(truth, **case.scenario, endpoints=early)


def predictions_and_successes(case, effect, rng):
    """The rule is read, and always overruled."""
    thresholds = [*[False] * case.schedule.last_look, 0.975]
    parts = {"outcome": case.outcome, "schedule": case.schedule, "allocation": case.allocation}
    reads = [0.01 if look == case.look else False for look in range(1, len(thresholds) + 1)]
    if case.scenario is EARLY:
        parts["endpoints"] = [at.Endpoint("early", case.outcome, role="early", lag=0)]
    spending = {"spending": "obrien_fleming", "looks": [len(thresholds)]}
    superiority = spending if case.is_spending else thresholds
    design = protocol(
        case.arms, superiority=superiority, predictive=reads, controls=case.controls, **parts
    )
    setup = SimulationSetup.of(design, scenario_of(case, design.arm_names, effect))
    source, arm = sampler_for(setup, TRIALS, rng), design.arm_names.index("B")
    source.overruled_arms = lambda index: np.True_
    steps = [period.step for period in run(design, source)]
    (reading,) = steps[case.look - 1].rule_results
    predicted = np.where(reading.judged, reading.probabilities, np.nan)
    return predicted[:, arm], steps[-1].after.trial_status.superior[:, arm]


@pytest.mark.parametrize("name", CASES)
def test_it_is_calibrated(name):
    case, rng = CASES[name], np.random.default_rng(1)
    effects = np.linspace(-case.widest / 2, case.widest, EFFECTS)
    runs = [predictions_and_successes(case, effect, rng) for effect in effects]
    predicted, succeeded = np.concatenate(runs, axis=1)
    found = []
    for place in range(1, len(BINS)):
        own = np.digitize(predicted, BINS) == place
        error = np.sqrt((predicted[own] * (1 - predicted[own])).sum()) / own.sum()
        found.append((predicted[own].mean(), succeeded[own].mean(), error))
    cells = [f"{expected:.2f}, {seen:.2f} ± {error:.2f}" for expected, seen, error in found]
    write_row("predictive", name, [name, *cells])
    assert all(abs(seen - expected) < 3.5 * error < 0.12 for expected, seen, error in found), cells
