"""The participants that a protocol's `where` selects, and each endpoint's records."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.errors import DataError
from adaptrial.base.prose import key
from adaptrial.data.joining import roster, standards
from adaptrial.data.joining.conditions import TOP, NoMatchError, holders_of
from adaptrial.data.joining.endpoints import EndpointRecords, lead_column
from adaptrial.data.joining.file import File, names_of, shown
from adaptrial.data.joining.merging import Cells, merge
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.where import matching
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_options.where import Conditions
from adaptrial.protocol.endpoints.visits import VISIT, estimated_endpoints, has_visits


class Selection:
    """A `partial` one is for a ledger: it needs no arms, and may lack any endpoint."""

    def __init__(self, files: Sequence[File], protocol: Protocol, *, partial: bool) -> None:
        for file in files:
            roster.check_identified(file, protocol)
        self.files, self.protocol, self.partial = roster.in_order(files), protocol, partial
        self.everyone = roster.everyone(self.files, partial=partial)
        self.of_participants, self._of_records = self._split(protocol.data.where or {})
        self.has_failed = self.everyone.isin(roster.screen_failures(self.files[0], protocol))
        self.is_eligible = self._meeting(self.of_participants, TOP)
        self.people = self.everyone[self.is_eligible & ~self.has_failed]

    @cached_property
    def endpoints(self) -> dict[str, EndpointRecords | None]:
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

    @cached_property
    def _holders(self) -> dict[str, list[File]]:
        return {
            name: [file for file in self.files if lead_column(self.protocol, name, file)]
            for name in estimated_endpoints(self.protocol)
        }

    def _split(self, where: Conditions) -> tuple[Conditions, Conditions]:
        """Into the conditions on participants and those on records."""
        own = {name: values for name, values in where.items() if self._is_of_participant(name)}
        return own, {name: values for name, values in where.items() if name not in own}

    def _is_of_participant(self, name: str) -> bool:
        """In doubt it is not, so that someone is missing and not gone."""
        holders = [file for file in self.files if name in file]
        is_visit = has_visits(self.protocol) and key(name) == key(self.protocol.column_names[VISIT])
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

    def _records(self, name: str, primary: EndpointRecords | None) -> EndpointRecords | None:
        where, holders = self.protocol.for_endpoint(name).data.where, self._holders[name]
        people, conditions = self.people, self._of_records
        if name != PRIMARY_ENDPOINT:
            of_participants, conditions = self._split(where or {})
            is_read = self._meeting(of_participants, f"[data.endpoints.{name}] where")
            people = people.intersection(self.everyone[is_read], sort=False)
        inherits = name != PRIMARY_ENDPOINT and where is None
        if not conditions and all(self._is_copy(name, f) for f in holders if f.has_records):
            if originals := [file for file in holders if not file.has_records]:
                holders = originals
            elif inherits or name == PRIMARY_ENDPOINT:
                return None
        if inherits and self._shares_file(holders, primary):
            conditions = self._of_records
        return EndpointRecords(self.protocol, name, holders, conditions, people)

    def _is_copy(self, endpoint: str, file: File) -> bool:
        """ADaM copies columns of ADSL to every record, and so may a file of visits."""
        name = lead_column(self.protocol, endpoint, file)
        assert name is not None
        if standards.is_of_record(name) or self.protocol.outcomes[endpoint].visit_names:
            return False
        is_by_visit = has_visits(self.protocol) and VISIT in file.table.columns
        if is_by_visit and not (file.is_redcap and standards.every_where(self.protocol)):
            return True
        return file.is_adam and not file.varies(name)

    def _shares_file(self, holders: Sequence[File], primary: EndpointRecords | None) -> bool:
        """With the primary endpoint, or with the columns that choose its records."""
        if primary is not None:
            return any(each.file in holders for each in primary.selected)
        return any(name in file for file in holders for name in self._of_records)


class WithoutOutcomes(Selection):
    """Only what describes the participants, whether or not any endpoint has records as yet."""

    @cached_property
    def endpoints(self) -> dict[str, EndpointRecords | None]:
        return {}
