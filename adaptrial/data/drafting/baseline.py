"""Covariates and other baseline columns: their rows, and which numbers are categories."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from adaptrial.base.prose import key, listing
from adaptrial.data.columns.covariates import FEW_LEVELS, MOST_LEVELS, is_named_as_code
from adaptrial.data.drafting.choices import DraftOptions
from adaptrial.data.drafting.entries import STATED, Entry, Open, spelled
from adaptrial.data.drafting.files import codes_in, first_of, has_repeats, holder, named_like
from adaptrial.data.drafting.missing import Suspects, as_numbers, suspects_in
from adaptrial.data.joining import standards
from adaptrial.data.joining.file import File, shown
from adaptrial.data.parsing.table import VISITS

_BASELINE = re.compile(
    r"age|sex|gender|race|ethnic|ethnicity|country|region\d?|bmi"
    r"|(?:bmi|height|weight|.+[ _])bl|baseline(?:[ _].+)?|.+[ _]baseline"
)
_AT_BASELINE = re.compile(r"baseline(?:visit)?|randomi[sz]ation|(?:day|week|month)0")


@dataclass(frozen=True)
class BaselineDraft:
    files: Sequence[File]
    roster: File  # which lists the participants
    stated: DraftOptions
    taken: Collection[str] = ()  # the columns that have another meaning
    outcome: str | None = None  # its column

    def entries(self) -> Iterator[Entry]:
        if covariates := self._covariates:
            yield Entry("outcome", "covariates", list(covariates), STATED)
            yield from self._categorical()
            yield from self._rows()
        for name, (_, column) in covariates.items():
            if name != column:
                yield Entry("data.columns", name, column, "the outcome's column, at baseline")
        if names := self._described:
            listed: dict[str, object] = {n: self._numbered_categories(n) or {} for n in names}
            why = "by their names; described, and not adjusted for"
            yield Entry("data", "baseline", listed if any(listed.values()) else names, why)

    @property
    def suspects(self) -> Suspects:
        numbers = {n: own for n, own in self._covariates.items() if not is_named_as_code(n)}
        numbers |= {n: (self.roster, n) for n in self._described if not is_named_as_code(n)}
        return {name: suspects_in(_once_each(*own)) for name, own in numbers.items()}

    @cached_property
    def _covariates(self) -> dict[str, tuple[File, str]]:
        """The file and the column of each, by the protocol's name for it."""
        found = {}
        for name in self.stated.covariates or ():
            file = holder(self.files, name, "covariates")
            column = file.spelling(name)
            is_renamed = column == self.outcome and _visit_column(file)
            found[f"{column}_at_baseline" if is_renamed else column] = file, column
        return found

    @cached_property
    def _described(self) -> list[str]:
        """Only by their names, as nothing else shows that a column precedes randomization."""
        taken = {*self.taken, *(key(column) for _, column in self._covariates.values())}
        names = [name for name in named_like(self.roster, _BASELINE) if key(name) not in taken]
        return [n for n in names if not (has_repeats(self.roster) and self.roster.varies(n))]

    def _numbered_categories(self, name: str) -> list[str]:
        codes = _whole_numbers(self.roster, name) if is_named_as_code(name) else []
        return sorted(codes, key=float)

    def _categorical(self) -> Iterator[Entry]:
        each = self._covariates.items()
        numbered = {n: own for n, own in each if own[1] != self.outcome and _whole_numbers(*own)}
        sure = [name for name in numbered if is_named_as_code(name)]
        if unsure := [n for n, own in numbered.items() if n not in sure and _may_be_codes(*own)]:
            question = (
                f"whether the numbers in {listing(unsure)} are codes for categories, as in "
                f"{spelled([*sure, *unsure])}. Leave out any that is an amount, with one slope"
            )
            yield Entry("outcome", "categorical", Open(question))
        elif sure:
            yield Entry("outcome", "categorical", sure, "by their names, their numbers are codes")

    def _rows(self) -> Iterator[Entry]:
        """Of the covariates that were measured again."""
        repeated = [
            (file, column)
            for name, (file, column) in self._covariates.items()
            if name != column or (_visit_column(file) and not file.is_adam and file.varies(column))
        ]
        if not repeated:
            return
        file, column = repeated[0]
        name = _visit_column(file) or ""
        visits = codes_in(file, name, file.filled(column))
        if file.is_redcap:
            visits = list(dict.fromkeys(map(standards.without_arm, visits)))
        named = [each for each in visits if _AT_BASELINE.fullmatch(standards.event_identity(each))]
        if len(named) == 1:
            yield Entry("data.baseline_where", name, named[0], "by its name")
        else:
            question = f"the visit at which {column} precedes randomization: {shown(visits, 'or')}"
            yield Entry("data.baseline_where", name, Open(question))


def _visit_column(file: File) -> str | None:
    return first_of(file, (standards.EVENT, *VISITS)) if has_repeats(file) else None


def _once_each(file: File, name: str) -> pd.Series:
    """A value that is copied to a participant's other rows counts once."""
    if not has_repeats(file):
        return file[name]
    pairs = pd.DataFrame({"person": file.person, "value": file.codes(name)})
    return file[name][~pairs.duplicated().to_numpy()]


def _whole_numbers(file: File, name: str) -> list[str]:
    """Its values, if all are such and could be categories. Labels make categories as they are."""
    codes = [] if file.labels(name) else codes_in(file, name)
    are_whole = (as_numbers(pd.Series(codes, dtype=object)) % 1 == 0).all()
    return codes if are_whole and len(codes) <= MOST_LEVELS else []


def _may_be_codes(file: File, name: str) -> bool:
    """With two values, a slope and a category are the same model."""
    codes, is_number = _whole_numbers(file, name), pd.api.types.is_numeric_dtype
    keeps_types = any(is_number(file[each]) for each in named_like(file, re.compile(".+")))
    is_text = (keeps_types and not is_number(file[name])) or any(re.match(r"0\d", c) for c in codes)
    filled = np.count_nonzero(~np.isnan(as_numbers(_once_each(file, name))))
    return len(codes) > 2 and (is_text or len(codes) <= min(FEW_LEVELS, filled / 2))
