"""Small trials under a data monitoring committee, scripted with past dates."""

import numpy as np
import pandas as pd

import adaptrial as at
from tests.helpers import protocol, with_control

START = pd.Timestamp("2024-01-01")
FUTILE, HOPEFUL, CLEAR = {"A": 0.7, "B": 0.3}, {"A": 0.4, "B": 0.6}, {"A": 0.05, "B": 0.95}


def day(number):
    return str((START + pd.Timedelta(days=number)).date())


def sequential(looks=(40, 80, 120), arms="AB", **parts):
    parts = {
        "superiority": {"spending": "obrien_fleming", "alpha": 0.025},
        "futility": {"spending": "obrien_fleming", "beta": 0.2, "binding": False},
        "allocation": at.Fixed(block_size=2 * len(arms)),
        **parts,
    }
    return protocol(with_control(arms), looks, **parts)


def appointed(folder, plan=None, name="trial.db"):
    return at.Trial.start(folder / name, plan or sequential(), operator="unit", committee=True)


def randomize(trial, count):
    """Participant number n enrolls on day n."""
    numbers = range(first := trial.status().randomized, first + count)
    data = pd.DataFrame({"participant": f"P{n}", "enrolled": day(n)} for n in numbers)
    return data.assign(number=numbers, arm=[each.arm for each in trial.randomize_all(data)])


def with_outcomes(data, rates, wait=0):
    """At exactly these rates, whatever the key draws."""
    place, rate = data.groupby("arm").cumcount(), data.arm.map(rates)
    outcome = (np.rint((place + 1) * rate) - np.rint(place * rate)).astype(int)
    return data.assign(outcome=outcome, observed=[day(n + wait) for n in data.number])


def record(trial, data, **options):
    return trial.record(data.drop(columns=["arm", "number"]), **options)


def enroll(trial, count, rates=HOPEFUL, wait=0):
    record(trial, data := with_outcomes(randomize(trial, count), rates, wait))
    return data
