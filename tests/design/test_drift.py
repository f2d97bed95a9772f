"""Calibration under a time trend, and one figure for each quantity."""

import json

import numpy as np
import pytest

import adaptrial as at
from adaptrial.design.null_space import ALL_EQUAL, NullSpace
from adaptrial.design.time_trends import TimeTrends
from adaptrial.simulation.characteristics.claims import truly_superior
from tests.families import FAMILIES
from tests.helpers import protocol, with_control

ADAPTIVE = protocol(
    with_control("AB"),
    [200, 400, 600, 800],
    outcome=at.Normal(better="higher", sd=1),
    allocation=at.Thompson(floor=0.05),
    superiority=0.95,
    scenarios={"null": at.Scenario({"A": 0, "B": 0}), "effect": at.Scenario({"A": 0, "B": 0.25})},
)
OPTIONS, FEW = {"trials": 5000, "seed": 1}, {"trials": 500, "seed": 1}


@pytest.fixture(scope="module")
def calibrated():
    return at.calibrate(ADAPTIVE, 0.1, **OPTIONS)


def test_it_controls_the_error_under_drift_and_says_what_that_costs(calibrated):
    steady = at.calibrate(ADAPTIVE, 0.1, drift=0, **OPTIONS)
    trend = at.Scenario({"A": 0, "B": 0}, drift=0.2)
    with_drift, without = (
        at.simulate(each.protocol, trend, trials=10_000, seed=2).metric("p_false_superiority")
        for each in (calibrated, steady)
    )
    assert with_drift["scenario"] < 0.1 < without["scenario"] - 0.02
    assert (calibrated.drift, steady.drift) == (0.2, 0)
    table = calibrated.alternatives.set_index("design")
    assert table.threshold["without drift"] == pytest.approx(steady.thresholds[-1], abs=0.005)
    assert table.power["without drift"] > table.power["calibrated"] + 0.02
    assert table.error["spending test"] < 0.1 + 3 * table.error_mcse["spending test"]
    assert "Without that drift" in str(calibrated)
    assert "turned off" in str(steady)


def test_there_is_none_by_default_under_fixed_allocation():
    found = at.calibrate(ADAPTIVE.replace(allocation=at.Fixed()), 0.2, trials=500, seed=1)
    assert found.drift == 0
    assert not found.table.pattern.str.contains("drift").any()


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_drifts_by_a_fifth_of_a_standard_deviation(name):
    """By the drawn outcomes. A hazard's unit is one event, and an ordinal outcome's a rank."""
    family = FAMILIES[name]
    fields = {key: value for key, value in family.fields.items() if key != "covariates"}
    scenario = at.Scenario(family.scenario().truth, **fields)
    design = family.protocol(decisions=at.Decisions(superiority=0.99), scenarios={"s": scenario})
    space, outcome = NullSpace(design), design.outcome
    trends = TimeTrends(space.nulls(None, is_costly=True), 0.2)
    for null in map(trends.__getitem__, trends._origins):
        deserving = truly_superior(design, design.truths(null.scenario))
        assert deserving.sum() == ("better" in null.pattern)
    null = trends[f"{space.nuisance(space.center):.4g}, {ALL_EQUAL}, rising drift"].scenario
    truth, arm, rng = design.truth(null), np.zeros((1, 40_000), int), np.random.default_rng(1)
    ends = [outcome.true_levels(truth, sign * null.drift / 2)[0] for sign in (-1, 1)]
    if outcome.follow_up.accrues:
        assert np.ptp(ends) == pytest.approx(0.2)
        return
    values = np.array(
        [np.divide(*outcome.draw_outcomes(rng, truth, arm, e + 0.0 * arm)) for e in ends]
    )
    values = np.log(values) if outcome.measures[0].is_log else values
    assert np.ptp(values.mean(axis=2)) / values.std(axis=2).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: at.calibrate(ADAPTIVE, drift=-0.1), "drift"),
        (lambda: at.size(ADAPTIVE, keep_thresholds=True, drift=0.2), "not calibrated"),
        (lambda: at.compare(ADAPTIVE, vary={"size": [80, 160]}, drift=0.2), "Give alpha"),
        (lambda: at.size(ADAPTIVE, trials=0), "posterior thresholds"),
    ],
)
def test_a_bad_request(call, message):
    with pytest.raises(at.InputError, match=message):
        call()


def test_the_command_takes_it(run):
    ADAPTIVE.save("p.toml")
    options = "--alpha", 0.2, "--trials", 500, "--drift", 0.1, "--json"
    assert json.loads(run("calibrate", "p.toml", *options)[1])["drift"] == 0.1


@pytest.mark.end_to_end
def test_a_size_and_its_report_have_one_figure_for_each_quantity():
    sized = at.size(ADAPTIVE, power=0.8, alpha=0.3, trials=1000, seed=1)
    table, calibration = sized.table, sized.calibration
    assert table["size"].is_unique
    assert table.query("power >= 0.8")["size"].min() == sized.size
    assert all(look % 2 == 0 for look in sized.protocol.schedule.looks)
    shown = sized.report().tables["characteristics"].query("design == 'This design'")
    shown = shown.set_index("scenario")
    assert shown.p_false_superiority["worst_null"] == calibration.error
    own = calibration.table.set_index("pattern").error["scenario null"]
    assert shown.p_false_superiority["null"] == own
    assert shown.power_any["effect"] == sized.power == calibration.alternatives.power[0]
    assert shown.power_reported["effect"] == sized.power_reported


def test_among_all_arms_it_gives_the_level_of_the_reported_test():
    design = protocol("ABC", [60], outcome=ADAPTIVE.outcome, superiority=0.95)
    assert "has a level of 0.05" in at.calibrate(design, 0.2, **FEW).sentences()[-1]
    alike = design.replace(analysis=at.Analysis(level=0.8))
    assert "has a level" not in " ".join(at.calibrate(alike, 0.2, **FEW).sentences())


def test_a_trend_that_no_threshold_withstands_is_refused_with_the_remedy():
    """In so large a trial, a fifth of a standard deviation is dozens of standard errors."""
    large = ADAPTIVE.replace(schedule=at.Schedule([50_000, 100_000, 150_000, 200_000]))
    with pytest.raises(at.InputError, match="Use a spending test"):
        at.calibrate(large, 0.05, trials=500, seed=1)
