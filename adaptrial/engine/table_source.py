"""A source for the driver that cuts a participant table at each event."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from adaptrial.allocation.discounting import Discounting
from adaptrial.base.arrays import Floats, Integers, Mask, index_of
from adaptrial.engine.discounting import discounted_rows
from adaptrial.engine.estimation.look_analysis import (
    LookAnalysis,
    TableAnalysis,
    single_look_design,
)
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.estimation.table_groups import table_groups
from adaptrial.engine.events import Event
from adaptrial.engine.projection.information import retention_of
from adaptrial.engine.source import Source
from adaptrial.engine.state import Cohort, State
from adaptrial.engine.table.allocation_record import AllocationRecord
from adaptrial.engine.table.participant_table import DataCut, ParticipantTable
from adaptrial.estimators.estimator import Design
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.rows import ObservedData, Rows
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.visits import visit_endpoints


class Entrants(NamedTuple):
    """Those who entered the running cells between two events."""

    places: slice
    arm: Integers  # (cells, places)
    is_new: Mask | None  # for each of those, unless all are new to every cell

    @property
    def counts(self) -> Floats:
        return np.broadcast_to(1.0 if self.is_new is None else self.is_new * 1.0, self.arm.shape)


class TableSource(Source):
    """For one domain of the table. Several share a table that has a blank record for each."""

    def __init__(
        self,
        inferences: ByEndpoint[Inference],
        events: Sequence[Event],
        table: ParticipantTable,
        domain: int = 0,
    ) -> None:
        self.inferences, self.events, self.domain = inferences, events, domain
        self.trials, self.populations = table.trials, table.populations
        self.entered, self.moment = np.zeros(self.trials, int), np.zeros(self.trials)
        self._entered_by_look: dict[int, Integers] = {}
        if not table.allocation:
            table = replace(table, allocation=(self._blank_record(table),))
        self.table = table

    def _blank_record(self, table: ParticipantTable) -> AllocationRecord:
        shape = table.trials, table.size
        return AllocationRecord.blank(
            self.inference.model, shape, len(self.events), table.populations
        )

    @property
    def arm(self) -> Integers:
        """(trials, participants), in this domain."""
        return self.table.arm[:, self.domain]

    @property
    def allocation(self) -> AllocationRecord:
        return self.table.allocation[self.domain]

    @abstractmethod
    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        """Fill in the table until the event takes effect.

        Returns how many have entered, and the moment.
        """

    def at_cut(self, index: int, trials: Integers) -> tuple[Integers, Floats]:
        """The same two, of the data that the event reads."""
        return self.entered[trials] - self.events[index].pipeline, self.moment[trials]

    def enroll(self, index: int, state: State) -> list[Cohort]:
        trials = state.trials
        before = self.entered[trials]
        self.entered[trials], self.moment[trials] = self.advance(index, state)
        if (look := self.events[index].look) is not None:
            self._entered_by_look[look] = self.entered.copy()
            self._entered_by_look[look][trials] = self.at_cut(index, trials)[0]
        self.newest = newest = self._entrants(state, before, self.entered[trials])
        self.record_allocation(index, state)
        return [Cohort(trials, state.allocation, self._by_arm(newest))]

    def pipeline(self, index: int, state: State, entered: list[Cohort]) -> Floats | None:
        then, now = self.at_cut(index, state.trials)[0], self.entered[state.trials]
        return self._by_arm(self._entrants(state, then, now)) if (then < now).any() else None

    def _by_arm(self, entrants: Entrants) -> Floats:
        cells, arms = len(entrants.arm), self.table.arms[self.domain]
        groups = entrants.arm + arms * np.arange(cells)[:, None]
        groups = groups.ravel() if entrants.is_new is None else groups[entrants.is_new]
        count = np.bincount(groups, minlength=cells * arms).reshape(-1, arms)
        return np.asfortranarray(count, float)

    def _entrants(self, state: State, before: Integers, after: Integers) -> Entrants:
        new = slice(before.min(), after.max())
        is_new = None
        if np.ptp(before) or np.ptp(after):
            places = np.arange(new.start, new.stop)
            is_new = (places >= before[:, None]) & (places < after[:, None])
        members = self.table.members(state.trials, new, self.domain, state.population)
        if members is not None:
            is_new = members if is_new is None else is_new & members
        return Entrants(new, self.arm[self._rows_of(state), new], is_new)

    def _rows_of(self, state: State) -> Any:
        """The table's row for each cell, as an index that copies nothing where that can be."""
        return index_of(state.trials, self.trials) if self.populations == 1 else state.trials

    def record_allocation(self, index: int, state: State) -> None:
        """Note that the newest participants were randomized under the allocation in force."""
        record, (new, _, is_new) = self.allocation, self.newest
        record.by_period[state.trials, index, state.population] = state.allocation
        if is_new is None:
            record.period[self._rows_of(state), new] = index
        elif len(state.trials) == self.trials and self.populations == 1:
            np.copyto(record.period[:, new], index, where=is_new)
        else:
            cell, place = np.nonzero(is_new)
            record.period[state.trials[cell], new.start + place] = index

    def observed(self, index: int, state: State, entered: list[Cohort]) -> ByEndpoint[ObservedData]:
        randomized, moment = self.at_cut(index, state.trials)
        cut = self.table.as_of(moment, randomized, state.trials)
        return ByEndpoint(
            {name: self.known_in(cut, name, state.population) for name in self.inferences}
        )

    def known_in(self, cut: DataCut, endpoint: str, population: Integers) -> ObservedData:
        """What the engine is given of an endpoint."""
        return cut.rows(endpoint, self.domain, population)

    def analysis(
        self, protocol: Protocol, index: int, state: State, endpoint: str = PRIMARY_ENDPOINT
    ) -> LookAnalysis:
        rows, record = state.endpoints[endpoint], self.allocation
        view, inference = protocol.for_endpoint(endpoint), self.inferences[endpoint]
        assert isinstance(rows, Rows)

        def build() -> tuple[ParticipantGroups, Design]:
            own = record.of_cells(state.trials, state.population, rows.arm.shape[1], index + 1)
            # A trial that is behind the others may since have filled its empty places.
            np.minimum(own.period, index, out=own.period)
            visits = [state.endpoints[name] for name in visit_endpoints(endpoint, view.outcome)]
            groups = table_groups(view, inference, rows, own, visits=cast(list[Rows], visits))
            return groups, single_look_design(view, inference)

        return TableAnalysis(build)

    def entered_by_look(self, state: State) -> dict[int, Integers]:
        return {look: entered[state.trials] for look, entered in self._entered_by_look.items()}

    def discounted(self, discounting: Discounting, index: int, state: State) -> Rows:
        rows, record = state.observed, self.allocation
        assert isinstance(rows, Rows)
        trial, places = state.trials[:, None], np.arange(rows.arm.shape[1])
        propensity = record.probabilities(trial, places, state.population[:, None], rows.arm)
        period = record.period[state.trials, : len(places)]
        return discounted_rows(discounting, rows, period, propensity * (rows.size > 0))

    def retention(self, index: int, state: State) -> Floats:
        assert isinstance(state.observed, Rows)
        return retention_of(state.observed.weight > 0, state.observed.size > 0)

    def followed_up(self, state: State) -> ByEndpoint[ObservedData]:
        cuts = ((name, self.final_cut(state.trials, name)) for name in self.inferences)
        return ByEndpoint({name: self.known_in(cut, name, state.population) for name, cut in cuts})

    def final(
        self, trials: Integers, endpoint: str = PRIMARY_ENDPOINT, population: Integers | None = None
    ) -> Rows:
        """The data of the final analysis, for trials that have ended."""
        return self.final_cut(trials, endpoint).rows(endpoint, self.domain, population)

    def final_cut(self, trials: Integers, endpoint: str) -> DataCut:
        moment = self.table.endpoints[endpoint].end_of_follow_up(self.moment[trials])
        return self.table.as_of(moment, self.entered[trials], trials)
