"""Exponential weights, for outcomes that follow no model."""

import math
from dataclasses import KW_ONLY

import numpy as np

from adaptrial.allocation.rule import CountingRule
from adaptrial.allocation.situation import Setting, Situation
from adaptrial.base.arrays import Floats
from adaptrial.base.spec import Positive, spec


@spec
class Exp3(CountingRule):
    """An arm's weight is exp(−rate × L), where L adds up its failures over their propensities.

    With n participants, K arms and d outcomes unseen at an average assignment, the default rate is
    √(2 log K / (n (K + 2d))). Whatever the outcomes, the regret against the best single arm is then
    at most √(2 n (K + 2d) log K). Where rates are steady, Thompson sampling loses far less.
    """

    _: KW_ONLY
    rate: Positive | None = None

    tag = ("rule", "exp3")
    weighs_by_propensity = True

    def weights(self, situation: Situation) -> Floats:
        losses = np.where(situation.active, situation.outcomes - situation.successes, 1e300)
        rate = self.rate or _rate_for(situation.setting)
        return np.exp(-rate * np.minimum(losses - losses.min(axis=1, keepdims=True), 700 / rate))

    def summary(self) -> str:
        rate = f"of {self.rate:g}" if self.rate else "that suits the trial's size"
        return (
            "EXP3: an arm's weight falls exponentially with its failures, each divided by its "
            f"propensity, at a rate {rate}"
        )


def _rate_for(setting: Setting) -> float:
    arms = len(setting.names)
    return math.sqrt(2 * math.log(arms) / (setting.size * (arms + 2 * setting.unseen)))
