"""Baseline covariates: numbers, or categories."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats
from adaptrial.base.codes import NO_ENTRY, Codebook, category_labels, is_missing
from adaptrial.base.prose import key
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.spelling import respell
from adaptrial.data.parsing.table import Data, Table, read_table, require
from adaptrial.models.structured.cara.model import unlisted
from adaptrial.protocol import Protocol

MOST_LEVELS, MOST_COLUMNS = 200, 500
FEW_LEVELS = 12
_OF_CODES = re.compile(
    r"(?:site|cent(?:er|re)|hospital|clinic|country|region|race|ethnic(?:ity)?|sex|gender|stratum)"
    r"[ _]?(?:id|no|num|number|code|cd|gr)?\d*n?|invid|.+[ _](?:id|code)"
)


class CovariateColumn(NamedTuple):
    values: Floats  # a number, or a place in `levels`; NaN where it is missing
    levels: tuple[str, ...] | None
    labels: tuple[str, ...] | None = None  # the levels, as the file spells them


def is_named_as_code(name: str) -> bool:
    """Whether its name shows that its numbers stand for categories.

    >>> [is_named_as_code(name) for name in ("SITEID", "SITEGR1", "RACEN", "sites", "lipid")]
    [True, True, True, False, False]
    """
    return bool(_OF_CODES.fullmatch(key(name)))


def read_covariate(
    table: Table, name: str, is_categorical: bool = False, listed: Sequence[str] = ()
) -> CovariateColumn:
    """Numeric if most of its values are, so that one slip is refused and makes no category."""
    codes, spelled = cells.texts(table, name)
    is_entry = ~cells.are_missing(spelled, NO_ENTRY)
    plain = spelled.str.translate(cells.IN_ASCII)
    numeric = np.asarray(plain.str.fullmatch(r"'?[+-]?[\d.,\s]*\d[.,]?(?:[eE][+-]?\d+)?"))
    if not is_categorical and numeric[codes].sum() * 2 > is_entry[codes].sum():
        values = cells.numbers(table, name, "a number, like the rest of the column")
        table.complain(name, abs(values) > cells.LARGEST, "is too large. Correct it, or empty it.")
        return CovariateColumn(values, None)
    if not listed:
        cells.check_free_text(table, name, codes, spelled)
    # With nothing but NA, the column may as well be one of numbers.
    book, is_category = Codebook(listed), not listed and (is_categorical or bool(is_entry.any()))
    missing = np.array(
        [is_missing(text, is_category=is_category) and text not in book for text in spelled], bool
    )
    labels = category_labels(spelled[~missing], listed)
    levels = sorted(set(labels.values()), key=key)
    if len(levels) > MOST_LEVELS:
        table.problems.append(
            f"column {name!r} has {len(levels):,} categories, and the limit is {MOST_LEVELS}. "
            "Group them."
        )
    with_unit = np.asarray(spelled.str.fullmatch(r"[+−-]?\d[\d.,]*\s*[^\d\s.,]\D*"))
    if not is_categorical and len(levels) > FEW_LEVELS and with_unit[codes].mean() > 0.5:
        problem = (
            "looks like a number with a unit. Drop the unit, or list the column in categorical."
        )
        table.complain(name, with_unit[codes], problem)
    places = {level: place for place, level in enumerate(levels)}
    values = np.array([places.get(labels.get(text, ""), np.nan) for text in spelled], dtype=float)
    return CovariateColumn(values[codes], tuple(map(key, levels)), tuple(levels))


def read_planned(table: Table, protocol: Protocol, name: str) -> CovariateColumn:
    """One that the protocol names."""
    listed = protocol.categories.get(name)
    if listed:
        places = cells.places_among(table, name, listed, ". Correct it.")
        own = np.array([*listed, ""], dtype=object)[np.nan_to_num(places, nan=-1).astype(int)]
        codes, spelled = cells.texts(table, name)
        own = np.where(np.isnan(places) & ~cells.are_missing(spelled)[codes], spelled[codes], own)
        table.columns[name] = pd.Series(own, name=table.columns[name].name, dtype=object)
    found = read_covariate(table, name, name in protocol.categorical, listed or ())
    if found.levels and not listed and name in protocol.model.structure.allocation_covariates:
        table.complain(name, ~np.isnan(found.values), f"is not a number, and {unlisted(name)}")
    return found


def check_complete(
    table: Table, protocol: Protocol, covariates: Mapping[str, CovariateColumn]
) -> None:
    for name in protocol.model.structure.allocation_covariates:
        problem = "is missing, and the allocation depends on it. Fill it in."
        table.complain(name, np.isnan(covariates[name].values), problem)


def read_for_assignment(
    protocol: Protocol, data: Data
) -> tuple[list[str], dict[str, CovariateColumn]]:
    """Of those with no arm yet: their names, or else numbers, and their covariates."""
    wanted = protocol.outcome.covariates or ()
    table = read_table(data, protocol, wanted)
    require(table, protocol, wanted)
    respell(table, protocol)
    found = {name: read_planned(table, protocol, name) for name in wanted}
    check_complete(table, protocol, found)
    if not len(table.rows):
        table.problems.append("has no participants. Add a row for each.")
    table.raise_problems()
    numbers = range(1, len(table.rows) + 1)
    if "participant" not in table.columns:
        return list(map(str, numbers)), found
    codes, spelled = cells.texts(table, "participant")
    return list(spelled[codes]), found
