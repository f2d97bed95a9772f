"""From what a user passes as data to a replay of the trial."""

import typing
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from adaptrial.analysis.replay.trial import LedgerRecord, Replay
from adaptrial.base.errors import InputError
from adaptrial.base.recipe import Recipe, sources_of
from adaptrial.base.spec import inside
from adaptrial.data.cut import AsOf
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.joining.reader import meaningful_part
from adaptrial.data.parsing.table import Data
from adaptrial.data.participants import Participants
from adaptrial.data.post_baseline import check_baseline
from adaptrial.data.reading import read_participants
from adaptrial.models.inference import read_method
from adaptrial.protocol import Protocol
from adaptrial.protocol.assumptions import Assumed, read_assumptions


@typing.runtime_checkable
class Ledger(typing.Protocol):
    """A trial that knows its own course."""

    def replayed(
        self, protocol: Protocol, action: str, as_of: AsOf, approximation: str | None
    ) -> Replay: ...

    def participant_data(
        self, protocol: Protocol, as_of: AsOf
    ) -> tuple[Protocol, Participants, LedgerRecord]:
        """The version in force and the participants, with no look held again and none logged."""


def recipe_of(
    function: str, protocol: Protocol, data: Data | Ledger, *, as_of: AsOf, **options: object
) -> Recipe:
    """It keeps a copy of a DataFrame's meaningful columns, and of no others."""
    if not isinstance(data, Ledger):
        sources = sources_of(data)
        kept = tuple(
            meaningful_part(each, protocol, is_alone=len(sources) == 1)
            if isinstance(each, pd.DataFrame)
            else Path(each).absolute()
            for each in sources
        )
        data = kept[0] if len(kept) == 1 else kept
    return Recipe(
        function, protocol, {**options, "as_of": None if as_of is None else str(as_of)}, data
    )


def replay_of(
    protocol: Protocol,
    data: Data | Ledger,
    action: str,
    places_looks: bool,
    as_of: AsOf,
    approximation: str | None,
    assume: Assumed,
    from_rows: Callable[[Participants], Replay],
) -> Replay:
    stated = *(inside("assume", read_assumptions, assume) or ()), *(protocol.data.assume or ())
    if not isinstance(data, Ledger):
        follow_up = TrialFollowUp.of(protocol, read_participants(protocol, data))
        follow_up.check_complete()
        check_baseline(protocol, follow_up.participants, stated)
        run = from_rows(follow_up.as_of(as_of))
    elif places_looks:
        raise InputError(
            "a ledger has its own looks, so leave out looks and final. Use: adaptrial trial look"
        )
    else:
        run = data.replayed(protocol, action, as_of, read_method(approximation))
        check_baseline(run.protocol, run.participants, (*stated, *(run.protocol.data.assume or ())))
    assumed = read_assumptions([*stated, *(run.protocol.data.assume or ())])
    return replace(run, assumed=assumed) if assumed else run
