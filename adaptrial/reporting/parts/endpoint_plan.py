"""The part of a design's section that lists its endpoints, and the order of their tests."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from adaptrial.analysis.summaries.decision_plan import DecisionPlan
from adaptrial.base.prose import capital, listing
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.frequentist.armitage import is_capped
from adaptrial.protocol import Protocol
from adaptrial.protocol.boundaries import CAPPED, boundary_columns
from adaptrial.protocol.endpoints.labels import hypothesis_label, role_of, short_label, timed_label
from adaptrial.protocol.multiplicity.boundaries import planned_levels
from adaptrial.reporting.cells import of, scale_name
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.hypotheses import graph

MOST_NODES, MOST_EDGES = 8, 16  # that a figure can keep apart


def endpoints(document: Document, plan: DecisionPlan) -> None:
    protocol, frame = plan.protocol, plan.endpoints
    if len(frame) == 1:
        return

    def family(row: Any) -> str:
        name = row.family.replace("student_t", "Student's t").replace("log_", "log-")
        return f"{capital(name.replace('_', ' '))}; {row.better} is better"

    columns = {
        "Endpoint": lambda row: capital(timed_label(protocol, row.endpoint)),
        "Role": lambda row: capital(role_of(protocol, row.endpoint)),
        "Family": family,
        "Timing": of("timing", capital) if frame["timing"].notna().any() else None,
        "Measure": lambda row: capital(scale_name(protocol.for_endpoint(row.endpoint), row.scale)),
        "Posterior's model; prior": lambda row: f"{capital(row.model)}; {row.priors}",
    }
    labels = sum(map(bool, columns.values()))
    document.table("planned_endpoints", "The endpoints.", frame, columns, labels=labels)


def hypotheses(document: Document, plan: DecisionPlan) -> None:
    protocol, frame = plan.protocol, plan.hypotheses
    if not protocol.analysis.testing_order:
        return
    columns = {
        "Hypothesis": of("hypothesis"),
        "Endpoint": lambda row: _tested(protocol, row),
        "Arm": of("arm"),
        "Once rejected, passes": lambda row: (
            listing((f"{_share(s)} to {to}" for to, s in row.passes.items()), most=100) or "nothing"
        ),
        "Weight": of("weight", "{:.4g}".format),
        "Initial α": of("alpha", "{:.4g}".format),
    }
    note = (
        "Levels are one-sided. A hypothesis is tested at its share of α, to which those that are "
        "rejected add theirs."
    )
    note = " ".join([note, *margins(protocol, protocol.tests)])
    caption = "The testing order: each hypothesis's weight, and where its α goes."
    document.table("testing_order", caption, frame, columns, labels=4, note=note)
    places = {name: place for place, name in enumerate(frame["hypothesis"])}
    edges = {
        (start, places[to]): f"{share:.3g}"
        for start, passes in enumerate(frame["passes"])
        for to, share in passes.items()
    }
    if len(frame) <= MOST_NODES and 0 < len(edges) <= MOST_EDGES:
        nodes = [
            (f"{row.hypothesis}: {_tested(protocol, row)}", f"{row.arm}; initial α {row.alpha:.4g}")
            for row in frame.itertuples()
        ]
        caption = "The testing order. An arrow has the share of α that a rejection passes on."
        document.figure("testing_order", caption, partial(graph, nodes, edges))


def boundaries(document: Document, protocol: Protocol) -> None:
    """Of every endpoint in a multiple test, at its initial level and at its greatest."""
    if not protocol.multiple_test:
        return
    is_ordered = bool(protocol.analysis.testing_order)
    frames = [
        protocol.boundaries(name, alpha=level if is_ordered else None).assign(
            alpha=level, when=when
        )
        for name in protocol.tests
        for level, when in planned_levels(protocol, name).items()
    ]
    if not frames:
        return
    frame = pd.concat(frames).dropna(subset=["efficacy_bound", "futility_bound"], how="all")

    def heading(row: Any) -> str:
        label, when = capital(short_label(protocol, row.endpoint)), f", {row.when}" * is_ordered
        return f"{label} at a one-sided α of {row.alpha:.4g}{when}"

    spent = "for one hypothesis" if is_ordered else "over all arms"
    note = (
        f"The error spent is cumulative, {spent}. The table supposes that each "
        "endpoint's information grows in step with that of "
        f"{protocol.label_of(PRIMARY_ENDPOINT)}, up to any events that are planned for its last "
        "test. A look spends by the endpoint's own outcomes or events, so its bounds can differ."
    )
    if any(map(is_capped, frame["efficacy_bound"])):
        note += f" {CAPPED}"
    columns = boundary_columns(list(frame.itertuples()))
    del columns["Planned at"]  # which counts the primary endpoint
    document.table(
        "endpoint_boundaries",
        "Each tested endpoint's bounds, as planned.",
        frame.drop(columns="when"),
        columns,
        group=heading,
        shown=frame,
        note=note,
    )


def margins(protocol: Protocol, endpoints: Iterable[str]) -> Iterator[str]:
    """What a rejection shows on those that are tested against a margin, and not against zero."""
    for name in endpoints:
        test, outcome = protocol.tests.get(name), protocol.outcomes[name]
        if test and test.benefit(outcome).size:
            shown = test.event(outcome, True)
            yield f"On {protocol.label_of(name)}, a rejection for an arm shows that {shown}."


def _tested(protocol: Protocol, row: Any) -> str:
    return capital(hypothesis_label(protocol, row.endpoints))


def _share(share: float) -> str:
    return "all" if share == 1 else f"{share:.4g}"
