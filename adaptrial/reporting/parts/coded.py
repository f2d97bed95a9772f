"""The closed report with coded arms. It takes only wording from the protocol, and no arm."""

from datetime import date
from functools import partial

import pandas as pd

from adaptrial.analysis import CodedInterim
from adaptrial.analysis.coded.codes import MASK
from adaptrial.analysis.coded.result import NO_CONTRASTS, NOMINAL
from adaptrial.analysis.survival import printing
from adaptrial.base.prose import capital, decimals_for, out_of, percent
from adaptrial.protocol.endpoints.labels import title_of
from adaptrial.reporting.cells import name_for, of, whole
from adaptrial.reporting.document import Cell, Document
from adaptrial.reporting.parts import disposition, endpoint_results, participants
from adaptrial.reporting.parts.endpoint_results import EndpointResult

MARKING = "CLOSED REPORT: results by coded group, for the monitoring committee only"
_WITHHELD = (
    "Which group is any control; the allocation probabilities; and each group's status.",
    "The rules, their one-sided probabilities and bounds, and which one is met.",
    "The priors and posteriors, predictive probabilities, subgroups, doses and later stages.",
    "Earlier looks and meetings, amendments, and the analysis's notes and diagnostics.",
    "Free text: reasons, descriptions of deviations, and which other treatment was received.",
    f"Any baseline column that follows the arm. In an adverse event, {MASK} hides an arm's name.",
)
_REVEALING = (
    "The groups' sizes, under unequal allocation or if an arm opened late or has closed.",
    "A treatment's known effects, above all its adverse events.",
    "Whether the rules call for action, if they are one-sided and the groups differ clearly.",
    "Any uncoded report of this trial, and pooled text in its open report.",
)


def write(coded: CodedInterim, day: date) -> Document:
    protocol = coded.protocol
    document = Document(protocol.name, "Closed interim report, with coded arms", day, MARKING)
    # A safety endpoint comes first, as in the uncoded report.
    results = sorted(
        (
            EndpointResult(protocol, own.name, own.participants, own.contrasts, own.horizon, None)
            for own in coded.endpoints
        ),
        key=lambda result: result.role != "safety",
    )
    document.summary = " ".join([coded.explanation, *coded.notes])
    document.section("outcomes", "Outcomes")
    _outcomes(document, results)
    _contrasts(document, coded, results)
    endpoint_results.distributions(document, results)
    _medians(document, coded)
    disposition.adverse_events(document, coded, protocol)
    document.section("participants", "Participants")
    disposition.flow(document, coded)
    disposition.deviations(document, coded)
    if (primary := coded.endpoints[0].participants).characteristics:
        caption = "Baseline characteristics, by group."
        participants.describe(document, "baseline", caption, primary.baseline)
    _about_codes(document)
    return document


def _outcomes(document: Document, results: list[EndpointResult]) -> None:
    frame = pd.concat(
        each.arms.assign(
            endpoint=each.name,
            heading=f"{capital(title_of(each.trial, each.name))}: {each.observed_as}",
        )
        for each in results
    )
    columns = {
        "Group": of("arm"),
        "Known": of("n", whole),
        "Pending or lost": of("missing", whole),
        "Observed": of("observed"),
    }
    document.table(
        "outcomes",
        "The outcomes that this analysis saw, by group as randomized.",
        frame.drop(columns=["heading", "observed"]),
        columns,
        group=of("heading"),
        shown=frame,
    )


def _contrasts(document: Document, coded: CodedInterim, results: list[EndpointResult]) -> None:
    if not (table := coded.contrast_table).rows:
        document.text(NO_CONTRASTS)
        return
    caption = "Every pair of groups, in the order of their codes."
    document.printed("contrasts", caption, coded.contrasts, table, NOMINAL)
    compared = [each for each in results if len(each.contrasts)]
    endpoint_results.figure(document, "The contrasts, with nominal confidence intervals.", compared)


def _medians(document: Document, coded: CodedInterim) -> None:
    protocol = coded.protocol
    for each in coded.endpoints:
        if (frame := each.quantiles).empty:
            continue
        frame, unit = frame[frame["quantile"] == 0.5], protocol.outcomes[each.name].unit
        shortest = frame["estimate"].where(frame["estimate"] > 0).min()
        places = 0 if pd.isna(shortest) else decimals_for(shortest / 4)
        columns: dict[str, Cell] = {
            "Group": of("arm"),
            "Events/N": lambda row: out_of(row.events, row.n),
            f"Median ({percent(protocol.analysis.level)} CI)": partial(
                printing.spelled, places=places
            ),
        }
        caption = f"Kaplan–Meier medians of {protocol.label_of(each.name)}"
        caption += f", in {unit}." if unit else "."
        name = name_for("medians", each.name)
        document.table(name, caption, frame, columns, note=printing.NOT_REACHED)


def _about_codes(document: Document) -> None:
    document.section("codes", "The codes")
    document.text(
        "Each group is one arm. Its code has nothing to do with the arm's name, role or place in "
        "the protocol. The committee may ask the unblinded statistician for the codes, or for the "
        "uncoded report, at any time. It should do so before it weighs benefit against harm."
    )
    document.text("The uncoded report has these.", lead="Withheld.")
    document.bullets(_WITHHELD)
    document.text("No coding can hide these.", lead="What may still reveal the code.")
    document.bullets(_REVEALING)
