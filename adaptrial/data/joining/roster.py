"""Who is in the trial, and in what order: as the file of the arms has them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.errors import DataError
from adaptrial.base.prose import suggestion
from adaptrial.data.joining.file import File, names_of
from adaptrial.data.joining.standards import NOT_RANDOMIZED, SCREENING_MARKS
from adaptrial.data.parsing import cells
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import how_to_map, known_codes


def check_identified(file: File, protocol: Protocol) -> None:
    name = protocol.column_names["participant"]
    is_mapped = "participant" in (protocol.data.columns or ())
    if file.identifier is None or (is_mapped and name not in file):
        raise DataError(
            f"{file.name}: there is no column {name!r}, by which rows are joined. "
            f"{suggestion(name, file.table.header)} Name the right one in the protocol: "
            f"{how_to_map(protocol, 'participant')}."
        )
    if (is_empty := np.asarray(file.people == "")).any():
        file.refuse(None, is_empty, "is empty, and rows are joined by it. Fill it in.")


def in_order(files: Sequence[File]) -> list[File]:
    """By what they contain, so that the order in which they were given changes nothing."""

    def rank(file: File) -> tuple[bool, bool, int, list[str], list[str]]:
        people = file.people.unique().tolist()
        return not _has_arms(file), file.has_records, -len(people), people, file.header

    return sorted(files, key=rank)


def _has_arms(file: File) -> bool:
    return "arm" in file.table.columns


def everyone(files: Sequence[File], *, partial: bool) -> pd.Index:
    """Of files that are in order. A ledger has its own list of participants."""
    first, people = files[0], files[0].people.unique()
    if partial or not _has_arms(first):
        return people.append([file.people for file in files[1:]]).unique()
    for file in files[1:]:
        if (is_stranger := ~file.people.isin(people)).any():
            problem = (
                f"is not in {first.name}, which lists the participants and their arms. Check the "
                "spelling, or add them there."
            )
            file.refuse(None, is_stranger, problem)
    _check_one_order(files, people)
    return people


def _check_one_order(files: Sequence[File], people: pd.Index) -> None:
    if any("enrolled" in file.table.columns for file in files):
        return
    for file in files[1:]:
        is_peer = _has_arms(file) and not file.has_records and len(file) == len(people)
        if is_peer and not file.people.equals(people):
            raise DataError(
                f"{names_of([files[0], file])}: both give the arms, in different orders, so the "
                "order of enrollment is not known. Keep the arms in one, or name the date of "
                'randomization: [data] columns = { enrolled = "..." }.'
            )


def screen_failures(file: File, protocol: Protocol) -> pd.Index:
    """As the arm's own cell says, unless they were screened again and randomized."""
    if (arm := file.table.columns.get("arm")) is None:
        return file.people[:0]
    has_failed = _says_failed(arm, protocol)
    return file.people[has_failed].difference(file.people[~has_failed & file.filled(str(arm.name))])


def is_randomized(file: File, protocol: Protocol) -> Mask:
    """The rows that give an arm, unless ADSL's flag denies it."""
    if (arm := file.table.columns.get("arm")) is None:
        return np.zeros(len(file), bool)
    rows = file.filled(str(arm.name)) & ~_says_failed(arm, protocol)
    return rows & ~file.meets("randfl", ["N"]) if "randfl" in file else rows


def _says_failed(arm: pd.Series, protocol: Protocol) -> Mask:
    codes, spelled = cells.distinct(arm)
    failures, arms = Codebook(NOT_RANDOMIZED), Codebook(known_codes(protocol, "arm"))
    return np.array([text in failures and text not in arms for text in spelled], bool)[codes]


def may_lack_arm(files: Sequence[File], people: pd.Index) -> Mask:
    """REDCap has a record for everyone who was screened. ADSL marks those who failed."""
    found = np.zeros(len(people), bool)
    for file in files:
        rows = np.full(len(file), file.is_redcap)
        for name, values in SCREENING_MARKS.items():
            if name in file:
                rows |= file.meets(name, values)
        found |= people.isin(file.people[rows])
    return found
