"""How a family's outcomes stand in a data file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.spec import FrozenMap

YES_OR_NO: Mapping[str, float] = FrozenMap(
    dict.fromkeys(("yes", "y", "true", "checked"), 1)
    | dict.fromkeys(("no", "n", "false", "unchecked"), 0)
)
YES_NO_OR_DIGIT: Mapping[str, float] = FrozenMap({**YES_OR_NO, "1": 1, "0": 0})


class OutcomeCoding(ABC):
    """By default, an outcome is one number in the column `outcome`."""

    columns: ClassVar[tuple[str, ...]] = ("outcome",)  # the value, and any exposure or time
    expects: ClassVar[str]  # what a valid outcome is, for error messages
    words: ClassVar[Mapping[str, float]] = {}  # outcomes that a data file may spell out
    is_discrete: ClassVar[bool] = False  # so that many participants have the same row
    is_indicator: ClassVar[bool] = False  # the value is 1 for an event, and otherwise 0

    @abstractmethod
    def is_valid(self, values: Floats) -> Mask:
        """Which of these numbers are possible outcomes."""

    def impossible_times(self, events: Floats, times: Floats) -> Iterator[tuple[Mask, str]]:
        """Times to an event that this model alone rules out, with the reason and the remedy."""
        yield from ()

    def counted_as(self, values: Floats) -> Floats:
        """What the model makes of valid outcomes."""
        return values

    @property
    def labels(self) -> Mapping[float, str | float]:
        """How a file writes each value, lowest first, if the outcome has listed categories."""
        return {}

    @property
    def has_word_labels(self) -> bool:
        return any(isinstance(label, str) for label in self.labels.values())

    @property
    def is_whole_number(self) -> bool:
        return self.is_discrete or self.is_indicator

    @property
    def value_names(self) -> list[str]:
        """The values for which `[data] outcomes` may give a file's own codes."""
        if self.is_indicator:
            return ["1", "0"]
        return [str(label) for label in self.labels.values()]
