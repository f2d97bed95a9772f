"""`Result`: what is computed can be printed, turned into JSON or written as a report."""

import math
from abc import ABC, abstractmethod
from datetime import date
from functools import cache
from os import PathLike
from platform import python_version
from typing import TYPE_CHECKING, Any, ClassVar

from adaptrial import __version__
from adaptrial.base.docstrings import inherit_entries
from adaptrial.base.document import Printed
from adaptrial.base.terminal import as_text

if TYPE_CHECKING:
    from adaptrial.reporting import Report

LIBRARIES = ("numpy", "scipy", "numba", "pandas", "pymc", "pytensor", "nutpie", "arviz")


@cache
def version_of(library: str) -> str:
    from importlib.metadata import version

    return version(library)


class Result(ABC):
    """Something computed, which can be printed, turned into JSON or written as a report."""

    kind: ClassVar[str] = "Report"  # for one that has no report of its own

    def __init_subclass__(cls) -> None:
        inherit_entries(cls, "Attributes", cls.__bases__)

    @abstractmethod
    def elements(self) -> list[Printed]:
        """The result as headings, paragraphs and tables."""

    def appendix(self) -> list[Printed]:
        """What its report holds beyond that, if it has no report of its own."""
        return []

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, as the command line's `--json` prints it.

        Returns
        -------
        dict
            Ready for `json.dumps`. A number that does not exist is None.
        """

    def report(
        self, path: str | PathLike[str] | None = None, *, overwrite: bool = False, **options: Any
    ) -> "Report":
        """Make the result's report, and write it if there is a `path`.

        Parameters
        ----------
        path : str or path, optional
            A file that ends in .html, .pdf or .docx.
        overwrite : bool, default False
            Whether to replace a file that exists.
        **options : object
            `date` is the date that it bears, by default today. `open=True` gives an interim
            analysis's open report in place of the closed one. `coded=True` gives it with coded
            arms; for a data file, give each arm's code in a mapping. `effect` is passed to
            `sensitivity`. `studies` of a design, such as a calibration, add their sections to its
            report.

        Returns
        -------
        Report
        """
        from adaptrial.reporting import Report

        return Report.of(self, path, overwrite=overwrite, **options)

    def figure(self) -> Any:
        """Draw a study's own figure, or a simulation's regret.

        A report has every figure, in `figures`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from adaptrial.reporting.kinds import kind_of

        return kind_of(self).figure()

    def __repr__(self) -> str:
        return as_text(self.elements())

    def _repr_html_(self) -> str:
        from adaptrial.base.markup import for_notebook

        return for_notebook(self.elements())


def as_json(value: Any) -> Any:
    """Plain data in which a number that does not exist is None, as JSON has no NaN."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, date):
        return str(value)
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def versions() -> dict[str, str]:
    """The software that a number depends on."""
    libraries = {name: version_of(name) for name in LIBRARIES}
    return {"adaptrial": __version__, "python": python_version(), **libraries}
