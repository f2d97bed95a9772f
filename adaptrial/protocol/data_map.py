"""How the user's files spell things."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Self

from pydantic import PlainValidator

from adaptrial.base.allowed_values import AllowedValues
from adaptrial.base.disposition import DISPOSITION_COLUMNS
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key, suggestion
from adaptrial.base.spec import (
    Frozen,
    FrozenMap,
    Name,
    Spec,
    inside,
    parse,
    refusal,
    spec,
    table,
)
from adaptrial.models import Outcome
from adaptrial.protocol.assumptions import read_assumptions
from adaptrial.protocol.data_options.baseline import Baseline, allowed_values, read_baseline
from adaptrial.protocol.data_options.event_maps import EventMap, event_map
from adaptrial.protocol.data_options.where import Where, read_codes
from adaptrial.protocol.marks import Mark

Spellings = Mapping[str, tuple[str, ...]]


def roles(outcome: Outcome) -> list[str]:
    """The columns that have a meaning, apart from covariates and each arm's propensity."""
    more = outcome.follow_up.roles
    return ["participant", "arm", *outcome.columns, "enrolled", *more, "propensity"]


def outcome_roles(outcome: Outcome) -> list[str]:
    """Those that hold an outcome or date it."""
    return [*outcome.columns, *outcome.follow_up.roles, *outcome.follow_up.optional_roles]


COUNT_ROLES = ("batch", "n", "events")  # of a file with counts in place of rows
# Of another system's assignments, for a ledger to import.
RANDOMIZATION_NUMBER, ALLOCATION_VERSION = "randomization_number", "allocation_version"


def propensity_column(arm: str) -> str:
    return f"propensity_{arm}"


def _encoding(value: Any) -> str:
    try:
        "a".encode(parse(Name, value))
    except (LookupError, UnicodeError):
        raise refusal('the name of an encoding, such as "cp1250" or "shift_jis"', value) from None
    return codecs.lookup(value).name


def _spellings(value: Any) -> Spellings:
    if not isinstance(value, Mapping):
        raise refusal("a table from this protocol's names to the file's", value)
    return FrozenMap({parse(Name, str(k)): inside(str(k), read_codes, v) for k, v in value.items()})


def _missing(value: Any) -> Spellings | tuple[str, ...]:
    return _spellings(value) if isinstance(value, Mapping) else read_codes(value)


@spec
class EndpointMap(Spec):
    """How a further endpoint's columns are read.

    Parameters
    ----------
    columns : mapping of str to str, optional
        The file's name for each of its columns, by the name that the column has for one outcome:
        "outcome", "exposure", "observed", "time", "event", "censored" or "ended".
    outcomes : mapping, optional
        The file's code or codes for each of its values.
    missing : sequence or mapping, optional
        The codes for an outcome that is not known, or such codes by column.
    where : mapping, optional
        The value or values of some columns in its records, such as `{"PARAMCD": "PFS"}`. A
        participant who has no such record has a missing outcome.
    """

    _: KW_ONLY
    columns: Annotated[Mapping[Name, Name], Frozen] | None = None
    outcomes: Annotated[Any, PlainValidator(_spellings)] | None = None
    missing: Annotated[Any, PlainValidator(_missing)] | None = None
    where: Where | None = None

    def check(self, outcome: Outcome) -> None:
        _check_outcome_map(self, outcome, outcome_roles(outcome))


@spec
class DataMap(Spec):
    """How a trial's data files are read. It is outside the protocol's fingerprint.

    Parameters
    ----------
    columns : mapping of str to str, optional
        The file's name for each column, by this package's name, such as
        `{"participant": "USUBJID"}`.
    arms : mapping, optional
        The file's spelling or spellings of each arm, by the protocol's name.
    outcomes : mapping, optional
        The file's code or codes for each value of the outcome.
    missing : sequence or mapping, optional
        The codes for an outcome that is not known, or such codes by column. "" is an empty cell.
    sheet : str, optional
        Which sheet of a workbook to read.
    encoding : str, optional
        That of files which are not Unicode, such as "cp1252".
    baseline : sequence of str or mapping, optional
        Baseline characteristics for a report to describe, besides the covariates. A mapping gives
        the allowed values of each, or of a covariate: a list of categories, or a `min` and a `max`.
    assume : sequence of str, optional
        What is true of the data although they cannot show it: "positivity", "enrollment_order",
        "current_censoring", "censored_at_last_assessment", "events_not_favored" or
        "baseline_covariates".
    endpoints : mapping of str to table, optional
        The `columns`, `outcomes`, `missing` and `where` of each further endpoint, by its name.
    where : mapping, optional
        The value or values that some columns must have, such as `{"PARAMCD": "OS", "ITTFL": "Y"}`.
        A column that describes the participant selects participants. Any other selects the
        outcome's records, and a participant who has no such record has a missing outcome.
    baseline_where : mapping, optional
        The same for the records from which a baseline column is read, if it was measured again
        later.
    disposition : mapping of str to table, optional
        For "discontinued", "lost", "withdrew_consent" or "in_error": the values that mark it, as
        `where`, and any columns of its `date` and its `reason`.
    adverse_events : table, optional
        The `columns`, `where` and `severities` of a file with a row for each adverse event.
    deviations : table, optional
        The `columns` and `where` of a file with a row for each protocol deviation.
    screening : table, optional
        The `columns` and `where` of a file that counts those who were screened and excluded.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> reading = at.DataMap(columns={"arm": "variant", "outcome": "clicked"})
    >>> protocol = at.ready_protocol("starter").replace(data=reading)
    >>> log = pd.DataFrame({"variant": ["A", "B", "C"], "clicked": [0, 1, 1]})
    >>> at.progress(protocol, log).to_dict()["outcomes"]
    3
    """

    _: KW_ONLY
    columns: Annotated[Mapping[Name, Name], Frozen] | None = None
    arms: Annotated[Any, PlainValidator(_spellings)] | None = None
    outcomes: Annotated[Any, PlainValidator(_spellings)] | None = None
    missing: Annotated[Any, PlainValidator(_missing)] | None = None
    sheet: Name | None = None
    encoding: Annotated[str, PlainValidator(_encoding)] | None = None
    baseline: Annotated[Baseline, PlainValidator(read_baseline)] | None = None
    assume: Annotated[Sequence[str], PlainValidator(read_assumptions)] | None = None
    endpoints: (
        Annotated[Mapping[Name, Annotated[EndpointMap, table(EndpointMap)]], Frozen] | None
    ) = None
    where: Where | None = None
    baseline_where: Where | None = None
    disposition: Annotated[Mapping[Name, Annotated[Mark, table(Mark)]], Frozen] | None = None
    adverse_events: Annotated[EventMap, event_map("adverse_events")] | None = None
    deviations: Annotated[EventMap, event_map("deviations")] | None = None
    screening: Annotated[EventMap, event_map("screening")] | None = None

    @property
    def allowed_values(self) -> dict[str, AllowedValues]:
        return allowed_values(self.baseline)

    def categories_of(self, column: str) -> Sequence[str]:
        """Those that `baseline` allows, if it lists any."""
        return self.allowed_values.get(column, AllowedValues()).categories or ()

    def for_endpoint(self, name: str) -> Self:
        """With a further endpoint's columns and codes in place of all others."""
        own = (self.endpoints or {}).get(name) or EndpointMap()
        return self.with_unchecked(
            columns=own.columns,
            outcomes=own.outcomes,
            missing=own.missing,
            where=own.where,
            endpoints=None,
        )

    def column_names(
        self, outcome: Outcome, arms: Sequence[str], covariates: Sequence[str]
    ) -> dict[str, str]:
        """The file's name for every column that has a meaning."""
        known = [*roles(outcome), *COUNT_ROLES, *map(propensity_column, arms), *covariates]
        optional = ["withdrawn", *outcome.follow_up.optional_roles]
        if_mapped = (*DISPOSITION_COLUMNS, RANDOMIZATION_NUMBER, ALLOCATION_VERSION)
        optional += [role for role in if_mapped if role in (self.columns or ())]
        known += [role for role in optional if role not in map(key, covariates)]
        _check_outcome_map(self, outcome, known)
        check_names("arms", self.arms or {}, arms, "arm")
        _check_distinct("arms", self.arms or {})
        for name in self.baseline or ():
            if key(name) in map(key, roles(outcome)) or name.startswith("propensity_"):
                raise ProtocolError("baseline", f"{name!r} is no baseline column. Remove it.")
        names = {role: (self.columns or {}).get(role, role) for role in known}
        is_adam = "time" in outcome.columns and key(names["time"]) == "aval"
        if is_adam and "ended" not in (*(self.columns or ()), *map(key, covariates)):
            names["ended"] = "ADT"
        return names

    def missing_codes(self, outcome: Outcome) -> Spellings:
        return _by_column(self.missing, outcome)


def _by_column(missing: Spellings | tuple[str, ...] | None, outcome: Outcome) -> Spellings:
    if isinstance(missing, tuple):
        return dict.fromkeys(outcome.columns[:1], missing)
    return missing or {}


def _check_outcome_map(
    given: DataMap | EndpointMap, outcome: Outcome, known: Sequence[str]
) -> None:
    missing = _by_column(given.missing, outcome)
    check_names("columns", given.columns or {}, known, "column")
    check_names("missing", missing, known, "column")
    if given.outcomes and not outcome.value_names:
        field = f"outcomes.{next(iter(given.outcomes))}"
        raise ProtocolError(field, "no such outcome. This outcome is a number. Remove this.")
    check_names("outcomes", given.outcomes or {}, outcome.value_names, "outcome")
    if {"event", "censored"} <= set(given.columns or ()):
        raise ProtocolError("columns", "event and censored are opposites. Keep one.")
    _check_distinct("outcomes", given.outcomes or {}, missing.get(outcome.columns[0], ()))


def _check_distinct(field: str, spellings: Spellings, more: Sequence[str] = ()) -> None:
    texts = [key(text) for each in (*spellings.values(), more) for text in each]
    if twice := [text for text in texts if texts.count(text) > 1]:
        raise ProtocolError(field, f"{twice[0]!r} has two meanings. Give it one.")


def check_names(field: str, given: Mapping[str, Any], valid: Sequence[str], noun: str) -> None:
    for name in given:
        if name not in valid:
            hint = suggestion(name, valid) if valid else "Remove this."
            raise ProtocolError(f"{field}.{name}", f"no such {noun}. {hint}")
