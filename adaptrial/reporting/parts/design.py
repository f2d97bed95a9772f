"""The design report."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from adaptrial.base.document import Table
from adaptrial.base.errors import InputError
from adaptrial.base.prose import counted, listing, percent
from adaptrial.decisions import GroupSequential, Harm
from adaptrial.design.calibration import Calibration
from adaptrial.design.sizing import Sizing
from adaptrial.design.study import Study
from adaptrial.models.inference import METHODS, Inference
from adaptrial.protocol import Protocol, Scenario
from adaptrial.reporting.cells import percentage, whole
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.studies import FIGURES
from adaptrial.reporting.figures.style import shortened
from adaptrial.reporting.figures.trial_history import arm_strips
from adaptrial.reporting.parts import about, characteristics, endpoint_design, plan, priors, regret
from adaptrial.simulation.evaluation.result import DesignEvaluation

MOST_NUMBERS = 6  # columns of a study's table, each with its Monte Carlo error


def write(evaluation: DesignEvaluation, day: date, studies: Sequence[Study] = ()) -> Document:
    protocol = evaluation.protocol
    document = Document(protocol.name, "Design report", day)
    every = [each for study in studies for each in (study, *study.substudies)]
    calibrations = [each for each in every if isinstance(each, Calibration)][:1]
    leads = dict.fromkeys(_lead(each, evaluation) for each in [*studies[:1], *calibrations])
    findings = _findings(evaluation, is_calibrated=bool(calibrations))
    document.summary = " ".join([plan.in_brief(protocol), *findings, *leads])
    about.list_missing(document, protocol.about, about.PLAN)
    about.objective(document, protocol, protocol.about)
    plan.design(document, evaluation.plan)
    about.state(document, protocol.about, "confidentiality")
    priors.write(document, evaluation)
    _scenarios(document, evaluation)
    characteristics.write(document, evaluation)
    regret.write(document, evaluation)
    for study in studies:
        _check_is_about(study, protocol)
        _study(document, study)
    _examples(document, evaluation)
    document.section("limits", "Limits")
    document.bullets(_limits(evaluation, bool(studies)))
    if protocol.about.limitations:
        about.state(document, protocol.about, "limitations")
    return document


def _lead(study: Study, evaluation: DesignEvaluation) -> str:
    """A study's main finding, without a power that the summary has already given."""
    if isinstance(study, Sizing) and study.scenario in _least_and_most_power(evaluation):
        target = f"{percent(study.target)} {study.measure}"
        return f'The sample size was chosen for {target} under "{study.scenario}".'
    return study.sentences()[0]


def _least_and_most_power(evaluation: DesignEvaluation) -> list[str]:
    """The scenarios that have them."""
    powers = evaluation.simulation.metric(evaluation.claim.power)
    ranked = sorted(powers, key=powers.__getitem__)
    return list(dict.fromkeys(ranked[:1] + ranked[-1:]))


def _check_is_about(study: Study, protocol: Protocol) -> None:
    if not study.is_about(protocol):
        raise InputError(
            f"studies: the {study.title.lower()} is of another protocol. Simulate its own, "
            "study.protocol."
        )


def _study(document: Document, study: Study) -> None:
    name = study.name + (f"_{len(document.sections)}" if study.name in document.sections else "")
    document.section(name, study.title)
    document.text(*study.sentences())
    first, *more = _in_parts(study.shown()) if study.protocol.endpoints else [study.shown()]
    document.printed(name, study.caption, study.table, first)
    for part in more:
        document.printed(f"{name}_continued", "Continued.", study.table, part)
    for key, frame, shown in study.further_tables():
        document.printed(f"{name}_{key}", shown.caption, frame, shown)
    draw, caption = FIGURES[type(study)]
    document.figure(name, caption, partial(draw, study))
    for each in study.substudies:
        _study(document, each)


def _in_parts(table: Table) -> list[Table]:
    """Two tables with the same labels, if its numbers would not fit across a page."""
    count, labels = len(table.columns), table.labels
    if count - labels <= MOST_NUMBERS:
        return [table]
    middle, parts = (labels + count + 1) // 2, []
    for own in (slice(labels, middle), slice(middle, count)):
        columns, *rows = ([*line[:labels], *line[own]] for line in (table.columns, *table.rows))
        parts.append(replace(table, columns=columns, rows=rows))
    return parts


def _findings(evaluation: DesignEvaluation, is_calibrated: bool) -> Iterator[str]:
    """A calibration gives the type I error itself, from more nulls and more trials."""
    simulation, protocol = evaluation.simulation, evaluation.protocol
    expected_sizes = simulation.metric("mean_size")
    yield f"Allocation is by {protocol.allocation.summary()}."
    conclusion, error, power = evaluation.claim
    if not conclusion:
        sizes = dict.fromkeys(map(whole, expected_sizes.values()))
        yield f"The design makes no claim. Its mean size is {listing(sizes, 'or', 4)}, by scenario."
        return

    def rate(value: float, scenario: str) -> str:
        every = counted(evaluation.trials[scenario], "trial")
        if value in (0, 1):
            return f"all {every}" if value else f"none of {every}"
        return f"{percentage(value, 1 + (value < 0.01))} of trials"

    errors = {name: p for name, p in simulation.metric(error).items() if not math.isnan(p)}
    if not is_calibrated and (evaluation.nulls or any(errors.values())):
        worst = max(errors, key=errors.__getitem__)
        among = f", the most among {len(errors)} scenarios" if len(errors) > 1 else ""
        followed = (
            f", with {_loose_rules(protocol)} followed" if protocol.decisions.loose_rules else ""
        )
        yield (
            f'Under "{worst}", an arm was wrongly declared {conclusion} in '
            f"{rate(errors[worst], worst)} (the type I error{among}{followed})."
        )
    familywise = {
        n: p for n, p in _metric(evaluation, "p_familywise_error").items() if not math.isnan(p)
    }
    if protocol.analysis.testing_order and any(familywise.values()) and not is_calibrated:
        worst = max(familywise, key=familywise.__getitem__)
        yield (
            f'Under "{worst}", some true null hypothesis was rejected in '
            f"{rate(familywise[worst], worst)} (the familywise error, at its highest)."
        )
    if any(scenario.changes or scenario.sequence for scenario in _every_scenario(evaluation)):
        yield (
            "Where the truth changes, a claim is judged by the arms' means over the whole planned "
            "trial, so one that was right when it was made may count as wrong."
        )
    if not evaluation.nulls:
        yield f"No scenario was simulated in which no arm is truly {conclusion}."
    powers = simulation.metric(power)
    reported = simulation.metric("power_reported") if power == "power_any" else {}
    for name in _least_and_most_power(evaluation):
        yield (
            f'Under "{name}", a truly {conclusion} arm was found in {rate(powers[name], name)} '
            f"(the power), with {whole(expected_sizes[name])} participants on average."
        )
        if name in reported and not simulation.confirmation(name).is_by_construction:
            yield f"The reported test has a power of {percentage(reported[name], 1)} there."
    if len(powers) > 2:
        yield f"Those are the least and the most power among {len(powers)} scenarios."
    if any((harms := _metric(evaluation, "p_any_harmful")).values()):
        least, most = (pick(harms, key=harms.__getitem__) for pick in (min, max))
        each = (
            f'{rate(harms[name], name)} under "{name}"' for name in dict.fromkeys([most, least])
        )
        yield f"An arm was closed for harm in {listing(each)}."


def _metric(evaluation: DesignEvaluation, name: str) -> dict[str, float]:
    """By scenario. It is empty if the design has no such metric."""
    return evaluation.simulation.metric(name) if name in evaluation.characteristics else {}


def _every_scenario(evaluation: DesignEvaluation) -> list[Scenario]:
    """What each scenario states of each endpoint."""
    endpoints = map(evaluation.for_endpoint, evaluation.protocol.endpoint_names)
    return [scenario for each in endpoints for scenario in each.scenarios.values()]


def _loose_rules(protocol: Protocol) -> str:
    """Those that are not binding, which are all for futility unless they are for harm."""
    kinds = dict.fromkeys(
        "harm" if isinstance(rule, Harm) else "futility" for rule in protocol.decisions.loose_rules
    )
    return f"the {listing(kinds)} rule{'s' if len(kinds) > 1 else ''}"


def _scenarios(document: Document, evaluation: DesignEvaluation) -> None:
    simulation = evaluation.simulation
    document.section("scenarios", "Scenarios and precision")
    endpoint_design.truths(document, evaluation)
    endpoint_design.correlations(document, evaluation)
    conclusion = evaluation.claim.conclusion or "superior"
    for name in simulation.scenarios:
        if name in evaluation.nulls:
            kind = f"A null: no arm is truly {conclusion}"
        elif name in simulation.metric(evaluation.claim.power):
            kind = f"Some arm is truly {conclusion}"
        else:
            kind = f"With its interaction, it is not known whether an arm is truly {conclusion}"
        conditions = endpoint_design.conditions(evaluation, name)
        document.text(" ".join([f"{kind}.", *conditions]), lead=f"Scenario {name}.")
    errors = (f"{evaluation.monte_carlo_error(p):.2g}" for p in (0.025, 0.5))
    counts = listing(f'{count:,} of "{name}"' for name, count in evaluation.trials.items())
    simulated = f"With those of the studies, the trials are {counts}. A"
    if set(evaluation.trials.values()) == {simulation.trials}:
        simulated = (
            f"Each scenario was simulated {counted(simulation.trials, 'time')}, from seed "
            f"{simulation.seed}. A"
        )
    document.text(
        f"{simulated} probability near 0.025 then has a Monte Carlo standard error of at most "
        f"{next(errors)}, and none has more than {next(errors)}. Posteriors are by "
        f"{METHODS[simulation.approximation]}. The code that decides in these trials is the code "
        "that decides in a real one."
    )


def _examples(document: Document, evaluation: DesignEvaluation) -> None:
    protocol = evaluation.protocol
    document.section("examples", "Example trials")
    document.text("These are each scenario's first trials. They were not picked for their results.")
    for number, (name, own) in enumerate(evaluation.examples.groupby("scenario", sort=False), 1):
        panels = {}
        for trial, rows in own.groupby("trial"):
            end = rows.iloc[0]
            ending = f"{protocol.in_words(end.decision)} at look {end.look}"
            ending = "ran to its last look" if end.decision == "max" else ending
            names = shortened(end.superior[0], 40) if len(end.superior) == 1 else None
            names = names or counted(len(end.superior), "arm")
            claims = f" ({names})" if end.superior else ""
            if claims and end.decision != "superiority":
                claims = f"; {protocol.in_words('superior')}: {names}"
            bars = rows.assign(first=rows["first"] - 1, value=rows["allocation"])
            panels[f"Trial {trial + 1}: {ending}{claims}"] = bars
        mean = " mean" if protocol.model.structure.allocation_covariates else ""
        caption = f'Each arm\'s{mean} probability of allocation, in trials of "{name}".'
        draw = partial(arm_strips, panels, plan.UNITS["randomized"])
        document.figure(f"examples_{number}", caption + characteristics.cut_short(protocol), draw)


def _not_binding(protocol: Protocol) -> Iterator[str]:
    rules = _loose_rules(protocol)
    verb, one, those = (
        ("are", "either", "those rules") if rules.endswith("s") else ("is", "it", "that rule")
    )
    yield (
        f"The simulations follow {rules}, which {verb} not binding. If {one} is overruled, the "
        "type I error can be higher than shown."
    )
    if isinstance(protocol.decisions.superiority, GroupSequential):
        off = "both were" if verb == "are" else "it were"
        yield f"The efficacy bounds do not count on {those}: they spend α as if {off} off."


def _limits(evaluation: DesignEvaluation, has_studies: bool) -> Iterator[str]:
    simulation, protocol = evaluation.simulation, evaluation.protocol
    scenarios = _every_scenario(evaluation)
    if has_studies:
        yield "These limits are those of the scenarios listed. A study has scenarios of its own."
    yield (
        "These figures hold for the scenarios listed. The type I error depends on what the arms "
        f"have in common, and the list has {counted(len(evaluation.nulls), 'null scenario')}."
    )
    if protocol.decisions.loose_rules:
        yield from _not_binding(protocol)
    if not any(each.drift or each.changes or each.sequence for each in scenarios):
        risk = " Under adaptive allocation, one can raise the type I error."
        yield f"No scenario has a time trend.{risk * protocol.allocation.adaptive}"
    if not any(scenario.dropout for scenario in scenarios):
        yield "No outcome is lost in any scenario."
    yield "Looks are held exactly as planned, and their verdicts take effect at once."
    methods = (Inference.usual(view.model, is_real=True) for view in protocol.views.values())
    real = next((method for method in methods if method != "exact"), "exact")
    if simulation.approximation not in ("exact", real) and not protocol.is_frequentist:
        yield (
            f"A real look uses {METHODS[real]}, and not {METHODS[simulation.approximation]}. Their "
            "agreement is not shown here."
        )
    yield from protocol.notes()
