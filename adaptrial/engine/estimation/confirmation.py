"""Whether the reported test shows what a stopping rule claims."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.decisions import Superiority
from adaptrial.decisions.criteria import assess
from adaptrial.engine.estimation.stopping_record import Hypothesis
from adaptrial.estimators.estimator import Design, Sample
from adaptrial.estimators.intervals.boundary import Boundary
from adaptrial.estimators.intervals.deviates import critical_deviate
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol


def allowance_for_superiority(protocol: Protocol) -> Boundary | None:
    """How a claim of superiority allows for the several comparisons.

    Against a control, any of them can make one. To be the best of all, an arm must pass every one
    of its own, and two-sided tests then need no adjustment (Hung and Fithian, "Rank verification
    for exponential families").
    """
    return protocol.analysis.adjusting_for(
        len(protocol.contrasts) if protocol.against_control else 1
    )


def confirmed_claims(protocol: Protocol, inputs: Mapping[str, tuple[Sample, Design]]) -> Mask:
    """(trials, arms): those shown to be superior on the endpoints that the rule's claim needs."""
    shown = cache(lambda name: shown_superior(protocol, *inputs[name], name))
    claim = protocol.decisions.criterion(Superiority)
    if claim is None:
        return shown(PRIMARY_ENDPOINT)
    return assess(claim, lambda rule: shown(rule.reads_endpoint))


def shown_superior(
    protocol: Protocol, sample: Sample, design: Design, endpoint: str = PRIMARY_ENDPOINT
) -> Mask:
    """(trials, arms): whether the primary analysis shows an arm to be superior on an endpoint.

    That is by the superiority rule's margin, over the control or else over every other arm.
    """
    plan, pairs, hypothesis = (
        protocol.analysis,
        protocol.contrasts,
        Hypothesis.of(protocol, endpoint),
    )
    kind, comparisons = plan.estimator(), allowance_for_superiority(protocol)
    if hypothesis.scale not in kind.scales(design.outcome):
        return np.zeros((len(sample(design.measure, False).size), len(protocol.arms)), bool)
    if not protocol.against_control:
        arms = np.unique(pairs).tolist()
        pairs = [(arm, versus) for arm in arms for versus in arms if arm != versus]
    design = replace(design, pairs=pairs, bootstrap=None)
    estimator = kind.of(sample, design, design.outcome.measure(hypothesis.scale))
    z = hypothesis.z(estimator.inference(hypothesis.scale, comparisons))
    is_ahead, arm = z > critical_deviate(1 - plan.level), np.array(pairs)[:, 0]
    return np.transpose(
        [is_ahead[arm == k].all(axis=0) & (k in arm) for k in range(len(protocol.arms))]
    )
