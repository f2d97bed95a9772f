"""Entering one participant's disposition or one report, as it is typed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from adaptrial.base.codes import Codebook
from adaptrial.base.disposition import DISPOSITION_COLUMNS, NO_TREATMENT
from adaptrial.base.errors import InputError, LedgerError
from adaptrial.base.prose import listing
from adaptrial.base.spec import spelled as as_choice
from adaptrial.conduct.commands.disposition import GROUPS, SetDisposition, corrections, stated
from adaptrial.conduct.commands.participants import UNDATED, find, has_happened
from adaptrial.conduct.commands.report import KEYS, NOUNS, Report, prefix
from adaptrial.conduct.commands.wording import spelled
from adaptrial.conduct.intake.chronology import ChronologyCheck
from adaptrial.conduct.intake.disposition_columns import news_in, tells_treatment
from adaptrial.conduct.intake.reports import held_reports, in_words, report_changes
from adaptrial.conduct.storage.records import Participant, Values
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.disposition.columns import treatments
from adaptrial.data.disposition.event_files import map_of
from adaptrial.data.disposition.event_rows import read_rows
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import disposition_columns

NO_NEWS = "The ledger holds that already."
# What a retraction takes back.
_RETRACTED = {
    "treatment": GROUPS["first_treated"],
    **{name: group for name, group in GROUPS.items() if name != "first_treated"},
    "lost": (*GROUPS["lost"], "found"),
    "withdrew_consent": (*GROUPS["withdrew_consent"], "forbids_data_use"),
    "forbids_data_use": ("forbids_data_use",),
}
_TOPICS = {"adverse_event": "adverse_events", "deviation": "deviations"}


def treatment(protocol: Protocol, received: str, date: str | None) -> Values:
    """Only the protocol's list of arms is consulted, and never the participant's own."""
    known = treatments(protocol)
    if (spelling := Codebook(known).find(received)) is None:
        choices = listing(dict.fromkeys(known.values()), "or", 20)
        raise InputError(f"received: {str(received)[:40]!r} is not known. Give {choices}.")
    is_untreated = known[spelling] == NO_TREATMENT not in protocol.arm_names
    return {
        "received": known[spelling],
        **({"first_treated": date} if date or is_untreated else {}),
    }


def enter_disposition(writer: Writer, name: str, values: Values, correction: str | None) -> str:
    """Returns what was done."""
    before = _find(writer, name)
    held, free = stated(before), disposition_columns(writer.ledger.protocol)
    if taken := [role for role in values if role in DISPOSITION_COLUMNS and role not in free]:
        raise InputError(
            f"{taken[0]}: is not supported, as the protocol has a column of its own by that name."
        )
    if "found" in values and "lost" not in held:
        raise _refusal(writer, before, "is not marked as lost. Check the participant.")
    if tells_treatment(before, values.get("received"), writer.ledger.state.design.arms):
        writer.disclose("treat", [before.name], even_if_refused=True)
    news = news_in(held, values)
    if values.get("lost") == UNDATED and not has_happened(held, "lost") and "found" in held:
        news = {"lost_reason": None, **values, "found": None}
    if not news:
        return NO_NEWS
    replaced = corrections(held, news)
    if replaced and not (correction or "").strip():
        what = "another treatment recorded" if "received" in replaced else spelled(replaced)
        problem = f"has {what}. If this is a correction, say why (--correction)."
        raise _refusal(writer, before, problem)
    _add(writer, before, SetDisposition(before.name, news, correction if replaced else None))
    said: Values = {
        role: value for role, value in news.items() if role in values and value is not None
    }
    return f"{'Corrected' if replaced else 'Recorded'} for {before.name}: {spelled(said)}."


def enter_report(
    writer: Writer, topic: str, row: Mapping[str, object], correction: str | None
) -> str:
    """It is read as one row of a file. Returns what was done."""
    columns = {
        role: pd.Series([value], name=role, dtype=object)
        for role, value in row.items()
        if value is not None or role in ("participant", KEYS[topic][0], "major", "excluded")
    }
    table = Table(f"the {NOUNS[topic]}", columns, np.array([1]), names_participants=True)
    rows = read_rows(topic, table, map_of(writer.ledger.protocol, topic))
    if not (changes := report_changes(writer.ledger, rows, correction, is_typed=True)):
        return NO_NEWS
    (report,) = changes
    writer.add(report)
    ChronologyCheck(writer.ledger, writer.ledger.name).check_reports(changes)
    return f"{'Corrected' if report.reason else 'Recorded'} the {NOUNS[topic]} {in_words(report)}."


def retract(
    writer: Writer, name: str, what: str, term: str | None, date: str | None, reason: str
) -> str:
    """Returns what was done."""
    before, what = _find(writer, name), as_choice(what)
    if what not in (*_RETRACTED, *_TOPICS):
        choices = listing([*_RETRACTED, *_TOPICS], "or")
        raise InputError(f"what: {what[:40]!r} cannot be retracted. Give {choices}.")
    if not str(reason or "").strip():
        raise InputError("reason: a retraction needs one, which the ledger keeps. Give it.")
    if what in _TOPICS:
        return _retract_report(writer, before, _TOPICS[what], term, date, reason)
    if term or date:
        raise InputError(f"term, date: these do not apply to {what}. Leave them out.")
    if not (held := [role for role in _RETRACTED[what] if role in stated(before)]):
        raise _refusal(writer, before, f"has no {what} to retract. Check the participant.")
    after = _add(writer, before, SetDisposition(before.name, dict.fromkeys(held), reason))
    is_lifted = before.forbids_data_use and not after.forbids_data_use
    again = " Record their outcomes and baseline values again." if is_lifted else ""
    return f"Retracted for {before.name}: {what}.{again}"


def _retract_report(
    writer: Writer, whose: Participant, topic: str, term: str | None, date: str | None, reason: str
) -> str:
    if not term:
        raise InputError(f"term: say which {NOUNS[topic]} is meant (--term), with any --date.")
    values: Values = dict(zip(KEYS[topic], (term, date), strict=True))
    if not (held := held_reports(writer.ledger, prefix(writer.ledger, topic, whose.name, values))):
        which = f"{NOUNS[topic]} {term!r} {f'on {date}' if date else 'without a date'}"
        raise _refusal(writer, whose, f"has no {which}. Give it as it was entered.")
    report = Report(topic, whose.name, held[-1].values, held[-1].copy, True, reason)
    writer.add(report)
    return f"Retracted the {NOUNS[topic]} {in_words(report)}."


def _add(writer: Writer, before: Participant, command: SetDisposition) -> Participant:
    after = writer.add(command).participant
    ChronologyCheck(writer.ledger, writer.ledger.name).check_participants([(before, after)])
    return after


def _find(writer: Writer, name: str) -> Participant:
    try:
        return find(writer.ledger, name)
    except LedgerError as error:
        raise LedgerError(f"{writer.ledger.name}: {error}") from None


def _refusal(writer: Writer, participant: Participant, problem: str) -> LedgerError:
    return LedgerError(f"{writer.ledger.name}: participant {participant.name!r} {problem}")
