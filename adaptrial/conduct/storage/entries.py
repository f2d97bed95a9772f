"""One entry of a ledger, and how it is sealed to the one before."""

import hashlib
import hmac
import json
from datetime import UTC, datetime
from typing import Generic, NamedTuple, Self, TypeVar

from adaptrial.base.display import versions
from adaptrial.conduct.storage.codec import JsonObject, from_json, to_json
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.records import Block, Counts, LedgerState, Margin, Participant

NO_HASH = "0" * 64
ENVELOPE = ("number", "previous", "time", "operator", "versions", "inode")
_COMMON = frozenset((*ENVELOPE, "kind", "given", "tally", "block", "margins", "person", "regime"))
# The kinds after which nobody has their participant's identifier, and those that change the rows.
VACATING, REIDENTIFYING = ("void", "vacate"), ("void", "rename")

Result = TypeVar("Result")


def now() -> datetime:
    return datetime.now(UTC)


def days_now() -> float:
    """Since 1970."""
    return now().timestamp() / 86400


def tomorrow() -> float:
    """Only a later date is in the future, as it is already tomorrow in some time zones."""
    return days_now() + 1


class Row(NamedTuple):
    """An entry as it is stored.

    The hash is of that very text, so no rule of serializing has to be shared with an auditor.
    """

    number: int  # counted from 1
    text: str
    hash: str
    mac: str

    @property
    def is_whole(self) -> bool:
        return isinstance(self.text, str) and hash_of(self.text) == self.hash

    def is_signed_by(self, key: Key) -> bool:
        return hmac.compare_digest(key.sign(self.hash).encode(), str(self.mac).encode())


class Change(NamedTuple, Generic[Result]):
    """What follows from a command: its own result, and the new version of whatever it alters."""

    counts: Counts
    result: Result | None = None
    block: Block | None = None
    participant: Participant | None = None
    state: LedgerState | None = None
    margins: list[Margin] | None = None


class Content(NamedTuple):
    """All of an entry but its envelope. Its command alone knows the types of the JSON here."""

    kind: str
    arguments: JsonObject
    counts: Counts
    result: JsonObject
    block: Block | None
    participant: Participant | None
    state: LedgerState | None
    margins: list[Margin] | None = None

    def to_json(self) -> JsonObject:
        stored: JsonObject = {"kind": self.kind, "given": self.arguments}
        stored.update(tally=to_json(self.counts), **self.result)
        if self.block:
            stored["block"] = to_json(self.block)
        if self.margins:
            stored["margins"] = list(map(to_json, self.margins))
        if self.participant:
            stored["person"] = to_json(self.participant)
        if self.state:
            stored["regime"] = to_json(self.state)
        return stored

    @classmethod
    def from_json(cls, body: JsonObject) -> Self:
        return cls(
            body["kind"],
            body["given"],
            from_json(Counts, body["tally"]),
            {key: value for key, value in body.items() if key not in _COMMON},
            from_json(Block, body["block"]) if "block" in body else None,
            from_json(Participant, body["person"]) if "person" in body else None,
            from_json(LedgerState, body["regime"]) if "regime" in body else None,
            [from_json(Margin, each) for each in body["margins"]] if "margins" in body else None,
        )


class Entry(NamedTuple):
    row: Row
    previous: str  # the hash of the entry before
    time: str
    operator: str
    versions: dict[str, str]
    inode: int | None  # of the file that it was written in
    content: Content

    @classmethod
    def read(cls, row: Row) -> Self:
        body = json.loads(row.text)
        return cls.of(row, body, Content.from_json(body))

    @classmethod
    def of(cls, row: Row, envelope: JsonObject, content: Content) -> Self:
        previous, time, operator = envelope["previous"], envelope["time"], envelope["operator"]
        inode = envelope.get("inode")
        return cls(row, previous, time, operator, envelope["versions"], inode, content)

    @classmethod
    def sealed(
        cls, previous: "Entry | None", key: Key, operator: str, inode: int | None, content: Content
    ) -> Self:
        number = previous.number + 1 if previous else 1
        envelope = {
            "number": number,
            "previous": previous.hash if previous else NO_HASH,
            "time": now().isoformat(timespec="microseconds"),
            "operator": operator,
            "versions": versions(),
            "inode": inode,
        }
        text = json.dumps(envelope | content.to_json(), separators=(",", ":"), allow_nan=False)
        digest = hash_of(text)
        return cls.of(Row(number, text, digest, key.sign(digest)), envelope, content)

    @property
    def number(self) -> int:
        return self.row.number

    @property
    def hash(self) -> str:
        return self.row.hash

    @property
    def kind(self) -> str:
        return self.content.kind

    @property
    def is_assignment(self) -> bool:
        """Whether it added a participant."""
        participant = self.content.participant
        return participant is not None and participant.assignment_entry == self.number

    @property
    def participant(self) -> Participant:
        """Of an entry that is about one."""
        assert self.content.participant is not None
        return self.content.participant

    @property
    def state(self) -> LedgerState:
        """Of an entry that sets one."""
        assert self.content.state is not None
        return self.content.state


def legible(text: object) -> str:
    """A byte that the user's terminal could not decode is spelled out, so that it can be shown."""
    return str(text).encode(errors="backslashreplace").decode()


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
