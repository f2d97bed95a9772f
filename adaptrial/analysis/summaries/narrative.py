"""What the primary analysis says, in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from adaptrial.analysis.estimation.estimates import NEEDS_EVERY_ARM, NO_OUTCOME, Row
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.weighted_tests import is_weighted
from adaptrial.base.prose import listing, percent, significant
from adaptrial.decisions.selection import selected_arms
from adaptrial.estimators import BiasCorrected, ConcurrentIpw
from adaptrial.estimators.bootstrap import InducedBias
from adaptrial.estimators.intervals.boundary import Kind
from adaptrial.models import Posterior
from adaptrial.models.scales import is_ratio
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.prose import describe_adjustment, describe_combined_inference

ALLOWANCES = {
    Kind.STAGE_WISE: "allow for the stopping rule",
    Kind.SIZE_ADJUSTED: "allow for the choice of sample size",
    Kind.REPEATED: "valid at every analysis at once",
    Kind.ANYTIME_VALID: "allow for stopping at any time",
}


def describe_primary(inputs: AnalysisInputs) -> str:
    plan, design = inputs.replay.protocol.analysis, inputs.design
    kind, subject = plan.estimator(), "The primary analysis"
    if whole := inputs.replay.whole:
        subject = f"The analysis of {whole.protocol.label_of(inputs.replay.endpoint)}"
    if not inputs.replay.participants.has_outcome.any():
        return f"{subject} cannot be made: {NO_OUTCOME}."
    if kind.needs > inputs.weighting.known:
        return f"{subject} cannot be made: {NEEDS_EVERY_ARM}."
    if not issubclass(kind, ConcurrentIpw):
        return f"{subject} is {kind.summary}, as the protocol prespecifies."
    protocol = inputs.replay.protocol
    compared = protocol.outcome.measure(protocol.scale).compares
    unadjusted = ""
    if protocol.outcome.covariates and not protocol.adjustment:
        unadjusted = " It does not adjust for the covariates; the posterior and AIPW do."
    if design.is_per_participant:
        unadjusted = " Its weights are 1 over each participant's own propensity."
        if later := protocol.model.structure.later_treatments:
            unadjusted += f" Each arm is followed by {later}."
    if protocol.outcome.visit_names:
        unadjusted += f" {visits.describe_model(protocol)}"
    elif protocol.adjustment:
        unadjusted += f" {describe_adjustment(protocol, _where_weighted(inputs))}"
    unadjusted += "".join(f" {note}" for note in protocol.outcome.primary_analysis_notes)
    if design.is_fixed:
        kind_of = "adjusted" if protocol.adjustment else "ordinary"
        return (
            f"{subject} is the {kind_of} comparison of {compared}, as allocation was "
            f"fixed and there was one analysis.{unadjusted}"
        )
    summary = (
        ConcurrentIpw.summary if kind is BiasCorrected and not design.bootstrap else kind.summary
    )
    if kind is BiasCorrected and isinstance(design.bootstrap, InducedBias):
        summary = (
            f"{ConcurrentIpw.summary}, corrected for the bias that it has through its correlation "
            "with the primary endpoint"
        )
    compares = "" if compared == "means" else f" It compares {compared}."
    if design.stages:
        return (
            f"{subject} is {ConcurrentIpw.summary}.{compares} "
            f"{' '.join(describe_combined_inference(protocol))}{unadjusted}"
        )
    allowance = _allowance(inputs)
    return (
        f"{subject} is {summary}.{compares} "
        f"Its {percent(plan.level)} confidence intervals and its p-values come from one "
        f"{'' if protocol.outcome.visit_names else 'score '}test{allowance}.{unadjusted}"
    )


def _where_weighted(inputs: AnalysisInputs) -> str:
    names, pairs = inputs.replay.protocol.arm_names, inputs.replay.protocol.contrasts
    weighted = (pair for pair in pairs if is_weighted(inputs.groups, pair))
    found = [f"{names[arm]} against {names[versus]}" for arm, versus in weighted]
    return f"for {listing(found, most=8)}" if found else ""


def _allowance(inputs: AnalysisInputs) -> str:
    """Completes a sentence on the contrasts' intervals and p-values."""
    protocol, design = inputs.replay.protocol, replace(inputs.design, bootstrap=None)
    measure = protocol.outcome.measure(protocol.scale)
    estimator = protocol.analysis.estimator().of(inputs.groups.cohorts, design, measure)
    kinds = estimator.inference(protocol.scale).kinds()
    found = [kind for kind in ALLOWANCES if (kinds == kind).any()]
    if found and (kinds == Kind.FIXED_SAMPLE).any():
        found.insert(0, Kind.FIXED_SAMPLE)
    if len(found) > 1:
        by = "the primary endpoint has ended" if inputs.record.ended_by_other.any() else "has ended"
        return (
            f". They are {found[0]} for a contrast that {by}, and {listing(found[1:], 'or')} "
            "for any other"
        )
    return f". They are {found[0]}, and so {ALLOWANCES[found[0]]}" if found else ""


def beyond_stages(replay: Replay) -> Iterator[str]:
    """A combination test has only what its looks saw, as they saw it."""
    latest = replay.looks[-1].event
    if replay.differs_from(replay.rows_at(latest)):
        yield (
            f"The primary intervals and p-values are those of look {latest.number}, from the data "
            "that it saw. Outcomes that were recorded or corrected later belong to no stage."
        )


def selected_arm(replay: Replay, latest: Posterior) -> str | None:
    """As a simulation selects it, from what the deciding look saw. None if several arms tie.

    The `latest` posterior serves where no look has ended the trial.
    """
    protocol, trial_status = replay.protocol, replay.state.trial_status
    if not protocol.model.structure.selects_by_arm_means:
        return None
    selected = trial_status.winner[0]
    if not selected.any():
        posterior = replay.ended.posterior if replay.ended else latest
        if not posterior.ready[trial_status.active].all():
            return None
        selected = selected_arms(trial_status, posterior)[0]
    return protocol.arm_names[int(selected.argmax())] if selected.sum() == 1 else None


def superior_arms(replay: Replay) -> list[str]:
    """Those that were declared superior at any look. With one, the trial is a success."""
    return list(compress(replay.protocol.arm_names, replay.state.trial_status.superior[0]))


def describe_success(replay: Replay) -> str:
    """For a design that goes on after a success, whose reason for ending does not tell of it."""
    protocol, names = replay.protocol, superior_arms(replay)
    if not names or protocol.decisions.on_superiority == "stop":
        return ""
    verb = "were" if len(names) > 1 else "was"
    state = "already a success" if replay.state.allocation.any() else "a success"
    declared = f"declared {protocol.in_words('superior')}"
    return f"The trial is {state}: {listing(names)} {verb} {declared}."


def describe_winner(replay: Replay, primary: Sequence[Row], name: str | None) -> str:
    """From simultaneous intervals, which hold whichever arm the data picked."""
    protocol = replay.protocol
    own = next((row for row in primary if row.arm == name and row.versus is None), None)
    if own is None or not own.valid or np.isnan(own.simultaneous_lower):
        return ""
    contrasts = [row for row in primary if row.versus and name in (row.arm, row.versus)]

    def is_ahead(row: Row, lower: float, upper: float) -> bool:
        wants_higher = (protocol.outcome.direction_on(protocol.scale) > 0) == (row.arm == name)
        null = float(is_ratio(protocol.scale))
        return lower > null if wants_higher else upper < null

    beaten = [
        str(row.versus) if row.arm == name else row.arm
        for row in contrasts
        if is_ahead(row, row.simultaneous_lower, row.simultaneous_upper)
    ]
    also = "also " if protocol.superiority_margin < 0 and name in superior_arms(replay) else ""
    others = [each for each in protocol.arm_names if each != name]
    rest = others[0] if len(others) == 1 else "any other arm"
    adjusted = ", adjusted for all the comparisons" if len(others) > 1 else ""
    shown = (
        f", and it is {'' if beaten else 'not '}{also}shown to be better than "
        f"{listing(beaten) or rest} (each with {percent(own.level)} confidence{adjusted})."
    )
    rivals = len(np.unique(protocol.contrasts)) - 1
    is_best = sum(row.valid and is_ahead(row, row.lower, row.upper) for row in contrasts) == rivals
    if is_best and not protocol.against_control and len(beaten) < len(contrasts):
        shown = (
            f", with {percent(own.level)} confidence. It is shown to be the best arm, as each of "
            "its pairwise confidence intervals favors it. That claim needs no adjustment for "
            "multiplicity."
        )
    how = (
        f"was declared {protocol.in_words('superior')}"
        if name in superior_arms(replay)
        else "is the likeliest to be best of the arms that were not dropped"
    )
    if name in superior_arms(replay) and describe_success(replay):  # which has said so
        how = "is the selected arm"
    digits = 3 + max(0, int(np.log10(abs(own.estimate) / (own.upper - own.lower) + 1e-300)))
    low, high = (significant(x, digits) for x in (own.simultaneous_lower, own.simultaneous_upper))
    its = "Allowing for its having been picked by the data, its"
    if protocol.against_control and len(others) == 1:
        its = "By simultaneous confidence intervals for both arms, its"
    return (
        f"{name} {how}. {its} "
        f"{protocol.outcome.named_quantity} during the trial is between {low} and {high}{shown}"
    )
