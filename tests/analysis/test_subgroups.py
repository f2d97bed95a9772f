"""Prespecified subgroups. R's figures are from R 4.5.3, survival 3.8-12 and MASS 7.3-66."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from tests.conduct.trials import started
from tests.helpers import counts, protocol, real_data, with_control

AGE = {"column": "age", "cuts": [65]}
SURVIVAL = at.TimeToEvent(better="longer", inference="laplace")


def design(size, subgroups, scale=None, arms="AB", **parts):
    plan = at.Analysis(subgroups=subgroups, scale=scale)
    return protocol(with_control(arms), np.atleast_1d(size).tolist(), analysis=plan, **parts)


def analyzed(data, subgroups, scale=None, **parts):
    plan = design(len(data), subgroups, scale, **parts)
    return at.analyze(plan, data, methods="concurrent_ipw")


def by_level(**levels):
    """From each level's events and participants on A, and then on B."""
    parts = [counts(A=each[:2], B=each[2:]).assign(g=name) for name, each in levels.items()]
    return pd.concat(parts).sample(frac=1, random_state=1)


def published(file, arm, treated, **columns):
    data = pd.read_csv(real_data(file)).rename(columns=columns)
    return data.assign(arm=np.where(data[arm] == treated, "B", "A"))


def assert_as_in_r(result, estimates, statistic, tolerance):
    """R's statistic has no factor (n − 1) / n, so ours is lower by a mean of those factors."""
    levels, found = result.subgroups.effects[1:], result.subgroups.interactions["statistic"].item()
    factors = 1 - 1 / (levels["n_arm"] + levels["n_versus"])
    np.testing.assert_allclose(levels["estimate"], estimates, rtol=1e-5)
    assert factors.min() - tolerance < found / statistic < factors.max() + tolerance


@pytest.mark.parametrize(
    ("scale", "estimates", "rao"),
    [
        ("odds_ratio", np.exp([-0.93691, -0.5165236]), 0.6592689),
        ("risk_ratio", np.exp([-0.8511514, -0.4062491]), 1.014507),
        ("difference", [-0.07744283, -0.08640974], 0.01716099),
    ],
)
def test_risks_agree_with_glm_and_its_score_test(scale, estimates, rao):
    data = published("indo_rct.csv", "rx", "1_indomethacin")
    data["outcome"] = 1 * (data["outcome"] == "1_yes")
    assert_as_in_r(analyzed(data, [at.Subgroup("risk", cuts=[3])], scale), estimates, rao, 0.002)


def test_the_stroke_trial_agrees_with_glm():
    result = analyzed(published("ist.csv", "RXASP", "Y", ID14="outcome"), ["RCONSC"], "odds_ratio")
    assert_as_in_r(result, [0.9840331, 0.8976543, 1.1], 1.077641, 0.001)
    row = result.subgroups.effects.set_index("level").loc["U"]
    assert row[["n_arm", "events_arm", "n_versus", "events_versus"]].tolist() == [130, 78, 130, 75]


def test_means_agree_with_lm_and_its_robust_wald_test():
    data = published("actg175_two_arms.csv", "arms", 1, cd420="outcome")
    result = analyzed(data, [at.Subgroup("age", cuts=[35])], outcome=at.Normal(better="higher"))
    assert_as_in_r(result, [54.84370, 79.58531], 1.93795, 0.003)  # with sandwich's HC2


@pytest.mark.end_to_end
def test_odds_ratios_agree_with_polr_in_each_level():
    data = published("strep_tb.csv", "arm", "Streptomycin", rad_num="outcome")
    data["poor"] = 1 * (data["baseline_condition"] == "3_Poor")
    outcome = at.Ordinal(better="higher", levels=[1, 2, 3, 4, 5, 6], inference="laplace")
    result = analyzed(data, ["poor"], outcome=outcome)
    assert_as_in_r(result, np.exp([2.2402792, 2.6672445]), 0.2471774, 0.02)  # Wald's


@pytest.mark.end_to_end
def test_hazard_ratios_agree_with_coxph_and_keep_the_strata():
    data = published("veteran.csv", "trt", 2, status="event")
    result = analyzed(data, ["celltype"], outcome=SURVIVAL)
    assert_as_in_r(result, [1.2295533, 1.5356238, 1.6520636, 0.5443813], 5.476559, 0.01)
    blocks = at.Fixed(block_size=2, strata=["celltype"])
    factors = ["celltype", at.Subgroup("karno", cuts=[60])]
    stratified = analyzed(data, factors, outcome=SURVIVAL, allocation=blocks).subgroups.effects
    expected = [*result.subgroups.effects["estimate"][1:], 1.217996, 1.077694]
    np.testing.assert_allclose(stratified["estimate"][1:], expected, rtol=1e-5)


def test_a_level_with_no_events_on_one_arm_counts_and_one_with_none_at_all_does_not():
    data = by_level(a=(20, 50, 0, 50), b=(10, 50, 20, 50), c=(0, 30, 0, 30), d=(1, 3, 2, 3))
    found = analyzed(data, ["g"], "risk_ratio").subgroups
    effects, (test,) = found.effects.set_index("level"), found.interaction_rows
    assert effects.loc["a", "estimate"] == effects.loc["a", "lower"] == 0
    assert 0 < effects.loc["a", "upper"] < 0.5
    assert np.isnan(effects.loc["c", "estimate"])
    assert (test.df, test.valid) == (1, True)
    assert test.p_value < 1e-4
    assert "leaves out c and d" in test.note


def test_cuts_missing_values_and_empty_levels():
    data = counts(A=(20, 50), B=(30, 50)).assign(age=[64.9] * 40 + [65] * 50 + [None] * 10)
    found = analyzed(data, [at.Subgroup("age", cuts=[65, 90])]).subgroups
    effects = found.effects.set_index("level")
    sizes = {"(all)": 100, "< 65": 40, "65 to < 90": 50, "≥ 90": 0, "(missing)": 10}
    assert (effects["n_arm"] + effects["n_versus"]).to_dict() == sizes
    assert effects["estimate"].isna().tolist() == [False, False, False, True, True]
    assert found.interactions["df"].item() == 1


@pytest.mark.parametrize(
    ("factor", "values", "why"),
    [
        ("age", np.nan, "no values of it"),
        ("age", np.arange(100), "Give its cuts"),
        (AGE, ["old", "young"] * 50, "not every value is a number"),
        ("age", [f"a{k}" for k in range(100)], "the limit is 50"),
    ],
)
def test_a_factor_that_cannot_be_divided_is_named_and_stops_nothing(factor, values, why):
    result = analyzed(counts(A=(20, 50), B=(30, 50)).assign(age=values), [factor])
    assert result.subgroups.interactions.empty
    assert why in " ".join(str(result).split())


cells = st.integers(0, 14).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(cells, cells, st.sampled_from(["difference", "risk_ratio", "odds_ratio"]))
def test_levels_with_the_same_data_show_no_interaction_whatever_their_counts(a, b, scale):
    data = by_level(x=(*a, *b), y=(*a, *b), z=(1, 2, 1, 2))
    (test,) = analyzed(data, ["g"], scale).subgroups.interaction_rows
    assert test.p_value > 0.95 if test.df else np.isnan(test.p_value) and not test.valid


def test_a_time_trend_under_adaptive_allocation_makes_no_interaction():
    """Risks rise from 0.2 to 0.8 on both arms, as B's share does. Only "a" spans both periods."""
    early = by_level(a=(16, 80, 4, 20), b=(16, 80, 4, 20)).assign(propensity_B=0.2)
    data = pd.concat([early, by_level(a=(16, 20, 64, 80)).assign(propensity_B=0.8)])
    data["propensity_A"] = 1 - data["propensity_B"]
    plan = design([200, 300], ["g"], allocation=at.Thompson(floor=0.1))
    found = at.analyze(plan, data, methods="concurrent_ipw").subgroups
    np.testing.assert_allclose(found.effects["estimate"], 0, atol=1e-12)
    assert found.interactions["p_value"].item() > 0.99


def test_a_look_has_the_subgroups_of_its_own_cut_for_every_endpoint():
    data = by_level(a=(10, 50, 25, 50), b=(20, 50, 20, 50)).reset_index(drop=True)
    data["bleeding"] = np.arange(200) % 7 // 5
    bleeding = [
        at.Endpoint("bleeding", at.Binary(better="lower"), role="safety", scale="risk_ratio")
    ]
    plan = design([100, 400], ["g"], endpoints=bleeding, lag=100)
    look, alone = at.interim(plan, data), analyzed(data[:100], ["g"], endpoints=bleeding)
    for name in plan.endpoint_names:
        found, expected = (each.for_endpoint(name).subgroups.effects for each in (look, alone))
        pd.testing.assert_frame_equal(found, expected)
    as_json = json.loads(json.dumps(look.to_dict()))
    assert as_json["subgroups"]["interactions"][0]["scale"] == "difference"
    assert as_json["endpoints"]["bleeding"]["subgroups"]["effects"][0]["scale"] == "risk_ratio"
    assert "do not allow for the looks" in " ".join(look.subgroups.notes)


def test_a_ledger_keeps_the_columns_and_takes_subgroups_by_amendment(tmp_path):
    plan, rng = design([60], ["sex"]), np.random.default_rng(1)
    trial, names = started(tmp_path, plan), [f"P{k}" for k in range(60)]
    trial.randomize_all(names)
    trial.amend(design([60], ["sex", AGE]), reason="a further subgroup")
    values = {"sex": ["F", "M"] * 30, "age": rng.integers(50, 80, 60)}
    trial.record(pd.DataFrame({"participant": names, "outcome": rng.integers(0, 2, 60), **values}))
    look = trial.look()
    of_file = analyzed(trial.export()[0], ["sex", AGE])
    pd.testing.assert_frame_equal(look.subgroups.effects, of_file.subgroups.effects)
    assert look.subgroups.effects["level"].tolist() == ["(all)", "F", "M", "< 65", "≥ 65"]
    assert look.participants.characteristics == ["sex", "age"]


def test_a_column_that_repeats_the_outcome_is_refused():
    data = counts(A=(20, 50), B=(30, 50))
    with pytest.raises(at.DataError, match="'died' repeats"):
        analyzed(data.assign(died=data["outcome"]), ["died"])


@pytest.mark.parametrize(
    ("subgroups", "problem"),
    [
        ("sex", "must be a list"),
        (["sex", "Sex"], "with each once"),
        ([{"column": "age", "cuts": [65, 50]}], "rising numbers"),
        ([{"column": "age", "cut": [65]}], "Did you mean 'cuts'"),
        (["outcome"], "no baseline column"),
    ],
)
def test_bad_subgroups_are_refused(subgroups, problem):
    with pytest.raises(at.ProtocolError, match=problem):
        design(100, subgroups)


def test_the_plan_is_saved_described_and_fingerprinted():
    plan = design(100, ["sex", AGE])
    assert at.Protocol.from_toml(plan.to_toml()) == design(100, [{"column": "sex"}, AGE])
    assert plan.fingerprint != design(100, ["sex"]).fingerprint
    assert "by sex and age (< 65, ≥ 65)" in plan.describe()


@pytest.mark.end_to_end
def test_reports_have_each_contrasts_table_and_divide_a_long_forest_plot():
    data = counts(A=(40, 100), B=(50, 100), C=(60, 100)).assign(sex=["F", "M"] * 150)
    data["site"] = [f"<b>{k // 10:02}" for k in range(300)]
    plan = design(300, ["sex", "site"], arms="ABC")
    for result in (at.analyze(plan, data, methods="primary"), at.interim(plan, data)):
        report = result.report()
        assert report.tables["subgroup_effects_2"]["arm"].unique().tolist() == ["C"]
        pd.testing.assert_frame_equal(report.tables["interactions"], result.subgroups.interactions)
    labels = report.figures["subgroup_effects_part_3"].axes[0].get_yticklabels()
    assert labels[-1].get_text() == "<b>29 (N = 6)"


FLAGGED = by_level(Y=(10, 40, 20, 40), N=(15, 50, 12, 50))


@pytest.mark.parametrize(
    ("spelled", "factor", "levels"),
    [
        ({"N": ""}, "g", {"Y", "(blank)"}),
        ({"Y": "1", "N": ""}, "g", {"1", "(blank)"}),
        ({"N": ""}, {"column": "g", "blank": "No"}, {"Y", "No"}),
        ({"Y": "701", "N": "900"}, "g", {"701", "900"}),
    ],
)
def test_flags_and_codes_are_levels_here_and_at_baseline(spelled, factor, levels):
    found = analyzed(FLAGGED.replace({"g": spelled}), [factor])
    assert set(found.subgroups.effects["level"][1:]) == levels
    expected = analyzed(FLAGGED, ["g"]).subgroups.interactions["statistic"].item()
    assert found.subgroups.interactions["statistic"].item() == pytest.approx(expected)
    assert set(found.participants.baseline["level"].dropna()) == levels


def test_blanks_may_join_a_level_or_be_missing():
    some = FLAGGED.assign(g=FLAGGED["g"].mask((FLAGGED["g"] == "N") & (FLAGGED["arm"] == "A"), ""))
    joined = analyzed(some, [{"column": "g", "blank": "n"}]).subgroups.effects
    pd.testing.assert_frame_equal(joined, analyzed(FLAGGED, ["g"]).subgroups.effects)
    plan = design(len(FLAGGED), ["g"]).replace(data={"missing": {"g": ""}})
    found = at.analyze(plan, FLAGGED.replace({"g": {"N": ""}}), methods="concurrent_ipw")
    assert list(found.subgroups.effects["level"][1:]) == ["Y", "(missing)"]
    with pytest.raises(at.ProtocolError, match="would take in"):
        design(9, [{"column": "g", "blank": "N"}]).replace(data={"missing": {"g": "U"}})
