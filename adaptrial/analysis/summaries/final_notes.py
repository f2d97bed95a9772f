"""The notes that qualify a final analysis."""

from collections.abc import Iterable, Iterator

import numpy as np

from adaptrial.analysis.estimation.estimates import NO_OUTCOME
from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.sensitivity.tipping_point import TippingPointAnalysis
from adaptrial.analysis.summaries import narrative
from adaptrial.analysis.summaries.adjustment import adjusted_for
from adaptrial.analysis.summaries.visits import describe_missing, visit_notes
from adaptrial.base.prose import counted, listing
from adaptrial.engine.estimation.design import has_own_bias
from adaptrial.estimators import BiasCorrected, ConcurrentIpw
from adaptrial.estimators.estimator import Objection
from adaptrial.protocol.endpoints.primary_path import Influences


def of_trial(inputs: AnalysisInputs) -> Iterator[str]:
    """With those of the primary endpoint."""
    run, weighting = inputs.replay, inputs.weighting
    yield from _objections(inputs.design.objections)
    if weighting.lacks_positivity:
        yield (
            "The rule gave some open arms a probability of 0, so there is no positivity: no "
            "weighting can tell how those participants would have fared on them. Every interval "
            "is marked as not valid."
        )
    elif not inputs.design.has_plausible_propensities:
        yield (
            "Estimates that rest on those propensities are marked as not valid."
            if inputs.design.adaptive or inputs.design.objections
            else "The primary analysis takes them to follow another constant ratio."
        )
    if weighting.source == "replayed" and run.protocol.allocation.adaptive:
        yield (
            "The data hold no propensities, so they were REPLAYED from the protocol. "
            "If the file has them under other names, map those in [data] columns."
        )
    yield from _uncorrected(inputs)
    yield from _other_influences(inputs)
    if unweighted := int((weighting.assigned == 0).sum()):
        yield (
            f"Weighted estimates leave out {counted(unweighted, 'participant')} with no propensity."
        )
    if not run.ended and run.state.allocation.any():
        yield "The protocol has not ended this trial, so these are not its final results."
    yield from _off_its_end(run)
    yield from _missing(inputs)


def of_further(inputs: AnalysisInputs) -> Iterator[str]:
    """Those of a further endpoint, which the trial's do not cover."""
    run = inputs.replay
    if not run.participants.has_outcome.any():
        yield f"It has no estimate, as {NO_OUTCOME}."
        return
    yield from _objections([run.follow_up_objection] if run.follow_up_objection else [])
    yield from _missing(inputs)


def _objections(objections: Iterable[Objection]) -> Iterator[str]:
    for reason, remedy, scales in objections:
        which = "interval"
        if scales and len(scales) < 3:
            which = "hazard ratio" if "hazard_ratio" in scales else "restricted mean"
        yield f"No {which} is valid, as {reason}. {remedy}"


def _missing(inputs: AnalysisInputs) -> Iterator[str]:
    participants, names = inputs.replay.participants, inputs.replay.protocol.arm_names
    yield from visit_notes(inputs)
    missing = np.bincount(participants.arm[~participants.has_outcome], minlength=len(names))
    if missing.any():
        counts = listing(f"{n:,} on {name}" for name, n in zip(names, missing, strict=True) if n)
        alike = " who have the same covariates" if adjusted_for(inputs) else ""
        assumed = f"They are taken to be like the others in their arm{alike}."
        yield f"Outcomes are missing for {counts}. {describe_missing(inputs) or assumed}"
        yield from TippingPointAnalysis(inputs).notes()


def _other_influences(inputs: AnalysisInputs) -> Iterator[str]:
    """Where the primary endpoint's path does not explain the trial's course."""
    protocol, design, record = inputs.replay.protocol, inputs.design, inputs.record
    others, names = Influences.of(protocol), protocol.arm_names
    if design.is_fixed or design.stages or inputs.replay.is_off_plan:
        return
    if ended := [
        f"{names[arm]} against {names[versus]}"
        for (arm, versus), is_ended in zip(design.pairs, record.ended_by_other[:, 0], strict=False)
        if is_ended and record.has_ordering
    ]:
        yield (
            f"A rule on another endpoint ended the comparison of {listing(ended)}, so its primary "
            "interval allows for stopping at any time."
        )
    if protocol.analysis.estimator() is not BiasCorrected:
        return
    if reason := others.why_no_bootstrap:
        yield f"The estimates are not corrected for bias, as {reason}."
    elif others.close or others.steer or others.inform:
        yield (
            "Further endpoints could change this trial's course, and the estimates are not "
            "corrected for any bias from that."
        )


def _off_its_end(run: Replay) -> Iterator[str]:
    if (
        run.ledger_record
        or run.declared_final_despite
        or (run.ended and len(run.protocol.schedule.looks) > 1)
    ):
        return
    if shortfall := run.shortfall:
        yield (
            f"The data are not at the planned end, as {shortfall}. If the trial ended here for a "
            "reason unrelated to its results, say so (--final)."
        )
    elif not run.ended:
        yield "If follow-up is over, say so (--final)."


def _uncorrected(inputs: AnalysisInputs) -> Iterator[str]:
    """Why the primary analysis is not quite the one that the protocol describes."""
    run, design = inputs.replay, inputs.design
    kind = run.protocol.analysis.estimator()
    is_usual = issubclass(kind, ConcurrentIpw) and kind.needs <= inputs.weighting.known
    needs_bootstrap = kind is BiasCorrected and (
        design.adaptive
        or (run.ended and len(run.protocol.schedule.looks) > 1 and not design.is_fixed)
    )
    if is_usual and design.stages:
        yield from narrative.beyond_stages(run)
    elif run.keeps_spending_test:
        yield (
            "For an arm that was closed outside the rules, the primary interval allows for "
            "stopping at any time. The other arms keep their group-sequential test. The estimates "
            "are not corrected for bias."
        )
    elif run.is_off_plan:
        yield (
            "The trial did not run by one set of rules, so the primary intervals allow for "
            "stopping at any time, and the estimates are not corrected for bias."
        )
    elif is_usual and design.is_per_participant and not run.protocol.is_per_participant:
        yield (
            "The logged propensities change so often that they may depend on the participant. So "
            "the primary weights are 1 over each, with no correction for bias."
        )
    elif is_usual and needs_bootstrap and has_own_bias(run.protocol) and design.bootstrap is None:
        yield (
            "The primary estimates are not corrected for bias, as the parametric bootstrap cannot "
            "repeat this trial as it went."
        )
