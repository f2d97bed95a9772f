"""Every part of an analysis has one rule for whose outcomes are still to come."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at

SIZE = 100
PLANNED = {"schedule": at.Schedule([SIZE])}


def analyzed(lacking, lost=(), final=False, **fields):
    rng, rows = np.random.default_rng(1), np.arange(SIZE)
    outcome = np.where(np.isin(rows, lacking), np.nan, rng.normal(3.0 * (rows % 2)))
    data = pd.DataFrame(
        {"arm": np.array(["A", "B"])[rows % 2], "outcome": outcome, "pain": outcome}
    )
    protocol = at.Protocol(
        arms=[at.Arm("A", control=True), "B"],
        outcome=at.Normal(better="higher"),
        endpoints=[at.Endpoint("pain", at.Normal(better="higher"))],
        **fields,
    )
    data["withdrawn"] = 1 * np.isin(rows, lost)
    return at.analyze(protocol, data, methods="primary", final=final)


EARLY, LATEST = list(range(1, 60, 3)), list(range(90, SIZE))


@pytest.mark.parametrize(
    ("lacking", "options", "pending"),
    [
        (EARLY + LATEST, {}, 0),
        (EARLY + LATEST, {"final": True, **PLANNED}, 0),
        (EARLY + LATEST, {"final": True, "schedule": at.Schedule([20, 400])}, 0),
        (EARLY + LATEST, PLANNED, 10),
        (EARLY + LATEST[5:], PLANNED, 0),
        (EARLY, {"schedule": at.Schedule([400])}, 0),
    ],
)
def test_only_the_latest_entrants_of_a_running_trial_are_spared_a_delta(lacking, options, pending):
    """One who is marked as lost does not make the other dropouts pending."""
    result = analyzed(lacking, lost=EARLY[:1], **options)
    for own in (result, result.for_endpoint("pain")):
        counts = own.multiple_imputation(imputations=5).counts
        assert counts[["lost", "pending"]].sum().tolist() == [len(lacking) - pending, pending]
    assert any("include 10 still to come" in note for note in result.notes) == bool(pending)


@pytest.mark.parametrize(
    ("options", "missing"), [({}, 30), ({"final": True, **PLANNED}, 30), (PLANNED, 1)]
)
def test_the_flow_has_nobody_pending_once_follow_up_is_over(options, missing):
    flow = analyzed(EARLY + LATEST, lost=EARLY[:1], **options).flow
    assert flow.query("category == 'missing' and arm.isna()")["n"].item() == missing


def test_a_delta_reaches_every_dropout_of_a_finished_trial():
    lacking = EARLY + LATEST
    result = analyzed(lacking, lost=EARLY[:1]).multiple_imputation(deltas=[{"B": -10}])
    share = sum(row % 2 for row in lacking) / (SIZE / 2)
    assert np.diff(result.estimates["estimate"])[-1] == pytest.approx(-10 * share)


@pytest.mark.parametrize("lacking", [range(10, 70), range(80, SIZE)])
def test_a_trial_with_no_schedule_is_never_unfinished(lacking):
    result = analyzed(list(lacking))
    assert "under way" not in str(result)
    assert "anytime-valid" not in set(result.estimates["interval"])


def test_the_end_of_imputed_follow_up_is_stated():
    """Each is followed for a year, and enrollment takes four."""
    rng, rows = np.random.default_rng(2), np.arange(SIZE)
    time, end = np.ceil(rng.exponential(500, SIZE)), np.where(rows % 5, 365, 50)
    columns = {
        "arm": np.array(["A", "B"])[rows % 2],
        "enrolled": pd.Timestamp("2018-01-01") + pd.to_timedelta(15 * rows, "D"),
        "time": np.minimum(time, end),
        "event": 1 * (time <= end),
        "withdrawn": 1 * ((time > end) & (end < 365)),
    }
    outcome = at.TimeToEvent(better="longer", unit="days")
    protocol = at.Protocol(arms=[at.Arm("A", control=True), "B"], outcome=outcome)
    result = at.analyze(protocol, pd.DataFrame(columns), methods="primary", approximation="laplace")
    notes = " ".join(result.multiple_imputation(imputations=5).notes)
    assert "365 days, the longest that anyone has, or to the last date in the data if" in notes


def test_nothing_is_said_of_a_delay_that_is_not_stated():
    result = analyzed([])
    assert "endpoint is pain." in " ".join(result.protocol.describe().split())
    assert "at once" not in result.report().to_text()
