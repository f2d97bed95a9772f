"""The entry of an interim or final analysis, whose decisions and allocation come into force."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.base.display import as_json
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import listing
from adaptrial.conduct.audit.participants import participants_of
from adaptrial.conduct.commands import ledger_state, sequential_tests, steps
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.draws import StoredDraws
from adaptrial.conduct.commands.due import Due, counted_in, trial_counts
from adaptrial.conduct.commands.participants import times_awaited
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import BeforeLook, LedgerState
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.step import Step

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


class DataCut(NamedTuple):
    randomized: int
    outcomes: int  # for a time to an event, the events
    hash: str


class ArmSummary(NamedTuple):
    """A number that does not exist is None."""

    n: int
    posterior_mean: float | None
    lower: float | None
    upper: float | None
    p_best: float | None


class RuleSummary(NamedTuple):
    rule: str
    arm: str
    versus: str | None
    probability: float | None
    threshold: float | None
    met: bool
    endpoint: Annotated[str | None, OPTIONAL] = None  # if the protocol has several


class Rejected(NamedTuple):
    endpoint: str
    arm: str


class LookSummary(NamedTuple):
    look: int
    decision: str
    arms: dict[str, ArmSummary]
    rules: list[RuleSummary]
    rejected: Annotated[list[Rejected] | None, OPTIONAL] = None  # by a multiple test, at this look


class Looked(NamedTuple):
    cut: DataCut
    passed_over: list[int]  # the earlier looks whose place it took
    summary: Annotated[LookSummary, Stored("result")]


@dataclass(frozen=True)
class Look(Command[Looked]):
    final: bool  # follow-up is over

    kind = "look"
    sets_allocation = True
    result_type = Looked

    def index(self, ledger: LedgerView) -> int | None:
        """Of the look that the data allow, counted from 0."""
        state, counts = ledger.state, trial_counts(ledger)
        if state.has_ended or not counts.randomized:
            return None
        if self.final or state.status.enrollment_stop:
            is_due = self.final or counts.is_complete
            return ledger.protocol.schedule.last_look if is_due else None
        index = Scheduler.of(ledger.protocol).look_to_conduct(state.looks_done, counts)
        if index is not None and Due.of(ledger).waits_at(index + 1):
            return index - 1 if index > state.looks_done else None
        return index

    def prerequisite(self, ledger: LedgerView) -> StoredDraws | None:
        return steps.sample(ledger, self.index(ledger))

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Looked]:
        if ledger.state.committee:
            raise LedgerError("the trial has a committee, so a look is only a recommendation.")
        if (index := self.index(ledger)) is None:
            raise LedgerError(f"no look is due. {Due.of(ledger).describe()}")
        return change_by(steps.step_of(ledger, index), ledger)

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        ledger, looked = replayer.ledger, self.result_in(entry)
        replayer.looked.append(looked)
        replayer.add_look(entry, steps.event_of(ledger, entry.state.looks_done - 1))
        if replayer.repeats_looks:
            replayer.steps.append(replayer.repeated(ledger, looked, entry.state))
            replayer.at_last_look = participants_of(ledger)
            replayer.remarks += deviations(looked, entry.state, ledger)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        return in_words(self.result_in(entry))


def change_by(step: Step, ledger: LedgerView) -> Change[Looked]:
    """What a look's step makes of the ledger."""
    before, number = ledger.state, step.event.number
    state = before._replace(
        looks_done=number,
        information_at_looks=list(step.information_at_looks or ()),
        deferred_until=None,
        before_look=BeforeLook(before.status, before.allocation),
    )
    state, counts = steps.state_after(ledger, state, step), ledger.counts
    if state.status.enrollment_stop:
        counts = counts._replace(times_awaited=times_awaited(ledger, step.protocol))
    result = Looked(
        DataCut(step.event.randomized, step.event.outcomes, participants_of(ledger).hash),
        list(range(before.looks_done + 1, number)),
        _summary(step, state),
    )
    return Change(counts, result, state=state)


def repeated_step(ledger: LedgerView, stored: LedgerState) -> Step:
    """What was stored is what was done, even if this machine rounds otherwise."""
    step = steps.step_of(ledger, stored.looks_done - 1)
    status, allocation = ledger_state.read_status(stored.status), np.array([stored.allocation])
    return replace(step, after=replace(step.after, trial_status=status, allocation=allocation))


def deviations(looked: Looked, after: LedgerState, ledger: LedgerView) -> Iterator[str]:
    if ledger.state.status.enrollment_stop:  # the plan then has only this look, at any count
        return
    number = after.looks_done
    if looked.passed_over:
        yield f"Look {listing(looked.passed_over)} was not held, as look {number} took its place."
    planned = Scheduler.of(ledger.protocol).look(number - 1)
    count = int(trial_counts(ledger).in_unit(planned.unit))
    if planned.count not in (None, count):
        actual = counted_in(after, planned.unit, count)
        yield (
            f"Look {number} is off schedule: it has {actual}, and {planned.count:,} were planned."
        )


def in_words(looked: Looked) -> Iterator[str]:
    cut, passed_over, summary = looked
    yield f"look {summary.look}, with {cut.outcomes} outcomes: {summary.decision}"
    for rule in summary.rules:
        value = f"{rule.probability:.6g} (threshold {rule.threshold:g})"
        on = f" on {rule.endpoint}" if rule.endpoint else ""
        yield f"{rule.rule} for {rule.arm}{on} {value}"
    for each in summary.rejected or ():
        yield f"the null hypothesis is rejected for {each.arm} on {each.endpoint}"
    if passed_over:
        yield f"in place of look {listing(passed_over)}"


def _summary(step: Step, after: LedgerState) -> LookSummary:
    snapshot, has_several = Snapshot.at_look(step), bool(step.protocol.endpoints)
    arms = {
        arm.arm: ArmSummary(*as_json([arm.n, arm.posterior_mean, arm.lower, arm.upper, arm.p_best]))
        for arm in snapshot.arms
    }
    rules = [
        RuleSummary(
            *as_json([r.rule, r.arm, r.versus, r.probability, r.threshold, r.met])
        )._replace(endpoint=r.endpoint if has_several else None)
        for r in snapshot.rule_evaluations
    ]
    rejected = [Rejected(*each) for each in sequential_tests.rejected_at_look(after, step.protocol)]
    return LookSummary(after.looks_done, snapshot.decision, arms, rules, rejected or None)
