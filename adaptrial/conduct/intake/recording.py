"""Entering what a table of outcomes has to say, and telling the user what was done."""

from typing import NamedTuple

from adaptrial.base.prose import counted, listing
from adaptrial.conduct.commands.participants import has_outcome
from adaptrial.conduct.commands.record import Record, in_words
from adaptrial.conduct.commands.withdraw import Withdraw
from adaptrial.conduct.intake.files import read_changes
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.parsing.table import Table
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT


class Entered(NamedTuple):
    records: list[Record]
    corrections: int
    withdrawals: int
    by_endpoint: dict[str, int | None]  # the new outcomes, or None if the table lacks its columns
    notes: list[str]  # on how the table was read


def record(writer: Writer, table: Table, reason: str | None) -> Entered:
    def disclose(names: list[str]) -> None:
        writer.disclose("record", names, even_if_refused=True)

    protocol = writer.ledger.protocol
    records, withdrawn, present = read_changes(writer.ledger, table, reason, disclose)
    for name in withdrawn:
        writer.add(Withdraw(name, (reason or "").strip() or "the recorded data say so"))
    if protocol.endpoints:  # an export's replay cuts the others at the time of a primary outcome
        records.sort(key=lambda each: has_outcome(each.values))
    corrections = sum(each.result_in(writer.add(each)).is_correction for each in records)
    news = [{PRIMARY_ENDPOINT: each.values, **(each.further or {})} for each in records]
    by_endpoint = {
        name: sum(has_outcome(own.get(name, {})) for own in news) if name in present else None
        for name in protocol.endpoint_names
    }
    return Entered(records, corrections, len(withdrawn), by_endpoint, table.notes)


def summary(entered: Entered, ledger: LedgerView, *, is_typed: bool) -> str:
    """Once the command has finished, with any update that it made due."""
    records, corrections, withdrawals, by_endpoint, notes = entered
    lacking = [] if is_typed else [name for name, count in by_endpoint.items() if count is None]
    left_out = f" The data have no column for {listing(lacking, 'or', 12)}." if lacking else ""
    left_out = " ".join([left_out, *notes])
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
