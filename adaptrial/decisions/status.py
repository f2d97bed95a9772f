"""Where each trial and each of its arms stand."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from adaptrial.base.arrays import Batch, Integers, Mask, per_trial


class ArmStatus(IntEnum):
    """An arm is active until one of the other statuses closes it."""

    ACTIVE = 0
    SUPERIOR = 1
    INFERIOR = 2
    EQUIVALENT = 3
    FUTILE = 4
    WORST = 5
    BELOW_TARGET = 6
    CLOSED = 7  # by a committee or an amendment
    WAITING = 8  # to open
    NEW = 9  # open, and still in its own burn-in
    DESELECTED = 10  # by treatment selection
    HARMFUL = 11


class Reason(IntEnum):
    """Why a trial ended, if it has."""

    CONTINUE = 0
    SUPERIORITY = 1
    INFERIORITY = 2
    EQUIVALENCE = 3
    FUTILITY = 4
    MAX = 5
    HARM = 6


UNCLOSED = (ArmStatus.ACTIVE, ArmStatus.WAITING, ArmStatus.NEW)
STATUSES = [status.name.lower() for status in ArmStatus]
REASONS = [reason.name.lower() for reason in Reason]


@dataclass(frozen=True)
class TrialStatus(Batch):
    """Shapes are (trials, arms), apart from the last two."""

    arms: Integers  # as `ArmStatus`
    control: Mask
    superior: Mask  # ever declared superior, whatever came of it later
    winner: Mask
    reason: Integers
    # The look, counted from 1, that stopped enrollment for expected success. 0 or None if none has.
    enrollment_stop: Integers | None = None

    @classmethod
    def start(cls, trials: int, control: Mask, is_late: Mask) -> Self:
        nothing = per_trial(np.zeros_like(control), trials)
        status = per_trial((is_late * ArmStatus.WAITING).astype(np.int8), trials)
        reason = np.zeros(trials, np.int8)
        return cls(status, per_trial(control, trials), nothing, nothing, reason)

    @property
    def active(self) -> Mask:
        return self.arms == ArmStatus.ACTIVE.value

    @property
    def open(self) -> Mask:
        """The arms that take participants."""
        return self.active | (self.arms == ArmStatus.NEW.value)

    @property
    def is_enrolling(self) -> Mask:
        """(trials,): whether no look has stopped enrollment for expected success."""
        if self.enrollment_stop is None:
            return np.ones(len(self.reason), bool)
        return np.equal(self.enrollment_stop, 0)

    def with_enrollment_stopped(self, trials: Mask, look: int) -> Self:
        """At this look, counted from 1."""
        earlier = 0 if self.enrollment_stop is None else self.enrollment_stop
        return replace(self, enrollment_stop=np.where(trials, look, earlier))

    def with_closed(self, arms: Mask) -> Self:
        """Otherwise than by a rule. `arms` may have one row for all trials."""
        status = self.arms.copy(order="K")
        status[np.broadcast_to(arms, status.shape)] = ArmStatus.CLOSED
        return replace(self, arms=status)

    def with_reopened(self, arms: Mask, earlier: Self) -> Self:
        """The trial goes on, with these arms as they were before the look that closed them."""
        regains_control = (arms & earlier.control).any(axis=1, keepdims=True)
        control = np.where(regains_control, earlier.control, self.control)
        is_undone = arms | (control != self.control)
        return replace(
            earlier,
            arms=np.where(arms, earlier.arms, self.arms),
            control=control,
            superior=np.where(is_undone, earlier.superior, self.superior),
        )


def is_closed(status: str) -> bool:
    return status not in ("active", "waiting", "new")
