"""The section on the prespecified subgroups, with their forest plots."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import pandas as pd

from adaptrial.analysis import SubgroupAnalysis
from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.subgroups import printing
from adaptrial.analysis.subgroups.effects import MISSING, Effect
from adaptrial.base.prose import capital, interval, listing, number
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import endpoint_measure, favors, name_for, scale_name
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.intervals import forest

MOST_CONTRASTS = 6  # that have a table and a figure of their own
MOST_LINES = 26  # of a figure


def write(document: Document, result: TrialResult) -> None:
    """Of the primary endpoint, and of any co-primary ones."""
    protocol = result.protocol
    if not protocol.analysis.subgroups:
        return
    document.section("prespecified_subgroups", "Prespecified subgroups")
    for place, name in enumerate(protocol.primary_endpoints):
        subgroups = result.planned_summaries[name].subgroups
        assert subgroups is not None
        if not place:
            document.bullets(subgroups.omitted)
        if not subgroups.interaction_rows:
            continue
        if not place:
            document.text(_method(protocol), " ".join(subgroups.notes))
        _endpoint(document, protocol, name, subgroups)


def _method(protocol: Protocol) -> str:
    names = protocol.adjustment.names
    adjusted = (
        f", adjusted for {listing(names, most=12)} where they vary within it" if names else ""
    )
    return (
        f"Each level has the comparison of concurrently randomized participants{adjusted}. The "
        "test of interaction asks whether all the levels of a factor share one contrast, on the "
        "scale that is shown. Those who lack a factor are counted, and not compared."
    )


def _endpoint(document: Document, trial: Protocol, name: str, subgroups: SubgroupAnalysis) -> None:
    view, measure = trial.for_endpoint(name), endpoint_measure(trial, name)
    pairs = printing.pairs(subgroups)
    for place, pair in enumerate(pairs[:MOST_CONTRASTS]):
        own = name_for("subgroup_effects", name) + (f"_{place + 1}" if place else "")
        caption = f"The {measure}, {pair[0]} against {pair[1]}, by subgroup."
        rows, table = (
            printing.effects_of(subgroups, pair),
            printing.effect_table(view, subgroups, pair),
        )
        note = " ".join(printing.remarks(subgroups, pair))
        document.printed(own, caption, pd.DataFrame(rows), table, note)
        _figures(document, own, caption, view, rows, printing.headings(subgroups, pair))
    note = ""
    if len(pairs) > MOST_CONTRASTS:
        note = f"Only the first {MOST_CONTRASTS} contrasts have tables of their levels."
    table = printing.interaction_table(subgroups.interaction_rows)
    caption = f"Tests of interaction, for the {measure}."
    document.printed(name_for("interactions", name), caption, subgroups.interactions, table, note)


def _figures(
    document: Document,
    name: str,
    caption: str,
    view: Protocol,
    rows: Sequence[Effect],
    headings: dict[str, str],
) -> None:
    overall, places, ratio = rows[0].estimate, printing.decimals(rows), is_ratio(view.scale)
    line = overall if math.isfinite(overall) and (overall > 0 or not ratio) else None
    caption += f" {favors(view, view.scale)} The dotted line marks no effect"
    caption += "." if line is None else ", and the dashed one the estimate for all participants."
    for index, page in enumerate(_pages([row for row in rows if row.level != MISSING])):
        frame = pd.DataFrame(page).assign(
            label=[f"{printing.level_name(r)} (N = {r.n_arm + r.n_versus:,})" for r in page],
            group=[headings.get(row.factor, "") for row in page],
            text=[_text(row, places) for row in page],
        )
        axis = capital(scale_name(view, view.scale))
        draw = partial(forest, frame, axis, float(ratio), ratio, line)
        own = f"{name}_part_{index + 1}" if index else name
        document.figure(own, "Continued." if index else caption, draw)


def _text(row: Effect, places: int) -> str:
    limits = f" ({interval(row.lower, row.upper, places)}){printing.mark(row)}"
    return number(row.estimate, places) + ("" if math.isnan(row.lower) else limits)


def _pages(rows: Sequence[Effect]) -> Iterator[list[Effect]]:
    """A factor is divided only if it fills a page by itself. Its heading takes a line."""
    page, lines = list[Effect](), 0
    for _, group in groupby(rows, lambda row: row.factor):
        levels = list(group)
        for start in range(0, len(levels), MOST_LINES - 3):
            part = levels[start : start + MOST_LINES - 3]
            if lines + len(part) + 1 > MOST_LINES:
                yield page
                page, lines = [], 0
            page, lines = page + part, lines + len(part) + 1
    yield page
