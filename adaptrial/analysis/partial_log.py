"""What a log tells of the other arms, if it holds only the assigned arm's propensity."""

import numpy as np

from adaptrial.base.arrays import Floats, Mask

UNEXPLAINED = 1e-4  # how seldom an arm that was always open is taken to have been closed
NEARBY = 200  # assignments to an arm, on each side of a stretch without it
STRAY = 5.0  # standard errors by which an arm's weights may miss the number of participants
FINEST = 8  # equal parts of the log, in each of which the weights have to add up


def offered_to(got: Mask, assigned: Floats) -> Mask:
    """Those who could have got an arm: all but the stretches without it that chance cannot explain.

    A stretch is judged by the arm's least propensity nearby, as that may depend on the participant.
    """
    from scipy.ndimage import minimum_filter1d

    places = np.flatnonzero(got)
    if not places.size:
        return got
    lengths = np.diff(places, prepend=-1, append=len(got)) - 1
    least = minimum_filter1d(np.pad(assigned[places], (0, 1), mode="edge"), 2 * NEARBY)
    is_gap = (1 - least) ** lengths < UNEXPLAINED / len(lengths)
    return got | ~is_gap[np.cumsum(got)]


def weights_add_up(got: Mask, assigned: Floats) -> bool:
    """Over those who could have got an arm, 1 / e for its own stands for them all.

    That fails if the log is wrong, or if some kind of participant is never offered the arm.
    """
    weights = (got / assigned)[offered_to(got, assigned)]
    if not weights.size:
        return True
    typical = weights @ weights / weights.sum()  # about the mean square, for one participant
    parts = (p for n in (1, 2, FINEST) for p in np.array_split(weights, n))
    return all(
        abs(part.sum() - len(part)) <= STRAY * np.sqrt(max(part @ part, len(part) * typical))
        for part in parts
    )
