"""The first entry, which locks the protocol and commits to the key."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands import ledger_state, wording
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.formats import codes_of
from adaptrial.conduct.storage.keys import DRAWS
from adaptrial.conduct.storage.records import Committee, Counts, LedgerState
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.engine.state import State


@dataclass(frozen=True)
class Start(Command[None]):
    protocol: str  # as TOML
    draw_stream: Annotated[str, Stored("trial")]
    algorithm: str
    format: Annotated[int | None, OPTIONAL]
    key_is_apart: bool  # it was not put beside the ledger
    commitment: str
    committee: Annotated[Literal[True] | None, OPTIONAL] = None

    kind = "start"
    sets_allocation = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        if not ledger.is_empty:
            raise LedgerError("a trial starts only once.")
        if self.algorithm != DRAWS:
            raise LedgerError(f"this version draws by {DRAWS} alone")
        protocol = ledger_state.locked_protocol(self.protocol, None)
        ledger_state.check_committee(protocol, has_committee=bool(self.committee))
        counts = Counts(0, 0, 0, 0, 0, 0, forms={})
        initial = State.start(protocol, 1)
        state = LedgerState(
            design=ledger_state.design_of(protocol, 1, 1, codes_of(self.format)),
            next_update=ledger_state.next_update(protocol, counts),
            deferred_until=None,
            format=self.format,
            draw_stream=self.draw_stream,
            looks_done=0,
            information_at_looks=[],
            allocation_set_at=0,
            policy=initial.policy.to_json(),
            allocation_before_stop=None,
            before_look=None,
            status=ledger_state.stored_status(initial.trial_status),
            allocation=[],
            next_look=None,
            restriction=None,
            committee=Committee() if self.committee else None,
        )
        state = ledger_state.put_in_force(
            state, protocol, 1, initial.trial_status, initial.allocation
        )
        return Change(counts, state=state)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield wording.protocol_version(state)
