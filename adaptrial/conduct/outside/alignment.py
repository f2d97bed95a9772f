"""Which slots of a list some assignments took, where only their arms and their order are known.

It is the explanation with the fewest faults, found as in an edit distance. So one skipped slot is
one fault, and does not put every later row against the wrong slot.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MOST_SKIPPED = 10  # slots in a row
BEAM, MARGIN = 8, 2.5  # how many explanations are followed, and how far behind the best
# A wrong arm costs 1. Of two explanations with as many faults, the simpler costs less.
SKIP, EACH_SKIPPED, REUSE = 1.05, 0.05, 0.2

Group = Sequence[int]  # the arms of assignments that have one date, and so no order


class _Path(NamedTuple):
    cost: float
    end: int  # the number of slots that have been passed
    earlier: "_Path | None"


def aligned(groups: Sequence[Group], listed: Sequence[int], start: int) -> list[list[int]]:
    """Each assignment's slot, counted from 1, once `start` slots have been passed.

    A slot may come twice, or lie beyond the list.
    """
    paths = [_Path(0.0, start, None)]
    for group in groups:
        best: dict[int, _Path] = {}
        for path in (longer for each in paths for longer in _continued(each, group, listed)):
            if path.end not in best or path.cost < best[path.end].cost:
                best[path.end] = path
        paths = sorted(best.values(), key=lambda path: path.cost)[:BEAM]
        paths = [path for path in paths if path.cost <= paths[0].cost + MARGIN]
    path, slots = paths[0], []
    for group in reversed(groups):
        assert path.earlier is not None
        slots.append(_slots(group, listed, path.earlier.end, path.end))
        path = path.earlier
    return slots[::-1]


def fitting(groups: Sequence[Group], listed: Sequence[int], start: int) -> int:
    """How many of the first groups take the next slots with no fault."""
    for count, group in enumerate(groups):
        if sorted(group) != sorted(listed[start : (start := start + len(group))]):
            return count
    return len(groups)


def _continued(path: _Path, group: Group, listed: Sequence[int]) -> Iterator[_Path]:
    start, end, arms = path.end, path.end + len(group), Counter(group)

    def faults(until: int) -> int:
        return (arms - Counter(listed[start:until])).total()

    yield _Path(path.cost + (wrong := faults(end)), end, path)
    if not wrong or start >= len(listed):
        return
    if end > 1:
        yield _Path(path.cost + faults(end - 1) + REUSE, end - 1, path)
    for skipped in range(1, min(MOST_SKIPPED, len(listed) - end) + 1):
        cost = faults(end + skipped) + SKIP + EACH_SKIPPED * skipped
        yield _Path(path.cost + cost, end + skipped, path)


def _slots(group: Group, listed: Sequence[int], start: int, end: int) -> list[int]:
    """Each takes the first free slot that has its arm, or else any, or else one a second time."""
    by_arm: dict[int, list[int]] = {}
    for slot in range(min(end, len(listed)), start, -1):
        by_arm.setdefault(listed[slot - 1], []).append(slot)
    matched = [by_arm[arm].pop() if by_arm.get(arm) else None for arm in group]
    free = iter(sorted(set(range(start + 1, end + 1)).difference(matched)))
    return [slot or next(free, end) for slot in matched]
