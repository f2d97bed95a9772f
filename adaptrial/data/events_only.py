"""Whether the records of a binary outcome or a count are its events, with the rest left out.

Harms are often entered as they are reported. Every arm's rate then looks high, and all look alike.
"""

import numpy as np

from adaptrial.base.arrays import Floats, Mask

FEWEST_LACKING, MOST_LACKING = 10, 0.2  # participants, and their proportion
UNLIKELY = 1e-3  # of a run of events
NEARLY_ALL = 0.9  # of the records


def could_be_only_events(records: int, zeros: int, awaited: int, *, is_primary: bool) -> bool:
    """False if these counts rule out `are_only_events`, whatever the order of the participants."""
    if records == zeros or awaited < max(FEWEST_LACKING, MOST_LACKING * (records - 1)):
        return False
    return not is_primary or not zeros or awaited > records


def are_only_events(
    outcome: Floats, is_awaited: Mask, *, is_binary: bool, is_primary: bool
) -> bool:
    """Of participants in order of enrollment. Those after the last record may just be pending.

    It is so if many lack a record and the records are all events, at least from some point on, or
    if most lack one. The primary endpoint needs more evidence, as its events are often known sooner
    than its other outcomes, and since looks wait for its records.
    """
    events = np.flatnonzero(outcome > 0)
    if not len(events):
        return False
    known, others = np.flatnonzero(~np.isnan(outcome)), np.flatnonzero(outcome == 0)
    # A count with a high mean has no zeros anyway.
    chance = 0.0 if is_binary else -np.expm1(-outcome[events].mean())

    def lacking_from(first: int) -> int:
        return int(is_awaited[first : known[-1]].sum())

    many = max(FEWEST_LACKING, MOST_LACKING * known[-1])
    most = max(FEWEST_LACKING, len(known) + 1)
    is_unlikely = chance ** len(events) < UNLIKELY
    if not len(others) and is_unlikely and lacking_from(0) >= many:
        return True
    is_nearly_all = is_unlikely and len(events) >= NEARLY_ALL * len(known)
    if lacking_from(known[0]) >= most and (is_nearly_all or not is_primary):
        return True
    if not len(others) or not len(run := events[events > others[-1]]):
        return False
    # The chance that the latest records would all be events, if they came in any order.
    taken = np.arange(len(run))
    is_cut_off = np.prod((len(events) - taken) / (len(known) - taken)) < UNLIKELY
    return bool(is_cut_off and lacking_from(run[0]) >= (most if is_primary else many))
