"""Where a test that has a name of its own was weighted, and so is not the ordinary one."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from adaptrial.base.prose import listing
from adaptrial.decisions.sequential.reading import SequentialReading
from adaptrial.engine.estimation.look_analysis import TableAnalysis
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.step import Step
from adaptrial.estimators.cohorts import Pair
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.boundaries import has_weighted_test


def is_weighted(groups: ParticipantGroups, pair: Pair) -> bool:
    """Whether the weights differ within an arm, among those who are compared."""
    if groups.allocation.probabilities is None:
        return False
    weights = (groups.fit_weights(pair) * (groups.rows.weight > 0))[0]
    by_arm = (weights[(groups.rows.arm[0] == arm) & (weights > 0)] for arm in pair)
    return not all(np.allclose(own, own[:1]) for own in by_arm)


def weighted_arms(step: Step) -> Iterator[str]:
    """Those whose test of the primary endpoint was weighted at this look."""
    protocol, analysis = step.protocol, step.analysis
    if not (has_weighted_test(protocol) and isinstance(analysis, TableAnalysis)):
        return
    control = int(step.before.trial_status.control[0].argmax())
    readings = (each.reading for each in step.rule_results if each.endpoint == PRIMARY_ENDPOINT)
    asked = [each.asked[0] for each in readings if isinstance(each, SequentialReading)]
    for arm in np.flatnonzero(np.any(asked, axis=0)).tolist():
        if is_weighted(analysis.groups, (arm, control)):
            yield protocol.arm_names[arm]


def where_weighted(by_look: Mapping[int, Sequence[str]]) -> str:
    """As in "for B at looks 2 and 3", from each look's weighted arms."""
    alike: dict[tuple[int, ...], list[str]] = {}
    for arm in dict.fromkeys(arm for arms in by_look.values() for arm in arms):
        looks = tuple(look for look, arms in by_look.items() if arm in arms)
        alike.setdefault(looks, []).append(arm)
    return "; and ".join(
        f"for {listing(arms, most=8)} at look{'s' * (len(looks) > 1)} {listing(looks, most=8)}"
        for looks, arms in alike.items()
    )
