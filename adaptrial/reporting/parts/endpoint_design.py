"""What a design report adds for several endpoints: their truths, and each hypothesis's power."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from adaptrial.base.prose import capital, with_error
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.endpoints.composites import inclusions
from adaptrial.protocol.endpoints.labels import hypothesis_label, timed_label, title_of
from adaptrial.reporting.cells import SIMULATED, of, simulated_metric
from adaptrial.reporting.document import Document
from adaptrial.simulation.characteristics.hypotheses import JOINT_NULL
from adaptrial.simulation.evaluation.result import DesignEvaluation


def truths(document: Document, evaluation: DesignEvaluation) -> None:
    """Of every endpoint, which is one if the protocol has no other."""
    protocol = evaluation.protocol
    parts = {name: evaluation.for_endpoint(name) for name in protocol.endpoint_names}
    is_named = {
        name: any(isinstance(v, Mapping) for s in own.scenarios.values() for v in s.truth.values())
        for name, own in parts.items()
    }
    kind = "regime" if protocol.model.structure.later_treatments else "arm"

    def heading(row: Any) -> str:
        quantity = "" if is_named[row.endpoint] else f": {protocol.outcomes[row.endpoint].quantity}"
        return capital(title_of(protocol, row.endpoint)) + quantity

    are_words = any(is_named.values())
    if protocol.endpoints:
        frame = pd.concat([own.truths.assign(endpoint=name) for name, own in parts.items()])
    else:
        frame = evaluation.truths
    stated = "values" if are_words or protocol.endpoints else protocol.outcome.named_quantity
    document.crosstab(
        "scenarios",
        f"Each {kind}'s true {stated}, by scenario.",
        frame,
        kind.capitalize(),
        of("arm"),
        of("scenario"),
        of("truth"),
        are_words=are_words,
        group=heading if protocol.endpoints else None,
    )


def correlations(document: Document, evaluation: DesignEvaluation) -> None:
    protocol, frame = evaluation.protocol, evaluation.correlations
    if frame.empty:
        return
    is_stated = frame.groupby(["endpoint", "other"])["correlation"].transform("any")
    if not is_stated.any():
        document.text("Every scenario has 0 for all of them.", lead="Latent correlations.")
        return
    remarks = "" if is_stated.all() else " A pair that is not listed has 0 in every scenario."
    for composite, component in inclusions(protocol).items():
        remarks += (
            f" For {protocol.label_of(composite)}, it is of the events that are not those of "
            f"{protocol.label_of(component)}."
        )
    document.crosstab(
        "correlations",
        "The correlation between endpoints, by scenario.",
        frame,
        "Endpoints",
        lambda row: capital(
            " with ".join(timed_label(protocol, n) for n in (row.endpoint, row.other))
        ),
        of("scenario"),
        of("correlation", "{:g}".format),
        shown=frame[is_stated],
        note="It is that of their latent normal variables. Above 0, high values, binary events and "
        f"long times go together.{remarks}",
    )


def conditions(evaluation: DesignEvaluation, scenario: str) -> Iterator[str]:
    """All that a scenario supposes besides its truths: of the trial, and then of each endpoint."""
    protocol = evaluation.protocol
    for name, outcome in protocol.outcomes.items():
        own = evaluation.for_endpoint(name)
        said, stated = "; ".join(own.conditions[scenario]), own.scenarios[scenario]
        if outcome.axis and (stated.sd or stated.covariates):
            on_axis = "SD and effect" if outcome.measures[0].is_log else "covariate's effect"
            said += f" (any {on_axis} is on the {outcome.axis.replace('_', ' ')} scale)"
        if said and name in protocol.further_views:
            yield f"For {protocol.label_of(name)}: {said}."
        elif said:
            yield f"It also has: {said}."


def hypotheses(document: Document, evaluation: DesignEvaluation) -> None:
    protocol = evaluation.protocol
    if not protocol.multiple_test:
        return
    frame = evaluation.simulation.hypotheses()

    def hypothesis(row: Any) -> str:
        arm = f", for {row.arm}" if len(protocol.contrasts) > 1 else ""
        return capital(hypothesis_label(protocol, row.endpoints)) + arm

    def cell(row: Any) -> str:
        mark = {0: "", 1: "† "}.get(row.p_true_null, "‡ ")
        return mark + with_error(row.p_rejected, row.mcse)

    notes = [
        "A rejection is an error where † marks a true null hypothesis. Otherwise this is the power."
    ]
    if not frame["p_true_null"].isin([0, 1]).all():
        notes.append("Where ‡ marks it, the truth is drawn, and is a null in some trials.")
    if len(protocol.primary_endpoints) > 1:
        notes.append(JOINT_NULL)
    caption = "The probability of rejecting each null hypothesis, by scenario."
    note = " ".join([*notes, SIMULATED])
    document.crosstab(
        "hypotheses", caption, frame, "Endpoint", hypothesis, of("scenario"), cell, note=note
    )


def outcomes(document: Document, evaluation: DesignEvaluation) -> None:
    """What the participants of a simulated trial go through, on the further endpoints."""
    protocol, arms, frames = evaluation.protocol, evaluation.allocation, []
    for name in visits.estimated_endpoints(protocol)[1:]:
        metric = ("total_" if protocol.outcomes[name].sums_to_events else "mean_of_") + name
        own = arms.reindex(columns=["scenario", "arm", metric, f"{metric}_mcse"])
        frames.append(
            own.set_axis(["scenario", "arm", "value", "value_mcse"], axis=1).assign(endpoint=name)
        )
    if not frames:
        return

    def heading(row: Any) -> str:
        counted = "events" if protocol.outcomes[row.endpoint].sums_to_events else "mean"
        return f"{capital(title_of(protocol, row.endpoint))}: {counted}"

    document.crosstab(
        "endpoint_outcomes",
        "What a trial observes of each further endpoint, on average, by scenario.",
        pd.concat(frames),
        "Arm",
        of("arm"),
        of("scenario"),
        simulated_metric("value"),
        note="Monte Carlo standard errors are in parentheses.",
        group=heading,
    )
