"""A final report's sections on the further endpoints."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from adaptrial.analysis import EndpointAnalysis, FinalAnalysis
from adaptrial.analysis.summaries.printing import NOMINAL
from adaptrial.base.prose import capital, listing, percent, uncertain
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol.analysis_plan.analysis_sets import SAFETY
from adaptrial.protocol.boundaries import small_probability
from adaptrial.reporting.cells import METHODS, VALID, contrast, of, yes_or_no
from adaptrial.reporting.document import Document
from adaptrial.reporting.parts import details, endpoint_results
from adaptrial.reporting.parts.contrasts import pairs
from adaptrial.reporting.parts.endpoint_plan import margins
from adaptrial.reporting.parts.endpoint_results import EndpointResult, of_contrast, with_roles

# For each role, the name of its section and table, and the section's title.
_SECTIONS = {
    "secondary": ("secondary", "Secondary endpoints"),
    "safety": ("harms", "Harms"),
    "early": ("early", "Early endpoints"),
}
_FAMILYWISE = "Familywise p, one-sided"
_TESTED = (
    "The familywise p is adjusted for all looks and hypotheses. It, and not the interval, decides "
    "whether a hypothesis is rejected. It reads no outcome that came after the looks, or after the "
    "look that rejected it."
)


def results_of(result: FinalAnalysis) -> list[EndpointResult]:
    """The primary endpoint's first. None if the trial estimates no other."""
    every = (result.for_endpoint(PRIMARY_ENDPOINT), *result.endpoints) if result.endpoints else ()
    return [
        EndpointResult(
            result.protocol,
            each.name,
            each.participants,
            _contrasts(result, each),
            each.horizon,
            result.selected,
        )
        for each in every
    ]


def _contrasts(result: FinalAnalysis, endpoint: EndpointAnalysis) -> pd.DataFrame:
    """With the confirmatory test of each that has one."""
    frame = pd.DataFrame(endpoint.leading_contrasts, columns=endpoint.estimates.columns)
    tests = result.hypotheses.rename(columns={"adjusted_p_value": "familywise_p_value"})
    tests = tests[tests["endpoint"] == endpoint.name].set_index("arm")
    tested = {name: frame["arm"].map(tests[name]) for name in ("familywise_p_value", "rejected")}
    return frame.drop(columns="endpoint").assign(**tested)


def co_primaries(results: Sequence[EndpointResult]) -> list[EndpointResult]:
    """Besides the first, which has the report's main tables."""
    return with_roles(results[1:], "co-primary")


def write_co_primaries(document: Document, result: FinalAnalysis) -> None:
    if own := co_primaries(results_of(result)):
        document.section("co_primary", "Co-primary endpoints")
        _endpoints(document, result, "co_primary", "The other co-primary endpoints", own)


def write(document: Document, result: FinalAnalysis) -> None:
    results = results_of(result)
    for role, (name, title) in _SECTIONS.items():
        if own := with_roles(results, role):
            document.section(name, title)
            if role == "safety":
                document.text(
                    "Participants are counted in the arm to which they were randomized, whatever "
                    "treatment they had. An interval that includes no effect does not show safety."
                )
                if result.has_dispositions and SAFETY in set(result.sets["set"]):
                    document.text("The section on analysis sets gives them as treated too.")
            _endpoints(document, result, name, f"The {role} endpoints", own)
    if any(each.contrasts["estimate"].notna().any() for each in results):
        document.section("forest", "All endpoints")
        caption = "Each endpoint's estimates and confidence intervals, as in the tables above."
        plotted = with_roles(results, "primary", "co-primary", *_SECTIONS)
        endpoint_results.figure(document, caption, plotted)


def _endpoints(
    document: Document,
    result: FinalAnalysis,
    name: str,
    subject: str,
    results: Sequence[EndpointResult],
) -> None:
    _table(document, result, name, f"{subject}, by arm.", results)
    if harms := [each for each in results if result.for_endpoint(each.name).shows_nominal]:
        _nominal(document, result, harms)
    for each in results:
        own = result.for_endpoint(each.name)
        is_primary_method = (each.contrasts["method"] == "primary").any()
        document.text(own.primary if is_primary_method else "", lead=f"{capital(each.label)}.")
        notes = [*own.notes, *_remarks(each.contrasts)]
        document.bullets(
            notes if is_primary_method else (f"{capital(each.label)}: {n}" for n in notes)
        )
        endpoint_results.distributions(document, [each])
        details.tables(document, own.protocol, own.detail_tables, f"_{each.name}")


def _remarks(frame: pd.DataFrame) -> Iterator[str]:
    for note, rows in frame.dropna(subset="note").groupby("note", sort=False):
        yield f"For {listing(map(contrast, rows.itertuples()), most=4)}: {note}."


def _table(
    document: Document,
    result: FinalAnalysis,
    name: str,
    caption: str,
    results: Sequence[EndpointResult],
) -> None:
    frame = pd.concat([each.contrasts for each in results])
    has = frame.notna().any()
    is_adjusted = has["adjusted_p_value"] and len(results[0].contrasts) > 1
    of_margin = "adjusted_margin_p_value" if is_adjusted else "margin_p_value"
    columns = {
        "Interval": of_contrast("interval") if frame["interval"].nunique() > 1 else None,
        "Valid": of_contrast("valid", yes_or_no),
        "p": of_contrast("p_value", uncertain),
        "p over arms": of_contrast("adjusted_p_value", uncertain) if is_adjusted else None,
        "Margin p": of_contrast(of_margin, uncertain) if has[of_margin] else None,
        _FAMILYWISE: of_contrast("familywise_p_value", _small)
        if has["familywise_p_value"]
        else None,
        "Rejected": _rejected if has["rejected"] else None,
    }
    titles = ("Analyzed", "Missing", f"Estimate ({percent(result.protocol.analysis.level)} CI)")
    shown = [title for title, cell in columns.items() if cell]
    note = " ".join(
        [*_notes(frame, shown), *margins(result.protocol, (each.name for each in results))]
    )
    if has["rejected"] and results[0].role == "co-primary":
        note += " Co-primary endpoints are one hypothesis, so they have one familywise p."
    endpoint_results.table(document, name, caption, results, titles, columns, note)


def _nominal(document: Document, result: FinalAnalysis, harms: Sequence[EndpointResult]) -> None:
    """In a table of its own, as that of the harms has no room for more columns."""
    frames, level = [], percent(result.protocol.analysis.level)
    for each in harms:
        nominal = result.for_endpoint(each.name).nominal[["lower", "upper", "p_value"]]
        own = each.contrasts[["arm", "versus", "scale", "estimate", *nominal]]
        frames.append(own.join(nominal.add_prefix("nominal_")).assign(endpoint=each.name))
    formatters = {each.name: each.formatter for each in harms}
    headings = {each.name: f"{capital(each.label)}: {each.measure}" for each in harms}
    columns = {
        "Contrast": contrast,
        f"{level} CI, allowing for the looks": lambda row: formatters[row.endpoint].interval(row),
        "p": of("p_value", uncertain),
        f"Nominal {level} CI": lambda row: formatters[row.endpoint].interval(row, "nominal_"),
        "Nominal p": of("nominal_p_value", uncertain),
    }
    document.table(
        "harms_nominal",
        "The safety endpoints, with and without allowing for the interim analyses.",
        pd.concat(frames, ignore_index=True),
        columns,
        group=of("endpoint", headings.get),
        shown=pd.concat(pairs(frame, result.selected) for frame in frames),
        note=NOMINAL,
    )


def _small(value: float) -> str:
    return small_probability(value or 1e-300)


def _rejected(row: Any) -> str:
    if pd.isna(row.versus):
        return ""
    return "not tested" if pd.isna(row.rejected) else yes_or_no(row.rejected)


def _notes(frame: pd.DataFrame, columns: Sequence[str]) -> Iterator[str]:
    yield "An estimate may be weighted, adjusted or corrected, and so differ from the crude one."
    if others := [METHODS[method] for method in frame["method"].unique() if method != "primary"]:
        yield f"The method is {listing(others, 'or')}, and not the primary analysis."
    if kinds := listing(frame["interval"].dropna().unique(), "or"):
        yield f"The confidence intervals (CI) are {kinds}."
    yield f"They and the two-sided p do not allow for there being several endpoints. {VALID}"
    if "p over arms" in columns:
        yield '"p over arms" is adjusted for the contrasts of its own endpoint.'
    if "Margin p" in columns:
        yield "Margin p is one-sided, for the test against the endpoint's margin."
    if _FAMILYWISE in columns:
        yield _TESTED
