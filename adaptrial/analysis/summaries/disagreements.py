"""Where a design's verdicts and the primary intervals part ways, in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.prose import listing, percent
from adaptrial.decisions import Equivalence, GroupSequential, Inferiority, Superiority
from adaptrial.decisions.criteria import needs
from adaptrial.decisions.rule import DecisionRule, MarginRule
from adaptrial.decisions.status import ArmStatus, Reason
from adaptrial.engine.estimation.confirmation import allowance_for_superiority
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.cohorts import Pair
from adaptrial.estimators.intervals.boundary import ONE_LOOK, Boundary
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.scales import relink
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.primary_path import claims_by_multiple_test

DOUBTED = "does not confirm it"


def disagreements(inputs: AnalysisInputs) -> Iterator[str]:
    """Each claim on two arms is set beside their interval, on the endpoint that its rule reads.

    The interval is the simultaneous one wherever any of several contrasts could have stood out.
    """
    replay = inputs.replay
    protocol, claims = replay.protocol, _claims(replay)
    has_same_estimand = not protocol.model.structure.later_treatments  # as the decisions
    if protocol.analysis.estimator().needs > inputs.weighting.known or not has_same_estimand:
        return
    superiority, names = protocol.decisions.rule(Superiority), protocol.arm_names
    for rule, pairs in claims.items():
        own = inputs.for_endpoint(rule.reads_endpoint)
        low, high = _benefits(own, pairs, rule)
        size, level = rule.benefit(own.design.outcome).size, _interval_for(protocol, rule)
        confirmed = low > size if isinstance(rule, Superiority) else high < size
        if isinstance(rule, Equivalence):
            confirmed = (low > -abs(size)) & (high < abs(size))
        doubted = [
            f"{names[a]} against {names[b]}"
            for (a, b), ok in zip(pairs, confirmed, strict=True)
            if not ok
        ]
        arms = [arm for (arm, _), ok in zip(pairs, confirmed, strict=True) if not ok]
        if doubted and rule is superiority and _were_overruled(replay, arms):
            yield (
                f"The closed test rejected for {listing(doubted)} at a look that was overruled. "
                f"With the later stages, {level} {DOUBTED}. The adjusted p-value is the test's, "
                "and later data cannot raise it."
            )
        elif doubted and rule is superiority and _steps_down(protocol):
            yield (
                f"The closed test rejects for {listing(doubted)}, although {level} does not show "
                "it. The test steps down through the hypotheses, which no useful interval can. The "
                "adjusted p-value is the test's."
            )
        elif doubted and isinstance(rule, Superiority) and claims_by_multiple_test(protocol):
            yield (
                f"The multiple test rejects for {listing(doubted)}, although {level} does not show "
                "it. The test passes alpha on, or counts earlier looks, which the interval does "
                "not. The table of hypotheses has the test's p-values."
            )
        elif doubted:
            yield (
                f"The design found {protocol.in_words(rule.name)}, but {level} {DOUBTED} for "
                f"{listing(doubted)}. {_why_apart(own.replay, arms, 'less')}"
            )
    is_plain = protocol.decisions.has_plain_superiority and not claims_by_multiple_test(protocol)
    is_decided = replay.state.trial_status.reason[0] in (Reason.SUPERIORITY, Reason.HARM)
    if superiority and is_plain and replay.ended and not is_decided:
        yield from _undeclared(inputs, superiority)


def _comparisons(protocol: Protocol, rule: MarginRule) -> Boundary | None:
    if isinstance(rule, Superiority):
        return allowance_for_superiority(protocol)
    return protocol.analysis.adjusting_for(len(protocol.contrasts))


def _interval_for(protocol: Protocol, rule: MarginRule) -> str:
    name = f"the {percent(protocol.analysis.level)} primary interval"
    if rule.reads_endpoint != PRIMARY_ENDPOINT:
        name += f" for {protocol.label_of(rule.reads_endpoint)}"
    is_adjusted = _comparisons(protocol, rule) not in (None, ONE_LOOK)
    return f"{name}, adjusted for all the comparisons," if is_adjusted else name


def _why_apart(replay: Replay, arms: Sequence[int], degree: str) -> str:
    whole = replay.whole or replay
    is_closed = whole.state.trial_status.arms[0, list(arms)] == ArmStatus.CLOSED
    keeps_test = whole.keeps_spending_test and not is_closed.any()
    if whole.is_off_plan and not (keeps_test or whole.protocol.decisions.closed_test):
        return "The trial left its plan, so the interval allows for stopping at any time."
    if any(_has_overrun(replay, arm) for arm in arms):
        return (
            "The decision used the outcomes that were known at the time, and stands. The interval "
            "also uses those that came later (overrunning)."
        )
    return f"The stopping rule is {degree} stringent than the primary analysis here."


def _has_overrun(replay: Replay, arm: int) -> bool:
    """Whether an arm has outcomes, or events, that the last look to judge it did not see."""
    judged = [s.before for s in replay.looks if arm in np.flatnonzero(s.before.trial_status.active)]
    if not judged:
        return False
    events_of = replay.protocol.outcome.follow_up.events
    then, now = (
        (each.count if (events := events_of(each)) is None else events)[0, arm]
        for each in (judged[-1].observed, replay.observed)
    )
    return bool(now > then)


def _were_overruled(replay: Replay, arms: Sequence[int]) -> bool:
    """Whether a closed test rejected for each, and a committee then had it go on."""
    if not (replay.is_off_plan and _steps_down(replay.protocol)):
        return False
    set_aside = [
        step.after.trial_status.superior[0, list(arms)]
        & ~following.before.trial_status.superior[0, list(arms)]
        for step, following in pairwise(replay.looks)
    ]
    return bool(np.any(set_aside, axis=0).all())


def _steps_down(protocol: Protocol) -> bool:
    """Whether the adjusted p-values are those of a closed test that decides at their level."""
    rule, plan = protocol.decisions.superiority, protocol.analysis
    if not (isinstance(rule, GroupSequential) and rule.combination and len(protocol.arms) > 2):
        return False
    is_at_level = rule.one_sided_alpha <= (1 - plan.level) / 2 + 1e-12
    return is_at_level and issubclass(plan.estimator(), ConcurrentIpw)


def _undeclared(inputs: AnalysisInputs, rule: Superiority) -> Iterator[str]:
    replay, sample, design = inputs.replay, inputs.groups.cohorts, inputs.design
    protocol, pairs = replay.protocol, list(design.pairs)
    level = _interval_for(protocol, rule)
    is_valid = protocol.analysis.estimator().of(sample, design, design.measure).is_valid()
    if not (is_valid and protocol.analysis.adjusting_for(len(pairs))):
        return
    if not protocol.against_control:
        arms = np.unique(protocol.contrasts).tolist()
        pairs = [(arm, versus) for arm in arms for versus in arms if arm != versus]
    low, _ = _benefits(inputs, pairs, rule)
    ahead, arm = low > rule.benefit(protocol.outcome).size, np.array(pairs)[:, 0]
    is_stopped = inputs.record.ended_by_other[:, 0]
    for index in np.setdiff1d(arm, inputs.record.arm[is_stopped]):
        if ahead[arm == index].all() and not replay.state.trial_status.superior[0, index]:
            yield (
                f"The design did not declare {protocol.arm_names[index]} "
                f"{protocol.in_words('superior')}, although {level} shows that it is. "
                f"{_why_apart(replay, [index], 'more')}"
            )


def _claims(replay: Replay) -> dict[MarginRule, list[tuple[int, int]]]:
    """The pairs of arms of which each rule has claimed something."""
    claims: dict[MarginRule, list[tuple[int, int]]] = {}
    for step in replay.looks:
        for rule_result in step.rule_results:
            rule, met = rule_result.rule, np.flatnonzero(rule_result.met[0]).tolist()
            if _is_second_part(step.protocol, rule):
                continue
            if rule_result.control is not None and isinstance(
                rule, Superiority | Inferiority | Equivalence
            ):
                claims.setdefault(rule, []).extend(
                    (arm, int(rule_result.control[0].argmax())) for arm in met
                )
            elif isinstance(rule, Equivalence):
                claims.setdefault(rule, []).extend((a, b) for a in met for b in met if b < a)
    winner = replay.state.trial_status.winner[0]
    if winner.any() and not replay.protocol.against_control:
        for best in _needed_to_win(replay.protocol):
            claims[best] = [(int(winner.argmax()), int(k)) for k in np.flatnonzero(~winner)]
    return {rule: list(dict.fromkeys(pairs)) for rule, pairs in claims.items() if pairs}


def _is_second_part(protocol: Protocol, rule: DecisionRule) -> bool:
    """Of a dual criterion, which asks for relevance and not for confidence."""
    parts = (
        r for r in protocol.decisions.parts(type(rule)) if r.reads_endpoint == rule.reads_endpoint
    )
    return next(parts, rule) != rule


def _needed_to_win(protocol: Protocol) -> list[Superiority]:
    criterion = protocol.decisions.criterion(Superiority)
    if criterion is None:
        return [Superiority(0.5)]
    return [
        rule
        for rule in protocol.decisions.parts(Superiority)
        if needs(criterion, rule.reads_endpoint) and not _is_second_part(protocol, rule)
    ]


def _benefits(inputs: AnalysisInputs, pairs: Sequence[Pair], rule: MarginRule) -> Floats:
    """Each pair's primary interval for a rule's claim, as a benefit on the rule's linked axis."""
    protocol, sample = inputs.replay.protocol, inputs.groups.cohorts
    design = replace(inputs.design, pairs=pairs)
    kind, outcome = protocol.analysis.estimator(), protocol.outcome
    scale = rule.on if rule.margin is not None and kind.has_means else protocol.scale
    own: Integers | slice = slice(None)
    if design.stages:  # which test all the contrasts together
        own = np.array([protocol.contrasts.index(pair) for pair in design.pairs])
        design = replace(design, pairs=protocol.contrasts)
    estimator = kind.of(sample, replace(design, bootstrap=None), outcome.measure(scale))
    comparisons = _comparisons(protocol, rule)
    ends = np.array(estimator.inference(scale, comparisons).interval(1 - protocol.analysis.level))
    return np.sort(outcome.direction_on(scale) * relink(ends[:, own, 0], scale), axis=0)
