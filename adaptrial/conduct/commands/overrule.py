"""The entry by which a committee sets a look's decisions aside, closes arms or stops the trial."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import listing
from adaptrial.conduct.commands.appoint import check_nothing_pending
from adaptrial.conduct.commands.command import Command, Draw, UnblindingRefusal
from adaptrial.conduct.commands.ledger_state import (
    arms_named,
    next_update,
    put_in_force,
    read_status,
    with_closed,
)
from adaptrial.conduct.commands.sequential_tests import without_claims
from adaptrial.conduct.commands.stages import noting_closure
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.decisions import Harm
from adaptrial.decisions.status import ArmStatus, TrialStatus
from adaptrial.engine.step import Step

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


@dataclass(frozen=True)
class Overrule(Command[None]):
    """With no arm named, it undoes a stop, or else the latest look's decisions."""

    reason: str
    keep: list[str]  # arms that the latest look closed
    close: list[str]
    stop: bool

    kind = "overrule"
    sets_allocation = True
    needs_reason = True

    @property
    def _undoes_look(self) -> bool:
        return bool(self.keep) or not self.close

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        check_nothing_pending(ledger.state)
        return Change(ledger.counts, state=self.state_after(ledger))

    def state_after(self, ledger: LedgerView) -> LedgerState:
        state, protocol = ledger.state, ledger.protocol
        status, allocation = read_status(state.status), np.array([state.allocation])
        update = state.next_update or next_update(protocol, ledger.counts)
        if self.stop:
            if state.has_ended:
                raise LedgerError("the trial has ended already.")
            state = state._replace(allocation_before_stop=state.allocation)
            allocation = np.zeros_like(allocation)
        elif state.allocation_before_stop:
            if self.keep or self.close:
                raise LedgerError(
                    "the trial was stopped. Resume it first: overrule, naming no arm."
                )
            allocation = np.array([state.allocation_before_stop])
            state = state._replace(allocation_before_stop=None)
        else:
            status, allocation = self._with_other_arms(ledger, status, allocation)
            state = without_claims(ledger, noting_closure(ledger, state, self.close), status)
        state = state._replace(next_update=update)
        return put_in_force(state, protocol, ledger.last.number + 1, status, allocation)

    def _with_other_arms(
        self, ledger: LedgerView, status: TrialStatus, weights: Floats
    ) -> tuple[TrialStatus, Floats]:
        state = ledger.state
        arms_named(state.design.arms, self.close)  # before any refusal that depends on the results
        if self._undoes_look:
            status, weights = self._undone(ledger, status, weights)
        elif state.has_ended:
            raise LedgerError("the trial has ended. To go on with some arms, name those to keep.")
        status = with_closed(state, status, self.close)
        allocator, set_at = ledger.protocol.allocator, state.allocation_set_at
        return status, allocator.carried_over(weights, status.open, status.control, set_at)

    def _undone(
        self, ledger: LedgerView, now: TrialStatus, allocation: Floats
    ) -> tuple[TrialStatus, Floats]:
        """A reopened arm gets its last probability back, and the others keep their ratios."""
        state = ledger.state
        if state.before_look is None or state.looks_done == len(ledger.protocol.schedule.looks):
            raise LedgerError("there is no look to go on from. After the last, amend the schedule.")
        status = self._reopened(state, read_status(state.before_look.status), now)
        earlier = np.array([state.before_look.allocation])
        if not allocation.any():
            return status, earlier
        regained = earlier * (status.open & ~now.open)
        return status, allocation * (1 - regained.sum()) + regained

    def _reopened(self, state: LedgerState, earlier: TrialStatus, now: TrialStatus) -> TrialStatus:
        closed = earlier.open & ~now.open & (now.arms != ArmStatus.CLOSED)
        kept = arms_named(state.design.arms, self.keep) if self.keep else closed
        has_stopped = state.has_ended or state.status.enrollment_stop
        if (kept & ~closed).any() or not (kept.any() or has_stopped):
            raise UnblindingRefusal("only an arm that the latest look closed can be kept.")
        return now.with_reopened(kept, earlier)

    def _only_declines_loose_rules(
        self, before: TrialStatus, after: TrialStatus, replayer: "LedgerReplayer"
    ) -> bool:
        """The plan allows for that, if the rule is not binding."""
        changed = before.arms != after.arms
        if self.stop or self.close or not changed.any() or not replayer.looked:
            return False
        if not before.is_enrolling[0]:  # which it resumes
            return False
        loose = [r for r in replayer.ledger.protocol.decisions.loose_rules if r.name != Harm.name]
        if not replayer.repeats_looks:  # its entry names only the kinds of rule that were met
            protocol, recorded = replayer.ledger.protocol, replayer.looked[-1].summary.rules
            binding = {rule.name for rule in protocol.decisions.rules if rule not in loose}
            kinds = {rule.name for rule in loose} - binding
            arms = [each.arm for each in recorded if each.met and each.rule in kinds]
            return bool(np.isin(protocol.arm_names, arms)[changed[0]].all())
        met = [result.met for result in replayer.steps[-1].rule_results if result.rule in loose]
        return bool(np.any(met, axis=0)[changed].all()) if met else False

    def _declining_harm(self, now: TrialStatus, replayer: "LedgerReplayer") -> Step | None:
        """The latest look with the rules that harm forestalled, if they too let these arms go on.

        The plan allows for that, if the harm rule is not binding.
        """
        if self.stop or self.close or not replayer.steps:
            return None
        step = replayer.steps[-1]
        judged = step.before.trial_status.active
        has_met = any(isinstance(r.rule, Harm) and r.met.any() for r in step.rule_results)
        if not has_met or judged.shape != now.arms.shape:
            return None
        status, results = step.overruled(now.open)
        is_same = (status.arms == now.arms)[judged].all() and status.reason[0] == now.reason[0]
        is_same &= status.is_enrolling[0] == now.is_enrolling[0]
        return replace(step, rule_results=results) if is_same else None

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        what = self.account_for(replayer.ledger.state, entry.state, replayer)
        replayer.add_intervention(entry, what, self.reason)

    def account_for(
        self, before: LedgerState, after: LedgerState, replayer: "LedgerReplayer"
    ) -> str:
        """Tell the analysis how far this leaves the plan. It returns what was done, in words."""
        parts, earlier, now = [], read_status(before.status), read_status(after.status)
        if self.stop:
            parts.append("the trial was stopped outside its rules")
        elif self._undoes_look:
            parts.append(f"look {after.looks_done} was overruled")
        if self.close:
            parts.append(f"{listing(self.close)} was closed")
        if step := self._declining_harm(now, replayer):
            replayer.steps[-1], replayer.is_redesigned = step, True
        elif self._only_declines_loose_rules(earlier, now, replayer):
            replayer.is_redesigned = True
            return f"{listing(parts)}, as its non-binding rule allows"
        elif self.stop or self._undoes_look:
            replayer.is_off_plan = True
        else:
            replayer.has_closed_arm = True
        return listing(parts)
