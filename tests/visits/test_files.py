"""Declaring visits, and reading them from wide and long files."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from tests.helpers import protocol, with_control
from tests.repeated_measures import VISITS, as_long, design, primary, wide

TIMES = {"v1": 4, "v2": 8, "v3": 12}
WIDE = wide(np.random.default_rng(1), 40, effect=0.5)
LONG = as_long(WIDE)


def test_visits_are_early_endpoints_that_no_file_lists():
    timed = design([100], visits=TIMES, unit="weeks")
    assert timed.endpoint_names == ("outcome", "v1", "v2")
    assert [view.schedule.delay for view in timed.views.values()] == [12, 4, 8]
    assert "[[endpoints]]" not in timed.to_toml()
    assert (
        at.Protocol.from_toml(timed.to_toml()) == timed == timed.replace(endpoints=timed.endpoints)
    )
    assert timed.fingerprint != design([100], visits=TIMES | {"v1": 5}, unit="weeks").fingerprint
    assert "mixed model for repeated measures" in timed.describe()
    lagged = design([100], visits=TIMES, lag=12)
    assert [view.schedule.lag for view in lagged.views.values()] == [12, 4, 8]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"visits": ["v1"]}, "from 2 to"),
        ({"visits": {"a": 4, "b": 4}}, "same time"),
        ({"visits": TIMES}, "outcome.unit"),
        ({"visits": TIMES, "lag": 20}, "end at 12, but the lag is 20"),
        ({"visits": ["arm", "b"]}, "another meaning"),
        ({"visits": ["a", "baseline"]}, "another meaning"),
        ({"visits": None, "analysis": {"degrees_of_freedom": "satterthwaite"}}, "Add visits"),
        ({"endpoints": [at.Endpoint("v1", at.Binary(better="lower"))]}, "also a visit"),
        ({"superiority": {"spending": "pocock", "statistic": "classical"}}, "not supported"),
        ({"superiority": {"spending": "pocock"}, "combination": True}, "not supported"),
    ],
)
def test_a_faulty_declaration_is_refused(parts, message):
    with pytest.raises(at.ProtocolError, match=message):
        design([50, 100], **parts)


@pytest.mark.parametrize(
    "data",
    [
        WIDE.rename(columns={"v3": "outcome"}),
        LONG,
        LONG.dropna().sample(frac=1, random_state=1),
        pd.concat([LONG, LONG[:5], LONG[:5].assign(outcome=np.nan, baseline=np.nan)]),
        LONG.assign(visit=LONG["visit"].str.upper(), outcome=LONG["outcome"].fillna(-99)),
        pd.concat([LONG[::3].assign(visit="Screening", outcome=7.0), LONG]),
        WIDE.fillna(-99),
        LONG.assign(participant=LONG["participant"].astype(str).replace({"8": "07"})),
    ],
    ids=["wide", "blank", "absent", "repeated", "coded", "unused", "wide and coded", "7 and 07"],
)
def test_every_layout_gives_the_same_analysis(data):
    coded = design([40], data={"missing": {"outcome": -99, "visit": "Screening"}})
    row, expected = primary(coded, data), primary(coded, WIDE)
    assert (row.lower, row.upper) == pytest.approx((expected.lower, expected.upper))


def changed(column, row, value):
    data = LONG.astype({column: object})
    data.loc[row, column] = value
    return data


def dated(fifth):
    observed = np.where(LONG.index == 4, fifth, "2024-02-13")
    return changed("outcome", 4, 1.0).assign(enrolled="2024-01-13", observed=observed)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (changed("visit", 1, "v1"), "rows 1 and 2, column 'outcome'.*one participant and visit"),
        (changed("arm", 4, "AB"), "rows 4, 5 and 6, column 'arm'.*differs"),
        (changed("visit", 3, "v9"), "row 4, column 'visit'.*is not v1, v2 or v3"),
        (changed("outcome", 4, "high"), "row 5, column 'outcome'"),
        (changed("participant", 4, ""), "row 5, column 'participant'"),
        (changed("participant", 4, "02"), "rows 4, 5 and 6, column 'participant'.*leading zeros"),
        (changed("visit", 3, ""), "row 4, column 'visit'.*needed on every row"),
        (dated("2023-12-31"), "row 5, column 'observed'.*before enrollment"),
        (dated(""), "row 5, column 'observed'.*needed where there is an outcome"),
        (dated("2024-02-12"), "rows 4 and 5, column 'observed'.*later visit before an earlier"),
        (dated("2024-02-12").drop(columns="enrolled")[::-1], "later visit before an earlier"),
        (LONG[:0], "has no participants"),
        (LONG.drop(columns="participant"), "no column 'participant'"),
        (LONG.rename(columns={"visit": "AVISIT"}), "there are no visits"),
        (WIDE.drop(columns="v2"), "no column 'v2'"),
        (WIDE.assign(outcome=1.0), "both the last visit"),
    ],
)
def test_a_faulty_file_is_refused_by_its_row(data, message):
    with pytest.raises(at.DataError, match=message):
        at.progress(design([40]), data)


def test_two_visits_may_share_a_day_of_which_only_one_has_the_time():
    assert len(at.progress(design([40]), dated("2024-02-13 09:30")).endpoints) == len(VISITS)


def test_a_visit_may_have_a_no_break_space():
    spaced = LONG.assign(visit=LONG["visit"].str.replace("v", "Week\N{NO-BREAK SPACE}"))
    found = at.progress(design([40], visits=["week_1", "week_2", "week_3"]), spaced).endpoints
    assert found["outcomes"].tolist() == WIDE[["v3", "v1", "v2"]].count().tolist()


def test_a_further_endpoint_has_visits_too():
    score = at.Endpoint("score", at.Normal(better="higher", visits=VISITS))
    plan = {"covariates": ["baseline"]}
    both = protocol(with_control("AB"), [40], endpoints=[score], analysis=plan)
    long = LONG.rename(columns={"outcome": "score"}).assign(outcome=LONG["participant"] % 3 % 2)
    expected = primary(design([40]), WIDE)
    for data in (long, WIDE.rename(columns={v: f"score_{v}" for v in VISITS}).assign(outcome=1)):
        found = at.analyze(both, data, methods="primary").estimates
        found = found.query("endpoint == 'score' and versus == 'A'").iloc[0]
        assert (found.lower, found.upper) == pytest.approx((expected.lower, expected.upper))
