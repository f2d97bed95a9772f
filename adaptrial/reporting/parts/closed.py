"""The closed report, for a monitoring committee."""

from datetime import date
from functools import partial

from adaptrial.analysis import Interim
from adaptrial.analysis.predictive_probability import TITLES
from adaptrial.base.prose import capital, percent, probability, uncertain
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import error_rates
from adaptrial.reporting.cells import (
    EstimateFormatter,
    against,
    allocation_probability,
    measure,
    of,
    of_primary,
    whole,
)
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.intervals import forest
from adaptrial.reporting.figures.style import MOST_ARMS
from adaptrial.reporting.parts import (
    about,
    closed_endpoints,
    conduct,
    contrasts,
    details,
    diagnostics,
    disposition,
    flow_diagram,
    participants,
    plan,
    subgroups,
    survival_summaries,
)
from adaptrial.reporting.parts.characteristics import cut_short

MARKING = "CLOSED REPORT: unblinded results, for the monitoring committee only"
_HOW = {
    "at_last_look": "by a normal approximation, for a trial that runs to its end",
    "p_superior": "from simulating the rest of the trial, with all its rules",
}


def write(look: Interim, day: date, effect: float | None) -> Document:
    protocol, course, stated = look.protocol, look.conduct, look.recipe.protocol.about
    document = Document(protocol.name, "Closed interim report", day, MARKING)
    endpoints = closed_endpoints.results_of(look)
    further = closed_endpoints.summary(look, endpoints)
    document.summary = " ".join([look.explanation, *_leader(look), *further, look.recommendation])
    if course.deviations:
        document.summary += " The trial's conduct has remarks, which are listed below."
    about.list_missing(document, stated, ["objective", "confidentiality"])
    document.section("recommendation", "Recommendation")
    document.text(look.recommendation)
    document.bullets(look.analysis_notes)
    _allocation(document, look)
    conduct.rule_evaluations(document, course, [look.look] if look.look else [])
    if len(look.rules) and (errors := error_rates.describe(protocol)):
        document.text(errors)
    _predictive_probabilities(document, look)
    closed_endpoints.write(document, look, endpoints)
    details.hypotheses(document, look)
    _posteriors(document, look)
    survival_summaries.write(document, look)
    subgroups.write(document, look)
    details.write(document, look)
    closed_endpoints.as_treated(document, look)
    disposition.adverse_events(document, look, protocol)
    if look.has_dispositions:
        document.section("participants", "Participants")
        flow_diagram.write(document, look)
        disposition.flow(document, look)
    document.section("course", "The trial so far")
    conduct.looks(document, course)
    conduct.history(document, course)
    conduct.allocations(document, course)
    document.section("deviations", "Amendments and deviations")
    conduct.deviations(document, course)
    disposition.deviations(document, look)
    document.section("diagnostics", "Diagnostics")
    participants.by_arm(document, look)
    if look.participants.characteristics:
        participants.baseline(document, look)
    diagnostics.model(document, look, effect)
    closed_endpoints.computation(document, look)
    plan.design(document, course.plan)
    about.state(document, stated, "objective", "confidentiality")
    conduct.unblindings(document, course)
    return document


def _leader(look: Interim) -> list[str]:
    p_best = look.arms["p_best"].dropna()
    if look.winner or (p_best > p_best.max() - 1e-6).sum() != 1:
        return []
    subject = "The arm" if p_best.all() else "Of the arms that were open, the one"
    leader = (
        f"{subject} likeliest to be best{of_primary(look.protocol, 'on')} is {p_best.idxmax()}, "
        f"with a probability of {probability(p_best.max())}."
    )
    return [leader, *_in_burn_in(look)]


def _in_burn_in(look: Interim) -> list[str]:
    """The late arms that have participants and no P(best) yet, although one may be the best."""
    arms = look.arms
    is_left_out = (arms["status"] == "new") & (arms["randomized"] > 0)
    return [
        f"P(best) leaves out {arm}, which is in its burn-in." for arm in arms.index[is_left_out]
    ]


def _allocation(document: Document, look: Interim) -> None:
    columns = {
        "Arm": of("arm"),
        "Status": of("status", look.protocol.in_words),
        "Randomized": of("randomized", whole),
        "P(best)": of("p_best", probability),
        "Next allocation": lambda row: allocation_probability(row.allocation),
    }
    frame = look.arms.reset_index()[["arm", "status", "randomized", "p_best", "allocation"]]
    frame["p_best"] = frame["p_best"].where(frame["p_best"] > 0)
    among = f"P(best){of_primary(look.protocol, 'on')} is among the arms that were open"
    note = " ".join([f"{among} as the look began.", *_in_burn_in(look)])
    when = "if the recommendation is accepted" if look.conduct.pending_cut else "from now on"
    caption = f"Each arm's status, and its probability of allocation {when}."
    document.table("next_allocation", caption, frame, columns, labels=2, note=note)


def _predictive_probabilities(document: Document, look: Interim) -> None:
    if not look.has_predictive or (frame := look.predictive()).empty:
        return
    titles = {name: title for name, title in TITLES.items() if frame[name].notna().any()}
    columns = {title: of(name, partial(uncertain, decimals=3)) for name, title in titles.items()}
    note = " ".join(f'"{titles[name]}" is {how}.' for name, how in _HOW.items() if name in titles)
    note = f"{note} {look.why_no_p_superior}".strip()
    caption = "The predictive probability of success, given the data so far."
    document.table("predictive", caption, frame, {"Arm": of("arm"), **columns}, note=note)


def _posteriors(document: Document, look: Interim) -> None:
    protocol, outcome = look.protocol, look.protocol.outcome
    document.section("posteriors", f"Posteriors{of_primary(protocol)}")
    level = percent(protocol.analysis.level)
    document.text(
        f"Intervals are {level} credible intervals. They do not allow for adaptation, for "
        "repeated looks or for multiplicity, as those of the primary analysis will.",
        *outcome.notes(),
    )
    frame = look.arms.reset_index().rename(columns={"posterior_mean": "estimate"})
    frame = frame[["arm", "n", "events", "estimate", "lower", "upper"]]
    formatter = EstimateFormatter(protocol, frame, are_means=True)
    until = f", up to {look.horizon:.6g}" if look.horizon else ""
    columns = {
        "Arm": of("arm"),
        outcome.follow_up.recorded_heading: of("n", whole),
        "Events": of("events", whole) if frame["events"].notna().any() else None,
        "Posterior mean": of("estimate", formatter.number),
        formatter.title: formatter.interval,
    }
    document.table("posteriors", f"Each arm's {outcome.named_quantity}{until}.", frame, columns)
    if frame["estimate"].isna().all():
        return
    shown = frame.head(MOST_ARMS)
    shown = shown.assign(label=shown["arm"], text=list(map(formatter.both, shown.itertuples())))
    caption = (
        f"Each arm's posterior mean and credible interval. {capital(outcome.better)} is better."
    )
    draw = partial(forest, shown, capital(outcome.named_quantity))
    document.figure("posteriors", caption + cut_short(protocol), draw)
    _contrasts(document, look)
    if not protocol.endpoints:  # with several, the endpoints' section has the curves
        participants.survival(document, look.participants, protocol)


def _contrasts(document: Document, look: Interim) -> None:
    protocol, frame = look.protocol, look.contrasts
    formatter, leader = EstimateFormatter(protocol, frame), look.arms["p_best"].fillna(0).idxmax()
    columns = {
        "Arm": of("arm"),
        "Estimate": of("estimate", formatter.number),
        formatter.title: formatter.interval,
    }
    name = measure(protocol, frame["scale"].iloc[0])
    shown = contrasts.pairs(frame, leader, MOST_ARMS)
    middle = "median" if is_ratio(frame["scale"].iloc[0]) or protocol.is_platform else "mean"
    note = f"The estimate is the posterior {middle}."
    if look.contrasts_end_at_closure:
        note += " A closed arm is compared with the participants who entered before it closed."
    document.table(
        "contrasts", f"The posterior {name}.", frame, columns, group=against, shown=shown, note=note
    )
    if not protocol.endpoints or contrasts.margins(protocol):  # the endpoints' figure has no margin
        contrasts.figure(document, protocol, f"The posterior {name}.", frame, leader)
