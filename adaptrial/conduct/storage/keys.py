"""The secret key: it draws each arm, authenticates each entry, and marks the ledger's end."""

import hashlib
import hmac
import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from adaptrial.base.errors import LedgerError
from adaptrial.base.files import KEY_MARK, cause, drafted, fill, read_bytes, remedy

FORMAT = 1
DRAWS = "hmac-sha256-v1"
# The mark is rewritten in place, in a block of its own, so that a torn write cannot harm the
# secret. It is read from wherever it lies, as an editor or a mail program may have moved it.
MARK_AT = 4096
_SECRET = re.compile(rb"(?:\xef\xbb\xbf)?" + KEY_MARK + rb" (\d+)\s+([0-9a-f]{64})\b")
_MARK = re.compile(rb"(\d{12}) (\d{12}) ([0-9a-f]{64})(?:\s+(next|file) ([0-9a-f]{64}))?")


class Mark(NamedTuple):
    """The last entry that was acknowledged, and how many draws had been used by then."""

    number: int
    draws: int
    hash: str


NO_MARK = Mark(0, 0, "0" * 64)


@dataclass(frozen=True)
class Key:
    path: Path
    secret: bytes = field(repr=False)
    mark: Mark | None = None  # None if it is lost
    next_head: str | None = None  # of a command that was about to commit
    stamp: str | None = None  # of the ledger's file, as the last command left it
    is_reflowed: bool = False  # the mark is no longer where it is written

    @classmethod
    def generate(cls, path: Path) -> "Key":
        return cls(path, secrets.token_bytes(32))

    @classmethod
    def load(cls, path: Path) -> "Key":
        if is_absent(path):
            raise LedgerError(f"{path}: the trial's key is not there. Say where it is (--key).")
        content = read_bytes(path, 10**6)
        found = _SECRET.match(content)
        if not found or int(found[1]) != FORMAT:
            raise LedgerError(
                f"{path}: is not a key that this version reads. Give the trial's own."
            )
        key = cls(path, bytes.fromhex(found[2].decode()))
        is_reflowed = not content.startswith(key._header)
        if not (marks := _MARK.findall(content)):
            return cls(path, key.secret, is_reflowed=is_reflowed)
        number, draws, head, label, digest = (part.decode() for part in marks[-1])
        more = {label: digest}
        mark = Mark(int(number), int(draws), head)
        return cls(path, key.secret, mark, more.get("next"), more.get("file"), is_reflowed)

    @property
    def commitment(self) -> str:
        return hashlib.sha256(b"adaptrial key|" + self.secret).hexdigest()

    def sign(self, digest: str, of: str = "entry") -> str:
        return self._hmac(f"{of}|{digest}").hex()

    def uniform(self, purpose: str, trial: str, sequence: int) -> float:
        """From 0 up to 1. It depends on no participant and no earlier draw."""
        return (
            int.from_bytes(self._hmac(f"{DRAWS}|{purpose}|{trial}|{sequence}")[:8]) >> 11
        ) / 2**53

    def _hmac(self, message: str) -> bytes:
        return hmac.digest(self.secret, message.encode(), "sha256")

    @property
    def _header(self) -> bytes:
        return (KEY_MARK + f" {FORMAT}\n{self.secret.hex()}\n".encode()).ljust(MARK_AT - 1) + b"\n"

    def content(self, mark: Mark) -> bytes:
        return self._header + _line(mark)

    def announce(self, mark: Mark, next_head: str) -> None:
        """Before a commit. A crash just after it is then told from an old copy of the key."""
        self._write(_line(mark) + f"next {next_head}\n".encode())

    def confirm(self, mark: Mark, stamp: str) -> None:
        self._write(_line(mark) + f"file {stamp}\n".encode())

    def _write(self, lines: bytes) -> None:
        if self.is_reflowed:
            with drafted(self.path, overwrite=True, private=True) as draft:
                fill(draft, self._header + lines)
            return
        try:
            with self.path.open("r+b") as file:
                file.seek(MARK_AT)
                file.write(lines)
                file.truncate()
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise LedgerError(
                f"{self.path}: cannot be written ({cause(error)}). {remedy(error)} Nothing was "
                "acknowledged, so give the command again."
            ) from None


def key_beside(ledger: Path) -> Path:
    """Where a ledger's key is by default. Through a link, that may be beside the real file."""
    beside = Path(f"{ledger}.key")
    if is_absent(beside) and ledger.is_symlink() and ledger.exists():
        return Path(f"{ledger.resolve()}.key")
    return beside


def is_absent(path: Path) -> bool:
    """One that is out of reach is not, so that reading it gives the true cause."""
    try:
        return not path.exists()
    except OSError:
        return False


def _line(mark: Mark) -> bytes:
    return f"{mark.number:012} {mark.draws:012} {mark.hash}\n".encode()
