"""The final report."""

from collections.abc import Iterator
from datetime import date

import pandas as pd

from adaptrial.analysis import FinalAnalysis
from adaptrial.base.prose import capital, counted, listing, number, probability
from adaptrial.decisions import Harm
from adaptrial.decisions.status import is_closed
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import (
    EstimateFormatter,
    against,
    contrast,
    endpoint_measure,
    measure,
    of,
    of_primary,
    percentage,
    significant,
    whole,
)
from adaptrial.reporting.document import Document
from adaptrial.reporting.parts import (
    about,
    analysis_sets,
    closed,
    conduct,
    consort,
    contrasts,
    details,
    diagnostics,
    disposition,
    endpoint_results,
    estimates,
    final_endpoints,
    flow_diagram,
    imputation,
    participants,
    plan,
    subgroups,
    survival_summaries,
)

WRITTEN = (
    "screening",
    "deviations",
    "limitations",
    "generalizability",
    "registration",
    "documents",
)


def write(result: FinalAnalysis, day: date, effect: float | None) -> Document:
    protocol, course, stated = result.protocol, result.conduct, result.recipe.protocol.about
    is_running = course.is_running
    kind = "Analysis of an unfinished trial" if is_running else "Final report"
    document = Document(protocol.name, kind, day, closed.MARKING * is_running)
    document.summary = " ".join(_summary(result, is_running))
    is_screened = result.has_dispositions and "screening" in set(result.flow["partition"])
    about.list_missing(document, stated, [*about.PLAN, *(WRITTEN[1:] if is_screened else WRITTEN)])
    about.objective(document, protocol, stated)
    plan.design(document, course.plan)
    about.state(document, stated, "confidentiality")
    conduct.unblindings(document, course)
    _participants(document, result, is_screened)
    document.section("course", "Looks, decisions and allocation")
    conduct.looks(document, course)
    conduct.rule_evaluations(document, course, course.history["look"].unique().tolist())
    conduct.history(document, course)
    conduct.allocations(document, course)
    document.section("deviations", "Amendments and deviations")
    conduct.deviations(document, course)
    disposition.deviations(document, result)
    about.state(document, stated, "deviations")
    estimates.write(document, result)
    if results := final_endpoints.results_of(result):
        endpoint_results.distributions(document, results[:1])
    else:
        participants.survival(document, result.participants, protocol)
    survival_summaries.write(document, result)
    subgroups.write(document, result)
    details.write(document, result)
    final_endpoints.write_co_primaries(document, result)
    details.hypotheses(document, result)
    final_endpoints.write(document, result)
    analysis_sets.write(document, result)
    disposition.adverse_events(document, result, protocol)
    _diagnostics(document, result, effect)
    document.section("limits", "Limits and other information")
    about.state(document, stated, *WRITTEN[2:])
    consort.write(document)
    return document


def _participants(document: Document, result: FinalAnalysis, is_screened: bool) -> None:
    stated = result.recipe.protocol.about
    document.section("participants", "Participants")
    if stated.screening or not is_screened:
        about.state(document, stated, "screening")
    if result.has_dispositions:
        flow_diagram.write(document, result)
        disposition.flow(document, result)
    else:
        participants.flow_diagram(document, result)
    participants.by_arm(document, result)
    participants.baseline(document, result)


def _summary(result: FinalAnalysis, is_running: bool) -> Iterator[str]:
    protocol, frame = result.protocol, result.for_endpoint(PRIMARY_ENDPOINT).estimates
    yield plan.in_brief(protocol)
    yield result.ending
    if is_running:
        yield "The protocol has not ended the trial, so these are not its final results."
    statuses = result.participants.flow["status"]
    if success := result.success:
        yield success
    elif names := result.superior:
        verb = "were" if len(names) > 1 else "was"
        yield f"{listing(names, most=4)} {verb} declared {protocol.in_words('superior')}."
    elif protocol.claims_superiority and not is_running:
        yield f"No arm was declared {protocol.in_words('superior')}."
    if harmful := result.participants.flow["arm"][statuses == "harmful"].tolist():
        verb = "were" if len(harmful) > 1 else "was"
        yield f"{listing(harmful, most=4)} {verb} closed for harm{_harmed(result)}."
    if dropped := sum(is_closed(each) and each not in ("superior", "harmful") for each in statuses):
        yield (
            f"{counted(dropped, 'arm')} {'were' if dropped > 1 else 'was'} closed without "
            "that verdict."
        )
    primary = frame[(frame["method"] == "primary") & frame["versus"].notna()]
    shown, endpoints = _headline(primary, result.selected), final_endpoints.results_of(result)
    yield from _estimated(protocol, PRIMARY_ENDPOINT, primary, result.selected)
    for each in final_endpoints.co_primaries(endpoints):
        own = each.contrasts[each.contrasts["method"] == "primary"]
        yield from _estimated(protocol, each.name, own, result.selected)
    for scale, margin in contrasts.margins(protocol).items():
        yield (
            f"The {protocol.in_words('superiority')} margin for the {measure(protocol, scale)} is "
            f"{margin:g}."
        )
    if len(shown) and result.adjusted_for:
        yield f"The analysis is adjusted for {listing(result.adjusted_for, most=6)}."
    if 0 < len(shown) < len(primary):
        picked = ", and this one was picked for its result" if result.selected is not None else ""
        yield f"There are {len(primary)} contrasts in all{picked}."
    if later := protocol.model.structure.later_treatments:
        yield f"Each first arm is taken to be followed by {later}."
    yield from (each.finding for each in result.detail_tables if each.is_headline)
    yield from endpoint_results.safety_sentences(endpoints)
    if not result.confirms_decisions:
        yield "The primary intervals do not confirm every verdict of the design."
    if missing := sum(arm.missing for arm in result.diagnostics.arms):
        outcome = capital(
            protocol.outcome.label or ("the primary outcome" if endpoints else "the outcome")
        )
        yield f"{outcome} is missing for {counted(missing, 'participant')}."
    if result.conduct.deviations:
        yield "The trial's conduct has remarks, which are listed below."


def _harmed(result: FinalAnalysis) -> str:
    """Names the endpoints on which a harm rule acted, if the trial has several."""
    protocol, rules = result.protocol, result.conduct.rules
    acted = rules["endpoint"][(rules["rule"] == Harm.name) & rules["met"] & rules["passed"]]
    labels = listing(map(protocol.label_of, acted.unique()), most=4)
    return f", on {labels}" if labels and protocol.endpoints else ""


def _headline(frame: pd.DataFrame, selected: str | None) -> pd.DataFrame:
    return contrasts.pairs(frame, selected, 3 if len(frame) < 4 else 1).dropna(subset="lower")


def _estimated(
    trial: Protocol, endpoint: str, frame: pd.DataFrame, selected: str | None
) -> Iterator[str]:
    formatter, name = EstimateFormatter(trial, frame), endpoint_measure(trial, endpoint)
    for row in _headline(frame, selected).itertuples():
        interval = f"{formatter.title} {formatter.interval(row)}"
        if len(frame) > 1 and pd.notna(row.simultaneous_lower):
            interval += (
                f"; adjusted for all the comparisons, {formatter.interval(row, 'simultaneous_')}"
            )
        elif len(frame) > 1:
            interval += ", not adjusted for the other comparisons"
        if not row.valid:
            interval += ", which is not valid"
        yield f"For {contrast(row)}, the {name} is {formatter.number(row.estimate)} ({interval})."


def _diagnostics(document: Document, result: FinalAnalysis, effect: float | None) -> None:
    document.section("diagnostics", "Diagnostics")
    if result.endpoints:
        document.text(f"These are the diagnostics{of_primary(result.protocol)}.")
    found = result.diagnostics
    gap = found.largest_log_gap
    compared = f" They differ from the protocol's by at most {gap:.2g}." if gap > 1e-9 else ""
    document.text(f"The propensities were {result.propensities}.{compared}", lead="Weights.")
    columns = {
        "Arm": of("arm"),
        "Outcomes": lambda row: whole(row.randomized - row.missing),
        "Effective size": of("effective_size", lambda size: number(size, 1)),
        "Largest weight": of("largest_weight", significant),
        "Its share": of("largest_weight_share", percentage),
        "Least propensity": of("smallest_propensity", probability),
        "Open to": of("share_open", percentage),
    }
    note = "A weight is one over a propensity. The last column counts those who could get the arm."
    document.table("weights", "The weights.", pd.DataFrame(found.arms), columns, note=note)
    if pd.notna(found.trend.drift):
        outcome = result.protocol.outcome
        compared = "the outcomes"
        if outcome.measures[0].is_log:
            compared = "the logarithms of the outcomes"
        elif not outcome.means_give_levels:
            compared = "the scores that the primary analysis compares"
        document.text(
            f"Within arms, a straight line through {compared} changes by "
            f"{significant(found.trend.drift, 2)} from the first participant to the last (standard "
            f"error {significant(found.trend.standard_error, 2)}, p "
            f"{probability(found.trend.p_value)}).",
            lead="Time trend.",
        )
    _missing(document, result)
    imputation.write(document, result)
    diagnostics.model(document, result, effect)


def _missing(document: Document, result: FinalAnalysis) -> None:
    lead, protocol = "Missing data.", result.protocol
    censoring = "".join(f" {each}" for each in protocol.outcome.follow_up.assumptions)
    if not any(arm.missing for arm in result.diagnostics.arms):
        known = protocol.outcome.follow_up.complete_record
        document.text(f"Every participant has {known}.{censoring}", lead=lead)
        return
    ranges, scale, assumed, p_value = result.tipping_summary()
    alike = " who had the same earlier visits" if protocol.outcome.visit_names else ""
    document.text(
        f"Missing outcomes are taken to be like the others in their arm{alike}. To test that, each "
        f"contrast was estimated again over a grid of other means for them.{censoring}",
        lead=lead,
    )
    level = f"{1 - protocol.analysis.level:.12g}"
    columns = {
        "Arm": of("arm"),
        "Range of the estimate": EstimateFormatter(protocol, ranges).interval,
        f"Grid points with {p_value} below {level}": of("share_significant", percentage),
    }
    lowest, highest = map(significant, assumed)
    document.table(
        "tipping_points",
        f"The {measure(protocol, scale)}, if the missing outcomes on each arm "
        f"average anything from {lowest} to {highest}.",
        ranges,
        columns,
        group=against,
        shown=contrasts.pairs(ranges, result.selected),
        note="These are concurrent estimates, without the correction for bias.",
    )
