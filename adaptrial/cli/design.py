"""The commands that simulate a design, once or many times over."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

import typer
from typer import Argument, Option

import adaptrial as at
from adaptrial.base.errors import InputError
from adaptrial.cli.groups import command
from adaptrial.cli.options import (
    Approximation,
    ProtocolFile,
    Scenarios,
    Seed,
    naming,
    show,
    split,
)
from adaptrial.cli.outputs import Outputs
from adaptrial.cli.user_model import ModelFile, load

app = typer.Typer(rich_markup_mode=None)

Workers = Annotated[int | None, Option(help="By default all cores.")]
Alpha = Annotated[float, Option(help="The one-sided, familywise type I error to hold.")]
Shape = Annotated[
    str, Option(help="Of the threshold over looks: protocol, constant or obrien_fleming.")
]
Between = Annotated[str | None, Option(help="The range of the control's mean: 0.2,0.4.")]
Drift = Annotated[
    float | None,
    Option(help="The time trend to allow for, in SDs of an outcome. 0.2 if allocation adapts."),
]
Out = Annotated[Path | None, Option(help="Write the new protocol here.")]
Trials = Annotated[int | None, Option(help="For each scenario.")]


class _Keywords(TypedDict):
    seed: int | None
    workers: int | None
    executor: Any
    approximation: str | None


@dataclass(frozen=True)
class Simulating:
    """The options that say how trials are simulated."""

    seed: Seed = None
    workers: Workers = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None
    approximation: Approximation = None
    model: ModelFile = None

    @contextmanager
    def keywords(self, protocol: Path) -> Iterator[_Keywords]:
        """While they are in use, any scheduler is connected, and errors name the protocol."""
        with naming(protocol), self._client() as executor:
            yield _Keywords(
                seed=self.seed,
                workers=self.workers,
                executor=executor,
                approximation=self.approximation,
            )

    def _client(self) -> AbstractContextManager[Any]:
        if self.scheduler is None:
            return nullcontext()
        try:
            from distributed import Client

            return Client(self.scheduler, timeout=10, set_as_default=False)
        except ImportError:
            problem = 'needs Dask. Install adaptrial with its extra "cluster".'
        except (OSError, ValueError):
            problem = f"none answers at {self.scheduler}. Check the address."
        raise InputError(f"--scheduler: {problem}")


def _range(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(end) for end in split(text)]
    except ValueError:
        raise InputError(f"--between: write two numbers, as in 0.2,0.4 (got {text!r}).") from None


def _deliver_protocol(
    study: "at.Calibration | at.Sizing", outputs: Outputs, out: Path | None
) -> None:
    show(study, outputs.as_json)
    if out:
        study.protocol.save(out, overwrite=outputs.overwrite)
        typer.echo(f"Wrote {out}.", err=True)
    outputs.write(study)


@command(app)
def simulate(
    *,
    protocol: ProtocolFile,
    scenario: Scenarios = None,
    trials: Annotated[int, Option(help="For each scenario.")] = 10_000,
    precision: Annotated[
        float | None, Option(help="Add trials until no probability has a larger error.")
    ] = None,
    save: Annotated[
        Path | None, Option(help="Keep it in this .parquet file, and go on from what that holds.")
    ] = None,
    resample: Annotated[
        Path | None, Option(help="Draw outcomes from this past trial's data, by arm and pooled.")
    ] = None,
    estimators: Annotated[
        bool, Option("--estimators", help="Also measure each estimator's bias and coverage.")
    ] = False,
    method: Annotated[list[str] | None, Option(help="Measure only these estimators.")] = None,
    resimulate: Annotated[
        int, Option(help="Trials on which the bias correction is measured.")
    ] = 200,
    confirm: Annotated[
        int | None, Option(help="Trials on which the reported test is measured. 0 for none.")
    ] = None,
    per_trial: Annotated[Path | None, Option(help="Write a CSV row for each trial here.")] = None,
    trial_data: Annotated[Path | None, Option(help="Write one trial's participants here.")] = None,
    trial: Annotated[int, Option(help="Which trial to write, counted from 0.")] = 0,
    options: Simulating,
    outputs: Outputs,
) -> None:
    """Find a protocol's type I error, power and size."""
    design = load(protocol, options.model)
    outputs.check([protocol], [per_trial, trial_data])
    if resample:
        from adaptrial.design.resampling import with_resampled

        design = with_resampled(design, resample)
    if trial_data and len(scenario or design.scenarios) > 1:
        raise InputError("--trial-data: draws from one scenario. Name it with --scenario.")
    if trial_data and not 0 <= trial < trials:
        raise InputError(f"--trial: must be from 0 to {trials - 1} (got {trial}).")
    with options.keywords(protocol) as keywords:
        result = at.simulate(
            design,
            scenario,
            precision=precision,
            save=save,
            trials=trials,
            estimators=split(method) or estimators,
            resimulate=resimulate,
            confirm=confirm,
            **keywords,
        )
    if per_trial:
        outputs.write_table(per_trial, result.per_trial())
    if trial_data:
        outputs.write_table(trial_data, result.trial_data(next(iter(result.scenarios)), trial))
    outputs.deliver(result)


@command(app)
def check_approximation(
    *,
    protocol: ProtocolFile,
    scenario: Scenarios = None,
    approximation: Annotated[str, Option(help="laplace, variational or bootstrap.")] = "laplace",
    looks: Annotated[int, Option(help="How many simulated looks to hold again.")] = 200,
    seed: Seed = None,
    outputs: Outputs,
) -> None:
    """Compare a simulation's approximation with NUTS."""
    design = at.Protocol.load(protocol)
    outputs.check([protocol])
    with naming(protocol):
        result = at.check_approximation(
            design, scenario, approximation=approximation, looks=looks, seed=seed
        )
    outputs.deliver(result)


@command(app)
def calibrate(
    *,
    protocol: ProtocolFile,
    alpha: Alpha = 0.025,
    out: Out = None,
    shape: Shape = "protocol",
    between: Between = None,
    drift: Drift = None,
    bound: Annotated[
        bool, Option("--bound", help="Hold it between the simulated rates too.")
    ] = False,
    trials: Annotated[int | None, Option(help="The most for each null.")] = None,
    options: Simulating,
    outputs: Outputs,
) -> None:
    """Find the thresholds that hold the type I error, at the worst null."""
    outputs.check([protocol], [out], ".toml")
    with options.keywords(protocol) as keywords:
        found = at.calibrate(
            load(protocol, options.model),
            alpha,
            shape=shape,
            between=_range(between),
            drift=drift,
            bound=bound,
            trials=trials,
            **keywords,
        )
    _deliver_protocol(found, outputs, out)


@command(app)
def size(
    *,
    protocol: ProtocolFile,
    scenario: Annotated[str | None, Option(help="The one to have power for.")] = None,
    power: Annotated[float, Option(help="Or assurance, if the scenario has a prior.")] = 0.9,
    alpha: Alpha = 0.025,
    out: Out = None,
    keep_thresholds: Annotated[bool, Option("--keep-thresholds", help="Do not calibrate.")] = False,
    shape: Shape = "protocol",
    between: Between = None,
    drift: Drift = None,
    trials: Annotated[
        int | None, Option(help="That measure the power at each size. 0 for theory alone.")
    ] = None,
    options: Simulating,
    outputs: Outputs,
) -> None:
    """Find the smallest trial that reaches a power."""
    outputs.check([protocol], [out], ".toml")
    with options.keywords(protocol) as keywords:
        found = at.size(
            load(protocol, options.model),
            scenario,
            power=power,
            alpha=alpha,
            keep_thresholds=keep_thresholds,
            shape=shape,
            between=_range(between),
            drift=drift,
            trials=trials,
            **keywords,
        )
    _deliver_protocol(found, outputs, out)


@command(app)
def compare(
    *,
    protocols: Annotated[
        list[Path], Argument(metavar="PROTOCOL...", help="The first has the scenarios.")
    ],
    vary: Annotated[
        list[str] | None, Option(help="As allocation.floor=0,0.1 or size=400,600. May be repeated.")
    ] = None,
    scenario: Scenarios = None,
    alpha: Annotated[float | None, Option(help="Calibrate each to this first.")] = None,
    drift: Drift = None,
    trials: Annotated[int, Option(help="For each design and scenario.")] = 10_000,
    options: Simulating,
    outputs: Outputs,
) -> None:
    """Set designs side by side: their power, size and benefit to participants."""
    outputs.check(protocols)
    designs = [load(path, options.model) for path in protocols]
    with options.keywords(protocols[0]) as keywords:
        found = at.compare(
            designs,
            scenario,
            vary=vary,
            alpha=alpha,
            drift=drift,
            trials=trials,
            **keywords,
        )
    outputs.deliver(found)


@command(app)
def stress(
    *,
    protocol: ProtocolFile,
    scenario: Annotated[str | None, Option(help="The one to measure power under.")] = None,
    alpha: Annotated[float | None, Option(help="The type I error that it must hold.")] = None,
    trials: Trials = None,
    options: Simulating,
    outputs: Outputs,
) -> None:
    """See where a design breaks: under drift, lag, dropout, a wrong prior and more."""
    outputs.check([protocol])
    with options.keywords(protocol) as keywords:
        found = at.stress(
            load(protocol, options.model),
            scenario,
            alpha=alpha,
            trials=trials,
            **keywords,
        )
    outputs.deliver(found)


@command(app)
def exact(
    *,
    protocol: ProtocolFile,
    surface: Annotated[
        Path | None, Option(help="Write a CSV row for each pair of rates here.")
    ] = None,
    workers: Workers = None,
    outputs: Outputs,
) -> None:
    """Compute type I error and power exactly, for two binary arms."""
    outputs.check([protocol], [surface])
    found = at.exact(load(protocol, None), workers=workers)
    if surface:
        outputs.write_table(surface, found.surface)
    outputs.deliver(found)
