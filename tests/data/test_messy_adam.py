"""Nobody, and no event, vanishes from untidy ADaM and REDCap files without a word."""

import pandas as pd
import pytest

import adaptrial as at
from adaptrial.reporting.figures import flow

ADAM = """
arms = [{ name = "Placebo", control = true }, { name = "Drug" }]
outcome = { type = "binary", better = "lower" }
schedule = { looks = [20], by = "randomized" }
[data]
columns = { participant = "USUBJID", arm = "TRT01P", received = "TRT01A" }
"""
EMERGENT = '[data.adverse_events]\nwhere = { TRTEMFL = "Y" }'


@pytest.fixture
def adsl():
    arms = ["Placebo", "Drug"] * 10
    columns = {"TRT01P": arms, "TRT01A": arms, "SAFFL": "Y", "outcome": [0, 0, 1, 1] * 5}
    return pd.DataFrame({"USUBJID": [f"S{number}" for number in range(20)], **columns})


@pytest.fixture
def adae():
    columns = {"AEDECOD": ["Rash", "Rash", "Fever"], "TRTEMFL": ["Y", "Y", "N"]}
    return pd.DataFrame({"USUBJID": ["S0", "S1", "S3"], **columns})


def analyzed(data, more=""):
    return at.analyze(at.Protocol.from_toml(ADAM + more), data, methods="primary")


def totals(result, partition):
    rows = result.flow.query("partition == @partition and arm.isna()")
    return dict(zip(rows["category"], rows["n"], strict=True))


def participants_with(result, category, column):
    rows = result.adverse_events.query("category == @category and arm.isna()")
    return dict(zip(rows[column], rows["participants"], strict=True))


def test_a_selection_of_events_is_counted_and_must_match(adsl, adae):
    note = 'Left out by [data.adverse_events] where = { TRTEMFL = "Y" }: 1 row.'
    assert note in analyzed([adsl, adae], EMERGENT).notes
    with pytest.raises(at.DataError, match=r"no row is left that has 'Yes'.*from 'Y' or 'N'"):
        analyzed([adsl, adae], EMERGENT.replace('"Y"', '"Yes"'))
    assert analyzed([adsl, adae.head(0)], EMERGENT).adverse_events.empty


@pytest.mark.parametrize("graded", [{"ASEV": "Severe"}, {"ATOXGR": "Grade 3", "AETOXGR": 1}])
def test_the_severity_for_analysis_is_read(adsl, adae, graded):
    result = analyzed([adsl, adae.assign(**graded)])
    assert participants_with(result, "severity", "severity") == {"severe": 3}


def test_a_term_is_counted_whole_under_one_organ_class(adsl):
    columns = {"AEDECOD": "Rash", "AEBODSYS": ["General", "Skin", "", "Skin"], "AESER": "Y"}
    result = analyzed([adsl, pd.DataFrame({"USUBJID": ["S0", "S0", "S1", "S2"], **columns})])
    for category in ("term", "serious_term", "organ_class"):
        assert participants_with(result, category, "organ_class") == {"Skin": 3}
    notes = " ".join(result.disposition.adverse_event_notes)
    assert "same term: 1 event" in notes
    assert "several organ classes: 1 term" in notes


def test_a_file_of_events_that_was_forgotten_is_noted(adsl):
    assert any("[data.adverse_events]" in note for note in analyzed(adsl, EMERGENT).notes)
    progress = at.progress(at.Protocol.from_toml(ADAM + EMERGENT), adsl)
    assert "Note: Nothing is read for [data.adverse_events]" in str(progress)


def test_an_event_that_is_not_coded_or_graded_has_its_other_columns(adsl, adae):
    adae = adae.assign(AEDECOD=["Rash", "", "Fever"], AETERM=["itchy rash", "felt odd", "hot"])
    result = analyzed([adsl, adae.assign(AETOXGR=[4, None, None], AESEV="MILD")])
    assert participants_with(result, "term", "term") == {"Rash": 1, "felt odd": 1, "Fever": 1}
    assert participants_with(result, "severity", "severity") == {"mild": 2, "life-threatening": 1}
    assert "Read from AETERM, as AEDECOD is empty: 1 row." in result.notes
    verbatim = analyzed([adsl, adae.drop(columns="AEDECOD")])
    assert set(participants_with(verbatim, "term", "term")) == set(adae["AETERM"])


def test_a_word_processors_apostrophe_makes_no_second_term(adsl, adae):
    terms = ["Bell's palsy", "Bell\N{RIGHT SINGLE QUOTATION MARK}s palsy", "Bell's palsy"]
    result = analyzed([adsl, adae.assign(AEDECOD=terms)])
    assert participants_with(result, "term", "term") == {"Bell's palsy": 3}


@pytest.mark.end_to_end
def test_the_diagram_lists_the_same_reasons_for_every_arm(adsl, monkeypatch):
    """Or one arm's deaths would be shown, and another's lie among the other reasons."""
    placebo, drug = [*"aabbccxx", "Death", "e"], [*"aaaabbbb", "Death", "c"]
    reasons = [reason for pair in zip(placebo, drug, strict=True) for reason in pair]
    result = analyzed(adsl.assign(discontinued="yes", discontinued_reason=reasons))
    boxes = []
    monkeypatch.setattr(flow, "_box", lambda axes, text, *place: boxes.append(text))
    result.report().render(".html")
    assert "\n".join(boxes).count("• Death: 1") == 2


@pytest.mark.parametrize("date", ["2024-02", "2024", "2024---15", "UN-FEB-2024"])
def test_a_partial_date_is_refused_as_one(adsl, adae, date):
    with pytest.raises(at.DataError, match=r"^[^\n]*participant S1.*is a partial date[^\n]*$"):
        analyzed([adsl, adae.assign(AESTDTC=["2024-06-03", date, "3 Jun 2024"])])


def test_an_events_treatment_must_be_its_participants(adsl, adae):
    adae["TRTA"] = ["Placebo", "Placebo", "Drug"]
    with pytest.raises(at.DataError, match=r"participant S1\), column 'TRTA'"):
        analyzed([adsl, adae])
    analyzed([adsl, adae], '[data.adverse_events]\nwhere = { TRTA = ["Placebo", "Drug"] }')
    adsl.loc[1, "TRT01A"] = "Placebo"
    rows = analyzed([adsl, adae]).adverse_events.query("category == 'any'")
    assert rows[["at_risk", "participants"]].to_numpy().tolist() == [[11, 2], [9, 1], [20, 3]]


@pytest.mark.parametrize("is_joined", [False, True])
def test_adsl_says_who_was_never_treated_by_its_flag(adsl, is_joined):
    adsl.loc[[0, 1], "TRT01A"], adsl.loc[0, "SAFFL"] = "", "N"
    data = [adsl.drop(columns="outcome"), adsl[["USUBJID", "outcome"]]] if is_joined else adsl
    result = analyzed(data)
    assert totals(result, "treatment") == {"allocated": 18, "untreated": 1, "not_recorded": 1}
    assert totals(result, "set:safety") == {"included": 19, "excluded": 1}
    assert adsl.loc[0, "TRT01A"] == ""


@pytest.mark.parametrize("has_identifiers", [True, False])
def test_the_flow_accounts_for_everyone_in_adsl(adsl, has_identifiers):
    adsl.loc[:2, "SAFFL"], adsl.loc[:1, ["TRT01P", "TRT01A"]] = "N", "Screen Failure"
    toml = ADAM + 'where = { SAFFL = "Y" }'
    if not has_identifiers:
        adsl, toml = adsl.drop(columns="USUBJID"), toml.replace('participant = "USUBJID", ', "")
    protocol = at.Protocol.from_toml(toml)
    result = at.analyze(protocol, adsl, methods="primary", final=True)
    assert totals(result, "screening") == {"excluded": 2, "randomized": 18}
    assert totals(result, "selection") == {"read": 17, "left_out": 1}
    assert "leaves out 1 randomized participant" in result.disposition.set_notes[0]
    counts = pd.DataFrame({"reason": ["Too young"], "excluded": [7]})
    assert totals(at.progress(protocol, [adsl, counts]), "screening")["excluded"] == 7


def test_a_subgroup_needs_its_column(adsl):
    with pytest.raises(at.DataError, match=r"no column 'SEXX'. Did you mean 'SEX'"):
        analyzed(adsl.assign(SEX="F"), '[analysis]\nsubgroups = ["SEXX"]')


def test_a_cut_says_what_it_cannot_cut(adsl):
    days = pd.date_range("2024-01-01", periods=20)
    protocol = at.Protocol.from_toml(ADAM + '[analysis.sets]\nsafety = { SAFFL = "Y" }')
    adsl = adsl.assign(enrolled=days, observed=days, discontinued="yes")
    notes = at.interim(protocol, adsl, as_of="2024-01-15").disposition.set_notes
    assert "The data cut cannot be applied to what has no date: SAFFL and discontinued." in notes


def test_a_redcap_event_with_no_term_is_not_passed_over(adsl):
    events = pd.DataFrame({"USUBJID": ["S0", "S1"], "ae": ["Rash", ""], "sae": [0, 1]})
    export = pd.concat([adsl, events.assign(redcap_repeat_instrument="harms")])
    columns = '[data.adverse_events]\ncolumns = { term = "ae", serious = "sae" }'
    with pytest.raises(at.DataError, match=r"participant S1\), column 'ae'.*is empty"):
        analyzed(export, columns)
    with pytest.raises(at.DataError, match=r"no column 'aee'. Did you mean 'ae'"):
        analyzed(export, columns.replace('"ae"', '"aee"'))


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("discontinued_reason", ["Moved", ""]),
        ("first_treated", [1, 2]),
        ("in_error", ["x", ""]),
        ("received", ["none", "none", "none", "aspirin"]),
    ],
)
def test_a_column_that_only_has_one_of_our_names_is_not_read(column, values):
    protocol = at.Protocol.from_toml(ADAM.partition("[data]")[0])
    plain = pd.DataFrame({"arm": ["Placebo", "Drug"] * 6, "outcome": [0, 0, 1] * 4})
    result = at.progress(protocol, plain.assign(**{column: (values * 6)[:12]}))
    assert result.flow.empty


def test_a_set_is_tested_against_the_margin():
    """With fixed allocation and one look, as its members alone would be."""
    toml = ADAM.partition("[data]")[0].replace("[20]", "[200]")
    toml += "[decisions]\nsuperiority = { probability = 0.975, margin = -0.1 }\n"
    data = pd.DataFrame({"arm": ["Placebo", "Drug"] * 100, "outcome": [0, 1, 1, 0, 0] * 40})
    data["PPROTFL"] = ["N", "N", "Y", "N"] + ["Y"] * 196
    sets = '[analysis.sets]\nper_protocol = { PPROTFL = "Y" }'
    result = at.analyze(at.Protocol.from_toml(toml + sets), data, methods="primary")
    members = at.Protocol.from_toml(toml.replace("[200]", "[197]"))
    alone = at.analyze(members, data.query("PPROTFL == 'Y'"), methods="primary")
    expected = [each.estimates["margin_p_value"].dropna().item() for each in (result, alone)]
    assert result.sets["margin_p_value"].tolist() == pytest.approx(expected)
    assert expected[0] != pytest.approx(expected[1])
    assert "Margin p, one-sided" in str(result)
