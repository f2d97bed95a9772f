"""Another allocation, seen as one more arm, so that every estimator can evaluate it."""

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.estimators.cohorts import ArmHistory, Cells, Cohorts


def as_arm(cohorts: Cohorts, policy: Floats, later: Floats | float = 1.0) -> ArmHistory:
    """The arm "assign with the probabilities `policy`", which are by arm or by (cohort, arm).

    An outcome on arm k stands for it with the weight policy_k / e_k, times the cohort's `later`.
    Only cohorts that could have got every arm that the policy uses can speak for it.
    """
    every = np.arange(cohorts.size.shape[1])
    shares = np.broadcast_to(policy, (len(every), len(cohorts.arms))).T[:, None]
    used = [(share, arm) for share, arm in zip(shares, cohorts.arms, strict=True) if share.any()]
    used = used or [(shares[0], cohorts.arms[0])]
    is_open = np.logical_and.reduce([arm.is_open | (share == 0) for share, arm in used])
    is_open &= shares.any(axis=0)
    prediction, chance = np.sum([share * arm.prediction for share, arm in used], axis=0), None
    if all(arm.propensity is not None for _, arm in used):
        # The one propensity that would give the weights the same variance.
        inverse = [share**2 / np.maximum(arm.chance, 1e-300) for share, arm in used]
        chance = is_open / np.maximum(np.sum(inverse, axis=0), 1e-300)
    parts = []
    for share, arm in used:
        own, cohort = arm.cells, every if arm.cells.cohort is None else arm.cells.cohort
        counts = (weight := own.of(share * later)) > 0
        divisor = own.propensity / np.where(counts, weight, 1)
        parts.append(
            (cohort, divisor, own.prediction, own.count * counts, own.mean, own.squares * counts)
        )
    cells = Cells(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))
    return ArmHistory(is_open, chance, prediction, cells)
