"""A final analysis, laid out for reading."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.analysis.disposition.printing import set_elements
from adaptrial.analysis.estimation.estimates import NEEDS_EVERY_ARM, NO_OUTCOME, Row
from adaptrial.analysis.imputation.printing import planned_imputation_elements
from adaptrial.analysis.sensitivity.borrowing import borrowing_table
from adaptrial.analysis.summaries.observed import Observed
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.prose import (
    capital,
    counted,
    decimals_of,
    interval,
    listing,
    number,
    out_of,
    percent,
    probability,
)
from adaptrial.estimators.intervals.boundary import Kind
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.scales import is_ratio

if TYPE_CHECKING:
    from adaptrial.analysis.endpoint_analysis import EndpointAnalysis
    from adaptrial.analysis.final_result import FinalAnalysis

NOMINAL = (
    "A nominal interval and p-value are those of a single analysis, and do not allow for the "
    "looks. They are shown for safety endpoints, as a wider interval can hide a harm."
)
MOST_ROWS = 40  # of the other methods' estimates
COMPARED = {
    "risk_ratio": "risks",
    "odds_ratio": "odds",
    "rate_ratio": "rates",
    "hazard_ratio": "hazards",
    "rmst_difference": "RMST",
}


def elements(result: "FinalAnalysis") -> Iterator[Printed]:
    yield Heading(result.protocol.name)
    scales, own = ("mean", result.protocol.scale), result.for_endpoint(PRIMARY_ENDPOINT)
    rows = [row for row in own.rows if row.scale in scales or row.method == "batched_ols"]
    rows = [row for row in rows if row.note != NEEDS_EVERY_ARM] or rows
    primary = [row for row in rows if row.method == "primary"]
    asked = any(row.method == "primary" for row in result.rows)
    opening = ending(result), result.success, result.primary * asked
    yield " ".join(filter(None, [*opening, result.selection]))
    yield from (f"Note: {note}" for note in result.notes)
    if result.endpoints:
        yield f"These estimates are of {own.label}."
    if primary:
        yield from _primary(own, primary)
    if asked:
        yield from _further(result.endpoints)
    others = [row for row in rows if row.method != "primary"]
    if asked and len(others) > MOST_ROWS:
        focus = [row for row in others if row.versus and result.selected in (row.arm, row.versus)]
        others = [] if primary and len(focus) > MOST_ROWS else (focus or others)[:MOST_ROWS]
        yield "The JSON and the DataFrame have more estimates than are shown here."
    if others and primary and result.endpoints:
        yield f"The other methods' estimates are of {own.label}."
    if others:
        order = list(dict.fromkeys(map(_target, others)))
        yield from _estimates(sorted(others, key=lambda row: order.index(_target(row))), "Others")
    if not asked:
        yield from _further(result.endpoints)
    yield from result.detail_elements()
    yield from result.disposition_elements()
    if result.has_dispositions:
        yield from set_elements(result.set_rows)
    yield from planned_imputation_elements(result.protocol, result.planned_imputations)
    if result.policy_rows:
        yield from _estimates(result.policy_rows, "Value of")
    if test := result.randomization_test:
        yield " ".join(filter(None, [test.describe(), test.describe_pairs()]))
        if test.tested_pairs:
            yield test.table()
    yield from _diagnostics(result)
    yield f"Propensities: {result.propensities}. {result.provenance.describe()}"


def _diagnostics(result: "FinalAnalysis") -> Iterator[Printed]:
    yield result.diagnostics.table()
    if result.borrowing:
        yield borrowing_table(result.borrowing)
    if about := " ".join(result.about_fit()):
        yield about
    snapshot = result.at_decision
    seen = sum(arm.randomized - arm.missing for arm in result.diagnostics.arms)
    if snapshot and sum(arm.n for arm in snapshot.arms) < seen:
        yield "The estimates use late outcomes too. At the decision, the trial stood so:"
        yield snapshot.arm_table(result.protocol)
        if snapshot.horizon:
            yield f"These restricted means are up to {snapshot.horizon:.6g}."


def _primary(result: "EndpointAnalysis", rows: Sequence[Row]) -> Iterator[Printed]:
    """The observed values stand apart, as a corrected contrast is not their difference."""
    means = [row for row in rows if row.versus is None]
    decimals = decimals_of(row.upper - row.lower for row in means or rows)
    observed = {(each.arm, each.versus): each for each in result.observed_rows}
    own = [each for each in result.observed_rows if each.versus is None]
    quantity = result.protocol.outcome.named_quantity
    columns = {
        "Observed": [each.arm for each in own],
        "Outcomes": [number(each.outcomes, 0) for each in own],
        "Events": ["" if math.isnan(each.events) else number(each.events, 0) for each in own],
        capital(quantity): [number(each.value, decimals) for each in own],
    }
    yield _table(columns)
    contrasts = [row for row in rows if row.versus is not None]
    crude = [observed[row.arm, row.versus].value for row in contrasts]
    yield from _estimates(contrasts, "Primary", crude)
    if tested := [row for row in contrasts if row.margin_p_value is not None]:
        yield _margin_tests(tested)
    if means and not _are_close(means, [each.value for each in own]):
        yield (
            "An arm's estimate is over the whole trial, and a contrast compares concurrently "
            "randomized participants, so it need not follow from these."
        )
    if means:
        yield from _estimates(means, "Each arm")


def _further(endpoints: Sequence["EndpointAnalysis"]) -> Iterator[Printed]:
    """One table of all their contrasts, by the primary method or else by the first."""
    shown = {each: rows for each in endpoints if (rows := each.leading_contrasts)}
    if not shown:
        return
    yield _further_table(shown)
    for each, own in shown.items():
        if tested := [row for row in own if row.margin_p_value is not None]:
            yield _margin_tests(tested, f"Test of {each.label} against the margin")
    yield " ".join(_about_further([row for own in shown.values() for row in own]))
    if any(each.shows_nominal for each in shown):
        yield NOMINAL
    for each, own in shown.items():
        if each.adjusted_for and own[0].method == "primary":
            yield f"For {each.label}: adjusted for {listing(each.adjusted_for, most=100)}."
        remarks = dict.fromkeys(row.note for row in own if row.note not in (None, NO_OUTCOME))
        yield from (f"Note on {each.label}: {note}" for note in each.notes)
        yield from (f"For {each.label}: {note}." for note in remarks)


def _further_table(shown: Mapping["EndpointAnalysis", Sequence[Row]]) -> Table:
    first, lines = next(iter(shown.values())), list[list[str]]()
    plan = next(iter(shown)).protocol.analysis
    is_adjusted = len(first) > 1 and plan.multiplicity != "none"
    for each, rows in shown.items():
        lines.append([f"{each.label} ({'co-primary' if each.role == 'primary' else each.role})"])
        lines += _further_lines(each, rows, is_adjusted)
    columns = ["Endpoint", "Observed", "Estimate", f"{percent(plan.level)} interval", "p"]
    return Table([*columns, *(["Adjusted p"] if is_adjusted else []), "Valid"], lines)


def _about_further(rows: Sequence[Row]) -> Iterator[str]:
    yield "Observed is those with an event/N, or else an arm's events or value (N)."
    if rows[0].method != "primary":
        yield f"The method is {rows[0].method}."
    if kinds := listing(dict.fromkeys(row.interval for row in rows if row.interval), "or"):
        looks = "" if kinds == Kind.FIXED_SAMPLE else " allow for the looks too, but"
        yield (
            f"The intervals are {kinds}. The p-values, which are two-sided,{looks} do not allow "
            "for the several endpoints."
        )


def _further_lines(
    endpoint: "EndpointAnalysis", rows: Sequence[Row], is_adjusted: bool
) -> Iterator[list[str]]:
    decimals = decimals_of(row.upper - row.lower for row in rows)
    observed = _observed(endpoint)
    for place, row in enumerate(rows):
        yield [
            _target(row),
            f"{observed[row.arm]} vs {observed[str(row.versus)]}",
            number(row.estimate, decimals),
            interval(row.lower, row.upper, decimals),
            *map(_p, [row.p_value, row.adjusted_p_value] if is_adjusted else [row.p_value]),
            "yes" if row.valid else "no",
        ]
        if endpoint.shows_nominal:
            own = endpoint.nominal_rows[place]
            cells = ["nominal", "", "", interval(own.lower, own.upper, decimals), _p(own.p_value)]
            yield [*cells, "", ""] if is_adjusted else [*cells, ""]


def _observed(endpoint: "EndpointAnalysis") -> dict[str, str]:
    """By arm. Counts are no fraction, as one participant may have several events."""
    decimals = decimals_of(row.upper - row.lower for row in endpoint.rows if not row.versus) - 1

    def shown(arm: Observed) -> str:
        if math.isnan(arm.events):
            return f"{number(arm.value, decimals)} ({arm.outcomes:,.0f})"
        if "exposure" in endpoint.protocol.outcome.columns:
            return f"{counted(int(arm.events), 'event')} ({arm.outcomes:,.0f})"
        return out_of(arm.events, arm.outcomes)

    return {each.arm: shown(each) for each in endpoint.observed_rows if not each.versus}


def _margin_tests(rows: Sequence[Row], title: str = "Test against the margin") -> Table:
    columns = {
        title: [_target(row) for row in rows],
        "One-sided p": [_p(row.margin_p_value) for row in rows],
        "Adjusted p": [_p(row.adjusted_margin_p_value) for row in rows if len(rows) > 1],
    }
    return _table(columns)


def _adjusted_for_multiplicity(rows: Sequence[Row], decimals: int) -> Iterator[Table]:
    limits = [(row.simultaneous_lower, row.simultaneous_upper) for row in rows]
    if not np.isnan(limits).all():
        columns = {
            "Adjusted for multiplicity": [_target(row) for row in rows],
            "Simultaneous interval": [interval(*each, decimals) for each in limits],
            "Adjusted p": [_p(row.adjusted_p_value) for row in rows],
        }
        yield _table(columns)


def _are_close(rows: Sequence[Row], values: Sequence[float]) -> bool:
    return np.allclose([row.estimate for row in rows], values, 1e-9, 0, equal_nan=True)


def _table(columns: dict[str, list[str]], labels: int = 1) -> Table:
    """Without its empty columns."""
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    return Table(list(columns), list(zip(*columns.values(), strict=True)), labels)


def ending(result: "FinalAnalysis") -> str:
    total = counted(sum(arm.randomized for arm in result.diagnostics.arms), "participant")
    if result.decision == "stopped":
        return f"The trial was stopped outside its rules, with {total}."
    if result.at_decision is None or not result.protocol.schedule.is_planned:
        return f"The data hold {total}."
    if (stop := result.conduct.enrollment_stop) is not None:
        stopped = f"Enrollment stopped for expected success at look {stop}, with {total}"
        if result.conduct.has_overrun_enrollment_stop:
            stopped = f"Look {stop} found expected success, and enrollment overran to {total}"
        if result.decision == "max":
            return f"{stopped}, but the final analysis did not confirm it."
        reason = result.protocol.in_words(result.decision)
        return f"{stopped}. After follow-up, the trial ended for {reason}."
    if result.decision == "max":
        return f"The trial ran to its last look, with {total}."
    if result.protocol.ends_by_graduation(result.decision):
        look = result.at_decision.look
        return f"No arm was left to test after look {look}, and the trial has {total}."
    reason = result.protocol.in_words(result.decision)
    then, look = sum(arm.randomized for arm in result.at_decision.arms), result.at_decision.look
    pipeline = result.conduct.pipeline
    if then + pipeline < sum(arm.randomized for arm in result.diagnostics.arms):
        return (
            f"The rules ended the trial for {reason} at look {look}, with {then:,} randomized, "
            f"but the data hold {total}."
        )
    later = f", {pipeline:,} of whom entered between its data cut and the decision"
    return f"The trial ended for {reason} at look {look}, with {total}{later if pipeline else ''}."


def _p(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else probability(value)


def _monte_carlo_error(row: Row) -> str:
    return number(row.mcse, 1 - math.floor(math.log10(row.mcse))) if row.mcse > 1e-100 else ""


def _target(row: Row) -> str:
    if row.versus is None:
        return row.arm
    name = f" ({COMPARED[row.scale]})" if row.scale in COMPARED else ""
    return f"{row.arm} {'÷' if is_ratio(row.scale) else '−'} {row.versus}{name}"


def _estimates(rows: Sequence[Row], title: str, crude: Sequence[float] = ()) -> Iterator[Printed]:
    decimals = decimals_of(row.upper - row.lower for row in rows)
    columns = {
        title: [_target(row) for row in rows],
        "Method": [row.method for row in rows],
        "Observed": [number(value, decimals) for value in crude],
        "Estimate": [number(row.estimate, decimals) for row in rows],
        "MC error": [_monte_carlo_error(row) for row in rows],
        f"{percent(rows[0].level)} interval": [
            interval(row.lower, row.upper, decimals) for row in rows
        ],
        "p": [_p(row.p_value) for row in rows],
        "Valid": ["yes" if row.valid else "no" for row in rows],
    }
    is_primary = title in ("Primary", "Each arm")
    if is_primary:
        del columns["Method"]
    if crude and _are_close(rows, crude):
        del columns["Observed"]
    yield _table(columns, 1 if is_primary else 2)
    if title == "Primary" and len(rows) > 1:
        yield from _adjusted_for_multiplicity(rows, decimals)
    for note in dict.fromkeys(row.note for row in rows if row.note):
        noted = [row for row in rows if row.note == note]
        methods, targets = (dict.fromkeys(map(f, noted)) for f in (lambda r: r.method, _target))
        yield f"For {listing(methods)} ({listing(targets, most=4)}): {note}."
