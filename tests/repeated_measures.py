"""Trials with visits, from a generator that shares no code with the simulator."""

import numpy as np
import pandas as pd

import adaptrial as at
from adaptrial.models.frequentist.mmrm import RepeatedMeasures
from tests.helpers import protocol, with_control

VISITS = ["v1", "v2", "v3"]
SD = np.array([0.7, 0.9, 1.0])
COVARIANCE = np.outer(SD, SD) * 0.8 ** np.abs(np.subtract.outer(range(3), range(3)))


def measured(rng, arm, effect=0.0, leaving=0.15, selective=False):
    """Values, as (*arm.shape, visits), and baselines. The effect grows to this at the last visit.

    With `selective` dropout, controls leave after a poor visit and the treated after a good one.
    """
    baseline = rng.standard_normal(arm.shape)
    noise = rng.multivariate_normal(np.zeros(3), COVARIANCE, arm.shape)
    values = noise + (0.5 * baseline)[..., None] + effect * arm[..., None] * np.arange(1, 4) / 3
    log_odds = np.log(leaving / (1 - leaving)) + np.zeros((*arm.shape, 2))
    if selective:
        log_odds += np.where(arm > 0, 0.5, -1.5)[..., None] * values[..., :2]
    has_left = np.maximum.accumulate(rng.logistic(size=log_odds.shape) < log_odds, axis=-1)
    values[..., 1:][has_left] = np.nan
    return values, baseline


def batch(rng, trials, size, **options):
    arm = np.tile(np.arange(size) % 2, (trials, 1))
    values, baseline = measured(rng, arm, **options)
    return RepeatedMeasures(values, arm, 2, baseline[..., None])


def wide(rng, size, arms="AB", **options):
    arm = np.concatenate([rng.permutation(len(arms)) for _ in range(size // len(arms))])
    values, baseline = measured(rng, arm, **options)
    people = {"participant": np.arange(size) + 1, "arm": np.array(list(arms))[arm]}
    return pd.DataFrame(
        {**people, "baseline": baseline, **dict(zip(VISITS, values.T, strict=True))}
    )


def as_long(frame):
    others = [name for name in frame if name not in VISITS]
    long = frame.melt(others, VISITS, "visit", "outcome")
    return long.sort_values(["participant", "visit"], ignore_index=True)


def design(looks, arms="AB", visits=VISITS, family=at.Normal, unit=None, **parts):
    parts.setdefault("analysis", {"covariates": ["baseline"]})
    outcome = family(better="higher", visits=visits, unit=unit)
    return protocol(with_control(arms), looks, outcome=outcome, **parts)


def primary(protocol, data, **options):
    """The last contrast's row."""
    rows = at.analyze(protocol, data, methods="primary", **options).rows
    return [row for row in rows if row.versus][-1]
