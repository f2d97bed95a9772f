"""The files that a command writes. They are checked before any work is done, so none is lost."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from adaptrial.base.errors import InputError
from adaptrial.base.files import check_output, write_together
from adaptrial.cli.groups import Without
from adaptrial.cli.options import AsJson, Checks, show

if TYPE_CHECKING:
    from adaptrial.analysis.result import TrialResult
    from adaptrial.base.display import Result


@dataclass(frozen=True)
class Outputs:
    """The options that say where a result goes."""

    reports: Annotated[
        list[Path] | None,
        Option("--report", help="Write a report: FILE.html, .pdf or .docx. May be repeated."),
    ] = None
    bundle: Annotated[
        Path | None, Option(help="Write the report with its inputs and results: FILE.zip.")
    ] = None
    date: Annotated[str | None, Option(help="The date that a report bears. By default today.")] = (
        None
    )
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier output file.")] = (
        False
    )
    as_json: AsJson = False

    def check(
        self,
        inputs: Iterable[Path | None],
        others: Iterable[Path | None] = (),
        suffix: str = ".csv",
    ) -> None:
        """`others` are the command's own files, which have that `suffix`."""
        files = [(path, [suffix]) for path in others if path]
        if self.reports or self.bundle:
            from adaptrial.reporting.options import read_date
            from adaptrial.reporting.report import FORMATS

            read_date(self.date)
            files += [(path, list(FORMATS)) for path in self.reports or ()]
            files += [(self.bundle, [".zip"])] if self.bundle else []
        sources, seen = [path for path in inputs if path], set()
        for path, suffixes in files:
            check_output(path, suffixes, sources, self.overwrite)
            if path.resolve() in seen:
                raise InputError(f"{path}: is named for two outputs. Give each its own file.")
            seen.add(path.resolve())

    def write_table(self, path: Path, frame: Any) -> None:
        self.write_tables({path: frame})

    def write_tables(self, frames: Mapping[Path, Any], *others: tuple[Path, bytes]) -> None:
        """All or none, as they belong together."""
        from adaptrial.data.export import to_csv

        contents = {path: to_csv(frame).encode() for path, frame in frames.items()}
        write_together(contents | dict(others), overwrite=self.overwrite)

    def deliver(self, result: "Result") -> None:
        """Print it, and write its report and its bundle."""
        show(result, self.as_json)
        self.write(result)

    def deliver_analysis(self, result: "TrialResult", checks: Checks) -> None:
        show(checks.added_to(result), self.as_json)
        self.write(result, effect=checks.primary_effect)

    def write(self, result: "Result", **options: Any) -> None:
        if not (self.reports or self.bundle):
            return
        report = result.report(date=self.date, **options)
        for path in self.reports or ():
            report.save(path, overwrite=self.overwrite)
            print(f"Wrote {path}.", file=sys.stderr)
        if self.bundle:
            report.bundle(self.bundle, overwrite=self.overwrite)
            print(f"Wrote {self.bundle}.", file=sys.stderr)


Unbundled = Annotated[Outputs, Without("bundle")]  # for a result that cannot be computed again
