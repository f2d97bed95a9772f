"""The commands of a running trial."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import adaptrial as at
from adaptrial.base.errors import InputError
from adaptrial.base.prose import key as key_of
from adaptrial.cli.options import (
    AsJson,
    BundleFile,
    Checks,
    Date,
    Effect,
    Final,
    KeyFile,
    Operator,
    Overwrite,
    ProtocolFile,
    ReportFiles,
    Unlogged,
    checked,
    show,
)
from adaptrial.cli.outputs import Outputs
from adaptrial.cli.user_model import ModelFile, function_in, load

if TYPE_CHECKING:
    from adaptrial.conduct import Trial

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Run a real trial, in a ledger."
)

Ledger = Annotated[Path, Argument(metavar="LEDGER", help="The trial's file.")]
Reason = Annotated[str, Option(help="Why. The ledger keeps it.", show_default=False)]
LastHead = Annotated[
    str | None, Option(help="The head on the last receipt, which shows if entries were lost.")
]
Lost = Annotated[
    list[str] | None,
    Option(help="A participant whose assignment was lost. May be repeated."),
]
Close = Annotated[list[str] | None, Option(help="An arm to close. May be repeated.")]


def _trial(
    ledger: Path, key: Path | None, operator: str | None, model: Path | None = None
) -> "Trial":
    from adaptrial.conduct import Trial

    function = function_in(model, Trial(ledger, key=key).protocol) if model else None
    return Trial(ledger, key=key, operator=operator, model=function)


def _named(pairs: list[str] | None, option: str) -> dict[str, Any]:
    if any("=" not in pair for pair in pairs or ()):
        raise InputError(f"{option}: write a name and a value, as in {option} age=61.")
    named = dict(pair.split("=", 1) for pair in pairs or ())
    if len(set(map(key_of, named))) < len(pairs or ()):
        raise InputError(f"{option}: a name is given twice. Give each once.")
    return named


@app.command()
def start(
    ledger: Ledger,
    protocol: ProtocolFile,
    key: KeyFile = None,
    operator: Operator = None,
    model: ModelFile = None,
    as_json: AsJson = False,
) -> None:
    """Lock a protocol in a new ledger, and make its secret key."""
    from adaptrial.conduct import Trial

    trial = Trial.start(ledger, load(protocol, model), key=key, operator=operator)
    show(trial.status(), as_json)
    typer.echo(
        f"The key is {trial.key}. Keep a copy somewhere safe: the trial cannot go on without it.",
        err=True,
    )


@app.command()
def randomize(
    ledger: Ledger,
    participant: Annotated[list[str] | None, Argument(metavar="PARTICIPANT...")] = None,
    covariate: Annotated[list[str] | None, Option(help="As age=61. May be repeated.")] = None,
    source: Annotated[
        Path | None, Option("--from", help="A table of participants and covariates.")
    ] = None,
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Give participants their arms. Asking again gives the same, and is logged."""
    from adaptrial.conduct.receipts import Assignments

    trial, names = _trial(ledger, key, operator), participant or []
    if bool(names) == bool(source) or (covariate and len(names) != 1):
        raise InputError(
            "give one participant with any covariates, several without, or --from FILE."
        )
    if any("," in name for name in names):
        raise InputError("PARTICIPANT: put spaces between participants, and no commas.")
    if len(names) == 1:
        show(trial.randomize(names[0], _named(covariate, "--covariate")), as_json)
    else:
        show(Assignments(tuple(trial.randomize_all(source or names))), as_json)


@app.command()
def advance(
    ledger: Ledger,
    participant: Annotated[str, Argument(metavar="PARTICIPANT")],
    state: Annotated[str, Argument(metavar="COLUMN=STATE", help="As response=no.")],
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Give a participant their treatment at a later stage. Asking again gives the same."""
    column, _, value = state.partition("=")
    show(_trial(ledger, key, operator).advance(participant, {column: value}), as_json)


@app.command()
def record(
    ledger: Ledger,
    data: Annotated[
        Path | None, Argument(metavar="DATA", help="Participants and outcomes.")
    ] = None,
    participant: Annotated[str | None, Option(help="Or just this one.")] = None,
    value: Annotated[list[str] | None, Option(help="As outcome=1. May be repeated.")] = None,
    reason: Annotated[str | None, Option(help="Why recorded values change, if any do.")] = None,
    key: KeyFile = None,
    operator: Operator = None,
    model: ModelFile = None,
    as_json: AsJson = False,
) -> None:
    """Record outcomes, all or none."""
    trial = _trial(ledger, key, operator, model)
    if data and not (participant or value):
        show(trial.record(data, reason=reason), as_json)
    elif participant and value and not data:
        show(trial.record_one(participant, reason=reason, **_named(value, "--value")), as_json)
    else:
        raise InputError("give a file of outcomes, or --participant with --value outcome=...")


@app.command()
def withdraw(
    ledger: Ledger,
    participant: Annotated[str, Argument(metavar="PARTICIPANT")],
    reason: Reason,
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Record that a participant has withdrawn."""
    show(_trial(ledger, key, operator).withdraw(participant, reason=reason), as_json)


@app.command()
def status(
    ledger: Ledger,
    key: KeyFile = None,
    report: ReportFiles = None,
    bundle: BundleFile = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Show enrollment and when the next look is due. Its report is the open one."""
    trial = _trial(ledger, key, None)
    outputs = Outputs(report, bundle, date, overwrite).checked([ledger])
    show(trial.status(), as_json)
    if report or bundle:
        outputs.write(at.progress(trial.protocol, trial))


@app.command()
def look(
    ledger: Ledger,
    final: Final = False,
    checks: Checks = False,
    effect: Effect = None,
    key: KeyFile = None,
    operator: Operator = None,
    model: ModelFile = None,
    report: ReportFiles = None,
    bundle: BundleFile = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Take the look that is due, and put it in force. It unblinds, and is logged."""
    outputs = Outputs(report, bundle, date, overwrite).checked([ledger])
    result = _trial(ledger, key, operator, model).look(final=final)
    show(checked(result, checks, effect), as_json)
    outputs.write(result, effect=effect)


@app.command()
def defer(
    ledger: Ledger,
    reason: Reason,
    key: KeyFile = None,
    operator: Operator = None,
    model: ModelFile = None,
    as_json: AsJson = False,
) -> None:
    """Go on randomizing while a look is due."""
    show(_trial(ledger, key, operator, model).defer(reason=reason), as_json)


@app.command()
def overrule(
    ledger: Ledger,
    reason: Reason,
    keep: Annotated[
        list[str] | None, Option(help="An arm that the look closed. May be repeated.")
    ] = None,
    close: Close = None,
    stop: Annotated[bool, Option("--stop", help="End the trial.")] = False,
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Record a committee's decision. By default it sets the latest look's verdicts aside."""
    trial = _trial(ledger, key, operator)
    show(trial.overrule(reason=reason, keep=keep or (), close=close or (), stop=stop), as_json)


@app.command()
def amend(
    ledger: Ledger,
    reason: Reason,
    protocol: Annotated[Path | None, Argument(metavar="PROTOCOL", help="The new version.")] = None,
    close: Close = None,
    key: KeyFile = None,
    operator: Operator = None,
    model: ModelFile = None,
    as_json: AsJson = False,
) -> None:
    """Put a new version of the protocol in force, or close an arm."""
    new = load(protocol, model) if protocol else None
    show(_trial(ledger, key, operator).amend(new, reason=reason, close=close or ()), as_json)


@app.command()
def redate(
    ledger: Ledger,
    entries: Annotated[str, Argument(metavar="ENTRIES", help="As 12, or 12-15.")],
    time: Annotated[str, Argument(metavar="TIME", help="In UTC: 2024-03-31 or 2024-03-31T14:05.")],
    reason: Reason,
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Give the true time of entries that were made while the clock was wrong."""
    if not (span := re.fullmatch(r"(\d{1,12})(?:-(\d{1,12}))?", entries)):
        raise InputError(f"ENTRIES: write a number or a range, as in 12-15 (got {entries!r}).")
    first, last = int(span[1]), int(span[2] or span[1])
    show(_trial(ledger, key, operator).redate(first, last, time=time, reason=reason), as_json)


@app.command()
def backup(
    ledger: Ledger,
    copy: Annotated[Path, Argument(metavar="BACKUP", help="A new file.")],
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Write a checked copy, even while the ledger is in use. It is logged."""
    show(_trial(ledger, key, operator).backup(copy), as_json)


@app.command()
def restore(
    ledger: Ledger,
    source: Annotated[Path, Option("--from", help="The backup.", show_default=False)],
    reason: Reason,
    head: LastHead = None,
    lost: Lost = None,
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Put a backup in the place of a lost or damaged ledger, and go on with fresh draws."""
    trial = _trial(ledger, key, operator)
    show(trial.restore(source, reason=reason, head=head, lost=lost or ()), as_json)


@app.command()
def recover(
    ledger: Ledger,
    reason: Reason,
    head: LastHead = None,
    lost: Lost = None,
    key: KeyFile = None,
    operator: Operator = None,
    as_json: AsJson = False,
) -> None:
    """Go on with fresh draws from a backup that is in place, or with a backup of the key."""
    trial = _trial(ledger, key, operator)
    show(trial.recover(reason=reason, head=head, lost=lost or ()), as_json)


@app.command()
def export(
    ledger: Ledger,
    out: Annotated[Path, Argument(metavar="OUT.csv", help="For the data.")],
    trail: Annotated[
        Path | None, Option(help="For the audit trail. By default OUT.trail.csv.")
    ] = None,
    key: KeyFile = None,
    operator: Operator = None,
    unlogged: Unlogged = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write the data and the audit trail. It unblinds, and is logged."""
    trial = at.Trial(ledger, key=key, operator=operator, unlogged=unlogged)
    files = out, trail or out.with_suffix(".trail.csv")
    outputs = Outputs(overwrite=overwrite).checked([ledger], files)
    outputs.write_tables(dict(zip(files, trial.export(), strict=True)))
    advice = "The data file does not tell what each look saw, so analyze the ledger itself."
    show(trial.receipt(f"Wrote {files[0]} and {files[1]}. {advice}"), as_json)


@app.command()
def verify(
    ledger: Ledger,
    key: Annotated[
        Path | None, Option(help="Also check authenticity, and redraw each arm.")
    ] = None,
    head: Annotated[
        str | None, Option(help="A receipt's head, which the ledger must hold.")
    ] = None,
    model: ModelFile = None,
    report: ReportFiles = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Check the chain, and compute every probability and decision again."""
    outputs = Outputs(report, None, date, overwrite).checked([ledger, key])
    found = _trial(ledger, key, None, model).verify(key=key or False, head=head)
    show(found, as_json)
    outputs.write(found)
    raise typer.Exit(0 if found.ok else 1)
