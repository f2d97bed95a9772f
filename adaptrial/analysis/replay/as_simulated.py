"""Replaying a simulated trial, whose looks were not fitted as a real trial's are.

A simulation approximates the posterior that a real look samples, so a verdict that lies near its
threshold may differ. The data are then those of a trial that took the simulation's verdict.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.errors import DataError
from adaptrial.models.inference import Inference
from adaptrial.protocol import Protocol

SIMULATED_BY = "adaptrial.simulated_by"  # in a DataFrame's `attrs`: a fingerprint, and a method


def marked(frame: pd.DataFrame, protocol: Protocol, inferences: list[Inference]) -> pd.DataFrame:
    """With the simulation's method, if a real trial would use another."""
    for each in inferences:
        if each.method != Inference.usual(each.model, is_real=True):
            frame.attrs[SIMULATED_BY] = [protocol.fingerprint, each.method]
    return frame


def as_simulated(
    protocol: Protocol, data: object, asked: str | None, replay_by: Callable[[str | None], Replay]
) -> tuple[Replay, str | None]:
    """The replay, and the approximation that gives it again."""
    mark = data.attrs.get(SIMULATED_BY) if isinstance(data, pd.DataFrame) else None
    if asked is not None or mark is None or mark[0] != protocol.fingerprint:
        return replay_by(asked), asked
    try:
        simulated = replay_by(mark[1])
    except DataError:  # they are no longer the simulation's data
        return replay_by(None), None
    try:
        usual = replay_by(None)
    except DataError:
        return simulated, mark[1]
    return (usual, None) if _verdicts(usual) == _verdicts(simulated) else (simulated, mark[1])


def _verdicts(run: Replay) -> list[list[object]]:
    statuses = (step.after.trial_status for step in run.looks)
    parts = ((s.arms, s.control, s.superior, s.reason, s.is_enrolling) for s in statuses)
    return [[np.asarray(part).tolist() for part in each] for each in parts]
