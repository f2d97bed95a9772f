"""A list's arms, drawn from the key whenever they are needed, and its randomization numbers."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

from adaptrial.base.weighted_draw import draw_index
from adaptrial.conduct.commands.restricted_draws import draw_in_block
from adaptrial.conduct.storage.entries import hash_of
from adaptrial.conduct.storage.issues import Issue
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.records import Block
from adaptrial.conduct.storage.view import InMemoryView

MOST_STRATA, MOST_SLOTS, MOST_ROWS = 999, 99_999, 1_000_000


class Slot(NamedTuple):
    """A row of a list. Each part is counted from 1."""

    version: int
    stratum: int
    place: int

    @property
    def number(self) -> int:
        """The randomization number. It tells nothing of the arm, or of where a block ends."""
        return (self.version * (MOST_STRATA + 1) + self.stratum) * (MOST_SLOTS + 1) + self.place

    @classmethod
    def numbered(cls, number: str) -> Self | None:
        if not (number.isascii() and number.isdecimal() and len(number) < 16):
            return None
        rest, place = divmod(int(number), MOST_SLOTS + 1)
        return cls(*divmod(rest, MOST_STRATA + 1), place)


def listed_arms(ledger: InMemoryView, issue: Issue, stratum: int) -> Sequence[int]:
    """Those of one stratum, by their indexes. A longer list begins with the shorter one."""
    assert issue.listed is not None
    assert ledger.key is not None
    name, size = f"{issue.listed.stream}|{stratum}", issue.listed.size
    if len(ledger.drawn_lists.get(name, ())) != size:
        ledger.drawn_lists[name] = list(_drawn(ledger.key, name, issue, size))
    return ledger.drawn_lists[name]


def _drawn(key: Key, name: str, issue: Issue, size: int) -> Iterator[int]:
    def draw(place: int, purpose: str, weights: Sequence[float]) -> int:
        return draw_index(weights, key.uniform(purpose, name, place))

    block: Block | None = None
    for place in range(1, size + 1):
        if issue.restriction is None:
            yield draw(place, "arm", issue.allocation)
        else:
            plan, draw_for = issue.restriction, partial(draw, place)
            drawn = draw_in_block(plan, name, block, issue.allocation, draw_for)
            block = drawn.block
            yield drawn.arm


def seal_of(ledger: InMemoryView, issue: Issue) -> str:
    """A plain hash would not do, as a short list could be found from it by trying them all."""
    assert issue.listed is not None
    assert ledger.key is not None
    strata = range(1, len(issue.listed.strata) + 1)
    arms = json.dumps([listed_arms(ledger, issue, stratum) for stratum in strata])
    return ledger.key.sign(hash_of(arms), "list")
