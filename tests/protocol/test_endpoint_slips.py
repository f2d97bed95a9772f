"""Likely slips with several endpoints get a message that fits them."""

import pandas as pd
import pytest

import adaptrial as at
from adaptrial.design.stress_tests import Stress, StressRow

SURVIVAL = at.ready_protocol("progression_and_survival")


def with_weights(outcome, pfs):
    graph = at.Graph(weights={"outcome": outcome, "pfs": pfs})
    return SURVIVAL.replace(analysis=at.Analysis(testing_order=graph))


def test_levels_are_refused_as_weights_and_unused_alpha_is_noted():
    with pytest.raises(at.ProtocolError, match=r"97\.5% of alpha.*outcome = 0\.8, pfs = 0\.2\."):
        with_weights(0.02, 0.005)
    assert "30% of α is never used" in " ".join(with_weights(0.5, 0.2).notes())
    assert "never used" not in " ".join(with_weights(0.8, 0.2).notes())


def test_an_event_cannot_be_good_in_a_composite_and_bad_alone():
    pfs = at.Endpoint("pfs", at.TimeToEvent(better="shorter", includes="outcome"))
    with pytest.raises(at.ProtocolError, match=r"pfs\.includes.*Give both the same"):
        SURVIVAL.replace(endpoints=[pfs])


def test_calibration_says_that_a_spending_test_needs_none():
    with pytest.raises(at.ProtocolError, match=r"needs no calibration.*adaptrial simulate"):
        at.calibrate(SURVIVAL, 0.025, seed=1)


def test_stress_goes_by_the_stated_alpha_and_owns_up_to_its_table():
    plan = at.Protocol(
        arms=[at.Arm("A", control=True), "B"],
        outcome=at.Binary(better="higher"),
        schedule=at.Schedule([40]),
        decisions=at.Decisions(superiority={"spending": "pocock", "alpha": 0.02}),
    )
    found = at.stress(plan, at.Scenario({"A": 0.3, "B": 0.6}), trials=100, seed=1, workers=1)
    assert found.limit == pytest.approx(1.25 * 0.02)
    rows = (
        StressRow("As planned", "", 0.01, 0.007, 0.91, 0.02, 40),
        StressRow("Drift", "", 0.045, 0.015, 0.72, 0.03, 40),
    )
    headline = Stress(plan, found.recipe, "effect", found.limit, rows).sentences()[0]
    assert "up to 0.045" in headline
    assert "but not clearly, with: drift" in headline


@pytest.mark.parametrize("has_column", [False, True])
def test_dates_are_asked_for_only_if_the_file_lacks_them(has_column):
    binary = at.Binary(better="lower", unit="days")
    plan = at.Protocol(
        arms=[at.Arm("A", control=True), "B"],
        outcome=binary,
        endpoints=[at.Endpoint("bleeding", at.Binary(better="lower"), delay=2)],
        schedule=at.Schedule([20, 60], delay=5),
    )
    data = pd.DataFrame({"arm": ["A", "B"] * 15, "enrolled": range(30)})
    data["outcome"] = data["bleeding"] = [0, 0, 1] * 10
    data.loc[21:, "outcome"] = None
    if has_column:
        data["bleeding_observed"] = data.enrolled + 2
    note = next(n for n in at.interim(plan, data).notes if n.startswith("For bleeding: The look"))
    assert ("'bleeding_observed'" in note) != has_column
