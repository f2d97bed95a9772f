"""The CONSORT diagram of a trial whose data tell of screening, treatment and follow-up."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from adaptrial.analysis.disposition.flow import SET, count_of
from adaptrial.analysis.result import TrialResult
from adaptrial.protocol.analysis_plan.analysis_sets import (
    INTENTION_TO_TREAT,
    MODIFIED,
    PER_PROTOCOL,
    SAFETY,
)
from adaptrial.reporting.cells import of_primary
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures import flow as figures
from adaptrial.reporting.figures.style import shortened
from adaptrial.reporting.parts.characteristics import cut_short
from adaptrial.reporting.parts.disposition import reasons_of

MOST_REASONS, LONGEST_REASON = 5, 50

# The lines of each arm's three boxes, by category. One that nobody is in is left out.
_BOXES = (
    {
        "allocated": "Received it",
        "other": "Received another",
        "untreated": "Received none",
        "not_recorded": "Receipt not recorded",
        "in_error": "Randomized in error",
    },
    {
        "discontinued": "Discontinued treatment",
        "lost": "Lost to follow-up",
        "withdrew_consent": "Withdrew consent",
        "forbids_data_use": "Withdrew, barring data use",
        "withdrawn": "Withdrawn",
    },
    {"pending": "No outcome recorded", "missing": "Outcome missing"},
)
_SETS = {
    INTENTION_TO_TREAT: "ITT set",
    MODIFIED: "Modified ITT set",
    PER_PROTOCOL: "Per-protocol set",
    SAFETY: "Safety set",
}


def write(document: Document, result: TrialResult) -> None:
    """With as many reasons, and then as many arms, as fit on a page."""
    flow, arms = result.flow, result.participants.flow
    by_arm = dict(list(flow.groupby("arm")))
    for most in range(MOST_REASONS, -1, -1):
        screening = _screening(flow[flow["partition"] == "screening"], max(most, 3))
        rows = [_boxes(result, by_arm[own["arm"]], own, most) for _, own in arms.iterrows()]
        if (shown := figures.rows_on_page(rows, screening, figures.DETAILED)) == len(rows):
            break
    caption = "The flow of participants, by the arm to which they were randomized."
    if of_what := of_primary(result.protocol):
        caption += f" The outcomes are those{of_what}."
    if SET + SAFETY in set(flow["partition"]):
        caption += " The safety set is analyzed by the treatment received."
    left_out = count_of(result.disposition.flow, "selection", "left_out", None)
    total = f"Randomized: {result.participants.randomized + left_out:,}"
    if left_out:
        total += f" ({left_out:,} left out)"
        caption += " Those whom the protocol's selection of the data leaves out are in no arm here."
    draw = partial(figures.flow, total, rows[:shown], screening, figures.DETAILED)
    document.figure("flow", caption + cut_short(result.protocol, shown), draw)


def _screening(rows: pd.DataFrame, most: int) -> list[str]:
    if rows.empty:
        return []
    excluded = "\n".join(_lines(rows, {"excluded": "Excluded"}, most)) or "Excluded: 0"
    return [f"Assessed for eligibility: {rows['n'].sum():,}", excluded]


def _boxes(result: TrialResult, rows: pd.DataFrame, arm: pd.Series, most: int) -> list[str]:
    allocation, follow_up, analysis = (list(_lines(rows, labels, most)) for labels in _BOXES)
    closed = ["Closed for harm"] if arm["status"] == "harmful" else []
    described = result.protocol.outcome.follow_up.describe_analyzed
    boxes = (
        [arm["arm"], f"Allocated: {arm['randomized']:,}", *allocation, *closed],
        follow_up or ["Nobody is recorded as having left"],
        [described(arm["analyzed"], arm["total_outcome"]), *analysis, *_sets(rows)],
    )
    return ["\n".join(lines) for lines in boxes]


def _lines(rows: pd.DataFrame, labels: dict[str, str], most: int) -> Iterator[str]:
    """Every arm has the same reasons: those that are commonest over all arms, as the flow's are."""
    for category, label in labels.items():
        own = rows[rows["category"] == category]
        if total := own["n"].sum():
            yield f"{label}: {total:,}"
            for reason, some in reasons_of(own, most).items():
                if count := some["n"].sum():
                    yield f"• {shortened(reason, LONGEST_REASON)}: {count:,}"


def _sets(rows: pd.DataFrame) -> Iterator[str]:
    for partition, own in rows.groupby("partition", sort=False):
        if (name := str(partition).removeprefix(SET)) != partition:
            yield f"{_SETS.get(name, name)}: {own['n'][own['category'] == 'included'].sum():,}"
