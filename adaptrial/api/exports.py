"""Telling a ledger's export among the data, so that it gives the ledger's numbers or none."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from adaptrial.api.export_replay import FileReplay
from adaptrial.base.errors import DataError
from adaptrial.base.files import is_ledger
from adaptrial.conduct.export import held_looks
from adaptrial.conduct.export.course import COLUMN, Course
from adaptrial.conduct.export.exported_trial import ExportedTrial
from adaptrial.conduct.export.history import SUFFIX, Attached, History
from adaptrial.conduct.export.tables import HISTORY
from adaptrial.data.formats.common import Wanted
from adaptrial.data.parsing.table import open_source
from adaptrial.protocol import Protocol

_HEADER = 1 << 18  # bytes, within which a CSV file's first line ends


@dataclass(frozen=True)
class GivenExport:
    tables: list[Any]
    history: History | None
    course: Course | None  # as the data file states it
    looks: Sequence[str] = ()  # likewise

    @classmethod
    def among(cls, sources: Sequence[Any]) -> Self | None:
        histories = [each for each in sources if _is_history(each)]
        tables = [each for each in sources if not _is_history(each)]
        stated = ((each, *_stated_in(each)) for each in tables if _may_state_course(each))
        data, course, looks = next((each for each in stated if each[1]), (None, None, ()))
        if course is None and not histories:
            return None
        if len(histories) > 1:
            raise DataError("the data have two histories of a ledger. Give that of one export.")
        history = histories[0] if histories else _history_of(data)
        if isinstance(history, str | PathLike):
            history = History.from_file(Path(history))
        return cls(tables, history, course, looks)

    def analyzed(self, function: Callable[..., Any], given: Any, options: Mapping[str, Any]) -> Any:
        """By its history where that applies, and otherwise as a file, if that finds its course."""
        protocol = Protocol.given(given, needs_schedule=False)
        trial = ExportedTrial(self.history) if self.history else None
        if trial and not self.tables:
            return function(protocol, trial, **options)
        if self.course is None:
            assert trial is not None
            raise DataError(
                f"{trial.path}: is of an export, but no CSV file or DataFrame here has its column "
                f"{COLUMN!r}. Give the history alone, or the data alone."
            )
        data = self.tables[0] if len(self.tables) == 1 else self.tables
        as_file = FileReplay(partial(function, protocol, data), options, self.course)
        if trial is None:
            obstacle = f"its history (OUT{SUFFIX}) is not beside it. Add that file to the data"
            return as_file.result(self.looks, obstacle, expects_other_values=False)
        recorded = trial.recorded(protocol, self.course)
        held = held_looks.spellings(recorded)
        if options.get("looks") or options.get("final"):
            obstacle = "looks or final set its history aside. Leave those out"
        elif not trial.was_run_under(protocol):
            obstacle = "its history is not of this protocol. Give one of the ledger's versions"
        elif not trial.is_exported_as(recorded, self.tables):
            held.reverse()  # counts tell less than dates once outcomes are taken out or filled in
            obstacle = (
                "its values are not those of its history. Make corrections in the ledger, and "
                "export it again"
            )
        else:
            return function(protocol, trial, **options)
        return as_file.result(held, obstacle, expects_other_values=True)


def _is_history(source: object) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).name.lower().endswith(SUFFIX)
    return isinstance(source, History)


def _may_state_course(source: object) -> bool:
    """Of a file, only the start is read, so that no other data take longer."""
    if isinstance(source, pd.DataFrame):
        return COLUMN in source.columns
    if isinstance(source, str | PathLike):
        with suppress(OSError, ValueError):
            if (path := Path(source)).is_file() and not is_ledger(path):
                with path.open("rb") as file:
                    return COLUMN.encode() in file.readline(_HEADER)
    return False


def _stated_in(data: Any) -> tuple[Course | None, Sequence[str]]:
    """Its course and its looks, in whatever order its rows now are."""
    names = [COLUMN, held_looks.COLUMN]
    frame = open_source(data, Wanted([[COLUMN]], names, None, None))[1].frame
    if COLUMN not in frame or not len(frame):
        return None, ()
    cells = frame.get(held_looks.COLUMN, pd.Series()).dropna().astype(str)
    counts_first = sorted(filter(None, cells.unique()[:3]), key=lambda text: "/" not in text)
    return Course.from_text(frame[COLUMN].iloc[0]), counts_first


def _history_of(data: Any) -> History | Path | None:
    if isinstance(data, pd.DataFrame):
        attached = data.attrs.get(HISTORY)
        return attached.history if isinstance(attached, Attached) else None
    beside = Path(data).with_suffix(SUFFIX)
    return beside if beside.is_file() else None
