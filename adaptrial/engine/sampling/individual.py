"""Drawing participants one by one from a scenario."""

from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats, Integers, index_of
from adaptrial.base.spec import inside
from adaptrial.engine.sampling.assignment import Assigner
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.state import Cohort, State
from adaptrial.engine.table.endpoint_values import EndpointValues, EventTimes, Measurements
from adaptrial.engine.table.participant_table import ParticipantTable, write_new
from adaptrial.engine.table.periods import starts_period
from adaptrial.engine.table_source import TableSource
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.rows import Variable
from adaptrial.protocol.scenarios.generators import GeneratorInput, checked_outcomes


class RowSampler(TableSource):
    """Outcomes arrive in order of enrollment, so all trials have the planned counts."""

    def __init__(self, setup: SimulationSetup, trials: int, rng: np.random.Generator) -> None:
        self.setup, self.rng, self.outcome = setup, rng, setup.protocol.outcome
        self.shape = shape = trials, setup.size
        covariates, variables = self._draw_covariates(shape)
        entry, self.values = self._timed_values(shape)
        table = ParticipantTable(
            arm=np.zeros((trials, 1, setup.size), int),
            arms=(len(setup.protocol.arms),),
            endpoints=ByEndpoint({PRIMARY_ENDPOINT: self.values, **self._further_values(entry)}),
            covariates=covariates,
            variables=variables,
            entry=entry,
            period=np.zeros(shape, int) if setup.protocol.model.has_actual_periods else None,
        )
        super().__init__(setup.by_endpoint.map(lambda each: each.inference), setup.events, table)
        self.assigner = Assigner(setup.protocol, self, rng)
        self.period_start = np.zeros(trials, int)

    def _draw_covariates(self, shape: tuple[int, int]) -> tuple[Floats, tuple[Variable, ...]]:
        """With room for later randomizations. `effects` are kept for each arm, or for all."""
        distribution = self.setup.truth.covariate_distribution
        covariates, variables = distribution.draw(self.rng, shape), distribution.variables
        by_arm = self.setup.covariate_distributions if variables else []
        self.effects = np.zeros((len(by_arm), *shape))
        for own, effects in zip(by_arm, self.effects, strict=True):
            own.add_effects(covariates, effects)
        if later := self.setup.protocol.model.structure.later_variables:
            room = np.zeros((shape[0], len(later), shape[1]))
            return np.concatenate([covariates, room], 1), variables + later
        return covariates, variables

    def _timed_values(self, shape: tuple[int, int]) -> tuple[Floats | None, EndpointValues]:
        """The times of entry, and the outcomes' column with its values still to be drawn."""
        ranks = np.arange(1.0, shape[1] + 1)[None]
        may_lose = self.setup.generator is not None or self.setup.loss is not None
        return None, Measurements(np.zeros(shape), np.zeros(shape), ranks, has_losses=may_lose)

    def _further_values(self, entry: Floats | None) -> dict[str, EndpointValues]:
        """The other endpoints' columns, timed on the same axis as the primary one."""
        found, lag = dict[str, EndpointValues](), self.setup.protocol.schedule.lag
        ranks = np.arange(1.0, self.shape[1] + 1)[None]
        for name, each in self.setup.further.items():
            blank, schedule = (np.zeros(self.shape), np.zeros(self.shape)), each.protocol.schedule
            if entry is None:
                found[name] = Measurements(*blank, ranks + schedule.lag - lag)
            elif each.protocol.outcome.follow_up.accrues:
                found[name] = EventTimes(*blank, origin=entry)
            else:
                found[name] = Measurements(*blank, entry + (schedule.delay or 0))
        return found

    def _draw_further(self, state: State, new: slice, arm: Integers) -> None:
        where = state.trials, self.entered[state.trials], new
        for name, each in self.setup.further.items():
            eta = each.levels[0, 0][arm]
            value, exposure = each.protocol.outcome.draw_outcomes(self.rng, each.truth, arm, eta)
            write_new(self.table.endpoints[name].value, *where, value)
            write_new(self.table.endpoints[name].exposure, *where, exposure)

    def enroll(self, index: int, state: State) -> list[Cohort]:
        cohorts, trials = super().enroll(index, state), state.trials
        if self.table.period is not None:
            is_new = starts_period(
                self.setup.protocol, self.entered[trials], self.period_start[trials]
            )
            trials = trials[is_new]
            self.period_start[trials] = self.entered[trials]
            self.table.period[trials] += np.arange(self.setup.size) >= self.entered[trials, None]
        return cohorts

    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        values, trials = self.values, index_of(state.trials, self.trials)
        new = slice(self.entered[state.trials[0]], self.events[index].randomized)
        drawn = self._draw(state, new)
        self.arm[trials, new], values.value[trials, new], values.exposure[trials, new] = drawn
        return new.stop, self.events[index].outcomes

    def _draw(self, state: State, new: slice) -> tuple[Integers, Floats, Floats | float]:
        setup, rng = self.setup, self.rng
        arm = taken = self.assigner.draw(state, self.entered[state.trials], new)
        if setup.adherence is not None:
            stays = rng.random(arm.shape) < setup.adherence[arm]
            taken = np.where(stays, arm, setup.protocol.model.base_arm)
        draw_outcomes = self._generated if setup.generator else self._of_family
        values, exposure = draw_outcomes(state, new, taken)
        self._draw_further(state, new, taken)
        if setup.loss is not None:
            values = np.where(rng.random(arm.shape) < setup.loss[arm], np.nan, values)
        return arm, values, exposure

    def _of_family(self, state: State, new: slice, arm: Integers) -> tuple[Floats, Floats | float]:
        eta = self._eta(state.trials, new, self._draw_paths(state, new, arm))
        return self.outcome.draw_outcomes(self.rng, self.setup.truth.of(state.trials), arm, eta)

    def eta_on_each_arm(self, trials: Any, places: slice) -> Floats:
        """On the regression's axis, as (arms, trials or 1, participants or 1)."""
        levels = self.setup.levels
        levels = levels[trials] if len(levels) > 1 else levels
        eta = np.moveaxis(levels[:, places] if levels.shape[1] > 1 else levels, 2, 0)
        return eta + self.effects[:, trials, places] if len(self.effects) else eta

    def _eta(self, trials: Integers, new: slice, arm: Integers) -> Floats:
        """The same, for participants on these paths."""
        levels, trial, places = self.setup.levels, trials[:, None], np.arange(new.start, new.stop)
        where = (trial if len(levels) > 1 else 0), (places if levels.shape[1] > 1 else 0)
        eta = levels[*where, arm] if levels.size > levels.shape[2] else levels.ravel()[arm]
        if len(self.effects) > 1:
            cells = arm * self.effects[0].size + (trial * self.setup.size + places)
            return eta + self.effects.take(cells)
        return eta + self.effects[0, trials, new] if len(self.effects) else eta

    def _draw_paths(self, state: State, new: slice, arm: Integers) -> Integers:
        """Draws and records what follows each arm. Where nothing does, the path is the arm."""
        if self.allocation.later_stages is None:
            return arm
        steps = state.policy.draw_later_steps(self.rng, self.setup.truth, arm)
        where = state.trials, self.entered[state.trials], new
        write_new(self.table.covariates[:, -steps.shape[1] :].mT, *where, steps.mT)
        probabilities = state.policy.later_probabilities(arm, steps)
        write_new(self.allocation.later_stages, *where, probabilities)
        return self.setup.protocol.model.structure.paths(arm, steps)

    def _generated(self, state: State, new: slice, arm: Integers) -> tuple[Floats, Floats]:
        assert self.setup.generator is not None
        columns = self.table.covariates[state.trials, :, new]
        covariates = {each.name: columns[:, i] for i, each in enumerate(self.table.variables)}
        participants = GeneratorInput(
            arm.copy(), np.arange(new.start, new.stop) + 0 * arm, covariates
        )
        drawn = self.setup.generator(self.rng, participants)
        found = inside("generator", checked_outcomes, self.outcome, drawn, arm.shape)
        return self.setup.truth.censored(self.rng, arm, *found)
