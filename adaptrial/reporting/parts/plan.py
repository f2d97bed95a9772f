"""A protocol's section: the design and its rules."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.analysis.summaries.decision_plan import DecisionPlan
from adaptrial.base.prose import (
    capital,
    counted,
    listing,
    number,
    threshold,
)
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rules.sequential import SequentialRule
from adaptrial.models.frequentist.armitage import upper_quantile
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import boundary_columns, planned_level, planned_note
from adaptrial.protocol.endpoints.labels import short_label
from adaptrial.reporting.cells import of, of_primary, whole, yes_or_no
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures import design as figures
from adaptrial.reporting.parts import endpoint_plan

MOST_LOOKS = 30  # that a table lists
UNITS = {"outcomes": "Outcomes known", "randomized": "Participants randomized", "events": "Events"}
WEAKEST = (
    "For efficacy, an arm's z is that of the weakest intersection that contains it. Other rules "
    "read its own."
)


def unit_of(protocol: Protocol) -> str:
    return UNITS.get(protocol.schedule.by) or capital(protocol.outcome.unit or "")


def in_brief(protocol: Protocol) -> str:
    schedule, outcome = protocol.schedule, protocol.outcome
    size = (
        f"{schedule.looks[-1]:,} events"
        if schedule.is_open_ended
        else f"{schedule.size:,} participants"
    )
    looks = f"{counted(len(schedule.looks), 'look')} and at most {size}"
    control = f", of which {protocol.control} is the control" if protocol.control else ""
    is_adaptive = protocol.allocation.adaptive or (
        len(schedule.looks) > 1 and protocol.decisions.rules
    )
    compared = outcome.label or outcome.compared
    also = [protocol.label_of(name) for name in protocol.primary_endpoints[1:]]
    co_primary = (
        f" {capital(listing(also))} {'are' if also[1:] else 'is'} co-primary." if also else ""
    )
    return (
        f"This {'adaptive ' if is_adaptive else ''}randomized trial has {len(protocol.arms)} "
        f"arms{control}. It compares {compared}, for which {outcome.better} is better, with "
        f"{looks if schedule.is_planned else 'one analysis'}.{co_primary}"
    )


def some_looks(frame: pd.DataFrame, kept: Any = False) -> pd.DataFrame:
    """The rows of evenly spread looks, and those that are marked as `kept`."""
    looks = frame["look"].dropna().unique()
    spread = (
        looks[np.linspace(0, len(looks) - 1, MOST_LOOKS).round().astype(int)] if len(looks) else []
    )
    return frame[frame["look"].isin(spread) | kept]


def design(document: Document, plan: DecisionPlan) -> None:
    protocol = plan.protocol
    document.section("design", "Design")
    if plan.is_amended:
        document.text(
            "This is the design as last amended. Earlier looks keep the thresholds of their time."
        )
    leads = ("Arms and looks.", "Model.", "Allocation.", "Decisions.", "Analysis, as planned.")
    for lead, paragraph in zip(leads, protocol.describe().split("\n\n"), strict=True):
        document.text(paragraph, lead=lead)
    endpoint_plan.endpoints(document, plan)
    by_look = plan.thresholds
    thresholds = {
        _title(protocol, name, rule): {
            look: _threshold(rule, look, value)
            for look, value in enumerate(by_look[name])
            if value > 0
        }
        for name, rule in protocol.decisions.named_rules.items()
    }
    caption = "The looks. A diamond marks a rule that is in force, with its threshold."
    caption += _at_level(protocol)
    lanes = thresholds | _selections(protocol)
    draw = partial(
        figures.looks, protocol.schedule.looks, lanes, plan.adapts_from, unit_of(protocol)
    )
    if protocol.schedule.is_planned:
        document.figure("looks", caption if thresholds else "The looks.", draw)
    if thresholds:
        _rules(document, plan)
        _thresholds(document, plan, thresholds)
    _boundaries(document, protocol)
    endpoint_plan.hypotheses(document, plan)
    endpoint_plan.boundaries(document, protocol)


def _at_level(protocol: Protocol) -> str:
    """A sentence to add, where a look's own bounds may be at another level."""
    if not (protocol.analysis.testing_order and (level := planned_level(protocol))):
        return ""
    return f" Superiority's bounds are as planned, at {level}. A look uses the α that it has."


def _title(protocol: Protocol, name: str, rule: DecisionRule) -> str:
    """Its name, with its endpoint's label in place of the endpoint's name."""
    kind, endpoint = capital(protocol.in_words(rule.name)), rule.reads_endpoint
    part = name.removeprefix(f"{rule.name} ({endpoint}")
    return kind if name == rule.name else f"{kind} ({short_label(protocol, endpoint)}{part}"


def _threshold(rule: DecisionRule, look: int, value: float) -> str:
    """A plan keeps each threshold as a probability, but a spending test's is a bound on z."""
    if not isinstance(rule, SequentialRule):
        return threshold(value)
    z = rule.planned_bound(look)
    if value != rule.threshold(look):
        z = float(upper_quantile(value)) * (1 if rule.side == "futility" else -1)
    if not np.isfinite(z):
        return "no bound"
    return f"z {'>' if rule.side == 'efficacy' else '<'} {number(z, 2)}"


def _selections(protocol: Protocol) -> dict[str, dict[int, str]]:
    """What treatment selection keeps, by index of look, as a lane of the figure."""
    if not (select := protocol.decisions.selection):
        return {}
    near = f" within {select.within:g}" if select.within else ""
    each = zip(select.looks, select.places, strict=True)
    return {"Selection": {look: f"keep {places or 'all'}{near}" for look, places in each}}


def _boundaries(document: Document, protocol: Protocol) -> None:
    frame = protocol.boundaries()
    if not frame.empty:
        document.table(
            "boundaries",
            f"The group-sequential test's bounds{of_primary(protocol, 'for')}, as planned.",
            frame,
            boundary_columns(list(frame.itertuples())),
            shown=some_looks(frame),
            note=planned_note(protocol, list(frame.itertuples())),
        )


def _rules(document: Document, plan: DecisionPlan) -> None:
    protocol, frame = plan.protocol, plan.rules
    shown = frame.assign(acts=frame["acts"] + " the threshold")
    for row, (name, rule) in enumerate(protocol.decisions.named_rules.items()):
        shown.loc[row, "rule"] = _title(protocol, name, rule)
        if isinstance(rule, SequentialRule):
            outcome = protocol.outcomes[rule.reads_endpoint]
            shown.loc[row, "reads"] = f"z, in {rule.test.describe_test(outcome)}"
            shown.loc[row, "acts"] = f"{'above' if rule.side == 'efficacy' else 'below'} the bound"
        if protocol.endpoints and name == rule.name:
            shown.loc[row, "rule"] = _title(protocol, f"{name} ({rule.reads_endpoint})", rule)
    if select := protocol.decisions.selection:
        looks = listing(look + 1 for look in select.looks)
        shown.loc[len(shown)] = [
            "Treatment selection",
            "its own z against the control, beside those of the other arms",
            f"at look{'s' if len(select.looks) > 1 else ''} {looks}",
            "it is kept or deselected",
            False,
            "",
        ]
    notes = [select.describe(protocol.label_of(select.reads_endpoint))] if select else []
    if is_combined := frame["combined"].any():
        notes.append('Parts that are combined by "all" act only together, at one look.')
    if protocol.decisions.closed_test and len(protocol.arms) > 2:
        notes.append(WEAKEST)
    columns = {
        "Rule": of("rule"),
        "Combined by": of("combined") if is_combined else None,
        "For an arm, it reads": of("reads"),
        "Acts": of("acts"),
        "Then": of("result"),
        "Binding": of("binding", yes_or_no),
    }
    document.table(
        "rules",
        "The decision rules.",
        frame,
        columns,
        labels=6 if is_combined else 5,
        shown=shown,
        note=" ".join(notes),
    )


def _thresholds(
    document: Document, plan: DecisionPlan, by_rule: Mapping[str, Mapping[int, str]]
) -> None:
    def cell(texts: Mapping[int, str], row: Any) -> str:
        return texts.get(row.look - 1, "–")

    protocol, frame = plan.protocol, plan.thresholds
    cells = {name: partial(cell, texts) for name, texts in by_rule.items()}
    note = "A dash marks a rule that is off." if frame.isna().any(axis=None) else ""
    if plan.is_amended and isinstance(protocol.decisions.superiority, SequentialRule):
        note += " Where a bound replaced a posterior threshold, that is given as a normal deviate."
    document.table(
        "thresholds",
        "Each rule's threshold at each look.",
        frame,
        {"Look": of("look"), unit_of(protocol): of("count", whole), **cells},
        shown=some_looks(frame),
        note=(note + _at_level(protocol)).strip(),
    )
