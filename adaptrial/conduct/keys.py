"""The secret key: it draws each arm, authenticates each entry, and marks the ledger's end."""

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from adaptrial.base.errors import LedgerError
from adaptrial.base.files import KEY_MARK, create_private, read_bytes

FORMAT = 1
DRAWS = "hmac-sha256-v1"
# The mark is rewritten in place, in a block of its own, so that a torn write cannot harm the
# secret.
MARK_AT = 4096
_LAYOUT = re.compile(
    KEY_MARK + rb" (\d+)\n([0-9a-f]{64})\n *\n(?:(\d{12}) (\d{12}) ([0-9a-f]{64})\n)?"
)


class Mark(NamedTuple):
    """The last entry that was acknowledged, and how many draws had been used by then."""

    number: int
    draws: int
    hash: str


@dataclass(frozen=True)
class Key:
    path: Path
    secret: bytes = field(repr=False)
    mark: Mark | None  # None if it is damaged

    @classmethod
    def create(cls, path: Path) -> "Key":
        key = cls(path, secrets.token_bytes(32), Mark(0, 0, "0" * 64))
        header = KEY_MARK + f" {FORMAT}\n{key.secret.hex()}\n".encode()
        create_private(path, header.ljust(MARK_AT - 1) + b"\n" + _line(Mark(0, 0, "0" * 64)))
        return key

    @classmethod
    def load(cls, path: Path) -> "Key":
        if not path.exists():
            raise LedgerError(f"{path}: the trial's key is not there. Say where it is (--key).")
        found = _LAYOUT.match(read_bytes(path, 10**6))
        if not found or int(found[1]) != FORMAT:
            raise LedgerError(
                f"{path}: is not a key that this version reads. Give the trial's own."
            )
        mark = Mark(int(found[3]), int(found[4]), found[5].decode()) if found[3] else None
        return cls(path, bytes.fromhex(found[2].decode()), mark)

    @property
    def commitment(self) -> str:
        return hashlib.sha256(b"adaptrial key|" + self.secret).hexdigest()

    def sign(self, entry_hash: str) -> str:
        return self._hmac(f"entry|{entry_hash}").hex()

    def uniform(self, purpose: str, trial: str, sequence: int) -> float:
        """From 0 up to 1. It depends on no participant and no earlier draw."""
        return (
            int.from_bytes(self._hmac(f"{DRAWS}|{purpose}|{trial}|{sequence}")[:8]) >> 11
        ) / 2**53

    def _hmac(self, message: str) -> bytes:
        return hmac.digest(self.secret, message.encode(), "sha256")

    def move_mark(self, mark: Mark) -> None:
        with self.opened() as file:
            os.lseek(file, MARK_AT, os.SEEK_SET)
            os.write(file, _line(mark))
            os.fsync(file)

    @contextmanager
    def opened(self) -> Iterator[int]:
        try:
            file = os.open(self.path, os.O_WRONLY | getattr(os, "O_BINARY", 0))
            try:
                yield file
            finally:
                os.close(file)
        except OSError as error:
            problem = (
                f"cannot be written ({error.strerror}). Mend that, and give the command again."
            )
            raise LedgerError(f"{self.path}: {problem}") from None


def _line(mark: Mark) -> bytes:
    return f"{mark.number:012} {mark.draws:012} {mark.hash}\n".encode()
