"""`Report`: a result's document, its parts, and its files."""

import datetime
import html
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from adaptrial.base.display import Result
from adaptrial.base.document import Heading
from adaptrial.base.errors import InputError
from adaptrial.base.files import check_output, write_bytes
from adaptrial.base.prose import suggestion
from adaptrial.base.recipe import Reproducible, sources_of
from adaptrial.base.terminal import as_text
from adaptrial.reporting.document import Document
from adaptrial.reporting.options import ReportOptions, read_date

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMATS = {".html": "page", ".pdf": "pdf", ".docx": "word"}
Value = TypeVar("Value")


class _Named(Mapping[str, Value], Generic[Value]):
    """Each is made anew when it is asked for, so changing one changes no report."""

    def __init__(self, makers: Mapping[str, Callable[[], Value]]) -> None:
        self._makers = makers

    def __getitem__(self, name: str) -> Value:
        if name not in self._makers:
            raise KeyError(f"There is none named {name!r}. {suggestion(name, self._makers)}")
        return self._makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __repr__(self) -> str:
        return repr(list(self._makers))


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A result's report, which can be written as HTML, PDF or Word. `result.report()` returns it.

    Attributes
    ----------
    result : object
        The result that it shows.

    References
    ----------
    - Dimairo, M. et al. (2020). The Adaptive designs CONSORT Extension (ACE) statement: a checklist
      with explanation and elaboration guideline for reporting randomised trials that use an
      adaptive design. *BMJ*.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> report = at.progress(protocol, data.head(100)).report()
    >>> list(report.tables)
    ['looks', 'completeness', 'provenance']
    >>> report.save("open.html")
    """

    result: Result
    document: Document
    options: ReportOptions

    @classmethod
    def of(
        cls,
        result: Result,
        path: str | PathLike[str] | None = None,
        *,
        overwrite: bool = False,
        date: datetime.date | str | None = None,
        open: bool = False,
        coded: bool | Mapping[str, str] = False,
        effect: float | None = None,
        studies: Iterable[Any] = (),
    ) -> "Report":
        from adaptrial.reporting.kinds import kind_of
        from adaptrial.reporting.parts import provenance

        result = kind_of(result).blinded() if open else result
        if coded is not False:
            result = kind_of(result).in_codes(None if coded is True else coded)
        if path is not None:
            check_output(Path(path), list(FORMATS), _inputs(result), overwrite)
        given = (studies,) if isinstance(studies, Result) else tuple(studies)
        kind, options = kind_of(result), ReportOptions(read_date(date), effect, given)
        kind.check_studies(given)
        document = kind.write(options)
        provenance.write(document, result, kind.recipe, options)
        report = cls(result, document, options)
        if path is not None:
            report.save(path, overwrite=overwrite)
        return report

    @property
    def summary(self) -> str:
        """The opening paragraph.

        Returns
        -------
        str
        """
        return self.document.summary

    @property
    def missing(self) -> list[str]:
        """The fields of the protocol's `About` that this report would have used, and lacks.

        Returns
        -------
        list of str
        """
        return list(self.document.missing)

    @property
    def tables(self) -> "Mapping[str, pd.DataFrame]":
        """The data of each table, with every row and digit.

        Returns
        -------
        mapping of str to pandas.DataFrame
        """
        return _Named({name: frame.copy for name, (_, frame) in self.document.tables.items()})

    @property
    def figures(self) -> "Mapping[str, Figure]":
        """Each figure, drawn anew when it is asked for.

        Returns
        -------
        mapping of str to matplotlib.figure.Figure
        """
        return _Named({name: figure.draw for name, figure in self.document.figures.items()})

    def to_text(self) -> str:
        """The whole report for a terminal, with each figure's caption in its place.

        Returns
        -------
        str
        """
        document = self.document
        opening = [document.marking, f"{document.kind} · {document.date}"]
        title = Heading(document.title)
        return as_text([*filter(None, opening), title, document.summary, *document.elements])

    def render(self, suffix: str) -> bytes:
        """The contents of the report's file.

        Parameters
        ----------
        suffix : ".html", ".pdf" or ".docx"
            The format.

        Returns
        -------
        bytes
        """
        if suffix.lower() not in FORMATS:
            raise InputError(f"{suffix!r} is no format of a report. {suggestion(suffix, FORMATS)}")
        module: Any = import_module(f"adaptrial.reporting.formats.{FORMATS[suffix.lower()]}")
        return module.render(self.document)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the report to a file.

        Parameters
        ----------
        path : str or path
            A file that ends in .html, .pdf or .docx.
        overwrite : bool, default False
            Whether to replace a file that exists.
        """
        file = Path(path)
        check_output(file, list(FORMATS), _inputs(self.result), overwrite)
        write_bytes(file, self.render(file.suffix), overwrite=overwrite)

    def bundle(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a zip file of the report, protocol, data and results, which `reproduce` checks.

        Parameters
        ----------
        path : str or path
            A file that ends in .zip.
        overwrite : bool, default False
            Whether to replace a file that exists.
        """
        from adaptrial.reporting.bundle import pack

        check_output(Path(path), [".zip"], _inputs(self.result), overwrite)
        write_bytes(Path(path), pack(self), overwrite=overwrite)

    def __repr__(self) -> str:
        return f"{self.document.kind}: {self.document.title}\n{self.summary}"

    def _repr_html_(self) -> str:
        page = html.escape(self.render(".html").decode())
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40em"></iframe>'


def _inputs(result: Result) -> list[Path]:
    """The files that its report must not overwrite."""
    data = result.recipe.data if isinstance(result, Reproducible) else None
    return [each for each in sources_of(data) if isinstance(each, Path)]
