"""Whose outcomes are imputed, and how much follow-up they lack."""

from typing import NamedTuple

import numpy as np

from adaptrial.analysis.replay.planned_end import FEWEST_PENDING
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, Mask
from adaptrial.data.follow_up import TrialFollowUp, is_awaited, is_withdrawn
from adaptrial.engine.table.endpoint_values import EventTimes


class Missing(NamedTuple):
    """Each has a value for every participant."""

    lost: Mask  # imputed under the assumption and the delta
    pending: Mask  # imputed as missing at random, whatever those are
    forbids_use: Mask  # of their data, so neither imputed nor analyzed
    exposure: Floats  # over which a count is imputed, or for which no event was seen
    end: Floats | None  # for a time to an event: when follow-up would have ended

    @classmethod
    def of(cls, run: Replay) -> "Missing":
        participants, rows = run.participants, run.rows
        forbids = np.zeros(len(participants), bool)
        if participants.dispositions:
            forbids = np.array([each.forbids_data_use for each in participants.dispositions])
        can_impute = ~forbids & (rows.count[0] > 0)[participants.arm]
        if isinstance(participants.values, EventTimes):
            end = _planned_ends(run)
            is_short = (rows.outcome[0] == 0) & (rows.exposure[0] < end * (1 - 1e-9))
            lost = can_impute & is_short & is_withdrawn(participants)
            return cls(lost, np.zeros_like(lost), forbids, rows.exposure[0], end)
        lacking, is_pending = can_impute & ~participants.has_outcome, _pending(run)
        return cls(lacking & ~is_pending, lacking & is_pending, forbids, _exposures(run), None)

    def among(self, members: Mask) -> "Missing":
        return Missing._make(None if part is None else part[members] for part in self)

    @property
    def imputed(self) -> Mask:
        return self.lost | self.pending


def _pending(run: Replay) -> Mask:
    """Where the data mark nobody as lost, only the latest entrants' outcomes are still to come."""
    awaited = is_awaited(run.participants)
    count = TrialFollowUp.of(run.protocol, run.participants).pending()
    if run.declared_final_despite or (count <= FEWEST_PENDING and not run.shortfall):
        return np.zeros_like(awaited)
    if is_withdrawn(run.participants).any():
        return awaited
    return awaited & (np.cumsum(awaited[::-1])[::-1] <= count)


def _exposures(run: Replay) -> Floats:
    """One who has no count gets the median exposure."""
    known, exposure = run.participants.has_outcome, run.rows.exposure[0]
    return np.where(known, exposure, np.median(exposure[known]))


def _planned_ends(run: Replay) -> Floats:
    """At the last date in the data, and at the latest after the longest time that anyone has."""
    participants, times = run.participants, run.rows.exposure[0]
    last = (participants.origin + times)[participants.has_outcome].max()
    longest = min(times.max(), run.protocol.schedule.follow_up or np.inf)
    return np.minimum(last - participants.origin, longest)
