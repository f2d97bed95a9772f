"""A protocol's sections: the design, its rules and its priors."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.analysis.summaries.decision_plan import DecisionPlan
from adaptrial.base.prose import (
    capital,
    counted,
    decimals_for,
    listing,
    number,
    probability,
    threshold,
)
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rules.sequential import SequentialRule
from adaptrial.models.frequentist.armitage import upper_quantile
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import boundary_columns, boundary_note
from adaptrial.reporting.cells import measure, of, significant, whole, yes_or_no
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures import design as figures
from adaptrial.simulation.evaluation.result import DesignEvaluation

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
    control = f", of which {protocol.control} is the control" if protocol.control else ""
    is_adaptive = protocol.allocation.adaptive or (
        len(schedule.looks) > 1 and protocol.decisions.rules
    )
    compared = outcome.compared
    return (
        f"This {'adaptive ' if is_adaptive else ''}randomized trial has {len(protocol.arms)} "
        f"arms{control}. It compares {compared}, for which {outcome.better} is better, with "
        f"{counted(len(schedule.looks), 'look')} and at most {size}."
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
    by_look = plan.thresholds
    thresholds = {
        capital(protocol.in_words(name)): {
            look: _threshold(rule, look, value)
            for look, value in enumerate(by_look[name])
            if value > 0
        }
        for name, rule in protocol.decisions.named_rules.items()
    }
    caption = "The looks. A diamond marks a rule that is in force, with its threshold."
    lanes = thresholds | _selections(protocol)
    draw = partial(
        figures.looks, protocol.schedule.looks, lanes, plan.adapts_from, unit_of(protocol)
    )
    document.figure("looks", caption if thresholds else "The looks.", draw)
    if thresholds:
        _rules(document, plan)
        _thresholds(document, plan, thresholds)
    _boundaries(document, protocol)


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
            "The group-sequential test's bounds, as planned.",
            frame,
            boundary_columns(list(frame.itertuples())),
            shown=some_looks(frame),
            note=boundary_note(protocol, list(frame.itertuples())),
        )


def _rules(document: Document, plan: DecisionPlan) -> None:
    protocol, frame = plan.protocol, plan.rules
    shown = frame.assign(acts=frame["acts"] + " the threshold")
    for row, rule in enumerate(protocol.decisions.rules):
        if isinstance(rule, SequentialRule):
            shown.loc[row, "reads"] = f"z, in {rule.test.describe_test(protocol.outcome)}"
            shown.loc[row, "acts"] = f"{'above' if rule.side == 'efficacy' else 'below'} the bound"
    if select := protocol.decisions.selection:
        looks = listing(look + 1 for look in select.looks)
        shown.loc[len(shown)] = [
            "treatment_selection",
            "its own z against the control, beside those of the other arms",
            f"at look{'s' if len(select.looks) > 1 else ''} {looks}",
            "it is kept or deselected",
            False,
            "",
        ]
    notes = [select.describe()] if select else []
    if protocol.decisions.closed_test and len(protocol.arms) > 2:
        notes.append(WEAKEST)
    columns = {
        "Rule": lambda row: capital(protocol.in_words(row.rule)),
        "For an arm, it reads": of("reads"),
        "Acts": of("acts"),
        "Then": of("result"),
        "Binding": of("binding", yes_or_no),
    }
    document.table(
        "rules", "The decision rules.", frame, columns, labels=5, shown=shown, note=" ".join(notes)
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
        note=note,
    )


def priors(document: Document, evaluation: DesignEvaluation) -> None:
    protocol, sd = evaluation.protocol, evaluation.outcome_sd
    document.section("priors", "Priors")
    if protocol.is_frequentist:
        document.text("Neither the allocation nor the test uses a prior.")
    if user_model := protocol.model.user_model:
        name = user_model.name
        document.text(f"The PyMC model {name} states its own priors. They are in its source.")
        return
    if structure := protocol.model.structure:
        document.text(f"Those of {structure.kind} are part of its model, which is described above.")
        return
    columns = {
        "Arms": of("arms"),
        "Prior": of("prior", capital),
        "Effective sample size": lambda row: (
            "not defined"
            if np.isnan(row.effective_size)
            else (
                f"{float(f'{row.effective_size:.3g}'):,g} "
                f"{row.unit}{'' if row.effective_size == 1 else 's'}"
            )
        ),
    }
    note = (
        "The effective sample size is the prior's information over that of one outcome. An "
        "effect's is counted over two equal arms."
    )
    if sd and not protocol.outcome.known_sd:
        note += f" One outcome is taken to have a standard deviation of {sd:g}."
    frame = evaluation.priors()
    document.table("priors", "The priors.", frame, columns, labels=2, note=note)
    _induced(document, evaluation)


def _induced(document: Document, evaluation: DesignEvaluation) -> None:
    protocol, (frame, draws) = evaluation.protocol, evaluation.induced_priors()
    if flat := frame["contrasts"][frame["median"].isna()].tolist():
        document.text(
            f"For {listing(flat, most=4)}, the priors induce no proper prior that is free of the "
            "data: they are flat, or take their center or unit from the outcomes."
        )
    frame = frame.dropna(subset="median")
    if frame.empty:
        return
    columns = {
        "Contrast": of("contrasts", capital),
        "Measure": lambda row: capital(measure(protocol, row.scale)),
        "Median": lambda row: _to_scale(row.median, row),
        "Central 95%": lambda row: f"{_to_scale(row.lower, row)} to {_to_scale(row.upper, row)}",
        "P(benefit)": of("p_benefit", partial(probability, decimals=2)),
    }
    where = ", at average covariates" if protocol.outcome.covariates else ""
    caption = f"The prior that these induce on each contrast{where}."
    note = f"From {len(next(iter(draws.values()))):,} draws."
    document.table("induced_priors", caption, frame, columns, labels=2, note=note)
    panels = {
        capital(row.contrasts): (
            draws[row.contrasts],
            capital(measure(protocol, row.scale)),
            is_ratio(row.scale),
        )
        for row in frame.head(3).itertuples()
    }
    document.figure("induced_priors", "Draws of that prior.", partial(figures.priors, panels))


def _to_scale(value: float, row: Any) -> str:
    """To the two digits or so that the draws can bear."""
    if is_ratio(row.scale):
        return significant(value, 2)
    return number(value, decimals_for((row.upper - row.lower) / 4))
