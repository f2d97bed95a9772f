"""The assignments in one stratum of one list: their slots, and how they depart from the list."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from adaptrial.conduct.audit.times import longest_rising
from adaptrial.conduct.commands.imports import ARM_DIFFERS
from adaptrial.conduct.outside.alignment import aligned, fitting
from adaptrial.conduct.outside.assignments import Reported

OUT_OF_ORDER, SKIPPED = "out of order", "slot skipped"
ENOUGH = 20  # dates with no fault, to show where a list began


@dataclass
class Stratum:
    arms: list[str]
    listed: Sequence[int]
    settled: list[Reported] = field(default_factory=list)  # by earlier imports
    new: list[Reported] = field(default_factory=list)

    @property
    def _holders(self) -> list[Reported]:
        """By slot. Of two with one slot, the first to be imported or assigned comes first."""
        new = sorted(self.new, key=lambda each: each.order)
        return sorted(filter(_slot, (*self.settled, *new)), key=_slot)

    @property
    def passed(self) -> int:
        return max(map(_slot, (*self.settled, *self.new)), default=0)

    def hand_back(self, earlier: "Stratum") -> list[Reported]:
        """Move there the first assignments, if they fit the earlier list and not this one."""
        if self.passed or any(each.stated_version for each in self.new):
            return []
        days = _by_date(self.new)
        groups = _arms(days)
        if fitting(groups[:ENOUGH], self.listed, 0) == len(groups[:ENOUGH]):
            return []
        for count in range(fitting(groups, earlier.listed, earlier.passed), 0, -1):
            rest = groups[count : count + ENOUGH]
            if fitting(rest, self.listed, 0) == len(rest):
                moved = [each for day in days[:count] for each in day]
                self.new = [each for day in days[count:] for each in day]
                earlier.new += moved
                return moved
        return []

    def find_slots(self) -> None:
        """For those with no randomization number."""
        self._fill_gaps()
        days = _by_date([each for each in self.new if not each.slot])
        latest = max((each.day for each in self._holders), default=-float("inf"))
        for day, slots in zip(days, aligned(_arms(days), self.listed, self.passed), strict=True):
            for each, slot in zip(day, slots, strict=True):
                each.slot = slot
                if each.last_day < latest:
                    each.flag(OUT_OF_ORDER, f"Dated {each.time}, when no slot was free for it")

    def _fill_gaps(self) -> None:
        """One who is imported late takes a slot with their arm, that someone later had passed."""
        gaps: dict[int, deque[tuple[int, float]]] = {}
        passed = 0
        for holder in self._holders:
            for slot in range(passed + 1, min(_slot(holder), len(self.listed) + 1)):
                gaps.setdefault(self.listed[slot - 1], deque()).append((slot, holder.last_day))
            passed = _slot(holder)
        for each in sorted(self.new, key=lambda each: each.order):
            own = gaps.get(each.arm, deque())
            while own and not each.slot:
                slot, passed_on = own.popleft()
                each.slot = slot if each.day <= passed_on else None

    def check(self) -> None:
        new, first_holders = set(map(id, self.new)), list[Reported]()
        reported_until = max(map(_slot, self.settled), default=0)
        for each in self._holders:
            before = first_holders[-1] if first_holders else None
            if id(each) in new:
                self._check_slot(each, before, reported_until)
            if not (before and before.slot == each.slot):
                first_holders.append(each)
        _check_order([each for each in first_holders if each.number], new)

    def _check_slot(self, each: Reported, before: Reported | None, reported_until: int) -> None:
        slot, first_free = _slot(each), max(_slot(before) if before else 0, reported_until) + 1
        if slot > len(self.listed):
            each.flag("list exhausted", f"Its stratum has only {len(self.listed):,} slots")
            each.slot = None
            return
        if slot > first_free:
            skipped = f"Slots {first_free} to {slot - 1}" if slot > first_free + 1 else ""
            each.flag(SKIPPED, f"{skipped or f'Slot {first_free}'} went unused before this")
        if before and before.slot == slot:
            each.flag("slot used twice", f"Slot {slot} was {before.name}'s")
        if (listed := self.listed[slot - 1]) != each.arm:
            detail = f"Got {self.arms[each.arm]}, but slot {slot} has {self.arms[listed]}"
            each.flag(ARM_DIFFERS, detail)


def _check_order(by_slot: list[Reported], new: set[int]) -> None:
    """As few as possible are blamed, and none who was imported before.

    Nobody is set against one who is known to be out of turn, or to have jumped ahead of the rest.
    """
    by_slot = [each for each in by_slot if OUT_OF_ORDER not in each.accepted]
    usual = set(longest_rising([each.day for each in by_slot]))
    by_slot = [e for place, e in enumerate(by_slot) if place in usual or SKIPPED not in e.accepted]
    never = float("inf")
    after = accumulate((-never if id(each) in new else each.day for each in by_slot), max)
    ends = (never if id(each) in new else each.last_day for each in reversed(by_slot))
    limits = zip(by_slot, after, reversed(list(accumulate(ends, min))), strict=True)
    fit = [e for e, low, high in limits if id(e) in new and low <= e.last_day and e.day <= high]
    in_order = {id(fit[index]) for index in longest_rising([each.day for each in fit])}
    for each in by_slot:
        if id(each) in new and id(each) not in in_order:
            each.flag(OUT_OF_ORDER, f"Dated {each.time}, out of turn for slot {each.slot}")


def _slot(each: Reported) -> int:
    return each.slot or 0


def _by_date(assignments: list[Reported]) -> list[list[Reported]]:
    in_order = sorted(assignments, key=lambda each: each.order)
    return [list(day) for _, day in groupby(in_order, key=lambda each: each.day)]


def _arms(days: list[list[Reported]]) -> list[list[int]]:
    return [[each.arm for each in day] for day in days]
