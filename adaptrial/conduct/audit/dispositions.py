"""A ledger's dispositions and reports, as the analysis reads them and as a data file has them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from adaptrial.base.codes import category_labels
from adaptrial.base.disposition import (
    AS_ASSIGNED,
    OCCURRENCES,
    REASON_COLUMNS,
    AdverseEvent,
    Deviation,
    Disposition,
    Exclusion,
    Occurrence,
    Screening,
    is_before,
)
from adaptrial.base.prose import counted, listing
from adaptrial.conduct.commands.disposition import day_of, stated
from adaptrial.conduct.commands.participants import UNDATED, has_happened
from adaptrial.conduct.commands.report import NOUNS, stated_day_of
from adaptrial.conduct.storage.records import Participant, Values
from adaptrial.conduct.storage.reports import Filed
from adaptrial.conduct.storage.stretches import Part, reports_in
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.data.disposition.event_files import map_of, spellings
from adaptrial.data.participants import Participants
from adaptrial.protocol.columns import disposition_columns
from adaptrial.protocol.data_options.event_maps import EVENT_COLUMNS

_FREE_TEXT = ("term", "organ_class", "deviation", "reason", *REASON_COLUMNS.values())


def with_dispositions(participants: Participants, ledger: InMemoryView) -> Participants:
    """They are the ledger's, in its order."""
    people, reports = ledger.participants.values(), standing_reports(ledger)
    if "screening" in reports:
        screening = Screening.of(_exclusion(values) for _, values in reports.pop("screening"))
        participants = replace(participants, screening=screening)
    if not (reports or any(each.disposition for each in people)):
        return participants
    alike = cache(lambda items, arm: disposition_of(dict(items), arm))  # as many are
    items = (tuple(each.items()) for each in _spelled_alike(map(stated, people)))
    found = list(map(alike, items, (each.arm for each in people)))
    place = {each.name: row for row, each in enumerate(people)}
    for topic, rows in reports.items():
        read, gathered = _READERS[topic], dict[int, list[Any]]()
        for name, values in rows:
            gathered.setdefault(place[name or ""], []).append(read(values))
        for row, events in gathered.items():
            found[row] = found[row]._replace(**{topic: tuple(events)})  # type: ignore[arg-type]
    return replace(participants, dispositions=found)


def disposition_of(values: Values, arm: str) -> Disposition:
    if not values:
        return _NOTHING
    occurrences: dict[str, Any] = {
        name: Occurrence(day_of(values[name]), _text(values, REASON_COLUMNS[name]))
        for name in OCCURRENCES
        if has_happened(values, name)
    }
    received = _text(values, "received")
    found = Disposition(
        received=arm if received == AS_ASSIGNED else received,
        first_treated=day_of(values.get("first_treated")),
        forbids_data_use="forbids_data_use" in values,
        **occurrences,
    )
    if "withdrawn" not in values or (values["withdrawn"] == UNDATED and found.has_left):
        return found
    return found._replace(withdrawn=Occurrence(day_of(values["withdrawn"])))


def _text(values: Values, name: str) -> str | None:
    return None if (value := values.get(name)) is None else str(value)


def _adverse_event(values: Values) -> AdverseEvent:
    serious = values.get("serious")
    return AdverseEvent(
        str(values["term"]),
        _text(values, "organ_class"),
        _text(values, "severity"),
        None if serious is None else serious == "yes",
        day_of(values.get("onset")),
    )


def _deviation(values: Values) -> Deviation:
    return Deviation(str(values["deviation"]), values["major"] == "yes", day_of(values.get("date")))


def _exclusion(values: Values) -> Exclusion:
    count = int(values["excluded"] or 0)
    return Exclusion(str(values["reason"]), count, day_of(values.get("date")))


_READERS = {"adverse_events": _adverse_event, "deviations": _deviation}
_NOTHING = Disposition()


def standing_reports(ledger: InMemoryView) -> dict[str, list[tuple[str | None, Values]]]:
    """Those that stand and may be used, with their participants, for each topic ever reported."""
    found: dict[str, list[Filed]] = {each.topic: [] for each in ledger.reports.values()}
    for report in standing(ledger.reports.values(), ledger):
        found[report.topic].append(report)
    return {
        topic: list(
            zip((r.participant for r in own), _spelled_alike(r.values for r in own), strict=True)
        )
        for topic, own in found.items()
    }


def standing(reports: Iterable[Filed], ledger: InMemoryView) -> Iterator[Filed]:
    people = {each.name: each for each in ledger.participants.values()} if ledger.reports else {}
    for report in reports:
        whose = people.get(report.participant or "")
        is_barred = whose is None or (whose.forbids_data_use and report.topic == "adverse_events")
        if not (report.is_retracted or (report.participant and is_barred)):
            yield report


def _spelled_alike(each: Iterable[Values]) -> list[Values]:
    """As in a file, spellings that differ only by accident become one."""
    rows = list(each)
    for name in set(_FREE_TEXT).intersection(set[str]().union(*rows)):
        texts = {row[name] for row in rows if name in row}
        labels = category_labels(map(str, texts))
        if any(labels[str(text)] != text for text in texts):
            rows = [row | {name: labels[str(row[name])]} if name in row else row for row in rows]
    return rows


def add_late_reports(ledger: InMemoryView, later: Iterable[Part], before: float) -> bool:
    """From the entries after a day, take those that are not dated later. Returns whether any is."""
    taken = {each.key: each for each in reports_in(later) if is_before(stated_day_of(each), before)}
    ledger.reports |= taken
    return bool(taken)


def undated_notes(cut: InMemoryView, last_entry: int) -> list[str]:
    """On the reports in a data cut that it cannot place: those after the last entry of its day."""
    later = (each for each in cut.reports.values() if each.first > last_entry)
    undated = (each for each in later if stated_day_of(each) is None and any(each.values.values()))
    topics = Counter(each.topic for each in standing(undated, cut))
    what = listing(counted(n, NOUNS[topic]) for topic, n in topics.items())
    note = f"Entered after the date of the data cut, and with no date: {what}. Those count in full."
    return [note] if what else []


def reports_before(ledger: InMemoryView, day: float) -> dict[str, Filed]:
    """Those of a committee's cut, which must not hide an adverse event for want of its date."""
    reports = ledger.reports.items()
    return {key: each for key, each in reports if is_before(stated_day_of(each), day)}


def remarks(people: Iterable[Participant]) -> Iterator[str]:
    if count := sum(each.forbids_data_use for each in people):
        yield (
            f"Use of the data is forbidden for {counted(count, 'participant')}, whose outcomes do "
            "not count even if they were recorded. An earlier look keeps what it saw. The ledger's "
            "file, and so any backup or bundle of it, still contains their earlier entries."
        )


def disposition_frame(ledger: InMemoryView) -> pd.DataFrame:
    """The data file's columns, if anyone has a disposition or the protocol maps one."""
    protocol, people = ledger.protocol, ledger.participants.values()
    roles = disposition_columns(protocol)
    is_mapped = not set(roles).isdisjoint(protocol.data.columns or ())
    if not (is_mapped or any(each.disposition for each in people)):
        return pd.DataFrame()
    rows = [
        values if has_happened(values, "lost") else values | {"lost": None, "lost_reason": None}
        for values in map(stated, people)
    ]
    return pd.DataFrame({role: [row.get(role) for row in rows] for role in roles}, dtype=object)


def withdrawn_column(people: Sequence[Participant]) -> "pd.Series[Any]":
    """1 or 0, or the date that a plain withdrawal was given."""
    dates = [(each.disposition or {}).get("withdrawn", UNDATED) for each in people]
    marks = [int(each.withdrawn) for each in people]
    if set(dates) <= {UNDATED}:
        return pd.Series(marks, dtype=int)
    return pd.Series([m if d == UNDATED else d for d, m in zip(dates, marks, strict=True)])


def report_frames(ledger: InMemoryView) -> dict[str, pd.DataFrame]:
    """By topic, and spelled so that the protocol's `[data]` reads them back."""
    protocol, frames = ledger.protocol, {}
    for topic, rows in standing_reports(ledger).items():
        frame = pd.DataFrame(
            [{"participant": name, **values} for name, values in rows],
            columns=list(EVENT_COLUMNS[topic]),
        )
        if topic == "screening":
            frame["excluded"] = frame["excluded"].astype(int)
        frame = frame.rename(columns={r: own[0] for r, own in spellings(protocol, topic).items()})
        for name, values in (map_of(protocol, topic).where or {}).items():
            frame[name] = frame.get(name, values[0])
        frames[topic] = frame
    return frames
