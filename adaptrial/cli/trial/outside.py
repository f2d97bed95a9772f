"""The commands of a trial that another system randomizes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from adaptrial.base.errors import InputError
from adaptrial.cli.groups import command
from adaptrial.cli.options import AsJson, named_values, show
from adaptrial.cli.trial.group import app
from adaptrial.cli.trial.options import Ledger, Reason, Unfitted

Out = Annotated[Path, Argument(metavar="OUT.csv", help="Only its owner can read it.")]
Imported = Annotated[str, Argument(metavar="PARTICIPANT", help="The identifier, as imported.")]


@dataclass(frozen=True)
class Issuing:
    used_from: Annotated[
        str | None, Option(help="When the other system begins to use it. By default now.")
    ] = None
    version: Annotated[
        int | None, Option(help="An earlier version, to write again or to date otherwise.")
    ] = None
    reason: Annotated[
        str | None, Option(help="Why, if that changes the version of anyone imported.")
    ] = None
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False


@command(app)
def allocation(*, ledger: Unfitted, out: Out, issuing: Issuing, as_json: AsJson = False) -> None:
    """Issue the allocation probabilities to another system. It unblinds, and is logged."""
    show(ledger.open().write_allocation(out, **asdict(issuing)), as_json)


@command(app, "list")
def list_(
    *,
    ledger: Unfitted,
    out: Out,
    size: Annotated[
        int | None, Option(help="The slots in each stratum. By default as many as it has.")
    ] = None,
    after: Annotated[int, Option(help="Leave out so many, which are in use already.")] = 0,
    level: Annotated[
        list[str] | None, Option(help="A stratum's level, as site=leeds. May be repeated.")
    ] = None,
    group: Annotated[
        list[str] | None, Option(help="REDCap's number for a site, as leeds=4151. May be repeated.")
    ] = None,
    classic: Annotated[
        bool, Option("--classic", help="Name the arm's column as [data] does, with no numbers.")
    ] = False,
    issuing: Issuing,
    as_json: AsJson = False,
) -> None:
    """Issue a concealed list, as a REDCap allocation table. It unblinds, and is logged."""
    levels: dict[str, list[str]] = {}
    for pair in level or ():
        ((factor, value),) = named_values([pair], "--level").items()
        levels.setdefault(factor, []).append(value)
    numbers = named_values(group, "--group")
    if not all(number.isdecimal() for number in numbers.values()):
        raise InputError("--group: write a level and REDCap's number for it, as in leeds=4151.")
    groups = {name: int(number) for name, number in numbers.items()}
    receipt = ledger.open().write_list(
        out,
        size=size,
        after=after,
        levels=levels,
        groups=groups,
        classic=classic,
        **asdict(issuing),
    )
    show(receipt, as_json)


@command(app, "import")
def import_(
    *,
    ledger: Ledger,
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="The other system's assignments.")
    ],
    reason: Annotated[str | None, Option(help="Why any mismatches are accepted.")] = None,
    as_json: AsJson = False,
) -> None:
    """Import and reconcile another system's assignments, all or none. It is logged."""
    show(ledger.open().import_assignments(data, reason=reason), as_json)


@command(app)
def rename(
    *,
    ledger: Ledger,
    participant: Imported,
    new: Annotated[str, Argument(metavar="NEW", help="The right identifier.")],
    reason: Reason,
    as_json: AsJson = False,
) -> None:
    """Correct the identifier of an imported participant."""
    show(ledger.open().rename(participant, new, reason=reason), as_json)


@command(app)
def void(*, ledger: Ledger, participant: Imported, reason: Reason, as_json: AsJson = False) -> None:
    """Take back an imported assignment that was never made, or is there twice."""
    show(ledger.open().void(participant, reason=reason), as_json)


@command(app)
def retire(*, ledger: Unfitted, reason: Reason, as_json: AsJson = False) -> None:
    """End randomization in another system, and go on with randomize."""
    show(ledger.open().retire(reason=reason), as_json)
