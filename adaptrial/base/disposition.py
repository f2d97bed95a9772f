"""What happens to participants apart from their outcomes, whether a file or a ledger tells it.

A date is in days since 1970, and None if it is not stated.
"""

from typing import NamedTuple

NO_TREATMENT = "none"  # received by a participant who was never treated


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
    severity: str | None = None  # "mild", "moderate", "severe", "life-threatening" or "fatal"
    is_serious: bool | None = None
    onset: float | None = None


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


class Screening(NamedTuple):
    """Those who were assessed for eligibility and not randomized."""

    excluded: dict[str, int]  # by reason
