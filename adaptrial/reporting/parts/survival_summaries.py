"""The section with Kaplan–Meier quartiles, landmark rates and follow-up."""

from functools import partial

import pandas as pd

from adaptrial.analysis import SurvivalSummary
from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.survival import printing
from adaptrial.base.prose import capital, listing, out_of, percent
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import contrast, name_for, of_primary
from adaptrial.reporting.document import Document

_QUARTILES = {0.25: "First quartile", 0.5: "Median", 0.75: "Third quartile"}


def write(document: Document, result: TrialResult) -> None:
    protocol = result.protocol
    every = {name: each.survival for name, each in result.planned_summaries.items()}
    shown = {name: each for name, each in every.items() if each and each.quantile_rows}
    if shown:
        document.section("kaplan_meier", "Medians and landmark rates")
    for name, survival in shown.items():
        label = protocol.label_of(name) if of_primary(protocol) else ""
        view, of_what = protocol.for_endpoint(name), f" of {label}" if label else ""
        said = " ".join([printing.median_follow_up(view, survival), *survival.notes])
        document.text(said, lead=f"{capital(label)}." if label else "")
        _quartiles(document, name_for("quartiles", name), of_what, view, survival)
        if survival.landmark_rows:
            _landmarks(document, name_for("landmarks", name), of_what, view, survival)


def _quartiles(
    document: Document, name: str, of_what: str, view: Protocol, survival: SurvivalSummary
) -> None:
    unit = f", in {view.outcome.unit}" if view.outcome.unit else ""
    caption = f"Kaplan–Meier quartiles{of_what}{unit} ({percent(view.analysis.level)} CI)."
    note = (
        f"{printing.NOT_REACHED} The confidence intervals (CI) are Brookmeyer and Crowley's, on "
        "the log–log scale. Follow-up is by reverse Kaplan–Meier."
    )
    frames = {"Time to the event": survival.quantiles, "Follow-up": survival.follow_up}
    frame = pd.concat([each.assign(of=title) for title, each in frames.items()])
    document.crosstab(
        name,
        caption,
        frame,
        "Arm (events/N)",
        row=lambda row: f"{'All' if pd.isna(row.arm) else row.arm} ({out_of(row.events, row.n)})",
        column=lambda row: _QUARTILES[row.quantile],
        cell=partial(printing.spelled, places=printing.decimals(survival)),
        note=note,
        group=lambda row: row.of,
    )


def _landmarks(
    document: Document, name: str, of_what: str, view: Protocol, survival: SurvivalSummary
) -> None:
    notes = [
        "A rate has Greenwood's variance on the log–log scale, and no interval at 0 or 100%. A "
        "difference is in percentage points, with Newcombe's interval. Nothing is adjusted for "
        "covariates or multiplicity."
    ]
    if not view.analysis.landmarks:
        notes.append("The times were not prespecified, and follow from the pooled follow-up.")
    for note in dict.fromkeys(row.note for row in survival.difference_rows if row.note):
        rows = (row for row in survival.difference_rows if row.note == note)
        names = (f"{contrast(row)} at {row.time:,.12g}" for row in rows)
        notes.append(f"For {listing(names, most=4)}: {note}.")
    frame = pd.concat([survival.landmarks, survival.differences])
    frame.insert(2, "versus", frame.pop("versus"))
    caption = f"Kaplan–Meier rates{of_what} at landmark times, and their differences."
    document.printed(name, caption, frame, printing.landmark_table(view, survival), " ".join(notes))
