"""A closed report's sections on several endpoints. Safety comes first."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from adaptrial.analysis import Interim
from adaptrial.base.prose import beside, capital, listing, percent, threshold
from adaptrial.decisions import Harm
from adaptrial.protocol.endpoints.labels import title_of
from adaptrial.protocol.endpoints.visits import visit_endpoints
from adaptrial.reporting.cells import name_for, of, whole
from adaptrial.reporting.document import Cell, Document
from adaptrial.reporting.parts import details, endpoint_results
from adaptrial.reporting.parts.endpoint_results import EndpointResult, with_roles

_EFFICACY = ("primary", "co-primary", "secondary", "early", "earlier visit")


def results_of(look: Interim) -> list[EndpointResult]:
    """None for a trial with one endpoint."""
    protocol, leader = look.protocol, str(look.arms["p_best"].fillna(0).idxmax())
    each = map(look.for_endpoint, protocol.endpoint_names if protocol.endpoints else ())
    return [
        EndpointResult(protocol, own.name, own.participants, own.contrasts, own.horizon, leader)
        for own in each
    ]


def summary(look: Interim, results: Sequence[EndpointResult]) -> Iterator[str]:
    """The safety data, and the harm rule that is nearest to acting, unless one has acted."""
    yield from endpoint_results.safety_sentences(results)
    harms = _harms(look)
    if results and len(harms) and not harms["met"].any():
        row: Any = harms.loc[(harms["probability"] - harms["threshold"]).idxmax()]
        yield (
            f"For {row.arm}, {row.reads} is {beside(row.probability, row.threshold)}; the harm "
            f"threshold is {threshold(row.threshold)}."
        )
    for each in look.detail_tables:
        if each.name == "early_outcomes" or (
            each.name == "hypotheses" and each.frame["rejected"].any()
        ):
            yield each.finding


def _harms(look: Interim) -> pd.DataFrame:
    return look.rules[look.rules["rule"] == Harm.name]


def write(document: Document, look: Interim, results: Sequence[EndpointResult]) -> None:
    if not results:
        return
    if safety := with_roles(results, "safety"):
        document.section("safety", "Safety")
        _safety(document, look, safety)
    efficacy = with_roles(results, *_EFFICACY)
    document.section("endpoints", "Efficacy endpoints" if safety else "Endpoints")
    _table(document, look, "endpoints", "Each endpoint by arm", efficacy, {}, "")
    plotted = with_roles(results, "primary", "co-primary", "safety", "secondary", "early")
    caption = "Each endpoint's posterior contrasts, with their credible intervals."
    endpoint_results.figure(document, caption, plotted)
    endpoint_results.distributions(document, efficacy)
    for each in results:
        if each.view.outcome.visit_names:
            _visits(document, look, each)


def as_treated(document: Document, look: Interim) -> None:
    """The safety endpoints and any that a harm rule reads, if anyone was treated otherwise."""
    protocol, frames = look.protocol, []
    read = set(protocol.decisions.read_by(Harm))
    for name, role in protocol.roles.items():
        if role != "safety" and name not in read:
            continue
        if treated := look.for_endpoint(name).as_treated():
            own = EndpointResult(protocol, name, treated, pd.DataFrame(), None, None)
            heading = f"{capital(title_of(protocol, name))}: {own.observed_as}"
            frames.append(own.arms.assign(endpoint=name, heading=heading))
    if not frames:
        return
    shown = pd.concat(frames)
    columns = {
        "Treatment": of("arm"),
        "Known": of("n", whole),
        "Pending or lost": of("missing", whole),
        "Observed": of("observed"),
    }
    document.section("as_treated", "Harms as treated")
    document.table(
        "safety_as_treated",
        "Harms in the safety set, by the treatment received.",
        shown.drop(columns=["heading", "observed"]),
        columns,
        group=of("heading"),
        shown=shown,
        note="These figures are crude. Every rule, for harm too, counts them as randomized.",
    )


def _visits(document: Document, look: Interim, result: EndpointResult) -> None:
    outcome, frame = result.view.outcome, look.endpoints
    names = [*visit_endpoints(result.name, outcome), result.name]
    by_visit = (
        frame[frame["endpoint"] == name].assign(visit=visit)
        for name, visit in zip(names, outcome.visit_names, strict=True)
    )
    means = pd.concat(by_visit).rename(columns={"posterior_mean": "estimate"})
    label = look.protocol.label_of(result.name)
    caption = f"Each arm's posterior mean and credible interval at each visit, for {label}."
    name = name_for("visit_means", result.name)
    if means["estimate"].notna().any():
        details.means_by_visit(document, result.view, name, caption, means)


def computation(document: Document, look: Interim) -> None:
    """Of the further endpoints' posteriors, where they are not exact."""
    labels: dict[str, list[str]] = {}
    for name in look.protocol.further_views:
        if said := " ".join(look.for_endpoint(name).fitted.describe()):
            labels.setdefault(said, []).append(look.protocol.label_of(name))
    document.text(*(f"For {listing(own)}: {said}" for said, own in labels.items()))


def _safety(document: Document, look: Interim, safety: Sequence[EndpointResult]) -> None:
    protocol, harms = look.protocol, _harms(look)
    harms = harms[harms["endpoint"].isin([each.name for each in safety])]

    def cell(spell: Any) -> Cell:
        def of_row(row: Any) -> str:
            own = harms[(harms["endpoint"] == row.endpoint) & (harms["arm"] == row.title)]
            return "; ".join(map(spell, own.itertuples()))

        return of_row

    columns = {
        "Pr(harm)": cell(lambda rule: beside(rule.probability, rule.threshold)),
        "Threshold": cell(lambda rule: threshold(rule.threshold)),
        "Met": cell(lambda rule: "yes" if rule.passed else "no"),
    }
    note = f"Pr(harm) is {listing(harms['reads'].unique(), 'or', most=100)}."
    if harms.empty:
        columns, note = {}, ""
    _table(
        document, look, "safety", "Each safety endpoint by arm as randomized", safety, columns, note
    )
    statuses = look.arms["status"]
    if harmful := listing(statuses.index[statuses == "harmful"]):
        document.text(f"{harmful}.", lead="Closed for harm:")
    read = set(protocol.decisions.read_by(Harm))
    if unread := [each.label for each in safety if each.name not in read]:
        document.text(f"No harm rule reads {listing(unread, 'or', most=100)}.")
    if len(unread) < len(safety) and harms.empty:
        when = "at this look" if look.look else "between looks"
        document.text(f"No harm rule was applied to these endpoints {when}.")
    endpoint_results.distributions(document, safety)


def _table(
    document: Document,
    look: Interim,
    name: str,
    caption: str,
    results: Sequence[EndpointResult],
    more: dict[str, Cell],
    note: str,
) -> None:
    when = f", as look {look.look} saw it" if look.look else ""
    level = percent(look.protocol.analysis.level)
    about = (
        "The contrast is a posterior mean or, for a ratio, median. Its credible interval (CrI) "
        "does not allow for repeated looks or for multiplicity."
    )
    informed = look.details.get("early_outcomes", pd.DataFrame(columns=["endpoint"]))["endpoint"]
    if labels := listing(each.label for each in results if each.name in set(informed)):
        about += f" For {labels}, it also uses the early outcomes of those who are pending."
    if look.contrasts_end_at_closure:
        about += " A closed arm is compared with the participants who entered before it closed."
    titles = ("Known", "Pending or lost", f"Contrast ({level} CrI)")
    endpoint_results.table(
        document, name, f"{caption}{when}.", results, titles, more, f"{note} {about}"
    )
