"""The version of the allocation that made an assignment, and the stratum of its list."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import listing
from adaptrial.conduct.commands.wording import spelled
from adaptrial.conduct.intake.dates import as_days
from adaptrial.conduct.outside.assignments import Reported
from adaptrial.conduct.outside.lists import Slot
from adaptrial.conduct.storage.issues import Issue
from adaptrial.conduct.storage.view import InMemoryView


class Versions:
    def __init__(self, ledger: InMemoryView) -> None:
        self.ledger, self.issues = ledger, ledger.issues
        self.starts = {version: as_days(each.used_from) for version, each in self.issues.items()}
        self._entries = [each.entry for each in self.issues.values()]
        self._strata = {
            version: {
                self._key(issue.listed.factors, levels): index
                for index, levels in enumerate(issue.listed.strata, start=1)
            }
            for version, issue in self.issues.items()
            if issue.listed
        }

    def in_use(self, each: Reported, day: float) -> int | None:
        """The latest to have begun by then. None issued after its first import can have served."""
        imported = each.held.assignment_entry if each.held else math.inf
        issued = range(bisect_left(self._entries, imported), 0, -1)
        return next((version for version in issued if self.starts[version] <= day), None)

    def stratum_of(self, each: Reported, version: int) -> int | None:
        """In that version's list, by the participant's levels."""
        if (listed := self.issues[version].listed) is None:
            return None
        levels = [each.levels.get(factor) for factor in listed.factors]
        return self._strata[version].get(self._key(listed.factors, levels))

    def _key(self, factors: list[str], levels: Sequence[object]) -> tuple[str, ...]:
        texts = (f"{level:.15g}" if isinstance(level, float) else level for level in levels)
        return tuple(map(self.ledger.category, factors, texts))

    def place(self, everyone: list[Reported]) -> None:
        """A randomization number settles the version, then a stated one, and then the date."""
        unclear: dict[int, list[str]] = {}
        for each in everyone:
            first, last = self.in_use(each, each.day), self.in_use(each, each.last_day)
            slot = self._numbered(each)
            known = slot.version if slot else each.stated_version
            if known is None and first and last and first != last:
                unclear.setdefault(last, []).append(each.name)
            each.version = known or last or 1
            self._check_dates(each, first)
            if (issue := self.issues[each.version]).listed:
                self._place_in_list(each, issue, slot)
        for version, names in unclear.items():
            raise LedgerError(
                f"version {version} came into use at {self.issues[version].used_from}, so a date "
                f"alone does not tell which version assigned {listing(names, most=6)}. Give their "
                "times, or a column randomization_number or allocation_version. If that version "
                f"began at another time, state it (--version {version} --used-from TIME)."
            )

    def _numbered(self, each: Reported) -> Slot | None:
        slot = Slot.numbered(each.number or "")
        listed = self.issues[slot.version].listed if slot and slot.version in self.issues else None
        is_issued = listed and slot and 0 < slot.stratum <= len(listed.strata) and slot.place
        return slot if is_issued else None

    def _check_dates(self, each: Reported, due: int | None) -> None:
        if each.last_day < self.starts[each.version]:
            start = self.issues[each.version].used_from
            detail = f"Dated {each.time}, but version {each.version} is in use from {start}"
            each.flag("before its version", detail)
        elif due and each.version < due:
            self.flag_outdated(each, due)

    def flag_outdated(self, each: Reported, due: int) -> None:
        start = self.issues[due].used_from
        detail = f"Version {each.version} was used on {each.time}, but {due} is in use from {start}"
        each.flag("outdated version", detail)

    def _place_in_list(self, each: Reported, issue: Issue, slot: Slot | None) -> None:
        assert issue.listed is not None
        each.stratum = own = self.stratum_of(each, each.version)
        levels = spelled({factor: each.levels.get(factor) for factor in issue.listed.factors})
        if slot:
            each.stratum, each.slot = slot.stratum, slot.place
            if own != slot.stratum:
                used = ", ".join(issue.listed.strata[slot.stratum - 1])
                each.flag("wrong stratum", f"Has {levels}, but took a slot for {used}")
        elif own is None:
            each.flag("wrong stratum", f"The list has no stratum for {levels}")
        if each.number and not slot:
            each.flag("unknown number", f"No list has the number {each.number}")
