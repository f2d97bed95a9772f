"""What a committee must be told of the adverse events and deviations about its data cut."""

from collections.abc import Iterator

from adaptrial.base.prose import counted
from adaptrial.conduct.audit.dispositions import standing
from adaptrial.conduct.commands.report import KEYS
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.committee.receipts import Query
from adaptrial.conduct.storage.view import InMemoryView


def undated_reports(cut: CutView) -> Iterator[Query]:
    """One query for each participant and topic."""
    undated = (each for each in cut.reports.values() if not each.values.get(KEYS[each.topic][1]))
    whose = dict.fromkeys((each.participant, each.topic) for each in standing(undated, cut))
    for topic in dict.fromkeys(each.topic for each in cut.reports.values()):
        yield from (Query(name, own, "unplaced") for name, own in whose if name and own == topic)


def later_harms(cut: CutView) -> Iterator[str]:
    """Over all arms together, as the open report has this note too."""
    if later := _serious(cut.rules.ledger) - _serious(cut):
        yield (
            f"The ledger also has {counted(later, 'serious adverse event')} from after the data "
            "cut, which no table here counts."
        )


def _serious(ledger: InMemoryView) -> int:
    events = (each for each in ledger.reports.values() if each.values.get("serious") == "yes")
    return sum(each.topic == "adverse_events" for each in standing(events, ledger))
