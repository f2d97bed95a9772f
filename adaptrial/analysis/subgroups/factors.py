"""The baseline columns as the subgroups see them, which the baseline table does too."""

import numpy as np

from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Mask
from adaptrial.base.codes import Codebook
from adaptrial.base.prose import key
from adaptrial.data.columns.covariates import CovariateColumn, is_named_as_code
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol

BLANK = "(blank)"
MOST_CODES = 20  # distinct whole numbers that are taken for categories


def characteristics_of(replay: Replay) -> dict[str, CovariateColumn]:
    """An endpoint's view of the protocol lacks the baseline columns' missing codes."""
    return characteristics((replay.whole or replay).protocol, replay.participants)


def characteristics(protocol: Protocol, participants: Participants) -> dict[str, CovariateColumn]:
    """A subgroup without cuts has categories here, even if the model gives it one slope."""
    found, missing = dict(participants.baseline), protocol.data.missing_codes(protocol.outcome)
    for factor in protocol.analysis.subgroups or ():
        if factor.cuts or (name := factor.column) not in found:
            continue
        column = found[name] = _as_categories(name, found[name])
        is_blank = np.isnan(column.values) & ~_are_erased(participants)
        if column.levels is None or not is_blank.any():
            continue
        is_flag = len(np.unique(column.values[~np.isnan(column.values)])) == 1
        if level := factor.blank or (BLANK if is_flag and name not in missing else None):
            found[name] = _with_level(column, is_blank, level)
    return found


def _as_categories(name: str, column: CovariateColumn) -> CovariateColumn:
    """Measurements stay as they are, and are then asked for their cuts."""
    is_known = ~np.isnan(column.values)
    codes = np.unique(column.values[is_known])
    are_codes = is_named_as_code(name) or (len(codes) <= MOST_CODES and not (codes % 1).any())
    if column.levels is not None or not (len(codes) and are_codes):
        return column
    labels = tuple(f"{code:.15g}" for code in codes)
    places = np.where(is_known, np.searchsorted(codes, column.values), np.nan)
    return CovariateColumn(places, labels, labels)


def _are_erased(participants: Participants) -> Mask:
    """Their cells are empty because their data may not be used."""
    if participants.dispositions is None:
        return np.zeros(len(participants), bool)
    return np.array([bool(each.forbids_data_use) for each in participants.dispositions], bool)


def _with_level(column: CovariateColumn, members: Mask, level: str) -> CovariateColumn:
    labels = column.labels or column.levels or ()
    if (place := Codebook(labels).place(level)) is None:
        place, labels = len(labels), (*labels, level)
    values = np.where(members, place, column.values)
    return CovariateColumn(values, tuple(map(key, labels)), labels)
