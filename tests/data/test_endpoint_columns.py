"""Files with several endpoints: their columns, their mapping, and what is refused."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.data.parsing.spelling import as_in_file
from adaptrial.data.reading import read_participants

BLEEDING = at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")
SURVIVAL = at.Endpoint("os", at.TimeToEvent(better="longer"))
DAYS = at.Endpoint("days", at.Normal(better="higher"))
PLAIN = pd.DataFrame(
    {
        "participant": ["P1", "P2", "P3", "P4"],
        "arm": ["A", "B", "A", "B"],
        "outcome": [1, 0, 0, None],
        "bleeding": [0, 1, None, 0],
        "os_time": [5.0, 9, 7, 2],
        "os_event": [1, 0, 1, 0],
        "enrolled": [3, 1, 2, 4],
    }
)
MAPPED = {
    "bleeding": {
        "columns": {"outcome": "BLEEDFL"},
        "outcomes": {"1": "Major", "0": ["None", "Minor"]},
        "missing": "ND",
    },
    "os": {"columns": {"time": "OSDY", "censored": "OSCNSR"}},
}


def design(endpoints=(BLEEDING, SURVIVAL), **more):
    fields = {
        "arms": [at.Arm("A", control=True), "B"],
        "outcome": at.Binary(better="lower", unit="days"),
        "schedule": at.Schedule([200]),
    }
    return at.Protocol(endpoints=endpoints or None, **fields | more)


def test_each_endpoint_is_read_in_order_of_enrollment():
    people = read_participants(design(), PLAIN)
    np.testing.assert_array_equal(people.for_endpoint("bleeding").outcome, [1, np.nan, 0, 0])
    np.testing.assert_array_equal(people.for_endpoint("os").ends, [10, 9, 8, 6])
    assert people.for_endpoint("os").rows.tolist() == [2, 3, 1, 4]


def test_the_hash_covers_every_endpoint_and_no_spelling():
    plain, mapped = read_participants(design(), PLAIN), design(data={"endpoints": MAPPED})
    spelled = PLAIN.drop(columns=["bleeding", "os_time", "os_event"]).assign(
        BLEEDFL=["minor", "Major", "ND", "None"], OSDY=PLAIN["os_time"], OSCNSR=[0, 1, 0, 2]
    )
    assert at.Protocol.from_toml(mapped.to_toml()) == mapped
    for frame in (spelled, as_in_file(PLAIN, mapped)):
        assert read_participants(mapped, frame).hash == plain.hash
    for changed in ({"bleeding": [0, 1, 0, 0]}, {"os_time": [5, 9, 7, 3]}):
        assert read_participants(design(), PLAIN.assign(**changed)).hash != plain.hash


def test_two_endpoints_may_read_one_column():
    good = at.Endpoint("good", at.Binary(better="higher"))
    codes = {"columns": {"outcome": "mrs"}, "outcomes": {"1": [0, 1], "0": [2, 3]}}
    data = {"columns": {"outcome": "mrs"}, "endpoints": {"good": codes}}
    protocol = design([good], outcome=at.Normal(better="lower"), data=data)
    people = read_participants(protocol, PLAIN.assign(mrs=[0, 3, 1, 2])[["arm", "mrs"]])
    assert people.for_endpoint("good").outcome.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            PLAIN.rename(columns={"bleeding": "bleed"}),
            r"^the data: there is no column 'bleeding'. Did you mean 'bleed'.*"
            r"\[data.endpoints.bleeding\] columns = \{ outcome = ",
        ),
        (PLAIN.assign(bleeding=[0, 2, 0, 0]), r"^the data: row 2, column 'bleeding' \('2'\): must"),
        (PLAIN.assign(os_time=[5, None, 7, 2]), "row 2, column 'os_time'.*beside the event"),
        (PLAIN.assign(bleeding=["Y", "", "", "Y"]), r"\[data.endpoints.bleeding\] outcomes = "),
        (PLAIN.assign(bleeding_observed=[4, 0, None, 5]), "'bleeding_observed'.*before enrollment"),
        (PLAIN.assign(**{"Bleeding observed": 9}), "Did you mean 'Bleeding observed'"),
        (PLAIN.assign(enrolled=[3, None, 2, 4]), "^the data: row 2, column 'enrolled'"),
        (pd.DataFrame({"arm": ["A"], "n": [9], "events": [3]}), "counts of events are not supp"),
    ],
)
def test_errors_name_the_files_own_column(frame, message):
    with pytest.raises(at.DataError, match=message):
        read_participants(design(), frame)


def test_the_primary_code_for_missing_is_not_guessed_for_another_endpoint():
    frame = PLAIN.assign(days=[3, 9, 12, 20])
    with pytest.raises(at.DataError, match=r"row 2, column 'days'.*code for a missing outcome"):
        read_participants(design([DAYS], data={"missing": 9}), frame)
    for stated, known in ((9, 3), ("", 4)):
        protocol = design([DAYS], data={"missing": 9, "endpoints": {"days": {"missing": stated}}})
        assert read_participants(protocol, frame).for_endpoint("days").has_outcome.sum() == known


def test_counts_of_each_combination_of_outcomes():
    frame = pd.DataFrame({"arm": list("AAB"), "outcome": 0, "bleeding": [1, 0, 1], "n": [2, 5, 4]})
    counts = {"columns": {"n": "n"}}
    people = read_participants(design([BLEEDING], data=counts), frame).for_endpoint("bleeding")
    assert np.bincount(people.arm, people.outcome).tolist() == [2, 4]
    with pytest.raises(at.DataError, match="different lags"):
        read_participants(design([BLEEDING.replace(lag=3)], data=counts), frame)


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        (
            [5, 9, 8, 2],
            [1, 0, 1, 0],
            r"row 3, column 'pfs_time' \('8'\): runs past.*participant P3",
        ),
        ([5, 9, 7, 2], [0, 0, 1, 0], "row 1, column 'pfs_event'.*censored at.*participant P1"),
    ],
)
def test_progression_cannot_contradict_death(time, event, message):
    protocol = design([SURVIVAL, at.Endpoint("pfs", SURVIVAL.outcome.replace(includes="os"))])
    with pytest.raises(at.DataError, match=message):
        read_participants(protocol, PLAIN.assign(pfs_time=time, pfs_event=event))
    # Censored at the last scan before a death; and scanned after the last survival contact.
    read_participants(protocol, PLAIN.assign(pfs_time=[4, 10, 7, 1], pfs_event=[0, 0, 1, 1]))


def named(name):
    return BLEEDING.replace(name=name)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"endpoints": [named("Arm")]}, "endpoints.Arm.name: its column 'Arm' has another meaning"),
        ({"endpoints": [SURVIVAL, named("os_time")]}, "'os_time' has another meaning"),
        ({"data": {"columns": {"outcome": "Bleeding"}}}, "is read as outcome already"),
        ({"data": {"columns": {"os_time": "T"}}}, r"\[data.endpoints.os\] columns = \{ time"),
        ({"data": {"endpoints": {"bleed": {}}}}, "data.endpoints.bleed: no such.*'bleeding'"),
        ({"data": {"endpoints": {"os": {"columns": {"outcome": "x"}}}}}, "os.columns.outcome: no"),
        ({"data": {"endpoints": {"os": {"columns": {"time": "arm"}}}}}, "the column of arm too"),
        ({"analysis": {"covariates": ["Bleeding"]}}, "analysis.covariates: .*follows random"),
        ({"allocation": {"block_size": 4, "strata": ["os"]}}, "allocation.strata: 'os' belongs"),
        ({"data": {"baseline": ["bleedfl"], "endpoints": MAPPED}}, "data.baseline: 'bleedfl' bel"),
        (
            {"analysis": {"covariates": ["x"]}, "data": {"columns": {"x": "D", "outcome": "D"}}},
            "'D' belongs to the primary endpoint",
        ),
    ],
)
def test_a_name_has_one_meaning(fields, message):
    with pytest.raises(at.ProtocolError, match=message):
        design(**fields)


def scored_trial():
    rng = np.random.default_rng(3)
    base, bleeding = rng.normal(170, 10, 200).round(1), rng.random(200) < 0.15
    final = (base + rng.normal(0, 0.2, 200)).round(1)  # as with height: a correlation of 0.9998
    return pd.DataFrame(
        {
            "arm": rng.choice(["A", "B"], 200),
            "outcome": rng.integers(0, 2, 200),
            "bleeding": bleeding * 1,
            "days": final - base,
            "base": base,
            "final": final,
            "weeks": ((final - base) / 7).round(6),
            "transfused": np.where(bleeding, "yes", "no"),
            "earlier_bleed": bleeding ^ (np.arange(200) == 7),
            "CHG": rng.random(200),
        }
    )


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (["base", "transfused"], "column 'transfused' repeats bleeding for every"),
        (["base", "weeks"], "column 'weeks' gives days exactly"),
        (["base", "final"], "columns 'base' and 'final' together give days exactly"),
        (["CHG"], "ADaM's name for an outcome"),
    ],
)
def test_a_covariate_that_is_an_outcome_is_refused(covariates, message):
    protocol = design([BLEEDING, DAYS], analysis={"covariates": covariates})
    with pytest.raises(at.DataError, match=message):
        at.interim(protocol, scored_trial())
    stated = at.interim(protocol, scored_trial(), assume="baseline_covariates")
    assert any("known before randomization" in note for note in stated.notes)


def test_a_strongly_prognostic_covariate_is_accepted():
    final = DAYS.replace(name="final")
    protocol = design([BLEEDING, final], analysis={"covariates": ["base", "earlier_bleed"]})
    assert at.interim(protocol, scored_trial()).look == 1
