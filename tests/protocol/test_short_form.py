"""Spelling out a default keeps the fingerprint, and a design that differs has its own."""

import pytest

import adaptrial as at
from adaptrial.conduct.commands.protocol_changes import only_describes

BINARY = {"type": "binary", "better": "higher"}
SPENDING = {"superiority": {"spending": "kim_demets", "gamma": 2}}
POSTERIOR = {"superiority": [False, 0.98, 0.98]}
ORDER = {"testing_order": ["outcome", "x"]}
PARAMETRIC = {"testing_order": {"order": ["outcome", "x"], "test": "parametric"}}
GRAPH = {"weights": {"outcome": 1}, "edges": {"outcome": {"x": 1}}}
VISITS = {"type": "normal", "better": "higher", "visits": ["early", "late"]}
SELECT = {"look": 1, "keep": 1}


def design(x=(), wait=(), **parts):
    fields = {
        "arms": [at.Arm("A", control=True), "B", "C"],
        "outcome": BINARY | {"unit": "days"},
        "endpoints": [{"name": "x", **BINARY, **dict(x)}],
        "schedule": {"looks": [60, 120, 180], "by": "randomized", **dict(wait)},
    }
    return at.Protocol(**fields | parts)


def reading(kind, role):
    return lambda **more: design({"role": role}, decisions={kind: {"probability": 0.9, **more}})


def waiting(**wait):
    return lambda **more: design(more, wait)


def ordered(decisions, role="secondary", analysis=ORDER):
    def build(**more):
        return design({"role": role, **more}, decisions=decisions, analysis=analysis)

    return build


def graphed(**more):
    return design(decisions=POSTERIOR, analysis={"testing_order": GRAPH | more})


def allocating(**more):
    return design(allocation={"rule": "thompson", **more})


def selecting(**more):
    return design(
        decisions={"superiority": {"alpha": 0.025, "looks": [3]}, "select": SELECT | more}
    )


def bounded(**more):
    superiority = {"spending": "pocock", "endpoint": "x"}
    return design(decisions={"superiority": superiority, "futility": {"z": 0, **more}})


def combined(**more):
    parts = [{"probability": 0.9, **more}, {"probability": 0.8, "endpoint": "x"}]
    return design(decisions={"superiority": {"all": parts}})


def mixed(**more):
    return design(outcome=VISITS, analysis=more)


def sequence(**more):
    return design(analysis={"testing_order": {"order": ["outcome", "x"], **more}})


@pytest.mark.parametrize(
    ("build", "default"),
    [
        (reading("superiority", "secondary"), {"endpoint": "outcome"}),
        (reading("harm", "secondary"), {"endpoint": "outcome", "margin": 0}),
        (reading("harm", "safety"), {"endpoint": "x"}),
        (combined, {"endpoint": "outcome"}),
        (bounded, {"endpoint": "x"}),
        (allocating, {"endpoint": "outcome"}),
        (selecting, {"endpoint": "outcome"}),
        (waiting(delay=7), {"delay": 7, "unit": "days", "test": {}}),
        (waiting(lag=7), {"lag": 7}),
        (waiting(), {"lag": 0}),
        (waiting(), {"delay": 0}),
        (ordered({}, "early", {}), {"informs": "outcome", "link": "by_arm"}),
        (ordered(SPENDING), {"test": {**SPENDING["superiority"], "looks": [1, 2, 3]}}),
        (ordered(SPENDING, "primary", {}), {"test": {"gamma": 2, "margin": 0}}),
        (ordered(POSTERIOR), {"test": {"spending": "pocock", "looks": [2, 3]}}),
        (graphed, {"alpha": 0.025, "weights": {"outcome": 1, "x": 0}}),
        (graphed, {"edges": {"outcome": {"x": 1}, "x": {"outcome": 0}}}),
        (sequence, {"alpha": 0.025, "test": "bonferroni"}),
        (mixed, {"degrees_of_freedom": "kenward_roger", "covariates_by_visit": False}),
    ],
)
def test_a_default_that_is_spelled_out_keeps_the_fingerprint(build, default):
    assert build(**default).fingerprint == build().fingerprint


@pytest.mark.parametrize(
    ("build", "change"),
    [
        (reading("futility", "primary"), {"endpoint": "outcome"}),
        (reading("futility", "primary"), {"endpoint": "x"}),
        (reading("harm", "safety"), {"endpoint": "outcome"}),
        (reading("harm", "secondary"), {"endpoint": "x"}),
        (reading("harm", "safety"), {"margin": 0.01}),
        (allocating, {"endpoint": "x"}),
        (selecting, {"endpoint": "x"}),
        (waiting(delay=7), {"delay": 0}),
        (waiting(delay=7), {"lag": 0}),
        (waiting(lag=7), {"lag": 0}),
        (ordered(SPENDING), {"test": {"spending": "hwang_shih_decani", "gamma": 2}}),
        (ordered(SPENDING), {"test": {"spending": "kim_demets", "gamma": 3}}),
        (ordered(SPENDING), {"test": {"margin": -0.1}}),
        (ordered(SPENDING, analysis=PARAMETRIC), {"test": {"margin": 0}}),
        (ordered(POSTERIOR), {"test": {"looks": [1, 2, 3]}}),
        (graphed, {"alpha": 0.05}),
        (mixed, {"degrees_of_freedom": "satterthwaite"}),
    ],
)
def test_a_design_that_differs_has_its_own_fingerprint(build, change):
    assert build(**change).fingerprint != build().fingerprint


def test_an_added_safety_endpoint_does_not_change_a_rule_that_names_the_first():
    old = reading("harm", "safety")(endpoint="x")
    new = old.replace(endpoints=[*old.endpoints, {"name": "y", "role": "safety", **BINARY}])
    assert old.canonical()["decisions"] != new.canonical()["decisions"]
    assert only_describes(old, new)
