"""The entries of assignments that another system made: one for each, and one to close a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import listing
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.disposition import without_forbidden
from adaptrial.conduct.commands.issue import check_supported
from adaptrial.conduct.commands.participants import LOST, is_lost, recounted
from adaptrial.conduct.commands.randomize import Randomized
from adaptrial.conduct.commands.wording import by_arm, spelled
from adaptrial.conduct.outside.lists import listed_arms
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry, legible
from adaptrial.conduct.storage.records import LedgerState, OutsideAssignment, Participant, Values
from adaptrial.conduct.storage.view import LedgerView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer

ARM_DIFFERS = "arm differs"


class Mismatch(NamedTuple):
    participant: str | None  # None if it concerns the assignments as a whole
    kind: str
    detail: str


@dataclass(frozen=True)
class Import(Command[Randomized]):
    """For someone who was imported before, it replaces their assignment."""

    participant: str
    arm: str
    assignment: OutsideAssignment
    values: Annotated[Values, Stored("covariates")]  # with the date, and any baseline values

    kind = "import"
    result_type = Randomized

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Randomized]:
        check_supported(ledger.state)
        name, arms = self.participant, ledger.state.design.arms
        before = ledger.named(name)
        if is_lost(ledger, name):
            raise LedgerError(f"participant {name!r} {LOST}")
        if before and not before.outside:
            raise LedgerError(f"participant {name!r} was randomized by the ledger itself.")
        issue = ledger.in_memory().issues[self.assignment.version]
        if self.assignment.since != issue.since:
            raise LedgerError("its place in the order is not that of its version.")
        probabilities = issue.allocation + [0.0] * (len(arms) - len(issue.allocation))
        assigned: dict[str, Any] = {
            "arm": self.arm,
            "values": (before.values if before else {}) | self.values,
            "allocation_set_at": issue.allocation_set_at,
            "probability": probabilities[arms.index(self.arm)],
            "outside": self.assignment,
        }
        if before:
            after = without_forbidden(before._replace(**assigned), ledger)
        else:
            identity, entry = ledger.codes.participant(name), ledger.last.number + 1
            after = Participant(
                identity,
                name,
                assignment_entry=entry,
                outcome_entry=None,
                withdrawn=False,
                **assigned,
            )
        counts = recounted(ledger.counts, before, after)
        return Change(counts, Randomized(probabilities), participant=after)

    def problem(self, ledger: LedgerView) -> str | None:
        own, view = self.assignment, ledger.in_memory()
        if not (ledger.key and own.stratum and own.slot) or ARM_DIFFERS in (own.mismatches or ()):
            return None
        listed = listed_arms(view, view.issues[own.version], own.stratum)[own.slot - 1]
        is_same = ledger.state.design.arms[listed] == self.arm
        return None if is_same else "its arm is not the one that the key draws for its slot"

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        own = self.assignment
        yield f"{self.arm} was assigned on {own.time}, under version {own.version}"
        if own.slot:
            yield f"slot {own.slot} of stratum {own.stratum}"
        if own.number:
            yield f"number {own.number}"
        yield f"allocation {by_arm(state.design.arms, self.result_in(entry).probabilities)}"
        yield spelled(self.values)
        if own.mismatches:
            yield f"accepted mismatch: {listing(own.mismatches)}"


@dataclass(frozen=True)
class Reconcile(Command[None]):
    """It follows a file's imports, and puts the participants in their real order."""

    mismatches: list[Mismatch]
    reason: Annotated[str | None, OPTIONAL] = None  # for accepting them
    file_sha256: Annotated[str | None, OPTIONAL] = None

    kind = "reconcile"

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        if self.mismatches and not (self.reason or "").strip():
            raise LedgerError("a mismatch needs a reason.")
        return Change(ledger.counts)

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        if self.mismatches:
            replayer.is_redesigned = True
            replayer.reconciled.append(self)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield counted_mismatches(len(self.mismatches))
        for name, kind, detail in self.mismatches:
            yield f"{name or 'overall'}: {kind} ({detail})"
        if self.file_sha256:
            yield f"from the file {self.file_sha256}"


def counted_mismatches(count: int) -> str:
    return "1 mismatch" if count == 1 else f"{count:,} mismatches"


def by_kind(mismatches: Sequence[Mismatch]) -> str:
    whose: dict[str, list[str]] = {}
    for name, kind, _ in mismatches:
        whose.setdefault(kind, []).extend([name] if name else [])
    kinds = (f"{kind} ({listing(own, most=6)})" if own else kind for kind, own in whose.items())
    return f"{counted_mismatches(len(mismatches))}: {'; '.join(kinds)}"


def note_on(accepted: Sequence[Reconcile]) -> str:
    """One for the whole trial, however many files had mismatches."""
    mismatches = [mismatch for each in accepted for mismatch in each.mismatches]
    reasons = dict.fromkeys(f'"{legible(each.reason)}"' for each in accepted)
    return (
        f"Imported assignments had {by_kind(mismatches)}. They were accepted "
        f"({listing(reasons, most=6)}), and each participant is analyzed on the arm that was "
        "assigned. The audit trail has the details."
    )
