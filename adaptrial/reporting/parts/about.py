"""The sections that only a person can write. What is missing is said to be, and never made up."""

import re
from collections.abc import Sequence

import pandas as pd

from adaptrial.base.prose import capital, listing
from adaptrial.protocol import About, Protocol
from adaptrial.reporting.cells import endpoint_measure, of
from adaptrial.reporting.document import Document

ESTIMAND = ("treatment", "population", "variable", "intercurrent_events")
PLAN = ("objective", "rationale", *ESTIMAND, "confidentiality")
NOT_STATED = "Not stated."
_LEADS = {
    "confidentiality": "Who sees interim data",
    "documents": "Analysis plan and other documents",
    "screening": "Screening and treatment received",
    "deviations": "Deviations outside the data",
}


def list_missing(document: Document, about: About, fields: Sequence[str]) -> None:
    document.missing = [name for name in fields if getattr(about, name) is None]
    if document.missing:
        document.text(
            f"The protocol's [about] table does not yet give {listing(document.missing, most=20)}.",
            lead="Still to be written.",
        )


def state(document: Document, about: About, *fields: str) -> None:
    for name in fields:
        paragraphs = re.split(r"\n\s*\n", getattr(about, name) or NOT_STATED)
        document.text(*paragraphs, lead=f"{_LEADS.get(name, capital(name))}.")


def objective(document: Document, protocol: Protocol, about: About) -> None:
    document.section("objective", "Objective and estimand")
    state(document, about, "objective", "rationale")
    control = protocol.control
    compared = f"each arm against {control}" if control else "each pair of arms"
    if later := protocol.model.structure.later_treatments:
        compared += f", followed by {later}"
    if protocol.model.structure.has_criteria:
        compared += ", among those who may get both"
    measures = listing(_summary_measure(protocol, name) for name in protocol.primary_endpoints)
    rows = [(capital(n.replace("_", " ")), getattr(about, n) or NOT_STATED) for n in ESTIMAND]
    summary = f"{capital(measures)}, for {compared}."
    frame = pd.DataFrame([*rows, ("Summary measure", summary)], columns=["attribute", "statement"])
    columns = {"Attribute": of("attribute"), "Statement": of("statement")}
    document.table("estimand", "The estimand.", frame, columns, labels=2)


def _summary_measure(protocol: Protocol, endpoint: str) -> str:
    view = protocol.for_endpoint(endpoint)
    horizon = view.outcome.stated_horizon if "rmst" in view.scale else None
    return f"the {endpoint_measure(protocol, endpoint)}" + (
        f" up to {horizon:g}" if horizon else ""
    )
