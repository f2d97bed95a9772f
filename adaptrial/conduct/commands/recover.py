"""The entry with which a trial goes on from a backup."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from adaptrial.base.prose import counted, listing
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.storage.codec import Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.keys import NO_MARK, Key
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.staleness import Mismatch, mismatch
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.view import LedgerView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer

LOSSES = {True: "entries were lost", False: "none were lost", None: "no loss is known"}
RECOVERED = {
    True: "the ledger was recovered from a backup, and later entries were lost",
    False: "the ledger was recovered from a backup that held the last receipt's entry",
    None: "the ledger was recovered from a backup, with no receipt to show if entries were lost",
}


@dataclass(frozen=True)
class Recover(Command[None]):
    """Later draws have a new name, and new blocks or margins, so none repeats a lost one."""

    reason: str
    entries: int  # this and the next two are what the key had seen
    draws: int
    head: str
    draw_stream: Annotated[str | None, Stored("trial")]  # None only in format 1
    receipt: str | None  # the head on the last receipt
    lost: list[str]  # who has a receipt, and is not in the ledger
    is_lost: bool | None  # whether entries were lost, if that is known

    kind = "recover"
    needs_reason = True
    keeps_allocation = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        counts = ledger.counts._replace(draws=max(ledger.counts.draws, self.draws))
        if self.draw_stream is None:
            return Change(counts)
        state = ledger.state._replace(draw_stream=self.draw_stream)
        if plan := state.restriction:
            state = state._replace(restriction=plan._replace(entry=ledger.last.number + 1))
        if self.lost:
            identities = map(ledger.codes.participant, self.lost)
            state = state._replace(lost=[*(state.lost or ()), *identities])
        return Change(counts, state=state)

    def names_head(self, head: str) -> bool:
        return any(own and own[:12] == head[:12] for own in (self.head, self.receipt))

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        what = RECOVERED[self.is_lost]
        if self.lost:
            what = f"{what}, so this analysis lacks participant {listing(self.lost)}"
        if self.draw_stream and replayer.ledger.state.restriction:
            replayer.is_redesigned = True
        replayer.add_intervention(entry, what, self.reason)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"the key had seen {self.entries} entries and {self.draws} draws"
        if self.receipt:
            yield f"the last receipt had the head {self.receipt}"
        yield LOSSES[self.is_lost]
        if self.lost:
            yield f"among them the assignment of {', '.join(self.lost)}"


def requested(
    ledger: StoredView, key: Key, reason: str, receipt: str | None, lost: list[str]
) -> tuple[Recover, str]:
    """The command, and what is known of the loss, in words."""
    mark, problem = key.mark or NO_MARK, mismatch(ledger.store, key)
    has_receipt = receipt and ledger.store.latest("substr(hash, 1, ?) = ?", len(receipt), receipt)
    command = Recover(
        reason=reason,
        entries=mark.number,
        draws=mark.draws,
        head=mark.hash,
        draw_stream=secrets.token_hex(16),
        receipt=receipt,
        lost=lost,
        is_lost=True,
    )
    again = "Enter any lost outcome or decision again."
    if problem is Mismatch.STALE:
        entries = max(mark.number - ledger.last.number, 0)
        draws = max(mark.draws - ledger.counts.draws, 0)
        # The key may be a copy too, which has not seen as far as the receipt.
        is_bound = receipt and not (has_receipt or mark.hash.startswith(receipt))
        number = f"at least {entries:,}" if is_bound else f"{entries:,}"
        loss = f"Entries lost: {number}, with {counted(draws, 'assignment')}. {again}"
        if ledger.state.outside:
            loss += " That does not count another system's assignments: import them again."
        if draws and not lost:
            loss += " So that nobody gets a second arm, name them: adaptrial trial recover --lost."
        return command, loss
    if receipt and not has_receipt:
        loss = "It lacks the receipt's entry, so entries were lost. The key cannot count them."
        return command, f"{loss} {again}"
    if lost:
        return command, f"It lacks {counted(len(lost), 'assignment')}. {again}"
    if receipt:
        return replace(command, is_lost=False), "It holds the receipt's entry, and all before that."
    return replace(command, is_lost=None), (
        "The key shows no loss, but if it is from a backup too, it could not. Check your latest "
        "receipt with: adaptrial trial verify --head"
    )
