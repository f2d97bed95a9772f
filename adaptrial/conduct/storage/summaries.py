"""Summaries of earlier entries, which spare a command from reading them all.

They are no part of the record. One is used only if the key signed it, this version of adaptrial
made it, and the ledger has the entry that it ends with. Otherwise the entries are read.
"""

import hmac
import zlib
from typing import NamedTuple, Self

from adaptrial import __version__
from adaptrial.conduct.commands.dispatch import ROUTINE
from adaptrial.conduct.storage.entries import Entry, hash_of
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.records import OutsideAssignment, Participant
from adaptrial.conduct.storage.reports import Filed

SPAN = 256  # entries in each summary of the history. A shorter ledger has no summary.
# With what may change between two releases, as for someone who installs from the repository.
_ENCODING = 2  # of columns, in `codec.py`
_LAYOUT = _ENCODING, Participant._fields, OutsideAssignment._fields, Filed._fields, sorted(ROUTINE)
VERSION = f"{__version__}+{zlib.crc32(repr(_LAYOUT).encode()):x}"


class Summary(NamedTuple):
    name: str
    number: int  # of the last entry that it covers
    head: str  # that entry's hash
    version: str
    text: str
    mac: str

    @classmethod
    def signed(cls, name: str, last: Entry, text: str, key: Key) -> Self:
        unsigned = cls(name, last.number, last.hash, VERSION, text, "")
        return unsigned._replace(mac=unsigned._mac(key))

    @property
    def is_of_this_version(self) -> bool:
        return self.version == VERSION

    def is_signed_by(self, key: Key) -> bool:
        return hmac.compare_digest(self._mac(key).encode(), str(self.mac).encode())

    def _mac(self, key: Key) -> str:
        return key.sign(hash_of("\n".join(map(str, self[:-1]))), "summary")


def span_name(last: int) -> str:
    return f"entries {last - SPAN + 1} to {last}"
