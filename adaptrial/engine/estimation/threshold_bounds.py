"""Where a look's posterior thresholds lie on the scale of each contrast's own z.

A rule's probability has a normal score that moves with z. So its bound is the observed z, plus the
distance from that score to the threshold's. Whatever else the rule reads is held as it was: a
margin, a prior, covariates, controls that are not concurrent, and the other arms.
"""

from collections.abc import Sequence

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.decisions import Futility, Inferiority, Predictive, Superiority, Worst
from adaptrial.decisions.look import RuleResult
from adaptrial.decisions.rules.predictive import normal_scores
from adaptrial.estimators.cohorts import Pair
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

OUT_OF_REACH = 6.0  # a bound so far from z is none


def has_bounds(result: RuleResult) -> bool:
    """Whether a rule always acts where it is met, and compares an arm with all its rivals."""
    rule = result.rule
    if not rule.reads_posterior or result.endpoint != PRIMARY_ENDPOINT:
        return False
    if isinstance(rule, Futility):
        return rule.binding and not isinstance(rule, Predictive)
    if isinstance(rule, Worst):
        return result.control is None
    return isinstance(rule, Superiority | Inferiority)


def threshold_bounds(
    results: Sequence[RuleResult], pairs: Sequence[Pair], z: Floats, counts: Floats
) -> tuple[Floats, Floats]:
    """The upper and the lower bounds, which like z are (pairs, trials).

    Each of the `results` has bounds. With no control, `pairs` are all of them. `counts` has each
    arm's outcomes, as (trials, arms).
    """
    arm, versus = np.array(pairs).T
    above, below = np.full((2, *z.shape), np.inf)
    for result in results:
        if result.control is None:
            own, other = (
                _among_all(result, *each, _leads(pairs, z, counts.shape[1]), counts)
                for each in ((arm, versus), (versus, arm))
            )
        else:
            own = np.where(result.control.T[versus], _gaps(result)[arm], np.inf)
            other = np.full(z.shape, np.inf)
        rises = isinstance(result.rule, Superiority)
        above = np.fmin(above, own if rises else other)
        below = np.fmin(below, other if rises else own)
    above, below = (np.where(each < OUT_OF_REACH, each, np.inf) for each in (above, below))
    is_known = ~np.isnan(z)
    return np.where(is_known, z + above, np.inf), np.where(is_known, z - below, -np.inf)


def _gaps(result: RuleResult) -> Floats:
    """(arms, trials): how far each arm is from meeting the rule."""
    gaps = normal_scores(result.threshold) - normal_scores(result.probabilities)
    return np.where(result.judged & ~result.met, np.abs(gaps), np.inf).T


def _leads(pairs: Sequence[Pair], z: Floats, arms: int) -> Floats:
    """(arms, arms, trials): each arm's z against each other."""
    (arm, versus), leads = np.array(pairs).T, np.full((arms, arms, z.shape[1]), np.nan)
    leads[arm, versus], leads[versus, arm] = z, -z
    return leads


def _among_all(
    result: RuleResult, arm: Integers, versus: Integers, leads: Floats, counts: Floats
) -> Floats:
    """How far an arm's z against another must move, for a rule that compares it with every rival.

    Its z against a third arm moves with that one, by their correlation. The rule's own distance is
    that of the deciding rival, and any other's differs from it as their z do. To be best or worst,
    an arm must pass them all. To be inferior, it need only fall behind one.
    """
    is_rival = result.judged.T
    leads = np.where(is_rival, -leads if isinstance(result.rule, Worst) else leads, np.nan)
    spare = leads - np.fmin.reduce(leads, axis=1, keepdims=True)
    needs_all, variance = not isinstance(result.rule, Inferiority), 1 / np.maximum(counts.T, 1)
    gaps, found = _gaps(result)[arm], np.full((len(arm), len(counts)), np.nan)
    shared = variance[arm] / np.sqrt(variance[arm] + variance[versus])
    for rival in range(len(leads)):
        correlation = shared / np.sqrt(variance[arm] + variance[rival])
        correlation[versus == rival] = 1
        if needs_all:
            found = np.fmax(found, (gaps - spare[arm, rival]) / correlation)
        else:
            found = np.fmin(found, (gaps + spare[arm, rival]) / correlation)
    return np.where(is_rival[versus], found, np.inf)
