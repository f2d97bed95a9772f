"""Where a trial's data depart from its protocol, in words."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from adaptrial.allocation.limits import RelaxedLimit
from adaptrial.analysis.replay.partial_log import weights_add_up
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.snapshot import decision_of
from adaptrial.base.arrays import Floats, Mask, some
from adaptrial.base.prose import counted, listing
from adaptrial.decisions import Futility, Harm
from adaptrial.decisions.look import RuleResult
from adaptrial.decisions.rules.sequential_futility import SequentialFutility
from adaptrial.decisions.sequential.reading import SequentialReading
from adaptrial.decisions.stages import CombinationScores
from adaptrial.engine.step import Step

IMPOSSIBLE = 1e-7  # an assignment with a replayed propensity below this was not drawn from it
UNLIKELY = 1e-4  # how seldom a trial that follows its protocol is said not to
MOST_DISCREPANT = 0.01  # of the logged propensities may differ from ours, and the log still agree
LATER_ROUNDING = 0.0051
OVERSPENT = 1e-4  # of a contrast's error: the least excess that is worth a note

UNLOGGED = "This is a copy of the ledger, so this unblinding is not logged."

_LIMIT_NAMES = {
    RelaxedLimit.MAX_STEP: "max_step",
    RelaxedLimit.CAPS: "the caps",
    RelaxedLimit.SHARES: "the fixed shares",
    RelaxedLimit.FLOORS: "the floors",
}


def protocol_deviations(replay: Replay) -> list[str]:
    conducted = {step.event.look for step in replay.looks}
    off_schedule = [note for look, note in replay.timeline.deviations.items() if look in conducted]
    return [
        *replay.remarks,
        *_resized(replay),
        *_enrollment_stopped(replay),
        *off_schedule,
        *contradictions(replay),
        *_bound_overruled(replay),
        *_spending_amended(replay),
        *_limits(replay),
    ]


def _resized(replay: Replay) -> Iterator[str]:
    size, planned = replay.protocol.schedule.extent, replay.protocol.as_planned.schedule.extent
    what = "events" if replay.protocol.schedule.by == "events" else "size"
    if size != planned:
        change = f"from {planned:,} to {size:,}"
        yield f"Re-estimation, as the protocol plans, raised the {what} {change}."


def _enrollment_stopped(replay: Replay) -> Iterator[str]:
    if (stop := replay.enrollment_stop) and replay.timeline.current != stop.event.look:
        yield (
            f"Enrollment stopped for expected success at look {stop.event.number}, as the protocol "
            f"plans, with {counted(stop.event.in_effect_from, 'participant')}."
        )


def contradictions(replay: Replay) -> list[str]:
    """The signs that participants were not assigned as the protocol says."""
    checks = (
        *(_overrun, _closed_arms, _overruled, _selection_overruled),
        *(_log_differs, _later_differ, _implausible),
    )
    # A ledger's own remarks tell of what was done by hand.
    return [note for check in ([] if replay.ledger_record else checks) for note in check(replay)]


def log_agrees(replay: Replay) -> bool:
    """Apart from a stray row here and there."""
    log, gap = replay.participants.log, replay.log_gap
    return log is None or gap is None or bool((gap > replay.tolerance).mean() <= MOST_DISCREPANT)


def has_partial_log(replay: Replay) -> bool:
    """Whether neither the log nor the protocol tells the other arms' propensities."""
    log = replay.participants.log
    return log is not None and log.every_arm is None and not log_agrees(replay)


def _overrun(replay: Replay) -> Iterator[str]:
    total, planned = len(replay.participants), replay.protocol.schedule.size
    if replay.ended and (extra := total - replay.ended.event.in_effect_from):
        yield (
            "The data contradict the protocol: it ended the trial at look "
            f"{replay.ended.event.number} ({decision_of(replay.state)}), but they hold "
            f"{counted(extra, 'participant')} from after that."
        )
        yield "If that look was held at another time than planned, give the looks (--looks)."
    elif (stop := replay.enrollment_stop) and (extra := total - stop.event.in_effect_from):
        yield (
            f"The data contradict the protocol: it stopped enrollment at look {stop.event.number}, "
            f"but they hold {counted(extra, 'participant')} from after that."
        )
    elif total > planned:
        yield f"The data hold {total:,} participants, and the protocol allows {planned:,}."


def _closed_arms(replay: Replay) -> Iterator[str]:
    participants = replay.participants
    running = some(replay.allocations)[replay.period]
    for index, name in enumerate(replay.protocol.arm_names):
        rows = participants.rows[
            running & (participants.arm == index) & (replay.assigned < IMPOSSIBLE)
        ]
        if rows.size:
            yield (
                f"The data contradict the protocol: {counted(len(rows), 'participant')} got {name} "
                f"while the protocol gave it no allocation (row {listing(rows.tolist(), most=4)})."
            )


def _overruled(replay: Replay) -> Iterator[str]:
    for step in replay.looks:
        for kind in (Harm, Futility):
            each = [_declined(step, r) for r in step.rule_results if isinstance(r.rule, kind)]
            if np.any(each):
                arms = np.array(replay.protocol.arm_names)[np.any(each, axis=0)]
                yield (
                    f"At look {step.event.number}, the non-binding {kind.name} rule was met for "
                    f"{listing(arms)}, but allocation went on. The rule is taken as overruled "
                    "there."
                )


def _declined(step: Step, result: RuleResult) -> Mask:
    """The arms that met a rule, and went on or did not stop the trial as it says."""
    status, stops = step.after.trial_status, isinstance(result.rule, Harm) and result.rule.stop
    return result.met[0] & (status.reason[0] == 0 if stops else status.active[0])


def _selection_overruled(replay: Replay) -> Iterator[str]:
    rule, names = replay.protocol.decisions.selection, np.array(replay.protocol.arm_names)
    for step in replay.looks:
        scores, status = step.scores, step.after.trial_status
        if rule is None or not isinstance(scores, CombinationScores) or step.event.look is None:
            continue
        if (due := rule.due(scores.previous_look, step.event.look)) is None:
            continue
        since = replay.participants.arm[step.event.in_effect_from :]
        later = np.bincount(since, minlength=len(names))
        among = status.active & ~status.control
        ranking = step.further_scores.get(rule.reads_endpoint, scores)
        # A tie goes to the arm that went on, as any lot would have done.
        kept = rule.kept(due, ranking.z(), among, status.superior, later[None] * 1.0)
        if (others := (among & ~kept)[0] & (later > 0)).any():
            yield (
                f"At look {step.event.number}, treatment selection would have closed "
                f"{listing(names[others])}, but allocation went on. The selection is taken as "
                "overruled there, which the closed test allows."
            )


def _bound_overruled(replay: Replay) -> Iterator[str]:
    for step, following in pairwise(replay.looks):
        for rule_result in step.rule_results:
            rule, arms = rule_result.rule, rule_result.met[0]
            kept = arms & following.before.trial_status.active[0, : len(arms)]
            if isinstance(rule, SequentialFutility) and rule.binding and kept.any():
                yield (
                    f"At look {step.event.number}, the binding futility bound was overruled for "
                    f"{listing(np.array(step.protocol.arm_names)[kept])}. The efficacy bounds "
                    "count on it, so the test no longer controls the type I error."
                )


def _spending_amended(replay: Replay) -> Iterator[str]:
    """A look's bounds suppose that the earlier looks had those of the protocol now in force."""
    for step, following in pairwise(replay.looks if replay.is_off_plan else []):
        then, now = _efficacy_reading(step), _efficacy_reading(following)
        if then is None or now is None:
            continue
        spent = then.bounds.alpha_spent[-1, 0]
        counted_on = now.bounds.alpha_spent[len(then.fractions) - 1, 0, : len(spent)]
        if (spent - counted_on)[now.asked[0, : len(spent)]].max(initial=0) > OVERSPENT:
            yield (
                f"By look {step.event.number}, the test had spent more α than the amended protocol "
                "allows for. The later bounds ignore that, so the test no longer controls the "
                "type I error."
            )


def _efficacy_reading(step: Step) -> SequentialReading | None:
    readings = (result.reading for result in step.rule_results)
    tests = (each for each in readings if isinstance(each, SequentialReading))
    return next((each for each in tests if each.side == "efficacy"), None)


def _log_differs(replay: Replay) -> Iterator[str]:
    log, gap = replay.participants.log, replay.log_gap
    if log is None or gap is None:
        return
    if (differs := np.flatnonzero(gap > replay.tolerance)).size:
        yield (
            "The logged propensities differ from the protocol's for "
            f"{counted(len(differs), 'participant')}, first in row "
            f"{replay.participants.rows[differs[0]]} and by up to {gap.max():.3g}. The logged ones "
            "are used. Either the rule was another, or the looks were held at other times than "
            "planned: if so, give those times (--looks)."
        )
        if replay.protocol.restrictions:
            yield (
                "Under permuted blocks or minimization, log the probabilities that are not "
                "conditional on earlier assignments, or leave the propensities out."
            )


def _later_differ(replay: Replay) -> Iterator[str]:
    if replay.allocation.later_stages is None:
        return
    participants, later = replay.participants, replay.allocation.later_stages[0]
    within = slice(replay.ended.event.in_effect_from if replay.ended else None)
    logged = later if participants.later_log is None else participants.later_log
    odd = some((np.abs(logged - later) > LATER_ROUNDING) | (later < IMPOSSIBLE))[within]
    if odd.any():
        yield (
            "At a later stage, the treatments or propensities of "
            f"{counted(odd.sum(), 'participant')} do not follow the protocol, first in row "
            f"{participants.rows[within][odd][0]}."
        )


def implausible_arms(replay: Replay) -> list[str]:
    participants, names = replay.participants, replay.protocol.arm_names
    logged = participants.full_log
    if participants.log and has_partial_log(replay):
        arm, assigned = participants.arm, participants.log.assigned
        return [name for k, name in enumerate(names) if not weights_add_up(arm == k, assigned)]
    probabilities = (
        replay.allocation_probabilities(slice(None), index) if logged is None else logged[:, index]
        for index in range(len(names))
    )
    return [
        names[k]
        for k, own in enumerate(probabilities)
        if departs_from(participants.arm == k, own, len(names))
    ]


def allocation_shifts(replay: Replay) -> bool:
    """Whether the assignments are unlike those at any constant probabilities."""
    arms = len(replay.protocol.arms)
    each = (replay.participants.arm == index for index in range(arms))
    return any(departs_from(on_arm, np.full(len(on_arm), on_arm.mean()), arms) for on_arm in each)


def departs_from(on_arm: Mask, probability: Floats, arms: int) -> bool:
    """Freedman's inequality, on an arm's running excess of assignments over its propensities."""
    excess = np.cumsum((on_arm - probability) * (probability > 0))
    variance = np.cumsum(probability * (1 - probability))
    exponent = (excess**2 / (2 * (variance + np.abs(excess) / 3) + 1e-300)).max()
    # The bound holds over a range of variances at once; each doubling counts as one more try.
    return bool(exponent > np.log(2 * arms * np.log2(2 + variance[-1]) / UNLIKELY))


def may_be_per_participant(replay: Replay) -> bool:
    """Whether a log that is not the protocol's changes too often for updates alone to explain."""
    participants, updates = replay.participants, len(replay.allocations)
    if participants.log is None or replay.ledger_record or log_agrees(replay):
        return False
    order = np.argsort(participants.arm, kind="stable")
    in_arm_order = participants.log.assigned[order]
    changes = np.count_nonzero(np.diff(in_arm_order)) / len(replay.protocol.arms)
    return bool(changes > min(2 * updates + 10, max(len(participants) / 100, 30)))


def _implausible(replay: Replay) -> Iterator[str]:
    if (odd := implausible_arms(replay)) and has_partial_log(replay):
        yield (
            f"The weights of {listing(odd)} do not add up to the number of participants. Either "
            "the logged propensities are wrong, or some participants had next to no chance of "
            "getting that. Log every arm's propensity, or analyze only those who had a chance."
        )
    elif odd:
        yield (
            f"The data contradict the protocol: the assignments to {listing(odd)} are far from "
            "what the propensities would give. Check that the rows are in order of enrollment, "
            "and that this is the protocol that was followed."
        )


def _limits(replay: Replay) -> Iterator[str]:
    for flag, name in _LIMIT_NAMES.items():
        looks = [step.event.number for step in replay.looks if step.limits_relaxed[0] & flag]
        if looks:
            yield f"With the arms that were left, {name} gave way at look {listing(looks)}."
