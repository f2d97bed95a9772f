"""From what a user passes as data to a replay of the trial."""

import typing
from collections.abc import Callable

from adaptrial.analysis.replay import Replay
from adaptrial.base.errors import InputError
from adaptrial.data.cut import AsOf, as_it_stood
from adaptrial.data.participants import Participants, read_participants
from adaptrial.data.table import Data
from adaptrial.models.model import read_method
from adaptrial.protocol import Protocol


@typing.runtime_checkable
class Ledger(typing.Protocol):
    """A trial that knows its own course."""

    def replayed(
        self, protocol: Protocol, action: str, as_of: AsOf, approximation: str | None
    ) -> Replay: ...


def replay_of(
    protocol: Protocol,
    data: Data | Ledger,
    action: str,
    places_looks: bool,
    as_of: AsOf,
    approximation: str | None,
    from_rows: Callable[[Participants], Replay],
) -> Replay:
    if not isinstance(data, Ledger):
        return from_rows(
            as_it_stood(read_participants(protocol, data), as_of, protocol.outcome.in_calendar)
        )
    if places_looks:
        raise InputError(
            "a ledger has its own looks, so leave out looks and final. Use: adaptrial trial look"
        )
    return data.replayed(protocol, action, as_of, read_method(approximation))
