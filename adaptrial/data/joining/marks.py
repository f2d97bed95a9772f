"""The columns of a disposition that `[data.disposition]` derives from a file's own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.disposition import REASON_COLUMNS
from adaptrial.base.errors import DataError
from adaptrial.data.disposition.values import answers_in
from adaptrial.data.formats.common import Sheet
from adaptrial.data.joining import standards
from adaptrial.data.joining.conditions import holders_of
from adaptrial.data.joining.file import File, names_of, shown
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_options.where import spelled_where
from adaptrial.protocol.marks import Mark


def marking_columns(protocol: Protocol) -> list[str]:
    return [name for mark in (protocol.data.disposition or {}).values() for name in mark.columns]


def with_marks(table: Table, sheet: Sheet, protocol: Protocol) -> Sheet:
    """The table gets the same columns. An export has them already, and is read by those."""
    file, derived = File(table, sheet), dict[str, pd.Series]()
    for role, mark in (protocol.data.disposition or {}).items():
        is_export = {role, REASON_COLUMNS[role]} <= table.columns.keys()
        if is_export or not _has_records(file, mark, protocol):
            continue
        is_marked = file.meets_all(mark.where) & _of_parameter(file, mark, protocol)
        derived |= _columns(file, role, mark, is_marked)
        if not is_marked.any():
            table.notes.append(_unmatched(file, role, mark))
    if not derived:
        return sheet
    kept = sheet.frame.loc[:, [name not in derived for name in file.header]]
    frame = kept.assign(**{role: column.to_numpy() for role, column in derived.items()})
    table.columns |= {role: frame[role] for role in derived}
    return replace(sheet, frame=frame)


def _has_records(file: File, mark: Mark, protocol: Protocol) -> bool:
    has_columns = all(name in file for name in mark.columns)
    return has_columns and bool(_of_parameter(file, mark, protocol).any())


def _of_parameter(file: File, mark: Mark, protocol: Protocol) -> Mask:
    """A code such as CNSR's means something only in one: by default, the primary endpoint's."""
    is_named = any(map(standards.is_of_parameter, mark.where))
    stated = mark.where if is_named else protocol.data.where or {}
    is_of_record = any(map(standards.is_of_record, mark.columns))
    names = filter(standards.is_of_parameter, stated) if is_of_record else ()
    return file.meets_all({name: stated[name] for name in names if name in file})


def _columns(file: File, role: str, mark: Mark, is_marked: Mask) -> Iterator[tuple[str, pd.Series]]:
    when = pd.Series("yes", range(len(file)), object)
    if mark.date:
        answers = answers_in(file.table.with_columns({role: file[mark.date]}), role)
        is_dated = answers[1]  # so that a 0 or a "no" in place of a date unmarks nobody
        when = file[mark.date].astype(object).where(is_dated, "yes")
    yield role, when.where(is_marked)
    if mark.reason:
        reasons, labels = file[mark.reason].astype(object), file.labels(mark.reason)
        yield REASON_COLUMNS[role], reasons.map(lambda x: labels.get(x, x)).where(is_marked)


def _unmatched(file: File, role: str, mark: Mark) -> str:
    """There may be nobody as yet, or the value may be misspelled."""
    each = (f"{file.spelling(name)} has {shown(file.values(name))}" for name in mark.where)
    return (
        f"No row has {spelled_where(mark.where)}, so nobody is marked as {role}. {'; '.join(each)}."
    )


def check_marked(files: Sequence[File], protocol: Protocol, *, partial: bool) -> None:
    """`partial` data need not tell of an event, but must not tell of it in vain."""
    for role, mark in (protocol.data.disposition or {}).items():
        if any(role in file.table.columns for file in files):
            continue
        telling = [file for file in files if all(name in file for name in mark.where)]
        if partial and not any(_of_parameter(file, mark, protocol).any() for file in telling):
            continue
        field = f"[data.disposition] {role}"
        for name in mark.columns:
            holders_of(name, files, field)
        raise DataError(
            f"{names_of(files)}: {field} needs {shown(mark.columns)} in the same rows of one file, "
            "and of one parameter. Name such columns."
        )
