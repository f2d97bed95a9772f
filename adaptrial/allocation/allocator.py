"""From a posterior to propensities: the rule, then its options, then the limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adaptrial.allocation.limits import Limits
from adaptrial.allocation.rule import AllocationRule, Situation
from adaptrial.base.arrays import Floats, Integers, Mask, normalized
from adaptrial.models import Posterior

# A P(best) above this is known to enough digits without following the tails.
WELL_KNOWN = 1e-3


@dataclass(frozen=True)
class Allocator:
    rule: AllocationRule
    limits: Limits
    names: Sequence[str]

    def start(self, active: Mask, control: Mask) -> Floats:
        """The allocation before any update."""
        return self.limits.apply(self._starting_weights(active, control), active, control)[0]

    def without_data(self, active: Mask, control: Mask, randomized: int) -> Floats:
        """That of a fixed rule with this many randomized, or of any rule before it adapts."""
        if self.rule.adaptive or randomized < self.rule.burn_in:
            return self.start(active, control)
        return replace(self, rule=self.rule.replace(burn_in=0)).start(active, control)

    def update(
        self, posterior: Posterior, active: Mask, control: Mask, last: Floats, randomized: Any
    ) -> tuple[Floats, Integers]:
        """The next allocation, and the limits that gave way to reach it.

        `randomized` is one number, or one for each trial.
        """
        early = np.less(randomized, self.rule.burn_in)
        if early.all():
            return self.limits.apply(self._starting_weights(active, control), active, control, last)
        weights = self.rule.weights(Situation(self.names, posterior, active, self._leading))
        usable = np.isfinite(weights)
        if self.rule.adaptive:
            usable &= posterior.ready
        if usable.all():
            weights = self._adjusted(weights * active, active, control)
        else:  # too few data in some trials, which keep what they have
            waiting = (active & ~usable).any(axis=1, keepdims=True)
            weights = self._adjusted(np.where(active & usable, weights, 0.0), active, control)
            weights = np.where(waiting, normalized(last * active), weights)
        if early.any():
            weights = np.where(early[:, None], self._starting_weights(active, control), weights)
        return self.limits.apply(weights, active, control, last)

    def _starting_weights(self, active: Mask, control: Mask) -> Floats:
        return self._adjusted(active * self.rule.starting_weights(self.names), active, control)

    def _adjusted(self, weights: Floats, active: Mask, control: Mask) -> Floats:
        rule = self.rule
        weights = normalized(self.limits.match(weights, active, control))
        if rule.tempering != 1:
            weights = normalized(weights**rule.tempering * active)
        if rule.suspend_below:
            weights = normalized(weights * (weights >= rule.suspend_below))
        if rule.uniform_mix:
            weights = (1 - rule.uniform_mix) * weights + rule.uniform_mix * normalized(active * 1.0)
        return weights

    @cached_property
    def _leading(self) -> int:
        """How many of the largest P(best) can still shape the allocation when they are tiny.

        An arm held at its cap passes the lead to the next. A root lifts every tiny value, unless
        a floor or suspension would hide it anyway.
        """
        power = self.rule.tempering * self.rule.power
        hidden = max(self.limits.floor.min(), self.rule.suspend_below)
        lifted = power < 1 and (self.limits.most_capped > 0 or WELL_KNOWN**power > hidden)
        return len(self.names) if lifted else 1 + self.limits.most_capped
