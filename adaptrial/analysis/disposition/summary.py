"""A trial's participant flow, adverse events and protocol deviations, by arm or pooled."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adaptrial.analysis.disposition import incidence
from adaptrial.analysis.disposition.flow import FlowCount, flow_by_arm, pooled_flow
from adaptrial.analysis.disposition.membership import (
    analysis_sets,
    definition_notes,
    definitions,
    safety_set,
)
from adaptrial.base.disposition import Disposition
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol
from adaptrial.protocol.analysis_plan.analysis_sets import SAFETY, definition

Lines = Sequence[Sequence[Any]]

_COLUMNS = {
    "flow": FlowCount._fields,
    "adverse_events": incidence.ADVERSE_EVENT_COLUMNS,
    "protocol_deviations": incidence.DEVIATION_COLUMNS,
}


class DispositionSummary(NamedTuple):
    """Plain values, so that the bundle of an open report can store it."""

    flow: Lines = ()
    adverse_events: Lines = ()
    protocol_deviations: Lines = ()
    set_definitions: Sequence[str] = ()
    set_notes: Sequence[str] = ()
    adverse_event_notes: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        participants: Participants,
        *,
        is_pooled: bool = False,
        is_over: bool = False,
    ) -> "DispositionSummary":
        sets = analysis_sets(protocol, participants)
        each: Sequence[Disposition] = participants.dispositions or ()
        events: Lines = ()
        notes = list[str]()
        if any(own.adverse_events for own in each):
            safety = sets.get(SAFETY) or safety_set(protocol, participants)
            assert safety is not None
            if SAFETY not in sets:
                notes.append(f"Until its flags are given, {definition(SAFETY, None).lower()}")
            events = incidence.adverse_event_rows(protocol, each, safety, is_pooled)
            notes += incidence.adverse_event_notes(each, safety)
        if is_pooled:
            deviations = incidence.deviation_rows(each, np.zeros(len(participants), int), ())
            return cls(pooled_flow(protocol, participants), events, deviations, (), (), notes)
        return cls(
            flow_by_arm(protocol, participants, sets.values(), is_over),
            events,
            incidence.deviation_rows(each, participants.arm, protocol.arm_names),
            definitions(protocol, participants, sets),
            list(definition_notes(protocol, participants)),
            notes,
        )

    def frame(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(list(getattr(self, name)), columns=list(_COLUMNS[name]))

    def to_dict(self) -> dict[str, Any]:
        tables = {
            name: [dict(zip(columns, line, strict=True)) for line in getattr(self, name)]
            for name, columns in _COLUMNS.items()
        }
        return {**self._asdict(), **tables}


class DispositionTables(ABC):
    """What an interim analysis, a final analysis and a pooled summary all tell of participants."""

    @property
    @abstractmethod
    def disposition(self) -> DispositionSummary:
        """The lines of these tables, with the definitions and notes that go with them."""

    @property
    def flow(self) -> pd.DataFrame:
        """The participant flow, by arm as randomized. A `Progress` has only the totals.

        Returns
        -------
        pandas.DataFrame
            The number `n` for each `partition`, `category`, `reason` and `arm`, and with no `arm`
            for all arms together. Each participant is in exactly one row of each partition:
            "randomization", "treatment", "discontinuation", "follow_up", "outcome", and one such as
            "set:per_protocol" for each analysis set. "screening" divides all who were screened, and
            "selection" all who were randomized, if `[data] where` leaves some out. A category that
            nobody is in has no row.
        """
        return self.disposition.frame("flow")

    @property
    def adverse_events(self) -> pd.DataFrame:
        """Treatment-emergent adverse events in the safety set, by the treatment received.

        A `Progress` has only the totals.

        Returns
        -------
        pandas.DataFrame
            Each `category` is "any", "serious", a worst "severity", an "organ_class", a "term" or,
            for its serious events alone, a "serious_term". The last four have a column of that
            name. For each `arm`, and with none for all arms: the number `at_risk`, the
            `participants` with at least one, their `share`, and the `events`. `difference` is the
            crude risk difference from `versus`, with a nominal score interval from `lower` to
            `upper`. It is empty if no event is recorded.
        """
        return self.disposition.frame("adverse_events")

    @property
    def protocol_deviations(self) -> pd.DataFrame:
        """Participants' protocol deviations, by arm as randomized. A `Progress` has the totals.

        Returns
        -------
        pandas.DataFrame
            Each `category` is "any", "major", or one "deviation", which that column names and
            `major` grades. The counts are as in `adverse_events`. It is empty if none is recorded.
        """
        return self.disposition.frame("protocol_deviations")


def has_dispositions(protocol: Protocol, participants: Participants) -> bool:
    """Whether there is more to tell than who has an outcome, and who has withdrawn."""
    told = participants.dispositions or participants.screening or any(participants.unread)
    return bool(told or protocol.analysis.sets)
