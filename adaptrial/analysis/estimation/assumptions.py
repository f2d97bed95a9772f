"""What validity rests on that the data cannot show, and that the user therefore has to state."""

from collections.abc import Iterator

import numpy as np

from adaptrial.analysis.replay.partial_log import varies_by_participant
from adaptrial.analysis.replay.planned_end import FEWEST_PENDING
from adaptrial.analysis.replay.protocol_deviations import (
    has_partial_log,
    implausible_arms,
    may_be_per_participant,
)
from adaptrial.analysis.replay.trial import Replay
from adaptrial.data.follow_up import latest_awaited
from adaptrial.estimators.estimator import Objection
from adaptrial.protocol.assumptions import ASSUMPTIONS, how_to_state

FEWEST_DATES = 10  # that show an order
COARSE_DATES = 0.02  # how far the allocation may move, on average, among those with one date


def objections_to(replay: Replay) -> list[Objection]:
    found = [replay.follow_up_objection, replay.allocation_objection]
    if "positivity" not in replay.assumed and _rests_on_positivity(replay):
        reason = (
            "the log has only the assigned arm's propensity, which varies by participant, so a "
            "group that was never offered an arm would go unseen"
        )
        remedy = f"Log every arm's propensity. {how_to_state('positivity')}"
        found.append(Objection(reason, remedy))
    if "enrollment_order" not in replay.assumed and _rests_on_order(replay):
        reason = (
            "the allocation may have changed during the trial, and the data show neither the order "
            "of enrollment nor the allocation probabilities"
        )
        remedy = (
            "Add a column 'enrolled' with the time of each randomization, or the logged "
            f"propensities. {how_to_state('enrollment_order')}"
        )
        found.append(Objection(reason, remedy))
    return [each for each in found if each]


def assumed(replay: Replay) -> tuple[str, ...]:
    implied = {
        "final": replay.declared_final_despite,
        "no_schedule": not replay.protocol.schedule.is_planned,
    }
    return (*replay.assumed, *(name for name, applies in implied.items() if applies))


def stated(replay: Replay) -> Iterator[str]:
    if not replay.protocol.schedule.is_planned:
        yield (
            "The analysis assumes, as the protocol has no schedule, that the trial is finished, "
            "that its allocation ratio was constant, and that its results set neither its size "
            "nor the time of this analysis."
        )
        latest = int(latest_awaited(replay.participants).sum())
        if latest > FEWEST_PENDING and not replay.is_declared_final:
            yield (
                f"Outcomes are missing for {latest:,} of the last entrants. With no schedule, none "
                "counts as pending. If they are still to come, add the trial's [schedule]."
            )
    if shortfall := replay.declared_final_despite:
        yield (
            "The analysis assumes, as the user has stated (final), that the trial ended here for a "
            f"reason unrelated to its results, although {shortfall}."
        )
    for name in replay.assumed:
        yield f"The analysis assumes, as the user has stated ({name}), that {ASSUMPTIONS[name]}."


def _rests_on_positivity(replay: Replay) -> bool:
    participants, gap = replay.participants, replay.log_gap
    if participants.log is None or participants.log.every_arm is not None or gap is None:
        return False
    if not has_partial_log(replay):  # the protocol stands in for the log, but not for its strays
        return bool((gap > replay.tolerance).any())
    return may_be_per_participant(replay) or varies_by_participant(
        participants.arm, participants.log.assigned
    )


def _rests_on_order(replay: Replay) -> bool:
    """A fixed design does so only if an arm may have been added or dropped outside its rules."""
    participants, protocol = replay.participants, replay.protocol
    if participants.log or replay.ledger_record or participants.batches:
        return False
    if not protocol.allocation.adaptive:
        is_dated = len(np.unique(participants.entry)) >= FEWEST_DATES
        return len(protocol.arms) > 2 and not is_dated and bool(implausible_arms(replay))
    probabilities = replay.allocation_probabilities(slice(None))
    if participants.enrolled is None:
        return bool(np.ptp(probabilities, axis=0).any())
    date = np.unique(participants.enrolled, return_inverse=True)[1]
    means = np.transpose([np.bincount(date, each) / np.bincount(date) for each in probabilities.T])
    return bool(np.abs(probabilities - means[date]).max(axis=1).mean() > COARSE_DATES)
