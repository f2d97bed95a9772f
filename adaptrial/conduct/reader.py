"""What can be done with a ledger without writing to it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from operator import index
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptrial.base.errors import MALFORMED, InputError, LedgerError
from adaptrial.conduct import due, store
from adaptrial.conduct.entries import Entry
from adaptrial.conduct.keys import Key
from adaptrial.conduct.past import Stored
from adaptrial.conduct.receipts import Status, Verification

if TYPE_CHECKING:
    from adaptrial.analysis.replay import Logbook, Replay
    from adaptrial.conduct.chronicle import Chronicle
    from adaptrial.data.cut import AsOf
    from adaptrial.data.participants import Participants
    from adaptrial.protocol import Protocol

Where = str | PathLike[str]


@dataclass(frozen=True)
class Reader:
    path: Path
    key: Path
    model: Callable[..., Any] | None

    @property
    def protocol(self) -> "Protocol":
        """The version that is in force."""
        with self._reading() as past:
            return past.protocol.as_planned

    def status(self) -> Status:
        with self._reading() as past:
            regime, tally = past.regime, past.tally
            counts = ("randomized", "outcomes", "awaited", "withdrawn")
            by_events = (regime["next_look"] or {}).get("unit") == "events"
            return Status(
                *(regime[name] for name in ("name", "version", "fingerprint")),
                *(index(tally[name]) for name in counts),
                events=index(tally["events"]) if by_events else None,  # type: ignore[misc]
                looks_held=regime["looks_held"],
                schedule=due.describe(tally, regime),
                look_due=due.look_is_due(tally, regime),
                ended=regime["next_look"] is None,
                entries=past.last.number,
                head=past.last.hash,
            )

    def verify(self, *, key: Where | bool = False, head: str | None = None) -> Verification:
        """Check the chain, and compute every entry again. It writes nothing.

        `key` is the key's file, or True for this trial's own. `head` is any receipt's.
        """
        from adaptrial.conduct.verify import verify

        secret = Key.load(self.key if key is True else Path(key)) if key is not False else None
        return verify(self.path, secret, head, self.model)

    def replayed(
        self, protocol: "Protocol", action: str, as_of: "AsOf", approximation: str | None
    ) -> "Replay":
        """For `interim` and `analyze`, which must be given a version of the ledger's protocol."""
        self._check_version(protocol)
        with self._named():
            return self._chronicle(protocol, math.inf, as_of).replay(approximation)

    def roll(self, protocol: "Protocol", as_of: "AsOf") -> "tuple[Protocol, Participants, Logbook]":
        """For `progress`, which pools what this gives."""
        self._check_version(protocol)
        with self._named():
            chronicle = self._chronicle(protocol, math.inf, as_of, holds_looks=False)
            return chronicle.past.protocol, chronicle.participants(), chronicle.logbook()

    def copy_to(self, path: Path, head: str) -> None:
        """A new file, with the entries up to this head."""
        with self._reading() as past:
            entries = list(past.chain())
        heads = [entry.hash for entry in entries]
        if head not in heads:
            raise LedgerError(f"{self.path}: no longer has the head {head}. Analyze it again.")
        store.create(path, *entries[: heads.index(head) + 1])

    def _check_version(self, protocol: "Protocol") -> None:
        with self._reading() as past:
            versions = [entry["regime"] for entry in past.store.entries(store.IS_VERSION)]
        if protocol.fingerprint not in {regime["fingerprint"] for regime in versions}:
            raise LedgerError(
                f"{self.path}: was not run under this protocol. Give the one that it locked."
            )

    def _chronicle(
        self, protocol: "Protocol", upto: float, as_of: "AsOf", holds_looks: bool = True
    ) -> "Chronicle":
        from adaptrial.conduct.chronicle import Chronicle
        from adaptrial.data.cut import read_moment

        before = math.inf if as_of is None else read_moment(as_of, "as_of").before * 86400

        def is_early(entry: Entry) -> bool:
            is_kept = as_of is None or entry.number == 1
            in_time = is_kept or datetime.fromisoformat(entry["time"]).timestamp() < before
            return entry.number <= upto and in_time

        with self._reading() as past:
            entries = list(takewhile(is_early, past.chain()))
        named = protocol.user_function
        return Chronicle(self.model or (named.function if named else None), holds_looks).follow(
            entries
        )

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
    def _reading(self) -> Iterator[Stored]:
        secret = Key.load(self.key) if self.key.exists() else None
        with self._blamed(), store.opened(self.path) as file, file.transaction(writes=False):
            yield Stored(file, str(self.path), secret, self.model)
