"""The entry of an analysis on a frozen cut, of which nothing comes into force until a decision."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands import steps
from adaptrial.conduct.commands.appoint import committee_of
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.draws import StoredDraws
from adaptrial.conduct.commands.look import Look, Looked, change_by, in_words
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import Counts, LedgerState
from adaptrial.conduct.storage.view import InMemoryView, LedgerView
from adaptrial.engine.estimation.look_analysis import TableAnalysis
from adaptrial.engine.projection.reestimation import reestimated_size
from adaptrial.engine.step import Step, comparison_of

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


class Recommended(NamedTuple):
    """A cut that reaches no look has only the first two."""

    counts: Counts
    reach: int  # the place of the cut's last participant, in order of randomization
    looked: Annotated[Looked | None, Stored("look", optional=True)] = None
    state: Annotated[LedgerState | None, Stored("recommended", optional=True)] = None
    # What re-estimation would set, should the committee decline to stop.
    size_going_on: Annotated[int | None, OPTIONAL] = None
    # Under a combination test, the identities of those whose primary outcomes the cut has.
    with_outcomes: Annotated[list[str] | None, OPTIONAL] = None


@dataclass(frozen=True)
class Recommend(Command[Recommended]):
    final: bool  # follow-up is over

    kind = "recommend"
    result_type = Recommended
    outdates_look = False
    keeps_allocation = True

    def index(self, ledger: LedgerView) -> int | None:
        """Of the look that the cut is, counted from 0. Once computed, that cannot be withdrawn."""
        cut = committee_of(ledger.state).cut
        if cut is None:
            raise LedgerError("no data cut is frozen.")
        found = Look(self.final).index(CutView.of(ledger))
        return found if cut.look is None else max(found or 0, cut.look - 1)

    def prerequisite(self, ledger: LedgerView) -> StoredDraws | None:
        index = self.index(ledger)
        draws = None if index is None else steps.sample(CutView.of(ledger), index)
        return draws and replace(draws, of_cut=True)

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Recommended]:
        index, view, committee = self.index(ledger), CutView.of(ledger), committee_of(ledger.state)
        if not view.rows:
            raise LedgerError("by their corrected dates, nobody lies within the data cut.")
        result = Recommended(view.counts, view.reach)
        cut = view.rules.cut._replace(recommendation=ledger.last.number + 1)
        if index is not None:
            result, cut = _with_look(result, view, index), cut._replace(look=index + 1)
        state = ledger.state._replace(committee=committee._replace(cut=cut))
        return Change(ledger.counts, result, state=state)

    def remember(self, entry: Entry, ledger: InMemoryView) -> None:
        ledger.protocols[entry.number] = entry

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.disclosures.add_results(entry, "look")
        replayer.remarks += replayer.minutes.add_recommendation(self.result_in(entry), replayer)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        assert state.frozen_cut is not None
        yield f"on the data cut as of {state.frozen_cut.date}"
        looked = self.result_in(entry).looked
        yield from in_words(looked) if looked else ["which reaches no look"]


def _with_look(result: Recommended, view: CutView, index: int) -> Recommended:
    step = steps.step_of(view, index)
    look, size = change_by(step, view), _size_going_on(step)
    if view.protocol.combination:
        known = [identity for identity, each in view.participants.items() if each.outcome_entry]
        result = result._replace(with_outcomes=known)
    return result._replace(looked=look.result, state=look.state, size_going_on=size)


def _size_going_on(step: Step) -> int | None:
    """A trial that the rules stop does not grow. If it goes on all the same, it still may."""
    protocol, status, before = step.protocol, step.after.trial_status, step.before
    goes_on = status.is_enrolling[0] and not status.reason[0]
    if goes_on or step.after.size is before.size or not isinstance(step.analysis, TableAnalysis):
        return None
    comparison = comparison_of(protocol, before, step.posterior, step.scores)
    return int(reestimated_size(protocol.as_planned, before, comparison, step.analysis)[0])
