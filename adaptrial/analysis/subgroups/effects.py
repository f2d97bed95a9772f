"""The primary analysis within the levels of one factor, and its test of interaction."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.estimation.estimates import Row, absent, rows_of
from adaptrial.analysis.estimation.subset import subset_estimator
from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.base.arrays import Mask
from adaptrial.base.prose import listing
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.estimator import Design
from adaptrial.estimators.heterogeneity import FEWEST, heterogeneity

EVERYONE, MISSING = "(all)", "(missing)"
LACKS_VALUE = "those who lack the factor are counted, and not compared"
NEEDED = f"{FEWEST} participants and a finite confidence limit"
NO_OUTCOMES = "nobody in the level has an outcome"


class Effect(NamedTuple):
    factor: str
    level: str
    arm: str
    versus: str
    n_arm: int
    events_arm: float
    n_versus: int
    events_versus: float
    scale: str
    estimate: float
    lower: float
    upper: float
    valid: bool
    note: str | None


class Interaction(NamedTuple):
    factor: str
    arm: str
    versus: str
    scale: str
    statistic: float
    df: int
    p_value: float
    valid: bool
    note: str | None


class Level:
    """Some participants, and their contrasts in the protocol's order."""

    def __init__(
        self,
        data: WeightedData,
        members: Mask,
        why_not: str | None = None,
        estimate: Callable[[ParticipantGroups, Design, Mask], ConcurrentIpw] = subset_estimator,
    ) -> None:
        self.data, self.members = data, members
        protocol, names = data.protocol, data.protocol.arm_names
        targets = [(names[arm], names[versus]) for arm, versus in protocol.contrasts]
        has_outcomes = data.groups.rows.weight[0, members].any()
        self.estimator: ConcurrentIpw | None = None
        if why := why_not or (None if has_outcomes else NO_OUTCOMES):
            self.rows = [absent("", *each, protocol.scale, math.nan, why) for each in targets]
        else:
            self.estimator = estimate(data.groups, data.design, members)
            self.rows = list(rows_of(protocol, "", self.estimator, protocol.scale, targets))

    @cached_property
    def compared(self) -> Mask:
        """(contrasts, participants): the members who have an outcome, and could have got either."""
        arm, pairs = self.data.groups.rows.arm[0], self.data.protocol.contrasts
        weights = np.array([self.data.weights(pair) * np.isin(arm, pair) for pair in pairs])
        return self.members & (weights > 0)

    def effects(self, factor: str, name: str) -> Iterator[Effect]:
        pairs = self.data.protocol.contrasts
        for pair, is_compared, row in zip(pairs, self.compared, self.rows, strict=True):
            arm, versus = (self._counts(is_compared, each) for each in pair)
            found = row.scale, row.estimate, row.lower, row.upper, row.valid, row.note
            yield Effect._make((factor, name, row.arm, row.versus, *arm, *versus, *found))

    def _counts(self, is_compared: Mask, arm: int) -> tuple[int, float]:
        rows, has_events = self.data.groups.rows, self.data.protocol.outcome.sums_to_events
        outcomes = rows.outcome[0, is_compared & (rows.arm[0] == arm)]
        return len(outcomes), float(outcomes.sum()) if has_events else math.nan


def interactions(factor: str, levels: Mapping[str, Level]) -> Iterator[Interaction]:
    """One for each contrast. At least one level has outcomes."""
    estimators = {name: level.estimator for name, level in levels.items() if level.estimator}
    first = levels[next(iter(estimators))].rows
    scale = first[0].scale
    sizes = np.array([levels[name].compared.sum(axis=1, keepdims=True) for name in estimators])
    tests = heterogeneity([each.inference(scale) for each in estimators.values()], sizes, scale)
    for index, row in enumerate(first):
        included = np.compress(tests.is_included[:, index, 0], list(estimators)).tolist()
        left_out = [n for n, level in levels.items() if n not in included and level.members.any()]
        df, own = int(tests.df[index, 0]), [levels[name].rows[index] for name in included]
        test = float(tests.statistic[index, 0]), df, float(tests.p_value[index, 0])
        valid = df > 0 and all(each.valid for each in own)
        note = _note(own, left_out)
        yield Interaction(factor, row.arm, str(row.versus), scale, *test, valid, note)


def _note(included: list[Row], left_out: list[str]) -> str | None:
    if len(included) < 2:
        return f"no test, as it needs two levels that have {NEEDED}"
    if not all(row.valid for row in included):
        return "the test is not valid, as a level's interval is not"
    if left_out:
        return f"the test leaves out {listing(left_out)}, as a level needs {NEEDED}"
    return None
