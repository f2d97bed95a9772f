"""The kinds of report. All that differs between one result's report and another's is here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from adaptrial.analysis import CodedInterim, FinalAnalysis, Interim, Progress
from adaptrial.analysis.result import TrialResult
from adaptrial.base.display import Result
from adaptrial.base.document import Heading, Paragraph, Table, as_elements
from adaptrial.base.errors import InputError
from adaptrial.base.recipe import Recipe, Reproducible
from adaptrial.design.study import Study, evaluation_with
from adaptrial.protocol import Protocol
from adaptrial.reporting.bundled_data import POOLED, data_files, encoded
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures import curves
from adaptrial.reporting.figures.studies import FIGURES
from adaptrial.reporting.options import ReportOptions
from adaptrial.reporting.parts import closed, coded, design, final, open_report, regret
from adaptrial.simulation import Simulation

Reported = TypeVar("Reported", bound=Result)
Analyzed = TypeVar("Analyzed", bound=TrialResult)

_STUDIES = (
    "studies: give results of calibrate, size, compare, stress or exact, to a design's report."
)


@dataclass(frozen=True)
class ReportKind(Generic[Reported]):
    """By default a report shows what its result prints."""

    result: Reported

    @property
    def recipe(self) -> Recipe | None:
        return self.result.recipe if isinstance(self.result, Reproducible) else None

    def write(self, options: ReportOptions) -> Document:
        elements = as_elements([*self.result.elements(), *self.result.appendix()])
        title = next((each.text for each in elements if isinstance(each, Heading)), "Ledger")
        document = Document(title, self.result.kind, options.date)
        for element in elements:
            match element:
                case Paragraph(text) if not document.summary:
                    document.summary = text
                    document.section("details", "Details")
                case Paragraph(text, lead):
                    document.text(text, lead=lead)
                case Table(columns, rows):
                    name, frame = columns[0], pd.DataFrame(rows, columns=columns)
                    document.printed(name.lower(), element.caption or f"{name}.", frame, element)
        return document

    def check_studies(self, studies: Sequence[object]) -> None:
        if studies:
            raise InputError(_STUDIES)

    def blinded(self) -> Progress:
        """The result from which the open report is written."""
        raise InputError("open: only an interim look has an open report. Leave this out.")

    def in_codes(self, codes: Mapping[str, str] | None) -> CodedInterim:
        """The result from which the coded report is written."""
        raise InputError("coded: only an interim look's closed report has codes. Leave this out.")

    def figure(self) -> Figure:
        raise InputError("figure: this result has several, or none. See its report().figures.")

    def bundled_protocol(self, recipe: Recipe) -> Protocol:
        return recipe.protocol

    def bundled_data(self) -> dict[str, bytes]:
        """By its name in the bundle."""
        return {}


class _OfDesign(ReportKind[Reported]):
    def check_studies(self, studies: Sequence[object]) -> None:
        if not all(isinstance(each, Study) for each in studies):
            raise InputError(_STUDIES)


class _OfSimulation(_OfDesign[Simulation]):
    def write(self, options: ReportOptions) -> Document:
        evaluation = evaluation_with(self.result, options.studies)
        return design.write(evaluation, options.date, options.studies)

    def figure(self) -> Figure:
        panels = regret.panels({"This design": self.result})
        return curves.regret(panels) if panels else super().figure()


class _OfStudy(_OfDesign[Study]):
    def write(self, options: ReportOptions) -> Document:
        studies = [self.result, *options.studies]
        evaluation = evaluation_with(self.result.simulation, studies, self.result)
        return design.write(evaluation, options.date, studies)

    def figure(self) -> Figure:
        draw, _ = FIGURES[type(self.result)]
        return draw(self.result)


class _Open(ReportKind[Progress]):
    def write(self, options: ReportOptions) -> Document:
        return open_report.write(self.result, options.date)

    def blinded(self) -> Progress:
        return self.result

    def bundled_protocol(self, recipe: Recipe) -> Protocol:
        """A ledger's first version, with only the text that the open report prints."""
        about = {name: getattr(recipe.protocol.about, name) for name in open_report.STATED}
        return self.result.protocol.replace(about=about)

    def bundled_data(self) -> dict[str, bytes]:
        return {POOLED: encoded(self.result.pooled.to_dict())}


class _Unblinded(ReportKind[Analyzed]):
    def bundled_data(self) -> dict[str, bytes]:
        files = data_files(self.result.recipe, self.result.provenance)
        return {f"data/{name}": content for name, content in files.items()}


class _Closed(_Unblinded[Interim]):
    def write(self, options: ReportOptions) -> Document:
        return closed.write(self.result, options.date, options.effect)

    def blinded(self) -> Progress:
        return self.result.progress()

    def in_codes(self, codes: Mapping[str, str] | None) -> CodedInterim:
        return self.result.coded(codes)


class _Coded(ReportKind[CodedInterim]):
    """It has no recipe, and so no command or bundle, which would have the codes."""

    def write(self, options: ReportOptions) -> Document:
        if options.effect is not None:
            raise InputError("effect: is for the priors, which a coded report withholds.")
        return coded.write(self.result, options.date)


class _Final(_Unblinded[FinalAnalysis]):
    def write(self, options: ReportOptions) -> Document:
        return final.write(self.result, options.date, options.effect)


_KINDS: dict[type, type[ReportKind[Any]]] = {
    Simulation: _OfSimulation,
    Study: _OfStudy,
    Progress: _Open,
    Interim: _Closed,
    CodedInterim: _Coded,
    FinalAnalysis: _Final,
    Result: ReportKind,
}


def kind_of(result: Result) -> ReportKind[Any]:
    nearest = next(each for each in type(result).__mro__ if each in _KINDS)
    return _KINDS[nearest](result)
