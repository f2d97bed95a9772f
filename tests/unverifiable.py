"""Trials whose validity rests on what a file cannot show, made without the simulator."""

import numpy as np
import pandas as pd
from scipy import stats

import adaptrial as at
from tests.helpers import protocol, with_control

SURVIVAL = protocol(
    with_control("AB"), [400], outcome=at.TimeToEvent(better="longer", model="exponential")
)
THOMPSON = protocol("AB", range(100, 601, 100), allocation=at.Thompson(floor=0.1))


def followed(rng, size=400, updated_every=(0, 0), losses=(0, 0), hazard_ratio=1.0):
    """Two years of entry, a cut-off at 30 months and a median of 18. Events are reported at once.

    On each arm, the others' last contact is updated every so many months (0 for always), and
    participants are lost at a monthly rate.
    """
    arm, entry = rng.integers(2, size=size), np.sort(rng.uniform(0, 24, size))
    event = rng.exponential(18 / np.log(2) / hazard_ratio**arm)
    lost, open_time = rng.exponential(1 / (np.take(losses, arm) + 1e-12)), 30 - entry
    is_event, is_lost = event < np.minimum(lost, open_time), lost < np.minimum(event, open_time)
    contact = np.maximum(open_time - rng.random(size) * np.take(updated_every, arm), 0)
    time = np.select([is_event, is_lost], [event, lost], contact)
    columns = {"arm": np.take(["A", "B"], arm), "enrolled": entry, "time": time, "event": is_event}
    return pd.DataFrame(columns | ({"withdrawn": is_lost} if any(losses) else {}))


def with_excluded_group(rng, size, share):
    """Equal arms and equal allocation, but for a high-risk group that is never offered C."""
    is_excluded = rng.random(size) < share
    arm = rng.integers(np.where(is_excluded, 2, 3))
    return pd.DataFrame(
        {
            "arm": np.take(list("ABC"), arm),
            "outcome": rng.random(size) < np.where(is_excluded, 0.9, 0.02),
            "propensity": np.where(is_excluded, 1 / 2, 1 / 3),
            "enrolled": range(size),
        }
    )


def sampled(rng, drift=0.0):
    """`THOMPSON` with equal arms, and no log."""
    arm, outcome, share = np.zeros(0, int), np.zeros(0, bool), 0.5
    points = (np.arange(2000) + 0.5) / 2000
    for stage in range(6):
        arm = np.r_[arm, rng.random(100) < share]
        outcome = np.r_[outcome, rng.random(100) < 0.3 + drift * stage / 5]
        a, b = (stats.beta(*1 + np.bincount(outcome[arm == k], minlength=2)[::-1]) for k in (0, 1))
        share = np.clip(np.mean(b.pdf(points) * a.cdf(points)), 0.1, 0.9)
    return pd.DataFrame(
        {"arm": np.take(["A", "B"], arm), "outcome": outcome, "enrolled": range(600)}
    )


def assessed(rng, size=400, hazard_ratio=0.7):
    """Progression, found at visits about every three months, and censored at the last of them."""
    arm, entry = rng.integers(2, size=size), np.sort(rng.uniform(0, 18, size))
    event, open_time = rng.exponential(10 / hazard_ratio**arm), 24 - entry
    visits = 3 * np.arange(1, 10) + rng.normal(0, 0.1, (size, 9))
    found = np.where(visits >= event[:, None], visits, np.inf).min(axis=1)
    last = np.where(visits <= open_time[:, None], visits, 1 / 30).max(axis=1)
    is_event = found <= open_time
    columns = {"enrolled": entry, "time": np.where(is_event, found, last), "event": is_event}
    return pd.DataFrame({"arm": np.take(["A", "B"], arm), **columns})


def closed_out(rng, size=400):
    """Each one's follow-up, for events too, ends at a visit in the last three months."""
    data = followed(rng, size, losses=(0.005, 0.005), hazard_ratio=0.7)
    end = 30 - data.enrolled - rng.uniform(0, 3, size)
    flags = {name: data[name] & (data.time <= end) for name in ("event", "withdrawn")}
    return data.assign(time=np.minimum(data.time, end), **flags)
