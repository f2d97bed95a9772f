"""What a ledger keeps track of: its counts, participants and blocks, and the state in force.

The stored keys and their order are part of the ledger's format.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from adaptrial.base.allowed_values import AllowedValues
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.engine.scheduler import Milestone

# A participant's outcome, covariates, dates and later treatments, by the protocol's names.
Value = float | str | None
Values = dict[str, Value]
# What an update leaves, where allocation probabilities depend on the participant.
StoredPolicy = Mapping[str, Any] | Sequence[Sequence[float]] | None


class TimesAwaited(NamedTuple):
    """Of a time to an event, once enrollment has stopped for expected success."""

    follow_up: float  # that is planned for each participant
    unfinished: int  # those who are still short of it, with no event, and have not withdrawn


class EndpointCounts(NamedTuple):
    """Of a further endpoint, over all arms. A randomization changes none of them."""

    outcomes: int = 0
    events: int = 0
    exposures: int = 0  # the outcomes that have one
    finished: int = 0  # those whose follow-up is complete, and who have not withdrawn


class Counts(NamedTuple):
    """Of all arms together."""

    randomized: int
    draws: int
    outcomes: int
    events: int
    withdrawn: int
    awaited: int
    # For each value, how many are numbers and how many text. For "exposure": absent and present.
    forms: dict[str, list[int]]
    now: Annotated[float | None, OPTIONAL] = None  # in days since 1970, if looks are by time
    time: Annotated[float | None, OPTIONAL] = None  # since the start, in the protocol's unit
    times_awaited: Annotated[TimesAwaited | None, OPTIONAL] = None
    further: Annotated[dict[str, EndpointCounts] | None, Stored("endpoints", optional=True)] = None
    # How many were randomized in error, discontinued, are lost, or withdrew consent.
    dispositions: Annotated[dict[str, int] | None, OPTIONAL] = None

    def of_endpoint(self, name: str) -> EndpointCounts:
        return (self.further or {}).get(name, EndpointCounts())

    def awaited_for(self, endpoint: str) -> int:
        return self.randomized - self.withdrawn - self.of_endpoint(endpoint).finished


class EndpointRecord(NamedTuple):
    """What a participant has of a further endpoint, by the names that one outcome's values have."""

    values: Values
    outcome_entry: Annotated[int | None, Stored("known_at")]


class OutsideAssignment(NamedTuple):
    """How another system assigned a participant."""

    version: int  # of the allocation, as in `issues.py`
    since: int  # as in that version
    time: str
    levels: Values  # on the strata, as that system had them
    stratum: Annotated[int | None, OPTIONAL]  # in the list; it and the slot are counted from 1
    slot: Annotated[int | None, OPTIONAL]
    number: Annotated[str | None, OPTIONAL]  # this and the next as the system reported them
    stated_version: Annotated[int | None, OPTIONAL]
    mismatches: Annotated[list[str] | None, OPTIONAL]  # the kinds that were accepted


class Participant(NamedTuple):
    identity: Annotated[str, Stored("id")]  # what all the spellings of the name share
    name: str
    arm: str
    assignment_entry: Annotated[int, Stored("entry")]
    outcome_entry: Annotated[int | None, Stored("known_at")]
    withdrawn: bool  # or lost, so that no outcome is awaited
    values: Values
    allocation_set_at: Annotated[int, Stored("since")]  # as in the state at their randomization
    probability: Annotated[float, Stored("propensity")]  # of the arm that they were assigned
    # In a SMART: the policy at their randomization, and the probabilities of later treatments.
    policy: Annotated[StoredPolicy, Stored(only_with="later_probabilities")] = None
    later_probabilities: Annotated[list[float] | None, Stored("later", optional=True)] = None
    further: Annotated[dict[str, EndpointRecord] | None, Stored("endpoints", optional=True)] = None
    outside: Annotated[OutsideAssignment | None, OPTIONAL] = None
    disposition: Annotated[Values | None, OPTIONAL] = None  # see `commands/disposition.py`

    @property
    def forbids_data_use(self) -> bool:
        return self.disposition is not None and "forbids_data_use" in self.disposition

    @property
    def later_stages_passed(self) -> int:
        return len(self.later_probabilities or ())

    def record_of(self, endpoint: str) -> EndpointRecord:
        """Of a further endpoint."""
        return (self.further or {}).get(endpoint) or EndpointRecord({}, None)

    def for_endpoint(self, name: str) -> "Participant":
        """With a further endpoint as their only outcome, and with any date of enrollment."""
        values, entry = self.record_of(name)
        values = {"enrolled": self.values.get("enrolled"), **values}
        return self._replace(values=values, outcome_entry=entry, further=None)


class Block(NamedTuple):
    """A stratum's latest permuted block."""

    stratum: str
    plan_entry: Annotated[int, Stored("since")]  # as in the plan that it was begun under
    size_index: Annotated[int, Stored("size")]
    # Places, for each arm. In a quantile block, 1 for each place that is still free.
    remaining: Annotated[list[int], Stored("left")]


class Margin(NamedTuple):
    """Under minimization, those randomized at one level of one factor."""

    level: str  # with its factor
    plan_entry: Annotated[int, Stored("since")]
    counts: list[int]  # for each place


class RestrictionPlan(NamedTuple):
    """The permuted blocks, or the minimization, that is in force."""

    places: Annotated[list[list[int]], Stored("counts")]  # a new block of each size
    strata: list[str]
    entry: Annotated[int, Stored("since")]  # that set it; earlier blocks and margins are abandoned
    by_quantile: Annotated[Literal[True] | None, OPTIONAL] = None
    probability: Annotated[float | None, OPTIONAL] = None  # of minimization's preferred place


class Clock(NamedTuple):
    """For looks by calendar time."""

    start: int  # in days since 1970
    unit: str
    days_in_unit: Annotated[float, Stored("days")]


class ScheduledLook(NamedTuple):
    look: Annotated[int | None, OPTIONAL]  # counted from 1; None for a deferral without an end
    milestone: Annotated[Milestone, Stored(inline=True)]


class ScheduledUpdate(NamedTuple):
    milestone: Annotated[Milestone, Stored(inline=True)]
    # After an update that had to be skipped.
    is_owed: Annotated[Literal[True] | None, Stored("owed", optional=True)] = None
    endpoint: Annotated[str | None, OPTIONAL] = None  # that it counts, unless that is the primary


class StoredStatus(NamedTuple):
    """A `TrialStatus` of one trial, with names for its codes."""

    arms: Annotated[list[str], Stored("status")]
    control: list[bool]
    superior: list[bool]
    winner: list[bool]
    decision: str
    enrollment_stop: Annotated[int | None, OPTIONAL] = None


class BeforeLook(NamedTuple):
    """What the latest look replaced, so that it can be overruled."""

    status: Annotated[StoredStatus, Stored("verdicts")]
    allocation: list[float]


class StoredInformation(NamedTuple):
    """Each arm's against the control, as (looks so far, arms)."""

    information: list[list[float]]
    fractions: list[list[float]]


class StoredHypotheses(NamedTuple):
    """A `HypothesisStatus` of one trial."""

    z: dict[str, list[list[float | str]]]  # by endpoint, look and arm; "-inf" and "inf" are text
    rejected_at: list[int]
    levels: list[float]
    is_open: list[bool]


class StoredStages(NamedTuple):
    """The `Stages` of a combination test, by look and arm."""

    z: list[list[float]]
    information: list[list[float]]
    loading: list[list[float]]
    family: list[list[bool]]
    fractions: list[float]


class FurtherEndpoints(NamedTuple):
    names: list[str]
    decisive: list[str]  # those on which the last look decides
    waiting_look: int | None  # the last, counted from 1, if it waits for everyone's outcomes
    follow_up: float | None  # after which a censored time is complete; None if it never is


class Design(NamedTuple):
    """What randomizing needs to know of the protocol in force, so that it need not read it."""

    protocol_entry: Annotated[int, Stored("protocol")]
    version: int
    name: str
    fingerprint: str
    arms: list[str]
    size: int
    reestimated_size: Annotated[int | None, Stored("resized")]
    # The look whose sample size follows the observed effect, and so would unblind.
    concealed_look: Annotated[int | None, Stored("hidden_look")]
    clock: Clock | None
    covariates: dict[str, bool]  # whether each is categorical
    # The only values that some covariates may take. An empty list calls for a number.
    categories: Annotated[dict[str, list[str]] | None, OPTIONAL]
    is_covariate_adjusted: Annotated[bool, Stored("personalized")]
    tailoring_variables: Annotated[list[str], Stored("stages")]  # of a SMART's later stages
    missing_codes: Annotated[dict[str, list[str]], Stored("missing")]
    further: Annotated[FurtherEndpoints | None, Stored("endpoints", optional=True)] = None
    allowed_values: Annotated[dict[str, AllowedValues] | None, OPTIONAL] = None

    def categories_of(self, covariate: str) -> list[str] | None:
        return self.categories.get(covariate) if self.categories else None


class FrozenCut(NamedTuple):
    """A data cut that awaits a committee's decision."""

    date: Annotated[str, Stored("as_of")]
    last_entry: int  # that was made by the end of that day, and before the cut was frozen
    entry: int  # that froze it
    recommendation: Annotated[int | None, OPTIONAL] = None  # the entry of the latest
    look: Annotated[int | None, OPTIONAL] = None  # that has been computed on it, counted from 1

    @property
    def is_of_present(self) -> bool:
        """Whether no entry was made between its date and its freezing."""
        return self.last_entry == self.entry - 1


class Committee(NamedTuple):
    cut: Annotated[FrozenCut | None, OPTIONAL] = None
    latest: Annotated[str | None, OPTIONAL] = None  # the date of the latest look's cut


class Outside(NamedTuple):
    """The latest version of the allocation that was issued to another system."""

    version: int
    since: int  # the entry at which randomization left the ledger
    is_list: Annotated[bool, Stored("list")]
    is_outdated: Annotated[bool, Stored("outdated")]


class LedgerState(NamedTuple):
    """What is in force from one decision to the next."""

    design: Annotated[Design, Stored(inline=True)]
    next_update: ScheduledUpdate | None
    deferred_until: Annotated[ScheduledLook | None, Stored("deferred")]
    format: Annotated[int | None, OPTIONAL]  # that the trial began in; see `formats.py`
    draw_stream: Annotated[str, Stored("trial")]  # the random name under which the key draws
    looks_done: Annotated[int, Stored("looks_held")]
    information_at_looks: Annotated[list[int], Stored("held")]
    allocation_set_at: Annotated[int, Stored("set_at")]  # the number randomized by then
    policy: StoredPolicy
    allocation_before_stop: Annotated[list[float] | None, Stored("before_stop")]
    before_look: BeforeLook | None
    status: Annotated[StoredStatus, Stored("verdicts")]
    allocation: list[float]
    next_look: ScheduledLook | None  # None once the trial has ended
    restriction: Annotated[RestrictionPlan | None, Stored("blocks")]
    # The identities of those whose assignments were lost before a recovery.
    lost: Annotated[list[str] | None, OPTIONAL] = None
    # By which a group-sequential test on the primary score has spent its error.
    contrasts: Annotated[StoredInformation | None, OPTIONAL] = None
    stages: Annotated[StoredStages | None, Stored("combination", optional=True)] = None
    # The arms that were closed otherwise than by a rule, once the current stage had outcomes.
    closed_in_stage: Annotated[list[str] | None, OPTIONAL] = None
    # As `contrasts`, for each further endpoint that is tested.
    further_contrasts: Annotated[dict[str, StoredInformation] | None, OPTIONAL] = None
    hypotheses: Annotated[StoredHypotheses | None, OPTIONAL] = None
    committee: Annotated[Committee | None, OPTIONAL] = None
    outside: Annotated[Outside | None, OPTIONAL] = None

    @property
    def frozen_cut(self) -> FrozenCut | None:
        return self.committee.cut if self.committee else None

    @property
    def has_ended(self) -> bool:
        return self.next_look is None

    @property
    def is_enrolling(self) -> bool:
        return not (self.has_ended or self.status.enrollment_stop)

    @property
    def is_issue_due(self) -> bool:
        return bool(self.outside and self.outside.is_outdated and self.is_enrolling)
