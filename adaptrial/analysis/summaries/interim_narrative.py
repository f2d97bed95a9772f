"""An interim analysis's decision, and what it calls for, in words."""

from collections.abc import Iterator

from adaptrial.analysis.replay.planned_end import awaited_follow_up
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.narrative import describe_success
from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.base.prose import counted, listing
from adaptrial.decisions import Futility, Harm
from adaptrial.decisions.status import is_closed

PENDING = "Nothing changes until the committee's decision is recorded."


def explain(run: Replay, now: Snapshot) -> str:
    if not run.pending_cut:
        return _explain(run, now)
    return (
        f"Recommendation, on the data cut as of {run.pending_cut}. {_explain(run, now)} {PENDING}"
    )


def _explain(run: Replay, now: Snapshot) -> str:
    schedule, noun = run.protocol.schedule, run.protocol.outcome.follow_up.noun
    outcomes = outcomes_counted(now)
    if now.look is None:
        upcoming = run.looks[-1].event.number if run.looks else 0
        if not run.state.allocation.any():
            return f"The trial was stopped, with {counted(outcomes, noun)}."
        if run.enrollment_stop:
            return (
                f"In follow-up, with {counted(outcomes, noun)}: no decision is taken. Look "
                f"{len(schedule.looks)} comes when follow-up has ended."
            )
        due = f"at {run.protocol.counted(schedule.looks[upcoming])}"
        if upcoming == schedule.last_look and awaited_follow_up(run.protocol, run.participants):
            due += ", once the follow-up of every endpoint that it reads has ended"
        return (
            f"Between looks, with {counted(outcomes, noun)}: no decision is taken. Look "
            f"{upcoming + 1} is due {due}."
        )
    decision = run.protocol.action(now.decision)
    is_graduate = run.protocol.ends_by_graduation(now.decision)  # perhaps one of several
    role = "the selected arm" if is_graduate else run.protocol.in_words("superior")
    winner = f", and {now.winner} is {role}" if now.winner else ""
    causes, randomized = _causes(run, now), sum(arm.randomized for arm in now.arms)
    reached = run.protocol.outcome.follow_up.describe_count(outcomes, randomized)
    head = f"Look {now.look} of {len(schedule.looks)}, with {reached}"
    return " ".join(filter(None, [f"{head}: {decision}{winner}.", describe_success(run), *causes]))


def _causes(run: Replay, now: Snapshot) -> list[str]:
    """The rules that are met at a look, and the arms that it opens or deselects."""
    causes = now.causes(run.protocol)
    if now.rule_evaluations and not causes:
        causes = ["No rule is met at this look." if describe_success(run) else "No rule is met."]
    if now.control and run.looks[-1].before.trial_status.control[0].argmax() != (
        run.protocol.arm_names.index(now.control)
    ):
        causes.append(f"{now.control} is now the control.")
    before = run.looks[-1].before.trial_status.open[0]
    opened = [
        a.arm for a, was in zip(now.arms, before, strict=True) if a.status == "new" and not was
    ]
    causes += [f"{name} opens." for name in opened]
    arms = list(zip(now.arms, before, strict=True))
    if deselected := [a.arm for a, was in arms if was and a.status == "deselected"]:
        kept = [a.arm for a, _ in arms if a.status == "active" and a.arm != now.control]
        causes = [cause for cause in causes if not cause.startswith("No rule is met")]
        keeps = f"keeps {listing(kept, most=12)}, and " if kept else ""
        causes.append(f"Treatment selection {keeps}closes {listing(deselected, most=12)}.")
    return causes


def recommend(run: Replay, now: Snapshot) -> str:
    return " ".join([_called_for(run, now), *_may_be_overruled(run, now)])


def _may_be_overruled(run: Replay, now: Snapshot) -> Iterator[str]:
    """For each kind of rule that acted at this look, if only by its non-binding forms."""
    if now.look in (None, len(run.protocol.schedule.looks)) or now.decision == "superiority":
        return
    step = run.looks[-1]
    closed = ~step.after.trial_status.open[0] | (now.decision == Harm.name)
    acted = [each.rule for each in step.rule_results if (each.met[0] & closed).any()]
    for kind in (Futility, Harm):
        if {rule.binding for rule in acted if isinstance(rule, kind)} == {False}:
            yield f"The {kind.name} rule is non-binding, so it may be overruled."


def _called_for(run: Replay, now: Snapshot) -> str:
    if now.decision == "stopped":
        return "Nobody more is randomized, as the trial was stopped outside its rules."
    if now.decision == "expected_success":
        return "The protocol calls for no further randomization, and for follow-up to go on."
    if not any(arm.allocation for arm in now.arms):
        return "The protocol calls for no further randomization."
    closing, going_on = "", "going on, with the allocation that is in force"
    if now.look is not None:
        arms = zip(now.arms, run.looks[-1].before.trial_status.open[0], strict=True)
        if closed := [each.arm for each, was_open in arms if was_open and is_closed(each.status)]:
            closing = f"closing {listing(closed, most=6)}, and "
        still_open = sum(each.status in ("active", "new") for each in now.arms)
        going_on = f"going on with {counted(still_open, 'arm')}"
    if len(run.participants) >= run.protocol.schedule.size:
        going_on = "going on with follow-up, as enrollment is complete"
    return f"The protocol calls for {closing}{going_on}."


def outcomes_counted(now: Snapshot) -> int:
    """What the clock counts: events, for a time to an event, and otherwise outcomes."""
    return sum(arm.n if arm.events is None else arm.events for arm in now.arms)
