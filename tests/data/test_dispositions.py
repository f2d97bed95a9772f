"""Dispositions, adverse events, deviations and screening counts, as files give them."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.base.disposition import AdverseEvent, Deviation, Disposition, Occurrence
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.reading import read_participants
from tests.helpers import protocol as design

PROTOCOL = at.ready_protocol("starter")
MARCH_1 = 19783.0  # of 2024, in days since 1970


def people(**columns):
    return pd.DataFrame(
        {
            "participant": ["P1", "P2", "P3", "P4"],
            "arm": ["A", "B", "C", "A"],
            "outcome": [1, 0, 1, 0],
            "enrolled": ["2024-03-04", "2024-03-03", "2024-03-02", "2024-03-01"],
            "observed": "2024-03-11",
            **columns,
        }
    )


def mapped(**fields):
    return PROTOCOL.replace(data=at.DataMap(**fields))


def test_each_column_reaches_its_participant_in_order_of_enrollment():
    data = people(
        received=["b", "As assigned", "None", ""],
        first_treated=["2024-03-05", "", "", ""],
        in_error=["", "yes", "no", ""],
        in_error_reason=["", "Under age", "", ""],
        discontinued=["2024-03-06", "", "", "Y"],
        lost=["", "", "2024-03-21", ""],
        withdrawn=[0, 0, 1, 1],
    )
    found = read_participants(PROTOCOL, data)
    assert list(found.dispositions) == [
        Disposition(discontinued=Occurrence(), withdrawn=Occurrence()),
        Disposition("none", lost=Occurrence(MARCH_1 + 20)),
        Disposition("B", in_error=Occurrence(None, "Under age")),
        Disposition("B", MARCH_1 + 4, discontinued=Occurrence(MARCH_1 + 5)),
    ]
    assert found.withdrawn.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "columns",
    [
        {"lost": [0, 1, 0, 2]},
        {"received": ["2024-03-05", "2024-03-06", "", ""]},
        {"discontinued": ["aspirin", "", "warfarin", "no"], "lost": [1.5, 0, 1, 0]},
    ],
)
def test_unrelated_columns_of_the_same_names_are_still_ignored(columns):
    found = read_participants(PROTOCOL, people(**columns))
    assert (found.dispositions, found.withdrawn, found.notes) == (None, None, ())


def test_a_bare_everyday_word_is_read_only_once_it_is_mapped():
    data = people(lost=[0, 1, 0, 0])
    assert read_participants(PROTOCOL, data).withdrawn is None
    assert 'columns = { lost = "lost" }' in " ".join(at.interim(PROTOCOL, data).notes)
    assert read_participants(mapped(columns={"lost": "lost"}), data).withdrawn.sum() == 1


def test_a_heading_in_words_is_not_passed_over_in_silence():
    (note,) = read_participants(PROTOCOL, people(**{"Withdrew consent": "no"})).notes
    assert 'withdrew_consent = "Withdrew consent"' in note
    with pytest.raises(at.DataError, match="Name it forbids_data_use"):
        read_participants(PROTOCOL, people(**{"Forbids data use": "no"}))


def test_a_name_that_the_protocol_uses_keeps_its_meaning():
    data = people(in_error=[0, 0, 1, 0], lost=[1, 0, 0, 1]).rename(columns={"arm": "received"})
    found = read_participants(mapped(columns={"arm": "received"}, baseline=["lost"]), data)
    assert found.withdrawn is None
    assert [each.received for each in found.dispositions] == [None] * 4
    assert found.described["lost"].values.sum() == 2


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"received": ["A", "D", "C", "A"]}, "must be as assigned, none, A, B or C"),
        ({"in_error": ["", "2024-03-02", "", ""]}, "before enrollment"),
        ({"in_error": ["", "2999-03-02", "", ""]}, "still to come"),
        ({"lost": "no", "in_error": ["", "45000", "", ""]}, "must be a date"),
        ({"lost": "no", "lost_reason": ["", "Moved", "", ""]}, "needs a date or yes under lost"),
        ({"forbids_data_use": [0, 1, 0, 0]}, "under withdrew_consent"),
        ({"withdrew_consent": ["2024-03-11", "2024-03-10", "", ""]}, "after consent was withdrawn"),
        ({"received": "none", "first_treated": ["", "2024-03-05", "", ""]}, "none was received"),
    ],
)
def test_a_slip_names_its_participant(columns, problem):
    with pytest.raises(at.DataError, match=rf"row 2 \(participant P2\).*{problem}"):
        read_participants(PROTOCOL, people(**columns))


def test_forbidden_data_are_not_read_even_where_a_blank_is_an_outcome():
    protocol = mapped(outcomes={1: "Y", 0: ""}, baseline=["age"])
    data = people(
        outcome=["Y", "", "Y", ""],
        age=[50, 60, 70, 80],
        withdrew_consent=["2024-03-05", "", "", ""],
        forbids_data_use=["yes", "", "", ""],
    )
    events = pd.DataFrame({"participant": ["P1", "P2"], "term": "Rash"})
    found = read_participants(protocol, [data, events])
    np.testing.assert_array_equal(found.outcome, [0, 1, 0, np.nan])
    np.testing.assert_array_equal(found.described["age"].values, [80, 70, 60, np.nan])
    assert [len(each.adverse_events) for each in found.dispositions] == [0, 0, 1, 0]


def test_a_time_to_an_event_ends_with_consent_and_goes_with_a_ban():
    protocol = design(outcome=at.TimeToEvent(better="longer", unit="days"))
    data = people(time=[7, 9, 5, 5], censored=0, withdrew_consent=["2024-03-10"] * 2 + [""] * 2)
    with pytest.raises(at.DataError, match=r"row 2 \(participant P2\).*after consent"):
        read_participants(protocol, data)
    found = read_participants(protocol, data.assign(forbids_data_use=[0, 1, 0, 0]))
    np.testing.assert_array_equal(found.exposure, [5, 5, np.nan, 7])


ADAE = pd.DataFrame(
    {
        "USUBJID": ["p1", "P1", "P1", "P4"],
        "AEDECOD": ["Rash", "RASH", "Fall", "Sepsis"],
        "AEBODSYS": ["Skin", "Skin", "Injury", ""],
        "AETOXGR": "",
        "AESEV": ["MILD", "MILD", "", "Life threatening"],
        "AESER": ["N", "N", "", "Y"],
        "ASTDT": ["2024-03-05", "2024-03-05", "2023-01-01", "2024-03-21"],
        "TRTEMFL": ["Y", "Y", "", "Y"],
    }
)
EMERGENT = mapped(adverse_events={"where": {"TRTEMFL": "Y"}})
DEVIATIONS = pd.DataFrame(
    {"participant": "P2", "deviation": ["Late", "Dose"], "major": ["minor", 1]}
)
SCREENING = pd.DataFrame(
    {"reason": ["Age", "Declined", "age"], "excluded": [3, 2, 4], "date": ["", "", "2024-04-01"]}
)


def test_further_files_are_told_by_their_columns_in_any_order(tmp_path):
    ADAE.to_csv(tmp_path / "adae.csv", index=False)
    found = read_participants(EMERGENT, [SCREENING, tmp_path / "adae.csv", people(), DEVIATIONS])
    rash = AdverseEvent("RASH", "Skin", "mild", False, MARCH_1 + 4)
    assert [each.adverse_events for each in found.dispositions] == [
        (AdverseEvent("Sepsis", None, "life-threatening", True, MARCH_1 + 20),),
        (),
        (),
        (rash, rash),
    ]
    assert found.dispositions[2].deviations == (Deviation("Late", False), Deviation("Dose", True))
    assert found.screening.excluded == {"Age": 7, "Declined": 2}


def test_codes_of_severity_replace_the_grades():
    events = pd.DataFrame({"participant": "P4", "what": "Rash", "severity": [1, 3]})
    reading = {"columns": {"term": "what"}, "severities": {"severe": 1, "mild": 3}}
    found = read_participants(mapped(adverse_events=reading), [people(), events])
    assert [each.severity for each in found.dispositions[0].adverse_events] == ["severe", "mild"]
    with pytest.raises(at.DataError, match="severities"):
        read_participants(mapped(adverse_events=reading), [people(), events.assign(severity=2)])


@pytest.mark.parametrize(
    ("events", "problem"),
    [
        (ADAE, r"row 3 \(participant P1\).*before enrollment.*TRTEMFL"),
        (ADAE.head(1).assign(USUBJID="P9"), "'P9'.*is not a participant"),
        (ADAE.drop(columns="AEDECOD"), "no column 'term'"),
        (ADAE.head(1).assign(AEDECOD=""), "is empty"),
        (ADAE.head(1).assign(ASTDT=23440), "is not a date"),
        (DEVIATIONS.assign(major=""), "is empty"),
        (DEVIATIONS.drop(columns="major"), r"no column 'major'.*\[data.deviations\]"),
        (SCREENING.assign(excluded=-1), "whole number"),
        (SCREENING.assign(reason="Total"), "twice"),
    ],
)
def test_a_bad_file_of_events_is_refused(events, problem):
    with pytest.raises(at.DataError, match=problem):
        read_participants(PROTOCOL, [people(), events])


def test_a_cut_leaves_out_what_is_dated_later():
    data = people(
        lost=["2024-03-15", "2024-03-16", "yes", ""], lost_reason="", withdrawn=[1, 1, 1, 0]
    )
    whole = read_participants(EMERGENT, [data, ADAE, SCREENING])
    cut = TrialFollowUp.of(EMERGENT, whole).as_of("2024-03-15")
    assert cut.withdrawn.tolist() == [False, True, False, True]
    assert [len(each.adverse_events) for each in cut.dispositions] == [0, 0, 0, 2]
    assert cut.screening.excluded == {"Age": 3, "Declined": 2}


@pytest.mark.parametrize(
    "fields",
    [
        {"adverse_events": {"columns": {"trem": "AETERM"}}},
        {"adverse_events": {"severities": {"mild": 1, "severe": [1, 2]}}},
        {"deviations": {"severities": {"mild": 1}}},
    ],
)
def test_a_bad_mapping_is_refused_with_the_protocol(fields):
    with pytest.raises(at.ProtocolError, match=next(iter(fields))):
        mapped(**fields)
