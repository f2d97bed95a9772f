import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

import adaptrial as at
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.replay.from_file import replay
from adaptrial.api import ecmo
from adaptrial.data.reading import read_participants
from tests.helpers import case, counts, one_trial, protocol, real_data, row, with_control

STOPPING = protocol(looks=range(100, 501, 100), allocation=at.Thompson(floor=0.1), superiority=0.99)


def noted(result, phrase):
    return any(phrase in note for note in result.notes)


def width(found):
    return found.upper - found.lower


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize("name", ["right_to_work", "minimum_wage"])
def test_published_hajek_means(name, logged):
    """Offer-Westort, Coppock and Green (2021), Study 1."""
    expected = json.loads(real_data("hajek_means.json").read_text())[name]
    data = pd.read_csv(real_data(f"{name}.csv"))
    result = at.analyze(case(name), data if logged else data[["arm", "outcome"]], methods="hajek")
    assert {arm: row(result, "hajek", arm).estimate for arm in expected} == pytest.approx(
        expected, abs=0.006
    )
    assert noted(result, "REPLAYED") != logged


def test_the_open_bandit_logs():
    """Saito et al. (2020): only the shown item's propensity is logged."""
    columns = {"arm": "item_id", "outcome": "click", "propensity": "propensity_score"}
    design = protocol(map(str, range(34)), [10_000], data={"columns": columns})
    results = [
        at.analyze(design, real_data(f"obd_men_{log}.csv"), methods="primary", policy="uniform")
        for log in ("bts", "random")
    ]
    thompson, uniform = (result.policy_value.set_index("method") for result in results)
    assert thompson.estimate["ipw"] == pytest.approx(0.003009, abs=5e-7)
    assert uniform.estimate["ipw"] == pytest.approx(0.0046)
    assert "needs every arm's propensity" in thompson.note["aw_aipw"]
    assert "needs every arm's propensity" in row(results[0], "primary", "1", "0").note
    assert not thompson.valid["ipw"]


def test_ecmo_is_honestly_wide():
    result = at.analyze(ecmo.protocol(), ecmo.data())
    found = row(result, "primary", "ECMO", "control")
    assert (found.estimate, found.upper) == (1, 1)
    assert found.lower < 0
    assert "too few" in row(result, "hajek", "control").note
    assert not row(result, "sample_mean", "ECMO", "control").valid


def test_the_analysis_repeats_and_its_seed_follows_the_data():
    data = one_trial(STOPPING, [0.3, 0.3, 0.5])
    result = at.analyze(STOPPING, data)
    assert result.to_dict() == at.analyze(STOPPING, data.rename(columns=str.upper)).to_dict()
    assert result.seed != at.analyze(STOPPING, data.head(-1), methods="ipw").seed


def test_only_the_concurrent_intervals_hold_under_adaptation():
    result = at.analyze(STOPPING, one_trial(STOPPING, [0.3, 0.3, 0.6]))
    assert set(result.estimates.query("valid").method) == {"primary", "concurrent_ipw"}
    assert result.decision == "superiority"
    corrected, plain = (row(result, method, "C", "A") for method in ("primary", "concurrent_ipw"))
    assert corrected.estimate < plain.estimate
    assert corrected[5:10] == plain[5:10]
    assert corrected.interval == "stage-wise"
    assert "stage-wise" in result.primary
    assert (result.selected, result.selection[:23]) == ("C", "C was declared superior")


def test_the_protocol_picks_the_primary_method_and_scale():
    design = STOPPING.replace(analysis={"primary": "aipw", "scale": "odds_ratio", "level": 0.9})
    result = at.analyze(design, one_trial(design, [0.3, 0.3, 0.4]))
    found = row(result, "primary", "C", "A", "odds_ratio")
    assert found[1:] == row(result, "aipw", "C", "A", "odds_ratio")[1:]
    assert (found.level, len(result.estimates.query("method == 'primary'"))) == (0.9, 6)


def test_off_schedule_the_boundary_widens():
    design = protocol(looks=[100, 200, 300], allocation=at.Thompson(floor=0.1))
    data = one_trial(design, [0.3, 0.3, 0.4])
    ended, at_look, between = (
        at.analyze(design, data.head(n), methods="primary") for n in (300, 200, 250)
    )
    kinds = [row(each, "primary", "C", "A").interval for each in (ended, at_look, between)]
    assert kinds == ["fixed-sample", "repeated", "anytime-valid"]
    assert "allow for" not in ended.primary
    assert "repeated" in at_look.primary
    assert "any time" in between.primary


def test_a_dropped_arm_is_compared_with_concurrent_participants_only():
    design = protocol(with_control(), [300, 600], inferiority=0.01)
    first, later = counts(A=(40, 100), B=(10, 100), C=(40, 100)), counts(A=(120, 150), C=(120, 150))
    result = at.analyze(design, pd.concat([first, later]))
    assert row(result, "concurrent_ipw", "B", "A").estimate == pytest.approx(-0.3)
    assert row(result, "ipw", "B").estimate == pytest.approx(0.1)
    assert noted(result, "Outcomes drift")
    assert result.diagnostics.arms[1].share_open == 0.5


def test_late_outcomes_are_used_and_the_decision_is_shown_too():
    design = protocol("AB", [100, 200], lag=40, superiority=0.99)
    result = at.analyze(
        design, pd.concat([counts(A=(10, 50), B=(30, 50)), counts(A=(20, 20), B=(0, 20))])
    )
    assert row(result, "sample_mean", "B", "A").estimate == 0
    assert [arm.n for arm in result.at_decision.arms] == [50, 50]
    assert noted(
        result, "found superiority, but the 95% primary interval does not confirm it for B"
    )
    assert "At the decision" in str(result)


def test_an_interval_that_shows_what_the_design_did_not_declare():
    design = protocol(with_control("AB"), [200], superiority=0.9999)
    assert noted(at.analyze(design, counts(A=(30, 100), B=(50, 100))), "did not declare B superior")
    assert at.analyze(design, counts(A=(30, 100), B=(35, 100))).notes == ()


@pytest.mark.parametrize("multiplicity", ["sidak", "bonferroni"])
def test_adjusted_p_values_and_simultaneous_intervals(multiplicity):
    design = protocol(with_control("ABCD"), [400], analysis={"multiplicity": multiplicity})
    result = at.analyze(design, counts(A=(30, 100), B=(44, 100), C=(50, 100), D=(31, 100)))
    rows = result.estimates.query("method == 'primary' and scale == 'difference'")
    rejected, adjusted, *_ = multipletests(rows.p_value, method=multiplicity)
    assert rows.adjusted_p_value.tolist() == pytest.approx(adjusted)
    assert (rows.simultaneous_lower > 0).tolist() == rejected.tolist() == [False, True, False]
    assert (rows.lower > 0).tolist() == [True, True, False]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from("ABC"), st.sampled_from([0, 1, 1, None])), min_size=1, max_size=40
    ),
    st.sampled_from([at.Fixed(), at.Thompson(), at.TopTwo(floor=0.1, update_every=4)]),
    st.sampled_from([at.Binary(better="higher"), at.Normal(better="lower")]),
)
def test_no_data_give_an_impossible_or_unexplained_figure(rows, allocation, outcome):
    design = protocol(looks=[10, 20, 30], allocation=allocation, outcome=outcome, inferiority=0.05)
    result = at.analyze(
        design, pd.DataFrame([("A", 1), *rows], columns=["arm", "outcome"]), methods="all"
    )
    json.dumps(result.to_dict(), allow_nan=False)
    assert "nan" not in str(result)
    for found in result.rows:
        assert found.note or math.isfinite(found.estimate + found.lower + found.upper)
        if not math.isnan(found.lower):
            assert found.lower < found.upper
            assert found.lower <= found.estimate <= found.upper or math.isnan(found.estimate)
            if isinstance(outcome, at.Binary):
                assert found.lower >= (-1 if found.scale == "difference" else 0)
                assert found.upper <= (np.inf if "ratio" in found.scale else 1)
        if not math.isnan(found.p_value):
            null = float(found.scale != "difference")
            assert (found.p_value < 0.05) == (not found.lower <= null <= found.upper)


def with_missing():
    data = counts(A=(60, 200), B=(90, 200)).astype({"outcome": float})
    gone = data.index[data.arm == "B"][10:50]
    return protocol(with_control("AB"), [400]), data.assign(outcome=data.outcome.drop(gone)), gone


def test_missing_outcomes_are_not_failures():
    design, data, _ = with_missing()
    result = at.analyze(design, data)
    for method in ("primary", "sample_mean", "ipw", "hajek", "aipw"):
        assert row(result, method, "B").estimate == pytest.approx(0.45)
    assert noted(result, "missing for 40 on B")
    assert noted(result, "would not be significant if the missing averaged 0.15 on B")


def test_tipping_points_move_the_estimate_and_keep_the_precision():
    design, data, gone = with_missing()
    result = at.analyze(design, data)
    grid = result.tipping_points().round({"assumed_arm": 2}).groupby("assumed_arm").first()
    assert tuple(grid.loc[0.45, "estimate":"upper"]) == pytest.approx(
        row(result, "primary", "B", "A")[4:7]
    )
    data.loc[gone, "outcome"] = [1, 0, 0, 0] * 10
    assert grid.estimate[0.25] == pytest.approx(
        row(at.analyze(design, data), "primary", "B", "A").estimate
    )


def with_covariates(outcome):
    design = protocol("AB", [600], outcome=outcome, analysis={"covariates": ["age", "site"]})
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"arm": rng.choice(["A", "B"], 600), "age": rng.normal(60, 10, 600)})
    data["site"] = rng.choice(["North", "south"], 600)
    score = 0.3 * (data.age - 60) + 3 * (data.site == "North") + rng.normal(size=600)
    data.loc[::50, "age"] = np.nan
    return design, data.assign(outcome=score > 0 if isinstance(outcome, at.Binary) else score)


@pytest.mark.parametrize("outcome", [at.Binary(better="higher"), at.Normal(better="higher")])
def test_covariates_narrow_the_augmented_estimates(outcome):
    result = at.analyze(*with_covariates(outcome))
    adjusted = row(result, "aipw", "B", "A")
    assert width(adjusted) < 0.75 * width(row(result, "sample_mean", "B", "A"))
    assert abs(adjusted.estimate) < width(adjusted)  # four standard errors from the truth, 0


def test_the_outcome_may_name_the_covariates():
    design, data = with_covariates(at.Normal(better="higher"))
    moved = design.replace(analysis={}, outcome=design.outcome.replace(covariates=["age", "site"]))
    found, expected = (
        at.analyze(each, data, methods="aipw", approximation="laplace") for each in (moved, design)
    )
    assert row(found, "aipw", "B", "A") == row(expected, "aipw", "B", "A")
    assert "The posterior is not" in design.describe()
    assert "linear regression, adjusted for age and site" in moved.describe()


def test_the_outcome_model_sees_nothing_from_after_an_assignment():
    design, data = with_covariates(at.Normal(better="higher"))
    design = design.replace(schedule=at.Schedule([600], lag=25))
    changed = data.assign(outcome=data.outcome.where(data.index < 300, 100.0))
    runs = [replay(design, read_participants(design, d), (), True) for d in (data, changed)]
    before, after = (
        AnalysisInputs.of(run).cohorts.with_predictions().arms[0].prediction[0] for run in runs
    )
    np.testing.assert_array_equal(before[:326], after[:326])
    assert before[-1] != after[-1]


def test_the_randomization_test_against_every_assignment():
    data = pd.DataFrame({"arm": list("ABABBAAB"), "outcome": [0, 1, 0, 1, 1, 1, 0, 1]})

    def statistic(arms):
        table = pd.crosstab(np.array(arms), data.outcome)
        return stats.chi2_contingency(table, correction=False).statistic

    exact = np.mean(
        [
            statistic(arms) >= statistic(data.arm) - 1e-9
            for arms in itertools.product("AB", repeat=8)
        ]
    )
    test = at.analyze(
        protocol("AB", [8]), data, methods="ipw", randomization_test=20_000
    ).randomization_test
    assert abs(test.p_value - exact) < 4 * test.mcse


def test_there_is_no_randomization_test_of_a_protocol_that_was_not_followed():
    test = at.analyze(ecmo.protocol(), ecmo.data(), randomization_test=True).randomization_test
    assert math.isnan(test.p_value)
    assert "did not follow the protocol" in test.describe()


def test_the_confidence_sequence_ends_at_its_row():
    result = at.analyze(
        STOPPING, one_trial(STOPPING, [0.3, 0.3, 0.3]), methods="confidence_sequence"
    )
    path = result.confidence_sequence(5).query(
        "arm == 'C' and versus == 'A' and scale == 'difference'"
    )
    assert path.randomized.tolist() == [100, 200, 300, 400, 500]
    assert path.upper.iloc[-1] == row(result, "confidence_sequence", "C", "A").upper


def test_weight_diagnostics():
    data = pd.DataFrame(
        {"arm": list("AAB"), "outcome": [1, 0, 1], "propensity_A": [0.5, 0.005, 0.5]}
    )
    result = at.analyze(protocol("AB", [3]), data.assign(propensity_B=1 - data.propensity_A))
    weights = result.diagnostics.arms[0]
    assert weights[3:7] == pytest.approx((202**2 / 40_004, 200, 200 / 202, 0.005))
    assert result.diagnostics.largest_log_gap == pytest.approx(0.495)
    assert noted(result, "propensity of A fell below 1%")


def test_nothing_holds_if_the_assignments_belie_the_propensities():
    design = protocol("AB", [100, 200, 300], allocation=at.Thompson(floor=0.05))
    result = at.analyze(design, counts(A=(30, 150), B=(75, 150)), methods="all")
    assert not result.estimates.valid.any()
    assert result.selection == ""


def test_a_fixed_trial_sorted_by_arm_gets_the_same_adjusted_effect():
    design, data = with_covariates(at.Normal(better="higher"))
    in_order, by_arm = (at.analyze(design, rows) for rows in (data, data.sort_values("arm")))
    expected, found = (row(result, "aipw", "B", "A") for result in (in_order, by_arm))
    assert found.valid
    assert found[4:7] == pytest.approx(expected[4:7], abs=width(expected) / 4)


def test_a_ratio_is_never_made_of_the_correction_alone():
    design = STOPPING.replace(analysis={"scale": "risk_ratio"})
    result = at.analyze(design, one_trial(design, [0, 0.02, 0.03]), methods="primary")
    assert row(result, "primary", "A").estimate == 0
    assert row(result, "primary", "C", "A", "risk_ratio").note == "the ratio divides by zero"


def test_an_informative_prior_gives_no_confidence_interval():
    data = counts(A=(15, 50), B=(15, 50))
    weak, strong = (protocol(["A", at.Arm("B", prior=p)], [100]) for p in (None, at.Beta(80, 20)))
    assert row(at.analyze(weak, data), "posterior", "B").valid
    assert not row(at.analyze(strong, data), "posterior", "B").valid


def test_the_confidence_sequence_compares_concurrent_participants():
    design = protocol(with_control(), [300, 600], inferiority=0.01)
    data = pd.concat(
        [counts(A=(40, 100), B=(10, 100), C=(40, 100)), counts(A=(120, 150), C=(120, 150))]
    )
    result = at.analyze(design, data, methods="confidence_sequence")
    assert row(result, "confidence_sequence", "B", "A").estimate == pytest.approx(-0.3)


@pytest.mark.parametrize("arms", ["AB", "ABC"])
def test_a_log_of_the_assigned_arm_serves_though_one_row_is_off(arms):
    design = STOPPING.replace(arms=list(arms))
    data = one_trial(design, [0.3] * len(arms))
    own = [entry[f"propensity_{entry['arm']}"] for entry in data.to_dict("records")]
    own[150] *= 0.9
    short = at.analyze(design, data[["arm", "outcome"]].assign(propensity=own))
    expected = row(at.analyze(design, data), "concurrent_ipw", "B", "A")
    assert row(short, "concurrent_ipw", "B", "A")[4:7] == pytest.approx(expected[4:7], abs=0.002)
    assert noted(short, "for 1 participant, first in row 151")
