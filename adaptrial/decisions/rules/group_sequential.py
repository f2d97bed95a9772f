"""The group-sequential test, as a superiority rule and, if it is two-sided, a rule for harm."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted
from adaptrial.base.spec import Number, Probability, Whole, one_of, spec
from adaptrial.decisions.combination import CombinationPlan
from adaptrial.decisions.rules import sequential
from adaptrial.decisions.rules.inferiority import Inferiority
from adaptrial.decisions.rules.sequential import Gamma, Looks, SequentialRule
from adaptrial.decisions.rules.superiority import FrequentistRule
from adaptrial.decisions.sequential.dunnett import Family
from adaptrial.decisions.sequential.plan import FutilityPlan, SequentialPlan
from adaptrial.decisions.sequential.spending import Function, Shape, Spending
from adaptrial.models import Outcome

MOST_LOOKS = 100
Multiplicity = Literal["dunnett", "bonferroni"]
Statistic = Literal["primary", "classical"]
CoPrimary = Literal["same_look", "any_look"]
DEFAULTS = {
    "sides": 1,
    "multiplicity": "dunnett",
    "statistic": "primary",
    "co_primary": "same_look",
}


@spec
class GroupSequential(SequentialRule, FrequentistRule):
    """A group-sequential test against the control, with an alpha-spending boundary.

    It reads the primary analysis's own test statistic, and uses no prior. Each comparison spends by
    its own observed information, and its last look spends all that is left.

    Parameters
    ----------
    margin : float, optional
        The null hypothesis. On the scale "difference" it is a benefit, so that a negative one tests
        non-inferiority. On a ratio scale it is arm ÷ control. By default it is no effect.
    scale : str, optional
        The margin's scale, one of the outcome's. Only "difference" goes without saying.
    spending : str or sequence of float, default "obrien_fleming"
        A spending function: "obrien_fleming", "pocock", "hwang_shih_decani" or "kim_demets". Or a
        boundary's shape: "wang_tsiatis", "triangular" or "haybittle_peto". Or the cumulative alpha
        at each look, ending at `alpha`.
    alpha : float, default 0.025
        The familywise type I error: one-sided, or of both sides together if `sides` is 2.
    gamma : float, optional
        The parameter γ of the Hwang–Shih–DeCani or the Kim–DeMets function.
    delta : float, optional
        The parameter Δ of the Wang–Tsiatis boundary: 0 is O'Brien and Fleming's, and 0.5 Pocock's.
    sides : 1 or 2, optional
        With 2, half of `alpha` is spent on each side, and an arm that crosses the lower bound is
        dropped as inferior. By default 1.
    looks : sequence of int, optional
        The looks that test for efficacy, counted from 1. By default all.
    multiplicity : "dunnett" or "bonferroni", optional
        How several arms share `alpha`. By default "dunnett", which allows for their correlation
        where the design fixes it. Elsewhere, and with "bonferroni", they split it equally.
    statistic : "primary" or "classical", optional
        By default "primary". "classical" is the unadjusted z, t or log-rank test on all outcomes,
        which is valid only under fixed allocation.
    co_primary : "same_look" or "any_look", optional
        Whether co-primary endpoints must cross their bounds at one look, as by default, or each at
        any look. Either way, each is tested at the whole of `alpha`.

    Notes
    -----
    By the information fraction t, the error spent is

        obrien_fleming     2 Φ(Φ⁻¹(α / 2) / √t)
        pocock             α log(1 + (e − 1) t)
        hwang_shih_decani  α (1 − exp(−γ t)) / (1 − exp(−γ))
        kim_demets         α t^γ

    A shape gives the planned bounds on z up to a constant c, and each look spends what it would
    have spent as planned:

        wang_tsiatis       c t^(Δ − 1/2)
        triangular         c (1 + t) / √t

    "haybittle_peto" has the bound 3 at every interim analysis.

    References
    ----------
    - Lan, K. K. G. and DeMets, D. L. (1983). Discrete sequential boundaries for clinical trials.
      *Biometrika*.
    - Hwang, I. K., Shih, W. J. and De Cani, J. S. (1990). Group sequential designs using a family
      of type I error probability spending functions. *Statistics in Medicine*.
    - Magirr, D., Jaki, T. and Whitehead, J. (2012). A generalized Dunnett test for multi-arm
      multi-stage clinical studies with treatment selection. *Biometrika*.

    Examples
    --------
    >>> import adaptrial as at
    >>> rules = at.Decisions(superiority=at.GroupSequential(spending="pocock", alpha=0.025))
    >>> protocol = at.ready_protocol("group_sequential").replace(decisions=rules)
    >>> "Pocock" in protocol.describe()
    True
    """

    _: KW_ONLY
    spending: Annotated[
        Function | Shape | Sequence[float], sequential.spending_of(Function, Shape)
    ] = "obrien_fleming"
    alpha: Annotated[Probability, Field(ge=1e-8, le=0.5)] = 0.025
    gamma: Gamma | None = None
    delta: Annotated[Number, Field(ge=-0.5, le=1)] | None = None
    sides: Annotated[Whole, Field(ge=1, le=2)] | None = None
    looks: Looks | None = None
    multiplicity: Annotated[Multiplicity, one_of(Multiplicity)] | None = None
    statistic: Annotated[Statistic, one_of(Statistic)] | None = None
    co_primary: Annotated[CoPrimary, one_of(CoPrimary)] | None = None
    # Derived from the protocol: the outcomes or events at each look, and all that sets the bounds.
    planned_counts: tuple[int, ...] = field(default=(), init=False, compare=False, repr=False)
    _plan: Any = field(default=None, init=False, compare=False, repr=False)
    _combination: Any = field(default=None, init=False, compare=False, repr=False)
    _further: Any = field(default=None, init=False, compare=False, repr=False)  # co-primary tests

    side = "efficacy"

    def __post_init__(self) -> None:
        sequential.refuse_probability(self.probability)
        self._check_ratio()
        sequential.check_family(self.spending, self.gamma, alpha=self.alpha)
        if (self.delta is None) == (self.spending == "wang_tsiatis"):
            problem = 'goes with spending = "wang_tsiatis", as in delta = 0. Give both or neither.'
            raise ProtocolError("delta", problem)
        for name, default in DEFAULTS.items():
            if getattr(self, name) == default:
                object.__setattr__(self, name, None)

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        # The key tells this rule from a posterior threshold, so it is written at its default too.
        return {"spending": self.spending, **super().to_table(defaults=defaults)}

    @property
    def test(self) -> Self:
        return self

    def on_endpoint(self, name: str) -> Self:
        """A co-primary endpoint has a test of its own. One that names its endpoint keeps it."""
        own: Self | None = (self._further or {}).get(name)
        return own or self.with_unchecked(endpoint=self.endpoint or name)

    def beside_co_primary(self, tests: Mapping[str, Self]) -> Self:
        return self.with_unchecked(_further=tests)

    @property
    def plan(self) -> SequentialPlan:
        """That of a rule which is part of a protocol."""
        assert isinstance(self._plan, SequentialPlan)
        return self._plan

    @property
    def combination(self) -> CombinationPlan | None:
        """The combination test whose z it reads, if it is part of a protocol that has one."""
        found: CombinationPlan | None = self._combination
        return found

    def combining(self, combination: CombinationPlan | None) -> Self:
        return self.with_unchecked(_combination=combination)

    @property
    def one_sided_alpha(self) -> float:
        return self.alpha / (self.sides or 1)

    @property
    def efficacy(self) -> Spending:
        """Of one side."""
        own, parameter = self.spending, self.delta if self.gamma is None else self.gamma
        each = own if isinstance(own, str) else [spent / (self.sides or 1) for spent in own]
        return sequential.spending(each, self.one_sided_alpha, parameter, self.looks)

    @property
    def lower_side(self) -> "LowerSide | None":
        if self.sides != 2:
            return None
        return LowerSide(endpoint=self.endpoint).with_unchecked(_test=self)

    def planned(
        self,
        counts: Sequence[int],
        family: Family,
        futility: FutilityPlan = None,
        is_binding: bool = False,
        share: float = 1.0,
    ) -> Self:
        """A copy that knows its trial: its outcomes or events at each look, arms and futility.

        `share` is that of alpha which a graph gives it at first.
        """
        fractions = tuple(max(count, 1e-9) / counts[-1] for count in counts)
        if self.combination:  # which allows for the other arms by itself
            fractions, family = self.combination.fractions, Family()
        plan = SequentialPlan(
            fractions, self.efficacy.scaled(share), futility, is_binding, self.sides == 2, family
        )
        return self.with_unchecked(planned_counts=tuple(counts), _plan=plan)

    def one_sided(self) -> "GroupSequential":
        """A test of no effect that spends as the upper side of this one does."""
        family: Any = self.efficacy.family
        return GroupSequential(
            spending=family,
            alpha=self.one_sided_alpha,
            gamma=self.gamma,
            delta=self.delta,
            looks=self.looks,
        )

    def at_one_look(self) -> Self:
        """The same test in a trial with no interim analysis."""
        return self.replace(spending="obrien_fleming", gamma=None, delta=None, looks=None)

    def is_on(self, look: int) -> bool:
        return self.efficacy.is_on(look)

    def describe_test(self, outcome: Outcome) -> str:
        name = self.combination.name if self.combination else "the primary analysis's test"
        if self.statistic == "classical" and outcome.two_sample_test:
            name = f"the {outcome.two_sample_test.name} test"
        if self.benefit(outcome).size == 0:
            return f"{name} against the control"
        return f"{name} that {self.event(outcome, True)}"

    def describe_bound(self) -> str:
        error, family = f"a one-sided α of {self.alpha:g}", self.plan.family
        if self.sides == 2:
            error = f"half of a two-sided α of {self.alpha:g}"
        if (share := self.plan.efficacy.total / self.one_sided_alpha) != 1:
            error = f"an initial share of {share:.4g} of {error}"
        each = ""
        if family.comparisons > 1:
            each = ", split equally between the arms"
            if family.loadings:
                each = f", over {family.comparisons} arms by Dunnett's method"
        return (
            f"the bound that spends {error} by {self.efficacy.describe(self.sides or 1)}{each} "
            f"({self.describe_as_planned()})"
        )

    def check(self, outcome: Outcome, looks: int) -> None:
        if looks > MOST_LOOKS:
            raise ProtocolError("spending", f"is for at most {MOST_LOOKS} looks. Plan fewer.")
        sequential.check_by_look("spending", self.spending, looks)
        if self.looks and self.looks[-1] != looks:
            raise ProtocolError(
                "looks",
                f"ends at {self.looks[-1]}, and the schedule has {counted(looks, 'look')}. Number "
                "the looks that test for efficacy from 1, and include the last.",
            )
        if not self.is_on(looks - 1):
            problem = "leaves nothing for the last look. Spend less before it."
            raise ProtocolError("spending", problem)
        self._check_margin(outcome)
        if self.benefit(outcome).size and self.sides == 2:
            problem = "is not supported in a two-sided test. Use a one-sided one."
            raise ProtocolError("margin", problem)
        if self.benefit(outcome).size and self.statistic == "classical":
            problem = 'is not supported by the classical test. Set statistic = "primary".'
            raise ProtocolError("margin", problem)


@spec
class LowerSide(SequentialRule, Inferiority):
    """The lower side of a two-sided group-sequential test."""

    probability: Any = None
    _test: Any = field(default=None, init=False, compare=False, repr=False)

    side = "harm"

    @property
    def test(self) -> GroupSequential:
        assert isinstance(self._test, GroupSequential)
        return self._test

    def is_on(self, look: int) -> bool:
        return self.test.is_on(look)

    def on_endpoint(self, name: str) -> Self:
        test = self.test.on_endpoint(name)
        return self.with_unchecked(endpoint=test.endpoint, _test=test)

    def describe_bound(self) -> str:
        return "minus the efficacy bound, which spends the other half of α"
