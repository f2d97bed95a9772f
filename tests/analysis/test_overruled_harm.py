"""A trial that goes on despite a harm rule, and the table that says how rules bind and combine."""

import pandas as pd
import pytest

import adaptrial as at
from tests.decisions.test_endpoint_rules import data_of
from tests.helpers import protocol, with_control

BLEEDING = [at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")]


def design(arms, looks, **rules):
    return protocol(with_control(arms), looks, better="lower", endpoints=BLEEDING, **rules)


def stages(*each):
    return pd.concat(
        [data_of(outcome=dead, bleeding=bled) for dead, bled in each], ignore_index=True
    )


def overruling(result):
    return [note for note in result.notes if "non-binding harm rule was met for B," in note]


@pytest.mark.parametrize("stop", [False, True])
@pytest.mark.parametrize(("binding", "decision"), [(False, "superiority"), (True, "harm")])
def test_a_file_that_goes_on_has_overruled_only_non_binding_harm(binding, decision, stop):
    harm = at.Harm(0.99, binding=binding, stop=stop)
    trial = design("AB", [200, 400], superiority=0.99, harm=harm)
    data = stages(([30, 25], [2, 14]), ([40, 15], [14, 2]))
    assert at.interim(trial, data.head(200)).decision == "harm"
    result = at.interim(trial, data, looks=200 if binding else None)
    assert (result.decision, len(overruling(result))) == (decision, int(not binding))
    assert any("contradict" in note for note in result.notes) == binding


def test_an_overruled_look_makes_no_claim_that_it_did_not_make_at_the_time():
    trial = design("AB", [200, 400], superiority=0.99, harm=0.99)
    data = stages(([40, 15], [2, 14]), ([15, 40], [14, 2]))
    result = at.analyze(trial, data)
    assert result.decision == "max"
    assert overruling(result)


def test_the_harmful_arm_may_be_closed_while_the_stop_is_declined():
    trial = design("ABC", [300, 500, 900], harm=at.Harm(0.99, stop=True))
    later = stages(([30, 30], [2, 2])).replace({"arm": {"B": "C"}})
    result = at.interim(trial, pd.concat([stages(([30] * 3, [2, 20, 2])), later]))
    assert (result.decision, list(result.arms.status)) == (
        "continue",
        ["active", "harmful", "active"],
    )
    assert overruling(result)


def test_the_plan_says_what_binds_and_how_parts_combine():
    either = at.AnyOf([0.999, at.AllOf([0.98, at.Superiority(0.9, endpoint="bleeding")])])
    trial = design("AB", [200, 400], superiority=either, harm=0.99)
    rules = at.interim(trial, stages(([30, 30], [2, 2]))).conduct.plan.rules
    assert rules["combined"].tolist() == ["any", *["any > all (part 2)"] * 2, ""]
    assert rules["binding"].tolist() == [True, True, True, False]
    with pytest.raises(at.ProtocolError, match="harm: parts that bind"):
        design("AB", [200], harm=at.AnyOf([0.99, at.Harm(0.9, margin=0.1, binding=True)]))
