"""The primary analysis of some of a trial's participants, such as a subgroup or an analysis set.

They keep their own allocation probabilities, and the trial keeps its course: nothing is replayed.
All else is theirs alone: the response rates, the variances, and the fit to any covariates.
"""

from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.closed_arms import NEVER, on_same_horizon
from adaptrial.estimators.estimator import Design
from adaptrial.estimators.intervals.boundary import ONE_LOOK
from adaptrial.models.rows import Rows


def subset_estimator(groups: ParticipantGroups, design: Design, members: Mask) -> ConcurrentIpw:
    """On the protocol's scale, as of a single analysis."""
    own = replace(subset_design(groups, design, members), boundary=ONE_LOOK, stages=None)
    sample = subset_groups(groups, members).cohorts
    return ConcurrentIpw.of(sample, own, own.outcome.measure(groups.protocol.scale))


def subset_groups(groups: ParticipantGroups, members: Mask) -> ParticipantGroups:
    """`members` marks at least one of the one trial's participants."""

    def taken(rows: Rows) -> Rows:
        return rows.changed(lambda part: np.ascontiguousarray(part[..., members]))

    # How many members had entered by each number randomized, and one more for a pending outcome.
    entered = np.r_[0, np.cumsum(members), members.sum() + 1]
    return replace(
        groups,
        rows=taken(groups.rows),
        cohort=groups.cohort[:, members],
        assigned=None if groups.assigned is None else groups.assigned[:, members],
        known_from=entered[groups.known_from[:, members].clip(max=len(members) + 1)],
        visits=[taken(each) for each in groups.visits],
    )


def subset_design(groups: ParticipantGroups, design: Design, members: Mask) -> Design:
    """With the whole trial's horizon and boundary.

    The bootstrap and the stages of a combination test are of everyone, so they serve no subset.
    """
    closed_at = design.closed_at
    if closed_at is not None:
        entered = np.r_[0, np.cumsum(members)][closed_at.clip(max=len(members))]
        closed_at = np.where(closed_at == NEVER, NEVER, entered)
    return replace(
        design,
        inference=on_same_horizon(design.inference, groups.rows, groups.protocol.scale),
        bootstrap=None,
        closed_at=closed_at,
        stages=design.stages if members.all() else None,
    )
