"""Checks of allocation and decisions at one look."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import adaptrial as at
from adaptrial.qualification.check import (
    Pair,
    check,
    counts,
    design,
    first_look,
    near,
    one_trial,
    p_largest,
    simulated,
)

EVENTS, SIZES = np.array([12, 6, 1]), np.array([40, 12, 5])
DATA = counts(A=(12, 40), B=(6, 12), C=(1, 5))
AHEAD, AT_THE_END = counts(A=(30, 100), B=(50, 100)), {"superiority": [False, 0.975]}
LAWS = [
    stats.beta(1 + events, 1 + size - events) for events, size in zip(EVENTS, SIZES, strict=True)
]


def _allocations(expected: dict[Any, Any], data: Any = DATA) -> Iterator[Pair]:
    for rule, weights in expected.items():
        found = list(first_look(data, list("ABC"), allocation=rule).allocation.values())
        gap = np.abs(found - np.divide(weights, np.sum(weights))).max()
        options = ", ".join(name for name in rule.to_table(defaults=False) if name != "rule")
        yield Pair(f"Largest gap, {rule.tag[1]}{options and f' with {options}'}", gap, 0, 1e-6)


def _first(scores: Any) -> Any:
    return np.eye(3)[np.argmax(scores)]


def squared(situation: "at.Situation") -> Any:
    return situation.p_best**2


@check(
    "Each formula, with SciPy's quadrature",
    *(
        f"rule {name}"
        for name in ("fixed", "thompson", "top_two", "exploration", "information", "custom")
    ),
    "tempering and limits",
)
def rules_on_the_posterior() -> Iterator[Pair]:
    p, variance = p_largest(LAWS), np.array([law.var() for law in LAWS])
    odds = p / (1 - p)
    yield from _allocations(
        {
            at.Fixed(ratios={"A": 1, "B": 2, "C": 2}): [1, 2, 2],
            at.Thompson(): p,
            at.TopTwo(): p * (1 + odds.sum() - odds),
            at.Exploration(): p * (1 - p),
            at.Information(): np.sqrt(p * variance / (SIZES + 1)),
            at.Custom(squared): p**2,
            at.Thompson(tempering=0.5): np.sqrt(p),
            at.Thompson(floor=0.15): [0.15, 0.7, 0.15],  # A and C fall short of it
            at.Thompson(cap=0.5): p * [1, (1 - p[1]) / p[1], 1],
            at.Thompson(uniform_mix=0.3): 0.7 * p + 0.1,
            at.Thompson(suspend_below=0.3): [0, 1, 0],
        }
    )


@check(
    "Each formula, worked directly",
    *(f"rule {name}" for name in ("epsilon_greedy", "ucb", "exp3")),
    *(f"rule {name}" for name in ("play_the_winner", "neyman", "rsihr", "ids")),
)
def rival_rules() -> Iterator[Pair]:
    rate, smoothed, failures = EVENTS / SIZES, (EVENTS + 0.5) / (SIZES + 1), SIZES - EVENTS
    mean, log_t = np.array([law.mean() for law in LAWS]), np.log(SIZES.sum())

    yield from _allocations(
        {
            at.EpsilonGreedy(): 0.9 * _first(mean) + 0.1 / 3,
            at.Ucb(): _first(rate + np.sqrt(2 * log_t / SIZES)),
            at.Exp3(rate=0.01): special.softmax(-0.01 * 3 * failures),
            at.PlayTheWinner(): 1 + EVENTS + (failures.sum() - failures) / 2,
            at.Neyman(): (smoothed * (1 - smoothed)) ** 1.5 / SIZES**2,
            at.Rsihr(): smoothed**1.5 / SIZES**2,
        }
    )
    draws = np.transpose([law.rvs(400_000, random_state=seed) for seed, law in enumerate(LAWS)])
    best, regret = draws.argmax(axis=1), draws.max(axis=1).mean() - mean
    gain = sum((best == k).mean() * (draws[best == k].mean(axis=0) - mean) ** 2 for k in range(3))
    found = first_look(DATA, list("ABC"), allocation=at.InformationDirected()).arms["allocation"]
    mixes = np.r_[[found], np.eye(3), stats.dirichlet([0.3] * 3).rvs(5000, 1)]
    ratios = (mixes @ regret) ** 2 / (mixes @ gain)
    yield Pair("The information ratio of ids, over the least", ratios[0] / ratios.min(), 1, 0.002)


@check(
    "Each formula, where A leads and B is less known", "rule kl_ucb", "rule expected_improvement"
)
def optimistic_rules() -> Iterator[Pair]:
    events, sizes = np.array([120, 5, 0]), np.array([200, 10, 3])
    mean, variance = stats.beta(1 + events, 1 + sizes - events).stats()
    z = (mean - mean.max()) / np.sqrt(variance)

    def kl_bound(p: float, n: int) -> float:
        return optimize.brentq(
            lambda q: n * stats.entropy([p, 1 - p], [q, 1 - q]) - np.log(213), p, 1 - 1e-12
        )

    improvement = np.sqrt(variance) * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    expected = {
        at.KlUcb(): _first(list(map(kl_bound, events / sizes, sizes))),
        at.ExpectedImprovement(): _first(improvement),
    }
    yield from _allocations(expected, counts(A=(120, 200), B=(5, 10), C=(0, 3)))


@check("The last outcomes alone, with SciPy's quadrature", "forgetting")
def a_sliding_window() -> Iterator[Pair]:
    rule = at.Thompson(window=40, update_every=10, floor=1e-9)
    data = one_trial(design([101], allocation=rule), at.Scenario({"A": 0.4, "B": 0.4}))
    recent = [data["outcome"][60:100][data["arm"] == arm] for arm in "AB"]
    expected = p_largest([stats.beta(1 + own.sum(), 1 + (1 - own).sum()) for own in recent])[1]
    yield Pair("The propensity after 100", data["propensity_B"][100], expected, 1e-6)


@check(
    "SciPy's quadrature", "superiority", "inferiority", "equivalence", "futility", "worst", "target"
)
def what_each_rule_reads() -> Iterator[Pair]:
    a, b, _ = LAWS

    def leads(margin: float) -> float:
        return b.expect(lambda x: a.cdf(x - margin))

    rules: dict[str, tuple[dict[str, float], float]] = {
        "superiority": ({"margin": 0.05}, leads(0.05)),
        "inferiority": ({"probability": 0.001}, leads(0)),
        "equivalence": ({"margin": 0.1}, leads(-0.1) - leads(0.1)),
        "futility": ({"margin": 0.2}, 1 - leads(0.2)),
        "worst": ({}, p_largest([stats.beta(*law.args[::-1]) for law in LAWS])[1]),
        "target": ({"probability": 0.001, "value": 0.4}, b.sf(0.4)),
    }
    for name, (fields, expected) in rules.items():
        read = first_look(DATA, "ABC", decisions={name: {"probability": 0.999, **fields}}).rules
        yield Pair(name.capitalize(), read.set_index("arm")["probability"]["B"], expected, 1e-6)


@check("SciPy's quadrature", "harm", "combined rules")
def rules_on_a_safety_endpoint() -> Iterator[Pair]:
    data = AHEAD.assign(bleeding=counts(A=(4, 100), B=(11, 100))["outcome"])
    harm = stats.beta(5, 97).expect(lambda x: stats.beta(12, 90).sf(x + 0.02))
    parts = [at.Harm(harm - 0.01, margin=0.02), at.Harm(0.5, endpoint="outcome")]
    bleeding = at.Endpoint("bleeding", at.Binary(better="lower"), role="safety")
    for kind, is_met in ((at.AnyOf, True), (at.AllOf, False)):
        rules, arms = {"harm": kind(parts)}, [at.Arm("A", control=True), "B"]
        look = first_look(data, arms, endpoints=[bleeding], decisions=rules)
        yield Pair(f"Harm, under {kind.key}", look.rules["probability"].iloc[0], harm, 1e-5)
        yield Pair(f"The stop, under {kind.key}", float(look.decision == "harm"), float(is_met), 0)


@check("rpact 4.4.0", "group-sequential tests")
def alpha_spending() -> Iterator[Pair]:
    bounds = {
        "obrien_fleming": [4.87688, 3.35701, 2.68028, 2.28982, 2.03103],
        "pocock": [2.36833, 2.36752, 2.35817, 2.35004],
    }
    for spending, expected in bounds.items():
        looks = range(100, 100 * len(expected) + 1, 100)
        rule = design(looks, decisions={"superiority": {"spending": spending}}).decisions.rules[0]
        found = stats.norm.ppf([rule.threshold(look) for look in range(len(looks))])
        yield Pair(f"Largest gap in z, {spending}", np.abs(found - expected).max(), 0, 1e-4)


@check("rpact 4.4.0 and mvtnorm", "group-sequential tests")
def futility_bounds_and_several_arms() -> Iterator[Pair]:
    spending = {"spending": "obrien_fleming"}
    rules = {"superiority": spending, "futility": {**spending, "beta": 0.1, "binding": True}}
    table = design([100, 200, 300], decisions=rules).boundaries()
    yield Pair("Futility bound at look 2", table["futility_bound"][1], 0.975836, 1e-4)
    yield Pair("Last efficacy bound, as that binds", table["efficacy_bound"][2], 1.958784, 1e-4)
    arms = [at.Arm("A", control=True), "B", "C"]
    table = (
        design([40, 70, 100], decisions={"superiority": spending}).replace(arms=arms).boundaries()
    )
    yield Pair("Last Dunnett-type bound of two arms", table["efficacy_bound"][2], 2.254695, 1e-4)


@check("graphicalMCP 0.2.8", "testing orders and graphs")
def adjusted_p_values() -> Iterator[Pair]:
    """Two arms against a control on two endpoints, with 50 participants each."""
    known, arms = at.Normal(better="higher", sd=1), np.tile(list("ABC"), 50)
    effects = stats.norm.isf([[0.5, 0.018, 0.010], [0.5, 0.105, 0.006]]) * np.sqrt(2 / 50)
    outcome, second = np.tile(effects, 50)
    data = pd.DataFrame({"arm": arms, "outcome": outcome, "second": second})
    weights = {"outcome:B": 0.5, "outcome:C": 0.5}
    edges: Any = {
        "outcome:B": {"outcome:C": 0.5, "second:B": 0.5},
        "outcome:C": {"outcome:B": 0.5, "second:C": 0.5},
        "second:B": {"outcome:C": 1},
        "second:C": {"outcome:B": 1},
    }
    for test, expected in (
        ("bonferroni", [0.024, 0.020, 0.105, 0.024]),
        ("parametric", [0.024, 0.01870608, 0.105, 0.024]),
        ("simes", [0.018, 0.018, 0.105, 0.018]),
    ):
        plan = at.Analysis(testing_order=at.Graph(weights=weights, edges=edges).replace(test=test))
        parts = {"outcome": known, "endpoints": [at.Endpoint("second", known)], "analysis": plan}
        found = at.interim(design([150], "ABC", **parts), data).hypotheses["adjusted_p_value"]
        yield Pair(f"Largest gap, {test}", np.abs(found - expected).max(), 0, 1e-7)


@check("twoCoprimary 1.0.0", "co-primary tests")
def power_on_both_endpoints() -> Iterator[Pair]:
    known = at.Normal(better="higher", sd=1)
    protocol = design(
        [400],
        outcome=known,
        endpoints=[at.Endpoint("second", known, role="primary")],
        allocation=at.Fixed(block_size=2),
        decisions={"superiority": at.GroupSequential()},
    )
    second = {"truth": {"A": 0, "B": 0.25}, "sd": 1}
    scenario = at.Scenario({"A": 0, "B": 0.3}, sd=1, correlation=0.8, endpoints={"second": second})
    yield near("Power", simulated(protocol, scenario, 2000)["power_any"], 0.682599)


@check("Normal theory", "predictive probability")
def the_chance_of_success() -> Iterator[Pair]:
    known = at.Normal(better="higher", sd=1)
    found = first_look(AHEAD, outcome=known, decisions=AT_THE_END).predictive()
    expected = stats.norm.cdf((0.2 * np.sqrt(50) - 1.959964 * np.sqrt(0.5)) / np.sqrt(0.5))
    yield Pair("At the last look", found["at_last_look"][0], expected, 1e-5)


@check("Normal theory", "expected success")
def the_chance_with_those_enrolled() -> Iterator[Pair]:
    known, rules = at.Normal(better="higher", sd=1), {**AT_THE_END, "expected_success": 0.9}
    protocol = design([200, 400], outcome=known)
    protocol = protocol.replace(schedule=protocol.schedule.replace(lag=50), decisions=rules)
    data = pd.concat([AHEAD, pd.DataFrame({"arm": ["A", "B"] * 25})], ignore_index=True)
    found = at.interim(protocol, data).rules["probability"][0]
    expected = stats.norm.cdf((0.2 * np.sqrt(50) - 1.959964 * np.sqrt(0.8)) / np.sqrt(0.2))
    yield Pair("With 50 pending", found, expected, 1e-5)


@check("The z test's formula for a size", "re-estimation")
def blinded_re_estimation() -> Iterator[Pair]:
    resize = at.Resize("blinded", effect=0.1, max_participants=5000)
    protocol = design([200, 300], decisions=AT_THE_END)
    protocol = protocol.replace(schedule=protocol.schedule.replace(resize=resize))
    size = at.interim(protocol, AHEAD).to_dict()["max_participants"]
    yield Pair("The new size", size, 4 * AHEAD["outcome"].var() * (3.241516 / 0.1) ** 2, 1)


@check("The likelihood ratio", "stated confidence")
def naming_the_best_arm() -> Iterator[Pair]:
    ratio = 100 * sum(stats.entropy([p, 1 - p], [0.4, 0.6]) for p in (0.2, 0.6))
    look = first_look(
        counts(A=(20, 100), B=(60, 100)), ["A", "B"], decisions={"superiority": {"confidence": 0.9}}
    )
    yield Pair("log δ", np.log(1 - look.rules["probability"].max()), np.log(2 * 200) - ratio, 1e-6)


@check("The controls since it opened, with SciPy's quadrature", "platform trials")
def a_late_arm() -> Iterator[Pair]:
    arms = [at.Arm("A", control=True), "B", at.Arm("C", opens_at=100, burn_in=10)]
    protocol = design([100, 250, 400], arms, decisions={"superiority": 1 - 1e-9})
    data = one_trial(protocol, at.Scenario(dict.fromkeys("ABC", 0.5), drift=0.8)).head(250)
    since = data[(data["arm"] == "C").cummax()].groupby("arm")["outcome"]
    laws = [stats.beta(1 + y.sum(), 1 + (1 - y).sum()) for y in map(since.get_group, "AC")]
    found = at.interim(protocol, data).rules.set_index("arm")["probability"]["C"]
    yield Pair("P(better than the control)", found, p_largest(laws)[1], 1e-6)
