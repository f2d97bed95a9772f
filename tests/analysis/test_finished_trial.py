"""A protocol with no schedule. The data are drawn here, and not by the simulator."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import adaptrial as at
from adaptrial.analysis.estimation.finished_trial import FALSE_ALARMS, p_constant_ratio
from adaptrial.protocol.storage.schema import json_schema

ASSUMES = "The analysis assumes, as the protocol has no schedule"


def finished(count=2, **changes):
    fields = {
        "arms": [at.Arm("A", control=True), *"BC"[: count - 1]],
        "outcome": at.Normal(better="higher"),
    }
    return at.Protocol(**fields | changes)


def trial(ratio, size=420, seed=1):
    rng = np.random.default_rng(seed)
    arm = rng.choice(len(ratio), size, p=np.divide(ratio, sum(ratio)))
    return pd.DataFrame({"arm": np.array([*"ABC"])[arm], "outcome": rng.normal(arm, 1 + arm)})


def shifting():
    return pd.concat([trial([1, 1], 200), trial([1, 4], 200, seed=2)], ignore_index=True)


def analyzed(protocol, data, **options):
    result = at.analyze(protocol, data, methods="primary", **options)
    return result, [row for row in result.rows if row.versus and row.scale == "difference"]


def on_the_design(result):
    """The beginnings of its notes, apart from any on a time trend."""
    return [note[: len(ASSUMES)] for note in result.notes if not note.startswith("Outcomes drift")]


@pytest.mark.parametrize("ratio", [(1, 1), (1, 2), (3, 2, 2), (9, 1)])
def test_it_is_welchs_test_at_any_ratio(ratio):
    protocol, data = finished(len(ratio)), trial(ratio)
    result, rows = analyzed(protocol, data)
    for row in rows:
        welch = stats.ttest_ind(
            *(data.outcome[data.arm == arm] for arm in (row.arm, "A")), equal_var=False
        )
        assert (row.lower, row.upper) == pytest.approx(tuple(welch.confidence_interval()))
        assert row.p_value == pytest.approx(welch.pvalue, rel=1e-6, abs=0)
        assert row.valid
    assert on_the_design(result) == [ASSUMES]
    assert result.to_dict()["assumed"] == ["no_schedule"]
    assert result.fingerprint == protocol.fingerprint
    assert result.conduct.looks["planned"].isna().all()


def test_rows_may_be_sorted_by_arm():
    data = trial([1, 2])
    (row,), (in_order,) = (analyzed(finished(), d)[1] for d in (data.sort_values("arm"), data))
    assert row.valid
    assert row.lower == pytest.approx(in_order.lower)


def test_a_stated_ratio_is_checked():
    data = trial([1, 3])
    for ratios, departs in (({"A": 1, "B": 1}, True), ({"A": 1, "B": 3}, False)):
        result, _ = analyzed(finished(allocation={"ratios": ratios}), data)
        assert any("contradict the protocol" in note for note in result.notes) == departs


def test_a_constant_log_gives_the_ratio():
    data = trial([1, 3]).assign(propensity_A=0.25, propensity_B=0.75)
    result, (row,) = analyzed(finished(), data)
    assert row.valid
    assert on_the_design(result) == [ASSUMES]


@pytest.mark.parametrize(
    "data",
    [
        shifting(),
        shifting().assign(enrolled=np.arange(400) // 50).sort_values("arm"),
        trial([1, 1]).assign(propensity=np.repeat([0.5, 0.45], 210)),
    ],
    ids=["order", "dates", "log"],
)
def test_a_ratio_that_changed_is_not_valid(data):
    result, (row,) = analyzed(finished(), data)
    assert not row.valid
    assert any("has a constant allocation ratio, but" in note for note in result.notes)


def test_the_check_of_the_ratio_is_kolmogorovs():
    arm = (shifting().arm == "B").to_numpy(int)
    order = np.arange(len(arm))
    distance = stats.ks_2samp(order[arm == 0], order[arm == 1]).statistic
    expected = stats.kstwobign.sf(distance * np.sqrt(len(arm) * arm.var()))
    assert p_constant_ratio(arm, order) == pytest.approx(expected, abs=0, rel=1e-6)
    assert expected < FALSE_ALARMS


def test_the_last_entrants_outcomes_are_missing_and_not_awaited():
    data = trial([1, 1])
    (ended,) = analyzed(finished(), data.head(300))[1]
    data.loc[300:, "outcome"] = np.nan
    result, (row,) = analyzed(finished(), data)
    assert (row.lower, row.upper) == pytest.approx((ended.lower, ended.upper))
    assert any("120 of the last entrants" in note for note in result.notes)


def test_an_earlier_cut_is_refused_unless_it_is_final():
    data = trial([1, 1]).assign(enrolled=np.arange(420), observed=np.arange(420))
    with pytest.raises(at.InputError, match="as_of: a protocol with no schedule"):
        at.analyze(finished(), data, as_of=200)
    with pytest.raises(at.InputError, match="looks: a protocol with no schedule"):
        at.analyze(finished(), data, looks=[200])
    assert analyzed(finished(), data, as_of=200, final=True)[1][0].valid


def test_an_arm_with_nobody_is_refused():
    with pytest.raises(at.DataError, match="nobody in the data has the arm C"):
        at.analyze(finished(3), trial([1, 1]))


@pytest.mark.parametrize(
    "part",
    [
        {"allocation": at.Thompson()},
        {"allocation": at.Fixed(burn_in=10)},
        {"decisions": {"superiority": 0.99}},
        {"arms": ["A", "B", at.Arm("C", opens_at=50)]},
        {"scenarios": {"null": {"truth": {"A": 0, "B": 0}, "sd": 1}}},
    ],
)
def test_an_adaptive_design_needs_a_schedule(part):
    with pytest.raises(at.ProtocolError, match=r"^schedule: is required for"):
        finished(**part)


def test_only_analyze_takes_it(tmp_path):
    calls = [at.simulate, at.size, at.calibrate, at.stress, at.exact, at.check_approximation]
    calls += [
        lambda protocol: at.compare([protocol, protocol]),
        lambda protocol: at.interim(protocol, trial([1, 1])),
        lambda protocol: at.progress(protocol, trial([1, 1])),
        lambda protocol: at.Trial.start(tmp_path / "trial.db", protocol),
    ]
    for call in calls:
        with pytest.raises(at.ProtocolError, match=r"^schedule: is required to design"):
            call(finished())
    assert not list(tmp_path.iterdir())


def test_it_is_saved_and_described_with_no_size():
    protocol = finished()
    assert "schedule" not in json_schema()["required"]
    for defaults in (False, True):
        assert "schedule" not in (text := protocol.to_toml(defaults=defaults))
        assert at.Protocol.from_toml(text) == protocol
    assert not re.search(r"at most|equal prob", protocol.describe())
    planned = finished(schedule=at.Schedule([100]))
    assert protocol.replace(schedule=at.Schedule([100])) == planned
    assert planned.replace(schedule=None) == protocol
    assert planned.fingerprint != protocol.fingerprint


@pytest.mark.end_to_end
def test_the_report_invents_no_plan_and_its_bundle_reproduces(tmp_path):
    report = at.analyze(finished(), trial([1, 2])).report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert ASSUMES in text
    assert not re.search(r"at most \d+ p|100,000,000|ran to its|equal prob|as planned and", text)
    report.bundle(tmp_path / "bundle.zip")
    assert at.reproduce(tmp_path / "bundle.zip").ok
