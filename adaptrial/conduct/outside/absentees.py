"""Those who were imported before, and whom a cumulative file now lacks."""

from collections.abc import Sequence

from adaptrial.conduct.outside.assignments import Reported
from adaptrial.conduct.storage.view import InMemoryView

OTHER_IDENTIFIER = "identifier changed"


def absent_from(ledger: InMemoryView, rows: Sequence[Reported]) -> list[Reported]:
    """Within the file's own dates and strata. It is cumulative if it repeats more than it lacks."""
    named = {ledger.codes.participant(row.name) for row in rows}
    repeated = len(named & ledger.participants.keys())
    if not repeated:
        return []

    def levels(each: Reported) -> set[tuple[str, str]]:
        return {(name, ledger.category(name, level)) for name, level in each.levels.items()}

    first, last = min(row.day for row in rows), max(row.last_day for row in rows)
    present = set().union(*map(levels, rows))
    others = (
        Reported.of(each, ledger.state.design.arms)
        for identity, each in ledger.participants.items()
        if each.outside and identity not in named
    )
    absent = [e for e in others if first <= e.last_day and e.day <= last and levels(e) <= present]
    return absent if len(absent) < repeated else []


def flag_doubles(news: Sequence[Reported], absent: Sequence[Reported]) -> None:
    """A newcomer with an absentee's time, arm and number may be the same person."""
    alike = {(each.day, each.arm, each.number): each.name for each in absent}
    for each in news:
        if not each.held and (name := alike.get((each.day, each.arm, each.number))):
            each.flag(OTHER_IDENTIFIER, f"Has the assignment of {name}, whom the file lacks")
