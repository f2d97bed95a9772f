"""`simulate`: checks the request, and spreads its blocks over threads."""

import os
import secrets
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated

from pydantic import Field
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import Count, FrozenMap, Name, PositiveCount, from_table, inside, parse
from adaptrial.engine.plan import Plan
from adaptrial.estimators import choose_methods
from adaptrial.models.model import Inference, read_method
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.accuracy import Request, Sums
from adaptrial.simulation.block import Block, block_size
from adaptrial.simulation.result import Simulation
from adaptrial.simulation.tally import TrialRecords

MOST_RECORDS = 400_000_000  # trials × scenarios × arms, which take about 7 GB
MOST_ROWS = 2_000_000  # in a trial that is simulated participant by participant

Scenarios = Mapping[str, Scenario] | Scenario | Iterable[str] | str | None


def simulate(
    protocol: Protocol,
    scenarios: Scenarios = None,
    *,
    trials: int = 10_000,
    seed: int | None = None,
    workers: int | None = None,
    estimators: bool | Iterable[str] | str = False,
    resimulate: int = 200,
    approximation: str | None = None,
    progress: bool = True,
) -> Simulation:
    """Run a protocol many times under each scenario, to find its operating characteristics.

    `scenarios` maps names to scenarios, or names some of the protocol's own; by default, all of
    those. Without a `seed`, one is drawn and recorded. `workers` defaults to all cores and never
    changes the result. The progress bar shows only in a terminal or notebook.

    `estimators` (True, or some methods' names) also analyzes every trial, to measure bias, error
    and coverage. The primary estimate's bias correction runs on the first `resimulate` trials.

    A posterior that has no closed form gets the Laplace approximation, unless `approximation` is
    "nuts", "variational" or "bootstrap".
    """
    protocol = Protocol.given(protocol)
    chosen = choose_scenarios(protocol, scenarios)
    most = MOST_RECORDS // (len(chosen) * len(protocol.arms))
    trials = inside("trials", parse, Annotated[PositiveCount, Field(le=most)], trials)
    seed = secrets.randbits(32) if seed is None else inside("seed", parse, Count, seed)
    workers = _cores() if workers is None else inside("workers", parse, PositiveCount, workers)
    request = _request(estimators, resimulate, trials)
    plans = plan_scenarios(protocol, chosen, read_method(approximation))
    with progress_bar(trials * len(plans), progress) as advance:
        records, accuracy = _run(protocol, plans, trials, seed, workers, request, advance)
    options = {
        "trials": trials,
        "seed": seed,
        "estimators": request and list(request.methods),
        "resimulate": request and request.resimulate,
        "approximation": read_method(approximation),
    }
    recipe = recipe_of("simulate", protocol, chosen, **options)
    return Simulation(
        protocol, FrozenMap(chosen), trials, seed, plans, records, request, accuracy, recipe
    )


def recipe_of(
    function: str, protocol: Protocol, scenarios: Mapping[str, Scenario], **options: object
) -> Recipe:
    """Its protocol holds the scenarios."""
    whole = protocol.replace(scenarios={**protocol.scenarios, **scenarios})
    is_all = list(scenarios) == list(whole.scenarios)
    return Recipe(function, whole, {"scenarios": None if is_all else list(scenarios), **options})


def plan_scenarios(
    protocol: Protocol, scenarios: Mapping[str, Scenario], method: str | None
) -> dict[str, Plan]:
    inference = Inference.of(protocol.model, method)
    if protocol.schedule.is_open_ended:
        problem = "is needed to simulate looks by events. Add it to [schedule]."
        raise ProtocolError("schedule.max_participants", problem)
    if (inference.reads_rows or protocol.is_drawn_singly) and protocol.schedule.size > MOST_ROWS:
        problem = f"this model is simulated for at most {MOST_ROWS:,} participants. Plan fewer."
        raise ProtocolError("schedule", problem)
    return {
        name: inside(f"scenarios.{name}", Plan.of, protocol, s, inference)
        for name, s in scenarios.items()
    }


def _request(
    estimators: bool | Iterable[str] | str, resimulate: int, trials: int
) -> Request | None:
    if not estimators:
        return None
    methods = choose_methods(None if estimators is True else estimators)
    return Request(
        tuple(methods), min(inside("resimulate", parse, PositiveCount, resimulate), trials)
    )


def _run(
    protocol: Protocol,
    plans: dict[str, Plan],
    trials: int,
    seed: int,
    workers: int,
    request: Request | None,
    advance: Callable[[int], None],
) -> tuple[dict[str, TrialRecords], dict[str, Sums]]:
    size = block_size(next(iter(plans.values())))
    records = {name: TrialRecords.blank(trials, len(protocol.arms)) for name in plans}
    blocks = [
        Block(plans[name], name, seed, n) for name in plans for n in range(-(-trials // size))
    ]
    accuracy = {name: Sums() for name in plans}
    cancelled = threading.Event()

    def work(block: Block) -> tuple[int, Sums]:
        wanted = min(size, trials - block.number * size)
        found, sums = block.run(wanted, request, cancelled.is_set)
        records[block.scenario].place(block.number * size, found)
        return wanted, sums

    with ThreadPoolExecutor(workers) as pool:
        try:
            for block, (done, sums) in zip(blocks, pool.map(work, blocks), strict=True):
                accuracy[block.scenario].merge(sums)  # in order, so rounding never varies
                advance(done)
        finally:  # on Ctrl-C, do not wait for the blocks that are left
            cancelled.set()
            pool.shutdown(cancel_futures=True)
    return records, accuracy


def choose_scenarios(protocol: Protocol, scenarios: Scenarios) -> dict[str, Scenario]:
    if isinstance(scenarios, Scenario):
        scenarios = {"scenario": scenarios}
    if isinstance(scenarios, Mapping):
        chosen = {
            inside("scenarios", parse, Name, name): inside(
                f"scenarios.{name}", from_table, Scenario, s
            )
            for name, s in scenarios.items()
        }
    else:
        names = [scenarios] if isinstance(scenarios, str) else list(scenarios or protocol.scenarios)
        for name in names:
            if protocol.scenarios and name not in protocol.scenarios:
                problem = f"there is none named {name!r}. {suggestion(name, protocol.scenarios)}"
                raise ProtocolError("scenarios", problem)
        chosen = {name: protocol.scenarios[name] for name in names if protocol.scenarios}
    if not chosen:
        example = ", ".join(f"{name} = ..." for name in protocol.arm_names[:3])
        problem = f"there are none. Add a table such as [scenarios.null] truth = {{ {example} }}."
        raise ProtocolError("scenarios", problem)
    return chosen


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def progress_bar(
    total: int, wanted: bool, title: str = "Simulating"
) -> Iterator[Callable[[int], None]]:
    console = Console(file=sys.stderr)
    shown = wanted and (console.is_terminal or console.is_jupyter)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.advance(task, done)
