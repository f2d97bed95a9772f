"""Who was in a trial: their flow, their baseline and their follow-up."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.summaries.descriptive import ParticipantSummary
from adaptrial.base.prose import capital, decimals_for, listing, number
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import name_for, of, of_primary, percentage, whole
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures import trial_history as figures
from adaptrial.reporting.figures.flow import flow
from adaptrial.reporting.parts.characteristics import cut_short

MOST_BOXES = 12


def flow_diagram(document: Document, result: TrialResult) -> None:
    frame, follow_up = result.participants.flow, result.protocol.outcome.follow_up

    def boxes(row: Any) -> list[str]:
        lacking = f"No {follow_up.record}: {row.missing:,}"
        withdrawn = "" if np.isnan(row.withdrawn) else f"\nWithdrew or lost: {row.withdrawn:,}"
        closed = "\nClosed for harm" if row.status == "harmful" else ""
        return [
            f"{row.arm}\nAllocated: {row.randomized:,}{closed}",
            lacking + withdrawn,
            follow_up.describe_analyzed(row.analyzed, row.total_outcome),
        ]

    rows = [boxes(row) for row in frame.head(MOST_BOXES).itertuples()]
    caption = "The flow of participants. All are analyzed in the arm to which they were randomized."
    if of_what := of_primary(result.protocol):
        caption += f" The counts are those{of_what}."
    draw = partial(flow, f"Randomized: {result.participants.randomized:,}", rows)
    document.figure("flow", caption + cut_short(result.protocol, MOST_BOXES), draw)


def by_arm(document: Document, result: TrialResult) -> None:
    frame, outcome = result.participants.flow, result.protocol.outcome
    has_events = outcome.sums_to_events
    is_dated = frame["first_enrolled"].notna().any()
    columns = {
        "Arm": of("arm"),
        "Randomized": of("randomized", whole),
        "Analyzed": of("analyzed", whole),
        "Missing" if result.conduct.is_follow_up_over else "Pending or lost": lambda row: _part(
            row.missing, row.missing / (row.randomized or 1)
        ),
        "Withdrew or lost": of("withdrawn", whole) if result.conduct.is_from_ledger else None,
        "Events": of("total_outcome", whole) if has_events else None,
        "First enrolled": of("first_enrolled") if is_dated else None,
        "Last enrolled": of("last_enrolled") if is_dated else None,
    }
    caption = f"Participants and their outcome data{of_primary(result.protocol, 'for')}, by arm."
    document.table("flow", caption, frame, columns)


def _part(count: int, of_all: float) -> str:
    return f"{count:,} ({percentage(of_all)})" if count else "0"


def baseline(document: Document, result: TrialResult) -> None:
    summary, listed = result.participants, result.conduct.protocol.data.baseline or ()
    if absent := [name for name in listed if name not in summary.characteristics]:
        document.text(f"The data do not hold {listing(absent)}, which the protocol lists.")
    if summary.characteristics:
        describe(document, "baseline", "Baseline characteristics, by arm.", summary.baseline)
    else:
        document.text("No baseline column is named. List any in the protocol's [data] baseline.")
    if len(summary.stages) == 1:
        return
    note = (
        "A stage ends as a look's allocation comes into use, and is named by "
        "its participants' numbers."
    )
    if summary.characteristics:
        caption = "Baseline characteristics, by stage."
        describe(document, "baseline_by_stage", caption, summary.baseline_by_stage)
    frame = summary.baseline_by_arm_and_stage
    document.crosstab(
        "stages",
        "Participants by arm and stage.",
        frame,
        "Arm",
        row=of("arm"),
        column=of("stage"),
        cell=of("count", whole),
        shown=frame[frame["characteristic"].isna()],
        note=note,
    )


def describe(document: Document, name: str, caption: str, frame: pd.DataFrame) -> None:
    """A table of baseline characteristics."""
    spreads = frame.groupby("characteristic")["sd"].max()

    def row(each: Any) -> str:
        if pd.isna(each.characteristic):
            return "Participants"
        return f"{each.characteristic}: {'mean (SD)' if pd.isna(each.level) else each.level}"

    def cell(each: Any) -> str:
        if pd.isna(each.characteristic):
            return whole(each.count)
        if pd.notna(each.level):
            return _part(each.count, each.share)
        decimals = decimals_for(spreads[each.characteristic] / 2)
        return f"{number(each.mean, decimals)} ({number(each.sd, decimals)})"

    document.crosstab(name, caption, frame, "Characteristic", row, of("group"), cell)


def survival(
    document: Document,
    summary: ParticipantSummary,
    protocol: Protocol,
    endpoint: str = PRIMARY_ENDPOINT,
) -> None:
    if (curves := summary.kaplan_meier()).empty:
        return
    name = name_for("survival", endpoint)
    label = protocol.label_of(endpoint) if of_primary(protocol) else ""
    of_what, share = (f" of {label}", f"For {label}, the share") if label else ("", "The share")
    unit = protocol.outcome.unit
    axis = f"Time since randomization, in {unit}" if unit else "Time since randomization"
    control = protocol.control
    draw = partial(figures.survival, curves, control, axis, capital(label))
    caption = (
        f"Kaplan–Meier curves{of_what}. They are not weighted, so they describe and do not test."
    )
    document.figure(name, caption + cut_short(protocol, MOST_BOXES + bool(control)), draw)
    longest = curves["time"].max()
    times = MaxNLocator(5, steps=[1, 2, 3, 5, 6, 10]).tick_values(0, longest)
    document.crosstab(
        name,
        f"{share} free of the event, and in parentheses the number at risk. {axis}.",
        summary.kaplan_meier([t for t in times if t <= longest][:5]),
        "Arm",
        row=of("arm"),
        column=of("time", "{:,.6g}".format),
        cell=lambda row: f"{percentage(row.survival, 0)} ({row.at_risk:,})",
    )
