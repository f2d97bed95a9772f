"""Whether a participant's dates fit together, as a command leaves them.

It asks what the reader of a data file does, so that an export can always be read.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.disposition import AS_ASSIGNED
from adaptrial.base.errors import DataError
from adaptrial.base.prose import listing
from adaptrial.conduct.audit.dating import Dating
from adaptrial.conduct.audit.dispositions import disposition_of
from adaptrial.conduct.audit.participants import date_roles, with_endpoint
from adaptrial.conduct.commands.disposition import CONSENT_BY, GROUPS, day_of, stated
from adaptrial.conduct.commands.participants import find
from adaptrial.conduct.commands.report import NOUNS, Report, prefix, stated_day_of
from adaptrial.conduct.intake.date_columns import EntryDays
from adaptrial.conduct.intake.dates import stated_day
from adaptrial.conduct.intake.reports import held_reports
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.records import Participant
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.data.disposition.columns import contradiction
from adaptrial.data.disposition.consent import AFTER_CONSENT, is_after
from adaptrial.data.disposition.values import is_before_enrollment

_EARLY = (
    "is dated before enrollment. Correct the date. If the participant enrolled before the ledger "
    "randomized them, record that date too, as enrolled."
)


class ChronologyCheck:
    """Collects the problems of one source, to raise them at once."""

    def __init__(self, ledger: StoredView, source: str) -> None:
        self.ledger, self.source, self.made = ledger, source, EntryDays(ledger)
        self.problems: dict[str, list[str]] = {}  # with the participants who have each

    def check_participants(self, pairs: Iterable[tuple[Participant, Participant]]) -> None:
        """Each as they were before the command, and as they are now."""
        for before, now in pairs:
            if now.disposition:
                self._note(now, self._of_disposition(before, now))
            if before.values.get("enrolled") != now.values.get("enrolled"):
                for topic in ("adverse_events", "deviations"):
                    start = prefix(self.ledger, topic, now.name)
                    self._note(now, self._of_reports(now, held_reports(self.ledger, start)))
        self._raise_problems()

    def check_reports(self, reports: Iterable[Report]) -> None:
        for report in reports:
            if report.participant and not report.retracts:
                participant = find(self.ledger, report.participant)
                self._note(participant, self._of_reports(participant, [report]))
        self._raise_problems()

    def _note(self, participant: Participant, problems: Iterable[str]) -> None:
        for problem in problems:
            self.problems.setdefault(problem, []).append(participant.name)

    def _raise_problems(self) -> None:
        lines = [
            f"participant{'s' if len(set(names)) > 1 else ''} "
            f"{listing(dict.fromkeys(names), most=6)}: {problem}"
            for problem, names in self.problems.items()
        ]
        if lines:
            raise DataError(f"{self.source}: " + "\n- ".join(lines))

    def _of_reports(self, participant: Participant, reports: list[Report]) -> Iterator[str]:
        for report in reports:
            if self._is_early(participant, stated_day_of(report)):
                yield f"their {NOUNS[report.topic]} {_EARLY}"

    def _of_disposition(self, before: Participant, now: Participant) -> Iterator[str]:
        values = stated(now)
        days = {name: day_of(values.get(name)) for name in GROUPS}
        yield from (f"{name} {_EARLY}" for name, day in days.items() if self._is_early(now, day))
        if found := contradiction(disposition_of(values, AS_ASSIGNED)):
            yield " ".join(found)
        if days["found"] and days["lost"] and days["found"] < days["lost"] // 1:
            yield "would be found before they were lost. Correct one of the dates."
        if consent := days["withdrew_consent"] or day_of(values.get(CONSENT_BY)):
            yield from self._of_outcomes(before, now, np.array(consent))

    def _of_outcomes(self, before: Participant, now: Participant, consent: Floats) -> Iterator[str]:
        """A day of recording tells something only if the withdrawal was known by then."""
        today = entries.days_now() if "withdrew_consent" in stated(before) else None
        for name, view in self.ledger.protocol.views.items():
            old, own = with_endpoint(before, name), with_endpoint(now, name)
            if own.outcome_entry is None:
                continue
            day = next((stated_day(own, role) for role in date_roles(view)[1:]), None)
            dating, problem = Dating.kind_of(view), AFTER_CONSENT
            if day is None:
                enrolled = next(self._enrolled(own), None)
                day = dating.implied_day(view, own, enrolled, None if old.outcome_entry else today)
                problem = dating.undated_after_consent
            if day is not None and is_after(np.array(day), consent):
                yield problem

    def _is_early(self, participant: Participant, day: float | None) -> bool:
        if day is None or isinstance(participant.values.get("enrolled"), float):
            return False
        starts = self._enrolled(participant)
        return all(is_before_enrollment(np.array(day), np.array(start)) for start in starts)

    def _enrolled(self, participant: Participant) -> Iterator[float]:
        """The stated day, or else that of their entry. A plain number gives none."""
        if (day := stated_day(participant, "enrolled")) is not None:
            yield day
        elif participant.values.get("enrolled") is None:
            yield from self.made.of(participant.assignment_entry)
