"""A spending test reads the primary analysis's own score, whatever the source of its data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.analysis.estimation.inputs import AnalysisInputs, final_replay
from adaptrial.analysis.replay.from_file import replay
from adaptrial.data.reading import read_participants
from adaptrial.estimators import ConcurrentIpw
from adaptrial.simulation.batch import TrialBatch, scenario_setups
from adaptrial.simulation.trial_data import trial_data_of
from tests.conduct.trials import as_file, enroll, started
from tests.helpers import counts, figures, protocol, with_control

SPENDING = {"spending": "obrien_fleming"}
# Each family's outcome, the truths of a control and of the other arms, and what else it needs.
FAMILIES = {
    "binary": ({"type": "binary"}, 0.3, 0.4, {"drift": 0.2}),
    "normal": ({"type": "normal"}, 0.0, 0.2, {"sd": 1, "drift": 0.5}),
    "skewed": ({"type": "normal"}, 0.0, 0.2, {"sd": 1, "skew": 3}),
    "count": ({"type": "count"}, 2.0, 1.8, {"dispersion": 0.5}),
    "log_normal": ({"type": "log_normal"}, 1.0, 1.2, {"sd": 0.5}),
    "ordinal": (
        {"type": "ordinal", "levels": [1, 2, 3]},
        {"probabilities": [0.3, 0.4, 0.3]},
        {"odds_ratio": 1.3},
        {},
    ),
    "survival": (
        {"type": "time_to_event", "better": "longer"},
        {"median": 3},
        {"hazard_ratio": 0.8},
        {"accrual": 20},
    ),
}
FEATURES = ("adaptive", "updates", "lag", "dropout", "late", "covariate", "by_time", "personalized")


def design_with(family, features):
    fields, control, other, conditions = FAMILIES[family]
    outcome = {"better": "higher", "unit": "days", **fields}
    arms, allocation, schedule = with_control("ABC"), {"rule": "fixed"}, {"looks": [60, 120, 180]}
    conditions = dict(conditions)
    if features & {"adaptive", "personalized"}:
        allocation = {"rule": "thompson", "floor": 0.1, "burn_in": 30}
        if "personalized" in features:
            allocation["personalized"] = True
        elif "updates" in features and "by_time" not in features:
            allocation["update_every"] = 25
    if features & {"covariate", "personalized"}:
        outcome["covariates"] = ["age"]
        conditions["covariates"] = {"age": {"mean": 0, "sd": 1, "effect": 0.5}}
    if "by_time" in features:
        schedule = {"looks": [3, 6, 10], "by": "time", "max_participants": 180}
        conditions["accrual"] = 20
    elif family == "survival":
        schedule = {"looks": [20, 60, 110], "by": "events", "max_participants": 180}
    elif "lag" in features:
        schedule["lag"] = 15
    if "dropout" in features:
        conditions["dropout"] = {"A": 0.05, "B": 0.2, "C": 0.1}
    if "late" in features:
        arms[2] = at.Arm("C", opens_at=40, burn_in=5)
    decisions = {"superiority": SPENDING, "on_superiority": "graduate"}
    design = at.Protocol(
        arms=arms, outcome=outcome, allocation=allocation, schedule=schedule, decisions=decisions
    )
    return design, at.Scenario({"A": control, "B": other, "C": other}, **conditions)


def replayed(design, data, final=False):
    return replay(design, read_participants(design, data), None, final, quick(design))


def quick(design):
    return "laplace" if "by NUTS" in design.describe() else None


def primary_z(design, data, final=False):
    """Each arm's, as `analyze` finds it for these data, before it allows for the looks."""
    inputs = AnalysisInputs.of(
        final_replay(design, None, final, quick(design), read_participants(design, data))
    )
    return z_of(inputs)


def z_of(inputs):
    design = inputs.replay.protocol
    measure = design.outcome.measure(design.scale)
    fit = ConcurrentIpw.of(inputs.groups.cohorts, inputs.design, measure).fit(design.scale)
    return np.r_[0, design.outcome.direction_on(design.scale) * fit.deviate()[:, 0]]


@settings(max_examples=25)
@given(st.sampled_from(list(FAMILIES)), st.sets(st.sampled_from(FEATURES), max_size=4))
def test_a_simulation_its_file_and_the_primary_analysis_have_one_score(family, features):
    design, scenario = design_with(family, features)
    setup = scenario_setups(design, {"s": scenario}, None)["s"]
    batch = TrialBatch(setup, "s", 1, 0, fewer=3)
    steps = [each.step for each in batch.periods() if each.step.event.look is not None]
    simulated = {step.event.look: step for step in steps if 0 in step.before.trials}
    run = replayed(design, trial_data_of(batch, 0), final=max(simulated) == 2)
    assert run.ended
    for step in run.looks:
        own, tested = simulated[step.event.look], step.scores.tested[0]
        assert step.scores.z()[0, tested] == pytest.approx(own.scores.z()[0, tested], abs=1e-6)
        for name in ("information", "fractions"):
            found, expected = (getattr(x.after.looks, name)[0] for x in (step, own))
            assert found == pytest.approx(expected, rel=1e-6)
    then = run.at_decision() or run
    assert z_of(AnalysisInputs.of(then))[tested] == pytest.approx(step.scores.z()[0, tested])


def readings(result):
    """By look and arm: z, and its bound."""
    return {
        (look["look"], rule["arm"]): stats.norm.ppf([rule["probability"], rule["threshold"]])
        for look in result.to_dict()["history"]
        for rule in look["rules"]
        if rule["rule"] == "superiority"
    }


@pytest.mark.parametrize("allocation", [at.Fixed(), at.Thompson(floor=0.1, update_every=10)])
def test_a_ledger_has_the_score_of_its_file_and_verifies(tmp_path, allocation):
    arms = [*with_control("AB"), at.Arm("C", opens_at=40, burn_in=2)]
    design = protocol(arms, [40, 80, 120], allocation=allocation, superiority=SPENDING)
    trial, rates = started(tmp_path, design), {"A": 0.4, "B": 0.5, "C": 0.45}
    for _ in range(3):
        for _ in range(4):
            enroll(trial, 10, rates)
        last = trial.look()
        data = as_file(trial)
        expected = dict(zip("ABC", primary_z(design, data), strict=True))
        for rule in last.to_dict()["rules"]:
            assert stats.norm.ppf(rule["probability"]) == pytest.approx(expected[rule["arm"]])
    in_file = readings(at.interim(design, data))
    assert list(in_file) == [(1, "B"), (2, "B"), (2, "C"), (3, "B"), (3, "C")]
    for key, values in readings(at.interim(design, trial)).items():
        assert values == pytest.approx(in_file[key])
    assert trial.verify().ok


def classical_data():
    """As in r/scores.R."""
    i = np.arange(1, 91)
    b, u = i % 3 == 0, i * 37 % 101 / 101
    time = np.ceil(-10 * np.log(u) * (1 + b))
    return np.where(b, "B", "A"), [
        (at.Binary(better="higher"), {"outcome": (u < 0.3 + 0.25 * b) * 1}),
        (at.Normal(better="higher"), {"outcome": u * (1 + b)}),
        (at.Count(better="higher", model="poisson"), {"outcome": np.floor(u * (3 + b)) + 1}),
        (at.TimeToEvent(better="longer"), {"time": time.clip(max=20), "event": (time <= 20) * 1}),
    ]


@pytest.mark.parametrize(
    ("index", "expected"),
    list(enumerate([1.85606467, 4.47510960, 1.87983675, 1.90325239])),
    ids=["prop.test", "t.test", "poisson.test", "survdiff"],
)
def test_under_fixed_allocation_it_is_the_classical_test_in_r(index, expected):
    arm, cases = classical_data()
    outcome, columns = cases[index]
    allocation = at.Fixed(ratios={"A": 2, "B": 1})
    parts = {"outcome": outcome, "allocation": allocation, "superiority": SPENDING}
    data = pd.DataFrame({"arm": arm, **columns})
    result = at.interim(protocol(with_control("AB"), [90], **parts), data, final=True)
    assert readings(result)[1, "B"][0] == pytest.approx(expected, abs=1e-6)


def drifting():
    """B gets 20% while the rate is 0.1, and 80% once it is 0.6. It has no effect."""
    early, late = counts(A=(8, 80), B=(2, 20)), counts(A=(12, 20), B=(48, 80))
    data = pd.concat([x.sample(frac=1, random_state=1) for x in (early, late)], ignore_index=True)
    share = np.repeat([0.2, 0.8], 100)
    return data.assign(propensity_A=1 - share, propensity_B=share)


def test_a_file_is_weighted_by_its_log_so_that_a_time_trend_cancels():
    design = protocol(with_control("AB"), [200], allocation=at.Thompson(), superiority=SPENDING)
    assert readings(at.interim(design, drifting()))[1, "B"][0] == pytest.approx(0, abs=1e-9)


def test_format_1_keeps_the_classical_test_which_the_trend_misleads():
    design = protocol(with_control("AB"), [200], allocation=at.Thompson(), superiority=SPENDING)
    older = at.Protocol.from_toml(design.to_toml().replace("format = 2", "format = 1"))
    pearson = stats.chi2_contingency([[20, 80], [50, 50]], correction=False).statistic
    assert readings(at.interim(older, drifting()))[1, "B"][0] == pytest.approx(pearson**0.5)


def thompson_error(rate, drift, looks, trials, **rule):
    allocation = at.Thompson(floor=0.1)
    design = protocol(with_control("AB"), looks, allocation=allocation, superiority=rule)
    return figures(design, (rate, rate), trials, drift=drift, workers=1, confirm=0)["p_superiority"]


def test_the_type_1_error_under_thompson_sampling_and_a_drift_of_30_points():
    ours, classical = (
        thompson_error(0.3, 0.3, range(60, 601, 60), 10_000, **SPENDING, statistic=statistic)
        for statistic in ("primary", "classical")
    )
    assert ours["value"] == pytest.approx(0.025, abs=3 * ours["mcse"])
    assert classical["value"] > 0.15


def test_thompson_sampling_does_not_skew_the_score_of_a_rare_outcome_into_its_bound():
    """With the skewness correction phased in, as it is elsewhere, the error would be 0.030."""
    found = thompson_error(0.9, 0, range(200, 1001, 200), 50_000, spending="pocock")
    assert found["value"] == pytest.approx(0.025, abs=3 * found["mcse"])


def test_a_log_that_gives_no_weights_is_refused():
    design = protocol(with_control(), [90], allocation=at.Thompson(), superiority=SPENDING)
    data = counts(A=(10, 30), B=(12, 30), C=(9, 30)).sample(frac=1, random_state=1)
    with pytest.raises(at.DataError, match="every arm's allocation probability"):
        at.interim(design, data.assign(propensity=np.linspace(0.1, 0.6, 90)))


def test_a_late_arm_spends_by_its_own_concurrent_outcomes():
    """The bounds are rpact 4.4.0's for Pocock spending of 0.025 in three and four equal stages."""
    arms = [*with_control("AB"), at.Arm("C", opens_at=100, burn_in=5)]
    rule = {"spending": "pocock", "alpha": 0.05}
    design = protocol(arms, [100, 200, 300, 400], superiority=rule)
    scenario = at.Scenario(dict.fromkeys("ABC", 0.4))
    data = at.simulate(design, {"s": scenario}, trials=1, seed=1).trial_data("s", 0)
    found = readings(at.interim(design, data))
    late, first = (
        [found[k, arm][1] for k in range(start, 5)] for arm, start in (("C", 2), ("B", 1))
    )
    assert late == pytest.approx([2.27943, 2.29491, 2.29594], abs=1e-4)
    assert first == pytest.approx([2.36833, 2.36752, 2.35817, 2.35004], abs=1e-4)


def test_events_by_calendar_time_spend_by_the_time_and_are_correlated_by_the_events():
    outcome = at.TimeToEvent(better="longer", unit="months")
    schedule = at.Schedule([12, 24], by="time", max_participants=300)
    rule = {"spending": "pocock"}
    design = protocol(with_control("AB"), outcome=outcome, schedule=schedule, superiority=rule)
    scenario = at.Scenario({"A": {"median": 12}, "B": {"hazard_ratio": 1}}, accrual=15)
    data = at.simulate(design, {"s": scenario}, trials=1, seed=1).trial_data("s", 0)
    result = at.interim(design, data, final=True)
    bounds = [readings(result)[look, "B"][1] for look in (1, 2)]
    assert stats.norm.sf(bounds[0]) == pytest.approx(0.025 * np.log1p((np.e - 1) / 2))
    first, last = result.history.groupby("look").events.sum()
    law = stats.multivariate_normal(cov=[[1, r := np.sqrt(first / last)], [r, 1]])
    assert 1 - law.cdf(bounds) == pytest.approx(0.025, abs=2e-5)


@pytest.mark.parametrize("allocation", [at.Ucb(), at.Thompson(suspend_below=0.1)])
def test_an_allocation_that_can_shut_an_arm_out_needs_a_floor(allocation):
    with pytest.raises(at.ProtocolError, match="Give the allocation a floor"):
        protocol(with_control(), allocation=allocation, superiority=SPENDING)
    assert protocol(with_control(), allocation=allocation.replace(floor=0.1), superiority=SPENDING)
