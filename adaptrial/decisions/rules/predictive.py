"""Futility by the predictive probability of success at the last look."""

from collections.abc import Iterator

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import spec
from adaptrial.decisions.rule import ArmComparison
from adaptrial.decisions.rules.futility import Futility
from adaptrial.models import Outcome


def normal_scores(probabilities: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(np.clip(probabilities, 1e-16, 1 - 1e-16))


def probability_of_success(now: Floats, threshold: float, fraction: Floats) -> Floats:
    """That a probability which is `now`, at this fraction of the information, ends above a
    threshold.

    Its normal score is taken to be a Brownian motion whose drift has a flat prior.
    """
    from scipy.special import ndtr

    lead = normal_scores(now) - normal_scores(np.array(threshold)) * np.sqrt(fraction)
    return ndtr(lead / np.sqrt(np.maximum(1 - fraction, 1e-12)))


@spec
class Predictive(Futility):
    """Drops an arm for futility when its predictive probability of success is low.

    Success is superiority at the last look, if the allocation stays as it is. The rule is off at
    the last look.

    Parameters
    ----------
    endpoint : None, optional
        Not supported: the endpoints are the superiority rule's.
    margin : None, optional
        Not supported: the margin is the superiority rule's.
    scale : None, optional
        Not supported.

    Notes
    -----
    Let z be the normal score of the superiority rule's probability at the information fraction f,
    and c that of its last threshold. The rule is met when

        Φ((z − c √f) / √(1 − f)) < probability.

    That is the exact predictive probability for a normal outcome with a known variance and a flat
    prior.

    References
    ----------
    - Spiegelhalter, D. J., Freedman, L. S. and Blackburn, P. R. (1986). Monitoring clinical trials:
      conditional or predictive power? *Controlled Clinical Trials*.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Decisions(superiority=0.975, predictive=0.05).predictive == at.Predictive(0.05)
    True
    """

    name = "predictive"
    acts_above = False
    is_predictive = True

    def probabilities(self, comparison: ArmComparison) -> Floats:
        assert comparison.prediction is not None
        return comparison.prediction.at_last_look(comparison)

    def event(self, outcome: Outcome, against_control: bool) -> str:
        return "it will be superior at the last look"

    def check(self, outcome: Outcome, looks: int) -> None:
        super().check(outcome, looks)
        if self.margin is not None or self.scale is not None:
            raise ProtocolError("margin", "is that of the superiority rule. Remove it here.")

    def notes(self, outcome: Outcome) -> Iterator[str]:
        yield from ()
