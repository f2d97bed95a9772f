"""The flow, the adverse events and the analysis sets, briefly."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from adaptrial.analysis.disposition.flow import LABELS, SET, count_of
from adaptrial.analysis.disposition.set_estimates import SetEstimate
from adaptrial.analysis.disposition.summary import DispositionSummary
from adaptrial.base.document import Printed, Table
from adaptrial.base.prose import (
    capital,
    decimals_of,
    interval,
    listing,
    number,
    percent,
    probability,
)
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.analysis_plan.analysis_sets import SAFETY, title_of

ALL_ARMS = "All arms"
OVERALL = {"any": "Any adverse event", "serious": "Any serious adverse event"}
SUPPORTIVE = (
    "A set that leaves participants out, or moves them to another arm, is supportive: where that "
    "follows from events after randomization, the comparison may be biased, and its interval has "
    "no guarantee of validity."
)
METHOD = (
    "Each set has the primary method and its allowance for the looks, without the correction for "
    "bias. The outcomes are those that each comparison uses."
)
# The categories that call for no remark.
USUAL = (
    "randomized",
    "read",
    "eligible",
    "allocated",
    "treated",
    "not_discontinued",
    "followed",
)


def elements(summary: DispositionSummary) -> Iterator[Printed]:
    yield from flow_sentence(summary)
    yield from (f"Note: {note}" for note in summary.set_notes)
    frame = summary.frame("adverse_events").fillna({"arm": ALL_ARMS})
    if len(frame := frame[frame["category"].isin(OVERALL)]):
        rows = [
            [
                str(arm),
                f"{own['at_risk'].iloc[0]:,}",
                *map(with_share, own["participants"], own["share"]),
            ]
            for arm, own in frame.groupby("arm", sort=False)
        ]
        titles = [OVERALL[category] for category in frame["category"].unique()]
        yield Table(["As treated", "Participants", *titles], rows)
    if summary.adverse_event_notes:
        yield " ".join(summary.adverse_event_notes)


def flow_sentence(summary: DispositionSummary) -> Iterator[str]:
    """Over all arms."""
    counts = [
        f"{'Excluded at screening' if partition == 'screening' else label}: {n:,}."
        for partition, labels in LABELS.items()
        if partition not in ("outcome", SET)
        for category, label in labels.items()
        if category not in USUAL and (n := count_of(summary.flow, partition, category, None))
    ]
    if counts:
        yield " ".join(counts)


def with_share(count: int, share: float) -> str:
    return f"{count:,} ({100 * share:.1f}%)" if count else "0"


def analyzed(outcomes: int, events: float) -> str:
    return f"{outcomes:,}" if math.isnan(events) else f"{outcomes:,} ({events:,.0f})"


def heading_of(name: str) -> str:
    """Above a set's estimates."""
    return capital(title_of(name)) + (", as treated" if name == SAFETY else "")


def set_elements(estimates: Sequence[SetEstimate]) -> Iterator[Printed]:
    """Of the primary endpoint."""
    rows = [row for row in estimates if row.endpoint == PRIMARY_ENDPOINT]
    if not any(row.supportive for row in rows):
        if len(names := dict.fromkeys(title_of(row.set) for row in rows)) > 1:
            yield f"The {listing(names)} each have everyone, as randomized."
        return
    decimals, lines = decimals_of(row.upper - row.lower for row in rows), list[list[str]]()
    for name, own in groupby(rows, attrgetter("set")):
        lines.append([heading_of(name)])
        lines += (_cells(row, decimals) for row in own)
    counts = "Outcomes" if math.isnan(rows[0].events) else "Outcomes (events)"
    titles = ["Set", counts, "Estimate", f"{percent(rows[0].level)} interval", "p"]
    if any(row.margin_p_value is not None for row in rows):
        titles.append("Margin p, one-sided")
    yield Table(titles, [line[: len(titles)] for line in lines])
    yield f"{METHOD} {SUPPORTIVE}"


def _p(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else probability(value)


def _cells(row: SetEstimate, decimals: int) -> list[str]:
    counts = analyzed(row.outcomes, row.events), analyzed(row.versus_outcomes, row.versus_events)
    return [
        f"{row.arm} against {row.versus}",
        " vs ".join(counts),
        number(row.estimate, decimals),
        interval(row.lower, row.upper, decimals),
        *(_p(each) for each in (row.p_value, row.margin_p_value)),
    ]
