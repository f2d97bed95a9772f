"""Where an endpoint is: its file, its column, and the rows of its parameter and visit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.errors import InputError
from adaptrial.base.prose import key, listing, suggestion
from adaptrial.data.drafting.choices import DraftOptions
from adaptrial.data.drafting.entries import STATED, Entry, Open
from adaptrial.data.drafting.files import codes_in, first_of, has_repeats, holder
from adaptrial.data.joining import standards
from adaptrial.data.joining.file import File, shown
from adaptrial.data.joining.standards import DERIVATION, EVENT, PARAMETER
from adaptrial.data.parsing.table import VISITS

_OUTCOME = re.compile(r"(?:primary[ _])?(?:outcome|endpoint)")
EVENT_FLAGS = ("event", "status", "cnsr", "censored")  # beside a column of times


@dataclass
class Records:
    """It narrows as each choice is made, and keeps the `entries` that say so."""

    file: File
    rows: Mask
    column: str | None = None
    why: str = STATED  # that is the column
    entries: list[Entry] = field(default_factory=list)

    def keep(self, name: str, values: Sequence[str], why: str) -> None:
        self.rows = self.rows & self.file.meets(name, values)
        value = values[0] if len(values) == 1 else list(values)
        self.entries.append(Entry("data.where", self.file.spelling(name), value, why))

    def ask(self, name: str, question: str, option: str) -> None:
        self.entries.append(Entry("data.where", self.file.spelling(name), Open(question), option))

    def sole_value(self, name: str) -> str | None:
        found = codes_in(self.file, name, self.rows) if name in self.file else []
        return found[0] if len(found) == 1 else None


def parameters_of(files: Sequence[File]) -> dict[str, File]:
    return {c: f for f in files if PARAMETER in f for c in codes_in(f, PARAMETER)}


def primary_records(files: Sequence[File], stated: DraftOptions, unused: Sequence[str]) -> Records:
    """`unused` are the columns that could be the outcome."""
    parameters, outcome, parameter = parameters_of(files), stated.outcome, stated.parameter
    if outcome in Codebook(parameters) and not any(outcome in f for f in files if outcome):
        outcome, parameter = None, parameter or outcome
    holders = [holder(files, outcome, "outcome")] if outcome else []
    is_plain = any(_is_of_participant(file, outcome or "") for file in holders)
    if parameter and (is_plain or not parameters):
        raise InputError("parameter: the outcome is in no file with PARAMCD. Leave this out.")
    if parameters and not is_plain:
        return _of_a_parameter(parameters, parameter, stated.replace(outcome=outcome))
    why = STATED
    if outcome is None:
        likely, why = _likely_outcomes(unused)
        if len(likely) != 1:
            question = Open(f"the column of the primary outcome, from {listing(unused, 'or', 20)}")
            entry = Entry("data.columns", "outcome", question, "--outcome")
            return Records(files[0], _everyone(files[0]), entries=[entry])
        outcome = likely[0]
    file = holder(files, outcome, "outcome")
    return _at_visit(Records(file, _everyone(file), file.spelling(outcome), why), stated)


def _likely_outcomes(unused: Sequence[str]) -> tuple[Sequence[str], str]:
    names = {key(name): name for name in unused}
    flags = ["cnsr"] if "aval" in names else EVENT_FLAGS if "time" in names else []
    found = [name for own, name in names.items() if _OUTCOME.fullmatch(own) or own in flags]
    found = found or [names[own] for own in ("aval", "chg") if own in names]
    return (found, "by its name") if found else (unused, "the only column that could be")


def _is_of_participant(file: File, name: str) -> bool:
    if PARAMETER not in file:
        return True
    return not standards.is_of_record(name) and has_repeats(file) and not file.varies(name)


def _everyone(file: File) -> Mask:
    return np.ones(len(file), bool)


def _of_a_parameter(
    parameters: dict[str, File], parameter: str | None, stated: DraftOptions
) -> Records:
    first = next(iter(parameters))
    if parameter is None and len(parameters) > 1:
        records = Records(parameters[first], _everyone(parameters[first]))
        question = f"the primary endpoint's parameter: {listing(parameters, 'or', 20)}"
        records.ask(PARAMETER, question, "--parameter")
        question = "the outcome's column, such as AVAL or CHG"
        records.entries.append(Entry("data.columns", "outcome", Open(question), "--parameter"))
        return records
    if (code := Codebook(parameters).find(parameter or first)) is None:
        hint = suggestion(parameter, parameters)
        raise InputError(f"parameter: there is no parameter {parameter!r}. {hint}")
    return parameter_records(
        parameters[code], code, stated, STATED if parameter else "the only one"
    )


def parameter_records(file: File, code: str, stated: DraftOptions, why: str = "") -> Records:
    records = Records(file, _everyone(file))
    records.keep(PARAMETER, [code], why)

    def present(*names: str) -> list[str]:
        return [file.spelling(n) for n in names if n in file and file.filled(n)[records.rows].any()]

    columns = present("cnsr") or present("aval", "chg", "pchg") or present("avalc")
    if stated.outcome and not (key(stated.outcome) == "aval" and present("cnsr")):
        columns = [holder([file], stated.outcome, "outcome").spelling(stated.outcome)]
    if len(columns) == 1:
        records.column = columns[0]
        records.why = STATED if stated.outcome else "the parameter's only value"
    else:
        question = f"the outcome's column, such as {listing(columns or ['AVAL'], 'or')}"
        records.entries.append(Entry("data.columns", "outcome", Open(question), "--outcome"))
    return _at_visit(records, stated)


def _at_visit(records: Records, stated: DraftOptions) -> Records:
    file, column = records.file, records.column
    name = first_of(file, (EVENT, *VISITS)) if has_repeats(file) or file.is_adam else None
    if name is None and stated.visits:
        raise InputError("visits: the outcome's file has no column of visits. Leave this out.")
    if name:
        filled = records.rows & (file.filled(column) if column else True)
        _choose_visits(records, name, filled, stated.visits or ())
    if file.is_adam:
        if "anl01fl" in file and file.meets("anl01fl", ["Y"])[records.rows].any():
            records.keep("anl01fl", ["Y"], "the records that are flagged for analysis")
        if DERIVATION in file and (derived := codes_in(file, DERIVATION, records.rows)):
            if (records.rows & ~file.filled(DERIVATION)).any():
                records.keep(DERIVATION, [""], f"observed values only, and not {shown(derived)}")
            else:
                question = f"whether to analyze derived values, {shown(derived)}, as all are that"
                records.ask(DERIVATION, question, "")
    return records


def _choose_visits(records: Records, name: str, filled: Mask, stated: Sequence[str]) -> None:
    file = records.file
    visits = codes_in(file, name, filled)
    every = codes_in(file, name, records.rows)
    if file.is_redcap:
        visits, every = ([*dict.fromkeys(map(standards.without_arm, v))] for v in (visits, every))
    if visits == every[:1]:  # an early export may have nothing but the baseline value
        visits = every
    for visit in stated:
        if not (filled & file.meets(name, [visit])).any():
            raise InputError(
                f"visits: the outcome has none at {visit!r}. {suggestion(visit, visits)}"
            )
    if stated:
        records.keep(name, stated, STATED)
        records.entries += _mixed_model(name, stated)
    elif len(visits) == 1:
        records.keep(name, visits, "the only visit that has the outcome")
    elif visits:
        records.ask(name, f"the primary visit: {shown(visits, 'or')}", "--visit")


def _mixed_model(name: str, visits: Sequence[str]) -> Iterator[Entry]:
    if len(visits) > 1:
        why = "for a mixed model, which compares the arms at the last"
        yield Entry("outcome", "visits", list(visits), why)
        yield Entry("data.columns", "visit", name)
