"""Reports of several endpoints, on data that are made here and not by the simulator."""

import base64
import html
import io
import re
from functools import cache

import docx
import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import adaptrial as at
from tests.reporting.trials import AWKWARD, DATE, faults

LOWER = at.Binary(better="lower")
ARMS = [at.Arm("placebo", control=True), "drug"]


def protocol(labels=("28-day mortality", "major bleeding", "eGFR"), **changes):
    fields = {
        "arms": ARMS,
        "outcome": LOWER.replace(label=labels[0]),
        "endpoints": [
            at.Endpoint("bleeding", LOWER.replace(label=labels[1]), role="safety"),
            at.Endpoint("kidney", at.Normal(better="higher", label=labels[2])),
        ],
        "schedule": at.Schedule([200, 400]),
        "decisions": at.Decisions(superiority={"spending": "obrien_fleming"}, harm=0.99),
        "analysis": {"testing_order": ["outcome", "kidney"]},
    }
    return at.Protocol(**fields | changes)


def trial(size=200, deaths=(30, 25), bleeds=(3, 7)):
    """In each 200 participants, the arms have these numbers of events."""
    drug, place = np.arange(size) % 2, np.arange(size) // 2 % 100
    return pd.DataFrame(
        {
            "arm": np.array(["placebo", "drug"])[drug],
            "outcome": (place * 37 % 100 < np.array(deaths)[drug]).astype(float),
            "bleeding": (place * 13 % 100 < np.array(bleeds)[drug]).astype(float),
            "kidney": np.random.default_rng(1).normal(60 + 8 * drug, 15),
        }
    )


def rows_of(report, name):
    return [list(row) for row in report.document.tables[name][0].rows]


def words(report):
    return " ".join(report.to_text().split())


def test_a_closed_report_shows_bleeding_beside_its_threshold():
    data = trial()
    data.loc[198:, "bleeding"] = np.nan
    look = at.interim(protocol(), data)
    report, harm = look.report(), look.rules.query("rule == 'harm'").iloc[0]
    heading, placebo, drug = rows_of(report, "safety")
    assert heading[0].startswith("Major bleeding (safety)")
    assert placebo == ["placebo", "99", "1", "3/99 (3.0%)", "reference", "", "", ""]
    assert drug[:4] == ["drug", "99", "1", "7/99 (7.1%)"]
    assert drug[5:] == [f"{harm.probability:.4f}", "0.99", "no"]
    assert "3/99 (3.0%) on placebo and 7/99 (7.1%) on drug" in report.summary
    assert list(report.document.sections)[:3] == ["recommendation", "safety", "endpoints"]
    assert [row[1] for row in rows_of(report, "readings")] == ["major bleeding"]
    kidney = report.tables["endpoints"].query("endpoint == 'kidney'").set_index("arm")
    expected = data.groupby("arm")["kidney"].agg(["mean", "std"]).loc[kidney.index]
    assert kidney[["mean", "sd"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert "eGFR (secondary)" in words(report)
    assert "EGFR" not in words(report)


def test_a_closed_report_between_looks_with_nothing_known_of_an_endpoint():
    report = at.interim(protocol(), trial(60).assign(bleeding=np.nan, kidney=np.nan)).report()
    assert rows_of(report, "safety")[2][:4] == ["drug", "0", "30", "–"]
    assert "No harm rule was applied to these endpoints between looks" in words(report)
    assert not re.search(r"\bnan\b", words(report))


def test_the_open_report_is_the_same_whatever_the_endpoints_values():
    def shown(data):
        data.loc[190:, "bleeding"] = np.nan
        return at.progress(protocol(), data).report(date=DATE)

    first, second = shown(trial()), shown(trial(deaths=(9, 60), bleeds=(40, 0)).assign(kidney=1.0))
    assert rows_of(first, "endpoints")[1] == ["Major bleeding", "Safety", "190", "95.0%", "10"]
    assert words(first).partition("Provenance")[0] == words(second).partition("Provenance")[0]
    assert not re.search("placebo|drug", words(first))


@cache
def successful():
    return at.analyze(protocol(), trial(400, deaths=(35, 22)), methods="concurrent_ipw")


def test_a_final_report_has_each_endpoints_estimate_and_test():
    result = successful()
    report, tests = result.report(), result.hypotheses.set_index("endpoint")
    order = [
        name for name in report.document.sections if name in ("estimates", "secondary", "harms")
    ]
    assert order == ["estimates", "secondary", "harms"]
    shown = report.tables["secondary"].set_index("arm").loc["drug"]
    own = result.estimates.query("endpoint == 'kidney' and versus == 'placebo'").iloc[0]
    assert (shown.estimate, shown.lower, shown.upper) == (own.estimate, own.lower, own.upper)
    assert shown.familywise_p_value == tests.adjusted_p_value["kidney"] < 0.025
    assert rows_of(report, "secondary")[2][-1] == "yes"
    assert [row[3] for row in rows_of(report, "harms")[1:]] == ["6/200 (3.0%)", "14/200 (7.0%)"]
    assert "The method is Concurrent IPW, and not the primary analysis" in words(report)
    assert "The confidence intervals (CI) are repeated" in words(report)
    assert "harms and secondary outcomes, are outside" not in words(report)


def test_a_rejection_against_a_margin_is_not_left_to_read_as_superiority():
    bleeding = at.Endpoint("bleeding", LOWER, role="safety", test={"margin": -0.1})
    plan = protocol(endpoints=[bleeding], analysis={"testing_order": ["outcome", "bleeding"]})
    report = at.analyze(
        plan, trial(deaths=(50, 20), bleeds=(5, 5)), methods="concurrent_ipw"
    ).report()
    for name in ("testing_order", "harms"):
        assert "not worse than the control by 0.1" in report.document.tables[name][0].note


def test_a_stop_for_harm_is_said_to_be_one():
    data = trial(bleeds=(2, 20))
    summary = at.analyze(protocol(), data, methods="concurrent_ipw").report().summary
    assert "ended for harm at look 1" in summary
    assert "drug was closed for harm, on major bleeding." in summary
    assert "without that verdict" not in summary
    assert "Closed for harm: drug." in words(at.interim(protocol(), data).report())


def test_a_stop_for_expected_success_is_said_to_be_one():
    plan = at.Protocol(
        arms=ARMS,
        outcome=LOWER,
        schedule=at.Schedule([200, 300, 400], by="randomized", lag=40),
        decisions=at.Decisions(superiority=[False, False, 0.975], expected_success=0.9),
    )
    report = at.analyze(plan, trial(deaths=(50, 20)), methods="concurrent_ipw").report()
    assert "Enrollment stopped for expected success at look 1, with 200" in report.summary
    assert rows_of(report, "looks")[0][1] == "Stop enrollment for expected success"
    drawn = report.document.figures["p_best"].draw.args[0][""]
    assert drawn.groupby("look")["value"].count().tolist() == [2, 0, 2]


def test_co_primary_results_are_in_the_summary_and_combined_rules_show_their_parts():
    kidney = at.Endpoint("kidney", at.Normal(better="higher"), role="primary")
    plan = protocol(endpoints=[kidney], decisions=at.Decisions(superiority=0.99), analysis={})
    report = at.analyze(plan, trial(400), methods="primary").report()
    assert "the difference in 28-day mortality is" in report.summary
    assert "the difference in mean for kidney is" in report.summary
    assert "co_primary" in report.tables
    met = [row[1:2] + row[5:7] for row in rows_of(report, "readings")[1:3]]
    assert met == [["28-day mortality", "no", "no"], ["kidney", "yes", "no"]]
    assert not re.search("[Hh]arm rule|Harms|[Ff]amilywise|testing order", words(report))


def test_with_no_control_each_pair_has_a_row():
    plan = protocol(arms=list("ABC"), decisions=at.Decisions(harm=0.999), analysis={})
    report = at.interim(plan, trial().assign(arm=(list("ABC") * 67)[:200])).report()
    rows = rows_of(report, "safety")[1:]
    assert [bool(row[3]) for row in rows] == [True] * 3 + [False] * 3
    assert [" against " in row[0] and " to " in row[4] for row in rows] == [False] * 3 + [True] * 3


def test_a_further_time_to_an_event_has_its_own_curves():
    stroke = at.Endpoint("stroke", at.TimeToEvent(better="longer", label="time to stroke"))
    outcome = LOWER.replace(unit="months")
    plan = at.Protocol(arms=ARMS, outcome=outcome, endpoints=[stroke], schedule=at.Schedule([200]))
    times = np.random.default_rng(1).exponential(10, 200)
    data = trial().assign(stroke_time=times.clip(max=12), stroke_event=(times < 12) * 1)
    report = at.analyze(plan, data, methods="concurrent_ipw", approximation="laplace").report()
    curve, own = report.tables["survival_stroke"].query("arm == 'drug'"), data[data.arm == "drug"]
    known = SurvfuncRight(own.stroke_time, own.stroke_event)  # statsmodels' Kaplan–Meier
    expected = np.r_[1, known.surv_prob][np.searchsorted(known.surv_times, curve.time, "right")]
    assert curve.survival.tolist() == pytest.approx(expected)
    assert "survival_stroke" in report.figures
    assert "survival" not in report.figures


def test_with_every_visit_attended_the_means_by_visit_are_the_sample_means():
    outcome = at.Normal(better="lower", visits=["early", "late"], label="pain")
    plan = at.Protocol(arms=ARMS, outcome=outcome, schedule=at.Schedule([60]))
    data = trial(60)[["arm"]].assign(
        **dict(zip(["early", "late"], np.random.default_rng(1).normal(5, 2, (2, 60)), strict=True))
    )
    report = at.analyze(plan, data, methods="concurrent_ipw").report()
    means = report.tables["visit_means"].pivot(index="arm", columns="visit", values="estimate")
    assert means.to_numpy() == pytest.approx(data.groupby("arm").mean().to_numpy())
    assert "visit_means" in report.figures
    assert "planned_endpoints" not in report.tables


def simulated(plan, **kidney):
    endpoints = {
        "bleeding": {"truth": {"placebo": 0.03, "drug": 0.12}},
        "kidney": {"truth": {"placebo": 60, "drug": 60}, "sd": 15, **kidney},
    }
    correlation = {"outcome": {"kidney": -0.4}}
    scenario = at.Scenario(
        {"placebo": 0.4, "drug": 0.2}, endpoints=endpoints, correlation=correlation
    )
    return at.simulate(plan, {"effect": scenario}, trials=20, seed=1)


def test_a_design_report_has_every_endpoints_truth_and_each_hypothesis():
    graph = {"weights": {"outcome": 0.8, "kidney": 0.2}, "edges": {"outcome": {"kidney": 0.5}}}
    report = simulated(protocol(analysis={"testing_order": graph}), drift=3, dropout=0.1).report()
    assert rows_of(report, "testing_order") == [
        ["H1", "28-day mortality", "drug", "0.5 to H2", "0.8", "0.02"],
        ["H2", "eGFR", "drug", "nothing", "0.2", "0.005"],
    ]
    assert rows_of(report, "scenarios")[3:6] == [
        ["Major bleeding (safety): event rate"],
        ["placebo", "0.03"],
        ["drug", "0.12"],
    ]
    assert rows_of(report, "correlations") == [["28-day mortality with eGFR", "-0.4"]]
    assert ["†" in row[1] for row in rows_of(report, "hypotheses")] == [False, True]
    assert {"Familywise error", "Ends for harm"} <= {
        r[0] for r in rows_of(report, "characteristics")
    }
    assert set(report.tables["estimates_kidney"]["endpoint"]) == {"kidney"}
    assert not re.search("No scenario has a time trend|No outcome is lost", words(report))


@pytest.mark.end_to_end
def test_labels_stay_text_and_fit_their_figures():
    labels = [AWKWARD[3], AWKWARD[1] + " $x^{ or $y", AWKWARD[2]]
    plan = protocol(labels)
    closed = at.interim(plan, trial()).report(date=DATE)
    for report in (closed, simulated(plan).report()):
        assert {name: faults(figure) for name, figure in report.figures.items()} == {
            name: [] for name in report.figures
        }
    page = closed.render(".html").decode()
    assert not re.search("<script|<b>|<label", page)
    drawn = "".join(
        base64.b64decode(each).decode() for each in re.findall(r"base64,([\w+/=]+)", page)
    )
    assert "$5 a day or $x^2_{i}$" in drawn
    pdf = "".join(
        each.extract_text() for each in PdfReader(io.BytesIO(closed.render(".pdf"))).pages
    )
    word = "".join(
        each.text for each in docx.Document(io.BytesIO(closed.render(".docx"))).paragraphs
    )
    for text in (html.unescape(page), pdf, word):
        assert all("".join(label.split()) in "".join(text.split()) for label in labels)


def test_a_harm_has_its_nominal_interval_and_p_value_too():
    """The p-value is that of the N − 1 chi-squared test."""
    data = trial(600, bleeds=(0, 0))
    data.loc[[*range(1, 600, 38), *range(0, 600, 86)], "bleeding"] = 1  # 16 against 7
    plan = protocol(schedule=at.Schedule([200, 400, 600]), decisions={"superiority": 0.9999})
    result = at.analyze(plan, data, methods="primary")
    own = result.for_endpoint("bleeding")
    nominal, repeated = own.nominal.iloc[0], own.estimates.dropna(subset="versus").iloc[0]
    pearson = stats.chi2_contingency([[16, 284], [7, 293]], correction=False).statistic
    assert nominal.p_value == pytest.approx(stats.chi2.sf(pearson * 599 / 600, 1), rel=0.01)
    assert repeated.p_value > 2 * nominal.p_value
    single = at.analyze(plan.replace(schedule=at.Schedule([600])), data, methods="primary")
    fixed = single.for_endpoint("bleeding").estimates.dropna(subset="versus").iloc[0]
    assert (nominal.lower, nominal.upper) == pytest.approx((fixed.lower, fixed.upper))
    assert "nominal" not in str(single).partition("Endpoint")[2].partition("Observed is")[0]
    report = result.report()
    assert report.tables["harms_nominal"]["nominal_p_value"].iloc[0] == nominal.p_value
    for text in (" ".join(str(result).split()), words(report)):
        assert f"{nominal.lower:.4f} to {nominal.upper:.4f} {nominal.p_value:.4f}" in text
        assert "do not allow for the looks" in text


@pytest.mark.parametrize("role", ["safety", "primary"])
def test_the_margin_of_an_endpoints_own_test_has_its_p_value(role):
    kidney = at.Endpoint("kidney", at.Normal(better="higher"), role=role, test={"margin": -3})
    order = {"testing_order": ["outcome", "kidney"]} if role == "safety" else {}
    plan = protocol(
        endpoints=[kidney],
        schedule=at.Schedule([200]),
        decisions={"superiority": {"spending": "pocock"}},
        analysis=order,
    )
    data = trial().assign(kidney=np.random.default_rng(2).normal(60, 15, 200))
    estimates = at.analyze(plan, data, methods="primary").for_endpoint("kidney").estimates
    row = estimates.dropna(subset="versus").iloc[0]
    drug, placebo = data["kidney"][1::2], data["kidney"][::2]
    expected = stats.ttest_ind(drug + 3, placebo, equal_var=False, alternative="greater").pvalue
    assert [row.margin_p_value, row.adjusted_margin_p_value] == pytest.approx([expected] * 2, 0.02)


def test_an_ordinal_endpoint_is_counted_by_level():
    levels = ["none", "mild", "severe"]
    plan = protocol(
        endpoints=[at.Endpoint("rash", at.Ordinal(better="lower", levels=levels))], analysis={}
    )
    data = trial().assign(rash=["none"] * 120 + ["mild", "severe"] * 20 + [None] * 40)
    closed = at.interim(plan, data, approximation="laplace")
    final = at.analyze(plan, data, methods="concurrent_ipw", approximation="laplace")
    for result in (closed, final):
        assert rows_of(result.report(), "levels_rash") == [
            ["none", "60 (75.0%)", "60 (75.0%)"],
            ["mild", "20 (25.0%)", "0 (0.0%)"],
            ["severe", "0 (0.0%)", "20 (25.0%)"],
        ]
