"""The files of a draft, with all their columns, and the search for a column among them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.codes import is_missing
from adaptrial.base.errors import DataError, InputError
from adaptrial.base.prose import key, suggestion
from adaptrial.data.disposition.event_files import REQUIRED
from adaptrial.data.drafting.choices import DraftOptions
from adaptrial.data.formats.common import Sheet, Wanted
from adaptrial.data.joining import standards
from adaptrial.data.joining.file import File
from adaptrial.data.joining.reader import checked_sources
from adaptrial.data.parsing.headings import heading_rows
from adaptrial.data.parsing.table import IDENTIFIERS, Data, Source, Table, open_source
from adaptrial.protocol import DataMap, Protocol
from adaptrial.protocol.data_options.event_maps import EVENT_COLUMNS

# In order of preference. ADaM's actual treatment, TRT01A, is not the one that was randomized.
STANDARD_ARMS = ("trt01p", "trtp", "arm", "armcd")
ARM_WORDS = re.compile(
    r"(?:(?:treatment|trt|study|rand[a-z]*|assigned|allocated)[ _]?)?"
    r"(?:arms?|group|trt|treat|treatment|rx|allocation|assignment|variant)"
)
PARTICIPANTS = (
    *(*standards.IDENTIFIERS, "participant", *IDENTIFIERS, "pid", "pidnum", "patid"),
    *(name.replace("_", " ") for name in IDENTIFIERS),
)
ENOUGH_COLUMNS = 20  # to tell a row of labels
_OUTCOMES = ("outcome", "aval", "event", "time")


def open_files(data: Data, stated: DraftOptions) -> list[File]:
    encoding = DataMap(encoding=stated.encoding).encoding
    groups = [
        [stated.participant] if stated.participant else PARTICIPANTS,
        [stated.arm] if stated.arm else [*STANDARD_ARMS, "group", "treatment", "trt"],
        [*_OUTCOMES, *filter(None, [stated.outcome])],
    ]
    wanted = Wanted(groups, None, stated.sheet, encoding)
    return [_opened(source, wanted, stated) for source in checked_sources(data)]


def _opened(source: Source, wanted: Wanted, stated: DraftOptions) -> File:
    table, sheet = open_source(source, wanted)
    table.raise_problems()
    file = File(table, sheet)
    if (is_heading := _heading_rows(file, stated)).any():
        kept = replace(sheet, frame=sheet.frame[~is_heading])
        table, sheet = table.take(np.flatnonzero(~is_heading)), kept
    if not len(table.rows):
        raise DataError(f"{table.source}: has no rows. Give a file that has the participants.")
    return _identified(table, sheet, stated)


def _heading_rows(file: File, stated: DraftOptions) -> Mask:
    """Which the reader will pass over. For that, any other column may stand for the outcome."""
    arms = [stated.arm] if stated.arm else [*STANDARD_ARMS, *named_like(file, ARM_WORDS)]
    arm = first_of(file, arms)
    others = [name for name in columns_of(file) if name != arm][:ENOUGH_COLUMNS]
    if arm is None or not others:
        return np.zeros(len(file), bool)
    columns = {f"column {place}": file[name] for place, name in enumerate(others[:-1])}
    protocol = Protocol(arms=["A", "B"], outcome={"type": "binary", "better": "higher"})  # type: ignore[arg-type, list-item]
    return heading_rows(
        {"arm": file[arm], "outcome": file[others[-1]], **columns}, len(file), protocol
    )


def _identified(table: Table, sheet: Sheet, stated: DraftOptions) -> File:
    """REDCap's first column is always its identifier."""
    file = File(table, sheet)
    usual = [*(columns_of(file)[:1] if file.is_redcap else ()), *PARTICIPANTS]
    if name := first_of(file, [stated.participant] if stated.participant else usual):
        table.columns["participant"] = file[name]
    return file


def columns_of(file: File) -> list[str]:
    """Those that have a name of their own."""
    counts = dict(zip(*np.unique(file.header, return_counts=True), strict=True))
    return [name for name in file.table.header if name.strip() and counts[key(name)] == 1]


def first_of(file: File, names: Iterable[str]) -> str | None:
    return next((file.spelling(name) for name in names if name in file), None)


def named_like(file: File, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in columns_of(file) if pattern.fullmatch(key(name))]


def holder(files: Sequence[File], name: str, option: str) -> File:
    """The first to have a column that the user named."""
    for file in files:
        if name in file:
            return file
    columns = (column for file in files for column in columns_of(file))
    raise InputError(f"{option}: there is no column {name!r}. {suggestion(name, columns)}")


def codes_in(file: File, name: str, rows: Mask | slice = slice(None)) -> list[str]:
    """A column's distinct values, in order of first appearance."""
    return [code for code in file.values(name, rows) if not is_missing(code)]


def has_repeats(file: File) -> bool:
    return file.identifier is not None and not file.people.is_unique


def event_kinds(file: File) -> Iterator[str]:
    """Such as "adverse_events", by the column that tells such a file."""
    for kind, (role, *_) in REQUIRED.items():
        also = ("AETERM",) if role == "term" else ()
        is_told = first_of(file, (role, *EVENT_COLUMNS[kind][role], *also))
        if is_told and (role != "excluded" or "reason" in file) and not file.is_redcap:
            yield kind
