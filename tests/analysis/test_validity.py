"""A row is valid only where these data bear it. The data are made here, without the simulator."""

import json

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.helpers import counts, protocol, row, with_control
from tests.unverifiable import (
    SURVIVAL,
    THOMPSON,
    assessed,
    closed_out,
    followed,
    sampled,
    with_excluded_group,
)


def primary(design, data, **options):
    return at.analyze(design, data, methods="primary", approximation="laplace", **options)


def hazard_ratio(result):
    return row(result, "primary", "B", "A", "hazard_ratio")


def notes(result):
    return " ".join(result.notes)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_stale_censoring_is_never_valid_where_the_events_refute_it(rng):
    data = followed(rng, updated_every=(12, 1))
    for assume in (None, "current_censoring"):
        result = primary(SURVIVAL, data, assume=assume)
        assert not result.estimates.valid.any()
        assert "out of date" in hazard_ratio(result).note
    assert result.selection == ""


def test_unequal_losses_are_valid_once_they_are_marked_or_stated(rng):
    data = followed(rng, losses=(0.04, 0.0))
    unmarked = data.drop(columns="withdrawn")
    result = primary(SURVIVAL, unmarked)
    assert not hazard_ratio(result).valid
    assert 'assume = ["current_censoring"]' in notes(result)
    assert hazard_ratio(primary(SURVIVAL, data)).valid
    stated = primary(SURVIVAL.replace(data={"assume": ["current_censoring"]}), unmarked)
    assert hazard_ratio(stated)[4:10] == (*hazard_ratio(result)[4:9], True)


def test_without_dates_unequal_censoring_is_not_valid_either(rng):
    data = followed(rng, updated_every=(12, 1)).drop(columns="enrolled")
    assert not hazard_ratio(primary(SURVIVAL, data)).valid


def test_times_left_empty_for_the_event_free_are_stale_too(rng):
    data = followed(rng).astype({"event": float})
    data.loc[data.query("arm == 'A' and event == 0").index[::3], ["time", "event"]] = np.nan
    assert not hazard_ratio(primary(SURVIVAL, data)).valid


def test_ordinary_losses_and_a_planned_end_of_follow_up_stay_valid(rng):
    data = followed(rng, losses=(0.01, 0.01)).drop(columns="withdrawn")
    assert primary(SURVIVAL, data).estimates.valid.all()
    short = data.assign(time=data.time.clip(upper=3), event=data.event * (data.time <= 3))
    assert primary(SURVIVAL, short).estimates.valid.all()


def test_times_that_are_equally_stale_spoil_the_restricted_means_alone(rng):
    result = primary(SURVIVAL, followed(rng, size=4000, updated_every=(3, 3)))
    assert [each.valid for each in result.rows] == [False, False, True]


@pytest.mark.parametrize("dropped", [[], ["enrolled"]])
def test_survivors_who_were_all_left_at_an_early_visit_are_not_valid(rng, dropped):
    data = followed(rng, hazard_ratio=0.5)
    data = data.assign(time=data.time.where(data.event, 3)).drop(columns=dropped)
    assert not hazard_ratio(primary(SURVIVAL, data)).valid


def test_no_statement_mends_times_that_were_never_entered(rng):
    data = followed(rng)
    data.loc[(data.arm == "A") & ~data.event, "time"] = 0
    assert not hazard_ratio(primary(SURVIVAL, data, assume="censored_at_last_assessment")).valid


def test_visits_and_a_close_out_are_not_taken_for_stale_times(rng):
    for data in (assessed(rng), closed_out(rng)):
        assert primary(SURVIVAL, data).estimates.valid.all()


def test_an_arm_that_was_dropped_by_hand_is_not_hidden_by_shuffling(rng):
    arms = np.r_[rng.choice(list("ABC"), 300), rng.choice(list("AC"), 600)]
    data = pd.DataFrame({"arm": rng.permutation(arms), "outcome": rng.random(900) < 0.3})
    assert not primary(protocol(with_control(), [900]), data).estimates.valid.any()
    late = protocol([at.Arm("A", control=True), at.Arm("B", opens_at=600), "C"], [600, 900])
    assert not primary(late, data, assume="enrollment_order").estimates.valid.any()


def test_an_overrun_or_follow_up_under_way_is_no_final_analysis(rng):
    data, design = counts(A=(60, 200), B=(80, 200)), protocol("AB", [200])
    assert "any time" in primary(design, data).primary
    stated = primary(design, data, final=True)
    assert "ordinary" in stated.primary
    assert stated.to_dict()["assumed"] == ["final"]
    assert "has stated (final)" in notes(stated)
    longer = SURVIVAL.replace(schedule=at.Schedule([400], follow_up=60))
    assert "any time" in primary(longer, followed(rng)).primary


def test_a_look_on_stale_times_is_refused(rng):
    data = followed(rng, updated_every=(12, 1))
    with pytest.raises(at.DataError, match=r"no decision can be made.*up to the data cut-off"):
        at.interim(SURVIVAL, data, final=True, approximation="laplace")
    stated = {"assume": "censored_at_last_assessment", "approximation": "laplace"}
    assert at.interim(SURVIVAL, data, final=True, **stated).look == 1


@pytest.mark.parametrize("share", [0.008, 0.03])
def test_a_partial_log_that_varies_by_participant_needs_positivity(rng, share):
    design = protocol(with_control(), [5000])
    data = with_excluded_group(rng, 5000, share)
    result = at.analyze(design, data)
    assert not result.estimates.valid.any()
    assert 'assume = ["positivity"]' in notes(result)
    assert at.analyze(design, data, assume=["positivity"]).estimates.valid.any()


def test_stated_positivity_does_not_outweigh_weights_that_refute_it(rng):
    data = with_excluded_group(rng, 5000, 0.5)
    result = at.analyze(protocol(with_control(), [5000]), data, assume="positivity")
    assert not result.estimates.valid.any()


def test_an_adaptive_trial_with_no_dates_and_no_log_needs_its_order_stated(rng):
    data = sampled(rng)
    assert primary(THOMPSON, data).estimates.valid.all()
    undated = data.drop(columns="enrolled")
    for unordered in (undated, data.assign(enrolled=data.enrolled // 300)):
        assert not primary(THOMPSON, unordered).estimates.valid.any()
    assert primary(THOMPSON, undated, assume="enrollment_order").estimates.valid.all()


def test_a_statement_is_printed_and_reproduced(rng, run, tmp_path):
    THOMPSON.save("protocol.toml")
    sampled(rng).drop(columns="enrolled").to_csv("data.csv", index=False)
    command = "analyze protocol.toml data.csv --method primary --assume enrollment_order --json"
    status, out, _ = run(*command.split(), "--report", "report.html")
    assert (status, json.loads(out)["assumed"]) == (0, ["enrollment_order"])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "as the user has stated (enrollment_order), that the rows are in order" in page
    assert "--assume enrollment_order" in page
    assert "Did you mean 'positivity'" in run(*command.split(), "--assume", "positivty")[2]


def test_a_single_analysis_well_short_of_its_size_is_anytime_valid():
    design, data = protocol("AB", [1000]), counts(A=(60, 200), B=(80, 200))
    early, final = (row(primary(design, data, final=f), "primary", "B", "A") for f in (False, True))
    assert final.p_value == pytest.approx(0.03603, abs=1e-5)  # R: prop.test(correct = FALSE)
    assert early.p_value > 0.3
    assert early.valid
    assert not at.analyze(design, data, methods="sample_mean").estimates.valid.any()
    assert "any time" not in primary(protocol("AB", [410]), data).primary


def test_pending_outcomes_are_no_final_analysis_but_lost_ones_are():
    design, data = (
        protocol("AB", [400]),
        counts(A=(60, 200), B=(80, 200)).assign(enrolled=range(400)),
    )
    pending, lost = (
        data.assign(outcome=data.outcome.where(kept))
        for kept in (data.index < 300, data.index // 2 % 4 > 0)
    )
    assert "any time" in primary(design, pending).primary
    assert "ordinary" in primary(design, lost).primary


def test_a_known_sd_that_the_data_refute_is_not_valid(rng):
    data = pd.DataFrame({"arm": ["A", "B"] * 100, "outcome": rng.normal(0, 1.5, 200)})
    right, wrong = (
        protocol("AB", [200], outcome=at.Normal(better="higher", sd=sd)) for sd in (1.5, 1)
    )
    assert at.analyze(right, data, methods="primary").estimates.valid.all()
    assert not at.analyze(wrong, data).estimates.valid.any()


def test_a_wald_interval_on_a_few_events_is_not_valid():
    few, many = counts(A=(3, 100), B=(12, 100)), counts(A=(900, 2000), B=(1000, 2000))
    found = [row(at.analyze(protocol("AB", [len(d)]), d), "hajek", "A") for d in (few, many)]
    assert [each.valid for each in found] == [False, True]
    assert "too few" in found[0].note


def test_a_poisson_posterior_of_overdispersed_counts_is_not_valid(rng):
    design = protocol("AB", [400], outcome=at.Count(better="lower", model="poisson"))
    data = pd.DataFrame({"arm": ["A", "B"] * 200, "outcome": rng.negative_binomial(1, 0.3, 400)})
    result = at.analyze(design, data)
    assert not row(result, "posterior", "B", "A", "rate_ratio").valid
    assert row(result, "primary", "B", "A", "rate_ratio").valid
