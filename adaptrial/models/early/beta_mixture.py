"""A binary rate's posterior given a binary early outcome, as two Beta distributions for each arm.

Exactly, it is a mixture with a part for each number of events among the pending participants. Two
parts can have its first four moments, where one has only two.
"""

from itertools import product
from math import comb

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.models.early.evidence import EarlyEvidence
from adaptrial.models.early.links import PendingEvents
from adaptrial.models.model import Model
from adaptrial.models.posteriors.beta import Events
from adaptrial.models.posteriors.exact import exact_posterior
from adaptrial.models.posteriors.mixture import MixturePosterior
from adaptrial.models.posteriors.posterior import Posterior
from adaptrial.models.priors import Mixture

MOST_ARMS = 3  # each doubles the integrals


def beta_mixture_posterior(model: Model, evidence: EarlyEvidence) -> Posterior:
    """Each part is a sample, which the model's priors read as they would any other."""
    samples, log_weights = _samples(evidence)
    for arm, prior in enumerate(model.priors):
        log_weights[..., arm] += _log_evidence(model, prior, samples.at(..., arm))
    log_weights -= np.logaddexp.reduce(log_weights, axis=0)
    arms, parts, weights = np.arange(len(model.priors)), [], []
    for choice in product(range(2), repeat=len(arms)):
        cells = np.array(choice), slice(None), arms
        parts.append(
            exact_posterior(model, Events(samples.count[cells].T, samples.events[cells].T))
        )
        weights.append(log_weights[cells].sum(axis=0))
    return MixturePosterior(parts, np.array(weights), model.outcome.direction)


def _samples(evidence: EarlyEvidence) -> tuple[Events, Floats]:
    """The likelihood as a weighted sum of those of two samples, as (2, trials, arms)."""
    from scipy.special import betaln

    from adaptrial.models.early.kernels import two_betas

    pending, is_used = evidence.pending_events, evidence.contributors > 0
    alpha, size, weight = two_betas(_moments(pending), pending.everyone)
    count = np.where(is_used, size - 2, evidence.linked_count) + evidence.unlinked[..., 0, 0]
    events = np.where(is_used, alpha - 1, pending.events) + evidence.unlinked[..., 0, -1]
    return Events(count, events), np.where(is_used, np.log(weight) - betaln(alpha, size - alpha), 0)


def _moments(pending: PendingEvents) -> Floats:
    """The rate's first four under a uniform prior, from the pending events' factorial moments."""
    events, shape = pending.events, pending.rate * pending.size
    first, second = np.stack(
        [
            _falling(pending.awaited, k)
            * _falling(shape + k - 1, k)
            / _falling(pending.size + k - 1, k)
            for k in range(5)
        ],
        axis=1,
    )
    total = [sum(comb(k, j) * first[j] * second[k - j] for j in range(k + 1)) for k in range(5)]
    return np.array(
        [
            sum(comb(k, j) * total[j] * _falling(events + k, k - j) for j in range(k + 1))
            / _falling(pending.everyone + k - 1, k)
            for k in range(1, 5)
        ]
    )


def _falling(x: Floats, factors: int) -> Floats:
    """x (x − 1) (x − 2) …"""
    return x * _falling(x - 1, factors - 1) if factors else np.ones(x.shape)


def _log_evidence(model: Model, prior: object, samples: Events) -> Floats:
    if not isinstance(prior, Mixture):
        return model.outcome.log_evidence(prior, samples)
    each = zip(np.log(prior.weights), prior.components, strict=True)
    return np.logaddexp.reduce([log + _log_evidence(model, own, samples) for log, own in each])
