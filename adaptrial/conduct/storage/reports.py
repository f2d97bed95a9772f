"""What a ledger keeps track of for each adverse event, deviation and screening count."""

from typing import NamedTuple, Self

from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.records import Values


class Filed(NamedTuple):
    """One of them, as an entry of `commands/report.py` left it."""

    key: str
    number: int  # of that entry
    first: int  # the entry that first reported it
    topic: str
    participant: str | None
    values: Values
    copy: int
    is_retracted: bool

    @classmethod
    def of(cls, entry: Entry) -> Self:
        given, result = entry.content.arguments, entry.content.result
        what = given["topic"], given.get("participant"), given["values"], given["copy"]
        return cls(
            result["report"], entry.number, result["first"], *what, bool(given.get("retracts"))
        )
