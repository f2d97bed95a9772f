"""The allowed values of baseline columns."""

import pandas as pd
import pytest

import adaptrial as at
from adaptrial.data.reading import read_participants

ALLOWED = {"age": {"min": 18, "max": 90}, "stage": [1, 2, 3], "test": ["+", "-", "NA"], "BMI": {}}
DATA = pd.DataFrame(
    {
        "participant": ["P1", "P2", "P3"],
        "arm": ["A", "B", "C"],
        "outcome": [1, 0, 1],
        "age": [18, 90, None],
        "stage": ["01", "3", ""],
        "test": ["-", "NA", ""],
        "BMI": [1, 500, 20],
    }
)


def protocol(baseline=ALLOWED):
    starter = at.ready_protocol("starter")
    adjusted = starter.analysis.replace(covariates=["age"])
    return starter.replace(data=at.DataMap(baseline=baseline), analysis=adjusted)


def test_the_table_is_saved_and_described_but_stays_out_of_the_fingerprint():
    design = protocol()
    assert at.Protocol.from_toml(design.to_toml()) == design
    assert design.fingerprint == protocol(list(ALLOWED)).fingerprint
    assert design.described == ("stage", "test", "BMI")
    assert "age (a number from 18 to 90)" in " ".join(str(design.describe()).split())


def test_listed_categories_are_categories_whatever_they_look_like():
    described = read_participants(protocol(), DATA).described
    assert described["stage"].labels == ("1", "3")
    assert described["test"].labels == ("-", "NA")
    assert described["BMI"].labels is None


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("age", 90.5, "a number from 18 to 90"),
        ("age", "old", "a number from 18 to 90"),
        ("stage", 4, "1, 2 or 3"),
    ],
)
def test_another_value_is_refused_for_a_covariate_too(column, value, problem):
    data = DATA.astype(object)
    data.loc[1, column] = value
    with pytest.raises(at.DataError, match=rf"participant P2\), column '{column}'.*{problem}"):
        read_participants(protocol(), data)


@pytest.mark.parametrize(
    "baseline",
    [{"age": {"min": 90, "max": 18}}, {"age": {"least": 1}}, {"age": 5}, {"AGE": {"min": 1}}],
)
def test_bad_limits_are_refused_with_the_protocol(baseline):
    with pytest.raises(at.ProtocolError, match="baseline"):
        protocol(baseline)
