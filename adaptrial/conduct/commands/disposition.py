"""The entry that records or corrects a participant's disposition.

It is stored under the names of a data file's columns. What has happened has its date or "yes".
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from adaptrial.base.disposition import OCCURRENCES, REASON_COLUMNS
from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.participants import UNDATED, altered, find, has_happened
from adaptrial.conduct.commands.wording import spelled
from adaptrial.conduct.intake.dates import as_days
from adaptrial.conduct.storage.codec import OPTIONAL
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState, Participant, Value, Values
from adaptrial.conduct.storage.view import LedgerView

# Where a withdrawal of consent has no date: the day on which it was entered.
CONSENT_BY = "withdrew_consent_by"
# What belongs together, by the field that dates it.
GROUPS = {
    "first_treated": ("first_treated", "received"),
    **{name: (name, REASON_COLUMNS[name]) for name in OCCURRENCES},
    "withdrew_consent": ("withdrew_consent", REASON_COLUMNS["withdrew_consent"], CONSENT_BY),
    "found": ("found",),
    "withdrawn": ("withdrawn",),
}


class Replaced(NamedTuple):
    replaced: Values


@dataclass(frozen=True)
class SetDisposition(Command[Replaced]):
    """Nothing here depends on the participant's arm, so it tells a blinded user nothing."""

    participant: str
    values: Values  # None takes one back
    reason: Annotated[str | None, OPTIONAL] = None  # for a correction
    file_sha256: Annotated[str | None, OPTIONAL] = None

    kind = "disposition"
    result_type = Replaced

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Replaced]:
        before = find(ledger, self.participant)
        replaced = corrections(stated(before), self.values)
        if replaced and not self.reason:
            raise LedgerError(f"participant {before.name!r}: a correction needs a reason.")
        after = without_forbidden(with_disposition(before, stated(before) | self.values), ledger)
        return Change(altered(ledger, before, after), Replaced(replaced), participant=after)

    def action(self, entry: Entry) -> str:
        return "correct" if self.result_in(entry).replaced else self.kind

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield spelled(self.values)
        if replaced := self.result_in(entry).replaced:
            yield f"was {spelled(replaced)}"
        if self.file_sha256:
            yield f"from the file {self.file_sha256}"


def stated(participant: Participant) -> Values:
    """With any withdrawal that was entered before the ledger had dispositions."""
    return participant.disposition or ({"withdrawn": UNDATED} if participant.withdrawn else {})


def with_disposition(participant: Participant, values: Values) -> Participant:
    values = {name: value for name, value in values.items() if value is not None}
    has_left = any(has_happened(values, n) for n in ("lost", "withdrew_consent", "withdrawn"))
    is_plain = values == {"withdrawn": UNDATED}
    return participant._replace(
        withdrawn=has_left, disposition=None if is_plain or not values else values
    )


def corrections(before: Values, values: Values) -> Values:
    """The old values that these would replace. Nor does a date replace "yes", or a new loss one."""
    is_lost_again = "found" in before and values.get("lost") and "found" in values
    return {
        name: before[name]
        for name, value in values.items()
        if before.get(name) not in (None, value)
        and not (before[name] == UNDATED and value and name in GROUPS)
        and not (is_lost_again and name in (*GROUPS["lost"], "found"))
    }


def without_forbidden(participant: Participant, ledger: LedgerView) -> Participant:
    if not participant.forbids_data_use:
        return participant
    kept = kept_values(ledger)
    values = {name: value for name, value in participant.values.items() if name in kept}
    return participant._replace(values=values, outcome_entry=None, further=None)


def kept_values(ledger: LedgerView) -> set[str]:
    """Of someone who forbids the use of their data: only what concerns their randomization."""
    from adaptrial.protocol.columns import kept_for_allocation

    protocol = ledger.protocol
    later = (variable.name for variable in protocol.model.structure.later_variables)
    flags = set(protocol.analysis.set_columns).difference(protocol.covariates, protocol.described)
    return {"enrolled", *kept_for_allocation(protocol), *later, *flags}


def day_of(value: Value) -> float | None:
    """In days since 1970, if it is dated."""
    return as_days(value) if isinstance(value, str) and value != UNDATED else None


def latest_day(participant: Participant) -> float | None:
    """After it, `disposition_before` leaves them as they are. None if nothing has a date."""
    if not (values := participant.disposition):
        return None
    days = [day for name in values if name in GROUPS and (day := day_of(values[name])) is not None]
    return max(days) if days else None


def disposition_before(
    participant: Participant, day: float, then: Participant | None = None
) -> Participant:
    """With only what is dated before that day. A ban on the use of the data holds at any date.

    What has no date stays, unless it is not in `then`, their version in the ledger on that day.
    """
    if not (participant.disposition or (then and then.disposition)):
        return participant._replace(withdrawn=(then or participant).withdrawn)
    latest, earlier, values = stated(participant), stated(then or participant), Values()
    for name, group in GROUPS.items():
        date = day_of(latest.get(name))
        if date is None:
            source = earlier if day_of(earlier.get(name)) is None else latest
        else:
            source = latest if date < day else {}
        values |= {field: source.get(field) for field in group}
    if participant.forbids_data_use:
        values |= {n: latest.get(n) for n in (*GROUPS["withdrew_consent"], "forbids_data_use")}
    return with_disposition(participant, values)


def as_it_stood(
    found: Participant, then: Participant | None, now: Participant, day: float
) -> Participant:
    """`found` has their values as of a day. `then` and `now` are their versions in the ledger."""
    latest = found._replace(disposition=now.disposition, withdrawn=now.withdrawn)
    return disposition_before(
        now if now.forbids_data_use else latest, day, then or with_disposition(now, {})
    )
