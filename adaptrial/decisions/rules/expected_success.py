"""Stopping enrollment for expected success, with the final analysis after follow-up."""

from collections.abc import Iterator

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import spec
from adaptrial.decisions.rule import ArmComparison, DecisionRule
from adaptrial.models import Outcome


@spec
class ExpectedSuccess(DecisionRule):
    """Stops enrollment when those already enrolled are likely to be enough (a Goldilocks design).

    It reads the predictive probability that the last look's superiority rule is met once their
    follow-up is complete. The trial then randomizes nobody and has no more interim analyses. Its
    final analysis comes when follow-up ends, and can still fail. The rule is off at the last look,
    and once the trial is full.

    Where one superior arm ends the trial, one arm that meets this rule stops enrollment. Otherwise
    every arm that is still to be decided must meet it.

    Parameters
    ----------
    endpoint : None, optional
        Not supported: the endpoints are the superiority rule's.

    Notes
    -----
    Let z be the normal score of the superiority rule's probability, and c that of its last
    threshold. The look has the fraction f of the information that the same participants will give.
    The rule is met when

        Φ((z − c √f) / √(1 − f)) > probability.

    The sample size then follows the results, which raises the type I error. Measure that by
    simulation.

    References
    ----------
    - Broglio, K. R., Connor, J. T. and Berry, S. M. (2014). Not too big, not too small: a
      Goldilocks approach to sample size selection. *Journal of Biopharmaceutical Statistics*.

    Examples
    --------
    >>> import adaptrial as at
    >>> rules = at.Decisions(superiority=[False, False, 0.98], expected_success=0.9)
    >>> rules.expected_success == at.ExpectedSuccess(0.9)
    True
    """

    name = "expected_success"
    is_predictive = True

    def probabilities(self, comparison: ArmComparison) -> Floats:
        assert comparison.prediction is not None
        return comparison.prediction.with_those_enrolled(comparison)

    def event(self, outcome: Outcome, against_control: bool) -> str:
        return "it will be superior once those already enrolled complete their follow-up"

    def check(self, outcome: Outcome, looks: int) -> None:
        super().check(outcome, looks)
        thresholds = list(filter(None, map(self.threshold, range(looks - 1))))
        if not thresholds:
            problem = "acts only at an interim analysis. Turn it on at one, or remove it."
            raise ProtocolError("", problem)
        if (lowest := min(thresholds)) < 0.5:
            raise ProtocolError(
                "probability",
                f"{lowest:g} would stop enrollment in trials that will probably fail, as this rule "
                f"acts above its threshold. Did you mean {1 - lowest:g}?",
            )

    def notes(self, outcome: Outcome) -> Iterator[str]:
        yield (
            "Stopping enrollment for expected success raises the type I error above that of the "
            "final analysis alone. Measure it by simulation."
        )
