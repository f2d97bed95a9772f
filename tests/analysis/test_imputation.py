"""Multiple imputation. The figures from R are those of tests/estimators/r/mice.R."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.analysis.imputation.pooling import pool
from adaptrial.models.scales import relink
from tests.helpers import real_data
from tests.imputed import ARMS, FAMILIES, complete, design, imputed, with_dropout

EVERY_ASSUMPTION = ["missing_at_random", "jump_to_reference", "copy_reference"]


def trial(family, size=300):
    rng = np.random.default_rng(7)
    return with_dropout(rng, complete(rng, family, size))


def lost_share(data):
    return data.query("arm == 'B'")["outcome"].isna().mean()


def test_rubins_rules_are_those_of_mice():
    """pool.scalar of mice 3.19.0."""
    estimates, variances = np.array([[1.2, 0.7, 1.6, 1.1, 0.9], [0.20, 0.25, 0.22, 0.18, 0.21]])
    found = pool(estimates, variances, np.array(28.0))
    expected = 1.1, 0.35**0.5, 9.8141269792, 0.4888242321, (0.115 / 5) ** 0.5
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("family", "estimate", "mcse", "error"),
    [
        ("normal", 1.13592, 0.0026, 0.17191),
        ("binary", 0.28415, 0.0011, 0.06572),
        ("ordinal", 1.43688, 0.0031, None),  # its polr draws no parameters, and so has less
    ],
)
def test_it_agrees_with_mice(family, estimate, mcse, error):
    """mice 3.19.0, by arm, with 1,000 imputations."""
    unimputed, row = imputed(design(family, 300), trial(family), imputations=400).rows
    tolerance = 3 * np.hypot(mcse, row.mcse)
    assert relink(row.estimate, row.scale) == pytest.approx(estimate, abs=tolerance)
    assert relink(unimputed.estimate, row.scale) < estimate - 10 * tolerance
    if error:  # the variance between imputations, 30% of it all, is known to 8%
        assert row.standard_error == pytest.approx(error, rel=3 * 0.3 * 0.08 / 2)


@pytest.mark.parametrize("family", FAMILIES)
def test_with_nothing_missing_it_is_the_primary_analysis(family):
    data = complete(np.random.default_rng(1), family, 80)
    result = at.analyze(design(family, 80), data, methods="primary")
    primary = result.rows[-1]
    for row in result.multiple_imputation("copy_reference", deltas={"B": 1}).rows:
        assert row[6:10] == pytest.approx((*primary[4:7], primary.p_value))


@pytest.mark.parametrize("family", FAMILIES)
def test_departures_move_each_family_the_right_way(family):
    found = imputed(
        design(family, 300),
        trial(family),
        ["missing_at_random", "copy_reference"],
        deltas={"B": 1.0 if family == "survival" else -1.0},
        imputations=20,
    )
    sign = -1 if family == "survival" else 1
    unimputed, at_random, shifted, copied, both = sign * found.estimates["estimate"]
    assert unimputed < at_random
    assert both < shifted < at_random
    assert both < copied < at_random


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(-5, 5), st.integers(0, 100), st.booleans())
def test_a_delta_moves_a_mean_by_the_share_that_was_lost(delta, seed, by_arm):
    rng = np.random.default_rng(seed)
    data = with_dropout(rng, complete(rng, "normal", 60))
    found = imputed(design("normal", 60), data, deltas={"B": delta}, by_arm=by_arm, imputations=5)
    _, plain, shifted = found.estimates["estimate"]
    assert shifted - plain == pytest.approx(delta * lost_share(data), abs=1e-9)


def test_the_fev_visits_give_the_mixed_model():
    """Its visits have gaps. mmrm 0.3.18 gives 5.012 and 1.719, with common slopes."""
    fev = at.Protocol(
        arms=[at.Arm("PBO", control=True), "TRT"],
        outcome=at.Normal(better="higher", visits=["VIS1", "VIS2", "VIS3", "VIS4"]),
        schedule=at.Schedule([200]),
        analysis={"covariates": ["FEV1_BL"]},
        data={
            "columns": {
                "participant": "USUBJID",
                "arm": "ARMCD",
                "visit": "AVISIT",
                "outcome": "FEV1",
            }
        },
    )
    row = imputed(fev, real_data("fev_visits.csv"), by_arm=False).rows[1]
    assert row.estimate == pytest.approx(5.012, abs=3 * row.mcse)
    assert row.standard_error == pytest.approx(1.719, rel=3 * 0.3 * 0.1 / 2)


def test_reference_based_means_are_those_of_their_definitions():
    """B is 2 better at both visits, whose regression slope is 0.5, and 40% of it leave between.

    They keep none of the 2 if they jump to the reference, and 0.5 × 2 if they copy it.
    """
    rng, size = np.random.default_rng(3), 6000
    arm, noise = np.arange(size) % 2, rng.normal(size=(2, size)) / 4
    data = pd.DataFrame({"arm": np.array(["A", "B"])[arm], "first": 2 * arm + 4 * noise[0]})
    stays = (arm == 0) | (np.arange(size) % 5 > 1)
    data["last"] = np.where(stays, 2 * arm + 2 * noise[0] + noise[1], np.nan)
    outcome = at.Normal(better="higher", visits=["first", "last"])
    protocol = at.Protocol(arms=ARMS, outcome=outcome, schedule=at.Schedule([size]))
    found = imputed(protocol, data, EVERY_ASSUMPTION, imputations=10).rows[1:]
    for row, expected in zip(found, [2, 1.2, 1.6], strict=True):
        assert row.estimate == pytest.approx(expected, abs=3 * row.standard_error)


def test_an_early_outcome_informs_a_further_endpoint():
    rng = np.random.default_rng(5)
    data = complete(rng, "normal", 600).assign(x=lambda d: 3.0 * (d["x"] > 0) - 1.5)
    data["outcome"] = data["x"] + rng.normal(size=600)
    whole = data.groupby("arm")["outcome"].mean().diff()["B"]
    data = with_dropout(rng, data).rename(columns={"outcome": "pain"})
    data = data.assign(outcome=rng.integers(0, 2, 600), relief=1 * (data["x"] > 0))
    data.loc[::10, "relief"] = np.nan
    endpoints = [
        at.Endpoint("pain", FAMILIES["normal"]),
        at.Endpoint("relief", FAMILIES["binary"], role="early", informs="pain"),
    ]
    plan = at.Imputation(deltas={"B": 1}, endpoints=["outcome", "pain"], imputations=20)
    protocol = design("binary", 600, endpoints=endpoints, analysis={"imputation": plan})
    result = at.analyze(protocol, data, methods="primary")
    unimputed, row = result.for_endpoint("pain").multiple_imputation().rows  # and no delta
    assert abs(row.estimate - whole) < 0.25 < 0.6 < abs(unimputed.estimate - whole)
    stored = result.to_dict()["endpoints"]["pain"]["multiple_imputation"]
    assert stored["estimates"][1]["estimate"] == row.estimate
    with pytest.raises(at.InputError, match="jump_to_reference is not supported"):
        result.for_endpoint("pain").multiple_imputation("jump_to_reference")


def test_only_the_lost_get_a_delta_and_those_who_forbid_it_are_left_out():
    data = complete(np.random.default_rng(2), "normal", 200).assign(arm=["A", "B"] * 100)
    data[["lost", "withdrew_consent", "forbids_data_use"]] = "no"
    data.loc[[1, 3, 5, 7], ["outcome", "lost"]] = np.nan, "yes"
    data.loc[[9, 11], ["withdrew_consent", "forbids_data_use"]] = "yes"
    data.loc[170:, "outcome"] = np.nan
    result = at.analyze(design("normal", 400), data, methods="primary")
    found = result.multiple_imputation(deltas={"B": 10}, imputations=5)
    assert found.count_rows == (("A", 100, 0, 15, 0), ("B", 100, 4, 15, 2))
    assert found.rows[2].estimate - found.rows[1].estimate == pytest.approx(10 * 4 / 98)


def test_a_large_gamma_is_an_event_on_leaving():
    data = trial("survival")
    found = imputed(design("survival", 300), data, deltas={"A": 20, "B": 20}, imputations=5)
    failed = data.assign(event=data["event"] | (data["withdrawn"] == "yes"))
    expected = imputed(design("survival", 300), failed).rows[0].estimate
    assert found.rows[2].estimate == pytest.approx(expected, rel=1e-4)


def test_an_arm_with_no_event_imputes_few():
    data = trial("binary").assign(outcome=lambda d: d["outcome"] * (d["arm"] == "A"))
    risk = imputed(design("binary", 300), data.assign(outcome=data["outcome"] * 0)).rows[1]
    assert abs(risk.estimate) < 0.01
    assert risk.lower < 0 < risk.upper
    analysis = {"scale": "odds_ratio", "imputation": {}}
    odds = imputed(design("binary", 300, analysis=analysis), data).rows[1]
    assert np.isnan(odds.estimate)
    assert "no finite estimate" in odds.note


def test_what_the_data_do_not_allow_stops_nothing_else():
    result = at.analyze(design("normal", 300), trial("normal").assign(x=np.nan), methods="primary")
    assert "no values of the auxiliary column x" in str(result).replace("\n", " ")
    assert result.to_dict()["multiple_imputation"]["estimates"] == []
    few = pd.DataFrame({"arm": ["A", "B"] * 3, "x": range(6), "outcome": [1, None, 2, 3, 5, 4]})
    assert "too few" in imputed(design("normal", 6), few).notes[0]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"assumptions": ["jump"]}, "assumptions"),
        ({"deltas": [{"C": 1}]}, "deltas: 'C' is no arm"),
        ({"deltas": [0.5]}, "tables by arm"),
        ({"deltas": {"B": 50}}, "log scale"),
        ({"reference": "A"}, "no assumption reads it"),
        ({"auxiliary": ["outcome"]}, "no baseline column"),
        ({"endpoints": ["pain"]}, "'pain' is no endpoint"),
        ({"imputations": 1}, "imputations"),
    ],
)
def test_a_wrong_plan_is_refused(plan, message):
    with pytest.raises(at.ProtocolError, match=message):
        design("binary", 100, analysis={"imputation": plan})


def test_a_wrong_request_is_refused():
    protocol, data = design("normal", 300, arms=["A", "B"]), trial("normal")
    result = at.analyze(protocol, data, methods="primary")
    with pytest.raises(at.InputError, match="no arm is the control"):
        result.multiple_imputation("copy_reference")
    with pytest.raises(at.InputError, match="'age' was not read"):
        result.multiple_imputation(auxiliary=["age"])


@pytest.mark.end_to_end
def test_a_plan_reaches_the_command_line_and_the_report(run, tmp_path):
    plan = at.Imputation(EVERY_ASSUMPTION, deltas=[{"B": -0.5}], auxiliary=["x"], imputations=20)
    protocol = design("binary", 300, analysis={"imputation": plan})
    protocol.save("plan.toml")
    trial("binary").to_csv("data.csv", index=False)
    assert "-0.5 on B" in " ".join(str(protocol.describe()).split())
    options = "--json --multiple-imputation pooled.csv --report final.html"
    code, out, _ = run(*f"analyze plan.toml data.csv {options}".split())
    assert code == 0
    expected = imputed(protocol, trial("binary")).estimates["estimate"].tolist()
    stored = json.loads(out)["multiple_imputation"]["estimates"]
    assert [row["estimate"] for row in stored] == pytest.approx(expected)
    assert pd.read_csv("pooled.csv")["estimate"].tolist() == pytest.approx(expected)
    assert "Copy reference, -0.5 on B" in (tmp_path / "final.html").read_text("utf-8")


@pytest.mark.end_to_end
def test_a_ledger_keeps_the_auxiliary_column(tmp_path):
    protocol, data = design("normal", 60), trial("normal", 60)
    ledger = at.Trial.start(tmp_path / "trial.db", protocol)
    data["participant"] = [f"P{k}" for k in range(60)]
    data["arm"] = [ledger.randomize(name).arm for name in data["participant"]]
    ledger.record(data[["participant", "x", "outcome"]])
    found = at.analyze(protocol, tmp_path / "trial.db", methods="primary").multiple_imputation()
    assert found.rows[1][6:14] == pytest.approx(imputed(protocol, data).rows[1][6:14])
