"""The allocation probabilities in the first trials of a simulation."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from adaptrial.decisions.status import REASONS
from adaptrial.engine.driver import run
from adaptrial.engine.table_source import TableSource
from adaptrial.simulation.batch import TrialBatch, batch_size
from adaptrial.simulation.result import Simulation

EXAMPLES, EXAMPLE_SCENARIOS = 3, 2


def example_trials(simulation: Simulation, nulls: Sequence[str]) -> pd.DataFrame:
    """Of a null scenario and of another."""
    others = [name for name in simulation.scenarios if name not in nulls]
    names = list(dict.fromkeys([*nulls[:1], *others, *nulls]))[:EXAMPLE_SCENARIOS]
    rows = [row for name in names for row in _allocations(simulation, name)]
    columns = ["scenario", "trial", "first", "last", "arm", "allocation", "look", "decision"]
    return pd.DataFrame(rows, columns=[*columns, "superior"])


def _allocations(simulation: Simulation, name: str) -> Sequence[tuple[object, ...]]:
    setup, arms, rows = simulation.setups[name], simulation.protocol.arm_names, []
    count = min(EXAMPLES, simulation.trials, batch_size(setup))
    records, entered = simulation.records[name], np.zeros(count, int)
    source = TrialBatch(setup, name, simulation.seed, 0).source()
    own = source.allocation.by_participant if isinstance(source, TableSource) else None
    for period in run(setup.protocol, source):
        state = period.step.before
        if state.trials[0] >= count:
            break
        for row, trial in enumerate(state.trials[state.trials < count].tolist()):
            first, last = entered[trial] + 1, int(period.randomized[row].sum())
            superior = tuple(compress(arms, records.superior[trial]))
            end = int(records.look[trial]), REASONS[records.reason[trial]], superior
            if first <= last:
                offered = (
                    state.allocation[row] if own is None else own[trial, first - 1 : last].mean(0)
                )
                probabilities = zip(arms, offered.tolist(), strict=True)
                rows += [(name, trial, first, last, *each, *end) for each in probabilities]
            entered[trial] = last
    return rows
