"""Sufficient statistics by arm, which each update brings forward from the one before.

They are exact fractions. So a corrected value leaves no trace, and their order does not matter.
"""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from operator import add, sub
from typing import NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.conduct.audit.participants import participants_of
from adaptrial.conduct.commands.draws import usual_inferences
from adaptrial.conduct.storage.entries import VACATING, Entry
from adaptrial.conduct.storage.records import Participant
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.stretches import participants_in
from adaptrial.conduct.storage.summaries import SPAN
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.data.events_only import could_be_only_events
from adaptrial.data.follow_up import is_awaited
from adaptrial.engine.events import Event
from adaptrial.engine.source import SummedSource
from adaptrial.engine.state import Cohort, State
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.outcome.summed import SummedOutcome
from adaptrial.models.rows import ObservedData
from adaptrial.models.statistics import Statistics
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.early_outcomes import informing

NAME = "the outcomes by arm"  # of their summary


class ArmSums(NamedTuple):
    randomized: Fraction
    awaited: Fraction
    outcomes: Fraction
    zeros: Fraction
    total: Fraction
    squares: Fraction  # about zero

    @classmethod
    def of(cls, outcome: Floats, awaited: int) -> Self:
        counts = Counter(outcome[~np.isnan(outcome)].tolist())
        powers = (sum(Fraction(x) ** k * n for x, n in counts.items()) for k in (1, 2))
        return cls(*map(Fraction, (len(outcome), awaited, counts.total(), counts[0], *powers)))

    def plus(self, other: "ArmSums") -> "ArmSums":
        return ArmSums(*map(add, self, other))

    def minus(self, other: "ArmSums") -> "ArmSums":
        return ArmSums(*map(sub, self, other))

    def moments(self) -> tuple[float, float, float]:
        """The count, the mean, and the sum of squares about it."""
        mean = self.total / (self.outcomes or 1)
        return float(self.outcomes), float(mean), float(self.squares - mean * self.total)


@dataclass(frozen=True)
class RunningSums:
    """Of the endpoint that the allocation follows."""

    protocol: Protocol
    arms: list[ArmSums]

    @classmethod
    def of(cls, ledger: LedgerView, participants: Iterable[Participant]) -> Self:
        protocol = ledger.protocol
        found = participants_of(ledger.with_only(participants))
        found = found.for_endpoint(protocol.allocation_endpoint)
        arms = (found.arm == arm for arm in range(len(protocol.arms)))
        awaited = is_awaited(found)
        return cls(protocol, [ArmSums.of(found.outcome[m], int(awaited[m].sum())) for m in arms])

    @classmethod
    def for_update(cls, ledger: LedgerView) -> Self | None:
        """None if it has to read the rows, or if those are as quick to come by."""
        if not isinstance(ledger, StoredView) or ledger.last.number < SPAN:
            return None
        if not _needs_only_sums(ledger.protocol):
            return None
        sums = cls._brought_forward(ledger)
        ledger.keep(NAME, ledger.last, sums.to_text())
        return sums

    @classmethod
    def _brought_forward(cls, ledger: StoredView) -> Self:
        """They begin afresh after an entry that may change what is summed, or over whom."""
        kept = ledger.summary(NAME)
        since = ledger.history(after=kept.number) if kept else []
        is_vacated = any(isinstance(each, Entry) and each.kind in VACATING for each in since)
        if kept is None or kept.number < ledger.state.design.protocol_entry or is_vacated:
            return cls.of(ledger, ledger.in_memory().participants.values())
        arms = [ArmSums(*map(Fraction, each)) for each in json.loads(kept.text)]
        if changed := participants_in(since).values():
            earlier = (each for each in changed if each.assignment_entry <= kept.number)
            before = (ledger.participant(each.identity, upto=kept.number) for each in earlier)
            added, removed = cls.of(ledger, changed), cls.of(ledger, filter(None, before))
            arms = list(map(ArmSums.minus, map(ArmSums.plus, arms, added.arms), removed.arms))
        return cls(ledger.protocol, arms)

    def to_text(self) -> str:
        return json.dumps(self.arms, default=str)

    def could_be_only_events(self) -> bool:
        """In the trial or on an arm. If so, it takes their order to tell."""
        endpoint = self.protocol.allocation_endpoint
        return self.protocol.outcomes[endpoint].sums_to_events and any(
            could_be_only_events(
                int(each.outcomes),
                int(each.zeros),
                int(each.awaited),
                is_primary=endpoint == PRIMARY_ENDPOINT,
            )
            for each in (reduce(ArmSums.plus, self.arms), *self.arms)
        )

    def statistics(self) -> Statistics:
        family = self.protocol.outcomes[self.protocol.allocation_endpoint]
        assert isinstance(family, SummedOutcome)
        found = family.from_moments(*np.array([arm.moments() for arm in self.arms]).T[:, None])
        return found.mapped(np.rint) if family.is_indicator else found


def _needs_only_sums(protocol: Protocol) -> bool:
    if protocol.allocation.discounting or protocol.is_platform or informing(protocol):
        return False
    inference = usual_inferences(protocol, is_real=False)[protocol.allocation_endpoint].quick
    return isinstance(inference.model.outcome, SummedOutcome) and not inference.reads_rows


class SummedUpdate(SummedSource):
    """The source of one update, which reads no other endpoint."""

    trials = 1

    def __init__(self, sums: RunningSums, event: Event, inferences: ByEndpoint[Inference]) -> None:
        self.sums, self.events, self.inferences = sums, [event], inferences

    def enroll(self, index: int, state: State) -> list[Cohort]:
        count = np.array([[arm.randomized for arm in self.sums.arms]], float)
        return [Cohort(state.trials, state.allocation, count)]

    def observed(self, index: int, state: State, entered: list[Cohort]) -> ByEndpoint[ObservedData]:
        endpoint = self.sums.protocol.allocation_endpoint
        return ByEndpoint({**state.endpoints, endpoint: self.sums.statistics()})
