"""The entry that reports, corrects or retracts an adverse event, a deviation or a screening count.

It has no `person`, and is found by an index of its own, so that its cost does not grow with the
number that a participant has.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from adaptrial.base.codes import identity
from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.disposition import day_of
from adaptrial.conduct.commands.participants import FORBIDDEN, find
from adaptrial.conduct.commands.wording import spelled
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState, Values
from adaptrial.conduct.storage.reports import Filed
from adaptrial.conduct.storage.view import LedgerView

# For each topic: the columns that tell one report from another, by its name and its date.
KEYS = {
    "adverse_events": ("term", "onset"),
    "deviations": ("deviation", "date"),
    "screening": ("reason", "date"),
}
NOUNS = {
    "adverse_events": "adverse event",
    "deviations": "protocol deviation",
    "screening": "screening count",
}


class Reported(NamedTuple):
    key: Annotated[str, Stored("report")]
    first: int  # the entry that first reported it
    replaced: Values


@dataclass(frozen=True)
class Report(Command[Reported]):
    topic: str
    participant: Annotated[str | None, OPTIONAL]  # screening counts have none
    values: Values  # all that are known, by the names of a file's columns
    copy: int = 1  # among the participant's with the same name and date
    retracts: Annotated[Literal[True] | None, OPTIONAL] = None
    reason: Annotated[str | None, OPTIONAL] = None  # for a correction or a retraction
    file_sha256: Annotated[str | None, OPTIONAL] = None

    kind = "report"
    outdates_look = False
    result_type = Reported

    @classmethod
    def of(cls, filed: Filed) -> "Report":
        return cls(filed.topic, filed.participant, filed.values, filed.copy)

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Reported]:
        if self.participant is not None:
            participant = find(ledger, self.participant)
            if participant.forbids_data_use and self.topic == "adverse_events":
                raise LedgerError(f"participant {participant.name!r} {FORBIDDEN}")
        key = f"{prefix(ledger, self.topic, self.participant, self.values)}{self.copy}"
        latest = ledger.report(key)
        before = {} if latest is None or latest.is_retracted else latest.values
        if self.retracts and not before:
            raise LedgerError(f"there is no such {NOUNS[self.topic]} to retract.")
        replaced = before if self.retracts else corrections(before, self.values)
        if replaced and not self.reason:
            raise LedgerError("a correction needs a reason.")
        first = latest.first if latest and before else ledger.last.number + 1
        return Change(ledger.counts, Reported(key, first, replaced))

    def action(self, entry: Entry) -> str:
        if self.retracts:
            return "retract"
        return "correct" if self.result_in(entry).replaced else self.kind

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"{NOUNS[self.topic]}: {spelled(self.values)}"
        if (replaced := self.result_in(entry).replaced) and not self.retracts:
            yield f"was {spelled(replaced)}"
        if self.file_sha256:
            yield f"from the file {self.file_sha256}"


def stated_day_of(report: Report | Filed) -> float | None:
    return day_of(report.values.get(KEYS[report.topic][1]))


def prefix(
    ledger: LedgerView, topic: str, participant: str | None, values: Values | None = None
) -> str:
    """Of the keys of a participant's reports, or of those with this name and date."""
    parts = [topic, ledger.codes.participant(participant or "")]
    if values is not None:
        name, date = KEYS[topic]
        parts += [identity(values[name]), str(values.get(date) or "")]
    return "".join(f"{part}\t" for part in parts)


def corrections(before: Values, values: Values) -> Values:
    """The old values that these would replace. A count that has grown replaces none."""
    has_grown = float(values.get("excluded") or 0) >= float(before.get("excluded") or 0)
    return {
        name: old
        for name, old in before.items()
        if old != values.get(name) and not (name == "excluded" and has_grown)
    }
