"""The commands that start a ledger, randomize, record outcomes, and keep it safe."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import adaptrial as at
from adaptrial.base.disposition import EVENT_KINDS
from adaptrial.base.errors import InputError
from adaptrial.base.prose import listing
from adaptrial.cli.groups import Without, command
from adaptrial.cli.options import (
    AsJson,
    ProtocolFile,
    Unlogged,
    named_values,
    show,
)
from adaptrial.cli.outputs import Outputs, Unbundled
from adaptrial.cli.trial.group import app
from adaptrial.cli.trial.options import Close, Ledger, Reason, Unfitted, When
from adaptrial.cli.user_model import load

LastHead = Annotated[
    str | None, Option(help="The head on the last receipt, which shows if entries were lost.")
]
Lost = Annotated[
    list[str] | None,
    Option(help="A participant whose assignment was lost. May be repeated."),
]


@command(app)
def start(
    *,
    ledger: Ledger,
    protocol: ProtocolFile,
    committee: Annotated[
        bool,
        Option("--committee", help="Make each look a recommendation, for a committee to settle."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Lock a protocol in a new ledger, and make its secret key."""
    design = load(protocol, ledger.model)
    trial = at.Trial.start(
        ledger.path, design, key=ledger.key, operator=ledger.operator, committee=committee
    )
    show(trial.status(), as_json)
    typer.echo(
        f"The key is {trial.key}. Keep a copy somewhere safe: the trial cannot go on without it.",
        err=True,
    )


@command(app)
def randomize(
    *,
    ledger: Unfitted,
    participant: Annotated[list[str] | None, Argument(metavar="PARTICIPANT...")] = None,
    covariate: Annotated[list[str] | None, Option(help="As age=61. May be repeated.")] = None,
    source: Annotated[
        Path | None, Option("--from", help="A table of participants and covariates.")
    ] = None,
    date: When = None,
    as_json: AsJson = False,
) -> None:
    """Give participants their arms. Asking again gives the same, and is logged."""
    from adaptrial.conduct.receipts import Assignments

    trial, names = ledger.open(), participant or []
    if bool(names) == bool(source) or ((covariate or date) and len(names) != 1):
        raise InputError(
            "give one participant with any covariates and date, several without, or --from FILE."
        )
    if any("," in name for name in names):
        raise InputError("PARTICIPANT: put spaces between participants, and no commas.")
    if len(names) == 1:
        show(trial.randomize(names[0], named_values(covariate, "--covariate"), date=date), as_json)
    else:
        show(Assignments(tuple(trial.randomize_all(source or names))), as_json)


@command(app)
def advance(
    *,
    ledger: Unfitted,
    participant: Annotated[str, Argument(metavar="PARTICIPANT")],
    state: Annotated[str, Argument(metavar="COLUMN=STATE", help="As response=no.")],
    as_json: AsJson = False,
) -> None:
    """Give a participant their treatment at a later stage. Asking again gives the same."""
    column, _, value = state.partition("=")
    show(ledger.open().advance(participant, {column: value}), as_json)


@command(app)
def record(
    *,
    ledger: Ledger,
    data: Annotated[
        list[Path] | None, Argument(metavar="DATA...", help="Files of participants and outcomes.")
    ] = None,
    participant: Annotated[str | None, Option(help="Or just this one.")] = None,
    value: Annotated[list[str] | None, Option(help="As outcome=1. May be repeated.")] = None,
    endpoint: Annotated[
        str | None, Option(help="The endpoint or visit of those values, if not the primary.")
    ] = None,
    reason: Annotated[str | None, Option(help="Why recorded values change, if any do.")] = None,
    date: When = None,
    as_json: AsJson = False,
) -> None:
    """Record outcomes, or files of dispositions and events, all or none."""
    trial = ledger.open()
    if data and endpoint:
        raise InputError("--endpoint: a file's columns name its endpoints. Leave this out.")
    if data and date:
        raise InputError("--date: a file has its dates in columns. Leave this out.")
    if data and not (participant or value):
        show(trial.record(data, reason=reason), as_json)
    elif participant and value and not data:
        values = named_values([*value, f"date={date}"] if date else value, "--value")
        for name in values.keys() & {"participant", "endpoint", "reason"}:
            raise InputError(f"--value: {name} has an option of its own. Use --{name}.")
        show(trial.record_one(participant, endpoint=endpoint, reason=reason, **values), as_json)
    else:
        raise InputError("give a file of outcomes, or --participant with --value outcome=...")


@command(app)
def status(*, ledger: Annotated[Unfitted, Without("operator")], outputs: Outputs) -> None:
    """Show enrollment and when the next look is due. --report writes the open report."""
    trial = ledger.open()
    outputs.check([ledger.path])
    show(trial.status(), outputs.as_json)
    if outputs.reports or outputs.bundle:
        outputs.write(at.progress(trial.protocol, trial))


@command(app)
def amend(
    *,
    ledger: Ledger,
    reason: Reason,
    protocol: Annotated[Path | None, Argument(metavar="PROTOCOL", help="The new version.")] = None,
    close: Close = None,
    as_json: AsJson = False,
) -> None:
    """Put a new version of the protocol in force, or close an arm."""
    new = load(protocol, ledger.model) if protocol else None
    show(replace(ledger, model=None).open().amend(new, reason=reason, close=close or ()), as_json)


@command(app)
def redate(
    *,
    ledger: Unfitted,
    entries: Annotated[str, Argument(metavar="ENTRIES", help="As 12, or 12-15.")],
    time: Annotated[str, Argument(metavar="TIME", help="In UTC: 2024-03-31 or 2024-03-31T14:05.")],
    reason: Reason,
    as_json: AsJson = False,
) -> None:
    """Give the true time of entries that were made while the clock was wrong."""
    if not (span := re.fullmatch(r"(\d{1,12})(?:-(\d{1,12}))?", entries)):
        raise InputError(f"ENTRIES: write a number or a range, as in 12-15 (got {entries!r}).")
    first, last = int(span[1]), int(span[2] or span[1])
    show(ledger.open().redate(first, last, time=time, reason=reason), as_json)


@command(app)
def backup(
    *,
    ledger: Unfitted,
    copy: Annotated[Path, Argument(metavar="BACKUP", help="A new file.")],
    as_json: AsJson = False,
) -> None:
    """Write a checked copy, even while the ledger is in use. It is logged."""
    show(ledger.open().backup(copy), as_json)


@command(app)
def restore(
    *,
    ledger: Unfitted,
    source: Annotated[Path, Option("--from", help="The backup.", show_default=False)],
    reason: Reason,
    head: LastHead = None,
    lost: Lost = None,
    as_json: AsJson = False,
) -> None:
    """Put a backup in the place of a lost or damaged ledger, and go on with fresh draws."""
    trial = ledger.open()
    show(trial.restore(source, reason=reason, head=head, lost=lost or ()), as_json)


@command(app)
def recover(
    *,
    ledger: Unfitted,
    reason: Reason,
    head: LastHead = None,
    lost: Lost = None,
    as_json: AsJson = False,
) -> None:
    """Go on with fresh draws from a backup that is in place, or with a backup of the key."""
    trial = ledger.open()
    show(trial.recover(reason=reason, head=head, lost=lost or ()), as_json)


@command(app)
def export(
    *,
    ledger: Unfitted,
    out: Annotated[Path, Argument(metavar="OUT.csv", help="For the data.")],
    trail: Annotated[
        Path | None, Option(help="For the audit trail. By default OUT.trail.csv.")
    ] = None,
    unlogged: Unlogged = False,
    outputs: Annotated[Unbundled, Without("reports"), Without("date")],
) -> None:
    """Write the data, their history and the audit trail. It unblinds, and is logged."""
    from adaptrial.conduct.export.history import SUFFIX

    trial = ledger.open(unlogged=unlogged)
    files = out, trail or out.with_suffix(".trail.csv")
    further = {kind: out.with_suffix(f".{kind}.csv") for kind in EVENT_KINDS}
    outputs.check([ledger.path], [*files, *further.values()])
    outputs.check([ledger.path], [history := out.with_suffix(SUFFIX)], ".gz")
    exported = trial.export()
    tables = dict(zip(files, exported, strict=True))
    tables |= {further[kind]: frame for kind, frame in exported.events.items()}
    outputs.write_tables(tables, (history, exported.history))
    advice = f"Keep {history} beside the data: it tells the analysis what each look saw."
    show(trial.receipt(f"Wrote {listing(tables)}. {advice}"), outputs.as_json)


@command(app)
def verify(
    *,
    ledger: Annotated[Ledger, Without("key"), Without("operator")],
    key: Annotated[
        Path | None, Option(help="Also check authenticity, and redraw each arm.")
    ] = None,
    head: Annotated[
        str | None, Option(help="A receipt's head, which the ledger must hold.")
    ] = None,
    outputs: Unbundled,
) -> None:
    """Check the hash chain, and compute every probability and decision again."""
    outputs.check([ledger.path, key])
    found = replace(ledger, key=key).open().verify(key=key or False, head=head)
    outputs.deliver(found)
    raise typer.Exit(0 if found.ok else 1)
