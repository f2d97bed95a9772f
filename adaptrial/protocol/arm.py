"""One arm of a trial."""

from dataclasses import KW_ONLY
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import (
    Flag,
    Name,
    PositiveCount,
    Probability,
    Proportion,
    Spec,
    parse,
    pick,
    spec,
)
from adaptrial.models.priors import OptionalPrior


def _share(value: Any) -> float | str:
    return pick(value, ("sqrt", "match")) if isinstance(value, str) else parse(Probability, value)


def _opening(value: Any) -> int | str:
    return pick(value, ("vacancy",)) if isinstance(value, str) else parse(PositiveCount, value)


@spec
class Arm(Spec):
    """A treatment. Its `floor` and `cap` override the allocation rule's.

    `share` fixes its probability. The control's may also be "sqrt", for √k to each of k other
    arms' 1, or "match", for as much as the leading arm.

    With `opens_at`, it opens at the first look or update with that many randomized, or with a
    "vacancy" that a closed arm has left. It then gets an equal share, and no rule reads it, until
    it has `burn_in` outcomes.
    """

    name: Name
    _: KW_ONLY
    control: Flag = False
    prior: OptionalPrior = None
    share: Annotated[float | str, PlainValidator(_share)] | None = None
    floor: Proportion | None = None
    cap: Annotated[Proportion, Field(gt=0)] | None = None
    opens_at: Annotated[int | str, PlainValidator(_opening)] | None = None
    burn_in: PositiveCount | None = None

    def __post_init__(self) -> None:
        if self.opens_at and self.control:
            raise ProtocolError("opens_at", "the control is open from the start. Remove this.")
        if self.burn_in and not self.opens_at:
            problem = "is for an arm that opens later. Add opens_at, or set it in [allocation]."
            raise ProtocolError("burn_in", problem)
        if self.share is not None and (self.floor is not None or self.cap is not None):
            raise ProtocolError("share", "is both a floor and a cap. Remove it, or remove them.")
        if isinstance(self.share, str) and not self.control:
            problem = f'"{self.share}" is for the control. Add control = true, or give a number.'
            raise ProtocolError("share", problem)
