"""Drawing participants one by one from a scenario, in order or in calendar time."""

from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.engine.assignment import Assigner
from adaptrial.engine.plan import Plan
from adaptrial.engine.roster import Roster, RowSource
from adaptrial.engine.state import State


class RowSampler(RowSource):
    def __init__(self, plan: Plan, trials: int, rng: np.random.Generator) -> None:
        self.plan, self.rng, population = plan, rng, plan.truth.population
        shape, outcome = (trials, plan.size), plan.protocol.outcome
        covariates, self.effect = population.draw(rng, shape)
        roster = Roster(
            np.zeros(shape, int),
            np.zeros(shape),
            np.zeros(shape),
            covariates,
            population.variables,
            len(plan.protocol.arms),
            np.arange(plan.size) + 1,
        )
        super().__init__(plan.inference, plan.events, roster)
        self.outcome, self.assigner = outcome, Assigner(plan.protocol, roster, rng)

    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        roster, trials = self.roster, state.trials
        new = slice(self.entered[trials[0]], self.events[index].randomized)
        roster.arm[trials, new], roster.outcome[trials, new], roster.exposure[trials, new] = (
            self._draw(state, new)
        )
        return new.stop, self.events[index].outcomes

    def _draw(self, state: State, new: slice) -> tuple[Integers, Floats, Floats | float]:
        arm, levels = self.assigner.draw(state, self.entered[state.trials], new), self.plan.levels
        trial = state.trials[:, None] if len(levels) > 1 else 0
        place = np.arange(new.start, new.stop) if levels.shape[1] > 1 else 0
        eta = levels[trial, place, arm] + self.effect[state.trials, new]
        return arm, *self.outcome.draw_each(self.rng, self.plan.truth.of(state.trials), arm, eta)


class CalendarSampler(RowSampler):
    """Each trial has its own times, and so its own numbers randomized at each look."""

    def __init__(self, plan: Plan, trials: int, rng: np.random.Generator) -> None:
        super().__init__(plan, trials, rng)
        assert plan.accrual is not None
        self.entry = plan.accrual.entry_times(rng, (trials, plan.size))
        self.roster, self.schedule = replace(self.roster, entry=self.entry), plan.protocol.schedule
        self.in_time = np.ones(trials, bool)

    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        """Everyone still to come is drawn under the allocation in force. Those who turn out to
        enter after the event have played no part in it, and are drawn again at the next."""
        event, trials, roster = self.events[index], state.trials, self.roster
        by_events, is_last = (
            self.schedule.by == "events",
            event.look == len(self.schedule.looks) - 1,
        )
        self._fill(state, self.plan.size if by_events else event.randomized)
        entry = self.entry[trials]
        if not (by_events or is_last):
            return event.randomized, entry[:, event.randomized - 1]
        ends = entry + roster.exposure[trials]
        moment = ends.max(axis=1)  # the last look comes then at the latest
        if by_events:
            times, rank = np.where(roster.outcome[trials] > 0, ends, np.inf), event.outcomes - 1
            due = np.partition(times, rank, axis=1)[:, rank]
            self.in_time[trials], moment = np.isfinite(due) | is_last, np.minimum(due, moment)
        return (entry <= moment[:, None]).sum(axis=1), moment

    def reached(self, state: State) -> Mask | None:
        return self.in_time[state.trials]

    def _fill(self, state: State, stop: int) -> None:
        trials, roster, longest = state.trials, self.roster, self.schedule.follow_up or np.inf
        new = slice(self.entered[trials].min(), stop)
        to_come = np.arange(new.start, stop) >= self.entered[trials, None]
        arm, event, time = self._draw(state, new)
        drawn = arm, event * (time <= longest), np.minimum(time, longest)
        for table, values in zip((roster.arm, roster.outcome, roster.exposure), drawn, strict=True):
            table[trials, new] = np.where(to_come, values, table[trials, new])
