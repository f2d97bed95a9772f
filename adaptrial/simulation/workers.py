"""Running a simulation's batches, on threads or on any executor, from wherever it has got to."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from adaptrial.base.display import versions
from adaptrial.base.errors import InputError
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.protocol import Protocol
from adaptrial.simulation.batch import TrialBatch, batch_size
from adaptrial.simulation.characteristics.accuracy import Request
from adaptrial.simulation.characteristics.records import TrialRecords
from adaptrial.simulation.characteristics.running_moments import RunningMoments
from adaptrial.simulation.confirmation import Confirmation

IN_FLIGHT = 512  # batches that an executor is given at once; each result waits for those before it
DRAWING = ("adaptrial", "numpy", "scipy")  # another version of these may give other trials


class Totals(NamedTuple):
    done: int  # trials
    settled: RunningMoments  # of the whole batches
    rest: RunningMoments  # of a last batch that was cut short


@dataclass
class ScenarioRun:
    """One scenario's part of a simulation. Its records have room for every trial."""

    records: TrialRecords
    totals: Totals  # replaced in one step, so that Ctrl-C counts a batch wholly or not at all
    confirmation: Confirmation | None = None  # once it has been asked for

    @classmethod
    def empty(cls, trials: int, protocol: Protocol) -> "ScenarioRun":
        nothing = Totals(0, RunningMoments(), RunningMoments())
        return cls(TrialRecords.blank(trials, protocol), nothing)

    @property
    def done(self) -> int:
        return self.totals.done

    def grown(self, trials: int, size: int) -> "ScenarioRun":
        """A copy with room for more. A batch that was cut short has to run again."""
        if trials == self.done:
            return self
        records = self.records.with_room(trials)
        return ScenarioRun(
            records, Totals(self.done // size * size, self.totals.settled, RunningMoments())
        )

    def add(self, records: TrialRecords, sums: RunningMoments, is_whole: bool) -> None:
        """The next batch. They come in order, so rounding never varies."""
        done, settled, rest = self.totals
        self.records.place(done, records)
        done += len(records.look)
        self.totals = (
            Totals(done, settled + sums, rest) if is_whole else Totals(done, settled, sums)
        )

    @property
    def sums(self) -> RunningMoments:
        return self.totals.settled + self.totals.rest


@dataclass(frozen=True)
class WorkerPool:
    """Who runs the batches. That never changes a result."""

    workers: int | None = None
    executor: Any = None

    def run(
        self,
        setups: Mapping[str, SimulationSetup],
        runs: Mapping[str, ScenarioRun],
        seed: int,
        request: Request | None,
    ) -> Iterator[int]:
        """Fills in the runs, in order. Yields the number of trials that each batch adds."""
        pending: deque[tuple[ScenarioRun, bool, Future[Any]]] = deque()
        with self._pool() as (pool, most, cancelled):
            try:
                for batch, wanted in _batches(setups, runs, seed):
                    task = pool.submit(_run_batch, batch, wanted, request, versions(), cancelled)
                    pending.append((runs[batch.scenario], wanted == batch_size(batch.setup), task))
                    if len(pending) >= most:
                        yield _take(*pending.popleft())
                while pending:
                    yield _take(*pending.popleft())
            finally:  # on Ctrl-C, do not wait for the batches that are left
                for *_, task in pending:
                    task.cancel()

    @contextmanager
    def _pool(self) -> Iterator[tuple[Executor, int, Callable[[], bool]]]:
        if hasattr(self.executor, "get_executor"):  # a client of Dask
            yield self.executor.get_executor(pure=False), IN_FLIGHT, bool
        elif hasattr(self.executor, "submit"):
            yield self.executor, IN_FLIGHT, bool
        elif self.executor is not None:
            raise InputError("executor: give a concurrent.futures executor, or a Dask client.")
        else:
            workers, cancelled = self.workers or cores(), threading.Event()
            with ThreadPoolExecutor(workers) as pool:
                try:
                    yield pool, 4 * workers, cancelled.is_set
                finally:
                    cancelled.set()


def _batches(
    setups: Mapping[str, SimulationSetup], runs: Mapping[str, ScenarioRun], seed: int
) -> Iterator[tuple[TrialBatch, int]]:
    for name, setup in setups.items():
        size, trials = batch_size(setup), len(runs[name].records.look)
        for first in range(runs[name].done, trials, size):
            yield TrialBatch(setup, name, seed, first // size), min(size, trials - first)


def _run_batch(
    batch: TrialBatch,
    wanted: int,
    request: Request | None,
    expected: Mapping[str, str],
    cancelled: Callable[[], bool],
) -> tuple[TrialRecords, RunningMoments]:
    check_versions(expected, "executor: a worker has", "Install the same on each.")
    _keep_memory()
    records, sums = batch.run(wanted, request, cancelled)
    return records.mapped(lambda part: part[:wanted]), sums


@cache
def _keep_memory() -> None:
    """glibc gives memory back to the system unless it has once freed a piece half as large.

    Each batch would then fault in all its pages anew, which takes up to a fifth of its time.
    """
    np.empty(30_000_000, np.uint8)


def _take(own: ScenarioRun, is_whole: bool, task: Future[Any]) -> int:
    while not wait([task], timeout=0.1).done:  # on Windows, Ctrl-C cannot break an endless wait
        pass
    records, sums = task.result()
    own.add(records, sums, is_whole)
    return len(records.look)


def check_versions(expected: Mapping[str, str], here: str, remedy: str) -> None:
    for name in DRAWING:
        if versions()[name] != expected[name]:
            raise InputError(
                f"{here} {name} {versions()[name]}, and not {expected[name]}. {remedy}"
            )


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
