"""One endpoint's Kaplan–Meier quartiles, landmark rates and follow-up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.survival.landmarks import default_landmarks, rate_difference
from adaptrial.base.arrays import Floats, Mask
from adaptrial.estimators.cohorts import Pair
from adaptrial.estimators.intervals.deviates import critical_deviate
from adaptrial.models.frequentist.kaplan_meier import KaplanMeier

QUARTILES = 0.25, 0.5, 0.75
DIGITS = 10  # of the longest time. Times from dates that differ beyond these are tied
BEYOND = "the landmark is beyond an arm's follow-up"
NOBODY = "an arm has nobody who could have got either"
NO_PROBABILITIES = "it needs every arm's allocation probability"


class Quantile(NamedTuple):
    arm: str | None
    n: int
    events: int
    quantile: float
    estimate: float
    lower: float
    upper: float


class Landmark(NamedTuple):
    time: float
    arm: str
    at_risk: int
    events: int
    estimate: float
    lower: float
    upper: float


class Difference(NamedTuple):
    time: float
    arm: str
    versus: str
    estimate: float
    standard_error: float
    lower: float
    upper: float
    valid: bool
    note: str | None


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalSummary:
    """Kaplan–Meier quartiles and landmark rates by arm, their differences, and the follow-up.

    It is the `survival` of an interim or a final analysis, and of each of their endpoints that is a
    time to an event. An arm's own curve is not weighted. A difference is, so that it compares
    concurrently randomized participants. Nothing is adjusted for covariates, looks or multiplicity.

    References
    ----------
    - Brookmeyer, R. and Crowley, J. (1982). A confidence interval for the median survival time.
      *Biometrics*.
    - Newcombe, R. G. (1998). Interval estimation for the difference between independent
      proportions: comparison of eleven methods. *Statistics in Medicine*.
    - Schemper, M. and Smith, T. L. (1996). A note on quantifying follow-up in studies of failure
      time. *Controlled Clinical Trials*.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.TimeToEvent(better="longer", model="exponential"),
    ...     schedule=at.Schedule([10]),
    ... )
    >>> times = [1, 2, 2, 4, 3, 6, 4, 8, 5, 10]
    >>> data = pd.DataFrame({"arm": ["placebo", "drug"] * 5, "time": times, "event": 1})
    >>> quantiles = at.analyze(protocol, data, methods="primary").survival.quantiles
    >>> quantiles.query("quantile == 0.5")["estimate"].tolist()
    [3.0, 6.0]
    """

    _data: WeightedData

    @property
    def quantiles(self) -> pd.DataFrame:
        """The times by which a quarter, a half and three quarters have had the event.

        Returns
        -------
        pandas.DataFrame
            For each `arm`, with its `n` and `events`, and each `quantile`: the `estimate`, and its
            confidence limits `lower` and `upper`. One that is not reached is NaN.
        """
        return pd.DataFrame(self.quantile_rows, columns=list(Quantile._fields))

    @property
    def follow_up(self) -> pd.DataFrame:
        """The quartiles of follow-up, by the reverse Kaplan–Meier method.

        Returns
        -------
        pandas.DataFrame
            As `quantiles`. The first rows, with no `arm`, are of all participants.
        """
        return pd.DataFrame(self.follow_up_rows, columns=list(Quantile._fields))

    @property
    def landmarks(self) -> pd.DataFrame:
        """The proportion that is free of the event at each landmark time.

        Returns
        -------
        pandas.DataFrame
            For each `time` and `arm`, the number `at_risk`, the `events` so far, the `estimate`,
            and its log–log confidence limits `lower` and `upper`. The estimate is NaN beyond the
            arm's follow-up, and the limits are where it is 0 or 1.
        """
        return pd.DataFrame(self.landmark_rows, columns=list(Landmark._fields))

    @property
    def differences(self) -> pd.DataFrame:
        """Each contrast's difference in those proportions.

        Returns
        -------
        pandas.DataFrame
            For each `time`, `arm` and `versus`, the `estimate`, its `standard_error`, the nominal
            confidence limits `lower` and `upper`, whether those are `valid`, and any `note`.
        """
        return pd.DataFrame(self.difference_rows, columns=list(Difference._fields))

    @cached_property
    def are_arms_comparable(self) -> bool:
        """Whether the allocation never changed, so that no time trend confounds the arms' curves.

        Returns
        -------
        bool
        """
        groups = self._data.groups
        if (probabilities := groups.allocation.probabilities) is None:
            return False
        used = probabilities[0, np.unique(groups.cohort[0, self._is_followed])]
        return bool(np.allclose(used, used[:1])) and self._are_weights_sound

    @property
    def notes(self) -> list[str]:
        """Whatever qualifies these summaries.

        Returns
        -------
        list of str
        """
        return list(self._notes())

    def _notes(self) -> Iterator[str]:
        if not self.are_arms_comparable:
            yield (
                "The allocation was not the same throughout, so the arms' own medians and rates "
                "only describe: a time trend would confound them. The differences at landmarks are "
                "weighted, and compare concurrently randomized participants."
            )
        if self._data.has_looks:
            yield "The intervals are nominal, and do not allow for the looks."
        if objection := self._data.replay.follow_up_objection:
            yield f"These figures may be biased, as {objection.reason}."

    @cached_property
    def quantile_rows(self) -> list[Quantile]:
        return [row for arm, own in self._arms.items() for row in self._quartiles(arm, own)]

    @cached_property
    def follow_up_rows(self) -> list[Quantile]:
        groups = [(None, self._is_followed), *self._arms.items()] if self._arms else []
        return [row for arm, own in groups for row in self._quartiles(arm, own, reverse=True)]

    @cached_property
    def landmark_rows(self) -> list[Landmark]:
        rows, times = [], self._rounded(self._landmarks)
        for arm, own in self._arms.items():
            curve = KaplanMeier(self._time[own], self._event[own])
            events = np.searchsorted(np.sort(curve.time[curve.event]), times, "right")
            found = (
                curve.at_risk(times),
                events,
                curve.survival(times),
                *curve.limits(times, self._z),
            )
            by_time = zip(*(each.tolist() for each in (self._landmarks, *found)), strict=True)
            rows += [Landmark(time, arm, *cells) for time, *cells in by_time]
        return sorted(rows, key=lambda row: row.time)

    @cached_property
    def difference_rows(self) -> list[Difference]:
        rows = (row for pair in self._data.protocol.contrasts for row in self._differences(pair))
        return sorted(rows, key=lambda row: row.time)

    def summary(self) -> dict[str, Any]:
        """Its part of the JSON."""
        tables: dict[str, list[Any]] = {
            "quantiles": self.quantile_rows,
            "follow_up": self.follow_up_rows,
            "landmarks": self.landmark_rows,
            "differences": self.difference_rows,
        }
        found = {name: [row._asdict() for row in rows] for name, rows in tables.items()}
        return {**found, "are_arms_comparable": self.are_arms_comparable, "notes": self.notes}

    def _quartiles(self, arm: str | None, own: Mask, reverse: bool = False) -> Iterator[Quantile]:
        curve = KaplanMeier(self._time[own], self._event[own] ^ reverse)
        counts = int(own.sum()), int(self._event[own].sum())
        return (Quantile(arm, *counts, each, *curve.quantile(each, self._z)) for each in QUARTILES)

    def _differences(self, pair: Pair) -> Iterator[Difference]:
        arm, versus = (self._data.protocol.arm_names[each] for each in pair)
        curves, doubt = self._concurrent(pair), self._doubt
        why_none = NOBODY if self._data.has_probabilities else NO_PROBABILITIES
        for time in self._landmarks.tolist():
            found = (math.nan,) * 4
            if curves:
                found = rate_difference(*curves, float(self._rounded(time)), self._z)
            note = (BEYOND if curves else why_none) if math.isnan(found[0]) else doubt
            yield Difference(time, arm, versus, *found, note is None, note)

    def _concurrent(self, pair: Pair) -> tuple[KaplanMeier, KaplanMeier] | None:
        if not self._data.has_probabilities:
            return None
        weights, arms = self._data.weights(pair), self._data.groups.rows.arm[0]
        members = [(weights > 0) & (arms == each) for each in pair]
        if not all(own.any() for own in members):
            return None
        arm, versus = (KaplanMeier(self._time[m], self._event[m], weights[m]) for m in members)
        return arm, versus

    @property
    def _doubt(self) -> str | None:
        """Why a difference's interval is not valid, if it is not."""
        reasons = [each.reason for each in self._data.design.objections]
        if not self._are_weights_sound:
            reasons.append("the allocation probabilities do not support weighting")
        return f"not valid, as {reasons[0]}" if reasons else None

    @property
    def _are_weights_sound(self) -> bool:
        """Another fixed ratio than the protocol's does no harm."""
        design = self._data.design
        return design.has_plausible_propensities or not design.adaptive

    @cached_property
    def _is_followed(self) -> Mask:
        return self._data.groups.rows.weight[0] > 0

    @cached_property
    def _arms(self) -> dict[str, Mask]:
        """The members of those that have any follow-up."""
        arms, names = self._data.groups.rows.arm[0], self._data.protocol.arm_names
        found = {name: self._is_followed & (arms == index) for index, name in enumerate(names)}
        return {name: own for name, own in found.items() if own.any()}

    @cached_property
    def _time(self) -> Floats:
        return self._rounded(self._data.groups.rows.exposure[0])

    @cached_property
    def _event(self) -> Mask:
        return self._data.groups.rows.outcome[0] > 0

    @cached_property
    def _landmarks(self) -> Floats:
        protocol = self._data.protocol
        if planned := protocol.analysis.landmarks:
            return np.array(planned)
        return default_landmarks(self._time[self._is_followed], protocol.outcome.unit)

    @property
    def _z(self) -> float:
        return float(critical_deviate(1 - self._data.protocol.analysis.level))

    def _rounded(self, times: Floats | float) -> Floats:
        longest = self._data.groups.rows.exposure.max(initial=0) or 1
        return np.round(times, DIGITS - math.ceil(math.log10(longest)))
