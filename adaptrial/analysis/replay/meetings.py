"""What a ledger records of a data monitoring committee's meetings."""

from typing import NamedTuple


class Meeting(NamedTuple):
    """The last four are None while the recommendation awaits its decision."""

    meeting: int  # counted from 1
    as_of: str  # the date of its data cut
    look: int | None  # counted from 1; None if the cut reached none
    randomized: int  # by the cut
    outcomes: int  # in the cut; for a time to an event, the events
    computations: int  # of the recommendation
    recommendation: str
    date: str | None = None
    decision: str | None = None
    reason: str | None = None
    randomized_at_decision: int | None = None
