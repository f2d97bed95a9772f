"""Every endpoint's estimates, and the primary one's where others take part in the decisions."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.api.differences import compare_values
from adaptrial.engine.estimation.confirmation import confirmed_claims
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.qualification.check import with_z
from adaptrial.simulation.batch import TrialBatch
from adaptrial.simulation.characteristics.accuracy import estimates_and_limits
from tests.agreement import one_bootstrap_stream
from tests.helpers import protocol, real_data, with_control

KNOWN, FREE = at.Normal(better="higher", sd=1), at.Normal(better="higher")
THIRDS, SPENDING = [100, 200, 300], {"spending": "obrien_fleming"}
# rpact 4.4.0, at three equal stages and a one-sided 0.025.
OBRIEN_FLEMING, POCOCK = [3.710303, 2.511427, 1.993047], 2.289478


def design(*endpoints, looks=THIRDS, outcome=KNOWN, **parts):
    return protocol(with_control("AB"), looks, outcome=outcome, endpoints=endpoints, **parts)


def other(role="secondary", outcome=KNOWN, **fields):
    return at.Endpoint("other", outcome, role=role, **fields)


def path(primary, further):
    """Data whose two endpoints have these z at the looks."""
    sizes = THIRDS[: len(primary)]
    return with_z(sizes, primary).assign(other=with_z(sizes, further).outcome)


def correlated(size, effect=0.0, rho=0.6, seed=1):
    rng = np.random.default_rng(seed)
    arm, (x, y, age) = rng.integers(2, size=size), rng.normal(size=(3, size))
    columns = {"outcome": effect * arm + x, "other": rho * x + (1 - rho**2) ** 0.5 * y + age}
    return pd.DataFrame({"arm": np.array(["A", "B"])[arm], **columns, "age": age})


def until_it_ends(plan, data):
    ended = (n for n in plan.schedule.looks if at.interim(plan, data[:n]).decision != "continue")
    return data[: next(ended)]


def contrast(result, endpoint, method=None):
    rows = result.for_endpoint(endpoint).rows
    return next(row for row in rows if row.versus and method in (None, row.method))


def reach(row, size):
    """Of the lower limit, in standard errors."""
    return (row.estimate - row.lower) / (2 / size**0.5)


def analyzed(plan, data, **options):
    return at.analyze(plan, data, methods="concurrent_ipw", **options)


@pytest.mark.parametrize(
    ("strata", "expected"),
    [
        (None, {"outcome": (0.688796543, 0.54572961, 0.869369498, 0.00159486498),
                "recurrence": (0.598933551, 0.4746377, 0.755779407, 1.26330684e-05)}),
        (["half"], {"outcome": (0.688004521, 0.544834658, 0.86879609, 0.00157715128),
                    "recurrence": (0.596343403, 0.472379708, 0.752838127, 1.10562446e-05)}),
    ],
)  # fmt: skip
def test_death_and_recurrence_in_the_colon_trial_match_r(strata, expected):
    """R 4.5.3, survival 3.8.12: `coxph`, its Wald limits, and `survdiff`. The strata are `id %% 2`.

    Our limits invert the score test, so they agree less closely.
    """
    names = {"death_days": "time", "died": "event"}
    names |= {"recurrence_days": "recurrence_time", "recurred": "recurrence_event"}
    data = pd.read_csv(real_data("colon_two_events.csv")).rename(columns=names)
    survival = at.TimeToEvent(better="longer", unit="days")
    plan = at.Protocol(
        arms=[at.Arm("Obs", control=True), "Lev+5FU"],
        outcome=survival,
        endpoints=[at.Endpoint("recurrence", survival)],
        allocation=at.Minimization(strata=strata, probability=0.55) if strata else at.Fixed(),
        schedule=at.Schedule([len(data)]),
    )
    result = at.analyze(
        plan, data.assign(half=data.id % 2), methods="primary", final=True, approximation="laplace"
    )
    for name, (ratio, lower, upper, p_value) in expected.items():
        row = contrast(result, name)
        assert (row.estimate, row.p_value) == pytest.approx((ratio, p_value), rel=1e-6)
        assert (row.lower, row.upper) == pytest.approx((lower, upper), abs=0.002)
    assert result.observed["events"].dropna().tolist() == [168, 123, 177, 119]


def test_in_a_fixed_trial_an_endpoint_is_analyzed_as_if_it_were_the_only_one():
    data = correlated(200)
    data["other"] = (data.other > 0).astype(float).mask(data.index % 7 == 0)
    binary = at.Binary(better="lower", covariates=["age"])
    plan = design(other(outcome=binary, scale="risk_ratio"), looks=[200], outcome=FREE)
    alone = design(looks=[200], outcome=binary, analysis=at.Analysis(scale="risk_ratio"))
    methods = ["primary", "sample_mean", "aipw"]
    result = at.analyze(plan, data, methods=methods, approximation="laplace", final=True)
    own = data[["arm", "other", "age"]].rename(columns={"other": "outcome"})
    expected = at.analyze(alone, own, methods=methods, approximation="laplace", final=True)
    found = result.for_endpoint("other")
    for table in (lambda r: r.estimates, lambda r: r.observed, lambda r: r.tipping_points()):
        pd.testing.assert_frame_equal(table(found), table(expected).assign(endpoint="other"))
    assert (found.adjusted_for, result.adjusted_for) == (("age",), ())
    assert any("Outcomes are missing" in note for note in found.notes)
    assert not any("missing" in note for note in result.notes)
    assert set(result.tipping_points().endpoint) == {"outcome", "other"}


@pytest.mark.parametrize(
    "parts",
    [
        {"superiority": SPENDING},
        {"superiority": SPENDING, "analysis": at.Analysis(testing_order=["outcome", "other"])},
        {"superiority": 0.99, "futility": 0.8, "allocation": at.Thompson(floor=0.2)},
    ],
)
def test_endpoints_that_decide_nothing_leave_the_primary_numbers_as_they_were(parts):
    alone = design(outcome=FREE, **{k: v for k, v in parts.items() if k != "analysis"})
    scenario = at.Scenario({"A": 0, "B": 0.4}, sd=1)
    data = at.simulate(alone, scenario, trials=1, seed=1).trial_data("scenario", 0)
    both = data.assign(other=data.outcome + correlated(len(data)).other)
    with one_bootstrap_stream():
        one, two = (
            at.analyze(plan, own, methods="primary", randomization_test=49)
            for plan, own in ((alone, data), (design(other(), outcome=FREE, **parts), both))
        )
    pd.testing.assert_frame_equal(two.for_endpoint("outcome").estimates, one.estimates)
    assert contrast(one, "outcome").interval == "stage-wise"
    assert (two.randomization_test, two.notes) == (one.randomization_test, one.notes)


@pytest.mark.parametrize(
    ("role", "rules", "bound"),
    [
        ("secondary", {"superiority": SPENDING}, OBRIEN_FLEMING[1]),
        (
            "secondary",
            {"superiority": SPENDING, "futility": {"z": 0, "binding": True}},
            OBRIEN_FLEMING[1],
        ),
        ("safety", {"superiority": SPENDING}, POCOCK),
        ("secondary", {"superiority": 0.995}, POCOCK),
    ],
)
def test_after_an_early_stop_a_further_endpoint_has_a_repeated_interval(role, rules, bound):
    row = contrast(analyzed(design(other(role), **rules), path([1, 3], [0.5, 2.1])), "other")
    assert (row.interval, row.valid) == ("repeated", True)
    assert reach(row, 200) == pytest.approx(bound, abs=2e-4)


def test_that_interval_is_at_the_endpoints_own_information():
    data = path([1, 1, 1], [1, 1, 1])
    data.loc[20:99, "other"] = np.nan  # so that its looks have 20, 120 and 220 outcomes
    row = contrast(analyzed(design(other(), superiority=0.995), data), "other")
    sizes = np.array([20, 120, 220])
    law = stats.multivariate_normal(
        cov=np.sqrt(np.minimum.outer(sizes, sizes) / np.maximum.outer(sizes, sizes)), seed=1
    )
    bound = np.full(3, reach(row, 220))
    assert law.cdf(bound, lower_limit=-bound) == pytest.approx(0.95, abs=0.001)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.tuples(*[st.floats(2.3, 2.8)] * 2))
def test_co_primary_intervals_show_a_benefit_exactly_when_their_tests_do(z):
    plan = design(other("primary"), superiority=SPENDING)
    result = analyzed(plan, path([1, z[0]], [1, z[1]]))
    rows = [contrast(result, name) for name in plan.endpoint_names]
    assert [row.interval for row in rows] == ["repeated"] * 2
    assert [reach(row, 200) for row in rows] == pytest.approx([OBRIEN_FLEMING[1]] * 2, abs=1e-4)
    assert all(row.lower > 0 for row in rows) == (result.superior == ["B"])
    assert result.confirms_decisions


def test_a_tested_endpoint_has_the_bounds_of_its_own_spending_function():
    """Lan and DeMets's Pocock-like function has 2.2949 at the second of three (rpact 4.4.0)."""
    order = at.Analysis(testing_order=["outcome", "other"])
    plan = design(other(test={"spending": "pocock"}), superiority=SPENDING, analysis=order)
    row = contrast(analyzed(plan, path([1, 3], [1, 2.4])), "other")
    assert reach(row, 200) == pytest.approx(2.2949, abs=1e-4)


def test_a_claim_is_confirmed_on_each_endpoint_that_it_needs():
    plan = design(other("primary", KNOWN.replace(label="sleep")), superiority=0.975)
    result = at.analyze(plan, path([3.5], [2.1]), methods="primary")
    (doubt,) = (note for note in result.notes if "does not confirm" in note)
    assert "for sleep" in doubt
    assert any("not corrected for bias" in note for note in result.notes)


def test_a_claim_that_rests_on_an_earlier_look_is_the_multiple_tests_to_show():
    plan = design(other("primary"), superiority=SPENDING | {"co_primary": "any_look"})
    result = at.analyze(plan, path([1, 3], [3.8, 2.2]), methods="primary")
    assert (result.superior, result.confirms_decisions) == (["B"], True)
    assert contrast(result, "other").lower < 0
    assert any("The multiple test rejects" in note for note in result.notes)


def test_a_rule_for_harm_widens_the_primary_interval_only_where_it_acts():
    plan, alone = (
        design(other("safety"), superiority=SPENDING, harm=0.99),
        design(superiority=SPENDING),
    )
    won = path([1, 3], [0, 0])
    assert contrast(analyzed(plan, won), "outcome") == contrast(analyzed(alone, won), "outcome")
    result = at.analyze(plan, path([1, 2.4], [0, -3]), methods=["concurrent_ipw", "primary"])
    row = contrast(result, "outcome")
    assert (result.decision, row.interval) == ("harm", "repeated")
    assert reach(row, 200) > 3
    assert contrast(result, "other").upper < 0
    assert any("another endpoint ended" in note for note in result.notes)


def test_a_randomization_test_needs_the_primary_endpoint_to_explain_the_course():
    data = correlated(100)
    plan = design(other("safety"), harm=0.999)
    test = analyzed(plan, data, randomization_test=19).randomization_test
    assert "further endpoints take part" in test.note
    at_end = design(other("primary"), looks=[100], superiority=0.975)
    found, expected = (
        analyzed(each, data, randomization_test=99).randomization_test
        for each in (at_end, design(looks=[100]))
    )
    assert found == expected


def test_the_correction_follows_the_slope_on_the_primary_outcome():
    plan = design(other(outcome=FREE), at.Endpoint("apart", FREE), outcome=FREE, superiority=0.99)
    data = correlated(300, effect=0.45).assign(apart=lambda d: d.age)
    data = until_it_ends(plan, data.assign(other=5 - 2 * data.outcome))
    for _, own in data.groupby("arm"):
        data.loc[own.index, "apart"] -= np.polyfit(own.outcome, own.apart, 1)[0] * own.outcome
    with one_bootstrap_stream():
        result = at.analyze(plan, data, methods=["primary", "concurrent_ipw"])
    moved = [
        contrast(result, name).estimate - contrast(result, name, "concurrent_ipw").estimate
        for name in plan.endpoint_names
    ]
    assert moved[0] < -1e-3
    assert moved[1:] == pytest.approx([-2 * moved[0], 0], abs=1e-9)


def test_an_endpoint_with_no_outcome_yet_spoils_nothing():
    bleeding = at.Endpoint(
        "bleeding", at.Binary(better="lower", label="major bleed"), role="safety"
    )
    plan = design(other(outcome=FREE), bleeding, looks=[100], outcome=FREE)
    data = with_z([100], [1]).assign(other=np.nan, bleeding=[0, 1, 0, 0] * 25)
    result = at.analyze(plan, data.assign(outcome=correlated(100).outcome))
    empty = result.for_endpoint("other")
    assert empty.estimates.estimate.isna().all()
    assert set(empty.estimates.note) == {"no outcome is known yet"}
    assert "other" not in set(result.tipping_points().endpoint)
    with pytest.raises(at.InputError, match="no outcome is known yet"):
        empty.tipping_summary()
    with pytest.raises(at.InputError, match="bleeding"):
        result.for_endpoint("bleding")
    printed = repr(result)
    assert (
        printed.index("Primary")
        < printed.index("major bleed (safety)")
        < printed.index("25/50 vs 0/50")
    )
    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert [each["role"] for each in stored["endpoints"].values()] == ["secondary", "safety"]
    assert {row["endpoint"] for row in stored["estimates"]} == set(plan.endpoint_names)


def test_a_bundle_names_a_row_by_its_endpoint_unless_that_is_the_primary():
    old = {"method": "primary", "arm": "B", "estimate": 1.0}
    now = [old | {"endpoint": "other", "estimate": 2.0}, old | {"endpoint": "outcome"}]
    compared = compare_values({"result": [old]}, {"result": now}, across_versions=True)
    assert (compared.numbers, compared.differences) == (1, [])


def scenario_of(other_truth, **fields):
    return at.Scenario(
        {"A": 0, "B": 0.4}, correlation=0.7, endpoints={"other": other_truth}, **fields
    )


@pytest.mark.parametrize(
    ("endpoint", "truth", "parts"),
    [
        (
            other("safety", at.Binary(better="lower"), lag=15),
            {"truth": {"A": 0.3, "B": 0.4}, "dropout": 0.1},
            {"superiority": 0.99, "harm": 0.99, "allocation": at.Thompson(floor=0.2)},
        ),
        (
            other(outcome=at.TimeToEvent(better="longer", unit="days", horizon=5)),
            {"truth": {"A": {"median": 6}, "B": {"median": 9}}},
            {"superiority": SPENDING},
        ),
    ],
)
def test_a_simulation_analyzes_each_endpoint_as_analyze_does(endpoint, truth, parts):
    plan = design(endpoint, outcome=KNOWN.replace(unit="days"), **parts)
    scenario = scenario_of(truth, accrual=10 if endpoint.outcome.unit else None)
    simulation = at.simulate(plan, {"s": scenario}, trials=3, seed=1)
    _, inputs = TrialBatch(SimulationSetup.of(plan, scenario), "s", 1, 0).followed()
    approximation = "laplace" if scenario.accrual else None
    for trial in range(3):
        data = simulation.trial_data("s", trial)
        with one_bootstrap_stream():
            result = at.analyze(plan, data, methods="primary", approximation=approximation)
            each = inputs.by_endpoint(slice(trial, trial + 1), plan.endpoint_names)
        for name, own in each.items():
            view, row = plan.for_endpoint(name), contrast(result, name)
            found = estimates_and_limits(view, view.analysis.estimator(), *own, [view.scale])
            found = np.exp(found) if "ratio" in view.scale else found
            assert found.ravel() == pytest.approx([row.estimate, row.lower, row.upper], abs=1e-7)


def test_the_reported_test_of_co_primary_endpoints_is_their_spending_test():
    plan = design(other("primary"), superiority=SPENDING)
    setup = SimulationSetup.of(plan, scenario_of({"truth": {"A": 0, "B": 0.25}}))
    records, inputs = TrialBatch(setup, "s", 1, 0, 200).followed()
    shown = confirmed_claims(plan, inputs.by_endpoint(slice(None), plan.endpoint_names))
    assert 0.3 < shown[:, 1].mean() < 0.8
    assert np.array_equal(shown, records.superior)


def test_a_saved_simulation_keeps_each_endpoints_bias_and_coverage(tmp_path):
    plan = design(other(), superiority=0.99)
    scenario, file = scenario_of({"truth": {"A": 3, "B": 5}}), tmp_path / "saved.parquet"
    options = {"trials": 200, "seed": 1, "estimators": "primary", "resimulate": 2}
    found = at.simulate(plan, scenario, save=file, **options).estimates()
    pd.testing.assert_frame_equal(at.Simulation.load(file).estimates(), found)
    own = found.query("endpoint == 'other' and versus == 'A'").set_index("figure")
    assert abs(own.value["bias"]) < 4 * own.mcse["bias"]
    assert own.value["coverage"] > 0.95 - 4 * (0.05 * 0.95 / 200) ** 0.5
