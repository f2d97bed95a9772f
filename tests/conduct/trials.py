"""Small trials, run through a ledger."""

import numpy as np
import pandas as pd

import adaptrial as at
from tests.helpers import protocol, with_control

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
