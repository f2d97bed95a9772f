"""Simulated trials with several endpoints, entered in a ledger."""

import numpy as np
import pandas as pd
import pytest

import adaptrial as at
from adaptrial.conduct.commands import randomness
from adaptrial.engine.scheduler import Scheduler
from tests.conduct.trials import as_file, started
from tests.helpers import logged, protocol, with_control

BINARY, SCORE = at.Binary(better="higher"), at.Normal(better="higher")
BLEEDING = at.Endpoint("bleeding", at.Binary(better="lower"), role="safety", lag=0)
SPENDING = {"spending": "pocock"}
GRAPH = at.Graph(weights={"outcome": 0.5, "other": 0.5}, edges={"other": {"outcome": 1}})


def scenario(truth, sd=None, **further):
    def by_arm(values):
        return dict(zip("ABC", values, strict=False))

    spread = {"sd": sd} if sd else {}
    endpoints = {name: {"truth": by_arm(own), **spread} for name, own in further.items()}
    return at.Scenario(by_arm(truth), endpoints=endpoints, correlation=0.6, **spread)


def design(*endpoints, arms="ABC", looks=(40, 80, 120), lag=10, **parts):
    return protocol(with_control(arms), looks, endpoints=endpoints, lag=lag, **parts)


CASES = {
    "harm": (
        design(
            BLEEDING,
            allocation=at.Thompson(floor=0.15),
            harm={"probability": 0.99},
            superiority=0.999,
        ),
        scenario([0.4, 0.5, 0.5], bleeding=[0.05, 0.05, 0.9]),
    ),
    "graph": (
        design(
            at.Endpoint("other", BINARY, lag=25),
            allocation=at.Thompson(floor=0.15),
            superiority=SPENDING,
            analysis=at.Analysis(testing_order=GRAPH),
        ),
        scenario([0.3, 0.3, 0.35], other=[0.05, 0.3, 0.95]),
    ),
    "order after a posterior threshold": (
        design(
            at.Endpoint("other", BINARY),
            arms="AB",
            superiority=0.999,
            analysis=at.Analysis(testing_order=["outcome", "other"]),
        ),
        scenario([0.3, 0.65], other=[0.2, 0.7]),
    ),
    "co-primary": (
        design(
            at.Endpoint("other", BINARY, role="primary", lag=25), arms="AB", superiority=SPENDING
        ),
        scenario([0.2, 0.8], other=[0.35, 0.6]),
    ),
    "any": (
        design(
            at.Endpoint("other", BINARY),
            superiority={"any": [0.999, {"probability": 0.999, "endpoint": "other"}]},
        ),
        scenario([0.4, 0.4, 0.4], other=[0.2, 0.2, 0.7]),
    ),
    "allocation on another": (
        design(
            at.Endpoint("other", BINARY, lag=0),
            allocation=at.Thompson(floor=0.1, endpoint="other", update_every=20),
        ),
        scenario([0.4, 0.4, 0.4], other=[0.2, 0.4, 0.7]),
    ),
    "early": (
        design(
            at.Endpoint("early", BINARY, role="early", lag=0),
            lag=30,
            allocation=at.Thompson(floor=0.1),
            superiority=0.999,
        ),
        scenario([0.4, 0.5, 0.6], early=[0.4, 0.5, 0.6]),
    ),
    "visits": (
        design(
            arms="AB",
            outcome=SCORE.replace(visits={"week_4": 5, "week_8": 20}),
            lag=20,
            superiority=SPENDING,
        ),
        scenario([0, 0.3], sd=1, week_4=[0, 0.2]),
    ),
    "selection": (
        design(
            at.Endpoint("week_4", SCORE, lag=0),
            outcome=SCORE,
            schedule=at.Schedule([45, 120], by="randomized", lag=30),
            superiority={"spending": "obrien_fleming", "looks": [2]},
            select={"look": 1, "keep": 1, "endpoint": "week_4"},
        ),
        scenario([0, 0.2, 0.7], sd=1, week_4=[0, 0, 1]),
    ),
}


def conduct(plan, data, folder):
    """A simulated trial, entered with its own arms. Each endpoint comes in a table of its own."""
    data = data.assign(participant=[f"P{row}" for row in range(len(data))])
    trial, looks, arms = started(folder, plan), [], data.arm.map(plan.arm_names.index)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(randomness, "keyed", lambda *_: lambda _, draw, __: int(arms.iloc[draw - 1]))
        for event in Scheduler.of(plan).planned_events():
            if (status := trial.status()).ended:
                break
            if names := data.participant[status.randomized : event.randomized].tolist():
                trial.randomize_all(names)
            is_last = event.look == plan.schedule.last_look
            clock = max(event.randomized, event.outcomes + plan.schedule.lag)
            for name in reversed(plan.endpoint_names):
                known = len(data) if is_last else clock - plan.for_endpoint(name).schedule.lag
                trial.record(data[["participant", name]][: min(known, event.randomized)])
            if event.look is not None:
                looks.append(trial.look())
    trial.record(data[["participant", *plan.endpoint_names]])
    return trial, looks


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=1e-12)


def run_through_ledger(name, folder, seed=1):
    plan, truth = CASES[name]
    simulated = at.simulate(plan, {"s": truth}, trials=1, seed=seed).trial_data("s", 0)
    return plan, simulated, *conduct(plan, simulated, folder)


def assert_agree(plan, simulated, trial, looks):
    exported, ours = as_file(trial), at.interim(plan, trial)
    assert trial.status().ended
    assert trial.verify().ok
    assert np.allclose(logged(exported), logged(simulated), rtol=1e-9)
    for data in (simulated, exported):
        theirs = at.interim(plan, data)
        assert (theirs.look, theirs.decision) == (looks[-1].look, looks[-1].decision)
        for table in ("rules", "tests", "history", "endpoints", "endpoint_contrasts", "hypotheses"):
            assert_same(getattr(ours, table), getattr(theirs, table))
    finals = (at.analyze(plan, data, methods=["concurrent_ipw"]) for data in (trial, exported))
    assert_same(*(each.estimates for each in finals))
