"""Whose outcomes are imputed, and how much follow-up they lack."""

from typing import NamedTuple

import numpy as np

from adaptrial.analysis.replay.pending import evidently_pending
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, Mask
from adaptrial.data.follow_up import is_withdrawn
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
        lacking, is_pending = can_impute & ~participants.has_outcome, evidently_pending(run)
        return cls(lacking & ~is_pending, lacking & is_pending, forbids, _exposures(run), None)

    def among(self, members: Mask) -> "Missing":
        return Missing._make(None if part is None else part[members] for part in self)

    @property
    def imputed(self) -> Mask:
        return self.lost | self.pending


def _exposures(run: Replay) -> Floats:
    """One who has no count gets the median exposure."""
    known, exposure = run.participants.has_outcome, run.rows.exposure[0]
    return np.where(known, exposure, np.median(exposure[known]))


def _planned_ends(run: Replay) -> Floats:
    """At the last date in the data, and at the latest after the longest time that anyone has."""
    participants, times = run.participants, run.rows.exposure[0]
    last = (participants.origin + times)[participants.has_outcome].max()
    return np.minimum(last - participants.origin, longest_follow_up(run))


def longest_follow_up(run: Replay) -> float:
    """The data say nothing of the hazard after the longest time that anyone has."""
    return float(min(run.rows.exposure[0].max(), run.protocol.schedule.follow_up or np.inf))
