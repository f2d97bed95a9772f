"""Joins each endpoint's rows to those of the early endpoints that inform it."""

from dataclasses import replace

from adaptrial.engine.state import State
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.early.rows import EarlyEndpoint, InformedRows
from adaptrial.models.rows import ObservedData, Rows
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.early_outcomes import informing


def informed(protocol: Protocol, observed: ByEndpoint[ObservedData]) -> dict[str, InformedRows]:
    """The endpoints that have early outcomes to join, from one data cut of them all."""
    return {
        name: InformedRows.of(
            _rows(observed[name]),
            [EarlyEndpoint(each.outcome, each.link == "shared") for each in early],
            [_rows(observed[each.name]) for each in early],
        )
        for name, early in informing(protocol).items()
        if not isinstance(observed[name], InformedRows)
    }


def with_early_outcomes(protocol: Protocol, state: State) -> State:
    joined = protocol.endpoints and informed(protocol, state.endpoints)
    return replace(state, endpoints=ByEndpoint({**state.endpoints, **joined})) if joined else state


def _rows(observed: ObservedData) -> Rows:
    assert isinstance(observed, Rows)
    return observed
