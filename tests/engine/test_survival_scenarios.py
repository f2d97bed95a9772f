"""Piecewise hazards, delayed effects, and progression and death, against their survival curves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import adaptrial as at
from adaptrial.protocol.endpoints.primary_path import primary_alone
from tests.sampled import assert_distributed, assert_share, design, participants

SURVIVAL = at.TimeToEvent(better="longer", unit="months")
RATE = np.log(2) / 12


def cdf_of(hazards, cuts=(), shape=1):
    """With hazards that are constant between the cuts, in time to the power of the shape."""
    starts, ends = np.array([0, *cuts]) ** shape, np.array([*cuts, np.inf]) ** shape

    def cdf(times):
        spent = np.clip(np.asarray(times)[..., None] ** shape, starts, ends) - starts
        return -np.expm1(-spent @ hazards)

    return cdf


PIECEWISE = {"hazards": [0.2, 0.05], "cuts": [4]}
# The two arms' truths, the shape, and the second's distribution.
CURVES = {
    "delayed": (
        ({"median": 12}, {"hazard_ratio": 0.6, "after": 3}),
        1,
        cdf_of([RATE, 0.6 * RATE], [3]),
    ),
    "proportional": ((PIECEWISE, {"hazard_ratio": 0.5}), 1, cdf_of([0.1, 0.025], [4])),
    "own pieces": (({"median": 12}, PIECEWISE), 1, cdf_of([0.2, 0.05], [4])),
    "other cuts": (
        (PIECEWISE, {"hazard_ratios": [2, 0.5, 1], "cuts": [1, 9]}),
        1,
        cdf_of([0.4, 0.1, 0.025, 0.05], [1, 4, 9]),
    ),
    "Weibull": (
        ({"median": 12}, {"hazard_ratio": 0.5, "after": 8}),
        2,
        cdf_of([RATE / 12, RATE / 24], [8], 2),
    ),
}


@pytest.mark.parametrize("name", CURVES)
def test_times_and_restricted_means_follow_the_stated_hazards(name):
    truths, shape, cdf = CURVES[name]
    protocol = design(SURVIVAL.replace(horizon=20))
    scenario = at.Scenario(dict(zip("AB", truths, strict=True)), shape=shape, accrual=10)
    assert_distributed(participants(protocol, scenario).query("arm == 'B'").outcome_time, cdf)
    area = integrate.quad(lambda time: 1 - cdf(time), 0, 20, points=[1, 3, 4, 8, 9])[0]
    assert protocol.truth(scenario).mean[1] == pytest.approx(area, rel=1e-9)


@pytest.mark.parametrize(
    ("truth", "fields", "message"),
    [
        ({"A": {"hazard_ratio": 0.5, "after": 3}}, {}, "truth.A: name its quantity"),
        ({"B": {"hazards": [1, 2], "cuts": [3, 4]}}, {}, "truth.B.cuts: give a rising time"),
        ({"B": {"hazard_ratios": [1, 2, 1], "cuts": [4, 3]}}, {}, "truth.B.cuts: give a rising"),
        ({"B": {"hazards": [1, 0], "cuts": [3]}}, {}, "truth.B.hazards"),
        ({"B": {"hazards": 1, "cuts": [3]}}, {}, "truth.B.hazards"),
        ({"A": PIECEWISE}, {"shape": 2}, "truth.A.hazards: with this shape"),
        ({"B": PIECEWISE}, {"prior": {"B": at.NormalPrior(0, 1, on="log_hazard_ratio")}}, "prior"),
    ],
)
def test_impossible_pieces_are_refused(truth, fields, message):
    scenario = at.Scenario({"A": {"median": 9}, "B": {"median": 9}, **truth}, accrual=1, **fields)
    with pytest.raises(at.ProtocolError, match=message):
        design(SURVIVAL).truth(scenario)


DELAYED = at.Scenario({"A": PIECEWISE, "B": {"hazard_ratio": 0.4, "after": 2}}, accrual=50)
TESTED = design(SURVIVAL).replace(
    schedule=at.Schedule([150], by="events", max_participants=240),
    decisions=at.Decisions(superiority=at.GroupSequential(alpha=0.025)),
    scenarios={"delayed": DELAYED},
)


def test_a_delayed_benefit_counts_as_power_but_has_no_true_hazard_ratio():
    steady = DELAYED.replace(truth={"A": PIECEWISE, "B": {"hazard_ratio": 0.4}})
    scenarios = {"delayed": DELAYED, "steady": steady}
    simulation = at.simulate(TESTED, scenarios, trials=250, seed=1, estimators="concurrent_ipw")
    estimates = simulation.estimates().set_index("scenario")
    coverage = estimates.query("figure == 'coverage'").value
    assert np.isnan(coverage.get("delayed", np.nan))
    assert coverage["steady"] == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / 250))
    assert simulation.metric("power_any")["delayed"] > 0.3


def test_theory_sizes_a_delayed_effect_only_for_one_look():
    """In 20,000 simulated trials with 464 events, the power was 0.827 (0.003)."""
    truth = {"A": {"median": 12}, "B": {"hazard_ratio": 0.7, "after": 3}}
    schedule = at.Schedule([464], by="events", max_participants=696)
    protocol = TESTED.replace(schedule=schedule, scenarios={"s": at.Scenario(truth, accrual=100)})
    assert at.size(protocol, power=0.827, trials=0).theory["exact_size"] == pytest.approx(
        464, rel=0.03
    )
    with pytest.raises(at.InputError, match="a hazard ratio that changes between looks"):
        at.size(protocol.replace(schedule=schedule.replace(looks=[200, 464])), trials=0)


@pytest.mark.parametrize(("horizon", "is_better"), [(4, False), (60, True)])
def test_crossing_curves_are_judged_by_the_restricted_mean_if_that_is_tested(horizon, is_better):
    crossing = {"A": {"median": 12}, "B": {"hazard_ratios": [2, 0.3], "cuts": [3]}}
    protocol = TESTED.replace(
        outcome=SURVIVAL.replace(horizon=horizon), analysis=at.Analysis(scale="rmst_difference")
    )
    simulation = at.simulate(protocol, {"s": at.Scenario(crossing, accrual=5)}, trials=2, seed=1)
    assert simulation.records["s"].deserving[0].tolist() == [False, is_better]


def nested(*, size=40_000, is_primary=True, **options):
    """The composite is the primary endpoint, or else its component is."""
    outcome = SURVIVAL.replace(**options)
    if is_primary:
        return design(outcome.replace(includes="os"), at.Endpoint("os", outcome), size=size)
    return design(outcome, at.Endpoint("pfs", outcome.replace(includes="outcome")), size=size)


def pfs_and_os(pfs=None, os=None, own=None, **fields):
    pfs, os = pfs or {"hazard_ratio": 0.6}, os or {"hazard_ratio": 1}
    endpoints = {"os": {"truth": {"A": {"median": 12}, "B": os}, **(own or {})}}
    return at.Scenario({"A": {"median": 4}, "B": pfs}, accrual=10, endpoints=endpoints, **fields)


@pytest.mark.parametrize("correlation", [0, 0.4, 0.9, 0.9999])
def test_progression_leaves_both_marginals_as_stated(correlation):
    """Under a Gumbel copula, death comes first with the hazards' ratio to the power θ."""
    data = participants(nested(), pfs_and_os(correlation=correlation))
    assert (data.outcome_time <= data.os_time).all()
    theta = 1 / (1 - 2 / np.pi * np.arcsin(correlation))
    for arm, times in (("A", 3), ("B", 1.8)):
        own = data[data.arm == arm]
        assert_distributed(own.outcome_time, cdf_of([times * RATE]))
        assert_distributed(own.os_time, cdf_of([RATE]))
        assert_share(own.outcome_time == own.os_time, times**-theta)


def test_independent_progression_correlates_the_times_by_the_ratio_of_their_medians():
    """For exponential X and Y, the covariance of min(X, Y) and Y is the variance of the first."""
    data = participants(nested(), pfs_and_os()).query("arm == 'A'")
    assert data.outcome_time.corr(data.os_time) == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize("shape", [1, 0.5])
def test_delayed_effects_and_covariates_leave_them_so_too(shape):
    levels = {"levels": {"mild": 0.5, "severe": 0.5}}
    scenario = pfs_and_os(
        {"hazard_ratios": [1.3, 0.7], "cuts": [2]},
        {"hazard_ratio": 0.5, "after": 5},
        {"shape": shape, "covariates": {"grade": {"effect": {"severe": 1.0}}}},
        shape=shape,
        correlation=0.7,
        covariates={"grade": {**levels, "effect": {"severe": 0.8}}},
    )
    data = participants(nested(covariates=["grade"], size=100_000), scenario)
    assert (data.outcome_time <= data.os_time).all()
    own = data.query("arm == 'B' and grade == 1")
    pfs, os = np.log(2) * np.exp([0.4, 0.5]) / np.array([4, 12]) ** shape
    assert_distributed(own.outcome_time, cdf_of([1.3 * pfs, 0.7 * pfs], [2], shape))
    assert_distributed(own.os_time, cdf_of([os, 0.5 * os], [5], shape))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(1, 30), min_size=2, max_size=2),
    st.floats(0, 0.99),
    st.lists(st.sampled_from([0, 0.1]), min_size=2, max_size=2),
    st.sampled_from([None, 5]),
)
def test_the_two_never_contradict_each_other(ratios, correlation, dropout, follow_up):
    pfs = {"hazards": [ratio * 0.05 for ratio in ratios], "cuts": [3]}
    own = {"truth": {"A": pfs, "B": {"hazard": 0.05}}, "dropout": dropout[1]}
    truth = {"A": {"hazard": 0.05}, "B": {"hazard": 0.05}}
    scenario = at.Scenario(
        truth, accrual=10, dropout=dropout[0], correlation=correlation, endpoints={"pfs": own}
    )
    protocol = nested(size=500, is_primary=False)
    protocol = protocol.replace(schedule=protocol.schedule.replace(follow_up=follow_up))
    data = participants(protocol, scenario)
    assert (data.pfs_time <= data.outcome_time).all()
    assert (data.pfs >= data.outcome)[data.pfs_time == data.outcome_time].all()
    if not dropout[1]:
        assert (data.pfs >= data.outcome).all()


def test_one_whose_death_is_no_longer_followed_is_censored_for_the_composite():
    data = participants(nested(), pfs_and_os(own={"dropout": 0.1})).query("arm == 'A'")
    assert (data.outcome_time <= data.os_time).all()
    assert_share(data.outcome == 0, 0.1 / (0.1 + 3 * RATE))


def test_a_simulated_trial_whose_primary_endpoint_is_the_composite_is_analyzed():
    scenario = pfs_and_os({"hazard_ratios": [1, 0.6], "cuts": [2]}, dropout=0.02)
    protocol = nested(size=60, model="exponential").replace(
        schedule=at.Schedule([20, 40], by="events", max_participants=60),
        decisions=TESTED.decisions,
        scenarios={"s": scenario},
    )
    assert at.Protocol.from_toml(protocol.to_toml()) == protocol
    data = at.simulate(protocol, trials=1, seed=1).trial_data("s", 0)
    assert primary_alone(protocol).outcome.includes is None  # as the bias correction simulates it
    estimates = at.analyze(protocol, data, methods="concurrent_ipw").estimates
    assert set(estimates.dropna(subset="estimate").endpoint) == {"outcome", "os"}


def test_a_third_endpoint_is_correlated_with_death_as_stated():
    protocol = nested()
    score = at.Endpoint("score", at.Normal(better="higher"))
    protocol = protocol.replace(endpoints=[*protocol.endpoints, score])
    scenario = pfs_and_os(correlation=0.5)
    endpoints = {**scenario.endpoints, "score": {"truth": {"A": 0, "B": 0}, "sd": 1}}
    data = participants(protocol, scenario.replace(endpoints=endpoints))
    latent = stats.norm.ppf(cdf_of([RATE])(data.os_time))
    assert np.corrcoef(latent, data.score)[0, 1] == pytest.approx(0.5, abs=4 * 0.75 / 200)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (pfs_and_os({"hazard_ratio": 0.3}), "truth: .* at all times.* On B it falls to 0.9 times"),
        (pfs_and_os({"hazard_ratio": 0.3, "after": 9}), "at all times"),
        (pfs_and_os(drift=1.5), "for everyone.* On B"),
        (pfs_and_os(covariates={"age": {"effect": 0.2}}), "for everyone.* On B"),
        (pfs_and_os(shape=2), "shape: must be the same for both"),
        (pfs_and_os(correlation=-0.1), "correlation: must be 0 or more"),
        (pfs_and_os(generator=print), "generator: is not supported where outcome includes os"),
    ],
)
def test_hazards_that_contradict_each_other_are_refused(scenario, message):
    with pytest.raises(at.ProtocolError, match=message):
        nested(covariates=["age"]).replace(scenarios={"bad": scenario})


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (at.Endpoint("death", SURVIVAL), "outcome.includes: must name another time to an event"),
        (at.Endpoint("os", at.Binary(better="lower")), "must name another time to an event"),
        (at.Endpoint("os", SURVIVAL.replace(includes="outcome")), "in turn"),
    ],
)
def test_what_is_included_must_be_another_simple_time(other, message):
    with pytest.raises(at.ProtocolError, match=message):
        design(SURVIVAL.replace(includes="os"), other)
