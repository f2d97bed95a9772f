"""A protocol's superiority thresholds, as one number that can be searched over."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.decisions import Inferiority, Superiority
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
    """Each look's is the normal probability of z times its weight. A look that is off stays off."""

    protocol: Protocol
    shape: str

    @property
    def rule(self) -> Superiority:
        rule = self.protocol.decisions.rule(Superiority)
        if rule is None or isinstance(rule, FrequentistRule):
            problem = (
                "calibration moves a posterior probability. Give one to start from, such as 0.99."
            )
            raise ProtocolError("decisions.superiority", problem)
        if not self.protocol.decisions.has_plain_superiority:
            problem = "calibration is supported only for one rule on the primary endpoint."
            raise ProtocolError("decisions.superiority", f"{problem} Set the thresholds yourself.")
        return rule

    @cached_property
    def _own(self) -> Floats:
        return np.array(self.protocol.thresholds(self.rule), dtype=float)

    @cached_property
    def weights(self) -> Floats:
        looks = np.array(self.protocol.schedule.looks)
        shapes = {"constant": 1.0, "obrien_fleming": looks**-0.5}
        scores = shapes.get(self.shape, np.maximum(normal_scores(self._own), 0.01)) + 0 * self._own
        return scores / np.nanmin(scores)

    def guess(self, alpha: float) -> float:
        comparisons = len(self.protocol.arms) - self.protocol.against_control
        effective_looks = np.nansum(self.weights**-8) ** 0.6
        return float(normal_scores(np.array(1 - alpha / (comparisons * effective_looks))))

    def at(self, z: float) -> Protocol:
        """Among all arms, dropping the last rival is a claim too, so inferiority moves along."""
        from scipy.special import ndtr

        protocol, tails = self.protocol, np.clip(ndtr(-z * self.weights), LEAST_TAIL, 0.5)
        tails = np.array([float(f"{tail:.3g}") for tail in tails])
        decisions = protocol.decisions.replace(
            superiority=self.rule.replace(probability=_listed(1 - tails))
        )

        def moved_along(inferiority: Inferiority) -> Inferiority:
            own = np.array(protocol.thresholds(inferiority), dtype=float)
            highest = np.minimum(tails, 0.5 / len(protocol.arms))
            lows = np.minimum(own / (1 - self._own), 1) * highest
            lows = np.minimum([float(f"{low:.3g}") for low in lows], tails)
            return inferiority.replace(probability=_listed(lows))

        if not protocol.against_control and protocol.decisions.drops_imply_superiority:
            decisions = decisions.with_each(Inferiority, moved_along)
        return protocol.replace(decisions=decisions)


def last_posterior_threshold(protocol: Protocol) -> float:
    """For superiority, at the last look that has one. NaN if a test decides, or no such rule."""
    rule = protocol.decisions.rule(Superiority)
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
