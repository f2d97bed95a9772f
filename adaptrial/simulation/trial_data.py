"""One simulated trial, written out participant by participant."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.data.parsing.spelling import as_in_file
from adaptrial.engine.driver import Period, run
from adaptrial.engine.table.endpoint_values import EventTimes
from adaptrial.engine.table_source import TableSource
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.rows import Rows
from adaptrial.protocol.data_map import propensity_column
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.simulation.batch import Purpose, TrialBatch
from adaptrial.simulation.structures import output_of

Drawn = tuple[Integers, dict[str, Any], Floats]  # arms, other columns, allocation probabilities


def trial_data_of(batch: TrialBatch, trial: int) -> pd.DataFrame:
    """Run the batch again, as far as that trial goes."""
    protocol = batch.setup.protocol
    arm, others, probabilities = (_from_rows if batch.setup.by_row else _from_sums)(batch, trial)
    logged = zip(protocol.arm_names, probabilities.T, strict=True)
    columns = {
        "participant": np.arange(1, len(arm) + 1),
        "arm": np.array(protocol.arm_names, dtype=object)[arm],
        **others,
        **{propensity_column(name): values for name, values in logged},
    }
    unsimulated = *protocol.analysis.baseline_columns, *protocol.analysis.set_columns
    columns |= {name: np.nan for name in unsimulated if name not in columns}
    return as_in_file(pd.DataFrame(columns), protocol)


def _from_sums(batch: TrialBatch, trial: int) -> Drawn:
    """Its cohorts are expanded into rows with the same statistics."""
    expansion, rng = batch.expansion(), batch.stream(Purpose.PARTICIPANTS, trial)
    arms, outcomes, probabilities = [], [], []
    for period in _until_ended(batch.periods(), trial):
        for cohort in period.cohorts:
            row = np.searchsorted(cohort.trials, trial)
            statistics = cohort.statistics_of(np.array([trial]))
            assigned = np.repeat(np.arange(cohort.count.shape[1]), cohort.count[row].astype(int))
            values = expansion.outcomes(rng, trial, statistics)
            order = rng.permutation(len(assigned))
            arms.append(assigned[order])
            outcomes.append(np.concatenate(values)[order])
            probabilities.append(np.tile(cohort.propensity[row], (len(assigned), 1)))
    columns = {"outcome": np.concatenate(outcomes)}
    return np.concatenate(arms), columns, np.concatenate(probabilities)


def _from_rows(batch: TrialBatch, trial: int) -> Drawn:
    source, protocol = batch.source(is_analyzed=True), batch.setup.protocol
    assert isinstance(source, TableSource)
    for _ in _until_ended(run(protocol, source), trial):
        pass  # the source's table records it all
    which, entry = np.array([trial]), source.table.entry if batch.setup.accrual else None
    columns: dict[str, Any] = {}
    for name, outcome in protocol.outcomes.items():
        rows = source.final(which, name)
        own, size = _outcome_columns(outcome, rows), rows.arm.shape[1]
        if entry is not None and name == PRIMARY_ENDPOINT:
            own["enrolled"] = entry[trial, :size]
        if entry is not None and "observed" in outcome.follow_up.roles:
            known_at = source.table.endpoints[name].known_at(which)[0, :size]
            own["observed"] = np.where(rows.weight[0] == 0, np.nan, known_at)
        columns |= {column_of(name, role): values for role, values in own.items()}
    if protocol.endpoints and (is_lost := _lost(source, which, protocol.schedule.follow_up)).any():
        columns["withdrawn"] = is_lost.astype(int)
    rows = source.final(which)
    for (name, levels), values in zip(rows.variables, rows.covariates[0], strict=True):
        columns[name] = np.array(levels, dtype=object)[values.astype(int)] if levels else values
    record = source.allocation
    columns |= output_of(batch.setup).data_columns(rows, record, trial)
    return rows.arm[0], columns, record.probabilities(trial, slice(size), 0)


def _lost(source: TableSource, trial: Integers, follow_up: float | None) -> Mask:
    """Those who were lost to follow-up on any endpoint, by the end of one trial.

    Their censored times would otherwise look out of date.
    """
    is_lost = np.zeros(source.table.size, bool)
    for values in source.table.endpoints.values():
        is_lost |= np.isnan(values.value[trial][0])
        if isinstance(values, EventTimes):
            is_short = ~values.is_counted(trial) & (values.exposure[trial] < (follow_up or np.inf))
            is_lost |= (is_short & (values.known_at(trial) <= source.moment[trial]))[0]
    return is_lost[: source.entered[trial][0]]


def _outcome_columns(outcome: Outcome, rows: Rows) -> dict[str, Any]:
    """Of one trial, by their roles."""
    values: Any = rows.outcome[0]
    if labels := outcome.labels:
        kind = object if outcome.has_word_labels else None
        places = np.searchsorted(list(labels), values).clip(max=len(labels) - 1)
        values = np.array(list(labels.values()), dtype=kind)[places]
    elif outcome.is_whole_number:
        values = values.astype(int)
    columns = dict(zip(outcome.columns, (values, rows.exposure[0]), strict=False))
    if not (is_lost := rows.weight[0] == 0).any():
        return columns
    return {role: pd.Series(each).convert_dtypes().mask(is_lost) for role, each in columns.items()}


def _until_ended(periods: Iterable[Period], trial: int) -> Iterator[Period]:
    for period in periods:
        yield period
        if period.ended is not None and trial in period.ended.trials:
            return
