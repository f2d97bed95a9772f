"""The correlation between a scenario's endpoints: a Gaussian copula."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing, suggestion
from adaptrial.base.spec import Frozen, Name, Number, inside, parse
from adaptrial.protocol.endpoints import composites

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol
    from adaptrial.protocol.scenarios.scenario import Scenario

Correlation = Annotated[Number, Field(gt=-1, lt=1)]
ByPair = Annotated[Mapping[Name, Annotated[Mapping[Name, Correlation], Frozen]], Frozen]
Stated = float | Mapping[str, Mapping[str, float]]

SMALLEST_EIGENVALUE = 1e-9


def read_correlation(value: Any) -> Stated:
    return parse(ByPair if isinstance(value, Mapping) else Correlation, value)


def describe_correlation(stated: Stated) -> str:
    if not isinstance(stated, Mapping):
        return f"latent correlation {stated:g} between endpoints"
    pairs = (f"{value:g} of {first} with {second}" for first, second, value in _pairs(stated))
    return f"latent correlation {listing(pairs, most=100)}"


@dataclass(frozen=True)
class Copula:
    """The latent normal variables of those endpoints that depend on any other."""

    names: Sequence[str] = ()
    matrix: Floats = field(default_factory=lambda: np.eye(0))

    @classmethod
    def of(cls, protocol: "Protocol", scenario: "Scenario") -> Self:
        names, matrix = protocol.endpoint_names, np.eye(len(protocol.endpoint_names))
        if scenario.correlation:
            matrix = inside("correlation", _matrix, scenario.correlation, names)
        nested = [name for pair in composites.inclusions(protocol).items() for name in pair]
        places = np.flatnonzero((np.count_nonzero(matrix, axis=0) > 1) | np.isin(names, nested))
        for place in places:
            _check_quantiles(protocol, scenario, names[place])
        return cls([names[place] for place in places], matrix[np.ix_(places, places)])

    def between(self, first: str, second: str) -> float:
        return float(self.matrix[self.names.index(first), self.names.index(second)])

    def among(self, names: Sequence[str]) -> Floats:
        """The matrix of these endpoints, which include all of its own."""
        matrix, places = np.eye(len(names)), [names.index(name) for name in self.names]
        matrix[np.ix_(places, places)] = self.matrix
        return matrix

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> dict[str, Floats]:
        independent = rng.standard_normal((len(self.names), *shape))
        latent = np.tensordot(np.linalg.cholesky(self.matrix), independent, 1)
        return dict(zip(self.names, latent, strict=True))


def _pairs(stated: Mapping[str, Mapping[str, float]]) -> Iterator[tuple[str, str, float]]:
    for first, others in stated.items():
        for second, value in others.items():
            yield first, second, value


def _matrix(stated: Stated, names: Sequence[str]) -> Floats:
    if len(names) < 2:
        raise ProtocolError("", "is between endpoints, and the protocol has only one. Remove it.")
    if isinstance(stated, Mapping):
        matrix = _by_pair(stated, names)
        remedy = "A pair that is left out has 0, so state every pair, or weaken them."
    else:
        matrix = np.full((len(names), len(names)), stated)
        remedy = f"Among {len(names)} it must be above {-1 / (len(names) - 1):.3g}."
    np.fill_diagonal(matrix, 1)
    if np.linalg.eigvalsh(matrix)[0] < SMALLEST_EIGENVALUE:
        problem = "no endpoints can have these together, as the matrix is not positive definite."
        raise ProtocolError("", f"{problem} {remedy}")
    return matrix


def _by_pair(stated: Mapping[str, Mapping[str, float]], names: Sequence[str]) -> Floats:
    matrix = np.zeros((len(names), len(names)))
    for first, second, value in _pairs(stated):
        for name, path in ((first, first), (second, f"{first}.{second}")):
            if name not in names:
                raise ProtocolError(path, f"no such endpoint. {suggestion(name, names)}")
        if first == second:
            raise ProtocolError(f"{first}.{second}", "pairs an endpoint with itself. Remove it.")
        if stated.get(second, {}).get(first, value) != value:
            raise ProtocolError(f"{first}.{second}", f"differs from {second}.{first}. Keep one.")
        row, column = names.index(first), names.index(second)
        matrix[row, column] = matrix[column, row] = value
    return matrix


def _check_quantiles(protocol: "Protocol", scenario: "Scenario", name: str) -> None:
    own = scenario.for_endpoint(name)
    if source := next((f for f in ("generator", "resample", "sequence") if getattr(own, f)), None):
        reason = f"whose outcomes come from `{source}`"
    elif not protocol.for_endpoint(name).outcome.has_quantiles:
        reason = "whose family has no quantile function"
    else:
        return
    remedy = "State the correlations by pair, and leave that endpoint out."
    raise ProtocolError("correlation", f"is not supported with {name}, {reason}. {remedy}")
