"""Files that are joined by participant, and `[data] where`. The truth is a join made by hand."""

import hashlib
import io
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.data.reading import read_participants
from tests.helpers import ROOT, protocol

EXAMPLES = ROOT / "docs" / "examples"
ADAM = at.Protocol.load(EXAMPLES / "adam.toml")
FILES = [EXAMPLES / f"{name}.csv" for name in ("adsl", "adtte", "adqs", "adae")]
NORMAL = at.Normal(better="lower")
COLUMNS = {"participant": "USUBJID", "arm": "TRT01P", "outcome": "AVAL"}


def frame(*lines):
    return pd.read_csv(io.StringIO("\n".join(lines)), dtype=str, keep_default_na=False)


ADSL = frame("USUBJID,TRT01P,ITTFL,SEX", "1,A,Y,F", "2,B,Y,M", "3,A,Y,F", "4,B,N,M")
BDS = frame(
    "USUBJID,PARAMCD,AVISIT,AVAL,BASE,DTYPE,SEX",
    *("2,X,Week 8,21,20,,M", "2,X,Week 24,22,20,,M", "2,Y,Week 24,7,6,,M"),
    *("1,X,Week 8,11,10,,F", "1,X,Week 24,12,10,,F", "1,Y,Week 8,5,4,,F"),
    *("3,X,Week 8,31,30,,F", "3,X,Week 24,31,30,LOCF,F"),
)
WEEK_24 = {"PARAMCD": "X", "AVISIT": "Week 24", "DTYPE": ""}


def design(where=WEEK_24, outcome=NORMAL, columns=COLUMNS, endpoints=None, maps=None, **data):
    data = at.DataMap(columns=columns, where=where, endpoints=maps, **data)
    return protocol("AB", [4], outcome=outcome, endpoints=endpoints, data=data)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, np.array(expected, float))


def test_a_participant_with_no_record_is_missing_and_not_gone():
    found = read_participants(design(), [ADSL, BDS])
    assert_same(found.outcome, [12, 22, None, None])
    assert_same(found.arm, [0, 1, 0, 1])


def test_that_holds_in_one_file_whose_participants_each_have_one_row():
    rows = frame("USUBJID,TRT01P,AVISIT,AVAL", "1,A,Week 8,1", "2,B,Week 24,2")
    assert_same(read_participants(design({"AVISIT": "week 24"}), rows).outcome, [None, 2])


def test_a_flag_of_the_participant_selects_participants_and_says_so():
    found = read_participants(design({**WEEK_24, "ITTFL": "Y"}), [ADSL, BDS])
    assert_same(found.outcome, [12, 22, None])
    assert found.notes == ('Left out by [data] where = { ITTFL = "Y" }: 1 participant.',)


def test_a_flag_that_only_the_file_of_outcomes_has_selects_records():
    outcomes = frame("USUBJID,AVAL,valid", "1,5,Y", "2,6,N")
    found = read_participants(design({"valid": "Y"}), [ADSL, outcomes])
    assert_same(found.outcome, [5, None, None, None])


def test_rows_with_no_identifier_are_filtered():
    rows = frame("arm,outcome,site", "A,1,01", "B,2,2", "B,3,1", "A,4,")
    found = read_participants(design({"site": [1, ""]}, columns=None), rows)
    assert_same(found.outcome, [1, 3, 4])


def test_imputed_records_are_read_only_if_asked_for():
    with pytest.raises(at.DataError, match=r'row 8 \(participant 3\).*DTYPE = \["", "LOCF"\]'):
        read_participants(design({"PARAMCD": "X", "AVISIT": "Week 24"}), [ADSL, BDS])
    found = read_participants(design({**WEEK_24, "DTYPE": ["", "LOCF"]}), [ADSL, BDS])
    assert_same(found.outcome, [12, 22, 31, None])
    assert "1 derived value (DTYPE 'LOCF')" in found.notes[0]


def two_parameters(first, second, **columns):
    return design(
        outcome=NORMAL.replace(covariates=[first]),
        columns=COLUMNS | columns,
        endpoints=[at.Endpoint("y", NORMAL.replace(covariates=[second]))],
        maps={
            "y": {"where": {"PARAMCD": "Y", "AVISIT": "Week 24"}, "columns": {"outcome": "AVAL"}}
        },
    )


def test_each_parameter_has_its_own_baseline_even_with_no_final_visit():
    found = read_participants(two_parameters("x0", "y0", x0="BASE", y0="BASE"), [ADSL, BDS])
    assert_same(found.covariates["x0"].values, [10, 20, 30, None])
    assert_same(found.covariates["y0"].values, [4, 6, None, None])
    assert_same(found.for_endpoint("y").outcome, [None, 7, None, None])
    with pytest.raises(at.DataError, match="Each parameter has its own"):
        read_participants(two_parameters("BASE", "BASE"), [ADSL, BDS])


def test_visits_come_from_the_records_of_one_parameter():
    outcome = at.Normal(better="lower", visits=["week_8", "week_24"])
    plan = design({"PARAMCD": "X", "DTYPE": ""}, outcome, COLUMNS | {"visit": "AVISIT"})
    found = read_participants(plan, [ADSL, BDS])
    assert_same(found.outcome, [12, 22, None, None])
    assert_same(found.for_endpoint("week_8").outcome, [11, 21, 31, None])


def test_a_file_of_visits_may_repeat_an_endpoint_that_has_none():
    rows = frame("USUBJID,visit,score,bled", "1,a,1,1", "1,b,2,1", "2,a,3,0", "2,b,4,")
    outcome = at.Normal(better="lower", visits=["a", "b"])
    bled = at.Endpoint("bled", at.Binary(better="lower"))
    plan = design({"ITTFL": "Y"}, outcome, COLUMNS | {"outcome": "score"}, [bled])
    assert_same(read_participants(plan, [ADSL, rows]).for_endpoint("bled").outcome, [1, 0, None])


def test_a_frame_is_named_for_its_place_among_all():
    events = frame("USUBJID,AEDECOD", "1,Rash")
    with pytest.raises(at.DataError, match=r"DataFrame_3, row 1 \(participant 1\)"):
        read_participants(design(None), [events, ADSL, frame("USUBJID,AVAL", "1,x")])
    assert not ADSL.attrs


def test_an_endpoint_that_adam_copies_to_each_record_needs_no_visit():
    death = at.Endpoint("DTHFL", at.Binary(better="lower"))
    rows = BDS.assign(DTHFL=np.where(BDS.USUBJID == "3", "Y", "N"))
    found = read_participants(design(endpoints=[death]), [ADSL, rows])
    assert_same(found.for_endpoint("DTHFL").outcome, [0, 0, 1, None])


def test_no_row_is_not_the_empty_cell_that_means_no():
    plan = design(None, at.Binary(better="lower"), outcomes={1: "Y", 0: ""})
    found = read_participants(plan, [ADSL, frame("USUBJID,AVAL", "1,Y", "2,")])
    assert_same(found.outcome, [1, 0, None, None])


def test_screen_failures_are_left_out_even_of_one_file():
    rows = frame(
        "USUBJID,ARM,TRT01P,AVAL",
        *("1,A,A,1", "2,Screen Failure,,", "3,B,B,", "4,Screen Failure,Screen Failure,"),
    )
    found = read_participants(design(None), rows)
    assert_same(found.outcome, [1, None])
    assert "never randomized: 2 records" in found.notes[0]
    with pytest.raises(at.DataError, match=r"row 2 \(participant 2\).*is not an arm"):
        read_participants(design(None), rows.assign(AVAL=["1", "2", "", ""]))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (None, r"parameters \('X' and 'Y'\).*where = { PARAMCD = \"X\" }"),
        ({"PARAMCD": "X"}, r"differ in 'AVISIT'.*{ PARAMCD = \"X\", AVISIT = \"Week 24\" }"),
        ({"PARAMCD": "Z"}, r"no row has 'Z' in column 'PARAMCD'.*Choose from 'X' or 'Y'"),
        ({"PARAMCD": "X", "AVISIT": "Week 2"}, r"Choose from 'Week 8' or 'Week 24'"),
        ({"PARMCD": "X"}, r"no column 'PARMCD'.*Did you mean 'PARAMCD'"),
        ({**WEEK_24, "ITTFL": "yes"}, r"no participant is left.*Choose from 'Y' or 'N'"),
    ],
)
def test_a_where_that_does_not_choose_one_record(where, message):
    with pytest.raises(at.DataError, match=message):
        read_participants(design(where), [ADSL, BDS])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,X,Week 8,1,1,,F", r"b\.csv: row 10, column 'USUBJID' \('9'\): is not in .*a\.csv"),
        ("4,X,Week 24,x,1,,M", r"b\.csv, row 10 \(participant 4\), column 'AVAL' \('x'\)"),
        ("4,X,Week 8,1,1,,F", r"a\.csv: row 5 \(participant 4\).*'SEX'.*row 10 of .*b\.csv"),
        ("1,X,Week 24,12,10,,F", r"b\.csv: rows 6 and 10.*No column tells them apart"),
        (",X,Week 8,1,1,,F", r"b\.csv: row 10.*is empty"),
    ],
)
def test_an_error_names_the_file_and_its_own_row(row, message, tmp_path):
    ADSL.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").write_text(BDS.to_csv(index=False) + row)
    with pytest.raises(at.DataError, match=message):
        read_participants(design(baseline=["SEX"]), [tmp_path / "b.csv", tmp_path / "a.csv"])


def test_one_file_with_no_where_proposes_it():
    rows = frame("USUBJID,TRT01P,AVISIT,AVAL", "1,A,Week 8,1", "1,A,Week 24,2")
    with pytest.raises(at.DataError, match=r'\[data\] where = { AVISIT = "Week 24" }'):
        read_participants(design(None), rows)


def test_one_file_does_not_show_the_order_of_days_and_months_in_another():
    dates = {"enrolled": "on", "observed": "seen"}
    arms = frame("USUBJID,TRT01P,on", "1,A,25/01/2024")
    with pytest.raises(at.DataError, match="cannot be told apart"):
        read_participants(
            design(None, columns=COLUMNS | dates),
            [arms, frame("USUBJID,AVAL,seen", "1,1,03/04/2024")],
        )


def test_two_lists_of_arms_must_have_one_order():
    with pytest.raises(at.DataError, match="order of enrollment is not known"):
        read_participants(design(), [ADSL, ADSL[::-1], BDS])


@pytest.mark.parametrize(
    ("data", "message"), [([], "1 to 100 files"), ([ADSL, 3], "got int"), (FILES[:1] * 2, "twice")]
)
def test_bad_lists(data, message):
    with pytest.raises(at.DataError, match=message):
        at.progress(design(), data)


def test_the_example_equals_its_join_by_hand():
    adsl, adtte, adqs, _ = map(pd.read_csv, FILES)
    wide = adsl[adsl.ITTFL == "Y"].set_index("USUBJID")
    for code, prefix in (("OS", ""), ("PFS", "pfs_")):
        own = adtte[code == adtte.PARAMCD].set_index("USUBJID")
        wide[[f"{prefix}{role}" for role in ("time", "censored", "ended")]] = own[
            ["AVAL", "CNSR", "ADT"]
        ]
    wide["pain"] = adqs[(adqs.AVISIT == "Week 24") & adqs.DTYPE.isna()].set_index("USUBJID").CHG
    wide["BASE"] = adqs.groupby("USUBJID").BASE.first()
    plain = ADAM.replace(data=at.DataMap(columns={"arm": "TRT01P", "enrolled": "RANDDT"}))
    orders = list(permutations(FILES))[::7]
    assert {read_participants(ADAM, each).hash for each in orders} == {
        read_participants(plain, wide).hash
    }


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.permutations(range(len(BDS))), st.integers(1, len(BDS) - 1), st.permutations(range(3)))
def test_neither_the_order_of_records_nor_their_division_into_files_matters(rows, cut, order):
    files = [ADSL, BDS.iloc[rows[:cut]], BDS.iloc[rows[cut:]]]
    found = read_participants(design(baseline=["SEX"]), [files[k] for k in order])
    assert_same(found.outcome, [12, 22, None, None])


def test_a_result_names_each_file_with_its_hash():
    running = ADAM.replace(schedule=at.Schedule([40]))
    first, second = (at.progress(running, each) for each in (FILES, FILES[::-1]))
    assert first.to_dict() == second.to_dict()
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in FILES}
    assert first.to_dict()["data"]["files"] == hashes
    assert first.recipe.command().endswith("adae.csv adqs.csv adsl.csv adtte.csv")


@pytest.mark.end_to_end
@pytest.mark.parametrize("function", [at.progress, at.interim])
def test_a_bundle_of_files_and_frames_is_reproduced(function, tmp_path):
    ADSL.to_csv(tmp_path / "adsl.csv", index=False)
    function(design(), [BDS, tmp_path / "adsl.csv", BDS[["USUBJID"]]]).report().bundle(
        tmp_path / "bundle.zip"
    )
    found = at.reproduce(tmp_path / "bundle.zip")
    assert found.ok, found


def started(plan, path):
    trial = at.Trial.start(path / "trial.db", plan)
    trial.randomize_all(["1", "2", "3"])
    return trial


def test_a_ledger_takes_any_endpoint_and_its_export_is_read_back(tmp_path):
    plan = two_parameters("x0", "y0", x0="BASE", y0="BASE")
    trial = started(plan, tmp_path)
    trial.record(BDS[BDS.PARAMCD == "Y"])
    trial.record([ADSL[:3].drop(columns="TRT01P"), BDS[BDS.PARAMCD == "X"]])
    assert "already" in str(trial.record(BDS))
    assert "already" in str(trial.record(BDS[BDS.AVAL != "12"], reason="a row is not a blank"))
    export = trial.export()[0]
    found = read_participants(plan, export)
    assert_same(found.outcome, [12, 22, None])
    assert_same(found.for_endpoint("y").outcome, [None, 7, None])
    assert_same(found.covariates["x0"].values, [10, 20, 30])
    assert_same(found.covariates["y0"].values, [4, 6, None])
    assert "already" in str(trial.record(export))


def test_the_manual_shows_the_examples_own_protocols():
    page = (ROOT / "docs" / "adam-redcap.md").read_text(encoding="utf-8")
    for name in ("adam.toml", "redcap.toml"):
        assert (EXAMPLES / name).read_text(encoding="utf-8") in page


def test_the_command_line_records_several_files(run, tmp_path):
    started(design({**WEEK_24, "ITTFL": "Y"}), tmp_path)
    ADSL.drop(columns="TRT01P").to_csv("adsl.csv", index=False)
    BDS.to_csv("bds.csv", index=False)
    status, output, _ = run("trial", "record", "trial.db", "bds.csv", "adsl.csv")
    assert (status, "values for 2 participants" in output, "Left out" in output) == (0, True, True)
