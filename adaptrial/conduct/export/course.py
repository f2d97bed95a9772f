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
    verdicts: str  # which looks were held, what came of them, and whether anyone intervened
    cuts: str  # when the looks and updates were held, with how many, and of how many
    values: str  # what the looks found, the protocol, and how many events were reported

    def __str__(self) -> str:
        return f"c{'-'.join(self)}"

    @classmethod
    def from_text(cls, text: object) -> Self:
        verdicts, cuts, values, *_ = *str(text).strip().removeprefix("c").split("-"), "", ""
        return cls(verdicts, cuts, values)

    @classmethod
    def of_ledger(cls, replayer: LedgerReplayer) -> Self:
        ledger, state = replayer.ledger, replayer.ledger.state
        looks = [each.summary.arms.values() for each in replayer.looked]
        reports = standing_reports(ledger)
        is_amended = replayer.is_redesigned and state.design.version > 1
        return cls._of(
            replayer.events,
            [ledger.counts.randomized, ledger.counts.outcomes],
            read_status(state.status),
            replayer.is_off_plan or replayer.has_closed_arm or is_amended,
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
            [len(run.participants), int(run.participants.has_outcome.sum())],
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
        totals: Sequence[int],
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
        return cls(
            _digest([e.look for e in events if e.look is not None], verdicts),
            _digest(held, counts, totals),
            _digest(means, fingerprint, reports),
        )


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(as_json(parts)).encode()).hexdigest()[:8]
