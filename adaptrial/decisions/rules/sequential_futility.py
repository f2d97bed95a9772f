"""Futility by a lower bound on the z of the group-sequential test."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator

from adaptrial.base.errors import Problems, ProtocolError
from adaptrial.base.prose import counted
from adaptrial.base.spec import Number, Probability, inside, parse, pick, spec
from adaptrial.decisions.rules import sequential
from adaptrial.decisions.rules.futility import Futility
from adaptrial.decisions.rules.group_sequential import GroupSequential
from adaptrial.decisions.rules.sequential import Gamma, Looks, SequentialRule
from adaptrial.decisions.sequential.plan import FutilityPlan
from adaptrial.decisions.sequential.spending import Function, Spending
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT


@spec
class SequentialFutility(SequentialRule, Futility):
    """A lower bound on the z of the group-sequential test, at interim analyses.

    Parameters
    ----------
    probability : None, optional
        Not used.
    margin : None, optional
        Not supported: the margin is the superiority rule's.
    scale : None, optional
        Not supported.
    binding : bool, default False
        Whether a real trial must follow the rule. If so, the efficacy bounds count on it, and are
        lower. A simulation always follows it.
    """

    probability: Any = None
    _test: Any = field(default=None, init=False, compare=False, repr=False)

    side = "futility"

    def __post_init__(self) -> None:
        sequential.refuse_probability(self.probability)
        if self.margin is not None or self.scale is not None:
            raise ProtocolError("margin", "is that of the superiority rule. Remove it here.")

    @property
    def test(self) -> GroupSequential:
        assert isinstance(self._test, GroupSequential)
        return self._test

    def beside(self, test: GroupSequential) -> Self:
        return self.with_unchecked(_test=test.on_endpoint(self.endpoint) if self.endpoint else test)

    @property
    def reads_endpoint(self) -> str:
        return self._test.reads_endpoint if self._test else super().reads_endpoint

    def on_endpoint(self, name: str) -> Self:
        return self.with_unchecked(endpoint=name, _test=self._test and self.test.on_endpoint(name))

    @abstractmethod
    def plan(self, looks: int) -> FutilityPlan:
        """What the test's plan needs to know of this rule."""

    def is_on(self, look: int) -> bool:
        return self.test.plan.has_futility(look)

    def event(self, outcome: Outcome, against_control: bool) -> str:
        return "it will not pass the group-sequential test"

    def check(self, outcome: Outcome, looks: int) -> None:
        if self.binding and self.test.sides == 2:
            raise ProtocolError("binding", "is not supported in a two-sided test. Remove it.")
        if not any(map(self.is_on, range(looks))):
            raise ProtocolError("", "acts at no interim analysis. Add one, or remove the rule.")


@spec
class BetaSpending(SequentialFutility):
    """Drops an arm for futility by a beta-spending boundary. It needs a `GroupSequential` test.

    Parameters
    ----------
    spending : str or sequence of float, default "obrien_fleming"
        "obrien_fleming", "pocock", "hwang_shih_decani" or "kim_demets", as for alpha. Or the
        cumulative beta at each look, ending at `beta`.
    beta : float, default 0.1
        The type II error of each arm.
    gamma : float, optional
        The parameter γ of the Hwang–Shih–DeCani or the Kim–DeMets function.
    looks : sequence of int, optional
        The interim analyses that test for futility, counted from 1. By default all.

    Notes
    -----
    Beta is spent under the effect that the planned information detects with a power of 1 − β. So
    the planned bounds for futility and for efficacy meet at the last look, and neither depends on
    the sample size.

    References
    ----------
    - Jennison, C. and Turnbull, B. W. (2000). *Group Sequential Methods with Applications to
      Clinical Trials*. Chapman & Hall/CRC.

    Examples
    --------
    >>> import adaptrial as at
    >>> rules = at.Decisions(superiority=at.GroupSequential(), futility=at.BetaSpending(beta=0.2))
    >>> "β of 0.2" in at.ready_protocol("group_sequential").replace(decisions=rules).describe()
    True
    """

    _: KW_ONLY
    spending: Annotated[Function | Sequence[float], sequential.spending_of(Function)] = (
        "obrien_fleming"
    )
    beta: Annotated[Probability, Field(ge=1e-4, le=0.5)] = 0.1
    gamma: Gamma | None = None
    looks: Looks | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sequential.check_family(self.spending, self.gamma, beta=self.beta)

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        # The key tells this rule from a posterior threshold, so it is written at its default too.
        return {"spending": self.spending, **super().to_table(defaults=defaults)}

    def plan(self, looks: int) -> Spending:
        return sequential.spending(self.spending, self.beta, self.gamma, self.looks)

    def describe_bound(self) -> str:
        return (
            f"the bound that spends a β of {self.beta:g} by {self.plan(0).describe()} "
            f"({self.describe_as_planned()})"
        )

    def check(self, outcome: Outcome, looks: int) -> None:
        sequential.check_by_look("spending", self.spending, looks)
        if self.looks and self.looks[-1] > looks:
            problem = f"names look {self.looks[-1]}, and the schedule has {counted(looks, 'look')}."
            raise ProtocolError("looks", f"{problem} Number them from 1.")
        super().check(outcome, looks)
        if not isinstance(self.spending, str) and self.spending[-2] >= self.spending[-1]:
            problem = "leaves nothing for the last look. Spend less before it."
            raise ProtocolError("spending", problem)
        if self.binding and self.test.efficacy.has_shape:
            problem = "is not supported with a boundary's shape. Use an alpha-spending function."
            raise ProtocolError("binding", problem)


def _bound(value: Any) -> float | bool:
    return False if value is False else parse(Annotated[Number, Field(ge=-8, le=8)], value)


def _bounds(value: Any) -> str | float | tuple[float | bool, ...]:
    if isinstance(value, str):
        return pick(value, ["triangular"])
    if isinstance(value, Sequence):
        return tuple(inside(f"look {k}", _bound, each) for k, each in enumerate(value, start=1))
    return _bound(value)


@spec
class FutilityBound(SequentialFutility):
    """Drops an arm for futility when its z is below a bound. It needs a `GroupSequential` test.

    Parameters
    ----------
    z : float, sequence or "triangular"
        The bound at every interim analysis, or one for each of them with False where the rule is
        off. "triangular" is the lower side of the test's triangular boundary.

    Notes
    -----
    With the efficacy bound c (1 + t) / √t at the information fraction t, the triangular futility
    bound is c (3 t − 1) / √t.

    References
    ----------
    - Magirr, D., Jaki, T. and Whitehead, J. (2012). A generalized Dunnett test for multi-arm
      multi-stage clinical studies with treatment selection. *Biometrika*.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Decisions(futility={"z": 0, "binding": True}).futility == at.FutilityBound(
    ...     z=0, binding=True
    ... )
    True
    """

    _: KW_ONLY
    z: Annotated[float | Sequence[float] | Literal["triangular"], PlainValidator(_bounds)]

    def plan(self, looks: int) -> FutilityPlan:
        if isinstance(self.z, str):
            return "triangular"
        given = self.z if isinstance(self.z, Sequence) else [self.z] * (looks - 1)
        bounds = [-math.inf if each is False else float(each) for each in given][: looks - 1]
        return (*bounds, *[-math.inf] * (looks - len(bounds)))

    def describe_bound(self) -> str:
        name = "the triangle's lower side" if self.z == "triangular" else "its futility bound"
        if self.z == "triangular" and self.reads_endpoint != PRIMARY_ENDPOINT:
            return f"{name} ({self.describe_as_planned()})"
        return f"{name} ({self.describe_planned()})"

    def check(self, outcome: Outcome, looks: int) -> None:
        z = self.z
        if isinstance(z, tuple) and len(z) != looks - 1 and (len(z) != looks or z[-1] is not False):
            problem = "needs one value for each look before the last, with false where it is off."
            raise ProtocolError("z", problem)
        super().check(outcome, looks)
        if z == "triangular" and self.test.spending != "triangular":
            raise ProtocolError("z", 'needs superiority = { spending = "triangular" }. Set that.')
        if z != "triangular" and Problems().passes("", self.test.check, outcome, looks):
            self._check_leaves_room()

    def _check_leaves_room(self) -> None:
        plan = self.test.plan
        if self.binding and plan.stops_too_often:
            problem = "stops nearly every trial, so that any which went on would win. Lower it."
            raise ProtocolError("z", problem)
        bounds = plan.planned
        if (meets := bounds.futility >= bounds.efficacy).any():
            problem = f"reaches the efficacy bound at look {meets.argmax() + 1}. Lower it."
            raise ProtocolError("z", problem)
