"""A design report's operating characteristics, beside those of a fixed design."""

from functools import partial

import pandas as pd

from adaptrial.base.prose import capital, counted, percent
from adaptrial.decisions import GroupSequential, Superiority
from adaptrial.models.scales import is_ratio
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import (
    METHODS,
    SIMULATED,
    contrast,
    endpoint_measure,
    name_for,
    of,
    of_primary,
    outcome_title,
    percentage,
    simulated_metric,
    simulated_probability,
    whole,
)
from adaptrial.reporting.document import Cell, Document
from adaptrial.reporting.figures import design as figures
from adaptrial.reporting.figures.intervals import forest
from adaptrial.reporting.figures.style import MOST_ARMS
from adaptrial.reporting.parts import endpoint_design
from adaptrial.reporting.parts.plan import some_looks
from adaptrial.simulation import Simulation
from adaptrial.simulation.characteristics.metrics import ending_metrics
from adaptrial.simulation.evaluation.result import THIS_DESIGN, DesignEvaluation

MOST_PANELS, MOST_CONTRASTS = 6, 3
_REPORTED = (
    "The reported test is that of the primary analysis, at the end of the trial. Unless it is the "
    "stopping rule's own, it is measured on a part of the trials. "
)
_SUCCESS = "A trial that has declared an arm superior is a success, whatever then ends it."
_ENROLLMENT = "A trial that stops enrollment for expected success ends later, at its last look."


def cut_short(protocol: Protocol, most: int = MOST_ARMS) -> str:
    return f" It shows the first {most} arms." if len(protocol.arms) > most else ""


def write(document: Document, evaluation: DesignEvaluation) -> None:
    document.section("characteristics", "Operating characteristics")
    document.text(_fixed_design(evaluation))
    has_prior = any(scenario.prior for scenario in evaluation.simulation.scenarios.values())
    _trials(document, evaluation.protocol, evaluation.characteristics, has_prior)
    endpoint_design.hypotheses(document, evaluation)
    _stopping(document, evaluation)
    _arms(document, evaluation.protocol, evaluation.allocation)
    endpoint_design.outcomes(document, evaluation)
    _estimates(document, evaluation)


def _fixed_design(evaluation: DesignEvaluation) -> str:
    if evaluation.fixed is None:
        return ""
    rule = evaluation.fixed.protocol.decisions.rule(Superiority)
    text = (
        "The fixed design has the same arms, model and greatest size, with equal allocation and "
        f"one analysis. It was simulated {counted(evaluation.fixed.trials, 'time')} a scenario."
    )
    if evaluation.protocol.is_platform:
        text += " All its arms are open from the start."
    if isinstance(rule, GroupSequential):
        return f"{text} It has the same test, at the same level."
    if rule is None:
        return text + (
            " It has this design's last threshold." if evaluation.claim.conclusion else ""
        )
    why = (
        "chosen on other trials to give about this design's type I error under "
        f'"{evaluation.matched_on}"'
        if evaluation.matched_on
        else (
            "which is not matched to this design's. Their type I errors may differ, so compare "
            "their power with care"
        )
    )
    return f"{text} Its threshold is {rule.threshold(0):.12g}, {why}."


def _trials(document: Document, protocol: Protocol, frame: pd.DataFrame, has_prior: bool) -> None:
    def shown(name: str, cell: Cell) -> Cell | None:
        return cell if name in frame and frame[name].fillna(0).any() else None

    claims, plateau = protocol.claims_superiority, protocol.outcome.plateau_name
    differs = "power_all" in frame and not frame["power_all"].equals(frame["power_any"])
    endings, titles = ending_metrics(protocol), _ending_titles(protocol)
    ends = {titles[reason]: endings[reason] for reason in endings if reason != "max"}
    rows = {
        "Type I error": simulated_probability("p_false_superiority") if claims else None,
        "Power": simulated_probability("power_any") if claims and "power_any" in frame else None,
        "Power of the reported test": simulated_probability("power_reported"),
        "Wins that it does not confirm": simulated_probability("share_unconfirmed"),
        "Power, for every such arm": simulated_probability("power_all")
        if claims and differs
        else None,
        "Familywise error": simulated_probability("p_familywise_error"),
        "Rejects some false null hypothesis": simulated_probability("power_any_hypothesis"),
        "Rejects every false null hypothesis": simulated_probability("power_all_hypotheses"),
        "False equivalence": simulated_probability("p_false_equivalence"),
        "Power, for equivalence": simulated_probability("power_equivalence"),
        "Assurance": simulated_probability("p_any_superior") if has_prior else None,
        **{title: shown(name, simulated_probability(name)) for title, name in ends.items()},
        "Closes an arm for harm": simulated_probability("p_any_harmful")
        if len(protocol.arms) > 2
        else None,
        "Stops enrollment for expected success": simulated_probability("p_expected_success"),
        "Stops enrollment, but then has no success": simulated_probability(
            "p_expected_success_failed"
        ),
        titles["max"]: simulated_probability(endings["max"]),
        "Participants, mean": simulated_metric("mean_size"),
        "Participants, median": of("size_median", whole),
        "Participants, central 80%": lambda row: f"{whole(row.size_p10)} to {whole(row.size_p90)}",
        _outcome_title(protocol): simulated_metric(
            "total_outcome" if _counts(protocol) else "mean_outcome"
        ),
        f"Picks the true {plateau}": simulated_probability("p_true_plateau"),
        "Duration, mean": shown("mean_duration", simulated_metric("mean_duration")),
        "Has a fit that failed": shown("p_failed_fit", simulated_probability("p_failed_fit")),
        "Has a look with too few data": shown(
            "p_undecided_look", simulated_probability("p_undecided_look")
        ),
        "Has limits that give way": shown(
            "p_limits_gave_way", simulated_probability("p_limits_gave_way")
        ),
    }
    conclusion = protocol.in_words("superior")
    reported = _REPORTED if "power_reported" in frame else ""
    if "p_familywise_error" in frame:
        reported += "The familywise error is the chance of rejecting any true null hypothesis. "
    note = (
        f"The type I error is the chance of declaring {conclusion} an arm that is not, and power "
        f"that of declaring some arm that is. {reported}{SIMULATED}"
    )
    document.turned(
        "characteristics",
        "Type I error, power and size.",
        frame,
        rows,
        group=lambda row: f"Scenario {row.scenario}",
        column=of("design"),
        note=note if claims else SIMULATED,
    )
    figure = frame.assign(
        label=frame["scenario"],
        series=frame["design"],
        estimate=frame["mean_size"],
        lower=frame["size_p10"],
        upper=frame["size_p90"],
    ).head(2 * MOST_ARMS)
    if (figure["lower"] < figure["upper"]).any():
        caption = "The trial's size: its mean, and the range that holds 80% of trials."
        document.figure("size", caption, partial(forest, figure, "Participants", 0))


def _ending_titles(protocol: Protocol) -> dict[str, str]:
    titles = {reason: f"Ends for {protocol.in_words(reason)}" for reason in protocol.reasons}
    titles["max"] = "Passes the last look"
    if protocol.decisions.on_superiority == "stop":
        return titles
    success = f"Ends in success, with an arm declared {protocol.in_words('superior')}"
    without = {reason: f"{title}, without a success" for reason, title in titles.items()}
    return without | {"superiority": success}


def _counts(protocol: Protocol) -> bool:
    return protocol.outcome.is_indicator


def _outcome_title(protocol: Protocol) -> str:
    return (
        f"Events{of_primary(protocol, 'for')}, mean"
        if _counts(protocol)
        else outcome_title(protocol)
    )


def _stopping(document: Document, evaluation: DesignEvaluation) -> None:
    protocol, frame = evaluation.protocol, evaluation.stopping
    endings, goes_on = ending_metrics(protocol), protocol.decisions.on_superiority != "stop"
    reasons = [reason for reason in endings if reason != "max" and frame[endings[reason]].any()]
    if len(protocol.schedule.looks) == 1 or not reasons:
        return
    stops_enrollment = "p_expected_success" in frame
    names = {reason: capital(protocol.in_words(reason)) for reason in reasons}
    if goes_on and "superiority" in names:
        names["superiority"] = "Success"
    columns = {
        "Look": of("look"),
        **{title: simulated_probability(endings[reason]) for reason, title in names.items()},
        "Ended by then": simulated_probability("p_ended"),
        "Enrollment stops": simulated_probability("p_expected_success")
        if stops_enrollment
        else None,
    }
    notes = [_SUCCESS if goes_on else "", _ENROLLMENT if stops_enrollment else ""]
    document.table(
        "stopping",
        "The chance of ending at each look, by reason.",
        frame,
        columns,
        group=lambda row: f"Scenario {row.scenario}",
        shown=some_looks(frame),
        note=" ".join(notes),
    )
    some = frame[frame["scenario"].isin(list(evaluation.simulation.scenarios)[:MOST_PANELS])]
    some = some.assign(**{f"p_{reason}": some[name] for reason, name in endings.items()})
    draw = partial(figures.stopping, some, {**names, "max": _ending_titles(protocol)["max"]})
    caption = "The share of trials that have ended by each look."
    document.figure("stopping", f"{caption} {_ENROLLMENT}" if stops_enrollment else caption, draw)


def _arms(document: Document, protocol: Protocol, frame: pd.DataFrame) -> None:
    columns = {
        "Arm": of("arm"),
        "Participants": simulated_metric("mean_size"),
        "Share": of("mean_share", percentage),
        capital(protocol.in_words("superior")): simulated_probability("p_superior")
        if frame["p_superior"].any()
        else None,
        "Selected": simulated_probability("p_selected"),
        f"Picked as {protocol.outcome.plateau_name}": simulated_probability("p_plateau")
        if "p_plateau" in frame
        else None,
        "Harmful": simulated_probability("p_harmful") if "p_harmful" in frame else None,
        "Dropped": simulated_probability("p_dropped") if frame["p_dropped"].any() else None,
    }
    note = (
        "The selected arm is the winner or, with none, the likeliest to be best of the graduates "
        "or, with none, of the arms still open."
    )
    if "p_harmful" in frame:
        note += " A harmful arm counts as dropped too."
    if protocol.decisions.selection:
        note += (
            " It need not be one that treatment selection kept. A deselected arm counts as dropped."
        )
    document.table(
        "allocation",
        "Each arm's mean allocation, and the chance of each verdict.",
        frame,
        columns,
        group=lambda row: f"Scenario {row.scenario}",
        note=note,
    )


def _estimates(document: Document, evaluation: DesignEvaluation) -> None:
    document.section("estimates", "Bias and coverage of the estimates")
    accuracy, protocol = evaluation.accuracy, evaluation.protocol
    if accuracy is None:
        document.text("They were not simulated. To add them, simulate with --estimators.")
        return
    document.text(" ".join(_about_estimates(accuracy)))
    frame = evaluation.estimates
    for name in protocol.endpoint_names:
        if len(own := frame[frame["endpoint"] == name]):
            _accuracy(document, protocol, name, own.reset_index(drop=True))


def _accuracy(document: Document, protocol: Protocol, endpoint: str, frame: pd.DataFrame) -> None:
    own, pairs = frame[frame["design"] == THIS_DESIGN], frame[["arm", "versus"]].drop_duplicates()
    # With many contrasts, those on which the first method does worst.
    first = own[own["method"] == own["method"].iloc[0]]
    worst = first.sort_values("coverage", kind="stable").groupby("scenario").head(MOST_CONTRASTS)
    columns = {
        "Method": lambda row: METHODS[row.method] if row.design == THIS_DESIGN else row.design,
        "Bias": simulated_metric("bias"),
        "Root mean squared error": simulated_metric("rmse"),
        "Coverage": simulated_probability("coverage"),
        "Width": simulated_metric("width"),
        "No interval": simulated_probability("p_no_interval")
        if frame["p_no_interval"].fillna(0).any()
        else None,
    }
    note = (
        "Bias, error and width are those of the logarithm. "
        if is_ratio(protocol.for_endpoint(endpoint).scale)
        else ""
    )
    if frame["bias"].isna().any():
        note += "A dash marks a contrast that has no one true value, or no estimate. "
    if protocol.decisions.selection:
        note += (
            "Each row is over all trials, whether or not they kept the arm, so its bias is not "
            "that of the arm that is kept. "
        )
    if len(pairs) > MOST_CONTRASTS:
        note += f"Each scenario shows the {MOST_CONTRASTS} contrasts with the lowest coverage."
    document.table(
        name_for("estimates", endpoint),
        f"Estimates of the {endpoint_measure(protocol, endpoint)}, and their "
        f"{percent(protocol.analysis.level)} intervals.",
        frame,
        columns,
        group=lambda row: f"Scenario {row.scenario}: {contrast(row)}",
        shown=frame.merge(worst[["scenario", "arm", "versus"]]),
        note=note,
    )


def _about_estimates(accuracy: Simulation) -> list[str]:
    methods = accuracy.estimators
    said = [f"In each scenario, {counted(accuracy.trials, 'trial')} were analyzed."]
    if "primary" not in methods and "concurrent_ipw" in methods:
        said.append(
            "Concurrent IPW is the primary analysis without its correction for bias: it has the "
            "same interval. To measure the correction too, simulate with --estimators."
        )
    if count := accuracy.resimulated_trials:
        said.append(f"The correction for bias was measured on the first {count:,}.")
    if "sample_mean" in methods:
        said.append("The sample mean takes no account of adaptation.")
    return said
