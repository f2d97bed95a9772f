"""Each endpoint's records: one for each participant, or for each of their visits."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.errors import DataError
from adaptrial.base.prose import capital, counted, key
from adaptrial.base.spec import spelled
from adaptrial.data.joining import standards
from adaptrial.data.joining.conditions import TOP, NoMatchError, Records, select
from adaptrial.data.joining.file import File, names_of, shown
from adaptrial.data.joining.merging import Cells
from adaptrial.data.joining.standards import DERIVATION, EVENT, PARAMETER
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.spelling import is_blank_mapped
from adaptrial.data.visits import has_row_for_each_visit, with_visits_as_endpoints
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol
from adaptrial.protocol.columns import endpoint_roles
from adaptrial.protocol.data_options.where import Conditions, spelled_where
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.visits import VISIT, visit_columns, visit_endpoints


def lead_column(protocol: Protocol, endpoint: str, file: File) -> str | None:
    """The one by which a file is known to have this endpoint."""
    outcome = protocol.outcomes[endpoint]
    roles = [column_of(endpoint, role) for role in ("outcome", "event", "censored", "time")]
    roles += visit_columns(endpoint, outcome)[::-1]
    own = set(endpoint_roles(protocol, endpoint)).intersection(file.table.columns)
    return next((protocol.column_names[role] for role in roles if role in own), None)


class EndpointRecords:
    """These people's, in the `holders` of its outcomes, that meet the `conditions`."""

    def __init__(
        self,
        protocol: Protocol,
        endpoint: str,
        holders: Sequence[File],
        conditions: Conditions,
        people: pd.Index,
    ) -> None:
        self.protocol, self.endpoint, self.conditions = protocol, endpoint, conditions
        self._view, self._label = protocol.for_endpoint(endpoint), protocol.label_of(endpoint)
        self._roles = endpoint_roles(protocol, endpoint)
        self._field = TOP if endpoint == PRIMARY_ENDPOINT else f"[data.endpoints.{endpoint}] where"
        found = select(holders, conditions, TOP if self._view.data.where is None else self._field)
        found = [Records(file, rows & file.people.isin(people)) for file, rows in found]
        self._check_has_values(found)
        self._check_one_parameter(found)
        self.selected = [self._where_collected(r) if r.file.is_redcap else r for r in found]
        for records in self.selected:
            self._check_one_each(records)
            self._check_not_derived(records)

    def cells(self) -> Iterator[tuple[str, Cells]]:
        """By role."""
        for records in self.selected:
            file, rows = records
            if self._is_by_visit(file):
                yield from self._by_visit(records)
                continue
            for role in filter(file.table.columns.__contains__, self._roles):
                name = self.protocol.column_names[role]
                if name == self._lead(file) or not _is_collected_apart(records, name):
                    yield role, Cells.of(file, name, rows)

    def of_parameter(self, name: str) -> list[Records]:
        """All its parameter's rows that have this column, at whichever visit."""
        conditions = {n: v for n, v in self.conditions.items() if standards.is_of_parameter(n)}
        files = (each.file for each in self.selected if name in each.file)
        return [Records(file, file.meets_all(conditions)) for file in files]

    def notes(self) -> Iterator[str]:
        for file, rows in self.selected:
            if DERIVATION in file and (derived := rows & file.filled(DERIVATION)).any():
                yield (
                    f"{capital(self._label)} has {counted(int(derived.sum()), 'derived value')} "
                    f"({file.spelling(DERIVATION)} {shown(file.values(DERIVATION, derived))}), "
                    "and each is analyzed as if it had been observed."
                )

    def _lead(self, file: File) -> str:
        name = lead_column(self.protocol, self.endpoint, file)
        assert name is not None
        return name

    def _is_by_visit(self, file: File) -> bool:
        own = file.table.columns.keys() & {VISIT, *self._roles}
        table = file.table.with_columns({role: file.table.columns[role] for role in own})
        is_long = self.endpoint in own and has_row_for_each_visit(table, self.protocol)
        return is_long and bool(self._view.outcome.visit_names)

    def _states(self, file: File, name: str) -> bool:
        """Whether a condition is on this column."""
        stated = (file.spelling(each) for each in self.conditions if each in file)
        return file.spelling(name) in stated

    def _proposal(self, file: File, name: str, *values: str) -> str:
        stated = self._view.data.where
        kept = {
            each: own
            for each, own in (self.conditions if stated is None else stated).items()
            if key(each) != key(name)
        }
        return f"{self._field} = {spelled_where(kept | {file.spelling(name): values})}"

    def _check_has_values(self, found: Sequence[Records]) -> None:
        """A field that was collected only at other visits would leave everyone missing."""
        if is_blank_mapped(self._view) or not self.conditions:
            return
        filled = [file.filled(self._lead(file)) for file, _ in found]
        if any((own & each.rows).any() for own, each in zip(filled, found, strict=True)):
            return
        for (file, _), own in zip(found, filled, strict=True):
            if not file.is_adam and (own & ~file.meets_all(self.conditions)).any():
                raise NoMatchError(
                    f"{file.name}: column {self._lead(file)!r} has values, but none in the rows "
                    f"with {spelled_where(self.conditions)}. Say which rows have {self._label}, in "
                    f"{self._field}."
                )

    def _check_one_parameter(self, found: Sequence[Records]) -> None:
        coded = [each for each in found if PARAMETER in each.file]
        if not coded or self._states(coded[0].file, PARAMETER):
            return
        codes = list(dict.fromkeys(v for file, rows in coded for v in file.values(PARAMETER, rows)))
        if len(codes) > 1:
            file = coded[0].file
            raise DataError(
                f"{names_of([each.file for each in coded])}: column {file.spelling(PARAMETER)!r} "
                f"has several parameters ({shown(codes)}). Say which is {self._label}, as in "
                f"{self._proposal(file, PARAMETER, codes[0])}."
            )

    def _check_not_derived(self, records: Records) -> None:
        file, rows = records
        if DERIVATION not in file or self._states(file, DERIVATION):
            return
        if (derived := rows & file.filled(DERIVATION)).any():
            kinds = file.values(DERIVATION, derived)
            problem = (
                "marks a value that was derived or imputed. To read only those that were observed, "
                f"write {self._proposal(file, DERIVATION, '')}. To read these too, write "
                f"{self._proposal(file, DERIVATION, '', *kinds)}."
            )
            file.refuse(DERIVATION, derived, problem)

    def _check_one_each(self, records: Records) -> None:
        file, rows = records
        unit = file.person
        if self._is_by_visit(file):
            unit = unit * len(file) + file.codes(self.protocol.column_names[VISIT])
            rows = rows & file.filled(self._lead(file))
        if not (repeated := _repeated(unit, rows)).any():
            return
        each = "participant and visit" if self._is_by_visit(file) else "participant"
        problem = f"has several rows for {self._label}, which needs one for each {each}."
        if name := self._telling_column(file, unit, repeated):
            values = file.values(name, repeated)
            last = "" if name == DERIVATION else next(filter(None, values[::-1]))
            problem += (
                f" They differ in {file.spelling(name)!r} ({shown(values)}). Choose among those, "
                f"as in {self._proposal(file, name, last)}."
            )
        else:
            problem += " No column tells them apart, so remove all but one."
        file.refuse(None, repeated, problem)

    def _telling_column(self, file: File, unit: Integers, rows: Mask) -> str | None:
        """The first standard one that differs, or else the first that the protocol lacks."""
        read = set(map(key, self.protocol.column_names.values()))
        others = (n for n in file.header if n not in read and file.header.count(n) == 1)
        for name in filter(file.__contains__, (*standards.RECORD_KEYS, *others)):
            pairs = pd.DataFrame({"unit": unit[rows], "value": file.codes(name)[rows]})
            if not pairs.drop_duplicates()["unit"].is_unique:
                return name
        return None

    def _where_collected(self, records: Records) -> Records:
        """REDCap has rows for other events and instruments too, in which the field is empty."""
        file, lead = records.file, self._lead(records.file)
        filled = records.rows & file.filled(lead)
        rows = records.rows & np.isin(file.occasion, file.occasions(lead, records.rows))
        if not self._is_by_visit(file):
            self._check_one_event(file, filled)
            rows &= filled | ~np.isin(file.person, file.person[filled])
        self._check_form(file, rows)
        return Records(file, rows)

    def _check_one_event(self, file: File, filled: Mask) -> None:
        if EVENT not in file or self._states(file, EVENT) or not filled.any():
            return
        events, every = file.values(EVENT, filled), file.values(EVENT)
        arm = self.protocol.column_names["arm"]
        at_entry = file.values(EVENT, file.filled(arm)) if arm in file else []
        identities = [list(map(standards.event_identity, each)) for each in (events, at_entry)]
        if len(events) > 1:
            found, last = f"at several events ({shown(events)})", events[-1]
        elif identities[0] == identities[1] and len(every) > 1:
            found, last = f"only at the event of randomization ({shown(events)})", every[-1]
        else:
            return
        raise DataError(
            f"{file.name}: column {self._lead(file)!r} has values {found}. Say which event has "
            f"{self._label}, as in {self._proposal(file, EVENT, last)}."
        )

    def _check_form(self, file: File, rows: Mask) -> None:
        """A box is unchecked, and a flag is blank, in a form that nobody has filled in too."""
        lead = self._lead(file)
        if not (standards.is_checkbox(lead) or is_blank_mapped(self._view)):
            return
        later = file.header[file.header.index(key(lead)) :]
        status = next(filter(standards.is_form_status, later), None)
        if status is None or file.header.count(status) > 1 or self._states(file, status):
            return
        is_no = file.meets(lead, ["", "0", "Unchecked"])
        if (is_unsure := rows & is_no & file.meets(status, ["", "0", "Incomplete"])).any():
            done = ("Unverified", "Complete") if status == "complete?" else ("1", "2")
            problem = (
                f"may mean no, or not yet known, as its form is incomplete ({status!r}). Say which "
                f"forms count, as in {self._proposal(file, status, *done)}."
            )
            file.refuse(lead, is_unsure, problem)

    def _by_visit(self, records: Records) -> Iterator[tuple[str, Cells]]:
        """Each participant's first row stands for all their visits."""
        file, places = records.file, np.flatnonzero(records.rows)
        own = [role for role in (VISIT, *self._roles) if role in file.table.columns]
        long = file.as_table({role: file.table.columns[role] for role in own}).take(places)
        if file.is_redcap:
            long.columns[VISIT] = self._without_arms(long.columns[VISIT])
        wide = with_visits_as_endpoints(long, self.protocol, partial=True)
        first = places[np.sort(np.unique(file.person[places], return_index=True)[1])]
        earlier = visit_endpoints(self.endpoint, self._view.outcome)
        for role in dict.fromkeys([*earlier, *wide.columns.keys() & self._roles]):
            values = wide.columns.get(role, wide.columns[self.endpoint])  # if it has no rows
            is_known = values.notna().to_numpy()
            yield role, Cells(file, first[is_known], values[is_known])

    def _without_arms(self, events: pd.Series) -> pd.Series:
        visits = set(map(spelled, self._view.outcome.visit_names))
        codes, texts = cells.distinct(events)
        bare = texts.map(standards.without_arm)
        found = bare.where(bare.map(spelled).isin(visits), texts)
        return pd.Series(found[codes], name=events.name, dtype=object)


def _repeated(unit: Integers, rows: Mask) -> Mask:
    found = np.zeros(len(rows), bool)
    found[rows] = pd.Index(unit[rows]).duplicated(keep=False)
    return found


def _is_collected_apart(records: Records, name: str) -> bool:
    """A field of REDCap's that belongs to one other event."""
    file, rows = records
    return (
        file.is_redcap and len(file.occasions(name)) == 1 and not (file.filled(name) & rows).any()
    )
