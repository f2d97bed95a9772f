"""A look that cannot be computed again, as an export withholds some of the data that it saw."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.conduct.commands import sequential_tests
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.decisions.look import RuleResult
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.sequential.reading import SequentialReading
from adaptrial.engine.estimation.stopping_record import StoppingRecord
from adaptrial.engine.state import LookInformation
from adaptrial.engine.step import Step
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.scales import NO_MARGIN, Margin
from adaptrial.protocol import Protocol

if TYPE_CHECKING:
    from adaptrial.conduct.commands.look import Looked, RuleSummary


Statistics = Mapping[str, Floats]  # of one look, by name


@dataclass(frozen=True)
class Withheld:
    """What an export lacks, and what it has in its place."""

    identities: Collection[str] = ()
    statistics: Mapping[int, Statistics] = field(default_factory=dict)  # by look, from 1

    def is_in(self, view: InMemoryView) -> bool:
        """Whether a look on this view saw some of it."""
        people = map(view.participant, self.identities)
        return any(each and not each.forbids_data_use for each in people)


NOTHING_WITHHELD = Withheld()


def statistics_of(step: Step, latest: Protocol | None) -> Statistics:
    """Those that a final analysis reads, and that no entry stores. Off plan, `latest` is None."""
    found = {
        _name_of(each): each.reading.z
        for each in step.rule_results
        if isinstance(each.reading, SequentialReading)
    }
    return found | (StoppingRecord.to_record(latest, step) if latest else {})


def _name_of(result: RuleResult) -> str:
    return f"z for {result.rule.name} on {result.endpoint}"


class _RecordedScores(Scores):
    def __init__(self, scores: Scores, recorded: LookInformation) -> None:
        self.scores, self.recorded = scores, recorded
        self.is_last, self.verdict = scores.is_last, scores.verdict

    def z(self, margin: Margin = NO_MARGIN) -> Floats:
        return self.scores.z(margin)

    @property
    def information(self) -> Floats:
        return self.recorded.information.swapaxes(0, 1)

    @property
    def fractions(self) -> Floats:
        return self.recorded.fractions.swapaxes(0, 1)

    @property
    def drift(self) -> Floats:
        return self.scores.drift


def as_recorded(
    step: Step, looked: "Looked", stored: LedgerState, ledger: InMemoryView, kept: Statistics
) -> Step:
    """With the information, tests and verdicts that it had. Its posteriors stay as computed."""
    view = InMemoryView(model=ledger.model)
    view.state, view.protocols = stored, ledger.protocols
    after = sequential_tests.read_into(step.after, view)
    computed = {PRIMARY_ENDPOINT: step.scores, **step.further_scores}
    information = {PRIMARY_ENDPOINT: after.looks, **(after.further_looks or {})}
    scores: dict[str, Any] = {
        name: _RecordedScores(own, looks) if own and (looks := information.get(name)) else own
        for name, own in computed.items()
    }
    results = [
        _with_verdicts(step, _with_z(each, kept, scores.get(each.endpoint)), looked.summary.rules)
        for each in step.rule_results
    ]
    return replace(
        step,
        after=after,
        rule_results=results,
        scores=scores.pop(PRIMARY_ENDPOINT),
        further_scores=scores,
        recorded=kept,
    )


def _with_z(result: RuleResult, kept: Statistics, scores: Scores | None) -> RuleResult:
    own, z = result.reading, kept.get(_name_of(result))
    if not isinstance(own, SequentialReading) or z is None or scores is None:
        return result
    reading = SequentialReading(own.plan, own.side, z, scores, own.is_last, own.asked)
    return replace(result, reading=reading)


def _with_verdicts(step: Step, result: RuleResult, rules: list["RuleSummary"]) -> RuleResult:
    recorded = {
        each.arm: each.met
        for each in rules
        if each.rule == result.rule.name and each.endpoint in (None, result.endpoint)
    }
    computed = zip(step.protocol.arm_names, result.met[0].tolist(), strict=True)
    return replace(result, met=np.array([[recorded.get(arm, met) for arm, met in computed]]))
