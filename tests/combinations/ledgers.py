"""A design of `designs.py`, conducted through a ledger from day to day."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

import adaptrial as at
from tests.combinations import designs

EFFECTS = {"A": 0.0, "B": -0.2, "C": 0.2, "D": 0.2}  # on the log odds, rate or hazard
LONGEST = 60  # days


def outcome_of(family, benefit, rng):
    """For a time to an event, that time."""
    if family == "count":
        return rng.negative_binomial(3, 3 / (3 + 2 * np.exp(-benefit)))
    if family == "survival":
        return rng.exponential(3 * np.exp(benefit))
    latent = benefit + rng.logistic()
    return 1 + np.searchsorted([-1, 0, 1], latent) if family == "ordinal" else int(latent > 0.4)


def known_on(day, people, family):
    """An outcome is known on the next day, and follow-up is always up to date."""
    people = pd.DataFrame(people, columns=["participant", "day", "value"]).query("day < @day")
    if family != "survival":
        return people[["participant"]].assign(outcome=people.value)
    followed = day - people.day
    columns = {"event": people.value <= followed, "time": np.minimum(people.value, followed)}
    return people[["participant"]].assign(**columns)


def conduct(features, path, wait, meets_after=None):
    """`wait` moves the ledger's clock on by so many days.

    Any committee accepts each recommendation, so many days after its data cut.
    """
    protocol, family = designs.design(features), designs.family_of(features)
    if "by NUTS" in protocol.describe():
        protocol = protocol.replace(outcome=protocol.outcome.replace(inference="laplace"))
    if "by_time" in features:
        today = datetime.now(UTC).date()
        protocol = protocol.replace(schedule=protocol.schedule.replace(start=today))
    trial = at.Trial.start(path, protocol, committee=meets_after is not None)
    rng, people, meeting = np.random.default_rng(1), [], None
    for day in range(LONGEST):
        if len(known := known_on(day, people, family)):
            trial.record(known)
        while (status := trial.status()).look_due:
            if meets_after is None:
                trial.look()
            elif meeting is None:
                trial.cut()
                meeting = day + meets_after
            elif day < meeting:
                break
            else:
                trial.look(), trial.decide(accept=True)
                meeting = None
        if status.ended:
            return protocol, trial
        ages = rng.normal(60, 10, min(designs.ACCRUAL, designs.SIZE - len(people))).round()
        entrants = pd.DataFrame({"participant": len(people) + np.arange(len(ages)), "age": ages})
        if not designs.has_covariates(features):
            entrants = entrants.drop(columns="age")
        for assigned, age in zip(
            trial.randomize_all(entrants) if len(ages) else [], ages, strict=True
        ):
            benefit = EFFECTS[assigned.arm] + 0.04 * (age - 60)
            people.append((assigned.participant, day, outcome_of(family, benefit, rng)))
        wait(1)
    raise AssertionError("the trial did not end")
