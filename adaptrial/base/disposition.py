"""What happens to participants apart from their outcomes, whether a file or a ledger tells it.

A date is in days since 1970, and None if it is not stated.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

NO_TREATMENT = "none"  # received by a participant who was never treated
AS_ASSIGNED = "as assigned"  # by which someone who is blinded can state the treatment received
SEVERITIES = ("mild", "moderate", "severe", "life-threatening", "fatal")  # grades 1 to 5

EVENT_KINDS = ("adverse_events", "deviations", "screening")  # each has a file of its own
OCCURRENCES = ("in_error", "discontinued", "lost", "withdrew_consent")
REASON_COLUMNS = {name: f"{name}_reason" for name in OCCURRENCES}
DISPOSITION_COLUMNS = (
    *("received", "first_treated"),
    *(column for pair in REASON_COLUMNS.items() for column in pair),
    "forbids_data_use",
)


class Occurrence(NamedTuple):
    date: float | None = None
    reason: str | None = None


class Deviation(NamedTuple):
    """A protocol deviation. A major one excludes the participant from the per-protocol set."""

    description: str
    is_major: bool
    date: float | None = None


class AdverseEvent(NamedTuple):
    term: str  # such as a MedDRA preferred term
    organ_class: str | None = None
    severity: str | None = None  # one of `SEVERITIES`
    is_serious: bool | None = None
    onset: float | None = None


class Exclusion(NamedTuple):
    """So many were screened and not randomized, for one reason, and on one day if that is given."""

    reason: str
    excluded: int
    date: float | None = None


class Disposition(NamedTuple):
    """Of one participant."""

    received: str | None = None  # an arm's name or `NO_TREATMENT`; None if it is not recorded
    first_treated: float | None = None
    in_error: Occurrence | None = None  # they were randomized in error
    discontinued: Occurrence | None = None  # the treatment; they are still followed
    lost: Occurrence | None = None  # to follow-up
    withdrew_consent: Occurrence | None = None
    forbids_data_use: bool = False
    deviations: tuple[Deviation, ...] = ()
    adverse_events: tuple[AdverseEvent, ...] = ()
    withdrawn: Occurrence | None = None  # with no word on whether they were lost or chose to leave

    @property
    def has_left(self) -> bool:
        """So that no outcome is awaited."""
        return bool(self.lost or self.withdrew_consent or self.withdrawn)

    def before(self, day: float) -> Self:
        """Without what is dated later. A ban on the use of the data holds whatever its date."""

        def by_then(found: Occurrence | None) -> Occurrence | None:
            return found if found and is_before(found.date, day) else None

        is_treated = is_before(self.first_treated, day)
        return self._replace(
            received=self.received if is_treated else None,
            first_treated=self.first_treated if is_treated else None,
            in_error=by_then(self.in_error),
            discontinued=by_then(self.discontinued),
            lost=by_then(self.lost),
            withdrew_consent=(
                self.withdrew_consent if self.forbids_data_use else by_then(self.withdrew_consent)
            ),
            withdrawn=by_then(self.withdrawn),
            deviations=tuple(each for each in self.deviations if is_before(each.date, day)),
            adverse_events=tuple(e for e in self.adverse_events if is_before(e.onset, day)),
        )


class Screening(NamedTuple):
    """Those who were assessed for eligibility and not randomized."""

    excluded: dict[str, int]  # by reason
    dated: tuple[Exclusion, ...] = ()  # of which those are the totals

    @classmethod
    def of(cls, exclusions: Iterable[Exclusion]) -> Self:
        each, totals = tuple(exclusions), Counter[str]()
        for reason, excluded, _ in each:
            totals[reason] += excluded
        return cls(dict(totals), each)

    def before(self, day: float) -> Self:
        return self.of(each for each in self.dated if is_before(each.date, day))


class LeftOut(NamedTuple):
    """How many people a trial's files have besides the participants who were read."""

    screened: int = 0  # and never randomized
    randomized: int = 0  # whom `[data] where` does not select


def is_before(date: float | None, day: float) -> bool:
    """What has no date cannot be cut, and so stays."""
    return date is None or date < day
