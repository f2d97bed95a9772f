"""When two codes are the same: participants, arms, strata, categories and outcome codes.

Files, protocols and the ledger all decide it here. Nothing here imports pandas.
"""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from adaptrial.base.prose import key

# What programs write for a missing value.
MISSING = frozenset(("", "na", "n/a", "nan", "nat", "null", ".", "#n/a", "<na>"))
# What people type for one, but also for a count of 0, a negative test or a category.
NO_ENTRY = frozenset(("none", "-", "–", "—"))

_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))  # come with pasting
_FULL_STOP = re.compile(r"(?<=[^\W\d])\.$")
_TEXT_MARK = re.compile(r"^'(?=[=+@-])")  # with which an export keeps text from being a formula
_ZERO_DECIMALS = re.compile(r"(?!-?[1-9]\d{0,2},000$)(-?\d+)[.,]0*")  # 1,000 is no 1
_LEADING_ZEROS = re.compile(r"(-?)0+(\d+)")
_OF_REGIONS = re.compile(r"region|country|continent")
_OF_SITES = re.compile(r"site|cent(?:er|re)")


def participant_identity(code: object) -> str:
    """What is left of an identifier once the accidents of typing and saving are set aside.

    Those are letter case, Unicode forms, spaces (unless between two digits), the apostrophe by
    which a spreadsheet keeps text, and the decimals of a whole number. Leading zeros stay, since
    to take two people for one would give the second no assignment of their own.

    >>> [participant_identity(code) for code in ("P 001", "'p001", "7.0", "007", "1 11")]
    ['p001', 'p001', '7', '007', '1 11']
    """
    text = str(code)
    if text.isascii() and text.replace("-", "").isalnum():
        return text.lower()
    text = key(text.translate(_INVISIBLE)).removeprefix("'").replace("−", "-")
    if " " in text:
        text = _IDLE_SPACE.sub("", text)
    whole = _ZERO_DECIMALS.fullmatch(text)
    return whole[1] if whole else text


def identity(code: object) -> str:
    """That of any other code: as for a participant, less leading zeros and a word's full stop.

    >>> [identity(code) for code in ("01", "1.0", 1, "1.10", "Site A", "NA")]
    ['1', '1', '1', '1.10', 'sitea', 'na']
    """
    return _identity(str(code))


@lru_cache(maxsize=10_000)  # a column has few different codes
def _identity(code: str) -> str:
    text = _FULL_STOP.sub("", participant_identity(code))
    padded = _LEADING_ZEROS.fullmatch(text)
    return padded[1] + padded[2] if padded else text


def is_missing(code: object, *, is_category: bool = False) -> bool:
    """`is_category` says that NA would be one, as `has_category_na` decides."""
    text = str(code).strip()
    return text.lower() in MISSING and not (is_category and text == "NA")


def has_category_na(column: str, missing: Collection[str] = (), *, is_stratum: bool) -> bool:
    """NA is how R writes a missing value. Unlisted, it is a category only as the name of a place.

    A protocol can say that it is one anywhere else, with "" among the column's `missing` codes.

    >>> [has_category_na(name, is_stratum=False) for name in ("REGION1", "sex", "site")]
    [True, False, False]
    """
    name = key(column)
    return "" in missing or bool(
        _OF_REGIONS.search(name) or (is_stratum and _OF_SITES.search(name))
    )


class Codebook:
    """Codes that a protocol declares. It may tell apart two that have one identity.

    >>> arms = Codebook(["1", "01", "2"])
    >>> [arms.find(code) for code in ("01", "1", "2.0", "1.0", "3")]
    ['01', '1', '2', None, None]
    """

    def __init__(self, codes: Iterable[object]) -> None:
        self.codes = [str(code) for code in codes]
        self._as_written = {key(code): place for place, code in enumerate(self.codes)}
        self._by_identity: dict[str, list[int]] = {}
        for place in self._as_written.values():
            self._by_identity.setdefault(identity(self.codes[place]), []).append(place)

    def place(self, code: object) -> int | None:
        """Of the declared code that is written so, or else of the only one with that identity."""
        for written in (key(code), key(code).removeprefix("'")):
            if written in self._as_written:
                return self._as_written[written]
        places = self._by_identity.get(identity(code), [])
        return places[0] if len(places) == 1 else None

    def find(self, code: object) -> str | None:
        """The declared spelling."""
        place = self.place(code)
        return None if place is None else self.codes[place]

    def __contains__(self, code: object) -> bool:
        return self.place(code) is not None


def category_labels(codes: Iterable[str], declared: Iterable[str] = ()) -> dict[str, str]:
    """For each spelling, the one by which its category is known: as declared, or the first sorted.

    >>> category_labels(["1", "01", "north", "North"])
    {'01': '01', '1': '01', 'North': 'North', 'north': 'North'}
    """
    book, first = Codebook(declared), dict[str, str]()
    return {
        code: book.find(code) or first.setdefault(identity(code), _TEXT_MARK.sub("", code))
        for code in sorted(set(codes))
    }
