"""What a multiple imputation did, in words."""

from collections.abc import Iterator

import numpy as np

from adaptrial.analysis.imputation.completed import CompletedData
from adaptrial.analysis.imputation.missing import longest_follow_up
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Mask
from adaptrial.base.prose import counted, listing
from adaptrial.estimators import ConcurrentIpw
from adaptrial.models.scales import in_words, is_ratio
from adaptrial.protocol.analysis_plan.imputation import JUMP_TO_REFERENCE, earlier_endpoints


def describe(completed: CompletedData) -> Iterator[str]:
    yield from _who(completed)
    if completed.missing.imputed.any():
        yield from _model(completed)
        yield from _departures(completed)
    yield from _beside_primary(completed)


def _who(completed: CompletedData) -> Iterator[str]:
    missing, run = completed.missing, completed.data.replay
    times = f"{completed.plan.imputations:,} times"

    def by_arm(members: Mask) -> str:
        counts = np.bincount(run.participants.arm[members])
        each = zip(run.protocol.arm_names, counts, strict=False)
        return listing(f"{count:,} on {name}" for name, count in each if count)

    if missing.end is not None and run.participants.withdrawn is None:
        yield "The data do not say who was lost. Add a column `lost`, to impute their follow-up."
    if missing.lost.any() and missing.end is None:
        yield f"Missing outcomes were imputed {times}: {by_arm(missing.lost)}."
    elif missing.lost.any():
        yield (
            f"The follow-up of those who left without an event was imputed {times}: "
            f"{by_arm(missing.lost)}. {_until(run)} All others stay censored as they were."
        )
    elif not missing.pending.any():
        yield "Nobody is imputed, so every assumption gives the analysis of the data as they are."
    if missing.pending.any():
        yield (
            f"Outcomes that are still to come were imputed {times} as missing at random, with no "
            f"delta: {by_arm(missing.pending)}."
        )
    if left_out := int(missing.forbids_use.sum()):
        yield f"It leaves out {counted(left_out, 'participant')} who forbade the use of their data."


def _until(run: Replay) -> str:
    schedule, unit = run.protocol.schedule, run.protocol.outcome.unit
    longest = longest_follow_up(run)
    basis = "planned follow-up" if longest == schedule.follow_up else "longest that anyone has"
    or_date = ", or to the last date in the data if that comes first"
    return (
        f"It runs to a time of {longest:,.5g}{f' {unit}' if unit else ''}, the {basis}"
        f"{'' if run.participants.enrolled is None else or_date}."
    )


def _model(completed: CompletedData) -> Iterator[str]:
    imputer, run = completed.imputer, completed.data.replay
    trial, used = (run.whole or run).protocol, [each.name for each in imputer.series[:-1]]
    terms = [*completed.predictors.names, *map(trial.label_of, used)]
    if not imputer.by_arm:
        terms.insert(0, "the arm")
    fitted = " within each arm" if imputer.by_arm else ""
    on = f"on {listing(terms, most=40)}" if terms else "with no predictor"
    yield f"The imputation model is a {imputer.series[-1].outcome.regression}{fitted}, {on}."
    if unused := [name for name in earlier_endpoints(trial, run.endpoint) if name not in used]:
        yield f"It leaves out {listing(unused)}, of which an arm has no values."


def _departures(completed: CompletedData) -> Iterator[str]:
    plan, protocol = completed.plan, completed.data.protocol
    if plan.reference_based:
        text = f"Those who were lost follow the model of {plan.reference_in(protocol)}"
        if len(completed.imputer.series) > 1:
            kinds = [
                "under jump to reference they keep none of their arm's earlier benefit"
                if each == JUMP_TO_REFERENCE
                else "under copy reference their earlier values count as if seen on that arm"
                for each in plan.reference_based
            ]
            text += f": {listing(kinds)}"
        else:
            text += " in the reference-based rows"
        yield f"{text}. Rubin's variance is then larger than the estimate's own in repeated trials."
    if plan.deltas:
        scale = protocol.outcome.level_scale
        what = f"the logarithm of their {in_words(scale).removesuffix(' ratio')}"
        what = what if is_ratio(scale) else "their mean outcome"
        yield f"For those who were lost, a delta is added to {what}."


def _beside_primary(completed: CompletedData) -> Iterator[str]:
    data, plan = completed.data, completed.data.protocol.analysis
    if data.has_looks or data.design.adaptive:
        looks = "do not allow for the looks, and " if data.has_looks else ""
        early = "After an early stop, they overstate what led to it. " if data.has_looks else ""
        yield (
            f"These results {looks}have no correction for bias. {early}So compare them with the "
            "row that has no imputation, and take the effect from the primary analysis."
        )
    if len(data.protocol.contrasts) > 1:
        yield "They are not adjusted for the number of contrasts."
    if not issubclass(plan.estimator(), ConcurrentIpw):
        yield f"The method is {ConcurrentIpw.name}, and not {plan.primary}."
    if data.design.objections or not completed.observed.is_valid():
        yield "What makes the primary intervals not valid applies to these too."
