"""A ledger as a data cut shows it, so that a look runs on that as on any ledger."""

from bisect import bisect_left
from itertools import compress

from adaptrial.conduct.audit.participants import participants_of
from adaptrial.conduct.commands.participants import counted_under, recounted, times_awaited
from adaptrial.conduct.committee.cut_rules import CutRules
from adaptrial.conduct.storage.records import Counts, FrozenCut
from adaptrial.conduct.storage.view import InMemoryView, LedgerView
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event

_END_OF_DAY = 1 - 1e-6


class CutView(InMemoryView):
    """It has the state that is in force, with the cut's participants, values and counts."""

    def __init__(self, ledger: LedgerView, cut: FrozenCut) -> None:
        super().__init__(model=ledger.model)
        whole = ledger.in_memory()
        self.last, self.state, self.is_empty = ledger.last, ledger.state, False
        self.protocols, self.dated = whole.protocols, whole.dated[:]
        self.rules, self.everyone = CutRules(whole, cut), list(whole.participants.values())
        is_in = list(map(self.rules.includes, self.everyone))
        self.rows = list(compress(range(len(is_in)), is_in))
        for row in self.rows:
            self.put(self.rules.within(self.everyone[row]))
        self.assignments = list(compress(whole.assignments, is_in))
        self.changes = [self._among(count) for count in whole.changes if count <= self.reach]
        self.randomized_at_look = {k: self._among(n) for k, n in whole.randomized_at_look.items()}
        self.latest_look_entry, self.seen_in_cuts = whole.latest_look_entry, whole.seen_in_cuts
        self._counts = Counts(0, 0, 0, 0, 0, 0, forms={})
        self._count()

    @classmethod
    def of(cls, ledger: LedgerView) -> "CutView":
        """At the cut that is frozen. It is kept until the next entry."""
        whole, cut = ledger.in_memory(), ledger.state.frozen_cut
        assert cut is not None
        if not (isinstance(whole.cut_view, cls) and whole.cut_view.last is ledger.last):
            whole.cut_view = cls(ledger, cut)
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
        known = {identity for identity, each in self.participants.items() if each.outcome_entry}
        recorded = sorted((p.outcome_entry, p.identity) for p in self.everyone if p.outcome_entry)
        return self.reach == len(self.rows) and known == {p for _, p in recorded[: len(known)]}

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
        for each in self.participants.values():
            self._counts = recounted(self._counts, None, each)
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
