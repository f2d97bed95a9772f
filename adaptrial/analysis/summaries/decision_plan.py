"""A protocol's decision rules and their thresholds, as tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from adaptrial.analysis.summaries.endpoint_plan import planned_endpoints, planned_hypotheses
from adaptrial.decisions import GroupSequential, Harm, Superiority
from adaptrial.decisions.criteria import Combined, Criterion
from adaptrial.decisions.rule import DecisionRule
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.step import Step
from adaptrial.protocol import Protocol

_STOPS = "the trial stops"
_AFTER_SUPERIORITY = {"stop": _STOPS, "graduate": "it graduates"}


@dataclass(frozen=True, repr=False, eq=False)
class DecisionPlan:
    """The decision rules, with the thresholds that were used or, for later looks, are planned.

    It is the `plan` of a `TrialConduct` or a `DesignEvaluation`.

    Attributes
    ----------
    protocol : Protocol
        The design in force.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> at.interim(protocol, data.head(150)).conduct.plan.thresholds.iloc[0].tolist()
    [1.0, 150.0, 0.9973]
    """

    protocol: Protocol
    _looks: Sequence[Step] = ()  # that were conducted

    @property
    def is_amended(self) -> bool:
        """Whether any look was conducted under an earlier version of the protocol."""
        return any(step.protocol.fingerprint != self.protocol.fingerprint for step in self._looks)

    @property
    def adapts_from(self) -> int | None:
        """The planned count at which the allocation first adapts. None if it never does."""
        schedule, rule = self.protocol.schedule, self.protocol.allocation
        updates = [
            event.randomized if schedule.by == "randomized" else event.outcomes
            for event in Scheduler.of(self.protocol).planned_events()[:-1]
            if rule.adaptive and (schedule.is_uneven or event.randomized >= rule.burn_in)
        ]
        return min(updates, default=None)

    @property
    def endpoints(self) -> pd.DataFrame:
        """A row for each endpoint, apart from earlier visits.

        Returns
        -------
        pandas.DataFrame
            With `endpoint`, `label`, `role`, `family`, `better`, `timing` and `scale`, and its
            posterior's `model` and `priors` in words.
        """
        return planned_endpoints(self.protocol)

    @property
    def hypotheses(self) -> pd.DataFrame:
        """A row for each hypothesis of a testing order, or of co-primary tests.

        Returns
        -------
        pandas.DataFrame
            With `hypothesis`, such as "H1", its `endpoints` and `arm`, its initial `weight` and
            one-sided `alpha`, and the shares that it `passes` to others once it is rejected.
        """
        return planned_hypotheses(self.protocol)

    @property
    def rules(self) -> pd.DataFrame:
        """A row for each decision rule.

        Returns
        -------
        pandas.DataFrame
            With what it `reads`, whether it `acts` above or below its threshold, its `result`, and
            whether it is `binding`. `combined` is "all" or "any" for a part of a rule that acts
            only if all its parts are met, or if any is, and is blank for a rule that stands alone.
            A nested part's runs from the outside in, as in "any > all (part 2)".
        """
        protocol, named = self.protocol, self.protocol.decisions.named_rules
        combined = chain(*map(_combinations, protocol.decisions.criteria.values()))
        rows = [
            (
                name,
                rule.reads(protocol.outcomes[rule.reads_endpoint], protocol.against_control),
                "above" if rule.acts_above else "below",
                self._consequence(rule),
                rule not in protocol.decisions.loose_rules,
                how,
            )
            for (name, rule), how in zip(named.items(), combined, strict=True)
        ]
        columns = ["rule", "reads", "acts", "result", "binding", "combined"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def thresholds(self) -> pd.DataFrame:
        """Each rule's threshold at each look.

        Returns
        -------
        pandas.DataFrame
            With `look`, its planned `count`, and a column for each rule, which is NaN where it is
            off. Under a testing order, whose levels change, efficacy bounds are all as planned.
        """
        counts = self.protocol.schedule.looks
        by_rule = {
            name: np.array(self._thresholds(name, rule), dtype=float)
            for name, rule in self.protocol.decisions.named_rules.items()
        }
        return pd.DataFrame({"look": np.arange(len(counts)) + 1, "count": counts, **by_rule})

    def _consequence(self, rule: DecisionRule) -> str:
        if isinstance(rule, Superiority):
            then = self.protocol.decisions.on_superiority
            return _AFTER_SUPERIORITY.get(then, "it replaces the control")
        if rule.name == "equivalence" and not self.protocol.against_control:
            return _STOPS
        if isinstance(rule, Harm) and rule.stop:
            return _STOPS
        return "enrollment stops" if rule.name == "expected_success" else "it is dropped"

    def _thresholds(self, name: str, rule: DecisionRule) -> list[float | None]:
        last, thresholds = self.protocol.schedule.last_look, self.protocol.thresholds(rule)
        follows_level = self.protocol.analysis.testing_order and isinstance(rule, GroupSequential)
        for step in self._looks:
            look, own = step.event.look or 0, step.protocol.decisions.named_rules.get(name)
            used = (  # arms with different information have different bounds: this is the first's
                float(each.threshold[each.judged][0])
                for each in step.rule_results
                if each.rule == own and each.judged.any() and not follows_level
            )
            thresholds[look] = next(used, own.threshold(look) if own else None)
        return [*thresholds[:last], None if rule.is_predictive else thresholds[last]]


def _combinations(criterion: Criterion, outer: str = "", place: str = "") -> Iterator[str]:
    """For each of its rules in turn, the combinations that it stands in."""
    if not isinstance(criterion, Combined):
        yield outer
        return
    own = f"{outer} > {criterion.key} ({place})" if outer else criterion.key
    for number, part in enumerate(criterion.parts, start=1):
        yield from _combinations(part, own, f"part {number}")
