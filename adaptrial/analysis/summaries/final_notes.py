"""The notes that qualify a final analysis."""

from collections.abc import Iterator

import numpy as np

from adaptrial.analysis.estimation.inputs import AnalysisInputs
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.sensitivity.tipping_point import TippingPointAnalysis
from adaptrial.analysis.summaries import narrative
from adaptrial.analysis.summaries.adjustment import adjusted_for
from adaptrial.base.prose import counted, listing
from adaptrial.estimators import BiasCorrected, ConcurrentIpw


def of_trial(inputs: AnalysisInputs) -> Iterator[str]:
    run, weighting = inputs.replay, inputs.weighting
    participants, names = run.participants, run.protocol.arm_names
    for reason, remedy, scales in inputs.design.objections:
        which = "interval"
        if scales and len(scales) < 3:
            which = "hazard ratio" if "hazard_ratio" in scales else "restricted mean"
        yield f"No {which} is valid, as {reason}. {remedy}"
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
    if unweighted := int((weighting.assigned == 0).sum()):
        yield (
            f"Weighted estimates leave out {counted(unweighted, 'participant')} with no propensity."
        )
    if not run.ended and run.state.allocation.any():
        yield "The protocol has not ended this trial, so these are not its final results."
    yield from _off_its_end(run)
    missing = np.bincount(participants.arm[~participants.has_outcome], minlength=len(names))
    if missing.any():
        counts = listing(f"{n:,} on {name}" for name, n in zip(names, missing, strict=True) if n)
        alike = " who have the same covariates" if adjusted_for(inputs) else ""
        yield (
            f"Outcomes are missing for {counts}. They are taken to be like the others in their "
            f"arm{alike}."
        )
        yield from TippingPointAnalysis(inputs).notes()


def disagreements(inputs: AnalysisInputs) -> Iterator[str]:
    protocol = inputs.replay.protocol
    has_same_estimand = not protocol.model.structure.later_treatments  # as the decisions
    if protocol.analysis.estimator().needs <= inputs.weighting.known and has_same_estimand:
        yield from narrative.disagreements(inputs.replay, inputs.groups.cohorts, inputs.design)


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
    elif is_usual and needs_bootstrap and run.protocol.can_bootstrap and design.bootstrap is None:
        yield (
            "The primary estimates are not corrected for bias, as the parametric bootstrap cannot "
            "repeat this trial as it went."
        )
