"""A trial that is read from its export's history, by the code that reads its ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from adaptrial.analysis.replay.trial import LedgerRecord, Replay
from adaptrial.base.arrays import Floats
from adaptrial.base.errors import MALFORMED, DataError, InputError
from adaptrial.conduct.audit.dispositions import report_frames
from adaptrial.conduct.audit.replayer import LedgerReplayer
from adaptrial.conduct.export.course import Course
from adaptrial.conduct.export.history import History
from adaptrial.conduct.export.tables import data_file
from adaptrial.conduct.reader import data_to_pool, replay_for, replayer_of
from adaptrial.conduct.storage.stretches import Part, packed
from adaptrial.conduct.storage.view import own_function
from adaptrial.data.cut import AsOf
from adaptrial.data.parsing.table import Source
from adaptrial.data.participants import Participants
from adaptrial.data.reading import read_participants
from adaptrial.protocol import Protocol


class ExportedTrial:
    def __init__(self, history: History) -> None:
        self.file = history
        self._entries, self._withheld = history.entries()

    @property
    def path(self) -> Path:
        return self.file.path

    def history(self, after: int = 0, upto: int | None = None) -> list[Part]:
        return list(packed(self._entries[after:upto]))

    def replayed(
        self, protocol: Protocol, action: str, as_of: AsOf, approximation: str | None
    ) -> Replay:
        with self._blamed():
            return replay_for(self._replayer(protocol, as_of), action, approximation)

    def participant_data(
        self, protocol: Protocol, as_of: AsOf
    ) -> tuple[Protocol, Participants, LedgerRecord]:
        with self._blamed():
            return data_to_pool(self._replayer(protocol, as_of, repeats_looks=False))

    def was_run_under(self, protocol: Protocol) -> bool:
        states = (entry.content.state for entry in self._entries)
        return protocol.fingerprint in {state.design.fingerprint for state in states if state}

    def recorded(self, protocol: Protocol, course: Course) -> LedgerReplayer:
        """Its entries as the export followed them, which must have had this course."""
        with self._blamed():
            replayer = LedgerReplayer.of(self.history(), own_function(protocol))
            if course != Course.of_ledger(replayer):
                raise DataError(
                    f"{self.path}: is the history of another export than these data. Give the one "
                    "that was written with them, or the data alone."
                )
        return replayer

    def is_exported_as(self, replayer: LedgerReplayer, sources: Sequence[Source]) -> bool:
        """Whether these are its data, however they were saved. A file of events may be absent."""
        with self._blamed():
            tables = [data_file(replayer), *report_frames(replayer.ledger).values()]
        in_force = replayer.ledger.protocol
        try:
            given, own = (
                read_participants(in_force, each, checks_codes=False)
                for each in (list(sources), tables)
            )
        except DataError:
            return False
        return _have_same_values(given, own) and _have_same_events(given, own)

    def _replayer(
        self, protocol: Protocol, as_of: AsOf, *, repeats_looks: bool = True
    ) -> LedgerReplayer:
        if not self.was_run_under(protocol):
            raise DataError(f"{self.path}: was not run under this protocol. Give its own.")
        model = own_function(protocol)
        return replayer_of(nullcontext(self), model, None, as_of, repeats_looks, self._withheld)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except MALFORMED as error:
            raise DataError(f"{self.path}: has been altered. Export the ledger again.") from error


def _have_same_values(one: Participants, other: Participants) -> bool:
    """A spreadsheet keeps only 15 digits."""
    ours, theirs = _numbers(one), _numbers(other)
    return _texts(one) == _texts(other) and all(
        a is b
        if a is None or b is None
        else a.shape == b.shape and np.allclose(a, b, rtol=1e-12, atol=0, equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def _numbers(participants: Participants) -> Iterator[Floats | None]:
    yield from (participants.arm, participants.enrolled, participants.withdrawn)
    yield from (participants.full_log, participants.later_log, participants.table.covariates)
    yield from (each.values for each in participants.described.values())
    for own in (participants, *participants.further.values()):
        yield from (own.outcome, own.exposure, own.observed, own.ended)


def _texts(participants: Participants) -> object:
    levels = {name: each.levels for name, each in participants.baseline.items()}
    return levels, {name: each.tolist() for name, each in participants.flags.items()}


def _have_same_events(given: Participants, own: Participants) -> bool:
    if given.screening and given.screening != own.screening:
        return False
    if given.dispositions is None:
        return True
    kinds = ("adverse_events", "deviations")
    absent = {kind: () for kind in kinds if not any(getattr(d, kind) for d in given.dispositions)}
    expected = [each._replace(**absent) for each in own.dispositions or ()]  # type: ignore[arg-type]
    return list(given.dispositions) == expected
