"""An allocation that reads a further endpoint does as it would if that were the only one."""

import numpy as np
import pytest
from scipy import stats

import adaptrial as at
from tests.helpers import logged, protocol

RESPONSE = at.Binary(better="lower")
SCENARIO = at.Scenario(
    {"A": 1, "B": 0}, sd=1, endpoints={"response": {"truth": {"A": 0.55, "B": 0.45}}}
)


@pytest.mark.parametrize(
    "fields",
    [
        {"rule": "thompson"},
        {"rule": "thompson", "update_every": 10},
        {"rule": "thompson", "update_every": 10, "discount": 0.97},
        {"rule": "thompson", "window": 25, "inflation": 2},
        {"rule": "ucb", "update_every": 10},
        {"rule": "exp3", "update_every": 10},
        {"rule": "neyman", "update_every": 10},
    ],
    ids=lambda fields: "-".join(map(str, fields.values())),
)
def test_simulation_and_replay_read_the_endpoint_as_it_is_known(fields):
    """The primary endpoint is of another family, runs the other way, and comes later."""
    schedule = at.Schedule([40, 80, 120], by="randomized")
    fields = {**fields, "floor": 0.02}
    design = protocol(
        "AB",
        outcome=at.Normal(better="higher"),
        endpoints=[at.Endpoint("response", RESPONSE, lag=5)],
        schedule=schedule.replace(lag=15),
        allocation={**fields, "endpoint": "response"},
    )
    data = at.simulate(design, {"s": SCENARIO}, trials=1, seed=1).trial_data("s", 0)
    assert np.ptp(logged(data)[:, 0]) > 0.01
    assert at.analyze(design, data, methods="sample_mean").diagnostics.largest_log_gap < 1e-9

    alone = protocol("AB", outcome=RESPONSE, schedule=schedule.replace(lag=5), allocation=fields)
    known = data[["arm"]].assign(outcome=data.response.where(data.index < 75)).head(80)
    assert at.interim(alone, known).allocation["A"] == pytest.approx(logged(data)[80, 0])


SLOW = {
    "lag": (at.Normal(better="higher"), at.Schedule([10, 60], lag=45), {"sd": 1}),
    "delay": (
        at.Normal(better="higher", unit="days"),
        at.Schedule([10, 60], delay=40),
        {"sd": 1, "accrual": 1},
    ),
    "survival": (
        at.TimeToEvent(better="longer", unit="days", inference="laplace"),
        at.Schedule([2, 30], by="events", max_participants=60),
        {"accrual": 1},
    ),
}


@pytest.mark.parametrize("lost", [0, 0.3])
@pytest.mark.parametrize("timing", SLOW)
def test_updates_count_the_responses_and_do_not_wait_for_a_slow_primary(timing, lost):
    outcome, schedule, fields = SLOW[timing]
    design = protocol(
        "AB",
        outcome=outcome,
        endpoints=[at.Endpoint("response", RESPONSE, lag=0)],
        schedule=schedule,
        allocation=at.Thompson(endpoint="response", update_every=4),
    )
    truth = {"median": 900} if timing == "survival" else 1
    response = {"truth": {"A": 0.7, "B": 0.3}, "dropout": lost}
    scenario = at.Scenario(dict.fromkeys("AB", truth), endpoints={"response": response}, **fields)
    data = at.simulate(design, {"s": scenario}, trials=3, seed=1).trial_data("s", 1)
    assert at.analyze(design, data, methods="sample_mean").diagnostics.largest_log_gap < 1e-9

    known = data[data.response.notna()]
    for count in (4, 8, 12):
        first, second = (
            stats.beta(1 + own.sum(), 1 + len(own) - own.sum())
            for own in (known.response[:count][known.arm[:count] == arm] for arm in "AB")
        )
        rows = slice(known.index[count - 1] + 1, known.index[count + 3] + 1)
        assert logged(data)[rows, 0] == pytest.approx(second.expect(first.cdf), abs=1e-5)
