"""The replay of a trial that has no schedule, and whether its data allow a constant ratio."""

from dataclasses import replace

import numpy as np
from scipy.special import kolmogorov

from adaptrial.analysis.estimation.inputs import final_replay, is_sorted
from adaptrial.analysis.estimation.realized_design import log_varies
from adaptrial.analysis.replay.actual_looks import ActualLooks
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.errors import DataError, InputError
from adaptrial.base.prose import listing
from adaptrial.data.participants import Participants
from adaptrial.estimators.estimator import Objection
from adaptrial.protocol import Protocol
from adaptrial.protocol.finished import ADD_SCHEDULE, as_observed

FALSE_ALARMS = 0.001  # how seldom a ratio that was constant is said to have changed
_STATE_DESIGN = "State the design that was followed, in [allocation] and [schedule]."


def finished_replay(
    protocol: Protocol,
    looks: ActualLooks,
    final: bool,
    approximation: str | None,
    participants: Participants,
) -> Replay:
    """As `final_replay`, at the size and the allocation ratio of the data."""
    if looks:
        raise InputError(f"looks: a protocol with no schedule has one analysis. {ADD_SCHEDULE}")
    if participants.cut_at is not None and not final:
        raise InputError(
            "as_of: a protocol with no schedule has one analysis, at the end of the trial. If this "
            f"is that cut-off, say so (--final). An earlier look needs a schedule. {ADD_SCHEDULE}"
        )
    observed = as_observed(protocol, len(participants), _ratio(protocol, participants).tolist())
    run = final_replay(observed, None, final, approximation, participants)
    return replace(run, allocation_objection=_change_of_ratio(participants))


def _ratio(protocol: Protocol, participants: Participants) -> Floats:
    """That of the logged probabilities if they are constant, and otherwise that of the counts."""
    counts = np.bincount(participants.arm, minlength=len(protocol.arms)).astype(float)
    is_empty = (counts == 0) & ~protocol.allocation.switched_off(protocol.arm_names)
    if is_empty.any():
        names = listing(np.array(protocol.arm_names)[is_empty], "or")
        raise DataError(f"nobody in the data has the arm {names}. Remove it from the protocol.")
    if participants.log is None or log_varies(participants):
        return counts
    return np.bincount(participants.arm, participants.log.assigned, len(counts)) / counts.clip(1)


def _change_of_ratio(participants: Participants) -> Objection | None:
    constant = "a protocol with no schedule has a constant allocation ratio"
    if log_varies(participants):
        return Objection(f"{constant}, but the logged probabilities vary", _STATE_DESIGN)
    order, remedy = np.unique(participants.entry, return_inverse=True)[1], _STATE_DESIGN
    if not order.any():
        if is_sorted(participants):
            return None
        order = np.arange(len(participants))
        remedy += " If the rows are not in order of enrollment, add the column 'enrolled'."
    if p_constant_ratio(participants.arm, order) >= FALSE_ALARMS:
        return None
    return Objection(f"{constant}, but the arms' shares change as enrollment goes on", remedy)


def p_constant_ratio(arm: Integers, order: Integers) -> float:
    """The Kolmogorov–Smirnov test of each arm's ranks of entry against all others'.

    Bonferroni's rule allows for several arms. Ties, blocks and minimization make it conservative.
    """
    arms, everyone = np.unique(arm), np.bincount(order).cumsum()
    largest = 0.0
    for each in arms:
        own = np.bincount(order, arm == each).cumsum()
        share = own[-1] / len(arm)
        excess = np.abs(own - share * everyone).max()
        largest = max(largest, excess / np.sqrt(len(arm) * share * (1 - share)))
    return min(float(kolmogorov(largest)) * (len(arms) if len(arms) > 2 else 1), 1.0)
