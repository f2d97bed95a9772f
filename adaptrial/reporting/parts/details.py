"""The section with the tables and figures that a design's structure adds."""

from functools import partial

from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.summaries.details import Detail
from adaptrial.base.prose import capital
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import contrast, measure
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.curves import dose_response
from adaptrial.reporting.figures.intervals import forest
from adaptrial.reporting.figures.style import MOST_ARMS

TITLES = {
    "adjustment": "Covariate adjustment",
    "combination_test": "Combination test",
    "doses": "Dose and response",
    "early_outcomes": "Early outcomes",
    "hypotheses": "Hypotheses",
    "later_allocation": "Later stages and regimes",
    "regimes": "Regimes",
    "subgroups": "Subgroups",
    "visits": "Repeated measures",
}


def write(document: Document, result: TrialResult) -> None:
    if names := [each.name for each in result.detail_tables]:
        also = " and covariate adjustment" if "adjustment" in names[1:] else ""
        document.section("details", TITLES[names[0]] + also)
    for each in result.detail_tables:
        document.text(each.finding)
        document.printed(each.name, each.caption, each.frame, each.table)
        _figure(document, result.protocol, each)


def _figure(document: Document, protocol: Protocol, detail: Detail) -> None:
    frame, quantity = detail.frame, capital(protocol.outcome.quantity)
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
