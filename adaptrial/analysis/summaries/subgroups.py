"""The subgroups of a CARA trial: who does well on which arm."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.estimation.subset import subset_estimator
from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.sensitivity.model_checks import FittedModel
from adaptrial.analysis.subgroups.effects import Level
from adaptrial.analysis.subgroups.levels import categories
from adaptrial.analysis.summaries.details import ESTIMATE_COLUMNS, Detail, doubt, spelled
from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.document import Table
from adaptrial.base.prose import number, percent, probability
from adaptrial.data.columns.covariates import read_for_assignment
from adaptrial.data.parsing.table import Data
from adaptrial.data.participants import stacked
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.estimator import Design
from adaptrial.models.rows import Rows, Variable
from adaptrial.models.scales import in_words
from adaptrial.models.structured.cara.model import CaraModel


def subgroups(run: Replay) -> dict[str, Mask]:
    """Each category of each covariate, and each number's two halves."""
    found = dict[str, Mask]()
    for name in run.protocol.outcome.covariates or ():
        column = run.participants.covariates[name]
        if column.levels is None:
            values = column.values
            cut = float(f"{np.median(values):.4g}")
            found |= {f"{name} ≤ {cut:g}": values <= cut, f"{name} > {cut:g}": values > cut}
        found |= {f"{name}: {level}": members for level, members in categories(column).items()}
    return {name: members for name, members in found.items() if members.any()}


def expected_outcomes(
    model: CaraModel, run: Replay, rows: Rows, covariates: Floats, variables: Sequence[Variable]
) -> Floats:
    """(participants, arms), by a fit to `rows`. NaN for an arm that one may not get."""
    inference = replace(run.inference, is_real=False)  # a fit that fails gives NaN too
    means = model.expected_outcomes(inference, rows, covariates, variables)
    return np.where(model.eligible(covariates, variables), means, np.nan)[0].T


def _next_probabilities(run: Replay, covariates: Floats, variables: Sequence[Variable]) -> Floats:
    """(participants, arms). They are 0 once the trial has ended."""
    state = run.state
    found = state.policy.probabilities(run.protocol, state.trial_status, covariates, variables)
    return found[0] * state.allocation.any()


def for_newcomers(model: CaraModel, run: Replay, fitted: FittedModel, data: Data) -> pd.DataFrame:
    protocol = run.protocol
    names, columns = read_for_assignment(protocol, data)
    covariates, variables = stacked(columns)
    means = expected_outcomes(model, run, fitted.rows(), covariates, variables)
    best = np.nan_to_num(protocol.outcome.direction * means, nan=-np.inf).argmax(axis=1)
    found = {
        "participant": names,
        "best": np.where(np.isnan(means).all(axis=1), None, np.array(protocol.arm_names)[best]),
    }
    tables = {"propensity": _next_probabilities(run, covariates, variables), "mean": means}
    for prefix, table in tables.items():
        for arm, values in zip(protocol.arm_names, table.T, strict=True):
            found[f"{prefix}_{arm}"] = values
    return pd.DataFrame(found)


def at_look(model: CaraModel, run: Replay, fitted: FittedModel) -> Detail:
    covariates, variables = run.rows.covariates, run.rows.variables
    means = expected_outcomes(model, run, fitted.rows(), covariates, variables)
    probabilities = _next_probabilities(run, covariates, variables)
    eligible, rows = model.eligible(covariates, variables)[0], []
    for name, members in subgroups(run).items():
        for index, arm in enumerate(run.protocol.arm_names):
            own = means[members & eligible[index], index]
            mean = own.mean() if own.size else np.nan
            rows.append((name, arm, own.size, mean, probabilities[members, index].mean()))
    frame = pd.DataFrame(rows, columns=["subgroup", "arm", "size", "mean", "allocation"])
    spread = np.nan_to_num(frame["mean"].std()) or 0.1
    decimals = max(2 - int(np.floor(np.log10(spread))), 0)
    cells = [
        [name, arm, f"{size:,}", number(mean, decimals), probability(allocation, 3)]
        for name, arm, size, mean, allocation in rows
    ]
    return Detail(
        "subgroups",
        "The model's mean and the next allocation, on average in each subgroup.",
        frame,
        Table(["Subgroup", "Arm", "Eligible", "Mean", "Next, on average"], cells, labels=2),
        "Each participant has probabilities of their own, so do not randomize by these averages.",
    )


def effects(model: CaraModel, inputs: AnalysisInputs) -> Detail:
    """The primary analysis within each subgroup."""
    run, protocol, rows = inputs.replay, inputs.replay.protocol, []
    data = WeightedData(run, inputs.groups, inputs.design)
    eligible = model.eligible(run.rows.covariates, run.rows.variables)[0]
    for name, members in subgroups(run).items():
        found = Level(data, members, estimate=_unadjusted).rows
        for (arm, versus), row in zip(protocol.contrasts, found, strict=True):
            pair = protocol.arm_names[arm], protocol.arm_names[versus]
            size = int((members & eligible[arm] & eligible[versus]).sum())
            rows.append(
                (name, size, *pair, row.scale, row.estimate, row.lower, row.upper, row.valid)
            )
    columns = ["subgroup", "size", "arm", "versus", "scale", *ESTIMATE_COLUMNS, "valid"]
    frame, level = pd.DataFrame(rows, columns=columns), percent(protocol.analysis.level)
    cells = [
        [row.subgroup, f"{row.arm} against {row.versus}", f"{row.size:,}", *estimates]
        for row, estimates in zip(frame.itertuples(), spelled(frame), strict=True)
    ]
    return Detail(
        "subgroups",
        f"The weighted {in_words(protocol.scale)} in each subgroup.",
        frame,
        Table(["Subgroup", "Contrast", "Eligible", "Value", f"{level} interval"], cells, 2),
        "The subgroups' intervals are not adjusted for their number." + doubt(frame),
    )


def _unadjusted(groups: ParticipantGroups, design: Design, members: Mask) -> ConcurrentIpw:
    """Its intervals allow for any time at which the trial could have been analyzed."""
    own = subset_estimator(groups, design, members)
    return ConcurrentIpw(
        own.cohorts.unadjusted(), replace(own.design, boundary=design.boundary.in_general())
    )
