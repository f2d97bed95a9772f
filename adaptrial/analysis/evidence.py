"""Everything that a final analysis is computed from."""

from dataclasses import dataclass

import numpy as np

from adaptrial.analysis.conduct import design_as_run, seed_of
from adaptrial.analysis.departures import implausible_arms
from adaptrial.analysis.held import ActualLooks
from adaptrial.analysis.placing import is_nearly_full
from adaptrial.analysis.replay import Replay, replay
from adaptrial.analysis.weighting import Weighting
from adaptrial.data.participants import Participants
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.estimators.estimator import Design
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class Evidence:
    replay: Replay
    weighting: Weighting
    design: Design
    shuffled: bool  # the rows were in no usable order, and were put in a random one

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        participants: Participants,
        looks: ActualLooks,
        approximation: str | None,
    ) -> "Evidence":
        final = is_nearly_full(protocol.schedule, participants)
        run = replay(protocol, participants, looks, final, approximation)
        # A fixed trial's file is often sorted by arm. Any order will do there, if it is random.
        is_plain = len(protocol.schedule.looks) == 1 and not protocol.allocation.adaptive
        shuffled = False
        if (
            is_plain
            and participants.enrolled is None
            and not protocol.outcome.periods
            and implausible_arms(run)
        ):
            order = np.random.default_rng(seed_of(run)).permutation(len(participants))
            again = replay(protocol, participants.take(order), looks, final, approximation)
            if shuffled := not implausible_arms(again):
                run = again
        return cls(run, Weighting(run), design_as_run(run), shuffled)

    @property
    def cohorts(self) -> Cohorts:
        """Of the measure that gives each arm's mean."""
        return self.weighting.cohorts(self.design.measure)
