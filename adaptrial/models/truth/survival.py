"""The true distribution of a time to an event: Weibull, with hazards that may step at set times."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import Positive, Probability, inside, parse, read_list
from adaptrial.models.likelihoods.hazards import weibull_mean_survival
from adaptrial.models.truth.scenario import LevelTruth, ScenarioInputs, assigned

FORMS = [("median",), ("hazard",), ("survival", "at"), ("hazards", "cuts")]
RATIO_FORMS = [("hazard_ratio",), ("hazard_ratio", "after"), ("hazard_ratios", "cuts")]
NODES = 48  # of the quadrature over each piece but the first


@dataclass(frozen=True)
class Steps:
    """What each arm's hazard is multiplied by, from one cut to the next.

    Its `clock` is time to the power of the Weibull shape, on which cumulative hazards are piecewise
    linear.
    """

    starts: Floats  # of the pieces, on the clock; the first is 0
    multipliers: Floats  # (arms, pieces)

    @classmethod
    def none(cls, arms: int) -> Self:
        return cls(np.zeros(1), np.ones((arms, 1)))

    @cached_property
    def totals(self) -> Floats:
        """(arms, pieces): the cumulative multiplier at the start of each."""
        gains = self.multipliers[:, :-1] * np.diff(self.starts)
        return np.pad(gains.cumsum(axis=1), [(0, 0), (1, 0)])

    def piece(self, clock: Floats) -> Integers:
        return np.searchsorted(self.starts, clock, side="right") - 1

    def cumulative(self, arm: Any, clock: Any) -> Floats:
        if len(self.starts) == 1:
            return clock
        piece = self.piece(clock)
        return self.totals[arm, piece] + self.multipliers[arm, piece] * (clock - self.starts[piece])

    def clock_at(self, arm: Any, cumulative: Any) -> Floats:
        if len(self.starts) == 1:
            return cumulative
        piece = sum(cumulative >= total[arm] for total in self.totals.T[1:])
        rest = cumulative - self.totals[arm, piece]
        return self.starts[piece] + rest / self.multipliers[arm, piece]


@dataclass(frozen=True, kw_only=True)
class SurvivalTruth(LevelTruth):
    """The cumulative hazard at time t is exp(level) × t ** shape, but for any steps.

    Where a hazard ratio changes with time, the levels differ by its average log, weighted by the
    reference arm's events.
    """

    shape: float
    dropout: Floats  # a hazard
    steps: Steps

    @property
    def cuts(self) -> list[float]:
        return [float(f"{start ** (1 / self.shape):.12g}") for start in self.steps.starts[1:]]

    def time_at(self, arm: Any, eta: Any, cumulative_hazard: Any) -> Floats:
        return self.steps.clock_at(arm, cumulative_hazard * np.exp(-eta)) ** (1 / self.shape)

    def median_at(self, arm: int, level: float) -> float:
        return float(self.steps.clock_at(arm, math.log(2) / math.exp(level)) ** (1 / self.shape))

    def survival(self, eta: Floats, time: float) -> Floats:
        """`eta` has a first axis of arms."""
        return np.exp(-np.exp(eta) * self.steps.cumulative(_arms_of(eta), time**self.shape))

    def areas(self, eta: Floats, horizon: float) -> Floats:
        """Under those survival curves."""
        ends = [*(cut for cut in self.cuts if cut < horizon), horizon]
        first = np.exp(eta) * self.steps.cumulative(_arms_of(eta), ends[0] ** self.shape)
        total = ends[0] * weibull_mean_survival(first, self.shape)
        for start, end in pairwise(ends):
            nodes, weights = np.polynomial.legendre.leggauss(NODES)  # type: ignore[no-untyped-call, unused-ignore]
            half = (end - start) / 2
            for node, weight in zip(nodes, weights, strict=True):
                total += half * weight * self.survival(eta, start + half * (1 + node))
        return total

    def has_one_ratio(self, arm: Any, versus: Any) -> Mask:
        own, other = self.steps.multipliers[arm], self.steps.multipliers[versus]
        return np.isclose(own, other, rtol=1e-9, atol=0).all(axis=-1)

    def without_dropout(self) -> Self:
        return replace(self, dropout=0 * self.dropout)

    def censored(
        self, rng: np.random.Generator, arm: Integers, outcome: Floats, exposure: Floats
    ) -> tuple[Floats, Floats]:
        if not self.dropout.any():
            return outcome, exposure
        lost = rng.standard_exponential(arm.shape) / assigned(self.dropout + 1e-100, arm)
        return censored_at(lost, outcome, exposure)


def censored_at(
    end: Floats | float, events: Floats, times: Floats | float
) -> tuple[Floats, Floats]:
    return events * (times <= end), np.minimum(times, end)


def _arms_of(eta: Floats) -> Integers:
    return np.arange(len(eta)).reshape(-1, *[1] * (eta.ndim - 1))


class _Stated(NamedTuple):
    """One arm's log hazards, or the logs of its ratios to the reference arm's."""

    logs: list[float]
    cuts: list[float]
    is_ratio: bool = False

    def from_each(self, starts: Floats) -> Floats:
        return np.array(self.logs)[np.searchsorted(self.cuts, starts, side="right")]


def stated_hazards(inputs: ScenarioInputs, shape: float) -> tuple[Floats, Steps]:
    """The arms' levels and steps."""
    tables = inputs.named([*FORMS, *RATIO_FORMS], "median = 12", ratios=len(RATIO_FORMS))
    named = zip(inputs.arms, tables, strict=True)
    stated = [inside(f"truth.{arm}", _read, table, shape) for arm, table in named]
    starts = np.unique([0.0, *(cut for each in stated for cut in each.cuts)])
    reference = stated[inputs.reference].from_each(starts)
    logs = np.array([each.from_each(starts) + reference * each.is_ratio for each in stated])
    if len(starts) == 1:
        return logs[:, 0], Steps.none(len(logs))
    clock = starts**shape
    survival = np.exp(-np.r_[0, np.cumsum(np.exp(reference[:-1]) * np.diff(clock))])
    level = reference[0] + (logs - reference) @ -np.diff(survival, append=0)
    return level, Steps(clock, np.exp(logs - level[:, None]))


def _read(table: Mapping[str, Any], shape: float) -> _Stated:
    if rate := next((key for key in ("hazard", "hazards") if key in table and shape != 1), None):
        raise ProtocolError(rate, "with this shape it is not constant. Give a median.")
    if "cuts" in table:
        return _piecewise(table)
    given = {
        key: inside(key, parse, Probability if key == "survival" else Positive, value)
        for key, value in table.items()
    }
    if "after" in given:
        return _Stated([0.0, math.log(given["hazard_ratio"])], [given["after"]], is_ratio=True)
    if "hazard_ratio" in given:
        return _Stated([math.log(given["hazard_ratio"])], [], is_ratio=True)
    if "hazard" in given:
        return _Stated([math.log(given["hazard"])], [])
    time = given.get("median") or given["at"]
    return _Stated([math.log(-math.log(given.get("survival", 0.5))) - shape * math.log(time)], [])


def _piecewise(table: Mapping[str, Any]) -> _Stated:
    key = "hazards" if "hazards" in table else "hazard_ratios"
    values, cuts = (inside(each, _positives, table[each]) for each in (key, "cuts"))
    if len(cuts) != len(values) - 1 or any(later <= cut for cut, later in pairwise(cuts)):
        raise ProtocolError("cuts", f"give a rising time between each of the {key} and the next.")
    return _Stated([math.log(value) for value in values], cuts, is_ratio=key == "hazard_ratios")


def _positives(value: Any) -> list[float]:
    return [parse(Positive, each) for each in read_list(value, "a list of numbers above 0")]
