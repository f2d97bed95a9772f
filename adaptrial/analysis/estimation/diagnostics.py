"""Whether the weights and the data can bear the analysis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.estimation.weighting import Weighting
from adaptrial.base.arrays import Floats
from adaptrial.base.document import Table
from adaptrial.base.prose import listing, number, percent, probability
from adaptrial.data.participants import Participants
from adaptrial.estimators.cohorts import Cohorts

THIN = 0.01  # a propensity below this leaves an arm's weighted mean to a few participants
TREND_LEVEL = 0.01


class ArmWeights(NamedTuple):
    arm: str
    randomized: int
    missing: int
    effective_size: float  # (Σ w)² / Σ w², with w = 1 / e
    largest_weight: float
    largest_weight_share: float
    smallest_propensity: float  # while the arm was open
    share_open: float  # of the participants, those who could have got it


class Trend(NamedTuple):
    """A straight line through the outcomes' departures from their arm's mean."""

    drift: float  # from the first participant to the last
    standard_error: float
    p_value: float


@dataclass(frozen=True)
class Diagnostics:
    arms: tuple[ArmWeights, ...]
    trend: Trend
    largest_log_gap: float  # between a logged and a replayed propensity; NaN if none is logged

    @classmethod
    def of(cls, inputs: AnalysisInputs) -> "Diagnostics":
        replay, weighting, cohorts = inputs.replay, inputs.weighting, inputs.cohorts
        arms = tuple(_weights(weighting, cohorts, arm) for arm in range(len(cohorts.arms)))
        gap = replay.log_gap
        protocol, trend = replay.protocol, Trend(math.nan, math.nan, math.nan)
        if not protocol.is_per_participant:  # there an arm's outcomes improve as its rule learns
            values = inputs.groups.values(protocol.outcome.measure(protocol.scale))[0]
            trend = _trend(replay.participants, values)
        return cls(arms, trend, math.nan if gap is None else float(gap.max()))

    def to_dict(self) -> dict[str, Any]:
        return {
            "arms": {weights.arm: weights._asdict() for weights in self.arms},
            "time_trend": self.trend._asdict(),
            "largest_log_gap": self.largest_log_gap,
        }

    def table(self) -> Table:
        rows = [
            [
                *(w.arm, f"{w.randomized:,}", f"{w.missing:,}", number(w.effective_size, 1)),
                *(number(w.largest_weight, 1), probability(w.smallest_propensity)),
                f"{w.share_open:.0%}",
            ]
            for w in self.arms
        ]
        columns = ["Arm", "Randomized", "Missing", "Effective size", "Largest weight"]
        return Table([*columns, "Least propensity", "Open"], rows)

    def notes(self) -> Iterator[str]:
        if thin := [w.arm for w in self.arms if w.smallest_propensity < THIN]:
            yield (
                f"The propensity of {listing(thin)} fell below {percent(THIN)}, so its weighted "
                "estimates rest on few participants."
            )
        if closed := [w.arm for w in self.arms if w.share_open < 1]:
            yield (
                f"Not everyone could have got {listing(closed)}. Weighted estimates cover only "
                "those who could."
            )
        yield from self.trend_notes()

    def trend_notes(self) -> Iterator[str]:
        if self.trend.p_value < TREND_LEVEL:
            yield (
                f"Outcomes drift by about {self.trend.drift:.3g} over the trial (p "
                f"{probability(self.trend.p_value)}). Concurrent contrasts allow for that. An "
                "arm's own mean is then an average over time."
            )


def _weights(weighting: Weighting, cohorts: Cohorts, arm: int) -> ArmWeights:
    participants, history = weighting.replay.participants, cohorts.arms[arm]
    own = participants.arm == arm
    propensities = weighting.assigned[own & participants.has_outcome]
    weights = 1 / propensities[propensities > 0]
    offered = weighting.offered(arm)
    largest = float(weights.max()) if weights.size else math.nan
    return ArmWeights(
        arm=weighting.replay.protocol.arm_names[arm],
        randomized=int(own.sum()),
        missing=int((own & ~participants.has_outcome).sum()),
        effective_size=float(weights.sum() ** 2 / (weights @ weights)) if weights.size else 0.0,
        largest_weight=largest,
        largest_weight_share=largest / float(weights.sum() or 1),
        smallest_propensity=float(offered.min()) if offered.size else math.nan,
        share_open=float((cohorts.size * history.is_open).sum() / (cohorts.size.sum() or math.nan)),
    )


def _trend(participants: Participants, values: Floats) -> Trend:
    from scipy.special import ndtr

    seen = ~np.isnan(values)
    arm, time = participants.arm[seen], np.linspace(0, 1, len(participants))[seen]
    count = np.maximum(np.bincount(arm), 1)
    time, outcome = (x - (np.bincount(arm, x) / count)[arm] for x in (time, values[seen]))
    spread, variance = time @ time, ((time * outcome) ** 2).sum()
    if not (spread > 0 and variance > 0):
        return Trend(math.nan, math.nan, math.nan)
    drift, error = float(time @ outcome / spread), math.sqrt(variance) / float(spread)
    return Trend(drift, error, float(2 * ndtr(-abs(drift) / error)))
