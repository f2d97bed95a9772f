"""The kinds of entry. Writing and verifying both come through here."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.storage.codec import JsonObject, from_json, to_json
from adaptrial.conduct.storage.entries import Content, Entry, Result
from adaptrial.conduct.storage.formats import completed_arguments

if TYPE_CHECKING:
    from adaptrial.conduct.storage.view import LedgerView

# Each module of this package is imported on first use, so that randomizing loads no model.
KINDS = {
    "start": ("start", "Start"),
    "randomize": ("randomize", "Randomize"),
    "advance": ("advance", "Advance"),
    "record": ("record", "Record"),
    "withdraw": ("withdraw", "Withdraw"),
    "disposition": ("disposition", "SetDisposition"),
    "report": ("report", "Report"),
    "draws": ("draws", "StoredDraws"),
    "look": ("look", "Look"),
    "update": ("update", "Update"),
    "defer": ("defer", "Defer"),
    "overrule": ("overrule", "Overrule"),
    "appoint": ("appoint", "Appoint"),
    "cut": ("cut", "Freeze"),
    "recommend": ("recommend", "Recommend"),
    "decide": ("decide", "Decide"),
    "redate_meeting": ("redate_meeting", "RedateMeeting"),
    "amend": ("amend", "Amend"),
    "unblind": ("access", "Unblind"),
    "disclose": ("access", "Disclose"),
    "backup": ("access", "Backup"),
    "recover": ("recover", "Recover"),
    "redate": ("redate", "Redate"),
    "issue": ("issue", "IssueAllocation"),
    "retire": ("issue", "Retire"),
    "import": ("imports", "Import"),
    "reconcile": ("imports", "Reconcile"),
    "void": ("void", "Void"),
    "vacate": ("void", "Vacate"),
    "rename": ("void", "Rename"),
}
# Each alters one participant or report, sets no state and has no `replay`. It is read in a stretch.
ROUTINE = frozenset(
    ("randomize", "import", "advance", "record", "withdraw", "disposition", "report")
)


@cache
def command_type(kind: str) -> type[Command[Any]]:
    if kind not in KINDS:
        raise LedgerError(f"no entry is of the kind {kind!r}.")
    module, name = KINDS[kind]
    found: type[Command[Any]] = getattr(import_module(f"{__package__}.{module}"), name)
    return found


def read_command(kind: str, arguments: JsonObject) -> Command[Any]:
    return from_json(command_type(kind), completed_arguments(kind, arguments))


def command_in(entry: Entry) -> Command[Any]:
    return read_command(entry.content.kind, entry.content.arguments)


def check_reason(kind: str, arguments: JsonObject) -> None:
    if command_type(kind).needs_reason and not str(arguments.get("reason") or "").strip():
        raise LedgerError("this needs a reason, which the ledger keeps. Give one (--reason).")


def content_of(command: Command[Result], ledger: "LedgerView", draw: Draw) -> Content:
    """Raises `LedgerError` if the entries so far do not allow the command."""
    arguments = to_json(command)
    check_reason(command.kind, arguments)
    change = command.apply(ledger, draw)
    result = {} if change.result is None else to_json(change.result)
    altered = change.block, change.participant, change.state, change.margins
    return Content(command.kind, arguments, change.counts, result, *altered)
