"""The commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer
from typer import Argument, Option

import adaptrial as at
from adaptrial.base.errors import InputError
from adaptrial.base.files import is_ledger
from adaptrial.cli import trial
from adaptrial.cli.coding import Coding
from adaptrial.cli.design import app as design_commands
from adaptrial.cli.groups import command
from adaptrial.cli.init import app as init_command
from adaptrial.cli.installation import app as installation_commands
from adaptrial.cli.options import (
    Approximation,
    AsOf,
    Checks,
    DataFiles,
    Final,
    KeyFile,
    Operator,
    ProtocolFile,
    Unlogged,
    naming,
    split,
)
from adaptrial.cli.outputs import Outputs, Unbundled
from adaptrial.cli.user_model import ModelFile, function_in, load

if TYPE_CHECKING:
    import pandas as pd


class _Keywords(TypedDict):
    looks: str | None
    as_of: str | None
    final: bool
    assume: list[str]
    approximation: str | None


@dataclass(frozen=True)
class Analyzing:
    """The options of an interim or a final analysis."""

    looks: Annotated[
        str | None,
        Option(
            help="When looks were really held, as counts or dates: 98,203 or 2024-03-01,2024-09-02."
            " After '..', when one took effect: 98..120."
        ),
    ] = None
    as_of: AsOf = None
    final: Final = False
    assume: Annotated[
        list[str] | None,
        Option(
            help="State what the data cannot show: positivity, enrollment_order, "
            "current_censoring, censored_at_last_assessment, events_not_favored or "
            "baseline_covariates."
        ),
    ] = None
    approximation: Approximation = None
    model: ModelFile = None
    key: KeyFile = None
    operator: Operator = None
    unlogged: Unlogged = False

    def source(self, paths: list[Path]) -> "at.Trial | list[Path]":
        """A ledger, opened as these options say, or else the paths."""
        path = paths[0]
        if len(paths) == 1 and is_ledger(path):
            return at.Trial(path, key=self.key, operator=self.operator, unlogged=self.unlogged)
        if (self.key or self.operator or self.unlogged) and not is_ledger(path):
            problem = "is no ledger, so leave out --key, --operator and --unlogged."
            raise InputError(f"{path}: {problem}")
        return paths

    def keywords(self) -> _Keywords:
        return _Keywords(
            looks=self.looks,
            as_of=self.as_of,
            final=self.final,
            assume=split(self.assume),
            approximation=self.approximation,
        )


app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(init_command)
app.add_typer(design_commands)
app.add_typer(trial.app, name="trial")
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


@command(app)
def demo() -> None:
    """Take a tour, from a design to a real trial's analysis. It writes adaptrial-demo.html."""
    from adaptrial.api.demo import tour
    from adaptrial.base.terminal import as_text

    for part in tour():
        print(as_text(part), end="\n\n", flush=True)


@command(app)
def check(
    *,
    protocol: ProtocolFile,
    model: ModelFile = None,
    outputs: Unbundled,
) -> None:
    """Check a protocol, and read it back in plain words."""
    from adaptrial.api.read_back import ReadBack

    outputs.check([protocol])
    outputs.deliver(ReadBack(load(protocol, model)))


@command(app)
def interim(
    *,
    protocol: ProtocolFile,
    data: DataFiles,
    newcomers: Annotated[
        tuple[Path, Path] | None,
        Option(
            metavar="IN OUT.csv", help="Write the propensities of people with these covariates."
        ),
    ] = None,
    coding: Coding,
    checks: Checks,
    options: Analyzing,
    outputs: Outputs,
) -> None:
    """Take a look: the decision and the next allocation. Its report is the closed one."""
    design, source = load(protocol, options.model), options.source(data)
    covariates, written = newcomers or (None, None)
    outputs.check([protocol, *data, covariates], [written])
    coding.check(checks, outputs, covariates)
    with naming(protocol):
        result = at.interim(design, source, **options.keywords())
    if covariates and written:
        outputs.write_table(written, result.for_newcomers(covariates))
    coding.deliver(result, checks, outputs)


@command(app)
def progress(
    *,
    protocol: ProtocolFile,
    data: DataFiles,
    as_of: AsOf = None,
    model: ModelFile = None,
    outputs: Outputs,
) -> None:
    """Show enrollment and completeness, without unblinding. Its report is the open one."""
    outputs.check([protocol, *data])
    outputs.deliver(at.progress(load(protocol, model), data, as_of=as_of))


@command(app)
def analyze(
    *,
    protocol: ProtocolFile,
    data: DataFiles,
    method: Annotated[list[str] | None, Option(help="Only these estimators, or: all.")] = None,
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
    multiple_imputation: Annotated[
        Path | None, Option(help="Write the estimates by multiple imputation here, as CSV.")
    ] = None,
    checks: Checks,
    options: Analyzing,
    outputs: Outputs,
) -> None:
    """Estimate the effects, corrected for adaptation."""
    design, source = load(protocol, options.model), options.source(data)
    outputs.check([protocol, *data], [tipping_points, multiple_imputation])
    with naming(protocol):
        result = at.analyze(
            design,
            source,
            methods=split(method),
            randomization_test=randomization_test if draws is None else draws,
            policy=_policy(policy),
            **options.keywords(),
        )
    if multiple_imputation:
        outputs.write_table(multiple_imputation, _imputed(result))
    if tipping_points:
        outputs.write_table(tipping_points, result.tipping_points())
    outputs.deliver_analysis(result, checks)


@command(app)
def reproduce(
    *,
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="The .zip that --bundle wrote.")],
    model: ModelFile = None,
    outputs: Unbundled,
) -> None:
    """Compute a bundle's results again, and name any that differ."""
    from adaptrial.api.reproduction import protocol_of

    outputs.check([bundle])
    found = at.reproduce(bundle, model=function_in(model, protocol_of(bundle)) if model else None)
    outputs.deliver(found)
    raise typer.Exit(0 if found.ok else 1)


def _imputed(result: "at.FinalAnalysis") -> "pd.DataFrame":
    """The protocol's table, or else the primary endpoint's as missing at random."""
    import pandas as pd

    found = list(result.planned_imputations.values()) or [result.multiple_imputation()]
    if omitted := [each.notes[0] for each in found if not each.rows]:
        raise InputError(f"--multiple-imputation: {omitted[0]}")
    return pd.concat(each.estimates for each in found)


def _policy(text: str | None) -> dict[str, float] | str | None:
    if text is None or "=" not in text:
        return text
    try:
        pairs = (part.rpartition("=") for part in split(text))
        return {arm: float(value) for arm, _, value in pairs}
    except ValueError:
        raise InputError(f"--policy: write uniform, or A=0.7,B=0.3 (got {text!r}).") from None
