"""Time at risk, without which events say nothing."""

from collections.abc import Collection

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.errors import DataError
from adaptrial.data.censoring import Censoring, is_withdrawn
from adaptrial.data.participants import Participants
from adaptrial.decisions import Target
from adaptrial.decisions.rule import MarginRule
from adaptrial.estimators.estimator import Objection
from adaptrial.protocol import Protocol
from adaptrial.protocol.assumptions import how_to_state

FEWEST, MOST_SHARE = 10, 0.2
# The latest events over those that the recorded time at risk predicts. Events that are found only
# at assessments give a ratio of about 2 by themselves.
EXCESS, EXCESS_BEYOND_ASSESSMENTS = 3.0, 6.0


def is_awaited(people: Participants) -> Mask:
    """Those who have no outcome, and have not withdrawn."""
    return ~people.has_outcome & ~is_withdrawn(people)


def lacking_follow_up(protocol: Protocol, people: Participants) -> str | None:
    """If it is mostly those with an event who have a time, every hazard looks high and alike."""
    if not (protocol.outcome.in_calendar and people.has_outcome.any()):
        return None
    is_lacking, is_censored = is_awaited(people), people.outcome == 0
    groups = {"": np.ones(len(people), bool)}
    groups |= {f" on {name}": people.arm == arm for arm, name in enumerate(protocol.arm_names)}
    for where, own in groups.items():
        lacking = is_lacking[own].sum()
        is_new = where and (people.outcome[own] == 1).sum() < FEWEST  # it has only just opened
        if not is_new and lacking > max(FEWEST, MOST_SHARE * own.sum(), is_censored[own].sum()):
            return (
                f"{lacking:,} of {own.sum():,} participants{where} have no time. Leaving out those "
                "without an event would bias the comparison. Give each their time so far, with "
                "event 0."
            )
    return None


def check_follow_up(protocol: Protocol, people: Participants) -> None:
    if problem := lacking_follow_up(protocol, people):
        raise DataError(problem)


def stale_censoring(
    protocol: Protocol, people: Participants, assumed: Collection[str]
) -> Objection | None:
    if not protocol.outcome.in_calendar:
        return None
    censoring = Censoring.of(protocol, people)
    if not (scales := censoring.scales_at_stake):
        return None
    remedy = "Bring each censored time up to the data cut-off"
    otherwise = how_to_state("censored_at_last_assessment")
    reason = (
        "events were reported after most follow-up had ended, so the censored times look out of "
        "date, which makes a hazard look too high"
    )
    if censoring.is_refuted(EXCESS_BEYOND_ASSESSMENTS):
        return Objection(reason, f"{remedy}, or cut the data earlier (--as-of).", scales)
    if "censored_at_last_assessment" in assumed:
        return None
    if censoring.is_refuted(EXCESS):
        return Objection(
            reason, f"{remedy}, or cut the data earlier (--as-of). {otherwise}", scales
        )
    if "current_censoring" in assumed or not censoring.is_suspect:
        return None
    reason = (
        "censored times end early for participants who are not marked as lost, and may be out of "
        "date, which would make a hazard look too high"
    )
    remedy += ", and mark those who were lost in a column 'withdrawn'"
    return Objection(reason, f"{remedy}. {how_to_state('current_censoring')} {otherwise}", scales)


def check_censoring(protocol: Protocol, people: Participants, assumed: Collection[str]) -> None:
    """Before a look, whose decision has no mark of validity to lose."""
    objection = stale_censoring(protocol, people, assumed)
    if objection and _read_by_rules(protocol).intersection(objection.scales or ()):
        raise DataError(f"no decision can be made, as {objection.reason}. {objection.remedy}")


def _read_by_rules(protocol: Protocol) -> set[str]:
    rules = protocol.decisions.rules
    scales = {rule.on for rule in rules if isinstance(rule, MarginRule) and rule.margin}
    return {"hazard_ratio", *scales, *("mean" for rule in rules if isinstance(rule, Target))}
