"""The familywise error of the ready designs with several endpoints, under every partial null.

Non-binding rules are off. An endpoint that is not null is as in the design's "effect" scenario.
"""

import math
import zlib
from itertools import combinations

import pytest

import adaptrial as at
from adaptrial.design.endpoint_scenarios import with_correlation, with_fields
from adaptrial.design.null_space import without_non_binding_rules
from tests.helpers import write_row

pytestmark = pytest.mark.validation

ALPHA, CORRELATIONS = 0.025, (0, 0.5, 0.9)
TRIALS, PILOT = 40_000, 4000  # a pilot that is clearly below alpha stands


def partial_nulls():
    for name in ("critical_care", "progression_and_survival"):
        design = at.ready_protocol(name)
        for count in range(len(design.tests), 0, -1):
            for nulls in combinations(design.tests, count):
                scenario = design.scenarios["effect"]
                for endpoint in nulls:
                    truth = design.scenarios["null"].for_endpoint(endpoint).truth
                    scenario = with_fields(scenario, endpoint, truth=truth)
                yield pytest.param(name, nulls, scenario, id=f"{name}-{'+'.join(nulls)}")
    stroke = at.ready_protocol("stroke_early_score").scenarios
    for nulls, key in ((("outcome", "day_30"), "null"), (("outcome",), "faster_recovery")):
        yield pytest.param("stroke_early_score", nulls, stroke[key], id=f"stroke-{key}")


def standard_error(trials, rate=ALPHA):
    return math.sqrt(rate * (1 - rate) / trials)


def familywise_error(design, scenario, cell):
    """With its number of trials. Each cell, and each of its two runs, has a seed of its own."""
    metric = "p_familywise_error" if design.multiple_test else "p_false_superiority"
    for trials in (PILOT, TRIALS):
        seed = zlib.crc32(f"{cell} {trials}".encode())
        simulation = at.simulate(design, {"null": scenario}, trials=trials, seed=seed, confirm=0)
        error = simulation.metric(metric)["null"]
        if error < ALPHA - 3.5 * standard_error(trials):
            break
    return error, trials


@pytest.mark.parametrize(("name", "nulls", "scenario"), list(partial_nulls()))
def test_the_familywise_error(name, nulls, scenario):
    design, row = without_non_binding_rules(at.ready_protocol(name)), f"{name} {'+'.join(nulls)}"
    found = [
        familywise_error(design, with_correlation(design, scenario, each), f"{row} {each}")
        for each in CORRELATIONS
    ]
    cells = [f"{error:.4f} ({standard_error(trials, error):.4f})" for error, trials in found]
    write_row("ready_endpoints", row, [f"`{name}`", ", ".join(nulls), *cells])
    for error, trials in found:
        assert error <= ALPHA + 3 * standard_error(trials)
    total = sum(trials for _, trials in found)
    assert sum(error * trials for error, trials in found) / total <= ALPHA + 3 * standard_error(
        total
    )
