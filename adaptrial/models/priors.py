"""Prior distributions for one arm."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing, percent
from adaptrial.base.spec import (
    Number,
    Positive,
    Probability,
    Proportion,
    Spec,
    from_tagged,
    inside,
    keys_of,
    one_of,
    parse,
    pick,
    refusal,
    spec,
)

Shape = Annotated[Number, Field(ge=1e-4, le=1e8)]

# What a normal or t prior is on: an arm's own level, or else its effect against the control.
AxisName = Literal[
    "log",
    "log_odds",
    "log_rate",
    "log_hazard",
    "difference",
    "log_ratio",
    "log_odds_ratio",
    "log_rate_ratio",
    "log_hazard_ratio",
]
Axis = Annotated[AxisName, one_of(AxisName)]


class Prior(Spec):
    @abstractmethod
    def describe(self) -> str: ...

    @property
    def is_weak(self) -> bool:
        """Whether its credible intervals are close to confidence intervals."""
        return False

    @property
    def parts(self) -> Sequence[Any]:
        """A mixture's components, or else itself."""
        return [self]

    @property
    def is_effect(self) -> bool:
        """Whether it is on the arm's effect against the control."""
        return str(getattr(self.parts[0], "on", None)).endswith(("ratio", "difference"))

    def _placed(self) -> str:
        on = getattr(self, "on", None)
        against = " against the control" * self.is_effect
        return f", on the {on.replace('_', ' ')}{against}" if on else ""


@spec
class Beta(Prior):
    """Beta(alpha, beta): as if `alpha` events and `beta` non-events had been seen."""

    tag = ("family", "beta")
    alpha: Shape
    beta: Shape

    @classmethod
    def jeffreys(cls) -> "Beta":
        return cls(0.5, 0.5)

    @classmethod
    def from_mean(cls, mean: float, size: float) -> "Beta":
        """The prior with this mean that is worth `size` participants."""
        mean, size = inside("mean", parse, Probability, mean), inside("size", parse, Positive, size)
        return cls(mean * size, size - mean * size)

    @property
    def is_weak(self) -> bool:
        return max(self.alpha, self.beta) <= 1

    def describe(self) -> str:
        name = {(1, 1): "uniform, ", (0.5, 0.5): "Jeffreys', "}.get((self.alpha, self.beta), "")
        return f"{name}Beta({self.alpha:g}, {self.beta:g})"


@spec
class Gamma(Prior):
    """For a rate or a hazard: as if `shape` events had been seen in an exposure of `rate`."""

    tag = ("family", "gamma")
    shape: Shape
    rate: Positive

    def describe(self) -> str:
        return f"gamma with shape {self.shape:g} and rate {self.rate:g}"


@spec
class Weak(Prior):
    """Normal on the arm's level, with a standard deviation of 2, about that of all arms."""

    tag = ("family", "weak")

    @property
    def is_weak(self) -> bool:
        return True

    def describe(self) -> str:
        return "weakly informative, and does not depend on any units"


@spec
class Reference(Prior):
    """Flat on a mean and on the log of its variance, or Jeffreys' for a rate: free of units."""

    tag = ("family", "reference")

    @property
    def is_weak(self) -> bool:
        return True

    def describe(self) -> str:
        return "the reference prior, which does not depend on the units"


@spec
class NormalPrior(Prior):
    """A normal prior on an arm's mean or, as `on` says, on its log odds, its effect and so on."""

    tag = ("family", "normal")
    mean: Number
    sd: Positive
    _: KW_ONLY
    on: Axis | None = None

    def describe(self) -> str:
        return f"normal with mean {self.mean:g} and standard deviation {self.sd:g}{self._placed()}"


@spec
class StudentPrior(Prior):
    """Like `NormalPrior`, with heavy tails: data that are far from it soon outweigh it."""

    tag = ("family", "student_t")
    mean: Number
    scale: Positive
    freedom: Annotated[Number, Field(ge=1, le=1e6)] = 3.0
    _: KW_ONLY
    on: Axis | None = None

    def describe(self) -> str:
        return (
            f"Student's t with center {self.mean:g}, scale {self.scale:g} and {self.freedom:g} "
            f"degrees of freedom{self._placed()}"
        )


@spec
class NormalInverseGamma(Prior):
    """variance ~ InverseGamma(shape, scale), and the arm's mean ~ Normal(mean, variance / size)."""

    tag = ("family", "normal_inverse_gamma")
    mean: Number
    size: Positive
    shape: Positive
    scale: Positive

    def describe(self) -> str:
        return (
            f"normal–inverse-gamma with mean {self.mean:g}, size {self.size:g}, "
            f"shape {self.shape:g} and scale {self.scale:g}"
        )


def _components(value: Any) -> tuple[Prior, ...]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise refusal("a list of priors", value)
    priors = [inside(f"entry {i}", read_prior, item) for i, item in enumerate(value, start=1)]
    proper = tuple(p for p in priors if p and not isinstance(p, Mixture | Reference | Weak))
    if len(proper) < len(priors):
        raise ProtocolError("", "each must be a proper prior: not a mixture, nor the reference.")
    if len({(type(prior), getattr(prior, "on", None)) for prior in proper}) > 1:
        raise ProtocolError("", "all must be of one family, and on the same quantity.")
    return proper


@spec
class Mixture(Prior):
    """One of `components` holds, with these `weights`.

    With a vague component beside one that summarizes earlier trials, an arm borrows from them while
    its own data agree, and lets go when they do not. Borrowing can still raise the type I error
    where the truth is moderately far from them: simulate that.

    >>> Mixture([Beta(30, 70), "uniform"], weights=[0.8, 0.2]).describe()
    'a mixture of 80% Beta(30, 70) and 20% uniform, Beta(1, 1)'
    """

    tag = ("family", "mixture")
    components: Annotated[Sequence[Any], PlainValidator(_components)]
    weights: Annotated[Sequence[Proportion], AfterValidator(tuple)]

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.components) or abs(sum(self.weights) - 1) > 1e-9:
            problem = f"give one for each of the {len(self.components)} components, adding up to 1."
            raise ProtocolError("weights", problem)

    @property
    def informative(self) -> int:
        """The place of the component that is worth the most participants."""

        def size(prior: Any) -> float:
            if isinstance(prior, Beta):
                return prior.alpha + prior.beta
            if isinstance(prior, Gamma | StudentPrior):
                return prior.shape if isinstance(prior, Gamma) else prior.scale**-2
            return prior.sd**-2 if isinstance(prior, NormalPrior) else prior.size

        return self.components.index(max(self.components, key=size))

    @property
    def parts(self) -> Sequence[Any]:
        return self.components

    def simplified(self) -> Prior:
        """Without the components that have no weight."""
        kept = [(prior, w) for prior, w in zip(self.components, self.weights, strict=True) if w]
        return Mixture(*zip(*kept, strict=True)) if len(kept) > 1 else kept[0][0]

    def describe(self) -> str:
        pairs = zip(self.weights, self.components, strict=True)
        return f"a mixture of {listing(f'{percent(w)} {prior.describe()}' for w, prior in pairs)}"


_FAMILIES = (Beta, Gamma, Weak, Reference, NormalPrior, StudentPrior, NormalInverseGamma, Mixture)
_NAMED = {
    "uniform": lambda: Beta(1, 1),
    "jeffreys": Beta.jeffreys,
    "reference": Reference,
    "weak": Weak,
}


def read_prior(value: Any) -> Prior | None:
    if isinstance(value, str):
        return _NAMED[pick(value, _NAMED)]()
    if isinstance(value, Mapping):
        fields = keys_of(value, "Beta")
        family = str(fields.pop("family", "")).lower()
        if family in _NAMED and not fields:
            return _NAMED[family]()
        if family == "beta" and fields.keys() & {"mean", "size"}:
            if fields.keys() != {"mean", "size"}:
                raise ProtocolError("", "give either alpha and beta, or mean and size.")
            return Beta.from_mean(**fields)
    return None if value is None else from_tagged(Prior, _FAMILIES, value)


OptionalPrior = Annotated[Prior | str | None, PlainValidator(read_prior)]
