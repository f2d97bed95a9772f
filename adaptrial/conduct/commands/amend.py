"""The entry that puts a new version of the protocol in force."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import listing
from adaptrial.conduct.commands import ledger_state, sequential_tests, stages, wording
from adaptrial.conduct.commands.appoint import check_nothing_pending
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.participants import counted_under, times_awaited
from adaptrial.conduct.commands.protocol_changes import (
    changed_fields,
    changes_rules,
    check_amendment,
    only_describes,
)
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import BeforeLook, LedgerState, StoredStatus
from adaptrial.conduct.storage.view import LedgerView, read_protocol
from adaptrial.decisions.status import TrialStatus
from adaptrial.engine.late_arms import Openings
from adaptrial.protocol import Protocol
from adaptrial.protocol.allocating import initial_status
from adaptrial.protocol.storage.canonical import canonical_form

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


@dataclass(frozen=True)
class Amend(Command[None]):
    protocol: str  # as TOML
    close: list[str]
    reason: str

    kind = "amend"
    sets_allocation = True
    needs_reason = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        check_nothing_pending(ledger.state)
        protocol, before = self._new_protocol(ledger), ledger.state
        state = _under(protocol, ledger)
        status = _with_added_arms(before.status, protocol)
        status = Openings.of(protocol).opened(status, np.array([[ledger.counts.randomized]]))
        status = ledger_state.with_closed(state, status, self.close)
        state = stages.noting_closure(ledger, state, self.close)
        # An added arm starts with the mean probability of the others.
        last = before.before_look if before.has_ended and before.before_look else before
        earlier, added = np.array(last.allocation), len(protocol.arms) - len(before.design.arms)
        weights = np.r_[earlier, [earlier[earlier > 0].mean()] * added][None]
        allocation = protocol.allocator.carried_over(
            weights, status.open, status.control, state.allocation_set_at
        )
        entry = ledger.last.number + 1
        state = ledger_state.put_in_force(state, protocol, entry, status, allocation)
        counts = counted_under(state.design, ledger)
        if state.status.enrollment_stop:
            counts = counts._replace(times_awaited=times_awaited(ledger, protocol))
        return Change(counts, state=state)

    def _new_protocol(self, ledger: LedgerView) -> Protocol:
        old, new = ledger.protocol, ledger_state.locked_protocol(self.protocol, ledger.model)
        is_same, size = new == old.as_planned, ledger.state.design.reestimated_size
        if size and new.schedule == old.as_planned.schedule:
            new = new.resized(size)
        ledger_state.check_committee(new, has_committee=ledger.state.committee is not None)
        check_amendment(ledger, old, new)
        stages.check_amendment(ledger, old, new)
        sequential_tests.check_amendment(ledger, old, new)
        if is_same and not self.close:
            raise LedgerError(
                "the amendment changes nothing. Change the protocol, or close an arm."
            )
        return new

    def starts_period(self, before: LedgerState, after: LedgerState) -> bool:
        """Not if it changes only such as `[data]`, which lies outside the fingerprint."""
        return bool(self.close) or after.design.fingerprint != before.design.fingerprint

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        before, after = replayer.ledger.state, entry.state
        old, new = replayer.ledger.protocol.as_planned, read_protocol(self.protocol, replayer.model)
        parts = [f"the protocol became version {after.design.version}"]
        parts += changed_fields(canonical_form(old), canonical_form(new))
        if added := after.design.arms[len(before.design.arms) :]:
            parts.append(f"{listing(added)} was added")
        if self.close:
            parts.append(f"{listing(self.close)} was closed")
        if added or changes_rules(old, new):
            replayer.is_off_plan = True
        if self.close:
            replayer.has_closed_arm = True
        if self.starts_period(before, after) and not only_describes(old, new):
            replayer.is_redesigned = True
        replayer.add_intervention(entry, listing(parts, most=60), self.reason)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield wording.protocol_version(state)


def _under(protocol: Protocol, ledger: LedgerView) -> LedgerState:
    """The state under the new version, but for its status and allocation."""
    state, before_look = ledger.state, ledger.state.before_look
    entry, version = ledger.last.number + 1, state.design.version + 1
    design = ledger_state.design_of(protocol, entry, version, ledger.codes)
    if before_look:
        added = len(design.arms) - len(state.design.arms)
        status = ledger_state.stored_status(_with_added_arms(before_look.status, protocol))
        before_look = BeforeLook(status, before_look.allocation + [0.0] * added)
    return state._replace(
        design=design._replace(categories=design.categories or state.design.categories),
        next_update=ledger_state.next_update(protocol, ledger.counts),
        deferred_until=None,
        policy=state.policy if protocol.allocation.adaptive else None,
        before_look=before_look,
    )


def _with_added_arms(stored: StoredStatus, protocol: Protocol) -> TrialStatus:
    """Of a trial that goes on. The added arms are as they would have been at the start."""
    initial, count = ledger_state.stored_status(initial_status(protocol, 1)), len(stored.arms)
    extended = StoredStatus(
        arms=stored.arms + initial.arms[count:],
        control=stored.control + initial.control[count:],
        superior=stored.superior + initial.superior[count:],
        winner=stored.winner + initial.winner[count:],
        decision=initial.decision,
        enrollment_stop=stored.enrollment_stop,
    )
    return ledger_state.read_status(extended)
