"""A protocol's decision rules, taken together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar, cast

from pydantic import PlainValidator

from adaptrial.base.spec import Spec, from_table, one_of, spec, table
from adaptrial.decisions.combination import Combination, CombinationPlan
from adaptrial.decisions.criteria import AllOf, AnyOf, Criterion, mapped, on_endpoints, rules_in
from adaptrial.decisions.reading import criterion_of
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.rules.equivalence import Equivalence
from adaptrial.decisions.rules.expected_success import ExpectedSuccess
from adaptrial.decisions.rules.futility import Futility
from adaptrial.decisions.rules.group_sequential import GroupSequential
from adaptrial.decisions.rules.harm import Harm
from adaptrial.decisions.rules.inferiority import Inferiority
from adaptrial.decisions.rules.predictive import Predictive
from adaptrial.decisions.rules.sequential_futility import SequentialFutility
from adaptrial.decisions.rules.superiority import FrequentistRule, Superiority
from adaptrial.decisions.rules.target import Target
from adaptrial.decisions.rules.worst import Worst
from adaptrial.decisions.sequential.dunnett import Family
from adaptrial.decisions.treatment_selection import Select
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint

Rule = TypeVar("Rule", bound=DecisionRule)
Compare = Literal["best", "control"]
OnSuperiority = Literal["stop", "graduate", "replace_control"]
Controls = Literal["concurrent", "all"]
Shorthand = AllOf | AnyOf | float | Sequence[float] | Mapping[str, Any] | None


def _combination(value: Any) -> Combination | bool | None:
    return value if value is None or isinstance(value, bool) else from_table(Combination, value)


@spec
class Decisions(Spec):
    """The rules that close arms and stop the trial at its looks.

    Each rule is optional. A number, or a list with one for each look, is short for the rule with
    that threshold. `AllOf` and `AnyOf` combine several rules of one kind.

    Parameters
    ----------
    compare : "control" or "best", optional
        Whether an arm is compared with the control, or with every other active arm. By default with
        the control, if there is one.
    superiority : Superiority, GroupSequential, BestArm or float, optional
        Declares an arm superior.
    inferiority : Inferiority or float, optional
        Drops an arm that is unlikely to be better.
    equivalence : Equivalence or mapping, optional
        Declares arms equivalent within a margin.
    futility : Futility, BetaSpending, FutilityBound or float, optional
        Drops an arm that is likely to fall short of a margin against the control, or that crosses
        the lower bound of a group-sequential test.
    predictive : Predictive or float, optional
        Drops an arm with a low predictive probability of success.
    expected_success : ExpectedSuccess or float, optional
        Stops enrollment if the final analysis is likely to succeed with those already enrolled.
    worst : Worst or float, optional
        Drops an arm that is likely to be the worst.
    target : Target or mapping, optional
        Drops an arm that is unlikely to reach a target value.
    harm : Harm or float, optional
        Closes an arm that is likely to be harmful, usually on a safety endpoint.
    select : Select or mapping, optional
        Keeps the most promising arms at an interim analysis, under a closed combination test.
    combination : Combination, mapping or bool, optional
        Whether a group-sequential test is a closed combination test, or its options. By default it
        is one under `select`, and under re-estimation by conditional power.
    on_superiority : "stop", "graduate" or "replace_control", default "stop"
        Against a control, whether a superior arm stops the trial, closes as a success, or becomes
        the control.
    controls : "concurrent" or "all", optional
        The controls with which an arm that opens late is compared. By default the concurrently
        randomized ones.

    References
    ----------
    - Berry, S. M., Carlin, B. P., Lee, J. J. and Müller, P. (2010). *Bayesian Adaptive Methods for
      Clinical Trials*. CRC Press.

    Examples
    --------
    >>> import adaptrial as at
    >>> futility = {"probability": 0.9, "margin": 0.03}
    >>> rules = at.Decisions(superiority=[False, 0.98], futility=futility)
    >>> rules.futility == at.Futility(0.9, margin=0.03)
    True
    """

    _: KW_ONLY
    compare: Annotated[Compare, one_of(Compare)] | None = None
    superiority: Annotated[Superiority | Shorthand, criterion_of(Superiority)] = None
    inferiority: Annotated[Inferiority | Shorthand, criterion_of(Inferiority)] = None
    equivalence: Annotated[Equivalence | Shorthand, criterion_of(Equivalence)] = None
    futility: Annotated[Futility | Shorthand, criterion_of(Futility)] = None
    predictive: Annotated[Predictive | Shorthand, criterion_of(Predictive)] = None
    expected_success: Annotated[ExpectedSuccess | Shorthand, criterion_of(ExpectedSuccess)] = None
    worst: Annotated[Worst | Shorthand, criterion_of(Worst)] = None
    target: Annotated[Target | Shorthand, criterion_of(Target)] = None
    harm: Annotated[Harm | Shorthand, criterion_of(Harm)] = None
    select: Annotated[Select | Mapping[str, Any], table(Select)] | None = None
    combination: Annotated[
        Combination | Mapping[str, Any] | bool | None, PlainValidator(_combination)
    ] = None
    on_superiority: Annotated[OnSuperiority, one_of(OnSuperiority)] = "stop"
    controls: Annotated[Controls, one_of(Controls)] | None = None
    _roles: Any = field(default=None, init=False, compare=False, repr=False)  # from the protocol

    @property
    def roles(self) -> ByEndpoint[str]:
        """Those of its protocol's endpoints."""
        return self._roles or ByEndpoint.of("primary")

    def with_roles(self, roles: ByEndpoint[str]) -> Self:
        return self.with_unchecked(_roles=roles)

    def with_unchecked(self, **changes: object) -> Self:
        new = Spec.with_unchecked(self, **changes)
        vars(new).pop("criteria", None)
        return new

    @property
    def stated(self) -> dict[str, Criterion]:
        """By the kind's name, as the protocol gives them."""
        return {name: each for name, each in self._fields().items() if isinstance(each, Criterion)}

    @cached_property
    def criteria(self) -> Mapping[str, Criterion]:
        """The same as a look applies them, with the lower side of a two-sided test."""
        names = dict.fromkeys(["superiority", "inferiority", *self.stated])
        return {name: found for name in names if (found := self._applied(name))}

    @property
    def rules(self) -> list[DecisionRule]:
        """Every part of those. Each reads one endpoint, and several may be of one kind."""
        return [rule for criterion in self.criteria.values() for rule in rules_in(criterion)]

    @property
    def named_rules(self) -> dict[str, DecisionRule]:
        """The same, each by a name of its own, such as "futility" or "harm (bleeding)"."""
        found: dict[str, DecisionRule] = {}
        for kind, criterion in self.criteria.items():
            rules = rules_in(criterion)
            read = [rule.reads_endpoint for rule in rules]
            for number, (rule, name) in enumerate(zip(rules, read, strict=True), start=1):
                own = name if read.count(name) == 1 else f"{name}, part {number}"
                found[kind if read == [PRIMARY_ENDPOINT] else f"{kind} ({own})"] = rule
        return found

    def criterion(self, cls: type[DecisionRule]) -> Criterion | None:
        """What a look applies for this kind, with a rule for each endpoint that is read."""
        return self.criteria.get(cls.name)

    def _applied(self, name: str) -> Criterion | None:
        stated: Criterion | None = getattr(self, name)
        if not stated and name == "inferiority" and isinstance(self.superiority, GroupSequential):
            stated = self.superiority.lower_side
        return stated and mapped(stated, lambda rule: on_endpoints(rule, self.roles))

    def parts(self, cls: type[Rule]) -> list[Rule]:
        """The `rules` of a kind that is stated."""
        return cast(list[Rule], rules_in(getattr(self, cls.name) and self.criterion(cls)))

    def rule(self, cls: type[Rule]) -> Rule | None:
        """The first of those that reads the primary endpoint. It may not decide by itself."""
        return next((r for r in self.parts(cls) if r.reads_endpoint == PRIMARY_ENDPOINT), None)

    def leading(self, cls: type[Rule]) -> Rule | None:
        """The same, or else the first on another endpoint."""
        return self.rule(cls) or next(iter(self.parts(cls)), None)

    def is_plain(self, cls: type[DecisionRule]) -> bool:
        """Whether `rule` is all there is of this kind."""
        return self.read_by(cls) in ([], [PRIMARY_ENDPOINT])

    def read_by(self, cls: type[DecisionRule]) -> list[str]:
        """The endpoint of each of its `parts`."""
        return [rule.reads_endpoint for rule in self.parts(cls)]

    @property
    def read_by_any(self) -> set[str]:
        """The endpoints of all its `rules`, at whichever looks those are on."""
        return {rule.reads_endpoint for rule in self.rules}

    def endpoints_read(self, look: int) -> set[str]:
        """By the rules that are on at this look."""
        if len(self.roles) == 1:
            return {PRIMARY_ENDPOINT}
        read = [rule for rule in self.rules if rule.is_on(look)]
        if any(rule.is_predictive for rule in read):
            read += self.parts(Superiority)
        return {rule.reads_endpoint for rule in read}

    def with_each(self, cls: type[Rule], change: Callable[[Rule], DecisionRule]) -> Self:
        """With every stated rule of this kind changed, as to move all its thresholds together."""
        stated = self.stated.get(cls.name)
        changed = self.replace(**{cls.name: stated and mapped(stated, change)})
        return changed.with_roles(self.roles)

    @property
    def has_plain_superiority(self) -> bool:
        """Whether superiority, if it is tested, is by one rule on the primary endpoint alone."""
        return self.is_plain(Superiority)

    @property
    def drops_imply_superiority(self) -> bool:
        """Whether an arm whose rivals are all dropped has beaten them on all that a claim needs."""
        claim = self.read_by(Superiority)
        claim = claim or [name for name, role in self.roles.items() if role == "primary"]
        drops = *self.parts(Inferiority), *self.parts(Worst), *self.parts(Target)
        return len(claim) == 1 and all(rule.reads_endpoint in claim for rule in drops)

    @property
    def has_frequentist_rule(self) -> bool:
        """Whether superiority is decided by a statistic of the data, and not by the posterior."""
        return isinstance(self.superiority, FrequentistRule)

    @property
    def reads_primary_score(self) -> bool:
        """Whether it has a group-sequential test on the primary analysis's own statistic."""
        return isinstance(self.superiority, GroupSequential) and not self.superiority.statistic

    @property
    def selection(self) -> Select | None:
        return self.select if isinstance(self.select, Select) else None

    @property
    def closed_test(self) -> CombinationPlan | None:
        """The combination test, if that is what decides superiority."""
        rule = self.superiority
        return rule.combination if isinstance(rule, GroupSequential) else None

    @property
    def loose_rules(self) -> list[DecisionRule]:
        """Those that a real trial may overrule."""
        return [r for r in self.rules if isinstance(r, Futility | Harm) and not r.binding]

    def planned(
        self,
        test: GroupSequential,
        co_primary: Mapping[str, GroupSequential],
        counts: Sequence[int],
        family: Family,
        share: float,
    ) -> Self:
        """With the plan of its group-sequential test, in each rule that reads that."""
        futility = self.futility if isinstance(self.futility, SequentialFutility) else None

        def planned(own: GroupSequential) -> GroupSequential:
            if futility and (futility.endpoint in (None, own.reads_endpoint) or not co_primary):
                plan = futility.plan(len(counts))
                return own.planned(counts, family, plan, futility.binding, share)
            return own.planned(counts, family, share=share)

        further = {name: planned(own) for name, own in co_primary.items()}
        test = planned(test).beside_co_primary(further)
        return self.with_unchecked(
            superiority=test, futility=futility.beside(test) if futility else self.futility
        )
