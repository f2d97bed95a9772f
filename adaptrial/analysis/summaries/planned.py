"""The subgroups and Kaplan–Meier summaries that an endpoint has, at a look and at the end."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.subgroups import printing as subgroup_printing
from adaptrial.analysis.subgroups.result import SubgroupAnalysis
from adaptrial.analysis.survival import printing as survival_printing
from adaptrial.analysis.survival.result import SurvivalSummary
from adaptrial.base.document import Printed
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.analysis_plan.landmarks import has_curves


class PlannedSummaries(ABC):
    """Of one endpoint. Nothing is computed until it is asked for."""

    @property
    @abstractmethod
    def _view(self) -> Protocol: ...

    @abstractmethod
    def _weigh(self) -> WeightedData: ...

    @cached_property
    def _weighted(self) -> WeightedData:
        return self._weigh()

    @cached_property
    def subgroups(self) -> SubgroupAnalysis | None:
        """Its contrasts within the prespecified subgroups, and the tests of interaction.

        Returns
        -------
        SubgroupAnalysis or None
            None if the protocol names no subgroups.
        """
        return SubgroupAnalysis.of(self._weighted) if self._view.analysis.subgroups else None

    @cached_property
    def survival(self) -> SurvivalSummary | None:
        """Its Kaplan–Meier quartiles and landmark rates.

        Returns
        -------
        SurvivalSummary or None
            None unless it is a time to an event.
        """
        return SurvivalSummary(self._weighted) if has_curves(self._view.outcome) else None

    def planned_to_dict(self) -> dict[str, Any]:
        """Their part of the JSON."""
        each = {"subgroups": self.subgroups, "survival": self.survival}
        return {name: found.summary() for name, found in each.items() if found}


def planned_elements(
    protocol: Protocol, endpoints: Mapping[str, PlannedSummaries]
) -> Iterator[Printed]:
    """Every endpoint's medians, and the primary endpoint's subgroups."""
    for name, each in endpoints.items():
        if each.survival:
            label = f", {protocol.label_of(name)}" if protocol.endpoints else ""
            yield from survival_printing.elements(protocol.for_endpoint(name), label, each.survival)
    if subgroups := endpoints[PRIMARY_ENDPOINT].subgroups:
        yield from subgroup_printing.elements(protocol, subgroups)
