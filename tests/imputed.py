"""Trials with dropout that follows an auxiliary variable, from no code of the simulator's."""

import numpy as np
import pandas as pd
from scipy import special

import adaptrial as at

EFFECT = 1.0  # of B, on the linear predictor
ARMS = [at.Arm("A", control=True), "B"]
FAMILIES = {
    "normal": at.Normal(better="higher"),
    "binary": at.Binary(better="higher"),
    "ordinal": at.Ordinal(better="higher", levels=[1, 2, 3, 4], inference="laplace"),
    "count": at.Count(better="higher", inference="laplace"),
    "bounded": at.Bounded(better="higher", range=(0, 100)),
    "survival": at.TimeToEvent(better="longer", inference="laplace"),
}
FOLLOW_UP = 2.0


def design(family, size, **fields):
    schedule = at.Schedule([size], follow_up=FOLLOW_UP if family == "survival" else None)
    fields = {"schedule": schedule, "analysis": {"imputation": {"auxiliary": ["x"]}}} | fields
    return at.Protocol(arms=fields.pop("arms", ARMS), outcome=FAMILIES[family], **fields)


def outcomes(rng, family, eta):
    size = len(eta)
    if family == "binary":
        return {"outcome": 1.0 * (eta + rng.logistic(size=size) > 0)}
    if family == "ordinal":
        return {"outcome": 1.0 + np.digitize(eta + rng.logistic(size=size), [-1, 0.3, 1.5])}
    if family == "count":
        return {"outcome": 1.0 * rng.poisson(2 * np.exp(eta / 2) * rng.gamma(2, 0.5, size))}
    if family == "survival":
        time = rng.exponential(np.exp(eta))
        return {"time": np.minimum(time, FOLLOW_UP), "event": 1 * (time < FOLLOW_UP)}
    latent = eta + rng.normal(size=size)
    return {"outcome": np.clip(50 + 18 * latent, 0, 100) if family == "bounded" else latent}


def complete(rng, family, size):
    arm, x = rng.permutation(size) % 2, rng.normal(size=size)
    columns = {"arm": np.array(["A", "B"])[arm], "x": x}
    return pd.DataFrame(columns | outcomes(rng, family, x + EFFECT * arm))


def with_dropout(rng, data):
    """About 28% leave: those with a high x on B, and those with a low x on A."""
    odds = np.where(data["arm"] == "B", 1.2, -1.2) * data["x"] - 1.2
    leaves = rng.random(len(data)) < special.expit(odds)
    if "outcome" in data:
        return data.assign(outcome=data["outcome"].mask(leaves))
    time = rng.uniform(0, FOLLOW_UP / 4, len(data))
    leaves &= time < data["time"]
    lost = {"event": data["event"] * ~leaves, "withdrawn": np.where(leaves, "yes", "no")}
    return data.assign(time=np.where(leaves, time, data["time"]), **lost)


def imputed(protocol, data, *assumptions, **options):
    result = at.analyze(protocol, data, methods="concurrent_ipw", final=True)
    return result.multiple_imputation(*assumptions, **options)
