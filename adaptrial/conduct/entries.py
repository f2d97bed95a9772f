"""One entry of a ledger, and how it is sealed to the one before."""

import hashlib
import hmac
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from adaptrial.base.display import versions
from adaptrial.conduct.keys import Key

Fields = dict[str, Any]
NO_HASH = "0" * 64


@dataclass(frozen=True)
class Entry:
    """The hash is of the text as it is stored, so no rule of serializing has to be shared."""

    number: int  # counted from 1
    text: str
    hash: str
    mac: str

    @classmethod
    def sealed(cls, previous: "Entry | None", key: Key, operator: str, content: Fields) -> "Entry":
        number = previous.number + 1 if previous else 1
        body = {
            "number": number,
            "previous": previous.hash if previous else NO_HASH,
            "time": datetime.now(UTC).isoformat(timespec="microseconds"),
            "operator": operator,
            "versions": versions(),
            **content,
        }
        text = json.dumps(body, separators=(",", ":"), allow_nan=False)
        digest = hash_of(text)
        return cls(number, text, digest, key.sign(digest))

    @cached_property
    def body(self) -> Fields:
        return json.loads(self.text)

    def __getitem__(self, name: str) -> Any:
        return self.body[name]

    @property
    def is_whole(self) -> bool:
        return isinstance(self.text, str) and hash_of(self.text) == self.hash

    def is_signed_by(self, key: Key) -> bool:
        return hmac.compare_digest(key.sign(self.hash).encode(), str(self.mac).encode())


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
