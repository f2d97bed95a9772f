"""What the rules of a group-sequential test share: each reads one bound of the same plan."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, get_args

import numpy as np
from pydantic import Field, PlainValidator

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing
from adaptrial.base.spec import Number, PositiveCount, Proportion, inside, parse, pick, read_list
from adaptrial.decisions.rule import ArmComparison
from adaptrial.decisions.sequential.reading import SequentialReading, as_probability
from adaptrial.decisions.sequential.solver import Side
from adaptrial.decisions.sequential.spending import Spending
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.frequentist.armitage import is_capped

if TYPE_CHECKING:
    from adaptrial.decisions.rules.group_sequential import GroupSequential


class SequentialRule(ABC):
    """Comes first among the bases of a decision rule, in place of its posterior probability."""

    side: ClassVar[Side]
    reads_posterior: ClassVar[bool] = False

    @property
    @abstractmethod
    def test(self) -> "GroupSequential":
        """The efficacy rule, which has the plan and the margin."""

    @abstractmethod
    def is_on(self, look: int) -> bool: ...

    def planned_bound(self, look: int) -> float:
        return float(self.test.plan.planned.on(self.side)[look])

    def threshold(self, look: int) -> float | None:
        if not self.is_on(look):
            return None
        return float(as_probability(self.side, np.array(self.planned_bound(look))))

    def probabilities(self, comparison: ArmComparison) -> Floats:
        return as_probability(self.side, self._z(comparison))

    def reading(self, comparison: ArmComparison, look: int) -> SequentialReading:
        scores, z = comparison.scores, self._z(comparison)
        assert scores is not None
        is_last = scores.is_last
        if self.test.statistic == "classical":  # which never tests the same data twice
            is_last &= bool((scores.information[-1] > scores.information[:-1]).all())
        return SequentialReading(
            self.test.plan, self.side, z, scores, is_last, comparison.contenders
        )

    def reads(self, outcome: Outcome, against_control: bool) -> str:
        p_value = f"the one-sided p-value of {self.test.describe_test(outcome)}"
        return p_value if self.side == "futility" else f"one minus {p_value}"

    def condition(self, outcome: Outcome, against_control: bool) -> str:
        z, side = ("z", "above") if self.side == "efficacy" else ("its own z", "below")
        z = z if self.test.combination and len(self.test.combination.arms) > 1 else "z"
        return f"{z}, in {self.test.describe_test(outcome)}, is {side} {self.describe_bound()}"

    @abstractmethod
    def describe_bound(self) -> str: ...

    def describe_as_planned(self) -> str:
        """Of bounds that follow the information, which is planned only for the primary endpoint."""
        if self.test.reads_endpoint == PRIMARY_ENDPOINT:
            return f"as planned, {self.describe_planned()}"
        return f"set by its own information; at the primary endpoint's, {self.describe_planned()}"

    def describe_planned(self) -> str:
        looks = range(len(self.test.plan.fractions))
        on = [look for look in looks if self.is_on(look)]
        bounds = map(self.planned_bound, on)
        values = listing(
            (f"{z:.0f} [the cap]" if is_capped(z) else f"{z:.4f}" for z in bounds), most=20
        )
        if len(on) == len(looks):
            return f"z = {values}"
        return f"z = {values} at look{'s' * (len(on) > 1)} {listing((k + 1 for k in on), most=20)}"

    def notes(self, outcome: Outcome) -> Iterator[str]:
        yield from ()

    def _z(self, comparison: ArmComparison) -> Floats:
        assert comparison.scores is not None
        read = comparison.scores.z_for_efficacy if self.side == "efficacy" else comparison.scores.z
        return read(self.test.benefit(comparison.outcome))


def spending_of(*families: Any) -> PlainValidator:
    """Reads the name of one of these families, or cumulative errors by look."""

    def read(value: Any) -> str | tuple[float, ...]:
        if isinstance(value, str):
            return pick(value, [name for family in families for name in get_args(family)])
        given = enumerate(read_list(value, "a name, or the cumulative error by look"), start=1)
        spent = tuple(inside(f"look {number}", parse, Proportion, each) for number, each in given)
        if not spent or any(later < earlier for earlier, later in pairwise(spent)):
            raise ProtocolError("", "must be cumulative: give the error spent so far at each look.")
        return spent

    return PlainValidator(read)


def _looks(value: Any) -> tuple[int, ...]:
    looks = [parse(PositiveCount, each) for each in read_list(value, "a list such as [2, 3]")]
    if not looks:
        raise ProtocolError("", "is empty. Name the looks that have this test, counting from 1.")
    return tuple(sorted(set(looks)))


Looks = Annotated[Sequence[int], PlainValidator(_looks)]
Gamma = Annotated[Number, Field(ge=-40, le=40)]


def spending(
    family: str | Sequence[float], total: float, parameter: float | None, looks: Looks | None
) -> Spending:
    own = family if isinstance(family, str) else tuple(family)
    return Spending(own, total, parameter, None if looks is None else tuple(k - 1 for k in looks))


def check_family(family: str | Sequence[float], gamma: float | None, **error: float) -> None:
    """`error` is the total, under its field's name."""
    ((name, total),) = error.items()
    if (gamma is None) == (family in ("hwang_shih_decani", "kim_demets")):
        raise ProtocolError(
            "gamma",
            'goes with spending = "hwang_shih_decani", as in gamma = -4, or with "kim_demets", as '
            "in gamma = 2. Give both or neither.",
        )
    if family == "kim_demets" and (gamma or 0) <= 0:
        raise ProtocolError("gamma", f"is a power, and must be above 0 (got {gamma:g}).")
    if not isinstance(family, str) and abs(family[-1] - total) > 1e-9 * total:
        raise ProtocolError(
            "spending",
            f"ends at {family[-1]:g}, and {name} is {total:g}. The last look spends all that is "
            "left, so make them equal.",
        )


def check_by_look(field: str, values: object, looks: int) -> None:
    if isinstance(values, tuple) and len(values) != looks:
        problem = f"has {counted(len(values), 'value')} for {counted(looks, 'look')}."
        raise ProtocolError(field, f"{problem} Give one for each look.")


def refuse_probability(probability: object) -> None:
    if probability is not None:
        raise ProtocolError(
            "probability",
            "is for a posterior probability, and not this test. Remove it. To test at some looks "
            "only, name them, as in looks = [2, 3].",
        )
