"""Kaplan–Meier summaries, beside `survfit` in R's survival 3.8-12, with conf.type = "log-log"."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.analysis.survival.landmarks import default_landmarks, rate_difference
from adaptrial.models.frequentist.kaplan_meier import KaplanMeier
from tests.helpers import protocol, real_data, with_control

NAN, Z = np.nan, 1.959964
DAYS = at.TimeToEvent(better="longer", unit="days", model="exponential")
FIGURES = ["estimate", "lower", "upper"]


def design(looks, landmarks=None, **parts):
    plan = at.Analysis(landmarks=landmarks)
    return protocol(with_control("AB"), looks, **{"outcome": DAYS, "analysis": plan, **parts})


def curve(events, censored=()):
    times = np.r_[events, censored].astype(float)
    return KaplanMeier(times, np.arange(len(times)) < len(events))


@pytest.fixture(scope="module")
def colon():
    names = {"death_days": "time", "died": "event", "recurred": "relapse_event"}
    data = pd.read_csv(real_data("colon_two_events.csv")).rename(columns=names)
    data = data.assign(arm=np.where(data["arm"] == "Obs", "A", "B"))
    data = data.rename(columns={"recurrence_days": "relapse_time"})
    relapse = [at.Endpoint("relapse", DAYS)]
    plan = design([len(data)], [365, 1825, 4000], endpoints=relapse)
    return at.analyze(plan, data, methods="concurrent_ipw")


def test_quartiles_and_follow_up_agree_with_r(colon):
    expected = [(760, 663, 924), (2083, 1548, 2552), (NAN,) * 3]
    expected += [(985, 736, 1306), (NAN, 2725, NAN), (NAN,) * 3]
    np.testing.assert_array_equal(colon.survival.quantiles[FIGURES], expected)
    follow_up = [(2162, 2120, 2183), (2332, 2290, 2394), (2631, 2551, 2706)]
    np.testing.assert_array_equal(colon.survival.follow_up[FIGURES][:3], follow_up)
    relapse = colon.to_dict()["endpoints"]["relapse"]["survival"]["quantiles"][1]
    assert [relapse[name] for name in FIGURES] == [1236, 772, 2035]
    assert "NR (2,725 to NR)" in str(colon)


def test_landmarks_agree_with_r_and_none_is_given_beyond_follow_up(colon):
    expected = [
        (292, 0.9238095, 0.8884761, 0.9482730),
        (279, 0.9177632, 0.8807191, 0.9436692),
        (160, 0.5256685, 0.4689661, 0.5791759),
        (187, 0.6340147, 0.5770688, 0.6854485),
        *[(0, NAN, NAN, NAN)] * 2,
    ]
    np.testing.assert_allclose(colon.survival.landmarks[["at_risk", *FIGURES]], expected, 1e-6)
    _, found, beyond = colon.survival.difference_rows
    assert found.estimate == pytest.approx(0.6340147 - 0.5256685, rel=1e-5)
    assert found.standard_error == pytest.approx(np.hypot(0.02767477, 0.02818006), rel=1e-6)
    assert (np.isnan(beyond.estimate), beyond.valid, "beyond" in beyond.note) == (True, False, True)
    assert colon.survival.are_arms_comparable


@pytest.mark.end_to_end
def test_the_report_has_the_tables_of_every_time_to_an_event(colon):
    tables = colon.report().tables
    assert tables["quartiles_relapse"]["estimate"][1] == 1236
    assert tables["landmarks"]["at_risk"][0] == 292


def test_a_curve_that_is_flat_at_a_half_has_the_middle_of_that_stretch_as_its_median():
    assert curve([1, 2, 6, 7]).quantile(0.5, Z)[0] == 4
    assert curve([1, 2], [5, 10]).quantile(0.5, Z)[0] == 6  # it ends there
    assert np.isnan(curve([1], [5, 10]).quantile(0.5, Z)[0])


def test_a_weighted_curve_has_the_robust_variance_of_r():
    time, event = np.array([1.0, 2, 2, 3, 5, 5, 6, 8]), np.array([1, 1, 0, 1, 1, 0, 1, 0]) > 0
    weighted = KaplanMeier(time, event, np.array([1, 2, 0.5, 3, 1, 1.5, 2, 1]))
    found = weighted.survival(np.array(5.0)), weighted.variance(5) ** 0.5
    assert found == pytest.approx((0.3970588, 0.1956015), rel=1e-6)


@pytest.mark.parametrize(
    ("arm", "versus", "limits"),
    [((56, 70), (48, 80), (0.0524, 0.3339)), ((10, 10), (0, 20), (0.6791, 1.0))],
)
def test_with_no_censoring_a_difference_has_newcombes_interval(arm, versus, limits):
    """As statsmodels' `confint_proportions_2indep` gives it, with the method "newcomb"."""
    curves = (curve([1] * (size - free), [3] * free) for free, size in (arm, versus))
    assert rate_difference(*curves, 2, Z)[2:] == pytest.approx(limits, abs=1e-4)


def test_a_curve_that_one_last_participant_takes_to_zero_says_little():
    *_, upper = rate_difference(curve([1] * 10 + [9], [5] * 40), curve([1] * 50), 10, Z)
    assert upper > 0.75


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=12))
def test_any_curve_is_scipys_and_its_limits_surround_it(records):
    time, event = map(np.array, zip(*records, strict=True))
    own, times = KaplanMeier(1.0 * time, event), np.arange(time.max() + 1.0)
    expected = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf.evaluate(times)
    np.testing.assert_allclose(own.survival(times), expected, atol=1e-12)
    lower, upper = own.limits(times, Z)
    assert not ((lower > expected) | (upper < expected)).any()


@pytest.mark.parametrize(
    ("reach", "unit", "expected"),
    [
        (40, "months", [12, 24, 36]),
        (28, "days", [14, 28]),
        (0.7, "years", [0.2, 0.4, 0.6]),
        (0, None, []),
    ],
)
def test_default_landmarks_are_round_and_within_follow_up(reach, unit, expected):
    assert default_landmarks(np.full(20, 1.0 * reach), unit).tolist() == expected


def test_under_adaptive_allocation_a_time_trend_confounds_the_arms_but_not_their_difference():
    """On both arms 20% survive at first and 80% later, while B's share goes from 0.2 to 0.8."""
    rows = [
        (arm, 1 - share, share, *((3, 0) if place % 5 < 5 * share else (1, 1)))
        for share in (0.2, 0.8)
        for place, arm in enumerate(
            np.repeat(list("AB"), [round(100 - 100 * share), round(100 * share)])
        )
    ]
    data = pd.DataFrame(rows, columns=["arm", "propensity_A", "propensity_B", "time", "event"])
    data["enrolled"] = np.repeat([0, 10], 100)
    plan = design([200], [2], allocation=at.Thompson(floor=0.1), schedule=at.Schedule([100, 200]))
    found = at.analyze(plan, data, methods="concurrent_ipw").survival
    np.testing.assert_allclose(found.landmarks["estimate"], [0.32, 0.68])
    assert found.differences["estimate"].item() == pytest.approx(0, abs=1e-12)
    assert not found.are_arms_comparable
    assert "only describe" in found.notes[0]


def test_landmarks_need_a_time_to_an_event():
    with pytest.raises(at.ProtocolError, match=r"analysis\.landmarks: need an endpoint"):
        design([100], [6], outcome=at.Binary(better="lower"))
    assert "free of the event at 6 and 12 days" in design([100], [6, 12]).describe()
