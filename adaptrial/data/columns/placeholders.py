"""NA and a dash in a baseline column whose categories the protocol does not list.

Each usually stands for a missing value, but NA is also North America, and a dash a negative test.
"""

import numpy as np
import pandas as pd

from adaptrial.base.codes import NO_ENTRY, has_category_na
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol

_DASHES = NO_ENTRY - {"none"}


def settle_placeholders(table: Table, protocol: Protocol) -> None:
    """Empties each NA that is missing, and refuses an NA or a dash that has two readings."""
    strata = protocol.allocation.strata or ()
    missing = protocol.data.missing_codes(protocol.outcome)
    unlisted = [
        name
        for name in (*protocol.covariates, *protocol.described)
        if name in _of_text(table) and not protocol.categories.get(name)
        if name in protocol.covariates or not protocol.data.categories_of(name)
    ]
    unsettled = [name for name in unlisted if "" not in missing.get(name, ())]
    places = [name for name in unsettled if has_category_na(name, is_stratum=name in strata)]
    others = [role for role in _of_text(table) if role not in ("arm", "participant", *places)]
    is_na_missing = bool(places) and any("NA" in cells.texts(table, role)[1] for role in others)
    for name in unsettled:
        codes, spelled = cells.texts(table, name)
        entries = spelled[~cells.are_missing(spelled, NO_ENTRY)]
        are_numbers = len(entries) > 0 and bool(np.all(entries.str.fullmatch(r"[+-]?[\d.,]+")))
        is_na, is_dash = np.asarray(spelled == "NA")[codes], spelled.isin(_DASHES)[codes]
        if name not in places or are_numbers:
            table.columns[name] = table.columns[name].astype(object).mask(is_na, "")
        elif is_na_missing or not (name in strata or np.all(entries.str.isupper())):
            table.complain(name, is_na, _two_readings(name, "NA"))
        is_numeric = are_numbers and name not in protocol.categorical  # and so refused as one
        if is_dash.any() and not (name in strata or is_numeric or "+" in entries.str[:1]):
            table.complain(name, is_dash, _two_readings(name, spelled[codes[is_dash][0]]))


def _of_text(table: Table) -> list[str]:
    is_number = pd.api.types.is_numeric_dtype
    return [role for role, column in table.columns.items() if not is_number(column)]


def _two_readings(name: str, code: str) -> str:
    return (
        "may be a category or a missing value. If it is missing, say so in the protocol: [data] "
        f'missing = {{ {name} = "{code}" }}. If it is a category: missing = {{ {name} = "" }}.'
    )
