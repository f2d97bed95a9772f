"""The protocol itself."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import PlainValidator

from adaptrial.allocation import RULES, AllocationRule, Custom, Fixed, Minimization
from adaptrial.allocation.allocator import Allocator
from adaptrial.allocation.restriction import PermutedBlocks, Restriction
from adaptrial.base.arrays import Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.files import write_text
from adaptrial.base.spec import (
    Frozen,
    FrozenMap,
    Name,
    Spec,
    from_table,
    from_tagged,
    inside,
    read_list,
    refusal,
    spec,
    table,
)
from adaptrial.decisions import Decisions, GroupSequential, Superiority
from adaptrial.decisions.combination import CombinationPlan
from adaptrial.decisions.multiplicity.hypotheses import MultipleTest
from adaptrial.decisions.prose import RuleProse
from adaptrial.decisions.rule import DecisionRule
from adaptrial.decisions.status import REASONS
from adaptrial.models import Outcome, Stage
from adaptrial.models.adjustment import Adjustment
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.model import Model
from adaptrial.models.priors import Prior
from adaptrial.models.statistics import Statistics
from adaptrial.models.truth.scenario import Truth
from adaptrial.models.user_function import UserFunction
from adaptrial.protocol import (
    allocating,
    checks,
    columns,
    combination,
    finished,
    modeling,
    prose,
    restrictions,
    spending,
    structures,
)
from adaptrial.protocol.about import About
from adaptrial.protocol.analysis import Analysis
from adaptrial.protocol.arm import Arm, check_arms, read_arms
from adaptrial.protocol.data_map import DataMap
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.endpoints.endpoint import Endpoint, read_endpoints, read_outcome
from adaptrial.protocol.endpoints.primary_path import Influences
from adaptrial.protocol.endpoints.views import resized, view_of
from adaptrial.protocol.multiplicity import planning
from adaptrial.protocol.multiplicity.boundaries import boundary_frame
from adaptrial.protocol.scenarios import joint_truth
from adaptrial.protocol.scenarios.scenario import Scenario
from adaptrial.protocol.schedule import Schedule
from adaptrial.protocol.storage import toml_file
from adaptrial.protocol.storage.canonical import canonical_form
from adaptrial.protocol.storage.short_form import short_form

if TYPE_CHECKING:
    import pandas as pd


def _allocation(value: Any) -> AllocationRule:
    is_default = isinstance(value, Mapping) and value.keys() <= {"ratios", "block_size", "strata"}
    return from_tagged(AllocationRule, RULES, {"rule": "fixed", **value} if is_default else value)


def _stages(value: Any) -> tuple[Stage, ...] | None:
    stages = enumerate(read_list(value, "a list, with a [[stages]] table for each"), start=2)
    return tuple(inside(f"stage {n}", from_table, Stage, each) for n, each in stages) or None


@spec
class Protocol(Spec):
    """A trial's design.

    The same object drives its simulation, each interim analysis and the final analysis. It is
    frozen, and is checked as it is built. A table (a `dict`) may stand for any part, as in a TOML
    file.

    Parameters
    ----------
    name : str, default "Untitled trial"
        For reports. It enters the fingerprint.
    outcome : outcome family
        The primary endpoint and its model, such as `Binary` or `TimeToEvent`.
    endpoints : sequence of Endpoint, optional
        Further endpoints: co-primary, secondary, safety and early ones.
    arms : sequence of Arm or str
        The treatment arms, in order. `{"doses": [0, 1, 3]}` names each by its dose.
    stages : sequence of Stage, optional
        The later randomizations of a sequential multiple assignment randomized trial (SMART).
    allocation : allocation rule, optional
        Such as `Thompson` or `TopTwo`. By default equal randomization, `Fixed()`, or with no
        schedule any constant ratio.
    schedule : Schedule, optional
        When the interim and final analyses (the looks) are conducted. With none, the protocol is
        that of a finished trial with one analysis, whose size `analyze` takes from the data.
    decisions : Decisions, optional
        The rules that close arms and stop the trial. By default there are none.
    analysis : Analysis, optional
        The prespecified final analysis. By default `Analysis()`.
    about : About, optional
        Text for reports. By default there is none.
    data : DataMap, optional
        How data files are read. By default their columns have this package's names.
    scenarios : mapping of str to Scenario, optional
        The truths under which it is simulated. By default there are none.

    Raises
    ------
    ProtocolError
        If a field is misspelled or out of range, or if two features are not supported together.

    References
    ----------
    - US Food and Drug Administration (2019). *Adaptive Designs for Clinical Trials of Drugs and
      Biologics: Guidance for Industry*.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.Protocol(
    ...     arms=[at.Arm("placebo", control=True), "drug"],
    ...     outcome=at.Binary(better="higher"),
    ...     schedule=at.Schedule(looks=[50, 100]),
    ...     decisions=at.Decisions(superiority=0.99),
    ... )
    >>> at.Protocol.from_toml(protocol.to_toml()) == protocol
    True
    """

    _: dataclasses.KW_ONLY
    name: Name = "Untitled trial"
    outcome: Annotated[Outcome, PlainValidator(read_outcome)]
    endpoints: Annotated[Sequence[Endpoint], PlainValidator(read_endpoints)] | None = None
    arms: Annotated[Sequence[Arm], PlainValidator(read_arms)]
    stages: Annotated[Sequence[Stage], PlainValidator(_stages)] | None = None
    allocation: Annotated[AllocationRule, PlainValidator(_allocation)] = dataclasses.field(
        default_factory=Fixed
    )
    schedule: Annotated[Schedule, PlainValidator(finished.read_schedule)] = dataclasses.field(
        default_factory=finished.no_schedule
    )
    decisions: Annotated[Decisions, table(Decisions)] = dataclasses.field(default_factory=Decisions)
    analysis: Annotated[Analysis, table(Analysis)] = dataclasses.field(default_factory=Analysis)
    about: Annotated[About, table(About)] = dataclasses.field(default_factory=About)
    data: Annotated[DataMap, table(DataMap)] = dataclasses.field(default_factory=DataMap)
    scenarios: Annotated[Mapping[Name, Annotated[Scenario, table(Scenario)]], Frozen] = FrozenMap(
        {}
    )
    before_reestimation: Annotated["Protocol | None", PlainValidator(lambda value: value)] = (
        dataclasses.field(default=None, init=False, compare=False, repr=False)
    )

    def __post_init__(self) -> None:
        finished.check(self)
        object.__setattr__(self, "allocation", finished.allocation_of(self))
        object.__setattr__(self, "schedule", self.schedule.suited_to(self.outcome.follow_up))
        for name, value in zip(("schedule", "endpoints"), visits.with_visits(self), strict=True):
            object.__setattr__(self, name, value)
        check_arms(self.arms, self.decisions.compare)
        object.__setattr__(self, "decisions", self.decisions.with_roles(self.roles))
        object.__setattr__(self, "decisions", spending.planned(self))
        checks.check(self)

    def _fields(self) -> dict[str, Any]:
        return {**Spec._fields(self), "endpoints": visits.declared(self.endpoints)}

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        fields = Spec.to_table(self, defaults=defaults)
        if not self.schedule.is_planned:
            del fields["schedule"]
        return fields

    @classmethod
    def load(cls, path: str | PathLike[str], *, model: Callable[..., Any] | None = None) -> Self:
        """Read a protocol from a TOML file.

        Parameters
        ----------
        path : str or path
            The file.
        model : callable, optional
            The PyMC model or allocation rule of your own that the file names. A file never loads
            code.

        Returns
        -------
        Protocol
        """
        try:
            protocol = cls.from_toml(toml_file.read_text(Path(path)))
            return protocol if model is None else protocol.with_model(model)
        except ProtocolError as error:
            raise error.in_file(str(path)) from None

    def with_model(self, function: Callable[..., Any]) -> Self:
        """With the function that the protocol names, if its source is still the one recorded."""
        named = self.user_function
        if named is None:
            problem = "a model was passed, but the protocol names none. Name it here, or pass none."
            raise ProtocolError("outcome.pymc_model", problem)
        if isinstance(self.allocation, Custom):
            bound = inside("allocation.function", named.bound_to, function)
            return self.replace(allocation=self.allocation.replace(function=bound))
        bound = inside("outcome.pymc_model", named.bound_to, function)
        return self.replace(outcome=self.outcome.replace(pymc_model=bound))

    @property
    def user_function(self) -> UserFunction | None:
        """The PyMC model or the allocation rule that it names."""
        rule = self.allocation
        return rule.function if isinstance(rule, Custom) else self.outcome.pymc_model

    @classmethod
    def given(cls, protocol: Any, *, needs_schedule: bool = True) -> Self:
        """An argument that should be a protocol."""
        if not isinstance(protocol, cls):
            raise refusal("a Protocol, as from Protocol.load(path)", protocol).within("protocol")
        if needs_schedule:
            finished.require_schedule(protocol)
        return protocol

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """Read a protocol from TOML text.

        Parameters
        ----------
        text : str
            As in a protocol's file.

        Returns
        -------
        Protocol
        """
        return cls(**toml_file.from_toml(text))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a TOML file that loads as an equal protocol.

        Parameters
        ----------
        path : str or path
            The file, which ends in .toml.
        overwrite : bool, default False
            Whether to replace a file that exists.
        """
        write_text(Path(path), self.to_toml(), overwrite=overwrite)

    def to_toml(self, *, defaults: bool = False) -> str:
        """Write the protocol as TOML text.

        Parameters
        ----------
        defaults : bool, default False
            Whether to spell out every default, so that a later version reads the same design.

        Returns
        -------
        str
        """
        return toml_file.to_toml(self.to_table(defaults=defaults))

    def canonical(self) -> dict[str, Any]:
        """The design with every default spelled out, of which the fingerprint is taken.

        A field that is None is left out, and a field that is added later must default to None. So a
        new feature cannot change the fingerprint of a protocol that does not use it. An option that
        keeps the default of an earlier format is left out too, as is a field for several endpoints
        that only repeats its default.

        Returns
        -------
        dict
        """
        return canonical_form(short_form(self))

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 hash of the canonical form. Scenarios, `data` and `about` are no part of it.

        Returns
        -------
        str
        """
        return toml_file.fingerprint(self.canonical())

    def describe(self) -> str:
        """The design in plain prose.

        Returns
        -------
        str
            A paragraph each on the arms and looks, the model, allocation, decisions and the
            analysis.
        """
        return "\n\n".join(prose.paragraphs(self))

    def notes(self) -> list[str]:
        """What is allowed in this design, but may not be what its author expects.

        Returns
        -------
        list of str
        """
        return list(prose.notes(self))

    def boundaries(
        self,
        endpoint: str | None = None,
        *,
        alpha: float | None = None,
        information: Sequence[float] | None = None,
    ) -> "pd.DataFrame":
        """The planned bounds of a group-sequential test.

        Parameters
        ----------
        endpoint : str, optional
            A co-primary endpoint, or one in the testing order. By default the superiority rule's.
        alpha : float, optional
            One hypothesis's one-sided level under a testing order. By default the least initial
            level that the endpoint has on any arm or, with none, an arm's equal share of alpha.
        information : sequence of float, optional
            Its information fraction at each look up to its last test. By default it grows in step
            with the primary endpoint's, and reaches any `events` that are planned at its last test.

        Returns
        -------
        pandas.DataFrame
            A row for each `look`, with its `planned` count and `information_fraction`; the
            `efficacy_bound` and `futility_bound` on z, and as the nominal one-sided p-values
            `efficacy_p` and `futility_p`; and the cumulative `alpha_spent` and `beta_spent`. A
            bound that a look does not have is NaN. Co-primary tests add the `endpoint`, and a
            testing order that and `alpha`. Under other rules, the default table is empty.
        """
        return boundary_frame(self, endpoint, alpha, information)

    @property
    def rule_prose(self) -> RuleProse:
        return RuleProse(self.decisions, self.outcomes, self.labels, self.against_control)

    def in_words(self, decision: str) -> str:
        """A status or a reason, as a reader should see it under this protocol's margin."""
        if self.rule_prose.is_non_inferiority:
            decision = decision.replace("superior", "non-inferior")
        return decision.replace("_", " ")

    def action(self, decision: str) -> str:
        """What a look's decision calls for."""
        return prose.action(self, decision)

    def ends_by_graduation(self, decision: str) -> bool:
        return decision == "superiority" and self.decisions.on_superiority == "graduate"

    def thresholds(self, rule: DecisionRule) -> list[float | None]:
        """As planned, at each look."""
        return [rule.threshold(look) for look in range(len(self.schedule.looks))]

    def counted(self, count: int) -> str:
        """With the unit of its looks."""
        schedule = self.schedule
        return f"{count:,} {self.outcome.unit if schedule.by == 'time' else schedule.unit}"

    def __str__(self) -> str:
        return self.describe()

    @cached_property
    def arm_names(self) -> tuple[str, ...]:
        """The arms' names, in order.

        Returns
        -------
        tuple of str
        """
        return tuple(arm.name for arm in self.arms)

    @cached_property
    def model(self) -> Model:
        structure = structures.structure_of(self)
        controls, has_updates = self.decisions.controls, bool(self.allocation.update_every)
        model = modeling.build(self.outcome, self.arms, self.schedule, controls, has_updates)
        return structure.applied_to(model)

    @property
    def endpoint_names(self) -> tuple[str, ...]:
        """The endpoints' names in order, beginning with "outcome", the primary endpoint's.

        Returns
        -------
        tuple of str
        """
        return tuple(self.roles)

    @cached_property
    def roles(self) -> ByEndpoint[str]:
        further = {each.name: each.role for each in self.endpoints or ()}
        return ByEndpoint({PRIMARY_ENDPOINT: "primary", **further})

    @cached_property
    def primary_endpoints(self) -> Sequence[str]:
        return tuple(name for name, role in self.roles.items() if role == "primary")

    @cached_property
    def further_views(self) -> Mapping[str, "Protocol"]:
        """See `endpoints.views`."""
        return {each.name: view_of(self, each) for each in self.endpoints or ()}

    @property
    def views(self) -> ByEndpoint["Protocol"]:
        """For each endpoint, a protocol whose `outcome` it is. The primary's is this one."""
        return ByEndpoint({PRIMARY_ENDPOINT: self, **self.further_views})

    def for_endpoint(self, name: str) -> "Protocol":
        return self if name == PRIMARY_ENDPOINT else self.further_views[name]

    @property
    def outcomes(self) -> ByEndpoint[Outcome]:
        return self.views.map(lambda view: view.outcome)

    @property
    def allocation_endpoint(self) -> str:
        """The name of that which the allocation reads."""
        name = self.allocation.endpoint
        return name if name and name in self.further_views else PRIMARY_ENDPOINT

    def label_of(self, endpoint: str) -> str:
        """What reports call an endpoint."""
        usual = "the primary endpoint" if endpoint == PRIMARY_ENDPOINT else endpoint
        return self.for_endpoint(endpoint).outcome.label or usual

    @property
    def labels(self) -> Mapping[str, str]:
        return {name: self.label_of(name) for name in self.endpoint_names}

    @property
    def wait(self) -> float | None:
        """For its outcome: the delay or the lag, or None if that is a time to an event."""
        return self.outcome.follow_up.wait(self.schedule)

    @cached_property
    def tests(self) -> ByEndpoint[GroupSequential]:
        """Of each endpoint that a spending test or the testing order reads."""
        return planning.tests_of(self)

    @cached_property
    def tests_scores(self) -> bool:
        """Whether looks test the primary analysis's scores. A view has its trial's answer."""
        return self.decisions.reads_primary_score or self.analysis.testing_order is not None

    @cached_property
    def multiple_test(self) -> MultipleTest | None:
        """That of its testing order, or of co-primary endpoints under alpha spending."""
        return planning.multiple_test_of(self)

    @property
    def is_per_participant(self) -> bool:
        """Whether participants who enter together can have different propensities."""
        return self.model.structure.is_per_participant

    @property
    def lacks_positivity(self) -> bool:
        """Whether its rule gives some open arm no chance at all."""
        return self.allocation.excludes and not self.has_floors

    @property
    def can_bootstrap(self) -> bool:
        """Whether resimulating it at its arms' means shows the bias of their estimates."""
        if self.outcome.visit_names or Influences.of(self).why_no_bootstrap:
            return False
        return not (self.is_per_participant or self.lacks_positivity or self.combination)

    @property
    def has_floors(self) -> bool:
        return allocating.has_floors(self)

    @property
    def priors(self) -> tuple[Prior, ...]:
        """Each arm's own prior, or else the outcome's, or else the default."""
        return self.model.priors

    def truth(self, scenario: Scenario) -> Truth:
        return joint_truth.primary_truth(self, scenario)

    def truths(self, scenario: Scenario) -> ByEndpoint[Truth]:
        """Each endpoint's, over the covariates of all."""
        return joint_truth.truths(self, scenario)

    @property
    def scale(self) -> str:
        """Of the primary analysis."""
        return self.analysis.scale or self.analysis.estimator().scales(self.outcome)[0]

    @property
    def predictors(self) -> Sequence[str]:
        """The covariates of the augmented estimators."""
        return self.analysis.covariates or self.outcome.covariates or ()

    @property
    def adjustment(self) -> Adjustment:
        """The covariates and strata of the primary analysis. Each is one of the rows' variables."""
        return Adjustment() if self.analysis.adjust is False else self.declared_adjustment

    @property
    def declared_adjustment(self) -> Adjustment:
        """What it would be adjusted for."""
        strata = tuple(self.allocation.strata or ())
        others = tuple(name for name in self.predictors if name not in strata)
        return Adjustment(others, strata, isinstance(self.allocation, Minimization))

    @property
    def covariates(self) -> Sequence[str]:
        """Every covariate that the data must contain, with the model's first.

        Returns
        -------
        sequence of str
        """
        own, strata = self.outcome.covariates or (), self.allocation.strata or ()
        further = (name for view in self.further_views.values() for name in view.covariates)
        return tuple(dict.fromkeys([*own, *self.predictors, *strata, *further]))

    @property
    def described(self) -> Sequence[str]:
        """The baseline columns that are no covariates. The data need not have them."""
        listed = dict.fromkeys([*(self.data.baseline or ()), *self.analysis.baseline_columns])
        return tuple(name for name in listed if name not in self.covariates)

    @property
    def categorical(self) -> Sequence[str]:
        """The covariates that are categories even if they are numbered."""
        listed = (name for outcome in self.outcomes.values() for name in outcome.categorical or ())
        return (*listed, *(self.allocation.strata or ()))

    @property
    def categories(self) -> Mapping[str, Sequence[str] | None]:
        """Those of each of them, if any endpoint lists them."""
        outcomes = self.outcomes.values()
        return {
            name: next(filter(None, (outcome.categories(name) for outcome in outcomes)), None)
            for name in self.categorical
        }

    @cached_property
    def restrictions(self) -> tuple[Restriction, ...]:
        return restrictions.restrictions(self)

    @property
    def permuted_blocks(self) -> PermutedBlocks | None:
        """Those that serve while the allocation ratio is fixed."""
        return next((each for each in self.restrictions if isinstance(each, PermutedBlocks)), None)

    @property
    def needs_participants(self) -> bool:
        """Whether a simulation needs each participant, whatever the model."""
        return bool(self.covariates or self.allocation.block_size)

    @cached_property
    def column_names(self) -> Mapping[str, str]:
        """What the user's files call each column that has a meaning."""
        return columns.names_in_files(self)

    @cached_property
    def contrasts(self) -> list[tuple[int, int]]:
        """Each arm against the control or, with no control, the lowest dose or each earlier arm.

        An arm that is switched off is in none.
        """
        arms = np.flatnonzero(~self.allocation.switched_off(self.arm_names)).tolist()
        control = self.model.reference
        if control is None and self.outcome.curve:
            control = min(arms, key=lambda k: self.arms[k].dose or 0)
        if control is None:
            return [(arm, versus) for arm in arms for versus in arms if versus < arm]
        return [(arm, control) for arm in arms if arm != control]

    @property
    def control(self) -> str | None:
        return next((arm.name for arm in self.arms if arm.control), None)

    @property
    def is_control(self) -> Mask:
        return np.array([arm.control for arm in self.arms])

    @property
    def is_late(self) -> Mask:
        return np.array([arm.opens_at is not None for arm in self.arms])

    @cached_property
    def is_platform(self) -> bool:
        return bool(self.is_late.any())

    @property
    def claims_superiority(self) -> bool:
        """Among all arms the last that is left is superior, if the others lost on its endpoint."""
        decisions = self.decisions
        drops = (decisions.inferiority or decisions.worst) and not self.against_control
        return bool(decisions.superiority or (drops and decisions.drops_imply_superiority))

    @property
    def reasons(self) -> list[str]:
        """For which its trials may be reported to end."""
        return [name for name in REASONS[1:] if name != "harm" or self.decisions.harm]

    @property
    def superiority_margin(self) -> float:
        """As a benefit, so it is below 0 for non-inferiority. It is 0 if there is none."""
        rule = self.decisions.rule(Superiority)
        return rule.benefit(self.outcome).size if rule else 0.0

    @cached_property
    def is_frequentist(self) -> bool:
        """Whether neither its allocation nor its decisions read a posterior."""
        return self.decisions.has_frequentist_rule and not self.posterior_endpoints

    @cached_property
    def posterior_endpoints(self) -> frozenset[str]:
        """Those whose posterior the allocation or a decision may read."""
        rules = (r for r in self.decisions.rules if r.reads_posterior and not r.is_predictive)
        read = {rule.reads_endpoint for rule in rules}
        return frozenset(read | {self.allocation_endpoint} if self.allocation.adaptive else read)

    @property
    def projects_to_last_look(self) -> bool:
        """Whether its looks act on a projection to the last look."""
        return bool(self.has_own_size or self.decisions.predictive)

    @property
    def has_own_size(self) -> bool:
        """Whether a trial may come to its last look at a sample size that its data have set."""
        return bool(self.as_planned.schedule.resize or self.decisions.expected_success)

    @cached_property
    def combination(self) -> CombinationPlan | None:
        """The combination test that decides or, after unblinded re-estimation, that is reported."""
        return combination.plan_of(self)

    def resized(self, size: int) -> "Protocol":
        """As a re-estimation leaves it: with its last look at this size, and the same identity."""
        return resized(self, size)

    @property
    def as_planned(self) -> "Protocol":
        return self.before_reestimation or self

    @property
    def against_control(self) -> bool:
        """Whether decisions compare each arm with the control, rather than with all others."""
        return self.decisions.compare != "best" and any(arm.control for arm in self.arms)

    @cached_property
    def no_outcomes(self) -> Statistics:
        """The sums of one trial, before it has any outcome."""
        return self.outcome.summarize(np.empty(0), np.empty(0, int), (1, len(self.arms)))

    @cached_property
    def allocator(self) -> Allocator:
        return allocating.allocator(self)

    @cached_property
    def later_allocators(self) -> list[Allocator]:
        return allocating.later_allocators(self)
