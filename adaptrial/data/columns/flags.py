"""The columns that define analysis sets. They may follow randomization, and are kept as text."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from adaptrial.base.prose import suggestion
from adaptrial.data.parsing import cells
from adaptrial.data.parsing.table import Table
from adaptrial.protocol import Protocol

Flags: TypeAlias = Mapping[str, NDArray[np.object_]]  # "" is an empty cell


def read_flags(table: Table, protocol: Protocol) -> Flags:
    """Those that the table has. A ledger's `record` may bring them at any time."""
    found = {}
    for name in protocol.analysis.set_columns:
        if name in table.columns:
            codes, spelled = cells.texts(table, name)
            cells.check_free_text(table, name, codes, spelled)
            found[name] = np.array([text.removeprefix("'") for text in spelled], object)[codes]
    return found


def require_flags(table: Table, protocol: Protocol) -> None:
    """For a file that is to be analyzed, where a slip would drop a prespecified set."""
    for name in protocol.analysis.set_columns:
        if name not in table.columns and name not in (protocol.data.columns or ()):
            table.problems.append(
                f"there is no column {name!r}, which [analysis] sets names. "
                f"{suggestion(name, table.header)} If nobody has a value yet, add it empty."
            )
