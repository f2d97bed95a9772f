"""A ledger as the analysis reads a trial: with the looks, cuts and allocations that really were."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from adaptrial.analysis.replay.recorded import (
    all_sums,
    further_inferences,
    rows_by_endpoint,
)
from adaptrial.analysis.replay.trial import LedgerRecord
from adaptrial.base.arrays import Integers
from adaptrial.base.errors import LedgerError
from adaptrial.conduct.audit import dispositions
from adaptrial.conduct.audit.as_recorded import NOTHING_WITHHELD, Withheld, as_recorded
from adaptrial.conduct.audit.dating import Datings
from adaptrial.conduct.audit.disclosure import Disclosures
from adaptrial.conduct.audit.ledger_replay import LedgerReplay
from adaptrial.conduct.audit.participants import (
    described_columns,
    flags_of,
    participants_of,
)
from adaptrial.conduct.audit.remarks import remarks_on
from adaptrial.conduct.audit.times import Times, dated
from adaptrial.conduct.commands import steps
from adaptrial.conduct.commands.dispatch import ROUTINE, command_in, command_type
from adaptrial.conduct.commands.imports import Reconcile
from adaptrial.conduct.commands.look import Looked, repeated_step
from adaptrial.conduct.commands.randomize import Randomized
from adaptrial.conduct.committee.cut_view import CutView, before_cut
from adaptrial.conduct.committee.minutes import Minutes
from adaptrial.conduct.outside.late_imports import Intervention, count_by_dates
from adaptrial.conduct.storage.codec import JsonObject, from_json
from adaptrial.conduct.storage.entries import Entry, legible
from adaptrial.conduct.storage.records import Counts, LedgerState
from adaptrial.conduct.storage.stretches import (
    Part,
    Stretch,
    end_of,
)
from adaptrial.conduct.storage.view import InMemoryView, OwnFunction
from adaptrial.data.columns.propensities import Log
from adaptrial.data.cut import AsOf
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event
from adaptrial.engine.step import Step
from adaptrial.engine.table.allocation_record import AllocationRecord
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.rows import ObservedData


@dataclass
class LedgerReplayer:
    """Follows the entries. With `repeats_looks`, it takes each look's step again on its own cut."""

    times: Times
    model: OwnFunction = None
    repeats_looks: bool = True
    withheld: Withheld = NOTHING_WITHHELD  # from an export
    ledger: InMemoryView = field(init=False)
    head: str = ""  # of the last entry that it rests on
    allocations: list[list[float]] = field(default_factory=list)
    period: list[int] = field(default_factory=list)  # of each assignment, in order of entries
    version_periods: dict[int, int] = field(default_factory=dict)  # for another system's
    probabilities: list[list[float]] = field(default_factory=list)  # where each has their own
    events: list[Event] = field(default_factory=list)
    counts_at: dict[Event, Counts] = field(default_factory=dict)
    looked: list[Looked] = field(default_factory=list)  # of each look that is in force
    steps: list[Step] = field(default_factory=list)
    looks_as_recorded: list[int] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    interventions: dict[int, Intervention] = field(default_factory=dict)  # by their remarks' places
    stages: dict[str, int] | None = None  # as in `LedgerReplay`, by identity
    at_last_look: Participants | None = None
    seen_at_last_look: list[str] = field(default_factory=list)  # the identities of those
    current_look: int | None = None  # the latest, if nothing that matters has happened since
    is_off_plan: bool = False  # so that it could end otherwise than by its rules
    has_closed_arm: bool = False  # by hand, which leaves the other arms' rules as they were
    is_redesigned: bool = False  # so that the protocol alone would not assign it again
    corrections: int = 0
    reconciled: list[Reconcile] = field(default_factory=list)  # those that accepted mismatches
    look_times: dict[int, str] = field(default_factory=dict)
    disclosures: Disclosures = field(init=False)
    as_of: AsOf = None
    entered_late: list[str] = field(default_factory=list)  # who has data from after that date
    cut_notes: list[str] = field(default_factory=list)  # on what a data cut cannot place
    minutes: Minutes = field(default_factory=Minutes)
    cut_date: str | None = None  # if it has only the data of a committee's pending cut

    @classmethod
    def of(cls, history: Sequence[Part], model: OwnFunction) -> "LedgerReplayer":
        """For the data alone: no look is taken again."""
        return cls(Times.of(dated(*history)), model, repeats_looks=False).follow(history)

    def follow(self, history: Iterable[Part]) -> "LedgerReplayer":
        """Its routine entries have to be in stretches."""
        self.ledger, self.disclosures = InMemoryView(model=self.model), Disclosures(self.times)
        for part in history:
            self.ledger.now, self.head = end_of(part).content.counts.now, end_of(part).hash
            if isinstance(part, Stretch):
                self._follow_stretch(part)
            else:
                self._follow_entry(part)
        count_by_dates(self)
        return self

    def _follow_stretch(self, stretch: Stretch) -> None:
        if any(command_type(kind).outdates_look for kind in stretch.kinds):
            self.current_look = None
        self.add_assignments(stretch.assignments)
        self.corrections += stretch.corrections
        self.ledger.extend(stretch)

    def _follow_entry(self, entry: Entry) -> None:
        command, state = command_in(entry), entry.content.state
        assert entry.kind not in ROUTINE
        if command.outdates_look:
            self.current_look = None
        command.replay(entry, self)
        self.ledger.add(entry)
        if state and not command.keeps_allocation:
            self.allocations.append(state.allocation)

    def add_assignments(self, results: Sequence[JsonObject]) -> None:
        self.period += [len(self.allocations) - 1] * len(results)
        if self.ledger.state.design.is_covariate_adjusted:
            self.probabilities += [from_json(Randomized, each).probabilities for each in results]

    def add_event(self, event: Event) -> None:
        self.events.append(event)
        self.counts_at[event] = self.ledger.counts

    def replace_events(self, new: Mapping[Event, Event]) -> None:
        self.events = [new.get(event, event) for event in self.events]
        self.counts_at |= {after: self.counts_at[before] for before, after in new.items()}
        self.steps = [replace(step, event=new.get(step.event, step.event)) for step in self.steps]

    def add_look(self, entry: Entry, event: Event) -> None:
        assert event.look is not None
        self.add_event(event)
        self.seen_at_last_look = list(self.ledger.participants)
        self.disclosures.add_results(entry, "look")
        self.look_times[event.look], self.current_look = self.times.text(entry.number), event.look

    def repeated(self, view: InMemoryView, looked: Looked, stored: LedgerState) -> Step:
        """A look's step on its own data, or as it was recorded if some of those are withheld."""
        step, number = repeated_step(view, stored), stored.looks_done
        if not self.withheld.is_in(view):
            return step
        self.looks_as_recorded.append(number)
        return as_recorded(step, looked, stored, view, self.withheld.statistics.get(number, {}))

    def add_intervention(
        self, entry: Entry, what: str, reason: str, day: str | None = None
    ) -> None:
        day = day or self.times.text(entry.number)[:10]
        intervention = Intervention(entry, day, f"{what} ({legible(reason)})")
        self.interventions[len(self.remarks)] = intervention
        self.remarks.append(intervention.remark(self.ledger.counts.randomized))

    def within(self, cut: CutView) -> "LedgerReplayer":
        """With only the participants and values of a data cut."""

        def clipped(event: Event) -> Event:
            later = max(len(cut.rows) - event.randomized, 0)
            return event._replace(pipeline=min(event.pipeline, later))

        found = copy(self)
        found.ledger, found.current_look = cut, None
        found.cut_notes = dispositions.undated_notes(cut, cut.rules.cut.last_entry)
        found.looked = [*self.looked]
        found.remarks, found.look_times = [*self.remarks], dict(self.look_times)
        found.steps = [replace(step, event=clipped(step.event)) for step in self.steps]
        found.counts_at = {clipped(event): own for event, own in self.counts_at.items()}
        period, by_entry = self._periods(), lambda row: cut.everyone[row].assignment_entry
        found.period = period[sorted(cut.rows, key=by_entry)].tolist()
        found.probabilities = self.probabilities and [self.probabilities[r] for r in cut.rows]
        found.events = list(map(clipped, before_cut(self.events, steps.event_of(cut, None))))
        if (earlier := self.at_last_look) is not None:
            rows = [row for row, each in enumerate(self.seen_at_last_look) if cut.participant(each)]
            found.at_last_look = earlier.take(np.array(rows))
            found.seen_at_last_look = [self.seen_at_last_look[row] for row in rows]
        return found

    def dating(self) -> Datings:
        return Datings(self.ledger, self.times)

    def allocation_record(self) -> AllocationRecord:
        """An arm has 0 before it was added, and a stage that is still to come has 1."""
        design, participants = self.ledger.state.design, self.ledger.participants.values()
        by_period = np.zeros((len(self.allocations), len(design.arms)))
        for row, allocation in zip(by_period, self.allocations, strict=True):
            row[: len(allocation)] = allocation
        by_participant = np.array(self.probabilities) if self.probabilities else None
        later = None
        if stages := len(design.tailoring_variables):
            later = np.ones((len(participants), stages))
            for row, participant in zip(later, participants, strict=True):
                row[: participant.later_stages_passed] = participant.later_probabilities
        return AllocationRecord.of_one_trial(by_period, self._periods(), by_participant, later)

    def _periods(self) -> Integers:
        """Whoever was imported has that of their version, and not that of their entry."""
        period, participants = np.array(self.period, int), self.ledger.participants.values()
        if not self.version_periods:
            return period
        period = period[np.argsort(np.argsort([each.assignment_entry for each in participants]))]
        for row, participant in enumerate(participants):
            if participant.outside:
                period[row] = self.version_periods[participant.outside.version]
        return period

    def _seen_rows(self) -> Integers | None:
        if not (self.version_periods and self.seen_at_last_look):
            return None
        rows = {identity: row for row, identity in enumerate(self.ledger.participants)}
        return np.array([rows[identity] for identity in self.seen_at_last_look])

    def participants(self) -> Participants:
        ledger, dating, record = self.ledger, self.dating(), self.allocation_record()
        if not ledger.participants:
            raise LedgerError("nobody has been randomized yet.")
        found = participants_of(ledger, dating.for_table())
        every_arm = record.probabilities(0, slice(None), 0)
        found = replace(
            found,
            log=Log(every_arm[np.arange(len(found)), found.arm], every_arm, 0.0),
            later_log=None if record.later_stages is None else record.later_stages[0],
            described=described_columns(ledger),
            flags=flags_of(ledger),
            notes=(*found.notes, *self.cut_notes),
        )
        found = dispositions.with_dispositions(found, ledger)
        late = set(self.entered_late)
        rows = [row for row, identity in enumerate(ledger.participants) if identity in late]
        return dating.cut(found, rows, self.as_of)

    def replay(self, approximation: str | None) -> LedgerReplay:
        ledger, protocol, participants = self.ledger, self.ledger.protocol, self.participants()
        TrialFollowUp.of(protocol, participants).check_complete()
        inference = Inference.of(protocol.model, approximation, is_real=True)
        observed = ByEndpoint[ObservedData](
            rows_by_endpoint(protocol, participants, ledger.changes)
            if inference.reads_rows or protocol.endpoints
            else {PRIMARY_ENDPOINT: all_sums(protocol, participants)}
        )
        randomized = participants.by_arm(len(protocol.arms))
        is_off_plan = self.is_off_plan or self.has_closed_arm
        is_altered = self.is_redesigned or is_off_plan or self.entered_late
        return LedgerReplay(
            protocol=protocol,
            inference=inference,
            participants=participants,
            timeline=steps.timeline_of(ledger, participants, self.events, self.current_look),
            looks=self.steps,
            state=replace(steps.engine_state(ledger), endpoints=observed, randomized=randomized),
            allocation=self.allocation_record(),
            changes=ledger.changes,
            ledger_record=self.ledger_record(),
            remarks=tuple(remarks_on(self)),
            is_off_plan=is_off_plan,
            only_closed_arms=self.has_closed_arm and not self.is_off_plan,
            is_repeatable=self.dating().primary.is_repeatable and not is_altered,
            further_inferences=further_inferences(
                protocol, participants, approximation, is_real=True
            ),
            at_last_look=self.at_last_look,
            counts_at=self.counts_at,
            seen_rows=self._seen_rows(),
            stages=np.array([self.stages[e] for e in ledger.participants]) if self.stages else None,
        )

    def ledger_record(self) -> LedgerRecord:
        return LedgerRecord(
            head=self.head,
            locked=self.ledger.protocol_in(1),
            days_enrolled=self.dating().primary.days_enrolled(),
            look_times=self.look_times,
            unblindings=self.disclosures.rows(),
            elapsed=self.ledger.counts.time,
            meetings=tuple(self.minutes.meetings),
            cut_date=self.cut_date,
        )
