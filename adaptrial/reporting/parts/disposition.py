"""The tables of the participant flow, adverse events and protocol deviations, by arm or pooled."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from adaptrial.analysis.disposition.flow import SET, labels_of
from adaptrial.analysis.disposition.printing import ALL_ARMS, OVERALL, with_share
from adaptrial.analysis.disposition.summary import DispositionTables
from adaptrial.base.prose import capital, number, percent
from adaptrial.protocol import Protocol
from adaptrial.protocol.analysis_plan.analysis_sets import SAFETY, title_of
from adaptrial.reporting.cells import contrast, of, whole
from adaptrial.reporting.document import MOST_ROWS, Document

NO_REASON = "no reason recorded"
MOST_REASONS = 12  # under one category of the flow's table

_PARTITIONS = {
    "screening": "Screening",
    "selection": "Selection of the data",
    "randomization": "Randomization",
    "treatment": "Treatment",
    "discontinuation": "Discontinuation",
    "follow_up": "Follow-up",
    "outcome": "Primary outcome",
}
_CELLS = "Each cell has the participants with at least one (%), and in brackets the {}."


def reasons_of(rows: pd.DataFrame, most: int) -> dict[str, pd.DataFrame]:
    """One category's rows by reason, with the later ones together. Empty if it has no reasons."""
    if not most or rows["reason"].isna().all():
        return {}
    reason = rows["reason"].fillna(NO_REASON)
    if len(every := reason.unique()) > most:
        reason = reason.where(reason.isin(every[: most - 1]), "all other reasons")
    return {str(text): own for text, own in rows.groupby(reason, sort=False)}


def _arm(row: Any) -> str:
    return ALL_ARMS if pd.isna(row.arm) else row.arm


def _by_arm(frame: pd.DataFrame, how: str) -> str:
    return f"by {how}" if frame["arm"].notna().any() else "over all arms"


def flow(document: Document, result: DispositionTables) -> None:
    frame = result.flow
    lines = pd.DataFrame(_flow_lines(frame), columns=["heading", "label", "arm", "n"])
    note = "Each participant is in one category under each heading, and has at most one reason."
    if (frame["category"] == "not_recorded").any():
        note += " A treatment that is not recorded is taken to be the allocated one."
    if (frame["partition"] == SET + SAFETY).any():
        note += " The safety set is counted here as randomized, and analyzed as treated."
    document.crosstab(
        "disposition",
        f"The disposition of participants, {_by_arm(frame, 'arm as randomized')}.",
        frame,
        "Participants",
        row=of("label"),
        column=of("arm"),
        cell=of("n", whole),
        shown=lines,
        note=note,
        group=of("heading"),
    )
    document.bullets(result.disposition.set_notes)


def _flow_lines(frame: pd.DataFrame) -> Iterator[tuple[str, str, str, float]]:
    """Screening has only totals. The data may not tell of a partition in which nothing happened."""
    is_idle = frame["category"].isin(["eligible", "followed"])
    frame = frame[~is_idle.groupby(frame["partition"]).transform("all")]
    arms = [*frame["arm"].dropna().unique(), ALL_ARMS]
    for (partition, category), rows in frame.groupby(["partition", "category"], sort=False):
        name = str(partition)
        heading = _PARTITIONS.get(name) or capital(title_of(name.removeprefix(SET)))
        label = labels_of(name)[str(category)]
        parts = {f"{label}: {why}": own for why, own in reasons_of(rows, MOST_REASONS).items()}
        for text, own in {label: rows, **parts}.items():
            sums = own["n"].groupby(own["arm"].fillna(ALL_ARMS), sort=False).sum()
            yield from ((heading, text, arm, sums.get(arm, math.nan)) for arm in arms)


def _incidence(
    document: Document, name: str, caption: str, frame: pd.DataFrame, shown: pd.DataFrame, note: str
) -> None:
    """`shown` has each row's `heading` and `label`."""
    document.crosstab(
        name,
        caption,
        frame,
        "Participants",
        row=of("label"),
        column=lambda row: f"{_arm(row)} (N = {row.at_risk:,})",
        cell=lambda row: (
            with_share(row.participants, row.share) + (f" [{row.events:,}]" if row.events else "")
        ),
        shown=shown,
        note=note,
        group=of("heading"),
    )


def _most_frequent(rows: pd.DataFrame, keys: list[str], noun: str) -> tuple[pd.DataFrame, str]:
    """As many lines as a table shows, and a note if that leaves any out."""
    line = rows.groupby(keys, sort=False, dropna=False).ngroup()
    sizes = rows["participants"].groupby(line).max()
    if len(sizes) <= MOST_ROWS:
        return rows, ""
    note = f" This shows the {MOST_ROWS} most frequent of {len(sizes):,} {noun}."
    return rows[line.isin(sizes.nlargest(MOST_ROWS).index)], note


def deviations(document: Document, result: DispositionTables) -> None:
    if (frame := result.protocol_deviations).empty:
        return
    if document.where("section deviations"):
        document.text(
            "That concerns the design's allocation, interim analyses and rules. The deviations of "
            "individual participants follow."
        )
    shown, cut = _most_frequent(frame, ["category", "deviation", "major"], "lines")
    is_listed = shown["category"] == "deviation"
    overall = shown["category"].map({"any": "Any deviation", "major": "Any major deviation"})
    shown = shown.assign(
        heading=shown["major"].map({True: "Major", False: "Minor"}).where(is_listed, ""),
        label=shown["deviation"].where(is_listed, overall),
    )
    caption = f"Participants' protocol deviations, {_by_arm(frame, 'arm as randomized')}."
    note = _CELLS.format("deviations") + cut
    _incidence(document, "protocol_deviations", caption, frame, shown, note)


def adverse_events(document: Document, result: DispositionTables, protocol: Protocol) -> None:
    if (frame := result.adverse_events).empty:
        return
    document.section("adverse_events", "Adverse events")
    document.text(
        "These are the treatment-emergent events of the safety set. The percentages are crude: "
        "they do not allow for differences in follow-up, or in when participants entered."
    )
    document.bullets(result.disposition.adverse_event_notes)
    whose = _by_arm(frame, "the treatment received")
    is_overall = frame["category"].isin([*OVERALL, "severity"])
    _overview(document, frame[is_overall], whose)
    _risk_differences(document, frame[frame["category"].isin(OVERALL)], protocol)
    is_serious = frame["category"] == "serious_term"
    for kind, is_listed in (
        ("serious adverse", is_serious),
        ("adverse", ~is_serious & ~is_overall),
    ):
        if is_listed.any():
            _terms(document, frame[is_listed], kind, whose)


def _overview(document: Document, frame: pd.DataFrame, whose: str) -> None:
    is_graded = frame["category"] == "severity"
    grades = frame["severity"].fillna("not recorded").map(capital)
    shown = frame.assign(
        heading=is_graded.map({True: "By worst severity", False: ""}),
        label=grades.where(is_graded, frame["category"].map(OVERALL)),
    )
    note = _CELLS.format("events")
    if is_graded.any():
        note += " A participant counts at their worst recorded severity, and an event at its own."
    _incidence(document, "adverse_events", f"Adverse events, {whose}.", frame, shown, note)


def _risk_differences(document: Document, frame: pd.DataFrame, protocol: Protocol) -> None:
    if (frame := frame.dropna(subset="versus")).empty:
        return

    def points(value: float) -> str:
        return number(100 * value, 1)

    columns = {
        "Contrast": contrast,
        "Risk difference": of("difference", points),
        f"{percent(protocol.analysis.level)} interval": lambda row: (
            f"{points(row.lower)} to {points(row.upper)}"
        ),
    }
    note = (
        "These are nominal score intervals. They allow for no adaptation, interim analysis or "
        "multiplicity, and one that includes 0 does not show safety."
    )
    caption = "Differences in the risk of an adverse event, in percentage points."
    document.table(
        "adverse_event_risks", caption, frame, columns, group=of("category", OVERALL.get), note=note
    )


def _terms(document: Document, frame: pd.DataFrame, kind: str, whose: str) -> None:
    named = frame.assign(term=frame["term"].where(frame["term"].notna(), frame["serious_term"]))
    shown, cut = _most_frequent(named, ["category", "organ_class", "term"], "classes and terms")
    has_classes = frame["organ_class"].notna().any()
    shown = shown.assign(
        heading=shown["organ_class"].fillna("No organ class recorded" if has_classes else ""),
        label=shown["term"].fillna("Any in this class"),
    )
    each = "organ class and term" if has_classes else "term"
    name, caption = f"{kind} event terms", f"{capital(kind)} events of each {each}, {whose}."
    note = _CELLS.format("events") + cut
    _incidence(document, name.replace(" ", "_"), caption, frame, shown, note)
