"""The arguments that several commands share, and how results leave the program."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from adaptrial.base.errors import InputError
from adaptrial.base.files import refuse_to_replace

if TYPE_CHECKING:
    from adaptrial.analysis.result import TrialResult
    from adaptrial.base.display import Result

ProtocolFile = Annotated[Path, Argument(metavar="PROTOCOL", help="The protocol's TOML file.")]
DataFile = Annotated[Path, Argument(metavar="DATA", help="A file of participants, or a ledger.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Looks = Annotated[
    str | None,
    Option(
        help="When looks were really held, as counts or dates: 98,203 or 2024-03-01,2024-09-02."
    ),
]
AsOf = Annotated[str | None, Option(help="Cut the data as they stood on this date: 2024-03-31.")]
Final = Annotated[bool, Option("--final", help="Follow-up is over: hold the last look.")]
Approximation = Annotated[
    str | None, Option(help="Compute posteriors by: nuts, laplace, variational or bootstrap.")
]
Checks = Annotated[
    bool, Option("--checks", help="Add predictive checks, and the look under other priors.")
]
Effect = Annotated[
    float | None, Option(help="With --checks: the effect that an enthusiast expects.")
]
Scenarios = Annotated[list[str] | None, Option(help="Only this one. May be repeated.")]
Seed = Annotated[int | None, Option(help="By default one is drawn, and shown.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier output file.")]


def split(values: Iterable[str] | str | None) -> list[str]:
    """An option that may be repeated, or given once with commas."""
    text = values if isinstance(values, str) else ",".join(values or ())
    return [part.strip() for part in text.split(",") if part.strip()]


def show(result: "Result", as_json: bool) -> None:
    if not as_json:
        print(result)
        return
    content = result.to_dict()
    print(json.dumps(content, indent=2, allow_nan=False))
    for note in content.get("notes", ()):
        print(f"Note: {note}", file=sys.stderr)


def checked(result: "TrialResult", checks: bool, effect: float | None) -> "Result":
    from adaptrial.api.checked import Checked

    return Checked.of(result, effect) if checks or effect is not None else result


def check_outputs(outputs: Iterable[Path | None], source: Path, overwrite: bool) -> None:
    """Before any work is done, so that none is lost."""
    paths = [path for path in outputs if path]
    for path in paths:
        refuse_to_replace(path)
        if path.suffix.lower() != ".csv":
            raise InputError(f"{path}: this output is CSV. Give a name that ends in .csv.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: there is no such folder. Create it first.")
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"{path}: is an input. Choose another name for the output.")
        if path.exists() and not overwrite:
            raise InputError(f"{path}: exists already. Choose another name, or add --overwrite.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{paths[0]}: is named for two outputs. Give each its own file.")
