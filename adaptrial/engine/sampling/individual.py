"""Drawing participants one by one from a scenario."""

import numpy as np

from adaptrial.base.arrays import Floats, Integers, index_of
from adaptrial.engine.sampling.assignment import Assigner
from adaptrial.engine.sampling.joint import JointSampler
from adaptrial.engine.sampling.outcomes import Drawn, Treated
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.state import Cohort, State
from adaptrial.engine.table.endpoint_values import EndpointValues, Measurements
from adaptrial.engine.table.participant_table import ParticipantTable, write_new
from adaptrial.engine.table.periods import starts_period
from adaptrial.engine.table_source import TableSource
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.rows import Variable


class RowSampler(TableSource):
    """Outcomes arrive in order of enrollment, so all trials have the planned counts."""

    def __init__(self, setup: SimulationSetup, trials: int, rng: np.random.Generator) -> None:
        self.setup, self.rng = setup, rng
        shape = trials, setup.size
        covariates, variables = self._draw_covariates(shape)
        self.outcomes = JointSampler(setup, covariates, variables)
        entry, endpoints = self._timed_values(shape)
        table = ParticipantTable(
            arm=np.zeros((trials, 1, setup.size), int),
            arms=(len(setup.protocol.arms),),
            endpoints=endpoints,
            covariates=covariates,
            variables=variables,
            entry=entry,
            period=np.zeros(shape, int) if setup.protocol.model.has_actual_periods else None,
        )
        super().__init__(setup.by_endpoint.map(lambda each: each.inference), setup.events, table)
        self.assigner = Assigner(setup.protocol, self, rng)
        self.period_start = np.zeros(trials, int)

    def _draw_covariates(self, shape: tuple[int, int]) -> tuple[Floats, tuple[Variable, ...]]:
        """With room for later randomizations."""
        distribution = self.setup.truth.covariate_distribution
        covariates, variables = distribution.draw(self.rng, shape), distribution.variables
        if later := self.setup.protocol.model.structure.later_variables:
            room = np.zeros((shape[0], len(later), shape[1]))
            return np.concatenate([covariates, room], 1), variables + later
        return covariates, variables

    def _timed_values(
        self, shape: tuple[int, int]
    ) -> tuple[Floats | None, ByEndpoint[EndpointValues]]:
        """The times of entry, and each endpoint's column with its values still to be drawn."""
        ranks = np.arange(1.0, shape[1] + 1)[None] - self.setup.protocol.schedule.lag

        def column(each: SimulationSetup) -> EndpointValues:
            may_lose = any(x is not None for x in (each.generator, each.loss, self.setup.dropout))
            arrival = ranks + each.protocol.schedule.lag
            return Measurements(np.zeros(shape), np.zeros(shape), arrival, has_losses=may_lose)

        return None, self.setup.by_endpoint.map(column)

    @property
    def values(self) -> EndpointValues:
        """Those of the primary endpoint."""
        return self.table.endpoints.primary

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
        event, trials = self.events[index], index_of(state.trials, self.trials)
        new = slice(self.entered[state.trials[0]], event.in_effect_from)
        self.arm[trials, new], drawn = self._draw(state, new)
        for name, values in self.table.endpoints.items():
            values.value[trials, new], values.exposure[trials, new] = drawn[name]
        return new.stop, self._after_awaiting(index, state, new.stop, self.setup.moment_of(event))

    def _after_awaiting(
        self, index: int, state: State, entered: Integers | int, moment: Floats | float
    ) -> Floats | float:
        """A look's moment, put off until any endpoints that it awaits are complete."""
        if self.events[index].look != self.setup.protocol.schedule.last_look:
            return moment
        has_entered = np.arange(self.setup.size) < np.reshape(entered, (-1, 1))
        for name in self.setup.awaited_endpoints:
            known_at = self.table.endpoints[name].known_at(state.trials)
            moment = np.maximum(moment, (known_at * has_entered).max(axis=1))
        return moment

    def _draw(self, state: State, new: slice) -> tuple[Integers, ByEndpoint[Drawn]]:
        setup, rng = self.setup, self.rng
        arm = taken = self.assigner.draw(state, self.entered[state.trials], new)
        if setup.adherence is not None:
            stays = rng.random(arm.shape) < setup.adherence[arm]
            taken = np.where(stays, arm, setup.protocol.model.base_arm)
        path = self._draw_paths(state, new, taken)
        return arm, self.outcomes.draw(rng, Treated(state.trials, new, arm, taken, path))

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
