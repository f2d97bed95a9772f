"""From one source or several to a table with a row for each participant."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.disposition import NO_TREATMENT, LeftOut
from adaptrial.base.errors import DataError
from adaptrial.base.files import is_ledger, read_bytes
from adaptrial.base.prose import counted, key
from adaptrial.base.recipe import frame_name, named_sources, sources_of
from adaptrial.data.disposition.columns import set_aside_unrelated
from adaptrial.data.disposition.event_files import event_columns, maps_events
from adaptrial.data.formats.common import LARGEST_FILE, Sheet
from adaptrial.data.joining import redcap_arms, roster, standards
from adaptrial.data.joining.conditions import TOP, select
from adaptrial.data.joining.file import File
from adaptrial.data.joining.join import join
from adaptrial.data.joining.marks import check_marked, marking_columns, with_marks
from adaptrial.data.joining.selection import Selection
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import FRAME_NAME, IDENTIFIERS, Data, Source, Table, read_source
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_options.where import spelled_where

MOST_FILES = 100


def read_data(
    data: Data,
    protocol: Protocol,
    required: Sequence[str],
    *,
    partial: bool = False,
    selection: type[Selection] = Selection,
) -> Table:
    """As `read_table`, once files and rows are joined. `partial` data are for a ledger."""
    sources = checked_sources(data)
    if len(sources) > 1:
        wanted = ("participant", *required)
        files = [_opened(each, protocol, wanted) for each in sources]
    else:
        files = [_opened(sources[0], protocol, required)]
    check_marked(files, protocol, partial=partial)
    if len(files) == 1 and not _needs_joining(files[0], protocol):
        return files[0].table
    for file in files:
        file.table.raise_problems()
    if len(files) == 1 and _has_anonymous_rows(files[0], protocol):
        return _filtered(files[0], protocol)
    table = join(selection(files, protocol, partial=partial))
    hashes = sorted(file.table.file_hash for file in files if file.table.file_hash)
    return replace(table, file_hash=" ".join(hashes) or None)


def checked_sources(data: Data) -> list[Source]:
    """Among several, each DataFrame is named for its place."""
    sources = sources_of(data)
    if not 0 < len(sources) <= MOST_FILES:
        raise DataError(f"the data must be 1 to {MOST_FILES} files (got {len(sources):,}).")
    for each in sources:
        if not isinstance(each, pd.DataFrame | str | PathLike):
            got = type(each).__name__
            raise DataError(
                f"the data must be a path or a DataFrame, or a list of those (got {got})."
            )
    paths = [Path(each) for each in sources if isinstance(each, str | PathLike)]
    for place, path in enumerate(paths if len(sources) > 1 else ()):
        if is_ledger(path):
            raise DataError(f"{path}: is a ledger, which is read alone. Record the files in it.")
        if path.absolute() in (other.absolute() for other in paths[:place]):
            raise DataError(f"{path}: is given twice. Give each file once.")
    for place, each in enumerate(sources if len(sources) > 1 else ()):
        if isinstance(each, pd.DataFrame) and FRAME_NAME not in each.attrs:
            sources[place] = each.copy(deep=False)
            sources[place].attrs = {FRAME_NAME: frame_name(place + 1)}
    return sources


def file_hashes(sources: Sequence[Source]) -> dict[str, str | None]:
    """Of several, by the names that a recipe gives them. A DataFrame has none."""
    return {
        name: hashlib.sha256(read_bytes(Path(each), LARGEST_FILE)).hexdigest()
        if isinstance(each, str | PathLike)
        else None
        for name, each in named_sources(sources).items()
    }


def meaningful_part(frame: pd.DataFrame, protocol: Protocol, *, is_alone: bool) -> pd.DataFrame:
    """A copy with the columns that could change what is read, and no others."""
    names = [*protocol.column_names.values(), *marking_columns(protocol)]
    if "received" in (protocol.data.columns or ()):
        names.append(standards.TREATED)
    if redcap_arms.ARM in map(key, names):
        names += filter(standards.is_event, frame.columns)
    if (
        not is_alone
        or maps_events(protocol)
        or _needs_joining(_opened(frame, protocol, ()), protocol)
    ):
        names += [*standards.steering_columns(protocol), *event_columns(protocol)]
        names += filter(standards.is_form_status, map(key, frame.columns))
    wanted = set(map(key, names))
    return frame.loc[:, [key(name) in wanted for name in frame.columns]].copy()


def _opened(source: Source, protocol: Protocol, required: Sequence[str]) -> File:
    more = [*standards.steering_columns(protocol), standards.TREATED, *marking_columns(protocol)]
    table, sheet = read_source(source, protocol, required, more)
    table.notes += set_aside_unrelated(table, protocol)
    if "received" in table.columns and "received" in (protocol.data.columns or ()):
        sheet = _with_untreated(table, sheet)
    sheet = with_marks(table, sheet, protocol)
    return File(table, sheet)


def _with_untreated(table: Table, sheet: Sheet) -> Sheet:
    """ADSL leaves their actual treatment empty, which would pass for the allocated one."""
    file, name = File(table, sheet), str(table.columns["received"].name)
    if standards.TREATED not in file:
        return sheet
    is_untreated = file.meets(standards.TREATED, ["N"]) & ~file.filled(name)
    table.columns["received"] = file[name].astype(object).mask(is_untreated, NO_TREATMENT)
    return replace(sheet, frame=sheet.frame.assign(**{name: table.columns["received"]}))


def _needs_joining(file: File, protocol: Protocol) -> bool:
    """A plain file is read as it is, and a participant who repeats there is refused."""
    if standards.every_where(protocol):
        return True
    if file.identifier is None or not (file.is_redcap or "usubjid" in file):
        return False
    if file.is_redcap and not file.people.is_unique:
        return True
    if (arm := file.table.columns.get("arm")) is None:
        return False
    has_none = ~file.filled(str(arm.name)) & roster.may_lack_arm([file], file.people)
    return bool(has_none.any() or len(roster.screen_failures(file, protocol)))


def _has_anonymous_rows(file: File, protocol: Protocol) -> bool:
    """Each row is a participant, or a count, so that `where` can only keep it or leave it out."""
    where = protocol.data.where or {}
    if file.identifier is not None or standards.every_where(protocol) != [where]:
        return False
    if "participant" in (protocol.data.columns or ()) or any(map(standards.is_of_record, where)):
        return False
    candidates = (file[name] for name in IDENTIFIERS if name in file)
    return all(pd.Index(cells.distinct(column)[0]).is_unique for column in candidates)


def _filtered(file: File, protocol: Protocol) -> Table:
    where = protocol.data.where or {}
    ((_, rows),) = select([file], where, TOP)
    table = file.table.take(np.flatnonzero(rows))
    if excluded := int((~rows).sum()):
        table.unread = _unread(file, protocol, ~rows)
        table.notes.append(
            f"Left out by {TOP} = {spelled_where(where)}: {counted(excluded, 'row')}."
        )
    return table


def _unread(file: File, protocol: Protocol, rows: Mask) -> LeftOut:
    """Rows of counts are no participants."""
    if "n" in file.table.columns:
        return LeftOut()
    randomized = int((rows & roster.is_randomized(file, protocol)).sum())
    return LeftOut(int(rows.sum()) - randomized, randomized)
