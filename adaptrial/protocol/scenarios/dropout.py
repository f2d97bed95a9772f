"""Leaving a trial with several endpoints, which ends all of a participant's later outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.errors import ProtocolError
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.truth.survival import censored_at

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol
    from adaptrial.protocol.scenarios.scenario import Scenario


@dataclass(frozen=True)
class MonotoneDropout:
    """Participants leave at a constant hazard, whatever their outcomes.

    That is the scenario's `dropout` or, if the primary endpoint is assessed once, the hazard that
    loses this proportion by then. If it is assessed at once, that proportion leave at once.
    """

    stated: Floats  # by arm
    # For each endpoint's assessment, in time or in participants. None for a time to an event.
    waits: Mapping[str, float | None]

    @classmethod
    def of(cls, protocol: "Protocol", scenario: "Scenario") -> Self | None:
        stated = scenario.arm_values("dropout", protocol.model)
        if stated is None or not protocol.endpoints:
            return None
        waits = protocol.views.map(lambda view: view.wait)
        if protocol.schedule.lag and None in waits.values():
            problem = (
                "is not supported where a lag counts participants and another endpoint is a time "
                "to an event. Give the schedule a delay in place of its lag."
            )
            raise ProtocolError("dropout", problem)
        return cls(stated, waits)

    def times(self, rng: np.random.Generator, arm: Integers) -> Floats:
        """From randomization until each participant leaves."""
        wait, exponential = self.waits[PRIMARY_ENDPOINT], rng.standard_exponential(arm.shape)
        if wait is None:
            return exponential / (self.stated + 1e-100)[arm]
        in_waits = exponential / (1e-100 - np.log1p(-self.stated))[arm]
        return in_waits * wait if wait else np.where(in_waits < 1, 0, np.inf)

    def cut_short(
        self, endpoint: str, leaves: Floats, values: Floats, exposure: Floats | float
    ) -> tuple[Floats, Floats | float]:
        """An endpoint's outcomes and their exposures or times, given when each one `leaves`."""
        if (wait := self.waits[endpoint]) is None:
            return censored_at(leaves, values, exposure)
        return np.where(leaves <= wait, np.nan, values), exposure
