"""Plain descriptions of participants: at baseline, and over their follow-up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.subgroups.factors import characteristics_of
from adaptrial.analysis.summaries.trial_history import as_date
from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.spec import Number, inside, parse
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.decisions.status import STATUSES
from adaptrial.models.frequentist.kaplan_meier import KaplanMeier
from adaptrial.models.rows import Rows

MOST_STAGES = 5
MOST_STEPS = 400  # of a curve
_CURVE_COLUMNS = ["arm", "time", "at_risk", "survival"]
_Times = Annotated[
    tuple[Annotated[Number, Field(ge=0)], ...], Field(min_length=1, max_length=MOST_STEPS)
]


@dataclass(frozen=True, repr=False, eq=False)
class ParticipantSummary:
    """Descriptive statistics of a trial's participants, by the arm to which they were randomized.

    It is the `participants` of an interim or a final analysis.

    References
    ----------
    - Dimairo, M. et al. (2020). The Adaptive designs CONSORT Extension (ACE) statement: a checklist
      with explanation and elaboration guideline for reporting randomised trials that use an
      adaptive design. *BMJ*.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> int(at.interim(protocol, data.head(150)).participants.flow["analyzed"].sum())
    150
    """

    _replay: Replay
    _rows: Callable[[], Rows]  # that the analysis saw

    @property
    def randomized(self) -> int:
        return len(self._replay.participants)

    @property
    def characteristics(self) -> list[str]:
        """The baseline characteristics that the data contain."""
        return list(self._replay.participants.baseline)

    @property
    def stages(self) -> list[str]:
        """At most five stages of enrollment that end at looks, named by participants' numbers."""
        return _enrollment_stages(self._replay)[1]

    @property
    def flow(self) -> pd.DataFrame:
        """The counts of a CONSORT flow diagram.

        Returns
        -------
        pandas.DataFrame
            A row for each arm, with its `status`, the numbers `randomized`, `analyzed`, `missing`
            and `withdrawn`, its `total_outcome`, and the dates of its first and last enrollment.
        """
        replay = self._replay
        participants, days, rows = replay.participants, replay.days_enrolled, []
        for arm, name in enumerate(replay.protocol.arm_names):
            own = participants.arm == arm
            seen = own & participants.has_outcome
            dated = days is not None and own.any()
            rows.append(
                {
                    "arm": name,
                    "status": STATUSES[replay.state.trial_status.arms[0, arm]],
                    "randomized": int(own.sum()),
                    "analyzed": int(seen.sum()),
                    "missing": int((own & ~seen).sum()),
                    "withdrawn": np.nan
                    if participants.withdrawn is None
                    else participants.withdrawn[own].sum(),
                    "total_outcome": float(participants.outcome[seen].sum()),
                    "first_enrolled": as_date(days[own].min()) if dated else None,  # type: ignore[index]
                    "last_enrolled": as_date(days[own].max()) if dated else None,  # type: ignore[index]
                }
            )
        return pd.DataFrame(rows)

    @property
    def outcomes(self) -> pd.DataFrame:
        """The outcomes that the analysis saw, with no weights or adjustment.

        Returns
        -------
        pandas.DataFrame
            A row for each `arm`, with the outcomes `n`, those `missing` or pending, and their
            `mean` and `sd`. Where outcomes count `events`, it has those and their `rate` for
            each unit of exposure or follow-up.
        """
        protocol, rows = self._replay.protocol, self._rows()
        count, mean = rows.count, rows.average(rows.outcome)
        squares = rows.total((rows.outcome - rows.own(np.nan_to_num(mean))) ** 2)
        events = np.where(protocol.outcome.sums_to_events, rows.totals(), np.nan)
        exposure = rows.total(rows.exposure)
        columns = {
            "n": count.astype(int),
            "missing": (replace(rows, weight=rows.size).count - count).astype(int),
            "mean": np.where(count > 0, mean, np.nan),
            "sd": np.sqrt(squares / np.where(count > 1, count - 1, np.nan)),
            "events": events,
            "rate": events / np.where(exposure > 0, exposure, np.nan),
        }
        names = protocol.arm_names[: rows.arms]
        return pd.DataFrame({"arm": names, **{name: each[0] for name, each in columns.items()}})

    @property
    def levels(self) -> pd.DataFrame:
        """The same outcomes, counted by level.

        Returns
        -------
        pandas.DataFrame
            For each `level` and `arm`, the number `n` and its `share` of the arm's outcomes. It is
            empty unless the endpoint is ordinal.
        """
        protocol, rows, found = self._replay.protocol, self._rows(), list[tuple[object, ...]]()
        names = protocol.arm_names[: rows.arms]
        for score, level in protocol.outcome.labels.items():
            by_arm = zip(
                names, rows.total(1.0 * (rows.outcome == score))[0], rows.count[0], strict=True
            )
            found += [
                (level, arm, int(n), n / total if total else np.nan) for arm, n, total in by_arm
            ]
        return pd.DataFrame(found, columns=["level", "arm", "n", "share"])

    @property
    def baseline(self) -> pd.DataFrame:
        """Baseline characteristics by arm.

        Returns
        -------
        pandas.DataFrame
            For each `group` and `characteristic`, the `mean` and `sd` of a number, or the `count`
            and `share` of each `level`. The row with no characteristic counts the group.
        """
        replay = self._replay
        return baseline(
            characteristics_of(replay), replay.participants.arm, replay.protocol.arm_names
        )

    @property
    def baseline_by_stage(self) -> pd.DataFrame:
        """Baseline characteristics in up to five stages of enrollment, which end at looks.

        Returns
        -------
        pandas.DataFrame
            As `baseline`.
        """
        return baseline(characteristics_of(self._replay), *_enrollment_stages(self._replay))

    @property
    def baseline_by_arm_and_stage(self) -> pd.DataFrame:
        """Baseline characteristics by arm within each of those stages.

        Returns
        -------
        pandas.DataFrame
            As `baseline`, with `arm` and `stage` in place of `group`.
        """
        participants, arms = self._replay.participants, self._replay.protocol.arm_names
        stage, stages = _enrollment_stages(self._replay)
        groups = pd.MultiIndex.from_product([arms, stages], names=["arm", "stage"])
        group = participants.arm * len(stages) + stage
        frame = baseline(characteristics_of(self._replay), group, range(len(groups)))
        return groups.to_frame(index=False).join(frame.set_index("group"))

    def kaplan_meier(self, times: Sequence[float] | None = None) -> pd.DataFrame:
        """Each arm's Kaplan–Meier curve. It is not weighted, so it describes and does not test.

        Parameters
        ----------
        times : sequence of float, optional
            Where to evaluate it. By default at up to 400 of its own steps.

        Returns
        -------
        pandas.DataFrame
            With `arm`, `time`, `at_risk` and `survival`, which is NaN past the arm's follow-up. It
            is empty unless the endpoint is a time to an event.

        References
        ----------
        - Kaplan, E. L. and Meier, P. (1958). Nonparametric estimation from incomplete observations.
          *Journal of the American Statistical Association*.
        """
        protocol = self._replay.protocol
        rows = self._rows()
        times_at_risk = protocol.outcome.follow_up.times_at_risk(rows)
        if times_at_risk is None or not times_at_risk.any():
            return pd.DataFrame(columns=_CURVE_COLUMNS)
        at = None if times is None else np.array(inside("times", parse, _Times, list(times)))
        return _kaplan_meier(rows, protocol.arm_names[: rows.arms], at)


def _enrollment_stages(replay: Replay) -> tuple[Integers, list[str]]:
    """Each participant's, and their names. They end at looks, and at few of them."""
    size, after_looks = len(replay.participants), replay.looks_in_effect
    cuts = np.cumsum(np.unique(after_looks, return_counts=True)[1])[:-1]
    if len(cuts) >= MOST_STAGES:
        even = np.arange(1, MOST_STAGES) * size / MOST_STAGES
        cuts = np.unique(cuts[np.abs(cuts[:, None] - even).argmin(axis=0)])
    stage = np.searchsorted(np.sort(after_looks)[cuts], after_looks, side="right")
    numbers = (np.flatnonzero(stage == each) + 1 for each in range(len(cuts) + 1))
    return stage, [f"{own[0]:,} to {own[-1]:,}" for own in numbers]


def baseline(
    columns: Mapping[str, CovariateColumn], group: Integers, names: Sequence[object]
) -> pd.DataFrame:
    """For each group: its size, a number's mean and SD, and each category's count and share."""
    rows: list[tuple[object, ...]] = []
    for index, name in enumerate(names):
        own = group == index
        size = int(own.sum())
        rows.append((name, None, None, size, np.nan, np.nan, np.nan))
        for characteristic, column in columns.items():
            rows += [(name, characteristic, *cells) for cells in _described(column, own, size)]
    return pd.DataFrame(
        rows, columns=["group", "characteristic", "level", "count", "share", "mean", "sd"]
    )


def _described(column: CovariateColumn, own: np.ndarray, size: int) -> Iterator[tuple[object, ...]]:
    values = column.values[own]
    known, whole = values[~np.isnan(values)], size or np.nan
    if column.levels is None:
        mean = known.mean() if known.size else np.nan
        yield None, len(known), np.nan, mean, known.std(ddof=1) if known.size > 1 else np.nan
    for level, label in enumerate(column.labels or column.levels or ()):
        count = int((known == level).sum())
        yield label, count, count / whole, np.nan, np.nan
    if np.isnan(column.values).any():
        yield "(missing)", size - len(known), (size - len(known)) / whole, np.nan, np.nan


def _kaplan_meier(rows: Rows, names: Sequence[str], times: Floats | None) -> pd.DataFrame:
    """Each arm's unweighted curve, at `times` or else at its own steps. NaN past its follow-up."""
    frames = []
    for arm, name in enumerate(names):
        own = (rows.arm[0] == arm) & (rows.weight[0] > 0)
        time, event = rows.exposure[0, own], rows.outcome[0, own] > 0
        if not own.any():
            continue
        at = np.unique(np.r_[0, time[event], time.max()]) if times is None else times
        at = at[np.unique(np.linspace(0, len(at) - 1, MOST_STEPS).astype(int))]
        curve = KaplanMeier(time, event)
        columns = {
            "arm": name,
            "time": at,
            "at_risk": curve.at_risk(at),
            "survival": curve.survival(at),
        }
        frames.append(pd.DataFrame(columns))
    nothing = pd.DataFrame(columns=_CURVE_COLUMNS)
    return pd.concat(frames, ignore_index=True) if frames else nothing
