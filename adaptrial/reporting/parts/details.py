"""The section with the tables and figures that a design's structure adds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.summaries.details import Detail
from adaptrial.base.prose import capital
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import contrast, measure
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.curves import dose_response, visit_means
from adaptrial.reporting.figures.intervals import forest
from adaptrial.reporting.figures.style import COLORS, MOST_ARMS
from adaptrial.reporting.parts.characteristics import cut_short

TITLES = {
    "adjustment": "Covariate adjustment",
    "combination_test": "Combination test",
    "doses": "Dose and response",
    "early_outcomes": "Early outcomes",
    "later_allocation": "Later stages and regimes",
    "regimes": "Regimes",
    "subgroups": "Subgroups",
    "visits": "Repeated measures",
}


def write(document: Document, result: TrialResult) -> None:
    """All but the hypotheses, which have a section of their own."""
    own = [each for each in result.detail_tables if each.name != "hypotheses"]
    if names := [each.name for each in own]:
        also = " and covariate adjustment" if "adjustment" in names[1:] else ""
        document.section("details", TITLES[names[0]] + also)
    tables(document, result.protocol, own)


def hypotheses(document: Document, result: TrialResult) -> None:
    for each in result.detail_tables:
        if each.name == "hypotheses":
            document.section(each.name, "Confirmatory tests")
            document.text(each.finding)
            table = replace(each.table, labels=2)
            document.printed(each.name, each.caption, each.frame, table, table.note)


def tables(
    document: Document, protocol: Protocol, details: Sequence[Detail], suffix: str = ""
) -> None:
    """`suffix` ends the names of a further endpoint's."""
    for each in details:
        document.text(each.finding)
        document.printed(each.name + suffix, each.caption, each.frame, each.table)
        if each.name == "visit_means":
            caption = f"{each.caption} Bars are confidence intervals."
            means_by_visit(document, protocol, each.name + suffix, caption, each.frame)
        else:
            _figure(document, protocol, each)


def means_by_visit(
    document: Document, protocol: Protocol, name: str, caption: str, frame: pd.DataFrame
) -> None:
    shown = frame[frame["arm"].isin(protocol.arm_names[: len(COLORS)])]
    draw = partial(visit_means, shown, capital(protocol.outcome.named_quantity))
    document.figure(name, caption + cut_short(protocol, len(COLORS)), draw)


def _figure(document: Document, protocol: Protocol, detail: Detail) -> None:
    frame, quantity = detail.frame, capital(protocol.outcome.named_quantity)
    if detail.name == "doses":
        caption = "The curve, with its credible band at each dose, and where two doses may lie."
        document.figure(
            "doses", caption, partial(dose_response, frame, quantity, protocol.outcome.plateau_name)
        )
    if detail.name not in ("regimes", "subgroups") or "lower" not in frame:
        return
    shown = frame.dropna(subset="lower").head(MOST_ARMS)
    caption = detail.caption + (
        f" It shows the first {MOST_ARMS}." if len(frame) > MOST_ARMS else ""
    )
    if detail.name == "regimes":
        draw = partial(forest, shown.assign(label=shown["regime"]), quantity)
    else:
        shown = shown.assign(label=shown["subgroup"], group=list(map(contrast, shown.itertuples())))
        axis, ratio = capital(measure(protocol, protocol.scale)), is_ratio(protocol.scale)
        draw = partial(forest, shown.sort_values("group", kind="stable"), axis, float(ratio), ratio)
    if len(shown):
        document.figure(detail.name, caption, draw)
