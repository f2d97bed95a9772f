"""What freezing a data cut gives back."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from adaptrial.base.display import Result
from adaptrial.base.document import Printed
from adaptrial.base.prose import listing

PROBLEMS = {
    "overdue": "Record the outcome with its date, or the withdrawal",
    "stale": "Record the time up to the cut, or the withdrawal",
    "undated": "Entered later with no date, and left out until it has one",
    "unplaced": "Counted with no date, though it may follow the cut. Give the date",
}


class Query(NamedTuple):
    participant: str
    endpoint: str
    problem: str


@dataclass(frozen=True, repr=False)
class Cut(Result):
    """A frozen data cut's counts over all arms together, and what needs cleaning.

    Attributes
    ----------
    as_of : str
        Its last day.
    look : int or None
        The look that its counts reach, counted from 1.
    randomized : int
        Participants who had enrolled by then.
    outcomes : int
        Those with an outcome in the cut.
    events : int or None
        The number of events in it, if they set the looks.
    queries : tuple
        Each has a `participant`, an `endpoint` and a `problem`: an outcome that is "overdue", a
        censored time that is "stale", or a value that is left out because it is "undated". In
        place of an endpoint, "adverse_events" or "deviations" with no date are "unplaced".
    head : str
        The hash of the ledger's last entry.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("cut.db", at.ready_protocol("starter"), committee=True)
    >>> assignment = trial.randomize("P001")
    >>> trial.cut().queries
    (Query(participant='P001', endpoint='outcome', problem='overdue'),)
    """

    as_of: str
    look: int | None
    randomized: int
    outcomes: int
    events: int | None
    queries: tuple[Query, ...]
    head: str

    kind = "Data cut"

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "queries": [query._asdict() for query in self.queries]}

    def elements(self) -> list[Printed]:
        events = "" if self.events is None else f" Events: {self.events:,}."
        look = f"It is look {self.look}." if self.look else "It reaches no look."
        names: dict[tuple[str, str], list[str]] = {}
        for participant, endpoint, problem in self.queries:
            names.setdefault((endpoint, problem), []).append(participant)
        lines = (
            f"{endpoint}, {problem} for {len(own):,}: {listing(own, most=10)}. {PROBLEMS[problem]}."
            for (endpoint, problem), own in sorted(names.items())
        )
        return [
            f"The data cut is frozen as of {self.as_of}. Randomized: {self.randomized:,}. With "
            f"data: {self.outcomes:,}.{events} {look}",
            *(lines if names else ["Nothing needs cleaning."]),
            f"Head: {self.head}",
        ]
