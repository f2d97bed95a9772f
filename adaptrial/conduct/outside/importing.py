"""Entering another system's assignments, or refusing them with every mismatch."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from adaptrial.base.document import Table
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import counted, listing
from adaptrial.base.terminal import as_text
from adaptrial.conduct.commands.imports import Mismatch, Reconcile, by_kind, counted_mismatches
from adaptrial.conduct.outside.mismatch_error import MismatchError
from adaptrial.conduct.outside.reading import AssignmentFile, read_export
from adaptrial.conduct.outside.reconciling import CLOSED_ARM, reconcile
from adaptrial.conduct.storage.writer import Writer

if TYPE_CHECKING:
    from adaptrial.data.parsing.table import Data

DOUBLES = ("slot used twice", "number used twice")
SLIP = (
    "If an identifier was imported wrongly, correct it first: adaptrial trial rename LEDGER WRONG "
    "RIGHT. If an assignment was never made, or is there twice: adaptrial trial void."
)


def import_assignments(writer: Writer, data: "Data", reason: str | None) -> str:
    """Returns what was done, in words."""
    ledger = writer.ledger.in_memory()
    if not ledger.issues:
        raise LedgerError(
            f"{writer.ledger.name}: has issued nothing to another system, so the allocation "
            "probabilities of these assignments are not known. First run adaptrial trial list or "
            "adaptrial trial allocation, with the date from which it was used (--used-from)."
        )
    export = read_export(ledger, data, lambda n: writer.disclose("import", n, even_if_refused=True))
    imports, mismatches = reconcile(ledger, export.news)
    if mismatches and not (reason or "").strip():
        if any(each.kind == CLOSED_ARM for each in mismatches):
            writer.disclose_refusal("import", LedgerError("an assignment is to a closed arm."))
        raise MismatchError(_refusal(writer.ledger.name, export, mismatches), mismatches)
    for addition in export.additions:
        writer.add(addition)
    for command in imports:
        writer.add(command)
    if imports:
        writer.add(Reconcile(mismatches, reason if mismatches else None, export.file_hash))
    return _summary(export, mismatches)


def _refusal(ledger: str, export: AssignmentFile, mismatches: Sequence[Mismatch]) -> str:
    may_be_slip = export.absent or any(each.kind in DOUBLES for each in mismatches)
    remedy = " ".join([*_absent(export), SLIP]) + "\n\n" if may_be_slip else ""
    rows = [[name or "(all)", kind, detail] for name, kind, detail in mismatches]
    return (
        f"{ledger}: nothing was imported, as the assignments have "
        f"{counted_mismatches(len(rows))}.\n\n"
        f"{as_text([Table(['Participant', 'Mismatch', 'Detail'], rows, labels=3)])}\n\n"
        f"{remedy}"
        "Correct the export if it is wrong. If a version came into use at another time than the "
        "ledger has, state that (--version N --used-from TIME, on list or allocation). To accept "
        "what really happened, give a reason (--reason)."
    )


def _summary(export: AssignmentFile, mismatches: Sequence[Mismatch]) -> str:
    new = sum(each.held is None for each in export.news)
    parts = [f"Imported {counted(new, 'new assignment')}."]
    if updated := len(export.news) - new + len(export.additions):
        parts.append(f"Updated: {counted(updated, 'participant')}.")
    if mismatches:
        parts.append(f"Accepted {by_kind(mismatches)}.")
    if export.unassigned:
        parts.append(f"Passed over {counted(export.unassigned, 'row')} with no assignment.")
    if export.differing:
        parts.append(
            f"The baseline values of {listing(export.differing, most=6)} differ from the "
            "ledger's, which stand. To correct those, record them with a reason."
        )
    if export.absent:
        parts += [*_absent(export), SLIP]
    return " ".join([*parts, *export.notes])


def _absent(export: AssignmentFile) -> Iterator[str]:
    if export.absent:
        yield f"The file lacks {listing(export.absent, most=6)}, whom the ledger has imported."
