"""One row for each participant, whether or not the protocol names their identifier."""

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Integers, Mask
from adaptrial.base.codes import identity, participant_identity
from adaptrial.base.prose import listing
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import IDENTIFIERS, PARAMETER, SITES, VISITS, Table
from adaptrial.protocol.data_options.where import spelled_where

MOSTLY = 0.9  # of the identifiers that repeat


def check_identifiers(table: Table) -> None:
    column = table.columns.get("participant")
    if column is None or (column.dtype.kind in "iu" and column.is_unique):
        return
    codes, spelled = cells.texts(table, "participant")
    cells.check_free_text(table, "participant", codes, spelled)
    repeated = _repeated(codes, spelled)[1]
    table.complain("participant", repeated, f"appears more than once. {_remedy(table)}")


def check_unmapped(table: Table, arm: Integers) -> None:
    """Rows of several parameters or visits must not be pooled as more participants."""
    others = table.with_columns(table.telltales)
    if len(parameters := _values(others, PARAMETER)) > 1:
        table.problems.append(
            f"column {others.columns[PARAMETER].name!r} has several parameters "
            f"({listing(parameters, most=6)}). Keep only the rows of the outcome's, "
            f"{_choose(others, PARAMETER, parameters[0])}"
        )
        return
    name = next((name for name in IDENTIFIERS if name in others.columns), None)
    if name is None or "participant" in table.columns:
        return
    codes, spelled = cells.texts(others, name)
    participants, repeated = _repeated(codes, spelled.where(~cells.are_missing(spelled), ""))
    is_unique_in_study = name == IDENTIFIERS[0]
    if not is_unique_in_study:  # numbers may start again at each site
        for site in filter(others.columns.__contains__, SITES):
            places, sites = cells.texts(others, site)
            if not cells.are_missing(sites).any():
                participants = (
                    participants * len(sites) + pd.factorize(sites.map(identity))[0][places]
                )
        repeated &= pd.Index(participants).duplicated(keep=False)
    # Numbers that start again in each arm come up under different arms. So may a few slips.
    arms_of_each = pd.Series(arm[repeated]).groupby(participants[repeated]).nunique()
    if is_unique_in_study or (arms_of_each == 1).mean() >= MOSTLY:
        problem = (
            f"appears more than once, and looks like an identifier. {_remedy(table)} If it is "
            'none, name the real one in the protocol: [data] columns = { participant = "..." }.'
        )
        others.complain(name, repeated, problem)


def _repeated(codes: Integers, spelled: pd.Index) -> tuple[Integers, Mask]:
    """Each row's participant as a number, and the rows that share theirs."""
    participants = pd.factorize(spelled.map(participant_identity))[0][codes]
    return participants, (np.bincount(participants)[participants] > 1) & np.asarray(spelled != "")[
        codes
    ]


def _remedy(table: Table) -> str:
    others = table.with_columns(table.telltales)
    for name in (PARAMETER, *VISITS):
        if len(values := _values(others, name)) > 1:
            return (
                f"Keep one row for each: they differ in {others.columns[name].name!r}. Choose from "
                f"{listing(map(repr, values), 'or')}, "
                f"{_choose(others, name, values[0 if name == PARAMETER else -1])}"
            )
    return "Keep one row for each."


def _choose(table: Table, role: str, value: str) -> str:
    return f"as in [data] where = {spelled_where({str(table.columns[role].name): [value]})}."


def _values(table: Table, role: str) -> list[str]:
    spelled = cells.texts(table, role)[1] if role in table.columns else []
    return list({identity(text): text for text in spelled if text}.values())
