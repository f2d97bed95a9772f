"""A protocol in plain words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adaptrial.allocation import Minimization
from adaptrial.base.prose import counted, listing
from adaptrial.estimators import BiasCorrected, ConcurrentIpw
from adaptrial.protocol import error_rates, features, limits
from adaptrial.protocol.analysis_plan import analysis_sets, imputation, landmarks, subgroups
from adaptrial.protocol.boundaries import weighting_note
from adaptrial.protocol.combination import selects_by_stages
from adaptrial.protocol.data_options import baseline
from adaptrial.protocol.endpoints import early_outcomes, visits
from adaptrial.protocol.endpoints import prose as endpoint_prose
from adaptrial.protocol.multiplicity import prose as multiplicity_prose

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def paragraphs(protocol: "Protocol") -> list[str]:
    arms = (f"{arm.name} (the control)" if arm.control else arm.name for arm in protocol.arms)
    trial = f"The trial has {counted(len(protocol.arms), 'arm')}: {listing(arms, most=200)}."
    parts = [
        [trial, protocol.schedule.describe(protocol.outcome.follow_up, protocol.outcome.unit)],
        [*endpoint_prose.describe(protocol), *early_outcomes.describe(protocol)],
        [
            protocol.allocation.describe(),
            *endpoint_prose.describe_allocation(protocol),
            *_restarts(protocol),
            *limits.describe(protocol.arms),
        ],
        [
            *protocol.rule_prose.sentences(),
            error_rates.describe(protocol),
            *multiplicity_prose.describe(protocol),
        ],
        [
            protocol.analysis.describe(protocol.scale, _ordinary(protocol), protocol.can_bootstrap),
            *describe_combined_inference(protocol),
            *_covariates(protocol),
            *visits.describe(protocol),
            *baseline.describe(protocol.data.baseline),
            *analysis_sets.describe(protocol.analysis.sets),
            *subgroups.describe(protocol.analysis.subgroups),
            *landmarks.describe(protocol),
            *imputation.describe(protocol),
        ],
    ]
    return [" ".join(filter(None, sentences)) for sentences in parts]


def _restarts(protocol: "Protocol") -> Iterator[str]:
    if protocol.permuted_blocks and protocol.is_platform:
        yield "When an arm opens, new blocks begin, which are larger by its places."
    if isinstance(protocol.allocation, Minimization) and len(protocol.arms) > 2:
        yield "Minimization begins afresh if an arm opens or closes."


def _ordinary(protocol: "Protocol") -> str | None:
    """What the default analysis is, where it has nothing to correct."""
    is_fixed = len(protocol.schedule.looks) == 1 and not (
        protocol.allocation.adaptive or protocol.is_per_participant
    )
    kind = "adjusted" if protocol.adjustment else "ordinary"
    compared = protocol.outcome.measure(protocol.scale).compares
    return f"the {kind} comparison of {compared}" if is_fixed else None


def describe_combined_inference(protocol: "Protocol") -> Iterator[str]:
    plan, kind = protocol.combination, protocol.analysis.estimator()
    if plan is None or not issubclass(kind, ConcurrentIpw):
        return
    selection = "selection of arms or " if len(plan.arms) > 1 else ""
    yield (
        f"Its intervals and p-values are the repeated ones of {plan.name}, and so are valid after "
        f"any {selection}change of the sample size."
    )
    select = protocol.decisions.selection
    if select and not selects_by_stages(protocol):
        yield "The estimate is not corrected for the selection, and so may overstate the effect."
    elif kind is BiasCorrected and select:
        yield "The estimate for an arm that was kept is corrected for selection and early stopping."
    elif kind is BiasCorrected:
        yield "The estimate is corrected for early stopping."


def describe_adjustment(protocol: "Protocol", weighted: str | None = None) -> str:
    """With the test's name, if it has one. `weighted` is as in `weighting_note`."""
    measure, adjustment = protocol.outcome.measure(protocol.scale), protocol.adjustment
    described = measure.describe_adjustment(adjustment)
    if name := measure.test_name(adjustment):
        return f"Its test is {name}.{weighting_note(protocol, weighted)} {described}"
    return described


def _covariates(protocol: "Protocol") -> Iterator[str]:
    is_usual = issubclass(protocol.analysis.estimator(), ConcurrentIpw)
    if protocol.adjustment and is_usual and not protocol.outcome.visit_names:
        yield describe_adjustment(protocol)
    elif protocol.declared_adjustment and not protocol.adjustment:
        yield "It is not adjusted for covariates or strata."
    if protocol.predictors:
        yield f"The augmented estimates are adjusted for {listing(protocol.predictors)}."
    if protocol.analysis.covariates and not protocol.outcome.covariates:
        yield "The posterior is not, and so neither are the rules that read it."


def notes(protocol: "Protocol") -> Iterator[str]:
    rule, decisions, schedule = protocol.allocation, protocol.decisions, protocol.schedule
    closing = decisions.criteria.keys() - {"expected_success"}
    if decisions.on_superiority == "stop":
        closing -= {"superiority"}
    if protocol.lacks_positivity:
        yield (
            "This rule gives some arms no chance at all, so no weighted estimate can be trusted. "
            "Add a floor, unless the trial is only to treat its own participants well."
        )
    if protocol.analysis.adjust and not protocol.adjustment:
        yield "There is nothing to adjust for. List the covariates in [analysis] or [outcome]."
    if protocol.outcome.curve == "emax":
        yield (
            "On an Emax curve the best dose is the highest or the lowest. Read the plateau's dose."
        )
    if schedule.delay and (rule.window or rule.reset_every):
        yield (
            "An outcome that is forgotten before it is known is never used. Allocation adapts only "
            "if it remembers more participants than enter during the delay."
        )
    unlisted = [name for name in rule.strata or () if not protocol.outcome.categories(name)]
    if unlisted and isinstance(rule, Minimization):
        yield (
            f"A misspelt level of {listing(unlisted, 'or')} would count as a new one. To have it "
            f'refused, list the levels: [outcome] categorical = {{ {unlisted[0]} = ["a", "b"] }}.'
        )
    if rule.excludes and rule.tempering != 1:
        yield "Tempering does nothing for an arm whose weight is 0."
    yield from limits.notes(protocol.arms, rule, arms_can_close=bool(closing))
    yield from protocol.outcome.notes()
    yield from endpoint_prose.notes(protocol)
    yield from early_outcomes.notes(protocol)
    yield from multiplicity_prose.notes(protocol)
    yield from rule.notes(protocol.arm_names)
    yield from protocol.rule_prose.notes()
    if rule.adaptive and features.CLASSICAL_TEST.is_in(protocol):
        yield (
            "The classical test is made for fixed allocation, and a time trend raises its type I "
            'error. Set statistic = "primary".'
        )
    if schedule.is_uneven:  # how many are randomized by then depends on the scenario
        return
    if protocol.outcome.follow_up.outlasts(schedule.by) and len(schedule.looks) > 1:
        yield 'The looks count participants. If they should count events, add by = "events".'
    updates = schedule.randomized_by_look
    if rule.update_every:
        lag = protocol.for_endpoint(protocol.allocation_endpoint).schedule.lag
        last = (schedule.size - lag - 1) // rule.update_every * rule.update_every
        updates += [last + lag] if last > 0 else []
    if rule.adaptive and not any(rule.burn_in <= update < schedule.size for update in updates):
        yield (
            "The allocation never adapts, as no update comes before everyone is randomized. Add "
            "an earlier look, or set update_every."
        )


def action(protocol: "Protocol", decision: str) -> str:
    if protocol.ends_by_graduation(decision):
        return "end, with no arm left to test"
    plain = {
        "continue": "continue",
        "max": "the trial ends at its last look",
        "expected_success": "stop enrollment for expected success",
    }
    return plain.get(decision, f"stop for {protocol.in_words(decision)}")
