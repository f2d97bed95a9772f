"""Files joined into a table with one row for each participant."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.errors import DataError
from adaptrial.base.prose import counted, key
from adaptrial.data.joining import roster, standards
from adaptrial.data.joining.conditions import TOP, NoMatchError, Records, holders_of, select
from adaptrial.data.joining.endpoints import EndpointRecords, lead_column
from adaptrial.data.joining.file import File, names_of, shown
from adaptrial.data.joining.merging import AGREE, Cells, Column, merge
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.data.parsing.where import matching
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import baseline_roles, endpoint_roles, owners_of
from adaptrial.protocol.endpoints.visits import VISIT, estimated_endpoints, has_visits
from adaptrial.protocol.where import Conditions, spelled_where

BASELINE = "[data] baseline_where"
NO_RECORD = "N/A"  # in a binary outcome's column, where an empty cell may mean no


class Join:
    """A `partial` one is for a ledger: it needs no arms, and may lack any endpoint."""

    def __init__(self, files: Sequence[File], protocol: Protocol, *, partial: bool) -> None:
        for file in files:
            roster.check_identified(file, protocol)
        self.files, self.protocol, self.partial = roster.in_order(files), protocol, partial
        self.everyone = roster.everyone(self.files, partial=partial)
        self.of_participants, self.of_records = self._split(protocol.data.where or {})
        self.failed = self._failed_screening()
        self.eligible = self._meeting(self.of_participants, TOP)
        self.people = self.everyone[self.eligible & ~self.failed]

    def table(self) -> Table:
        columns = {"participant": self._merge(self._identifiers())} | self._outcomes
        for role in self._other_roles():
            if parts := self._cells(role):
                columns[role] = self._merge(parts, self._remedy(role))
        table = self._assembled(columns)
        is_screened = self._may_be_screened(table)
        if self.partial:
            table.may_be_screened = frozenset(self.people[is_screened])
            is_screened = np.zeros_like(is_screened)
        table.left_out = frozenset(self.everyone).difference(self.people[~is_screened])
        table.notes += self._notes(columns, int(self.failed.sum() + is_screened.sum()))
        return table.take(np.flatnonzero(~is_screened))

    # Participants

    def _split(self, where: Conditions) -> tuple[Conditions, Conditions]:
        """Into the conditions on participants and those on records."""
        own = {name: values for name, values in where.items() if self._is_of_participant(name)}
        return own, {name: values for name, values in where.items() if name not in own}

    def _is_of_participant(self, name: str) -> bool:
        """In doubt it is not, so that someone is missing and not gone."""
        holders = [file for file in self.files if name in file]
        is_visit = has_visits(self.protocol) and key(name) == key(self._names[VISIT])
        if standards.is_of_record(name) or is_visit or any(f.varies(name) for f in holders):
            return False
        with_outcomes = {file for files in self._holders.values() for file in files}
        return any(
            file is self.files[0] or not (file.has_records or file in with_outcomes)
            for file in holders
        )

    def _meeting(self, conditions: Conditions, field: str) -> Mask:
        """Of everyone."""
        found = np.ones(len(self.everyone), bool)
        for name, values in conditions.items():
            holders = holders_of(name, self.files, field)
            column = merge([Cells.of(file, name) for file in holders], self.files, self.everyone)
            there = cells.distinct(column.values[found])[1]
            found &= matching(column.values, values, column.labels)
            if len(there) and not found.any():
                raise DataError(
                    f"{names_of(holders)}: no participant is left who has {shown(values, 'or')} in "
                    f"column {name!r}, as {field} asks. Choose from {shown(list(there), 'or')}."
                )
        return found

    def _failed_screening(self) -> Mask:
        if (arm := self.files[0].table.columns.get("arm")) is None:
            return np.zeros(len(self.everyone), bool)
        has_failed = roster.failed_screening(arm, self.protocol)
        return self.everyone.isin(self.files[0].people[has_failed]) & ~self.everyone.isin(
            self.files[0].people[~has_failed & self.files[0].filled(str(arm.name))]
        )

    def _may_be_screened(self, table: Table) -> Mask:
        """Those with no sign of having been randomized."""
        found = roster.may_lack_arm(self.files, self.people)
        signs = self._outcomes.keys() if self.partial else {"enrolled", *self._outcomes}
        for role in table.columns.keys() & {"arm", *signs}:
            codes, spelled = cells.texts(table, role)
            found &= cells.are_missing(spelled)[codes]
        return found & (self.partial or "arm" in table.columns)

    def _identifiers(self) -> list[Cells]:
        """Each as the first file that has them spells it."""
        parts, seen = [], pd.Index([], object)
        for file in self.files:
            assert file.identifier is not None
            places = np.flatnonzero(~file.people.duplicated() & ~file.people.isin(seen))
            if len(places) or not parts:
                parts.append(Cells(file, places, file.identifier.iloc[places]))
            seen = seen.append(file.people[places])
        return parts

    # Endpoints

    @property
    def _names(self) -> Mapping[str, str]:
        return self.protocol.column_names

    @cached_property
    def _holders(self) -> dict[str, list[File]]:
        return {
            name: [file for file in self.files if lead_column(self.protocol, name, file)]
            for name in estimated_endpoints(self.protocol)
        }

    @cached_property
    def _endpoints(self) -> dict[str, EndpointRecords | None]:
        """Those that the files have. None for one whose columns describe the participant."""
        found, failures = dict[str, EndpointRecords | None](), []
        for name in (name for name, holders in self._holders.items() if holders):
            try:
                found[name] = self._records(name, found.get(PRIMARY_ENDPOINT))
            except NoMatchError as error:
                failures.append(error)
        if failures and not (self.partial and found):
            raise DataError(str(failures[0]))
        return found

    def _records(self, name: str, primary: EndpointRecords | None) -> EndpointRecords | None:
        where, holders = self.protocol.for_endpoint(name).data.where, self._holders[name]
        people, conditions = self.people, self.of_records
        if name != PRIMARY_ENDPOINT:
            of_participants, conditions = self._split(where or {})
            is_read = self._meeting(of_participants, f"[data.endpoints.{name}] where")
            people = people.intersection(self.everyone[is_read], sort=False)
        if not conditions and all(
            self._describes(name, file) for file in holders if file.has_records
        ):
            if plain := [file for file in holders if not file.has_records]:
                holders = plain
            elif where is None or name == PRIMARY_ENDPOINT:
                return None
        if name != PRIMARY_ENDPOINT and where is None and self._shares_file(holders, primary):
            conditions = self.of_records
        records = EndpointRecords(self.protocol, name, holders, conditions, people)
        _ = records.selected
        return records

    def _describes(self, endpoint: str, file: File) -> bool:
        """ADaM copies columns of ADSL to every record."""
        name = lead_column(self.protocol, endpoint, file)
        assert name is not None
        return file.is_adam and not (standards.is_of_record(name) or file.varies(name))

    def _shares_file(self, holders: Sequence[File], primary: EndpointRecords | None) -> bool:
        """With the primary endpoint, or with the columns that choose its records."""
        if primary is not None:
            return any(each.file in holders for each in primary.selected)
        return any(name in file for file in holders for name in self.of_records)

    @cached_property
    def _outcomes(self) -> dict[str, Column]:
        found = dict[str, Column]()
        for name, records in self._endpoints.items():
            parts = dict[str, list[Cells]]()
            for role, own in records.cells() if records else ():
                parts.setdefault(role, []).append(own)
            for role in endpoint_roles(self.protocol, name):
                if role not in parts and not standards.is_of_record(self._names[role]):
                    parts[role] = self._everywhere(self._names[role], records)
            found |= {role: self._merge(own) for role, own in parts.items() if own}
        return found

    def _everywhere(self, name: str, records: EndpointRecords | None) -> list[Cells]:
        """Of an endpoint's column that is not in its records: from where it has one value."""
        holders = (file for file in self.files if name in file)
        return [Cells.of(f, name) for f in holders if records is None or not f.varies(name)]

    # The other columns

    def _other_roles(self) -> Iterator[str]:
        taken = {role for name in self._holders for role in endpoint_roles(self.protocol, name)}
        taken |= {"participant", VISIT} if has_visits(self.protocol) else {"participant"}
        return (role for role in self._names if role not in taken)

    def _cells(self, role: str) -> list[Cells]:
        name = self._names[role]
        holders = (file for file in self.files if role in file.table.columns)
        found = [Records(file, np.ones(len(file), bool)) for file in holders]
        if standards.is_of_record(name) and any(each.file.is_adam for each in found):
            found = self._of_parameters(role) or [each for each in found if not each.file.is_adam]
        if role in baseline_roles(self.protocol) and self.protocol.data.baseline_where:
            found = self._at_baseline(name, found)
        return [Cells.of(file, name, rows) for file, rows in found]

    def _of_parameters(self, role: str) -> list[Records]:
        """Such as BASE: that of the endpoints which adjust for it, or else of the first one."""
        each = {
            name: records.of_parameter(self._names[role])
            for name, records in self._endpoints.items()
            if records
        }
        if owners := owners_of(self.protocol, role):
            if found := [own for name in owners for own in each.get(name, ())]:
                return found
            if self.partial:  # another parameter's must not take its place
                return []
        elif self.partial:
            return each.get(PRIMARY_ENDPOINT, [])
        return next(filter(None, each.values()), [])

    def _at_baseline(self, name: str, found: list[Records]) -> list[Records]:
        """A column that was measured once needs no choice."""
        outcomes = (role for each in self._holders for role in endpoint_roles(self.protocol, each))
        is_outcome = key(name) in (key(self._names[role]) for role in outcomes)
        repeated = [file for file, _ in found if is_outcome or file.varies(name)]
        if not repeated:
            return found
        try:
            chosen = dict(select(repeated, self.protocol.data.baseline_where or {}, BASELINE))
        except NoMatchError:
            if not self.partial:
                raise
            chosen = {}
        return [
            Records(file, rows & chosen.get(file, True))
            for file, rows in found
            if file in chosen or file not in repeated
        ]

    def _remedy(self, role: str) -> str:
        name = self._names[role]
        if key(name) == "base" and len(owners_of(self.protocol, role)) > 1:
            return (
                "Each parameter has its own, so give each endpoint a covariate of its own name, "
                f'and map them all: [data] columns = {{ NAME = "{name}" }}.'
            )
        repeated = [file for file in self.files if name in file and file.varies(name)]
        if not repeated or role not in baseline_roles(self.protocol):
            return AGREE
        file = repeated[0]
        visit = next(filter(file.__contains__, (standards.EVENT, "avisit", "visit")), None)
        first = {file.spelling(visit): file.values(visit, file.filled(name))[:1]} if visit else {}
        proposal = spelled_where(first or {"COLUMN": ["VALUE"]})
        return f"If it was measured again, say which rows are baseline: {BASELINE} = {proposal}."

    # The table

    def _merge(self, parts: Sequence[Cells], remedy: str = AGREE) -> Column:
        return merge(parts, self.files, self.people, remedy)

    def _assembled(self, columns: dict[str, Column]) -> Table:
        tables = [file.table for file in self.files]
        values = {role: column.values for role, column in columns.items()}
        for name, outcome in self.protocol.outcomes.items():
            if outcome.is_proportion and name in values:
                values[name] = (
                    values[name].astype(object).mask(columns[name].origin.row == 0, NO_RECORD)
                )
        return Table(
            tables[0].source if len(tables) == 1 else "the joined files",
            values,
            columns["participant"].origin.row,
            header=list(dict.fromkeys(name for table in tables for name in table.header)),
            is_encoding_assumed=any(table.is_encoding_assumed for table in tables),
            value_labels={role: each.labels for role, each in columns.items() if each.labels},
            origins={role: column.origin for role, column in columns.items()},
            names_participants=True,
            notes=list(dict.fromkeys(note for table in tables for note in table.notes)),
        )

    def _notes(self, columns: dict[str, Column], screened: int) -> Iterator[str]:
        if screened:
            yield f"Left out as screened and never randomized: {counted(screened, 'record')}."
        if excluded := int((~self.eligible & ~self.failed).sum()):
            conditions = spelled_where(self.of_participants)
            yield f"Left out by {TOP} = {conditions}: {counted(excluded, 'participant')}."
        for records in filter(None, self._endpoints.values()):
            yield from records.notes()
        used = {place for column in columns.values() for place in column.origin.read_from}
        for place, file in enumerate(self.files):
            if place not in used and not any(name in file for name in self.of_participants):
                yield f"The protocol reads nothing from {Path(file.name).name}."
