"""An allocation that reads a further endpoint does as it would if that were the only one."""

import numpy as np
import pytest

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
    fields = {**fields, "floor": 0.02, "burn_in": 25}  # so that the updates fall alike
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
