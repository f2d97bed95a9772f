"""A participant's name and covariates, as they are typed at randomization."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from adaptrial.base.allowed_values import AllowedValues
from adaptrial.base.codes import Codebook, has_category_na
from adaptrial.base.errors import InputError
from adaptrial.base.prose import key, listing, suggestion
from adaptrial.conduct.storage.records import Participant, Values
from adaptrial.conduct.storage.view import LedgerView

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


def covariates_of(given: Mapping[str, Any], ledger: LedgerView) -> Values:
    """By the protocol's names. One that is left out or empty may be recorded later."""
    design = ledger.state.design
    allowed, found = design.allowed_values or {}, Values()
    names = {key(name): name for name in (*allowed, *design.covariates)}
    if not names.keys() >= set(map(key, given)):  # only then is the protocol read
        names |= {key(name): name for name in ledger.protocol.described}
    for spelling, value in given.items():
        if key(spelling) not in names:
            hint = suggestion(spelling, names.values()) if names else "Leave it out."
            raise InputError(f"{spelling}: the protocol has no such covariate. {hint}")
        name = names[key(spelling)]
        if ledger.codes.is_among(value, design.missing_codes.get(name, ())):
            continue
        limits = allowed.get(name, AllowedValues())
        if name not in design.covariates and (own := Codebook(limits.categories or ()).find(value)):
            found[name] = own
        elif (read := _value(ledger, name, value)) is not None:
            if name in allowed and not limits.allows(read):
                raise InputError(f"{name}: {str(value)[:40]!r} {limits.problem}")
            found[name] = _listed(name, read, design.categories_of(name))
    return found


def is_missing(ledger: LedgerView, name: str, text: str, *, is_category: bool) -> bool:
    """A category that the protocol lists never is, even if it is such as "NA" or "-"."""
    design, plan = ledger.state.design, ledger.state.restriction
    listed = design.categories_of(name)
    if listed and text in Codebook(listed):
        return False
    is_stratum = plan is not None and name in plan.strata
    if text == "NA" and not has_category_na(
        name, design.missing_codes.get(name, ()), is_stratum=is_stratum
    ):
        return True
    return ledger.codes.is_missing(
        text, is_category=is_category and not listed, is_stratum=is_stratum and not listed
    )


def additions(ledger: LedgerView, participant: Participant, values: Values) -> Values:
    """What is new about someone who is asked for again. Two people may have been given one name."""
    for name, value in values.items():
        recorded = participant.values.get(name)
        if recorded is not None and not is_same(ledger, name, recorded, value):
            raise InputError(
                f"participant {participant.name!r} was randomized with another {name}. If this is "
                "someone else, give them a name of their own. If not, leave the covariates out."
            )
    return {name: value for name, value in values.items() if participant.values.get(name) is None}


def is_same(ledger: LedgerView, name: str, recorded: object, value: object) -> bool:
    """Whether two values differ at most in their spelling."""
    if recorded == value:
        return True
    texts = (f"{each:.15g}" if isinstance(each, float) else each for each in (recorded, value))
    return len({ledger.category(name, text) for text in texts}) == 1


def _listed(name: str, value: float | str, categories: list[str] | None) -> float | str:
    if categories is None or not isinstance(value, str):
        return value
    if not categories:
        raise InputError(f"{name}: {value!r} is not a number. Give one.")
    if (found := Codebook(categories).find(value)) is None:
        raise InputError(
            f"{name}: there is no category {value!r}. Choose from {listing(categories, 'or', 20)}."
        )
    return found


def _value(ledger: LedgerView, name: str, value: Any) -> float | str | None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    text = "" if value is None else f"{value:.15g}" if is_number else str(value).strip()
    listed = Codebook(ledger.state.design.categories_of(name) or ())
    is_categorical = ledger.state.design.covariates.get(name, False) or (
        isinstance(value, str) and text in listed
    )
    has_texts = ledger.counts.forms.get(name, (0, 0))[1] > 0
    if is_missing(ledger, name, text, is_category=is_categorical or has_texts):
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
