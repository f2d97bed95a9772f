"""Designs with several endpoints. Run it on an idle machine."""

from functools import partial

from run import HERE, warm

import adaptrial as at

ARMS = [at.Arm("placebo", control=True), "drug"]


def three_binary(superiority):
    """Under the null, so that nearly every trial has all five analyses."""
    binary, null = at.Binary(better="lower"), {"truth": {"placebo": 0.3, "drug": 0.3}}
    endpoints = {"second": null, "third": null}
    return at.Protocol(
        arms=ARMS,
        outcome=binary,
        endpoints=[at.Endpoint(name, binary, role="primary") for name in endpoints],
        schedule=at.Schedule(range(300, 1501, 300)),
        decisions=at.Decisions(superiority=superiority),
        scenarios={"null": at.Scenario(**null, endpoints=endpoints, correlation=0.4)},
    )


def three_in_order():
    """With an effect on each, so that alpha is passed on."""
    design, effect = three_binary({"alpha": 0.025}), {"truth": {"placebo": 0.3, "drug": 0.24}}
    endpoints = {"second": effect, "third": effect}
    return design.replace(
        endpoints=[each.replace(role="secondary") for each in design.endpoints],
        analysis={"testing_order": design.endpoint_names},
        scenarios={"effect": at.Scenario(**effect, endpoints=endpoints, correlation=0.4)},
    )


def progression_and_death():
    def null(median):
        return {"truth": {"placebo": {"median": median}, "drug": {"hazard_ratio": 1}}}

    survival = at.TimeToEvent(better="longer", unit="months")
    scenario = at.Scenario(**null(12), endpoints={"pfs": null(6)}, correlation=0.5, accrual=30)
    return at.Protocol(
        arms=ARMS,
        outcome=survival,
        endpoints=[at.Endpoint("pfs", survival.replace(includes="outcome"), role="primary")],
        schedule=at.Schedule([130, 260, 390], by="events", max_participants=600),
        decisions=at.Decisions(superiority={"alpha": 0.025}),
        scenarios={"null": scenario},
    )


def designs():
    yield "Three binary endpoints, posterior thresholds", three_binary(0.995), 100_000
    yield "The same, with a spending test of each", three_binary({"alpha": 0.025}), 100_000
    yield "The same, in a testing order", three_in_order(), 100_000
    yield "Progression-free and overall survival", progression_and_death(), 5000
    goldilocks = at.Protocol.load(HERE / "goldilocks.toml")
    effect = {"effect": goldilocks.scenarios["effect"]}
    yield "Stopping enrollment for expected success", goldilocks.replace(scenarios=effect), 20_000


if __name__ == "__main__":
    print("| Design | Trials/s, one core |\n|---|--:|")
    for name, protocol, trials in designs():
        run = partial(at.simulate, protocol, trials=trials, seed=1, workers=1, progress=False)
        print(f"| {name} | {trials / warm(lambda: run().summary()):,.0f} |")  # noqa: B023
