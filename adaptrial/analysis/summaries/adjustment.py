"""What adjusting for covariates changed."""

from collections.abc import Collection, Iterator
from typing import cast

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.summaries.details import Detail
from adaptrial.base.arrays import Floats, ratio
from adaptrial.base.document import Table
from adaptrial.base.prose import decimals_of, listing, number
from adaptrial.estimators import ConcurrentIpw, Unadjusted
from adaptrial.estimators.estimator import Stacked
from adaptrial.estimators.intervals.inversion import ModelFit
from adaptrial.models.outcome.measure import ModelMeasure
from adaptrial.models.rows import Rows
from adaptrial.models.scales import in_words, is_ratio, relink, stretch

STEP = 0.01  # of the deviate, over which its slope is taken


def adjusted_for(inputs: AnalysisInputs) -> tuple[str, ...]:
    """The covariates and strata that the primary analysis allows for."""
    protocol = inputs.replay.protocol
    kind = protocol.analysis.estimator()
    if not issubclass(kind, ConcurrentIpw) or kind.needs > inputs.weighting.known:
        return ()
    return protocol.adjustment.names


def adjustment_details(inputs: AnalysisInputs) -> Iterator[Detail]:
    if not (names := adjusted_for(inputs)):
        return
    protocol = inputs.replay.protocol
    scale, arms = protocol.scale, protocol.arm_names
    adjusted, unadjusted = (
        kind.of(inputs.groups.cohorts, inputs.design, protocol.outcome.measure(scale))
        for kind in (ConcurrentIpw, Unadjusted)
    )
    errors = _standard_errors(adjusted, scale)[:, 0]
    frame = pd.DataFrame(
        {
            "arm": [arms[arm] for arm, _ in protocol.contrasts],
            "versus": [arms[versus] for _, versus in protocol.contrasts],
            "scale": scale,
            "estimate": adjusted.fit(scale).estimate[:, 0],
            "standard_error": np.where(np.isfinite(errors), errors, np.nan),
            "unadjusted": unadjusted.fit(scale).estimate[:, 0],
        }
    )
    decimals = decimals_of(4 * frame["standard_error"])
    figures = frame[["estimate", "standard_error", "unadjusted"]].to_numpy()
    cells = [
        [f"{row.arm} against {row.versus}", *(number(value, decimals) for value in own)]
        for row, own in zip(frame.itertuples(), figures, strict=True)
    ]
    subject = "the adjusted ratio's logarithm" if is_ratio(scale) else "the adjusted estimate"
    caveat = "" if inputs.design.is_fixed else " These estimates are not corrected for bias."
    yield Detail(
        "adjustment",
        f"The {in_words(scale)}, with and without adjustment for {listing(names, most=100)}.",
        frame,
        Table(["Contrast", "Adjusted", "Standard error", "Unadjusted"], cells, 1),
        f"{_as_read(inputs.groups.rows, names)} The standard error is that of {subject}.{caveat}",
    )


def _as_read(rows: Rows, names: Collection[str]) -> str:
    """Numbered categories that were taken for a number show here, and so does an empty column."""
    used = {index: each for index, each in enumerate(rows.variables) if each.name in names}
    missing = np.isnan(rows.covariates[0]) @ rows.size[0]
    read = listing([each.describe() for each in used.values()], most=100)
    gaps = [f"{each.name} ({missing[k]:,.0f})" for k, each in used.items() if missing[k]]
    kept = f" Participants with a missing value are kept: {listing(gaps, most=100)}."
    return f"The adjustment reads {read}.{kept if gaps else ''}"


def _standard_errors(estimator: ConcurrentIpw, scale: str) -> Floats:
    """By the delta method; a model's own, if it adjusts itself; or else from its score's slope."""
    measure = estimator.design.measure
    if model := estimator.cohorts.mixed_model:
        return model.fit(estimator.design.pairs).error
    if not isinstance(measure, ModelMeasure):
        effect, plain = estimator.design_effect, measure.plain(scale)
        assert effect is not None
        a, b = (ratio(np.ones(1), stretch(own.estimate, plain)) for own in estimator.pair_summaries)
        return np.sqrt(effect.variance(a, -b).clip(0))
    fit = estimator.fit(scale)
    if not measure.is_standardized:
        assert isinstance(fit, Stacked)
        return np.array([cast(ModelFit, each).model.standard_error() for each in fit.fits])
    ends = relink(fit.limit(np.array([STEP, -STEP])[:, None, None]), scale)
    with np.errstate(invalid="ignore"):
        return (ends[1] - ends[0]) / (2 * STEP)
