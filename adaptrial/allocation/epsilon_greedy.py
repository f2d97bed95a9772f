"""ε-greedy allocation."""

from dataclasses import KW_ONLY

from adaptrial.allocation.rule import AllocationRule, Power
from adaptrial.allocation.situation import Situation
from adaptrial.base.arrays import Floats, normalized
from adaptrial.base.prose import percent
from adaptrial.base.spec import Proportion, spec


@spec
class EpsilonGreedy(AllocationRule):
    """The arm with the best posterior mean gets 1 − ε, and ε is spread over all active arms.

    A fixed ε never stops exploring, so its regret grows in a straight line. With `decay`, it is ε
    at the first update and then falls as the number randomized to the power −decay.
    """

    _: KW_ONLY
    epsilon: Proportion = 0.1
    decay: Power | None = None

    tag = ("rule", "epsilon_greedy")

    @property
    def excludes(self) -> bool:
        return self.epsilon == 0

    @property
    def starves(self) -> bool:
        return bool(self.decay and self.epsilon)

    def weights(self, situation: Situation) -> Floats:
        randomized = situation.randomized.sum(axis=1, keepdims=True)
        epsilon = self.epsilon * situation.setting.fading(randomized, self.decay or 0)
        greedy, even = situation.best(situation.benefit), normalized(situation.active * 1.0)
        return (1 - epsilon) * greedy + epsilon * even

    def summary(self) -> str:
        falls = f", a share that falls as the number randomized to the power −{self.decay or 0:g}"
        return (
            f"the ε-greedy rule: {percent(self.epsilon)} is spread "
            f"equally{falls * bool(self.decay)}"
            ", and the rest goes to the arm with the best posterior mean"
        )
