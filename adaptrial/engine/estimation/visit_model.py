"""The mixed model of an endpoint's visits, with the weights that its allocation calls for."""

from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Floats, ratio
from adaptrial.estimators.cohorts import concurrence
from adaptrial.estimators.methods.concurrent_ipw import MOST_EXCESS
from adaptrial.estimators.mixed_model import Arms, MixedModel
from adaptrial.models.frequentist.mmrm import RepeatedMeasures

if TYPE_CHECKING:
    from adaptrial.engine.estimation.participant_groups import ParticipantGroups


def mixed_model_of(groups: "ParticipantGroups") -> MixedModel:
    protocol, rows, names = groups.protocol, groups.rows, groups.protocol.outcome.visit_names
    assert len(groups.visits) == len(names) - 1
    values = [protocol.outcome.measures[0].of(each).values for each in (*groups.visits, rows)]
    by_visit = bool(protocol.analysis.covariates_by_visit)
    return MixedModel(
        visits=names,
        data=RepeatedMeasures.of(rows, values, protocol.adjustment.names, by_visit),
        randomized=rows.size,
        weights=cache(partial(_weights, groups)),
        variance_factors=partial(_variance_factors, groups),
        kenward_roger=protocol.analysis.uses_kenward_roger,
    )


def _weights(groups: "ParticipantGroups", arms: Arms) -> Floats:
    """h / e. One arm's own mean has h = √e, as in `ConcurrentIpw`."""
    if len(arms) == 1:
        return np.sqrt(groups.fit_weights(None))
    return groups.fit_weights((arms[0], arms[1]))


def _variance_factors(groups: "ParticipantGroups", arms: Arms) -> Floats:
    """(trials, arms): what takes each arm's realized Σ w² to its predictable Σ h² / e.

    Under response-adaptive randomization an arm that began badly gets few participants, and a
    variance that followed how few would be smallest just where the estimate is furthest off.
    """
    rows, e, factors = (
        groups.rows,
        groups.allocation.probabilities,
        np.ones(groups.rows.count.shape),
    )
    assert e is not None
    if not groups.protocol.allocation.adaptive or groups.is_per_participant:
        return factors
    h = concurrence(e[..., arms[0]], e[..., arms[1]]) if arms[1:] else np.sqrt(e[..., arms[0]])
    for arm in arms:
        chance = np.where(e[..., arm] > 0, e[..., arm], np.inf)
        predictable = np.vecdot(groups.counted(), h**2 / chance)
        realized = np.vecdot(groups.counted(rows.arm == arm), (h / chance) ** 2)
        factors[:, arm] = np.fmax(ratio(predictable, realized), 1 / MOST_EXCESS)
    return factors
