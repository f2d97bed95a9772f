"""What allocation and decision rules may ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, normalized
from adaptrial.models.posteriors.contrast_quantiles import ContrastQuantiles
from adaptrial.models.posteriors.convergence import Convergence, Run
from adaptrial.models.scales import Margin

if TYPE_CHECKING:
    from adaptrial.models.posteriors.draws import Draws
    from adaptrial.models.posteriors.paths import PathPosterior

ALL_ARMS = ""  # the name of a posterior's main fit; only a platform has others


class Posterior(ABC):
    """The posterior distribution of each arm's mean, in many trials at once.

    A `Custom` allocation rule gets one as `situation.posterior`. Arrays have the shape (trials,
    arms). "Best" follows the outcome's `better`, so no rule has to.

    Attributes
    ----------
    count : ndarray
        The outcomes that it has seen.
    ready : ndarray of bool
        False where the data are too few for a posterior. Results there mean nothing.

    Examples
    --------
    >>> import adaptrial as at
    >>> def optimistic(situation):
    ...     return situation.best(situation.posterior.quantile(0.9))
    >>> protocol = at.ready_protocol("starter").replace(allocation=at.Custom(optimistic, floor=0.1))
    >>> at.simulate(protocol, "null", trials=10, seed=1).trials
    10
    """

    count: Floats
    ready: Mask
    failed: Mask | None = None  # (trials,): there were data enough, but the fit did not converge
    _last_best: tuple[Mask, Floats] | None = None

    @property
    @abstractmethod
    def mean(self) -> Floats:
        """Each arm's posterior mean.

        Returns
        -------
        ndarray
        """

    @property
    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def quantile(self, probability: float) -> Floats:
        """A quantile of each arm's posterior.

        Parameters
        ----------
        probability : float
            The quantile's level, between 0 and 1.

        Returns
        -------
        ndarray
        """

    def contrast_quantiles(self, wanted: ContrastQuantiles) -> Floats:
        """(probabilities, pairs, trials), on the scale's linked axis. NaN where there is none."""
        return wanted.solved(self)

    def p_best(self, active: Mask) -> Floats:
        """P(arm is the best of the active arms), to absolute accuracy.

        A look asks several times, so only trials whose active arms have changed are recomputed.
        """
        if self._last_best is None:
            result = self._p_best(active)
        else:
            before, result = self._last_best
            changed = (before != active).any(axis=1, keepdims=True)
            if changed.any():
                result = np.where(changed, self._p_best(active & changed), result)
        result.flags.writeable = False
        self._last_best = active.copy(order="K"), result
        return result

    @abstractmethod
    def _p_best(self, active: Mask) -> Floats: ...

    @abstractmethod
    def log_p_best(self, active: Mask, leading: int) -> Floats:
        """log P(best), -inf outside the mask. The `leading` largest keep their digits if tiny."""

    @abstractmethod
    def p_worst(self, active: Mask) -> Floats:
        """P(arm is the worst of the active arms)."""

    @abstractmethod
    def p_leads(self, contenders: Mask, rivals: Mask, margin: Margin) -> Floats:
        """P(contender's benefit over every rival but itself exceeds the margin)."""

    @abstractmethod
    def p_within(self, arms: Mask, margin: Margin) -> Floats:
        """P(no two of these arms differ by the margin or more), with the shape (trials,)."""

    @abstractmethod
    def p_reaches(self, value: Floats | float) -> Floats:
        """P(arm's mean is this value or better)."""

    def covariance_with_best(self, active: Mask) -> Floats:
        """At [trial, a, k]: that of arm k's mean with the event that arm a is best."""
        raise NotImplementedError

    @property
    def paths(self) -> "PathPosterior":
        """The arms' means as a fixed set of joint draws, which a dose curve's posterior has."""
        raise NotImplementedError

    def samples(self) -> dict[str, "Draws | None"]:
        """The first trial's draws from each fit that a rule may read, if they are sampled."""
        return {}

    @property
    def monte_carlo_size(self) -> float | None:
        """The fewest behind the first trial's figures. None if they have no Monte Carlo error."""
        sizes = [draws.effective_size for draws in self.samples().values() if draws]
        return min(sizes, default=None)

    @property
    def run(self) -> Run | None:
        """NUTS's record of the first trial's main fit, with the worst diagnostics of any."""
        runs = [draws.run for draws in self.samples().values() if draws and draws.run]
        if not runs:
            return None
        return runs[0]._replace(convergence=Convergence.worst([run.convergence for run in runs]))

    def error_at(self, probability: float) -> Floats | None:
        """Each trial's Monte Carlo standard error for such a probability. None if there is none."""
        return None

    def refined(self, trials: Mask) -> "Posterior | None":
        """The same posterior with less Monte Carlo error in these trials, if that may be had."""
        return None


class FittedPosterior(Posterior):
    """One that was fitted or sampled, and so knows the arms' joint distribution directly."""

    def _p_best(self, active: Mask) -> Floats:
        return normalized(np.exp(self.log_p_best(active, 1)))

    @abstractmethod
    def contrast_quantile(self, arm: Integers, versus: Integers, scale: str, p: float) -> Floats:
        """Of each pair's contrast on the scale's linked axis, as (trials, pairs)."""

    def contrast_quantiles(self, wanted: ContrastQuantiles) -> Floats:
        pairs = wanted.arm, wanted.versus
        found = [self.contrast_quantile(*pairs, wanted.scale, p).T for p in wanted.probabilities]
        return wanted.where_ready(np.array(found), self)


class Lazy:
    """Stands in for a posterior, which is fitted when anything at all is asked of it."""

    def __init__(self, fit: Callable[[], Posterior]) -> None:
        self._fit = cache(fit)

    @staticmethod
    def resolved(posterior: "Posterior | Lazy") -> Posterior:
        return posterior._fit() if isinstance(posterior, Lazy) else posterior

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fit(), name)


class Deferred(Lazy):
    """One that is seldom asked for, and is taken to be ready without being fitted."""

    failed = None

    def __init__(self, fit: Callable[[], Posterior], shape: tuple[int, ...]) -> None:
        super().__init__(fit)
        self.ready = np.ones(shape, bool, order="F")

    @classmethod
    def of(cls, fit: Callable[[], Posterior], shape: tuple[int, ...]) -> Posterior:
        return cast(Posterior, cls(fit, shape))

    def error_at(self, probability: float) -> None:
        return None
