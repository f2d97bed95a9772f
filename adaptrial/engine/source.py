"""Where the driver gets its participants and their outcomes."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from adaptrial.allocation.discounting import Discounting
from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.engine.discounting import RunningDiscount
from adaptrial.engine.estimation.known_cohorts import KnownCohorts
from adaptrial.engine.estimation.look_analysis import LookAnalysis, SummedAnalysis, TableAnalysis
from adaptrial.engine.events import Event
from adaptrial.engine.state import Cohort, Enrollment, State
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.rows import ObservedData
from adaptrial.protocol import Protocol


class Source(ABC):
    """One domain's participants, and how each endpoint's outcomes are fitted."""

    trials: int
    populations: int = 1
    # (trials, participants so far): whose outcomes an earlier stage of a combination test has had.
    in_earlier_stage: Mask | None = None
    events: Sequence[Event]
    inferences: ByEndpoint[Inference]

    @property
    def inference(self) -> Inference:
        """That of the primary endpoint."""
        return self.inferences.primary

    @abstractmethod
    def enroll(self, index: int, state: State) -> list[Cohort]:
        """The cohorts that enter after the previous event took effect, until event `index` does."""

    @abstractmethod
    def pipeline(self, index: int, state: State, entered: list[Cohort]) -> Floats | None:
        """How many each arm has got since the event's data cut. None if no trial has any."""

    @abstractmethod
    def observed(self, index: int, state: State, entered: list[Cohort]) -> ByEndpoint[ObservedData]:
        """The outcomes that the event sees."""

    @abstractmethod
    def discounted(self, discounting: Discounting, index: int, state: State) -> ObservedData:
        """The state's `observed`, as the allocation weighs them. Asked at every event or none."""

    @abstractmethod
    def followed_up(self, state: State) -> ByEndpoint[ObservedData]:
        """Those of some trials that have just ended, with the outcomes that come late."""

    @abstractmethod
    def analysis(
        self, protocol: Protocol, index: int, state: State, endpoint: str = PRIMARY_ENDPOINT
    ) -> LookAnalysis:
        """Of one of the trial's endpoints at this look, whose data `state` has."""

    def stage_analysis(
        self, protocol: Protocol, state: State, analysis: LookAnalysis, took_place: Mask
    ) -> LookAnalysis:
        """A look's `analysis`, of the outcomes that no earlier look saw. Asked at every look."""
        assert isinstance(analysis, TableAnalysis)
        if protocol.combination and protocol.combination.is_cumulative:
            return analysis.as_stage(None)
        is_known = analysis.groups.rows.weight > 0
        seen = (
            np.zeros((self.trials, 0), bool)
            if self.in_earlier_stage is None
            else self.in_earlier_stage
        )
        seen = np.pad(seen, [(0, 0), (0, max(is_known.shape[1] - seen.shape[1], 0))])
        cut = state.trials, slice(is_known.shape[1])
        earlier = seen[cut]
        seen[cut] |= is_known & took_place[:, None]
        self.in_earlier_stage = seen
        return analysis.as_stage(earlier)

    def entered_by_look(self, state: State) -> dict[int, Integers]:
        """How many each running trial had randomized at each look's cut so far."""
        raise NotImplementedError("only a table tells the participants apart")

    def stage_family(self, index: int, state: State) -> Mask:
        """The arms that were open as the stage began which this look ends."""
        return state.trial_status.active

    def keep_cohorts(self) -> None:
        """Asked before the first event, if an analysis will be wanted."""
        return

    def retention(self, index: int, state: State) -> Floats | None:
        """Each running trial's, as this event's data estimate it. None if no outcome is lost."""
        return None

    def enrollment(self, index: int, state: State) -> Enrollment | None:
        """Each running trial's at this look. None if the times of entry are not known."""
        return None

    def outcomes_at(self, look: Event, state: State) -> int:
        """The count by which a group-sequential test spends, for all the running trials."""
        return look.outcomes

    def overruled_arms(self, index: int) -> Mask | None:
        """The arms for which non-binding futility is overruled at this event."""
        return None

    def duration(self, trials: Integers) -> Floats | float:
        """Of some trials that have just ended. It is 0 unless they ran in calendar time."""
        return 0.0

    def reached(self, state: State) -> Mask | None:
        """The trials in which the latest event took place, if it did not in all."""
        return None


class SummedSource(Source):
    """The fast path for one population and one endpoint, whose model needs only sums.

    Unless it is asked to, it keeps only the cohorts that are awaited, so that memory does not grow
    with a trial's length.
    """

    _discount: RunningDiscount | None = None
    known: KnownCohorts | None = None
    _stage: KnownCohorts | None = None  # since the latest look of a combination test
    _pipeline: Sequence[Cohort] = ()  # of the latest event

    def keep_cohorts(self) -> None:
        self.known = self.known or KnownCohorts()

    def pipeline(self, index: int, state: State, entered: list[Cohort]) -> Floats | None:
        """Cohorts come in order of entry, and none spans a cut."""
        if not (left := self.events[index].pipeline):
            return None
        latest, found = [*self._pipeline, *entered], list[Cohort]()
        while left > 0:
            found.append(latest.pop().of(state.trials))
            left -= int(found[-1].count[0].sum())
        self._pipeline = found[::-1]
        return sum((cohort.count for cohort in found), 0 * state.randomized)

    def analysis(
        self, protocol: Protocol, index: int, state: State, endpoint: str = PRIMARY_ENDPOINT
    ) -> LookAnalysis:
        assert endpoint == PRIMARY_ENDPOINT
        known = self.known

        def cohorts() -> Cohorts:
            assert known is not None
            return known.of(state.trials, len(protocol.arms))

        return SummedAnalysis(protocol, self.inference, cohorts)

    def stage_analysis(
        self, protocol: Protocol, state: State, analysis: LookAnalysis, took_place: Mask
    ) -> LookAnalysis:
        if isinstance(analysis, TableAnalysis):
            return super().stage_analysis(protocol, state, analysis, took_place)
        assert self.known is not None
        stage, self._stage = self._stage or self.known, KnownCohorts()
        return SummedAnalysis(
            protocol, self.inference, lambda: stage.of(state.trials, len(protocol.arms))
        )

    @cached_property
    def _awaited(self) -> defaultdict[int, list[tuple[int, Cohort]]]:
        """By the event that sees them, each with the number randomized when its period ended."""
        return defaultdict(list)

    def observed(self, index: int, state: State, entered: list[Cohort]) -> ByEndpoint[ObservedData]:
        for cohort in entered:
            self._awaited[cohort.known_at].append((self.events[index].randomized, cohort))
        self._arrived = self._awaited.pop(index, [])
        arrived = [cohort for _, cohort in self._arrived]
        if self.known is not None:
            self.known = self.known.including(arrived, state.trials, self.trials)
        if self._stage is not None:
            self._stage = self._stage.including(arrived, state.trials, self.trials)
        return ByEndpoint.of(state.including(arrived))

    def discounted(self, discounting: Discounting, index: int, state: State) -> ObservedData:
        self._discount = self._discount or RunningDiscount(discounting)
        return self._discount.update(state, self._arrived, self.events[index].randomized)

    def followed_up(self, state: State) -> ByEndpoint[ObservedData]:
        pending = chain(*self._awaited.values())
        return ByEndpoint.of(state.including(cohort for _, cohort in pending))
