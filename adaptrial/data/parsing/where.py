"""Which cells meet a condition of `where`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Mask
from adaptrial.base.codes import Codebook, identity, is_missing
from adaptrial.data.parsing import cells


def matching(column: pd.Series, values: Sequence[str], labels: Mapping[object, str] = {}) -> Mask:
    """Any missing cell matches "". A code of SPSS or Stata also matches by its label."""
    codes, spelled = cells.distinct(column)
    book, named = Codebook(values), {identity(code): label for code, label in labels.items()}
    found = [
        text in book
        or named.get(identity(text), text) in book
        or ("" in values and is_missing(text))
        for text in spelled
    ]
    return np.array(found, bool)[codes]
