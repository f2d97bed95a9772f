"""What an analysis of a ledger notes about the trial's conduct."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adaptrial.base.prose import counted, listing
from adaptrial.conduct.audit import dispositions
from adaptrial.conduct.audit.participants import (
    recorded_values,
)
from adaptrial.conduct.commands.due import Due
from adaptrial.conduct.commands.imports import note_on
from adaptrial.conduct.commands.wording import outside_task
from adaptrial.conduct.storage.view import InMemoryView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


def remarks_on(replayer: "LedgerReplayer") -> Iterator[str]:
    counts = replayer.ledger.counts
    yield from replayer.remarks
    if replayer.reconciled:
        yield note_on(replayer.reconciled)
    yield from replayer.times.notes()
    if replayer.entered_late:
        yield (
            f"The data of {counted(len(replayer.entered_late), 'participant')} reached the ledger "
            f"after {replayer.as_of}, and count here by their stated dates."
        )
    is_numbered = [isinstance(each, float) for each in recorded_values(replayer.ledger, "enrolled")]
    if any(is_numbered) and not all(is_numbered):
        yield (
            f"Enrollment is a plain number for only {sum(is_numbered):,} of "
            f"{len(is_numbered):,} participants, so the times of their entries are used "
            "instead."
        )
    if replayer.corrections:
        yield (
            f"The ledger holds {counted(replayer.corrections, 'correction')}. Each look saw the "
            "values of its time."
        )
    if counts.withdrawn:
        yield (
            f"Withdrawn or lost: {counted(counts.withdrawn, 'participant')}. Their recorded "
            "outcomes count."
        )
    yield from dispositions.remarks(replayer.ledger.participants.values())
    if replayer.looks_as_recorded:
        yield (
            f"The export lacks those data, so look {listing(sorted({*replayer.looks_as_recorded}))}"
            " has its information, its z and its verdicts as recorded. Its counts by arm, "
            "posteriors and estimates are computed again without those data, and so are the "
            "stages of any combination test. Those may differ from the ledger's."
        )
    if not replayer.cut_date:
        yield from _what_is_due(replayer.ledger)


def _what_is_due(ledger: InMemoryView) -> Iterator[str]:
    due = Due.of(ledger)
    if ledger.state.is_issue_due:
        yield outside_task(ledger.state)
    if ledger.state.frozen_cut and not ledger.state.has_ended:
        yield f"{due.describe()} Until then, nothing of it is in force."
    elif due.look:
        yield f"{due.describe()} Take it with: adaptrial trial look"
    elif due.is_waiting:
        yield due.describe()
