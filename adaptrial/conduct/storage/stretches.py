"""Runs of routine entries, reduced to what an analysis reads of them.

Nearly all of a ledger is such entries. A stretch loads many times faster than they do.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, Self

from adaptrial.conduct.commands.dispatch import ROUTINE, command_in
from adaptrial.conduct.storage.codec import JsonObject, from_columns, to_columns
from adaptrial.conduct.storage.entries import VACATING, Entry
from adaptrial.conduct.storage.records import Block, Margin, Participant
from adaptrial.conduct.storage.reports import Filed


class Stretch(NamedTuple):
    previous: str  # the hash of the entry before
    last: Entry
    times: list[str]  # of each entry
    participants: list[Participant]  # as each entry that is about one left them
    reports: list[Filed]  # likewise
    assignments: list[JsonObject]  # the result of each entry that added a participant
    blocks: list[Block]  # each stratum's latest
    margins: list[list[Margin]]  # for each factor, each level's latest
    kinds: list[str]  # that occur
    corrections: int

    @classmethod
    def of(cls, entries: list[Entry]) -> Self:
        contents = [entry.content for entry in entries]
        records = (entry for entry in entries if entry.kind == "record")
        by_factor = zip(*(each.margins for each in contents if each.margins), strict=True)
        return cls(
            previous=entries[0].previous,
            last=entries[-1],
            times=[entry.time for entry in entries],
            participants=[each.participant for each in contents if each.participant],
            reports=[Filed.of(entry) for entry in entries if entry.kind == "report"],
            assignments=[entry.content.result for entry in entries if entry.is_assignment],
            blocks=[*{each.block.stratum: each.block for each in contents if each.block}.values()],
            margins=[[*{each.level: each for each in own}.values()] for own in by_factor],
            kinds=sorted({each.kind for each in contents}),
            corrections=sum(command_in(each).action(each) == "correct" for each in records),
        )

    @property
    def numbers(self) -> range:
        return range(self.last.number + 1 - len(self.times), self.last.number + 1)

    def to_json(self) -> JsonObject:
        return self._asdict() | {
            "last": self.last.number,
            "participants": to_columns(Participant, self.participants),
            "reports": to_columns(Filed, self.reports),
            "assignments": [[result, len([*same])] for result, same in groupby(self.assignments)],
            "blocks": to_columns(Block, self.blocks),
            "margins": [to_columns(Margin, each) for each in self.margins],
        }

    @classmethod
    def from_json(cls, stored: JsonObject, entry: Callable[[int], Entry]) -> Self:
        return cls(**stored)._replace(
            last=entry(stored["last"]),
            participants=from_columns(Participant, stored["participants"]),
            reports=from_columns(Filed, stored["reports"]),
            assignments=[each for result, n in stored["assignments"] for each in [result] * n],
            blocks=from_columns(Block, stored["blocks"]),
            margins=[from_columns(Margin, each) for each in stored["margins"]],
        )


Part = Entry | Stretch  # of a ledger's history


def packed(entries: Iterable[Entry]) -> Iterator[Part]:
    for is_routine, run in groupby(entries, lambda entry: entry.kind in ROUTINE):
        own = list(run)
        yield from [Stretch.of(own)] if is_routine else own


def end_of(part: Part) -> Entry:
    return part.last if isinstance(part, Stretch) else part


def participants_in(parts: Iterable[Part]) -> dict[str, Participant]:
    """The latest version of each one whom these entries add or alter, by identity."""
    found: dict[str, Participant] = {}
    for part in parts:
        if isinstance(part, Stretch):
            found |= {each.identity: each for each in part.participants}
        elif part.kind in VACATING:
            found.pop(part.participant.identity, None)
        elif part.content.participant:
            found[part.participant.identity] = part.participant
    return found


def assignments_in(parts: Iterable[Part]) -> dict[int, JsonObject]:
    """The result of each entry that added a participant, by its number."""
    found: dict[int, JsonObject] = {}
    for part in parts:
        if isinstance(part, Stretch):
            numbers = {each.assignment_entry for each in part.participants}
            found.update(
                zip(sorted(numbers.intersection(part.numbers)), part.assignments, strict=True)
            )
        elif part.is_assignment:
            found[part.number] = part.content.result
    return found


def reports_in(parts: Iterable[Part]) -> Iterator[Filed]:
    """Each version. The routine entries have to be in stretches."""
    return (each for part in parts if isinstance(part, Stretch) for each in part.reports)


def to_text(parts: Iterable[Part]) -> str:
    """An entry that is in no stretch is only named, as is the last of each."""
    stored = [part.to_json() if isinstance(part, Stretch) else part.number for part in parts]
    return json.dumps(stored, separators=(",", ":"))


def from_text(text: str, entry: Callable[[int], Entry]) -> list[Part]:
    return [
        entry(each) if isinstance(each, int) else Stretch.from_json(each, entry)
        for each in json.loads(text)
    ]
