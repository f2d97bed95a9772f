"""The arguments that several commands share, and how results leave the program."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from adaptrial.base.errors import InputError, ProtocolError
from adaptrial.base.files import cause
from adaptrial.base.prose import key as key_of

if TYPE_CHECKING:
    from adaptrial.analysis.result import TrialResult
    from adaptrial.base.display import Result

ProtocolFile = Annotated[Path, Argument(metavar="PROTOCOL", help="The protocol's TOML file.")]
DataFiles = Annotated[
    list[Path], Argument(metavar="DATA...", help="Files to join by participant, or one ledger.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
AsOf = Annotated[str | None, Option(help="Cut the data as they stood on this date: 2024-03-31.")]
Final = Annotated[bool, Option("--final", help="Follow-up is over: conduct the last look.")]
Approximation = Annotated[
    str | None, Option(help="Compute posteriors by: nuts, laplace, variational or bootstrap.")
]
Scenarios = Annotated[list[str] | None, Option(help="Only this one. May be repeated.")]
Seed = Annotated[int | None, Option(help="By default one is drawn, and shown.")]
KeyFile = Annotated[Path | None, Option(help="A ledger's key. By default LEDGER.key.")]
Operator = Annotated[str | None, Option(help="Who acts. By default the system's user.")]
Unlogged = Annotated[bool, Option("--unlogged", help="The ledger is a copy: log nothing in it.")]


def split(values: Iterable[str] | str | None) -> list[str]:
    """An option that may be repeated, or given once with commas."""
    text = values if isinstance(values, str) else ",".join(values or ())
    return [part.strip() for part in text.split(",") if part.strip()]


def show(result: "Result", as_json: bool) -> None:
    content = result.to_dict() if as_json else {}
    try:
        print(json.dumps(content, indent=2, allow_nan=False) if as_json else result, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A pipe's reader may have had enough, while the files are still to be written.
        if not isinstance(error, BrokenPipeError):
            raise InputError(
                f"the command was carried out, but its result could not be printed "
                f"({cause(error)}). Send the output somewhere else."
            ) from None
    for note in content.get("notes", ()):
        print(f"Note: {note}", file=sys.stderr)


@dataclass(frozen=True)
class Checks:
    """The options that add checks of the model to an analysis."""

    checks: Annotated[
        bool, Option("--checks", help="Add predictive checks, and the look under other priors.")
    ] = False
    effect: Annotated[
        float | None, Option(help="With --checks: the effect that an enthusiast expects.")
    ] = None
    endpoint: Annotated[
        str | None, Option(help="With --checks: the endpoint to check, if not the primary one.")
    ] = None

    def added_to(self, result: "TrialResult") -> "Result":
        from adaptrial.api.checked import with_checks

        is_asked = self.checks or self.effect is not None or self.endpoint is not None
        return with_checks(result, self.effect, self.endpoint) if is_asked else result

    @property
    def primary_effect(self) -> float | None:
        """For a report, whose checks are of the primary endpoint."""
        from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

        return self.effect if self.endpoint in (None, PRIMARY_ENDPOINT) else None


@contextmanager
def naming(protocol: Path) -> Iterator[None]:
    """Names the file in an error that is about one of its fields, and not about an option."""
    try:
        yield
    except ProtocolError as error:
        is_field = error.field.startswith(
            ("scenarios", "schedule", "outcome", "decisions", "data", "allocation")
        )
        raise error.in_file(error.file or (str(protocol) if is_field else "")) from None


def named_values(pairs: list[str] | None, option: str) -> dict[str, Any]:
    if any("=" not in pair for pair in pairs or ()):
        raise InputError(f"{option}: write a name and a value, as in {option} age=61.")
    named = dict(pair.split("=", 1) for pair in pairs or ())
    if len(set(map(key_of, named))) < len(pairs or ()):
        raise InputError(f"{option}: a name is given twice. Give each once.")
    return named
