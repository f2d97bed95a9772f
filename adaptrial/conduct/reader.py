"""What can be done with a ledger without writing to it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from operator import index
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from typing import Protocol as Interface

from adaptrial.base.errors import MALFORMED, InputError, LedgerError
from adaptrial.base.garbage import collection_paused
from adaptrial.conduct.audit.times import Times, clock_problem, dated
from adaptrial.conduct.commands.due import Due
from adaptrial.conduct.commands.wording import with_outside_task
from adaptrial.conduct.receipts import Status, Verification
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.keys import Key, is_absent
from adaptrial.conduct.storage.staleness import check_whole, mismatch
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.stretches import Part, end_of
from adaptrial.conduct.storage.view import OwnFunction, own_function

if TYPE_CHECKING:
    from adaptrial.analysis.replay.trial import LedgerRecord, Replay
    from adaptrial.conduct.audit.as_recorded import Withheld
    from adaptrial.conduct.audit.replayer import LedgerReplayer
    from adaptrial.conduct.committee.cut_view import CutView
    from adaptrial.data.cut import AsOf
    from adaptrial.data.participants import Participants
    from adaptrial.protocol import Protocol

Where = str | PathLike[str]
PAGE = 5000  # entries


@dataclass(frozen=True)
class Reader:
    path: Path
    key: Path
    model: Callable[..., Any] | None

    @property
    def protocol(self) -> "Protocol":
        """The version of the protocol that is in force.

        Returns
        -------
        Protocol
        """
        with self._reading() as ledger:
            return ledger.protocol.as_planned

    def status(self) -> Status:
        """The counts over all arms together, and when the next look is due. It does not unblind.

        Returns
        -------
        Status
        """
        with self._reading() as ledger:
            check_whole(ledger)
            state, counts, due = ledger.state, ledger.counts, Due.of(ledger)
            by_events = state.next_look and state.next_look.milestone.unit == "events"
            return Status(
                protocol=state.design.name,
                version=state.design.version,
                fingerprint=state.design.fingerprint,
                randomized=index(counts.randomized),
                outcomes=index(counts.outcomes),
                awaited=index(counts.awaited),
                withdrawn=index(counts.withdrawn),
                events=index(counts.events) if by_events else None,
                looks_held=state.looks_done,
                schedule=with_outside_task(due.describe(), state),
                issue_due=state.is_issue_due,
                look_due=due.look,
                ended=state.has_ended,
                entries=ledger.last.number,
                head=ledger.last.hash,
                notes=tuple(f"{self.path}: {problem}" for problem in _obstacles(ledger)),
                dispositions={n: index(c) for n, c in (counts.dispositions or {}).items()},
                endpoints={
                    name: {
                        "outcomes": index(counts.of_endpoint(name).outcomes),
                        "awaited": index(counts.awaited_for(name)),
                    }
                    for name in (state.design.further.names if state.design.further else ())
                },
            )

    def verify(self, *, key: Where | bool = False, head: str | None = None) -> Verification:
        """Check the hash chain, and compute every allocation probability and decision again.

        It writes nothing.

        Parameters
        ----------
        key : str, path or bool, default False
            The key's file, or True for this trial's own: also check authenticity, and draw each
            assignment again.
        head : str, optional
            The head on any receipt, which the ledger must contain.

        Returns
        -------
        Verification
        """
        from adaptrial.conduct.audit.verify import verify

        secret = Key.load(self.key if key is True else Path(key)) if key is not False else None
        return verify(self.path, secret, head, self.model)

    def replayed(
        self, protocol: "Protocol", action: str, as_of: "AsOf", approximation: str | None
    ) -> "Replay":
        """For `interim` and `analyze`, which must be given a version of the ledger's protocol."""
        self._check_version(protocol)
        with self._named():
            return replay_for(self._replayer(protocol, None, as_of), action, approximation)

    def participant_data(
        self, protocol: "Protocol", as_of: "AsOf"
    ) -> "tuple[Protocol, Participants, LedgerRecord]":
        """For `progress`, which pools what this gives."""
        self._check_version(protocol)
        for note in self.status().notes:
            warnings.warn(note, stacklevel=2)
        with self._named():
            return data_to_pool(self._replayer(protocol, None, as_of, repeats_looks=False))

    def _check_version(self, protocol: "Protocol") -> None:
        with self._reading() as ledger:
            versions = [Entry.read(row).state for row in ledger.store.rows(store.IS_VERSION)]
        if protocol.fingerprint not in {state.design.fingerprint for state in versions}:
            raise LedgerError(
                f"{self.path}: was not run under this protocol. Give the one that it locked. A "
                "file that was written for an earlier release needs that release's format, as in "
                "format = 1."
            )

    def _replayer(
        self,
        protocol: "Protocol",
        upto: int | None,
        as_of: "AsOf",
        repeats_looks: bool = True,
        cut: "CutView | None" = None,
    ) -> "LedgerReplayer":
        model = self.model or own_function(protocol)
        return replayer_of(self._reading(), model, upto, as_of, repeats_looks, cut=cut)

    def _entries(self, upto: int | None = None) -> Iterator[Entry]:
        """A page at a time, so that no writer waits for what is done with them."""
        last: Entry | None = None
        while last is None or last.number < (upto or 0):
            with self._reading() as ledger:
                upto, after = upto or ledger.last.number, last.number if last else 0
                page = list(ledger.entries(after, min(after + PAGE, upto)))
            if last and page[0].previous != last.hash:
                raise LedgerError(f"{self.path}: was replaced while it was read. Try again.")
            yield from page
            last = page[-1]

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            with self._blamed():
                yield
        except LedgerError as error:
            problem = str(error).removeprefix(f"{self.path}: ")
            raise LedgerError(f"{self.path}: {problem}") from None

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """With no key, a rebuilt chain is read as it stands. If that fails, `verify` says why."""
        try:
            yield
        except InputError:
            raise
        except MALFORMED:
            if self.verify().ok:
                raise
            problem = "has been altered or damaged. Run: adaptrial trial verify"
            raise LedgerError(f"{self.path}: {problem}") from None

    @contextmanager
    def _reading(self) -> Iterator[StoredView]:
        with self._blamed(), store.opened(self.path) as file, file.transaction(writes=False):
            # Under the lock, the key's mark cannot move ahead of what is read.
            secret = None if is_absent(self.key) else Key.load(self.key)
            yield StoredView(file, str(self.path), secret, self.model)


class HasHistory(Interface):
    def history(self, after: int = 0, upto: int | None = None) -> list[Part]: ...


@collection_paused()
def replayer_of(
    reading: AbstractContextManager[HasHistory],
    model: OwnFunction,
    upto: int | None,
    as_of: "AsOf",
    repeats_looks: bool,
    withheld: "Withheld | None" = None,
    cut: "CutView | None" = None,
) -> "LedgerReplayer":
    """A `cut` that is at hand is not made again."""
    from adaptrial.conduct.audit.as_of import add_late, as_dated, last_decision
    from adaptrial.conduct.audit.as_recorded import Withheld
    from adaptrial.conduct.audit.replayer import LedgerReplayer
    from adaptrial.conduct.commands.redate_meeting import corrected_dates, with_dates
    from adaptrial.data.cut import read_moment

    moment = None if as_of is None else read_moment(as_of, "as_of")
    if moment and not moment.is_date:
        raise InputError("as_of: a ledger is cut at a date. Write it as 2024-03-31.")
    with reading as ledger:
        history, later = ledger.history(upto=upto), []
        times, meetings = Times.of(dated(*history)), corrected_dates(history)
        if moment:
            count = times.count_before(moment.before) or 1
            later = ledger.history(count, upto)
            if decided := last_decision(with_dates(later, meetings), moment.before):
                later = ledger.history(decided, upto)
            history = ledger.history(upto=decided or count)
    history = with_dates(history, meetings)
    replayer = LedgerReplayer(times, model, repeats_looks, withheld or Withheld())
    replayer.minutes.at_hand = cut
    replayer.follow(history)
    if moment:
        add_late(replayer, later, as_of, moment.before)
        replayer = as_dated(replayer, count, moment.before) if decided else replayer
    # A bundle contains the entries up to the head, and must have all that the result rests on.
    if later and (replayer.entered_late or times.is_corrected or meetings):
        replayer.head = end_of(later[-1]).hash
    return replayer


def replay_for(replayer: "LedgerReplayer", action: str, approximation: str | None) -> "Replay":
    """While a committee's decision is awaited, `interim` gives its closed report."""
    if action == "interim" and replayer.as_of is None:
        replayer = replayer.minutes.on_cut(replayer)
    return replayer.replay(approximation)


def data_to_pool(replayer: "LedgerReplayer") -> "tuple[Protocol, Participants, LedgerRecord]":
    """While a committee's data cut is frozen, `progress` gives its open report."""
    if replayer.as_of is None:
        replayer = replayer.minutes.on_frozen_cut(replayer)
    return replayer.ledger.protocol, replayer.participants(), replayer.ledger_record()


def copy_until(ledger: Reader, head: str, path: Path) -> None:
    """A new file with the entries up to this head, for the bundle of a result that was logged."""
    rows = [entry.row for entry in ledger._entries()]
    heads = [row.hash for row in rows]
    if head not in heads:
        raise LedgerError(f"{ledger.path}: no longer has the head {head}. Analyze it again.")
    store.create(path, rows[: heads.index(head) + 1])


def _obstacles(ledger: StoredView) -> Iterator[str]:
    if ledger.key and (problem := mismatch(ledger.store, ledger.key)):
        yield problem.value
    if wrong_time := clock_problem(ledger):
        yield wrong_time
