"""A final report's section on the analysis sets."""

from typing import Any

import pandas as pd

from adaptrial.analysis import FinalAnalysis
from adaptrial.analysis.disposition.printing import METHOD, SUPPORTIVE, analyzed, heading_of
from adaptrial.base.prose import listing, probability
from adaptrial.protocol.analysis_plan.analysis_sets import title_of
from adaptrial.reporting.cells import EstimateFormatter, contrast, endpoint_measure, name_for, of
from adaptrial.reporting.document import Document
from adaptrial.reporting.parts.contrasts import pairs


def write(document: Document, result: FinalAnalysis) -> None:
    if not result.has_dispositions:
        return
    frame = result.sets
    document.section("sets", "Analysis sets")
    document.bullets([*result.disposition.set_definitions, *result.disposition.set_notes])
    if not frame["supportive"].any():
        if len(frame):
            document.text("Each has everyone as randomized, so it repeats the primary analysis.")
        return
    document.text(f"{METHOD} {SUPPORTIVE}")
    for endpoint, own in frame.groupby("endpoint", sort=False):
        _table(document, result, str(endpoint), own)


def _table(document: Document, result: FinalAnalysis, endpoint: str, frame: pd.DataFrame) -> None:
    formatter = EstimateFormatter(result.protocol, frame)

    def heading(row: Any) -> str:
        return heading_of(row.set) + (" (supportive)" if row.supportive else "")

    def outcomes(row: Any) -> str:
        versus = analyzed(row.versus_outcomes, row.versus_events)
        return f"{analyzed(row.outcomes, row.events)} vs {versus}"

    has_margin = frame["margin_p_value"].notna().any()
    columns = {
        "Contrast": contrast,
        "In the set": lambda row: f"{row.participants:,} vs {row.versus_participants:,}",
        "Outcomes" if frame["events"].isna().all() else "Outcomes (events)": outcomes,
        "Estimate": of("estimate", formatter.number),
        formatter.title: formatter.interval,
        "p": of("p_value", probability),
        "Margin p": of("margin_p_value", probability) if has_margin else None,
    }
    notes = ["The p-values are two-sided, and are not adjusted for multiplicity."]
    if has_margin:
        notes.append("Margin p is one-sided, for the test against the margin.")
    if kinds := listing(frame["interval"].dropna().unique(), "or"):
        notes.append(f"The intervals are {kinds}.")
    for note, own in frame.groupby("note", sort=False):
        notes.append(f"In the {listing(map(title_of, own['set'].unique()))}: {note}.")
    shown = pd.concat(pairs(own, result.selected) for _, own in frame.groupby("set", sort=False))
    document.table(
        name_for("sets", endpoint),
        f"The {endpoint_measure(result.protocol, endpoint)}, in each analysis set.",
        frame,
        columns,
        group=heading,
        shown=shown,
        note=" ".join(notes),
    )
