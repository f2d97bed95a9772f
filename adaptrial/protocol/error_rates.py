"""The approximate type I error of posterior thresholds, by normal theory.

Under weak priors, a posterior probability is about one minus a one-sided p-value. A threshold is
then a group-sequential boundary, whose error follows from the information at each look.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.prose import counted, decimals_for, probability
from adaptrial.decisions import Equivalence, Inferiority, Superiority, Worst
from adaptrial.decisions.boundary_crossing import crossing_probability, probability_of_any
from adaptrial.decisions.rule import DecisionRule
from adaptrial.models import Beta

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

SLIGHT_PRIOR = 0.05  # of an arm's outcomes at the first look, for a prior that all arms share
LEAST_ERROR = 1e-6  # that is worth a figure of its own


class ErrorRates(NamedTuple):
    """Each is None where the design makes no such claim by a posterior threshold."""

    superiority: float | None = None
    equivalence: float | None = None
    unavailable: str | None = None  # why normal theory gives neither


def error_rates(protocol: "Protocol") -> ErrorRates:
    """Familywise, at the least favorable null, with the looks as planned and no arm dropped."""
    claims = protocol.claims_superiority and not protocol.decisions.has_frequentist_rule
    equivalence = protocol.decisions.rule(Equivalence)
    if not (claims or protocol.decisions.equivalence):
        return ErrorRates()
    if why := _why_unavailable(protocol):
        return ErrorRates(unavailable=why)
    return ErrorRates(
        _of_superiority(protocol) if claims else None,
        _of_rule(protocol, equivalence) if equivalence else None,
    )


def describe(protocol: "Protocol") -> str:
    """Empty where no posterior threshold makes a claim."""
    return " ".join(_sentences(protocol, error_rates(protocol)))


def _sentences(protocol: "Protocol", rates: ErrorRates) -> Iterator[str]:
    if rates.unavailable:
        yield (
            "A posterior threshold is not a significance level, and no approximation to the type "
            f"I error is available here, as {rates.unavailable}. Measure it by simulation."
        )
    if rates.superiority is not None:
        yield (
            f"By normal theory, the type I error for {protocol.in_words('superiority')} is "
            f"{_spelled(rates.superiority)} ({_scope(protocol)})."
        )
    if rates.equivalence is not None:
        opening = "By normal theory, the" if rates.superiority is None else "The"
        yield (
            f"{opening} probability of a false claim of equivalence is at most "
            f"{_spelled(rates.equivalence)}."
        )
    if rates.superiority is not None or rates.equivalence is not None:
        omitted = "small samples and for rules that drop arms"
        if protocol.decisions.expected_success:
            omitted = "stopping enrollment for expected success, for " + omitted
        if protocol.allocation.adaptive:
            omitted = "response-adaptive randomization, for time trends, for " + omitted
        yield f"Only simulation allows for {omitted}."
    if rates.superiority is not None:
        yield "Calibration sets the thresholds for a chosen error."
        if protocol.allocation.adaptive:
            yield "It allows for a time trend, so this approximation is then usually lower."


def _spelled(error: float) -> str:
    if error < LEAST_ERROR:
        return f"{LEAST_ERROR:.6f} or less"
    return f"about {probability(error, min(decimals_for(error), 6))}"


def _scope(protocol: "Protocol") -> str:
    if protocol.against_control:
        comparisons = int(_compared(protocol).sum())
        if comparisons == 1:
            return "one-sided"
        return f"one-sided and familywise, over {counted(comparisons, 'comparison')}"
    if protocol.superiority_margin:
        return "if the best arm leads by just the margin; up to twice that if the margin is slight"
    if len(protocol.arms) == 2:
        return "for either arm, if they are equal"
    return "if the two best arms are equal and the others far worse; less if more are equal"


def _why_unavailable(protocol: "Protocol") -> str | None:
    model, outcome = protocol.model, protocol.outcome
    decisions, claims = protocol.decisions, list[type[DecisionRule]]([Superiority, Equivalence])
    if not (protocol.against_control or decisions.superiority):
        claims += [Inferiority, Worst]
    if not all(map(decisions.is_plain, claims)):
        return "the claim is not by one rule on the primary endpoint"
    if model.user_model:
        return "the model is your own"
    if model.structure:
        return f"normal theory does not describe {model.structure.kind}"
    if model.borrows:
        return "the arms borrow from each other"
    if not (model.is_weak or _has_slight_prior(protocol)):
        return "the priors are informative"
    if outcome.why_no_normal_theory:
        return outcome.why_no_normal_theory
    if not _information(protocol).any():
        return "no outcome is due by the last look"
    rules = protocol.decisions.rule(Superiority), protocol.decisions.rule(Inferiority)
    if not protocol.against_control and any(r and r.benefit(outcome).size < 0 for r in rules):
        return "the margin lets several arms pass against each other"
    return None


def _has_slight_prior(protocol: "Protocol") -> bool:
    prior, schedule = protocol.priors[0], protocol.schedule
    if not isinstance(prior, Beta) or schedule.is_uneven or set(protocol.priors) != {prior}:
        return False
    return prior.alpha + prior.beta <= SLIGHT_PRIOR * schedule.looks[0] / len(protocol.arms)


def _of_superiority(protocol: "Protocol") -> float:
    rule = protocol.decisions.rule(Superiority)
    if rule and (protocol.against_control or protocol.superiority_margin):
        return _of_rule(protocol, rule)
    # Either of two equal arms may win. With no rule for that, it wins when the other is dropped.
    rules = [rule] if rule else [protocol.decisions.rule(kind) for kind in (Inferiority, Worst)]
    tails = np.max([_tails(protocol, each) for each in rules if each], axis=0)
    return _crossing(_information(protocol), tails, is_two_sided=True)


def _of_rule(protocol: "Protocol", rule: DecisionRule) -> float:
    """With each of its comparisons on the margin."""
    information, tails = _information(protocol), _tails(protocol, rule)
    if not protocol.against_control:
        return _crossing(information, tails)
    compared, allocation = _compared(protocol), _starting_allocation(protocol)
    missed = np.r_[0, information][_looks_missed(protocol)][compared]
    probabilities = {each: _crossing(information - each, tails) for each in set(missed)}
    # The part of a comparison's variance that comes from controls which the others have too.
    common = allocation[compared] / (allocation[compared] + allocation[protocol.is_control])
    loadings = np.sqrt(common * (1 - missed / information[-1]))
    return probability_of_any([probabilities[each] for each in missed], loadings.tolist())


def _compared(protocol: "Protocol") -> Mask:
    """The arms that may be tested against the control."""
    return ~protocol.is_control & ~protocol.allocation.switched_off(protocol.arm_names)


def _crossing(information: Floats, tails: Floats, is_two_sided: bool = False) -> float:
    is_on = (information > 0) & (tails > 0)
    at, below = (tuple(values[is_on].tolist()) for values in (information, tails))
    return crossing_probability(at, below, is_two_sided)


def _tails(protocol: "Protocol", rule: DecisionRule) -> Floats:
    """The one-sided level that each look's threshold amounts to; 0 where the rule is off."""
    thresholds = np.array(protocol.thresholds(rule), float)
    return np.nan_to_num(1 - thresholds if rule.acts_above else thresholds)


def _information(protocol: "Protocol") -> Floats:
    """In proportion to the outcomes, the events, or the time for which outcomes have come in."""
    schedule = protocol.schedule
    counts = np.array([schedule.counts(look)[0] for look in range(len(schedule.looks))], float)
    if schedule.by == "time":
        return np.maximum(counts - (schedule.delay or 0), 0)
    if schedule.by == "randomized":
        return counts**protocol.outcome.follow_up.information_power
    return counts


def _looks_missed(protocol: "Protocol") -> list[int]:
    """By each arm, before it opens. One that waits for a vacancy misses at least the first."""
    schedule, randomized = protocol.schedule, protocol.schedule.randomized_by_look

    def missed(opens_at: int | str | None) -> int:
        if opens_at is None:
            return 0
        if isinstance(opens_at, str) or schedule.is_uneven:
            return 1
        return bisect_left(randomized, opens_at) + 1

    return [min(missed(arm.opens_at), schedule.last_look) for arm in protocol.arms]


def _starting_allocation(protocol: "Protocol") -> Floats:
    """Each arm's allocation probability at the start, before floors and caps, were all open."""
    allocation = protocol.allocation.starting_weights(protocol.arm_names)
    fixed = np.array([arm.share if isinstance(arm.share, float) else 0.0 for arm in protocol.arms])
    if any(arm.share == "sqrt" for arm in protocol.arms):
        fixed[protocol.is_control] = 1 / (1 + np.sqrt(len(protocol.arms) - 1))
    free = allocation * (fixed == 0)
    return fixed + (1 - fixed.sum()) * free / max(free.sum(), 1e-300)
