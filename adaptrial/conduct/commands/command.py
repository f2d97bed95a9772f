"""What every kind of entry provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, Generic, Protocol

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.storage.codec import from_json
from adaptrial.conduct.storage.entries import Change, Entry, Result
from adaptrial.conduct.storage.records import LedgerState

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer
    from adaptrial.conduct.storage.view import InMemoryView, LedgerView


class UnblindingRefusal(LedgerError):
    """A refusal that tells something of the results, and so has an entry of its own."""


class Draw(Protocol):
    def __call__(self, purpose: str, sequence: int, weights: Sequence[float]) -> int:
        """An index into `weights`, drawn in proportion to them."""


class Command(ABC, Generic[Result]):
    """A kind of entry: a frozen dataclass of its arguments, which is listed in `dispatch.KINDS`.

    Writing and verifying both call `apply`, so a change to what it returns is a change of format.
    """

    kind: ClassVar[str]
    needs_reason: ClassVar[bool] = False
    sets_allocation: ClassVar[bool] = False
    outdates_look: ClassVar[bool] = True  # after it, the latest look no longer describes the trial
    keeps_allocation: ClassVar[bool] = False  # its state has the allocation that was in force
    result_type: type[Result]  # if it has a result

    @abstractmethod
    def apply(self, ledger: "LedgerView", draw: Draw) -> Change[Result]:
        """Raises `LedgerError` if the entries so far do not allow it."""

    def result_in(self, entry: Entry) -> Result:
        return from_json(self.result_type, entry.content.result)

    def prerequisite(self, ledger: "LedgerView") -> "Command[None] | None":
        """An entry that a writer has to make just before this one."""
        return None

    def problem(self, ledger: "LedgerView") -> str | None:
        """For `verify`: what is wrong with arguments that it cannot compute again."""
        return None

    def starts_period(self, before: LedgerState, after: LedgerState) -> bool:
        """Whether the state that it sets counts as a change of the allocation."""
        return self.sets_allocation

    def remember(self, entry: Entry, ledger: "InMemoryView") -> None:
        """Of an entry that sets a state: keep in this view whatever later entries need of it."""
        return

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        """Tell the analysis what happened. The replayer's ledger ends just before this entry."""

    def action(self, entry: Entry) -> str:
        """For the audit trail."""
        return self.kind

    def details(self, entry: Entry, state: LedgerState) -> Iterable[str]:
        """For the audit trail. `state` is in force after the entry."""
        return ()
