"""Baseline columns that only describe, and the allowed values of any baseline column."""

from dataclasses import replace

import numpy as np

from adaptrial.base.codes import is_missing
from adaptrial.data.columns.covariates import CovariateColumn, read_covariate
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol


def check_allowed(table: Table, protocol: Protocol) -> None:
    """It changes no column, since `[data]` must not change a covariate's part in the model."""
    named = replace(table, names_participants=True)
    for name, allowed in protocol.data.allowed_values.items():
        if name not in table.columns:
            continue
        codes, spelled = cells.texts(table, name)
        if allowed.categories:
            is_stray = [not (allowed.allows(text) or is_missing(text)) for text in spelled]
            named.complain(name, np.array(is_stray, bool)[codes], allowed.problem)
        else:
            values = cells.numbers(named, name, allowed.describe()).tolist()
            is_stray = [not (np.isnan(value) or allowed.allows(value)) for value in values]
            named.complain(name, np.array(is_stray, bool), allowed.problem)


def read_described(table: Table, protocol: Protocol, name: str) -> CovariateColumn:
    """Listed categories stay categories, even if they are numbered."""
    listed = protocol.data.categories_of(name)
    return read_covariate(table, name, bool(listed), listed)
