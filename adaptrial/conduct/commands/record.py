"""The entry that records or corrects a participant's outcomes, covariates or dates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.disposition import kept_values
from adaptrial.conduct.commands.participants import FORBIDDEN, altered, find, has_outcome
from adaptrial.conduct.commands.wording import spelled
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import EndpointRecord, LedgerState, Participant, Values
from adaptrial.conduct.storage.view import LedgerView


class Recorded(NamedTuple):
    replaced: Values
    further: Annotated[dict[str, Values] | None, Stored("replaced_endpoints", optional=True)] = None

    @property
    def is_correction(self) -> bool:
        return bool(self.replaced or self.further)


@dataclass(frozen=True)
class Record(Command[Recorded]):
    participant: str
    values: Values
    reason: Annotated[str | None, OPTIONAL] = None  # for a correction
    file_sha256: Annotated[str | None, OPTIONAL] = None
    further: Annotated[dict[str, Values] | None, Stored("endpoints", optional=True)] = None

    kind = "record"
    result_type = Recorded

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Recorded]:
        before, design = find(ledger, self.participant), ledger.state.design
        who = f"participant {before.name!r}"
        if before.forbids_data_use and (self.further or self.values.keys() - kept_values(ledger)):
            raise LedgerError(f"{who} {FORBIDDEN}")
        replaced = corrections(before.values, self.values, design.covariates)
        result = Recorded(replaced, self._further_corrections(before) or None)
        if result.is_correction and not self.reason:
            raise LedgerError(f"{who}: a correction needs a reason.")
        values, outcome_entry = {**before.values, **self.values}, None
        if has_outcome(values):
            outcome_entry = before.outcome_entry or ledger.last.number + 1
            if to_come := design.tailoring_variables[before.later_stages_passed :]:
                raise LedgerError(
                    f"{who} has no {to_come[0]} yet. Give that before the outcome: adaptrial "
                    "trial advance"
                )
        if design.is_covariate_adjusted and any(
            values[name] is None for name in replaced if name in design.covariates
        ):
            raise LedgerError(f"{who}: a covariate here cannot be left empty.")
        further = self._further_records(ledger, before) or None
        after = before._replace(values=values, outcome_entry=outcome_entry, further=further)
        return Change(altered(ledger, before, after), result, None, after)

    def _further_corrections(self, before: Participant) -> dict[str, Values]:
        return {
            name: replaced
            for name, values in (self.further or {}).items()
            if (replaced := corrections(before.record_of(name).values, values))
        }

    def _further_records(
        self, ledger: LedgerView, before: Participant
    ) -> dict[str, EndpointRecord]:
        found, declared = dict(before.further or {}), ledger.state.design.further
        for name, news in (self.further or {}).items():
            if not (declared and name in declared.names):
                raise LedgerError(f"the protocol has no endpoint {name!r}.")
            earlier = before.record_of(name)
            values, entry = {**earlier.values, **news}, earlier.outcome_entry
            entry = (entry or ledger.last.number + 1) if has_outcome(values) else None
            found[name] = EndpointRecord(values, entry)
        return found

    def action(self, entry: Entry) -> str:
        return "correct" if self.result_in(entry).is_correction else self.kind

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield in_words(self.values, self.further)
        if (result := self.result_in(entry)).is_correction:
            yield f"was {in_words(result.replaced, result.further)}"
        if self.file_sha256:
            yield f"from the file {self.file_sha256}"


def in_words(values: Values, further: dict[str, Values] | None) -> str:
    others = (f"{name} ({spelled(own)})" for name, own in (further or {}).items())
    return ", ".join(filter(None, [spelled(values), *others]))


def corrections(before: Values, values: Values, covariates: Iterable[str] = ()) -> Values:
    """The old values that these would replace. Longer follow-up replaces none."""
    replaced = {
        name: before[name]
        for name, value in values.items()
        if before.get(name) not in (None, value)
    }
    is_followed_up = before.get("event") == 0 and values.get("event") is not None
    if is_followed_up and float(values.get("time") or -1) >= float(before["time"] or 0):
        follow_up = {"time", "event", "ended"}.difference(covariates)
        return {name: value for name, value in replaced.items() if name not in follow_up}
    return replaced
