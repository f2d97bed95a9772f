"""Designs with several endpoints. Run it on an idle machine.

With `--full`, the files of 200,000 rows also have 10 and 30 endpoints, which takes minutes.
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from run import HERE, REPEATS, in_new_process, peer_rate, rounded, seconds, warm

import adaptrial as at

ARMS = [at.Arm("placebo", control=True), "drug"]
READY = ("critical_care", "progression_and_survival", "stroke_early_score")
IN_TIME = {"delay": 28, "accrual": 5, "dropout": 0.05}
SPENDING = {"alpha": 0.025}


def binary(count, role, superiority, *, size=1500, delay=None, **scenario):
    """Five analyses. The scenario is null, so that nearly every trial has them all."""
    outcome, null = at.Binary(better="lower", unit="days"), {"placebo": 0.3, "drug": 0.3}
    endpoints = {f"endpoint_{number}": {"truth": null} for number in range(2, count + 1)}
    return at.Protocol(
        arms=ARMS,
        outcome=outcome,
        endpoints=[at.Endpoint(name, outcome, role=role) for name in endpoints],
        schedule=at.Schedule(range(size // 5, size + 1, size // 5), delay=delay),
        decisions=at.Decisions(superiority=superiority, harm=0.999 if role == "safety" else None),
        analysis=at.Analysis(
            testing_order=["outcome", *endpoints] if role == "secondary" else None
        ),
        scenarios={"null": at.Scenario(null, endpoints=endpoints, correlation=0.4, **scenario)},
    )


def visits():
    weeks = {"week_4": 4, "week_8": 8, "week_12": 12}
    scenario = at.Scenario(
        {"placebo": 0, "drug": 0},
        sd=8,
        correlation=0.7,
        dropout=0.15,
        accrual=5,
        covariates={"baseline": {"effect": 4}},
    )
    return at.Protocol(
        arms=ARMS,
        outcome=at.Normal(better="higher", unit="weeks", visits=weeks),
        schedule=at.Schedule([100, 200]),
        decisions=at.Decisions(superiority=SPENDING),
        analysis=at.Analysis(covariates=["baseline"]),
        scenarios={"null": scenario},
    )


def under(protocol, scenario):
    return protocol.replace(scenarios={scenario: protocol.scenarios[scenario]})


def designs():
    """Each one's name, protocol and trials a run."""
    for name, role, superiority in (
        ("Three co-primary, posterior thresholds", "primary", 0.995),
        ("Three co-primary, spending tests", "primary", SPENDING),
        ("One primary and two for harm", "safety", 0.995),
        ("Three in a testing order, spending tests", "secondary", SPENDING),
    ):
        yield name, binary(3, role, superiority), 10_000
        yield "The same, with delays and dropout", binary(3, role, superiority, **IN_TIME), 2000
    for name in READY:
        yield name, under(at.ready_protocol(name), "null"), 750
    yield "Three visits, by the mixed model", visits(), 1000


def simulation(protocol, trials):
    return at.simulate(protocol, trials=trials, seed=1, workers=1, progress=False)


def rates():
    print("| Design | Trials/s, one core |\n|---|--:|")
    for name, protocol, trials in designs():
        run = partial(simulation, protocol, trials)
        print(f"| {name} | {trials / warm(lambda: run().summary()):,.0f} |")  # noqa: B023


def beside_goldilocks(trials=10_000, theirs=40):
    protocol = under(at.Protocol.load(HERE / "goldilocks.toml"), "effect")
    simulation(protocol, 500)
    ours, peer = [], []
    for _ in range(REPEATS):
        ours.append(trials / seconds(lambda: simulation(protocol, trials).summary()))
        peer.append(peer_rate("goldilocks", "effect", theirs))
    rate = statistics.median(ours)
    cells = [rate, statistics.median(peer), rate / statistics.median(peer)] if all(peer) else [rate]
    print("| Design | Trials/s, one core | goldilocks | Ratio |\n|---|--:|--:|--:|")
    print(f"| Stopping enrollment for expected success | {' | '.join(map(rounded, cells))} |")


def tasks(count, sizes, folder):
    """Each one's name, its Python call and its command, for so many endpoints in an order."""
    protocol = binary(count, "secondary", SPENDING, **IN_TIME)
    protocol.save(design := folder / "design.toml", overwrite=True)
    command = ["simulate", design, "--trials", 250, "--workers", 1]
    yield "`simulate`, 250 trials", lambda: simulation(protocol, 250).summary(), command
    for size in sizes:
        large = binary(count, "secondary", SPENDING, size=size, **IN_TIME | {"accrual": size / 300})
        data = simulation(large, 1).trial_data("null", 0)
        large.save(design, overwrite=True)
        data.to_csv(rows := folder / "trial.csv", index=False)
        for task in (at.interim, at.analyze):
            name = task.__name__
            yield f"`{name}`, {size:,} rows", partial(task, large, data), [name, design, rows]


def growth(folder, is_full):
    for _, call, _ in tasks(3, [2000], folder):
        call()  # so that the rest are warm
    print("| Task | Endpoints | Python, warm | Command | Peak memory |\n|---|--:|--:|--:|--:|")
    for count in (3, 10, 30):
        sizes = [2000, 200_000] if is_full or count == 3 else [2000]
        for name, call, arguments in tasks(count, sizes, folder):
            python, (command, memory) = seconds(call), in_new_process(*arguments)
            print(f"| {name} | {count} | {python:.2f} s | {command:.2f} s | {memory} |", flush=True)


if __name__ == "__main__":
    rates()
    print()
    beside_goldilocks()
    print()
    with tempfile.TemporaryDirectory() as name:
        growth(Path(name), "--full" in sys.argv)
