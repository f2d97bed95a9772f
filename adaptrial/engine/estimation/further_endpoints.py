"""What the estimators need to know for a further endpoint, in simulated and real trials alike."""

from collections.abc import Sequence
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
from adaptrial.protocol.spending import planned_counts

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
        bootstrap=_induced_bias(trials, *primary, groups) if is_corrected else None,
        has_plausible_propensities=design.has_plausible_propensities,
        is_per_participant=design.is_per_participant,
        closed_at=design.closed_at,
    )


def _induced_bias(
    trials: Sequence[RealizedSchedule],
    primary: ParticipantGroups,
    design: Design,
    further: ParticipantGroups,
) -> InducedBias:
    measure = primary.protocol.outcome.measure(primary.protocol.scale)

    def slopes(own: Measure) -> Floats:
        found = _slopes(primary, _residuals(primary, measure), _residuals(further, own))
        if further.protocol.outcome.follow_up.accrues:
            return found
        return found * np.array(list(map(_share_of_enrollment, trials)))

    return InducedBias(lambda: BiasCorrected.of(primary.cohorts, design, measure).bias, slopes)


def _slopes(groups: ParticipantGroups, x: Floats, y: Floats) -> Floats:
    """(arms, trials): the covariance of an arm's two means, over the variance of that of x."""
    on_arm = groups.rows.arm == np.arange(groups.rows.arms)[:, None, None]

    def total(values: Floats) -> Floats:
        return np.nansum(on_arm * values, axis=-1)

    has_x, has_y = ~np.isnan(x) * 1.0, ~np.isnan(y) * 1.0
    found = ratio(total(x * y) * total(has_x), total(x * x) * total(has_y))
    return np.where(total(has_x * has_y) >= FEWEST_PAIRS, np.nan_to_num(found), 0)


def _share_of_enrollment(trial: RealizedSchedule) -> float:
    """Of the bias in a time to an event, the part that an outcome which is assessed once shares.

    A stop at the information fraction t causes a bias in proportion to (1 − t) / √t, by leaving out
    the rest. Of such an outcome it leaves out only the participants who are yet to enter.
    """
    protocol, schedule = trial.protocol, trial.protocol.schedule
    interim = [event for event in trial.looks if event.look != schedule.last_look]
    if not (protocol.outcome.follow_up.accrues and interim):
        return 1.0
    size = trial.looks[-1].randomized if len(interim) < len(trial.looks) else schedule.size
    enrolled, planned = np.array([e.randomized for e in interim]) / size, planned_counts(protocol)
    fraction = np.array([planned[event.look or 0] for event in interim]) / planned[-1]
    own, primary = ((1 - each).clip(0) @ fraction**-0.5 for each in (enrolled, fraction))
    return min(float(own / primary), 1.0)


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
