"""A digest of a trial's course, which tells whether a replay of its data alone has found that."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple, Self

from adaptrial.analysis.replay.trial import Replay
from adaptrial.analysis.summaries.snapshot import Snapshot
from adaptrial.base.display import as_json
from adaptrial.conduct.audit.dispositions import standing_reports
from adaptrial.conduct.audit.replayer import LedgerReplayer
from adaptrial.conduct.commands.ledger_state import read_status
from adaptrial.decisions.status import TrialStatus
from adaptrial.engine.events import Event

COLUMN = "export_check"  # of the data file
DIGITS = 6  # that two replays share, whatever their rounding


class Course(NamedTuple):
    decisions: str  # when the looks and updates were held, with how many, and what came of them
    values: str  # what the looks found, the protocol, and how many events were reported

    def __str__(self) -> str:
        return f"c{self.decisions}-{self.values}"

    @classmethod
    def from_text(cls, text: object) -> Self:
        decisions, _, values = str(text).strip().removeprefix("c").partition("-")
        return cls(decisions, values)

    @classmethod
    def of_ledger(cls, replayer: LedgerReplayer) -> Self:
        ledger, state = replayer.ledger, replayer.ledger.state
        looks = [each.summary.arms.values() for each in replayer.looked]
        reports = standing_reports(ledger)
        return cls._of(
            replayer.events,
            read_status(state.status),
            replayer.is_off_plan or replayer.has_closed_arm or replayer.is_redesigned,
            [[(arm.n, arm.posterior_mean) for arm in arms] for arms in looks],
            ledger.protocol.as_planned.fingerprint,
            [len(reports.get(kind, ())) for kind in ("adverse_events", "deviations")],
        )

    @classmethod
    def of_replay(cls, run: Replay) -> Self:
        looks = [Snapshot.at_look(step).arms for step in run.looks]
        each = run.participants.dispositions or ()
        return cls._of(
            run.timeline.events[: len(run.allocations) - 1],
            run.state.trial_status,
            run.is_off_plan,
            [[as_json([arm.n, arm.posterior_mean]) for arm in arms] for arms in looks],
            run.protocol.as_planned.fingerprint,
            [sum(len(own.adverse_events) for own in each), sum(len(o.deviations) for o in each)],
        )

    @classmethod
    def _of(
        cls,
        events: Sequence[Event],
        status: TrialStatus,
        has_intervention: bool,
        looks: Sequence[Sequence[Sequence[float | None]]],
        fingerprint: str,
        reports: Sequence[int],
    ) -> Self:
        held = [(e.randomized, e.outcomes, e.look, e.pipeline) for e in events]
        counts = [[n for n, _ in arms] for arms in looks]
        means = [[f"{mean or 0:.{DIGITS}g}" for _, mean in arms] for arms in looks]
        verdicts = status.arms.tolist(), status.reason.tolist(), bool(has_intervention)
        return cls(_digest(held, counts, verdicts), _digest(means, fingerprint, reports))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(as_json(parts)).encode()).hexdigest()[:8]
