"""The values that a baseline variable may take, for files and for a ledger alike."""

from typing import NamedTuple

from adaptrial.base.codes import Codebook
from adaptrial.base.prose import listing


class AllowedValues(NamedTuple):
    """Some categories, or else a range of numbers that includes its ends."""

    min: float | None = None
    max: float | None = None
    categories: list[str] | None = None

    def allows(self, value: float | str) -> bool:
        if self.categories:
            return (value if isinstance(value, str) else f"{value:.15g}") in Codebook(
                self.categories
            )
        if isinstance(value, str):
            return False
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def describe(self) -> str:
        if self.categories:
            return listing(self.categories, "or", 20)
        if self.min is None or self.max is None:
            side, end = ("most", self.max) if self.min is None else ("least", self.min)
            return f"a number of at {side} {end:.15g}"
        return f"a number from {self.min:.15g} to {self.max:.15g}"

    @property
    def problem(self) -> str:
        """With any other value."""
        return f"must be {self.describe()}. Correct it, or else the protocol's [data] baseline."
