"""For `verify`: whether each summary in a ledger's file is what its entries give."""

import json
from collections import defaultdict

from adaptrial.conduct.commands import running_rows, running_sums
from adaptrial.conduct.storage import stretches
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.store import Store
from adaptrial.conduct.storage.summaries import SPAN, Summary, span_name
from adaptrial.conduct.storage.view import InMemoryView


class SummaryCheck:
    """One that another version made, or that ends with no entry of this ledger, is never used."""

    def __init__(self, file: Store) -> None:
        self.file, self.span = file, list[Entry]()
        self.names: dict[str, list[str]] = defaultdict(list)  # by the head that they end with
        for summary in file.summaries():
            if summary.is_of_this_version:
                self.names[summary.head].append(summary.name)
        self.problem: str | None = None

    def follow(self, ledger: InMemoryView) -> None:
        """After each entry."""
        self.span.append(ledger.last)
        for name in self.names.get(ledger.last.hash, ()):
            if not self._is_right(next(self.file.summaries("name = ?", name)), ledger):
                self.problem = (
                    f"the entries are sound, but the summary of {name} is not what follows from "
                    "them. A backup has no summaries, so make one and restore it"
                )
        if len(self.span) == SPAN:
            self.span.clear()

    def _is_right(self, summary: Summary, ledger: InMemoryView) -> bool:
        if summary.name == running_sums.NAME:
            sums = running_sums.RunningSums.of(ledger, ledger.participants.values())
            return summary.text == sums.to_text()
        if summary.name == running_rows.NAME:
            return summary.text == running_rows.RunningRows.of(ledger).to_text()
        if summary.name != span_name(ledger.last.number):
            return False
        expected = stretches.to_text(stretches.packed(self.span))
        try:
            return summary.text == expected or json.loads(summary.text) == json.loads(expected)
        except (TypeError, ValueError):
            return False
