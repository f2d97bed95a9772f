import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.designs import DESIGNS
from tests.helpers import protocol, row

pytestmark = pytest.mark.validation

THOMPSON = at.Thompson(floor=0.1)
NORMAL = at.Normal(better="higher")


def assert_at_most(happened, level):
    print(f"rate {np.mean(happened):.4f} of {len(happened)}")
    assert np.mean(happened) <= level + 3 * np.sqrt(level * (1 - level) / len(happened))


def trials(design, count, rng, draw):
    """Trials run participant by participant, with `draw(arms, times)` giving their outcomes."""
    for _ in range(count):
        data, allocation = pd.DataFrame(), np.full(len(design.arms), 1 / len(design.arms))
        for size in design.schedule.looks:
            arms = rng.choice(len(allocation), size - len(data), p=allocation)
            outcome = draw(arms, np.arange(len(data), size) / design.schedule.size)
            data = pd.concat(
                [data, pd.DataFrame({"arm": np.array(design.arm_names)[arms], "outcome": outcome})]
            )
            look = at.interim(design, data)
            allocation = list(look.allocation.values())
            if look.decision != "continue":
                break
        yield data


@pytest.mark.parametrize(
    "rules", [{}, {"superiority": 0.95, "inferiority": 0.05}], ids=["full", "stopping"]
)
def test_the_randomization_test_holds_its_level_under_drift(rules):
    design = protocol(looks=[50, 100, 150, 200], allocation=THOMPSON, **rules)
    rng = np.random.default_rng(1)
    results = [
        at.analyze(design, data, methods="sample_mean", randomization_test=199)
        for data in trials(
            design, 1500, rng, lambda arms, time: rng.random(len(arms)) < 0.1 + 0.7 * time
        )
    ]
    p_values = np.array([result.randomization_test.p_value for result in results])
    assert_at_most(p_values <= 0.05, 0.05)
    assert (p_values <= 0.05).mean() > 0.03
    assert (
        np.mean([row(result, "sample_mean", "B", "A").p_value < 0.05 for result in results]) > 0.1
    )


def test_a_trial_stopped_at_will_between_looks_keeps_its_coverage():
    """It is stopped the first time, of 16, that an interval leaves out the truth."""
    design = protocol("AB", [100, 200, 300, 400], allocation=THOMPSON)
    rng = np.random.default_rng(1)
    methods, missed = ["concurrent_ipw", "confidence_sequence"], []
    for data in trials(design, 300, rng, lambda arms, _: rng.random(len(arms)) < 0.3):
        results = [
            at.analyze(design, data.head(n), methods=methods) for n in range(20, 400, 20) if n % 100
        ]
        missed.append(
            [any(row(r, method, "B", "A").p_value < 0.05 for r in results) for method in methods]
        )
    for column in np.transpose(missed):
        assert_at_most(column, 0.05)


@pytest.mark.parametrize("scale", ["risk_ratio", "odds_ratio"])
@pytest.mark.parametrize("case", [DESIGNS[k] for k in (1, 2, 4, 9, 17)], ids=lambda case: case.name)
def test_every_interval_that_is_marked_valid_covers(case, scale):
    design = case.protocol.replace(analysis={"scale": scale})
    methods = ["concurrent_ipw", "confidence_sequence", "batched_ols"]
    simulation = at.simulate(design, case.scenario, trials=20_000, seed=1, estimators=methods)
    result = at.analyze(design, simulation.trial_data("scenario", 0), methods=methods)
    valid = set(result.estimates.query("valid").method)
    found = simulation.estimates().query("figure == 'coverage' and method in @valid")
    print(found.groupby(["method", "scale"]).value.min())
    assert "concurrent_ipw" in valid
    assert (found.value + 3 * found.mcse >= 0.94).all()


def test_simultaneous_intervals_cover_the_selected_arm():
    design = protocol("ABCDE", [100, 200, 300], allocation=THOMPSON, outcome=NORMAL)
    rng = np.random.default_rng(1)
    design, missed = design.replace(analysis={"primary": "concurrent_ipw"}), []
    for data in trials(design, 1500, rng, lambda arms, _: rng.normal(size=len(arms))):
        result = at.analyze(design, data, methods="primary")
        own = row(result, "primary", result.selected)
        contrasts = [r for r in result.rows if r.versus]
        missed.append(
            [
                any(not r.simultaneous_lower < 0 < r.simultaneous_upper for r in rows)
                for rows in ([own], contrasts)
            ]
        )
    for column in np.transpose(missed):
        assert_at_most(column, 0.05)


@pytest.mark.parametrize("scale", ["difference", "risk_ratio"])
def test_with_under_one_event_expected_on_an_arm_it_still_covers(scale):
    design = protocol("AB", range(40, 201, 40), allocation=THOMPSON, analysis={"scale": scale})
    scenario = at.Scenario({"A": 0.01, "B": 0.04})
    found = at.simulate(
        design, scenario, trials=40_000, seed=1, estimators="concurrent_ipw"
    ).estimates()
    coverage = found.query("figure == 'coverage' and versus == 'A'").value.item()
    print(f"coverage {coverage:.3f}")
    assert coverage > 0.94


def test_batched_least_squares_covers_with_large_batches_under_drift():
    design = protocol(looks=range(300, 1501, 300), allocation=THOMPSON)
    scenario = at.Scenario({"A": 0.3, "B": 0.3, "C": 0.33}, drift=0.2)
    found = at.simulate(
        design, scenario, trials=40_000, seed=1, estimators="batched_ols"
    ).estimates()
    coverage = found.query("figure == 'coverage'")
    print(f"coverage {coverage.value.min():.3f}")
    assert (coverage.value + 3 * coverage.mcse >= 0.94).all()
