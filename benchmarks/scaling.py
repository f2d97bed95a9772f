"""How cost grows: each feature on a small input, a usual one, and one ten times that.

Run it on an idle machine. Arguments pick the rows whose names hold them.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from run import in_new_process, seconds

import adaptrial as at


def design(arms=5, looks=10, size=None, *, rate=0.3, lag=0, rule=None, outcome=None, **parts):
    names, size = [f"arm {number}" for number in range(arms)], size or 1000 * arms
    truth = dict.fromkeys(names, rate)  # so that no trial stops early
    return at.Protocol(
        arms=[at.Arm(names[0], control=True), *names[1:]],
        outcome=outcome or at.Binary(better="higher"),
        allocation=rule or at.Thompson(floor=0.2 / arms),
        schedule=at.Schedule(range(size // looks, size + 1, size // looks), lag=lag),
        scenarios={"s": at.Scenario(truth, sd=1 if isinstance(outcome, at.Normal) else None)},
        **{"decisions": at.Decisions(superiority=1 - 1e-6), **parts},
    )


def fixed(size):
    return design(2, 1, size, rule=at.Fixed(), decisions={})


def delayed(looks):
    protocol = design(looks=looks)
    return protocol.replace(schedule=protocol.schedule.replace(decision_lag=2500 // looks))


def ready(name, size):
    """With five looks, and no early stop."""
    protocol = at.ready_protocol(name)
    looks = range(size // 5, size + 1, size // 5)
    schedule = protocol.schedule.replace(looks=looks, max_participants=None, lag=0)
    if schedule.by == "events":
        schedule = schedule.replace(max_participants=2 * size)
    first = dict([next(iter(protocol.scenarios.items()))])
    allocation = protocol.allocation.replace(burn_in=0)
    return protocol.replace(schedule=schedule, decisions={}, scenarios=first, allocation=allocation)


def doses(count):
    scenario = at.Scenario({"0": 0.2, "1000": 0.5})
    return at.ready_protocol("dose_finding").replace(
        arms={"doses": np.linspace(0, 1000, count).round().tolist()},
        allocation=at.Thompson(floor=0.2 / count),
        scenarios={"s": scenario},
    )


def saved(protocol, folder):
    protocol.save(folder / "protocol.toml")
    return folder / "protocol.toml"


def simulate(trials, protocol, folder):
    def call():
        at.simulate(protocol, trials=trials, seed=1, progress=False).summary()

    return call, ["simulate", saved(protocol, folder), "--trials", trials]


def on_data(command, protocol, folder, report=None):
    simulation = at.simulate(protocol, trials=1, seed=1, progress=False)
    data = simulation.trial_data(next(iter(protocol.scenarios)), 0)
    data.to_csv(folder / "data.csv", index=False)
    fit = (
        {}
        if protocol.model.is_conjugate or protocol.model.structure
        else {"approximation": "laplace"}
    )

    def call():
        result = getattr(at, command)(protocol, data, **fit)
        return result.report().render(report) if report else result.to_dict()

    options = ["--approximation", "laplace"] * bool(fit)
    options += ["--report", folder / f"report{report}"] * bool(report)
    return call, [command, saved(protocol, folder), folder / "data.csv", *options]


def joined(events_each, protocol, folder):
    """ADSL, a file of two parameters, and ADAE with 300 terms."""
    rng, size = np.random.default_rng(1), protocol.schedule.size
    people = pd.DataFrame({"USUBJID": [f"S{number}" for number in range(size)]})
    records = people.merge(pd.Series(["RESP", "OTHER"], name="PARAMCD"), how="cross")
    files = {
        "adsl.csv": people.assign(arm=rng.choice(protocol.arm_names, size), received="as assigned"),
        "adrs.csv": records.assign(AVAL=rng.binomial(1, 0.3, 2 * size)),
    }
    if events_each:
        events = people.sample(events_each * size, replace=True, random_state=1)
        terms = [f"term {number}" for number in rng.integers(300, size=len(events))]
        files["adae.csv"] = events.assign(AEDECOD=terms, AESEV="MILD", AESER="N")
    for name, frame in files.items():
        frame.to_csv(folder / name, index=False)
    columns = {"participant": "USUBJID", "outcome": "AVAL"}
    protocol = protocol.replace(data=at.DataMap(columns=columns, where={"PARAMCD": "RESP"}))
    paths = [folder / name for name in files]

    def call():
        at.analyze(protocol, paths, methods="primary").to_dict()

    return call, ["analyze", saved(protocol, folder), *paths, "--method", "primary"]


def study(command, protocol, folder):
    call = partial(getattr(at, command), protocol, trials=4000, seed=1, progress=False)
    return call, [command, saved(protocol, folder), "--trials", 4000, "--seed", 1]


def with_effect(looks):
    protocol = design(3, looks, 600, decisions=at.Decisions(superiority=0.99))
    truth = dict(zip(protocol.arm_names, (0.3, 0.3, 0.45), strict=True))
    return protocol.replace(scenarios={"s": at.Scenario(truth)})


def compare(protocol, folder):
    floors = "allocation.floor=0,0.1,0.2"
    call, arguments = study("compare", protocol, folder)
    return partial(call, vary=floors), [*arguments, "--vary", floors]


def exact(protocol, folder):
    return partial(at.exact, protocol, progress=False), ["exact", saved(protocol, folder)]


def verify(protocol, folder):
    trial, rng = at.Trial.start(folder / "trial.db", protocol), np.random.default_rng(1)
    every = protocol.allocation.update_every or protocol.schedule.looks[0]
    for first in range(0, protocol.schedule.size, every):
        names = [f"P{number}" for number in range(first, first + every)]
        trial.randomize_all(names)
        trial.record(pd.DataFrame({"participant": names, "outcome": rng.random(every) < 0.3}))
        if trial.status().look_due:
            trial.look()
    return partial(trial.verify, key=True), ["trial", "verify", trial.path, "--key", trial.key]


ARMS, LOOKS, PEOPLE, ROWS = (2, 5, 50), (1, 100, 1000), (20, 10**5, 10**6), (100, 600, 6000)
FEW_LOOKS = 1, 5, 50
NORMAL, OFTEN = at.Normal(better="higher"), at.Thompson(floor=0.1, update_every=2)
MARGINS = {"decisions": at.Decisions(superiority=0.9999, futility=at.Futility(0.999, margin=0.1))}
FAMILIES = ("adjusted", "exacerbations", "stroke_scale", "survival", "personalized", "two_stages")
some, few = partial(simulate, 2500), partial(simulate, 250)
interim, analyze = partial(on_data, "interim"), partial(on_data, "analyze")
# Each row: its name, what varies, its sizes, its task, and the design of a size.
CASES = [
    ("`simulate`", "arms", ARMS, some, design),
    (
        "`simulate`, top-two, normal",
        "arms",
        ARMS,
        some,
        partial(design, rule=at.TopTwo(), outcome=NORMAL),
    ),
    ("`simulate`, margins", "arms", ARMS, some, partial(design, **MARGINS)),
    ("`simulate`", "looks", LOOKS, some, lambda n: design(looks=n)),
    (
        "`simulate`, a lag of half the trial",
        "looks",
        LOOKS,
        some,
        lambda n: design(looks=n, lag=2500),
    ),
    ("`simulate`, a decision lag of half a stage", "looks", (2, 100, 1000), some, delayed),
    ("`simulate`", "participants", PEOPLE, some, lambda n: design(size=n)),
    (
        "`simulate`, 1 event in 10,000",
        "participants",
        PEOPLE,
        some,
        lambda n: design(size=n, rate=1e-4),
    ),
    *((f"`simulate` {name}", "participants", ROWS, few, partial(ready, name)) for name in FAMILIES),
    ("`simulate` dose_finding", "doses", (3, 11, 110), few, doses),
    *(
        row
        for name, task in (("`interim`", interim), ("`analyze`", analyze))
        for row in (
            (name, "arms", ARMS, task, design),
            (name, "looks", LOOKS, task, lambda n: design(looks=n)),
            (name, "participants", PEOPLE, task, lambda n: design(size=n)),
        )
    ),
    *(
        (f"`analyze` {name}", "participants", ROWS, analyze, partial(ready, name))
        for name in FAMILIES
    ),
    *(
        (f"`analyze`, {name}", "participants", (100, 10**4, 10**5), partial(joined, events), fixed)
        for name, events in (("joined files", 0), ("5 adverse events each", 5))
    ),
    ("A final report, PDF", "arms", ARMS, partial(analyze, report=".pdf"), design),
    ("`calibrate`", "looks", FEW_LOOKS, partial(study, "calibrate"), lambda n: design(3, n, 600)),
    ("`size`", "looks", FEW_LOOKS, partial(study, "size"), with_effect),
    ("`stress`", "looks", FEW_LOOKS, partial(study, "stress"), with_effect),
    ("`compare`, three floors", "looks", FEW_LOOKS, compare, with_effect),
    ("`exact`, 100 participants", "looks", FEW_LOOKS, exact, lambda n: design(2, n, 100)),
    ("`trial verify`", "participants", (20, 1000, 10_000), verify, lambda n: design(size=n)),
    (
        "`trial verify`, updating often",
        "participants",
        (20, 200, 2000),
        verify,
        lambda n: design(size=n, rule=OFTEN),
    ),
]


def measured(task, protocol):
    with tempfile.TemporaryDirectory() as folder:
        call, arguments = task(protocol, Path(folder))
        command, memory = in_new_process(*arguments)
        first = seconds(call)
        return (seconds(call) if first < 5 else first), command, memory


if __name__ == "__main__":
    print("| Task | Of | Python, warm (s) | Growth | Command (s) | Peak memory, largest |")
    print("|---|---|--:|--:|--:|--:|")
    for name, unit, sizes, task, build in CASES:
        if all(word in f"{name} {unit}" for word in sys.argv[1:]):
            python, command, memory = zip(*(measured(task, build(n)) for n in sizes), strict=True)
            cells = (
                f"{' / '.join(f'{n:,}' for n in sizes)} {unit}",
                " / ".join(f"{each:.2f}" for each in python),
                f"{python[2] / python[1]:.1f}",
                " / ".join(f"{each:.1f}" for each in command),
            )
            print(f"| {name} | {' | '.join(cells)} | {memory[2]} |", flush=True)
