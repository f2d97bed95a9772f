"""What results and reports say of a multiple test's hypotheses, levels and bounds."""

from datetime import date

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.reporting.document import Document
from adaptrial.reporting.parts import plan as plan_section
from tests.analysis.test_hypotheses import ORDER, SPENDING, data_with, design
from tests.reporting.test_endpoints import protocol, rows_of, trial, words

GRAPH = {
    "weights": {"outcome": 0.8, "second": 0.2},
    "edges": {"second": {"outcome": 1}, "outcome": {"second": 1}},
}
PASSING = design(order=GRAPH, superiority=SPENDING, second={"test": {"looks": [1, 2]}})


def design_tables(plan):
    document = Document("", "Design report", date(2027, 1, 1))
    plan_section.design(document, plan)
    return {name: table for name, (table, _) in document.tables.items()}


def test_co_primary_endpoints_have_one_row_for_their_joint_null():
    plan = design(second={"role": "primary"}, superiority=SPENDING)
    none = {"truth": {"A": 0, "B": 0}, "sd": 1}
    scenario = at.Scenario({"A": 0, "B": 1}, sd=1, endpoints={"second": none})
    simulation = at.simulate(plan, scenario, trials=20, seed=1)
    (row,) = simulation.hypotheses().itertuples()
    assert (row.endpoint, row.endpoints) == ("outcome and second", ("outcome", "second"))
    assert row.p_true_null == 1
    assert "outcome and second (joint) B type I error" in " ".join(str(simulation).split())
    report = simulation.report()
    assert [row[0] for row in rows_of(report, "hypotheses")] == ["Outcome and second (joint)"]
    assert "true if that of any one of them is" in words(report)
    assert set(report.tables["endpoint_boundaries"]["endpoint"]) == {"outcome", "second"}


def test_each_table_of_bounds_has_a_stated_level():
    look = at.interim(PASSING, data_with(outcome=[1, 1], second=[1, 4]))
    tables = design_tables(look.conduct.plan)
    planned = [f"z > {z:.2f}" for z in PASSING.boundaries()["efficacy_bound"]]
    assert [row[2] for row in tables["thresholds"].rows] == planned
    assert all("α of 0.02." in tables[name].note for name in ("thresholds", "boundaries"))
    assert look.conduct.tests["alpha"].tolist() == [0.02, 0.025]
    assert [row[0] for row in tables["endpoint_boundaries"].rows if len(row) == 1] == [
        "Outcome at a one-sided α of 0.02, its initial level",
        "Outcome at a one-sided α of 0.025, once all that can reach it has been passed on",
        "Second at a one-sided α of 0.005, its initial level",
        "Second at a one-sided α of 0.025, once all that can reach it has been passed on",
    ]


def test_a_rejected_hypothesis_keeps_the_row_of_its_look():
    data = data_with(outcome=[1, 1], second=[5, 7])
    first, later = (at.interim(PASSING, own).hypotheses.iloc[1] for own in (data[:40], data))
    assert first.rejected_at == 1
    assert later.tolist() == first.tolist()
    assert later.p_value < later.adjusted_p_value < 0.025


def test_an_adjusted_p_value_from_an_earlier_look_is_said_to_be():
    for z, is_said in ((-1, True), (2.2, False)):
        look = at.interim(PASSING, data_with(outcome=[3, z], second=[0, 1]))
        assert ("rests on an earlier look" in " ".join(str(look).split())) == is_said


@pytest.mark.parametrize(("arms", "spending"), [("AB", "obrien_fleming"), ("ABC", "pocock")])
def test_an_endpoints_planned_bounds_are_those_that_its_looks_use(arms, spending):
    test = {"looks": [1, 2], "spending": spending}
    plan = design(arms, order=GRAPH, superiority=SPENDING, second={"test": test})
    z = np.zeros((len(arms) - 1, 2))
    data, planned = data_with(outcome=z, second=z), plan.boundaries("second")
    looks = (at.interim(plan, own).hypotheses.iloc[-1] for own in (data[: len(data) // 2], data))
    assert planned["efficacy_p"].tolist() == pytest.approx([row.efficacy_p for row in looks])
    assert planned["alpha_spent"].iloc[-1] == pytest.approx(0.005 / (len(arms) - 1))


def test_bounds_at_another_level_and_information_spend_that_level():
    """By the Lan–DeMets formula, and SciPy's bivariate normal distribution."""
    bounds = PASSING.boundaries("second", alpha=0.01, information=[0.8, 1])
    assert bounds["efficacy_p"][0] == pytest.approx(
        2 * stats.norm.sf(stats.norm.isf(0.005) / 0.8**0.5)
    )
    joint = stats.multivariate_normal(cov=[[1, 0.8**0.5], [0.8**0.5, 1]])
    assert 1 - joint.cdf(bounds["efficacy_bound"]) == pytest.approx(0.01, abs=2e-5)


def test_futility_bounds_stay_at_another_level_where_the_beta_spent_is_not_known():
    plan = design(order=GRAPH, superiority=SPENDING, futility={**SPENDING, "beta": 0.1})
    initial, full = plan.boundaries(), plan.boundaries(alpha=0.025)
    assert full["futility_bound"].equals(initial["futility_bound"])
    assert initial["beta_spent"].iloc[-1] == 0.1
    assert full["beta_spent"].isna().all()


def test_planned_events_are_reached_at_the_endpoints_last_test():
    bounds = at.ready_protocol("progression_and_survival").boundaries("pfs")
    assert bounds["information_fraction"].tolist() == pytest.approx([180 / 270, 1])


@pytest.mark.parametrize(
    ("order", "arguments", "message"),
    [
        (None, {"endpoint": "second"}, "has no group-sequential test. Choose 'outcome'"),
        (None, {"alpha": 0.01}, "alpha: is for a testing order"),
        (ORDER, {"alpha": 0.8}, "at most the familywise 0.025"),
        (ORDER, {"information": [0.5, 1]}, "must be 3 rising fractions"),
    ],
)
def test_bounds_that_a_design_does_not_have_are_refused(order, arguments, message):
    with pytest.raises(at.ProtocolError, match=message):
        design(order=order, superiority=SPENDING).boundaries(**arguments)


def test_a_primary_ordinal_outcome_has_its_levels_and_its_observed_mean():
    outcome = at.Ordinal(better="lower", levels=["none", "mild", "severe"])
    plan = protocol(outcome=outcome, schedule=at.Schedule([200]), decisions={}, analysis={})
    data = trial().assign(outcome=["none"] * 120 + ["mild", "severe"] * 40)
    final = at.analyze(plan, data, methods="concurrent_ipw", approximation="laplace")
    assert rows_of(final.report(), "levels_outcome")[1] == ["mild", "40 (40.0%)", "0 (0.0%)"]
    look = at.interim(plan, data, approximation="laplace")
    assert look.endpoints["observed_mean"][:2].tolist() == pytest.approx([1.4, 1.8])
    assert "drug 100 0 1.8" in " ".join(str(look).split())
