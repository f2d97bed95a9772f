"""A participant's name and covariates, as they are typed at randomization."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from adaptrial.base.errors import InputError
from adaptrial.base.prose import MISSING, code, key, listing, suggestion
from adaptrial.conduct.entries import Fields

LONGEST_NAME = 200


def name_of(value: Any, field: str) -> str:
    text = (
        " ".join(str(value).split()).removeprefix("'") if isinstance(value, str | Integral) else ""
    )
    if not (0 < len(text) <= LONGEST_NAME and text.isprintable()):
        raise InputError(
            f"{field}: give 1 to {LONGEST_NAME} printable characters (got {str(value)[:60]!r})."
        )
    return text


def covariates_of(given: Mapping[str, Any], regime: Fields) -> Fields:
    """By the protocol's names. One that is left out or empty may be recorded later."""
    names, found = {key(name): name for name in regime["covariates"]}, {}
    for spelling, value in given.items():
        if key(spelling) not in names:
            hint = suggestion(spelling, names.values()) if names else "Leave it out."
            raise InputError(f"{spelling}: the protocol has no such covariate. {hint}")
        name = names[key(spelling)]
        is_missing = code(value) in regime["missing"].get(name, ())
        categories = regime.get("categories", {}).get(name)
        if not is_missing and isinstance(value, str) and code(value) in map(code, categories or ()):
            found[name] = _listed(name, value, categories)  # even if it is such as "-" or "NA"
        elif (
            not is_missing and (read := _value(name, value, regime["covariates"][name])) is not None
        ):
            found[name] = _listed(name, read, categories)
    return found


def check_same(person: Fields, covariates: Fields) -> None:
    """Two people may have been given one name."""
    for name, value in covariates.items():
        held = person["values"].get(name)
        if held is not None and code(held) != code(value):
            raise InputError(
                f"participant {person['name']!r} was randomized with another {name}. If this is "
                "someone else, give them a name of their own. If not, leave the covariates out."
            )


def _listed(name: str, value: float | str, categories: list[str] | None) -> float | str:
    if categories is None or not isinstance(value, str):
        return value
    if not categories:
        raise InputError(f"{name}: {value!r} is not a number. Give one.")
    if not (matches := [each for each in categories if code(each) == code(value)]):
        raise InputError(
            f"{name}: there is no category {value!r}. Choose from {listing(categories, 'or', 20)}."
        )
    return matches[0]


def _value(name: str, value: Any, is_categorical: bool) -> float | str | None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    text = "" if value is None else f"{value:.15g}" if is_number else str(value).strip()
    if text.lower() in MISSING and not (isinstance(value, str) and text.lower() == "none"):
        return None
    if is_categorical or not (
        is_number or re.fullmatch(r"[+-]?[\d.,]*\d[.,]?(?:[eE][+-]?\d+)?", text)
    ):
        return name_of(text, name)
    try:
        number = float(value if is_number else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name}: {text!r} is not a plain number. Write 1234.5, with a point.")
    return number
