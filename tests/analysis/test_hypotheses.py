"""Co-primary tests and testing orders, on data that are built to have given z statistics."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.simulation.batch import TrialBatch
from tests.helpers import protocol, with_control

KNOWN = at.Normal(better="higher", sd=1)
SPENDING = {"spending": "obrien_fleming"}
ORDER = ["outcome", "second"]
STEP = 20  # participants on each arm between looks


def design(arms="AB", looks=3, *, order=None, second=None, **parts):
    return protocol(
        with_control(arms),
        [STEP * len(arms) * look for look in range(1, looks + 1)],
        outcome=KNOWN,
        endpoints=[at.Endpoint("second", KNOWN, **(second or {}))],
        analysis={"testing_order": order},
        **parts,
    )


def data_with(**z):
    """Each endpoint's z is by look, or by (arm after the control, look)."""
    columns = {}
    for name, own in z.items():
        own = np.atleast_2d(own)
        sums = own * np.sqrt(2 * STEP * np.arange(1, own.shape[1] + 1))
        means = np.vstack([0 * sums[:1], np.diff(sums, prepend=0) / STEP])
        columns[name] = means.T.repeat(STEP, axis=0).ravel()
    arms = np.resize(list("ABCD"[: len(means)]), len(columns[name]))
    return pd.DataFrame({"arm": arms, **columns})


def test_the_example_of_maurer_and_bretz_decides_and_is_reported():
    """Its inputs are as in the help of lrstat, and the nominal levels are rpact's."""
    graph = at.Graph(
        weights={"outcome:B": 0.5, "outcome:C": 0.5},
        edges={
            "outcome:B": {"outcome:C": 0.5, "second:B": 0.5},
            "outcome:C": {"outcome:B": 0.5, "second:C": 0.5},
            "second:B": {"outcome:C": 1},
            "second:C": {"outcome:B": 1},
        },
    )
    p = {"outcome": [[0.0062, 0.0002], [0.017, 0.0035]], "second": [[0.009, 0.002], [0.13, 0.06]]}
    data = data_with(**{name: stats.norm.isf(own) for name, own in p.items()})
    plan = design("ABC", order=graph, superiority=SPENDING)
    assert at.interim(plan, data[:60]).decision == "continue"
    found = at.interim(plan, data)
    table = found.hypotheses
    assert (found.decision, found.superior) == ("superiority", ["B", "C"])
    assert table["rejected_at"].fillna(0).tolist() == [2, 2, 2, 0]
    assert table["p_value"].tolist() == pytest.approx([0.0002, 0.0035, 0.002, 0.06])
    levels = [0.0022149, 0.0039763, 0.0022149, 0.0060122]
    assert table["efficacy_p"].tolist() == pytest.approx(levels, rel=1e-4)
    assert found.tests["efficacy_p"].tolist() == pytest.approx(levels[:2], rel=1e-4)
    assert ((table["adjusted_p_value"] <= 0.025) == table["rejected"]).all()
    rows = json.loads(json.dumps(found.to_dict()))["details"]["hypotheses"]
    assert [row["rejected_at"] for row in rows] == [2, 2, 2, None]
    assert "rejected for B on outcome and second; for C on outcome" in " ".join(str(found).split())


@pytest.mark.parametrize("rule", [SPENDING, 0.99])
def test_non_inferiority_is_not_reported_as_a_benefit(rule):
    plan = design(looks=1, order=ORDER, second={"test": {"margin": -1}}, superiority=rule)
    printed = " ".join(str(at.interim(plan, data_with(outcome=[4], second=[0]))).split())
    assert "rejected for B on outcome and second (non-inferiority margin -1)." in printed


@pytest.mark.parametrize(("rule", "bound"), [(SPENDING, 0.00010351), (0.99, 0.011321)])
def test_a_secondary_endpoint_does_not_get_all_of_alpha_after_an_early_stop(rule, bound):
    """Pocock's function has spent 0.025 log(1 + (e − 1) / 3) by the first of three looks."""
    found = at.interim(design(order=ORDER, superiority=rule), data_with(outcome=[5], second=[2.1]))
    assert found.decision == "superiority"
    assert found.hypotheses["rejected"].tolist() == [True, False]
    assert found.hypotheses["efficacy_p"][1] == pytest.approx(bound, rel=1e-4)


@pytest.mark.parametrize("rule", [None, SPENDING, 0.975])
@pytest.mark.parametrize(("z", "rejected"), [(1.5, False), (2.2, True)])
def test_a_fixed_trial_tests_in_order(rule, z, rejected):
    plan, data = design(looks=1, order=ORDER, superiority=rule), data_with(outcome=[z], second=[3])
    table = at.interim(plan, data).hypotheses
    assert table["rejected"].tolist() == [rejected] * 2
    expected = stats.norm.sf(z) if rule != 0.975 else stats.norm.sf(3) if rejected else 1
    assert table["adjusted_p_value"][1] == pytest.approx(expected)


def test_the_trial_goes_on_after_another_endpoint_has_passed_its_alpha_on():
    """2.55 at two thirds is beyond the bound of all of alpha, 2.511, and not that of 80% of it."""
    graph = {"weights": {"outcome": 0.8, "second": 0.2}, "edges": {"second": {"outcome": 1}}}
    plan = design(order=graph, superiority=SPENDING, second={"test": {"looks": [1]}})
    assert plan.boundaries()["alpha_spent"].iloc[-1] == pytest.approx(0.02)
    for z, decision in ((2.6, "superiority"), (2.5, "continue")):  # beside 2.576, for 0.005
        found = at.interim(plan, data_with(outcome=[1, 2.55], second=[z, 5]))
        assert (found.look, found.decision) == (2, decision)
        assert found.hypotheses["rejected_at"].fillna(0).tolist() == [2 * (z > 2.576), z > 2.576]


@pytest.mark.parametrize(("option", "decision"), [(None, "max"), ("any_look", "superiority")])
def test_co_primary_endpoints_pass_at_one_look_unless_any_will_do(option, decision):
    plan = design(
        looks=2, second={"role": "primary"}, superiority={**SPENDING, "co_primary": option}
    )
    data = data_with(outcome=[3.1, 1.9], second=[1, 2])
    first = at.interim(plan, data[: 2 * STEP])
    assert first.decision == "continue"
    assert first.tests["efficacy_bound"].tolist() == pytest.approx([2.962588] * 2, abs=1e-5)
    assert first.tests["crossed"].fillna("").tolist() == ["efficacy", ""]
    assert "above the efficacy bound" not in first.explanation
    last = at.interim(plan, data)
    assert last.decision == decision
    assert last.hypotheses["rejected"].tolist() == [decision == "superiority"] * 2


def test_co_primary_endpoints_split_alpha_between_the_arms_without_dunnetts_gain():
    """Two arms may fail on different endpoints, whose z are then less correlated."""
    plan = design("ABC", 1, second={"role": "primary"}, superiority=SPENDING)
    assert plan.boundaries()["efficacy_p"][0] == pytest.approx(0.0125)


@pytest.mark.parametrize(("named", "decision"), [(None, "futility"), ("outcome", "continue")])
def test_a_futility_bound_reads_each_co_primary_endpoint(named, decision):
    futility = {"z": 0, "endpoint": named}
    plan = design(second={"role": "primary"}, superiority=SPENDING, futility=futility)
    assert at.interim(plan, data_with(outcome=[2], second=[-0.1])).decision == decision


def test_a_co_primary_endpoint_has_its_own_margin():
    second = {"role": "primary", "test": {"margin": -0.7}}
    plan = design(looks=1, second=second, superiority=SPENDING)
    table = at.interim(plan, data_with(outcome=[2], second=[0])).hypotheses
    assert table["p_value"][1] == pytest.approx(stats.norm.sf(0.7 * np.sqrt(STEP / 2)))
    assert table["rejected"].all()


@pytest.mark.parametrize(("z", "decision"), [(4, "superiority"), (-0.1, "futility")])
def test_a_spending_test_and_its_futility_bound_read_the_named_endpoint(z, decision):
    plan = design(superiority={**SPENDING, "endpoint": "second"}, futility={"z": 0})
    assert at.interim(plan, data_with(outcome=[-5 * z], second=[z])).decision == decision


def test_an_arm_that_is_closed_as_harmful_has_nothing_rejected():
    plan = design(order=ORDER, superiority=SPENDING, harm=0.99)
    plan = plan.replace(endpoints=[*plan.endpoints, at.Endpoint("safety", KNOWN, role="safety")])
    found = at.interim(plan, data_with(outcome=[5], second=[5], safety=[-5]))
    assert found.decision == "harm"
    assert not found.hypotheses["rejected"].any()
    assert (found.hypotheses["adjusted_p_value"] > 0.025).all()


@pytest.mark.end_to_end
def test_outcomes_that_arrive_after_the_stop_leave_the_tests_as_they_were():
    plan = design(order=ORDER, superiority=SPENDING, second={"lag": 20})
    data = data_with(outcome=[5], second=[3])
    data.loc[21::2, "second"] = 10
    table = at.analyze(plan, data, methods=["sample_mean"]).hypotheses
    assert table["p_value"][1] == pytest.approx(stats.norm.sf(3 / np.sqrt(2)))
    assert table["rejected"].tolist() == [True, False]


@pytest.mark.end_to_end
@pytest.mark.parametrize(("z", "rejected"), [(2.275, False), (2.283, True)])
def test_a_secondary_interval_agrees_with_its_test(z, rejected):
    """The first of three Pocock-type bounds is 2.2794, the deviate of 0.011321."""
    data = data_with(outcome=[5], second=[z])
    found = at.analyze(design(order=ORDER, superiority=0.99), data, methods=["primary"])
    row = found.estimates.query("endpoint == 'second' and versus == 'A'").iloc[0]
    assert (row["lower"] > 0) == found.hypotheses["rejected"][1] == rejected
    assert row["p_value"] == pytest.approx(2 * found.hypotheses["adjusted_p_value"][1], rel=1e-5)


@pytest.mark.parametrize("events", [None, 90])
def test_a_time_to_an_event_spends_by_its_planned_events_or_as_the_primary_does(events):
    time = at.TimeToEvent(better="longer", unit="months")
    plan = protocol(
        with_control("AB"),
        outcome=time,
        endpoints=[at.Endpoint("second", time, test={"events": events})],
        schedule=at.Schedule([20, 50], by="events", max_participants=100),
        analysis={"testing_order": ORDER},
        superiority=SPENDING,
    )
    death, second = ({arm: {"median": median} for arm in "AB"} for median in (12, 5))
    scenario = at.Scenario(death, accrual=10, endpoints={"second": {"truth": second}})
    step = next(TrialBatch(SimulationSetup.of(plan, scenario), "s", 1, 0, 5).periods()).step
    scores, seen = (
        step.further_scores["second"],
        step.after.endpoints["second"].totals().sum(axis=1),
    )
    expected = seen / events if events else 20 / 50
    assert scores.looks.fractions[:, 0, 1] == pytest.approx(expected)
    assert scores.looks.information[:, 0, 1] == pytest.approx(seen)


def test_a_secondary_endpoint_with_no_order_has_no_claim():
    plan = design(superiority=SPENDING)
    assert "No confirmatory claim is made for second" in plan.describe()
    assert at.interim(plan, data_with(outcome=[5], second=[5])).hypotheses.empty


def test_simulated_trials_keep_their_rejections_and_agree_with_their_replay(tmp_path):
    plan = design("ABC", order=ORDER, superiority=SPENDING, on_superiority="graduate")
    second = {"truth": {"A": 0, "B": 0.7, "C": 0}, "sd": 1}
    scenario = at.Scenario({"A": 0, "B": 0.7, "C": 0.7}, sd=1, endpoints={"second": second})
    at.simulate(plan, scenario, trials=400, seed=1, progress=False).save(tmp_path / "s.parquet")
    simulation = at.Simulation.load(tmp_path / "s.parquet")
    trials, table = simulation.per_trial(), simulation.hypotheses()
    assert table["p_true_null"].tolist() == [0, 0, 0, 1]
    assert simulation.metric("p_familywise_error")["scenario"] == table["p_rejected"][3] > 0
    assert ((trials["rejected_at_outcome_B"] > 0) == trials["superior_B"]).all()
    assert "Familywise error" in str(simulation)
    for trial in range(3):
        replayed = at.interim(plan, simulation.trial_data("scenario", trial)).hypotheses
        expected = trials.filter(like="rejected_at").iloc[trial].tolist()
        assert replayed["rejected_at"].fillna(0).tolist() == expected


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"order": []}, "testing_order: is empty"),
        ({"order": ["outcome", "secnod"]}, "no hypothesis 'secnod'. Did you mean"),
        ({"order": ["outcome", "second:B"]}, "Use one form"),
        ({"order": ["second"]}, "must include 'outcome'"),
        ({"order": {"weights": {"outcome": 0.8, "second": 0.3}}}, "add up to 1.1"),
        ({"order": {"weights": {"outcome": 1, "second": 0}}}, "never gives 'second'"),
        ({"order": {"order": ORDER, "alpha": 0.05}}, "differs from the superiority rule's"),
        ({"order": {"order": ORDER, "test": "simes"}}, "tested at several looks"),
        ({"order": {"order": ORDER, "test": "parametric"}}, "needs several arms"),
        ({"order": ORDER, "second": {"role": "primary"}}, "stands for both"),
        ({"order": ORDER, "second": {"test": {"events": 50}}}, "second.test.events: is for a"),
        ({"order": ORDER, "second": {"test": {"looks": [4]}}}, "second.test.looks: names look 4"),
        ({"order": ORDER, "second": {"test": {"gamma": 1}}}, "second.test.gamma"),
        ({"order": ORDER, "futility": {"z": 0, "binding": True}}, "not supported with a binding"),
        ({"order": ORDER, "combination": True}, "not supported with a combination test"),
        ({"second": {"role": "primary"}, "combination": True}, "not supported with a combination"),
        ({"second": {"test": {"looks": [1]}}}, "second.test: would not be used"),
        ({"second": {"role": "primary", "test": {"looks": [1]}}}, "include the last"),
        ({"second": {"role": "primary", "test": {"gamma": 1}}}, "second.test.gamma"),
        ({"futility": {"z": 0, "endpoint": "second"}}, "one that the superiority rule tests"),
        ({"superiority": {**SPENDING, "co_primary": "any_look"}}, "needs an endpoint with role"),
        (
            {"second": {"role": "primary"}, "superiority": {**SPENDING, "margin": -0.1}},
            "second.test.margin: is required",
        ),
    ],
)
def test_refusals(parts, message):
    with pytest.raises(at.ProtocolError, match=message):
        design(**{"superiority": SPENDING, **parts})
