"""One endpoint by code. Every pair of groups is compared alike, so none shows as the control."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adaptrial.analysis.coded.codes import Codes
from adaptrial.analysis.coded.tables import CodedParticipants, by_code
from adaptrial.analysis.estimation.estimates import rows_of
from adaptrial.analysis.estimation.subset import subset_estimator
from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.summaries.endpoint_summary import EndpointSummary, stands_at_look
from adaptrial.analysis.survival.result import Quantile

MOST_GROUPS = 12  # whose pairs are compared


class Contrast(NamedTuple):
    arm: str
    versus: str
    scale: str
    estimate: float
    lower: float
    upper: float
    p_value: float  # two-sided
    valid: bool


@dataclass(frozen=True, repr=False, eq=False)
class CodedEndpoint:
    _summary: EndpointSummary
    _codes: Codes

    @property
    def name(self) -> str:
        return self._summary.name

    @property
    def horizon(self) -> float | None:
        return self._summary.horizon

    @property
    def participants(self) -> CodedParticipants:
        return CodedParticipants.of(self._summary.participants, self._codes)

    @property
    def quantiles(self) -> pd.DataFrame:
        """Of its Kaplan–Meier curves, if it has any."""
        survival = self._summary.survival
        rows = survival.quantile_rows if survival else []
        return by_code(pd.DataFrame(rows, columns=list(Quantile._fields)), self._codes)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """No prior enters them, as one may differ between the arms."""
        return pd.DataFrame(self._contrasts(), columns=list(Contrast._fields))

    def _contrasts(self) -> Iterator[Contrast]:
        view, codes = self._summary.run.protocol, self._codes
        counts = {own.arm: own.n for own in self._summary.arms}
        arms = [arm for arm in codes if counts[arm]]
        if not 2 <= len(arms) <= MOST_GROUPS:
            return
        data = WeightedData.at_look(self._summary.run, is_cut=stands_at_look(self._summary.run))
        if not data.has_probabilities:
            return
        design = replace(data.design, pairs=list(combinations(map(view.arm_names.index, arms), 2)))
        estimator = subset_estimator(
            data.groups, design, np.ones(len(data.replay.participants), bool)
        )
        targets = list(combinations((codes[arm] for arm in arms), 2))
        for row in rows_of(view, "", estimator, view.scale, targets):
            yield Contrast._make(getattr(row, name) for name in Contrast._fields)

    def to_dict(self) -> dict[str, Any]:
        tables = {
            "outcomes": self.participants.outcomes,
            "contrasts": self.contrasts,
            "quantiles": self.quantiles,
        }
        return {name: frame.to_dict("records") for name, frame in tables.items()}
