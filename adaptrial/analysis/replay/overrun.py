"""Refusing data that run past a verdict that was only replayed.

A file does not record when its looks were held. A look at 105 outcomes may have said to continue
where the planned 100 say to stop, and later data cannot tell that from a stop that was overrun.
"""

import numpy as np

from adaptrial.analysis.replay.actual_looks import (
    ActualLooks,
    as_text,
    read_looks,
    with_dates,
)
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.errors import DataError
from adaptrial.base.prose import counted
from adaptrial.decisions.status import REASONS, STATUSES
from adaptrial.engine.scheduler import NEAR_LOOK
from adaptrial.engine.step import Step

LATER_DECISION = (
    " If it took effect later than planned, add '..' and the number randomized by then."
)
OTHER_METHOD = (
    " If the looks were fitted otherwise than by NUTS, as a simulation's are, say how, as in "
    "--approximation laplace."
)


def check_no_overrun(run: Replay, looks: ActualLooks) -> None:
    """The verdicts of the `looks` that the user gave stand, whatever came after them."""
    noun = run.protocol.outcome.follow_up.noun
    for step in run.looks[len(read_looks(looks, run.participants)) :]:
        if step.event.look in (run.timeline.current, run.protocol.schedule.last_look):
            continue
        conflict = _past_stop(run, step) if step is run.ended else _past_closure(run, step)
        later = len(run.participants) - step.event.in_effect_from
        if step is run.enrollment_stop and later:
            conflict = f"stops enrollment, but the data have {counted(later, 'participant')} more"
        if conflict:
            raise DataError(
                f"replayed at {counted(step.event.outcomes, noun)}, look "
                f"{step.event.number} {conflict}. The data do not say when that interim "
                "analysis was conducted, and its verdict may depend on it. Give the looks as they "
                "were held (--looks, or looks= in Python), as the earlier calls printed them. If "
                "they were held as replayed and the trial overran the verdict, pass --looks "
                f"{_as_replayed(run, step, looks)}. Check too that the rows are in order of "
                f"enrollment.{LATER_DECISION if run.protocol.schedule.has_decision_delay else ''}"
                f"{OTHER_METHOD if run.inference.method == 'nuts' else ''}"
            )


def _past_stop(run: Replay, step: Step) -> str | None:
    reason = run.protocol.in_words(REASONS[step.after.trial_status.reason[0]])
    participants = len(run.participants) - step.event.in_effect_from
    known = run.timeline.counts_at_decision.get(step.event.look, step.event.outcomes)
    events = run.timeline.outcome_order.followed_after(step.event._replace(outcomes=known))
    if participants:
        later = counted(participants, "participant")
    elif events > NEAR_LOOK * step.event.outcomes:
        later = counted(events, "event")
    else:
        return None
    return f"stops the trial for {reason}, but the data have {later} from after it"


def _past_closure(run: Replay, step: Step) -> str | None:
    """A few may have been randomized before the verdict was known."""
    before, after = step.before.trial_status, step.after.trial_status
    later = run.participants.arm[step.event.in_effect_from :]
    in_transit = int(NEAR_LOOK * step.event.randomized)
    for arm in np.flatnonzero(before.open[0] & ~after.open[0]):
        if (later[in_transit:] == arm).any():
            status = run.protocol.in_words(STATUSES[after.arms[0, arm]])
            count = counted(int((later == arm).sum()), "participant")
            name = run.protocol.arm_names[arm]
            return f"closes {name} as {status}, but {count} got that arm after it"
    return None


def _as_replayed(run: Replay, last: Step, given: ActualLooks) -> str:
    """The looks up to this one, spelled as `looks` takes them."""
    count, schedule = last.event.number, run.protocol.schedule
    if schedule.by == "time":
        own = as_text(given).split(",") if read_looks(given, run.participants) else []
        return ",".join([*own, *map(str, schedule.looks[len(own) : count])])
    cuts = ",".join(run.timeline.as_given(step.event) for step in run.looks[:count])
    return with_dates(cuts, run.participants)
