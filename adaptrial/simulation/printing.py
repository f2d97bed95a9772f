"""A simulation's metrics, laid out for reading."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.prose import counted, decimals_for, number
from adaptrial.models.inference import METHODS
from adaptrial.models.scales import in_words, is_ratio
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.labels import hypothesis_label
from adaptrial.simulation.characteristics.accuracy import Estimand
from adaptrial.simulation.characteristics.hypotheses import JOINT_NULL
from adaptrial.simulation.characteristics.metrics import Characteristics, Metric, ending_metrics
from adaptrial.simulation.confirmation import REPORTED_METRICS, UNKNOWN
from adaptrial.simulation.structures import output_of

if TYPE_CHECKING:
    from adaptrial.simulation.result import Simulation

TRIAL_LABELS = {
    "p_false_superiority": "Type I error (a false claim of superiority)",
    "power_any": "Power, for any truly superior arm",
    "power_reported": "Power of the reported test",
    "share_unconfirmed": "Share of wins that it does not confirm",
    "power_all": "Power, for all truly superior arms",
    "p_familywise_error": "Familywise error (any true null is rejected)",
    "power_any_hypothesis": "Power, to reject any false null",
    "power_all_hypotheses": "Power, to reject every false null",
    "p_false_equivalence": "A false claim of equivalence",
    "power_equivalence": "Power, for equivalence",
    "p_any_superior": "Assurance (any arm is declared superior)",
    "p_superiority": "Ends for superiority",
    "p_inferiority": "Ends for inferiority",
    "p_equivalence": "Ends for equivalence",
    "p_futility": "Ends for futility",
    "p_harm": "Ends for harm",
    "p_any_harmful": "Closes some arm as harmful",
    "p_max": "Passes the last look",
    "p_success": "Ends in success, with an arm declared superior",
    "p_inferiority_without_success": "Ends for inferiority, without a success",
    "p_equivalence_without_success": "Ends for equivalence, without a success",
    "p_futility_without_success": "Ends for futility, without a success",
    "p_harm_without_success": "Ends for harm, without a success",
    "p_max_without_success": "Passes the last look, without a success",
    "p_expected_success": "Stops enrollment for expected success",
    "p_expected_success_failed": "Stops for that, and then fails at the final analysis",
    "mean_size": "Participants, mean",
    "size_p10": "Participants, 10th percentile",
    "size_median": "Participants, median",
    "size_p90": "Participants, 90th percentile",
    "total_outcome": "Sum of outcomes, mean",
    "regret": "Regret, mean",
    "simple_regret": "Simple regret, mean",
    "share_on_best": "Share of participants on the best arm",
    "p_true_plateau": "Picks the true {plateau}",
    "mean_duration": "Duration, mean",
    "p_failed_fit": "Has a fit that failed, and so decided nothing",
    "p_undecided_look": "Has a look with too few data to decide",
    "p_limits_gave_way": "Has allocation limits that give way",
}
ALWAYS_SHOWN = ("p_false_superiority", "power_any", "p_max", "p_max_without_success", "p_harm")
ARM_LABELS = {
    "mean_size": "Participants",
    "p_superior": "Superior",
    "p_selected": "Selected",
    "p_dropped": "Dropped",
    "p_harmful": "Harmful",
    "p_plateau": "Picked as {plateau}",
}
ESTIMATE_LABELS = {
    "bias": "Bias",
    "rmse": "Root MSE",
    "coverage": "Coverage",
    "width": "Width",
    "p_no_interval": "No interval",
}


def heading(simulation: "Simulation") -> Iterator[Printed]:
    yield Heading(simulation.protocol.name)
    yield (
        f"{counted(simulation.trials, 'trial')} a scenario, seed {simulation.seed}, protocol "
        f"{simulation.fingerprint[:12]}. Monte Carlo standard errors are in parentheses."
    )
    if simulation.approximation != "exact":
        yield f"Posteriors are by {METHODS[simulation.approximation]}."
    if (meaning := simulation.protocol.in_words("superior")) != "superior":
        yield f"With this protocol's margin, superior means {meaning}."


def scenario(simulation: "Simulation", name: str, found: Characteristics) -> Iterator[Printed]:
    yield f"Scenario {name}: {simulation.scenarios[name].describe(simulation.setups[name].truth)}."
    trial = dict(found.trial)
    if trial.get("power_all") == trial.get("power_any"):
        trial.pop("power_all", None)
    if not simulation.scenarios[name].prior:
        del trial["p_any_superior"]
    for reason, metric in ending_metrics(simulation.protocol).items():
        if metric != f"p_{reason}":
            del trial[f"p_{reason}"]
    if not trial["regret"].value:
        del trial["share_on_best"]
    always = ["total_outcome", "p_familywise_error"]
    if simulation.protocol.decisions.rules:
        always += ALWAYS_SHOWN
    always += ("p_expected_success", "p_expected_success_failed")
    if "p_true_plateau" in trial and trial["p_true_plateau"].value >= 0:
        always.append("p_true_plateau")
    if not math.isnan(trial.get("share_unconfirmed", UNKNOWN).value):
        always += REPORTED_METRICS
    if abs(trial["regret"].value) > 0:
        always.append("simple_regret")
    shown = [k for k in TRIAL_LABELS if k in trial and (abs(trial[k].value) > 0 or k in always)]
    shown = [k for k in shown if trial["sd_size"].value or not k.startswith("size_")]
    labels = TRIAL_LABELS | {
        "total_outcome": f"{simulation.protocol.outcome.follow_up.total_heading}, mean"
    }
    plateau, setup = simulation.protocol.outcome.plateau_name, simulation.setups[name]
    for key, true_value in output_of(setup).true_values(setup).items():
        labels[key] += f", {true_value}"
    rows = [[labels[k].format(plateau=plateau), _cell(k, trial[k])] for k in shown]
    yield Table(["Trial", "Value"], rows)
    if "power_reported" in trial:
        yield simulation.confirmation(name).describe()
    if math.isnan(trial["p_false_superiority"].value):
        yield (
            "There is no type I error to show: with this interaction, arms that are stated to be "
            "equal may differ in what the rules compare."
        )
    hidden = () if simulation.protocol.decisions.rules else ("p_superior", "p_dropped")
    keys = [key for key in ARM_LABELS if key in found.arms[0] and key not in hidden]
    rows = [
        [arm, *(_cell(key, values[key]) for key in keys)]
        for arm, values in zip(simulation.protocol.arm_names, found.arms, strict=True)
    ]
    yield Table(["Arm", *(ARM_LABELS[key].format(plateau=plateau) for key in keys)], rows)
    if simulation.protocol.multiple_test:
        yield _hypotheses(simulation, name)
    if simulation.protocol.endpoints:
        yield _further_endpoints(simulation.protocol, found)


def _hypotheses(simulation: "Simulation", scenario: str) -> Table:
    truths = {0.0: "power (false null)", 1.0: "type I error (true null)"}
    rows = [
        [
            hypothesis_label(simulation.protocol, row.endpoints),
            row.arm,
            truths.get(row.p_true_null, "mixed (true null in some trials)"),
            _cell("p_rejected", Metric(row.p_rejected, row.mcse)),
        ]
        for row in simulation.hypothesis_rows(scenario)
    ]
    note = JOINT_NULL if len(simulation.protocol.primary_endpoints) > 1 else ""
    return Table(["Hypothesis on", "Arm", "Metric", "Pr(rejection)"], rows, labels=3, note=note)


def _further_endpoints(protocol: Protocol, found: Characteristics) -> Table:
    rows = []
    for name, view in protocol.further_views.items():
        has_events = view.outcome.is_indicator
        for arm, metrics in zip(protocol.arm_names, found.arms, strict=True):
            total, mean = (
                _cell("mean", metrics[f"{kind}_{name}"]) for kind in ("total", "mean_of")
            )
            cells = [total, mean, ""] if has_events else ["", "", mean]
            rows.append([protocol.label_of(name), arm, *cells])
    titles = ["Endpoint", "Arm", "Expected events", "Proportion with an event", "Mean outcome"]
    kept = [k for k in range(len(titles)) if any(row[k] for row in rows)]
    return Table([titles[k] for k in kept], [[row[k] for k in kept] for row in rows], labels=2)


def estimates(
    protocol: Protocol, found: list[tuple[Estimand, dict[str, Metric]]], resimulated: int
) -> Iterator[Printed]:
    contrasts = [(target, metrics) for target, metrics in found if target.versus]
    labels = {k: v for k, v in ESTIMATE_LABELS.items() if any(f[k].value for _, f in contrasts)}
    order, rows = list(dict.fromkeys((t.arm, t.versus) for t, _ in contrasts)), []
    for endpoint in protocol.endpoint_names:
        own = [(target, metrics) for target, metrics in contrasts if target.endpoint == endpoint]
        if protocol.endpoints and own:
            rows.append([f"{protocol.label_of(endpoint)}: {in_words(own[0][0].scale)}"])
        rows += [
            [f"{t.arm} against {t.versus}", t.method, *(_cell(key, metrics[key]) for key in labels)]
            for t, metrics in sorted(own, key=lambda each: order.index(each[0][1:3]))
        ]
    yield Table(["Contrast", "Method", *labels.values()], rows, labels=2)
    if any(math.isnan(metrics["p_no_estimate"].value) for _, metrics in contrasts):
        yield "A dash marks a contrast that has no one true value in this scenario."
    if resimulated:
        yield f"The bias correction is measured on the first {counted(resimulated, 'trial')}."
    if any(is_ratio(target.scale) for target, _ in contrasts):
        yield "For a ratio, bias, error and width are those of its logarithm."


def _cell(key: str, metric: Metric) -> str:
    if key.startswith(("p_", "power", "coverage", "share")):
        decimals = max(4, decimals_for(metric.mcse) - 1)
    elif key.startswith("size_"):
        decimals = 0
    else:
        decimals = max(1, decimals_for(metric.mcse or 1) - (key in ESTIMATE_LABELS))
    return f"{number(metric.value, decimals)} ({number(metric.mcse, decimals)})"
