"""What all allocation rules share: their options."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PlainValidator

from adaptrial.allocation.discounting import Discounting
from adaptrial.allocation.inputs import AllocationInput, AllocationSetting
from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted, listing, percent
from adaptrial.base.spec import (
    Flag,
    Name,
    Names,
    Number,
    Positive,
    PositiveCount,
    Probability,
    Proportion,
    Spec,
    Whole,
    parse,
    spec,
)

Power = Annotated[Positive, Field(le=2)]
PLACES_FOR_EACH_ARM = (3, 4)  # in a stratum's blocks, if no size is given


def _block_sizes(value: Any) -> tuple[int, ...] | None:
    sizes = value if isinstance(value, list | tuple) else [value]
    return tuple(sorted({parse(Annotated[Whole, Field(ge=2, le=1000)], n) for n in sizes})) or None


@spec
class AllocationRule(Spec, ABC):
    """A rule that gives each arm a weight, from which its allocation probability follows.

    The weights pass through tempering, suspension, the uniform mix and the limits, in that order.
    The options that forget or inflate act on the allocation alone: decisions and estimates see
    every outcome.

    Parameters
    ----------
    endpoint : str, optional
        The endpoint whose outcomes an adaptive rule reads. By default the primary one.
    tempering : float, default 1.0
        The power to which the weights are raised. Below 1, the allocation is nearer to equal.
    suspend_below : float, default 0.0
        An arm with a smaller weight gets no participants until the next update.
    uniform_mix : float, default 0.0
        The part of the allocation that is spread equally over the active arms.
    floor : float, default 0.0
        Each arm's minimum allocation probability.
    cap : float, default 1.0
        Each arm's maximum allocation probability.
    max_step : float, optional
        The largest change in an allocation probability at one update.
    rescale_limits : bool, default False
        Whether floors are multiplied by arms ÷ active arms as arms close.
    burn_in : int, default 0
        The allocation is equal until an update at which this many have been randomized.
    update_every : int, optional
        Updates the allocation at each look, and after every so many outcomes of its `endpoint`.
    block_size : int or sequence of int, optional
        Permuted blocks of this size, or of sizes drawn from these. Once the allocation adapts, each
        update begins new blocks, which follow the allocation probabilities.
    strata : sequence of str, optional
        The covariates by which permuted blocks are stratified, or the factors of minimization.
        Under a rule that adapts, blocks are by default 3 or 4 times the number of arms.
    blocks_after_burn_in : bool, optional
        False ends the permuted blocks with the burn-in, and simple randomization follows.
    floor_decay : float, optional
        From the first update, at n₁ randomized, floors are multiplied by (n₁ / n) to this power.
    discount : float, optional
        Each new participant multiplies the weight of older outcomes by this, such as 0.998.
    window : int, optional
        Only the outcomes of the last so many participants count.
    reset_every : int, optional
        All outcomes are forgotten each time so many more have been randomized.
    inflation : float, optional
        Each outcome counts as 1 over this, which multiplies the posterior variance by about as
        much.
    personalized : bool, optional
        Covariate-adjusted response-adaptive (CARA) randomization: the rule is applied to each
        participant, given the outcome's covariates.
    """

    _: KW_ONLY
    endpoint: Name | None = None
    tempering: Annotated[Number, Field(ge=0, le=100)] = 1.0
    suspend_below: Proportion = 0.0
    uniform_mix: Proportion = 0.0
    floor: Proportion = 0.0
    cap: Annotated[Proportion, Field(gt=0)] = 1.0
    max_step: Annotated[Proportion, Field(gt=0)] | None = None
    rescale_limits: Flag = False
    burn_in: Whole = 0
    update_every: PositiveCount | None = None
    block_size: Annotated[Any, PlainValidator(_block_sizes)] | None = None
    strata: Names | None = None
    blocks_after_burn_in: Flag | None = None
    floor_decay: Power | None = None
    discount: Probability | None = None
    window: PositiveCount | None = None
    reset_every: PositiveCount | None = None
    inflation: Annotated[Positive, Field(ge=0.01, le=100)] | None = None
    personalized: Annotated[bool, PlainValidator(lambda on: parse(Flag, on) or None)] | None = None

    adaptive: ClassVar[bool] = True
    power: ClassVar[float] = 1.0  # a small weight follows this power of P(best)
    weighs_by_propensity: ClassVar[bool] = False  # it sees each outcome divided by that
    takes_late_arms: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.blocks_after_burn_in or not (self.block_size or self.strata):
            object.__setattr__(self, "blocks_after_burn_in", None)
        self._check_restriction()
        forgets = [name for name in ("discount", "window", "reset_every") if getattr(self, name)]
        if forgets[1:]:
            raise ProtocolError(forgets[1], f"cannot go with {forgets[0]}. Remove one.")
        for name in [*forgets, "inflation", "floor_decay", "endpoint"]:
            if getattr(self, name) and not self.adaptive:
                raise ProtocolError(name, "is for a rule that adapts. Remove it.")

    def _check_restriction(self) -> None:
        if self.strata and not self.block_size and not (self.adaptive and self.keeps_blocks):
            remedy = "" if self.adaptive else ', or use rule = "minimization"'
            raise ProtocolError("strata", f"are for permuted blocks. Add a block_size{remedy}.")

    @property
    def keeps_blocks(self) -> bool:
        """Whether permuted blocks go on once the allocation may leave its starting ratio."""
        has_blocks = bool(self.block_size or self.strata) and self.blocks_after_burn_in is None
        return has_blocks and bool(self.adaptive or self.burn_in)

    def unrestricted(self) -> "AllocationRule":
        """With the same allocation probabilities, and simple randomization."""
        return self.replace(block_size=None, strata=None)

    @cached_property
    def discounting(self) -> Discounting | None:
        parts = self.discount, self.window, self.reset_every, self.weighs_by_propensity
        return Discounting(*parts) if any(parts) else None

    @property
    def excludes(self) -> bool:
        """Whether it gives some active arms no weight at all."""
        return False

    @property
    def starves(self) -> bool:
        """Whether an arm's weight can fall to almost nothing."""
        return self.adaptive and not self.excludes

    def reads_posterior(self, setting: AllocationSetting) -> bool:
        return True

    @abstractmethod
    def weights(self, inputs: AllocationInput) -> Floats:
        """Weights of 0 or more, on any scale. One that is not finite defers the update."""

    @abstractmethod
    def summary(self) -> str:
        """The rule, in words that complete 'Allocation is by ...'."""

    def starting_weights(self, names: Sequence[str]) -> Floats:
        return np.ones(len(names))

    def switched_off(self, names: Sequence[str]) -> Mask:
        """The arms that are closed from the start."""
        return np.zeros(len(names), bool)

    def check(self, setting: AllocationSetting) -> None:
        """Raise a `ProtocolError` if the rule does not fit this trial."""

    def notes(self, names: Sequence[str]) -> Iterator[str]:
        """What may surprise someone who chose this rule for these arms."""
        if not (self.adaptive and self.keeps_blocks and self.update_every):
            return
        strata = 2 ** len(self.strata or ())  # at the fewest
        if self.update_every < strata * min(self.block_size or [2 * PLACES_FOR_EACH_ARM[0]]):
            yield (
                "Each update begins new blocks, and updates come before they can fill, so they "
                "will balance little once the allocation adapts. Raise update_every."
            )

    def describe(self) -> str:
        return " ".join([f"Allocation is by {self.summary()}.", *self._describe_options()])

    def _describe_options(self) -> Iterator[str]:
        if self.adaptive or self.burn_in:
            when = "at each look"
            if self.update_every:
                interval = counted(self.update_every, "outcome").removeprefix("1 ")
                when = f"after every {interval} and {when}"
            wait = f", once {self.burn_in:,} have been randomized" if self.burn_in else ""
            yield f"It starts equal, apart from limits, and is updated {when}{wait}."
        if self.block_size or self.strata:
            yield from self._describe_restriction()
        yield from self._describe_data()
        if self.tempering != 1:
            yield f"The weights are raised to the power {self.tempering:g}."
        if self.suspend_below:
            yield f"A weight below {percent(self.suspend_below)} is zero until the next update."
        if self.uniform_mix:
            yield f"{percent(self.uniform_mix)} of the weight is spread equally over active arms."
        if self.floor:
            yield f"Each active arm gets at least {percent(self.floor)}."
        if self.floor_decay:
            yield (
                "From the first update, floors fall as the number randomized to the power "
                f"−{self.floor_decay:g}."
            )
        if self.cap < 1:
            yield f"No arm gets more than {percent(self.cap)}."
        if self.rescale_limits:
            yield "Floors rise in proportion as arms close."
        if self.max_step:
            yield f"An update moves an arm by at most {100 * self.max_step:g} percentage points."

    def _describe_restriction(self) -> Iterator[str]:
        within = f", within each stratum of {listing(self.strata)}" if self.strata else ""
        during = "During the burn-in, arms" if self.burn_in and not self.keeps_blocks else "Arms"
        sizes = listing(self.block_size or PLACES_FOR_EACH_ARM, "or")
        if not self.block_size:
            sizes += " times the number of arms"
        yield f"{during} are drawn in permuted blocks of {sizes}{within}."
        if self.keeps_blocks and self.adaptive:
            yield "Each update begins new blocks, which follow the allocation probabilities."

    def _describe_data(self) -> Iterator[str]:
        if self.personalized:
            yield "Each participant has probabilities of their own, given their covariates."
        if self.discount:
            yield (
                f"For allocation, each new participant discounts older outcomes by {self.discount}."
            )
        if self.window:
            yield f"For allocation, only the last {counted(self.window, 'participant')} count."
        if self.discount or self.window:
            yield "All who entered between two updates are as recent as the last of them."
        if self.reset_every:
            yield (
                f"Allocation forgets all outcomes after every {self.reset_every:,} participants, "
                "once any update that falls there has used them."
            )
        if self.inflation:
            yield f"For allocation, an outcome counts as 1/{self.inflation:g} of one."


class CountingRule(AllocationRule):
    """One that reads each arm's successes and failures, and no posterior."""

    def reads_posterior(self, setting: AllocationSetting) -> bool:
        return False
