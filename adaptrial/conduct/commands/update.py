"""The entry that updates the allocation probabilities between looks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands import ledger_state, steps
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.draws import StoredDraws
from adaptrial.conduct.commands.due import Due
from adaptrial.conduct.commands.running_sums import RunningSums
from adaptrial.conduct.storage.codec import OPTIONAL
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.data.follow_up import TrialFollowUp, allocation_would_mislead

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


class Updated(NamedTuple):
    fitted: bool
    skipped: Annotated[str | None, OPTIONAL] = None  # why; the wording is no part of the format


@dataclass(frozen=True)
class Update(Command[Updated]):
    # The writer's judgment, which is stored so that updates made without it still verify.
    only_events: Annotated[Literal[True] | None, OPTIONAL] = None

    kind = "update"
    sets_allocation = True
    result_type = Updated

    @classmethod
    def of(cls, ledger: LedgerView) -> Self:
        if (sums := RunningSums.for_update(ledger)) and not sums.could_be_only_events():
            return cls()
        misleads = allocation_would_mislead(ledger.protocol, lambda: steps.read_by_update(ledger))
        return cls(True if misleads else None)

    def why_skipped(self, ledger: LedgerView) -> str | None:
        if self.only_events:
            return "events seem to have been recorded ahead of the other outcomes"
        name = ledger.protocol.allocation_endpoint
        follow_up = TrialFollowUp.to_check(
            ledger.protocol, lambda: steps.read_by_update(ledger), endpoints=[name]
        ).get(name)
        return follow_up.why_incomplete() if follow_up else None

    def prerequisite(self, ledger: LedgerView) -> StoredDraws | None:
        return steps.sample(ledger, None)

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Updated]:
        counts, state = ledger.counts, ledger.state
        if not Due.of(ledger).update(or_owed=True):
            raise LedgerError("no update is due.")
        if why := self.why_skipped(ledger):
            following = ledger_state.next_update(ledger.protocol, ledger.counts)
            assert following is not None
            state = state._replace(next_update=following._replace(is_owed=True))
            return Change(counts, Updated(fitted=False, skipped=why), state=state)
        step = steps.step_of(ledger, None)
        posterior = step.posteriors[ledger.protocol.allocation_endpoint]
        result = Updated(fitted=bool(posterior.ready.all()))
        return Change(counts, result, state=steps.state_after(ledger, state, step))

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.add_event(steps.event_of(replayer.ledger, None))

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        if why := self.result_in(entry).skipped:
            yield f"skipped: {why}"
