"""`init`: a protocol to start from, either a ready design or a draft from a trial's files."""

from dataclasses import asdict, dataclass
from pathlib import Path
from shlex import join
from typing import Annotated

import typer
from typer import Argument, Option

from adaptrial.base.errors import InputError
from adaptrial.base.files import write_together
from adaptrial.cli.groups import command

app = typer.Typer(rich_markup_mode=None)
DEFAULT = Path("protocol.toml")


@dataclass(frozen=True)
class Drafting:
    """The options that settle what the files cannot show."""

    participant: Annotated[str | None, Option(help="The column of identifiers.")] = None
    arm: Annotated[str | None, Option(help="The column of the arms as randomized.")] = None
    control: Annotated[str | None, Option(help="The control arm.")] = None
    no_control: Annotated[bool, Option("--no-control", help="There is none.")] = False
    outcome: Annotated[str | None, Option(help="The column of the outcome or the event.")] = None
    parameter: Annotated[str | None, Option(help="The primary outcome's PARAMCD.")] = None
    visits: Annotated[
        list[str] | None,
        Option("--visit", help="The primary visit. Several, ending with it, give a mixed model."),
    ] = None
    type: Annotated[str | None, Option(help="Such as binary, normal, count or ordinal.")] = None
    better: Annotated[str | None, Option(help="higher, lower, longer or shorter.")] = None
    event: Annotated[str | None, Option(help="The code that means an event.")] = None
    missing: Annotated[list[str] | None, Option(help="A code for an unknown outcome.")] = None
    time: Annotated[str | None, Option(help="The column of the times to the event.")] = None
    unit: Annotated[str | None, Option(help="Of those times, such as days.")] = None
    covariates: Annotated[
        list[str] | None, Option("--covariate", help="A column to adjust for. May be repeated.")
    ] = None
    sheet: Annotated[str | None, Option(help="Of a workbook.")] = None
    encoding: Annotated[str | None, Option(help="Of files that are not Unicode.")] = None


@command(app)
def init(
    *,
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]", help="The file to write. By default protocol.toml."),
    ] = None,
    design: Annotated[
        str | None,
        Option(
            help="starter (the default), common_control, esett, non_inferiority, pain_score, "
            "web_experiment, adjusted, exacerbations, stroke_scale, survival, group_sequential, "
            "sequential_non_inferiority, seamless, platform, "
            "personalized, dose_finding, two_stages, own_rule, critical_care, "
            "progression_and_survival, stroke_early_score."
        ),
    ] = None,
    data: Annotated[
        list[Path] | None,
        Option("--from", metavar="DATA...", help="Draft it from a finished trial's files."),
    ] = None,
    options: Drafting,
) -> None:
    """Write a commented protocol to start from: a ready design, or a draft from data files."""
    # An option takes one value, so the files after the first arrive as arguments.
    more = [path for path in paths or () if data and path.suffix.lower() != ".toml"]
    path, *others = [path for path in paths or () if path not in more] or [DEFAULT]
    if others:
        raise InputError(f"{others[0]}: init writes one protocol. Give data files after --from.")
    if data and design:
        raise InputError("--design: a protocol comes from a design or from data. Give one of them.")
    if data:
        _write_draft(path, [*data, *more], options)
    elif options != Drafting():
        raise InputError("--from: is needed, as the other options describe data files. Add it.")
    else:
        _write_ready(path, design or "starter")


def _write_ready(path: Path, design: str) -> None:
    from adaptrial.api.ready import ready_code, ready_text

    code, module = ready_code(design), path.with_suffix(".py")
    if code and module.exists():
        raise InputError(f"{module}: exists already. Choose another name for the protocol.")
    contents = {path: ready_text(design).encode()}
    if code:
        contents[module] = code.encode()
    write_together(contents, overwrite=False)
    also, option = (f" and {module}", f" --model {module}") if code else ("", "")
    print(f"Wrote {path}{also}. Edit as you like, and then run: adaptrial check {path}{option}")


def _write_draft(path: Path, data: list[Path], options: Drafting) -> None:
    from adaptrial.data.drafting.draft import check_destination, draft_protocol

    check_destination(path)
    stated = asdict(options)
    if stated.pop("no_control"):
        if options.control:
            raise InputError("--no-control: contradicts --control. Give one of them.")
        stated["control"] = False
    draft = draft_protocol(data, **stated)
    draft.save(path)
    step = "Check it"
    if draft.open_choices or draft.problem:
        step = "Settle what is left, in that file or by drafting another with the options"
    then = join(["adaptrial", "analyze", *map(str, [path, *data])])
    print(f"{draft}\n\nWrote {path}. {step}, and then run: {then}")
