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
from adaptrial.base.errors import InputError
from adaptrial.base.files import check_output, write_bytes
from adaptrial.base.prose import suggestion
from adaptrial.base.recipe import Recipe
from adaptrial.reporting.document import Document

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


def read_date(given: datetime.date | str | None) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(given or datetime.date.today()).strip()[:10])
    except ValueError:
        raise InputError(f"date: {given!r} is not a date. Write it as 2024-03-31.") from None


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """What `result.report()` returns."""

    result: Result
    _document: Document
    _effect: float | None
    studies: tuple[Any, ...]

    @classmethod
    def of(
        cls,
        result: Result,
        path: str | PathLike[str] | None = None,
        *,
        overwrite: bool = False,
        date: datetime.date | str | None = None,
        open: bool = False,
        effect: float | None = None,
        studies: Iterable[Any] = (),
    ) -> "Report":
        from adaptrial.reporting.parts.kinds import document_of, pooled

        result = pooled(result) if open else result
        if path is not None:
            check_output(Path(path), list(FORMATS), _inputs(result), overwrite)
        given = (studies,) if isinstance(studies, Result) else tuple(studies)
        report = cls(result, document_of(result, read_date(date), effect, given), effect, given)
        if path is not None:
            report.save(path, overwrite=overwrite)
        return report

    @staticmethod
    def figure_of(result: Any) -> "Figure":
        from adaptrial.reporting.figures import curves
        from adaptrial.reporting.figures.studies import FIGURES
        from adaptrial.reporting.parts import regret
        from adaptrial.simulation import Simulation

        if isinstance(result, Simulation) and (panels := regret.panels({"This design": result})):
            return curves.regret(panels)
        if type(result) not in FIGURES:
            raise InputError("figure: this result has several, or none. See its report().figures.")
        return FIGURES[type(result)][0](result)

    @property
    def summary(self) -> str:
        return self._document.summary

    @property
    def missing(self) -> list[str]:
        """The fields of the protocol's [about] that this report would have used."""
        return list(self._document.missing)

    @property
    def tables(self) -> "Mapping[str, pd.DataFrame]":
        """With every row and digit, and numbers as numbers."""
        return _Named({name: frame.copy for name, (_, frame) in self._document.tables.items()})

    @property
    def figures(self) -> "Mapping[str, Figure]":
        return _Named({name: figure.draw for name, figure in self._document.figures.items()})

    def render(self, suffix: str) -> bytes:
        """The file that has this ending: ".html", ".pdf" or ".docx"."""
        if suffix.lower() not in FORMATS:
            raise InputError(f"{suffix!r} is no format of a report. {suggestion(suffix, FORMATS)}")
        module: Any = import_module(f"adaptrial.reporting.formats.{FORMATS[suffix.lower()]}")
        return module.render(self._document)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        file = Path(path)
        check_output(file, list(FORMATS), _inputs(self.result), overwrite)
        write_bytes(file, self.render(file.suffix), overwrite=overwrite)

    def bundle(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """A zip file of the report, protocol, data and results, which `reproduce` checks."""
        from adaptrial.reporting.bundle import pack

        check_output(Path(path), [".zip"], _inputs(self.result), overwrite)
        write_bytes(Path(path), pack(self), overwrite=overwrite)

    def __repr__(self) -> str:
        return f"{self._document.kind}: {self._document.title}\n{self.summary}"

    def _repr_html_(self) -> str:
        page = html.escape(self.render(".html").decode())
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40em"></iframe>'


def _inputs(result: Result) -> list[Path]:
    recipe: Recipe | None = getattr(result, "recipe", None)
    return [recipe.data] if recipe and isinstance(recipe.data, Path) else []
