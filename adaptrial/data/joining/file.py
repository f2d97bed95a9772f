"""One of the files that are joined, under its own names for its columns."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.codes import identity, participant_identity
from adaptrial.base.errors import DataError
from adaptrial.base.prose import key, listing
from adaptrial.data.formats.common import Sheet
from adaptrial.data.joining import standards
from adaptrial.data.joining.standards import EVENT, INSTRUMENT
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.data.parsing.where import matching
from adaptrial.protocol.data_options.where import Conditions


class File:
    """Its `table` has the same rows, under the protocol's names."""

    def __init__(self, table: Table, sheet: Sheet) -> None:
        self.table, self._sheet, self.name = table, sheet, table.source
        self.header = [key(name) for name in sheet.frame.columns]
        self.is_redcap = standards.is_redcap(self.header)
        self._places = {name: place for place, name in enumerate(self.header)}
        for label, name in standards.IN_LABEL_EXPORTS.items() if self.is_redcap else ():
            if (place := self._places.get(name, self._places.get(label))) is not None:
                self._places[name] = self._places[label] = place

    def __len__(self) -> int:
        return len(self.table.rows)

    def __contains__(self, name: str) -> bool:
        return key(name) in self._places

    def __getitem__(self, name: str) -> pd.Series:
        if self.header.count(key(name)) > 1:
            problem = f"there are two columns named {name!r}. Remove or rename one."
            raise DataError(f"{self.name}: {problem}")
        return self._sheet.frame.iloc[:, self._places[key(name)]]

    def spelling(self, name: str) -> str:
        """Of a column's name."""
        return str(self[name].name)

    def labels(self, name: str) -> Mapping[object, str]:
        return self._sheet.value_labels.get(self.spelling(name), {})

    @cached_property
    def identifier(self) -> pd.Series | None:
        if "participant" in self.table.columns:
            return self.table.columns["participant"]
        return next((self[name] for name in standards.IDENTIFIERS if name in self), None)

    @cached_property
    def people(self) -> pd.Index:
        """The identity of each row's participant."""
        assert self.identifier is not None
        codes, spelled = cells.distinct(self.identifier)
        return pd.Index(list(map(participant_identity, spelled)), object)[codes]

    @cached_property
    def person(self) -> Integers:
        """Each row's, numbered in order of first appearance."""
        return pd.factorize(self.people)[0]

    @property
    def is_adam(self) -> bool:
        """Of the kind that has parameters."""
        return standards.PARAMETER in self or "aval" in self

    @property
    def has_records(self) -> bool:
        """And not just one row that describes each participant."""
        return self.is_adam or not self.people.is_unique

    @cached_property
    def occasion(self) -> Integers:
        """A number for each of REDCap's events and repeating instruments."""
        found = np.zeros(len(self), int)
        for name in filter(self.__contains__, (EVENT, INSTRUMENT)):
            found = pd.factorize(found * len(self) + self.codes(name))[0]
        return found

    def occasions(self, name: str, rows: Mask | bool = True) -> Integers:
        """Those at which a field was collected."""
        return np.unique(self.occasion[self.filled(name) & rows])

    def filled(self, name: str) -> Mask:
        if pd.api.types.is_numeric_dtype(self[name]):
            return self[name].notna().to_numpy()
        codes, spelled = cells.distinct(self[name])
        return ~cells.are_missing(spelled)[codes]

    def codes(self, name: str) -> Integers:
        """A number for each value, however it is spelled."""
        codes, spelled = cells.distinct(self[name])
        same = standards.event_identity if self._is_event(name) else identity
        return pd.factorize(spelled.where(~cells.are_missing(spelled), "").map(same))[0][codes]

    def values(self, name: str, rows: Mask | slice = slice(None)) -> list[str]:
        """In order of first appearance."""
        first = np.unique(self.codes(name)[rows], return_index=True)[1]
        return list(cells.distinct(self[name][rows].iloc[np.sort(first)])[1])

    def varies(self, name: str) -> bool:
        """Between one participant's rows. REDCap leaves a field empty where it is not collected."""
        if self.is_redcap and len(self.occasions(name)) > 1:
            return True
        rows = self.filled(name) if self.is_redcap else slice(None)
        pairs = pd.DataFrame({"person": self.person[rows], "value": self.codes(name)[rows]})
        return not pairs.drop_duplicates()["person"].is_unique

    def meets(self, name: str, values: Sequence[str]) -> Mask:
        if not self._is_event(name):
            return matching(self[name], values, self.labels(name))
        codes, spelled = cells.distinct(self[name])
        wanted = list(map(standards.event_identity, values))
        return spelled.map(standards.event_identity).isin(wanted)[codes]

    def meets_all(self, conditions: Conditions) -> Mask:
        rows = np.ones(len(self), bool)
        for name, values in conditions.items():
            rows &= self.meets(name, values)
        return rows

    def _is_event(self, name: str) -> bool:
        return self.is_redcap and standards.is_event(name)

    def as_table(self, columns: Mapping[str, pd.Series]) -> Table:
        """Whose complaints name the participant."""
        assert self.identifier is not None
        table = self.table.with_columns({"participant": self.identifier, **columns})
        table.names_participants, table.telltales = True, {}
        return table

    def refuse(self, name: str | None, rows: Mask, problem: str) -> NoReturn:
        """Some cells of a column, or else of the participants' identifiers."""
        table = self.as_table({} if name is None else {"column": self[name]})
        table.complain("participant" if name is None else "column", rows, problem)
        raise DataError(f"{self.name}: {table.problems[-1]}")


def shown(values: Sequence[str], conjunction: str = "and") -> str:
    return listing((repr(value[:40]) if value else "empty" for value in values), conjunction)


def names_of(files: Sequence[File]) -> str:
    return listing(file.name for file in files)
