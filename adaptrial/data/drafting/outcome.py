"""An endpoint's family, codes and direction, from its values over all arms together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats
from adaptrial.base.codes import Codebook, identity
from adaptrial.base.errors import InputError
from adaptrial.base.prose import key, listing, suggestion
from adaptrial.base.spec import inside, pick
from adaptrial.data.drafting.choices import FAMILIES, DraftOptions
from adaptrial.data.drafting.entries import STATED, Entry, Open
from adaptrial.data.drafting.files import codes_in, first_of, holder, named_like
from adaptrial.data.drafting.missing import Suspects, as_numbers, missing_entries, suspects_in
from adaptrial.data.drafting.records import EVENT_FLAGS, Records
from adaptrial.data.joining.file import shown
from adaptrial.data.parsing.dates import are_dates, times
from adaptrial.data.parsing.table import Table
from adaptrial.models.outcome.coding import YES_NO_OR_DIGIT
from adaptrial.models.outcome.settings import DAYS

SURVIVAL = "time_to_event"
FEW_LEVELS = 12
_CENSORED = ("cnsr", "censored")
_TIME = re.compile(r"(?:.*[ _])?(?:(?:fu|surv)?time|hours|days|weeks|months|years)(?:[ _].*)?")


@dataclass(frozen=True)
class OutcomeDraft:
    records: Records
    stated: DraftOptions

    def entries(self) -> Iterator[Entry]:
        family, why = self._family
        if label := self.records.sole_value("param"):
            yield Entry("outcome", "label", label[:200], "from PARAM")
        yield Entry("outcome", "type", family, why)
        yield self._better(family)
        if family == SURVIVAL or self.stated.unit:
            yield self._unit()
        if family == "bounded":
            yield Entry("outcome", "range", Open("the scale's least and greatest, as in [0, 100]"))
        yield from self.records.entries
        if self.records.column:
            yield from self._columns(family, self.records.column)

    def missing(self, at_baseline: Suspects) -> Iterator[Entry]:
        """One entry serves the baseline columns too."""
        role, suspects = "outcome", {"outcome": self._suspects_in(self.records.column)}
        if self._family[0] == SURVIVAL:
            role, suspects = "event", {"time": self._suspects_in(self._time, is_time=True)}
        elif self._family[0] in ("binary", "ordinal"):
            suspects = {}
        return missing_entries(role, {**suspects, **at_baseline}, self.stated.missing or ())

    def _suspects_in(self, column: str | None, *, is_time: bool = False) -> list[str]:
        file, rows = self.records.file, self.records.rows
        return suspects_in(file[column][rows], is_time=is_time) if column else []

    @cached_property
    def _codes(self) -> list[str]:
        file, missing = self.records.file, Codebook(self.stated.missing or ())
        found = codes_in(file, self.records.column or "", self.records.rows)
        return [code for code in found if code not in missing]

    @cached_property
    def _numbers(self) -> Floats:
        """Of each code. NaN for a word."""
        return as_numbers(pd.Series(self._codes, dtype=object))

    @cached_property
    def _time(self) -> str | None:
        """The column of the times to the event, if it is stated or has a standard name."""
        file, name = self.records.file, key(self.records.column)
        if self.stated.time:
            return holder([file], self.stated.time, "time").spelling(self.stated.time)
        is_standard = name in EVENT_FLAGS
        return first_of(file, ["aval" if name == "cnsr" else "time"]) if is_standard else None

    @cached_property
    def _has_counts(self) -> bool:
        """Whether each row has a group's size and its events."""
        file = self.records.file
        if file.identifier is not None or "n" not in file or key(self.records.column) == "n":
            return False
        events, sizes = (as_numbers(file[name]) for name in (self.records.column or "", "n"))
        return bool(
            ((events % 1 == 0) & (events >= 0) & (events <= sizes)).all() and events.max() > 1
        )

    @cached_property
    def _family(self) -> tuple[str | Open, str]:
        stated = self.stated
        if stated.time and stated.type not in (None, SURVIVAL):
            raise InputError(f"time: is for the type {SURVIVAL}. Leave out one of the two.")
        if stated.type or stated.time:
            return stated.type or SURVIVAL, STATED
        if self.records.column is None or not self._codes:
            return Open(f"the outcome's type: {listing(FAMILIES.listed(), 'or')}"), "--type"
        if self._time:
            return SURVIVAL, f"{self.records.column} stands beside {self._time}"
        if self._has_counts:
            return "binary", "each row counts the events among n participants"
        return self._family_of_values()

    def _family_of_values(self) -> tuple[str | Open, str]:
        suspects = Codebook(self._suspects_in(self.records.column))
        is_value = np.array([code not in suspects for code in self._codes])
        codes = [code for code, keeps in zip(self._codes, is_value, strict=True) if keeps]
        numbers = self._numbers[is_value & np.isfinite(self._numbers)]
        if len(codes) <= 2:
            timed = [n for n in named_like(self.records.file, _TIME) if n != self.records.column]
            if timed:
                question = f"binary, or {SURVIVAL} with the time in {listing(timed, 'or')}"
                return Open(question), "--type binary or --time"
            return "binary", f"its values are {shown(sorted(codes))}"
        if 2 * len(numbers) <= len(codes):
            return Open(f"ordinal or binary, for {shown(sorted(codes))}"), "--type"
        if (numbers % 1).any() or numbers.min() < 0:
            return "normal", "its values are measurements"
        kinds = ["normal", "count", *(["ordinal"] if len(codes) <= FEW_LEVELS else [])]
        span = f"whole numbers from {numbers.min():g} to {numbers.max():g}"
        return Open(f"{listing(kinds, 'or')}, for {span}"), "--type"

    def _better(self, family: str | Open) -> Entry:
        words = ["longer", "shorter"] if family == SURVIVAL else ["higher", "lower"]
        if isinstance(family, Open):
            words += ["longer", "shorter"]
        if self.stated.better:
            return Entry(
                "outcome", "better", inside("better", pick, self.stated.better, words), STATED
            )
        what = {SURVIVAL: "time to the event", "binary": "rate of the event"}
        question = (
            f"whether a {words[0]} or a {words[1]} {what.get(str(family), 'value')} is better"
        )
        return Entry("outcome", "better", Open(question), "--better")

    def _unit(self) -> Entry:
        if self.stated.unit:
            return Entry("outcome", "unit", self.stated.unit, STATED)
        named = {
            "by the column's name": self._time,
            **{f"from {name}": self.records.sole_value(name) for name in ("AVALU", "PARAM")},
        }
        for why, text in named.items():
            words = re.findall(r"\((\w+)\)$" if "PARAM" in why else r"[a-z]+", key(text or ""))
            if len(units := [word for word in words if word in DAYS]) == 1:
                return Entry("outcome", "unit", units[0], why)
        if self._counts_days():
            return Entry("outcome", "unit", "days", "the times are the days from STARTDT to ADT")
        return Entry("outcome", "unit", Open(f"the times' unit: {listing(DAYS, 'or')}"), "--unit")

    def _counts_days(self) -> bool:
        file, rows = self.records.file, self.records.rows
        if not (self._time and "startdt" in file and "adt" in file):
            return False
        table = Table("", {name: file[name] for name in ("startdt", "adt")}, file.table.rows)
        if not all(are_dates(table, name) for name in table.columns):
            return False
        gap = (as_numbers(file[self._time]) - times(table, "adt") + times(table, "startdt"))[rows]
        return bool(np.isin(gap, (0, 1)).any() and np.isin(gap[~np.isnan(gap)], (0, 1)).all())

    def _columns(self, family: str | Open, column: str) -> Iterator[Entry]:
        why = self.records.why
        if self.stated.event and family not in (SURVIVAL, "binary") and isinstance(family, str):
            raise InputError(f"event: an outcome of the type {family} has none. Leave this out.")
        if family == SURVIVAL:
            yield from self._survival_columns(column, why)
        elif family == "binary" and self._has_counts:
            yield Entry("data.columns", "events", column, why)
        else:
            yield Entry("data.columns", "outcome", column, why)
            if family == "binary":
                yield self._event_codes(column)
            elif family == "ordinal":
                yield self._levels()

    def _survival_columns(self, column: str, why: str) -> Iterator[Entry]:
        if self._time:
            why_time = STATED if self.stated.time else "by its name"
            yield Entry("data.columns", "time", self._time, why_time)
        else:
            yield Entry("data.columns", "time", Open("the column of the times"), "--time")
        if key(column) in _CENSORED and not self.stated.event:
            yield Entry("data.columns", "censored", column, "0 is an event")
        else:
            yield Entry("data.columns", "event", column, why)
            yield self._event_codes(column)

    def _event_codes(self, column: str) -> Entry:
        file, codes = self.records.file, sorted(self._codes)
        yes = self._events(column, codes)
        no = [code for code in codes if code not in yes]
        if not yes or (self.stated.event and len(no) > 1):
            question = f'which of {shown(codes)} is the event, as in {{ 1 = "a", 0 = ["b", "c"] }}'
            return Entry("data", "outcomes", Open(question), "--event, and --missing")
        if not no and (self.records.rows & ~file.filled(column)).any():
            question = (
                f'whether an empty cell is no event, as in {{ 1 = "{yes[0]}", 0 = "" }}. If it '
                'means not known, write missing = [""] in place of this line'
            )
            return Entry("data", "outcomes", Open(question))
        codes_by_value = {value: own for value, own in (("1", yes), ("0", no)) if own}
        why = STATED if self.stated.event else "1 is the event"
        return Entry("data", "outcomes", codes_by_value, why)

    def _events(self, column: str, codes: list[str]) -> list[str]:
        """A 1 under a name like "cens" means an event in some files, and censoring in others."""
        if event := self.stated.event:
            if (found := Codebook(codes).find(event)) is None:
                hint = suggestion(event, codes)
                raise InputError(f"event: column {column!r} has no {event!r}. {hint}")
            return [found]
        answers = {code: _answer(code) for code in codes}
        if "cens" in key(column) or None in answers.values():
            return []
        return [code for code, answer in answers.items() if answer]

    def _levels(self) -> Entry:
        numbers = self._numbers
        if len(numbers) and np.isfinite(numbers).all():
            levels = [int(each) if each % 1 == 0 else each for each in sorted(numbers.tolist())]
            return Entry("outcome", "levels", levels, "those in the data; add any that nobody had")
        question = f"the order of {shown(sorted(self._codes))}, as a list from lowest to highest"
        return Entry("outcome", "levels", Open(question))


def _answer(code: str) -> float | None:
    """Of "Y", or of "1_yes", whose parts agree."""
    answers = {YES_NO_OR_DIGIT.get(part) for part in re.split(r"[_ ,:=]+", key(code))}
    return YES_NO_OR_DIGIT.get(identity(code), answers.pop() if len(answers) == 1 else None)
