"""The commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import adaptrial as at
from adaptrial.base.errors import InputError
from adaptrial.base.files import write_together
from adaptrial.cli.design import app as design_commands
from adaptrial.cli.installation import app as installation_commands
from adaptrial.cli.options import (
    Approximation,
    AsJson,
    AsOf,
    BundleFile,
    Checks,
    DataFile,
    Date,
    Effect,
    Final,
    KeyFile,
    Looks,
    Operator,
    Overwrite,
    ProtocolFile,
    ReportFiles,
    Unlogged,
    checked,
    data_at,
    naming,
    show,
    split,
)
from adaptrial.cli.outputs import Outputs
from adaptrial.cli.trial import app as trial_commands
from adaptrial.cli.user_model import ModelFile, function_in, load

Assume = Annotated[
    list[str] | None,
    Option(
        help="State what the data cannot show: positivity, enrollment_order, current_censoring or "
        "censored_at_last_assessment."
    ),
]

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(design_commands)
app.add_typer(trial_commands, name="trial")
app.add_typer(installation_commands)


def _version(asked: bool) -> None:
    if asked:
        print(f"adaptrial {at.__version__}")
        raise typer.Exit


@app.callback()
def adaptrial(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Design, simulate and analyze adaptive trials. New here? Run: adaptrial demo"""


@app.command()
def demo() -> None:
    """Take a tour, from a design to a real trial's analysis. It writes adaptrial-demo.html."""
    from adaptrial.api.demo import tour
    from adaptrial.base.display import as_text

    for part in tour():
        print(as_text(part), end="\n\n", flush=True)


@app.command()
def init(
    path: Annotated[Path, Argument(help="The file to write.")] = Path("protocol.toml"),
    design: Annotated[
        str,
        Option(
            help="starter, common_control, esett, non_inferiority, pain_score, web_experiment, "
            "adjusted, exacerbations, stroke_scale, survival, group_sequential, platform, "
            "personalized, dose_finding, two_stages, own_rule."
        ),
    ] = "starter",
) -> None:
    """Write a commented protocol to start from."""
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


@app.command()
def check(
    protocol: ProtocolFile,
    model: ModelFile = None,
    report: ReportFiles = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Check a protocol, and read it back in plain words."""
    from adaptrial.api.read_back import ReadBack

    outputs = Outputs(report, None, date, overwrite).checked([protocol])
    show(result := ReadBack(load(protocol, model)), as_json)
    outputs.write(result)


@app.command()
def interim(
    protocol: ProtocolFile,
    data: DataFile,
    looks: Looks = None,
    as_of: AsOf = None,
    final: Final = False,
    assume: Assume = None,
    newcomers: Annotated[
        tuple[Path, Path] | None,
        Option(
            metavar="IN OUT.csv", help="Write the propensities of people with these covariates."
        ),
    ] = None,
    checks: Checks = False,
    effect: Effect = None,
    approximation: Approximation = None,
    model: ModelFile = None,
    key: KeyFile = None,
    operator: Operator = None,
    unlogged: Unlogged = False,
    report: ReportFiles = None,
    bundle: BundleFile = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Take a look: the decision and the next allocation. Its report is the closed one."""
    design, source = load(protocol, model), data_at(data, key, operator, unlogged)
    people, chances = newcomers or (None, None)
    outputs = Outputs(report, bundle, date, overwrite).checked([protocol, data, people], [chances])
    with naming(protocol):
        result = at.interim(
            design,
            source,
            looks=looks,
            final=final,
            as_of=as_of,
            approximation=approximation,
            assume=split(assume),
        )
    if people and chances:
        outputs.write_table(chances, result.for_newcomers(people))
    show(checked(result, checks, effect), as_json)
    outputs.write(result, effect=effect)


@app.command()
def progress(
    protocol: ProtocolFile,
    data: DataFile,
    as_of: AsOf = None,
    model: ModelFile = None,
    report: ReportFiles = None,
    bundle: BundleFile = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Show enrollment and completeness, without unblinding. Its report is the open one."""
    outputs = Outputs(report, bundle, date, overwrite).checked([protocol, data])
    show(result := at.progress(load(protocol, model), data, as_of=as_of), as_json)
    outputs.write(result)


@app.command()
def analyze(
    protocol: ProtocolFile,
    data: DataFile,
    method: Annotated[list[str] | None, Option(help="Only these estimators, or: all.")] = None,
    looks: Looks = None,
    final: Final = False,
    as_of: AsOf = None,
    assume: Assume = None,
    randomization_test: Annotated[
        bool, Option("--randomization-test", help="Also test by drawing the assignments again.")
    ] = False,
    draws: Annotated[int | None, Option(help="Of that test. By default 4,999.")] = None,
    policy: Annotated[
        str | None, Option(help="Also value another allocation: uniform, or A=0.7,B=0.3.")
    ] = None,
    tipping_points: Annotated[
        Path | None, Option(help="Write the grid of assumed missing outcomes here, as CSV.")
    ] = None,
    checks: Checks = False,
    effect: Effect = None,
    approximation: Approximation = None,
    model: ModelFile = None,
    key: KeyFile = None,
    operator: Operator = None,
    unlogged: Unlogged = False,
    report: ReportFiles = None,
    bundle: BundleFile = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Estimate the effects, corrected for adaptation."""
    design, source = load(protocol, model), data_at(data, key, operator, unlogged)
    outputs = Outputs(report, bundle, date, overwrite).checked([protocol, data], [tipping_points])
    with naming(protocol):
        result = at.analyze(
            design,
            source,
            methods=split(method),
            looks=looks,
            final=final,
            as_of=as_of,
            randomization_test=randomization_test if draws is None else draws,
            policy=_policy(policy),
            assume=split(assume),
            approximation=approximation,
        )
    if tipping_points:
        outputs.write_table(tipping_points, result.tipping_points())
    show(checked(result, checks, effect), as_json)
    outputs.write(result, effect=effect)


@app.command()
def reproduce(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="The .zip that --bundle wrote.")],
    model: ModelFile = None,
    report: ReportFiles = None,
    date: Date = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Compute a bundle's results again, and name any that differ."""
    from adaptrial.api.reproduction import protocol_of

    outputs = Outputs(report, None, date, overwrite).checked([bundle])
    found = at.reproduce(bundle, model=function_in(model, protocol_of(bundle)) if model else None)
    show(found, as_json)
    outputs.write(found)
    raise typer.Exit(0 if found.ok else 1)


def _policy(text: str | None) -> dict[str, float] | str | None:
    if text is None or "=" not in text:
        return text
    try:
        pairs = (part.rpartition("=") for part in split(text))
        return {arm: float(share) for arm, _, share in pairs}
    except ValueError:
        raise InputError(f"--policy: write uniform, or A=0.7,B=0.3 (got {text!r}).") from None
