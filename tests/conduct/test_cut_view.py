"""A data cut asks its rules only about those whom it may alter, and misses nobody by that."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.commands.participants import exchanged
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.storage.records import Counts
from tests.conduct.meetings import appointed, day, sequential

SIZE = 40
SURVIVAL = at.TimeToEvent(better="longer", inference="laplace")
PLAN = sequential(
    outcome=at.Binary(better="higher", unit="days"),
    endpoints=[at.Endpoint("death", SURVIVAL, role="safety")],
)


def record_some(trial, enrolled, rng):
    rows = rng.permutation(SIZE)[: SIZE // 2]
    waits = zip(enrolled[rows], rng.integers(0, 9, len(rows)), strict=True)
    data = {
        "participant": [f"P{row}" for row in rows],
        "outcome": rng.integers(2, size=len(rows)),
        "observed": [day(int(start + wait)) if wait else None for start, wait in waits],
        "death_time": rng.integers(1, 12, len(rows)),
        "death_event": rng.integers(2, size=len(rows)),
    }
    trial.record(pd.DataFrame(data), reason="checked")


@pytest.mark.parametrize("as_of", [day(8), day(16), None])
def test_a_cut_has_what_its_rules_leave_of_each_participant(tmp_path, as_of):
    rng, trial = np.random.default_rng(1), appointed(tmp_path, PLAN)
    enrolled, names = rng.integers(0, 20, SIZE), [f"P{row}" for row in range(SIZE)]
    trial.randomize_all(
        pd.DataFrame({"participant": names, "enrolled": map(day, enrolled.tolist())})
    )
    record_some(trial, enrolled, rng)
    for row in range(0, SIZE, 2):
        event = (trial.treat, trial.mark_in_error, trial.discontinue)[row % 3]
        event(names[row], date=day(int(enrolled[row] + rng.integers(9))) if row % 10 else None)
    trial.cut(as_of)
    record_some(trial, enrolled, rng)
    with trial._reading() as ledger:
        cut = CutView.of(ledger)
        expected = [cut.rules.within(cut.everyone[row]) for row in cut.rows]
    assert expected != [cut.everyone[row] for row in cut.rows]
    for found, each in zip(cut.participants.values(), expected, strict=True):
        assert found._replace(further=None) == each._replace(further=None)
        assert found.record_of("death") == each.record_of("death")
    counts = exchanged(Counts(0, 0, 0, 0, 0, 0, forms={}), [], expected)
    assert cut.counts._replace(further=None) == counts
