"""A real look samples the posterior that a simulation approximates, so a verdict may differ."""

import pytest

import adaptrial as at


def test_a_refusal_names_the_approximation_that_replays_a_simulated_trial():
    plan = at.ready_protocol("stroke_scale")
    data = at.simulate(plan, trials=1, seed=1).trial_data("dose_response", 0)
    with pytest.raises(at.DataError, match="--approximation laplace"):
        at.interim(plan, data)
    assert at.interim(plan, data, approximation="laplace").look == 4
