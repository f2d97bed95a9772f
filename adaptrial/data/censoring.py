"""Censored times that are out of date.

Events are often reported at once, and the others' last contacts only now and then. The time at risk
is then too short, and the hazard looks too high. A stale time looks like a loss to follow-up, so
the data can seldom settle the matter: they show when it would matter, and when it is suspect.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol

FEWEST_EARLY, FEWEST = 5, 10  # times that end early: to matter at all, and to show a pattern
MATTERS = 0.2  # standard errors by which a log hazard, or a log hazard ratio, would move
UNLIKE_ARMS, TOO_MANY_EVENTS = 0.01, 0.002  # how seldom each is found with current times
BRIEF = 0.03  # of the longest time, a time that is next to none
LEAST_VARIANCE = 5.0  # from which on two arms' censoring is compared


def is_withdrawn(participants: Participants) -> Mask:
    return (
        np.zeros(len(participants), bool)
        if participants.withdrawn is None
        else participants.withdrawn
    )


@dataclass(frozen=True)
class Censoring:
    """Of a trial with a time to an event. A participant with no time yet is censored at entry."""

    protocol: Protocol
    participants: Participants

    @classmethod
    def of(cls, protocol: Protocol, participants: Participants) -> "Censoring":
        assert participants.exposure is not None
        event, time = np.nan_to_num([participants.outcome, participants.exposure])
        ended = (
            None if participants.ended is None else np.fmax(participants.ended, participants.entry)
        )
        return cls(protocol, replace(participants.with_outcomes(event, time), ended=ended))

    @cached_property
    def scales_at_stake(self) -> tuple[str, ...]:
        """Those whose estimates would move if the times that end early ran to the data cut-off.

        Without dates there is no cut-off, and any might.
        """
        outcome: Any = self.protocol.outcome
        if self._ends_early.sum() < FEWEST_EARLY:
            return ()
        found = []
        shift, variance = self._shifts(np.inf)
        if not self._is_dated or self._largest_gap(shift, variance) > MATTERS:
            found.append("hazard_ratio")
        horizon = outcome.horizon or np.inf
        shift, variance = self._shifts(horizon)
        moves = max((shift / np.sqrt(variance)).max(), self._largest_gap(shift, variance)) > MATTERS
        if moves or not (self._is_dated or (self._time[self._ends_early] >= horizon).all()):
            found += ["mean", "rmst_difference"]
        return tuple(found)

    def _shifts(self, horizon: float) -> tuple[Floats, Floats]:
        """By how much each arm's log hazard up to a horizon would fall, and its variance."""
        recorded, carried = (
            self._by_arm(self._cumulative_hazard(self._everyone, np.minimum(times, horizon)))
            for times in (self._time, np.where(self._ends_early, self._to_cutoff, self._time))
        )
        events = self._by_arm(self._is_event & (self._time <= horizon))
        return np.log((carried + 1e-9) / (recorded + 1e-9)), 1 / (events + 0.5)

    def _largest_gap(self, shift: Floats, variance: Floats) -> float:
        arm, versus = np.array(self.protocol.contrasts).T
        return (
            np.abs(shift[arm] - shift[versus]) / np.sqrt(variance[arm] + variance[versus])
        ).max()

    def still_followed(self, follow_up: float) -> Mask:
        """Those who are censored at the data cut-off, short of their planned follow-up."""
        is_short = ~self._is_event & ~self._is_lost & (self._time < (1 - BRIEF) * follow_up)
        return is_short & ~self._ends_early & self._is_dated & (self._time < self._time.max())

    def is_refuted(self, least_excess: float) -> bool:
        """Whether events go on at over so many times the rate that the time at risk explains."""
        from scipy.special import gammainc

        if self._have_no_time:
            return True
        observed, expected = self._late_events
        p_values = np.where(observed > least_excess * expected, gammainc(observed, expected), 1.0)
        return bool((p_values * len(p_values) < TOO_MANY_EVENTS).any())

    @cached_property
    def _have_no_time(self) -> bool:
        """Whether most of some group's censored times are 0."""
        censored = ~self._is_event & ~self._is_lost
        return any(
            (own & censored & (self._time == 0)).sum() > max(FEWEST, (own & censored).sum() / 2)
            for own in self._groups
        )

    @cached_property
    def _late_events(self) -> Floats:
        """Observed and expected, as (2, tests): by group, after some of its dates of censoring."""
        censored = ~self._is_event & ~self._is_lost
        counts = [
            pair
            for own in self._groups
            if self._is_dated and (own & self._ends_early).sum() >= FEWEST
            for pair in self._events_after(
                own, np.quantile(self._ends[own & censored], [0.25, 0.5, 0.75, 0.9])
            )
        ]
        return np.array(counts).reshape(-1, 2).T

    @property
    def is_suspect(self) -> bool:
        """Whether times end early in a way that steady losses to follow-up would not."""
        return self._are_unfollowed or any(map(self._outlast, self._groups)) or self._arms_differ

    @property
    def _are_unfollowed(self) -> bool:
        """Whether many who entered well before the cut-off have next to no time."""
        briefest = BRIEF * self._time.max()
        is_due = self._ends_early & (self._to_cutoff > 0.25 * self._time.max())
        unfollowed = (is_due & (self._time <= briefest)).sum()
        later = (is_due & (self._time > briefest) & (self._time <= 5 * briefest)).sum()
        return bool(self._is_dated and unfollowed >= max(FEWEST_EARLY, 2 * later + 3))

    def _outlast(self, own: Mask) -> bool:
        """Whether a group's events go on long after its many censored times have ended."""
        censored = self._time[own & ~self._is_event & ~self._is_lost]
        events = self._time[own & self._is_event]
        if len(censored) < max(2 * FEWEST, 0.2 * own.sum()):
            return False
        return bool((events > censored.max()).sum() > max(FEWEST, 0.2 * len(events)))

    @property
    def _arms_differ(self) -> bool:
        arms = len(self.protocol.arms)
        longest = [self._time[self.participants.arm == arm].max(initial=0) for arm in range(arms)]
        if not self._is_dated and max(longest) > 2 * min(longest):
            return False  # events would have gone on being reported, so follow-up itself differed
        tested = range(1 if arms == 2 else arms)
        return min(self._p_value_of_gap(arm) for arm in tested) < UNLIKE_ARMS / len(tested)

    def _events_after(self, own: Mask, dates: Floats) -> Floats:
        """(dates, 2): as observed, and at the group's own hazard by time from randomization."""
        time = self._time[own]
        before = np.clip(dates[:, None] - self.participants.origin[own], 0, time)
        hazards = self._cumulative_hazard(own, np.vstack([time, before]))
        expected = (hazards[0] - hazards[1:]).sum(axis=1)
        return np.c_[(self._is_event[own] & (before < time)).sum(axis=1), expected]

    def _p_value_of_gap(self, arm: int) -> float:
        """A log-rank test of censoring in calendar time, on this arm against the others.

        It is read where it is largest, with the p-value of Miller and Siegmund (1982).
        """
        own, early = self.participants.arm == arm, self._ends_early
        dates, place, count = np.unique(self._ends[early], return_inverse=True, return_counts=True)
        on_arm, total = (self._at_risk(group, dates) for group in (own, self._everyone))
        fraction = on_arm / total
        excess = np.cumsum(np.bincount(place, own[early]) - count * fraction)
        ties = (total - count) / np.maximum(total - 1, 1)
        variance = np.cumsum(count * fraction * (1 - fraction) * ties)
        if variance[-1] <= LEAST_VARIANCE:
            return 1.0
        z = max((np.abs(excess) / np.sqrt(np.maximum(variance, LEAST_VARIANCE))).max(), 1.0)
        density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return density * ((z - 1 / z) * math.log(variance[-1] / LEAST_VARIANCE) + 4 / z)

    def _at_risk(self, own: Mask, dates: Floats) -> Floats:
        starts = np.minimum(self.participants.entry * self._is_dated, self._ends)
        entered = np.searchsorted(np.sort(starts[own]), dates, side="right")
        # One who has an event on a date cannot also be censored on it.
        had_event = np.searchsorted(np.sort(self._ends[own & self._is_event]), dates, side="right")
        left = np.searchsorted(np.sort(self._ends[own & ~self._is_event]), dates)
        return entered - had_event - left

    def _cumulative_hazard(self, own: Mask, times: Floats) -> Floats:
        """Nelson and Aalen's, of a group, at these times."""
        events, ties = np.unique(self._time[own & self._is_event], return_counts=True)
        followed = np.sort(self._time[own])
        steps = ties / (len(followed) - np.searchsorted(followed, events))
        return np.r_[0, np.cumsum(steps)][np.searchsorted(events, times, side="right")]

    def _by_arm(self, values: Floats) -> Floats:
        return np.bincount(self.participants.arm, values, len(self.protocol.arms))

    @cached_property
    def _ends_early(self) -> Mask:
        return ~self._is_event & ~self._is_lost & (self._time < self._to_cutoff * (1 - 1e-9))

    @cached_property
    def _to_cutoff(self) -> Floats:
        """Each one's time until the latest event, within the longest that anyone was followed."""
        longest = np.full(len(self.participants), self._time.max(initial=0))
        latest = self._ends[self._is_event].max(initial=-np.inf)
        return np.minimum(latest - self.participants.origin, longest) if self._is_dated else longest

    @cached_property
    def _is_dated(self) -> bool:
        """Entries that all but coincide were not made as the participants entered."""
        return bool(
            len(self.participants) and np.ptp(self.participants.entry) > 0.01 * self._time.max()
        )

    @cached_property
    def _ends(self) -> Floats:
        return self.participants.ends if self._is_dated else self._time

    @property
    def _time(self) -> Floats:
        assert self.participants.exposure is not None
        return self.participants.exposure

    @cached_property
    def _is_event(self) -> Mask:
        return self.participants.outcome == 1

    @property
    def _is_lost(self) -> Mask:
        return is_withdrawn(self.participants)

    @cached_property
    def _groups(self) -> list[Mask]:
        return [
            self._everyone,
            *(self.participants.arm == k for k in range(len(self.protocol.arms))),
        ]

    @property
    def _everyone(self) -> Mask:
        return np.ones(len(self.participants), bool)
