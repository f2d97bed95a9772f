"""The formats of a ledger, and all that differs between them.

No entry is ever rewritten. An older file takes the current format with its next entry, and its
trial keeps the rule for the identity of codes that it began with: its participants, its blocks and
the data of its looks were told apart by that rule.

Formats 3 and 4 only add fields and kinds of entry. A file takes one with the first entry that needs
it, so that a version which would overlook the addition declines the file. Its trial still goes by
the rules of its start. A first summary (`summaries.py`) calls for format 4 too.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from adaptrial.base import codes
from adaptrial.base.prose import key
from adaptrial.conduct.storage.codec import JsonObject

FORMAT = 2
READABLE = (1, 2, 3, 4)


class Additions(NamedTuple):
    fields: tuple[str, ...] = ()  # as paths in an entry's JSON
    kinds: tuple[str, ...] = ()  # of entry


# What calls for each later format.
ADDITIONS = {
    3: Additions(
        fields=(
            "regime.endpoints",
            "regime.hypotheses",
            "regime.verdicts.enrollment_stop",
            "given.only_events",
        )
    ),
    4: Additions(
        fields=(
            "regime.committee",
            "person.disposition",
            "regime.allowed_values",
            "given.assigned_in",
        ),
        kinds=("issue", "void", "vacate", "rename", "disposition", "report", "redate_meeting"),
    ),
}


class Codes:
    """When two participants or two categories are the same, as in any data file."""

    def participant(self, name: object) -> str:
        return codes.participant_identity(name)

    def category(self, value: object, declared: Sequence[str] = ()) -> str:
        """Two that the protocol declares stay apart, even if they are 1 and 01."""
        found = codes.identity(value)
        is_shared = sum(codes.identity(each) == found for each in declared) > 1
        return key(value) if is_shared else found

    def labels(self, values: Sequence[str], declared: Sequence[str]) -> dict[str, str]:
        """For each spelling, the one by which its category is known."""
        return codes.category_labels(values, declared)

    def stored(self, code: str) -> str:
        """A declared code, as the state lists it."""
        return code

    def is_among(self, value: object, stored: Iterable[str]) -> bool:
        return value in codes.Codebook(stored)

    def is_missing(self, text: str, *, is_category: bool, is_stratum: bool) -> bool:
        """Of a covariate's value, which the protocol does not list."""
        return codes.is_missing(text, is_category=is_category)


class _Format1(Codes):
    """Only letter case and the amount of white space are set aside, and NA is no category."""

    def participant(self, name: object) -> str:
        return key(name)

    def category(self, value: object, declared: Sequence[str] = ()) -> str:
        return key(value)

    def labels(self, values: Sequence[str], declared: Sequence[str]) -> dict[str, str]:
        latest = {key(value): value for value in values}
        return {value: latest[key(value)] for value in values}

    def stored(self, code: object) -> str:
        whole, mark, decimals = key(code).replace(",", ".").partition(".")
        is_whole = mark and whole.lstrip("-").isdigit() and not decimals.strip("0")
        return whole if is_whole else key(code)

    def is_among(self, value: object, stored: Iterable[str]) -> bool:
        return self.stored(value) in stored

    def is_missing(self, text: str, *, is_category: bool, is_stratum: bool) -> bool:
        """A stratum could never be missing, so to take NA for one changes no earlier meaning."""
        if is_stratum:
            return codes.is_missing(text, is_category=True)
        return codes.is_missing(text) or text == "-"


_CODES = {1: _Format1(), 2: Codes()}


def codes_of(began_in: int | None) -> Codes:
    """Format 1 stored no number of its own."""
    return _CODES[began_in or 1]


def completed_arguments(kind: str, arguments: JsonObject) -> JsonObject:
    """With those that format 1 lacked. A recovery then only skipped the draws that were lost."""
    if kind != "recover":
        return arguments
    return {"trial": None, "receipt": None, "lost": [], "is_lost": True, **arguments}
