"""Numbers that may stand for a missing value."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.data.columns.numeric_codes import likely_codes
from adaptrial.data.reading import read_participants
from tests.conduct.trials import started
from tests.helpers import REAL_DATA, protocol, with_control

SCORES = np.arange(35.0, 85)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.r_[SCORES, [-99] * 30], [-99]),
        (np.r_[0:5000:50, -99], [-99]),
        (np.r_[SCORES, 998, 999], [998, 999]),
        (np.r_[SCORES, [-1] * 3, [99] * 3], [-1, 99]),
        (np.r_[-20:20, -999], [-999]),
        (np.r_[SCORES, 99, 5000, -3000], []),
        (np.r_[SCORES, 99], []),
        (np.repeat([-1, 0, 1], 20), []),
        (np.repeat([0, 33, 66, 99], 20), []),
        (np.repeat(np.arange(-9, 3), 3), []),
    ],
)
def test_a_code_is_written_like_one_and_lies_apart(values, codes):
    assert likely_codes(values.astype(float)) == codes


def test_heavy_tails_are_seldom_taken_for_codes():
    rng = np.random.default_rng(1)
    samples = [*rng.lognormal(2, 1.5, (500, 60)), *(10 * rng.standard_t(2, (500, 60)))]
    assert sum(bool(likely_codes(each.round())) for each in samples) <= 5


@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real data are not here")
def test_no_real_column_is():
    for path in REAL_DATA.glob("*.csv"):
        for name, column in pd.read_csv(path).select_dtypes("number").items():
            assert not likely_codes(column.to_numpy(float)), (path.name, name)


def design(**data):
    outcome = at.Normal(better="lower", visits=["early", "late"], covariates=["age"])
    sleep = at.Endpoint("sleep", at.Normal(better="higher"))
    return protocol(with_control("AB"), [50], outcome=outcome, endpoints=[sleep], data=data)


def with_code(column):
    data = pd.DataFrame(dict.fromkeys(["outcome", "early", "sleep", "age"], SCORES))
    data.loc[[3, 4], column] = -99
    return data.assign(arm=["A", "B"] * 25)


@pytest.mark.parametrize(
    ("column", "mapping"),
    [
        ("outcome", lambda code: {"missing": [code]}),
        ("early", lambda code: {"missing": [code]}),
        ("age", lambda code: {"missing": {"age": code}}),
        ("sleep", lambda code: {"endpoints": {"sleep": {"missing": [code]}}}),
    ],
)
def test_it_is_refused_until_the_protocol_says_what_it_is(column, mapping):
    data = with_code(column)
    with pytest.raises(at.DataError, match=rf"rows 4 and 5, column '{column}' \('-99'\): lies"):
        read_participants(design(), data)
    for code, expected in ((-99, np.nan), ("", -99)):
        found = read_participants(design(**mapping(code)), data)
        own = found.covariates["age"].values if column == "age" else None
        own = found.for_endpoint(column).outcome if own is None else own
        np.testing.assert_equal(own[3], expected)


def test_a_ledger_refuses_such_a_file_and_notes_a_single_value(tmp_path):
    trial = started(tmp_path, protocol(with_control("AB"), [50], outcome=at.Normal(better="lower")))
    names = [f"P{number}" for number in range(12)]
    for name in names:
        trial.randomize(name)
    with pytest.raises(at.DataError, match="looks like a code"):
        trial.record(pd.DataFrame({"participant": names, "outcome": [*SCORES[:11], -99]}))
    trial.record(pd.DataFrame({"participant": names[:11], "outcome": SCORES[:11]}))
    trial.record(pd.DataFrame({"participant": names[11:], "outcome": -99}))
    for data in (trial, trial.export()[0]):
        notes = at.analyze(trial.protocol, data, methods="primary").notes
        assert any("is -99 for 1 participant" in note for note in notes)
