"""Harm, usually on a safety endpoint."""

from dataclasses import KW_ONLY

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Flag, spec
from adaptrial.decisions.rule import ArmComparison, MarginRule
from adaptrial.decisions.status import ArmStatus, Reason
from adaptrial.models import Outcome
from adaptrial.models.scales import Margin, in_words, is_ratio


@spec
class Harm(MarginRule):
    """Closes an arm that is probably harmful, by a posterior probability.

    It comes before every other rule, so a harmful arm is not declared superior at the same look.
    The trial ends for harm when that leaves nothing to compare, and the arm that is left is not
    declared superior.

    Parameters
    ----------
    endpoint : str, optional
        The endpoint that the rule reads. By default each safety endpoint or, if there is none, each
        primary one.
    margin : float, optional
        The harm that is tolerated. On the scale "difference" it is how much worse the arm may be,
        and so is above 0. On a ratio scale it is arm ÷ comparator, as a paper reports it. By
        default no harm is.
    stop : bool, default False
        Whether one harmful arm stops the whole trial.
    binding : bool, default False
        Whether a real trial must follow the rule. A simulation always does, and `calibrate` counts
        on it only if it is binding.

    Notes
    -----
    The harm is against the control or, with none, against the best of the other active arms. The
    rule is met when

        Pr(harm > margin | data) > probability.

    References
    ----------
    - Berry, S. M., Carlin, B. P., Lee, J. J. and Müller, P. (2010). *Bayesian Adaptive Methods for
      Clinical Trials*. CRC Press.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Decisions(harm=at.Harm(0.95, endpoint="bleeding", margin=0.02)).harm.stop
    False
    """

    _: KW_ONLY
    stop: Flag = False
    binding: Flag = False

    name = "harm"
    usual_role = "safety"
    status = ArmStatus.HARMFUL
    reason = Reason.HARM

    def benefit(self, outcome: Outcome) -> Margin:
        margin = super().benefit(outcome)
        return margin if is_ratio(self.on) else margin._replace(size=0.0 - margin.size)

    def probabilities(self, comparison: ArmComparison) -> Floats:
        return 1 - super().probabilities(comparison)

    def event(self, outcome: Outcome, against_control: bool) -> str:
        rival = "the control" if against_control else "the best other active arm"
        if self.benefit(outcome).size == 0:
            return f"it is worse than {rival}"
        if not is_ratio(self.on):
            return f"it is worse than {rival} by more than {self.margin:g}{self.unit(outcome)}"
        side = "below" if outcome.direction_on(self.on) > 0 else "above"
        return f"its {in_words(self.on)} against {rival} is {side} {self.margin:g}"

    def check(self, outcome: Outcome, looks: int) -> None:
        super().check(outcome, looks)
        if self.margin and self.benefit(outcome).size > 0:
            opposite = 1 / self.margin if is_ratio(self.on) else -self.margin
            raise ProtocolError(
                "margin",
                f"{self.margin:g} lies on the side of benefit, so an arm that does no harm would "
                f"be closed. For a harm of that size, write {opposite:.4g}.",
            )
