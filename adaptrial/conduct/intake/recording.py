"""Entering what some tables have to say, and telling the user what was done."""

from collections.abc import Iterator
from typing import NamedTuple

from adaptrial.base.prose import counted, listing
from adaptrial.conduct.commands.participants import has_outcome
from adaptrial.conduct.commands.record import Record, in_words
from adaptrial.conduct.commands.report import NOUNS, Report
from adaptrial.conduct.commands.withdraw import Withdraw
from adaptrial.conduct.intake.chronology import ChronologyCheck
from adaptrial.conduct.intake.files import read_changes, table_of_outcomes
from adaptrial.conduct.intake.reports import report_changes
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.disposition.event_files import split_events
from adaptrial.data.joining.reader import checked_sources
from adaptrial.data.parsing.table import Data, Table
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT


class Entered(NamedTuple):
    records: list[Record]
    corrections: int
    withdrawals: int
    by_endpoint: dict[str, int | None]  # the new outcomes, or None if the table lacks its columns
    events: tuple[str, ...] = ()  # a sentence on each other kind of entry
    notes: tuple[str, ...] = ()


def record_files(writer: Writer, data: Data, reason: str | None) -> Entered:
    """The participants' own rows come first, as they may date an enrollment or forbid a use."""
    ledger, entered = writer.ledger, Entered([], 0, 0, {})
    others, files = split_events(ledger.protocol, checked_sources(data))
    if others:
        entered = record(writer, table_of_outcomes(ledger.protocol, others), reason, is_typed=False)
    for rows in files:
        reports = report_changes(ledger, rows, reason, is_typed=False)
        ChronologyCheck(ledger, rows.table.source).check_reports(reports)
        for report in reports:
            writer.add(report)
        entered = entered._replace(
            events=(*entered.events, *_in_words(reports)), notes=(*entered.notes, *rows.table.notes)
        )
    return entered


def _in_words(reports: list[Report]) -> Iterator[str]:
    groups = {
        "Recorded": [each for each in reports if not each.reason],
        "Corrected": [each for each in reports if each.reason and not each.retracts],
        "Retracted": [each for each in reports if each.retracts],
    }
    for verb, own in groups.items():
        if own:
            yield f"{verb} {counted(len(own), NOUNS[own[0].topic])}."


def record(writer: Writer, table: Table, reason: str | None, *, is_typed: bool) -> Entered:
    def disclose(names: list[str]) -> None:
        writer.disclose("record", names, even_if_refused=True)

    protocol = writer.ledger.protocol
    changes = read_changes(writer.ledger, table, reason, disclose, is_typed=is_typed)
    records, withdrawn, dispositions, withheld, before, present = changes
    latest = {each.participant: writer.add(each).participant for each in dispositions}
    for name in withdrawn:
        writer.add(Withdraw(name, (reason or "").strip() or "the recorded data say so"))
    if protocol.endpoints:  # an export's replay cuts the others at the time of a primary outcome
        records.sort(key=lambda each: has_outcome(each.values))
    corrections = 0
    for each in records:
        latest[each.participant] = (entry := writer.add(each)).participant
        corrections += each.result_in(entry).is_correction
    changed = ((each, latest[each.name]) for each in before if each.name in latest)
    ChronologyCheck(writer.ledger, table.source).check_participants(changed)
    news = [{PRIMARY_ENDPOINT: each.values, **(each.further or {})} for each in records]
    by_endpoint = {
        name: sum(has_outcome(own.get(name, {})) for own in news) if name in present else None
        for name in protocol.endpoint_names
    }
    events, notes = list[str](), list(table.notes)
    if dispositions:
        corrected = counted(sum(each.reason is not None for each in dispositions), "correction")
        events.append(f"Recorded {counted(len(dispositions), 'disposition')}, with {corrected}.")
    if withheld:
        notes.append(f"Passed over, as use is forbidden: {counted(withheld, 'participant')}.")
    return Entered(records, corrections, len(withdrawn), by_endpoint, (*events,), (*notes,))


def summary(entered: Entered, ledger: LedgerView, *, is_typed: bool) -> str:
    """Once the command has finished, with any update that it made due."""
    is_only_events = entered.events and not (entered.records or entered.withdrawals)
    outcomes = [] if is_only_events else [_of_outcomes(entered, ledger, is_typed)]
    return " ".join([*outcomes, *entered.events, *entered.notes])


def _of_outcomes(entered: Entered, ledger: LedgerView, is_typed: bool) -> str:
    records, corrections, withdrawals, by_endpoint, *_ = entered
    lacking = [] if is_typed else [name for name, count in by_endpoint.items() if count is None]
    left_out = f" The data have no column for {listing(lacking, 'or', 12)}." if lacking else ""
    if not (records or withdrawals):
        return f"The ledger holds all of that already.{left_out}"
    what = f"values for {counted(len(records), 'participant')}"
    if is_typed and records:
        what = f"{in_words(records[0].values, records[0].further)} for {records[0].participant}"
    elif len(by_endpoint) > 1:
        each = (f"{name}: {count:,}" for name, count in by_endpoint.items() if count is not None)
        what += f" ({', '.join(each)})"
    done = f"Recorded {what}, with {counted(corrections, 'correction')}.{left_out}"
    if withdrawals:
        done += f" Newly withdrawn: {withdrawals:,}."
    if records and "skipped" in ledger.last.content.result:  # whose reason has counts by arm
        why = "too many participants have no time. Give each their time so far, with event 0"
        if "only_events" in ledger.last.content.arguments:
            why = "the records are mainly the events. Record 0 for each participant who had none"
        done += f" The allocation was not updated, as {why}."
    return done
