"""The models that have no closed form, beside plain PyMC. Run it on an idle machine."""

import logging
import statistics
import tempfile
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
from run import REPEATS, in_new_process, seconds, warm

import adaptrial as at
from adaptrial.models.pymc import backend

LOOKS = range(60, 601, 60)


def adjusted():
    """Three arms, two covariates and ten looks. No trial stops, so every one has all ten."""
    return at.ready_protocol("adjusted").replace(decisions={"superiority": 1 - 1e-9})


def rate(protocol, trials=2000, **options):
    run = partial(at.simulate, protocol, "null", seed=1, workers=1, progress=False, **options)
    return trials / warm(lambda: run(trials=trials))


def plain_pymc(data):
    """The same model, written and sampled in the usual way."""
    arm = np.unique(data.arm, return_inverse=True)[1]
    severe = (data.severity == "severe").to_numpy() * 1.0
    age = ((data.age - data.age.mean()) / data.age.std(ddof=0)).to_numpy()
    columns = np.c_[age, severe - severe.mean()]
    with pm.Model():
        level = pm.Logistic("level", 0, 1, shape=3)
        slope = pm.Normal("slope", 0, [1.5, 1.5 * 2**0.5])
        pm.Bernoulli("outcome", logit_p=level[arm] + columns @ slope, observed=data.outcome)
        trace = pm.sample(chains=4, cores=2, random_seed=1, progressbar=False)
    levels = trace.posterior["level"].values
    return min(az.ess(levels[..., k] - levels[..., 0], method="bulk") for k in (1, 2))


def new_look(protocol, data):
    """The last look, with the earlier ones fitted already, as they are in a running process."""
    backend._sample.cache_clear()
    at.interim(protocol, data[:540])
    results = []
    elapsed = seconds(lambda: results.append(at.interim(protocol, data)))
    levels = results[0].inference_data.posterior["level"].values
    return elapsed, min(az.ess(levels[..., k] - levels[..., 0], method="bulk") for k in (1, 2))


def beside_pymc(folder):
    protocol = adjusted()
    data = at.simulate(protocol, "null", trials=1, seed=1, progress=False).trial_data("null", 0)
    ours, size = rate(protocol), plain_pymc(data)
    theirs = [seconds(partial(plain_pymc, data[:look])) for look in LOOKS]
    plain = statistics.median(seconds(partial(plain_pymc, data)) for _ in range(REPEATS))
    look, own_size = map(
        statistics.median, zip(*(new_look(protocol, data) for _ in range(REPEATS)), strict=True)
    )
    print("| Logistic regression | adaptrial | `pm.sample` | Ratio |\n|---|--:|--:|--:|")
    print(f"| Trials/s | {ours:,.0f} | {1 / sum(theirs):.3f} | {ours * sum(theirs):,.0f} |")
    per_thousand = 1000 * look / own_size, 1000 * plain / size
    print(f"| A warm look at 600 | {look:.2f} s | {plain:.2f} s | {plain / look:.1f} |")
    print(
        "| The same, for 1,000 effective draws | {:.2f} s | {:.2f} s | {:.1f} |".format(
            *per_thousand, per_thousand[1] / per_thousand[0]
        )
    )
    protocol.save(folder / "trial.toml")
    data.to_csv(folder / "data.csv", index=False)
    command, memory = in_new_process("interim", folder / "trial.toml", folder / "data.csv")
    print(
        f"| The `interim` command: compiling, and all ten looks | {command:.0f} s, {memory} | | |"
    )


def ready_designs():
    print("| Ready design | Trials/s, one core | `analyze`, warm |\n|---|--:|--:|")
    for name in ("adjusted", "exacerbations", "stroke_scale", "survival"):
        protocol = at.ready_protocol(name)
        data = at.simulate(protocol, "null", trials=1, seed=1, progress=False).trial_data("null", 0)

        def analyze(protocol=protocol, data=data):
            backend._sample.cache_clear()
            str(at.analyze(protocol, data))

        analyze()
        print(f"| {name} | {rate(protocol):,.0f} | {seconds(analyze):.1f} s |", flush=True)


def adjusted_tests():
    """Four looks of a spending test, with the ready design's two covariates and without them."""
    print("| Spending test | Trials/s, one core |\n|---|--:|")
    ready = at.ready_protocol("adjusted")
    for adjust in (True, False):
        protocol = ready.replace(
            allocation=at.Fixed(),
            schedule=at.Schedule([150, 300, 450, 600]),
            decisions={"superiority": {"spending": "obrien_fleming", "alpha": 0.025}},
            analysis=at.Analysis(adjust=adjust),
        )
        print(f"| {'Adjusted' if adjust else 'Unadjusted'} | {rate(protocol):,.0f} |", flush=True)


def early_outcomes():
    """Five looks of 600 participants, of whom 100 are pending. No trial stops."""
    print("| Outcome | Trials/s, one core | With an early outcome |\n|---|--:|--:|")
    null = {"truth": {"A": 0.4, "B": 0.4}}
    for outcome, spread in ((at.Binary, {}), (at.Normal, {"sd": 1})):
        plain = at.Protocol(
            arms=[at.Arm("A", control=True), "B"],
            outcome=outcome(better="higher"),
            schedule=at.Schedule([100, 200, 300, 400, 600], lag=100),
            decisions={"superiority": 1 - 1e-9},
            scenarios={"null": null | spread},
        )
        informed = plain.replace(
            endpoints=[at.Endpoint("early", plain.outcome, role="early", lag=0)],
            scenarios={"null": null | spread | {"endpoints": {"early": null | spread}}},
        )
        print(f"| {outcome.__name__} | {rate(plain):,.0f} | {rate(informed):,.0f} |", flush=True)


def mixed_model():
    """Four visits, a baseline covariate, 200 participants and dropout."""
    print("| Mixed model for repeated measures | Trials/s, one core |\n|---|--:|")
    designs = {
        "One look": ([200], at.Fixed()),
        "Three looks": ([60, 120, 200], at.Fixed()),
        "Three looks, Thompson sampling": ([60, 120, 200], at.Thompson(floor=0.1)),
    }
    for name, (looks, allocation) in designs.items():
        protocol = at.Protocol(
            arms=[at.Arm("A", control=True), "B"],
            outcome=at.Normal(better="higher", visits={"a": 10, "b": 20, "c": 30, "d": 40}),
            allocation=allocation,
            schedule=at.Schedule(looks, lag=40),
            decisions={"superiority": {"spending": "obrien_fleming"}},
            analysis=at.Analysis(covariates=["baseline"]),
            scenarios={"null": at.Scenario({"A": 0, "B": 0}, sd=1, correlation=0.6, dropout=0.2)},
        )
        print(f"| {name} | {rate(protocol):,.0f} |", flush=True)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        beside_pymc(Path(name))
    print()
    ready_designs()
    print()
    adjusted_tests()
    print()
    mixed_model()
    print()
    early_outcomes()
