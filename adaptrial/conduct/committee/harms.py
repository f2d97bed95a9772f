"""What a committee must be told of the adverse events and deviations about its data cut."""

from collections.abc import Iterator

from adaptrial.base.prose import counted
from adaptrial.conduct.audit.dispositions import standing_reports
from adaptrial.conduct.commands.report import KEYS
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.committee.receipts import Query
from adaptrial.conduct.storage.view import InMemoryView


def undated_reports(cut: CutView) -> Iterator[Query]:
    """One query for each participant and topic."""
    for topic, rows in standing_reports(cut).items():
        names = (name for name, values in rows if name and not values.get(KEYS[topic][1]))
        yield from (Query(name, topic, "unplaced") for name in dict.fromkeys(names))


def later_harms(cut: CutView) -> Iterator[str]:
    """Over all arms together, as the open report has this note too."""
    if later := _serious(cut.rules.ledger) - _serious(cut):
        yield (
            f"The ledger also has {counted(later, 'serious adverse event')} from after the data "
            "cut, which no table here counts."
        )


def _serious(ledger: InMemoryView) -> int:
    events = standing_reports(ledger).get("adverse_events", ())
    return sum(values.get("serious") == "yes" for _, values in events)
