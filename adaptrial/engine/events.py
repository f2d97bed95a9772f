"""The moments at which a trial acts on its data."""

from typing import NamedTuple


class Event(NamedTuple):
    """An update of the allocation and, if `look` is set, an interim or final analysis."""

    randomized: int  # participants so far
    outcomes: int  # how many of their outcomes are known; for a time to an event, the events
    look: int | None = None  # counted from 0
    due: int = 0  # of a real trial's update that counts a further endpoint: its outcomes or events
    pipeline: int = 0  # of a look: those randomized after its cut, but before it takes effect

    @property
    def in_effect_from(self) -> int:
        """The number randomized when its decisions, and its allocation, come into force."""
        return self.randomized + self.pipeline

    @property
    def with_overrun(self) -> "Event":
        """With its pipeline among those randomized, as in a trial that it ends."""
        return self._replace(randomized=self.in_effect_from, pipeline=0)

    @property
    def number(self) -> int:
        """A look's, as people count them."""
        return (self.look or 0) + 1

    @property
    def label(self) -> str:
        """For a message."""
        return "an update" if self.look is None else f"look {self.number}"
