"""The nulls with a time trend, against which a design that adapts its allocation is calibrated."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import Field

from adaptrial.base.errors import InputError
from adaptrial.base.spec import Number, inside, parse
from adaptrial.design.null_space import NullScenario, NullSpace
from adaptrial.protocol import Protocol

DRIFT = 0.2  # standard deviations of an outcome, from the first participant to the last
DIRECTIONS = {"rising": 1, "falling": -1}
FIRST_NULLS, FOLLOWED = 2, 2  # of the worst steady nulls; of the worst patterns with a direction


def read_drift(drift: float | None, protocol: Protocol) -> float:
    """By default there is none where allocation is fixed, as a trend then reaches arms alike."""
    refusal = protocol.model.structure.refused_scenario_fields.get("drift")
    if drift is None:
        return DRIFT if protocol.allocation.adaptive and not refusal else 0.0
    drift = inside("drift", parse, Annotated[Number, Field(ge=0, le=2)], drift)
    if drift and refusal:
        raise InputError(f"drift: {refusal}. Give 0.")
    return float(drift)


@dataclass(frozen=True)
class TimeTrends:
    """A linear drift of so many standard deviations, up and down, in each of the steady nulls."""

    steady: Mapping[str, NullScenario]
    sds: float

    @cached_property
    def _origins(self) -> dict[str, tuple[NullScenario, int]]:
        return {
            f"{name}, {word} drift": (null, sign)
            for name, null in self.steady.items()
            for word, sign in DIRECTIONS.items()
            if self.sds and null.benefits
        }

    def __contains__(self, name: str) -> bool:
        return name in self._origins

    def __getitem__(self, name: str) -> NullScenario:
        null, sign = self._origins[name]
        assert null.space is not None
        return null.space.drifting(null, sign * self.sds)

    def screened(
        self,
        steady_errors: Mapping[str, float],
        errors_of: Callable[[dict[str, NullScenario]], Mapping[str, float]],
    ) -> dict[str, NullScenario]:
        """Those that are worth simulating, each of which has been passed to `errors_of`.

        First come every pattern at the level nearest the first scenario's, and the worst steady
        nulls. The worst patterns and directions among those are then followed to every level.
        """
        if not self._origins:
            return {}
        nulls = {name: null for name, null in self.steady.items() if null.benefits}
        central = {
            space: self._central(space) for space in {n.space for n in nulls.values()} if space
        }
        worst = [nulls[name] for name in sorted(nulls, key=lambda name: -steady_errors[name])]
        found = {
            name: self[name]
            for name, (null, _) in self._origins.items()
            if (null.space and null.level == central[null.space]) or null in worst[:FIRST_NULLS]
        }
        errors = errors_of(found)
        kinds = {name: (null.pattern, sign) for name, (null, sign) in self._origins.items()}
        ranked = dict.fromkeys(kinds[name] for name in sorted(found, key=lambda n: -errors[n]))
        followed = list(ranked)[:FOLLOWED]
        more = {n: self[n] for n, kind in kinds.items() if kind in followed and n not in found}
        errors_of(more)
        return found | more

    def _central(self, space: NullSpace) -> float:
        """The level nearest the first scenario's, of those that have all its patterns."""
        patterns = defaultdict[float, set[str]](set)
        for null in self.steady.values():
            if null.space is space:
                patterns[null.level].add(null.pattern)
        every = set.union(*patterns.values())
        whole = [level for level, own in patterns.items() if own == every]
        return min(whole or patterns, key=lambda level: abs(level - space.center))
