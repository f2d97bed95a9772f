"""An analysis's descriptive tables, under the arms' codes and in their order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, product
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.analysis.coded.codes import Codes, masked
from adaptrial.analysis.disposition import incidence
from adaptrial.analysis.disposition.flow import FlowCount
from adaptrial.analysis.disposition.summary import DispositionSummary, Lines
from adaptrial.analysis.progress import tells_the_arm
from adaptrial.analysis.replay.pending import is_follow_up_over
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.descriptive import ParticipantSummary
from adaptrial.base.arrays import Floats, Integers
from adaptrial.data.participants import Participants


def by_code(frame: pd.DataFrame, codes: Codes, column: str = "arm") -> pd.DataFrame:
    """Each arm's rows keep their order."""
    places = {arm: place for place, arm in enumerate(codes)}
    frame = frame.sort_values(column, key=lambda arms: arms.map(places), kind="stable")
    return frame.assign(**{column: frame[column].map(codes)}).reset_index(drop=True)


@dataclass(frozen=True, repr=False, eq=False)
class CodedParticipants(ParticipantSummary):
    """The tables that a coded report shows."""

    _codes: Codes

    @classmethod
    def of(cls, summary: ParticipantSummary, codes: Codes) -> "CodedParticipants":
        return cls(summary._replay, summary._rows, codes)

    @property
    def characteristics(self) -> list[str]:
        """Without any that follows the arm, as a dose or a kit's number would."""
        columns, arm = self._replay.participants.baseline, self._replay.participants.arm
        return [name for name, own in columns.items() if not _follows(own.values, arm)]

    @property
    def flow(self) -> pd.DataFrame:
        return by_code(super().flow[["arm", "randomized", "analyzed", "missing"]], self._codes)

    @property
    def outcomes(self) -> pd.DataFrame:
        return by_code(super().outcomes, self._codes)

    @property
    def levels(self) -> pd.DataFrame:
        return by_code(super().levels, self._codes)

    @property
    def baseline(self) -> pd.DataFrame:
        frame = super().baseline
        names = frame["characteristic"]
        return by_code(frame[names.isna() | names.isin(self.characteristics)], self._codes, "group")

    def kaplan_meier(self, times: Sequence[float] | None = None) -> pd.DataFrame:
        return by_code(super().kaplan_meier(times), self._codes)


def _follows(values: Floats, arm: Integers) -> bool:
    """Whether they, or their being missing, set any one arm apart."""
    splits = [arm, *((arm == each) * 1 for each in np.unique(arm))]
    return any(tells_the_arm(*pair) for pair in product((values, np.isnan(values) * 1.0), splits))


def coded_disposition(run: Replay, codes: Codes) -> DispositionSummary:
    """Free text can tell of a treatment in any words, so only adverse events keep theirs."""
    participants = _with_masked_terms(run.participants, run.protocol.arm_names)
    found = DispositionSummary.of(run.protocol, participants, is_over=is_follow_up_over(run))
    uncompared = incidence.RiskDifference()  # which would be against the control
    events = [(*line[: -len(uncompared)], *uncompared) for line in found.adverse_events]
    deviations = [line for line in found.protocol_deviations if line[0] != "deviation"]
    return DispositionSummary(
        flow=_coded_lines(_without_reasons(found.flow), FlowCount._fields, codes),
        adverse_events=_coded_lines(events, incidence.ADVERSE_EVENT_COLUMNS, codes),
        protocol_deviations=_coded_lines(deviations, incidence.DEVIATION_COLUMNS, codes),
        adverse_event_notes=found.adverse_event_notes,
    )


def _with_masked_terms(participants: Participants, arms: Sequence[str]) -> Participants:
    """Before they are counted, so that terms which then read alike are one."""
    mask = cache(lambda text: text and masked(text, arms))
    dispositions = [
        own._replace(
            adverse_events=tuple(
                event._replace(term=mask(event.term), organ_class=mask(event.organ_class))
                for event in own.adverse_events
            )
        )
        for own in participants.dispositions or ()
    ]
    return replace(participants, dispositions=dispositions or None)


def _without_reasons(flow: Lines) -> Iterator[FlowCount]:
    counts = Counter[FlowCount]()
    for row in map(FlowCount._make, flow):
        counts[row._replace(reason=None, n=0)] += row.n
    return (row._replace(n=n) for row, n in counts.items())


def _coded_lines(lines: Iterable[Sequence[Any]], columns: Sequence[str], codes: Codes) -> Lines:
    """The cells before the arm say what a line counts. The line of all arms stays last."""
    at, found = list(columns).index("arm"), []
    for kind, alike in groupby(lines, lambda line: tuple(line[:at])):
        by_arm = {line[at]: line[at + 1 :] for line in alike}
        found += [(*kind, codes[arm], *by_arm[arm]) for arm in codes if arm in by_arm]
        found.append((*kind, None, *by_arm[None]))
    return found
