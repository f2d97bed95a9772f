"""Those who were assigned before a decision count as such, however late they were imported."""

from dataclasses import replace
from typing import TYPE_CHECKING

from adaptrial.conduct.outside.closures import Closures

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


def count_late_imports(replayer: "LedgerReplayer") -> None:
    """In each meeting's count, and in the pipeline of a look that ended the trial."""
    if not replayer.ledger.issues:
        return
    closures, meetings = Closures(replayer.ledger), replayer.minutes.meetings
    decisions = (entry for entry in replayer.ledger.turns if entry.kind == "decide")
    decided = [place for place, meeting in enumerate(meetings) if meeting.date]
    for place, entry in zip(decided, decisions, strict=True):
        count = closures.randomized_by(entry)
        meetings[place] = meetings[place]._replace(randomized_at_decision=count)
    ending = closures.entry_since(lambda state: state.has_ended)
    if ending is None or replayer.is_off_plan:
        return
    held = replayer.events[-1]
    event = held._replace(pipeline=closures.randomized_by(ending) - held.randomized)
    replayer.events[-1], replayer.counts_at[event] = event, replayer.counts_at[held]
    replayer.steps[-1:] = [replace(step, event=event) for step in replayer.steps[-1:]]
