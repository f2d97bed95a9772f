"""Checks of a model, its priors and its sampling."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from adaptrial.analysis.result import TrialResult
from adaptrial.analysis.sensitivity.borrowing import borrowing_table
from adaptrial.analysis.sensitivity.model_checks import CHECKS_ERROR, SURPRISING
from adaptrial.base.prose import capital, counted, probability, uncertain
from adaptrial.decisions import GroupSequential
from adaptrial.models.posteriors.convergence import FEWEST_EFFECTIVE, LARGEST_R_HAT
from adaptrial.reporting.cells import of, of_primary, significant, whole
from adaptrial.reporting.document import Document
from adaptrial.reporting.parts.plan import some_looks

MOST_CHECKED = 10_000  # participants; a predictive check draws them all, thousands of times
MOST_CHECKS = 24


def model(document: Document, result: TrialResult, effect: float | None) -> None:
    _other_priors(document, result, effect)
    _borrowing(document, result)
    _predictive(document, result)
    _sampling(document, result)


def _other_priors(document: Document, result: TrialResult, effect: float | None) -> None:
    protocol, lead = result.protocol, "Other priors."
    if problem := result.why_no_sensitivity:
        document.text(f"None were tried, as {problem.split('. ')[0]}.", lead=lead)
        return
    found = result.sensitivity(effect, quick=True)
    document.text(found.describe(), lead=lead)
    by_rule = protocol.against_control and found.arms["p_superior"].notna().any()
    shown = "that the superiority rule reads" if by_rule else "of being the best"
    note = ""
    if by_rule and isinstance(protocol.decisions.superiority, GroupSequential):
        note = "That is one minus the test's one-sided p-value, which no prior changes."

    def cell(row: Any) -> str:
        conclusion = f", {protocol.in_words(row.status)}" if row.status != "active" else ""
        if not row.p_best:
            return "closed earlier"
        value = row.p_superior if by_rule else row.p_best
        return "–" if pd.isna(value) else probability(value) + conclusion

    document.crosstab(
        "other_priors",
        f"Each arm's probability {shown}, and any verdict, under three priors.",
        found.arms,
        "Arm",
        row=of("arm"),
        column=lambda row: f"{capital(row.prior)}: {protocol.action(row.decision)}",
        cell=cell,
        note=note,
    )


def _borrowing(document: Document, result: TrialResult) -> None:
    if not result.borrowing:
        return
    table = borrowing_table(result.borrowing)
    table = replace(table, columns=["Arm", *table.columns[1:]])
    caption = "Mixture priors: the informative component's weight, and its conflict with the data."
    document.printed("borrowing", caption, pd.DataFrame(result.borrowing), table)


def _predictive(document: Document, result: TrialResult) -> None:
    lead = "Predictive checks."
    if result.participants.randomized > MOST_CHECKED:
        text = f"A report leaves them out past {MOST_CHECKED:,} participants. Ask with --checks."
        document.text(text, lead=lead)
        return
    if structure := result.protocol.model.structure:
        document.text(f"There are none for {structure.kind}.", lead=lead)
        return
    frame = result.predictive_checks()
    if frame.empty:
        document.text("There are none, as the data are too few.", lead=lead)
        return
    misfits = int((frame["p_value"] < SURPRISING).sum())
    no_prior = " No data can be drawn from this prior." if "prior" not in set(frame["kind"]) else ""
    at_risk = "".join(f" {note}" for note in result.protocol.outcome.follow_up.predictive_notes)
    document.text(
        f"A p-value below {SURPRISING:g} is a sign that the model or a prior does not fit. Of "
        f"{counted(len(frame), 'check')}, {misfits or 'none'} {'have' if misfits > 1 else 'has'} "
        f"one. {CHECKS_ERROR}{no_prior}{at_risk}",
        lead=lead,
    )
    is_long = len(frame) > MOST_CHECKS
    columns = {
        "Arm": of("arm"),
        "Observed": of("observed", _statistic),
        "95% of new data": lambda row: f"{_statistic(row.lower)} to {_statistic(row.upper)}",
        "p": of("p_value", partial(uncertain, decimals=3)),
    }
    document.table(
        "predictive_checks",
        f"Statistics of the outcomes{of_primary(result.protocol, 'for')}, "
        "beside those of data drawn from the model.",
        frame,
        columns,
        group=lambda row: f"{capital(row.kind)} predictive: {row.statistic}",
        shown=frame.nsmallest(MOST_CHECKS // 2, "p_value").sort_index() if is_long else None,
        note="These are the checks with the smallest p-values." if is_long else "",
    )


def _statistic(value: float) -> str:
    return whole(value) if float(value).is_integer() and abs(value) < 1e9 else significant(value)


def _sampling(document: Document, result: TrialResult) -> None:
    frame = result.mcmc_diagnostics
    about = (
        result.computation
        or f"The posterior{of_primary(result.protocol)} is exact, so there is no MCMC."
    )
    document.text(about, lead="Computation.")
    if frame.empty:
        return
    columns = {
        "Look": lambda row: "All data" if pd.isna(row.look) else int(row.look),
        "Draws": of("draws", whole),
        "R-hat": of("r_hat", "{:.3f}".format),
        "Bulk ESS": of("bulk_ess", whole),
        "Tail ESS": of("tail_ess", whole),
        "Divergences": of("divergences"),
        "Attempt": of("attempt"),
        "Seed": of("seed"),
    }
    note = (
        f"Each is the worst over the parameters. A fit passes with R-hat at most {LARGEST_R_HAT}, "
        f"effective sample sizes (ESS) of {FEWEST_EFFECTIVE} or more, and no divergence."
    )
    shown = some_looks(frame, frame["look"].isna())
    document.table("sampling", "MCMC diagnostics.", frame, columns, shown=shown, note=note)
