"""One real trial's participant table, with what its file or ledger tells beyond that."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.disposition import Disposition, LeftOut, Screening
from adaptrial.base.errors import DataError
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.data.columns.flags import Flags
from adaptrial.data.columns.propensities import Log
from adaptrial.engine.table.endpoint_values import EndpointValues, EventTimes, Measurements
from adaptrial.engine.table.participant_table import ParticipantTable
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.rows import Rows, Variable
from adaptrial.protocol import Protocol

UNSURE_ENDS = (
    "AVAL may count the day of enrollment, so the day of each event is not known. Add ADT, or name "
    'the date of the event or censoring in the protocol: [data] columns = { ended = "..." }.'
)


class Dates(NamedTuple):
    """Those that the data give: in days, or in the unit of the times to an event."""

    enrolled: Floats | None = None
    observed: Floats | None = None  # when each outcome became known
    ended: Floats | None = None  # of each event or censoring
    days_in_unit: float | None = None  # if times to an event go with dates


NO_DATES = Dates()


@dataclass(frozen=True, kw_only=True)
class Participants:
    """Its columns have one value for each participant. Most are views of the table's one trial."""

    table: ParticipantTable
    rows: Integers  # in the user's file
    labels: Mapping[str, tuple[str, ...] | None]  # each covariate's categories, as spelled
    has_exposure: bool
    has_observed: bool  # the data date each outcome
    states_observed: bool = False  # a further endpoint has a column for that, and not just a delay
    ended: Floats | None = None
    days_in_unit: float | None = None
    has_dates: bool = False  # and not plain numbers, in `enrolled`
    are_ends_unsure: bool = False  # by a day, as a time may count the day of enrollment
    log: Log | None = None  # the allocation probabilities that the data state
    later_log: Floats | None = None  # (participants, later stages): those of the later treatments
    described: Mapping[str, CovariateColumn] = field(default_factory=dict)  # for reports alone
    flags: Flags = field(default_factory=dict)  # the columns that define analysis sets
    withdrawn: Mask | None = None  # or lost to follow-up; None if the data do not say
    dispositions: Sequence[Disposition] | None = None  # None if the data tell of none
    screening: Screening | None = None
    unread: LeftOut = field(default_factory=LeftOut)
    notes: tuple[str, ...] = ()  # on how the data were read
    file_hash: str | None = None
    file_hashes: Mapping[str, str | None] = field(default_factory=dict)  # of several, by name
    clipped: tuple[int, ...] = ()  # the rows whose scores lay outside the range
    batches: tuple[int, ...] | None = None  # where each ends, if the file held counts
    cut_at: float | None = None  # the day or the time as of which the data stand, if one was given
    # Each further endpoint as the only outcome of the same participants, in its own unit of time.
    # Read them through `for_endpoint`, which adds the columns that all endpoints share.
    further: Mapping[str, "Participants"] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        arm: Integers,
        outcome: Floats,
        exposure: Floats | None,
        covariates: Mapping[str, CovariateColumn],
        steps: Mapping[str, CovariateColumn],
        dates: Dates = NO_DATES,
    ) -> Self:
        """`steps` are the states and treatments of the later stages."""
        values, variables = stacked({**covariates, **steps})
        table = ParticipantTable(
            arm=arm[None, None],
            arms=(len(protocol.arms),),
            endpoints=ByEndpoint.of(_endpoint_values(protocol, outcome, exposure, dates)),
            covariates=values.reshape(1, len(variables), len(arm)),
            variables=variables,
            entry=None if dates.enrolled is None else dates.enrolled[None],
        )
        return cls(
            table=table,
            rows=np.arange(1, len(arm) + 1),
            labels={name: column.labels for name, column in covariates.items()},
            has_exposure=exposure is not None,
            has_observed=dates.observed is not None,
            ended=dates.ended,
            days_in_unit=dates.days_in_unit,
        )

    def __len__(self) -> int:
        return self.table.size

    def for_endpoint(self, name: str) -> Self:
        """With that endpoint as the only outcome. For the primary one, these same participants."""
        if name == PRIMARY_ENDPOINT:
            return self
        own = self.further[name]
        return replace(
            self,
            table=replace(self.table, endpoints=own.table.endpoints, entry=own.table.entry),
            has_exposure=own.has_exposure,
            has_observed=own.has_observed,
            states_observed=own.states_observed,
            ended=own.ended,
            days_in_unit=own.days_in_unit,
            are_ends_unsure=own.are_ends_unsure,
            clipped=own.clipped,
            further={},
        )

    @property
    def followed_endpoint(self) -> str:
        """The first that is a time to an event, and so keeps a calendar; or else the primary."""
        each = {PRIMARY_ENDPOINT: self, **self.further}
        followed = (name for name, own in each.items() if isinstance(own.values, EventTimes))
        return next(followed, PRIMARY_ENDPOINT)

    def take(self, order: Integers) -> Self:
        def taken(column: Floats | None) -> Floats | None:
            return None if column is None else column[order]

        described = self.described.items()
        return replace(
            self,
            table=self.table.of_participants(order),
            rows=self.rows[order],
            ended=taken(self.ended),
            log=self.log and self.log.take(order),
            later_log=taken(self.later_log),
            described={name: each._replace(values=each.values[order]) for name, each in described},
            flags={name: values[order] for name, values in self.flags.items()},
            withdrawn=taken(self.withdrawn),
            dispositions=self.dispositions and [self.dispositions[row] for row in order.tolist()],
            further={name: own.take(order) for name, own in self.further.items()},
        )

    def with_dispositions_before(self, day: float) -> Self:
        """Without what is dated on that day or later. Those who left later are still followed."""
        found = replace(self, screening=self.screening and self.screening.before(day))
        if self.dispositions is None:
            return found
        then = [each.before(day) for each in self.dispositions]
        pairs = zip(self.dispositions, then, strict=True)
        left_later = np.array([now.has_left and not own.has_left for now, own in pairs], bool)
        withdrawn = None if self.withdrawn is None else self.withdrawn & ~left_later
        return replace(found, dispositions=then, withdrawn=withdrawn)

    def with_values(self, values: EndpointValues) -> Self:
        """With another column for the primary endpoint."""
        return replace(self, table=self.table.with_values(values))

    def with_outcomes(self, outcome: Floats, exposure: Floats | None = None) -> Self:
        exposures = self.values.exposure if exposure is None else exposure[None]
        return self.with_values(replace(self.values, value=outcome[None], exposure=exposures))

    def with_observed(self, observed: Floats) -> Self:
        """With these dates for the outcomes of an endpoint that is assessed once."""
        assert isinstance(self.values, Measurements)
        dated = self.with_values(replace(self.values, arrival=observed[None]))
        return replace(dated, has_observed=True)

    def limited_to(self, cut: Rows, further: Mapping[str, Rows] | None = None) -> Self:
        """Those who had entered by a data cut, with the outcomes and follow-up that it saw.

        They keep only those further endpoints whose cuts are given.
        """
        is_known = cut.weight[0] > 0
        outcome, exposure = (np.where(is_known, x[0], np.nan) for x in (cut.outcome, cut.exposure))
        others = {name: self.further[name].limited_to(own) for name, own in (further or {}).items()}
        entered = replace(replace(self, further={}).take(np.arange(len(is_known))), further=others)
        return entered.with_outcomes(outcome, exposure if self.has_exposure else None)

    @property
    def values(self) -> EndpointValues:
        return self.table.endpoints.primary

    @property
    def arm(self) -> Integers:
        return self.table.arm[0, 0]

    @property
    def outcome(self) -> Floats:
        """NaN while pending, or if lost."""
        return self.values.value[0]

    @cached_property
    def has_outcome(self) -> Mask:
        return ~np.isnan(self.outcome)

    @property
    def exposure(self) -> Floats | None:
        """A count's, or the time followed."""
        return self.values.exposure[0] if self.has_exposure else None

    @property
    def enrolled(self) -> Floats | None:
        return None if self.table.entry is None else self.table.entry[0]

    @property
    def entry(self) -> Floats:
        """Without dates, everyone is taken to have entered at once."""
        return np.zeros(len(self)) if self.enrolled is None else self.enrolled

    @property
    def days_enrolled(self) -> Floats | None:
        """Since 1970, if the data have dates."""
        return self.entry * (self.days_in_unit or 1) if self.has_dates else None

    @property
    def observed(self) -> Floats | None:
        return self.values.known_at(np.zeros(1, int))[0] if self.has_observed else None

    @property
    def ends(self) -> Floats:
        """Of each one's time to an event."""
        return _ends(self.entry, self.values.exposure[0], self.ended, self.days_in_unit)

    @property
    def origin(self) -> Floats:
        """From when each time to an event runs."""
        assert isinstance(self.values, EventTimes)
        return self.values.origin[0]

    @cached_property
    def covariates(self) -> Mapping[str, CovariateColumn]:
        return {name: column for name, column in self._columns.items() if name in self.labels}

    @cached_property
    def steps(self) -> Mapping[str, CovariateColumn]:
        """Through the later stages."""
        return {name: column for name, column in self._columns.items() if name not in self.labels}

    @property
    def _columns(self) -> dict[str, CovariateColumn]:
        pairs = zip(self.table.variables, self.table.covariates[0], strict=True)
        return {
            name: CovariateColumn(values, levels, self.labels.get(name))
            for (name, levels), values in pairs
        }

    @property
    def baseline(self) -> Mapping[str, CovariateColumn]:
        return {**self.covariates, **self.described}

    @property
    def full_log(self) -> Floats | None:
        """(participants, arms): the allocation probabilities, if the data state every arm's."""
        return self.log.every_arm if self.log else None

    def by_arm(self, arms: int) -> Floats:
        """How many were randomized, as one trial's row."""
        return np.bincount(self.arm, minlength=arms)[None] * 1.0

    def check_cut(self, before: float, field: str) -> None:
        """Refuses a cut, in days, that has an event on one side or the other by a day's doubt."""
        if self.are_ends_unsure:
            days = self.ends[self.outcome == 1] * (self.days_in_unit or 1)
            if ((days >= before - 1e-6) & (days < before + 1 - 1e-6)).any():
                raise DataError(f"{field}: an event may have been on that day. {UNSURE_ENDS}")

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the table after mapping, so the same however the file spelled it."""
        log = self.log.logged if self.log else None
        digest = hashlib.sha256()
        covariates = list(self.table.covariates[0])
        covariates += [x for x in (self.exposure, self.later_log, self.ended) if x is not None]
        for part in (self.arm, self.outcome, log, self.enrolled, self.observed, *covariates):
            values = np.empty(0) if part is None else np.where(np.isnan(part), np.nan, part + 0.0)
            digest.update(f"{values.shape}".encode() + values.astype("<f8").tobytes())
        for name in sorted(self.further):
            digest.update(f"{name}:{self.for_endpoint(name).hash}".encode())
        return digest.hexdigest()


def stacked(covariates: Mapping[str, CovariateColumn]) -> tuple[Floats, tuple[Variable, ...]]:
    """As the table holds one trial's."""
    variables = tuple(Variable(name, covariate.levels) for name, covariate in covariates.items())
    return np.array([[covariate.values for covariate in covariates.values()]]), variables


def _endpoint_values(
    protocol: Protocol, outcome: Floats, exposure: Floats | None, dates: Dates
) -> EndpointValues:
    """With no dates, everyone entered at time 0, and each outcome was known at once."""
    zeros, unit = np.zeros(len(outcome)), dates.days_in_unit
    exposure = zeros + 1 if exposure is None else exposure
    if not protocol.outcome.follow_up.accrues:
        arrival = zeros if dates.observed is None else dates.observed
        return Measurements(outcome[None], exposure[None], arrival[None])
    origin = entry = zeros if dates.enrolled is None else dates.enrolled
    if dates.ended is not None:  # a time that counts the day of entry runs from the day before
        ends = _ends(entry, exposure, dates.ended, unit)
        origin = np.where(np.isnan(dates.ended), entry, ends - exposure)
    tolerance = 1e-6 / unit if unit else 1e-9 * np.ptp(entry if len(entry) else 0.0)
    return EventTimes(outcome[None], exposure[None], origin[None], tolerance)


def _ends(entry: Floats, time: Floats, ended: Floats | None, days_in_unit: float | None) -> Floats:
    """Two on one day stay equal, whatever the unit."""
    ends = entry + time if ended is None else ended
    return ends if days_in_unit is None else np.round(ends * days_in_unit, 6) / days_in_unit
