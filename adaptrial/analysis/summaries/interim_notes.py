"""What qualifies an interim analysis, and how to ask for its looks again."""

import math
from collections.abc import Iterator
from typing import get_args

from adaptrial.analysis.replay.actual_looks import with_dates
from adaptrial.analysis.replay.from_file import replay
from adaptrial.analysis.replay.planned_end import awaited_follow_up, is_nearly_full
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.interim_narrative import outcomes_counted
from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.base.prose import counted, listing
from adaptrial.engine.step import Step
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.outcome.settings import Method
from adaptrial.protocol.endpoints.early_outcomes import informing


def cuts_of(run: Replay, looks: list[Step]) -> str:
    looks = [] if run.ledger_record or run.protocol.schedule.by == "time" else looks
    if stop := run.enrollment_stop:  # the last look then has no cut, as it sees everything
        looks = [step for step in looks if step.event.number <= stop.event.number]
    return ",".join(run.timeline.as_given(step.event) for step in looks)


def off_schedule(run: Replay) -> Iterator[str]:
    """A look that is not where the plan puts it is remembered only if the user says so."""
    now = run.looks[-1] if run.looks else None
    if not (now and run.timeline.improvised and now.event.look == run.timeline.current):
        return
    cuts = with_dates(cuts_of(run, run.looks), run.participants)
    yield (
        f"If you act on this look, pass --looks {cuts} from now on, to analyze "
        "too. Without that, a later call may take it again, or replay it with other data."
    )
    schedule = run.protocol.schedule
    planned = schedule.looks[now.event.look or 0]
    can_recut = run.timeline.outcome_order.can_cut_earlier
    if (
        planned < (now.event.outcomes if schedule.by != "randomized" else now.event.randomized)
        and can_recut
    ):
        as_planned = f"{cuts_of(run, run.looks[:-1])},{planned}"
        other = replay(
            run.protocol,
            run.participants,
            as_planned,
            False,
            run.inference.method if run.inference.method in get_args(Method) else None,
        ).looks[len(run.looks) - 1]
        then, trial_status = other.after.trial_status, now.after.trial_status
        differs = (
            then.reason != trial_status.reason or then.is_enrolling != trial_status.is_enrolling
        )
        if differs or (then.arms != trial_status.arms).any():
            cuts = with_dates(as_planned.lstrip(","), run.participants)
            yield (
                f"At exactly {planned:,} the verdict was another. If the look was taken there, "
                f"that one stands: pass --looks {cuts}."
            )


def of_trial(run: Replay, now: Snapshot) -> Iterator[str]:
    outcome_order, protocol = run.timeline.outcome_order, run.protocol
    if missing := int((~run.participants.has_outcome).sum()):
        has_early = PRIMARY_ENDPOINT in informing(protocol)
        how = "only through their early outcomes" if has_early else "neither way"
        who = counted(missing, "participant")
        of_what = f" of {protocol.outcome.label}" if protocol.outcome.label else ""
        yield f"Outcomes{of_what} are pending or lost for {who}, who count {how}."
    has_everyone = outcome_order.randomized >= protocol.schedule.size
    is_full = has_everyone or is_nearly_full(protocol, run.participants)
    if run.enrollment_stop:
        if not run.ended:
            yield "If follow-up ends with some records incomplete, ask for the last look (--final)."
    elif protocol.schedule.by == "time":
        if now.look is None and not run.ledger_record and run.participants.cut_at is None:
            yield (
                "The present is taken to be the data's latest date. If it is later, say "
                "so (--as-of)."
            )
    elif is_full and not (run.ended or run.ledger_record):
        if awaited := awaited_follow_up(protocol, run.participants):
            yield f"The last look waits, as {awaited}. If no more will come, ask for it (--final)."
        elif protocol.outcome.follow_up.outlasts(protocol.schedule.by):
            yield "The last look comes when follow-up has ended. Ask for it then (--final)."
        else:
            planned = counted(protocol.schedule.looks[-1], run.protocol.outcome.follow_up.noun)
            yield (
                f"The last look is planned at {planned}, and there are "
                f"{outcome_order.outcomes:,}. If no "
                "more will come, ask for it (--final)."
            )
    if unused := outcome_order.outcomes - outcomes_counted(now):
        later = counted(unused, protocol.outcome.follow_up.noun)
        yield f"The look leaves out {later} that came after it."
    if unready := [
        a.arm for a in now.arms if math.isnan(a.posterior_mean) and a.status == "active"
    ]:
        structure = protocol.model.structure
        needs = structure.needs(protocol.outcome, run.inference.method == "exact")
        why = structure.lacks(protocol.model, run.rows) if structure else None
        yield why or (
            f"There is no posterior yet for {listing(unready)}, as each {structure.unit} needs "
            f"{needs}. Until then no rule acts and the allocation does not adapt."
        )
    suspended = [a.arm for a in now.arms if a.status == "active" and a.allocation == 0]
    if suspended and now.decision == "continue" and not protocol.allocation.excludes:
        yield f"Allocation to {listing(suspended)} is suspended until the next update."


def decision_delay(run: Replay) -> Iterator[str]:
    protocol, look = run.protocol, run.looks[-1].event if run.looks else None
    if run.ledger_record or look is None or look.look != run.timeline.current:
        return
    if protocol.schedule.has_decision_delay and look.look != protocol.schedule.last_look:
        yield protocol.schedule.describe_decision_delay(protocol.outcome.unit)
    if look.pipeline:
        yield f"The look leaves out {counted(look.pipeline, 'participant')} from after its cut."


def stale(run: Replay) -> Iterator[str]:
    if found := run.follow_up_objection:
        yield f"These figures may be biased, as {found.reason}. {found.remedy}"
