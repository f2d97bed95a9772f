"""A protocol's superiority thresholds, as one number that can be searched over."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.decisions import AnyOf, GroupSequential, Inferiority, Superiority
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rules.predictive import normal_scores
from adaptrial.decisions.rules.superiority import FrequentistRule
from adaptrial.protocol import Protocol
from adaptrial.simulation.evaluation.fixed import last_threshold

Shape = Literal["protocol", "constant", "obrien_fleming"]
LEAST_TAIL = 1e-12  # at any look
RESOLVED_TAIL = 1e-7  # at the laxest look: a posterior is not computed much more finely
ELASTICITY = 0.9  # over several looks, the error grows as about this power of a threshold's tail


@dataclass(frozen=True)
class Thresholds:
    """Each look's is the normal probability of z times its weight. A look that is off stays off.

    Each part of a combined rule has z at its laxest look, as each must control the error by itself.
    But the parts of `any` share the error, so they keep their proportions.
    """

    protocol: Protocol
    shape: str

    @property
    def rule(self) -> Superiority:
        """The only one or, of several, that on the primary endpoint."""
        rule = self.protocol.decisions.leading(Superiority)
        if rule is None or isinstance(rule, FrequentistRule):
            problem = (
                "calibration moves a posterior probability. Give one to start from, such as 0.99."
            )
            if isinstance(rule, GroupSequential):
                problem = (
                    "is a spending test, which needs no calibration: its bounds follow from its "
                    "alpha. To check its type I error, simulate a null scenario (adaptrial "
                    "simulate), or many (adaptrial stress). To calibrate a posterior probability "
                    "in its place, give one to start from, such as 0.99."
                )
            raise ProtocolError("decisions.superiority", problem)
        return rule

    def _stated(self, rule: DecisionRule) -> Floats:
        return np.array(self.protocol.thresholds(rule), dtype=float)

    def _scores(self, rule: Superiority) -> Floats:
        looks, own = np.array(self.protocol.schedule.looks), self._stated(rule)
        shapes = {"constant": 1.0, "obrien_fleming": looks**-0.5}
        return shapes.get(self.shape, np.maximum(normal_scores(own), 0.01)) + 0 * own

    def _weights(self, rule: Superiority) -> Floats:
        decisions = self.protocol.decisions
        peers = decisions.parts(Superiority) if isinstance(decisions.superiority, AnyOf) else [rule]
        return self._scores(rule) / np.nanmin([self._scores(each) for each in peers])

    def _tails(self, rule: Superiority, z: float) -> Floats:
        from scipy.special import ndtr

        tails = np.clip(ndtr(-z * self._weights(rule)), LEAST_TAIL, 0.5)
        return np.array([float(f"{tail:.3g}") for tail in tails])

    def guess(self, alpha: float) -> float:
        comparisons = len(self.protocol.arms) - self.protocol.against_control
        effective_looks = max(np.nansum(self._weights(self.rule) ** -8), 1) ** 0.6
        return float(normal_scores(np.array(1 - alpha / (comparisons * effective_looks))))

    def at(self, z: float) -> Protocol:
        """Among all arms, dropping the last rival is a claim too, so inferiority moves along."""
        protocol, tails = self.protocol, self._tails(self.rule, z)
        decisions = protocol.decisions.with_each(
            Superiority, lambda rule: rule.replace(probability=_listed(1 - self._tails(rule, z)))
        )

        def moved_along(inferiority: Inferiority) -> Inferiority:
            highest = np.minimum(tails, 0.5 / len(protocol.arms))
            lows = (
                np.minimum(self._stated(inferiority) / (1 - self._stated(self.rule)), 1) * highest
            )
            lows = np.minimum([float(f"{low:.3g}") for low in lows], tails)
            return inferiority.replace(probability=_listed(lows))

        if not protocol.against_control and protocol.decisions.drops_imply_superiority:
            decisions = decisions.with_each(Inferiority, moved_along)
        return protocol.replace(decisions=decisions)


def with_testing_order_at(protocol: Protocol, alpha: float | None) -> Protocol:
    """With None, it has the level of the spending test or of the confidence intervals."""
    if (graph := protocol.analysis.graph) is None:
        return protocol
    return protocol.replace(
        analysis=protocol.analysis.replace(testing_order=graph.replace(alpha=alpha))
    )


def last_posterior_threshold(protocol: Protocol) -> float:
    """For superiority, at the last look that has one. NaN if a test decides, or no such rule."""
    rule = protocol.decisions.leading(Superiority)
    is_posterior = rule is not None and not isinstance(rule, FrequentistRule)
    return last_threshold(protocol, rule) if rule and is_posterior else math.nan


def _listed(values: Floats) -> float | list[float]:
    listed = [False if math.isnan(value) else round(value, 15) for value in values.tolist()]
    return listed[0] if len(set(listed)) == 1 else listed


def moved(z: float, error: float, aim: float) -> float:
    """The z that would turn this error into the aim."""
    from scipy.special import ndtr, ndtri

    tail = ndtr(-z) * np.clip(aim / error, 0.02, 8) ** (1 / ELASTICITY)
    return float(-ndtri(np.clip(tail, RESOLVED_TAIL, 0.5)))


def scaled(error: float, z: float, other: float) -> float:
    """What an error at z would be at another."""
    from scipy.special import ndtr

    return float(error * (ndtr(-other) / ndtr(-z)) ** ELASTICITY)
