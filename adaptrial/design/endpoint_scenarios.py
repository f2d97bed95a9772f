"""A scenario with several endpoints, changed for one of them or for their correlation."""

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Any

from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol, Scenario


def stated_for(scenario: Scenario, endpoint: str) -> Scenario:
    """The part that holds an endpoint's own fields."""
    return scenario if endpoint == PRIMARY_ENDPOINT else (scenario.endpoints or {})[endpoint]


def with_fields(scenario: Scenario, endpoint: str, /, **fields: Any) -> Scenario:
    own = stated_for(scenario, endpoint).replace(**fields)
    if endpoint == PRIMARY_ENDPOINT:
        return own
    return scenario.replace(endpoints={**(scenario.endpoints or {}), endpoint: own})


def has_design_prior(scenario: Scenario) -> bool:
    """For any endpoint."""
    return any(each.prior for each in (scenario, *(scenario.endpoints or {}).values()))


def with_correlation(
    protocol: Protocol, scenario: Scenario, correlation: float, opposed: str | None = None
) -> Scenario:
    """Good results go together on all endpoints, or else on all but one that is `opposed`."""
    signs = {
        name: outcome.direction_on("difference") * (-1 if name == opposed else 1)
        for name, outcome in protocol.outcomes.items()
    }
    pairs: dict[str, dict[str, float]] = {}
    for first, second in combinations(signs, 2):
        pairs.setdefault(first, {})[second] = float(correlation * signs[first] * signs[second])
    return scenario.replace(correlation=pairs if correlation else None)


def without_endpoints(scenario: Scenario, names: Collection[str]) -> Scenario:
    """For a design that does not have these."""
    if not set(names) & set(scenario.endpoints or ()):
        return scenario
    kept = {name: own for name, own in (scenario.endpoints or {}).items() if name not in names}
    correlation = scenario.correlation
    if isinstance(correlation, Mapping):
        correlation = {
            first: {second: value for second, value in others.items() if second not in names}
            for first, others in correlation.items()
            if first not in names
        }
    return scenario.replace(endpoints=kept or None, correlation=correlation if kept else None)
