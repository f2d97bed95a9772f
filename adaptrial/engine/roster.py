"""Sources that keep each participant, for the models that read rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.engine.driver import Source
from adaptrial.engine.events import Event
from adaptrial.engine.state import Cohort, State
from adaptrial.models.model import Inference
from adaptrial.models.rows import Rows, Variable


@dataclass(frozen=True)
class Roster:
    """Everyone who may enter, as at the end of follow-up. Arrays are (trials, participants).

    A moment is a calendar time if there are `entry` or `arrival` times, and otherwise a number of
    outcomes.
    """

    arm: Integers
    outcome: Floats  # NaN if it never becomes known
    exposure: Floats
    covariates: Floats  # (trials, variables, participants)
    variables: tuple[Variable, ...]
    arms: int
    ranks: Integers  # (participants,): the order in which outcomes arrive, counted from 1
    entry: Floats | None = None
    slack: float = 0.0  # times closer than this are the same
    arrival: Floats | None = None  # when each outcome is known, if not in the order of `ranks`

    def copied(self, trials: int) -> "Roster":
        """One trial, many times over, with arms still to be drawn."""
        shared = {
            name: getattr(self, name) for name in ("outcome", "exposure", "covariates", "entry")
        }
        copies = {
            n: np.broadcast_to(v, (trials, *v.shape[1:]))
            for n, v in shared.items()
            if v is not None
        }
        return replace(self, arm=np.zeros((trials, self.arm.shape[1]), int), **copies)  # type: ignore[arg-type]

    def as_of(self, trials: Integers, entered: Integers, moment: Floats) -> Rows:
        """What is known in each of some trials, once so many have entered and at such a moment."""
        from adaptrial.engine.sight import seen_by

        times = next(x for x in (self.entry, self.arrival, self.ranks[None] * 1.0) if x is not None)
        tables = self.outcome, self.exposure, times
        seen = seen_by(trials, entered, moment, *tables, self.entry is not None, float(self.slack))
        outcome, exposure, weight, size = seen
        arm, covariates = (x[trials, ..., : seen.shape[2]] for x in (self.arm, self.covariates))
        return Rows(arm, outcome, exposure, weight, size, covariates, self.variables, self.arms)


class RowSource(Source):
    def __init__(self, inference: Inference, events: Sequence[Event], roster: Roster) -> None:
        self.inference, self.events, self.roster = inference, events, roster
        self.trials = len(roster.arm)
        self.entered, self.moment = np.zeros(self.trials, int), np.zeros(self.trials)
        self.totals = np.zeros((self.trials, len(events)), int)  # entered by each event, if reached

    @abstractmethod
    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        """Fill in the roster up to the event. Returns how many have entered, and the moment."""

    def enroll(self, index: int, state: State) -> list[Cohort]:
        trials, arms, before = state.trials, self.roster.arms, self.entered[state.trials]
        self.entered[trials], self.moment[trials] = self.advance(index, state)
        self.totals[trials, index] = after = self.entered[trials]
        places = np.arange(before.min(), after.max())
        is_new = (places >= before[:, None]) & (places < after[:, None])
        cells = self.roster.arm[trials[:, None], places] + arms * np.arange(len(trials))[:, None]
        count = np.bincount(cells[is_new], minlength=len(trials) * arms).reshape(-1, arms)
        return [Cohort(trials, state.allocation, np.asfortranarray(count, float))]

    def known(self, index: int, state: State, entered: list[Cohort]) -> Rows:
        return self.roster.as_of(
            state.trials, self.entered[state.trials], self.moment[state.trials]
        )

    def followed_up(self, state: State) -> Rows:
        return self.final(state.trials)

    def final(self, trials: Integers) -> Rows:
        """In calendar time, follow-up ends with the trial."""
        moment = self.moment[trials] + (np.inf if self.roster.entry is None else 0)
        return self.roster.as_of(trials, self.entered[trials], moment)

    def periods(self) -> Integers:
        """(trials, participants): the event before which each entered; 0 for one who never did."""
        size = int(self.entered.max())
        starts = np.zeros((self.trials, size + 1), int)
        np.add.at(
            starts, (np.arange(self.trials)[:, None], np.maximum.accumulate(self.totals, 1)), 1
        )
        return starts.cumsum(axis=1)[:, :size] % len(self.events)
