"""An assignment that another system made, on its way to a version, a slot and an entry."""

from dataclasses import dataclass, field
from typing import Self

from adaptrial.conduct.commands.imports import Mismatch
from adaptrial.conduct.intake.dates import as_days
from adaptrial.conduct.storage.records import Participant, Values

_DATE = len("2024-03-31")


@dataclass
class Reported:
    name: str
    arm: int
    time: str
    levels: Values  # on the strata
    number: str | None
    stated_version: int | None
    values: Values = field(default_factory=dict)  # to be recorded with it
    held: Participant | None = None  # as they were imported before
    # What reconciling finds. A version of 0 is still to be found.
    version: int = 0
    stratum: int | None = None
    slot: int | None = None
    mismatches: list[Mismatch] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.day = as_days(self.time)
        self.last_day = self.day + (1 - 1e-9) * (len(self.time) == _DATE)  # that it may have had

    @classmethod
    def of(cls, participant: Participant, arms: list[str]) -> Self:
        """As the ledger has it."""
        own = participant.outside
        assert own is not None
        reported = own.time, own.levels, own.number, own.stated_version
        found = cls(participant.name, arms.index(participant.arm), *reported, held=participant)
        found.version, found.stratum, found.slot = own.version, own.stratum, own.slot
        return found

    @property
    def accepted(self) -> list[str]:
        """The kinds of mismatch that have been accepted for this participant before."""
        return (self.held and self.held.outside and self.held.outside.mismatches) or []

    @property
    def order(self) -> tuple[float, int, int, int, str]:
        """It depends on no arm and on no row."""
        return self.day, self.version, self.slot or 0, len(self.name), self.name

    def flag(self, kind: str, detail: str, *, again: bool = False) -> None:
        if again or kind not in self.accepted:
            self.mismatches.append(Mismatch(self.name, kind, detail))
