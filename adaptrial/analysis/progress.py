"""`progress`: a running trial with its arms pooled, for those who must stay blind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from adaptrial.analysis.disposition import printing
from adaptrial.analysis.disposition.flow import count_of
from adaptrial.analysis.disposition.summary import (
    DispositionSummary,
    DispositionTables,
    has_dispositions,
)
from adaptrial.analysis.replay.looks_by_time import elapsed
from adaptrial.analysis.replay.sources import Ledger, recipe_of
from adaptrial.analysis.replay.trial import LedgerRecord
from adaptrial.analysis.subgroups.factors import characteristics
from adaptrial.analysis.summaries.descriptive import baseline
from adaptrial.analysis.summaries.provenance import Provenance
from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.display import Result, as_json
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import counted
from adaptrial.base.recipe import Recipe
from adaptrial.data.columns.covariates import CovariateColumn
from adaptrial.data.cut import AsOf
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.parsing.table import Data
from adaptrial.data.participants import Participants
from adaptrial.data.reading import read_participants
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol, Schedule
from adaptrial.protocol.endpoints.labels import short_label, title_of


@dataclass(frozen=True)
class Pooled:
    """All that an open report may know. No arm is in it, and each column is sorted by itself."""

    schedule: Schedule  # that is in force, before any re-estimation
    randomized: int
    outcomes: int
    events: int | None  # only where they set the looks
    time: float | None  # likewise
    withdrawn: int | None
    days_enrolled: Floats | None
    columns: Mapping[str, CovariateColumn]
    further: Mapping[str, int] = field(default_factory=dict)  # the outcomes of further endpoints
    disposition: DispositionSummary | None = None
    notes: Sequence[str] = ()  # on how the data were read

    @classmethod
    def of(
        cls, protocol: Protocol, participants: Participants, ledger_record: LedgerRecord | None
    ) -> "Pooled":
        schedule, days = protocol.as_planned.schedule, (ledger_record or participants).days_enrolled
        for name, column in participants.described.items():
            if tells_the_arm(column.values, participants.arm):
                problem = f"{name} follows the arm, so it would unblind. Take it out of the list."
                lists = protocol.analysis.baseline_lists.items()
                fields = (field for field, names in lists if name in names)
                raise ProtocolError(next(fields, "data.baseline"), problem)
        time, columns = None, characteristics(protocol, participants)
        if schedule.by == "time":
            time = ledger_record.elapsed if ledger_record else elapsed(protocol, participants)
        return cls(
            schedule,
            len(participants),
            int(participants.has_outcome.sum()),
            int(np.nansum(participants.outcome)) if schedule.by == "events" else None,
            time,
            None if participants.withdrawn is None else int(participants.withdrawn.sum()),
            None if days is None else np.sort(np.floor(days + 1e-6)),
            {n: c._replace(values=np.sort(c.values)) for n, c in columns.items()},
            {name: int(own.has_outcome.sum()) for name, own in participants.further.items()},
            DispositionSummary.of(protocol, participants, is_pooled=True)
            if has_dispositions(protocol, participants)
            else None,
            participants.notes,
        )

    def to_dict(self) -> dict[str, Any]:
        days = None if self.days_enrolled is None else self.days_enrolled.tolist()
        columns = {name: [c.values.tolist(), *c[1:]] for name, c in self.columns.items()}
        optional = {"further": self.further, "disposition": self.disposition, "notes": self.notes}
        return as_json(
            {
                **{name: value for name, value in vars(self).items() if optional.get(name, True)},
                **({"disposition": self.disposition._asdict()} if self.disposition else {}),
                "days_enrolled": days,
                "columns": columns,
                "schedule": self.schedule.to_table(),
            }
        )

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Pooled":
        days = fields["days_enrolled"] and np.array(fields["days_enrolled"], float)
        columns = {
            name: CovariateColumn(np.array(values, float), *names)
            for name, (values, *names) in fields["columns"].items()
        }
        schedule = Schedule(**fields["schedule"])
        read = {"schedule": schedule, "days_enrolled": days, "columns": columns}
        if "disposition" in fields:
            read["disposition"] = DispositionSummary(**fields["disposition"])
        return cls(**{**fields, **read})


def progress(protocol: Protocol, data: Data | Ledger, *, as_of: AsOf = None) -> "Progress":
    """Summarize enrollment and data completeness over all arms together, without unblinding.

    No posterior is computed, and a ledger logs no unblinding. Its report is a data monitoring
    committee's open report.

    Parameters
    ----------
    protocol : Protocol
        The design.
    data : pandas.DataFrame, str, path, list or Trial
        The participants in order of enrollment, a file of them, or a ledger. A list of files or
        DataFrames is joined by participant.
    as_of : date, str or float, optional
        The data cut-off: a date or, where the data's times are numbers, a time. By default a
        ledger gives any data cut that is frozen for its committee.

    Returns
    -------
    Progress

    References
    ----------
    - Ellenberg, S. S., Fleming, T. R. and DeMets, D. L. (2019). *Data Monitoring Committees in
      Clinical Trials: A Practical Perspective*, 2nd edition. Wiley.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> data = pd.DataFrame({"arm": ["A", "B", "C"], "outcome": [1, 0, None]})
    >>> counts = at.progress(at.ready_protocol("starter"), data).to_dict()
    >>> counts["randomized"], counts["outcomes"]
    (3, 2)
    """
    protocol = Protocol.given(protocol)
    ledger_record, in_force = None, protocol
    if isinstance(data, Ledger):
        in_force, participants, ledger_record = data.participant_data(protocol, as_of)
    else:
        participants = TrialFollowUp.of(protocol, read_participants(protocol, data)).as_of(as_of)
    recipe = recipe_of("progress", protocol, data, as_of=as_of)
    return Progress.of(in_force, participants, ledger_record, recipe)


def tells_the_arm(values: Floats, arm: Integers) -> bool:
    """Whether a column of few values predicts nine in ten of the arms that a guess would miss."""
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    table = np.bincount(codes * (arm.max() + 1) + arm, minlength=len(levels) * (arm.max() + 1))
    missed = len(arm) - np.bincount(arm).max()
    gained = table.reshape(len(levels), -1).max(axis=1).sum() - np.bincount(arm).max()
    return bool(len(arm) >= 10 * len(levels) and missed >= 5 and gained >= 0.9 * missed)


@dataclass(frozen=True, repr=False, eq=False)
class Progress(Result, DispositionTables):
    """Enrollment and data completeness, in which nothing depends on who got which arm.

    `progress` and `Interim.progress` return it. Its report is the open report.

    Attributes
    ----------
    pooled : object
        The numbers `randomized`, with `outcomes` and `withdrawn` or lost, and the `events` if they
        set the looks.
    provenance : object
        The hashes and software versions from which it was made.

    Examples
    --------
    >>> import adaptrial as at
    >>> protocol = at.ready_protocol("starter")
    >>> data = at.simulate(protocol, trials=1, seed=1).trial_data("null", 0)
    >>> at.progress(protocol, data.head(100)).count
    100
    """

    pooled: Pooled
    provenance: Provenance
    recipe: Recipe

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        participants: Participants,
        ledger_record: LedgerRecord | None,
        recipe: Recipe,
    ) -> "Progress":
        """An amendment may tell of the results, so this names a ledger's first protocol."""
        named = ledger_record.locked if ledger_record else protocol
        return cls(
            Pooled.of(protocol, participants, ledger_record),
            Provenance.of(named, participants, ledger_record),
            recipe,
        )

    @property
    def protocol(self) -> Protocol:
        """The design: for a ledger, its first version, as an amendment could tell of the results.

        Returns
        -------
        Protocol
        """
        return self.provenance.protocol

    @property
    def disposition(self) -> DispositionSummary:
        return self.pooled.disposition or DispositionSummary()

    @property
    def count(self) -> float:
        """How far the trial has come, in the units of its looks.

        Returns
        -------
        float
        """
        return getattr(self.pooled, self.pooled.schedule.by)

    @property
    def looks(self) -> pd.DataFrame:
        """The planned looks, and which of them the data have reached.

        Returns
        -------
        pandas.DataFrame
            With `look`, its `planned` count, and whether that is `reached`.
        """
        planned = np.array(self.pooled.schedule.looks)
        numbers = np.arange(len(planned)) + 1
        return pd.DataFrame({"look": numbers, "planned": planned, "reached": planned <= self.count})

    @property
    def completeness(self) -> pd.DataFrame:
        """How many participants have outcome data, and how many do not.

        Returns
        -------
        pandas.DataFrame
            For each kind of `participants`, their `number` and their `share` of those randomized.
        """
        pooled = self.pooled
        counts = {
            "Randomized": pooled.randomized,
            f"With {self.protocol.outcome.follow_up.a_record}": pooled.outcomes,
            "Pending or lost": pooled.randomized - pooled.outcomes,
            **self._departures,
        }
        rows = [(name, n, n / pooled.randomized) for name, n in counts.items() if n is not None]
        return pd.DataFrame(rows, columns=["participants", "number", "share"])

    @property
    def _departures(self) -> dict[str, int | None]:
        left, lost = (
            self.pooled.withdrawn,
            count_of(self.disposition.flow, "follow_up", "lost", None),
        )
        if not (left and lost):
            return {"Withdrawn": left}
        return {"Lost to follow-up": lost, "Withdrawn": left - lost}

    @property
    def endpoints(self) -> pd.DataFrame:
        """How complete each endpoint's data are. Nothing is said of the outcomes themselves.

        Returns
        -------
        pandas.DataFrame
            With `endpoint`, its `label` and `role`, the `outcomes` that are recorded, and those
            `pending` or lost.
        """
        protocol, pooled = self.protocol, self.pooled
        counts = {PRIMARY_ENDPOINT: pooled.outcomes, **pooled.further}
        rows = [
            (
                name,
                short_label(protocol, name),
                role,
                counts[name],
                pooled.randomized - counts[name],
            )
            for name, role in protocol.roles.items()
            if name in counts
        ]
        return pd.DataFrame(rows, columns=["endpoint", "label", "role", "outcomes", "pending"])

    @property
    def baseline(self) -> pd.DataFrame:
        """The baseline characteristics of all participants together.

        Returns
        -------
        pandas.DataFrame
            As `ParticipantSummary.baseline`.
        """
        return baseline(self.pooled.columns, np.zeros(self.pooled.randomized, int), ["All arms"])

    @property
    def enrollment(self) -> pd.DataFrame:
        """The number randomized by the end of each day.

        Returns
        -------
        pandas.DataFrame
            With `date` and `randomized`. It is empty if the data have no dates.
        """
        days = self.pooled.days_enrolled
        days, counts = np.unique([] if days is None else days, return_counts=True)
        return pd.DataFrame({"date": days.astype("datetime64[D]"), "randomized": counts.cumsum()})

    def sentences(self) -> list[str]:
        pooled, schedule = self.pooled, self.pooled.schedule
        planned = "" if schedule.is_open_ended else f", of {schedule.size:,} planned"
        known = self.protocol.outcome.follow_up.the_record
        if label := self.protocol.outcome.label:
            known = f"For {label}, {known.lower()}"
        upcoming = [look for look in schedule.looks if look > self.count]
        reached = len(schedule.looks) - len(upcoming)
        said = [
            f"The data hold {counted(pooled.randomized, 'participant')}{planned}.",
            f"{known} is recorded for {pooled.outcomes:,}, and is pending or lost for "
            f"{pooled.randomized - pooled.outcomes:,}.",
        ]
        if pooled.events is not None:
            said.append(f"They have had {counted(pooled.events, 'event')}.")
        said += (f"{kind}: {n:,}." for kind, n in self._departures.items() if n)
        unit = self.protocol.outcome.unit if schedule.by == "time" else schedule.unit
        then = f"; the next is planned at {upcoming[0]:,} {unit}" if upcoming else ""
        looks = counted(len(schedule.looks), "look")
        return [*said, f"That reaches the plan for {reached or 'none'} of {looks}{then}."]

    def to_dict(self) -> dict[str, Any]:
        counts = ("randomized", "outcomes", "events", "withdrawn")
        by_endpoint = self.endpoints.set_index("endpoint").to_dict("index")
        return as_json(
            {
                **{name: getattr(self.pooled, name) for name in counts},
                **({"endpoints": by_endpoint} if self.protocol.endpoints else {}),
                "baseline": self.baseline.drop(columns="group").to_dict("records"),
                **(self.disposition.to_dict() if self.pooled.disposition else {}),
                **({"notes": self.pooled.notes} if self.pooled.notes else {}),
                **self.provenance.to_dict(),
            }
        )

    def elements(self) -> list[Printed]:
        elements: list[Printed] = [Heading(self.protocol.name), " ".join(self.sentences())]
        if self.protocol.endpoints:
            rows = [
                [
                    title_of(self.protocol, row["endpoint"]),
                    f"{row['outcomes']:,}",
                    f"{row['pending']:,}",
                ]
                for row in self.endpoints.to_dict("records")
            ]
            elements.append(Table(["Endpoint", "Recorded", "Pending or lost"], rows))
        elements += (f"Note: {note}" for note in self.pooled.notes)
        return [*elements, *printing.elements(self.disposition), self.provenance.describe()]
