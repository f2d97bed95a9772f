"""What all allocation rules share: their options, and what they are shown."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PlainValidator

from adaptrial.base.arrays import Floats, Mask, largest, normalized
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing, percent
from adaptrial.base.spec import (
    Count,
    Flag,
    Names,
    Number,
    PositiveCount,
    Proportion,
    Spec,
    parse,
    spec,
)
from adaptrial.models import Posterior


@dataclass(frozen=True)
class Situation:
    """What a rule sees at an update. Arrays have the shape (trials, arms)."""

    names: Sequence[str]
    posterior: Posterior
    active: Mask
    # Limits and tempering can magnify a tiny P(best). This many of the largest must keep digits.
    leading: int

    @property
    def p_best(self) -> Floats:
        if self.leading == 1:
            return self.posterior.p_best(self.active)
        return np.exp(self.posterior.log_p_best(self.active, self.leading))

    def race(self) -> tuple[Floats, Mask, Floats]:
        """P(best), the leader, and each other arm's share of what the leader leaves.

        That share is p / (1 - p of the leader), taken in logs, as both parts vanish together.
        """
        logs = self.posterior.log_p_best(self.active, self.leading + 1)
        leader = largest(logs, self.active)
        others = np.where(leader, -np.inf, logs)
        runner_up = np.maximum(others.max(axis=1, keepdims=True), -1e300)
        return normalized(np.exp(logs)), leader, normalized(np.exp(others - runner_up))


def _block_sizes(value: Any) -> tuple[int, ...] | None:
    sizes = value if isinstance(value, list | tuple) else [value]
    return tuple(sorted({parse(Annotated[Count, Field(ge=2, le=1000)], n) for n in sizes})) or None


@spec
class AllocationRule(Spec, ABC):
    """A rule's weights pass through tempering, suspension, the uniform mix and the limits."""

    _: KW_ONLY
    tempering: Annotated[Number, Field(ge=0, le=100)] = 1.0
    suspend_below: Proportion = 0.0
    uniform_mix: Proportion = 0.0
    floor: Proportion = 0.0
    cap: Annotated[Proportion, Field(gt=0)] = 1.0
    max_step: Annotated[Proportion, Field(gt=0)] | None = None
    rescale_limits: Flag = False
    burn_in: Count = 0
    update_every: PositiveCount | None = None
    block_size: Annotated[Any, PlainValidator(_block_sizes)] | None = None
    strata: Names | None = None

    adaptive: ClassVar[bool] = True
    power: ClassVar[float] = 1.0  # a small weight follows this power of P(best)

    def __post_init__(self) -> None:
        if self.strata and not self.block_size:
            raise ProtocolError("strata", "are for permuted blocks. Add a block_size.")
        if self.block_size and self.adaptive and not self.burn_in:
            problem = "blocks are for fixed allocation or a burn-in. Add burn_in, or remove this."
            raise ProtocolError("block_size", problem)

    def is_in_blocks(self, randomized: Any) -> Any:
        """Whether an allocation that was set with this many randomized is drawn in blocks."""
        return np.less(randomized, (self.burn_in or np.inf) if self.block_size else 0)

    @abstractmethod
    def weights(self, situation: Situation) -> Floats:
        """Weights of 0 or more, on any scale. One that is not finite defers the update."""

    @abstractmethod
    def summary(self) -> str:
        """The rule, in words that complete 'Allocation is by ...'."""

    def starting_weights(self, names: Sequence[str]) -> Floats:
        return np.ones(len(names))

    def check_arms(self, names: Sequence[str]) -> None:
        """Raise a `ProtocolError` if the rule does not fit these arms."""

    def notes(self, names: Sequence[str]) -> Iterator[str]:
        """What may surprise someone who chose this rule for these arms."""
        yield from ()

    def describe(self) -> str:
        return " ".join([f"Allocation is by {self.summary()}.", *self._describe_options()])

    def _describe_options(self) -> Iterator[str]:
        if self.adaptive or self.burn_in:
            when = "at each look"
            if self.update_every:
                when = (
                    "after every "
                    f"{counted(self.update_every, 'outcome').removeprefix('1 ')} and {when}"
                )
            wait = f", once {self.burn_in:,} have been randomized" if self.burn_in else ""
            yield f"It starts equal, apart from limits, and is updated {when}{wait}."
        if self.block_size:
            within = f", within each stratum of {listing(self.strata)}" if self.strata else ""
            during = "During the burn-in, arms" if self.burn_in else "Arms"
            yield (
                f"{during} are drawn in permuted blocks of "
                f"{listing(self.block_size, 'or')}{within}."
            )
        if self.tempering != 1:
            yield f"The weights are raised to the power {self.tempering:g}."
        if self.suspend_below:
            yield f"A weight below {percent(self.suspend_below)} is zero until the next update."
        if self.uniform_mix:
            yield f"{percent(self.uniform_mix)} of the weight is spread equally over active arms."
        if self.floor:
            yield f"Each active arm gets at least {percent(self.floor)}."
        if self.cap < 1:
            yield f"No arm gets more than {percent(self.cap)}."
        if self.rescale_limits:
            yield "Floors rise in proportion as arms close."
        if self.max_step:
            yield f"An update moves an arm by at most {100 * self.max_step:g} percentage points."
