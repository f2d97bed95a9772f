"""A simulated trial keeps its verdicts, although a real look samples its posterior."""

import pytest

import adaptrial as at


def test_a_verdict_that_nuts_would_turn_is_replayed_as_it_was_simulated():
    plan = at.ready_protocol("stroke_scale")
    data = at.simulate(plan, trials=1, seed=1).trial_data("dose_response", 0)
    result = at.analyze(plan, data, methods="concurrent_ipw")
    assert (result.at_decision.look, result.recipe.options["approximation"]) == (4, "laplace")
    assert at.interim(plan, data.head(380)).approximation == "nuts"
    data.attrs.clear()
    with pytest.raises(at.DataError, match="--approximation laplace"):
        at.interim(plan, data)
