"""A protocol's decision rules in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from adaptrial.decisions.criteria import Combined, Criterion, rules_in
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rule_set import Decisions
from adaptrial.decisions.rules.equivalence import Equivalence
from adaptrial.decisions.rules.expected_success import ExpectedSuccess
from adaptrial.decisions.rules.futility import Futility
from adaptrial.decisions.rules.harm import Harm
from adaptrial.decisions.rules.inferiority import Inferiority
from adaptrial.decisions.rules.superiority import Superiority
from adaptrial.decisions.rules.worst import Worst
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import ByEndpoint

_AFTERMATH = {
    "stop": "the trial then stops",
    "graduate": "it then closes as a success, and the trial goes on",
    "replace_control": "the strongest such arm then replaces the control",
}


@dataclass(frozen=True)
class RuleProse:
    decisions: Decisions
    outcomes: ByEndpoint[Outcome]
    labels: Mapping[str, str]
    against_control: bool

    def sentences(self) -> Iterator[str]:
        decisions, criteria = self.decisions, self.decisions.criteria
        if not criteria:
            yield "No rule closes an arm or stops the trial early."
        yield from map(self._sentence, criteria.values())
        if decisions.selection:
            yield decisions.selection.describe(self.labels[decisions.selection.reads_endpoint])
        if decisions.closed_test:
            yield decisions.closed_test.describe()
        if criteria.keys() - {"superiority", "expected_success"}:
            yield "The trial ends when one arm is left."
        if not self.against_control and not decisions.drops_imply_superiority:
            yield from self._without_indirect_wins()

    def notes(self) -> Iterator[str]:
        decisions = self.decisions
        each = (rule.notes(self.outcomes[rule.reads_endpoint]) for rule in decisions.rules)
        yield from dict.fromkeys(note for notes in each for note in notes)
        lenient = {
            rule.reads_endpoint for rule in decisions.parts(Superiority) if self._harms(rule)
        }
        if lenient:
            yield "The superiority margin lies on the side of harm, so it tests non-inferiority."
        drops = decisions.parts(Inferiority)
        if any(rule.reads_endpoint in lenient and not self._harms(rule) for rule in drops):
            yield (
                "The inferiority rule comes first and has no such margin, so it can drop an "
                "arm that is non-inferior. Give it the same margin to prevent that."
            )

    @property
    def is_non_inferiority(self) -> bool:
        """Whether that is what an arm which meets the superiority rule is called."""
        rule = self.decisions.leading(Superiority)
        return rule is not None and self._harms(rule)

    def _harms(self, rule: Superiority | Inferiority) -> bool:
        """Whether its margin lies on the side of harm."""
        return rule.benefit(self.outcomes[rule.reads_endpoint]).size < 0

    def condition(self, criterion: Criterion) -> str:
        if isinstance(criterion, Combined):
            parts = (
                f"[{self.condition(part)}]" if isinstance(part, Combined) else self.condition(part)
                for part in criterion.parts
            )
            return f", {criterion.conjunction} ".join(parts)
        name = criterion.reads_endpoint
        condition = criterion.condition(self.outcomes[name], self.against_control)
        if criterion.is_predictive and len(self.decisions.parts(Superiority)) > 1:
            return f"{'a lower' if criterion.acts_above else 'an upper'} bound on {condition}"
        if criterion.is_predictive or len(self.outcomes) == 1:
            return condition
        return f"for {self.labels[name]} {condition}"

    def _sentence(self, criterion: Criterion) -> str:
        condition, rules = f"if {self.condition(criterion)}", rules_in(criterion)
        if isinstance(rules[0], Superiority):
            decision = "non-inferior" if self.is_non_inferiority else "superior"
            return f"An arm is {decision} {condition}; {_AFTERMATH[self.decisions.on_superiority]}."
        if isinstance(rules[0], Equivalence) and not self.against_control:
            return f"The trial stops for equivalence {condition}."
        if isinstance(rules[0], ExpectedSuccess):
            arms = "some arm" if self.decisions.on_superiority == "stop" else "every undecided arm"
            return (
                f"Enrollment stops for expected success if, for {arms}, "
                f"{self.condition(criterion)}; there is then no further interim analysis, and "
                "the final analysis comes when follow-up has ended."
            )
        status = rules[0].status.name.lower().replace("_", " ")
        return f"An arm is dropped as {status} {condition}{self._remark(rules)}."

    def _remark(self, rules: list[DecisionRule]) -> str:
        rule = rules[0]
        if isinstance(rule, Futility):
            return "; this rule is binding" if rule.binding else "; this rule is not binding"
        if isinstance(rule, Worst) and self.decisions.superiority and not self.against_control:
            return "; between the last two arms, superiority decides"
        if not isinstance(rule, Harm):
            return ""
        stops = [self.labels[r.reads_endpoint] for r in rules if isinstance(r, Harm) and r.stop]
        remark = f"; this rule comes first and is {'binding' if rule.binding else 'not binding'}"
        if not stops:
            return remark
        which = "it" if len(stops) == len(rules) else f"harm in {' or '.join(stops)}"
        return f"{remark}, and {which} stops the whole trial"

    def _without_indirect_wins(self) -> Iterator[str]:
        decisions = self.decisions
        if not (decisions.inferiority or decisions.worst or decisions.target):
            return
        yield "An arm is not superior merely by being the last."
        if decisions.superiority:
            yield "It must meet that rule against dropped arms too, apart from harmful ones."
