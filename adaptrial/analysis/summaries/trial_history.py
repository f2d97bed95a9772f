"""How one trial went, as tables: its looks, decisions and allocations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from adaptrial.analysis.replay.meetings import Meeting
from adaptrial.analysis.replay.pending import is_follow_up_over
from adaptrial.analysis.replay.protocol_deviations import UNLOGGED, protocol_deviations
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.decision_plan import DecisionPlan
from adaptrial.analysis.summaries.meetings import meeting_table
from adaptrial.analysis.summaries.sequential_test import ArmTest
from adaptrial.analysis.summaries.snapshot import ArmSummary, RuleEvaluation, Snapshot
from adaptrial.base.document import Table
from adaptrial.decisions.status import REASONS, STATUSES
from adaptrial.engine.events import Event
from adaptrial.engine.step import Step
from adaptrial.models.inference import METHODS, Inference
from adaptrial.models.posteriors.convergence import Convergence, Run
from adaptrial.protocol import Protocol

MOST_PERIODS = 300


def as_date(days: float) -> str:
    return str(np.datetime64(int(np.floor(days + 1e-6)), "D"))


@dataclass(frozen=True, repr=False, eq=False)
class TrialConduct:
    """How a trial was conducted: its looks, decisions, allocation and protocol deviations.

    It is the `conduct` of an interim or a final analysis.

    References
    ----------
    - Dimairo, M. et al. (2020). The Adaptive designs CONSORT Extension (ACE) statement: a checklist
      with explanation and elaboration guideline for reporting randomised trials that use an
      adaptive design. *BMJ*.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> conduct = at.interim(protocol, data.head(300)).conduct
    >>> conduct.looks["decision"].dropna().tolist(), conduct.deviations
    (['continue', 'continue'], [])
    """

    _replay: Replay

    @property
    def protocol(self) -> Protocol:
        """The protocol in force, after any amendment or sample size re-estimation.

        Returns
        -------
        Protocol
        """
        return self._replay.protocol

    @property
    def plan(self) -> DecisionPlan:
        """The decision rules, with the thresholds that each look had or will have.

        Returns
        -------
        DecisionPlan
        """
        return DecisionPlan(self.protocol, self._replay.looks)

    @property
    def is_from_ledger(self) -> bool:
        """Whether a ledger recorded the looks. If not, they were replayed from the data."""
        return self._replay.ledger_record is not None

    @property
    def has_ended(self) -> bool:
        """Whether the protocol's rules have ended the trial."""
        return self._replay.ended is not None

    @property
    def is_follow_up_over(self) -> bool:
        """Whether every outcome that is lacking is missing for good, and none is pending."""
        return is_follow_up_over(self._replay)

    @property
    def is_running(self) -> bool:
        """Whether neither the rules nor a committee has ended the trial."""
        return not self.has_ended and bool(self._replay.state.allocation.any())

    @property
    def enrollment_stop(self) -> int | None:
        """The look that stopped enrollment for expected success, if one did."""
        stop = self._replay.enrollment_stop
        return stop.event.number if stop else None

    @property
    def has_overrun_enrollment_stop(self) -> bool:
        """Whether the data hold participants from after that look."""
        stop = self._replay.enrollment_stop
        return stop is not None and len(self._replay.participants) > stop.event.in_effect_from

    @property
    def pipeline(self) -> int:
        """Those randomized between the cut of the look that ended the trial and its decision."""
        return self._replay.ended.event.pipeline if self._replay.ended else 0

    @property
    def is_allocation_logged(self) -> bool:
        """Whether the data contain every arm's allocation probability."""
        return self._replay.participants.full_log is not None

    @property
    def looks(self) -> pd.DataFrame:
        """A row for each look, up to any that ended the trial. A look to come has only its plan.

        Returns
        -------
        pandas.DataFrame
            With `look`, the `planned` count, `outcomes`, `randomized`, `date`, the `decision`, and
            the `verdicts` on arms in words.
        """
        replay = self._replay
        schedule, rows = replay.protocol.schedule, []
        conducted = {step.event.look: step for step in replay.looks}
        for look, planned in enumerate(schedule.looks):
            row: dict[str, object] = {"look": look + 1}
            if schedule.is_planned:
                row["planned"] = planned
            if step := conducted.get(look):
                row |= {
                    "outcomes": step.event.outcomes,
                    "randomized": step.event.randomized,
                    "date": _date_of(replay, step),
                    "decision": _decision(step),
                    "verdicts": _arm_decisions(step),
                }
            rows.append(row)
        columns = ["look", "planned", "outcomes", "randomized", "date", "decision", "verdicts"]
        frame = pd.DataFrame(rows, columns=columns)
        return frame[frame["look"] <= replay.ended.event.number] if replay.ended else frame

    @property
    def history(self) -> pd.DataFrame:
        """Each arm's posterior and allocation at each look.

        Returns
        -------
        pandas.DataFrame
            As `Interim.history`.
        """
        rows = [
            {"look": look.look, "decision": look.decision, **summary._asdict()}
            for look in self.snapshots
            for summary in look.arms
        ]
        return pd.DataFrame(rows, columns=["look", "decision", *ArmSummary._fields])

    @property
    def rules(self) -> pd.DataFrame:
        """Each decision rule's probability beside its threshold, at each look.

        Returns
        -------
        pandas.DataFrame
            As `Interim.rules`, with the `look` and whether the rule is `binding`.
        """
        rows = [
            (look.look, *evaluation)
            for look in self.snapshots
            for evaluation in look.rule_evaluations
        ]
        frame = pd.DataFrame(rows, columns=["look", *RuleEvaluation._fields])
        non_binding = [rule.name for rule in self.protocol.decisions.loose_rules]
        return frame.assign(binding=~frame["rule"].isin(non_binding))

    @property
    def tests(self) -> pd.DataFrame:
        """Each arm's group-sequential test beside its bounds, at each look.

        Returns
        -------
        pandas.DataFrame
            As `Interim.tests`, with the `look`.
        """
        rows = [(look.look, *test) for look in self.snapshots for test in look.tests]
        return pd.DataFrame(rows, columns=["look", *ArmTest._fields])

    @property
    def allocations(self) -> pd.DataFrame:
        """The allocation probabilities over the trial, as logged or else as replayed.

        Past 300 changes, they are means over that many stretches of equal length.

        Returns
        -------
        pandas.DataFrame
            Each arm's `allocation` for the participants numbered `first` to `last`.
        """
        replay = self._replay
        log = replay.participants.full_log
        each = replay.allocation_probabilities(slice(None)) if log is None else log
        # A protocol has none for those who came after its end.
        size = int(each.any(axis=1).sum()) or len(replay.participants)
        each = each[:size]
        starts = np.r_[0, np.flatnonzero((each[1:] != each[:-1]).any(axis=1)) + 1]
        if replay.allocation.by_participant is not None:  # a period's mean stands for its members
            starts = np.r_[0, np.flatnonzero(np.diff(replay.period[:size])) + 1]
        if len(starts) > MOST_PERIODS:
            starts = np.linspace(0, size, MOST_PERIODS, endpoint=False).astype(int)
        ends, names = np.r_[starts[1:], size], replay.protocol.arm_names
        means = np.add.reduceat(each, starts) / (ends - starts)[:, None]
        columns = {
            "first": np.repeat(starts + 1, len(names)),
            "last": np.repeat(ends, len(names)),
            "arm": list(names) * len(starts),
            "allocation": means.ravel(),
        }
        return pd.DataFrame(columns)

    @property
    def deviations(self) -> list[str]:
        """A sentence for each amendment and protocol deviation.

        Returns
        -------
        list of str
        """
        replay = self._replay
        found = [note for note in protocol_deviations(replay) if note != UNLOGGED]
        planned = Inference.usual(replay.protocol.model, is_real=True)
        if replay.inference.method != planned and not replay.protocol.is_frequentist:
            found.append(
                f"The posterior is by {METHODS[replay.inference.method]}, as was asked for, and "
                f"not by {METHODS[planned]}, as the protocol plans."
            )
        return found

    @property
    def unblindings(self) -> pd.DataFrame:
        """Each access to unblinded data that a ledger has logged.

        Returns
        -------
        pandas.DataFrame
            With `time`, `operator` and `action`. It is empty without a ledger.
        """
        record = self._replay.ledger_record
        rows = record.unblindings if record else []
        return pd.DataFrame(rows, columns=["time", "operator", "action"])

    @property
    def meetings(self) -> pd.DataFrame:
        """Each meeting of a ledger's data monitoring committee.

        Returns
        -------
        pandas.DataFrame
            With `meeting`; the date `as_of` of its data cut, and that cut's `look`, `randomized`
            and `outcomes` (or events); the `recommendation`, with the number of its `computations`;
            and, once it is settled, the meeting's `date`, `decision` and `reason`, and the number
            `randomized_at_decision`. It is empty without a committee.
        """
        frame = pd.DataFrame(self._replay.meetings, columns=list(Meeting._fields))
        return frame.astype({"look": "Int64", "randomized_at_decision": "Int64"})

    @property
    def meeting_table(self) -> Table:
        """The `meetings`, for reading."""
        return meeting_table(self._replay.meetings, self.protocol)

    @property
    def pending_cut(self) -> str | None:
        """The date of the data cut, if this is a recommendation that awaits its decision.

        Returns
        -------
        str or None
        """
        return self._replay.pending_cut

    @cached_property
    def snapshots(self) -> tuple[Snapshot, ...]:
        return tuple(Snapshot.at_look(step) for step in self._replay.looks)


def _date_of(replay: Replay, step: Step) -> str | None:
    """When a ledger held the look or cut its data, or else the latest date in what it saw."""
    if replay.ledger_record:
        return replay.ledger_record.look_times[step.event.look or 0][:10]
    if (days := replay.days_enrolled) is None:
        return None
    place = replay.timeline.events.index(step.event)
    each = (replay.for_endpoint(name).timeline for name in replay.participants.further)
    seen = (_latest_day(own, own.events[place]) for own in (replay.timeline, *each))
    return as_date(max(days[step.event.randomized - 1], *seen))


def _latest_day(timeline: Timeline, event: Event) -> float:
    """Of an outcome or, for a time to an event, of anyone's follow-up."""
    order = timeline.outcome_order
    if order.observed is None or not order.participants.has_dates:
        return -np.inf
    latest = order.time_of(event.outcomes)
    if timeline.times is not None:
        followed = np.fmax.reduce(order.observed[: event.randomized], initial=-np.inf)
        latest = min(followed, timeline.moment(event))
    return latest * (order.participants.days_in_unit or 1)


def _decision(step: Step) -> str:
    status = step.after.trial_status
    if status.reason[0] or status.is_enrolling[0]:
        return REASONS[status.reason[0]]
    return "expected_success"


def _arm_decisions(step: Step) -> str:
    protocol, before, after = step.protocol, step.before.trial_status, step.after.trial_status
    names = protocol.arm_names
    said = [
        f"{names[arm]} opens"
        if after.open[0, arm]
        else f"{names[arm]} is {protocol.in_words(STATUSES[after.arms[0, arm]])}"
        for arm in np.flatnonzero(after.arms[0] != before.arms[0])
    ]
    new_controls = np.flatnonzero(after.control[0] & ~before.control[0])
    return "; ".join([*said, *(f"{names[arm]} becomes the control" for arm in new_controls)])


def mcmc_diagnostics(replay: Replay, latest: Run | None) -> pd.DataFrame:
    """At each look that used NUTS, and for the `latest` fit if that was not at a look."""
    rows = [
        (step.event.number, *sampled.convergence)
        for step in replay.looks
        if (sampled := step.posterior.run)
    ]
    frame = pd.DataFrame(rows, columns=["look", *Convergence._fields])
    if latest is None or latest.convergence.seed in set(frame["seed"]):
        return frame
    last = pd.DataFrame([{"look": None, **latest.convergence._asdict()}])
    return pd.concat([frame, last], ignore_index=True) if rows else last
