"""A request for a list or for probabilities: which version it means, and its entries."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from numbers import Integral

from adaptrial.base.codes import Codebook
from adaptrial.base.errors import InputError, LedgerError
from adaptrial.base.prose import counted, listing, suggestion
from adaptrial.conduct.commands.access import Unblind
from adaptrial.conduct.commands.imports import Reconcile, counted_mismatches
from adaptrial.conduct.commands.issue import IssueAllocation, check_issuing
from adaptrial.conduct.intake import dates
from adaptrial.conduct.intake.new_participants import name_of
from adaptrial.conduct.outside.assignments import Reported
from adaptrial.conduct.outside.lists import MOST_ROWS, MOST_SLOTS, MOST_STRATA, seal_of
from adaptrial.conduct.outside.reconciling import reconcile
from adaptrial.conduct.outside.versions import Versions
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.issues import Issue, ListPlan
from adaptrial.conduct.storage.view import InMemoryView
from adaptrial.conduct.storage.writer import Writer
from adaptrial.data.cut import read_moment


@dataclass(frozen=True)
class ListRequest:
    size: int | None  # None for that of the version which is meant
    levels: Mapping[str, Sequence[str]]
    groups: Mapping[str, int]

    def plan(self, ledger: InMemoryView, earlier: Issue | None) -> ListPlan:
        """A new version keeps the levels and the groups of the latest list."""
        size = earlier.listed.size if earlier and earlier.listed else 0
        if self.size is not None:
            check_count("size", self.size, 1, MOST_SLOTS)
            size = max(int(self.size), size)
        elif not size:
            raise InputError("size: a new list needs the number of slots in each stratum (--size).")
        restriction = (earlier or ledger.state).restriction
        factors = list(restriction.strata) if restriction else []
        lists = [each.listed for each in ledger.issues.values() if each.listed]
        known = (earlier and earlier.listed) or (lists[-1] if lists else None)
        for name in self.levels.keys() - set(factors):
            hint = suggestion(name, factors) if factors else "Leave it out."
            raise InputError(f"levels: the list is not stratified by {name!r}. {hint}")
        levels = [self._levels(ledger, factor, known) for factor in factors]
        _check_extent(math.prod(map(len, levels)), size)
        plan = (earlier and earlier.listed) or ListPlan(secrets.token_hex(16), size, factors, [])
        strata = dict.fromkeys([*map(tuple, plan.strata), *product(*levels)])
        for number in self.groups.values():
            check_count("groups", number, 1, 10**12)
        groups = {**((known and known.groups) or {}), **{n: int(g) for n, g in self.groups.items()}}
        return plan._replace(size=size, strata=list(map(list, strata)), groups=groups or None)

    def _levels(self, ledger: InMemoryView, factor: str, known: ListPlan | None) -> list[str]:
        declared, given = (
            ledger.state.design.categories_of(factor) or [],
            self.levels.get(factor, ()),
        )
        given = [name_of(each, "levels") for each in ([given] if isinstance(given, str) else given)]
        if declared and (stray := [level for level in given if level not in Codebook(declared)]):
            raise InputError(
                f"levels: {factor} has no level {stray[0]!r}. Amend the protocol first."
            )
        found: dict[str, str] = {}
        is_known = known and factor in known.factors
        earlier = (
            [each[known.factors.index(factor)] for each in known.strata]
            if known and is_known
            else []
        )
        for level in (*earlier, *declared, *given):
            found.setdefault(ledger.category(factor, level), level)
        if not found:
            raise InputError(
                f"levels: a list needs every level of {factor}, and the protocol lists none. Give "
                f"each, as in --level {factor}=... (in Python, levels=)."
            )
        return list(found.values())


def check_count(field: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{field}: give a whole number from {least} to {most:,} (got {value!r}).")


def _check_extent(strata: int, size: int) -> None:
    if strata > MOST_STRATA or strata * size > MOST_ROWS:
        raise InputError(
            f"size: that is {size:,} rows for each of {strata:,} strata, and the limits are "
            f"{MOST_STRATA} strata and {MOST_ROWS:,} rows. Ask for fewer."
        )


@dataclass(frozen=True)
class Request:
    rows: ListRequest | None  # None for the probabilities alone
    used_from: str | date | None
    version: int | None
    reason: str | None

    @property
    def only_dates(self) -> bool:
        """Whether it corrects the time from which a version was used, and asks for no more."""
        asks_for_rows = self.rows and self.rows != ListRequest(None, {}, {})
        return self.version is not None and self.used_from is not None and not asks_for_rows

    def carry_out(self, writer: Writer) -> tuple[Issue, str]:
        """The version to write, and what else was done, in words."""
        ledger = writer.ledger.in_memory()
        earlier = self._earlier(ledger)
        if earlier is None:
            check_issuing(ledger.state, as_list=self.rows is not None)
        version = earlier.version if earlier else len(ledger.issues) + 1
        command = IssueAllocation(version, self._start(ledger, earlier), reason=self.reason)
        command = replace(command, listed=earlier and earlier.listed)
        if self.rows:
            command = replace(command, listed=(plan := self.rows.plan(ledger, earlier)))
            sealed = plan._replace(seal=seal_of(ledger, command.issue(ledger)))
            command = replace(command, listed=sealed)
        if command.issue(ledger) == earlier:
            writer.add(Unblind("list" if self.rows else "allocation"))
            return ledger.issues[version], ""
        before = Versions(ledger)
        writer.add(command)
        return ledger.issues[version], self._place_again(writer, before) if earlier else ""

    def _earlier(self, ledger: InMemoryView) -> Issue | None:
        """None if this calls for a new version."""
        outside = ledger.state.outside
        if self.version is not None:
            if (named := ledger.issues.get(self.version)) is None:
                issued = counted(len(ledger.issues), "version")
                raise LedgerError(
                    f"version: it has issued {issued}. For a new one, leave this out."
                )
            if self.rows and not named.listed:
                raise LedgerError(f"version: {self.version} has probabilities, and no list.")
            return named
        if outside is None or (self.rows and not outside.is_list):
            return None
        if not outside.is_outdated:
            return ledger.issues[outside.version]
        if (
            outside.is_list
            and not self.rows
            and self.used_from is None
            and ledger.state.is_enrolling
        ):
            raise LedgerError(
                "the other system has lists, and a new one is due. Issue that first, and this then "
                "writes its probabilities. To go on with probabilities alone, say from when "
                "(--used-from)."
            )
        return None

    def _start(self, ledger: InMemoryView, earlier: Issue | None) -> str:
        if self.used_from is None:
            return earlier.used_from if earlier else dates.as_text(entries.days_now())
        moment = read_moment(self.used_from, "used_from")
        if not moment.is_date:
            raise InputError("used_from: give a date or a time, as 2024-03-31 or 2024-03-31T14:05.")
        start, issued = dates.as_text(moment.start), earlier.entry if earlier else math.inf
        if earlier and self.version is None and start != earlier.used_from:
            raise LedgerError(
                f"the allocation has not changed since version {earlier.version}, which is in use "
                f"from {earlier.used_from}. To correct that date, add --version {earlier.version}."
            )
        for each in reversed(ledger.participants.values()):
            is_earlier = each.outside and each.assignment_entry < issued
            if (
                each.outside
                and is_earlier
                and dates.as_days(each.outside.time) > dates.as_days(start)
            ):
                raise LedgerError(
                    f"used_from: participant {each.name!r} was assigned on {each.outside.time}, "
                    "and was imported before this version existed. Give a time after that."
                )
        return start

    def _place_again(self, writer: Writer, before: Versions) -> str:
        """Those whose version or slot rests on a date that has now changed."""
        ledger = writer.ledger.in_memory()
        after, arms = Versions(ledger), ledger.state.design.arms
        imported = [
            Reported.of(each, arms) for each in ledger.participants.values() if each.outside
        ]
        changes = [(before.in_use(e, e.day), after.in_use(e, e.day)) for e in imported]
        moved = [e for e, (old, new) in zip(imported, changes, strict=True) if old != new]
        if not moved:
            return ""
        if not (self.reason or "").strip():
            names = listing((each.name for each in moved), most=6)
            raise LedgerError(
                f"that date changes which version was in use for {names}. If it is a correction, "
                "give a reason (--reason)."
            )
        touched = {version for old, new in changes if old != new for version in (old, new)}
        again = [e for e, (old, _) in zip(imported, changes, strict=True) if old in touched]
        for each in again:
            each.version, each.stratum, each.slot = 0, None, None
        imports, mismatches = reconcile(ledger, again)
        for command in imports:
            if (held := ledger.named(command.participant)) and held.outside != command.assignment:
                writer.add(command)
        writer.add(Reconcile(mismatches, self.reason))
        found = f", with {counted_mismatches(len(mismatches))}" if mismatches else ""
        return (
            f" The date changes the version in use for {counted(len(moved), 'participant')}{found}."
        )
