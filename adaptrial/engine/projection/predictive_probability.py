"""The predictive probability of success, as a rule reads it at an interim analysis."""

from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats, Mask, ratio
from adaptrial.decisions import Superiority
from adaptrial.decisions.rule import ArmComparison
from adaptrial.decisions.rules.predictive import normal_scores, probability_of_success
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.stages import CombinationScores
from adaptrial.decisions.status import ArmStatus
from adaptrial.engine.events import Event
from adaptrial.engine.projection.conditional_power import Prospects
from adaptrial.engine.projection.early_gain import EarlyGain
from adaptrial.engine.projection.information import information_fraction, outcomes_to_come
from adaptrial.engine.state import State
from adaptrial.estimators.cohorts import concurrence
from adaptrial.models.early.rows import InformedRows
from adaptrial.protocol import Protocol


def final_test(protocol: Protocol) -> tuple[Superiority, float]:
    """The superiority rule, and its threshold at the last look."""
    rule = protocol.decisions.rule(Superiority)
    threshold = rule and rule.threshold(protocol.schedule.last_look)
    assert rule is not None
    assert threshold
    return rule, threshold


def predictive(
    protocol: Protocol, state: State, event: Event, comparison: ArmComparison, rule: Superiority
) -> Floats:
    """Each contender's probability of meeting a part of the superiority rule at the last look.

    `comparison` is on that part's endpoint.
    """
    endpoint, threshold = rule.reads_endpoint, rule.threshold(protocol.schedule.last_look)
    control, status = comparison.control, state.trial_status
    assert control is not None
    assert threshold
    just_closed = status.active & ~comparison.active
    status = replace(status, arms=np.where(just_closed, np.int8(ArmStatus.CLOSED), status.arms))
    state, now, scores = (
        replace(state, trial_status=status),
        rule.probabilities(comparison),
        comparison.scores,
    )
    if isinstance(scores, CombinationScores):
        size = protocol.as_planned.schedule.extent if state.size is None else state.size
        return Prospects(protocol.as_planned, state, scores).predictive_probability(size)
    now, efficiency = _with_early_outcomes(protocol, comparison, rule, now)
    if scores is not None and _weights_may_change(protocol, endpoint):
        added = outcomes_to_come(protocol, state, event, control, endpoint)
        return _of_weighted_score(added, control, scores, normal_scores(now), threshold, efficiency)
    fraction = information_fraction(protocol, state, event, control, endpoint)
    return probability_of_success(now, threshold, np.minimum(fraction * efficiency, 1))


def _with_early_outcomes(
    protocol: Protocol, comparison: ArmComparison, rule: Superiority, now: Floats
) -> tuple[Floats, Floats | float]:
    """The rule's probability, and its information over that of the completers alone.

    A posterior has read the early outcomes already. A test statistic has not.
    """
    from scipy.special import ndtr

    view = protocol.for_endpoint(rule.reads_endpoint)
    rows, control = comparison.observed, comparison.control
    if control is None or not isinstance(rows, InformedRows):
        return now, 1.0
    if rule.reads_posterior:
        return now, EarlyGain.of(view, rows, control, view.outcome.covariates or ()).efficiency
    covariates = view.adjustment.names if protocol.decisions.reads_primary_score else ()
    gain = EarlyGain.of(view, rows, control, covariates)
    return ndtr(gain.informed(normal_scores(now))), gain.efficiency


def _weights_may_change(protocol: Protocol, endpoint: str) -> bool:
    """Whether outcomes to come may have another weight in the score than those so far.

    Events are left out, as most of those to come are of participants who have their weights.
    """
    may_change = protocol.allocation.adaptive or len(protocol.arms) > 2
    follow_up = protocol.outcomes[endpoint].follow_up
    is_plain = not (follow_up.outlasts("randomized") or protocol.is_per_participant)
    return protocol.decisions.reads_primary_score and may_change and is_plain


def _of_weighted_score(
    added: Floats,
    control: Mask,
    scores: Scores,
    z: Floats,
    threshold: float,
    efficiency: Floats | float,
) -> Floats:
    """With so many outcomes `added` on each arm.

    The score's variance grows by the part q, and its mean for a given effect by the part r. With a
    flat prior on the effect, its value at the last look is normal with the mean z (1 + r) and the
    variance q + r², in units of its standard deviation now. If q = r, this is
    `probability_of_success`. Early outcomes bring some of that growth forward.
    """
    from scipy.special import ndtr

    total = added.sum(axis=1, keepdims=True)
    drift = np.sqrt(total) * concurrence(added, (added * control).sum(axis=1, keepdims=True))
    q = np.nan_to_num(ratio(total, scores.information[-1]))
    r = np.nan_to_num(ratio(drift, scores.drift))
    q, r = (np.maximum((part - (efficiency - 1)) / efficiency, 0) for part in (q, r))
    lead = z * (1 + r) - normal_scores(np.array(threshold)) * np.sqrt(1 + q)
    found = ndtr(lead / np.sqrt(np.maximum(q + r**2, 1e-12)))
    return np.where(scores.drift > 0, found, 0.5)
