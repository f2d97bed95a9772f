"""What a coded analysis says of the trial. No sentence names a rule, an arm or a direction."""

from collections.abc import Iterator

import numpy as np

from adaptrial.analysis.replay.protocol_deviations import protocol_deviations
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.interim_narrative import PENDING, outcomes_counted
from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.decisions.status import UNCLOSED

UNCODED = "the uncoded closed report"


def calls_for_action(run: Replay, now: Snapshot) -> bool:
    """Whether this look does more than update the allocation, or open an arm as planned."""
    if now.look is None:
        return False
    step, planned = run.looks[-1], run.protocol.as_planned.schedule.extent
    before, after = step.before, step.after
    was_open, is_open = (np.isin(each.trial_status.arms, UNCLOSED) for each in (before, after))
    is_resized = before.size is None and after.size is not None and after.size[0] != planned
    is_met = any(rule.met for rule in now.rule_evaluations)
    return bool(now.decision != "continue" or is_met or is_resized or (was_open != is_open).any())


def explain(run: Replay, now: Snapshot) -> str:
    schedule, follow_up = run.protocol.schedule, run.protocol.outcome.follow_up
    reached = follow_up.describe_count(outcomes_counted(now), sum(a.randomized for a in now.arms))
    place = f"Look {now.look} of {len(schedule.looks)}" if now.look else "Between looks"
    if not run.pending_cut:
        return f"{place}, with {reached}. {_recommendation(run, now)}"
    cut = f"on the data cut as of {run.pending_cut}"
    return f"{place}, with {reached}, {cut}. {_recommendation(run, now)} {PENDING}"


def _recommendation(run: Replay, now: Snapshot) -> str:
    if now.look is None:
        return "No rule is applied."
    if now.look == len(run.protocol.schedule.looks):
        return f"This is the last look, which ends the trial. Its verdict is in {UNCODED}."
    if calls_for_action(run, now):
        return (
            "The protocol's rules call for action at this look. To say which would give the code "
            f"away, so read {UNCODED} before deciding."
        )
    return "The protocol's rules call for no stop, no closing of a group and no change of size."


def notes(run: Replay) -> Iterator[str]:
    """First whatever, in this trial, may tell a reader of its protocol which group is which."""
    used = run.allocations[np.unique(run.period)]
    is_open = used > 0
    if not is_open.all():
        yield (
            "Not every arm has been open throughout, so the groups' sizes may show the code of one "
            "that opened late or has closed."
        )
    if not np.allclose(used * is_open.sum(axis=1, keepdims=True), is_open):
        yield (
            "The allocation has not been equal, so the groups' sizes may show the code of any arm "
            "with a ratio, a share or a prior of its own."
        )
    if not np.allclose(used, used[0]) or run.protocol.is_per_participant:
        yield (
            "The allocation has varied, so a time trend or the mix of participants may confound "
            "the groups' own figures. The contrasts are weighted for it."
        )
    if protocol_deviations(run):
        yield f"The trial's conduct has remarks, which may name arms. They are in {UNCODED}."
