"""One endpoint's data with their weights, as a final or an interim analysis has them."""

from dataclasses import dataclass, replace
from typing import Self

from adaptrial.analysis.estimation.assumptions import objections_to
from adaptrial.analysis.estimation.at_look import analysis_input
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.estimators.cohorts import Pair
from adaptrial.estimators.estimator import Design
from adaptrial.protocol import Protocol


@dataclass(frozen=True)
class WeightedData:
    replay: Replay
    groups: ParticipantGroups
    design: Design

    @classmethod
    def at_look(cls, run: Replay, *, is_cut: bool) -> Self:
        """With what the latest look saw, if `is_cut`, and otherwise with all the data."""
        so_far = run.limited_to(run.looks[-1].event) if is_cut else run
        groups, design = analysis_input(so_far)
        return cls(so_far, groups, replace(design, objections=objections_to(run)))

    @property
    def protocol(self) -> Protocol:
        return self.replay.protocol

    @property
    def has_probabilities(self) -> bool:
        """Whether every arm's allocation probabilities are known."""
        return self.groups.allocation.probabilities is not None

    @property
    def has_looks(self) -> bool:
        """Whether the time of this analysis may have followed the results."""
        return len(self.protocol.schedule.looks) > 1 or self.design.stops_early

    def weights(self, pair: Pair) -> Floats:
        """Each participant's h / e. It is 0 without an outcome, or a chance of either arm."""
        return (self.groups.fit_weights(pair) * self.groups.rows.weight)[0]
