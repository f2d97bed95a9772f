"""What the mixed model for repeated measures found at each visit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.summaries.details import ESTIMATE_COLUMNS, Detail, spelled
from adaptrial.base.document import Table
from adaptrial.base.prose import decimals_of, listing, number, percent
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.mixed_model import MixedModel
from adaptrial.models.scales import in_words


def _primary_model(inputs: AnalysisInputs) -> MixedModel | None:
    """If that is the primary analysis."""
    is_usual = issubclass(inputs.replay.protocol.analysis.estimator(), ConcurrentIpw)
    return inputs.groups.mixed_model if is_usual else None


def visit_details(inputs: AnalysisInputs) -> Iterator[Detail]:
    model = inputs.groups.mixed_model
    if model and not model.failure:
        yield _contrasts(inputs, model)
        yield _means(inputs, model)
        yield _covariance(inputs, model)


def visit_notes(inputs: AnalysisInputs) -> Iterator[str]:
    if not (model := _primary_model(inputs)):
        return
    if model.failure:
        yield f"There is no primary estimate, as {model.failure}."
    elif model.fallback:
        yield (
            f"The primary analysis is not quite the one that was planned: {model.fallback}. Visits "
            "that are left out cannot explain who dropped out."
        )


def describe_missing(inputs: AnalysisInputs) -> str | None:
    """What the mixed model assumes of those who have no outcome at the last visit."""
    if not (model := _primary_model(inputs)):
        return None
    attended = model.first.data.attended[0]
    partial = int((attended.any(axis=1) & ~attended[:, -1]).sum())
    alike = "covariates and earlier visits" if model.data.covariates.size else "earlier visits"
    return (
        f"The mixed model reads the earlier visits of {partial:,} of them. All "
        f"are taken to be like the others in their arm who have the same {alike} (missing at "
        "random), as if they had stayed on their treatment."
    )


def _contrasts(inputs: AnalysisInputs, model: MixedModel) -> Detail:
    protocol, pairs, data = inputs.replay.protocol, inputs.design.pairs, model.data
    arms, level, rows = protocol.arm_names, protocol.analysis.level, []
    shown = np.exp if inputs.design.measure.is_log else np.asarray
    for visit, name in enumerate(model.visits):
        fit = model.fit(pairs, visit)
        seen = np.bincount(data.arm[0], data.attended[0, :, visit], len(arms)).astype(int)
        figures = np.array([*shown(fit.summarize(1 - level)), fit.error, fit.df, fit.p_value()])
        figures[4, np.isnan(fit.error)] = np.nan
        for (arm, versus), own in zip(pairs, figures[..., 0].T, strict=True):
            rows.append((name, arms[arm], arms[versus], seen[arm], seen[versus], *own))
    labels = ["visit", "arm", "versus", "outcomes_arm", "outcomes_versus"]
    columns = ["estimate", "lower", "upper", "standard_error", "df", "p_value"]
    frame = pd.DataFrame(rows, columns=[*labels, *columns])
    decimals = decimals_of(4 * frame["standard_error"])
    cells = [
        [
            *(row.visit, f"{row.arm} against {row.versus}"),
            f"{row.outcomes_arm:,} and {row.outcomes_versus:,}",
            *(*estimates, number(error, decimals), number(df, 1)),
        ]
        for row, estimates, error, df in zip(
            frame.itertuples(), spelled(frame), frame["standard_error"], frame["df"], strict=True
        )
    ]
    headings = ["Visit", "Contrast", "Outcomes", "Estimate", f"{percent(level)} CI", "SE", "df"]
    return Detail(
        "visits",
        f"The {in_words(protocol.scale)} at each visit, by the mixed model for repeated measures.",
        frame,
        Table(headings, cells, 2),
        " ".join(_caveats(inputs, model)),
    )


def _means(inputs: AnalysisInputs, model: MixedModel) -> Detail:
    protocol, data, rows = inputs.replay.protocol, model.data, []
    arms, level = protocol.arm_names, protocol.analysis.level
    shown = np.exp if inputs.design.measure.is_log else np.asarray
    for visit, name in enumerate(model.visits):
        fit = model.fit([(arm,) for arm in range(len(arms))], visit)
        seen = np.bincount(data.arm[0], data.attended[0, :, visit], len(arms)).astype(int)
        figures = shown(np.array(fit.summarize(1 - level)))[..., 0]
        rows += [(name, *own) for own in zip(arms, seen, *figures, strict=True)]
    frame = pd.DataFrame(rows, columns=["visit", "arm", "outcomes", *ESTIMATE_COLUMNS])
    cells = [
        [row.visit, row.arm, f"{row.outcomes:,}", *estimates]
        for row, estimates in zip(frame.itertuples(), spelled(frame), strict=True)
    ]
    where = ", at average covariates" if data.covariates.size else ""
    return Detail(
        "visit_means",
        f"Each arm's {protocol.outcome.named_quantity} at each visit{where}.",
        frame,
        Table(["Visit", "Arm", "Outcomes", "Estimate", f"{percent(level)} CI"], cells, 2),
        "The arms' means are the mixed model's too, so they allow for missed visits.",
    )


def _caveats(inputs: AnalysisInputs, model: MixedModel) -> Iterator[str]:
    design, arms = inputs.design, inputs.replay.protocol.arm_names
    others = "" if design.is_fixed else ", nor for interim analyses"
    yield f"The intervals at each visit are not adjusted for their number{others}."
    if design.measure.is_log:
        yield "The standard errors are those of the ratios' logarithms."
    weighted = [
        f"{arms[a]} against {arms[b]}" for a, b in design.pairs if model.is_weighted((a, b))
    ]
    if weighted:
        yield (
            "The allocation changed, so the fit is weighted and has a robust variance for "
            f"{listing(weighted)}."
        )


def _covariance(inputs: AnalysisInputs, model: MixedModel) -> Detail:
    fit, visits = model.first, list(model.visits)
    matrix = np.where(fit.gls.sums.pair_counts[0] > 0, fit.covariance[0], np.nan)
    frame = pd.DataFrame(matrix, columns=visits)
    frame.insert(0, "visit", visits, allow_duplicates=True)
    decimals = decimals_of(matrix.diagonal() / 10)
    cells = [
        [v, *(number(x, decimals) for x in row)] for v, row in zip(visits, matrix, strict=True)
    ]
    of_what = inputs.replay.protocol.outcome.label or "the outcome"
    if inputs.design.measure.is_log:
        of_what = f"the logarithm of {of_what}"
    return Detail(
        "visit_covariance",
        f"The covariance of {of_what} between visits, given the arm and any covariates.",
        frame,
        Table(["Visit", *visits], cells, 1),
        f"The covariance is estimated by REML, with −2 log L = {fit.gls.deviance[0]:.2f}.",
    )
