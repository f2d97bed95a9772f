"""`simulate`: checks the request, runs it or the rest of it, and keeps it on disk if asked."""

import math
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from adaptrial.base.errors import InputError, ProtocolError
from adaptrial.base.files import check_output
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import Name, PositiveCount, Probability, Whole, from_table, inside, parse
from adaptrial.estimators import choose_methods
from adaptrial.models.inference import read_method
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.batch import batch_size, scenario_setups
from adaptrial.simulation.characteristics.accuracy import Request
from adaptrial.simulation.characteristics.records import MOST_RECORDS
from adaptrial.simulation.progress import progress_bar
from adaptrial.simulation.result import Simulation
from adaptrial.simulation.workers import ScenarioRun, WorkerPool, check_versions

SAVE_EVERY, SAVING_FRACTION = 10.0, 0.05  # seconds at least; of the time at most

Scenarios = Mapping[str, Scenario] | Scenario | Iterable[str] | str | None


def simulate(
    protocol: Protocol,
    scenarios: Scenarios = None,
    *,
    trials: int = 10_000,
    precision: float | None = None,
    seed: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    estimators: bool | Iterable[str] | str = False,
    resimulate: int = 200,
    confirm: int | None = None,
    approximation: str | None = None,
    save: str | PathLike[str] | None = None,
    progress: bool = True,
) -> Simulation:
    """Simulate a design under each scenario, to estimate its operating characteristics.

    These are the type I error, power, expected sample size, stopping probabilities and allocation,
    each with its Monte Carlo standard error. The code that decides in a simulated trial is the code
    that decides in a real one.

    Parameters
    ----------
    protocol : Protocol
        The design.
    scenarios : str, sequence of str, Scenario or mapping of str to Scenario, optional
        Names of the protocol's own scenarios, or other scenarios. By default all of its own.
    trials : int, default 10000
        The number of simulated trials for each scenario.
    precision : float, optional
        Trials are added until no probability has a larger Monte Carlo standard error.
    seed : int, optional
        Of the random numbers. By default one is drawn, and recorded in the result.
    workers : int, optional
        The number of threads. By default all cores. It never changes the result.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the trials in place of threads. It never changes the result.
    estimators : bool, str or sequence of str, default False
        True, or some of the methods of `analyze`: also analyze each trial, to estimate bias, root
        mean squared error and coverage.
    resimulate : int, default 200
        The number of trials in which the primary estimate's bias correction is computed.
    confirm : int, optional
        The number of trials in which the reported test is set beside the stopping rule, once the
        result is read. By default 1,000, or 250 if each participant is drawn, and none where the
        two are one test or the posterior is sampled. 0 leaves it out.
    approximation : "laplace", "nuts", "variational" or "bootstrap", optional
        How a posterior with no closed form is computed. By default the Laplace approximation,
        unless the outcome states its `inference`.
    save : str or path, optional
        A Parquet file that is written as the work goes on. If it exists, the work goes on from
        there.
    progress : bool, default True
        Whether to show a progress bar in a terminal or a notebook.

    Returns
    -------
    Simulation

    Notes
    -----
    A probability that is estimated as p has the Monte Carlo standard error

        √(p (1 − p) / trials).

    A trial depends only on the protocol, the seed, its scenario and the software's versions. So the
    first trials of a long run are those of a short one.

    References
    ----------
    - Morris, T. P., White, I. R. and Crowther, M. J. (2019). Using simulation studies to evaluate
      statistical methods. *Statistics in Medicine*.

    Examples
    --------
    >>> import adaptrial as at
    >>> simulation = at.simulate(at.ready_protocol("starter"), trials=1000, seed=1)
    >>> simulation.metric("p_false_superiority")["null"] < 0.025
    True
    >>> simulation.metric("power_any")["one_better"] > 0.5
    True
    """
    protocol = Protocol.given(protocol)
    chosen, method = choose_scenarios(protocol, scenarios), read_method(approximation)
    trials, request = read_trials(trials, protocol, chosen), _request(estimators, resimulate)
    seed = None if seed is None else read_seed(seed)
    setups, path = scenario_setups(protocol, chosen, method), None if save is None else Path(save)
    if path:
        check_output(path, [".parquet"], [], overwrite=True)
    runs = {name: ScenarioRun.empty(0, protocol) for name in chosen}
    begun = Simulation(protocol, chosen, 0, read_seed(seed), setups, runs, request, method)
    if confirm is not None:
        begun = replace(begun, _confirm=inside("confirm", parse, Whole, confirm))
    if path and path.exists():
        begun = _resumed(begun, path, seed is not None)
        trials = max(trials, begun.trials) if precision else trials
    return extend(begun, trials, precision, read_worker_pool(workers, executor), path, progress)


def extend(
    simulation: Simulation,
    trials: int,
    precision: float | None,
    worker_pool: WorkerPool,
    path: Path | None,
    progress: bool,
) -> Simulation:
    precision = None if precision is None else inside("precision", parse, Probability, precision)
    if trials < simulation.trials:
        problem = f"the simulation has {simulation.trials:,} already. Ask for that many or more."
        raise InputError(f"trials: {problem}")
    while True:
        simulation = _filled(simulation, trials, worker_pool, path, progress)
        if precision is None or simulation.precision <= precision:
            return simulation
        trials = math.ceil(trials * (simulation.precision / precision) ** 2 / 1000 * 1.01) * 1000


def _filled(
    before: Simulation, trials: int, worker_pool: WorkerPool, path: Path | None, progress: bool
) -> Simulation:
    trials, setups = read_trials(trials, before.protocol, before.scenarios), before.setups
    if all(own.done == trials for own in before._runs.values()):
        return before
    check_versions(before.versions, "this simulation cannot go on with", "Start a new one.")
    runs = {name: s.grown(trials, batch_size(setups[name])) for name, s in before._runs.items()}
    simulation = replace(before, trials=trials, _runs=runs)
    due = time.monotonic() + SAVE_EVERY
    try:
        with progress_bar(trials * len(setups), progress) as advance:
            advance(sum(own.done for own in runs.values()))
            for done in worker_pool.run(setups, runs, before.seed, before._request):
                advance(done)
                if path and (started := time.monotonic()) > due:
                    simulation.save(path, overwrite=True)
                    due = started + max(SAVE_EVERY, (time.monotonic() - started) / SAVING_FRACTION)
    finally:
        if path:
            simulation.save(path, overwrite=True)
    return simulation


def _resumed(asked: Simulation, path: Path, has_seed: bool) -> Simulation:
    from adaptrial.simulation.saved import Saved

    saved = Saved.read(path, None)

    def tables(scenarios: Mapping[str, Scenario]) -> list[Any]:
        return [(name, scenario.to_table()) for name, scenario in scenarios.items()]

    differences = {
        "protocol": saved.protocol.fingerprint != asked.fingerprint,
        "set of scenarios": tables(saved.protocol.scenarios) != tables(asked.scenarios),
        "seed": has_seed and saved.seed != asked.seed,
        "choice of estimators": saved.request != asked._request,
        "approximation": saved.approximation != asked._method,
    }
    for what in filter(differences.get, differences):
        raise InputError(f"{path}: holds a simulation with another {what}. Choose another name.")
    return replace(
        asked, trials=saved.trials, _runs=saved.runs, seed=saved.seed, versions=saved.versions
    )


def read_trials(trials: int, protocol: Protocol, scenarios: Mapping[str, Scenario]) -> int:
    most = MOST_RECORDS // (len(scenarios) * len(protocol.arms) * len(protocol.roles))
    return inside("trials", parse, Annotated[PositiveCount, Field(le=most)], trials)


def read_seed(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else inside("seed", parse, Whole, seed)


def read_worker_pool(workers: int | None, executor: Any) -> WorkerPool:
    count = None if workers is None else inside("workers", parse, PositiveCount, workers)
    return WorkerPool(count, executor)


def _request(estimators: bool | Iterable[str] | str, resimulate: int) -> Request | None:
    if not estimators:
        return None
    methods = choose_methods(None if estimators is True else estimators)
    return Request(tuple(methods), inside("resimulate", parse, PositiveCount, resimulate))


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
