"""What pending participants' early outcomes add to each arm's comparison with the control."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask, ratio
from adaptrial.models.early.evidence import EarlyEvidence
from adaptrial.models.early.rows import InformedRows
from adaptrial.models.outcome import Outcome
from adaptrial.models.posteriors.platform import concurrent
from adaptrial.protocol import Protocol


class EarlyGain(NamedTuple):
    """Arrays are (trials, arms)."""

    efficiency: Floats  # the information with the early outcomes, over that of the completers
    shift: Floats  # of the estimated benefit, in its standard errors with the early outcomes

    @classmethod
    def of(
        cls, view: Protocol, rows: InformedRows, control: Mask, covariates: Collection[str]
    ) -> "EarlyGain":
        """For a statistic on the view's endpoint that is adjusted for these covariates."""
        gain = _compared(view.outcome, rows, covariates, control)
        for arm in view.model.concurrent_arms:
            own = _compared(view.outcome, concurrent(rows, arm), covariates, control)
            gain.efficiency[:, arm], gain.shift[:, arm] = own.efficiency[:, arm], own.shift[:, arm]
        return gain

    def informed(self, z: Floats) -> Floats:
        """From the z statistic of the completers."""
        return z * np.sqrt(self.efficiency) + self.shift


def _compared(
    outcome: Outcome, rows: InformedRows, covariates: Collection[str], control: Mask
) -> EarlyGain:
    def of_control(values: Floats) -> Floats:
        return values.sum(axis=1, keepdims=True, where=control)

    shift, count, variance = EarlyEvidence(outcome, rows, covariates).of_whole_arms()
    before, after = (ratio(variance, each) for each in (rows.count, count))
    before, after = before + of_control(before), after + of_control(after)
    benefit = outcome.direction * ratio(shift - of_control(shift), np.sqrt(after))
    return EarlyGain(np.nan_to_num(ratio(before, after), nan=1.0), np.nan_to_num(benefit))
