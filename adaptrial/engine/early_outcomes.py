"""Joins each endpoint's rows to those of the early endpoints that inform it."""

from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.early.rows import EarlyEndpoint, InformedRows
from adaptrial.models.rows import ObservedData, Rows
from adaptrial.protocol import Protocol


def with_early_outcomes(
    protocol: Protocol, observed: ByEndpoint[ObservedData]
) -> ByEndpoint[ObservedData]:
    """`observed` is one data cut of every endpoint."""
    if not protocol.early_endpoints:
        return observed
    found = ByEndpoint(observed)
    for name, early in protocol.early_endpoints.items():
        endpoints = [EarlyEndpoint(each.outcome, each.link == "shared") for each in early]
        rows = [_rows(observed[each.name]) for each in early]
        found[name] = InformedRows.of(_rows(observed[name]), endpoints, rows)
    return found


def _rows(observed: ObservedData) -> Rows:
    assert isinstance(observed, Rows)
    return observed
