"""Numbers such as -99 and 999, which may stand for a missing value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.codes import Codebook
from adaptrial.base.prose import counted
from adaptrial.data.columns.covariates import is_named_as_code
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.columns import column_of
from adaptrial.protocol.endpoints.visits import estimated_endpoints, visit_endpoints

ENOUGH_OTHERS = 10  # to show where the true values lie
_WHOLE = np.array([int(digit * size) for digit in "789" for size in range(2, 9)])
_WHOLE = np.r_[_WHOLE, _WHOLE[-7:] - 1, _WHOLE[-7:] - 2, 99.9, 999.9, 99.99, 999.99, 9999.9]
_CODES = np.r_[_WHOLE, -_WHOLE, -1, -7, -8, -9]
_LONGEST_STUDY = 100  # a shorter time that many share is the end of their follow-up


def likely_codes(values: Floats, *, is_time: bool = False) -> list[float]:
    """Those that are written like a code, and lie apart. Size alone would condemn a heavy tail.

    >>> likely_codes(np.r_[40:80, -99, 5000.0]), likely_codes(np.r_[40:95, 99.0])
    ([-99.0], [])
    """
    values = values[np.isfinite(values)]
    is_like = np.isin(values, _CODES[_CODES > _LONGEST_STUDY] if is_time else _CODES)
    if not is_like.any() or (~is_like).sum() < ENOUGH_OTHERS:
        return []
    others, found = np.unique(values[~is_like]), []
    candidates = zip(*np.unique(values[is_like], return_counts=True), strict=True)
    middle = np.median(others)
    for code, count in sorted(candidates, key=lambda each: abs(each[0] - middle)):
        if _lies_apart(code, count, others):
            found.append(float(code))
        else:
            others = np.union1d(others, [code])
    return sorted(found)


def _lies_apart(code: float, count: int, others: Floats) -> bool:
    """A tail thins out, and does not end in a heap. `others` are distinct and sorted."""
    gap, span = max(others[0] - code, code - others[-1]), others[-1] - others[0]
    if gap <= 0 or not span:
        return False
    if others[0] >= 0 and (code < -9 or (code < -1 and count > 2)):
        return True
    is_heap = count > 1 and gap > max(span / 4, 2 * np.diff(others).max())
    return bool(is_heap or gap > 2 * span)


def check_codes(table: Table, protocol: Protocol) -> None:
    """In the outcomes and the baseline columns. "" among a column's missing codes accepts all."""
    for name in estimated_endpoints(protocol):
        view = protocol.for_endpoint(name)
        heading = "[data]" if view is protocol else f"[data.endpoints.{name}]"
        family = view.outcome
        roles = [r for r in family.columns if not (r == family.columns[0] and family.value_names)]
        for own in (name, *visit_endpoints(name, family)):
            for role in roles:
                _check(table, column_of(own, role), view, role, heading)
    for name in _baseline_numbers(protocol):
        _check(table, name, protocol, name, "[data]")


def outcome_notes(view: Protocol, outcomes: Floats) -> Iterator[str]:
    """For what a ledger took singly, when there was nothing to compare it with."""
    is_accepted = "" in view.data.missing_codes(view.outcome).get("outcome", ())
    for code in () if is_accepted or view.outcome.value_names else likely_codes(outcomes):
        whom = counted(int((outcomes == code).sum()), "participant")
        yield (
            f"The outcome is {code:.15g} for {whom}, "
            "apart from the others. If that is a code for a missing value, correct the records."
        )


def _baseline_numbers(protocol: Protocol) -> Iterator[str]:
    """Less the categories, and those that the protocol bounds."""
    for name in (*protocol.covariates, *protocol.described):
        allowed = protocol.data.allowed_values.get(name)
        is_bounded = allowed and (allowed.categories or None not in (allowed.min, allowed.max))
        if not (is_bounded or name in protocol.categorical or is_named_as_code(name)):
            yield name


def _check(table: Table, column: str, view: Protocol, role: str, heading: str) -> None:
    missing = view.data.missing_codes(view.outcome).get(role, ())
    if column not in table.columns or "" in missing:
        return
    values = cells.numbers(replace(table, problems=[]), column, "")  # others complain of words
    declared = Codebook(missing)
    found = likely_codes(values, is_time=role == "time")
    found = [code for code in found if f"{code:.15g}" not in declared]
    if role == view.outcome.columns[0]:  # one that is impossible is refused as that
        found = [code for code in found if view.outcome.is_valid(np.array([code])).all()]
    codes = ", ".join([*(f'"{code}"' for code in missing), *(f"{code:.15g}" for code in found)])
    kept = ", ".join(f'"{code}"' for code in (*missing, ""))
    problem = (
        "lies apart from the other values, and looks like a code for a missing one. If it is, say "
        f"so in the protocol: {heading} missing = {{ {role} = [{codes}] }}. If it is a true value: "
        f"missing = {{ {role} = [{kept}] }}."
    )
    replace(table, names_participants=True).complain(column, np.isin(values, found), problem)
