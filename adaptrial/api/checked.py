"""A look or an analysis, together with the checks of its model."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from adaptrial.analysis import Sensitivity
from adaptrial.analysis.fitted import checks_table
from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.sensitivity import why_no_sensitivity
from adaptrial.base.display import Block, Result, as_json


@dataclass(frozen=True, repr=False, eq=False)
class Checked(Result):
    result: TrialResult
    predictive: pd.DataFrame
    sensitivity: Sensitivity | str  # or why there is none

    @classmethod
    def of(cls, result: TrialResult, effect: float | None) -> "Checked":
        sensitivity = why_no_sensitivity(result._replay) or result.sensitivity(effect)
        return cls(result, result.predictive_checks(), sensitivity)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.result.to_dict(),
            "predictive_checks": as_json(self.predictive.to_dict("records")),
            "sensitivity": None
            if isinstance(self.sensitivity, str)
            else self.sensitivity.to_dict(),
        }

    def blocks(self) -> list[Block]:
        other = self.sensitivity
        priors = (
            [f"No other priors are tried, as {other}"] if isinstance(other, str) else other.blocks()
        )
        return [*self.result.blocks(), *checks_table(self.predictive), *priors]
