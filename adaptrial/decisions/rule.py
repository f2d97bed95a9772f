"""What all decision rules share: a threshold per look and, for some, a margin."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import PlainValidator

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing
from adaptrial.base.spec import Name, Number, Probability, Spec, inside, parse, spec
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.status import ArmStatus, Reason
from adaptrial.models import Outcome, Posterior
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.rows import ObservedData
from adaptrial.models.scales import NO_MARGIN, Margin, Scale, in_words, is_ratio


@dataclass(frozen=True)
class ArmComparison:
    """The arms still in the running. `control` is None where all are compared with each other."""

    outcome: Outcome
    posterior: Posterior
    observed: ObservedData
    active: Mask
    control: Mask | None
    prediction: "Prediction | None" = None
    scores: Scores | None = None  # at a look of a trial with a group-sequential test

    @property
    def contenders(self) -> Mask:
        return self.active if self.control is None else self.active & ~self.control

    def p_leads(self, margin: Margin) -> Floats:
        """P(benefit over the control, or over every other arm, exceeds the margin)."""
        if self.control is None and margin.size == 0:
            return self.posterior.p_best(self.active)
        rivals = self.active if self.control is None else self.control
        return self.posterior.p_leads(self.contenders, rivals, margin)


class Prediction(ABC):
    """Each contender's predictive probability of being superior at the final analysis."""

    @property
    @abstractmethod
    def has_room(self) -> Mask:
        """(trials,): whether more participants are still to enter."""

    @abstractmethod
    def at_last_look(self, comparison: ArmComparison) -> Floats:
        """If the trial goes on as planned. Where only a bound is known, it is the upper one."""

    @abstractmethod
    def with_those_enrolled(self, comparison: ArmComparison) -> Floats:
        """If nobody more enters, and follow-up is completed. Any bound is the lower one."""


class Reading(ABC):
    """What a rule finds at one look. Arrays have the shape (trials, arms)."""

    probabilities: Floats
    met: Mask

    @property
    @abstractmethod
    def threshold(self) -> Floats:
        """What each of the probabilities was set beside."""


class ThresholdReading(Reading):
    def __init__(self, probabilities: Floats, threshold: float, acts_above: bool = True) -> None:
        self.probabilities, self._threshold = probabilities, threshold
        self.met = probabilities > threshold if acts_above else probabilities < threshold

    @property
    def threshold(self) -> Floats:
        return np.broadcast_to(self._threshold, self.probabilities.shape)


def _threshold(value: Any) -> float | bool:
    if value is False:
        return False
    if value in (0, 1):
        problem = f"must be above 0 and below 1 (got {value!r}). To turn a rule off, write false."
        raise ProtocolError("", problem)
    return parse(Probability, value)


def _thresholds(value: Any) -> float | tuple[float, ...]:
    thresholds: float | tuple[float, ...]
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        thresholds = tuple(inside(f"look {i}", _threshold, v) for i, v in enumerate(value, start=1))
    else:
        thresholds = _threshold(value)
    if not np.any(thresholds):
        raise ProtocolError("", "is off at every look. Give a threshold, or remove the rule.")
    return thresholds


@spec
class DecisionRule(Spec, ABC):
    """A rule that acts on an arm when a posterior probability passes the look's threshold.

    Parameters
    ----------
    probability : float or sequence
        The threshold, or one for each look, with False where the rule is off.
    endpoint : str, optional
        The endpoint that the rule reads. By default each primary one: a claim then needs all of
        them, and a rule that drops arms acts on any.
    """

    probability: Annotated[float | Sequence[float], PlainValidator(_thresholds)]
    _: KW_ONLY
    endpoint: Name | None = None

    name: ClassVar[str]
    acts_above: ClassVar[bool] = True  # or else when the probability is below the threshold
    is_claim: ClassVar[bool] = False  # it declares a positive finding, and not a failure
    is_predictive: ClassVar[bool] = False  # it projects the superiority rule, on all its endpoints
    usual_role: ClassVar[str] = "primary"  # of the endpoints that it reads if it names none
    reads_posterior: ClassVar[bool] = True  # or else a statistic of the data
    status: ClassVar[ArmStatus]  # of an arm that the rule closes
    reason: ClassVar[Reason]  # of a trial that this leaves with one arm

    @abstractmethod
    def probabilities(self, comparison: ArmComparison) -> Floats:
        """The probability that the rule reads, for each contender."""

    @abstractmethod
    def event(self, outcome: Outcome, against_control: bool) -> str:
        """What that is the probability of, in words that complete 'the probability that ...'."""

    @property
    def reads_endpoint(self) -> str:
        """For one of `Decisions.rules`, each of which reads just one."""
        return self.endpoint or PRIMARY_ENDPOINT

    def on_endpoint(self, name: str) -> Self:
        return self.with_unchecked(endpoint=name)

    def reads(self, outcome: Outcome, against_control: bool) -> str:
        """What is set beside the threshold."""
        return f"the probability that {self.event(outcome, against_control)}"

    def condition(self, outcome: Outcome, against_control: bool) -> str:
        """When the rule is met, in words that complete 'if ...'."""
        return f"{self.reads(outcome, against_control)} is {self.describe_thresholds()}"

    def reading(self, comparison: ArmComparison, look: int) -> Reading:
        """At a look where the rule is on."""
        threshold = self.threshold(look)
        assert threshold is not None
        return ThresholdReading(self.probabilities(comparison), threshold, self.acts_above)

    def is_on(self, look: int) -> bool:
        return self.threshold(look) is not None

    def threshold(self, look: int) -> float | None:
        """The threshold at a look, counted from 0. None where the rule is off."""
        every = self.probability
        return (every[look] if isinstance(every, Sequence) else every) or None

    def check(self, outcome: Outcome, looks: int) -> None:
        if self.is_predictive and self.endpoint:
            raise ProtocolError("endpoint", "is that of the superiority rule. Remove it here.")
        if isinstance(self.probability, Sequence) and len(self.probability) != looks:
            raise ProtocolError(
                "probability",
                f"has {counted(len(self.probability), 'value')} for {counted(looks, 'look')}. Give "
                "one number, or one for each look with false where the rule is off.",
            )
        if not self.acts_above and (highest := np.max(self.probability)) > 0.5:
            raise ProtocolError(
                "probability",
                f"{highest:g} would drop arms that are probably good, as this rule acts below its "
                f"threshold. Did you mean {1 - highest:g}?",
            )

    def notes(self, outcome: Outcome) -> Iterator[str]:
        values = np.array(self.probability, dtype=float)
        if self.acts_above and ((values > 0) & (values < 0.5)).any():
            yield (
                f"The {self.name} rule acts when its probability is above the threshold, and a "
                "threshold below 0.5 acts very readily. Check that you did not mean one minus it."
            )

    def describe_thresholds(self) -> str:
        side = "above" if self.acts_above else "below"
        if not isinstance(self.probability, Sequence):
            return f"{side} {self.probability:.12g}"
        on, off, first = list[str](), list[str](), 1
        for value, run in groupby(self.probability):
            last = first + len(list(run)) - 1
            looks = f"look {first}" if first == last else f"looks {first} to {last}"
            (on if value else off).append(f"{value:.12g} at {looks}" if value else looks)
            first = last + 1
        text = f"{side} {listing(on, most=40)}"
        return f"{text} (off at {listing(off, most=40)})" if off else text


@spec
class MarginRule(DecisionRule, ABC):
    """A rule about a contrast.

    Parameters
    ----------
    margin : float, optional
        On the scale "difference" it is a benefit: positive is better, whichever way the outcome
        runs. On a ratio scale it is arm ÷ comparator, as a paper reports it. By default it is no
        effect.
    scale : str, optional
        The margin's scale, one of the outcome's. Only "difference" goes without saying.
    """

    _: KW_ONLY
    margin: Number | None = None
    scale: Scale | None = None

    @property
    def on(self) -> str:
        """The scale. `check` sees to it that only a difference goes without saying."""
        return self.scale or "difference"

    def __post_init__(self) -> None:
        self._check_ratio()

    def _check_ratio(self) -> None:
        if is_ratio(self.on) and self.margin is not None and not 1e-6 < self.margin < 1e6:
            raise ProtocolError("margin", f"a ratio must be above 0 (got {self.margin:g}).")

    def benefit(self, outcome: Outcome) -> Margin:
        if self.margin is None:
            return NO_MARGIN
        if not is_ratio(self.on):
            return Margin(self.margin, self.on)
        return Margin(outcome.direction_on(self.on) * math.log(self.margin), self.on)

    def probabilities(self, comparison: ArmComparison) -> Floats:
        return comparison.p_leads(self.benefit(comparison.outcome))

    def check(self, outcome: Outcome, looks: int) -> None:
        super().check(outcome, looks)
        self._check_margin(outcome)

    def _check_margin(self, outcome: Outcome) -> None:
        choices = listing(outcome.scales, "or")
        if self.scale not in (None, *outcome.scales):
            raise ProtocolError("scale", f"{self.scale} does not suit this outcome. Use {choices}.")
        if self.margin is None:
            return
        if self.scale is None and outcome.scales[0] != "difference":
            raise ProtocolError("scale", f"is required with a margin. Use {choices}.")
        inside("scale", outcome.check_scale, self.on)
        if outcome.pymc_model and self.on == outcome.level_scale and not outcome.means_give_levels:
            problem = (
                f"your model returns means, which give no {in_words(self.on)}. Use "
                f"{outcome.scales[1]}."
            )
            raise ProtocolError("scale", problem)
        span = outcome.bounds[1] - outcome.bounds[0]
        if not is_ratio(self.on) and abs(self.margin) >= span:
            remedy = "Lower it."
            if span == 1:
                remedy = "Write 0.05 for five percentage points, or give the scale of a ratio."
            problem = f"no difference in {outcome.quantity}s is as large as {self.margin:g}."
            raise ProtocolError("margin", f"{problem} {remedy}")

    def unit(self, outcome: Outcome) -> str:
        """What a difference is in, where that is not the outcome's usual scale."""
        return f" in {outcome.quantity}" if self.on != outcome.scales[0] and self.margin else ""

    def event(self, outcome: Outcome, against_control: bool) -> str:
        """The event that the benefit exceeds the margin, in words."""
        rival = "the control" if against_control else "every other active arm"
        size = self.benefit(outcome).size
        if size == 0:
            return f"it is better than {rival}"
        if not is_ratio(self.on):
            if size > 0:
                return f"it is better than {rival} by more than {size:g}{self.unit(outcome)}"
            return f"it is not worse than {rival} by {-size:g} or more{self.unit(outcome)}"
        side = "above" if outcome.direction_on(self.on) > 0 else "below"
        return f"its {in_words(self.on)} against {rival} is {side} {self.margin:g}"
