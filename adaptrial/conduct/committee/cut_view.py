"""A ledger as a data cut shows it, so that a look runs on that as on any ledger."""

from bisect import bisect_left
from itertools import compress

import numpy as np

from adaptrial.conduct.audit.dispositions import reports_before
from adaptrial.conduct.audit.participants import participants_of
from adaptrial.conduct.commands.participants import counted_under, exchanged, times_awaited
from adaptrial.conduct.committee.cut_rules import CutRules
from adaptrial.conduct.storage.records import Counts, FrozenCut
from adaptrial.conduct.storage.view import InMemoryView, LedgerView
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event

_END_OF_DAY = 1 - 1e-6


class CutView(InMemoryView):
    """It has the state that is in force, with the cut's participants, values and counts."""

    def __init__(self, ledger: LedgerView, cut: FrozenCut, counts: Counts) -> None:
        """`counts` are those of all the ledger's participants."""
        super().__init__(model=ledger.model)
        whole = ledger.in_memory()
        self.last, self.state, self.is_empty = ledger.last, ledger.state, False
        self.protocols, self.dated = whole.protocols, whole.dated[:]
        self.rules, self.everyone = CutRules(whole, cut), list(whole.participants.values())
        is_in = self.rules.included()
        self.rows: list[int] = np.flatnonzero(is_in).tolist()
        to_cut = np.flatnonzero(is_in & ~self.rules.evidently_whole()).tolist()
        altered = {row: self.rules.within(self.everyone[row]) for row in to_cut}
        self.hold([altered.get(row) or self.everyone[row] for row in self.rows])
        self.assignments = list(compress(whole.assignments, is_in.tolist()))
        self.reports = reports_before(whole, self.rules.day + 1)
        self.changes = [self._among(count) for count in whole.changes if count <= self.reach]
        self.randomized_at_look = {k: self._among(n) for k, n in whole.randomized_at_look.items()}
        self.latest_look_entry, self.seen_in_cuts = whole.latest_look_entry, whole.seen_in_cuts
        gone = [self.everyone[row] for row in (*np.flatnonzero(~is_in).tolist(), *altered)]
        self._counts = exchanged(counts, gone, altered.values())
        self._count()

    @classmethod
    def of(cls, ledger: LedgerView) -> "CutView":
        """At the cut that is frozen. It is kept until the next entry."""
        whole, cut = ledger.in_memory(), ledger.state.frozen_cut
        assert cut is not None
        if not (isinstance(whole.cut_view, cls) and whole.cut_view.last is ledger.last):
            whole.cut_view = cls(ledger, cut, ledger.counts)
        return whole.cut_view

    @property
    def counts(self) -> Counts:
        return self._counts

    @property
    def reach(self) -> int:
        return self.rows[-1] + 1 if self.rows else 0

    @property
    def follows_entries(self) -> bool:
        """Whether its counts tell what it has: the first participants, and the first outcomes."""
        known = [each.outcome_entry for each in self.participants.values() if each.outcome_entry]
        recorded = sorted(each.outcome_entry for each in self.everyone if each.outcome_entry)
        return self.reach == len(self.rows) and sorted(known) == recorded[: len(known)]

    def in_their_places(self) -> Participants:
        """The cut's participants, among any who were randomized before them but enrolled later.

        Those have no outcomes, so that each row is the same participant as in the whole ledger.
        """
        if self.reach == len(self.rows):
            return participants_of(self)
        padded = InMemoryView(model=self.model)
        padded.state, padded.protocols = self.state, self.protocols
        for each in self.everyone[: self.reach]:
            padded.put(self.participant(each.identity) or self.rules.without_outcomes(each))
        return participants_of(padded)

    def _among(self, count: int) -> int:
        """How many of the first so many participants the cut has."""
        return bisect_left(self.rows, count)

    def _count(self) -> None:
        design = self.state.design
        forms = {name: pair for name, pair in self._counts.forms.items() if any(pair)}
        self._counts = self._counts._replace(
            draws=0, forms=forms, now=None, time=None, times_awaited=None
        )
        self._counts = counted_under(design, self)
        if self.state.status.enrollment_stop:
            self._counts = self._counts._replace(times_awaited=times_awaited(self, self.protocol))
        if clock := design.clock:
            self.now = now = self.rules.day + _END_OF_DAY
            self._counts = self._counts._replace(
                now=now, time=(now - clock.start) / clock.days_in_unit
            )


def before_cut(events: list[Event], cut: Event) -> list[Event]:
    """A look takes the place of any update that had its data, or some from after its cut."""
    return [
        each
        for each in events
        if each.look is not None
        or (
            each[:2] != cut[:2]
            and each.randomized <= cut.randomized
            and each.outcomes <= cut.outcomes
        )
    ]
