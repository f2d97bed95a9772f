"""`draft_protocol` and `init --from`. The real trials' figures are from R 4.5.3."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adaptrial as at
from adaptrial.data.drafting.entries import Entry, Open, comment, commented_out, lines_of
from adaptrial.data.reading import read_participants
from tests.data import test_cdisc_pilot as pilot
from tests.data.test_joining import EXAMPLES
from tests.helpers import REAL_DATA

ADAM = [EXAMPLES / f"{name}.csv" for name in ("adsl", "adtte", "adqs", "adae")]


def frame(**columns):
    return pd.DataFrame({"group": ["Placebo", "Drug"] * 3, **columns})


def open_fields(data, **options):
    return {choice.partition(":")[0] for choice in at.draft_protocol(data, **options).open_choices}


def read(data, **options):
    draft = at.draft_protocol(data, **options)
    assert (draft.open_choices, draft.problem) == ((), None)
    return read_participants(draft.protocol, data)


FLAGS, TIMES = [1, 0, 0, 1, 1, 0], [3.5, 1, 4, 1, 5, 9]


@pytest.mark.parametrize(
    ("data", "field"),
    [
        (frame(died=FLAGS).assign(group=["A", "B"] * 3), "arms.control"),
        (frame(died=FLAGS).assign(group=["X + placebo", "X + Y"] * 3), "arms.control"),
        (frame(died=FLAGS).assign(group=["placebo", "sham", "Y"] * 2), "arms.control"),
        (pd.DataFrame({"arm": ["Placebo", "Drug"] * 9 + ["Drg"], "outcome": 1.5}), "arms.name"),
        (frame(died=FLAGS, relapsed=FLAGS[::-1]), "data.columns.outcome"),
        (frame(outcome=[0, 1, 2, 3, 4, 9]), "outcome.type"),
        (frame(outcome=FLAGS, days=TIMES), "outcome.type"),
        (frame(outcome=[1, 2] * 3), "data.outcomes"),
        (frame(outcome=["Dead", "Alive"] * 3), "data.outcomes"),
        (frame(outcome=["Y", ""] * 3), "data.outcomes"),
        (frame(time=TIMES, status=FLAGS), "outcome.unit"),
        (frame(outcome=FLAGS, propensity=[0.5] * 4 + [0.3, 0.7]), "schedule"),
        (frame(outcome=FLAGS, treatment=["a", "b"] * 3), "data.columns.arm"),
        (pd.DataFrame({"TRT01A": ["Placebo", "Drug"] * 3, "outcome": FLAGS}), "data.columns.arm"),
        (ADAM, "data.where.PARAMCD"),
    ],
)
def test_what_changes_the_answer_is_left_open_and_refused(data, field):
    assert {field, "outcome.better"} <= open_fields(data)
    with pytest.raises(at.ProtocolError, match=rf"{field}: is still open\. Choose"):
        _ = at.draft_protocol(data).protocol


def test_a_flag_named_cens_may_mean_either():
    data, options = frame(cens=FLAGS, days=TIMES), {"outcome": "cens", "time": "days"}
    assert open_fields(data, **options, better="longer") == {"data.outcomes"}
    found = read(data, **options, better="longer", event=0)
    assert found.outcome.tolist() == [1 - flag for flag in FLAGS]


def test_a_third_code_is_not_taken_for_no_event():
    data = frame(outcome=["Dead", "Alive", "Unknown"] * 2)
    options = {"type": "binary", "event": "dead", "better": "lower"}
    assert open_fields(data, **options) == {"data.outcomes"}
    np.testing.assert_equal(read(data, **options, missing=["Unknown"]).outcome, [1, 0, np.nan] * 2)


def test_the_draft_is_the_same_whoever_had_the_outcomes():
    outcomes = [1.5, 9.5] * 3, [9.5, 1.5] * 3
    assert len({at.draft_protocol(frame(pain=each)).text for each in outcomes}) == 1


@pytest.mark.end_to_end
def test_adam_reads_as_under_the_manuals_protocol():
    expected = read_participants(at.Protocol.load(EXAMPLES / "adam.toml"), ADAM)
    found = read(ADAM[::-1], parameter="os", better="longer")
    for name in ("arm", "outcome", "exposure", "enrolled"):
        np.testing.assert_equal(getattr(found, name), getattr(expected, name))
    assert found.dispositions == expected.dispositions
    assert list(found.described) == ["AGE", "SEX"]
    assert open_fields(ADAM, parameter="PAIN", type="normal", better="lower") == {
        "data.columns.outcome",
        "data.where.AVISIT",
    }
    pain = read(ADAM, parameter="PAIN", outcome="CHG", visits="Week 24", better="lower")
    np.testing.assert_equal(pain.outcome, expected.further["pain"].outcome)


@pytest.mark.end_to_end
def test_a_further_parameter_works_once_its_comments_are_removed():
    text = at.draft_protocol(ADAM[:2], outcome="OS", better="longer").text
    settled, _, further = text.partition("its lines.\n")
    further = re.sub(r"(?m)^# ", "", further.partition("# Other columns")[0])
    protocol = at.Protocol.from_toml(settled + re.sub(r"<choose: .*>", "longer", further))
    expected = read_participants(at.Protocol.load(EXAMPLES / "adam.toml"), ADAM).further["pfs"]
    found = read_participants(protocol, ADAM[:2]).further["pfs"]
    np.testing.assert_equal(found.exposure, expected.exposure)


def test_redcap_reads_as_under_the_manuals_protocol():
    path, options = EXAMPLES / "redcap.csv", {"outcome": "pain", "type": "normal", "control": 1}
    assert open_fields(path, **options, better="lower") == {"data.where.redcap_event_name"}
    found = read(path, **options, better="lower", visits="week_12")
    expected = read_participants(at.Protocol.load(EXAMPLES / "redcap.toml"), path)
    np.testing.assert_equal([found.arm, found.outcome], [expected.arm, expected.outcome])
    assert found.dispositions == expected.dispositions


def test_a_value_at_baseline_alone_is_not_taken_for_the_outcome():
    data = pd.DataFrame(
        {
            "record_id": [1, 1, 2, 2],
            "redcap_event_name": ["baseline_arm_1", "week_4_arm_1"] * 2,
            "group": ["placebo", "", "drug", ""],
            "pain": [1.5, None, 2.5, None],
            "seen": [None, 1, None, 1],
        }
    )
    assert open_fields(data, outcome="pain", type="normal", better="lower") == {
        "data.where.redcap_event_name"
    }


def test_it_says_why_the_files_cannot_be_read():
    draft = at.draft_protocol(frame(outcome=["1.5", "2", "3", "4", "x", "6"]), better="lower")
    assert "row 5" in draft.problem
    assert "Left to correct" in str(draft)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": "grp"}, "arm: there is no column 'grp'. Did you mean 'group'"),
        ({"control": "none"}, "control: there is no arm 'none'"),
        ({"outcome": "dead"}, "outcome: there is no column 'dead'"),
        ({"better": "longer"}, "better: 'longer' is not known"),
        ({"parameter": "OS"}, "parameter: the outcome is in no file with PARAMCD"),
        ({"visits": "Week 4"}, "visits: the outcome's file has no column of visits"),
        ({"event": 2}, "event: column 'died' has no '2'"),
        ({"event": 1, "type": "count"}, "event: an outcome of the type count has none"),
        ({"covariates": ["age"]}, "covariates: there is no column 'age'"),
        ({"participant": "id"}, "participant: there is no column 'id'"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(options, message):
    with pytest.raises(at.InputError, match=message):
        at.draft_protocol(frame(died=FLAGS), **options)


TEXT = st.text(st.sampled_from([*"a1 .#=[]{}'\"\\\n\r\t\0\x1b\x7f\x85\u2028\u202eé中😀"]))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(TEXT, TEXT, TEXT)
def test_any_text_stays_text(name, value, why):
    entries = [Entry("data.where", name, [value], why), Entry("outcome", "type", Open(why))]
    lines = list(lines_of(entries))
    text = "\n".join([comment(value), *lines, *commented_out(lines)])
    fields = tomllib.loads(text)
    assert fields["data"] == {"where": {name: [value]}}
    assert list(fields) == ["outcome", "data"]
    assert text.replace("\n", "").isprintable()


def test_names_from_a_file_cannot_add_fields():
    arm, column = 'x" # \\', 'y\n[schedule]\nlooks = [3] # "\x1b'
    data = frame(outcome=FLAGS, **{column: TIMES}).assign(group=["Placebo", arm] * 3)
    draft = at.draft_protocol(data, better="lower")
    assert draft.protocol.arm_names == ("Placebo", arm)
    assert "schedule" not in tomllib.loads(draft.text)


@pytest.mark.end_to_end
def test_the_command_line(run, tmp_path):
    status, output, _ = run("init", "--from", *ADAM, "--parameter", "OS")
    assert status == 0
    assert "Left to choose" in output
    status, _, error = run("analyze", "protocol.toml", *ADAM)
    assert status == 2
    assert "protocol.toml: outcome.better: is still open" in error
    before = (tmp_path / "protocol.toml").read_bytes()
    assert "exists already" in run("init", "--from", *ADAM)[2]
    assert (tmp_path / "protocol.toml").read_bytes() == before
    run("init", "os.toml", "--from", *ADAM, "--parameter", "OS", "--better", "longer")
    assert "a constant ratio" in " ".join(run("check", "os.toml")[1].split())
    assert "--from: is needed" in run("init", "other.toml", "--better", "lower")[2]
    assert "--design" in run("init", "other.toml", "--from", ADAM[0], "--design", "starter")[2]
    assert sorted(path.name for path in tmp_path.glob("*.toml")) == ["os.toml", "protocol.toml"]


def estimates(data, **options):
    protocol = at.draft_protocol(data, **options).protocol
    result = at.analyze(protocol, data, methods="primary", approximation="laplace")
    rows = [row for row in result.rows if row.versus and row.scale == protocol.scale]
    assert all(row.valid for row in rows)
    return [row.estimate for row in rows]


@pytest.mark.end_to_end
@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real data are not here")
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("indo_rct", {}, [27 / 295 - 52 / 307]),
        ("strep_tb", {"outcome": "rad_num", "type": "ordinal"}, [np.exp(1.6928)]),
        ("anorexia", {"outcome": "Postwt", "covariates": ["Prewt"]}, [4.0971, 8.6601]),
        (
            "isis2",
            {"arm": "aspirin", "control": 0, "outcome": "deaths"},
            [804 / 8587 - 1016 / 8600],
        ),
        (
            "fev_visits",
            {"covariates": ["FEV1_BL"], "visits": ["VIS1", "VIS2", "VIS3", "VIS4"]},
            [5.012058],
        ),
    ],
)
def test_real_trials(name, options, expected):
    found = estimates(REAL_DATA / f"{name}.csv", better="higher", **options)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.end_to_end
@pytest.mark.skipif(not pilot.FOLDER.is_dir(), reason="set ADAPTRIAL_CDISC_PILOT to the ADaM files")
def test_the_cdisc_pilot():
    """`coxph`, on the high and on the low dose with placebo."""
    found = estimates(pilot.FILES, parameter="TTDE", better="longer")
    assert found == pytest.approx([4.92021824, 4.07702742], rel=1e-8)


def longitudinal(baseline="baseline", suffix="_arm_{}"):
    """All are screened in REDCap's first arm, and record 99 goes no further."""
    rows = [(99, "screening" + suffix.format(1), None)]
    for record in range(1, 25):
        own = suffix.format(1 + record % 2)
        rows += [(record, "screening" + suffix.format(1), None)]
        for step, event in enumerate([baseline, "week_4", "week_12"]):
            rows += [(record, event + own, 50.5 + record + step)]
    return pd.DataFrame(rows, columns=["record_id", "redcap_event_name", "pain"])


PAIN = {"outcome": "pain", "visits": "week_12", "better": "lower", "control": 1}


@pytest.mark.parametrize(
    ("suffix", "options", "names"),
    [
        ("_arm_{}", {}, ("arm_1", "arm_2")),
        ("_arm_{}", {"arm": "redcap_event_name", "visits": ["week_4", "week_12"]}, None),
        (" (Arm {0}: Dose {0})", {}, ("Dose 1", "Dose 2")),
    ],
)
def test_redcaps_own_arms_and_the_outcome_at_baseline(suffix, options, names):
    data, options = longitudinal(suffix=suffix), PAIN | options | {"covariates": ["pain"]}
    found, records = read(data, **options), np.arange(1, 25)
    assert at.draft_protocol(data, **options).protocol.arm_names == (names or ("arm_1", "arm_2"))
    np.testing.assert_equal(found.arm, records % 2)
    np.testing.assert_equal(found.outcome, 52.5 + records)
    np.testing.assert_equal(found.covariates["pain_at_baseline"].values, 50.5 + records)


def test_a_baseline_visit_is_not_guessed():
    fields = open_fields(longitudinal("first"), **PAIN, covariates=["pain"])
    assert fields == {"data.baseline_where.redcap_event_name"}


def test_a_likely_code_for_a_missing_value_is_open():
    data = longitudinal()
    data.loc[[2, 8], "pain"] = -99
    assert open_fields(data, **PAIN) == {"data.missing"}
    found = read(data, **PAIN, covariates=["pain"], missing=[-99])
    assert np.isnan(found.outcome[1])
    assert np.isnan(found.covariates["pain_at_baseline"].values[0])
    counts = pd.DataFrame({"arm": ["Placebo", "Drug"] * 6, "outcome": [*range(11), -99]})
    assert open_fields(counts, better="lower") == {"outcome.type", "data.missing"}


def test_numbered_categories_are_settled_or_open():
    data = pd.DataFrame({"arm": ["Placebo", "Drug"] * 15, "outcome": np.arange(30) + 0.5})
    data = data.assign(SITEID=[701, 702, 710] * 10, stage=[1, 2, 3] * 10, sex=[1, 2, 2] * 10)
    data = data.assign(years=np.arange(30), ward=np.arange(30).astype(str))
    found = read(data, better="lower", outcome="outcome", covariates=["SITEID", "years"])
    assert found.covariates["SITEID"].levels == ("701", "702", "710")
    assert found.covariates["years"].levels is None
    assert found.described["sex"].levels == ("1", "2")
    for name in ("stage", "ward"):
        assert open_fields(data, better="lower", covariates=[name]) == {"outcome.categorical"}
