"""Covariates as the columns of a regression."""

from collections.abc import Iterator

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.models.rows import Rows


def columns(rows: Rows) -> tuple[list[str], list[Floats]]:
    """Names and (trials, rows) values, centered on everyone randomized so far.

    A number is divided by its standard deviation, and each category has an indicator, so neither
    units nor a reference category matter. A missing number counts as the mean, with an indicator
    of its own; in a randomized trial that leaves the arms' comparison unbiased.
    """
    found = [(name, values) for name, values in _every_column(rows) if values.any()]
    return [name for name, _ in found], [values for _, values in found]


def _every_column(rows: Rows) -> Iterator[tuple[str, Floats]]:
    for index, (name, levels) in enumerate(rows.variables):
        values = rows.covariates[:, index]
        missing = np.isnan(values)
        if levels is None:
            yield name, _standardized(values, missing, rows.size)
        for place, level in enumerate(levels or ()):
            yield f"{name}: {level}", _centered(values == place, rows.size)
        if missing.any():
            yield f"{name}: missing", _centered(missing, rows.size)


def _mean(values: Floats, size: Floats) -> Floats:
    return (np.vecdot(values, size) / np.maximum(size.sum(axis=1), 1e-300))[:, None]


def _centered(indicator: Mask, size: Floats) -> Floats:
    return (indicator - _mean(indicator * 1.0, size)) * (size > 0)


def _standardized(values: Floats, missing: Mask, size: Floats) -> Floats:
    if missing.any():
        values, size = np.where(missing, 0.0, values), size * ~missing
    center = _mean(values, size)
    sd = np.sqrt(_mean((values - center) ** 2, size))
    return (values - center) * (size > 0) / usable_sd(sd, center)


def usable_sd(sd: Floats, mean: Floats) -> Floats:
    """That of a constant is infinite: what is left of it is rounding error, not to be magnified."""
    return np.where(sd > 1e-13 * np.abs(mean), sd, np.inf)
