"""A final report's estimates."""

import numpy as np
import pandas as pd

from adaptrial.analysis import EndpointAnalysis, FinalAnalysis
from adaptrial.base.prose import capital, listing, uncertain
from adaptrial.decisions import GroupSequential
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import (
    METHODS,
    VALID,
    EstimateFormatter,
    against,
    contrast,
    favors,
    measure,
    of,
    of_primary,
    significant,
    whole,
    yes_or_no,
)
from adaptrial.reporting.document import Document
from adaptrial.reporting.parts import contrasts

MOST_LISTED, MOST_COMPARED = 24, 3
ARROWS = " An arrow marks an interval that runs past the axis."
OBSERVED = (
    "Observed: the crude contrast of all of both arms' participants. The estimate uses those who "
    "were randomized concurrently, and weights, adjusts or corrects their contrast."
)
AGAINST_MARGIN = "Margin p is one-sided, for the test against the superiority rule's margin"


def write(document: Document, result: FinalAnalysis) -> None:
    document.section("estimates", f"Estimates{of_primary(result.protocol, 'for')}")
    frame = _primary(result).estimates
    primary = frame[frame["method"] == "primary"]
    if len(primary):
        document.text(result.primary, result.selection)
    else:
        document.text("The primary analysis was not asked for, so it is not in this report.")
    document.bullets(result.analysis_notes)
    if len(primary):
        _observed(document, result)
        _contrasts(document, result, primary[primary["versus"].notna()])
        _means(document, result, primary[primary["versus"].isna()])
    _methods(document, result)
    if result.randomization_test:
        _randomization_tests(document, result)
    if result.policy_rows:
        _policy(document, result)


def _primary(result: FinalAnalysis) -> EndpointAnalysis:
    return result.for_endpoint(PRIMARY_ENDPOINT)


def _why_missing(frame: pd.DataFrame) -> str:
    noted = frame.dropna(subset="note").groupby("note", sort=False)
    return " ".join(f"For {_named(rows, frame)}: {note}." for note, rows in noted)


def _named(rows: pd.DataFrame, frame: pd.DataFrame) -> str:
    """Their methods and, unless they are all the rows of those, their arms or contrasts."""
    methods = listing(dict.fromkeys(rows["method"].map(METHODS)))
    if len(rows) == frame["method"].isin(rows["method"]).sum():
        return methods
    names = (row.arm if pd.isna(row.versus) else contrast(row) for row in rows.itertuples())
    return f"{methods} ({listing(dict.fromkeys(names), most=4)})"


def _observed(document: Document, result: FinalAnalysis) -> None:
    protocol, frame = result.protocol, _primary(result).observed
    frame, estimates = frame[frame["versus"].isna()], _primary(result).estimates
    formatter = EstimateFormatter(protocol, estimates[estimates["versus"].isna()], are_means=True)
    columns = {
        "Arm": of("arm"),
        "Outcomes": of("outcomes", whole),
        "Events": of("events", whole) if frame["events"].notna().any() else None,
        capital(protocol.outcome.named_quantity): of("value", formatter.number),
    }
    caption = "Observed outcomes, before any weighting, adjustment or correction."
    document.table("observed", caption, frame, columns)


def _monte_carlo_error(frame: pd.DataFrame) -> str:
    largest = frame["mcse"].max()
    if not largest > 0:
        return ""
    return f"The estimates' Monte Carlo standard error is at most {significant(largest, 2)}."


def _multiplicity(protocol: Protocol, contrasts: int) -> str:
    """A group-sequential test has its own method, which the report's design states."""
    if isinstance(protocol.decisions.superiority, GroupSequential):
        return f"The adjustment is for all {contrasts} contrasts."
    method = protocol.analysis.multiplicity.capitalize().replace("Sidak", "Šidák")
    return f"{method}'s method adjusts for all {contrasts} contrasts."


def _contrasts(document: Document, result: FinalAnalysis, frame: pd.DataFrame) -> None:
    protocol = result.protocol
    formatter, name = EstimateFormatter(protocol, frame), measure(protocol, protocol.scale)
    is_adjusted = len(frame) > 1 and frame["simultaneous_lower"].notna().any()
    crude = _primary(result).observed.set_index(["arm", "versus"])["value"].rename("observed")
    frame = frame.join(crude, on=["arm", "versus"])
    is_corrected = not np.allclose(frame["estimate"], frame["observed"], 1e-9, 0, equal_nan=True)
    of_margin = "adjusted_margin_p_value" if is_adjusted else "margin_p_value"
    has_margin = frame[of_margin].notna().any()
    columns = {
        "Arm": of("arm"),
        "Observed": of("observed", formatter.number) if is_corrected else None,
        "Estimate": of("estimate", formatter.number),
        formatter.title: formatter.interval,
        "p": of("p_value", uncertain),
        "Simultaneous interval": (lambda r: formatter.interval(r, "simultaneous_"))
        if is_adjusted
        else None,
        "Adjusted p": of("adjusted_p_value", uncertain) if is_adjusted else None,
        "Margin p": of(of_margin, uncertain) if has_margin else None,
        "Valid": of("valid", yes_or_no),
    }
    adjusted = f" {_multiplicity(protocol, len(frame))}" if is_adjusted else ""
    if has_margin:
        adjusted += f" {AGAINST_MARGIN}{', and is adjusted' if is_adjusted else ''}."
    if kinds := listing(frame["interval"].dropna().unique(), "or"):
        adjusted += f" The intervals are {kinds}."
    document.table(
        "primary",
        f"The primary analysis: the {name}.",
        frame,
        columns,
        group=against,
        shown=contrasts.pairs(frame, result.selected, MOST_LISTED),
        note=f"{favors(protocol, protocol.scale)} The p-values are two-sided.{adjusted} {VALID} "
        f"{OBSERVED if is_corrected else ''} {_monte_carlo_error(frame)} {_why_missing(frame)}",
    )
    if frame["lower"].notna().any():
        caption = f"The primary estimates, each with its {formatter.title}."
        contrasts.figure(document, protocol, caption, frame, result.selected)


def _means(document: Document, result: FinalAnalysis, frame: pd.DataFrame) -> None:
    if frame.empty:
        return
    formatter = EstimateFormatter(result.protocol, frame, are_means=True)
    columns = {
        "Arm": of("arm"),
        "Estimate": of("estimate", formatter.number),
        formatter.title: formatter.interval,
        "Valid": of("valid", yes_or_no),
    }
    until = f", up to {result.horizon:.6g}" if result.horizon else ""
    caption = f"The primary analysis: each arm's {result.protocol.outcome.named_quantity}{until}."
    note = "A contrast uses only concurrent participants, so it need not follow from these exactly."
    if result.is_fixed_design:
        note = ""
    note = f"{note} {_monte_carlo_error(frame)} {_why_missing(frame)}"
    document.table("means", caption, frame, columns, note=note)


def _methods(document: Document, result: FinalAnalysis) -> None:
    protocol, now, then = (
        result.protocol,
        _primary(result).estimates,
        _primary(result).estimates_at_decision(),
    )
    is_late = not now.equals(then)
    figures = ["estimate", "lower", "upper"]
    every = now.join(then[figures].add_prefix("decision_"))
    frame = every[(every["scale"] == protocol.scale) & every["versus"].notna()]
    if frame["estimate"].isna().all():
        return
    shown = contrasts.pairs(frame, result.selected, MOST_COMPARED)
    formatter = EstimateFormatter(protocol, shown)

    def earlier(row: pd.Series) -> str:
        return f"{formatter.number(row.decision_estimate)} ({formatter.interval(row, 'decision_')})"

    timing = "With late outcomes" if is_late else f"Estimate ({formatter.title})"
    columns = {
        "Method": of("method", METHODS.__getitem__),
        "At the decision": earlier if is_late else None,
        timing: formatter.both,
        "p": of("p_value", uncertain),
        "Valid": of("valid", yes_or_no),
    }
    late = (
        "The p-values are with late outcomes." if is_late else "No outcome came after the decision."
    )
    if is_late and "rmst" in protocol.scale and result.at_decision and result.at_decision.horizon:
        late += f" At the decision, the means are up to {result.at_decision.horizon:.6g}."
    caption = f"The {measure(protocol, protocol.scale)} by each method, with its {formatter.title}."
    note = f"{late if result.at_decision else ''} {VALID} {_why_missing(shown)}"
    note += f" {_monte_carlo_error(shown)}"
    if len(shown) < len(frame):
        focus = f"any with {result.selected}, and then " if result.selected else ""
        note += f" The contrasts are {focus}the first in the protocol's order."
    document.table("estimates", caption, every, columns, group=contrast, shown=shown, note=note)
    caption += ARROWS
    lines = shown.assign(
        group=contrasts.named(shown),
        label=shown["method"].map(METHODS) + shown["valid"].map({True: "", False: " *"}),
        text=list(map(formatter.both, shown.itertuples())),
        series=timing,
    )
    if is_late:
        before = {name: lines[f"decision_{name}"] for name in figures}
        lines = pd.concat([lines.assign(series="At the decision", **before), lines])
    if not shown["valid"].all():
        caption += " An asterisk marks an interval that is not valid."
    document.figure("estimates", caption, contrasts.draw(protocol, lines))


def _randomization_tests(document: Document, result: FinalAnalysis) -> None:
    test = result.randomization_test
    assert test is not None
    document.text(test.describe(), test.describe_pairs())
    if test.tested_pairs:
        columns = {
            "Comparison": contrast,
            "p-value": of("p_value", uncertain),
            "Monte Carlo error": of("mcse", uncertain),
            "Effective draws": of("effective_draws", whole),
        }
        frame = pd.DataFrame(test.tested_pairs).drop(columns="note")
        document.table("randomization_tests", "Pairwise randomization tests.", frame, columns)


def _policy(document: Document, result: FinalAnalysis) -> None:
    frame = result.policy_value
    formatter = EstimateFormatter(result.protocol, frame, True)
    policy = result.recipe.given["policy"]
    if not isinstance(policy, str):
        policy = listing(f"{arm} {value:g}" for arm, value in policy.items())
    columns = {
        "Method": of("method", METHODS.__getitem__),
        "Estimate": of("estimate", formatter.number),
        formatter.title: formatter.interval,
        "Valid": of("valid", yes_or_no),
    }
    caption = f"The mean outcome under another allocation: {policy}."
    document.table("policy_value", caption, frame, columns, note=_why_missing(frame))
