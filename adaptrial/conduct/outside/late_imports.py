"""Who was assigned before a decision goes by the dates, however late either was entered."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from adaptrial.base.prose import counted
from adaptrial.conduct.outside.closures import Closures
from adaptrial.conduct.storage.entries import Entry

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


class Intervention(NamedTuple):
    entry: Entry
    day: str
    what: str

    def remark(self, randomized: int) -> str:
        return f"On {self.day}, with {counted(randomized, 'participant')}, {self.what}."


def count_by_dates(replayer: "LedgerReplayer") -> None:
    """In each meeting and remark. Of imports, also in the looks' pipelines and stages."""
    ledger, meetings = replayer.ledger, replayer.minutes.meetings
    if not (ledger.issues or meetings):
        return
    closures = Closures(ledger)
    decisions = (entry for entry in ledger.turns if entry.kind == "decide")
    decided = [place for place, meeting in enumerate(meetings) if meeting.date]
    for place, entry in zip(decided, decisions, strict=True):
        count = closures.randomized_by(entry)
        meetings[place] = meetings[place]._replace(randomized_at_decision=count)
    for place, each in replayer.interventions.items():
        replayer.remarks[place] = each.remark(closures.randomized_by(each.entry))
    if not ledger.issues:
        return
    turns = ((before.state.looks_done, entry) for before, entry in pairwise(ledger.turns))
    looks = {done: entry for done, entry in turns if entry.state.looks_done > done}
    _count_pipelines(replayer, closures, looks)
    stages = np.zeros(len(ledger.participants), int)
    for entry in looks.values():
        stages += ~closures.precede_allocation(entry)
    replayer.stages = dict(zip(ledger.participants, stages.tolist(), strict=True))


def _count_pipelines(
    replayer: "LedgerReplayer", closures: Closures, looks: dict[int, Entry]
) -> None:
    """Of a committee's looks, and of any that ended the trial."""
    decided = {look: entry for look, entry in looks.items() if entry.kind == "decide"}
    ends = {e: decided[e.look] for e in replayer.events if e.look is not None and e.look in decided}
    ending = closures.entry_since(lambda state: state.has_ended)
    if ending and not replayer.is_off_plan:
        ends[replayer.events[-1]] = ending
    counts = {event: int(closures.precede(entry).sum()) for event, entry in ends.items()}
    replayer.replace_events(
        {e: e._replace(pipeline=max(count - e.randomized, 0)) for e, count in counts.items()}
    )
