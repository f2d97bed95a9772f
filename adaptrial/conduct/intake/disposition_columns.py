"""What a table's columns of dispositions have to say that a ledger does not hold."""

from collections.abc import Iterator, Sequence

import numpy as np

from adaptrial.base.codes import identity
from adaptrial.base.disposition import OCCURRENCES, REASON_COLUMNS, Disposition, Occurrence
from adaptrial.conduct.commands.disposition import (
    CONSENT_BY,
    GROUPS,
    SetDisposition,
    corrections,
    day_of,
    stated,
)
from adaptrial.conduct.commands.participants import UNDATED
from adaptrial.conduct.intake.dates import as_text
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.records import Participant, Value, Values
from adaptrial.data.disposition.columns import DispositionColumns
from adaptrial.data.parsing.table import Table

# A file that lags behind the ledger must not take these back.
_NEVER_EMPTIED = (*GROUPS["withdrew_consent"], "forbids_data_use", "withdrawn")


def disposition_changes(
    table: Table,
    columns: DispositionColumns,
    participants: list[Participant],
    reason: str | None,
) -> Iterator[SetDisposition]:
    """It complains of corrections, unless there is a reason."""
    corrected: dict[str, list[int]] = {}
    for row, (participant, own) in enumerate(zip(participants, columns.each, strict=False)):
        before = stated(participant)
        news = news_in(before, _as_values(own, _roles_in_row(table, columns.roles, row)))
        if participant.withdrawn and news.get("withdrawn") == UNDATED:
            del news["withdrawn"]
        for role in (replaced := corrections(before, news)):
            corrected.setdefault(role, []).append(row)
        if news:
            why = reason if replaced else None
            yield SetDisposition(participant.name, news, why, table.file_hash)
    if not (reason or "").strip():
        problem = "differs from what the ledger holds. If it is a correction, say why (--reason)."
        for role in filter(table.columns.__contains__, corrected):
            table.complain(role, np.isin(np.arange(len(participants)), corrected[role]), problem)


def tells_treatment(participant: Participant, received: Value, arms: Sequence[str]) -> bool:
    """Whether to accept this as no news, or else as a correction, tells which arm is recorded."""
    return received in arms and stated(participant).get("received") in arms


def _roles_in_row(table: Table, roles: list[str], row: int) -> list[str]:
    """The lack of a row in a joined file erases nothing."""
    return [role for role in roles if role not in table.origins or table.origins[role].row[row]]


def _as_values(own: Disposition, roles: list[str]) -> Values:
    def when(found: Occurrence | None) -> Value:
        return None if found is None else UNDATED if found.date is None else as_text(found.date)

    values: Values = {
        "received": own.received,
        "first_treated": None if own.first_treated is None else as_text(own.first_treated),
        "forbids_data_use": UNDATED if own.forbids_data_use else None,
        "withdrawn": when(own.withdrawn),
    }
    for name in OCCURRENCES:
        found = getattr(own, name)
        values |= {name: when(found), REASON_COLUMNS[name]: found and found.reason}
    # A reason goes with what it explains, even if its column is not there.
    emptied = [REASON_COLUMNS[name] for name in OCCURRENCES if name in roles and not values[name]]
    return {role: values[role] for role in (*roles, *emptied)}


def news_in(before: Values, values: Values) -> Values:
    """A loss that is dated after they were found is a new one."""
    news = {name: value for name, value in values.items() if _is_news(name, before, value)}
    if news.get("withdrew_consent") == UNDATED:
        news[CONSENT_BY] = entries.now().date().isoformat()
    if "found" not in before:
        return news
    if "lost" in values and values["lost"] is None:  # as it is now that they are found
        return {name: value for name, value in news.items() if name not in GROUPS["lost"]}
    lost, found = day_of(news.get("lost")), day_of(before["found"])
    if lost is not None and lost >= (found or day_of(before["lost"]) or 0):
        return {"lost_reason": None, **news, **_group(values, "lost"), "found": None}
    return news


def _group(values: Values, name: str) -> Values:
    return {field: values[field] for field in GROUPS[name] if field in values}


def _is_news(name: str, before: Values, value: Value) -> bool:
    """Yes adds nothing to a date, nor does another spelling of a reason."""
    recorded = before.get(name)
    if value is None:
        return recorded is not None and name not in _NEVER_EMPTIED
    if recorded is None or name == "received":
        return recorded != value
    return value != UNDATED and identity(value) != identity(recorded)
