"""The entries by which randomization goes to another system, and comes back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import counted
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.wording import by_arm
from adaptrial.conduct.outside.lists import seal_of
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.issues import Issue, ListPlan
from adaptrial.conduct.storage.records import LedgerState, Outside, RestrictionPlan
from adaptrial.conduct.storage.view import LedgerView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


class Issued(NamedTuple):
    """The rest of an `Issue`."""

    entry: int
    since: int
    allocation: list[float]
    allocation_set_at: Annotated[int, Stored("set_at")]
    restriction: Annotated[RestrictionPlan | None, Stored("blocks")]


@dataclass(frozen=True)
class IssueAllocation(Command[Issued]):
    """A new version has the allocation in force. An earlier one gets another date, or more rows."""

    version: int
    used_from: str
    listed: Annotated[ListPlan | None, Stored("list", optional=True)] = None
    reason: Annotated[str | None, OPTIONAL] = None

    kind = "issue"
    outdates_look = False
    result_type = Issued

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Issued]:
        issue, state = self.issue(ledger), ledger.state
        result = Issued(*issue[3:])
        if issue.entry <= ledger.last.number:
            return Change(ledger.counts, result)
        outside = Outside(self.version, issue.since, self.listed is not None, is_outdated=False)
        return Change(ledger.counts, result, state=state._replace(outside=outside))

    def issue(self, ledger: LedgerView) -> Issue:
        state, issues, entry = ledger.state, ledger.in_memory().issues, ledger.last.number + 1
        if earlier := issues.get(self.version):
            if not _extends(self.listed, earlier.listed):
                raise LedgerError(f"version {self.version} can be extended, but never changed.")
            return earlier._replace(used_from=self.used_from, listed=self.listed)
        if self.version != len(issues) + 1:
            raise LedgerError(f"the next version is {len(issues) + 1}.")
        check_issuing(state, as_list=self.listed is not None)
        since = state.outside.since if state.outside else entry
        in_force = state.allocation, state.allocation_set_at, state.restriction
        return Issue(self.version, self.used_from, self.listed, entry, since, *in_force)

    def problem(self, ledger: LedgerView) -> str | None:
        if not (self.listed and ledger.key):
            return None
        is_same = seal_of(ledger.in_memory(), self.issue(ledger)) == self.listed.seal
        return None if is_same else "its list is not the one that the key draws"

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.disclosures.add_results(entry, "list" if self.listed else "allocation")
        if self.version in replayer.version_periods:
            return
        replayer.version_periods[self.version] = len(replayer.allocations)
        # Only one list for the whole trial could be drawn again without knowing when it went live.
        ledger, protocol = replayer.ledger, replayer.ledger.protocol
        is_fixed = len(protocol.schedule.looks) == 1 and not protocol.allocation.adaptive
        is_only = self.listed and self.version == 1 and not ledger.counts.randomized
        replayer.is_redesigned |= not (is_fixed and is_only)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        allocation = self.result_in(entry).allocation
        yield f"version {self.version}, in use from {self.used_from}"
        yield f"allocation {by_arm(state.design.arms[: len(allocation)], allocation)}"
        if self.listed:
            slots, strata = counted(self.listed.size, "slot"), len(self.listed.strata)
            yield f"a list of {slots}" + (f" in each of {strata:,} strata" if strata > 1 else "")


def _extends(new: ListPlan | None, old: ListPlan | None) -> bool:
    if new is None or old is None:
        return new is old
    is_same = (new.stream, new.factors) == (old.stream, old.factors)
    return is_same and new.size >= old.size and new.strata[: len(old.strata)] == old.strata


def check_issuing(state: LedgerState, *, as_list: bool) -> None:
    check_supported(state)
    if not state.is_enrolling:
        raise LedgerError(
            "enrollment is over, so nothing new is issued. To write an earlier version again, "
            "name it (--version)."
        )
    if as_list and state.restriction and state.restriction.probability:
        raise LedgerError(
            "a list is not supported with minimization, as each arm depends on who came before. "
            "Let the other system minimize, to the ratio that adaptrial trial allocation writes, "
            "or call adaptrial trial randomize for each participant."
        )


def check_supported(state: LedgerState) -> None:
    if state.design.is_covariate_adjusted:
        design, why = "CARA", "each participant has allocation probabilities of their own"
    elif state.design.tailoring_variables:
        design, why = "a SMART", "a later treatment depends on the participant's course"
    else:
        return
    raise LedgerError(
        f"randomization in another system is not supported with {design}, as {why}. Let that "
        "system call adaptrial trial randomize for each participant."
    )


@dataclass(frozen=True)
class Retire(Command[None]):
    """The other system assigns nobody more, and the ledger randomizes again."""

    reason: str

    kind = "retire"
    sets_allocation = True
    needs_reason = True
    outdates_look = False

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        if ledger.state.outside is None:
            raise LedgerError("no list and no probabilities are in use, so none can be retired.")
        return Change(ledger.counts, state=ledger.state._replace(outside=None))

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.is_redesigned = True
        replayer.add_intervention(entry, "randomization in another system ended", self.reason)
