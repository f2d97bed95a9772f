"""What a ledger's commands give back. None shows a comparison or an allocation probability."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from adaptrial.base.display import Result
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.prose import counted, listing

NO_CHANGE = "no change"  # the treatment at a later stage, in a state that has none
_DISPOSITIONS = {
    "in_error": "Randomized in error",
    "discontinued": "Discontinued",
    "lost": "Lost to follow-up",
    "withdrew_consent": "Withdrew consent",
}
_OCCASIONAL = {
    "advance": "later assignment",
    "cut": "data cut",
    "recommend": "recommendation",
    "decide": "decision",
}


class _Plain(Result):
    def to_dict(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]


@dataclass(frozen=True, repr=False)
class Receipt(_Plain):
    """What a ledger's command did. It shows no result.

    Attributes
    ----------
    done : str
        What was done, in words.
    schedule : str
        When the next look is due, in words.
    look_due : bool
        Whether a look is due now.
    head : str
        The hash of the ledger's last entry. Keep it: `Trial.verify` can ask for it.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("receipts.db", at.ready_protocol("starter"))
    >>> assignment = trial.randomize("P001")
    >>> trial.record_one("P001", 1).head == trial.status().head
    True
    """

    done: str
    schedule: str
    look_due: bool
    head: str

    def elements(self) -> list[Printed]:
        return [f"{self.done} {self.schedule}", f"Head: {self.head}"]


@dataclass(frozen=True, repr=False)
class Assignment(_Plain):
    """The receipt for one participant's randomization. It shows no allocation probability.

    Attributes
    ----------
    participant : str
        Their identifier.
    arm : str
        Their arm or, at a later stage, their treatment.
    is_new : bool
        False if they had been randomized before.
    look_due : bool
        Whether a look is now due.
    head : str
        The hash of the ledger's last entry.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("assigning.db", at.ready_protocol("starter"))
    >>> first, again = trial.randomize("P001"), trial.randomize("p001")
    >>> again.arm == first.arm, again.is_new
    (True, False)
    """

    participant: str
    arm: str
    is_new: bool
    look_due: bool
    head: str

    def elements(self) -> list[Printed]:
        return Assignments((self,)).elements()


@dataclass(frozen=True, repr=False)
class Assignments(Result):
    each: tuple[Assignment, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"assignments": [one.to_dict() for one in self.each], "head": self.each[-1].head}

    def elements(self) -> list[Printed]:
        rows = [[one.participant, one.arm, "now" if one.is_new else "earlier"] for one in self.each]
        due = ["A look is due."] * self.each[-1].look_due
        return [
            Table(["Participant", "Arm", "Randomized"], rows, labels=3),
            *due,
            f"Head: {self.each[-1].head}",
        ]


@dataclass(frozen=True, repr=False)
class Status(_Plain):
    """A running trial's counts, over all arms together.

    Those of each arm would show how the allocation has moved.

    Attributes
    ----------
    protocol : str
        The protocol's name.
    version : int
        Its version, which each amendment raises.
    fingerprint : str
        That of the version in force.
    randomized : int
        Participants who have been randomized.
    outcomes : int
        Those with an outcome.
    awaited : int
        Those whose outcome is awaited.
    withdrawn : int
        Those who have withdrawn, or are lost to follow-up.
    events : int or None
        The number of events, if they set the looks.
    looks_held : int
        The looks that have been conducted.
    schedule : str
        When the next look is due, in words.
    look_due : bool
        Whether a look is due now.
    ended : bool
        Whether the trial has ended.
    entries : int
        The number of entries in the ledger.
    head : str
        The hash of its last entry.
    notes : tuple of str
        On whatever would refuse the next command.
    endpoints : mapping of str to mapping
        For each further endpoint, by its name: its `outcomes`, and those that are `awaited`.
    dispositions : mapping of str to int
        How many are `in_error`, `discontinued`, `lost` or `withdrew_consent`, where any are.
    issue_due : bool
        Whether another system randomizes, and needs a new list or new probabilities.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("status.db", at.ready_protocol("starter"))
    >>> assignments = trial.randomize_all(["P001", "P002"])
    >>> trial.status().awaited
    2
    """

    protocol: str
    version: int
    fingerprint: str
    randomized: int
    outcomes: int
    awaited: int
    withdrawn: int
    events: int | None
    looks_held: int
    schedule: str
    look_due: bool
    ended: bool
    entries: int
    head: str
    notes: tuple[str, ...] = ()
    endpoints: Mapping[str, Mapping[str, int]] = field(default_factory=dict, hash=False)
    issue_due: bool = False
    dispositions: Mapping[str, int] = field(default_factory=dict, hash=False)

    kind = "Status"

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "notes": list(self.notes)}

    def elements(self) -> list[Printed]:
        events = "" if self.events is None else f"Events: {self.events:,}. "
        dispositions = [f"{_DISPOSITIONS[n]}: {count:,}." for n, count in self.dispositions.items()]
        rows = [[n, f"{e['outcomes']:,}", f"{e['awaited']:,}"] for n, e in self.endpoints.items()]
        return [
            Heading(self.protocol),
            f"Randomized: {self.randomized:,}. With data: {self.outcomes:,}. Outcomes awaited: "
            f"{self.awaited:,}. Withdrawn or lost: {self.withdrawn:,}. {events}{self.schedule}",
            *([" ".join(dispositions)] if dispositions else []),
            *([Table(["Further endpoint", "With data", "Awaited"], rows)] if rows else []),
            f"Protocol version {self.version}, {self.fingerprint[:12]}. Entries: {self.entries:,}.",
            *(f"Note: {note}" for note in self.notes),
            f"Head: {self.head}",
        ]


@dataclass(frozen=True, repr=False)
class Verification(Result):
    """What `Trial.verify` found.

    Attributes
    ----------
    head : str or None
        The hash of the last entry that passed.
    counts : mapping of str to int
        The entries that passed, by kind.
    entry : int or None
        The number of the first entry that failed.
    problem : str or None
        What is wrong with it.
    skipped : tuple of str
        What could not be checked, and why.
    notes : tuple of str
        Whatever else an auditor should know.

    Examples
    --------
    >>> import adaptrial as at
    >>> trial = at.Trial.start("verified.db", at.ready_protocol("starter"))
    >>> trial.verify().ok, trial.verify(head="0" * 64).ok
    (True, False)
    """

    head: str | None
    counts: Mapping[str, int]
    entry: int | None
    problem: str | None
    skipped: tuple[str, ...]
    notes: tuple[str, ...] = ()

    kind = "Verification"

    @property
    def ok(self) -> bool:
        """Whether the ledger passed every check that was made.

        Returns
        -------
        bool
        """
        return self.problem is None

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        lists = {"skipped": list(self.skipped), "notes": list(self.notes)}
        return {"ok": self.ok, **asdict(self), **lists}

    def elements(self) -> list[Printed]:
        if self.problem:
            return [f"FAILED{f' at entry {self.entry:,}' if self.entry else ''}: {self.problem}."]
        kinds = [("randomize", "assignment"), ("look", "look"), ("update", "update")]
        later = [(kind, noun) for kind, noun in _OCCASIONAL.items() if kind in self.counts]
        later += [("import", "imported assignment")] if "import" in self.counts else []
        kinds = [each for each in kinds if each[0] in self.counts or not later]
        again = listing(counted(self.counts.get(kind, 0), noun) for kind, noun in (*kinds, *later))
        return [
            f"Verified: the chain is whole to entry {sum(self.counts.values()):,}, and each entry "
            f"follows from those before it, with {again}.",
            *(f"Not checked: {what}." for what in self.skipped),
            *(f"Note: {note}" for note in self.notes),
            f"Head: {self.head}",
        ]
