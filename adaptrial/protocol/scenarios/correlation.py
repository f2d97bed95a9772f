"""The correlation between a scenario's endpoints."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from adaptrial.base.spec import Frozen, Name, Number, parse

Correlation = Annotated[Number, Field(gt=-1, lt=1)]
ByPair = Annotated[Mapping[Name, Annotated[Mapping[Name, Correlation], Frozen]], Frozen]


def read_correlation(value: Any) -> float | Mapping[str, Mapping[str, float]]:
    return parse(ByPair if isinstance(value, Mapping) else Correlation, value)
