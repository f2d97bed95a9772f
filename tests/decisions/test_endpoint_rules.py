"""Harm, combined rules and co-primary endpoints, on data that are typed here.

The truth is SciPy's quadrature of Beta posteriors under uniform priors.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import adaptrial as at
from adaptrial.decisions.criteria import assess, needs, rules_in
from tests.helpers import protocol, with_control

SIZE = 100  # on each arm
SAFETY = {"bleeding": "safety"}


def data_of(**events):
    """Each endpoint's events by arm."""
    arms = len(events["outcome"])
    place = np.arange(SIZE * arms)
    columns = {name: place // arms < np.tile(each, SIZE) for name, each in events.items()}
    return pd.DataFrame({"arm": np.tile(list("ABC"[:arms]), SIZE), **columns}).astype(
        dict.fromkeys(events, int)
    )


def first_look(arms, roles, events, **rules):
    """Fewer events are better on every endpoint."""
    endpoints = [at.Endpoint(n, at.Binary(better="lower"), role=role) for n, role in roles.items()]
    data = data_of(**events)
    design = protocol(arms, [len(data), 900], better="lower", endpoints=endpoints, **rules)
    return at.interim(design, data)


def outcome_of(look):
    return look.decision, look.winner, " ".join(look.arms.status)


def law(events):
    return stats.beta(1 + events, 1 + SIZE - events)


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({}, lambda x: x),
        ({"margin": 0.02}, lambda x: x + 0.02),
        ({"margin": 1.5, "scale": "risk_ratio"}, lambda x: 1.5 * x),
    ],
)
def test_harm_is_the_probability_of_being_worse_by_more_than_the_margin(fields, limit):
    events = {"outcome": [30, 30], "bleeding": [4, 11]}
    look = first_look(with_control("AB"), SAFETY, events, harm={"probability": 0.999, **fields})
    expected = law(4).expect(lambda x: law(11).sf(limit(x)))
    assert look.rules.probability.item() == pytest.approx(expected, abs=1e-5)


def test_harm_runs_the_other_way_where_higher_is_better():
    data = data_of(outcome=[60, 45])
    design = protocol(with_control("AB"), [200, 900], harm=at.Harm(0.999, margin=0.05))
    expected = law(60).expect(lambda x: law(45).cdf(x - 0.05))
    assert at.interim(design, data).rules.probability.item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("bleeds", "harm", "expected"),
    [
        ([3, 25, 3], 0.95, ("continue", None, "active harmful active")),
        ([3, 25, 25], 0.95, ("harm", None, "active harmful harmful")),
        ([3, 25, 3], at.Harm(0.95, stop=True), ("harm", None, "active harmful active")),
        ([3, 3, 25], 0.95, ("superiority", "B", "active superior harmful")),
        ([3, 3, 25], at.Harm(0.95, stop=True), ("harm", None, "active active harmful")),
        ([3, 25, 3], [False, 0.95], ("superiority", "B", "active superior active")),
    ],
)
def test_harm_comes_before_superiority(bleeds, harm, expected):
    events = {"outcome": [50, 15, 50], "bleeding": bleeds}
    look = first_look(with_control(), SAFETY, events, superiority=0.99, harm=harm)
    assert outcome_of(look) == expected


def test_a_harm_rule_that_names_no_endpoint_reads_each_safety_endpoint():
    roles = {"bleeding": "safety", "stroke": "safety", "rash": "secondary"}
    events = {"outcome": [9, 9, 40], "bleeding": [3] * 3, "stroke": [3, 25, 3], "rash": [3, 3, 40]}
    look = first_look(with_control(), roles, events, harm=0.95)
    assert outcome_of(look) == ("continue", None, "active harmful active")


def test_with_no_control_the_arm_that_harm_leaves_is_not_superior():
    events = {"outcome": [30, 30], "bleeding": [3, 25]}
    look = first_look("AB", SAFETY, events, superiority=0.99, inferiority=0.01, harm=0.95)
    assert outcome_of(look) == ("harm", None, "active harmful")


def test_with_no_control_each_arm_may_be_harmful_on_another_endpoint():
    events = {"outcome": [30, 30], "bleeding": [3, 25], "stroke": [25, 3]}
    look = first_look("AB", {**SAFETY, "stroke": "safety"}, events, harm=0.95)
    assert outcome_of(look) == ("harm", None, "harmful harmful")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([[10, 40], [10, 40]], ("superiority", "A", "superior inferior")),
        ([[10, 40], [25, 25]], ("inferiority", None, "active inferior")),
        ([[10, 40], [40, 10]], ("inferiority", None, "inferior inferior")),
        # C is dropped on the first endpoint, but A does not beat it on the second.
        ([[10, 22, 45], [20, 50, 19]], ("inferiority", None, "active inferior inferior")),
    ],
)
def test_the_last_arm_left_must_pass_on_every_co_primary_endpoint(events, expected):
    arms, events = "ABC"[: len(events[0])], dict(zip(["outcome", "other"], events, strict=True))
    look = first_look(arms, {"other": "primary"}, events, superiority=0.98, inferiority=0.01)
    assert outcome_of(look) == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([50, 15, 90], ("superiority", "B", "inferior superior inferior")),
        # C then loses to B on the first endpoint, but is the better on the second.
        ([50, 15, 10], ("inferiority", None, "inferior active inferior")),
        ([50, 50, 50], ("continue", None, "active active active")),
    ],
)
def test_a_new_control_wins_only_by_every_co_primary_endpoint(other, expected):
    rules = {"superiority": 0.99, "inferiority": 0.01, "on_superiority": "replace_control"}
    events = {"outcome": [50, 15, 50], "other": other}
    assert outcome_of(first_look(with_control(), {"other": "primary"}, events, **rules)) == expected


@pytest.mark.parametrize(
    ("futility", "status"),
    [
        (at.AnyOf([0.9, at.Futility(0.9, endpoint="bleeding")]), "futile"),
        (at.AllOf([0.9, at.Futility(0.9, endpoint="bleeding")]), "active"),
        ({"all": [0.9, {"any": [0.9, {"probability": 0.9, "endpoint": "bleeding"}]}]}, "futile"),
        ({"all": [0.9, [False, 0.9]]}, "active"),
        ({"any": [0.9, [False, 0.9]]}, "futile"),
    ],
)
def test_rules_combine(futility, status):
    events = {"outcome": [20, 40], "bleeding": [20, 5]}
    look = first_look(with_control("AB"), SAFETY, events, futility=futility)
    assert look.arms.status["B"] == status
    assert look.rules.met.any() == (status == "futile")


def test_superiority_on_another_endpoint_ignores_the_primary_one():
    events = {"outcome": [20, 40], "bleeding": [30, 5]}
    rule = at.Superiority(0.99, endpoint="bleeding")
    assert first_look(with_control("AB"), SAFETY, events, superiority=rule).winner == "B"


RULES = st.sampled_from("xyz").map(lambda name: at.Superiority(0.9, endpoint=name))
TREES = st.recursive(
    RULES,
    lambda inner: st.builds(
        lambda kind, parts: kind(parts),
        st.sampled_from([at.AllOf, at.AnyOf]),
        st.lists(inner, min_size=2, max_size=3),
    ),
    max_leaves=6,
)


def holds(tree, true):
    if isinstance(tree, at.Superiority):
        return tree.endpoint in true
    return (all if isinstance(tree, at.AllOf) else any)(holds(part, true) for part in tree.parts)


@given(TREES, st.sets(st.sampled_from("xyz")))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_any_combination_follows_boolean_logic_and_survives_its_table(tree, true):
    assert assess(tree, lambda rule: rule.endpoint in true) == holds(tree, true)
    assert at.Decisions(superiority=tree.to_table()).superiority == tree
    if holds(tree, true):
        assert all(r.endpoint in true for r in rules_in(tree) if needs(tree, r.endpoint))
