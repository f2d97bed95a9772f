"""Small designs that stop enrollment for expected success."""

import numpy as np
import pandas as pd

import adaptrial as at
from tests.helpers import protocol, with_control

BINARY = at.Binary(better="higher", unit="months")
NORMAL = at.Normal(better="higher", sd=1, unit="months")
SURVIVAL = at.TimeToEvent(better="longer", unit="months", model="exponential")
AT_THE_END = [False, False, 0.975]
LOG_RANK = {"alpha": 0.025, "looks": [3]}


def design(outcome=BINARY, looks=(100, 150, 200), arms="AB", *, schedule=None, **parts):
    """`schedule` has the fields beside its looks."""
    parts = {"superiority": AT_THE_END, "expected_success": 0.9, **parts}
    fields = {"by": "randomized", "lag": 30} if schedule is None else schedule
    arms = with_control(arms) if isinstance(arms, str) else arms
    return protocol(arms, outcome=outcome, schedule=at.Schedule(looks, **fields), **parts)


def first_cut(*outcomes, pending=30):
    """Each arm's outcomes in turn, and then participants who have none yet."""
    known = np.column_stack(outcomes).ravel()
    values = np.r_[known, np.full(pending, np.nan)]
    return pd.DataFrame(
        {"arm": np.resize(list("ABC"[: len(outcomes)]), len(values)), "outcome": values}
    )


def successes(count, size=35):
    return np.diff(np.arange(size + 1) * count // size)


def around(mean, size=35):
    return mean + np.linspace(-1, 1, size)


def read(look, rule="expected_success"):
    return look.rules.query("rule == @rule").set_index("arm").probability
