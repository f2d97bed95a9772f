"""The entry that freezes a data cut for the committee."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import compress
from typing import TYPE_CHECKING, Annotated

from adaptrial.base.errors import InputError, LedgerError
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.commands.appoint import check_nothing_pending, committee_of
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.committee.cut_rules import CutRules, TimesCut
from adaptrial.conduct.intake import dates
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.codec import Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import Committee, FrozenCut, LedgerState
from adaptrial.conduct.storage.view import InMemoryView, LedgerView
from adaptrial.data.cut import read_moment

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


@dataclass(frozen=True)
class Freeze(Command[None]):
    """It takes the place of an earlier cut, unless a look has been computed on that."""

    date: Annotated[str, Stored("as_of")]

    kind = "cut"
    outdates_look = False
    keeps_allocation = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        committee = committee_of(ledger.state)
        if committee.cut and committee.cut.look:
            check_nothing_pending(ledger.state)
        times = Times.of(ledger.in_memory().dated)
        last_entry = times.count_before(dates.as_days(self.date) + 1)
        cut = FrozenCut(self.date, last_entry, ledger.last.number + 1)
        self._check(CutRules(ledger.in_memory(), cut), committee)
        state = ledger.state._replace(committee=committee._replace(cut=cut))
        return Change(ledger.counts, state=state)

    def _check(self, rules: CutRules, committee: Committee) -> None:
        ledger = rules.ledger
        included = list(compress(ledger.participants.values(), rules.included().tolist()))
        if not included:
            raise LedgerError(
                f"nobody had been enrolled by {self.date}. Give a later date, or record the "
                "participants' dates in a column 'enrolled'."
            )
        at_look = max(ledger.randomized_at_look.values(), default=0)
        if self.date < committee.latest if committee.latest else len(included) < at_look:
            raise LedgerError(
                f"a data cut as of {self.date} would come before the latest look's. Give a later "
                "date."
            )
        for name, own in () if rules.cut.is_of_present else rules.endpoints.items():
            if isinstance(own, TimesCut) and not all(map(own.can_date, included)):
                raise LedgerError(
                    f"the times of {name} cannot be censored at {self.date}. That needs their unit "
                    "in the protocol, and dates of enrollment that are no plain numbers. Give "
                    "those, or cut the data as of today."
                )

    def remember(self, entry: Entry, ledger: InMemoryView) -> None:
        ledger.at_cut = dict(ledger.participants)

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.remarks += replayer.minutes.add_cut(self.date)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"as of {self.date}"


def read_day(given: str | date | None, field: str) -> str:
    """As a ledger stores it. By default it is today, in UTC."""
    if given is None:
        return entries.now().date().isoformat()
    moment = read_moment(given, field)
    if not moment.is_date or moment.before != moment.start + 1:
        raise InputError(f"{field}: give a day, with no time. Write it as 2024-03-31.")
    if moment.start > entries.tomorrow():
        raise InputError(f"{field}: {given} is still to come. Give today, or an earlier day.")
    return dates.as_text(moment.start)
