"""Which report a result has."""

from datetime import date

import pandas as pd

from adaptrial.analysis import FinalAnalysis, Interim, Progress
from adaptrial.base import display
from adaptrial.base.errors import InputError
from adaptrial.reporting.document import Document
from adaptrial.reporting.parts import closed, design, final, open_report, provenance
from adaptrial.simulation import Simulation


def document_of(result: display.Result, day: date, effect: float | None) -> Document:
    match result:
        case Simulation():
            document = design.write(result, day)
        case Progress():
            document = open_report.write(result, day)
        case Interim():
            document = closed.write(result, day, effect)
        case FinalAnalysis():
            document = final.write(result, day, effect)
        case _:
            document = _as_printed(result, day)
    provenance.write(document, result, effect)
    return document


def pooled(result: display.Result) -> Progress:
    if not isinstance(result, Interim | Progress):
        raise InputError("open: only an interim look has an open report. Leave this out.")
    return result.progress() if isinstance(result, Interim) else result


def _as_printed(result: display.Result, day: date) -> Document:
    """For a result that has no report of its own."""
    blocks = result.blocks()
    title = next((block.text for block in blocks if isinstance(block, display.Heading)), "Ledger")
    document = Document(title, result.kind, day)
    for block in blocks:
        if isinstance(block, str) and not document.summary:
            document.summary = block
            document.section("details", "Details")
        elif isinstance(block, str):
            document.text(block)
        elif isinstance(block, display.Table):
            cells = {name: lambda row, i=i: row[i] for i, name in enumerate(block.columns)}
            frame, name = pd.DataFrame(block.rows, columns=block.columns), block.columns[0]
            document.table(name.lower(), f"{name}.", frame, cells, labels=block.labels)
    return document
