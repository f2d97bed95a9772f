"""Checks of simulations, and of the studies that are made of them."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import adaptrial as at
from adaptrial.qualification.check import (
    CASES,
    ERRORS,
    Pair,
    check,
    counts,
    design,
    near,
    one_trial,
    simulated,
)

TRIALS = 20_000
KNOWN_SD = at.Normal(better="higher", sd=1)


def _leaves(expected: Any, found: Any, path: str) -> Iterator[Pair]:
    if "value" not in expected:
        for name in expected:
            yield from _leaves(expected[name], found[name], f"{path}, {name}".replace(", arms", ""))
        return
    blur = 0.005 * expected["value"] if path.endswith("size") else 0.003  # of the peers' draws
    error = ERRORS * np.hypot(expected["mcse"], found["mcse"])
    yield Pair(path, found["value"], expected["value"], error + blur)


@check(
    "adaptr 1.4.0; Offer-Westort, Coppock and Green (2021), Table 1",
    *(
        "operating characteristics",
        "rule thompson",
        "tempering and limits",
        "outcome binary",
        "outcome normal",
    ),
    *("superiority", "inferiority", "equivalence", "futility"),
)
def published_designs() -> Iterator[Pair]:
    for name, expected in json.loads((CASES / "expected.json").read_bytes()).items():
        protocol = at.Protocol.load(CASES / f"{name}.toml")
        found = at.simulate(protocol, trials=TRIALS, seed=1, progress=False).to_dict()
        yield from _leaves(expected, found["scenarios"], name)


@check("rpact 4.4.0, 200,000 trials", "group-sequential tests", "operating characteristics")
def sequential_testing() -> Iterator[Pair]:
    protocol = at.Protocol.load(CASES / "sequential_binary.toml")
    found = simulated(protocol, protocol.scenarios["effect"], TRIALS)
    yield near("Power", found["p_superiority"], 0.753, 0.002)
    yield near("Mean size", found["mean_size"], 825.8, 1)


@check(
    "rpact 4.4.0, 40,000 trials", "group-sequential tests", "outcome time_to_event", "calendar time"
)
def sequential_log_rank_testing() -> Iterator[Pair]:
    protocol = at.Protocol.load(CASES / "sequential_survival.toml")
    found = simulated(protocol, protocol.scenarios["effect"], 4000)
    yield near("Power", found["p_superiority"], 0.810, 0.004)
    yield near("Mean events", found["total_outcome"], 319.8, 1)
    yield near("Mean duration", found["mean_duration"], 29.0, 0.1)


@check("Theory, with the stopping probabilities of rpact 4.4.0", "decision delay")
def pipeline_participants() -> Iterator[Pair]:
    looks, stops = np.array([100, 200, 300, 400]), [0.1926075, 0.2418374, 0.2034443, 0.3621108]
    protocol = design(
        looks.tolist(), outcome=KNOWN_SD, decisions={"superiority": {"spending": "pocock"}}
    )
    protocol = protocol.replace(schedule=protocol.schedule.replace(decision_lag=60))
    found = simulated(protocol, at.Scenario({"A": 0, "B": 0.3}), TRIALS)
    yield near("Power", found["p_superiority"], 0.7821565)
    yield near("Mean size", found["mean_size"], np.minimum(looks + 60, 400) @ stops)


@check("rpact 4.4.0, 10,000 trials and one data set", "treatment selection")
def treatment_selection() -> Iterator[Pair]:
    protocol = at.Protocol.load(CASES / "treatment_selection.toml")
    found = simulated(protocol, protocol.scenarios["effect"], TRIALS)
    yield near("Power", found["p_superiority"], 0.6932, 2 * 0.0046)
    rules = protocol.decisions.replace(select={"keep": 2}, combination={"information": [0.5, 1]})
    stages = (
        counts(A=(15, 50), B=(17, 50), C=(22, 50), D=(26, 50)),
        counts(A=(16, 50), C=(21, 50), D=(28, 50)),
    )
    binary = design([200, 350], [at.Arm("A", control=True), *"BCD"], decisions=rules)
    row = at.analyze(binary, pd.concat(stages, ignore_index=True), methods="primary").rows[-1]
    yield Pair("The repeated p-value", row.adjusted_p_value / 2, 0.002271, 1e-5)
    yield Pair("The repeated lower limit", row.simultaneous_lower, 0.056438, 1e-5)


@check("asd 2.2, 10,000 trials", "selection on another endpoint")
def selection_on_an_early_outcome() -> Iterator[Pair]:
    protocol = at.Protocol(
        arms=[at.Arm("A", control=True), *map(at.Arm, "BCD")],
        outcome=KNOWN_SD,
        endpoints=[at.Endpoint("early", KNOWN_SD, lag=0)],
        allocation=at.Fixed(block_size=4),
        schedule=at.Schedule([200, 500], by="randomized", lag=200),
        decisions=at.Decisions(
            superiority=at.GroupSequential(looks=[2]),
            select=at.Select(keep=1, endpoint="early"),
            combination=at.Combination(follow_dropped=False),
        ),
    )
    early = at.Scenario({"A": 0, "B": 0.2, "C": 0.35, "D": 0.5})
    truth = {"A": 0, "B": 0.1, "C": 0.2, "D": 0.3}
    scenario = at.Scenario(truth, endpoints={"early": early}, correlation=0.5)
    yield near("Power", simulated(protocol, scenario, 1000)["power_any"], 0.7003, 2 * 0.0046)


@check("Theory", "regret", "design priors", "calendar time", "platform trials", "permuted blocks")
def scenarios() -> Iterator[Pair]:
    rates = at.Scenario({"A": 0.3, "B": 0.5})
    yield near("Regret of equal allocation", simulated(design([100]), rates, TRIALS)["regret"], 10)
    test = design([400], outcome=KNOWN_SD, decisions={"superiority": 0.975})
    prior = at.NormalPrior(0.3, 0.2)
    found = simulated(test, at.Scenario({"A": 0, "B": 0.3}, prior={"B": prior}), TRIALS)
    yield near(
        "Assurance", found["p_any_superior"], stats.norm.sf(0.196, 0.3, np.hypot(0.2, 0.1)), 0.001
    )
    dated = design([100], outcome=at.Binary(better="higher", unit="months"))
    dated = dated.replace(schedule=dated.schedule.replace(delay=2))
    yield near("Duration", simulated(dated, rates.replace(accrual=10), 2000)["mean_duration"], 12)
    platform = design([100, 400], [at.Arm("A", control=True), "B", at.Arm("C", opens_at=100)])
    found = simulated(platform, at.Scenario(dict.fromkeys("ABC", 0.3)), 2000)
    yield near("A late arm's participants", found["arms"]["C"]["mean_size"], 100)
    arms = one_trial(design([100], allocation=at.Fixed(block_size=4)), rates)["arm"]
    yield Pair(
        "Blocks out of balance",
        ((arms == "A").to_numpy().reshape(-1, 4).sum(axis=1) != 2).sum(),
        0,
        0,
    )


@check("Theory", "correlated endpoints", "progression and death", "piecewise hazards")
def joint_outcomes() -> Iterator[Pair]:
    def share(what: str, happened: "pd.Series[bool]", expected: float) -> Pair:
        error = np.sqrt(expected * (1 - expected) / len(happened))
        return Pair(what, happened.mean(), expected, ERRORS * error)

    even = {"A": 0.5, "B": 0.5}
    binary = design([TRIALS], endpoints=[at.Endpoint("second", at.Binary(better="higher"))])
    data = one_trial(
        binary, at.Scenario(even, endpoints={"second": {"truth": even}}, correlation=0.5)
    )
    yield share("Both events, at a correlation of 0.5", data.outcome + data.second == 2, 1 / 3)
    survival = at.TimeToEvent(better="longer", model="exponential")
    pfs = at.Endpoint("pfs", survival.replace(includes="outcome"))
    delayed = {"A": {"hazard": 0.3}, "B": {"hazard_ratio": 0.5, "after": 2}}
    scenario = at.Scenario(
        {arm: {"hazard": 0.1} for arm in "AB"},
        endpoints={"pfs": {"truth": delayed}},
        correlation=0.5,
        accrual=100,
    )
    data = one_trial(design([TRIALS], outcome=survival, endpoints=[pfs]), scenario)
    control, treated = (data[data.arm == arm] for arm in "AB")
    yield share("Deaths without progression", control.time == control.pfs_time, 3**-1.5)
    yield share("Alive at 6", treated.time > 6, np.exp(-0.6))
    yield share(
        "Free of progression at 6, with a delayed effect", treated.pfs_time > 6, np.exp(-1.2)
    )


@check("Theory", "rule minimization", "permuted blocks")
def restricted_randomization() -> Iterator[Pair]:
    """Where everyone has one level, minimization is Efron's biased coin."""
    rates = at.Scenario({"A": 0.3, "B": 0.5})
    one_site = {"site": {"levels": {"x": 1 - 1e-9, "y": 1e-9}}}
    rules = {
        # Efron (1971): an even number is in balance with probability 1 − q / p, in the long run.
        "Trials in balance under minimization": (at.Minimization(strata=["site"]), 1 - 0.15 / 0.85),
        "Trials in balance in an adaptive rule's blocks": (at.Thompson(block_size=8), 18 / 35),
    }
    for name, (rule, expected) in rules.items():
        plan = design([100], allocation=rule)
        own = rates.replace(covariates=one_site) if rule.strata else rates
        sizes = at.simulate(plan, own, trials=4000, seed=1, progress=False).per_trial()["size_A"]
        error = np.sqrt(expected * (1 - expected) / len(sizes))
        yield Pair(name, (sizes == 50).mean(), expected, ERRORS * error)


@check("The z test; the binomial distribution", "calibrate", "size", "compare", "stress", "exact")
def the_workbench() -> Iterator[Pair]:
    effect, quiet = {"s": at.Scenario({"A": 0, "B": 0.3})}, dict[str, Any](seed=1, progress=False)
    test = design([400], outcome=KNOWN_SD, decisions={"superiority": 0.975}, scenarios=effect)
    calibrated = at.calibrate(test, 0.025, **quiet).protocol.decisions.rules[0].threshold(0) or 0
    yield Pair("The calibrated level, from 0.8 to 1 of 0.025", 1 - calibrated, 0.0225, 0.0025)
    sized = at.size(test, power=0.9, keep_thresholds=True, **quiet)
    yield Pair("The size for 90% power", sized.size, 4 * (3.241516 / 0.3) ** 2, 25)
    spending = test.replace(
        schedule=at.Schedule([100, 200, 300]),
        decisions=at.Decisions(superiority={"spending": "obrien_fleming"}),
    )
    exact = (at.size(spending, power=0.9, trials=0).theory or {})["exact_size"]
    yield Pair("The same with three looks, by theory and by rpact 4.4.0", exact, 472.5318, 0.01)
    row = at.compare(test, vary={"size": [200, 400]}, **quiet).table.iloc[0]
    power = stats.norm.cdf(0.3 * np.sqrt(50) - 1.959964)
    yield Pair("Power at 200", row["power_any"], power, ERRORS * row["power_any_mcse"] + 0.002)
    row = at.stress(test, trials=2000, **quiet).table.set_index("stress").loc["Uneven dropout"]
    power = stats.norm.cdf(0.3 / np.sqrt(1 / 190 + 1 / 160) - 1.959964)
    yield Pair("Power under dropout", row["power"], power, ERRORS * row["power_mcse"] + 0.002)
    # Of three participants, P(B is better) passes 0.85 only if B's all succeed and A's all fail.
    surface = at.exact(design([3], decisions={"superiority": 0.85})).surface
    found = surface.query("rate_first == 0.2 and rate_second == 0.6")["power"].item()
    yield Pair("Exact power", found, 3 / 8 * (0.6**2 * 0.8 + 0.6 * 0.8**2), 1e-9)
