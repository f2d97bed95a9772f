"""What the estimators need to know for a further endpoint, in simulated and real trials alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats, ratio
from adaptrial.engine.estimation.look_analysis import single_look_design
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.estimation.primary_boundary import further_boundary
from adaptrial.engine.estimation.realized_schedule import RealizedSchedule
from adaptrial.engine.estimation.stopping_record import StoppingRecord
from adaptrial.estimators import BiasCorrected
from adaptrial.estimators.bootstrap import InducedBias
from adaptrial.estimators.estimator import Design
from adaptrial.models.inference import Inference
from adaptrial.models.outcome.measure import Measure
from adaptrial.models.regression.columns import Standardization

FEWEST_PAIRS = 10  # of an arm's participants with both outcomes, from which to take a slope


def further_design(
    trials: Sequence[RealizedSchedule],
    record: StoppingRecord,
    primary: tuple[ParticipantGroups, Design],
    endpoint: str,
    groups: ParticipantGroups,
    inference: Inference,
) -> Design:
    """Allocation and stopping are the trial's, and all else is the endpoint's own."""
    design = primary[1]
    is_corrected = design.bootstrap and not groups.protocol.outcome.visit_names
    return replace(
        single_look_design(groups.protocol, inference),
        adaptive=design.adaptive,
        boundary=further_boundary(trials, record, endpoint),
        bootstrap=_induced_bias(*primary, groups) if is_corrected else None,
        has_plausible_propensities=design.has_plausible_propensities,
        is_per_participant=design.is_per_participant,
        closed_at=design.closed_at,
    )


def _induced_bias(
    primary: ParticipantGroups, design: Design, further: ParticipantGroups
) -> InducedBias:
    measure = primary.protocol.outcome.measure(primary.protocol.scale)
    return InducedBias(
        lambda: BiasCorrected.of(primary.cohorts, design, measure).bias,
        _slopes_on(primary, measure, further),
    )


def _slopes_on(
    primary: ParticipantGroups, measure: Measure, further: ParticipantGroups
) -> Callable[[Measure], Floats]:
    def slopes(own: Measure) -> Floats:
        """The covariance of an arm's two means, over the variance of the primary one."""
        x, y = _residuals(primary, measure), _residuals(further, own)
        on_arm = primary.rows.arm == np.arange(primary.rows.arms)[:, None, None]

        def total(values: Floats) -> Floats:
            return np.nansum(on_arm * values, axis=-1)

        has_x, has_y = ~np.isnan(x) * 1.0, ~np.isnan(y) * 1.0
        found = ratio(total(x * y) * total(has_x), total(x * x) * total(has_y))
        return np.where(total(has_x * has_y) >= FEWEST_PAIRS, np.nan_to_num(found), 0)

    return slopes


def _residuals(groups: ParticipantGroups, measure: Measure) -> Floats:
    """(trials, participants): what the arm, and covariates that are adjusted for or balanced,
    leave of each value. NaN where there is none."""
    protocol, rows, values = groups.protocol, groups.rows, groups.values(measure)
    names = {*protocol.adjustment.names, *(protocol.allocation.strata or ())}
    arms = rows.arm[:, None] == np.arange(rows.arms)[:, None]
    columns = np.concatenate([arms, Standardization.fit(rows, names)[1]], axis=1)
    residuals = np.full(values.shape, np.nan)
    for trial, is_known in enumerate(np.isfinite(values)):
        design, own = columns[trial].T[is_known], values[trial, is_known]
        left = own - design @ np.linalg.lstsq(design, own, rcond=1e-9)[0]
        residuals[trial, is_known] = np.where(np.abs(left) > 1e-10 * np.abs(own), left, 0)
    return residuals
