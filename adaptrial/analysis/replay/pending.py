"""Whose outcomes are still to come. Every other outcome that is lacking is missing for good."""

import numpy as np

from adaptrial.analysis.replay.planned_end import FEWEST_PENDING, under_way
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Mask
from adaptrial.data.follow_up import TrialFollowUp, is_awaited, latest_awaited


def is_follow_up_over(run: Replay) -> bool:
    """At the last look, it is so whenever the primary analysis takes it to be."""
    trial = run.whole or run
    if trial.is_declared_final or not trial.protocol.schedule.is_planned:
        return True
    if trial.ended is None:
        return False
    follow_up = TrialFollowUp.of(run.protocol, run.participants)
    is_last = trial.ended.event.look == trial.protocol.schedule.last_look
    return not (under_way(follow_up) if is_last else follow_up.pending())


def may_be_pending(run: Replay) -> Mask:
    """Nobody who is lost or withdrawn, and nobody at all once follow-up is over."""
    return is_awaited(run.participants) & (not is_follow_up_over(run))


def evidently_pending(run: Replay) -> Mask:
    """Of those, the latest entrants. Any other may as well be lost, and not marked as such."""
    latest = may_be_pending(run) & latest_awaited(run.participants)
    return latest & (np.count_nonzero(latest) > FEWEST_PENDING)
