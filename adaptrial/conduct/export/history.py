"""An export's history: the ledger's entries, less the data whose use is forbidden.

It is gzipped JSON Lines. After a heading, each line is an entry's own text, so the hash chain can
be checked. An entry from which something is withheld states the hash that it had, and the heading
then has the looks' statistics.
"""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from adaptrial.base.errors import MALFORMED, DataError
from adaptrial.base.files import read_bytes
from adaptrial.conduct.audit.as_recorded import Statistics, Withheld
from adaptrial.conduct.storage.codec import JsonObject, to_json
from adaptrial.conduct.storage.entries import NO_HASH, Entry, Row, hash_of
from adaptrial.conduct.storage.records import Participant
from adaptrial.data.formats.common import LARGEST_FILE

SUFFIX = ".history.gz"
FORMAT = 1
LONGEST_ENTRY = 200_000_000  # bytes
WITHHELD = "withheld"
_DAMAGE: tuple[type[Exception], ...] = (*MALFORMED, OSError, EOFError, zlib.error)


@dataclass(frozen=True, eq=False)
class History:
    """Of a ledger, as it was exported."""

    content: bytes = field(repr=False)
    path: Path = Path(f"data{SUFFIX}")

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls(read_bytes(path, LARGEST_FILE), path)

    def entries(self) -> tuple[list[Entry], Withheld]:
        try:
            return self._entries()
        except DataError:
            raise
        except _DAMAGE:
            raise DataError(
                f"{self.path}: is damaged, altered or from a later release. Export the ledger "
                "again, or upgrade adaptrial."
            ) from None

    def _entries(self) -> tuple[list[Entry], Withheld]:
        lines = self._lines()
        stated = json.loads(next(lines, b""))
        if stated["adaptrial_history"] != FORMAT:
            raise ValueError("not a history")
        found, withheld, previous = list[Entry](), set[str](), NO_HASH
        for number, line in enumerate(map(bytes.decode, lines), start=1):
            entry = Entry.read(Row(number, line, hash_of(line), mac=""))
            if digest := entry.content.result.pop(WITHHELD, None):
                entry = entry._replace(row=entry.row._replace(hash=digest))
                withheld.update([entry.participant.identity] if entry.content.participant else [])
            if entry.previous != previous:
                raise ValueError("the chain is broken")
            found.append(entry)
            previous = entry.hash
        if not found:
            raise ValueError("no entries")
        statistics = {
            int(look): {name: np.array(values, float) for name, values in own.items()}
            for look, own in stated["looks"].items()
        }
        return found, Withheld(withheld, statistics)

    def _lines(self) -> Iterator[bytes]:
        """One at a time, so that what is no history is refused before it fills the memory."""
        with gzip.open(io.BytesIO(self.content)) as file:
            while line := file.readline(LONGEST_ENTRY + 1):
                if len(line) > LONGEST_ENTRY or file.tell() > LARGEST_FILE:
                    raise DataError(
                        f"{self.path}: unpacks past the limit of {LARGEST_FILE / 1e9:g} GB, "
                        f"or {LONGEST_ENTRY / 1e6:g} MB for one entry. Analyze the ledger itself."
                    )
                yield line.removesuffix(b"\n")


class HistoryWriter:
    """It takes the entries as they pass, so that the ledger is read once."""

    def __init__(self, barred: Mapping[str, Participant], looks: Mapping[int, Statistics]) -> None:
        """By name, the latest version of each one who forbids the use of their data."""
        self._by_entry = {each.assignment_entry: each for each in barred.values()}
        self.barred: dict[str, Participant] = {}  # by their names as of the entry last taken
        self._packer = zlib.compressobj(level=1, wbits=31)
        # As text, since JSON has no infinity.
        texts = {k: {n: x.astype(str).tolist() for n, x in own.items()} for k, own in looks.items()}
        heading = json.dumps({"adaptrial_history": FORMAT, "looks": texts})
        self._parts = [self._packer.compress(f"{heading}\n".encode())]

    def taking(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if person := entry.content.participant:
                self.barred.pop(person.name, None)
                if latest := self._by_entry.get(person.assignment_entry):
                    self.barred[person.name] = latest
            self._parts.append(self._packer.compress(f"{self._line(entry)}\n".encode()))
            yield entry

    def finished(self) -> History:
        return History(b"".join([*self._parts, self._packer.flush()]))

    def _line(self, entry: Entry) -> str:
        person, given = entry.content.participant, entry.content.arguments
        if person and person.name in self.barred:
            body = _without_values(entry, self.barred[person.name])
        elif given.get("topic") == "adverse_events" and given["participant"] in self.barred:
            body = _without_event(entry)
        else:
            return entry.row.text
        return json.dumps(body | {WITHHELD: entry.hash}, separators=(",", ":"))


def _without_values(entry: Entry, latest: Participant) -> JsonObject:
    """They keep the kinds of value that their latest version has."""
    body, person = _emptied(entry), entry.participant
    values = {name: value for name, value in person.values.items() if name in latest.values}
    kept = person._replace(values=values, outcome_entry=None, further=None)
    return body | {"person": to_json(kept)}


def _without_event(entry: Entry) -> JsonObject:
    body = _emptied(entry)
    given = {"topic": "adverse_events", "participant": entry.content.arguments["participant"]}
    return body | {"given": body["given"] | given, "report": f"{WITHHELD} {entry.number}"}


def _emptied(entry: Entry) -> JsonObject:
    """With only the names of what was given or replaced, which still tell a correction."""
    body: JsonObject = json.loads(entry.row.text)
    for part in body.keys() & {"given", "replaced", "replaced_endpoints"}:
        body[part] = _names_alone(body[part])
    return body


def _names_alone(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {name: _names_alone(value) for name, value in stored.items()}
    return None


class Attached(str):
    """A history in a DataFrame's `attrs`. Whatever saves those as JSON gets only these words."""

    history: History

    @classmethod
    def of(cls, history: History) -> Self:
        found = cls("in memory only")
        found.history = history
        return found

    def __deepcopy__(self, memo: object) -> Self:
        return self
