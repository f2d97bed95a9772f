"""Small trials, run through a ledger."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd

import adaptrial as at
from adaptrial.conduct.storage.entries import hash_of
from tests.helpers import protocol, with_control

NAMES = itertools.count()
RATES = {"A": 0.2, "B": 0.5, "C": 0.8, "D": 0.5}


def design(looks=(30, 60, 90), arms=None, **parts):
    parts = {"allocation": at.Thompson(floor=0.1), **parts}
    return protocol(arms or with_control(), looks, **parts)


def started(folder, plan=None, name="trial.db"):
    return at.Trial.start(folder / name, plan or design(), operator="statistician")


def enroll(trial, count, rates=RATES):
    """Randomize, and record outcomes at exactly these rates, whatever the key draws."""
    first = trial.status().randomized
    assigned = trial.randomize_all([f"P{number}" for number in range(first, first + count)])
    data = pd.DataFrame({"participant": a.participant, "arm": a.arm} for a in assigned)
    place, rate = data.groupby("arm").cumcount(), data.arm.map(rates)
    data["outcome"] = (np.rint((place + 1) * rate) - np.rint(place * rate)).astype(int)
    trial.record(data)
    return data


def as_file(trial):
    """Its data with no history, so that they are replayed as any file's are."""
    return trial.export()[0].drop(columns=["export_check", "export_looks"])


def rows_of(trial):
    with closing(sqlite3.connect(trial.path)) as connection:
        return [list(row) for row in connection.execute("SELECT * FROM entries")]


def holding(trial, rows):
    """A copy of the ledger with these rows, and with its triggers put back."""
    path = shutil.copy(trial.path, trial.path.with_name(f"copy{next(NAMES)}.db"))
    with closing(sqlite3.connect(path)) as connection, connection:
        (trigger,) = connection.execute(
            "SELECT sql FROM sqlite_master WHERE name = 'no_delete'"
        ).fetchone()
        connection.execute("DROP TRIGGER no_delete"), connection.execute("DELETE FROM entries")
        (
            connection.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows),
            connection.execute(trigger),
        )
    return at.Trial(path, key=trial.key)


def rebuilt(rows, place=0, change=lambda body: None):
    """The chain made whole again after a change, by someone without the key."""
    previous, result = "0" * 64, []
    for index, (_, text, _, mac) in enumerate(rows):
        body = json.loads(text) | {"number": index + 1, "previous": previous}
        if index == place:
            change(body)
        text = json.dumps(body, separators=(",", ":"))
        result.append([index + 1, text, previous := hash_of(text), mac])
    return result


def trail_of(trial):
    """Each entry's body, read without adding one."""
    return [json.loads(body) for _, body, _, _ in rows_of(trial)]
