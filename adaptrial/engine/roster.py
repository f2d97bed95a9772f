"""Sources that keep each participant, for the models that read rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adaptrial.allocation.memory import Memory
from adaptrial.base.arrays import Floats, Integers, ratio
from adaptrial.engine.driver import Source
from adaptrial.engine.events import Event
from adaptrial.engine.recall import recalled_rows
from adaptrial.engine.state import Cohort, State
from adaptrial.models.model import Inference, Model
from adaptrial.models.rows import Rows, Variable
from adaptrial.models.structured.personal import Personal
from adaptrial.models.structured.stages import Tree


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
    chances: Floats | None = None  # (trials, participants, arms), where each has their own
    later: Floats | None = None  # (trials, participants, later stages): that of each treatment

    def with_room(self, model: Model) -> "Roster":
        """For the propensities that depend on the participant."""
        if isinstance(model.structure, Personal):
            return replace(self, chances=np.zeros((self.arms, *self.arm.shape)).transpose(1, 2, 0))
        if isinstance(model.structure, Tree):
            return replace(self, later=np.ones((*self.arm.shape, len(model.structure.stages))))
        return self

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


def write_new(table: Floats, trials: Integers, entered: Integers, new: slice, values: Any) -> None:
    """Into the `new` places of some trials, apart from those that a trial has filled already."""
    to_come = np.arange(new.start, new.stop) >= entered[:, None]
    if not to_come.all():
        to_come = to_come.reshape(*to_come.shape, *[1] * (table.ndim - 2))
        values = np.where(to_come, values, table[trials, new])
    table[trials, new] = values


class RowSource(Source):
    def __init__(self, inference: Inference, events: Sequence[Event], roster: Roster) -> None:
        self.inference, self.events = inference, events
        self.roster = roster.with_room(inference.model)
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
        self.newest, propensity = (places, is_new), state.allocation
        if self.roster.chances is not None:  # their mean
            own = self.roster.chances[trials, before.min() : after.max()]
            total = (is_new[:, None] @ own)[:, 0]
            propensity = np.nan_to_num(ratio(total, (after - before)[:, None]))
        return [Cohort(trials, propensity, np.asfortranarray(count, float))]

    @cached_property
    def _origins(self) -> Floats:
        """Each participant's period and propensity, as `recalled_rows` takes them."""
        return np.zeros((2, *self.roster.arm.shape))

    def recalled(self, memory: Memory, index: int, state: State) -> Rows:
        rows, (row, place) = state.known, np.nonzero(self.newest[1])
        assert isinstance(rows, Rows)
        trial, place = state.trials[row], self.newest[0][place]
        propensity = state.allocation[row, self.roster.arm[trial, place]]
        self._origins[:, trial, place] = np.full(len(row), index), propensity
        return recalled_rows(memory, rows, *self._origins[:, state.trials, : rows.arm.shape[1]])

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
